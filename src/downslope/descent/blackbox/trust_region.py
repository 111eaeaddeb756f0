"""Descent corrected for curvature, for a few parameters.

Each epoch measures the bowl around the point, and steps toward its bottom, no further than the bowl has
proved trustworthy (a trust region). When no step is left, the loss itself is inspected for a way down.
"""

import math
from collections.abc import Generator
from dataclasses import replace

import numpy as np

from downslope.descent.blackbox.hessians import Frame, Survey, by_slopes, slope_by_losses
from downslope.descent.blackbox.local_model import Gait, Surveyor
from downslope.descent.blackbox.objective import Terrain, measure_noise
from downslope.descent.blackbox.optimality import RISE, Inspection, inspect, is_cornered
from downslope.descent.blackbox.quadratic import Model, facing
from downslope.descent.bounds import clip
from downslope.descent.point import Point, Vector

PATIENCE = 300  # Epochs that a cheap survey gets before a more exact one takes over.
SHARP = 100  # How many times sharper than a step's own direction an axis must be to count as a valley's wall.
CRAWL = 15  # Epochs that must together gain nothing for a descent along a singular valley to end.
INSPECTIONS = 50


class Newton(Surveyor):
    """`radius` is the trusted distance, `nothing` a gain too small to crawl after, and `cornered` whether the
    last look found a corner. `may_sketch` lets it steer by cheaper bowls on the way.
    """

    def __init__(self, terrain: Terrain, start: Point, sizes: Vector, frame: Frame, gait: Gait) -> None:
        super().__init__(terrain, start, sizes, frame, gait)
        self.radius, self.nothing, self.cornered = gait.radius, 0.0, False
        self.may_sketch = False

    def walk(self, surveys: list[Survey]) -> Generator[Point, None, Inspection | None]:
        """Descend by each survey in turn, and inspect the end. None means that the bowls were no guide."""
        if not self.measure(surveys[0], self.here.params, self.here.loss):
            return None
        for _ in range(INSPECTIONS):
            settled = yield from self._descend(surveys[0], hands_over=len(surveys) > 1)
            for survey in surveys[1:] if not self.cornered else ():
                settled = yield from self._take_over(survey, settled)
            if self.cornered and self._is_rounded():
                self.cornered = False
                if self.measure(surveys[0], self.here.params, self.here.loss):
                    continue
                break
            if self.cornered:
                return Inspection("corner", self.sizes, self.here.params, self.here.loss)
            found = self._inspect()
            clear = settled and found.ground == "bottom" and not self.terrain.noise
            if clear or not (self._noise_changed() or found.ground == "slope"):
                return found if settled or found.ground == "plateau" else None
            if not self.terrain.noise and self._meets_corner():
                return replace(found, ground="corner")
            self.radius = self.gait.radius
            if not self.measure(surveys[0], found.params, found.loss):
                break
            if found.ground == "slope":
                yield self.here
        return None

    def _take_over(self, survey: Survey, settled: bool) -> Generator[Point, None, bool]:
        """Go on by a surer survey. If it gains nothing, a descent that had settled stays so."""
        if self._is_confirmed(survey):
            return True
        before, self.radius = self.here.loss, self.gait.radius
        if self.measure(survey, self.here.params, before) and (yield from self._descend(survey, False)):
            return True
        return settled and before - self.here.loss <= 100 * self.doubt

    def _descend(self, survey: Survey, hands_over: bool) -> Generator[Point, None, bool]:
        """Step until nothing is left to gain (True), or until no step works (False)."""
        losses, failures = [self.here.loss], 0
        while not (hands_over and len(losses) > PATIENCE):
            model = self._open_model()
            is_done = self._is_settled(model, sharp=survey is by_slopes) or (
                len(losses) > CRAWL and self._is_nothing(losses[-CRAWL] - losses[-1])
            )
            if not is_done and len(losses) % CRAWL == 0 and self._meets_corner():
                break
            if lower := None if is_done else self._search(model):
                # The look for a corner, and the end of an attempt, need a measured bowl.
                may_sketch = self.may_sketch and len(losses) % CRAWL not in (0, CRAWL - 1)
                if not self.advance(survey, *lower, model.promise(), may_sketch):
                    break
                losses.append(self.here.loss)
                failures = 0
                yield self.here
                continue
            if not self.is_sketch:  # A sketch may steer, but only a measured bowl may end the descent.
                if is_done or (failures and self._is_settled(model, slack=1e3)):
                    return True
                # The probes were laid along an older bowl, or are too long for a valley that bends.
                self.frame, failures = self.frame.scaled(0.25**failures), failures + 1
            if failures > 3 or not self.measure(survey, self.here.params, self.here.loss):
                break
        return False

    def _open_model(self) -> Model:
        return facing(self.bowl, self.here.params, self.terrain.bounds, self.radius)

    def _is_confirmed(self, survey: Survey) -> bool:
        """Whether the exact slope agrees that the last bowl's bottom is here, which saves a survey."""
        if survey is not by_slopes or self.terrain.exact is None or self.model is None:
            return False
        if self.terrain.thrifty and self.frame.is_plain and self._is_settled(self._open_model(), sharp=True):
            return True  # In a round, smooth bowl the probes' own slope is good to the last digits.
        model = self.model.tilted(self.terrain.exact(self.here.params).slope)
        return self._is_settled(
            facing(model, self.here.params, self.terrain.bounds, 1.0), slack=10, sharp=True
        )

    def _is_settled(self, model: Model, slack: float = 1.0, sharp: bool = False) -> bool:
        """`sharp` says that the slope is exact, and can steer where the loss is too coarse to."""
        fall = model.promise()
        if fall <= slack * self.doubt:
            if not sharp or not fall or model.curvatures[0] < 1e-8 * model.curvatures[-1]:
                return True
            return bool((np.abs(model.step(1.0)[0]) <= 1e-6 * self.sizes).all())
        if fall > 1e-12 * (self.first_loss - self.here.loss):
            return False
        allowed = 1e-13 * np.abs(self.here.params) + 1e-14 * self.first_sizes
        return bool((np.abs(model.step(1.0)[0]) <= slack * allowed).all())

    def _is_nothing(self, gain: float) -> bool:
        """Whether a gain is lost beside the fall so far, and beside a tiny move of the parameters."""
        sizes = np.maximum(np.abs(self.here.params), 1e-3 * self.first_sizes)
        energy = float(np.abs(self.bowl.matrix.diagonal()).dot(sizes * sizes))
        self.nothing = min(1e-19 * energy, 1e-15 * (self.first_loss - self.here.loss))
        return gain <= self.nothing

    def _meets_corner(self) -> bool:
        reach = np.minimum(1e-5 * self.sizes, 0.1 * self.bowl.units)
        self.cornered = is_cornered(self.terrain, self.here, reach, 1e4 * self.doubt + self.least_rise)
        return self.cornered

    def _search(self, model: Model) -> tuple[Vector, float] | None:
        """A lower place, found by shrinking the trusted radius; it grows where the bowl proves right."""
        best = None
        while True:
            place, loss, length, promised = self._try(model)
            share = (self.here.loss - loss) / promised if promised > 0 else math.nan
            if best and not (loss < best[1] and share > 0.5):
                self.radius /= 4
                return best
            if share > 0.01:
                best = place, loss
                if abs(share - 1) < 0.1 and 0.9 * self.radius < length < 1e3:
                    self.radius *= 4
                    continue
                self.radius = length / 2 if share < 0.25 else max(self.radius, length * (1 + (share > 0.7)))
                return best
            if loss <= self.here.loss and 0 < promised < 4 * self.doubt and length < self.radius:
                return place, loss
            self.radius = length / 3
            if not (promised > self.doubt / 4 and self.radius > 1e-20):
                self.radius = self.gait.radius
                return None

    def _try(self, model: Model) -> tuple[Vector, float, float, float]:
        """Where the bowl's step leads, the loss there, the step's length, and the fall that it promised."""
        params, bounds = self.here.params, self.terrain.bounds
        step, length, promised = model.step(self.radius)
        place = clip(params + step, bounds)
        loss = self.terrain.loss(place)
        if bounds is not None:
            step = place - params
            within = -float(step @ (model.slope + model.matrix @ step / 2))
            promised = min(promised, max(within, 0.01 * promised))
        # A straight step climbs the wall of a valley that bends; short steps across it return to the floor.
        damping = SHARP * promised / length**2 if length > 1e-100 else math.inf
        bends = 0.05 * promised < abs(self.here.loss - promised - loss) < 1e4 * promised
        if bends and promised > 100 * self.doubt and damping < model.curvatures[-1]:
            for _ in range(2):
                across = model.damped(slope_by_losses(self.terrain, place, self.frame), damping)
                further = clip(place + across, bounds)
                lower = self.terrain.loss(further) if math.isfinite(across.sum()) else math.nan
                if not lower < loss:
                    break
                place, loss = further, lower
        return place, loss, length, promised

    def margin(self) -> float:
        """The least change of the loss that surely means something."""
        return max((10 if self.terrain.noise else 1e3) * self.doubt, self.least_rise, self.nothing)

    def _inspect(self) -> Inspection:
        params, loss, model = self.here.params, self.here.loss, self._open_model()
        margin = self.margin()
        probes = model.frame(RISE * margin, self.longest).probes
        found = inspect(self.terrain, params, loss, probes, self.sizes, margin)
        if found.ground == "shallow" and model.curvatures[0] < 0 and abs(loss) > 1e3 * margin:
            return replace(found, ground="level")  # A true bottom never curves down.
        if found.ground in ("bottom", "shallow", "corner") and not self.terrain.noise:
            # A level valley that bends is a bottom along any straight line, but its floor has no curvature.
            for probe in probes:
                if probe.any() and abs(probe.dot(model.matrix).dot(probe)) < 30 * self.doubt:
                    return replace(found, ground="level", direction=probe)
        return found

    def _is_rounded(self) -> bool:
        """Whether what passed for a corner is one of the steps of a loss that has few digits."""
        before = self.terrain.noise
        if (
            not before
            and self._noise_changed()
            and self.terrain.noise > 1e-10 * abs(self.here.loss) + self.least_rise
        ):
            return True
        self.terrain.noise = before
        return False

    def _noise_changed(self) -> bool:
        direction = 1e-13 * np.abs(self.here.params) + 1e-10 * self.bowl.units
        noise = measure_noise(self.terrain, self.here.params, self.here.loss, direction)
        changed = noise > 4 * self.doubt or noise < self.terrain.noise / 10
        if changed:
            self.terrain.noise = noise
            self.frame = self.frame.scaled(max(1.0, (noise / self.doubt) ** 0.25) if self.doubt else 1.0)
        return changed
