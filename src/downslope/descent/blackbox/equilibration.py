"""A unit for each of many parameters, from a few random probes of the curvature.

The probes measure the size of each row of the curvature matrix, and the units are changed until all rows are
alike (Bradley and Murray, 2011).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from downslope.descent.bounds import Mask
from downslope.descent.curvature import Bend
from downslope.descent.point import Vector, inner

PROBES = 3
ROUNDS = 10
# Row sizes from so few probes are rough, and rough units spoil a problem that needed none. So they are used
# only if the bulk of the rows, or the extremes, are this far apart, or if the parameters do not interact.
BULK_APART, EXTREMES_APART, SEPARATE_APART = 300, 1e6, 4


@dataclass(frozen=True)
class Units:
    """`units` is None if those given will do. `curvature` is the typical one, in the units that now hold.

    `moves` is how far each moving parameter would go to its own bottom, and `left` the fall that would bring.
    """

    units: Vector | None
    curvature: float
    moves: Vector
    left: float


def measure_units(
    bend_in: Callable[[Vector | float], Bend],
    units: Vector | float,
    slope: Vector,
    moving: Mask,
    random: np.random.Generator,
) -> Units:
    chosen = slice(None) if moving.all() else moving
    found = Units(None, 0.0, np.full(1, np.inf), math.inf if slope[chosen].any() else 0.0)
    for _ in range(ROUNDS):
        rows, separate = _row_sizes(bend_in(units), moving, random)
        rows, pulls = rows[chosen], (slope * units)[chosen]
        if not (math.isfinite(rows.sum()) and rows.any()):
            break
        typical = float(np.median(_sample(rows[rows > 0])))
        # A parameter that has a slope, but whose probe changed nothing, needs a far larger unit.
        unseen = np.flatnonzero(rows == 0)
        rows[unseen] = np.where(pulls[unseen] == 0, typical, 1e-8 * typical)
        moves = pulls / rows
        found = Units(
            found.units,
            typical,
            moves * (units if isinstance(units, float) else units[chosen]),
            inner(pulls, moves) / 2,
        )
        ranked = np.sort(_sample(rows))
        bulk = ranked[-1 - len(ranked) // 20] / ranked[len(ranked) // 20]
        apart = SEPARATE_APART if separate else BULK_APART if found.units is None else BULK_APART / 10
        if bulk < apart and rows.max() < (EXTREMES_APART if found.units is None else 1e4) * rows.min():
            break
        units = units * np.ones(len(slope))
        units[chosen] *= np.sqrt(typical / rows)
        found = Units(units, typical, found.moves, found.left)
    return found


def _row_sizes(bend: Bend, moving: Mask, random: np.random.Generator) -> tuple[Vector, bool]:
    """Each row's size, and whether nearly all of it lies on the diagonal."""
    sent, felt = np.zeros((2, len(moving)))
    agreed: Vector | float = 0.0
    for _ in range(PROBES):
        probe = random.random(len(moving))
        probe -= 0.5
        probe += np.copysign(0.25, probe)
        probe *= moving
        bent = bend(probe)
        agreed += _sample(probe) * _sample(bent)
        sent += np.square(probe, out=probe)
        felt += np.square(bent, out=bent)
    separate = np.mean(agreed**2 >= 0.99 * _sample(sent) * _sample(felt)) > 0.95
    return np.sqrt(felt / sent), bool(separate)


def _sample(values: Vector) -> Vector:
    """A share of a long vector. The stride shares no factor with blocks of 2 to 6 parameters."""
    return values[:: 1 + len(values) // 30_000 * 30]
