"""What every way of measuring a linear model's curvature shares: the walk, and seeing that it has no end."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from downslope.descent.point import Point, Vector, Walk
from downslope.descent.preconditioned import REMEMBERED_STEPS, Guide, SmoothGuide, walk_preconditioned
from downslope.descent.quasi_newton import LbfgsMemory
from downslope.errors import InputError
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.setup import Setup

FAR_MOVE = 0.5  # With no bottom, each step moves some logit by about 1, however little it gains.
NEWTON_PRICE = 2.5  # Up to this many passes a measure, measuring at every step beats learning from the steps.
LONGEST_FIRST_STEP = 3.0
ERRORS_LEFT = 0.04  # The promise is a twentieth. The rest is room for the error of the estimate.
# A row's curvature changes by at most e to the power of its move, so a measure is trusted up to this move.
DRIFT = 2.0
SETTLED_MOVE = 0.05
LONGEST_MOVE = 6.0  # Of a log or logit, in one step.


class LinearTerrain(ABC):
    """A surface with its curvature, for `walk_preconditioned`.

    If the loss `can_run_off`, and the walk finds that it does, `runaway` is the direction. A walk that
    `certifies` ends only where every coefficient is within `ERRORS_LEFT` standard errors of the bottom.
    """

    def __init__(self, setup: Setup, objective: LinearObjective, can_run_off: bool) -> None:
        self.setup, self.objective, self.can_run_off = setup, objective, can_run_off
        self.measures, self.certifies = 0, False
        self._measured_at: Vector | None = None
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
        return self.objective(params)

    def walk(self, start: Vector, precision: float, tol: float | None = None, is_flat: bool = False) -> Walk:
        """`is_flat` says that the start has no effects."""
        point = self(start)
        if not math.isfinite(point.loss):
            raise InputError(
                "The loss overflows at the start. Check the size of the target, offset and fixed values."
            )
        return walk_preconditioned(self, self._guide(is_flat), point, precision, tol)

    def move_to(self, objective: LinearObjective, params: Vector) -> None:
        """Carry on from `params` on another surface of the same rows: their sample, or all of them."""
        self.change_penalty(objective, params)

    def change_penalty(self, objective: LinearObjective, params: Vector) -> None:
        self.objective = objective
        self._take(params)

    def repeated_columns(self) -> np.ndarray:
        """The `dependent_groups`, as far as `begin` could see; empty if it saw none."""
        return self.objective.space.chosen[:0]

    @property
    def is_singular(self) -> bool:
        """Whether some direction has no curvature at all."""
        return len(self.repeated_columns()) > 0

    def hessian(self) -> tuple[np.ndarray, np.ndarray] | None:
        """As last measured and without any penalty: some of the design's columns, and the matrix."""
        return None

    def noise(self, here: Point) -> float:
        return self.objective.noise(here)

    def stake(self, here: Point) -> float:
        """Wild targets swell Huber's loss, but not its scale."""
        if not self.objective.loss.has_scale:
            return abs(here.loss)
        return min(abs(here.loss), 3 * self.objective.scale_at(here.params))

    def restrain(self, here: Point, step: Vector) -> Vector:
        """A rare level can overshoot until it has no curvature left, while the loss as a whole still falls.

        So either the entries that go too far are cut, or the whole step is, whichever ends lower.
        """
        objective, reach = self.objective, self._watched_reach
        if reach is None or not (np.abs(step) * reach).max(initial=0.0) > LONGEST_MOVE:
            return step
        if (move := objective.longest_move(step, self.setup.sample, is_risky=True)) <= LONGEST_MOVE:
            return step
        cut, short = step / np.maximum(np.abs(step) * reach / LONGEST_MOVE, 1.0), step * (LONGEST_MOVE / move)
        if not here.slope @ cut < here.slope @ short:
            return short
        cut /= max(1.0, objective.longest_move(cut, self.setup.sample, is_risky=True) / (2 * LONGEST_MOVE))
        return cut if self(here.params + cut).loss < self(here.params + short).loss else short

    @cached_property
    def _watched_reach(self) -> Vector | None:
        """How far each entry of the vector moves a row, among those that `restrain` watches."""
        objective, columns = self.objective, self.setup.stats
        if objective.loss.link.adds or (objective.loss.has_classes and not columns.two_valued.any()):
            return None
        reach = (columns.high - columns.low) / objective.space.scale
        return objective.by_entry(
            (reach * (columns.two_valued | (not objective.loss.has_classes)))[objective.space.chosen]
        )

    def allowance(self, here: Point) -> float:
        """The Newton decrement bounds the distance of every coefficient, in textbook standard errors."""
        if not self.certifies:
            return math.inf
        loss = self.objective.loss
        half_dispersion = (
            self.stake(here) / (3 if loss.has_scale else 1) if loss.has_dispersion or loss.has_scale else 0.5
        )
        return ERRORS_LEFT**2 * half_dispersion / self.setup.rows_worth

    def renew(self, here: Point) -> bool:
        if not self.certifies or self._measured_at is None or self._measured_at is here.params:
            return False
        if not self._moves_by(here, here.params - self._measured_at, DRIFT):
            return False
        self._take(here.params)
        return True

    def is_settled(self, here: Point, step: Vector) -> bool:
        return not (self.certifies and self._moves_by(here, step, SETTLED_MOVE))

    def _moves_by(self, here: Point, step: Vector, distance: float) -> bool:
        """Whether a step changes the curvature of some row. The sample holds those that stand out."""
        objective = self.objective
        if objective.loss.has_scale:
            distance *= objective.scale_at(here.params)
        elif objective.loss.link.adds:
            return False
        return objective.moves_by(step, distance, self.setup.stats, self.setup.sample)

    def _count_measure(self, params: Vector) -> None:
        self.measures, self._measured_at = self.measures + 1, params

    def is_bottomless(self, here: Point, step: Vector | None) -> bool:
        if not self.can_run_off:
            return False
        objective = self.objective
        if step is None:
            self.runaway = here.params
            return self.separates_all(here)
        self.runaway = step
        return objective.moves_by(step, FAR_MOVE, self.setup.stats)

    def separates_all(self, here: Point) -> bool:
        """A single row on the wrong side of the boundary would cost log(2)."""
        objective, least = self.objective, self.setup.table_stats.least_weight
        return objective.loss.has_classes and here.loss * objective.total_weight < 0.5 * least

    def _guide(self, is_flat: bool, remembered: int = REMEMBERED_STEPS) -> Guide:
        loss = self.objective.loss
        first_length = _fisher_length if is_flat and loss.has_classes and loss.outputs == 1 else None
        return SmoothGuide(self, LbfgsMemory(remembered) if remembered else None, first_length)


def _fisher_length(gain: float) -> float:
    """Newton's first step is a least-squares fit to the classes, with an R² of twice its gain.

    Divided by 1 - R², it is Fisher's discriminant, which is the bottom if each class's rows are normal.
    """
    return 1 / max(1 - 2 * gain, 1 / LONGEST_FIRST_STEP)
