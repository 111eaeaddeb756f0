"""What every preconditioner offers, and the schedule that those with several estimates share."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from downslope.descent.point import Point, Vector
from downslope.models.linear.backends.costs import Estimate, block_hessian_passes
from downslope.models.linear.backends.gram import Partition
from downslope.models.linear.backends.objective import LinearObjective

JOINT_WIDTH = 1500  # Coefficients up to which the Hessian between classes is measured too.
MOVED = 1e-3  # A rough Hessian is worth measuring again only after the loss has changed by this share.


class Preconditioner(ABC):
    """The objective's Hessian, or something close to it, as last measured at `measured_at`.

    Measuring is dear, so a Hessian is kept while it serves.
    """

    def __init__(self, objective: LinearObjective) -> None:
        self.objective, self.measures = objective, 0
        self.measured_at: Vector | None = None

    @property
    @abstractmethod
    def is_exact(self) -> bool:
        """Whether it measures the whole Hessian, on all rows."""

    @abstractmethod
    def _measure(self, params: Vector) -> None: ...

    @abstractmethod
    def measure_if_it_pays(self, here: Point, age: int, steps_left: float) -> bool:
        """The last measure is `age` steps old, and with it the descent would need `steps_left` more."""

    def measure(self, params: Vector) -> None:
        self._measure(params)
        self.measures, self.measured_at = self.measures + 1, params

    def tolerance(self) -> float:
        """One over the largest variance inflation factor, where that is at hand."""
        return 1.0

    def sharpen(self) -> bool:
        """Measure as exactly as it can from now on. False if it already did."""
        return False

    def change_penalty(self, objective: LinearObjective, params: Vector) -> None:
        self.objective = objective
        self.measure(params)

    def change_rows(self, objective: LinearObjective, params: Vector) -> None:
        """Go on from `params` on the sample, or from the sample on all rows."""
        self.change_penalty(objective, params)

    def hessian(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Some of the design's columns, and the Hessian between them without any penalty."""
        return None

    def dependent_groups(self) -> np.ndarray:
        """See `collinearity.dependent_groups`. Empty if no column was seen to depend on others."""
        return np.zeros(0, int)

    @property
    def idle_directions(self) -> int:
        """In how many ways one output's coefficients were seen to move without changing a prediction."""
        return 0

    @property
    def is_singular(self) -> bool:
        return len(self.dependent_groups()) > 0


class LinearPreconditioner(Preconditioner):
    """One that a smooth method can divide its slope by."""

    is_cheap = False  # Whether it is exact and so cheap that every step should be Newton's.

    @abstractmethod
    def solve(self, slope: Vector) -> Vector: ...


class ScheduledPreconditioner(Preconditioner):
    """It climbs a ladder of `estimates`, from cheap to exact.

    A dearer one is taken once the descent has spent about its cost in passes, and still has more than that
    to go. As in the ski-rental problem, that never costs much more than the best choice would have.
    `is_complete` says that the `partition` leaves out no part of the Hessian.
    """

    def __init__(
        self, objective: LinearObjective, partition: Partition, estimates: list[Estimate], is_complete: bool
    ) -> None:
        super().__init__(objective)
        self.partition, self.estimates, self.is_complete = partition, estimates, is_complete
        self._all_rows, self._loss = estimates[-1].engine, np.nan

    @property
    def is_exact(self) -> bool:
        return len(self.estimates) == 1 and self.is_complete and not self.objective.loss.has_scale

    def measure(self, params: Vector) -> None:
        super().measure(params)
        self._loss = np.nan

    def measure_if_it_pays(self, here: Point, age: int, steps_left: float) -> bool:
        if not (self._climb(steps_left) or self._is_due(here, age, steps_left)):
            return False
        self.measure(here.params)
        self._loss = here.loss
        return True

    def sharpen(self) -> bool:
        before, self.estimates = self.estimates, [replace(self.estimates[-1], single=False)]
        return before != self.estimates

    def cost(self, estimate: Estimate) -> float:
        return block_hessian_passes(self.objective, self.partition, estimate)

    def _climb(self, steps_left: float) -> bool:
        objective = self.objective
        for at in range(len(self.estimates) - 1, 0, -1):
            if objective.engine in (self.estimates[at].engine, self._all_rows):
                cost = self.cost(self.estimates[at])
                if cost < 2 * objective.evaluations and cost + 3 < steps_left:
                    del self.estimates[:at]
                    return True
        return False

    def _is_due(self, here: Point, age: int, steps_left: float) -> bool:
        objective, cost = self.objective, self.cost(self.estimates[0])
        has_moved = not abs(here.loss - self._loss) <= MOVED * objective.loss_scale(here)
        if objective.loss.is_quadratic or not (has_moved or self.is_exact or age > 10 * cost):
            return False
        patience = 2 * age + 1 if self.is_complete or objective.space.outputs > 1 else age / 2
        return cost <= patience and cost + 2 <= steps_left
