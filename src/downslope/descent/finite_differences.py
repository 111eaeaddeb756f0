"""Finite differences: every formula that takes a derivative from nearby values.

Callers choose the step lengths (Nocedal and Wright, Numerical Optimization, 8.1). A *probe* is a short move
as a vector, and a *nudge* a short move of one parameter.
"""

import math
from collections.abc import Callable

import numpy as np

from downslope.descent.bounds import Bounds, Mask, moved, room
from downslope.descent.point import Point, Vector

PROBE = 1e-5  # A probe's share of a parameter's size: shorter is more local, longer is less noisy.

Loss = Callable[[Vector], float]
HessianProduct = Callable[[Vector], Vector]


def central(loss: Loss, params: Vector, probe: Vector, level: float = 0.0) -> tuple[float, float]:
    """The first and second derivative along `probe`, in its length. The second needs the loss as `level`."""
    ahead, behind = loss(params + probe) - level, loss(params - probe) - level
    return (ahead - behind) / 2, ahead + behind


def three_point(
    loss: Loss, params: Vector, level: float, at: int, nudge: float, bounds: Bounds | None
) -> tuple[float, float]:
    """The first and second derivative by one parameter. One-sided where a bound or a NaN is in the way."""
    value, (below, above) = float(params[at]), room(params, at, bounds)
    nudge = (value + nudge) - value  # The nudge that is left after rounding.
    if not nudge * nudge > 0:
        return math.nan, math.nan
    up = loss(moved(params, at, value + nudge, bounds)) - level if nudge <= above else math.nan
    down = loss(moved(params, at, value - nudge, bounds)) - level if nudge <= below else math.nan
    if math.isfinite(up) == math.isfinite(down):
        return (up - down) / (2 * nudge), (up + down) / (nudge * nudge)
    near, nudge = (up, nudge) if math.isfinite(up) else (down, -nudge)
    far = loss(moved(params, at, value + 2 * nudge, bounds)) - level
    return (4 * near - far) / (2 * nudge), (far - 2 * near) / (nudge * nudge)


def inward(params: Vector, at: int, nudge: float, bounds: Bounds | None) -> float:
    """The signed nudge of a one-sided difference: forward, unless a bound leaves more room behind."""
    below, above = room(params, at, bounds)
    return min(nudge, above) if above >= min(nudge, below) else -min(nudge, below)


def forward(loss: Loss, nudge: float, bounds: Bounds | None, params: Vector) -> Point:
    """The loss, and its slope by the textbook's forward difference."""
    level, slope = loss(params), np.empty(len(params))
    for at in range(len(params)):
        step = inward(params, at, nudge, bounds)
        slope[at] = (loss(moved(params, at, params[at] + step, bounds)) - level) / step
    return Point(params, level, slope)


def changes_along(
    function: Callable[[Vector], Vector], params: Vector, probes: Vector, level: Vector, is_central: bool
) -> Vector:
    """How a vector changes along each row of `probes`: from `level`, or if central from one probe behind.

    `function` may return the same buffer each time.
    """
    changes = np.empty((len(probes), len(level)))
    for change, probe in zip(changes, probes, strict=True):
        if is_central:
            change[:] = function(params + probe)
            change -= function(params - probe)
        else:
            np.subtract(function(params + probe), level, out=change)
    return changes


def hessian_product(
    slope_at: Callable[[Vector], Vector],
    params: Vector,
    slope: Vector,
    moving: Mask,
    bounds: Bounds | None,
    units: Vector | float = 1.0,
    reach: float | None = None,
) -> HessianProduct:
    """The Hessian in `units` times any direction, for one slope a call. Probes are `reach` units long."""
    reach = reach or PROBE * (float(np.abs(params / units).max()) or 1.0)

    def product(direction: Vector) -> Vector:
        length = reach / (float(np.abs(direction).max()) or 1.0)
        there = params + length * units * direction
        if bounds is None:
            return (slope_at(there) - slope) * (units / length)
        # The part of the probe that would cross a bound is taken backwards.
        crossing = (there < bounds.low) | (there > bounds.high)
        change = slope_at(np.where(crossing, params, there)) - slope
        if crossing.any():
            back = np.clip(np.where(crossing, 2 * params - there, params), bounds.low, bounds.high)
            change -= slope_at(back) - slope
        return change * moving * (units / length)

    return product
