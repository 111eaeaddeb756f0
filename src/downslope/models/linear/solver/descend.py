"""The default descent: fit a sample first, then finish on all rows with the curvature that it showed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from downslope.descent.loop import descend
from downslope.descent.point import Vector
from downslope.descent.run import Finding, Run
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.online.expansion import Expansion
from downslope.models.linear.preconditioners.collinearity import collinear_finding
from downslope.models.linear.preconditioners.dense import WholeTerrain
from downslope.models.linear.preconditioners.schur import PartedTerrain
from downslope.models.linear.preconditioners.woodbury import WideTerrain
from downslope.models.linear.setup import Setup
from downslope.models.linear.solver.newton import LinearTerrain
from downslope.models.linear.solver.proximal_newton import CorneredTerrain
from downslope.words import count, number

EPOCHS = 2000
SAMPLE_EPOCHS = 60
# The share of the loss that may be left. Up to `EXACT_ROWS` passes are cheap, so every digit is sought.
EXACT_ROWS, EXACT, CLOSE = 100_000, 1e-18, 3e-9
# With too many columns for a whole curvature, the last digits triple the passes. They are sought up to here.
EXACT_SLOW_CELLS = 1_000_000
EXACT_SQUARED = 1e-24  # One more cheap step, which gains five digits where columns nearly repeat.
RIDGE_BOWL = 1000  # Coefficients past which one dense curvature for a whole path of ridges saves no time.


@dataclass(frozen=True, eq=False)
class Descent:
    """A run on a surface. `runaway` is the direction in which the vector runs off, if there is no bottom.

    `separates_all` says that every row is then classed rightly. `is_singular` says that some direction has
    no curvature.
    """

    run: Run
    objective: LinearObjective
    runaway: Vector | None = None
    separates_all: bool = False
    is_singular: bool = False
    expansion: Expansion | None = None

    @property
    def table(self) -> np.ndarray:
        """The user's coefficients (outputs, width) at the end."""
        space = self.objective.space
        return space.names.spread_out(self.run.point.params.reshape(space.outputs, -1))

    @property
    def way_off(self) -> np.ndarray:
        """`runaway`, as a change of the design's coefficients."""
        assert self.runaway is not None
        return self.objective.space.design_step(self.runaway)

    @property
    def at_bounds(self) -> np.ndarray:
        table = self.table
        return np.any([table == side for side in self.objective.space.bounds or [np.nan]], axis=(0, 1))


def descend_automatically(
    setup: Setup, objective: LinearObjective, can_run_off: bool, start: Vector | None = None
) -> Descent:
    """From `start`; or else from the fit to the sample, or from no effects."""
    is_flat = start is None
    start = setup.flat_start(objective.space) if start is None else start
    terrain = begin_terrain(setup, objective, start, can_run_off)
    if setup.sample and is_flat:
        start, is_flat = _fit_sample(setup, terrain, start), False
    return descend_on(terrain, start, is_flat)


def descend_on(terrain: LinearTerrain, start: Vector, is_flat: bool = False) -> Descent:
    """`is_flat` says that the start has no effects."""
    setup, objective, options = terrain.setup, terrain.objective, terrain.setup.options
    terrain.certifies = True
    run = descend(
        terrain.walk(start, _precision(setup, terrain), options.tol, is_flat),
        setup.space.names,
        epochs=EPOCHS if options.epochs is None else options.epochs,
        keep="last",
        show=objective.show,
        callback=options.callback,
        progress=options.progress,
    )
    run.evaluations = objective.evaluations
    _tell(run, setup, terrain)
    if run.stop == "unbounded":
        return Descent(run, objective, terrain.runaway, terrain.separates_all(run.point))
    columns, hessian = terrain.hessian() or (np.zeros(0, int), np.zeros((0, 0)))
    variance = setup.stats.variance / np.square(setup.stats.scale)
    expansion = Expansion(columns, objective.space.centre[columns], hessian, variance)
    return Descent(run, objective, is_singular=terrain.is_singular, expansion=expansion)


def begin_terrain(
    setup: Setup, objective: LinearObjective, start: Vector, can_run_off: bool = False, is_path: bool = False
) -> LinearTerrain:
    """The first terrain that suits the table, with its first measure taken."""
    return next(each for each in _terrains(setup, objective, can_run_off, is_path) if each.begin(start))


def _terrains(
    setup: Setup, objective: LinearObjective, can_run_off: bool, is_path: bool
) -> Iterator[LinearTerrain]:
    """A path of ridges is a bowl with no corners, unless it is too wide for that."""
    space, facts = objective.space, (setup, objective, can_run_off)
    is_smooth = objective.lasso is None and space.bounds is None
    if is_smooth and len(space.chosen) > objective.engine.rows and not is_path:
        yield WideTerrain(*facts)
    if is_smooth and space.size and not setup.sample and objective.curvature_price() < math.inf:
        yield WholeTerrain(*facts)
    if is_smooth and not (is_path and space.size <= RIDGE_BOWL):
        yield PartedTerrain(*facts)
    yield CorneredTerrain(*facts, is_path)


def _precision(setup: Setup, terrain: LinearTerrain) -> float:
    objective = terrain.objective
    work = setup.engine.cells * objective.loss.outputs
    is_slow = type(terrain) is PartedTerrain and len(terrain.partition.rest) > 0
    if setup.engine.rows > EXACT_ROWS or (is_slow and work > EXACT_SLOW_CELLS):
        return CLOSE
    return EXACT_SQUARED if objective.loss.is_quadratic and objective.lasso is None else EXACT


def _fit_sample(setup: Setup, terrain: LinearTerrain, start: Vector) -> Vector:
    """The sample's own bottom, found only about as closely as it resembles the table's."""
    whole, can_run_off = terrain.objective, terrain.can_run_off
    # A sample can be separable where the table is not.
    ridge = np.maximum(whole.ridge, (whole.space.chosen > 0) * can_run_off / setup.engine.rows)
    sample = replace(setup.on_sample(whole), ridge=ridge)
    terrain.can_run_off = False
    terrain.move_to(sample, start)
    *_, last = islice(terrain.walk(start, whole.size / sample.engine.rows, is_flat=True), SAMPLE_EPOCHS)
    terrain.can_run_off = can_run_off
    terrain.move_to(whole, last.params)
    return last.params


def _tell(run: Run, setup: Setup, terrain: LinearTerrain) -> None:
    run.settings.update(method="auto", sample_rows=setup.sample.rows if setup.sample else None)
    if setup.sample:
        run.story.append(f"It started from a fit to a sample of {count(setup.sample.rows, 'row')}.")
    run.story.append(
        "Each step divided the slope by the curvature, so no rate and no scaling were needed. "
        f"That took {count(run.evaluations, 'pass', 'passes')} over the rows for slopes, and "
        f"{count(terrain.measures, 'measure')} of the curvature."
    )
    if len(groups := terrain.repeated_columns()):
        run.findings.append(collinear_finding(setup.space.names, groups))
    if run.stop == "stalled" or (run.stop == "budget" and setup.options.epochs is None):
        message = (
            f"The loss, {number(run.loss)}, had not reached a bottom after {count(run.epochs, 'epoch')}, "
            "since the data barely pins some coefficients down. Give a larger alpha, or more epochs."
        )
        run.findings.append(Finding(run.stop, message, fault=True))
