"""Box constraints: a lower and an upper bound on each parameter."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downslope.descent.point import Point, Vector

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Bounds:
    """Each position's range. An open side is infinite; a held position has both ends equal."""

    low: Vector
    high: Vector

    @property
    def free(self) -> Mask:
        return self.low < self.high


def clip(params: Vector, bounds: Bounds | None) -> Vector:
    return params if bounds is None else np.minimum(np.maximum(params, bounds.low), bounds.high)


def room(params: Vector, at: int, bounds: Bounds | None) -> tuple[float, float]:
    """How far one parameter may go down and up."""
    if bounds is None:
        return math.inf, math.inf
    return float(params[at] - bounds.low[at]), float(bounds.high[at] - params[at])


def moved(params: Vector, at: int, value: float, bounds: Bounds | None) -> Vector:
    """A copy with one parameter set to `value`, or to the bound that is in the way."""
    params = params.copy()
    params[at] = value if bounds is None else min(max(value, bounds.low[at]), bounds.high[at])
    return params


def movable(point: Point, bounds: Bounds | None) -> Mask:
    """The positions that are neither held nor pressed against a bound by their slope."""
    if bounds is None:
        return np.ones(len(point.params), dtype=bool)
    at_low = (point.params <= bounds.low) & (point.slope > 0)
    at_high = (point.params >= bounds.high) & (point.slope < 0)
    return bounds.free & ~at_low & ~at_high


def open_slope(point: Point, bounds: Bounds | None) -> Vector:
    """The slope, with zeros where the bounds allow no move downhill: the projected gradient."""
    return point.slope if bounds is None else np.where(movable(point, bounds), point.slope, 0.0)


def is_flat(point: Point, bounds: Bounds | None, tol: float | None) -> bool:
    """Whether `tol` is given, and every slope that can be followed is smaller."""
    return tol is not None and bool(np.abs(open_slope(point, bounds)).max(initial=0.0) < tol)
