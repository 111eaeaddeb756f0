"""Profile intervals (Bates and Watts, 1988): how far a parameter can go while the others make up for it.

An end lies where the least loss with that parameter held has risen by the square of the critical value, in
units of the dispersion. With known errors this is MINOS, and without them the F-test.
"""

import math
from dataclasses import replace

import numpy as np

from downslope.curves.descent import descend_from
from downslope.curves.problem import Problem
from downslope.curves.projection import Projection
from downslope.curves.swarm import descend_together
from downslope.descent.bounds import Bounds, clip, moved
from downslope.descent.point import Point, Vector
from downslope.descent.spread import Spread

DOUBLINGS = 30  # A profile that is still low this far out, in standard errors, never rises.


class Profile:
    """`lowest` is the least loss that was met, which shows if the fit was not at the bottom."""

    def __init__(self, problem: Problem, best: Point, spread: Spread, at: int, nudge: float) -> None:
        self.problem, self.best, self.spread, self.at, self.lowest = problem, best, spread, at, best.loss
        error, value = float(spread.errors[at]), float(best.params[at])
        is_known = 0 < error < math.inf
        self.stride = error if is_known else 1e3 * float(nudge)
        self.stride = max(self.stride, 4 * float(np.spacing(abs(value))))
        self.trend = (
            spread.root @ (spread.root[at] / error) / error if is_known else np.zeros(len(best.params))
        )
        random = np.random.default_rng(0)
        probes = clip(
            best.params + 3 * np.nan_to_num(spread.root @ random.normal(size=(spread.root.shape[1], 8))).T,
            problem.bounds,
        )
        self.projection = (
            Projection.probed(problem, probes) if len(problem.y) < 1000 and not problem.corner else None
        )

    def end(self, side: int, critical: float) -> float:
        """The interval's low end, for a `side` of -1, or its high one."""
        from scipy.optimize import brentq

        at, bounds = self.at, self.problem.bounds
        limit = float(bounds.high[at] if side > 0 else bounds.low[at])
        inside, trend = self.best.params, self.trend
        excesses = {float(inside[at]): -critical}

        def excess(value: float) -> float:
            """Each descent goes on from the furthest place that is known to lie inside the interval."""
            nonlocal inside, trend
            if value not in excesses:
                params, loss = self._held(value, inside, trend)
                self.lowest = min(self.lowest, loss)
                rise = math.sqrt(max(loss - self.best.loss, 0.0) / self.spread.dispersion)
                excesses[value] = min(rise - critical, 1e3)
                if rise < critical and side * (value - inside[at]) > 0:
                    inside, trend = params, (params - inside) / (value - inside[at])
            return excesses[value]

        stride = 0.55 * critical * self.stride
        for tried in range(4 * DOUBLINGS):
            near = float(inside[at])
            far = min(near + stride, limit) if side > 0 else max(near - stride, limit)
            if excess(far) < 0:
                if far == limit or stride > 2.0**DOUBLINGS * self.stride:
                    return limit
                stride *= 2 if tried else 1
                continue
            found = brentq(
                excess,
                near,
                far,
                xtol=1e-300,
                rtol=max(1e-7 * min(1, stride / abs(far or 1)), 1e-15),
                disp=False,
            )
            # A long stride can lose the valley. Then the rise is a jump, and gone when tried from nearby.
            if abs(excess(found)) < 1e-2 or found == near:
                return found
            stride /= 4
            excesses = {value: each for value, each in excesses.items() if each < 0}
        return float(inside[at])

    def _held(self, value: float, near: Vector, trend: Vector) -> tuple[Vector, float]:
        """The best parameters, and their loss, with ours held at `value`."""
        at, bounds = self.at, self.problem.bounds
        held = Bounds(moved(bounds.low, at, value, None), moved(bounds.high, at, value, None))
        problem = replace(self.problem, bounds=held)
        starts = clip(np.array([near, near + (value - near[at]) * trend]), held)
        if self.projection:
            linear = tuple(each for each in self.projection.linear if each != at)
            narrowed = Projection(problem, self.projection.broadcasts, linear)
            starts = np.vstack([starts, descend_together(narrowed, starts, 50, 1e-9).sets])
        losses = np.nan_to_num([problem.loss(start) for start in starts], nan=np.inf, posinf=np.inf)
        if losses.min() == math.inf:
            return near, math.inf
        run = descend_from(problem, starts[losses.argmin()], {"progress": False}).run
        if run.stop == "interrupted":
            raise KeyboardInterrupt
        return run.point.params, run.loss
