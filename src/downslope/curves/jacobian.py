"""A curve's Jacobian by finite differences, with nudges fitted to how far each parameter moves the curve.

A share of the parameter's own size would not do: a peak at 1e9 may be 1 wide, and an offset may be 0.
"""

import math
from collections.abc import Callable

import numpy as np

from downslope.descent.bounds import Bounds, moved, room
from downslope.descent.point import Vector, inner

Values = Callable[[Vector], Vector]
CHANGE = 1e-5  # The share by which a nudge should move the curve: less is noisier, and more is less local.
BEND = 1e-3  # The largest second difference, as a share of the first, of a nudge that counts as short.


def jacobian(
    values: Values, params: Vector, bounds: Bounds, nudges: Vector | None = None
) -> tuple[Vector, Vector]:
    """A row for each parameter, which is 0 for a held one; and the nudges, which are found if not given."""
    level = values(params).copy()
    rows, found = np.zeros((len(params), len(level))), np.zeros(len(params))
    for at in np.flatnonzero(bounds.free).tolist():
        if nudges is None:
            rows[at], found[at] = _fitted_row(values, params, level, at, bounds)
        else:
            rows[at], _, found[at] = _differences(values, params, level, at, nudges[at], bounds)
    return rows, found


def _fitted_row(
    values: Values, params: Vector, level: Vector, at: int, bounds: Bounds
) -> tuple[Vector, float]:
    """Lengthen a nudge until it shows, and shorten it until the curve is straight over it.

    If shortening only bends it more, the bend is noise, as of 32-bit numbers, and longer nudges are tried.
    """
    wanted, least = CHANGE * _length(level), 8 * float(np.spacing(abs(params[at])))
    nudge, widest = CHANGE * abs(float(params[at])) or CHANGE, max(room(params, at, bounds)) / 2
    best, most, is_noisy = (math.inf, np.zeros(len(level)), nudge), widest, False
    for _ in range(12):
        row, second, nudge = _differences(values, params, level, at, min(nudge, most), bounds)
        change = _length(row) * nudge + _length(second)
        bend = _length(second) / change if change else 0.0
        is_better = change > 0 and bend < best[0]
        if is_better or (change > 0 and bend <= BEND):
            best = bend, row, nudge
        if is_noisy:
            if not is_better or bend <= BEND / 10:
                break
            nudge *= 10
        elif not is_better and BEND < best[0] < (0.3 if change else math.inf) and nudge < best[2]:
            is_noisy, most, nudge = True, widest, 10 * best[2]
        elif bend <= BEND or change < 1e-6 * wanted:
            if change >= wanted / 30 or nudge >= most / 2:
                break
            nudge *= min(wanted / change, 1e6) if change else 1e6
        elif nudge > 2 * least:
            nudge = most = max(nudge * (0.3 * BEND / bend if bend < 0.3 else 1e-3), least)
        else:
            break
    return best[1:]


def _differences(
    values: Values, params: Vector, level: Vector, at: int, nudge: float, bounds: Bounds
) -> tuple[Vector, Vector, float]:
    """The derivative, the second difference, and the nudge after rounding. One-sided beside a bound."""
    value, (below, above) = params[at], room(params, at, bounds)
    nudge = (value + nudge) - value

    def change(by: float) -> Vector:
        return values(moved(params, at, value + by, bounds)) - level

    if nudge <= min(below, above):
        up, down = change(nudge), change(-nudge)
        return (up - down) / (2 * nudge), up + down, nudge
    step = nudge if above > below else -nudge
    near, far = change(step), change(2 * step)
    return (4 * near - far) / (2 * step), far - 2 * near, nudge


def _length(vector: Vector) -> float:
    return math.sqrt(inner(vector, vector))
