"""Stochastic equilibration of the Hessian, from its products alone (Bradley and Murray, 2011).

Random probes estimate the norm of each row, and each parameter's unit is changed until all rows are alike.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from downslope.descent.bounds import Mask
from downslope.descent.finite_differences import HessianProduct
from downslope.descent.point import Vector, inner

PROBES = 3
ROUNDS = 10
# Row sizes from so few probes are rough, and rough units spoil a problem that needed none. So they are used
# only if the bulk of the rows, or the extremes, are this far apart, or if the parameters do not interact.
BULK_APART, EXTREMES_APART, SEPARATE_APART = 300, 1e6, 4


@dataclass(frozen=True)
class Scaling:
    """`units` is None if those given will do. `curvature` is the typical one, in the units that now hold.

    `moves` is a diagonal Newton step for the moving parameters, and `left` the fall that it predicts.
    """

    units: Vector | None
    curvature: float
    moves: Vector
    left: float


def equilibrate(
    product_in: Callable[[Vector | float], HessianProduct],
    units: Vector | float,
    slope: Vector,
    moving: Mask,
    random: np.random.Generator,
) -> Scaling:
    chosen = slice(None) if moving.all() else moving
    found = Scaling(None, 0.0, np.full(1, np.inf), math.inf if slope[chosen].any() else 0.0)
    for _ in range(ROUNDS):
        rows, separate = _row_sizes(product_in(units), moving, random)
        rows, slopes = rows[chosen], (slope * units)[chosen]
        if not (math.isfinite(rows.sum()) and rows.any()):
            break
        typical = float(np.median(_sample(rows[rows > 0])))
        # A parameter that has a slope, but whose probe changed nothing, needs a far larger unit.
        unseen = np.flatnonzero(rows == 0)
        rows[unseen] = np.where(slopes[unseen] == 0, typical, 1e-8 * typical)
        moves = slopes / rows
        found = Scaling(
            found.units,
            typical,
            moves * (units if isinstance(units, float) else units[chosen]),
            inner(slopes, moves) / 2,
        )
        ranked = np.sort(_sample(rows))
        bulk = ranked[-1 - len(ranked) // 20] / ranked[len(ranked) // 20]
        apart = SEPARATE_APART if separate else BULK_APART if found.units is None else BULK_APART / 10
        if bulk < apart and rows.max() < (EXTREMES_APART if found.units is None else 1e4) * rows.min():
            break
        units = units * np.ones(len(slope))
        units[chosen] *= np.sqrt(typical / rows)
        found = Scaling(units, typical, found.moves, found.left)
    return found


def _row_sizes(product: HessianProduct, moving: Mask, random: np.random.Generator) -> tuple[Vector, bool]:
    """Each row's size, and whether nearly all of it lies on the diagonal."""
    sent, received = np.zeros((2, len(moving)))
    agreed: Vector | float = 0.0
    for _ in range(PROBES):
        probe = random.random(len(moving))
        probe -= 0.5
        probe += np.copysign(0.25, probe)
        probe *= moving
        mapped = product(probe)
        agreed += _sample(probe) * _sample(mapped)
        sent += np.square(probe, out=probe)
        received += np.square(mapped, out=mapped)
    separate = np.mean(agreed**2 >= 0.99 * _sample(sent) * _sample(received)) > 0.95
    return np.sqrt(received / sent), bool(separate)


def _sample(values: Vector) -> Vector:
    """A share of a long vector. The stride shares no factor with blocks of 2 to 6 parameters."""
    return values[:: 1 + len(values) // 30_000 * 30]
