"""The terrain of a fit whose whole curvature, on all rows, is cheap to measure and to invert."""

import numpy as np

from downslope.descent.point import Point, Vector
from downslope.descent.preconditioned import REMEMBERED_STEPS, Guide
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.online.expansion import leading_block
from downslope.models.linear.preconditioners.factors import (
    SINGLE_WEAK,
    WEAK,
    has_vanished,
    inverse_root,
    with_classes_alike,
)
from downslope.models.linear.solver.newton import NEWTON_PRICE, LinearTerrain


class WholeTerrain(LinearTerrain):
    """It takes only tables whose columns are far from repeating each other."""

    _point: Point | None = None  # The last one without its penalty, since a path starts from there again.

    def __call__(self, params: Vector) -> Point:
        if self._point is None or params is not self._point.params:
            self._point = self.objective.bare(params)
        return self.objective.add_ridge(self._point)

    @property
    def is_exact(self) -> bool:
        return not self.objective.loss.has_scale

    def begin(self, start: Vector) -> bool:
        objective, is_squared = self.objective, self.objective.loss.is_quadratic
        self._price, self._is_rough = objective.curvature_price(), objective.measures_roughly()
        if is_squared:
            objective.learn_quadratic(start)
        self._take(start)
        if has_vanished(self._matrix.diagonal()).any():
            return False
        return self._inflation() < (0.1 / WEAK if is_squared else 1 / SINGLE_WEAK)

    def change_penalty(self, objective: LinearObjective, params: Vector) -> None:
        self.objective = objective
        self._invert(params)

    def measure(self, here: Point, age: int, steps_left: float) -> bool:
        is_early = self._price > max(NEWTON_PRICE, 2 * age)
        if self.objective.loss.is_quadratic or is_early or steps_left < max(1.0, self._price):
            return False
        self._take(here.params)
        return True

    def divide(self, slope: Vector) -> Vector:
        return self._inverse.dot(slope)

    def hessian(self) -> tuple[np.ndarray, np.ndarray]:
        return leading_block(self.objective.space.chosen, self._curvature, self.objective.loss.outputs)

    def _guide(self, is_flat: bool, remembered: int = REMEMBERED_STEPS) -> Guide:
        is_newton = self.is_exact and (self._price <= NEWTON_PRICE or self.objective.loss.is_quadratic)
        return super()._guide(is_flat, 0 if is_newton else remembered)

    def _take(self, params: Vector) -> None:
        self._curvature = self.objective.curvature(params, rough=self._is_rough)
        self._count_measure(params)
        self._invert(params)

    def _invert(self, params: Vector) -> None:
        """Where some direction is nearly flat, short cuts end: float32, and points without a pass."""
        ridge, outputs = self.objective.vector_ridge, self.objective.loss.outputs
        matrix = self._curvature if ridge is None else self._curvature + np.diag(ridge)
        self._matrix = matrix = with_classes_alike(matrix, outputs) if outputs > 1 else matrix
        try:
            self._inverse = np.linalg.inv(matrix)
        except np.linalg.LinAlgError:  # Repeated columns or separable rows leave some direction flat.
            root = inverse_root(matrix)
            self._inverse = root @ root.T
        if (self._is_rough or self.objective.quadratic) and not self._inflation() < 1 / SINGLE_WEAK:
            self.objective.quadratic = None
            if self._is_rough:
                self._is_rough = False
                self._take(params)

    def _inflation(self) -> float:
        """The most by which any coefficient's variance is inflated by the other columns."""
        each = self._matrix.diagonal() * self._inverse.diagonal()
        return float(each.max()) if each.min() > 0.5 else np.inf
