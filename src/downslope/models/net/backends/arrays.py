"""The array back end, which steps all members at once. This is what runs on a GPU.

There the time goes into launching kernels, so a step launches few. Rows are gathered, and losses added up,
for a *group* of many steps at once; each run of ufuncs is one `fused` call; and no step waits for the device.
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
from downslope.models.net.backends.backprop import Batch, backward, forward, with_bins
from downslope.models.net.backends.fusing import fused
from downslope.models.net.backends.plan import (
    AVERAGING,
    DECAY,
    EPSILON,
    LASSO,
    RATE,
    RIDGE,
    SEED,
    mask_start,
    shrinking_factor,
)
from downslope.models.net.backends.trainer import AVERAGE, PARAMS, SLOPE, Trainer
from downslope.models.net.scaling.inputs import Rows
from downslope.tables.devices import array_module, to_host
from downslope.words import option

GROUP_NUMBERS = 50_000_000  # In all layers of all members. More saves calls, and takes the device's memory.


@dataclass(frozen=True)
class _Table:
    """The rows, and the constants that each step reads, all on the device."""

    rows: Rows
    members: Any
    sources: Any
    bins: Any
    masks: Any


class ArrayTrainer(Trainer):
    device = "cpu"

    @property
    def xp(self) -> Any:
        return array_module(self.device)

    def hold(self, rows: Rows) -> _Table:
        if rows.sparse is not None and self.device != "cpu":
            raise InputError(f"A wide sparse matrix is fitted on the CPU. Leave {option('device')} out.")
        place, scaler = self.xp.asarray, self.scaler
        per_row = (place(part) for part in (rows.target, rows.weight, rows.offset))
        members = np.arange(self.architecture.members)[:, None, None]
        constants = (members, scaler.bin_sources, scaler.bins, self.masks)
        placed = Rows(place(rows.numbers), place(rows.codes), rows.sparse, *per_row)
        return _Table(placed, *map(place, constants))

    def predict(self, table: Any, indices: np.ndarray, threads: Threads) -> np.ndarray:
        xp, weights, size = self.xp, self.architecture.split(self.vectors[self.result]), self._group_rows
        activate = fused(xp, _activate, ACTIVATIONS[self.architecture.activation])
        groups = (xp.asarray(indices[:, at : at + size]) for at in range(0, indices.shape[1], size))
        outputs = [forward(weights, activate, _gather(xp, table, each))[0][-1] for each in groups]
        return to_host(xp.concatenate(outputs, axis=1))

    def measure(self, table: Any, indices: np.ndarray, threads: Threads) -> tuple[np.ndarray, np.ndarray]:
        return self._run_group(table, indices, indices.shape[1], None), self.flat(SLOPE)

    def _learn(self, table: Any, orders: np.ndarray, plan: np.ndarray, threads: Threads) -> np.ndarray:
        size, sums = self.recipe.batch_size, np.zeros(2)
        steps = max(1, self._group_rows // size)
        for at in range(0, len(plan), steps):
            indices = orders[:, at * size : (at + steps) * size]
            sums += self._run_group(table, indices, size, plan[at : at + steps])
        return sums

    def _place(self, vectors: np.ndarray) -> Any:
        return self.xp.asarray(vectors)

    @property
    def _group_rows(self) -> int:
        return max(1, GROUP_NUMBERS // (self.architecture.members * sum(self.architecture.widths)))

    def _run_group(self, table: _Table, indices: Any, size: int, plan: np.ndarray | None) -> np.ndarray:
        """Take the steps of `plan`; with none, only find the slope at `result`. Returns the sums."""
        xp, rows, count, outputs = self.xp, table.rows, indices.shape[1], []
        layers, indices = list(map(self.architecture.split, self.vectors)), xp.asarray(indices)
        weights = layers[self.result if plan is None else PARAMS]
        activate = fused(xp, _activate, ACTIVATIONS[self.architecture.activation])
        group = replace(_gather(xp, table, indices), masks=self._masks(table, plan, size, count))
        target, weight, offset = (
            part[indices][..., None] for part in (rows.target, rows.weight, rows.offset)
        )
        penalties = xp.asarray(np.array([self.lasso_shares, self.ridges])[..., None])
        for step, first in enumerate(range(0, count, size)):
            span = slice(first, first + size)
            batch = _within(group, span)
            values, derivatives = forward(weights, activate, batch)
            outputs.append(values[-1])
            delta = _output_gradient(
                xp, self.loss, values[-1], target[:, span], weight[:, span], offset[:, span]
            )
            backward(xp, weights, batch, values, derivatives, delta, layers[SLOPE])
            if plan is not None:
                self._step(xp, penalties, batch, layers, plan[step].tolist())
        losses, slope = self.loss.on_rows((xp.concatenate(outputs, axis=1) + offset).T, target.T[0])
        return to_host(xp.stack([(weight.T * each).sum() for each in (losses, slope * slope)]))

    def _masks(self, table: _Table, plan: np.ndarray | None, size: int, count: int) -> list[Any]:
        if plan is None or not self.recipe.dropout:
            return []
        xp, (steps, rows) = self.xp, np.divmod(np.arange(count), size)
        seeds = plan[steps, SEED].astype(np.int64)
        return [
            table.masks[xp.asarray(mask_start(seeds, layer, rows))[:, None] + xp.arange(width)]
            for layer, width in enumerate(self.architecture.widths[1:-1])
        ]

    def _step(
        self, xp: Any, penalties: Any, batch: Batch, layers: list[Weights], planned: list[float]
    ) -> None:
        """Update the weights from their slopes. Of the embeddings, only those that the batch used move."""
        recipe, weights, end = self.recipe, layers[PARAMS], self.architecture.starts[1]
        rule: Any = rules.RULES[recipe.rule]
        settings = [planned[DECAY], planned[RATE], planned[EPSILON]]
        if recipe.rule == "adam":  # The plan has its bias correction. Other rules ignore the epsilon.
            rule, settings = rules.adam_step, [*settings, rules.MOMENTUM, recipe.square_memory]
        move = fused(xp, _apply_rule, rule)
        move(*(self.vectors[vector, :, end:] for vector in range(AVERAGE)), None, *settings)
        _shrink(xp, weights.matrices[0], None, penalties[:, self.architecture.slots :], planned)
        if end:
            is_touched = _used_slots(xp, batch, weights.embeddings)
            move(*(each.embeddings for each in layers[:AVERAGE]), is_touched, *settings)
            _shrink(xp, weights.embeddings, is_touched, penalties[:, : self.architecture.slots], planned)
        if planned[AVERAGING]:
            fused(xp, _update_average)(self.vectors[AVERAGE], self.vectors[PARAMS], planned[AVERAGING])


class CudaTrainer(ArrayTrainer):
    device = "cuda"


def _gather(xp: Any, table: _Table, indices: Any) -> Batch:
    rows = table.rows
    return Batch(
        with_bins(xp, rows.numbers[indices], table.sources, table.bins),
        (table.members, rows.codes[indices]) if rows.codes.size else None,
        [] if rows.sparse is None else [rows.sparse[each].to_scipy() for each in indices],
    )


def _within(batch: Batch, rows: slice) -> Batch:
    levels = batch.levels and (batch.levels[0], batch.levels[1][:, rows])
    sparse, masks = ([each[rows] for each in part] for part in (batch.sparse, batch.masks))
    return Batch(batch.inputs[:, rows], levels, sparse, masks)


def _output_gradient(xp: Any, loss: Loss, raw: Any, target: Any, weight: Any, offset: Any) -> Any:
    """The slope of a batch's mean loss by each of its `raw` predictions (members, rows, outputs)."""
    factor = loss.shown / raw.shape[1]
    if loss.outputs > 1:  # `softmax` itself would make several calls for each class.
        return fused(xp, _softmax_gradient)(loss.mean(raw.T), xp.arange(loss.outputs), target, weight, factor)
    return fused(xp, _row_gradient, loss.row)(raw, offset, target, weight, float(loss.shape), factor)


def _shrink(xp: Any, matrix: Any, is_touched: Any, penalties: Any, planned: list[float]) -> None:
    if planned[LASSO]:
        mean_square = (matrix * matrix).mean(axis=2, keepdims=True)
        fused(xp, _proximal_step)(matrix, mean_square, is_touched, *penalties, planned[LASSO], planned[RIDGE])


def _used_slots(xp: Any, batch: Batch, embeddings: Any) -> Any:
    is_touched = xp.zeros((*embeddings.shape[:2], 1), bool)
    if batch.levels:
        is_touched[batch.levels] = True
    for member, matrix in enumerate(batch.sparse):
        is_touched[member, matrix.indices] = True
    return is_touched


# What follows is fused, so it may use only arithmetic, ufuncs and assignment to a whole array.


def _activate(activation: Any, sums: Any) -> tuple[Any, Any]:
    """A fused kernel takes its function's name, and one called `tanh` would clash with CUDA's own."""
    return activation(sums)


def _row_gradient(
    row_loss: Any, raw: Any, offset: Any, target: Any, weight: Any, shape: Any, factor: Any
) -> Any:
    return (row_loss(raw + offset, target, shape)[1] * weight * factor).astype(raw.dtype)


def _softmax_gradient(chances: Any, classes: Any, target: Any, weight: Any, factor: Any) -> Any:
    return ((chances - (classes == target)) * weight * factor).astype(chances.dtype)


def _apply_rule(
    rule: Any, params: Any, slope: Any, mean: Any, square: Any, is_touched: Any, kept: Any, *settings: Any
) -> None:
    moved = rule(kept * params, slope, mean, square, *settings)
    for old, new in zip((params, mean, square), moved, strict=True):
        old[...] = new if is_touched is None else np.where(is_touched, new, old)


def _proximal_step(
    matrix: Any, mean_square: Any, is_touched: Any, shares: Any, ridges: Any, lasso: Any, rate: Any
) -> None:
    if is_touched is not None:
        shares, ridges = shares * is_touched, ridges * is_touched
    matrix *= shrinking_factor(mean_square, shares * lasso, ridges * rate)


def _update_average(average: Any, params: Any, share: Any) -> None:
    average += share * (params - average)
