"""The quadratic prior that stands in for a model's earlier rows, and the objective that adds it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from downslope.descent.bounds import Mask
from downslope.descent.point import Point, Vector
from downslope.engines.engine import Engine
from downslope.models.linear.backends.gram import Gram, Partition
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.model import LinearModel
from downslope.models.linear.online.merging import earlier_variance, places_now, taken
from downslope.models.linear.penalty import FAINT, Penalty
from downslope.models.linear.setup import Setup


@dataclass(frozen=True, eq=False)
class Prior:
    """A quadratic in the move from `at`, which is a vector by output, as `slope` is.

    Its Hessian is `hessian` on the combinations of columns in `mix`. To that each column alone adds its
    `diagonal` times a row's `curvature` between the outputs.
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

    def _hessian(self, params: Vector, working: Mask | None, engine: Engine) -> np.ndarray:
        earlier = self.prior.hessian_of(slice(None) if working is None else working)
        return super()._hessian(params, working, engine) + earlier


def make_prior(
    earlier: LinearModel, setup: Setup, source: np.ndarray, penalty: Penalty, share: float
) -> Prior:
    space, loss, layout = setup.space, earlier.loss, earlier.layout
    table, mean = taken(earlier.design_table(), source), taken(layout.spread_out(earlier.mean), source)
    at, known = space.by_output(space.vector_of(table)), earlier.expansion
    block = np.zeros(0, int) if known is None else places_now(source, known.columns)
    hessian, centre = (np.zeros((0, 0)), np.zeros(0)) if known is None else (known.hessian, known.centre)
    if len(block) and block[0] == 0:
        curvature = hessian[:: len(block), :: len(block)]
    else:  # The new rows tell the curvature of a row.
        ones = Partition.only(np.zeros(1, int))
        gram = Gram(space.design, ones, loss, space.centred(table), joint=loss.outputs > 1)
        curvature = gram.add_up(setup.engine)[0][0] * loss.shown / setup.total_weight
        if not len(block):
            block, hessian, centre = np.zeros(1, int), curvature, np.zeros(1)
    # The block's intercept is the prediction at its centre, and at the mean of every other column.
    anchor, is_other = mean.copy(), np.ones(len(source), bool)
    anchor[block], is_other[block] = centre, False
    mix = (block[:, None] == space.chosen).astype(float)
    diagonal = earlier_variance(earlier, source) * is_other
    if block[0] == 0:
        mix[0] += ((anchor - space.centre) / space.scale)[space.chosen]
    else:
        diagonal += (mean / space.scale) ** 2 * is_other
    if loss.outputs > 1:  # Moving all classes alike changes nothing, whatever curvature a solver gave that.
        apart = np.eye(loss.outputs) - 1 / loss.outputs
        curvature, wide = apart @ curvature @ apart, np.kron(apart, np.eye(len(block)))
        hessian = wide @ hessian @ wide
    # A new column, and one that had the default ridge, is held to its value by as much as one row would.
    is_loose = (mean == 0) & (earlier_variance(earlier, source) == 0)
    slope = np.zeros(at.shape)
    if known is not None and known.slope is not None:
        slope = taken(known.slope, source)[:, space.chosen] * ~is_loose[space.chosen]
    elif setup.options.alpha:
        ridge, lasso = replace(penalty, alpha=earlier.alpha).strengths(space)
        slope -= (
            loss.shown
            * (ridge * at + (0.0 if lasso is None else lasso * np.sign(at)))
            * ~is_loose[space.chosen]
        )
    else:
        is_loose |= penalty.penalised
        if earlier.limit is not None:
            # A runaway's rows have little curvature where it is, and the usual one at the mean level. With
            # this one they push back there about as hard as they do; a class's slope is some 2.5 curvatures.
            away = (
                np.abs(table - space.layout.mean_levels(table, mean, ~penalty.penalised)).max(axis=0)
                * space.scale
            )
            diagonal /= np.where(
                penalty.penalised, np.maximum(away / (2.5 if loss.has_classes else 1), 1.0), 1.0
            )
    one_row = setup.total_weight / setup.rows_worth / earlier.run.settings["weight"]
    diagonal += one_row * is_loose * (1.0 if loss.can_separate or earlier.penalised.any() else FAINT)
    has_penalty = (
        setup.options.alpha or known is None or known.slope is None
    )  # An update folds the default in.
    earlier_loss = earlier.run.loss - (earlier.penalty(earlier.table) if has_penalty else 0.0)
    return Prior(
        at,
        share * earlier_loss,
        share * slope,
        mix,
        share * hessian,
        share * curvature,
        diagonal[space.chosen],
    )
