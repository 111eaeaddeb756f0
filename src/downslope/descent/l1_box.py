"""Where a loss is not smooth: at the bounds, and at the zero of each parameter whose size is charged for.

A parameter rests in a corner, exactly, until the slope of the smooth part is steep enough to pull it out.
Between corners lies a *face*, on which the loss is smooth again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from downslope.descent.bounds import Bounds, Mask, clip
from downslope.descent.line_search import ENOUGH_FALL, ROUND_OFF, TRIES
from downslope.descent.point import Objective, Point, Vector

# A slope must beat the charge by this share to leave zero. The twin of a column in use ties, up to round-off.
TIE = 1e-10
STILL_STEEP = 0.7  # The share of the slope, left at the end of a step, that makes a longer one worth a try.


@dataclass(frozen=True, eq=False)
class L1Box:
    """Adds `charge @ abs(params)` to a smooth loss, within `limits`."""

    charge: Vector
    limits: Bounds

    @cached_property
    def present(self) -> Mask:
        """The positions that have any corner."""
        return (self.charge > 0) | np.isfinite(self.limits.low) | np.isfinite(self.limits.high)

    def part(self, positions: np.ndarray) -> "L1Box":
        return L1Box(self.charge[positions], Bounds(self.limits.low[positions], self.limits.high[positions]))

    @cached_property
    def _is_bounded(self) -> bool:
        return bool(np.isfinite(self.limits.low).any() or np.isfinite(self.limits.high).any())

    def hold(self, params: Vector) -> Mask:
        """The positions that are in a corner."""
        at_zero = (params == 0) & self.present
        if not self._is_bounded:
            return at_zero
        return at_zero & (self.charge > 0) | (params <= self.limits.low) | (params >= self.limits.high)

    def falls(self, params: Vector, slope: Vector) -> tuple[Vector, Vector]:
        """How fast the whole loss falls as each parameter grows and as it shrinks, given the smooth slope."""
        pull, toll = slope + self.charge * np.sign(params), np.where(params, 0.0, self._toll)
        up, down = -pull - toll, pull - toll
        if self._is_bounded:
            up[params >= self.limits.high], down[params <= self.limits.low] = -np.inf, -np.inf
        return up, down

    @cached_property
    def _toll(self) -> Vector:
        return self.charge * (1 + TIE)

    def steepest(self, params: Vector, slope: Vector) -> Vector:
        """The whole loss's slope on the side where it falls; zero where it falls on neither."""
        up, down = self.falls(params, slope)
        return np.maximum(down, 0.0) - np.maximum(up, 0.0)

    def add_to(self, smooth: Point) -> Point:
        loss = smooth.loss + float(self.charge @ np.abs(smooth.params))
        return Point(smooth.params, loss, self.steepest(smooth.params, smooth.slope))

    def face(self, params: Vector, steepest: Vector) -> Bounds:
        """How far each parameter can go on its present side of zero, or on the side that it is pulled to."""
        side = np.where(params == 0, -steepest, params)
        is_charged, (low, high) = self.charge > 0, (self.limits.low, self.limits.high)
        return Bounds(
            np.where(is_charged & (side >= 0), np.maximum(low, 0.0), low),
            np.where(is_charged & (side <= 0), np.minimum(high, 0.0), high),
        )

    def promise(self, params: Vector, slope: Vector, target: Vector) -> float:
        """How far the whole loss would fall on the way to `target`, if its smooth part did not bend."""
        return float(slope @ (params - target) + self.charge @ (np.abs(params) - np.abs(target)))

    def aim_on_face(self, here: Point, direction: Callable[[Mask], Vector]) -> tuple[Vector, float]:
        """A target and its gain, from a smooth method's `direction` over the movable positions.

        Whatever would cross a corner stops in it (Andrew and Gao, 2007).
        """
        movable = (here.slope != 0) | ~self.hold(here.params)
        step, face = direction(movable) * movable, self.face(here.params, here.slope)
        gain = -0.5 * float(here.slope @ step)
        for _ in range(TRIES):
            target = clip(here.params + step, face)
            if here.slope @ (target - here.params) < 0:
                break
            step = step / 2
        return target, gain


def bottom_within(
    downhill: Callable[[np.ndarray], Vector], rows: np.ndarray, room: Bounds
) -> tuple[Vector, np.ndarray]:
    """The move to the lowest point of a round bowl at which `rows @ move` is within `room`.

    That is the allowed point nearest to the bottom (least distance, after Lawson and Hanson). `downhill`
    gives the move to the bottom, less the slope along the rows that it is given. The second result is the
    active set: -1 for a row that ends on its low side, 1 on its high side, and else 0.
    """
    from scipy.optimize import nnls

    walls, sides = np.concatenate([room.low, room.high]), np.zeros(len(rows), int)
    closed, signs = np.flatnonzero(np.isfinite(walls)), np.repeat([1.0, -1.0], len(rows))
    at, walls, signs = closed % len(rows), walls[closed], signs[closed]
    move, reach = downhill(at[:0]), np.linalg.norm(rows[at], axis=1) * signs
    beyond = (walls - rows[at] @ move) / reach
    if 0 < (farthest := beyond.max(initial=0.0)) < np.inf:
        system = np.vstack([rows[at].T / reach, beyond / farthest])
        pressed = nnls(system, np.arange(len(system)) == len(move))[0] > 0
        # The slope against those walls would only cancel out, and take the other digits with it.
        move = downhill(at[pressed])
        for _ in range(2):
            short = (walls - rows[at] @ move) / reach
            move += np.linalg.lstsq(system[:-1, pressed].T, short[pressed])[0]
        sides[at[pressed]] = -signs[pressed]
    return move, sides


def approach(objective: Objective, here: Point, target: Vector, gain: float, noise: float) -> Point | None:
    """`target` itself, with its corners exact, if the loss falls there; or else a lower point on the way."""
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


def carry_on(objective: Objective, corners: L1Box, here: Point, there: Point) -> Point:
    """Lengthen the step from `here` to `there` while the loss falls almost as steeply as at first."""
    step = there.params - here.params
    for _ in range(TRIES):
        if not there.slope @ step < STILL_STEEP * (here.slope @ step) < 0:
            break
        further = objective(clip(there.params + 3 * step, corners.face(there.params, there.slope)))
        if not further.loss < there.loss:
            break
        there, step = further, 4 * step
    return there
