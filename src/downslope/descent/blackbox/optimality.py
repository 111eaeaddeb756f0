"""Optimality checks by function values: whether the loss rises along straight lines from a point."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from downslope.descent.blackbox.objective import BlackBox
from downslope.descent.bounds import Mask, clip, moved
from downslope.descent.finite_differences import central
from downslope.descent.point import Point, Vector

Verdict = Literal[
    "bottom",  # The loss rises like a parabola in every direction.
    "shallow",  # It rises, but more slowly in some, as a fourth power does.
    "level",  # Along some line it stays the same both ways: the minimum is not unique.
    "corner",  # It rises like an absolute value.
    "plateau",  # It never rises again in some direction: this is no minimum.
    "lower",  # A lower place was found.
    "stalled",  # No step works, and no check vouches for the place.
    "adrift",  # The solver crawls, on scales that no longer suit the parameters.
    "budget",  # The solver was not done.
]
_RANKS: tuple[Verdict, ...] = ("bottom", "shallow", "level", "corner", "plateau", "stalled")  # Best first.

HORIZON = 1e3  # How many times a parameter's size a flat stretch is followed before it counts as endless.
# Parameters that are flat only together cancel each other. Far out, they would show nothing but overflow.
JOINT_HORIZON = 1.0
RISE = 30  # Probes are as long as should lift a parabola by this many margins.


@dataclass(frozen=True)
class Check:
    """The worst verdict, and its direction. On a "lower", `params` and `loss` are a lower place."""

    verdict: Verdict
    direction: Vector
    params: Vector
    loss: float

    def involved(self, sizes: Vector) -> tuple[int, ...]:
        """The positions that have a real share in the direction."""
        if self.verdict == "bottom":
            return ()
        shares = np.abs(self.direction / sizes)
        return tuple(np.flatnonzero(shares >= 0.05 * shares.max()).tolist())


def check_along(
    box: BlackBox, params: Vector, loss: float, probes: Vector, sizes: Vector, margin: float
) -> Check:
    """Walk out both ways along each probe until the loss has changed by more than `margin`."""
    worst = Check("bottom", sizes, params, loss)
    flat = len(probes) > 0
    for probe in probes:
        sides = []
        for direction in (probe, -probe):
            length, change = _first_change(box, params, loss, direction, sizes, margin)
            if change < 0:
                return _extend(box, params, length * direction, loss + change, sizes)
            sides.append((length, change))
        is_parabola = all(length == 1 and abs(change / (RISE * margin) - 1) < 0.1 for length, change in sides)
        verdict: Verdict = "bottom" if is_parabola else _classify(box, params, loss, probe, sides)
        # A flat stretch that ends in a jump is one step of a staircase, and the next may be lower.
        if verdict != "plateau" and any(
            length > 1 and 1e3 * margin < change < math.inf for length, change in sides
        ):
            verdict = "stalled"
        flat = flat and not sides[0][1] and not sides[1][1]
        if _RANKS.index(verdict) > _RANKS.index(worst.verdict):
            worst = Check(verdict, probe, params, loss)
    return Check("plateau", sizes, params, loss) if flat else worst


def has_corner(box: BlackBox, here: Point, reach: Vector, margin: float) -> bool:
    """Whether the loss has a corner within `reach`: its second difference grows less than a parabola's."""
    params, move = here.params, reach * np.cos(np.arange(len(reach)))
    if box.bounds is not None:
        move *= (params - 2 * reach > box.bounds.low) & (params + 2 * reach < box.bounds.high)
    near, far = (central(box.loss, params, each, here.loss)[1] for each in (move, 2 * move))
    return near > margin and 1.9 < far / near < 3


def lower_at_any_scale(box: BlackBox, here: Point, chosen: Mask, sizes: Vector) -> Vector | None:
    """A lower place, by moving one of the `chosen` ever less until the loss no longer notices."""
    # Where the loss nears zero, its round-off is what the parameters' last digits are worth.
    blurred = clip(here.params * (1 + 1e-12 * np.cos(np.arange(len(sizes)))), box.bounds)
    margin = 1e-9 * abs(here.loss) + abs(box.loss(blurred) - here.loss) + 1e-300
    for at in np.flatnonzero(chosen).tolist():
        for move in (1e-6 * sizes[at], -1e-6 * sizes[at]):
            while here.params[at] + move != here.params[at]:
                place = moved(here.params, at, here.params[at] + move, box.bounds)
                change = box.loss(place) - here.loss
                if change < -margin:
                    return place
                move *= 0.0 if change <= margin else 1e-3
    return None


def _first_change(
    box: BlackBox, params: Vector, loss: float, direction: Vector, sizes: Vector, margin: float
) -> tuple[float, float]:
    """A length and the change of loss there: 0 if it never changes, and infinite at a bound or an edge."""
    length, level, place = 1.0, 0.0, params
    while True:
        before, place = place, clip(params + length * direction, box.bounds)
        if box.bounds is not None and np.array_equal(place, before):
            return length, math.inf
        change = box.loss(place) - loss
        if not abs(change) <= margin:
            break
        shares = np.abs(direction / sizes)
        horizon = HORIZON if shares.sum() < 1.001 * shares.max() else JOINT_HORIZON
        if not 0 < length * shares.max() < horizon:
            return length, 0.0
        length, level = 4 * length, length
    # The last stride may have crossed a dip between the flat and the wall, so close in on the flat's end.
    if math.isnan(change) or (level and change > 1e3 * margin):
        for _ in range(50):
            middle = (level + length) / 2
            nearer = box.loss(clip(params + middle * direction, box.bounds)) - loss
            if abs(nearer) <= margin:
                level = middle
            else:
                length, change = middle, nearer
                if change <= 1e3 * margin:
                    break
    return length, math.inf if math.isnan(change) else change


def _classify(
    box: BlackBox, params: Vector, loss: float, probe: Vector, sides: list[tuple[float, float]]
) -> Verdict:
    (ahead, rise_ahead), (behind, rise_behind) = sides
    if not rise_ahead and not rise_behind:
        return "level"
    if rise_ahead + rise_behind == math.inf:
        return "bottom" if rise_ahead and rise_behind else "level" if box.bounds else "plateau"
    if not rise_ahead or not rise_behind:
        return "plateau"
    further = params + 2 * ahead * probe, params - 2 * behind * probe
    if box.bounds is not None and any((clip(place, box.bounds) != place).any() for place in further):
        return "bottom"
    # Twice as far, a parabola is four times as high, a corner twice, and a fourth power sixteen times.
    growth = (box.loss(further[0]) + box.loss(further[1]) - 2 * loss) / (rise_ahead + rise_behind)
    return "corner" if growth < 3 else "shallow" if growth > 8 else "bottom"


def _extend(box: BlackBox, params: Vector, step: Vector, loss: float, sizes: Vector) -> Check:
    """Lengthen a step that falls for as long as it keeps falling."""
    place, stride = clip(params + step, box.bounds), 1.0
    while stride > 1e-3 and np.abs(step / sizes).max() < HORIZON:
        further = clip(params + (1 + stride) * step, box.bounds)
        lower = box.loss(further)
        if lower < loss and np.isfinite(further).all():
            place, loss, step = further, lower, (1 + stride) * step
        else:
            stride /= 4
    return Check("lower", step, place, loss)
