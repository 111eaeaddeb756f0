"""How far to go along a direction."""

import math

from downslope.descent.point import Objective, Point, Vector, inner

ENOUGH_FALL = 1e-4  # The share of the promised fall that a step must deliver.
FLAT_ENOUGH = 0.9  # The share of the slope that may remain at the end of a step.
ROUND_OFF = 1e-13  # Relative changes of the loss below this say nothing; the slope decides then.
TRIES = 40


def search_line(
    objective: Objective, here: Point, direction: Vector, length: float = 1.0, noise: float = 0.0
) -> Point | None:
    """A lower point where the slope along `direction` has flattened (the strong Wolfe conditions).

    Failing that, the lowest point seen, or None if none was lower. `noise` is any doubt in the loss beyond
    its relative round-off. A loss that is not finite means the step was too long.
    """
    tilt = inner(here.slope, direction)
    noise += ROUND_OFF * abs(here.loss)
    short, long = (0.0, here.loss, tilt), None
    best = None
    for _ in range(TRIES):
        there = objective(here.params + (direction if length == 1 else length * direction))
        new_tilt = inner(there.slope, direction)
        fell = there.loss <= here.loss + ENOUGH_FALL * length * tilt + noise and math.isfinite(new_tilt)
        if fell and abs(new_tilt) <= -FLAT_ENOUGH * tilt:
            return there
        if fell and there.loss < (best or here).loss - noise:
            best = there
        if fell and new_tilt < 0:
            short = (length, there.loss, new_tilt)
        else:
            long = (length, there.loss, new_tilt)
        if long is None:
            length *= 4
        elif -tilt * (long[0] - short[0]) < 1e-3 * noise:
            break
        else:
            length = _between(short, long)
    return best


def _between(short: tuple[float, float, float], long: tuple[float, float, float]) -> float:
    """The bottom of the cubic through two (length, loss, tilt) trials, kept away from both."""
    (near, near_loss, near_tilt), (far, far_loss, far_tilt) = short, long
    width, share = far - near, 0.1
    if math.isfinite(far_loss) and math.isfinite(far_tilt):
        bend = near_tilt + far_tilt - 3 * (far_loss - near_loss) / width
        root = math.sqrt(max(bend * bend - near_tilt * far_tilt, 0.0))
        spread = far_tilt - near_tilt + 2 * root
        share = 1 - (far_tilt + root - bend) / spread if 0 < spread < math.inf else 0.1
    return near + width * min(max(share, 0.1), 0.9)
