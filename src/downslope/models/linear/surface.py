"""The objective of a linear model: the mean loss over an engine's rows, plus the ridge penalty."""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from downslope.descent.point import Point, Vector
from downslope.engines.engine import Engine, add_up
from downslope.models.linear.units import Units
from downslope.models.losses import Loss

ROUND_OFF = 4 * np.finfo(float).eps
LEAST_SCALE = 1e-12  # Of Huber's first scale. An exact fit would drive the scale to zero.
SPENT_SCALE = 100 * LEAST_SCALE


@dataclass(eq=False)
class Surface:
    """loss = shown * (sum(weight * row loss) / total weight + constant + sum(ridge * vector**2) / 2).

    For Huber's loss the vector has one more entry: the log of the scale, over `loss.shape`. `lasso` is the
    charge for each entry's size, which has corners and so is left to `CorneredTerrain` to add.
    """

    engine: Engine
    loss: Loss
    units: Units
    ridge: np.ndarray
    total_weight: float
    constant: float
    target_size: float
    lasso: np.ndarray | None = None
    evaluations: int = 0
    _scales: dict[float, Loss] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return self.units.size + self.loss.has_scale

    @cached_property
    def vector_ridge(self) -> np.ndarray | None:
        return self.by_entry(self.ridge) if self.ridge.any() else None

    def by_entry(self, strengths: np.ndarray) -> Vector:
        """A penalty's strength on each free column, as one on each entry of the vector, in the shown loss."""
        each = np.tile(self.loss.shown * strengths, self.loss.outputs)
        return np.append(each, np.zeros(int(self.loss.has_scale)))

    def loss_at(self, params: Vector) -> Loss:
        if not self.loss.has_scale:
            return self.loss
        return self.loss.with_shape(float(self.loss.shape * (np.exp(params[-1]) + LEAST_SCALE)))

    def scale_bend(self, params: Vector) -> float:
        """By the log of its scale, Huber's loss bends by about a third of that scale."""
        return self.loss_at(params).shape / 3

    def __call__(self, params: Vector) -> Point:
        return self.add_ridge(self.bare(params))

    def add_ridge(self, bare: Point) -> Point:
        if self.vector_ridge is None:
            return bare
        pull = self.vector_ridge * bare.params
        return Point(bare.params, bare.loss + 0.5 * float(pull @ bare.params), bare.slope + pull)

    def bare(self, params: Vector) -> Point:
        """One pass, for the loss without any penalty."""
        self.evaluations += 1
        units, loss = self.units, self.loss_at(params)
        work = partial(units.design.loss_and_slope, loss, units.design_coef(params))
        total, sums, squares = add_up(self.engine.map(work))
        value = float(total) / self.total_weight + self.constant
        slope = units.vector_slope(sums) / self.total_weight
        if loss.has_scale:
            growth = self.loss.shape * np.exp(params[-1])
            slope = np.append(slope, 0.5 * (1 - squares / self.total_weight) * growth)
        return (
            Point(params, value, slope)
            if loss.shown == 1
            else Point(params, loss.shown * value, loss.shown * slope)
        )

    def show(self, point: Point) -> Point:
        """A point as a run records it: in the user's units, and with Huber's scale set aside."""
        if self.loss.has_scale:
            self._scales[point.loss] = self.loss_at(point.params)
        return self.units.show(point)

    def fitted_loss(self, shown: Point) -> Loss:
        return self._scales.get(shown.loss, self.loss)

    def noise(self, here: Point) -> float:
        """The round-off in the loss, which grows with the terms that cancel in a prediction."""
        params = here.params[: self.units.size]
        size, loss = math.sqrt(params @ params), abs(here.loss)
        if self.loss.link != "identity":
            return ROUND_OFF * (1 + size) * (loss + abs(self.constant))
        error = ROUND_OFF * (size + abs(self.target_size))
        if self.loss.has_scale:
            # Near its floor, the scale magnifies the errors' round-off until the slope is mostly noise.
            is_spent = here.params[-1] < math.log(SPENT_SCALE)
            return error + ROUND_OFF * loss + is_spent * SPENT_SCALE * self.loss.shape
        return error * (error + 2 * math.sqrt(loss)) + ROUND_OFF * loss
