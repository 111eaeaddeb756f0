"""A gradient check: a claimed slope against central differences, in a few calls however many parameters."""

import math
from dataclasses import dataclass

import numpy as np

from downslope.descent.blackbox.objective import BlackBox
from downslope.descent.bounds import clip
from downslope.descent.finite_differences import central
from downslope.descent.point import Point, Vector, inner

TOLERANCE = 1e-3  # The share by which a slope may differ from a nudge's. Less would blame rounded constants.
ONE_BY_ONE = 16  # Up to this many parameters are checked singly; more are checked together, then halved.
NUDGES = (1e-6, 1e-4, 1e-8, 1e-2, 1e-10, 1.0, 1e3, 1e6)  # Of a parameter's size, in the order tried.


@dataclass(frozen=True)
class Mismatch:
    """The positions whose slope is wrong, and the two slopes of the first."""

    positions: list[int]
    claimed: float
    measured: float


def nearby(box: BlackBox, start: Vector, like: Vector | None = None) -> Vector:
    """A place near the start. At the start itself, zeros and ones hide many mistakes, and corners fake some.

    The move is a small share of each parameter, or of its value in `like` if that is larger or zero.
    """
    like = start if like is None else like
    move = _uneven(len(start)) * np.maximum(np.where(like == 0, 1.0, np.abs(like)), np.abs(start))
    if box.bounds is not None:
        low, high = box.bounds.low, box.bounds.high
        move = np.minimum(np.abs(move), high - low) * np.where(high - start >= start - low, 1, -1)
    for share in (1e-2, 1e-5, 1e-8, 1e-11):
        place = clip(start + share * move, box.bounds)
        if math.isfinite(box.loss(place)):
            return place
    return start


def agree(claimed: Point, nudged: Point) -> bool:
    """Whether two slopes are the same. A slope of zero proves nothing, as a lost one is zero too."""
    pairs = zip(claimed.slope.tolist(), nudged.slope.tolist(), strict=True)
    return all(abs(one - other) < 1e-5 * abs(other) for one, other in pairs)


def same_loss(box: BlackBox, point: Point) -> bool:
    """Whether a traced function gave its true value. One that writes through a view does not."""
    loss = box.loss(point.params)
    if not math.isfinite(loss):
        return not math.isfinite(point.loss)
    blur = 1e-9 * abs(loss) + 1e-12 * inner(np.abs(point.slope), np.abs(point.params)) + 10 * box.noise
    return abs(point.loss - loss) <= blur


def find_mismatch(box: BlackBox, point: Point, is_coarse: bool = False) -> Mismatch | None:
    """If the arithmetic `is_coarse`, only the long nudges would agree, and those are not local."""
    nudges = tuple(each for each in NUDGES if each < 1 or not is_coarse)
    size = len(point.params)
    sizes = np.where(point.params == 0, 1.0, np.abs(point.params))
    if box.bounds is not None:
        sizes *= (box.bounds.low < point.params) & (point.params < box.bounds.high)
    suspects = range(size)
    if size > ONE_BY_ONE:
        # Moving every parameter uphill keeps one wrong slope from hiding in a sum that cancels.
        move = sizes * np.abs(_uneven(size)) * np.where(point.slope < 0, -1, 1)
        if _measured(box, point, move, TOLERANCE / size, nudges) is None:
            return None
        while len(suspects) > ONE_BY_ONE:
            middle, part = len(suspects) // 2, np.zeros(size)
            part[suspects.start : suspects[middle]] = move[suspects.start : suspects[middle]]
            wrong = _measured(box, point, part, TOLERANCE / middle, nudges) is not None
            suspects = suspects[:middle] if wrong else suspects[middle:]
    found = {}
    for at in suspects:
        move = np.zeros(size)
        move[at] = sizes[at]
        if (measured := _measured(box, point, move, TOLERANCE, nudges)) is not None:
            found[at] = measured / sizes[at]
    first = next(iter(found), None)
    return None if first is None else Mismatch(list(found), float(point.slope[first]), float(found[first]))


def _measured(
    box: BlackBox, point: Point, move: Vector, tolerance: float, nudges: tuple[float, ...]
) -> float | None:
    """The slope along `move`, if two nudges agree on it and none agrees with the claim."""
    claimed, trusted = inner(point.slope, move), None
    seen: list[float] = []
    for nudge in nudges:
        ahead, behind = point.params + nudge * move, point.params - nudge * move
        if box.bounds is not None and any((clip(each, box.bounds) != each).any() for each in (ahead, behind)):
            continue
        measured = central(box.loss, point.params, nudge * move)[0] / nudge
        if abs(measured - claimed) <= max(tolerance, 1e-7) * abs(claimed) < math.inf and (
            claimed or nudge >= 1e-2
        ):
            return None
        # A claim that is too small to show in the loss is not contradicted by a loss that does not move.
        if max(abs(measured), abs(claimed)) * nudge > 1e4 * box.resolution(point.loss) and (
            measured or nudge >= 1e-2
        ):
            gap = abs(measured - claimed) if math.isfinite(claimed) else abs(measured)
            if trusted is None and any(abs(measured - other) <= 0.01 * gap for other in seen):
                trusted = measured
            seen.append(measured)
        if trusted is not None and nudge <= 1e-8:
            break
    return trusted


def _uneven(size: int) -> Vector:
    """Numbers of either sign, between a half and one in size, with no pattern that a function might share."""
    spread = np.arange(1, size + 1) * 0.6180339887498949
    spread -= np.floor(spread) + 0.5
    return spread + np.copysign(0.5, spread)
