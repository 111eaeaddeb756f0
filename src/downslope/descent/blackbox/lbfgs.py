"""L-BFGS (Liu and Nocedal, 1989) for many parameters, with projection onto bounds and a diagonal scaling."""

import math
from collections.abc import Generator
from dataclasses import replace

import numpy as np

from downslope.descent.blackbox.equilibration import equilibrate
from downslope.descent.blackbox.nudging import Evaluator
from downslope.descent.blackbox.objective import BlackBox, measure_noise
from downslope.descent.blackbox.optimality import Verdict
from downslope.descent.blackbox.state import State
from downslope.descent.bounds import Mask, clip, movable, moved, open_slope, room
from downslope.descent.curvature import extreme_eigenvalues
from downslope.descent.finite_differences import HessianProduct, hessian_product
from downslope.descent.line_search import search_line
from downslope.descent.point import Point, Vector, inner
from downslope.descent.quasi_newton import LbfgsMemory

FIRST_SCALING = 12  # The epoch at which units are first measured; each later time waits four times as long.
CALM_EPOCHS = 3  # Epochs in a row that must predict no fall before the end is examined.
PRECISION = 1e-14  # The share of the loss that counts as nothing.
RESTARTS = 8
LONG = 10_000  # With more parameters than this, an epoch takes as long as moving its vectors does.


def lbfgs(
    state: State, start: Point, sizes: Vector, tol: float | None, epochs: float
) -> Generator[State, None, tuple[State, int]]:
    """Go on from `state` with a descent that began at `start`. Returns the end, and the epochs that it took.

    A parameter that nears zero keeps a share of the size that it has in `sizes`.
    """
    solver = _Lbfgs(state, start, sizes, tol)
    verdict = yield from solver.run(epochs)
    return State(solver.box, solver.here, verdict, largest=solver.largest), solver.epochs


class _Lbfgs:
    """One run. Its first guess of the inverse Hessian is `factor * diagonal`; no `diagonal` means ones."""

    def __init__(self, state: State, start: Point, sizes: Vector, tol: float | None) -> None:
        self.evaluate, self.here, self.start = Evaluator(state.box), state.point, start
        self.has_tol = tol is not None
        # Long vectors get a short memory: it is most of the space, and most of the time of an epoch.
        self.memory = LbfgsMemory(min(max(200_000 // len(sizes), 6), 30), coarse=len(sizes) > LONG)
        self._differences = np.empty((2, len(sizes)), np.float32 if len(sizes) > LONG else float)
        self.diagonal: Vector | None = None
        self.factor, self.largest, self.epochs = 0.0, 0.0, 0
        self.random = np.random.default_rng(0)
        self._precision = PRECISION * (10 if len(sizes) > LONG else 1)  # Long sums round off more.
        self._least_sizes, self._saddle = 1e-3 * np.abs(sizes), math.inf
        self._suspects: list[int] = []  # The parameters most likely to be running off.
        if len(sizes) > LONG:
            # glibc keeps at most twice its largest freed block. Were that one vector, each epoch would hand
            # its temporary ones back to the system, and spend a third of its time on fresh pages.
            np.empty(min(8 * len(sizes), 4_000_000))

    @property
    def box(self) -> BlackBox:
        return self.evaluate.box

    def run(self, epochs: float) -> Generator[State, None, Verdict]:
        scale_at = FIRST_SCALING
        for _ in range(RESTARTS):
            calm, began = 0, self.here.loss
            while calm < max(CALM_EPOCHS, self.epochs // 30):
                if self.epochs >= epochs:
                    return "budget"
                if self.epochs >= scale_at:
                    self._rescale()
                    scale_at *= 4
                if (fall := self._step()) is None:
                    break
                yield State(self.box, self.here)
                calm = calm + 1 if fall <= self._negligible(fall) and not self.has_tol else 0
            changed, left = self._rescale()
            if left <= 1e4 * self._negligible(left):
                if changed and left > self._negligible(left):
                    continue
                if not self._leave_saddle():
                    verdict = self._look_beyond()
                    if verdict != "lower":
                        return verdict
            elif not (changed or self._noise_grew() or began - self.here.loss > self._negligible(0.0)):
                break
            self.memory.forget()
        return "stalled"

    def _negligible(self, fall: float) -> float:
        """A fall too small to pursue: round-off of the loss or, where that nears zero, of the parameters."""
        least = self._precision * abs(self.here.loss) + self.box.noise
        if fall > 1e-10 * (self.start.loss - self.here.loss) or not self.factor:
            return least
        most = 1e-16 * (self.start.loss - self.here.loss)
        if most < 0.1 * least:
            return least
        sizes = self._sizes()
        energy = inner(sizes, sizes if self.diagonal is None else sizes / self.diagonal) / self.factor
        return least + min(1e-19 * energy, most)

    def _precondition(self, slope: Vector) -> Vector:
        slope *= self.factor
        if self.diagonal is not None:
            slope *= self.diagonal
        return slope

    def _step(self) -> float | None:
        """Take one step, and return the fall that it predicted; None if no step works."""
        here, bounds = self.here, self.box.bounds
        slope = open_slope(here, bounds)
        if not self.factor:
            steepness = inner(slope, slope if self.diagonal is None else slope * self.diagonal)
            if not 0 < steepness < math.inf:
                return None
            size = float(np.abs(here.params).max()) if self.diagonal is None else 0.0
            self.factor = min(
                abs(here.loss) / steepness or 1.0, size / float(np.abs(slope).max()) or math.inf
            )
        direction = self.memory.direction(slope, self._precondition)
        if bounds is not None:
            direction *= movable(Point(here.params, here.loss, -direction), bounds) & movable(here, bounds)
        predicted = -inner(slope, direction) / 2
        if not predicted > 0:
            return None
        there = search_line(self.evaluate, here, direction, noise=self.box.noise, bounds=bounds)
        if there is None:
            return None
        self._learn(there)
        self.here, self.epochs = there, self.epochs + 1
        return max(predicted, here.loss - there.loss - 10 * self.box.resolution(here.loss))

    def _learn(self, there: Point) -> None:
        """Remember the step to `there`, and scale the first guess to the curvature that it met."""
        step, change = self._differences
        np.subtract(there.params, self.here.params, out=step)
        np.subtract(there.slope, self.here.slope, out=change)
        if self.box.bounds is not None:
            change *= step != 0
        curvature = inner(step, change)
        squared = inner(change, change if self.diagonal is None else change * self.diagonal)
        fits = 1e-20 < abs(curvature) < 1e20 and 1e-15 < squared / abs(curvature) < 1e15
        if step.dtype != float and not (fits and self.diagonal is None):  # 32 bits no longer hold them.
            self.memory.refine()
            self._differences = np.empty((2, len(step)))
            self._learn(there)
        elif curvature > 0 and 0 < squared < math.inf:
            self.factor = curvature / squared
            self.memory.add(step, change, curvature)

    def _rescale(self) -> tuple[bool, float]:
        """Give each parameter its own unit if they differ. Returns whether they did, and the fall left."""
        moving = movable(self.here, self.box.bounds)
        found = equilibrate(
            lambda units: self._product(units, moving), self._units(), self.here.slope, moving, self.random
        )
        if found.units is not None:
            self.diagonal, self.factor = found.units**2, 1 / found.curvature
            self.memory.forget()
        if self.diagonal is not None and len(found.moves) == np.count_nonzero(moving) > 0:
            furthest = np.flatnonzero(moving)[np.argmax(np.abs(found.moves))]
            self._suspects = [int(at) for at in (furthest, self.diagonal.argmax(), self.diagonal.argmin())]
        return found.units is not None, found.left

    def _units(self) -> Vector | float:
        return 1.0 if self.diagonal is None else np.sqrt(self.diagonal)

    def _sizes(self) -> Vector:
        return np.maximum(np.abs(self.here.params), self._least_sizes)

    def _product(self, units: Vector | float, moving: Mask) -> HessianProduct:
        """Hessian products. Their probes lift the loss clear of its round-off."""
        here, bounds = self.here, self.box.bounds
        rise = max(1e-10 * abs(here.loss), 100 * self.box.noise)
        typical = float(np.median((self._sizes() / units)[:: 1 + len(moving) // 1000]))
        reach = max(math.sqrt(rise * self.factor), 1e-7 * typical)
        return hessian_product(
            lambda params: self.evaluate(params).slope, here.params, here.slope, moving, bounds, units, reach
        )

    def _leave_saddle(self) -> bool:
        """If some direction curves down, move a little at random, so that the descent can find it."""
        moving, loss = movable(self.here, self.box.bounds), self.here.loss
        if not moving.any() or self._saddle - loss <= 1e-9 * (abs(loss) + self.start.loss - loss):
            return False
        product = self._product(self._units(), moving)
        least, largest = extreme_eigenvalues(product, moving, probes=8)
        self.largest = largest if self.diagonal is None else 0.0
        if least >= -1e-3 * abs(largest):
            # Symmetry can hold a few parameters on a ridge, too gentle to show among all the others.
            moving = moving & (self.here.params == self.start.params)
            least = (
                extreme_eigenvalues(lambda way: product(way) * moving, moving, 8)[0] if moving.any() else 0.0
            )
            if least >= -1e-6 * abs(largest):
                return False
        length = math.sqrt(1e-4 * (abs(loss) or 1.0) / -least / len(moving))
        move = length * self._units() * moving * self.random.standard_normal(len(moving))
        there = self.evaluate(clip(self.here.params + move, self.box.bounds))
        if math.isfinite(there.loss):
            self.here, self.factor = there, -1 / least
        self._saddle = loss
        return True

    def _look_beyond(self) -> Verdict:
        """Go as far again, the way the descent came. That lifts a bottom's loss; if it falls, move there."""
        here, bounds, resolution = self.here, self.box.bounds, self.box.resolution(self.here.loss)
        if self.start.loss - here.loss <= 1e4 * resolution:
            is_flat = not self.largest and self.diagonal is None and movable(here, bounds).any()
            return "plateau" if is_flat else "bottom"
        further = clip(2 * here.params - self.start.params, bounds)
        loss = math.inf if np.array_equal(further, here.params) else self.box.loss(further)
        if here.loss - loss > 1e-10 * (self.start.loss - here.loss):
            self.here, self.factor = self.evaluate(further), 0.0
            return "lower"
        return (
            "plateau"
            if loss <= here.loss + resolution or any(map(self._runs_off, self._suspects))
            else "bottom"
        )

    def _runs_off(self, at: int) -> bool:
        """Whether one parameter has brought the loss down, still lowers it, and meets no rise far ahead."""
        here, box, first = self.here, self.box, self.start.params[at]
        way, resolution = here.params[at] - first, box.resolution(here.loss)
        if not here.slope[at] * way < 0 or room(here.params, at, box.bounds)[int(way > 0)] < math.inf:
            return False
        ahead, behind = (
            box.loss(moved(here.params, at, each, box.bounds)) - here.loss
            for each in (first + 2 * way, first)
        )
        return ahead <= resolution and behind > 1e4 * resolution + 1e-6 * (self.start.loss - here.loss)

    def _noise_grew(self) -> bool:
        direction = 1e-11 * np.abs(self.here.params) * self.random.standard_normal(len(self.here.params))
        noise = measure_noise(self.box, self.here.params, self.here.loss, direction)
        grew = noise > 4 * self.box.resolution(self.here.loss)
        if grew:
            self.evaluate = Evaluator(replace(self.box, noise=noise))
        return grew
