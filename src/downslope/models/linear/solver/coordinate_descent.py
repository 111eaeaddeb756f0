"""Coordinate descent (Friedman, Hastie and Tibshirani, 2010) on a quadratic with an L1 penalty and bounds.

Its sweeps find quickly which coefficients rest at zero or on a bound, but crawl when columns are alike. So
each round of sweeps is followed by exact Newton steps on the others, as in an active-set method.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from downslope.descent.bounds import Bounds, clip
from downslope.descent.l1_box import TIE, L1Box
from downslope.descent.point import Point, Vector
from downslope.descent.quasi_newton import bfgs_update
from downslope.models.jit.compiling import compiled
from downslope.models.linear.preconditioners.factors import inverse_root

# The share by which the diagonal is raised. It keeps steps short along columns that repeat each other, and
# slows them along any direction that is thinner still.
DAMPING = 1e-12
SWEEPS, PLAIN_SWEEPS = 12, 2  # In a round, compiled and not. They cost about as much as the exact steps do.
ROUNDS = 50
# A coefficient that moves its slope by under this share of its L1 weight is set to zero. Such traces are left
# on the twins of columns in use, where no step would remove them.
TRACE = 1e-6
SETTLED = 1e-6  # The share of the gain that may be left to a further round.


def sweep(matrix: Any, added: Any, l1_box: Any, which: Any, sweeps: int, params: Any, slope: Any) -> None:
    """Move each position of `which` in turn to its own bottom, and keep `slope` true."""
    l1_weight, low, high, tie = l1_box
    for _ in range(sweeps):
        for j in which:
            curvature = matrix[j, j] + added[j]
            unshrunk = params[j] * curvature - slope[j]
            value = (unshrunk - l1_weight[j] if unshrunk > 0 else unshrunk + l1_weight[j]) / curvature
            if abs(unshrunk) <= l1_weight[j] * (1 + tie):
                value = 0.0
            value = min(max(value, low[j]), high[j])
            move = value - params[j]
            if move != 0:
                params[j] = value
                slope += move * matrix[j]
                slope[j] += move * added[j]


@dataclass(eq=False)
class QuadraticModel:
    """The Hessian by some `entries` of the vector, without the ridge."""

    entries: np.ndarray
    matrix: np.ndarray
    is_compiled: bool
    _factor: tuple[bytes, np.ndarray] | None = field(default=None, repr=False)

    def learn(self, before: Point, after: Point) -> None:
        """Mend the curvature by how the slope changed over a step (BFGS)."""
        step = (after.params - before.params)[self.entries]
        change = (after.slope - before.slope)[self.entries]
        if bfgs_update(self.matrix, step, change, least=1e-8):
            self._factor = None

    def minimise(
        self, smooth: Point, l1_box: L1Box, ridge: Vector, least: Vector, damping_factor: float
    ) -> tuple[Vector, float]:
        """The lowest point, and how much lower it is.

        The diagonal is first raised to `least`, or by `damping_factor` times that if it is more.
        """
        at, target = self.entries, smooth.params.copy()
        ridge, least = ridge[at], least[at]
        curvatures = self.matrix.diagonal() + ridge
        damping = DAMPING * np.where(curvatures > 0, curvatures, curvatures.max(initial=0.0) or 1.0)
        added = ridge + damping + np.maximum(least - curvatures, damping_factor * least)
        l1_box = l1_box if len(at) == len(target) else l1_box.part(at)
        found, gain = self._solve(target[at], smooth.slope[at], added, l1_box)
        is_trace = np.abs(found) * curvatures < TRACE * l1_box.l1_weight
        target[at] = clip(np.where(is_trace, 0.0, found), l1_box.bounds) if is_trace.any() else found
        return target, gain

    def _solve(self, start: Vector, slope: Vector, added: Vector, l1_box: L1Box) -> tuple[Vector, float]:
        run, sweeps = (compiled(sweep), SWEEPS) if self.is_compiled else (sweep, PLAIN_SWEEPS)
        sides = (l1_box.l1_weight, l1_box.bounds.low, l1_box.bounds.high, TIE)
        is_constrained = l1_box.is_nonsmooth.any()
        best, gain, params, slope_now, is_active = start, 0.0, start.copy(), slope.copy(), l1_box.is_nonsmooth
        for done in range(ROUNDS):
            is_leaving = is_active = l1_box.active(params) if is_constrained else is_active
            if is_active.any():
                is_leaving = is_active & (np.maximum(*l1_box.descent_rates(params, slope_now)) > 0)
            if is_leaving.any():
                visited = (
                    l1_box.is_nonsmooth
                    if self.is_compiled
                    else l1_box.is_nonsmooth & (is_leaving | ~is_active)
                )
                run(self.matrix, added, sides, visited.nonzero()[0], sweeps, params, slope_now)
                is_active = l1_box.active(params)
            elif done:
                break
            self._subspace_step(params, slope_now, added, l1_box, (~is_active).nonzero()[0])
            step = params - start
            curved = self.matrix @ step + added * step
            reached, slope_now = (
                l1_box.linear_decrease(start, slope, params) - 0.5 * float(step @ curved),
                slope + curved,
            )
            if reached > gain:
                best = params.copy()
            if not reached - gain > SETTLED * abs(reached):
                return best, max(reached, gain)
            gain = reached
        return best, gain

    def _subspace_step(
        self, params: Vector, slope: Vector, added: Vector, l1_box: L1Box, free: np.ndarray
    ) -> None:
        """Move `params` to the bottom within their orthant; whatever meets its edge on the way stays there.

        Where the Hessian is the identity, holding a position is a projection, so one factor serves all.
        """
        here, root, orthant = params[free], self._root(free, added[free]), l1_box.orthant(params, params)
        orthant = Bounds(orthant.low[free], orthant.high[free])
        aim = -(slope + l1_box.l1_weight * np.sign(params))[free] @ root
        held, is_moving = np.empty(root.shape), np.ones(len(free), bool)
        for stopped in range(len(free)):
            step = root @ aim * is_moving
            limit = np.where(step > 0, orthant.high, orthant.low)
            room = np.where(step != 0, (limit - here) / step, np.inf)
            first = int(room.argmin())
            here = clip(here + min(room[first], 1.0) * step, orthant)
            if not room[first] < 1:
                break
            here[first], is_moving[first], across = limit[first], False, root[first]
            for _ in range(2):  # Once leaves it askew when columns nearly repeat.
                across = across - held[:stopped] @ across @ held[:stopped]
            held[stopped] = across = across / np.sqrt(across @ across)
            aim = (1 - room[first]) * (aim - (aim @ across) * across)
        params[free] = here

    def _root(self, free: np.ndarray, added: Vector) -> np.ndarray:
        key = free.tobytes() + added.tobytes()
        if self._factor is None or self._factor[0] != key:
            matrix = self.matrix.take(free, axis=0).take(free, axis=1)
            matrix.flat[:: len(free) + 1] += added
            self._factor = key, inverse_root(matrix, self.is_compiled)
        return self._factor[1]
