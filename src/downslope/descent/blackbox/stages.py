"""The default descent of a function: which walk to take, and what to try if it fails."""

import math
from collections.abc import Generator
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Literal

import numpy as np

from downslope.descent.blackbox.hessians import Frame, Survey, by_losses, by_residuals, by_slopes
from downslope.descent.blackbox.lbfgs import ManyParameters
from downslope.descent.blackbox.local_model import Gait
from downslope.descent.blackbox.nonsmooth import descend_rough
from downslope.descent.blackbox.nudging import Nudger
from downslope.descent.blackbox.objective import Terrain
from downslope.descent.blackbox.optimality import Ground, Inspection
from downslope.descent.blackbox.profile import look_closer, runs_off
from downslope.descent.blackbox.quadratic import facing
from downslope.descent.blackbox.trust_region import CRAWL, PATIENCE, Newton
from downslope.descent.bounds import clip, is_flat, movable
from downslope.descent.curvature import bend_at, extreme_curvatures
from downslope.descent.point import FAR_AWAY, Point, Stop, Vector, Walk, inner

# Numbers of parameters. A measured bowl is the surest guide, and costs n slopes or n² losses an epoch.
CHEAPER_BY_LOSSES = 6  # Up to here the losses cost less than autograd's slopes.
NEWTON_MOST = 16  # Up to here the bowl is kept from epoch to epoch,
DOUBLE_CHECK_MOST = 50  # to here it is measured at the end of any long descent,
RESCUE_MOST = 150  # to here when L-BFGS fails, or in every epoch if there are residuals,
RESCUE_EXACT_MOST = 1_000  # and to here when L-BFGS is slow and slopes are exact.
ROUGH_MOST = 500  # Up to here corners are followed, with a matrix of n² numbers.

ATTEMPT_EPOCHS = 2_500
RESCUE_SLOPES = 4_000  # About what a rescue may spend before L-BFGS goes on.
FLOOR_LEADS = 6  # How often an attempt goes on from a lower place on a valley's floor.
FRESH_STARTS = 3  # Each can bring the parameters some ten digits nearer to their true size.
SHRUNK = 1e-5  # A parameter that ends under this share of its start was judged by too coarse a measure.
TINY = 1e-9  # A larger loss never counts as zero, however vast the numbers on the way to it were.
# Tried in turn from the start, until one ends at a clear bottom: they tend to fail on different problems.
GAITS = (Gait(), Gait(radius=0.1, stride=0.2), Gait(stride=1e3))

Stage = Generator[Point, None, None]


@dataclass
class End:
    """Where a stage ended and on what ground. `involved` are the positions along which it is flat.

    `is_blind` says that a search got here after the bowls had failed, with no corner to account for that.
    """

    point: Point
    ground: Ground | Literal["stalled", "budget"]
    newton: Newton | None = None
    involved: list[int] = field(default_factory=list)
    is_blind: bool = False


class Descent:
    """`end` is where the latest stage ended, and `lowest` the lowest point of any."""

    def __init__(self, terrain: Terrain, nudger: Nudger, start: Point, tol: float | None) -> None:
        self.terrain, self.nudger, self.start, self.tol = terrain, nudger, start, tol
        self.objective = terrain.exact or nudger
        self.end, self.lowest, self.sharpest = End(start, "budget"), start, 0.0
        self.origin = start  # The point from which the parameters take their sizes.
        self.random_noise = terrain.noise
        self.story: list[str] = []

    def walk(self) -> Walk:
        """The points of every stage, cut short by `tol`, or by a loss that has no bottom."""
        start, bounds = self.start, self.terrain.bounds
        yield start
        if is_flat(start, bounds, self.tol):
            return "converged"
        far_away = max(FAR_AWAY**2, 1e20 * inner(start.params, start.params))
        for point in self._stages():
            if point.loss <= self.lowest.loss:
                self.lowest = point
            yield point
            if is_flat(point, bounds, self.tol):
                self.end = End(point, "bottom", self.end.newton)
                return "converged"
            if point.loss < -FAR_AWAY * max(1.0, abs(start.loss)):
                return "unbounded"
            if inner(point.params, point.params) > far_away:
                return "unbounded"
            if 0 < point.loss < 1e-40 * min(1.0, start.loss) and self._fades(point):
                self.end = End(point, "plateau")
                return "stalled"
        return self._stop()

    def _fades(self, point: Point) -> bool:
        """Whether a loss that is all but zero is smaller still further out, and so only tends to zero."""
        further = clip(2 * point.params - self.start.params, self.terrain.bounds)
        loss = self.terrain.loss(further)
        # A hinge is exactly zero further out; a fading loss is so only once it underflows.
        return 0 <= loss < point.loss * (1e-6 if point.loss > 1e-60 else 1) and (
            loss > 0 or point.loss < 1e-150
        )

    def _stages(self) -> Stage:
        """Descend, and go on afresh from an end that was judged by measures which no longer suit it."""
        how = "where it began (Newton's method)" if self._is_few() else "met by the steps before it (L-BFGS)"
        self.story.append(f"Each step was corrected for the curvature {how}.")
        yield from self._from(self.start)
        for _ in range(FRESH_STARTS):
            before, origin = self.end, self._fresh_origin()
            if origin is None:
                break
            self.origin, noise, self.terrain.noise = origin, self.terrain.noise, self.random_noise
            yield from self._from(origin)
            if not self._overturns(before):
                self.end = replace(before, point=min(before.point, self.end.point, key=attrgetter("loss")))
                self.terrain.noise = min(noise, self.terrain.noise)
                break
        if self.end.point.loss < self.lowest.loss:  # An inspection found it, and no step led on from there.
            yield self.end.point

    def _overturns(self, before: End) -> bool:
        """Whether the latest end tells more than an earlier one. A fresh descent may stall at a bottom."""
        end, loss = self.end, self.end.point.loss
        gain = before.point.loss - loss
        if end.ground == "stalled":
            return abs(loss) > TINY and gain > 1e-6 * abs(loss)
        margin = end.newton.margin() if end.newton else 1e3 * self.terrain.doubt(loss)
        return gain > margin or (before.is_blind and end.ground == "plateau")

    def _is_few(self) -> bool:
        return len(self.start.params) <= (RESCUE_MOST if self.terrain.residuals else NEWTON_MOST)

    def _fresh_origin(self) -> Point | None:
        """Where to go on, if sizes and probes that were taken from a distant start are too coarse here."""
        end, here, noise = self.end, self.end.point, self.terrain.noise
        if end.is_blind:
            return self.objective(here.params)
        if end.ground not in ("bottom", "shallow", "level"):
            return None
        zero = min(end.newton.least_rise, TINY) if end.newton else 0.0
        shrunk = np.abs(here.params) < SHRUNK * np.abs(self.origin.params)
        if shrunk.any():
            zeroed = clip(np.where(shrunk, 0.0, here.params), self.terrain.bounds)
            loss = self.terrain.loss(zeroed)
            if 0 <= loss <= zero and 0 <= here.loss < TINY:
                return None
            if not math.isclose(loss, here.loss, rel_tol=1e-12):
                return self.objective(zeroed if loss < here.loss else here.params)
        # After a vast fall, the round-off of probes that are far too long passes for noise.
        left = abs(here.loss)
        if noise > max(self.random_noise, 1e-9 * left) and zero < left < 1e-9 * self.origin.loss:
            return self.objective(here.params)
        return None

    def _from(self, here: Point) -> Stage:
        if self._is_few():
            yield from self._by_bowls(here, ATTEMPT_EPOCHS)
            return
        size = len(here.params)
        can_measure = size <= (RESCUE_EXACT_MOST if self.terrain.exact else RESCUE_MOST)
        epochs = yield from self._by_memory(here, 12 * size if can_measure else math.inf)
        ground = self.end.ground
        doubtful = ground != "bottom" or size <= min(epochs, DOUBLE_CHECK_MOST)
        if ground == "budget" or (doubtful and size <= RESCUE_MOST):
            yield from self._by_bowls(self.end.point, max(RESCUE_SLOPES // size, 2 * CRAWL))
            if self.end.ground == "budget":
                yield from self._by_memory(self.end.point, math.inf)
        elif size <= ROUGH_MOST and ground == "stalled" and self.terrain.noise <= 1e-9 * abs(self.start.loss):
            sizes = np.abs(self.end.point.params)
            yield from self._rough(np.maximum(sizes, sizes.mean() or 1.0))

    def _by_memory(self, here: Point, epochs: float) -> Generator[Point, None, int]:
        many = ManyParameters(self.terrain, self.objective, self.start, here, self.origin.params, self.tol)
        ground = yield from many.walk(epochs)
        self.end, self.sharpest = End(many.here, ground), many.sharpest
        return many.epochs

    def _by_bowls(self, here: Point, epochs: int) -> Stage:
        nudger, best = self.nudger, None
        sizes = nudger.sizes(nudger(here.params, here.loss))
        for tried, gait in enumerate(GAITS if len(sizes) <= NEWTON_MOST else GAITS[:1]):
            if tried == 1:
                self.story.append(
                    "The first descent found no clear bottom, so others were tried from the start."
                )
            if tried and self.terrain.noise:  # The first nudges were chosen before the noise was known.
                sizes = nudger.sizes(nudger(here.params))
            probes = np.minimum(100 * nudger.nudges, 0.1 * sizes)  # Idle parameters have vast nudges.
            newton = Newton(self.terrain, here, sizes, Frame.along_parameters(probes), gait)
            end = yield from self._attempt(newton, epochs, tried)
            margin = newton.margin()
            gain = best.point.loss - end.point.loss if best else math.inf
            if best is None or gain > margin or (gain >= -margin and end.ground in ("bottom", "shallow")):
                best = end
            self.end = best
            at_zero = best.ground == "level" and abs(best.point.loss) <= margin
            if best.ground in ("bottom", "shallow", "corner") or abs(gain) <= margin or at_zero:
                break
        # Noise looks level, and so does one step of a staircase.
        is_blank = self.end.ground == "level" and (self.terrain.noise or not self.end.point.slope.any())
        if self.end.ground in ("stalled", "corner", "plateau") or is_blank:
            yield from self._rough(np.maximum(np.abs(self.end.point.params), sizes))
        elif self.tol is not None:
            yield from self._polish()

    def _surveys(self, use_residuals: bool) -> list[Survey]:
        """The ways to measure a bowl, cheapest first."""
        terrain, size = self.terrain, len(self.start.params)
        surest = by_slopes if terrain.exact else by_losses
        if terrain.residuals and use_residuals:
            return [by_residuals, surest]
        if terrain.exact and not terrain.by_formula and size <= CHEAPER_BY_LOSSES:
            return [by_losses, surest]
        return [surest]

    def _attempt(self, newton: Newton, epochs: int, tried: int) -> Generator[Point, None, End]:
        """Residuals can lead into a long valley, so their attempt is short, and the next does without."""
        if self.terrain.residuals and not tried and len(newton.sizes) <= NEWTON_MOST:
            epochs = 2 * PATIENCE
        surveys, quickest = self._surveys(use_residuals=tried != 1), self._surveys(use_residuals=False)[0]
        self.end = End(newton.here, "budget", newton)
        newton.may_sketch = not tried and self.tol is None
        for _ in range(FLOOR_LEADS):
            walk = newton.walk(surveys)
            try:
                for _ in range(epochs):
                    yield next(walk)
                return End(newton.here, "budget", newton)
            except StopIteration as stopped:
                found: Inspection | None = stopped.value
            if found is None:
                break
            far = np.abs(newton.here.params) > 100 * newton.first_sizes
            if far.any() and runs_off(newton, far, quickest):
                return End(newton.here, "plateau", newton, np.flatnonzero(far).tolist())
            if found.ground in ("bottom", "shallow", "level"):
                found = look_closer(newton, surveys[0]) or found
            if found.ground != "slope":
                return End(newton.here, found.ground, newton, found.involved(newton.sizes))
            newton.here, newton.radius = self.objective(found.params), newton.gait.radius
            yield newton.here
        return End(newton.here, "stalled", newton)

    def _rough(self, sizes: Vector) -> Stage:
        end = self.end
        here, is_bottom = yield from descend_rough(
            self.terrain, self.objective, end.point, sizes, self.start.loss
        )
        gained = end.point.loss - here.loss > 1e-9 * abs(here.loss) + 10 * self.terrain.noise
        if end.ground in ("plateau", "level") and not gained:
            end.point = here
        else:
            self.story.append("The loss is not smooth near the end, so the last steps were found by search.")
            self.end = End(here, "corner" if is_bottom else "stalled")
            self.end.is_blind = gained and end.ground != "corner" and self._is_few()

    def _polish(self) -> Stage:
        """Steps too small for the loss to show, which still shrink the slope toward `tol`."""
        newton, bounds = self.end.newton, self.terrain.bounds
        if newton is None or newton.model is None:
            return
        here = self.objective(self.end.point.params)
        for _ in range(5):
            step = facing(newton.model.tilted(here.slope), here.params, bounds, 1.0).step(1.0)[0]
            here = self.objective(clip(here.params + step, bounds))
            if not here.loss <= newton.here.loss + 100 * newton.doubt:
                return
            yield here

    def _stop(self) -> Stop:
        end, loss = self.end, self.end.point.loss
        fall, zero = self.start.loss - loss, end.newton.least_rise if end.newton else 0.0
        if end.ground in ("plateau", "stalled") and fall and 0 <= loss <= min(zero, 1e-20 * fall):
            end.ground = "bottom"  # A loss such as a hinge reaches zero, and stays there.
        elif end.ground != "budget" and self.terrain.noise > 1e-3 * max(fall, abs(loss)):
            end.ground = "stalled"
        if end.ground == "budget":
            return "budget"
        return "stalled" if end.ground in ("stalled", "plateau") else "converged"

    def max_learning_rate(self) -> float | None:
        here, bounds, newton = self.lowest, self.terrain.bounds, self.end.newton
        moving, sharpest = movable(here, bounds), self.sharpest
        if bounds and not moving.any():
            return None
        if newton and newton.model and not newton.is_sketch:
            matrix = newton.model.matrix
            sharpest = float(np.linalg.eigvalsh(matrix[moving][:, moving] if bounds else matrix)[-1])
        elif not sharpest:
            bend = bend_at(
                lambda params: self.objective(params).slope, here.params, here.slope, moving, bounds
            )
            sharpest = extreme_curvatures(bend, moving, probes=8)[1]
        return 2 / sharpest if sharpest > 0 else None
