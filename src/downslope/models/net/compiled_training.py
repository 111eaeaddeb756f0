"""Training on the CPU, by the compiled kernel: one member to a thread, which beats splitting a batch."""

from typing import Any

import numpy as np

from downslope.descent.rules import RULES
from downslope.engines.threads import Threads, notice_new_libraries
from downslope.models.net import kernel
from downslope.models.net.activations import ACTIVATIONS
from downslope.models.net.kernel.blame import ROW_LOSSES
from downslope.models.net.kernel.state import Member, Net, Table
from downslope.models.net.scaling import Rows
from downslope.models.net.training import Training, flat
from downslope.tables.sparse import SparseRows

PREDICTED_BATCH = 256
_NO_PLAN = np.empty((0, 0))


class CompiledTraining(Training):
    def hold(self, rows: Rows) -> Table:
        slots = SparseRows.from_codes(rows.codes, self.architecture.slots)
        if rows.sparse is not None:
            slots = _side_by_side(rows.sparse, slots) if slots.size else rows.sparse
        amounts = slots.values.astype(np.float32)
        parts = (rows.numbers, slots.starts, slots.columns, amounts, rows.target, rows.weight, rows.offset)
        return Table(*(np.require(part, requirements=["C", "W"]) for part in parts))

    def predict(self, table: Any, picks: np.ndarray, threads: Threads) -> np.ndarray:
        return self._sweep(table, picks, PREDICTED_BATCH, kernel.PREDICT, _NO_PLAN, threads)[1]

    def measure(self, table: Any, picks: np.ndarray, threads: Threads) -> tuple[np.ndarray, np.ndarray]:
        sums = self._sweep(table, picks, picks.shape[1], kernel.FIND_SLOPE, _NO_PLAN, threads)[0]
        slope = flat(self.slope)
        self.slope[:, : self.architecture.starts[1]] = 0
        return sums, slope

    def _learn(self, table: Any, orders: np.ndarray, plan: np.ndarray, threads: Threads) -> np.ndarray:
        return self._sweep(table, orders, self.recipe.batch_size, kernel.LEARN, plan, threads)[0]

    def _place(self, vectors: np.ndarray) -> np.ndarray:
        placed = _aligned(*vectors.shape)[:, : vectors.shape[1]]
        placed[:] = vectors
        return placed

    def _sweep(
        self, table: Table, picks: np.ndarray, size: int, task: int, plan: np.ndarray, threads: Threads
    ) -> tuple[np.ndarray, np.ndarray]:
        architecture, net, sweep = self.architecture, self._net(), kernel.compiled_sweep()
        count = picks.shape[1] if task == kernel.PREDICT else 0
        raw = np.empty((architecture.members, count, architecture.widths[-1]), np.float32)
        params = self.params if task == kernel.LEARN else self.result

        def work(at: int) -> tuple[float, float]:
            member = self._member(at, params, min(size, picks.shape[1]))
            return sweep(net, table, member, np.array(picks[at], np.int64), size, task, plan, raw[at].ravel())

        _hold_blas(threads)
        return np.sum(list(threads.map(work, list(range(architecture.members)))), axis=0), raw

    def _net(self) -> Net:
        architecture = self.architecture
        return Net(
            np.array(architecture.widths, np.int64),
            np.array(architecture.starts, np.int64),
            np.array(self.scaler.ramp_starts, np.int64),
            np.array(self.scaler.ramps, order="C"),
            self.masks,
            self.lasso_shares,
            list(ACTIVATIONS).index(architecture.activation),
            0 if self.loss.outputs > 1 else ROW_LOSSES.index(self.loss.row),
            list(RULES).index(self.recipe.rule),
            float(self.loss.shape),
            self.recipe.square_memory,
        )

    def _member(self, at: int, params: np.ndarray, rows: int) -> Member:
        """With room for a batch of `rows`."""
        widths, ramped = self.architecture.widths, len(self.scaler.ramp_starts)
        layer = rows * max(self.scaler.numbers, *widths[1:])
        return Member(
            params[at],
            self.slope[at],
            self.mean[at],
            self.square[at],
            self.average[at],
            _aligned(len(widths), layer),
            _aligned(len(widths), layer),
            _aligned(1, self.scaler.most_ramps * widths[1])[0],
            np.empty((ramped, rows), np.int32),
            np.empty((ramped, rows), np.float32),
            np.zeros(self.architecture.slots, bool),
        )


def _hold_blas(threads: Threads) -> None:
    """Numba multiplies with SciPy's BLAS, which must be loaded before it can be held to one thread."""
    import scipy.linalg.cython_blas  # noqa: F401

    threads.start()
    notice_new_libraries()


def _aligned(rows: int, columns: int) -> np.ndarray:
    """An empty float32 array of at least `columns`, whose rows start on cache lines: those load fastest."""
    padded = columns + -columns % 16
    cells = np.empty(rows * padded + 16, np.float32)
    skip = -cells.__array_interface__["data"][0] % 64 // 4
    return cells[skip : skip + rows * padded].reshape(rows, padded)


def _side_by_side(left: SparseRows, right: SparseRows) -> SparseRows:
    order = np.argsort(np.concatenate([left.entry_rows(), right.entry_rows()]), kind="stable")
    columns, values = (
        np.concatenate([getattr(left, of), getattr(right, of)])[order] for of in ("columns", "values")
    )
    return SparseRows(left.starts + right.starts, columns, values, right.width)
