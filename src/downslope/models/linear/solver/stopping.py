"""When a descent has reached the bottom, and when it has shown that there is none."""

import math
from dataclasses import dataclass

import numpy as np

from downslope.descent.point import Point, Vector
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.setup import Setup

ERRORS_LEFT = 0.04  # The promise is a twentieth. The rest is room for the error of the estimate.
# A row's curvature changes by at most e to the power of its move, so a Hessian is trusted up to this move.
DRIFT = 2.0
SETTLED_MOVE = 0.05
FAR_MOVE = 0.5  # With no bottom, each step moves some logit by about 1, however little it gains.
FAR = 1000.0  # This far along a ray, only a row on the wrong side of the boundary still has a loss.


@dataclass(frozen=True, eq=False)
class StoppingRule:
    """Stop when a step could gain no more than `precision` of the loss; or by the slope, given a `tol`.

    A rule that `certifies` also wants every coefficient within `ERRORS_LEFT` standard errors of the bottom.
    """

    setup: Setup
    objective: LinearObjective
    precision: float
    tol: float | None = None
    certifies: bool = False
    may_be_unbounded: bool = False

    def allowed_gain(self, loss_scale: float) -> float:
        """The gain is half the squared Newton decrement, which bounds every coefficient's distance."""
        if not self.certifies:
            return math.inf
        loss = self.objective.loss
        half_dispersion = loss_scale / 3 if loss.has_scale else loss_scale if loss.has_dispersion else 0.5
        return ERRORS_LEFT**2 * half_dispersion / self.setup.rows_worth

    def has_drifted(self, here: Point, since: Vector | None) -> bool:
        """Whether the Hessian at an earlier vector is from too far away to hold here."""
        if since is None or since is here.params:
            return False
        return self._changes_curvature(here, here.params - since, DRIFT)

    def is_settled(self, here: Point, step: Vector) -> bool:
        """Whether a step that gains little also moves little."""
        return not self._changes_curvature(here, step, SETTLED_MOVE)

    def separates_all(self, here: Point) -> bool:
        """Whether every row is classed rightly, and no bound keeps the coefficients from growing."""
        if not (self.may_be_unbounded and self._is_faultless(here)):
            return False
        is_bounded = self.objective.space.bounds is not None
        return not is_bounded or self._is_faultless(
            self.objective.unpenalised(FAR * self._open_part(here.params))
        )

    def runaway(self, step: Vector) -> Vector | None:
        """The part of a step that meets no bound, if it moves some row far. Then it must not gain much."""
        if not self.may_be_unbounded:
            return None
        objective, stats, classes = self.objective, self.setup.stats, self.objective.loss.outputs
        if objective.space.bounds is None:
            return step if objective.moves_by(step, FAR_MOVE, stats) else None
        # Where columns nearly repeat, that part can move the rows far though the whole step does not.
        whole = step - np.tile(step.reshape(classes, -1).mean(axis=0), classes) * (classes > 1)
        ray = self._open_part(step)
        return ray if all(objective.moves_by(each, FAR_MOVE, stats) for each in (whole, ray)) else None

    def _is_faultless(self, here: Point) -> bool:
        """A single row on the wrong side of the boundary would cost log(2)."""
        least = self.setup.table_stats.least_weight
        return self.objective.loss.has_classes and here.loss * self.objective.total_weight < 0.5 * least

    def _open_part(self, ray: Vector) -> Vector:
        bounds = self.objective.l1_box.bounds
        return np.where(np.isfinite(np.where(ray > 0, bounds.high, bounds.low)), 0.0, ray)

    def _changes_curvature(self, here: Point, step: Vector, distance: float) -> bool:
        """Whether a step moves some row this far. The sample holds the rows that stand out."""
        objective = self.objective
        if not self.certifies or objective.loss.is_quadratic:
            return False
        unit = objective.scale_at(here.params) if objective.loss.has_scale else 1.0
        return objective.moves_by(step, distance * unit, self.setup.stats, self.setup.sample)
