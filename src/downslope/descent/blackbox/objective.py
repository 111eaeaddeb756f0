"""A loss that is known only by asking, and how much it jitters."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from downslope.descent.bounds import Bounds, clip
from downslope.descent.point import Objective, Point, Vector

EPSILON = float(np.finfo(float).eps)


@dataclass
class Terrain:
    """`loss` is NaN where it is not defined, and is never asked outside `bounds`.

    `exact` adds the slope by formula or autodiff, when there is one; `thrifty` allows a walk to leave it
    unasked until near the bottom. `residuals` gives the vector whose squares add up to the loss. `noise` is
    the doubt in the loss beyond round-off, as last measured. `is_inspected` says that the loss itself has
    shown the end to be a smooth bottom, whatever the slopes were.
    """

    loss: Callable[[Vector], float]
    bounds: Bounds | None = None
    exact: Objective | None = None
    residuals: Callable[[Vector], Vector] | None = None
    by_formula: bool = False
    thrifty: bool = False
    noise: float = 0.0
    is_inspected: bool = False

    def doubt(self, loss: float) -> float:
        return self.noise + 2 * EPSILON * abs(loss)

    def room(self, params: Vector, at: int) -> tuple[float, float]:
        """How far one parameter may go down and up."""
        if self.bounds is None:
            return math.inf, math.inf
        return float(params[at] - self.bounds.low[at]), float(self.bounds.high[at] - params[at])

    def loss_with(self, params: Vector, at: int, value: float) -> float:
        moved = params.copy()
        if self.bounds is not None:
            value = min(max(value, self.bounds.low[at]), self.bounds.high[at])
        moved[at] = value
        return self.loss(moved)

    def holding(self, at: int, value: float) -> "Terrain":
        """The terrain of the other parameters, with one held at `value`."""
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
            thrifty=True,
        )


def random_noise(terrain: Terrain, params: Vector, loss: float) -> float:
    """How much the loss differs from one call to the next, as that of a simulation does."""
    if terrain.loss(params) == loss:
        return 0.0
    spread = float(np.std([terrain.loss(params) for _ in range(10)]))
    return 3 * spread if math.isfinite(spread) else 0.0


def measure_noise(terrain: Terrain, params: Vector, loss: float, direction: Vector) -> float:
    """How much the loss jitters on the way along `direction`, a move too short to show its shape.

    Fourth differences cancel any smooth trend (Moré and Wild, 2011), and their median ignores a corner.
    """
    if terrain.bounds is not None:
        inward = terrain.bounds.high - params >= params - terrain.bounds.low
        direction = np.where(inward, 1, -1) * np.abs(direction)
    strides = np.arange(1.0, 17.0)
    for _ in range(8):
        places = clip(params + strides[:, None] * direction, terrain.bounds)
        losses = np.array([terrain.loss(place) for place in places]) - loss
        if not np.isfinite(losses).all():
            break
        if len(set(losses.tolist())) > 5:  # Fewer mean that the loss is rounded, and the move too short.
            return float(np.median(np.abs(np.diff(losses, 4)))) / 2
        direction = direction * 10
    return 0.0
