"""The proximal Newton method (Lee, Sun and Saunders, 2014), on a working set of columns, as in glmnet.

Most coefficients of a lasso rest at zero, so the Hessian covers only the columns in use and those nearest to
joining them. Each step goes to the exact bottom of that quadratic model plus the lasso, within the bounds.
"""

from typing import Self

import numpy as np

from downslope.descent.point import Point, Vector
from downslope.models.linear.backends.costs import Estimate
from downslope.models.linear.backends.gram import MOST_FULL_DENSE, MOST_FULL_SPARSE
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.design.parametrisation import ParameterSpace
from downslope.models.linear.preconditioners.base import JOINT_WIDTH
from downslope.models.linear.preconditioners.working_set import WorkingSetHessian
from downslope.models.linear.setup import Setup
from downslope.models.linear.solver.base import NonsmoothSolver, Solver
from downslope.models.linear.solver.coordinate_descent import QuadraticModel
from downslope.models.linear.solver.owlqn import OwlQN

ALL_COLUMNS = 256  # Up to this many coefficients, one Hessian of all costs less than a growing working set.
SPARE_COLUMNS = 100  # In the working set beside those in use. More make it last, and cost their square.


def most_working(space: ParameterSpace) -> int:
    """The coefficients that a working set may hold."""
    is_dense = space.design.dense_width > space.design.sparse_width
    return JOINT_WIDTH if space.outputs > 1 else MOST_FULL_DENSE if is_dense else MOST_FULL_SPARSE


class ProximalNewton(NonsmoothSolver):
    """Its `_damping` rises after a step that fell short of its target, as Levenberg–Marquardt's does."""

    preconditioner: WorkingSetHessian
    _model: QuadraticModel | None = None
    _damping = 0.0

    @classmethod
    def at(cls, setup: Setup, objective: LinearObjective, start: Vector, is_path: bool) -> Self:
        """`is_path` says that many penalties will follow, so that one Hessian of all columns may pay."""
        space, size, loss = objective.space, objective.size, objective.loss
        engines, takes_all = (
            [each for each in (setup.sample, objective.engine) if each],
            space.size <= ALL_COLUMNS,
        )
        is_small = takes_all and not setup.sample
        if loss.is_quadratic and (
            is_small or (is_path and size <= min(most_working(space), objective.engine.rows))
        ):
            objective.learn_quadratic(start)
            engines, takes_all = engines[-1:], True
        estimates = [Estimate(engine, space.outputs > 1) for engine in engines]
        return cls(setup, WorkingSetHessian(objective, estimates, np.full(len(space.chosen), takes_all)))

    def successor(self, here: Point) -> Solver:
        """It renews the working set if a column outside wants to move; past its limit, OWL-QN takes over."""
        objective, hessian, space = self.objective, self.preconditioner, self.objective.space
        if hessian.working.all():
            return self
        in_use = ~space.by_output(objective.l1_box.active(here.params)).all(axis=0)
        wanted = in_use | space.by_output(here.slope).any(axis=0)
        if hessian.working.any() and not (wanted & ~hessian.working).any():
            return self
        used, most = int(in_use.sum()), most_working(space) // space.outputs
        least = min(used + SPARE_COLUMNS // space.outputs + 1, len(space.chosen))
        if least > most:
            solver = OwlQN.at(self.setup, objective, hessian.estimates, here.params)
            solver.preconditioner.measures += hessian.measures
            return solver
        size = min(least + min(max(2 * (int(wanted.sum()) - used), used // 4), used), most)
        rates = objective.l1_box.descent_rates(here.params, objective(here.params).slope)
        violation = np.where(in_use, np.inf, space.by_output(np.maximum(*rates)).max(axis=0))
        working = np.zeros(len(violation), bool)
        working[np.argsort(-violation, kind="stable")[:size]] = True
        hessian.work_on(working)
        return self

    def _find_target(self, here: Point, smooth: Point) -> tuple[Vector, float]:
        objective, hessian = self.objective, self.preconditioner
        if hessian.matrix is None:
            hessian.measure(here.params)
        assert hessian.matrix is not None
        if self._model is None or self._model.matrix is not hessian.matrix:
            self._model = QuadraticModel(hessian.entries, hessian.matrix, objective.space.design.compiled)
        ridge = np.zeros(objective.size) if objective.vector_ridge is None else objective.vector_ridge
        return self._model.minimise(
            smooth, objective.l1_box, ridge, self._least_curvatures(here), self._damping
        )

    def _learn(self, before: Point, after: Point, is_whole: bool) -> None:
        hessian, self._damping = self.preconditioner, self._damping / 4 if is_whole else 1.0
        is_known = hessian.is_exact and self.objective.loss.is_quadratic
        if self._model and not is_known and self._gain > self.noise(before):
            self._model.learn(before, after)
