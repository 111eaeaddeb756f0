"""Standard errors under constraints, by elimination (Nocedal and Wright, 15.3).

Each equality is solved for one parameter. The others then have the errors of a problem with no constraints,
whose curvature includes that of the equalities, and the eliminated ones follow by the chain rule.
"""

from dataclasses import dataclass, replace

import numpy as np

from downslope.descent.blackbox.objective import BlackBox
from downslope.descent.bounds import Bounds, Mask, clip
from downslope.descent.point import Point, Vector
from downslope.descent.run import ConstraintRow
from downslope.descent.spread import Spread
from downslope.errors import InputError
from downslope.functions.constrained.feasibility import inside_bounds
from downslope.functions.constrained.lagrangian import Lagrangian
from downslope.functions.function import Function
from downslope.functions.shapes import read_start
from downslope.functions.uncertainty import find_spread
from downslope.words import listing

RANK = 1e-7  # A scaled row that adds less than this to the others repeats them.
NEWTON_STEPS = 30


def constrained_spread(
    lagrangian: Lagrangian, rows: list[ConstraintRow], params: Vector, converged: bool, kind: str | None
) -> Spread:
    """`params` are the free ones, and the result covers all."""
    function = lagrangian.constraints.function
    if broken := [row.name for row in rows if row.state == "broken"]:
        raise InputError(f"There are no standard errors, because the result breaks {listing(broken)}.")
    if binding := [row.name for row in rows if row.state == "binds" and row.low < row.high]:
        raise InputError(
            f"There are no standard errors, because the result lies on the edge of {listing(binding)}, where "
            "it can err only one way. Refit on resampled data to get them or, if the truth is known to lie "
            "on that edge, make it an equality."
        )
    if all(row.low < row.high for row in rows):
        return find_spread(function, lagrangian.box, params, converged, kind)
    with np.errstate(all="ignore"):
        return _Elimination.at(lagrangian, params).spread(converged, kind)


@dataclass(frozen=True, eq=False)
class _Elimination:
    """The `solved` parameters as functions of the others, around `params`."""

    lagrangian: Lagrangian
    params: Vector
    solved: Mask

    @classmethod
    def at(cls, lagrangian: Lagrangian, params: Vector) -> "_Elimination":
        from scipy.linalg import qr

        solved = np.zeros(len(params), bool)
        self = cls(lagrangian, params, solved)
        jacobian, inside = self._jacobian(params), inside_bounds(lagrangian.constraints, params)
        if len(params):
            triangle, order = qr(jacobian * inside, mode="r", pivoting=True)
            solved[order[: np.count_nonzero(np.abs(triangle.diagonal()) > RANK)]] = True
            if solved.sum() < np.linalg.matrix_rank(jacobian, tol=10 * RANK):
                raise InputError(
                    "There are no standard errors, because an equality ties only parameters at their bounds."
                )
        return self

    def spread(self, converged: bool, kind: str | None) -> Spread:
        function, box = self.lagrangian.constraints.function, self.lagrangian.box
        whole, solved = function.widen(self.params), function.widen(self.solved * 1.0, 0.0) > 0
        endless = np.full(len(self.params), np.inf)
        ends = (box.bounds.low, box.bounds.high) if box.bounds else (-endless, endless)
        bounds = Bounds(*(np.where(solved, whole, function.widen(end)) for end in ends))
        reduced = Function(self._answer, read_start(whole)[0], bounds, (), function.squares)
        kept = reduced.narrow(whole)
        reduced.first_loss(kept)
        residuals = reduced.residuals if function.squares else None
        own = BlackBox(reduced.loss, reduced.bounds, box.exact and self._exact, residuals, noise=box.noise)
        spread = find_spread(reduced, own, kept, converged, kind)

        jacobian, sizes = self._jacobian(self.params), self.lagrangian.scales.sizes
        ties = -np.linalg.lstsq(jacobian[:, self.solved], jacobian[:, ~self.solved])[0]
        others, root, loose = bounds.free, spread.root.copy(), spread.loose.copy()
        root[solved] = (ties * sizes[self.solved, None] / sizes[~self.solved]) @ root[others]
        loose[solved] = (np.abs(ties[:, loose[others]]) > RANK).any(axis=1)
        return replace(spread, root=root, loose=loose, held=spread.held & ~solved)

    @property
    def _equalities(self) -> Mask:
        return self.lagrangian.constraints.low == self.lagrangian.constraints.high

    def _jacobian(self, params: Vector) -> Vector:
        """Of the equalities, free of units."""
        constraints, scales, rows = self.lagrangian.constraints, self.lagrangian.scales, self._equalities
        return constraints.jacobian(params, rows, scales.sizes) * scales.sizes / scales.rows[rows, None]

    def _completed(self, kept: Vector) -> Vector:
        """All the free parameters, by Newton's method. Raises if the equalities have no solution."""
        constraints, scales = self.lagrangian.constraints, self.lagrangian.scales
        params, worst, inverse = self.params.copy(), np.inf, None
        params[~self.solved] = kept
        for _ in range(NEWTON_STEPS):
            breaches = (constraints.excess(constraints.values(params)) / scales.rows)[self._equalities]
            before, worst = worst, np.abs(breaches).max()
            if not worst or before / 2 < worst < 1e-12:
                return params
            if inverse is None or worst > max(1e-12, 0.01 * before):
                inverse = np.linalg.pinv(self._jacobian(params)[:, self.solved])
            params[self.solved] -= scales.sizes[self.solved] * (inverse @ breaches)
            params = clip(params, self.lagrangian.box.bounds)
        raise ArithmeticError("The equalities cannot be met here.")

    def _answer(self, whole: Vector) -> Vector | float:
        box, kept = self.lagrangian.box, self.lagrangian.constraints.function.narrow(whole)[~self.solved]
        return (box.residuals or box.loss)(self._completed(kept))

    def _exact(self, kept: Vector) -> Point:
        """The slope along the equalities."""
        try:
            point, sizes = self.lagrangian.evaluate(self._completed(kept)), self.lagrangian.scales.sizes
            jacobian, slope = self._jacobian(point.params), point.slope * sizes
            prices = np.linalg.lstsq(jacobian[:, self.solved].T, slope[self.solved])[0]
        except (ArithmeticError, np.linalg.LinAlgError):
            return Point(kept, np.nan, kept * np.nan)
        return Point(kept, point.loss, ((slope - prices @ jacobian) / sizes)[~self.solved])
