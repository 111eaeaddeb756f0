"""Gradient descent, momentum and Adam on a linear model, at a rate that is given or found."""

from dataclasses import replace
from functools import partial

import numpy as np

from downslope.descent.first_order.batches import Batches, Rows
from downslope.descent.first_order.walks import descend_textbook
from downslope.descent.point import Vector
from downslope.descent.run import Run
from downslope.engines.cuda import CudaEngine
from downslope.engines.engine import weighted_rows
from downslope.engines.memory import MemoryEngine
from downslope.engines.threads import Threads
from downslope.errors import InputError
from downslope.models.jit import thresholds
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.setup import Setup
from downslope.tables.block import Block, join_blocks
from downslope.tables.devices import to_host
from downslope.words import option

PROBE_ROWS_EACH = 100  # Rows for each coefficient on which a rate is found; more find it more surely.


def descend_by_rule(setup: Setup, objective: LinearObjective) -> Run:
    """The run from zeros, as in a textbook; or, if a rate must be found, from where that can be done.

    A loss with a log link or a scale has quite another curvature at zeros than near its targets.
    """
    options, space = setup.options, setup.space
    bounds, batches = space.bounds_on(objective.size), None
    if options.batch_size:
        if isinstance(setup.engine, CudaEngine):
            raise InputError(
                f"Mini-batches of a linear model are too small for a GPU. Leave {option('batch_size')} out."
            )
        table = weighted_rows(setup.problem.block)
        batches = Batches(len(table), partial(_batch_slope, objective, table))
        if (
            space.design.compiled
            or (options.epochs or 0) * batches.steps(options.batch_size) > thresholds.MINI_BATCH_STEPS
        ):
            from downslope.models.linear.backends.numba_sgd import CompiledEpoch

            batches = replace(batches, epoch=CompiledEpoch(objective, table, bounds, options))
    from_zeros = (
        options.learning_rate is not None or objective.loss.is_quadratic or objective.loss.has_classes
    )
    return descend_textbook(
        objective,
        np.zeros(objective.size) if from_zeros else setup.flat_start(space),
        space.layout,
        options,
        bounds=bounds,
        batches=batches,
        probe=_probe(setup, objective) if setup.sample else None,
        show=objective.show,
        name=partial(_unscaled_name, setup),
    )


def _unscaled_name(setup: Setup, position: int) -> str:
    """Empty unless standardising would change this entry, as it would not for a level or Huber's scale."""
    space = setup.space
    column = int(space.chosen[position % len(space.chosen)]) if position < space.size else None
    if setup.options.standardize or column is None or column >= space.layout.numbers.end:
        return ""
    return space.layout.column_name(column)


def _probe(setup: Setup, objective: LinearObjective) -> LinearObjective:
    """The objective on a thinner sample, since finding a rate takes a pass for each coefficient."""
    sample = join_blocks(setup.table_stats.sample).moved(to_host)
    # A light row is a rare one, and stays.
    chance = np.minimum(
        PROBE_ROWS_EACH * objective.size / len(sample) * np.median(sample.weight) / sample.weight, 1
    )
    rows = np.flatnonzero(np.random.default_rng(0).random(len(sample)) < chance)
    thin = replace(sample[rows], weight=(sample.weight / chance)[rows])
    return replace(objective, engine=MemoryEngine.of([thin], Threads(1)), total_weight=thin.weight.sum())


def _batch_slope(objective: LinearObjective, table: Block, params: Vector, rows: Rows) -> Vector:
    engine = MemoryEngine.of([table[rows]], Threads(1))
    return replace(objective, engine=engine, total_weight=objective.total_weight * len(rows) / len(table))(
        params
    ).slope
