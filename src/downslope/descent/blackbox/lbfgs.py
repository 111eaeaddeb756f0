"""Descent corrected for curvature, for many parameters: L-BFGS, in units measured along the way."""

import math
from collections.abc import Generator
from typing import Literal

import numpy as np

from downslope.descent.blackbox.equilibration import measure_units
from downslope.descent.blackbox.objective import Terrain, measure_noise
from downslope.descent.bounds import Mask, clip, movable, open_slope
from downslope.descent.curvature import Bend, bend_at, extreme_curvatures
from downslope.descent.line_search import search_line
from downslope.descent.point import Objective, Point, Vector, inner
from downslope.descent.quasi_newton import LbfgsMemory

Ending = Literal["bottom", "plateau", "stalled", "budget"]

FIRST_SURVEY = 12  # The epoch at which units are first measured; each later survey waits four times as long.
BRISK = 1e-4  # A survey is left out if steps promise under this share of what they did at the one before.
CALM_EPOCHS = 3  # Epochs in a row that must promise nothing before the end is examined.
PRECISION = 1e-14  # The share of the loss that counts as nothing.
RESTARTS = 8
LONG = 10_000  # With more parameters than this, an epoch takes as long as moving its vectors does.


class ManyParameters:
    """The moving state of one descent, which began at `start` and has come as far as `here`.

    The first guess of the curvature is one over `factor * spreads`; `spreads` is None while all parameters
    share a unit. A parameter that nears zero keeps a share of the size it has in `sizes`.
    """

    def __init__(
        self,
        terrain: Terrain,
        objective: Objective,
        start: Point,
        here: Point,
        sizes: Vector,
        tol: float | None,
    ) -> None:
        self.terrain, self.objective, self.here, self.start = terrain, objective, here, start
        self.never_calm = tol is not None
        # Long vectors get a short memory: it is most of the space, and most of the time of an epoch.
        self.memory = LbfgsMemory(min(max(200_000 // len(sizes), 6), 30), coarse=len(sizes) > LONG)
        self._differences = np.empty((2, len(sizes)), np.float32 if len(sizes) > LONG else float)
        self.spreads: Vector | None = None
        self.factor, self.sharpest, self.epochs = 0.0, 0.0, 0
        self.random = np.random.default_rng(0)
        self._precision = PRECISION * (10 if len(sizes) > LONG else 1)  # Long sums round off more.
        self._least_sizes, self._saddle = 1e-3 * np.abs(sizes), math.inf
        self._suspects: list[int] = []  # The parameters most likely to be running off.
        if len(sizes) > LONG:
            # glibc keeps at most twice its largest freed block. Were that one vector, each epoch would hand
            # its temporary ones back to the system, and spend a third of its time on fresh pages.
            np.empty(min(8 * len(sizes), 4_000_000))

    def walk(self, epochs: float = math.inf) -> Generator[Point, None, Ending]:
        survey_at, promised, surveyed = FIRST_SURVEY, math.inf, 0.0
        for _ in range(RESTARTS):
            calm, began = 0, self.here.loss
            while calm < max(CALM_EPOCHS, self.epochs // 30):
                if self.epochs >= epochs:
                    return "budget"
                if self.epochs >= survey_at:
                    if promised > BRISK * surveyed:
                        self._survey()
                    survey_at, surveyed = 4 * survey_at, promised
                if (fall := self._step()) is None:
                    break
                promised = fall
                yield self.here
                calm = calm + 1 if promised <= self._negligible(promised) and not self.never_calm else 0
            changed, left = self._survey()
            if left <= 1e4 * self._negligible(left):
                if changed and left > self._negligible(left):
                    continue
                if not self._leave_saddle():
                    ground = self._look_beyond()
                    if ground != "slope":
                        return ground
            elif not (changed or self._noise_grew() or began - self.here.loss > self._negligible(0.0)):
                break
            self.memory.forget()
        return "stalled"

    def _negligible(self, fall: float) -> float:
        """A fall too small to pursue: round-off of the loss or, where that nears zero, of the parameters."""
        least = self._precision * abs(self.here.loss) + self.terrain.noise
        if fall > 1e-10 * (self.start.loss - self.here.loss) or not self.factor:
            return least
        most = 1e-16 * (self.start.loss - self.here.loss)
        if most < 0.1 * least:
            return least
        sizes = self._sizes()
        energy = inner(sizes, sizes if self.spreads is None else sizes / self.spreads) / self.factor
        return least + min(1e-19 * energy, most)

    def _guess(self, slope: Vector) -> Vector:
        slope *= self.factor
        if self.spreads is not None:
            slope *= self.spreads
        return slope

    def _step(self) -> float | None:
        """Take one step, and return the fall that it promised; None if no step works."""
        here, bounds = self.here, self.terrain.bounds
        slope = open_slope(here, bounds)
        if not self.factor:
            steepness = inner(slope, slope if self.spreads is None else slope * self.spreads)
            if not 0 < steepness < math.inf:
                return None
            size = float(np.abs(here.params).max()) if self.spreads is None else 0.0
            self.factor = min(
                abs(here.loss) / steepness or 1.0, size / float(np.abs(slope).max()) or math.inf
            )
        direction = self.memory.direction(slope, self._guess)
        if bounds is not None:
            direction *= movable(Point(here.params, here.loss, -direction), bounds) & movable(here, bounds)
        promised = -inner(slope, direction) / 2
        there = self._search(direction) if promised > 0 else None
        if there is None:
            if not len(self.memory):
                return None
            self.memory.forget()
            return self._step()
        self._learn(there)
        self.here, self.epochs = there, self.epochs + 1
        return max(promised, here.loss - there.loss - 10 * self.terrain.doubt(here.loss))

    def _learn(self, there: Point) -> None:
        """Take the curvature from how the slope changed on the way to `there`."""
        step, change = self._differences
        np.subtract(there.params, self.here.params, out=step)
        np.subtract(there.slope, self.here.slope, out=change)
        if self.terrain.bounds is not None:
            change *= step != 0
        bend = inner(step, change)
        sharpness = inner(change, change if self.spreads is None else change * self.spreads)
        fits = 1e-20 < abs(bend) < 1e20 and 1e-15 < sharpness / abs(bend) < 1e15
        if step.dtype != float and not (fits and self.spreads is None):  # 32 bits no longer hold them.
            self.memory.refine()
            self._differences = np.empty((2, len(step)))
            self._learn(there)
        elif bend > 0 and 0 < sharpness < math.inf:
            self.factor = bend / sharpness
            self.memory.add(step, change, bend)
        else:
            self.factor *= 10

    def _search(self, direction: Vector) -> Point | None:
        bounds = self.terrain.bounds
        if bounds is None:
            return search_line(self.objective, self.here, direction, noise=self.terrain.noise)
        whole = self.here

        def along_bounds(params: Vector) -> Point:
            nonlocal whole
            whole = self.objective(clip(params, bounds))
            return Point(whole.params, whole.loss, whole.slope * (whole.params == params))

        there = search_line(along_bounds, self.here, direction, noise=self.terrain.noise)
        return there and (whole if there.params is whole.params else self.objective(there.params))

    def _survey(self) -> tuple[bool, float]:
        """Give each parameter its own unit if they differ. Returns whether they did, and the fall left."""
        moving = movable(self.here, self.terrain.bounds)
        found = measure_units(
            lambda units: self._bend(units, moving), self._units(), self.here.slope, moving, self.random
        )
        if found.units is not None:
            self.spreads, self.factor = found.units**2, 1 / found.curvature
            self.memory.forget()
        if self.spreads is not None and len(found.moves) == np.count_nonzero(moving) > 0:
            furthest = np.flatnonzero(moving)[np.argmax(np.abs(found.moves))]
            self._suspects = [int(at) for at in (furthest, self.spreads.argmax(), self.spreads.argmin())]
        # At a bottom flatter than a parabola, what is left never gets small beside the curvature.
        if (
            found.left < 1e-20 * (self.start.loss - self.here.loss)
            and (np.abs(found.moves) <= 1e-9 * self._sizes()[moving]).all()
        ):
            return False, 0.0
        return found.units is not None, found.left

    def _units(self) -> Vector | float:
        return 1.0 if self.spreads is None else np.sqrt(self.spreads)

    def _sizes(self) -> Vector:
        return np.maximum(np.abs(self.here.params), self._least_sizes)

    def _bend(self, units: Vector | float, moving: Mask) -> Bend:
        """Probes must lift the loss clear of its round-off, whatever the size of the parameters."""
        here, bounds = self.here, self.terrain.bounds
        rise = max(1e-10 * abs(here.loss), 100 * self.terrain.noise)
        typical = float(np.median((self._sizes() / units)[:: 1 + len(moving) // 1000]))
        reach = max(math.sqrt(rise * self.factor), 1e-7 * typical)
        return bend_at(
            lambda params: self.objective(params).slope, here.params, here.slope, moving, bounds, units, reach
        )

    def _leave_saddle(self) -> bool:
        """If some direction curves down, move a little at random, so that the descent can find it."""
        moving, loss = movable(self.here, self.terrain.bounds), self.here.loss
        if not moving.any() or self._saddle - loss <= 1e-9 * (abs(loss) + self.start.loss - loss):
            return False
        bend = self._bend(self._units(), moving)
        gentlest, sharpest = extreme_curvatures(bend, moving, probes=8)
        self.sharpest = sharpest if self.spreads is None else 0.0
        if gentlest >= -1e-3 * abs(sharpest):
            # Symmetry can hold a few parameters on a ridge, too gentle to show among all the others.
            moving = moving & (self.here.params == self.start.params)
            gentlest = (
                extreme_curvatures(lambda way: bend(way) * moving, moving, 8)[0] if moving.any() else 0.0
            )
            if gentlest >= -1e-6 * abs(sharpest):
                return False
        length = math.sqrt(1e-4 * (abs(loss) or 1.0) / -gentlest / len(moving))
        move = length * self._units() * moving * self.random.standard_normal(len(moving))
        there = self.objective(clip(self.here.params + move, self.terrain.bounds))
        if math.isfinite(there.loss):
            self.here, self.factor = there, -1 / gentlest
        self._saddle = loss
        return True

    def _look_beyond(self) -> Literal["bottom", "plateau", "slope"]:
        """Go as far again, the way the descent came. That lifts a bottom's loss; if it falls, move there."""
        here, bounds, doubt = self.here, self.terrain.bounds, self.terrain.doubt(self.here.loss)
        if self.start.loss - here.loss <= 1e4 * doubt:
            is_flat = not self.sharpest and self.spreads is None and movable(here, bounds).any()
            return "plateau" if is_flat else "bottom"
        further = clip(2 * here.params - self.start.params, bounds)
        loss = math.inf if np.array_equal(further, here.params) else self.terrain.loss(further)
        if here.loss - loss > 1e-10 * (self.start.loss - here.loss):
            self.here, self.factor = self.objective(further), 0.0
            return "slope"
        return (
            "plateau" if loss <= here.loss + doubt or any(map(self._runs_off, self._suspects)) else "bottom"
        )

    def _runs_off(self, at: int) -> bool:
        """Whether one parameter has brought the loss down, still lowers it, and meets no rise far ahead."""
        here, terrain, first = self.here, self.terrain, self.start.params[at]
        way, doubt = here.params[at] - first, terrain.doubt(here.loss)
        if not here.slope[at] * way < 0 or terrain.room(here.params, at)[int(way > 0)] < math.inf:
            return False
        ahead, behind = (
            terrain.loss_with(here.params, at, each) - here.loss for each in (first + 2 * way, first)
        )
        return ahead <= doubt and behind > 1e4 * doubt + 1e-6 * (self.start.loss - here.loss)

    def _noise_grew(self) -> bool:
        direction = 1e-11 * np.abs(self.here.params) * self.random.standard_normal(len(self.here.params))
        noise = measure_noise(self.terrain, self.here.params, self.here.loss, direction)
        grew = noise > 4 * self.terrain.doubt(self.here.loss)
        if grew:
            self.terrain.noise = noise
        return grew
