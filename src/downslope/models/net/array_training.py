"""Training by array code, with all members stepped at once. This is what runs on a GPU.

There the time goes into making calls, so a step makes few. Rows are gathered, and losses added up, for a
*stretch* of many steps at once; each run of ufuncs is one `fused` call; and no step waits for the device.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from downslope.descent.first_order import rules
from downslope.engines.threads import Threads
from downslope.errors import InputError
from downslope.models.losses import Loss
from downslope.models.net.activations import ACTIVATIONS
from downslope.models.net.architecture import Weights
from downslope.models.net.fusing import fused
from downslope.models.net.passes import Batch, backward, forward, with_ramps
from downslope.models.net.plan import FLOOR, KEPT, LASSO, PULL, RATE, SEED, left_by_lasso, mask_place
from downslope.models.net.scaling import Rows
from downslope.models.net.training import AVERAGE, PARAMS, SLOPE, Training
from downslope.tables.devices import array_module, to_host

STRETCH_NUMBERS = 50_000_000  # In all layers of all members. More saves calls, and takes the device's memory.


@dataclass(frozen=True)
class _Table:
    """The rows, and the constants that each step reads, all on the device."""

    rows: Rows
    members: Any
    sources: Any
    ramps: Any
    masks: Any
    lasso_shares: Any


class ArrayTraining(Training):
    device = "cpu"

    @property
    def xp(self) -> Any:
        return array_module(self.device)

    def hold(self, rows: Rows) -> _Table:
        if rows.sparse is not None and self.device != "cpu":
            raise InputError("A wide sparse matrix is fitted on the CPU. Leave device out.")
        place, scaler = self.xp.asarray, self.scaler
        per_row = (place(part) for part in (rows.target, rows.weight, rows.offset))
        members = np.arange(self.architecture.members)[:, None, None]
        constants = (members, scaler.ramp_sources, scaler.ramps, self.masks, self.lasso_shares[:, None])
        placed = Rows(place(rows.numbers), place(rows.codes), rows.sparse, *per_row)
        return _Table(placed, *map(place, constants))

    def predict(self, table: Any, picks: np.ndarray, threads: Threads) -> np.ndarray:
        xp, weights, size = self.xp, self.architecture.split(self.vectors[self.result]), self._stretch_rows
        activate = fused(xp, _activate, ACTIVATIONS[self.architecture.activation])
        stretches = (xp.asarray(picks[:, at : at + size]) for at in range(0, picks.shape[1], size))
        outputs = [forward(weights, activate, _gather(xp, table, each))[0][-1] for each in stretches]
        return to_host(xp.concatenate(outputs, axis=1))

    def measure(self, table: Any, picks: np.ndarray, threads: Threads) -> tuple[np.ndarray, np.ndarray]:
        return self._stretch(table, picks, picks.shape[1], None), self.flat(SLOPE)

    def _learn(self, table: Any, orders: np.ndarray, plan: np.ndarray, threads: Threads) -> np.ndarray:
        size, sums = self.recipe.batch_size, np.zeros(2)
        steps = max(1, self._stretch_rows // size)
        for at in range(0, len(plan), steps):
            picks = orders[:, at * size : (at + steps) * size]
            sums += self._stretch(table, picks, size, plan[at : at + steps])
        return sums

    def _place(self, vectors: np.ndarray) -> Any:
        return self.xp.asarray(vectors)

    @property
    def _stretch_rows(self) -> int:
        return max(1, STRETCH_NUMBERS // (self.architecture.members * sum(self.architecture.widths)))

    def _stretch(self, table: _Table, picks: Any, size: int, plan: np.ndarray | None) -> np.ndarray:
        """Take the steps of `plan`; with none, only find the slope at `result`. Returns the sums."""
        xp, rows, count, outputs = self.xp, table.rows, picks.shape[1], []
        layers, picks = list(map(self.architecture.split, self.vectors)), xp.asarray(picks)
        weights = layers[self.result if plan is None else PARAMS]
        activate = fused(xp, _activate, ACTIVATIONS[self.architecture.activation])
        stretch = replace(_gather(xp, table, picks), masks=self._masks(table, plan, size, count))
        target, weight, offset = (part[picks][..., None] for part in (rows.target, rows.weight, rows.offset))
        for step, first in enumerate(range(0, count, size)):
            span = slice(first, first + size)
            batch = _within(stretch, span)
            values, gates = forward(weights, activate, batch)
            outputs.append(values[-1])
            blame = _blame(xp, self.loss, values[-1], target[:, span], weight[:, span], offset[:, span])
            backward(xp, weights, batch, values, gates, blame, layers[SLOPE])
            if plan is not None:
                self._step(xp, table, batch, layers, plan[step].tolist())
        losses, slope = self.loss.on_rows((xp.concatenate(outputs, axis=1) + offset).T, target.T[0])
        return to_host(xp.stack([(weight.T * each).sum() for each in (losses, slope * slope)]))

    def _masks(self, table: _Table, plan: np.ndarray | None, size: int, count: int) -> list[Any]:
        if plan is None or not self.recipe.dropout:
            return []
        xp, (steps, rows) = self.xp, np.divmod(np.arange(count), size)
        seeds = plan[steps, SEED].astype(np.int64)
        return [
            table.masks[xp.asarray(mask_place(seeds, layer, rows))[:, None] + xp.arange(width)]
            for layer, width in enumerate(self.architecture.widths[1:-1])
        ]

    def _step(
        self, xp: Any, table: _Table, batch: Batch, layers: list[Weights], planned: list[float]
    ) -> None:
        """Of the embeddings, only those that the batch used take a step."""
        recipe, weights, end = self.recipe, layers[PARAMS], self.architecture.starts[1]
        rule: Any = rules.RULES[recipe.rule]
        settings = [planned[KEPT], planned[RATE], planned[FLOOR]]
        if recipe.rule == "adam":  # The plan has made up for its cold start. Other rules ignore the floor.
            rule, settings = rules.adam_step, [*settings, rules.MOMENTUM, recipe.square_memory]
        move = fused(xp, _move, rule)
        move(*(self.vectors[vector, :, end:] for vector in range(AVERAGE)), None, *settings)
        _shrink(xp, weights.matrices[0], table.lasso_shares, planned[LASSO])
        if end:
            is_due = _used_slots(xp, batch, weights.embeddings)
            move(*(each.embeddings for each in layers[:AVERAGE]), is_due, *settings)
            _shrink(xp, weights.embeddings, is_due, planned[LASSO])
        if planned[PULL]:
            fused(xp, _pull)(self.vectors[AVERAGE], self.vectors[PARAMS], planned[PULL])


class CudaTraining(ArrayTraining):
    device = "cuda"


def _gather(xp: Any, table: _Table, picks: Any) -> Batch:
    rows = table.rows
    return Batch(
        with_ramps(xp, rows.numbers[picks], table.sources, table.ramps),
        (table.members, rows.codes[picks]) if rows.codes.size else None,
        [] if rows.sparse is None else [rows.sparse[each].to_scipy() for each in picks],
    )


def _within(batch: Batch, rows: slice) -> Batch:
    levels = batch.levels and (batch.levels[0], batch.levels[1][:, rows])
    sparse, masks = ([each[rows] for each in part] for part in (batch.sparse, batch.masks))
    return Batch(batch.inputs[:, rows], levels, sparse, masks)


def _blame(xp: Any, loss: Loss, raw: Any, target: Any, weight: Any, offset: Any) -> Any:
    """The slope of a batch's mean loss by each of its `raw` predictions (members, rows, outputs)."""
    factor = loss.shown / raw.shape[1]
    if loss.outputs > 1:  # `softmax` itself would make several calls for each class.
        return fused(xp, _blame_classes)(loss.mean(raw.T), xp.arange(loss.outputs), target, weight, factor)
    return fused(xp, _blame_rows, loss.row)(raw, offset, target, weight, float(loss.shape), factor)


def _shrink(xp: Any, matrix: Any, shares: Any, lasso: float) -> None:
    if lasso:
        fused(xp, _shorten)(matrix, (matrix * matrix).mean(axis=2, keepdims=True), shares, lasso)


def _used_slots(xp: Any, batch: Batch, embeddings: Any) -> Any:
    is_due = xp.zeros((*embeddings.shape[:2], 1), bool)
    if batch.levels:
        is_due[batch.levels] = True
    for member, matrix in enumerate(batch.sparse):
        is_due[member, matrix.indices] = True
    return is_due


# What follows is fused, so it may use only arithmetic, ufuncs and assignment to a whole array.


def _activate(activation: Any, sums: Any) -> tuple[Any, Any]:
    return activation(sums, True)


def _blame_rows(
    row_loss: Any, raw: Any, offset: Any, target: Any, weight: Any, shape: Any, factor: Any
) -> Any:
    return (row_loss(raw + offset, target, shape)[1] * weight * factor).astype(raw.dtype)


def _blame_classes(chances: Any, classes: Any, target: Any, weight: Any, factor: Any) -> Any:
    return ((chances - (classes == target)) * weight * factor).astype(chances.dtype)


def _move(
    rule: Any, params: Any, slope: Any, mean: Any, square: Any, is_due: Any, kept: Any, *settings: Any
) -> None:
    moved = rule(kept * params, slope, mean, square, *settings)
    for old, new in zip((params, mean, square), moved, strict=True):
        old[...] = new if is_due is None else np.where(is_due, new, old)


def _shorten(matrix: Any, mean_square: Any, shares: Any, lasso: Any) -> None:
    matrix *= left_by_lasso(mean_square, shares * lasso)


def _pull(average: Any, params: Any, share: Any) -> None:
    average += share * (params - average)
