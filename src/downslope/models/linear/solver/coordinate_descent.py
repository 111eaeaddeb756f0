"""The bottom of a bowl with corners: a small dense curvature, plus the lasso's charge and the bounds.

Sweeps that settle one coefficient at a time find quickly which ones belong in a corner, but crawl when
columns are alike. So each round of sweeps is followed by exact steps on the face that it reached.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from downslope.descent.bounds import Bounds, Mask, clip
from downslope.descent.l1_box import TIE, L1Box
from downslope.descent.point import Point, Vector
from downslope.engines.engine import Engine
from downslope.models.jit.compiling import compiled
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.preconditioners.factors import inverse_root

# The share by which each bend is raised. It keeps steps short along columns that repeat each other, and slows
# them along any direction that is thinner still.
DAMPING = 1e-12
SWEEPS, PLAIN_SWEEPS = 12, 2  # In a round, compiled and not. They cost about as much as the exact steps do.
ROUNDS = 50
# A coefficient that moves its slope by under this share of its charge is set to zero. Such traces are left
# on the twins of columns in use, where no step would remove them.
TRACE = 1e-6
SETTLED = 1e-6  # The share of the gain that may be left to a further round.


def sweep(matrix: Any, added: Any, corners: Any, which: Any, sweeps: int, params: Any, slope: Any) -> None:
    """Move each position of `which` in turn to its own bottom, and keep `slope` true."""
    charge, low, high, tie = corners
    for _ in range(sweeps):
        for j in which:
            bend = matrix[j, j] + added[j]
            pull = params[j] * bend - slope[j]
            value = (pull - charge[j] if pull > 0 else pull + charge[j]) / bend
            if abs(pull) <= charge[j] * (1 + tie):
                value = 0.0
            value = min(max(value, low[j]), high[j])
            move = value - params[j]
            if move != 0:
                params[j] = value
                slope += move * matrix[j]
                slope[j] += move * added[j]


@dataclass(eq=False)
class QuadraticModel:
    """The curvature by some `entries` of the vector. It leaves out the ridge, so it serves a whole path."""

    entries: np.ndarray
    matrix: np.ndarray
    is_compiled: bool
    _factor: tuple[bytes, np.ndarray] | None = field(default=None, repr=False)

    @classmethod
    def measure(
        cls, objective: LinearObjective, engine: Engine, working: Mask, is_loose: Mask, params: Vector
    ) -> Self:
        """`working` marks free columns, and `is_loose` the entries that have no penalty and no bound."""
        space, is_entry = objective.space, np.ones(objective.size, bool)
        space.by_output(is_entry)[:] = working
        entries = is_entry.nonzero()[0]
        matrix = objective.curvature(params, None if working.all() else working, engine=engine)
        if space.outputs > 1:  # Nothing stops all classes moving alike in a loose column: it gets a bend.
            each = np.arange(len(matrix)).reshape(space.outputs, -1).T[is_loose[entries[: working.sum()]]]
            matrix[each[:, :, None], each[:, None]] += matrix.diagonal()[each].mean(axis=1)[:, None, None]
        return cls(entries, np.ascontiguousarray(matrix), space.design.compiled)

    def learn(self, before: Point, after: Point) -> None:
        """Mend the curvature by how the slope changed over a step (BFGS)."""
        step = (after.params - before.params)[self.entries]
        change = (after.slope - before.slope)[self.entries]
        expected = self.matrix @ step
        seen, foreseen = float(step @ change), float(step @ expected)
        if 0 < 1e-8 * foreseen < seen < np.inf:
            both = np.array([change / seen**0.5, expected / foreseen**0.5])
            self.matrix += both.T @ (both * [[1], [-1]])
            self._factor = None

    def bottom(
        self, smooth: Point, corners: L1Box, ridge: Vector, least: Vector, caution: float
    ) -> tuple[Vector, float]:
        """The lowest point, and how much lower it is.

        Each bend is first raised to `least`, or by `caution` times that if it is more.
        """
        at, target = self.entries, smooth.params.copy()
        ridge, least = ridge[at], least[at]
        bends = self.matrix.diagonal() + ridge
        damping = DAMPING * np.where(bends > 0, bends, bends.max(initial=0.0) or 1.0)
        added = ridge + damping + np.maximum(least - bends, caution * least)
        corners = corners if len(at) == len(target) else corners.part(at)
        found, gain = self._solve(target[at], smooth.slope[at], added, corners)
        is_trace = np.abs(found) * bends < TRACE * corners.charge
        target[at] = clip(np.where(is_trace, 0.0, found), corners.limits) if is_trace.any() else found
        return target, gain

    def _solve(self, start: Vector, slope: Vector, added: Vector, corners: L1Box) -> tuple[Vector, float]:
        run, sweeps = (compiled(sweep), SWEEPS) if self.is_compiled else (sweep, PLAIN_SWEEPS)
        sides = (corners.charge, corners.limits.low, corners.limits.high, TIE)
        has_corners = corners.present.any()
        best, gain, params, slope_now, is_held = start, 0.0, start.copy(), slope.copy(), corners.present
        for done in range(ROUNDS):
            is_leaving = is_held = corners.hold(params) if has_corners else is_held
            if is_held.any():
                is_leaving = is_held & (np.maximum(*corners.falls(params, slope_now)) > 0)
            if is_leaving.any():
                visited = corners.present if self.is_compiled else corners.present & (is_leaving | ~is_held)
                run(self.matrix, added, sides, visited.nonzero()[0], sweeps, params, slope_now)
                is_held = corners.hold(params)
            elif done:
                break
            self._slide(params, slope_now, added, corners, (~is_held).nonzero()[0])
            step = params - start
            bent = self.matrix @ step + added * step
            reached, slope_now = (
                corners.promise(start, slope, params) - 0.5 * float(step @ bent),
                slope + bent,
            )
            if reached > gain:
                best = params.copy()
            if not reached - gain > SETTLED * abs(reached):
                return best, max(reached, gain)
            gain = reached
        return best, gain

    def _slide(self, params: Vector, slope: Vector, added: Vector, corners: L1Box, free: np.ndarray) -> None:
        """Move `params` towards the bottom of their face; whatever meets a corner on the way stays there.

        In the units where the bowl is round, holding a position is a projection, so one factor serves all.
        """
        here, root, face = params[free], self._root(free, added[free]), corners.face(params, params)
        face = Bounds(face.low[free], face.high[free])
        aim = -(slope + corners.charge * np.sign(params))[free] @ root
        held, is_moving = np.empty(root.shape), np.ones(len(free), bool)
        for stopped in range(len(free)):
            step = root @ aim * is_moving
            wall = np.where(step > 0, face.high, face.low)
            room = np.where(step != 0, (wall - here) / step, np.inf)
            first = int(room.argmin())
            here = clip(here + min(room[first], 1.0) * step, face)
            if not room[first] < 1:
                break
            here[first], is_moving[first], across = wall[first], False, root[first]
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
