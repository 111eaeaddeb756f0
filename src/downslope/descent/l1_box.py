"""The non-smooth part of a loss: an L1 penalty, and a box of bounds.

A parameter is *active* where it rests exactly at zero or on a bound. It stays there until the slope of the
smooth part is steep enough to pull it out. Within an orthant of the box, the loss is smooth again.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from downslope.descent.bounds import Bounds, Mask
from downslope.descent.line_search import ENOUGH_FALL, ROUND_OFF, TRIES
from downslope.descent.point import Objective, Point, Vector

# A slope must beat the L1 weight by this share to leave zero. A used column's twin ties, up to round-off.
TIE = 1e-10


@dataclass(frozen=True, eq=False)
class L1Box:
    """Adds `l1_weight @ abs(params)` to a smooth loss, within `bounds`."""

    l1_weight: Vector
    bounds: Bounds

    @cached_property
    def is_nonsmooth(self) -> Mask:
        """The positions that have an L1 weight or a bound."""
        return (self.l1_weight > 0) | np.isfinite(self.bounds.low) | np.isfinite(self.bounds.high)

    def part(self, positions: np.ndarray) -> "L1Box":
        return L1Box(
            self.l1_weight[positions], Bounds(self.bounds.low[positions], self.bounds.high[positions])
        )

    @cached_property
    def _is_bounded(self) -> bool:
        return bool(np.isfinite(self.bounds.low).any() or np.isfinite(self.bounds.high).any())

    def active(self, params: Vector) -> Mask:
        at_zero = (params == 0) & self.is_nonsmooth
        if not self._is_bounded:
            return at_zero
        return at_zero & (self.l1_weight > 0) | (params <= self.bounds.low) | (params >= self.bounds.high)

    def descent_rates(self, params: Vector, slope: Vector) -> tuple[Vector, Vector]:
        """How fast the whole loss falls as each parameter grows and as it shrinks, given the smooth slope."""
        inside, threshold = slope + self.l1_weight * np.sign(params), np.where(params, 0.0, self._threshold)
        up, down = -inside - threshold, inside - threshold
        if self._is_bounded:
            up[params >= self.bounds.high], down[params <= self.bounds.low] = -np.inf, -np.inf
        return up, down

    @cached_property
    def _threshold(self) -> Vector:
        return self.l1_weight * (1 + TIE)

    def pseudo_gradient(self, params: Vector, slope: Vector) -> Vector:
        """The whole loss's slope on the side where it falls; zero where it falls on neither."""
        up, down = self.descent_rates(params, slope)
        return np.maximum(down, 0.0) - np.maximum(up, 0.0)

    def add_to(self, smooth: Point) -> Point:
        loss = smooth.loss + float(self.l1_weight @ np.abs(smooth.params))
        return Point(smooth.params, loss, self.pseudo_gradient(smooth.params, smooth.slope))

    def orthant(self, params: Vector, pseudo_gradient: Vector) -> Bounds:
        """How far each parameter can go on its present side of zero, or on the side that it is pulled to."""
        side = np.where(params == 0, -pseudo_gradient, params)
        is_penalised, (low, high) = self.l1_weight > 0, (self.bounds.low, self.bounds.high)
        return Bounds(
            np.where(is_penalised & (side >= 0), np.maximum(low, 0.0), low),
            np.where(is_penalised & (side <= 0), np.minimum(high, 0.0), high),
        )

    def linear_decrease(self, params: Vector, slope: Vector, target: Vector) -> float:
        """How far the whole loss would fall on the way to `target`, if its smooth part were straight."""
        return float(slope @ (params - target) + self.l1_weight @ (np.abs(params) - np.abs(target)))


def backtrack(objective: Objective, here: Point, target: Vector, gain: float, noise: float) -> Point | None:
    """Armijo's search: `target` itself, with its zeros exact, or else a lower point on the way to it."""
    noise, share, params = noise + ROUND_OFF * abs(here.loss), 1.0, target
    for _ in range(TRIES):
        there = objective(params)
        rise = there.loss - here.loss
        if (
            rise <= (noise if gain <= noise else -ENOUGH_FALL * share * gain)
            and np.isfinite(there.slope).all()
        ):
            return there
        if share * gain < 1e-3 * noise:
            break
        # The bottom of the parabola that starts down at twice the gain, and passes through this trial.
        best = share * gain / (rise + 2 * share * gain)
        share *= min(best, 0.5) if best > 0.1 else 0.1
        params = here.params + share * (target - here.params)
    return None
