"""A line search for the Wolfe conditions (Nocedal and Wright, Numerical Optimization, 3.5)."""

import math

from downslope.descent.bounds import Bounds, clip
from downslope.descent.point import Objective, Point, Vector, inner

ENOUGH_FALL = 1e-4  # The share of the predicted fall that a step must deliver: Armijo's condition.
FLAT_ENOUGH = 0.9  # The share of the slope that may remain at the end of a step: the curvature condition.
ROUND_OFF = 1e-13  # Relative changes of the loss below this say nothing; the slope decides then.
TRIES = 40


def search_line(
    objective: Objective,
    here: Point,
    direction: Vector,
    length: float = 1.0,
    noise: float = 0.0,
    bounds: Bounds | None = None,
    is_smooth: bool = True,
) -> Point | None:
    """A lower point where the slope along `direction` has flattened (the strong Wolfe conditions).

    Failing that, the lowest point seen, or None if none was lower. `noise` is any error in the loss beyond
    its relative round-off. A loss that is not finite means the step was too long. The line is projected onto
    `bounds`. Past a corner the slope may never flatten, so unless the loss `is_smooth`, a slope that has
    turned will do (the weak conditions), and the bracket is halved instead of interpolated.
    """
    slope = inner(here.slope, direction)
    noise += ROUND_OFF * abs(here.loss) if is_smooth else 0.0
    least, most = (FLAT_ENOUGH * slope, -FLAT_ENOUGH * slope) if is_smooth else (slope / 2, math.inf)
    short, long = (0.0, here.loss, slope), None
    best = None
    for _ in range(TRIES):
        params = here.params + (direction if length == 1 else length * direction)
        there = objective(clip(params, bounds))
        new_slope = inner(
            there.slope if bounds is None else there.slope * (there.params == params), direction
        )
        fell = there.loss <= here.loss + ENOUGH_FALL * length * slope + noise and math.isfinite(new_slope)
        if fell and least <= new_slope <= most:
            return there
        if fell and there.loss < (best or here).loss - noise:
            best = there
        if fell and new_slope < 0:
            short = (length, there.loss, new_slope)
        else:
            long = (length, there.loss, new_slope)
        if long is None:
            length *= 4
        elif -slope * (long[0] - short[0]) < 1e-3 * noise:
            break
        else:
            length = _between(short, long) if is_smooth else (short[0] + long[0]) / 2
    return best


def _between(short: tuple[float, float, float], long: tuple[float, float, float]) -> float:
    """The bottom of the cubic through two (length, loss, slope) trials, kept away from both."""
    (near, near_loss, near_slope), (far, far_loss, far_slope) = short, long
    width, share = far - near, 0.1
    if math.isfinite(far_loss) and math.isfinite(far_slope):
        excess = near_slope + far_slope - 3 * (far_loss - near_loss) / width
        root = math.sqrt(max(excess * excess - near_slope * far_slope, 0.0))
        spread = far_slope - near_slope + 2 * root
        share = 1 - (far_slope + root - excess) / spread if 0 < spread < math.inf else 0.1
    return near + width * min(max(share, 0.1), 0.9)
