"""Updating a fitted model with more rows, when the earlier ones are gone.

Their loss is replaced by its `Expansion`, as in recursive least squares or an online Laplace approximation.
With the squared loss and a whole Hessian, the result is that of one fit to all the rows.
"""

from dataclasses import replace

import numpy as np

from downslope.descent.point import Vector
from downslope.engines.threads import Threads
from downslope.models.linear.design.column_stats import ColumnStats
from downslope.models.linear.design.parametrisation import ParameterSpace
from downslope.models.linear.model import LinearModel
from downslope.models.linear.online.expansion import MOST_COEFFICIENTS, Expansion
from downslope.models.linear.online.merging import merged_setup, taken
from downslope.models.linear.online.prior import UpdateObjective, make_prior
from downslope.models.linear.options import LinearOptions
from downslope.models.linear.penalty import Penalty
from downslope.models.linear.preconditioners.dense import DensePreconditioner
from downslope.models.linear.preconditioners.schur import SchurPreconditioner
from downslope.models.linear.result import Fit
from downslope.models.linear.setup import Backend, Setup
from downslope.models.linear.solver.base import Solver
from downslope.models.linear.solver.choose import choose_backend
from downslope.models.linear.solver.descend import descend_with
from downslope.models.linear.solver.loop import Optimiser
from downslope.models.linear.solver.proximal_newton import ProximalNewton
from downslope.models.linear.solver.quasi_newton import QuasiNewton
from downslope.models.model import TELLING_ROWS
from downslope.models.problem import Problem
from downslope.words import count


def update_linear(earlier: LinearModel, problem: Problem, options: LinearOptions) -> LinearModel:
    """`problem` holds the new rows, in an encoding that may have more levels than that of `earlier`."""
    with Threads(options.n_jobs) as threads, np.errstate(all="ignore"):
        problem = replace(problem, loss=earlier.loss)
        engine = problem.engine(threads)
        compiled = choose_backend(problem, options, engine).kind == "numba"
        setup = Setup.prepare(problem, options, engine, threads, Backend("numba" if compiled else "arrays"))
        new_weight, old_weight = setup.total_weight, earlier.run.settings["weight"]
        weight = old_weight + new_weight
        setup, source = merged_setup(earlier, setup, old_weight / weight)
        space, columns = setup.space, setup.stats
        penalty = _penalty(earlier, options, columns, source)
        ridge, lasso = (penalty if options.alpha else replace(penalty, alpha=0.0)).strengths(space)
        objective = UpdateObjective(
            *(setup.engine, earlier.loss, space, ridge, weight, setup.table_stats.sums[0] / weight),
            *(problem.totals[1] / new_weight, lasso),
            holds_shape=True,
            prior=make_prior(earlier, setup, source, penalty, old_weight / weight),
            earlier_share=old_weight / weight,
        )
        start = space.clipped(np.append(objective.prior.at, np.zeros(int(earlier.loss.has_scale))))
        descent = descend_with(Optimiser(_solver(setup, objective, start)), start)
        model = Fit(setup, penalty, descent, None if earlier.limit is None else descent.table).model()
        params = np.append(space.vector_of(descent.table), start[space.size :])
        model.expansion = _expansion(replace(objective, loss=model.loss), params, columns)
    model.run.settings = earlier.run.settings | model.run.settings
    model.run.settings.pop("likelihood", None)
    model.run.settings.update(weight=weight, rows=earlier.run.settings["rows"] + setup.engine.rows)
    added = (
        f"Added {count(setup.engine.rows, 'row')} to an earlier fit, whose curvature stood in for its rows."
    )
    model.run.story.insert(0, added)
    model.run.findings[:0] = problem.findings
    model.offset_name, model.weight_name = earlier.offset_name, earlier.weight_name
    model.remember(problem.block, earlier)
    if setup.engine.rows < TELLING_ROWS:
        model.keep_noise_of(earlier)
    return replace(
        model,
        origin=earlier.origin and earlier.origin | dict.fromkeys(("held_out", "estimates", "covariance")),
    )


def _solver(setup: Setup, objective: UpdateObjective, start: Vector) -> Solver:
    """The cost model and the other preconditioners know only of rows, so the usual chooser will not do."""
    if objective.lasso is not None or objective.space.bounds is not None:
        return ProximalNewton.at(setup, objective, start, is_path=True)
    if objective.size <= MOST_COEFFICIENTS:
        return QuasiNewton(setup, DensePreconditioner(objective, start, cost=1.0))
    return QuasiNewton(setup, SchurPreconditioner.at(setup, objective, start))


def _penalty(
    earlier: LinearModel, options: LinearOptions, columns: ColumnStats, source: np.ndarray
) -> Penalty:
    unit = columns.scale if options.standardize else np.ones(len(source))
    if not options.alpha:
        return Penalty(earlier.alpha, unit, taken(earlier.layout.spread_out(earlier.penalised), source))
    alpha = earlier.alpha if options.alpha == "cv" else options.alpha
    return Penalty(alpha, unit, np.arange(len(source)) > 0, l1_ratio=options.l1_ratio)


def _expansion(objective: UpdateObjective, params: Vector, columns: ColumnStats) -> Expansion:
    space: ParameterSpace = objective.space
    is_kept = np.arange(len(space.chosen)) < MOST_COEFFICIENTS // space.outputs
    kept, slope = space.chosen[is_kept], np.zeros(space.table_shape)
    hessian = objective.hessian(params, is_kept)[: space.outputs * len(kept), : space.outputs * len(kept)]
    slope[:, space.chosen] = space.by_output(objective.unpenalised(params).slope)
    return Expansion(kept, space.centre[kept], hessian, columns.variance / columns.scale**2, slope)
