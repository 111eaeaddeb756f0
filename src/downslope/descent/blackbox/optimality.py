"""Whether a point where the steps have stopped is truly a bottom, judged by the loss alone."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from downslope.descent.blackbox.objective import Terrain
from downslope.descent.bounds import clip
from downslope.descent.point import Point, Vector

Ground = Literal["bottom", "shallow", "level", "corner", "plateau", "slope"]
# From best to worst. A shallow bottom rises slower than a parabola; a level one not at all, along some line.
_RANKS: tuple[Ground, ...] = ("bottom", "shallow", "level", "corner", "plateau")

HORIZON = 1e3  # How many times a parameter's size a flat stretch is followed before it counts as endless.
# Parameters that are flat only together cancel each other. Far out, they would show nothing but overflow.
JOINT_HORIZON = 1.0
RISE = 30  # Probes are as long as should lift a parabola by this many margins.


@dataclass(frozen=True)
class Inspection:
    """The worst ground found, and its direction. On a "slope", `params` and `loss` are a lower place."""

    ground: Ground
    direction: Vector
    params: Vector
    loss: float

    def involved(self, sizes: Vector) -> list[int]:
        """The positions that have a real share in the direction."""
        if self.ground == "bottom":
            return []
        shares = np.abs(self.direction / sizes)
        return np.flatnonzero(shares >= 0.05 * shares.max()).tolist()


def inspect(
    terrain: Terrain, params: Vector, loss: float, probes: Vector, sizes: Vector, margin: float
) -> Inspection:
    """Walk out both ways along each probe until the loss has changed by more than `margin`."""
    worst = Inspection("bottom", sizes, params, loss)
    flat = len(probes) > 0
    for probe in probes:
        sides = []
        for direction in (probe, -probe):
            length, change = _first_change(terrain, params, loss, direction, sizes, margin)
            if change < 0:
                return _follow(terrain, params, length * direction, loss + change, sizes)
            sides.append((length, change))
        as_foreseen = all(length == 1 and abs(change / (RISE * margin) - 1) < 0.1 for length, change in sides)
        ground: Ground = "bottom" if as_foreseen else _ground(terrain, params, loss, probe, sides)
        flat = flat and not sides[0][1] and not sides[1][1]
        if _RANKS.index(ground) > _RANKS.index(worst.ground):
            worst = Inspection(ground, probe, params, loss)
    return Inspection("plateau", sizes, params, loss) if flat else worst


def is_cornered(terrain: Terrain, here: Point, reach: Vector, margin: float) -> bool:
    """Whether the loss has a corner within `reach` of the point."""
    params, move = here.params, reach * np.cos(np.arange(len(reach)))
    if terrain.bounds is not None:
        move *= (params - 2 * reach > terrain.bounds.low) & (params + 2 * reach < terrain.bounds.high)
    near, far = (
        terrain.loss(params + each) + terrain.loss(params - each) - 2 * here.loss for each in (move, 2 * move)
    )
    return near > margin and 1.9 < far / near < 3


def _first_change(
    terrain: Terrain, params: Vector, loss: float, direction: Vector, sizes: Vector, margin: float
) -> tuple[float, float]:
    """A length and the change of loss there: 0 if it never changes, and infinite at a bound or an edge."""
    length, level, place = 1.0, 0.0, params
    while True:
        before, place = place, clip(params + length * direction, terrain.bounds)
        if terrain.bounds is not None and np.array_equal(place, before):
            return length, math.inf
        change = terrain.loss(place) - loss
        if not abs(change) <= margin:
            break
        shares = np.abs(direction / sizes)
        horizon = HORIZON if shares.sum() < 1.001 * shares.max() else JOINT_HORIZON
        if not 0 < length * shares.max() < horizon:
            return length, 0.0
        length, level = 4 * length, length
    # The last stride may have crossed a dip between the flat and the wall, so close in on the flat's end.
    if math.isnan(change) or (level and change > 1e3 * margin):
        for _ in range(30):
            middle = (level + length) / 2
            nearer = terrain.loss(clip(params + middle * direction, terrain.bounds)) - loss
            if abs(nearer) <= margin:
                level = middle
            else:
                length, change = middle, nearer
                if change <= 1e3 * margin:
                    break
    return length, math.inf if math.isnan(change) else change


def _ground(
    terrain: Terrain, params: Vector, loss: float, probe: Vector, sides: list[tuple[float, float]]
) -> Ground:
    (ahead, rise_ahead), (behind, rise_behind) = sides
    if not rise_ahead and not rise_behind:
        return "level"
    if rise_ahead + rise_behind == math.inf:
        return "bottom" if rise_ahead and rise_behind else "level" if terrain.bounds else "plateau"
    if not rise_ahead or not rise_behind:
        return "plateau"
    further = params + 2 * ahead * probe, params - 2 * behind * probe
    if terrain.bounds is not None and any((clip(place, terrain.bounds) != place).any() for place in further):
        return "bottom"
    # Twice as far, a parabola is four times as high, a corner twice, and a fourth power sixteen times.
    growth = (terrain.loss(further[0]) + terrain.loss(further[1]) - 2 * loss) / (rise_ahead + rise_behind)
    return "corner" if growth < 3 else "shallow" if growth > 8 else "bottom"


def _follow(terrain: Terrain, params: Vector, step: Vector, loss: float, sizes: Vector) -> Inspection:
    """Lengthen a step that falls for as long as it keeps falling."""
    place, stride = clip(params + step, terrain.bounds), 1.0
    while stride > 1e-3 and np.abs(step / sizes).max() < HORIZON:
        further = clip(params + (1 + stride) * step, terrain.bounds)
        lower = terrain.loss(further)
        if lower < loss and np.isfinite(further).all():
            place, loss, step = further, lower, (1 + stride) * step
        else:
            stride /= 4
    return Inspection("slope", step, place, loss)
