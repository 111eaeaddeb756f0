"""The cost model: what a Hessian costs beside a pass for the slope. The factors are rough nanoseconds."""

import math
from dataclasses import dataclass

from downslope.engines.engine import Engine
from downslope.models.linear.backends.gram import Partition
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.backends.small_dense import SmallDenseObjective

NEWTON_PASSES = 2.5  # Up to this cost, a new Hessian at every step beats learning from the steps.
# Rows up to which Woodbury's system costs less than the passes that it saves. A quadratic solves it once.
WOODBURY_ROWS, WOODBURY_ROWS_QUADRATIC = 1000, 3000
COLUMN_CELLS = 30  # The stored cells that cost a step as much as one more coefficient does.


@dataclass(frozen=True)
class Estimate:
    """A way to measure the Hessian: on which rows, whether between classes too, and whether in float32."""

    engine: Engine
    joint: bool = False
    single: bool = False


def dense_hessian_passes(objective: LinearObjective) -> float:
    """The cost of the whole Hessian on all rows, in passes. Endless where the back end has no quick way."""
    rows, size = objective.engine.rows, objective.size
    if isinstance(objective, SmallDenseObjective):
        one_pass = 25_000 + rows * (0.2 * size + 4 * objective.loss.outputs)
        return (rows * (0.012 * size**2 + 0.2 * size + 1.5) + 14 * size**2 + 15_000) / one_pass
    return 1 + size / 30 if objective.space.design.is_narrow and objective.loss.outputs == 1 else math.inf


def block_hessian_passes(objective: LinearObjective, partition: Partition, estimate: Estimate) -> float:
    """The cost of measuring and factorising a `BlockHessian`, in passes over the objective's rows."""
    space, engine, full = objective.space, objective.engine, len(partition.full)
    design, outputs = space.design, space.outputs
    cells, dense = engine.cells / engine.rows, min(full, design.dense_width)
    stored = max(0.0, cells - design.dense_width)
    one_row = (0.3 * cells + 2 * stored + 5) * (1 + outputs) / 2 * (1 if design.compiled else 3)
    one_pass = 50_000 + engine.rows * one_row + 60 * space.size
    if estimate.joint:
        full = dense = full * outputs
        outputs = 1
    elif not design.compiled:
        dense = full
    if design.is_narrow and space.outputs == 1:
        row = 0.006 * dense**2 + 0.3 * dense
    else:
        row = (0.008 if estimate.single else 0.016) * dense**2 + dense
    row += stored * (8 + dense / 4 + stored / 2)
    row += 1.5 * min(len(partition.diagonal), design.dense_width - 1)
    solving = full**2 * (full + len(partition.eliminated)) * 0.04
    return (50_000 + outputs * (estimate.engine.rows * (row + 10) + solving)) / one_pass


def woodbury_pays(objective: LinearObjective) -> bool:
    """It does not on many rows, nor on a table so sparse that passes cost less than the system."""
    most = WOODBURY_ROWS_QUADRATIC if objective.loss.is_quadratic else WOODBURY_ROWS
    engine, space = objective.engine, objective.space
    order = engine.rows * space.outputs
    return order <= most and order**3 <= 2 * most * (engine.cells + COLUMN_CELLS * space.size)
