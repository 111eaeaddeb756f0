"""An ensemble in training: its weights and their memories, which can take any number of blocks of rows."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from downslope.descent.rules import RULES, adam_warmed
from downslope.engines.threads import Threads, notice_new_libraries
from downslope.models.losses import Loss
from downslope.models.net import kernel
from downslope.models.net.activations import ACTIVATIONS
from downslope.models.net.architecture import Architecture
from downslope.models.net.recipe import K, Recipe
from downslope.models.net.scaling import Rows, Scaler
from downslope.tables.sparse import SparseRows

# The average of recent weights is updated this many times within its span. More would only cost time.
AVERAGE_UPDATES = 8
# Rows that a member takes in one call. Ctrl-C is only heard between calls.
ROWS_A_CALL = 50_000
MEASURED_BATCH = 256


class Training(ABC):
    """`params`, `mean`, `square` and `average` are (members, size). `shape` is the loss's, in the net's units.

    Positions of rows come as (members, count), since each member has rows and an order of its own.
    """

    def __init__(
        self,
        architecture: Architecture,
        scaler: Scaler,
        loss: Loss,
        recipe: Recipe,
        random: np.random.Generator,
    ) -> None:
        self.architecture, self.scaler, self.loss, self.recipe = architecture, scaler, loss, recipe
        self.shape, self.steps = float(loss.shape), 0
        self.params, self.slope, self.mean, self.square, self.average = (self._vectors() for _ in range(5))
        pool = kernel.MASK_PLACES + max(architecture.widths) if recipe.dropout else 0
        self.masks = ((random.random(pool) >= recipe.dropout) / (1 - recipe.dropout)).astype(np.float32)

    @property
    def result(self) -> Any:
        """The weights that predict best."""
        return self.average if self.recipe.averaging else self.params

    def learn(self, table: Any, orders: np.ndarray, shares: np.ndarray, threads: Threads) -> np.ndarray:
        """Take a step on each batch, at a share of the rate. Returns the weighted sums of the rows' losses
        and of their squared slopes, as they were met."""
        plan, size = self._plan(shares), self.recipe.batch_size
        stride = max(1, ROWS_A_CALL // size)
        return sum(
            self._learn(table, orders[:, at * size : (at + stride) * size], plan[at : at + stride], threads)
            for at in range(0, len(plan), stride)
        )

    @abstractmethod
    def start_from(self, params: np.ndarray) -> None: ...

    @abstractmethod
    def hold(self, rows: Rows) -> Any:
        """`rows` as the table that the other methods take."""

    @abstractmethod
    def predict(self, table: Any, picks: np.ndarray, threads: Threads) -> np.ndarray:
        """The outputs (members, count, outputs) of `result`."""

    @abstractmethod
    def measure(self, table: Any, picks: np.ndarray, threads: Threads) -> tuple[np.ndarray, np.ndarray]:
        """At `result`: the sums that `learn` returns, and the slopes (members, size) of the mean loss."""

    @abstractmethod
    def flat(self, vectors: Any) -> np.ndarray:
        """A copy of (members, size) as one NumPy vector."""

    @abstractmethod
    def _learn(self, table: Any, orders: np.ndarray, plan: np.ndarray, threads: Threads) -> np.ndarray: ...

    @abstractmethod
    def _vectors(self) -> Any: ...

    def _plan(self, shares: np.ndarray) -> np.ndarray:
        """For each step: the rate, Adam's floor, the share of each weight that decay keeps, how far the
        average moves to the weights, and the seed of the dropout masks."""
        recipe, steps = self.recipe, self.steps + 1 + np.arange(len(shares))
        self.steps += len(shares)
        plan = np.zeros((len(shares), 5))
        plan[:, 0] = recipe.rate * shares
        plan[:, 2] = 1 - plan[:, 0] * recipe.weight_decay
        if recipe.rule == "adam":
            plan[:, 0], plan[:, 1] = adam_warmed(plan[:, 0], steps, recipe.square_memory)
        if recipe.averaging:
            every = min(len(shares), max(1, int(recipe.averaging / AVERAGE_UPDATES)))
            due = slice((len(shares) - 1) % every, None, every)
            plan[due, 3] = 1 - np.exp(-every / np.minimum(recipe.averaging, steps[due] / 4))
        plan[:, 4] = steps * 65_537 % 2**30
        return plan


class CompiledTraining(Training):
    """One member to a thread, which scales better than splitting a batch does."""

    def start_from(self, params: np.ndarray) -> None:
        self.params[:] = self.average[:] = params

    def hold(self, rows: Rows) -> kernel.Table:
        slots = SparseRows.from_codes(rows.codes, self.architecture.slots)
        if rows.sparse is not None:
            slots = _side_by_side(rows.sparse, slots)
        amounts = slots.values.astype(np.float32)
        parts = (rows.numbers, slots.starts, slots.columns, amounts, rows.target, rows.weight, rows.offset)
        return kernel.Table(*(np.require(part, requirements="CW") for part in parts))

    def predict(self, table: Any, picks: np.ndarray, threads: Threads) -> np.ndarray:
        return self._sweep(table, picks, MEASURED_BATCH, kernel.PREDICT, threads)[1]

    def measure(self, table: Any, picks: np.ndarray, threads: Threads) -> tuple[np.ndarray, np.ndarray]:
        sums = self._sweep(table, picks, picks.shape[1], kernel.FIND_SLOPE, threads)[0]
        slopes = self.slope.copy()
        self.slope[:] = 0
        return sums, slopes

    def flat(self, vectors: Any) -> np.ndarray:
        return vectors.flatten()

    def _learn(self, table: Any, orders: np.ndarray, plan: np.ndarray, threads: Threads) -> np.ndarray:
        return self._sweep(table, orders, self.recipe.batch_size, kernel.LEARN, threads, plan)[0]

    def _vectors(self) -> np.ndarray:
        return _aligned(self.architecture.members, self.architecture.size)

    def _sweep(
        self, table: Any, picks: np.ndarray, size: int, task: int, threads: Threads, plan: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        architecture, net, sweep = self.architecture, self._net(), kernel.compiled_sweep()
        count = 0 if task == kernel.LEARN else picks.shape[1]
        raw = np.empty((architecture.members, count, architecture.widths[-1]), np.float32)
        params = self.params if task == kernel.LEARN else self.result
        steps = np.empty((0, 5)) if plan is None else plan

        def work(at: int) -> tuple[float, float]:
            vectors = (params[at], self.slope[at], self.mean[at], self.square[at], self.average[at])
            member = kernel.Member(*vectors, *self._room(min(size, picks.shape[1])))
            order = np.array(picks[at], np.int64)
            return sweep(net, table, member, order, size, steps, self.shape, task, raw[at].reshape(-1))

        return np.sum(list(threads.map(work, list(range(architecture.members)))), axis=0), raw

    def _net(self) -> kernel.Net:
        architecture = self.architecture
        rows = (*kernel.ROW_LOSSES, self.loss.row)
        return kernel.Net(
            np.array(architecture.widths, np.int64),
            np.array(architecture.starts, np.int64),
            np.array(self.scaler.ramp_starts, np.int64),
            np.array(self.scaler.ramps, order="C"),
            self.masks,
            list(ACTIVATIONS).index(architecture.activation),
            rows.index(self.loss.row),
            list(RULES).index(self.recipe.rule),
            self.recipe.square_memory,
        )

    def _room(self, rows: int) -> tuple[np.ndarray, ...]:
        widths, ramped = self.architecture.widths, len(self.scaler.ramp_starts)
        ramps, layer = self.scaler.ramps.shape[1], rows * max(self.scaler.numbers, *widths[1:])
        return (
            _aligned(len(widths), layer, np.empty, whole=True),
            _aligned(len(widths), layer, np.empty, whole=True),
            _aligned(1, ramps * widths[1], np.empty)[0].reshape(ramps, widths[1]),
            np.empty((ramped, rows), np.int32),
            np.empty((ramped, rows), np.float32),
            np.zeros(self.architecture.slots, bool),
            np.empty(widths[1], np.float32),
        )


def hold_blas(threads: Threads) -> None:
    """Numba multiplies with SciPy's BLAS, which must be loaded before it can be held to one thread."""
    import scipy.linalg.cython_blas  # noqa: F401

    threads.start()
    notice_new_libraries()


def starting_weights(
    architecture: Architecture, scaler: Scaler, recipe: Recipe, bias: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Random weights (members, size) that keep the sums near a spread of 1, and `bias` at the outputs."""
    params = np.zeros((architecture.members, architecture.size), np.float32)
    weights = architecture.split(params)
    gain = 2.0 if architecture.activation in ("relu", "silu") else 1.0
    for layer, matrix in enumerate(weights.matrices):
        spread = K["init"] * (gain / matrix.shape[1]) ** 0.5
        if layer == len(weights.matrices) - 1 and not recipe.is_textbook:
            spread *= K["out"]
        matrix[:] = (random.random(matrix.shape, np.float32) - 0.5) * (12**0.5 * spread)
    weights.matrices[0][:, scaler.numbers :] *= K["rinit"]
    common = np.flatnonzero(scaler.shares > 0.01)
    weights.embeddings[:, common] = K["emb"] * random.standard_normal(
        weights.embeddings[:, common].shape, np.float32
    )
    weights.biases[-1][:] = bias
    return params


def _aligned(rows: int, columns: int, make: Any = np.zeros, whole: bool = False) -> np.ndarray:
    """A float32 array whose rows start on cache lines, which vector instructions read fastest."""
    padded = columns + -columns % 16
    flat = make(rows * padded + 16, np.float32)
    skip = -flat.ctypes.data % 64 // 4
    grid = flat[skip : skip + rows * padded].reshape(rows, padded)
    return grid if whole else grid[:, :columns]


def _side_by_side(left: SparseRows, right: SparseRows) -> SparseRows:
    order = np.argsort(np.concatenate([left.entry_rows(), right.entry_rows()]), kind="stable")
    columns, values = (
        np.concatenate([getattr(left, of), getattr(right, of)])[order] for of in ("columns", "values")
    )
    return SparseRows(left.starts + right.starts, columns, values, right.width)
