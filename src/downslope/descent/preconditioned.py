"""Descent corrected for a curvature that the problem can measure for itself, as a model can.

Dividing the slope by the curvature is "scale your features" taken to its end: it makes the bowl round, so
that one step points at the bottom. Measuring is dear, so an old or rough measure is kept while it serves,
and L-BFGS learns from the steps what it gets wrong.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from downslope.descent.bounds import is_flat
from downslope.descent.line_search import search_line
from downslope.descent.point import Point, Vector, Walk
from downslope.descent.quasi_newton import LbfgsMemory

REMEMBERED_STEPS = 20  # More steps mend a rough curvature better, and cost two vectors each.
FAST = 0.05  # A step that leaves under this share of the gain shows that the curvature is about right.
DOUBT = 30.0  # How much the gain may be underestimated when steps are slower than that.
UNCHECKED = 10.0  # The most, in allowances, that a last step may gain without a look at where it ends.
FLAT = 1e-11  # The gain, as a share of the loss, below which a long step means that there is no bottom.
STALLED = 1e-9  # The gain, as a share of the loss, that may be left when no step can be told from round-off.


class Terrain(Protocol):
    """An objective that also knows its curvature."""

    @property
    def is_exact(self) -> bool:
        """Whether the last measure was of the whole curvature, on all rows."""

    def __call__(self, params: Vector) -> Point: ...

    def measure(self, here: Point, age: int, steps_left: float) -> bool:
        """Measure anew, if that pays: the measure is `age` steps old, and would need `steps_left` more."""

    def divide(self, slope: Vector) -> Vector:
        """`slope` divided by the curvature as last measured."""

    def noise(self, here: Point) -> float:
        """The round-off in the loss."""

    def stake(self, here: Point) -> float:
        """The loss, less any part of it that says nothing of how far the bottom is."""

    def restrain(self, here: Point, step: Vector) -> Vector:
        """The step, cut back where it goes far beyond what the curvature here can tell."""

    def allowance(self, here: Point) -> float:
        """The most that may be left to gain at the end, however large the stake."""

    def renew(self, here: Point) -> bool:
        """Measure anew, if the last measure is from too far away to vouch for a bottom here."""

    def is_settled(self, here: Point, step: Vector) -> bool:
        """Whether a step that gains little also moves little."""

    def is_bottomless(self, here: Point, step: Vector | None) -> bool:
        """Whether the loss only levels off for ever: as seen at `here`, or by a `step` that gains nothing."""


class Guide(Protocol):
    """Turns the terrain's curvature into steps, and learns from them."""

    def aim(self, here: Point) -> tuple[Vector, float]:
        """The step to the bottom of the bowl, and how much lower that bottom is."""

    def follow(self, here: Point, step: Vector, noise: float) -> Point | None:
        """A lower point along the step that it has just aimed, if there is one."""

    def forget(self) -> None: ...


@dataclass
class SmoothGuide:
    """With no `memory`, each step is Newton's. `first_length` tells the first step's length from its gain."""

    terrain: Terrain
    memory: LbfgsMemory | None
    first_length: Callable[[float], float] | None = None

    def aim(self, here: Point) -> tuple[Vector, float]:
        terrain, memory = self.terrain, self.memory
        if not memory:
            step = -terrain.divide(here.slope)
            gain = -0.5 * float(here.slope.dot(step))
            step = step if gain >= 0 else -step  # Round-off can turn a curvature that is nearly flat.
            return step, abs(gain) if math.isfinite(gain) else math.inf
        guess: Callable[[Vector], Vector] = terrain.divide
        if not terrain.is_exact:
            _, change, bend = memory.pairs[-1]
            guess = partial(_scaled, terrain, bend / float(change @ terrain.divide(change)))
        step = memory.direction(here.slope, guess)
        gain = -0.5 * float(here.slope @ step)
        if gain >= 0:
            return step, gain
        memory.forget()
        return self.aim(here)

    def follow(self, here: Point, step: Vector, noise: float) -> Point | None:
        step = self.terrain.restrain(here, step)
        length = self.first_length(-0.5 * float(here.slope.dot(step))) if self.first_length else 1.0
        there, self.first_length = search_line(self.terrain, here, step, length, noise), None
        if there is not None and self.memory is not None:
            self.memory.remember(here, there)
        return there

    def forget(self) -> None:
        if self.memory:
            self.memory.forget()


def walk_preconditioned(
    terrain: Terrain, guide: Guide, here: Point, precision: float, tol: float | None = None
) -> Walk:
    """Stop when the next step could gain no more than `precision` times the stake, or by `tol` if given."""
    age, last_gain, least_gain = 0, math.inf, math.inf
    while True:
        yield here
        if is_flat(here, None, tol):
            return "converged"
        if terrain.is_bottomless(here, None):
            return "unbounded"
        direction, gain = guide.aim(here)
        rate, noise, stake = gain / last_gain, terrain.noise(here), terrain.stake(here)
        allowance = terrain.allowance(here)
        # After a step that left this little, the next one needs no check.
        leeway = min(UNCHECKED, 1 / (DOUBT * rate)) if age and 0 < rate < 1 / DOUBT else 1.0
        wanted = 0.0 if tol is not None else min(precision * stake, leeway * allowance)
        goal = wanted / (1.0 if rate < FAST else DOUBT)
        is_measured = gain <= max(goal, noise) and terrain.renew(here)
        if gain > goal and age and not is_measured:
            is_measured = terrain.measure(here, age, _steps_left(gain, goal + 1e-6 * noise, rate))
        if is_measured:
            if terrain.is_exact:
                guide.forget()
            direction, gain = guide.aim(here)
            rate, age = gain / last_gain, 0
        is_level = gain <= goal or 0.5 * least_gain < gain <= noise
        is_flat_out = gain <= FLAT * stake + 100 * noise or _is_unbent(direction, gain, stake)
        if is_level or (is_flat_out and rate > FAST):
            if terrain.is_bottomless(here, direction):
                if is_flat_out:
                    return "unbounded"
            elif is_level and (gain <= noise or terrain.is_settled(here, direction)):
                if gain > allowance + noise:
                    yield Point(here.params + direction, here.loss - gain, 0 * here.slope)
                return "converged"
        there = guide.follow(here, direction, noise) if gain < math.inf else None
        if there is None:
            # On the way to no bottom the curvature can underflow, or a loss overflow, before the gain fades.
            if terrain.is_bottomless(here, direction):
                return "unbounded"
            return "converged" if gain <= min(STALLED * abs(here.loss), allowance) + noise else "stalled"
        here, age, last_gain, least_gain = there, age + 1, gain, min(gain, least_gain)


def _is_unbent(step: Vector, gain: float, stake: float) -> bool:
    """Along a very long step, the curvature sinks into round-off before the gain has faded to `FLAT`."""
    return gain <= 1e4 * FLAT * stake and gain <= 0.1 * FLAT * stake * float(step.dot(step))


def _scaled(terrain: Terrain, factor: float, slope: Vector) -> Vector:
    return factor * terrain.divide(slope)


def _steps_left(gain: float, goal: float, rate: float) -> float:
    """How many steps reach `goal`, if each leaves the share `rate` of the gain."""
    return math.log(goal / gain) / math.log(rate) if 0 < rate < 1 and goal / gain > 0 else math.inf
