"""A compiled epoch of mini-batches. One thread steps, while the others shuffle the rows ahead of it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from downslope.descent.bounds import Bounds
from downslope.descent.first_order.rules import RULES
from downslope.descent.point import Vector
from downslope.engines.threads import Threads
from downslope.models.jit.buffers import aligned
from downslope.models.jit.compiling import compiled
from downslope.models.linear.backends.numba_kernels import (
    ROW_PARTS,
    add_rows,
    many_outputs,
    new_scratch,
    one_output,
)
from downslope.models.linear.backends.objective import LEAST_SCALE, LinearObjective
from downslope.models.linear.options import LinearOptions
from downslope.tables.block import Block

STRETCH_CELLS = 500_000  # Of shuffled rows that are handed over at once; they should still be in cache then.


@dataclass(frozen=True)
class CompiledEpoch:
    """Stands in for `Batches.epoch`."""

    objective: LinearObjective
    table: Block
    bounds: Bounds | None
    options: LinearOptions

    def __call__(
        self,
        params: Vector,
        mean: Vector,
        square: Vector,
        rates: Vector,
        done: int,
        random: np.random.Generator,
    ) -> None:
        table, loss, design = self.table, self.objective.loss, self.objective.space.design
        size, order = int(self.options.batch_size or 1), random.permutation(len(table))
        steps = 1 + STRETCH_CELLS * len(table) // (table.cells * size)
        kernel = _epoch_kernel(loss.row, loss.outputs > 1, RULES[self.options.rule])
        scoring = loss.shape, loss.shown * len(table) / self.objective.total_weight, loss.has_scale
        bounds = self.bounds or Bounds(np.full(len(params), -np.inf), np.full(len(params), np.inf))
        fixed = scoring, *self._translation(), (params, mean, square, bounds.low, bounds.high)

        def shuffled(step: int) -> Any:
            return step, design.kernel_table(table[order[step * size : (step + steps) * size]])

        with Threads(self.options.n_jobs) as threads:
            for step, rows in threads.ahead(shuffled, range(0, len(rates), steps)):
                kernel(
                    rows, design.kernel_design, (size, rates[step : step + steps], int(done) + step), *fixed
                )

    def _translation(self) -> tuple[Any, Any]:
        """`ParameterSpace` as the kernel takes it: where each entry of the vector goes, and what is held."""
        space, loss, design = self.objective.space, self.objective.loss, self.objective.space.design
        centre = np.zeros(design.width) if space.implicit_centre is None else space.implicit_centre
        is_dense = space.chosen < design.dense_width
        places = space.chosen - np.where(is_dense, 1, design.dense_width)
        ridge = loss.shown * self.objective.ridge
        vector = places, int(is_dense.sum()), 1 / space.chosen_scale, centre[space.chosen], ridge
        held = design.kernel_coef(np.tile(space.held, (loss.outputs, 1)))
        return vector, (held, space.held[0] - space.held @ centre)


def _to_coefficients(params: Any, vector: Any, held_intercept: float, coef: Any) -> None:
    """`ParameterSpace.design_coef`, into the kernel's arrays."""
    places, dense_end, shrink, centre, _ = vector
    for k in range(len(coef[0])):
        intercept = held_intercept
        for at in range(len(places)):
            value = params[k * len(places) + at] * shrink[at]
            intercept -= value * centre[at]
            if at >= dense_end:
                coef[2][places[at], k] = value
            elif places[at] >= 0:
                coef[1][k, places[at]] = value
            else:
                intercept += value
        coef[0][k] = intercept


def _to_slope(sums: Any, share: float, vector: Any, params: Any, slope: Any) -> None:
    """`vector_slope` with the ridge added. It clears the kernel's arrays for the next batch."""
    places, dense_end, shrink, centre, ridge = vector
    for k in range(len(sums[0])):
        for at in range(len(places)):
            if at >= dense_end:
                total, sums[2][places[at], k] = sums[2][places[at], k], 0.0
            elif places[at] >= 0:
                total, sums[1][k, places[at]] = sums[1][k, places[at]], 0.0
            else:
                total = sums[0][k]
            entry = k * len(places) + at
            slope[entry] = share * shrink[at] * (total - sums[0][k] * centre[at]) + ridge[at] * params[entry]
        sums[0][k] = 0.0


@cache
def _epoch_kernel(row: Callable[..., Any], has_many_outputs: bool, rule: Callable[..., Any]) -> Any:
    score = many_outputs if has_many_outputs else one_output

    def epoch(table: Any, design: Any, plan: Any, loss: Any, vector: Any, held: Any, state: Any) -> None:
        (size, rates, done), (first_shape, share, has_scale) = plan, loss
        (params, mean, square, low, high), (coef, held_intercept) = state, held
        sums = np.zeros(coef[0].shape), aligned(len(coef[1]), coef[1].shape[1]), np.zeros(coef[2].shape)
        slope, scratch = np.zeros(len(params)), new_scratch(table, design, len(coef[0]))
        for step in range(len(rates)):
            begin, end = step * size, min(step * size + size, len(table[0]))
            growth = first_shape * np.exp(params[-1]) if has_scale else 0.0
            shape = growth + first_shape * LEAST_SCALE if has_scale else first_shape
            _to_coefficients(params, vector, held_intercept, coef)
            _, squares = add_rows(score, row, shape, table, (begin, end), design, coef, sums, scratch)
            _to_slope(sums, share / (end - begin), vector, params, slope)
            if has_scale:
                slope[-1] = 0.5 * (1 - squares * share / (end - begin)) * growth
            for at in range(len(params)):
                value, mean[at], square[at] = rule(
                    params[at], slope[at], mean[at], square[at], rates[step], float(done + step + 1)
                )
                params[at] = low[at] if value < low[at] else high[at] if value > high[at] else value

    return compiled(epoch, row, score, rule, _to_coefficients, _to_slope, *ROW_PARTS)
