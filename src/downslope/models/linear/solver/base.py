"""What every solver offers: a step from a quadratic model of the loss, and a search along it."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from downslope.descent.l1_box import backtrack
from downslope.descent.point import Point, Vector
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.preconditioners.base import Preconditioner
from downslope.models.linear.setup import Setup

REMEMBERED_STEPS = 20  # Of L-BFGS. More steps mend a rough Hessian better, and cost two vectors each.
REACH = 5.0  # How far one coefficient may move a logit or a log in one step, unless it is already larger.


class Solver(ABC):
    """The *gain* of a step is the fall in the loss that the quadratic model predicts for it."""

    def __init__(self, setup: Setup, preconditioner: Preconditioner) -> None:
        self.setup, self.preconditioner = setup, preconditioner

    @property
    def objective(self) -> LinearObjective:
        return self.preconditioner.objective

    def __call__(self, params: Vector) -> Point:
        return self.objective(params)

    @abstractmethod
    def propose(self, here: Point) -> tuple[Vector, float]:
        """The step to the bottom of the quadratic model, and its gain."""

    @abstractmethod
    def search(self, here: Point, step: Vector) -> Point | None:
        """A lower point along the step that was just proposed, if there is one."""

    def successor(self, here: Point) -> "Solver":
        """Itself, unless the problem has outgrown it."""
        return self

    def restart(self, is_flat: bool = False) -> None:  # noqa: B027
        """Forget what the steps taught. `is_flat` says that the next one starts from no effects."""

    def noise(self, here: Point) -> float:
        """The least gain that can be told from round-off."""
        return self.objective.noise(here)


class NonsmoothSolver(Solver):
    """For a lasso or bounds. It proposes a target with exact zeros and bounds, and backtracks from it."""

    _last_gain = 0.0

    def __call__(self, params: Vector) -> Point:
        return self.objective.l1_box.add_to(self.objective(params))

    @abstractmethod
    def _find_target(self, here: Point, smooth: Point) -> tuple[Vector, float]:
        """`smooth` is the same point without the lasso."""

    @abstractmethod
    def _learn(self, before: Point, after: Point, is_whole: bool) -> None:
        """From a step, without any penalty. `is_whole` says that it reached the target."""

    def propose(self, here: Point) -> tuple[Vector, float]:
        self._target, gain = self._find_target(here, self.objective(here.params))
        self._gain = gain if gain >= 0 and np.isfinite(self._target).all() else np.inf
        return self._target - here.params, self._gain

    def search(self, here: Point, step: Vector) -> Point | None:
        objective, self._last_gain = self.objective, self._gain
        before, noise = objective.unpenalised(here.params), objective.noise(here)
        if (there := backtrack(self, here, self._target, self._gain, noise)) is None:
            return None
        self._learn(before, objective.unpenalised(there.params), there.params is self._target)
        return there

    def _least_curvatures(self, here: Point) -> Vector:
        """Rows that are all but certain leave a column no curvature, and its step would know no limit.

        Huber's scale is held back by the last gain, or it would vanish before the coefficients had settled.
        """
        if self.objective.loss.link.adds:
            return np.where(np.arange(len(here.params)) < self.objective.space.size, 0.0, self._last_gain)
        return np.abs(here.slope) / (self._reach + np.abs(here.params))

    @cached_property
    def _reach(self) -> Vector:
        stats, space = self.setup.stats, self.objective.space
        spreads = np.maximum((stats.high - stats.low) / space.scale, 1.0)
        return self.objective.by_entry(REACH / spreads[space.chosen])
