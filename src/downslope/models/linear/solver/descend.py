"""The default descent: fit a sample first, then finish on all rows with the Hessian that it showed."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from downslope.descent.loop import descend
from downslope.descent.point import Vector, Walk
from downslope.descent.run import Finding, Run
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.online.expansion import Expansion
from downslope.models.linear.preconditioners.base import Preconditioner
from downslope.models.linear.preconditioners.collinearity import collinear_finding
from downslope.models.linear.preconditioners.factors import WEAK
from downslope.models.linear.preconditioners.schur import AbsorbingPreconditioner, SchurPreconditioner
from downslope.models.linear.setup import Setup
from downslope.models.linear.solver.alternation import walk_in_turns
from downslope.models.linear.solver.base import Solver
from downslope.models.linear.solver.choose import choose_solver
from downslope.models.linear.solver.loop import Optimiser
from downslope.models.linear.solver.quasi_newton import QuasiNewton
from downslope.models.linear.solver.smoothing import walk_by_smoothing
from downslope.models.linear.solver.stopping import StoppingRule
from downslope.words import count, number

EPOCHS = 2000
SAMPLE_EPOCHS = 60
# The share of the loss that may be left. Up to `EXACT_ROWS` passes are cheap, so every digit is sought.
EXACT_ROWS, EXACT, CLOSE = 100_000, 1e-18, 3e-9
CLOSE_ABSORBED = 1e-12  # With an exact Hessian, two more passes give the errors six digits.
# With too many columns for a whole Hessian, the last digits triple the passes. They are sought up to here.
EXACT_SLOW_CELLS = 1_000_000
EXACT_SQUARED = 1e-24  # One more cheap step, which gains five digits where columns nearly repeat.
LOST_SHARE, LOST_TOLERANCE = 1e-2, 1e-5  # Both must be passed, and float32 must still resolve the second.


@dataclass(frozen=True, eq=False)
class Descent:
    """A run on an objective. `runaway` is the direction in which the vector runs off, if there is no bottom.

    `separates_all` says that every row is then classed rightly. `is_singular` says that some direction has
    no curvature, and `has_lost_curvature` that one lost nearly all of it on the way: a long step can land
    so deep among separated rows that no later one shows them.
    """

    run: Run
    objective: LinearObjective
    runaway: Vector | None = None
    separates_all: bool = False
    is_singular: bool = False
    has_lost_curvature: bool = False
    expansion: Expansion | None = None
    idle: int = 0  # See `Preconditioner.idle_directions`.
    preconditioner: Preconditioner | None = None

    @property
    def may_be_separated(self) -> bool:
        return self.runaway is not None or (self.run.converged and self.has_lost_curvature)

    @property
    def table(self) -> np.ndarray:
        """The user's coefficients (outputs, width) at the end."""
        space = self.objective.space
        return space.layout.spread_out(self.run.point.params.reshape(space.outputs, -1))

    @property
    def runaway_table(self) -> np.ndarray:
        """`runaway`, as a change of the design's coefficients."""
        assert self.runaway is not None
        return self.objective.space.design_step(self.runaway)

    @property
    def at_bounds(self) -> np.ndarray:
        table = self.table
        return np.any([table == side for side in self.objective.space.bounds or [np.nan]], axis=(0, 1))


def descend_automatically(
    setup: Setup, objective: LinearObjective, may_be_unbounded: bool, start: Vector | None = None
) -> Descent:
    """From `start`; or else from the fit to the sample, or from no effects."""
    from_no_effects = start is None
    start = setup.flat_start(objective.space) if start is None else start
    optimiser = choose_solver(setup, objective, start)
    tolerance = optimiser.solver.preconditioner.tolerance() if may_be_unbounded else 0.0
    if from_no_effects and optimiser.solver.setup.sample:
        start, from_no_effects = _fit_sample(optimiser, start, may_be_unbounded), False
    descent = descend_with(optimiser, start, may_be_unbounded, from_no_effects)
    if tolerance and optimiser.solver.preconditioner.tolerance() < min(
        LOST_SHARE * tolerance, LOST_TOLERANCE
    ):
        return replace(descent, has_lost_curvature=True)
    return descent


def descend_with(
    optimiser: Optimiser, start: Vector, may_be_unbounded: bool = False, from_no_effects: bool = False
) -> Descent:
    setup, objective = optimiser.solver.setup, optimiser.solver.objective
    options = setup.options
    rule = StoppingRule(setup, objective, _precision(optimiser.solver), options.tol, True, may_be_unbounded)
    run = descend(
        walk_to_bottom(optimiser, start, rule, from_no_effects),
        setup.space.layout,
        epochs=EPOCHS if options.epochs is None else options.epochs,
        keep="last",
        show=objective.show,
        callback=options.callback,
        progress=options.progress,
    )
    is_judged = run.converged and options.tol is None
    if is_judged and (optimiser.is_unreliable or _is_lasso_faint(setup, objective, start, run.loss)):
        run.stop = "stalled"
    run.evaluations, preconditioner = objective.evaluations, optimiser.solver.preconditioner
    groups = (
        preconditioner.dependent_groups()
        if optimiser.dependent_groups is None
        else optimiser.dependent_groups
    )
    _tell(run, setup, preconditioner.measures, groups)
    if run.stop == "unbounded":
        runaway, idle = optimiser.runaway, preconditioner.idle_directions
        return Descent(run, objective, runaway, optimiser.separates_all, idle=idle)
    known = None if objective.loss.has_corner else preconditioner.hessian()
    columns, hessian = known or (np.zeros(0, int), np.zeros((0, 0)))
    variance = setup.stats.variance / np.square(setup.stats.scale)
    expansion = Expansion(columns, objective.space.centre[columns], hessian, variance)
    return Descent(
        run,
        objective,
        is_singular=len(groups) > 0 or preconditioner.is_singular,
        expansion=expansion,
        idle=preconditioner.idle_directions,
        preconditioner=preconditioner if objective.loss.is_quadratic else None,  # It holds at the bottom.
    )


def walk_to_bottom(
    optimiser: Optimiser, start: Vector, rule: StoppingRule, from_no_effects: bool = False
) -> Walk:
    """The optimiser's walk; or one of several stages, between which the loss changes its shape."""
    objective = optimiser.solver.objective
    if objective.loss.has_corner:
        return walk_by_smoothing(optimiser, start, rule)
    if objective.loss.refits_shape and not objective.holds_shape:
        return walk_in_turns(optimiser, start, rule, from_no_effects)
    return optimiser.walk(start, rule, from_no_effects)


def _precision(solver: Solver) -> float:
    objective, engine = solver.objective, solver.setup.engine
    schur = solver.preconditioner if isinstance(solver, QuasiNewton) else None
    is_slow = isinstance(schur, SchurPreconditioner) and len(schur.partition.diagonal) > 0
    if engine.rows > EXACT_ROWS and isinstance(solver.preconditioner, AbsorbingPreconditioner):
        return CLOSE_ABSORBED
    if engine.rows > EXACT_ROWS or (is_slow and engine.cells * objective.loss.outputs > EXACT_SLOW_CELLS):
        return CLOSE
    return EXACT_SQUARED if objective.loss.is_quadratic and objective.lasso is None else EXACT


def _fit_sample(optimiser: Optimiser, start: Vector, may_be_unbounded: bool) -> Vector:
    """The sample's own bottom, found only about as closely as it resembles the table's."""
    setup, whole = optimiser.solver.setup, optimiser.solver.objective
    # A sample can be separable where the table is not.
    ridge = np.maximum(whole.ridge, (whole.space.chosen > 0) * may_be_unbounded / setup.engine.rows)
    sample = replace(setup.on_sample(whole), ridge=ridge)
    optimiser.solver.preconditioner.change_rows(sample, start)
    rule = StoppingRule(setup, sample, whole.size / sample.engine.rows)
    *_, last = islice(walk_to_bottom(optimiser, start, rule, from_no_effects=True), SAMPLE_EPOCHS)
    whole.change_loss(sample.loss)
    optimiser.solver.preconditioner.change_rows(whole, last.params)
    return last.params


def _is_lasso_faint(setup: Setup, objective: LinearObjective, params: Vector, loss: float) -> bool:
    """Whether columns nearly repeat, in a direction that the lasso is too weak to settle."""
    if objective.lasso is None:
        return False
    unit = loss**0.5 if objective.loss.is_quadratic else 1.0
    firmness = objective.ridge + objective.lasso / (unit or 1.0)
    return firmness[objective.space.chosen > 0].min(initial=1.0) <= WEAK and all(
        SchurPreconditioner.at(setup, objective.with_penalty(ridge, None), params).has_weak_directions
        for ridge in (objective.ridge, firmness)
    )


def _tell(run: Run, setup: Setup, measures: int, dependent_groups: np.ndarray) -> None:
    run.settings.update(method="auto", sample_rows=setup.sample.rows if setup.sample else None)
    if setup.sample:
        run.story.append(f"It started from a fit to a sample of {count(setup.sample.rows, 'row')}.")
    run.story.append(
        "Each step divided the slope by the curvature, so no rate and no scaling were needed. "
        f"That took {count(run.evaluations, 'pass', 'passes')} over the rows for slopes, and "
        f"{count(measures, 'measure')} of the curvature."
    )
    if len(dependent_groups):
        run.findings.append(collinear_finding(setup.space.layout, dependent_groups))
    if run.stop == "stalled" or (run.stop == "budget" and setup.options.epochs is None):
        message = (
            f"The loss, {number(run.loss)}, had not reached a bottom after {count(run.epochs, 'epoch')}, "
            "since the data barely pins some coefficients down. Give a larger alpha, or more epochs."
        )
        run.findings.append(Finding(run.stop, message, fault=True))
