"""A black-box objective, and the noise in its values (Moré and Wild, 2011)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from downslope.descent.bounds import Bounds, clip
from downslope.descent.finite_differences import Loss
from downslope.descent.point import Objective, Point, Vector

EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Nudged:
    """A slope by central differences, with the nudges that suited it and the Hessian's diagonal."""

    point: Point
    nudges: Vector
    curvatures: Vector


@dataclass(frozen=True)
class BlackBox:
    """`loss` is NaN where it is not defined, and is never asked outside `bounds`.

    `exact` adds the slope by formula or autodiff, when there is one; `spares_exact` allows a solver to leave
    it unasked until near the bottom. `residuals` gives the vector whose squares add up to the loss.

    A solver that learns more of the function hands on a copy: `noise` is the error in the loss beyond
    round-off, and `nudged` the latest slope by central differences, whose nudges the next one starts from.
    """

    loss: Loss
    bounds: Bounds | None = None
    exact: Objective | None = None
    residuals: Callable[[Vector], Vector] | None = None
    by_formula: bool = False
    spares_exact: bool = False
    noise: float = 0.0
    nudged: Nudged | None = None

    def resolution(self, loss: float) -> float:
        """The change of `loss` that noise and round-off can explain."""
        return self.noise + 2 * EPSILON * abs(loss)

    def holding(self, at: int, value: float) -> "BlackBox":
        """The function of the other parameters, with one held at `value`."""
        exact, residuals, bounds = self.exact, self.residuals, self.bounds

        def whole(params: Vector) -> Vector:
            return np.concatenate((params[:at], [value], params[at:]))

        def narrow_exact(params: Vector) -> Point:
            assert exact is not None
            point = exact(whole(params))
            return Point(params, point.loss, np.delete(point.slope, at))

        return replace(
            self,
            loss=lambda params: self.loss(whole(params)),
            bounds=bounds and Bounds(np.delete(bounds.low, at), np.delete(bounds.high, at)),
            exact=narrow_exact if exact else None,
            residuals=(lambda params: residuals(whole(params))) if residuals else None,
            spares_exact=True,
            nudged=None,
        )


def random_noise(box: BlackBox, params: Vector, loss: float) -> float:
    """How much the loss differs from one call to the next, as that of a simulation does."""
    if box.loss(params) == loss:
        return 0.0
    spread = float(np.std([box.loss(params) for _ in range(10)]))
    return 3 * spread if math.isfinite(spread) else 0.0


def measure_noise(box: BlackBox, params: Vector, loss: float, direction: Vector) -> float:
    """How much the loss jitters on the way along `direction`, a move too short to show its shape.

    Fourth differences cancel any smooth trend, and their median ignores a corner.
    """
    if box.bounds is not None:
        inward = box.bounds.high - params >= params - box.bounds.low
        direction = np.where(inward, 1, -1) * np.abs(direction)
    strides = np.arange(1.0, 17.0)
    for _ in range(8):
        places = clip(params + strides[:, None] * direction, box.bounds)
        losses = np.array([box.loss(place) for place in places]) - loss
        if not np.isfinite(losses).all():
            break
        if len(set(losses.tolist())) > 5:  # Fewer mean that the loss is rounded, and the move too short.
            noise = float(np.median(np.abs(np.diff(losses, 4)))) / 2
            # Where the move was not short after all, this is only the round-off of much larger losses.
            return noise if noise > 1e-11 * np.abs(losses).max() else 0.0
        direction = direction * 10
    return 0.0
