"""Training by array code, with all members stepped at once. This is what runs on a GPU."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.descent import rules
from downslope.engines.cuda import array_module
from downslope.engines.threads import Threads
from downslope.errors import InputError
from downslope.models.net.activations import ACTIVATIONS
from downslope.models.net.architecture import Weights
from downslope.models.net.passes import Batch, backward, forward, with_ramps
from downslope.models.net.plan import FLOOR, KEPT, LASSO, PULL, RATE, SEED, left_by_lasso, mask_place
from downslope.models.net.scaling import Rows
from downslope.models.net.training import Training, flat
from downslope.tables.devices import to_host

PREDICTED_BATCH = 4096


@dataclass(frozen=True)
class _Table:
    """The rows, and the constants that each step reads, all on the device."""

    rows: Rows
    sources: Any
    ramps: Any
    masks: Any
    lasso_shares: Any


class ArrayTraining(Training):
    """No step waits for a value from the device, so the calls of many steps queue up there."""

    device = "cpu"

    @property
    def xp(self) -> Any:
        return array_module(self.device)

    def hold(self, rows: Rows) -> _Table:
        if rows.sparse is not None and self.device != "cpu":
            raise InputError("A wide sparse matrix is fitted on the CPU. Leave device out.")
        place, scaler = self.xp.asarray, self.scaler
        per_row = (place(part) for part in (rows.target, rows.weight, rows.offset))
        placed = Rows(place(rows.numbers), place(rows.codes), rows.sparse, *per_row)
        return _Table(placed, *map(place, (scaler.ramp_sources, scaler.ramps, self.masks, self.lasso_shares)))

    def predict(self, table: Any, picks: np.ndarray, threads: Threads) -> np.ndarray:
        xp, weights = self.xp, self.architecture.split(self.result)
        activation, placed = ACTIVATIONS[self.architecture.activation], xp.asarray(picks)
        starts = range(0, picks.shape[1], PREDICTED_BATCH)
        batches = (_batch(xp, table, placed[:, at : at + PREDICTED_BATCH]) for at in starts)
        return to_host(xp.concatenate([forward(xp, weights, activation, each)[0][-1] for each in batches], 1))

    def measure(self, table: Any, picks: np.ndarray, threads: Threads) -> tuple[np.ndarray, np.ndarray]:
        xp, split = self.xp, self.architecture.split
        sums, picks = xp.zeros(2), xp.asarray(picks)
        batch = _batch(xp, table, picks)
        self._find_slope(xp, table, picks, batch, split(self.result), split(self.slope), [], sums)
        return to_host(sums), flat(self.slope)

    def _learn(self, table: Any, orders: np.ndarray, plan: np.ndarray, threads: Threads) -> np.ndarray:
        xp, size = self.xp, self.recipe.batch_size
        weights, slopes = self.architecture.split(self.params), self.architecture.split(self.slope)
        sums, orders = xp.zeros(2), xp.asarray(orders)
        for step, planned in enumerate(plan.tolist()):
            picks = orders[:, step * size : (step + 1) * size]
            batch, masks = (
                _batch(xp, table, picks),
                self._masks(xp, table, int(planned[SEED]), picks.shape[1]),
            )
            self._find_slope(xp, table, picks, batch, weights, slopes, masks, sums)
            self._step(xp, table, batch, weights, planned)
        return to_host(sums)

    def _place(self, vectors: np.ndarray) -> Any:
        return self.xp.asarray(vectors.copy())

    def _masks(self, xp: Any, table: _Table, seed: int, rows: int) -> list[Any]:
        hidden = self.architecture.widths[1:-1] if self.recipe.dropout else ()
        return [
            table.masks[xp.asarray(mask_place(seed, layer, np.arange(rows))[:, None] + np.arange(width))]
            for layer, width in enumerate(hidden)
        ]

    def _find_slope(
        self,
        xp: Any,
        table: _Table,
        picks: Any,
        batch: Batch,
        weights: Weights,
        slopes: Weights,
        masks: Any,
        sums: Any,
    ) -> None:
        rows, rows_each = table.rows, picks.shape[1]
        values, gates = forward(xp, weights, ACTIVATIONS[self.architecture.activation], batch, masks)
        weight = rows.weight[picks]
        losses, blame = self.loss.on_rows(
            values[-1].transpose(2, 0, 1) + rows.offset[picks], rows.target[picks]
        )
        sums[0] += (weight * losses).sum()
        if self.loss.has_scale:
            sums[1] += (weight * blame * blame).sum()
        blame = (blame * (weight * (self.loss.shown / rows_each))).transpose(1, 2, 0)
        backward(xp, weights, batch, values, gates, blame.astype(self.params.dtype, order="C"), slopes)

    def _step(self, xp: Any, table: _Table, batch: Batch, weights: Weights, planned: list[float]) -> None:
        """Of the embeddings, only those that the batch used take a step."""
        state, recipe, end = (self.params, self.mean, self.square), self.recipe, self.architecture.starts[1]
        before = (self.params * planned[KEPT], self.slope, self.mean, self.square, planned[RATE])
        if recipe.rule == "adam":
            moved = rules.adam_step(*before, planned[FLOOR], rules.MOMENTUM, recipe.square_memory)
        else:
            moved = rules.RULES[recipe.rule](*before, None)
        if planned[LASSO]:
            new = self.architecture.split(moved[0])
            _shrink(new.matrices[0], planned[LASSO] * table.lasso_shares[:, None])
            if end:
                _shrink(new.embeddings, planned[LASSO])
        if end:
            is_due = _used_slots(xp, batch, *weights.embeddings.shape)
            for old, fresh in zip(state, moved, strict=True):
                fresh[:, :end] = xp.where(is_due, fresh[:, :end], old[:, :end])
        for old, fresh in zip(state, moved, strict=True):
            old[...] = fresh
        if planned[PULL]:
            self.average += planned[PULL] * (self.params - self.average)


class CudaTraining(ArrayTraining):
    device = "cuda"


def _batch(xp: Any, table: _Table, picks: Any) -> Batch:
    rows = table.rows
    sparse = [] if rows.sparse is None else [rows.sparse[each].to_scipy() for each in picks]
    return Batch(with_ramps(xp, rows.numbers[picks], table.sources, table.ramps), rows.codes[picks], sparse)


def _shrink(matrix: Any, lasso: Any) -> None:
    matrix *= left_by_lasso((matrix * matrix).mean(axis=2, keepdims=True), lasso)


def _used_slots(xp: Any, batch: Batch, members: int, slots: int, width: int) -> Any:
    """For each weight of the embeddings (members, slots * width), whether the batch used its slot."""
    is_due = xp.zeros((members, slots, width), bool)
    is_due[xp.arange(members)[:, None, None], batch.codes] = True
    for member, matrix in enumerate(batch.sparse):
        is_due[member, matrix.indices] = True
    return is_due.reshape(members, -1)
