"""The dense preconditioner: the whole Hessian on all rows, inverted outright."""

import numpy as np

from downslope.descent.point import Point, Vector
from downslope.models.linear.backends.costs import NEWTON_PASSES
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.online.expansion import leading_block
from downslope.models.linear.preconditioners.base import LinearPreconditioner
from downslope.models.linear.preconditioners.factors import (
    SINGLE_WEAK,
    WEAK,
    has_vanished,
    inverse_root,
    with_gauge_fixed,
)


class DensePreconditioner(LinearPreconditioner):
    """`cost` is that of one Hessian, in passes."""

    def __init__(self, objective: LinearObjective, start: Vector, cost: float) -> None:
        super().__init__(objective)
        self._cost = cost
        self.is_cheap = self.is_exact and (cost <= NEWTON_PASSES or objective.loss.is_quadratic)
        if objective.loss.is_quadratic:
            objective.learn_quadratic(start)
        self.measure(start)

    @property
    def is_exact(self) -> bool:
        return not self.objective.loss.has_scale

    @property
    def is_well_conditioned(self) -> bool:
        """If not, columns nearly repeat each other, and the inverse has lost too many digits."""
        most = 0.1 / WEAK if self.objective.loss.is_quadratic else 1 / SINGLE_WEAK
        return not has_vanished(self._matrix.diagonal()).any() and self._largest_inflation() < most

    def tolerance(self) -> float:
        return 1 / self._largest_inflation()

    def change_penalty(self, objective: LinearObjective, params: Vector) -> None:
        self.objective = objective
        self._invert()

    def measure_if_it_pays(self, here: Point, age: int, steps_left: float) -> bool:
        is_early = self._cost > max(NEWTON_PASSES, 2 * age)
        if self.objective.loss.is_quadratic or is_early or steps_left < max(1.0, self._cost):
            return False
        self.measure(here.params)
        return True

    def solve(self, slope: Vector) -> Vector:
        return self._inverse.dot(slope)

    def hessian(self) -> tuple[np.ndarray, np.ndarray]:
        return leading_block(self.objective.space.chosen, self._hessian, self.objective.loss.outputs)

    def _measure(self, params: Vector) -> None:
        self._hessian = self.objective.hessian(params)
        self._invert()

    def _invert(self) -> None:
        ridge, outputs = self.objective.vector_ridge, self.objective.loss.outputs
        matrix = self._hessian if ridge is None else self._hessian + np.diag(ridge)
        self._matrix = matrix = with_gauge_fixed(matrix, outputs) if outputs > 1 else matrix
        try:
            self._inverse = np.linalg.inv(matrix)
        except np.linalg.LinAlgError:  # Repeated columns or separable rows leave some direction flat.
            root = inverse_root(matrix)
            self._inverse = root @ root.T
        if self.objective.quadratic and not self._largest_inflation() < 1 / SINGLE_WEAK:
            self.objective.quadratic = None  # Along a nearly flat direction, only a pass has the digits.

    def _largest_inflation(self) -> float:
        """The largest variance inflation factor."""
        each = self._matrix.diagonal() * self._inverse.diagonal()
        return float(each.max()) if each.min() > 0.5 else np.inf
