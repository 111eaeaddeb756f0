"""The textbook rules on a linear model."""

from dataclasses import replace
from functools import partial

import numpy as np

from downslope.descent.batches import Batches, Rows
from downslope.descent.point import Vector
from downslope.descent.run import Run
from downslope.descent.textbook import descend_textbook
from downslope.engines.cuda import CudaEngine
from downslope.engines.engine import weighted_rows
from downslope.engines.memory import MemoryEngine
from downslope.engines.threads import Threads
from downslope.errors import InputError
from downslope.models.linear.setup import Setup
from downslope.models.linear.surface import Surface
from downslope.tables.block import Block, join_blocks
from downslope.tables.devices import to_host

PROBE_ROWS_EACH = 100  # Rows for each coefficient on which a rate is found; more find it more surely.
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
            from downslope.models.linear.epoch import CompiledEpoch

            batches = replace(batches, epoch=CompiledEpoch(surface, table, limits, options))
    return descend_textbook(
        surface,
        np.zeros(surface.size),
        units.names,
        options,
        limits=limits,
        batches=batches,
        probe=_probe(setup, surface) if setup.sample else None,
        show=surface.show,
    )


def _probe(setup: Setup, surface: Surface) -> Surface:
    """The surface on a thinner sample, since finding a rate takes a pass for each coefficient."""
    sample = join_blocks(setup.survey.sample).moved(to_host)
    # A light row is a rare one, and stays.
    chance = np.minimum(
        PROBE_ROWS_EACH * surface.size / len(sample) * np.median(sample.weight) / sample.weight, 1
    )
    rows = np.flatnonzero(np.random.default_rng(0).random(len(sample)) < chance)
    thin = replace(sample[rows], weight=(sample.weight / chance)[rows])
    return replace(surface, engine=MemoryEngine.of([thin], Threads(1)), total_weight=thin.weight.sum())


def _batch_slope(surface: Surface, table: Block, params: Vector, rows: Rows) -> Vector:
    engine = MemoryEngine.of([table[rows]], Threads(1))
    return replace(surface, engine=engine, total_weight=surface.total_weight * len(rows) / len(table))(
        params
    ).slope
