"""Updating a fitted model with more rows, when the earlier ones are gone.

Their loss is replaced by its `Expansion`, as in recursive least squares or an online Laplace approximation.
With the squared loss and a whole Hessian, the result is that of one fit to all the rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from downslope.descent.bounds import Mask
from downslope.descent.point import Point, Vector
from downslope.engines.engine import Engine
from downslope.engines.threads import Threads
from downslope.models.linear.backends.gram import Gram, Partition
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.design.column_stats import ColumnStats
from downslope.models.linear.design.layout import ColumnLayout
from downslope.models.linear.design.parametrisation import ParameterSpace, choose_space
from downslope.models.linear.model import LinearModel
from downslope.models.linear.online.expansion import MOST_COEFFICIENTS, Expansion
from downslope.models.linear.options import LinearOptions
from downslope.models.linear.penalty import FAINT, Penalty
from downslope.models.linear.preconditioners.dense import DensePreconditioner
from downslope.models.linear.preconditioners.schur import SchurPreconditioner
from downslope.models.linear.separation.remedy import Fit
from downslope.models.linear.setup import Backend, Setup
from downslope.models.linear.solver.base import Solver
from downslope.models.linear.solver.choose import choose_backend
from downslope.models.linear.solver.descend import descend_with
from downslope.models.linear.solver.loop import Optimiser
from downslope.models.linear.solver.proximal_newton import ProximalNewton
from downslope.models.linear.solver.quasi_newton import QuasiNewton
from downslope.models.problem import Problem
from downslope.tables.recoding import slot_map
from downslope.words import count


@dataclass(frozen=True, eq=False)
class Prior:
    """A quadratic in the move from `at`, which is a vector by output, as `slope` is.

    Its Hessian is `hessian` on the combinations of columns in `mix`, plus `curvature` between the outputs times
    `diagonal` for each column alone.
    """

    at: np.ndarray
    loss: float
    slope: np.ndarray
    mix: np.ndarray
    hessian: np.ndarray
    curvature: np.ndarray
    diagonal: np.ndarray

    def __call__(self, params: np.ndarray) -> tuple[float, Vector]:
        move = params - self.at
        weighted_slope = (self.hessian @ (move @ self.mix.T).ravel()).reshape(len(move), -1) @ self.mix
        weighted_slope += self.curvature @ move * self.diagonal
        return self.loss + float(np.vdot(self.slope + weighted_slope / 2, move)), (
            self.slope + weighted_slope
        ).ravel()

    def hessian_of(self, working: Mask | slice) -> np.ndarray:
        mix = np.kron(np.eye(len(self.curvature)), self.mix[:, working])
        return mix.T @ self.hessian @ mix + np.kron(self.curvature, np.diag(self.diagonal[working]))


@dataclass(eq=False, kw_only=True)
class UpdateObjective(LinearObjective):
    """The new rows' part of the mean loss, plus a `prior` for the `earlier_share` of the weight."""

    prior: Prior
    earlier_share: float

    @cached_property
    def stiffness(self) -> np.ndarray:
        prior, outputs = self.prior, self.loss.outputs
        block = prior.hessian.reshape(outputs, len(prior.mix), outputs, len(prior.mix)).trace(
            axis1=0, axis2=2
        )
        diagonal = (block @ prior.mix * prior.mix).sum(axis=0) + prior.curvature.trace() * prior.diagonal
        return self.ridge + diagonal / (outputs * self.loss.shown)

    def learn_quadratic(self, params: Vector) -> None:
        """Passes over a few rows are cheap enough."""

    def _pass(self, params: Vector) -> Point:
        point, (loss, slope) = super()._pass(params), self.prior(self.space.by_output(params))
        if self.loss.has_scale:
            weighted_slope = self.earlier_share * self.loss.shape / 3 * params[-1]
            loss, slope = loss + weighted_slope * params[-1] / 2, np.append(slope, weighted_slope)
        return Point(params, point.loss + loss, point.slope + slope)

    def _with_scale_slope(self, slope: Vector, params: Vector, mean_square: float) -> Vector:
        return super()._with_scale_slope(slope, params, mean_square + self.earlier_share)

    def _hessian(self, params: Vector, working: Mask | None, single: bool, engine: Engine) -> np.ndarray:
        earlier = self.prior.hessian_of(slice(None) if working is None else working)
        return super()._hessian(params, working, single, engine) + earlier


def update_linear(earlier: LinearModel, problem: Problem, options: LinearOptions) -> LinearModel:
    """`problem` holds the new rows, in an encoding that may have more levels than that of `earlier`."""
    with Threads(options.n_jobs) as threads, np.errstate(all="ignore"):
        engine = problem.engine(threads)
        compiled = choose_backend(problem, options, engine).kind == "numba"
        setup = Setup.prepare(problem, options, engine, threads, Backend("numba" if compiled else "arrays"))
        new_weight, old_weight = setup.total_weight, earlier.run.settings["weight"]
        weight = old_weight + new_weight
        setup, source = _merged(earlier, setup, old_weight / weight)
        space, columns = setup.space, setup.stats
        penalty = _penalty(earlier, options, columns, source)
        ridge, lasso = (penalty if options.alpha else replace(penalty, alpha=0.0)).strengths(space)
        objective = UpdateObjective(
            *(setup.engine, earlier.loss, space, ridge, weight, setup.table_stats.sums[0] / weight),
            *(problem.totals[1] / new_weight, lasso),
            prior=_prior(earlier, setup, source, penalty, old_weight / weight),
            earlier_share=old_weight / weight,
        )
        start = space.clipped(np.append(objective.prior.at, np.zeros(int(earlier.loss.has_scale))))
        descent = descend_with(Optimiser(_solver(setup, objective, start)), start)
        model = LinearModel.from_fit(Fit(setup, penalty, descent))
        params = np.append(space.vector_of(descent.table), start[space.size :])
        model.expansion = _expansion(replace(objective, loss=model.loss), params, columns)
    model.run.settings = earlier.run.settings | model.run.settings
    model.run.settings.update(weight=weight, rows=earlier.run.settings["rows"] + setup.engine.rows)
    added = (
        f"Added {count(setup.engine.rows, 'row')} to an earlier fit, whose curvature stood in for its rows."
    )
    model.run.story.insert(0, added)
    model.run.findings[:0] = problem.findings
    return replace(model, origin=earlier.origin | {"held_out": None} if earlier.origin else {})


def _solver(setup: Setup, objective: UpdateObjective, start: Vector) -> Solver:
    """The cost model and the other preconditioners know only of rows, so the usual chooser will not do."""
    if objective.lasso is not None or objective.space.bounds is not None:
        return ProximalNewton.at(setup, objective, start, is_path=True)
    if objective.size <= MOST_COEFFICIENTS:
        return QuasiNewton(setup, DensePreconditioner(objective, start, cost=1.0))
    return QuasiNewton(setup, SchurPreconditioner.at(setup, objective, start))


def _sources(old: ColumnLayout, new: ColumnLayout) -> np.ndarray:
    """The column of `old` behind each of `new`: for a new level that of unseen ones, for a new flag -1."""
    numbers = 1 + len(old.encoding.number_positions)
    flags = np.where(np.isin(new.gappy, old.gappy), numbers + np.searchsorted(old.gappy, new.gappy), -1)
    return np.r_[:numbers, flags, numbers + len(old.gappy) + slot_map(new.encoding, old.encoding)]


def _places(source: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Where some of the earlier columns now are. New levels may have changed their order."""
    order = np.argsort(source, kind="stable")
    return order[np.searchsorted(source, columns, sorter=order)]


def _taken(values: np.ndarray, source: np.ndarray) -> np.ndarray:
    return np.where(source >= 0, values[..., source], np.zeros((), values.dtype))


def _merged(earlier: LinearModel, setup: Setup, old_share: float) -> tuple[Setup, np.ndarray]:
    """The setup for the columns of all the rows. A number keeps its first mean and scale."""
    old, new = earlier.names, setup.space.names
    names = replace(new, gappy=np.union1d(old.gappy, new.gappy))
    source, seen = _sources(old, names), _sources(new, names)
    mean, scale, free = (
        _taken(old.spread_out(each), source) for each in (earlier.mean, earlier.scale, earlier.free)
    )
    now = ColumnStats(*(_taken(each, seen) for each in vars(setup.stats).values()))
    is_number = np.arange(names.width) <= len(names.encoding.number_positions)
    apart, free = np.abs(now.mean - mean), free | (_variance(earlier, source) > 0)
    varies = free | now.varies | (apart > 0) | (~is_number & (mean > 0) & (mean < 1))
    scale = np.where(~is_number, 1.0, np.where(free | ~varies, scale, np.where(now.varies, now.scale, apart)))
    variance = (
        old_share * _variance(earlier, source)
        + (1 - old_share) * (now.variance + old_share * apart**2) / scale**2
    )
    low, high = (
        np.minimum(now.low, mean - scale * is_number * free),
        np.maximum(now.high, mean + scale * is_number * free),
    )
    mean = np.where(is_number & free, mean, mean + (1 - old_share) * (now.mean - mean))
    columns = ColumnStats(
        mean, scale, variance * scale**2, low, np.where(is_number, high, 1.0), ~is_number, varies, mean
    )
    bases = _places(source, earlier.bases)
    options, survey = setup.unwatched().options, setup.table_stats
    space = choose_space(columns, names, bases, survey.dense_numbers, options, setup.space.design.compiled)
    return replace(setup, options=options, stats=columns, space=space), source


def _variance(earlier: LinearModel, source: np.ndarray) -> np.ndarray:
    """Of each standardised column in the earlier rows. A file of format version 1 has only their means."""
    names, mean = earlier.names, earlier.names.spread_out(earlier.mean)
    if earlier.expansion is not None:
        return _taken(earlier.expansion.variance, source)
    is_number = np.arange(names.width) <= len(names.encoding.number_positions)
    return _taken(np.where(is_number, names.spread_out(earlier.free), mean * (1 - mean)), source) * (
        source != 0
    )


def _penalty(
    earlier: LinearModel, options: LinearOptions, columns: ColumnStats, source: np.ndarray
) -> Penalty:
    unit = columns.scale if options.standardize else np.ones(len(source))
    if not options.alpha:
        return Penalty(earlier.alpha, unit, _taken(earlier.names.spread_out(earlier.penalised), source))
    alpha = earlier.alpha if options.alpha == "cv" else options.alpha
    return Penalty(alpha, unit, np.arange(len(source)) > 0, l1_ratio=options.l1_ratio)


def _prior(earlier: LinearModel, setup: Setup, source: np.ndarray, penalty: Penalty, share: float) -> Prior:
    space, loss, names = setup.space, earlier.loss, earlier.names
    table, mean = _taken(earlier.design_table(), source), _taken(names.spread_out(earlier.mean), source)
    at, known = space.by_output(space.vector_of(table)), earlier.expansion
    block = np.zeros(0, int) if known is None else _places(source, known.columns)
    hessian, centre = (np.zeros((0, 0)), np.zeros(0)) if known is None else (known.hessian, known.centre)
    if len(block) and block[0] == 0:
        curvature = hessian[:: len(block), :: len(block)]
    else:  # The new rows tell how much a row bends.
        ones = Partition.only(np.zeros(1, int))
        gram = Gram(space.design, ones, loss, space.centred(table), joint=loss.outputs > 1)
        curvature = gram.add_up(setup.engine)[0][0] * loss.shown / setup.total_weight
        if not len(block):
            block, hessian, centre = np.zeros(1, int), curvature, np.zeros(1)
    # The block's intercept is the prediction at its centre, and at the mean of every other column.
    anchor, is_other = mean.copy(), np.ones(len(source), bool)
    anchor[block], is_other[block] = centre, False
    mix = (block[:, None] == space.chosen).astype(float)
    diagonal = _variance(earlier, source) * is_other
    if block[0] == 0:
        mix[0] += ((anchor - space.centre) / space.scale)[space.chosen]
    else:
        diagonal += (mean / space.scale) ** 2 * is_other
    if loss.outputs > 1:  # Moving all classes alike changes nothing, whatever bend a solver gave that.
        apart = np.eye(loss.outputs) - 1 / loss.outputs
        curvature, wide = apart @ curvature @ apart, np.kron(apart, np.eye(len(block)))
        hessian = wide @ hessian @ wide
    # A new column, and one that had the default ridge, is held to its value by as much as one row would.
    is_loose = (mean == 0) & (_variance(earlier, source) == 0)
    slope = np.zeros(at.shape)
    if known is not None and known.slope is not None:
        slope = _taken(known.slope, source)[:, space.chosen] * ~is_loose[space.chosen]
    elif setup.options.alpha:
        ridge, lasso = replace(penalty, alpha=earlier.alpha).strengths(space)
        slope -= (
            loss.shown
            * (ridge * at + (0.0 if lasso is None else lasso * np.sign(at)))
            * ~is_loose[space.chosen]
        )
    else:
        is_loose |= penalty.penalised
    one_row = setup.total_weight / setup.rows_worth / earlier.run.settings["weight"]
    diagonal += one_row * is_loose * (1.0 if loss.can_separate or earlier.penalised.any() else FAINT)
    earlier_loss = earlier.run.loss - earlier.penalty(earlier.table)
    return Prior(
        at,
        share * earlier_loss,
        share * slope,
        mix,
        share * hessian,
        share * curvature,
        diagonal[space.chosen],
    )


def _expansion(objective: UpdateObjective, params: Vector, columns: ColumnStats) -> Expansion:
    space: ParameterSpace = objective.space
    is_kept = np.arange(len(space.chosen)) < MOST_COEFFICIENTS // space.outputs
    kept, slope = space.chosen[is_kept], np.zeros(space.table_shape)
    hessian = objective.hessian(params, is_kept)[: space.outputs * len(kept), : space.outputs * len(kept)]
    slope[:, space.chosen] = space.by_output(objective.unpenalised(params).slope)
    return Expansion(kept, space.centre[kept], hessian, columns.variance / columns.scale**2, slope)
