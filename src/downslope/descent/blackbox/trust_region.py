"""Newton's method in a trust region (Nocedal and Wright, Numerical Optimization, 4), for few parameters.

Each epoch estimates the Hessian, and steps toward the quadratic's minimum, no further than it has proved
right. When no step is left, the loss itself is probed for a way down.
"""

import math
from collections.abc import Generator
from dataclasses import replace

import numpy as np

from downslope.descent.blackbox.hessians import Method, by_slopes, slope_by_losses
from downslope.descent.blackbox.local_model import LocalModel
from downslope.descent.blackbox.objective import measure_noise
from downslope.descent.blackbox.optimality import RISE, Check, check_along, has_corner
from downslope.descent.blackbox.quadratic import Quadratic, within_bounds
from downslope.descent.blackbox.state import Solver, State
from downslope.descent.bounds import clip
from downslope.descent.point import Point, Vector

PATIENCE = 300  # Epochs that a cheap method gets before a more exact one takes over.
WALL = (
    100  # How many times more curved than a step's own direction an axis must be to count as a valley's wall.
)
WINDOW = 15  # Every so many epochs, a descent looks for a corner, and for whether they gained anything.
CHECKS = 50  # How often a descent may go on after the check of its end.


def trust_region(model: LocalModel, methods: list[Method], may_estimate: bool = False) -> Solver:
    """Descend by each method in turn. `may_estimate` allows cheaper Hessians on the way."""
    solver = _TrustRegion(model, may_estimate)
    check = yield from solver.run(methods)
    return judged(solver.model, check)


def judged(model: LocalModel, check: Check | None) -> State:
    """The state after a check, whose point is the lower one if it found any. With no check it has stalled."""
    if check is None:
        return State(model.box, model.here, "stalled", model)
    if check.verdict == "lower":
        return State(model.box, Point(check.params, check.loss, model.here.slope), "lower", model)
    return State(model.box, model.here, check.verdict, model, flat=check.involved(model.sizes))


class _TrustRegion:
    """One run. `radius` is the trusted distance, and `at_corner` whether the last look found one."""

    def __init__(self, model: LocalModel, may_estimate: bool) -> None:
        self.model, self.may_estimate = model, may_estimate
        self.radius, self.at_corner = model.boldness.radius, False

    def run(self, methods: list[Method]) -> Generator[State, None, Check | None]:
        first, *surer = methods
        if not self._measure(first):
            return None
        for _ in range(CHECKS):
            settled = yield from self._descend(first, hands_over=bool(surer))
            for method in surer if not self.at_corner else ():
                settled = yield from self._take_over(method, settled)
            if self.at_corner and self._is_rounded():
                self.at_corner = False
                if self._measure(first):
                    continue
                break
            model = self.model
            if self.at_corner:
                return Check("corner", model.sizes, model.here.params, model.here.loss)
            found = self._check()
            clear = settled and found.verdict == "bottom" and not model.box.noise
            if clear or not (self._noise_changed() or found.verdict == "lower"):
                return found if settled or found.verdict == "plateau" else None
            self.radius = model.boldness.radius
            if not self._measure(first, (found.params, found.loss)):
                break
            if found.verdict == "lower":
                yield self._state()
        return None

    def _state(self) -> State:
        return State(self.model.box, self.model.here, model=self.model)

    def _measure(self, method: Method, place: tuple[Vector, float] | None = None) -> bool:
        """Move to the parameters and loss in `place`, if any. Returns whether a Hessian was found there."""
        here = self.model.here
        params, loss = place or (here.params, here.loss)
        measured = self.model.measured(method, params, loss)
        self.model = measured or replace(self.model, here=Point(params, loss, here.slope))
        return measured is not None

    def _take_over(self, method: Method, settled: bool) -> Generator[State, None, bool]:
        """Go on by a surer method. If it gains nothing, a descent that had settled stays so."""
        if method is by_slopes and self._is_confirmed():
            return True
        before, self.radius = self.model.here.loss, self.model.boldness.radius
        if self._measure(method) and (yield from self._descend(method, hands_over=False)):
            return True
        return settled and before - self.model.here.loss <= 100 * self.model.resolution

    def _descend(self, method: Method, hands_over: bool) -> Generator[State, None, bool]:
        """Step until nothing is left to gain (True), or until no step works (False)."""
        losses, failures = [self.model.here.loss], 0
        while not (hands_over and len(losses) > PATIENCE):
            quadratic = self._free_quadratic()
            is_done = self._is_settled(quadratic, is_exact=method is by_slopes) or (
                len(losses) > WINDOW and self._is_nothing(losses[-WINDOW] - losses[-1])
            )
            if not is_done and len(losses) % WINDOW == 0 and self._meets_corner():
                break
            if lower := None if is_done else self._search(quadratic):
                # The look for a corner, and the end of an attempt, need a measured Hessian.
                may_estimate = self.may_estimate and len(losses) % WINDOW not in (0, WINDOW - 1)
                if may_estimate and (cheap := self.model.estimated(method, *lower)):
                    self.model = cheap
                elif not self._measure(method, lower):
                    break
                losses.append(self.model.here.loss)
                failures = 0
                yield self._state()
                continue
            if self.model.is_measured:
                if is_done:
                    return True
                # The probes were laid along an older Hessian, or are too long for a curved valley.
                self.model = replace(self.model, stencil=self.model.stencil.scaled(0.25**failures))
                failures += 1
            if failures > 3 or not self._measure(method):
                break
        return False

    def _free_quadratic(self) -> Quadratic:
        model = self.model
        return within_bounds(model.quadratic, model.here.params, model.box.bounds, self.radius)

    def _is_confirmed(self) -> bool:
        """Whether the exact slope agrees that the minimum is here, which saves measuring by slopes."""
        model, box = self.model, self.model.box
        assert box.exact is not None
        exact = model.quadratic.with_slope(box.exact(model.here.params).slope)
        return self._is_settled(within_bounds(exact, model.here.params, box.bounds, 1.0), 10, is_exact=True)

    def _is_settled(self, quadratic: Quadratic, slack: float = 1.0, is_exact: bool = False) -> bool:
        """The test of convergence. A slope that `is_exact` can steer where the loss is too coarse to."""
        model, fall = self.model, quadratic.fall_nearby()
        if fall <= slack * model.resolution:
            if not is_exact or not fall or quadratic.curvatures[0] < 1e-8 * quadratic.curvatures[-1]:
                return True
            return bool((np.abs(quadratic.step(1.0)[0]) <= 1e-6 * model.sizes).all())
        if fall > 1e-12 * model.fall:
            return False
        allowed = 1e-13 * np.abs(model.here.params) + 1e-14 * model.first_sizes
        return bool((np.abs(quadratic.step(1.0)[0]) <= slack * allowed).all())

    def _is_nothing(self, gain: float) -> bool:
        """Whether a gain is lost beside the fall so far, and beside a tiny move of the parameters.

        Where the Hessian is singular at the minimum, steps shrink too slowly for `_is_settled`.
        """
        model = self.model
        sizes = np.maximum(np.abs(model.here.params), 1e-3 * model.first_sizes)
        energy = float(np.abs(model.quadratic.hessian.diagonal()).dot(sizes * sizes))
        return gain <= min(1e-19 * energy, 1e-15 * model.fall)

    def _meets_corner(self) -> bool:
        model = self.model
        reach = np.minimum(1e-5 * model.sizes, 0.1 * model.quadratic.units)
        self.at_corner = has_corner(model.box, model.here, reach, 1e4 * model.resolution + model.least_rise)
        return self.at_corner

    def _search(self, quadratic: Quadratic) -> tuple[Vector, float] | None:
        """A lower place and its loss. The radius follows the ratio of actual to predicted fall."""
        level, resolution, best = self.model.here.loss, self.model.resolution, None
        while True:
            place, loss, length, predicted = self._try(quadratic)
            ratio = (level - loss) / predicted if predicted > 0 else math.nan
            if best and not (loss < best[1] and ratio > 0.5):
                self.radius /= 4
                return best
            if ratio > 0.01:
                best = place, loss
                if abs(ratio - 1) < 0.1 and 0.9 * self.radius < length < 1e3:
                    self.radius *= 4
                    continue
                self.radius = length / 2 if ratio < 0.25 else max(self.radius, length * (1 + (ratio > 0.7)))
                return best
            if loss <= level and 0 < predicted < 4 * resolution and length < self.radius:
                return place, loss
            self.radius = length / 3
            if not (predicted > resolution / 4 and self.radius > 1e-20):
                self.radius = self.model.boldness.radius
                return None

    def _try(self, quadratic: Quadratic) -> tuple[Vector, float, float, float]:
        """Where the step leads, the loss there, the step's length, and the fall that was predicted."""
        model, box, here = self.model, self.model.box, self.model.here
        step, length, predicted = quadratic.step(self.radius)
        place = clip(here.params + step, box.bounds)
        loss = box.loss(place)
        if box.bounds is not None:
            step = place - here.params
            within = -float(step @ (quadratic.slope + quadratic.hessian @ step / 2))
            predicted = min(predicted, max(within, 0.01 * predicted))
        # A second-order correction: a straight step climbs a curved valley's wall, so step back to its floor.
        damping = WALL * predicted / length**2 if length > 1e-100 else math.inf
        is_curved = 0.05 * predicted < abs(here.loss - predicted - loss) < 1e4 * predicted
        if is_curved and predicted > 100 * model.resolution and damping < quadratic.curvatures[-1]:
            for _ in range(2):
                across = quadratic.step_across(slope_by_losses(box, place, model.stencil), damping)
                further = clip(place + across, box.bounds)
                lower = box.loss(further) if math.isfinite(across.sum()) else math.nan
                if not lower < loss:
                    break
                place, loss = further, lower
        return place, loss, length, predicted

    def _check(self) -> Check:
        """Probe the loss along each of the Hessian's eigenvectors."""
        model, quadratic = self.model, self._free_quadratic()
        loss, margin = model.here.loss, model.margin
        probes = quadratic.stencil(RISE * margin, model.longest).probes
        found = check_along(model.box, model.here.params, loss, probes, model.sizes, margin)
        if (
            found.verdict == "lower"
            and 0 <= found.loss < loss < 1e-25 * model.fall
            and self._is_nothing(loss)
        ):
            return Check("shallow", found.direction, model.here.params, loss)
        if found.verdict == "shallow" and quadratic.curvatures[0] < 0 and abs(loss) > 1e3 * margin:
            return replace(found, verdict="level")  # A true bottom never curves down.
        if found.verdict in ("bottom", "shallow", "corner") and not model.box.noise:
            # A level, curved valley is a bottom along any straight line, but its floor has no curvature.
            for probe in probes:
                if probe.any() and abs(probe.dot(quadratic.hessian).dot(probe)) < 30 * model.resolution:
                    return replace(found, verdict="level", direction=probe)
        return found

    def _is_rounded(self) -> bool:
        """Whether what passed for a corner is one of the steps of a loss that has few digits."""
        before = self.model
        least = 1e-10 * abs(before.here.loss) + before.least_rise
        if not before.box.noise and self._noise_changed() and self.model.box.noise > least:
            return True
        self.model = before
        return False

    def _noise_changed(self) -> bool:
        """Measure the noise, and adopt it if it is far from what was assumed."""
        model, here = self.model, self.model.here
        direction = 1e-13 * np.abs(here.params) + 1e-10 * model.quadratic.units
        noise = measure_noise(model.box, here.params, here.loss, direction)
        changed = noise > 4 * model.resolution or noise < model.box.noise / 10
        if changed:
            growth = max(1.0, (noise / model.resolution) ** 0.25) if model.resolution else 1.0
            stencil = model.stencil.scaled(growth)  # Probes must rise clear of the noise.
            self.model = replace(model, box=replace(model.box, noise=noise), stencil=stencil)
        return changed
