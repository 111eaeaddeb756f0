"""Where a descent stands, the bowl around it, and the probes that will measure the next."""

import math
from dataclasses import dataclass

import numpy as np

from downslope.descent.blackbox.hessians import (
    Frame,
    Survey,
    by_residuals,
    by_slopes,
    mended,
    sketch_by_residuals,
    slope_by_losses,
)
from downslope.descent.blackbox.objective import EPSILON, Terrain
from downslope.descent.blackbox.quadratic import Model, facing
from downslope.descent.point import Point, Vector

LONGEST_PROBE = 1e-3  # Of a parameter's size. Longer probes see gentler curvature, and less of what is local.
ROUND = 1e-4  # A bowl whose gentlest curvature is this share of its sharpest gets the quicker survey.
SKETCH_LEAST = 4  # With fewer parameters, a survey costs hardly more than the slope that a sketch needs.
SKETCH_FALL = 1e-12  # Of the loss. After a smaller fall the end is near, and needs a survey anyway.


@dataclass(frozen=True)
class Gait:
    """How boldly to step.

    A parameter's unit is the move that would change the loss by its whole size, but at most `stride` times
    the parameter's own size. The first step is at most `radius` units long.
    """

    radius: float = 1.0
    stride: float = 1.0


class Surveyor:
    """`here` is the lowest point so far, and `model` the bowl around it: measured, unless it `is_sketch`.

    `sizes` holds each parameter's size, `frame` the probes of the next survey, and `longest` how far a probe
    may move each parameter. Two changes of the loss are too small to mean anything: `doubt` is its round-off
    and noise, and `least_rise` what the parameters' last digits are worth.
    """

    def __init__(self, terrain: Terrain, start: Point, sizes: Vector, frame: Frame, gait: Gait) -> None:
        self.terrain, self.here, self.frame, self.gait = terrain, start, frame, gait
        self.first_loss, self.first_sizes = start.loss, sizes
        self.sizes, self.doubt, self.least_rise = sizes, terrain.doubt(start.loss), 0.0
        self.longest, self.is_sketch = LONGEST_PROBE * sizes, False
        self.model: Model | None = None

    @property
    def bowl(self) -> Model:
        """The model, once there has been a survey."""
        assert self.model is not None
        return self.model

    def measure(self, survey: Survey, params: Vector, loss: float) -> bool:
        """Move to `params`, and survey the bowl there. Probes that meet an edge of the loss are shortened."""
        frame = self.frame
        for _ in range(6):
            slope, matrix = survey(self.terrain, params, loss, frame)
            if math.isfinite(matrix.sum() + slope.sum()):
                break
            frame = frame.scaled(0.03)
        else:
            self.here = Point(params, loss, self.here.slope)
            return False
        here = Point(params, loss, slope) if survey is by_slopes else self._point(params, loss, slope)
        self._stand(here, slope, matrix)
        return True

    def advance(self, survey: Survey, params: Vector, loss: float, promised: float, may_sketch: bool) -> bool:
        """Move to a lower place, with the cheapest bowl that will do. Only a round one is spared a survey."""
        if self.frame.is_plain:
            is_far = self.here.loss - loss > SKETCH_FALL * abs(loss)
            if may_sketch and is_far and self._sketch(survey, params, loss):
                return True
            # Straight residuals give only a part of the curvature, too little to vouch for the next point.
            is_whole = not self.is_sketch and survey is not by_residuals
            if is_whole and promised < 1e-11 * abs(loss) and self._carry_over(params, loss):
                return True
        return self.measure(survey, params, loss)

    def _sketch(self, survey: Survey, params: Vector, loss: float) -> bool:
        terrain, exact = self.terrain, self.terrain.exact
        if survey is by_residuals:
            slope, matrix = sketch_by_residuals(terrain, params, self.frame)
            here = self._point(params, loss, slope)
        elif len(params) >= SKETCH_LEAST:
            slope = exact(params).slope if exact else slope_by_losses(terrain, params, self.frame)
            matrix = mended(self.bowl.matrix, params - self.here.params, slope - self.bowl.slope)
            here = Point(params, loss, slope)
        else:
            return False
        if not math.isfinite(matrix.sum() + slope.sum()):
            return False
        self._stand(here, slope, matrix)
        self.is_sketch = True
        return True

    def _carry_over(self, params: Vector, loss: float) -> bool:
        """Move to `params` with the same bowl, if the step was too short to change it and reached bottom."""
        step = params - self.here.params
        there = self.bowl.tilted(self.bowl.slope + self.bowl.matrix.dot(step))
        left = facing(there, params, self.terrain.bounds, 1.0).promise()
        if (np.abs(step) > 1e-6 * self.sizes).any() or left > self.doubt:
            return False
        self.here, self.model = self._point(params, loss, there.slope), there
        return True

    def _point(self, params: Vector, loss: float, slope: Vector) -> Point:
        """For the record, which gets the exact slope where that is worth its cost."""
        exact = None if self.terrain.thrifty else self.terrain.exact
        return Point(params, loss, exact(params).slope if exact else slope)

    def _stand(self, here: Point, slope: Vector, matrix: Vector) -> None:
        self.here, self.is_sketch = here, False
        loss, size, bends = here.loss, np.abs(here.params), np.abs(matrix.diagonal())
        self.sizes = np.maximum(size, self.first_sizes)
        # Rounding the parameters moves the loss too, which is all the doubt there is where it nears zero.
        energy = float(bends.dot(size * size))
        self.doubt = self.terrain.doubt(loss) + EPSILON * (float(np.abs(slope).dot(size)) + EPSILON * energy)
        self.least_rise = 1e-24 * energy + 1e-300
        depth = max(abs(loss), 1e-6 * (self.first_loss - loss)) or 1.0
        self.model = Model.of(
            slope, matrix, np.minimum(self.gait.stride * self.sizes, np.sqrt(2 * depth / bends))
        )
        self._lay_probes(bends, depth)

    def _lay_probes(self, bends: Vector, depth: float) -> None:
        """A probe should lift the loss by far more than its doubt, and by far less than its size."""
        loss, model = self.here.loss, self.bowl
        span = float(bends.dot(self.sizes * self.sizes)) or math.inf
        rise = max(math.sqrt(self.doubt) * math.sqrt(min(abs(loss), span)), 100 * self.doubt, self.least_rise)
        blur = self.doubt / span
        longest = max(LONGEST_PROBE, min(3 * math.sqrt(rise / depth), 1.0), min(3 * blur**0.25, 0.1))
        self.longest = longest * self.sizes
        is_plain = longest == LONGEST_PROBE and model.curvatures[0] > ROUND * model.curvatures[-1]
        self.frame = model.frame(rise, self.longest, is_plain and not self.terrain.noise)
