"""Slopes, and each parameter's size, from the loss alone."""

import math

import numpy as np

from downslope.descent.blackbox.objective import Terrain
from downslope.descent.point import Point, Vector


class Nudger:
    """Slopes by central differences. Each parameter keeps a nudge that suits its own scale.

    A good nudge bends the loss by far more than its noise, and far less than its size.
    """

    def __init__(self, terrain: Terrain, start: Vector) -> None:
        self.terrain = terrain
        sizes = np.abs(start)
        self.nudges = 1e-5 * np.where(sizes < 1e-140, 1.0, sizes)  # A nudge's square must not underflow.
        self.curvatures = np.zeros(len(start))
        self._least_size: float | None = None
        self._last: Point | None = None

    def __call__(self, params: Vector, loss: float | None = None) -> Point:
        if self._last is not None and self._last.params is params and loss == self._last.loss:
            return self._last
        loss = self.terrain.loss(params) if loss is None else loss
        if not math.isfinite(loss):
            return Point(params, loss, np.full(len(params), np.nan))
        if self._least_size is None:
            self._least_size = 1e-6 * abs(loss)
        # A loss near zero is still made of larger numbers, whose round-off it keeps.
        energy = float(np.abs(self.curvatures).dot(params * params))
        size = max(abs(loss), min(self._least_size, 1e-10 * energy or math.inf))
        target = (self.terrain.doubt(size) ** (2 / 3)) * size ** (1 / 3)
        slope = [self._along(params, loss, at, target, size) for at in range(len(params))]
        self._last = Point(params, loss, np.array(slope))
        return self._last

    def _along(self, params: Vector, loss: float, at: int, target: float, size: float) -> float:
        value = float(params[at])
        shortest, longest = (
            1e-13 * abs(value),
            min(1e13 * (abs(value) + 1), max(self.terrain.room(params, at)) / 2),
        )
        nudge, slope, leap = min(max(float(self.nudges[at]), shortest), longest), math.nan, 100.0
        too_short, too_long = 0.0, math.inf
        for _ in range(12):
            new_slope, curvature = self._differences(params, loss, at, nudge)
            bend, change = abs(curvature) * nudge * nudge, abs(new_slope) * nudge
            if math.isfinite(bend):
                slope, self.curvatures[at], self.nudges[at] = new_slope, curvature, nudge
            if not bend <= 1e3 * target and (target or not math.isfinite(bend)):
                too_long = nudge
                nudge *= math.sqrt(target / bend) if math.isfinite(bend) else 1e-2
            elif bend <= 1e-2 * target and change <= 1e-2 * math.sqrt(target * size):
                too_short = nudge
                nudge *= min(leap, math.sqrt(target * size) / change) if change else leap
                leap *= 1 if change else 100
            else:
                break
            if not too_short < nudge < too_long:
                nudge = math.sqrt(too_short * too_long)
            nudge = min(max(nudge, shortest), longest)
            if too_long < 10 * too_short or nudge in (too_short, too_long) or not nudge > 0:
                break
        return slope

    def _differences(self, params: Vector, loss: float, at: int, nudge: float) -> tuple[float, float]:
        """The slope and curvature of the parabola through three losses; one-sided by a bound or an edge."""
        value, (below, above) = float(params[at]), self.terrain.room(params, at)
        nudge = (value + nudge) - value
        if not nudge * nudge > 0:
            return math.nan, math.nan
        up = self.terrain.loss_with(params, at, value + nudge) - loss if nudge <= above else math.nan
        down = self.terrain.loss_with(params, at, value - nudge) - loss if nudge <= below else math.nan
        if math.isfinite(up) == math.isfinite(down):
            return (up - down) / (2 * nudge), (up + down) / (nudge * nudge)
        near, nudge = (up, nudge) if math.isfinite(up) else (down, -nudge)
        far = self.terrain.loss_with(params, at, value + 2 * nudge) - loss
        return (4 * near - far) / (2 * nudge), (far - 2 * near) / (nudge * nudge)

    def _broadly(self, point: Point, at: int) -> tuple[float, float]:
        """The slope and curvature along one parameter. On a corner: the steeper slope, and no curvature."""
        slope, curvature, nudge = float(point.slope[at]), float(self.curvatures[at]), float(self.nudges[at])
        jump = abs(curvature) * nudge
        if jump > 0.01 * abs(slope) and 200 * nudge < max(self.terrain.room(point.params, at)):
            wider = self._differences(point.params, point.loss, at, 100 * nudge)[1]
            if 0.005 < wider / curvature < 0.02:
                return math.copysign(abs(slope) + jump / 2, slope), 0.0
            if abs(wider / curvature) <= 0.005:  # A jump, such as a wall of penalty, tells nothing of scale.
                return 0.0, 0.0
        return slope, curvature

    def sizes(self, start: Point) -> Vector:
        """Each parameter's size: that of its start, unless the start is zero or too small to matter."""
        sizes, scale = np.abs(start.params), abs(start.loss)
        pairs = [self._broadly(start, at) for at in range(len(sizes))]
        # A constant added to the loss would inflate its size; the fall that the slopes promise is free of it.
        fall = sum(
            slope * (slope / abs(curvature)) if curvature else scale for slope, curvature in pairs if slope
        )
        scale = min(scale, max(100 * fall, 1e-8 * scale)) if fall else scale
        for at, (slope, curvature) in enumerate(pairs):
            pull = max(abs(slope), math.sqrt(abs(curvature) * scale / 2))
            reach = scale / pull if pull > 0 else 0.0
            if not reach and curvature:
                reach = abs(slope / curvature)
            if not sizes[at]:
                sizes[at] = reach if 0 < reach < math.inf else 1.0
            elif sizes[at] < 1e-3 * reach < math.inf:
                # On a plateau the reach is huge too, but such a move changes the loss wildly or not at all.
                move = math.copysign(0.01 * reach, -slope)
                change = self.terrain.loss_with(start.params, at, start.params[at] + move) - start.loss
                if 1e-5 * scale < abs(change) < 0.03 * scale:
                    sizes[at] = reach
        return sizes
