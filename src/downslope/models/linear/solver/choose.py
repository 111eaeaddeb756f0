"""The one place that picks a fit's back end, preconditioner and solver. `costs.py` has the cost model."""

import math
from dataclasses import replace

from downslope.descent.point import Vector
from downslope.engines.cuda import CudaEngine
from downslope.engines.engine import Engine
from downslope.engines.memory import MemoryEngine
from downslope.models.linear.backends.costs import dense_hessian_passes, woodbury_pays
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.backends.small_dense import fits_small_dense
from downslope.models.linear.options import LinearOptions
from downslope.models.linear.preconditioners.absorbed import Absorption
from downslope.models.linear.preconditioners.base import LinearPreconditioner
from downslope.models.linear.preconditioners.dense import DensePreconditioner
from downslope.models.linear.preconditioners.schur import AbsorbingPreconditioner, SchurPreconditioner
from downslope.models.linear.preconditioners.woodbury import WoodburyPreconditioner
from downslope.models.linear.setup import Backend, Setup, count_coefficients
from downslope.models.linear.solver.absorbed_newton import AbsorbedNewton
from downslope.models.linear.solver.bounded_newton import BoundedNewton
from downslope.models.linear.solver.loop import Optimiser
from downslope.models.linear.solver.proximal_newton import ProximalNewton, most_working
from downslope.models.linear.solver.quasi_newton import QuasiNewton
from downslope.models.problem import Problem

LEAST_SAMPLE = 20_000
# Rows of the sample for each coefficient. Each pass then leaves about one over this of the way to go.
LEAST_ROWS_EACH, MOST_ROWS_EACH = 100, 1500
ONE_HESSIAN_WIDTH = 70  # Up to here, the squared loss's Hessian on all rows beats a sample and three passes.
RIDGE_PATH_WIDTH = 1000  # Coefficients past which one dense Hessian for a whole path of ridges saves no time.


def choose_backend(problem: Problem, options: LinearOptions, engine: Engine) -> Backend:
    loss, encoding, coefficients = problem.loss, problem.encoding, count_coefficients(problem)
    is_sparse = bool(encoding.levels) or engine.cells < engine.rows * len(encoding.number_positions)
    compiled = options.compiles(engine.cells * loss.outputs, is_sparse) and not isinstance(engine, CudaEngine)
    is_plain = isinstance(engine, MemoryEngine) and not (compiled or options.textbook)
    if is_plain and fits_small_dense(engine.rows, coefficients):
        return Backend("small_dense")
    if (
        compiled
        and loss.is_quadratic
        and not (options.textbook or is_sparse)
        and coefficients <= ONE_HESSIAN_WIDTH
    ):
        return Backend("numba")
    rows = max(
        LEAST_SAMPLE, LEAST_ROWS_EACH * coefficients, min(engine.rows // 16, MOST_ROWS_EACH * coefficients)
    )
    return Backend("numba" if compiled else "arrays", rows if 3 * rows < engine.rows else 0)


def choose_solver(
    setup: Setup, objective: LinearObjective, start: Vector, is_path: bool = False
) -> Optimiser:
    """With its first Hessian measured at `start`. `is_path` says that many penalties will follow."""
    space = objective.space
    is_smooth = objective.lasso is None and space.bounds is None
    is_penalised = objective.lasso is not None or is_path or objective.stiffness.any()
    # A penalty makes the levels easy to fit. `AbsorbedNewton` knows neither a scale nor a corner.
    is_plain = not is_penalised and (is_smooth or not (objective.loss.has_scale or objective.loss.has_corner))
    if is_plain and (absorption := Absorption.for_fit(space, objective.engine.cells)):
        setup = replace(setup, sample=None)
        absorbing = AbsorbingPreconditioner.of(setup, objective, start, absorption)
        return Optimiser((QuasiNewton if is_smooth else AbsorbedNewton)(setup, absorbing))
    if is_smooth and (preconditioner := _choose_preconditioner(setup, objective, start, is_path)):
        return Optimiser(QuasiNewton(setup, preconditioner))
    if objective.lasso is not None or is_path:
        return Optimiser(ProximalNewton.at(setup, objective, start, is_path))
    # A penalty settles how columns that repeat each other share their effect; bounds alone do not.
    schur = SchurPreconditioner.at(setup, objective, start)
    needs_root = schur.has_weak_directions or (objective.size > most_working(space) and schur.is_collinear)
    if needs_root and BoundedNewton.can_take(objective):
        return Optimiser(BoundedNewton(replace(setup, sample=None), schur))
    solver = ProximalNewton.at(setup, objective, start, is_path)
    return Optimiser(solver, schur.dependent_groups(), is_unreliable=schur.has_weak_directions)


def _choose_preconditioner(
    setup: Setup, objective: LinearObjective, start: Vector, is_path: bool
) -> LinearPreconditioner | None:
    """None for a path of ridges, if the proximal method's one dense Hessian serves it better."""
    space, is_wide = objective.space, len(objective.space.chosen) > objective.engine.rows
    if (
        is_wide
        and not is_path
        and woodbury_pays(objective)
        and WoodburyPreconditioner.suits(setup, objective)
    ):
        return WoodburyPreconditioner(setup, objective, start)
    if space.size and not setup.sample and (cost := dense_hessian_passes(objective)) < math.inf:
        dense = DensePreconditioner(objective, start, cost)
        if dense.is_well_conditioned:
            return dense
    return (
        None
        if is_path and space.size <= RIDGE_PATH_WIDTH
        else SchurPreconditioner.at(setup, objective, start)
    )
