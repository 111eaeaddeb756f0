"""The covariance at a minimum, `dispersion * inverse(hessian / 2)`, where half the Hessian may be JᵀJ.

The formula takes the loss for a quadratic over a few standard errors. So each parameter is moved that far,
and there are no errors if the loss jumps on the way, or if it does not curve as measured at any scale.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from downslope.descent.bounds import Bounds, Mask, movable, moved, room
from downslope.descent.curvature import scaled_eigen
from downslope.descent.finite_differences import Loss
from downslope.descent.point import Point, Vector, inner
from downslope.descent.spread import Spread

FLAT = 1e-9  # A singular value under this, of a Jacobian with unit columns, is the error of its differences.
PRESSED = 3.0  # Standard errors. A parameter whose free bottom lies further past its bound counts as known.
MISFIT = 0.2  # The share of the quadratic's rise by which the loss may differ from it.
JUMP = 0.2  # Of the dispersion. A smaller jump moves an interval's end by too little to matter.
IDLE = 100.0  # A parameter whose error is this many times its size is probed only as far as that size.
HALVINGS = 24  # Of the move, in the search for a jump.


@dataclass(frozen=True, eq=False)
class Bowl:
    """The quadratic that was measured around `here`, and how the function differs from it.

    `curvatures` is the diagonal of half the Hessian. `inverse(moving)` gives a root of that half's inverse
    among some parameters, and those that it leaves loose. `departure(at, place)` is what the quadratic misses
    at a place that differs in one parameter, and `worth` turns that into the loss's units.
    """

    here: Point
    bounds: Bounds | None
    curvatures: Vector
    inverse: Callable[[Mask], tuple[Vector, Mask]]
    departure: Callable[[int, Vector], Vector]
    worth: Callable[[Vector], float]

    @classmethod
    def of_jacobian(
        cls,
        values: Callable[[Vector], Vector],
        rows: Vector,
        here: Point,
        bounds: Bounds | None,
        flat: float = FLAT,
    ) -> "Bowl":
        """`rows` holds the derivative of `values`, the residuals or the curve, by each parameter."""
        level = values(here.params).copy()

        def departure(at: int, place: Vector) -> Vector:
            return values(place) - level - (place[at] - here.params[at]) * rows[at]

        curvatures, inverse = np.vecdot(rows, rows), partial(inverse_root, rows, flat=flat)
        return cls(here, bounds, curvatures, inverse, departure, lambda missed: inner(missed, missed))

    @classmethod
    def of_hessian(
        cls, loss: Loss, hessian: Vector, here: Point, bounds: Bounds | None, flat: float
    ) -> "Bowl":
        def inverse(moving: Mask) -> tuple[Vector, Mask]:
            curvatures, axes, units = scaled_eigen(hessian[moving][:, moving] / 2)
            return _root(np.sqrt(np.maximum(curvatures, 0.0)), axes, units, moving, flat)

        def departure(at: int, place: Vector) -> Vector:
            move = place[at] - here.params[at]
            return np.array([loss(place) - here.loss - move * (here.slope[at] + hessian[at, at] * move / 2)])

        return cls(here, bounds, hessian.diagonal() / 2, inverse, departure, lambda missed: abs(missed[0]))

    def spread(self, dispersion: float, freedom: float, sizes: Vector | None = None) -> Spread:
        """`dispersion` is the loss's rise at one standard error. `sizes` are the parameters' own scales."""
        params = self.here.params
        sizes = np.where(params == 0, 1.0, np.abs(params)) if sizes is None else sizes
        free = np.ones(len(params), dtype=bool) if self.bounds is None else self.bounds.free
        moving, rough = movable(self.here, self.bounds), np.zeros(len(params), dtype=bool)
        root, loose = np.zeros((len(params), 1)), rough.copy()
        if moving.any():
            root, loose = self._with_released(moving, free & ~moving, dispersion)
            # The errors of an exact fit are smaller than the parameters' last digits, so probe further out.
            rise = max(dispersion, 1e-20 * float(self.curvatures[moving] @ params[moving] ** 2))
            for at in np.flatnonzero(moving & (rise > 0)).tolist():
                rough[at] = self._is_rough(at, rise, float(sizes[at]))
        root = np.where(free, np.nan, 0.0)[:, None] if rough.any() else root * math.sqrt(dispersion)
        return Spread(root, ~free, free & ~moving, loose & ~rough.any(), rough, dispersion, freedom)

    def _with_released(self, moving: Mask, pressed: Mask, dispersion: float) -> tuple[Vector, Mask]:
        """A parameter that merely touches its bound may truly lie inside, which widens the others' errors."""
        root, loose = self.inverse(moving)
        slope = self.here.slope / 2
        released = pressed & (slope**2 < PRESSED**2 * dispersion * self.curvatures)
        while released.any():
            wider, looser = self.inverse(moving | released)
            beyond = wider @ (wider.T @ np.where(released, slope, 0.0))
            is_near = ~looser & (beyond**2 < PRESSED**2 * dispersion * np.vecdot(wider, wider))
            if is_near[released].all():
                return wider, loose | (looser & moving)
            released &= is_near
        return root, loose

    def _is_rough(self, at: int, rise: float, size: float) -> bool:
        """Whether the loss jumps within two errors, or leaves the quadratic however short the move."""
        curvature = abs(float(self.curvatures[at]))
        error = math.sqrt(rise / curvature) if curvature > 0 else math.inf
        is_idle = error > IDLE * size
        reach = size if is_idle else 2 * error
        far = [(move, self._missed(at, move)) for move in self._moves(at, reach)]
        if all(self.worth(missed) <= MISFIT * curvature * move**2 / 4 for move, missed in far):
            return False
        if any(self._jumps(at, move, missed, JUMP * rise) for move, missed in far):
            return True
        was_fit = False
        for share in np.geomspace(0.15, 1.5e-6, 6).tolist():
            # Measured across a corner, the curvature is right at one scale. So two in a row must agree.
            is_fit = all(
                self.worth(self._missed(at, move)) <= MISFIT * curvature * move**2
                for move in self._moves(at, share * reach)
            )
            if is_fit and (was_fit or share * reach > 0.1 * error):
                return False
            was_fit = is_fit
        # With no curvature to speak of, it is loose; unless walls rise on both sides, as around a median.
        return not is_idle or all(self.worth(missed) > rise for _, missed in far)

    def _jumps(self, at: int, move: float, missed: Vector, least: float) -> bool:
        """Bisect towards the larger change. That of a continuous function shrinks away."""
        ends, changes = [(0.0, np.zeros_like(missed)), (move, missed)], [self.worth(missed)]
        for _ in range(HALVINGS):
            if not least < changes[-1] < math.inf:
                return False
            middle = (ends[0][0] + ends[1][0]) / 2
            there = self._missed(at, middle)
            near, far = (self.worth(there - end) for _, end in ends)
            ends[1 if near > far else 0] = middle, there
            changes.append(max(near, far))
        return changes[-1] > max(least, changes[-8] / 4)

    def _moves(self, at: int, length: float) -> list[float]:
        """Down and up. A bound cuts a move short, and one with hardly any room is left out."""
        below, above = (min(length, each) for each in room(self.here.params, at, self.bounds))
        return [move for move in (-below, above) if abs(move) > 0.1 * max(below, above)]

    def _missed(self, at: int, move: float) -> Vector:
        params = self.here.params
        return self.departure(at, moved(params, at, params[at] + move, self.bounds))


def inverse_root(rows: Vector, moving: Mask, flat: float = FLAT) -> tuple[Vector, Mask]:
    """A root of `inverse(rows @ rows.T)` among the `moving` parameters, and those that it leaves loose."""
    units = np.abs(rows[moving]).max(axis=1)
    units[units == 0] = 1.0
    triangle = np.linalg.qr(rows[moving].T / units, mode="r")
    _, singular, axes = np.linalg.svd(triangle)
    return _root(np.pad(singular, (0, len(axes) - len(singular))), axes.T, units, moving, flat)


def _root(singular: Vector, axes: Vector, units: Vector, moving: Mask, flat: float) -> tuple[Vector, Mask]:
    root, loose = np.zeros((len(moving), len(singular))), np.zeros(len(moving), dtype=bool)
    firm = singular > flat * singular.max()
    root[moving, : firm.sum()] = axes[:, firm] / singular[firm] / units[:, None]
    loose[moving] = (np.abs(axes[:, ~firm]) > 1e-4).any(axis=1)
    return root, loose
