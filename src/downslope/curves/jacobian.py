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
    wanted, least = CHANGE * _length(level), 8 * float(np.spacing(abs(params[at])))
    nudge, most = CHANGE * abs(float(params[at])) or CHANGE, max(room(params, at, bounds)) / 2
    best = np.zeros(len(level)), nudge
    for _ in range(12):
        row, second, nudge = _differences(values, params, level, at, min(nudge, most), bounds)
        change, bend = _length(row) * nudge, _length(second)
        if not bend <= BEND * change + 1e-9 * wanted:
            shorter = max(0.3 * BEND * change / bend, 1e-3) if math.isfinite(bend) else 1e-3
            if math.isfinite(change) and not best[0].any():
                best = row, nudge
            if nudge <= 2 * least:
                break
            nudge = most = max(nudge * shorter, least)
            continue
        best = row, nudge
        if change >= wanted / 30 or nudge >= most / 2:
            break
        nudge *= min(wanted / change, 1e6) if change else 1e6
    return best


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
