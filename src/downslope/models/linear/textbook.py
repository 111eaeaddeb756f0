"""The textbook rules on a linear model, with its mini-batch epochs compiled."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from downslope.descent.batches import Batches, Rows
from downslope.descent.limits import Limits
from downslope.descent.point import Vector
from downslope.descent.rules import RULES
from downslope.descent.run import Run
from downslope.descent.textbook import descend_textbook
from downslope.engines.cuda import CudaEngine
from downslope.engines.engine import weighted_rows
from downslope.engines.memory import MemoryEngine
from downslope.engines.threads import Threads
from downslope.errors import InputError
from downslope.models.compiling import compiled
from downslope.models.linear.kernels import ROW_PARTS, add_rows, many_outputs, new_scratch, one_output
from downslope.models.linear.setup import Setup
from downslope.models.linear.surface import LEAST_SCALE, Surface
from downslope.tables.block import Block

COMPILE_FROM_STEPS = 20_000  # Fewer steps than this take less time in Python than loading the compiler does.


def descend_by_rule(setup: Setup, surface: Surface) -> Run:
    """The run from zeros, as in a textbook."""
    options, units = setup.options, setup.units
    limits, batches = units.limits(surface.size), None
    if options.batch_size:
        if isinstance(setup.engine, CudaEngine):
            raise InputError("Mini-batches of a linear model are too small for a GPU. Leave batch_size out.")
        table = weighted_rows(setup.problem.block)
        batches = Batches(len(table), partial(_batch_slope, surface, table))
        if (
            units.design.compiled
            or (options.epochs or 0) * batches.steps(options.batch_size) > COMPILE_FROM_STEPS
        ):
            batches = replace(batches, epoch=partial(_epoch, setup, surface, table, limits))
    return descend_textbook(
        surface,
        np.zeros(surface.size),
        units.names,
        options,
        limits=limits,
        batches=batches,
        probe=setup.on_sample(surface) if setup.sample else None,
        show=surface.show,
    )


def _batch_slope(surface: Surface, table: Block, params: Vector, rows: Rows) -> Vector:
    engine = MemoryEngine.of([table[rows]], Threads(1))
    return replace(surface, engine=engine, total_weight=surface.total_weight * len(rows) / len(table))(
        params
    ).slope


def _epoch(
    setup: Setup,
    surface: Surface,
    table: Block,
    limits: Limits | None,
    params: Vector,
    mean: Vector,
    square: Vector,
    rates: Vector,
    done: int,
    random: np.random.Generator,
) -> None:
    units, loss, design = setup.units, surface.loss, setup.units.design
    held = design.kernel_coef(np.tile(units.held, (loss.outputs, 1)))
    centre = np.zeros(design.width) if units.implicit_centre is None else units.implicit_centre
    dense_end = int(np.searchsorted(units.chosen, design.dense_width))
    places = np.where(units.chosen < design.dense_width, units.chosen - 1, units.chosen - design.dense_width)
    vector = (places, dense_end, 1 / units.chosen_scale, centre[units.chosen], loss.shown * surface.ridge)
    sides = (
        (limits.low, limits.high)
        if limits
        else tuple(np.full(len(params), side) for side in (-np.inf, np.inf))
    )
    kernel = _epoch_kernel(loss.row, loss.outputs > 1, RULES[setup.options.rule])
    kernel(
        design.kernel_table(table),
        design.kernel_design,
        (random.permutation(len(table)), int(setup.options.batch_size or 1), rates, int(done)),
        (loss.shape, loss.shown * len(table) / surface.total_weight, loss.has_scale),
        vector,
        (held, units.held[0] - units.held @ centre),
        (params, mean, square, *sides),
    )


def _to_coefficients(params: Any, vector: Any, held_intercept: float, coef: Any) -> None:
    """`Units.design_coef`, into the kernel's arrays."""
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
    """`Units.vector_slope` with the ridge added. It clears the kernel's arrays for the next batch."""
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
        (order, size, rates, done), (first_shape, share, has_scale) = plan, loss
        (params, mean, square, low, high), (coef, held_intercept) = state, held
        sums = np.zeros(coef[0].shape), np.zeros(coef[1].shape), np.zeros(coef[2].shape)
        slope, scratch = np.zeros(len(params)), new_scratch(table, design, len(coef[0]))
        for step in range(len(rates)):
            begin, end = step * size, min(step * size + size, len(order))
            growth = first_shape * np.exp(params[-1]) if has_scale else 0.0
            shape = growth + first_shape * LEAST_SCALE if has_scale else first_shape
            _to_coefficients(params, vector, held_intercept, coef)
            _, squares = add_rows(score, row, shape, table, (order, begin, end), design, coef, sums, scratch)
            _to_slope(sums, share / (end - begin), vector, params, slope)
            if has_scale:
                slope[-1] = 0.5 * (1 - squares * share / (end - begin)) * growth
            for at in range(len(params)):
                value, mean[at], square[at] = rule(
                    params[at], slope[at], mean[at], square[at], rates[step], float(done + step + 1)
                )
                params[at] = low[at] if value < low[at] else high[at] if value > high[at] else value

    return compiled(epoch, row, score, rule, _to_coefficients, _to_slope, *ROW_PARTS)
