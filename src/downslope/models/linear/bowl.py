"""The bottom of a bowl with corners: a small dense curvature, plus the lasso's charge and the bounds.

Sweeps that settle one coefficient at a time find quickly which ones belong in a corner, but crawl when columns
are alike. So each round of sweeps is followed by exact steps on the face that it reached.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from downslope.descent.corners import Corners
from downslope.descent.limits import clip
from downslope.descent.point import Vector
from downslope.models.compiling import compiled
from downslope.models.linear.curvature import inverse_root

# The share by which each bend is raised. It keeps steps short along columns that repeat each other, and slows
# them along any direction that is thinner still.
DAMPING = 1e-12
SWEEPS, PLAIN_SWEEPS = 30, 2  # In a round, compiled and not. They cost about as much as the exact steps do.
ROUNDS = 50
SETTLED = 1e-6  # The share of the gain that may be left to a further round.


def sweep(matrix: Any, added: Any, corners: Any, which: Any, sweeps: int, params: Any, slope: Any) -> None:
    """Move each position of `which` in turn to its own bottom, and keep `slope` true."""
    charge, low, high = corners
    for _ in range(sweeps):
        for j in which:
            bend = matrix[j, j] + added[j]
            pull = params[j] * bend - slope[j]
            value = (pull - charge[j] if pull > 0 else pull + charge[j]) / bend
            if abs(pull) <= charge[j] * (1 + 1e-10):
                value = 0.0
            value = min(max(value, low[j]), high[j])
            move = value - params[j]
            if move != 0:
                params[j] = value
                slope += move * matrix[j]
                slope[j] += move * added[j]


@dataclass(eq=False)
class Bowl:
    """`matrix` is the curvature without the ridge, so that one bowl serves a whole path of penalties."""

    matrix: np.ndarray
    is_compiled: bool
    _factor: tuple[bytes, np.ndarray] | None = field(default=None, repr=False)

    def learn(self, step: Vector, change: Vector) -> None:
        """Mend the curvature by how the slope changed over a step (BFGS)."""
        expected = self.matrix @ step
        seen, foreseen = float(step @ change), float(step @ expected)
        if 0 < 1e-8 * foreseen < seen < np.inf:
            both = np.array([change / seen**0.5, expected / foreseen**0.5])
            self.matrix += both.T @ (both * [[1], [-1]])
            self._factor = None

    def bottom(self, start: Vector, slope: Vector, ridge: Vector, corners: Corners) -> tuple[Vector, float]:
        """The lowest point and how much lower it is, given the smooth `slope` at `start`."""
        bends = self.matrix.diagonal() + ridge
        added = ridge + DAMPING * np.where(bends > 0, bends, bends.max(initial=0.0) or 1.0)
        run, sweeps = (compiled(sweep), SWEEPS) if self.is_compiled else (sweep, PLAIN_SWEEPS)
        sides, which = (corners.charge, corners.limits.low, corners.limits.high), corners.present
        best, gain, params, tilt = start, 0.0, start.copy(), slope.copy()
        steepest = corners.steepest(params, tilt)
        for _ in range(ROUNDS):
            if (leaving := corners.hold(params) & (steepest != 0)).any():
                visited = which if self.is_compiled else which & (leaving | ~corners.hold(params))
                run(self.matrix, added, sides, np.flatnonzero(visited), sweeps, params, tilt)
            params = self._slide(params, tilt, added, corners)
            step = params - start
            bent = self.matrix @ step + added * step
            reached, tilt = corners.promise(start, slope, params) - 0.5 * float(step @ bent), slope + bent
            if not reached > gain:
                break
            best, gain, is_settled = params.copy(), reached, reached - gain < SETTLED * reached
            steepest = corners.steepest(params, tilt)
            if is_settled or not steepest[corners.hold(params)].any():
                break
        return best, gain

    def _slide(self, params: Vector, slope: Vector, added: Vector, corners: Corners) -> Vector:
        """Go for the bottom of the face; whatever meets a corner on the way stays there.

        In the units where the bowl is round, holding a position is a projection, so one factor serves them all.
        """
        free = np.flatnonzero(~corners.hold(params))
        if not len(free):
            return params
        corners, here, root = corners.part(free), params[free], self._root(free, added[free])
        face, aim = corners.face(here, here), -(slope[free] + corners.charge * np.sign(here)) @ root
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
        return params

    def _root(self, free: np.ndarray, added: Vector) -> np.ndarray:
        key = free.tobytes() + added.tobytes()
        if self._factor is None or self._factor[0] != key:
            matrix = self.matrix.take(free, axis=0).take(free, axis=1)
            matrix.flat[:: len(free) + 1] += added
            self._factor = key, inverse_root(matrix)
        return self._factor[1]
