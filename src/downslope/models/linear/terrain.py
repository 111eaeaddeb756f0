"""What every way of measuring a linear model's curvature shares: the walk, and seeing that it has no end."""

import math
from abc import ABC, abstractmethod

import numpy as np

from downslope.descent.curved import REMEMBERED_STEPS, Guide, SmoothGuide, walk_curved
from downslope.descent.memory import StepMemory
from downslope.descent.point import Point, Vector, Walk
from downslope.errors import InputError
from downslope.models.linear.setup import Setup
from downslope.models.linear.surface import Surface

FAR_MOVE = 0.5  # With no bottom, each step moves some logit by about 1, however little it gains.
NEWTON_PRICE = 2.5  # Up to this many passes a measure, measuring at every step beats learning from the steps.
LONGEST_FIRST_STEP = 3.0


class LinearTerrain(ABC):
    """A surface with its curvature, for `walk_curved`.

    If the loss `can_run_off`, and the walk finds that it does, `runaway` is the direction.
    """

    def __init__(self, setup: Setup, surface: Surface, can_run_off: bool) -> None:
        self.setup, self.surface, self.can_run_off = setup, surface, can_run_off
        self.measures = 0
        self.runaway: Vector | None = None

    @property
    @abstractmethod
    def is_exact(self) -> bool: ...

    @abstractmethod
    def begin(self, start: Vector) -> bool:
        """Take the first measure. False if that shows the table not to suit this terrain."""

    @abstractmethod
    def measure(self, here: Point, age: int, steps_left: float) -> bool: ...

    @abstractmethod
    def divide(self, slope: Vector) -> Vector: ...

    @abstractmethod
    def _take(self, params: Vector) -> None:
        """Measure the curvature at `params`."""

    def __call__(self, params: Vector) -> Point:
        return self.surface(params)

    def walk(self, start: Vector, precision: float, tol: float | None = None, is_flat: bool = False) -> Walk:
        """`is_flat` says that the start has no effects."""
        point = self(start)
        if not math.isfinite(point.loss):
            raise InputError(
                "The loss overflows at the start. Check the size of the target, offset and fixed values."
            )
        return walk_curved(self, self._guide(is_flat), point, precision, tol)

    def move_to(self, surface: Surface, params: Vector) -> None:
        """Carry on from `params` on another surface of the same rows: their sample, or all of them."""
        self.change_penalty(surface, params)

    def change_penalty(self, surface: Surface, params: Vector) -> None:
        self.surface = surface
        self._take(params)

    def repeated_columns(self) -> np.ndarray:
        """The design's columns that are exact sums of multiples of others, as far as `begin` could see."""
        return self.surface.units.chosen[:0]

    def noise(self, here: Point) -> float:
        return self.surface.noise(here)

    def stake(self, here: Point) -> float:
        """Wild targets swell Huber's loss, but not its scale."""
        if not self.surface.loss.has_scale:
            return abs(here.loss)
        return min(abs(here.loss), 3 * self.surface.scale_at(here.params))

    def is_bottomless(self, here: Point, step: Vector | None) -> bool:
        if not self.can_run_off:
            return False
        surface = self.surface
        if step is None:  # A single row on the wrong side of the boundary would cost log(2).
            self.runaway, least = here.params, self.setup.survey.least_weight
            return surface.loss.has_classes and here.loss * surface.total_weight < 0.5 * least
        self.runaway = step
        return surface.moves_by(step, FAR_MOVE, self.setup.columns)

    def _guide(self, is_flat: bool, remembered: int = REMEMBERED_STEPS) -> Guide:
        loss = self.surface.loss
        first_length = _fisher_length if is_flat and loss.has_classes and loss.outputs == 1 else None
        return SmoothGuide(self, StepMemory(remembered) if remembered else None, first_length)


def _fisher_length(gain: float) -> float:
    """Newton's first step is a least-squares fit to the classes, with an R² of twice its gain.

    Divided by 1 - R², it is Fisher's discriminant, which is the bottom if each class's rows are normal.
    """
    return 1 / max(1 - 2 * gain, 1 / LONGEST_FIRST_STEP)
