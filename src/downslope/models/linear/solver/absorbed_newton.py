"""The proximal Newton method, for bounds on a few columns beside large categories.

The levels are free, so they are eliminated exactly. Coordinate descent then runs on the Schur complement.
"""

import numpy as np

from downslope.descent.point import Point, Vector
from downslope.models.linear.preconditioners.schur import AbsorbingPreconditioner
from downslope.models.linear.solver.base import NonsmoothSolver
from downslope.models.linear.solver.coordinate_descent import QuadraticModel


class AbsorbedNewton(NonsmoothSolver):
    preconditioner: AbsorbingPreconditioner

    def _find_target(self, here: Point, smooth: Point) -> tuple[Vector, float]:
        objective, hessian = self.objective, self.preconditioner.block_hessian
        full, zeros = np.searchsorted(objective.space.chosen, hessian.partition.full), 0 * here.params
        of_levels, of_full = hessian.reduced(smooth.slope)
        slope = zeros.copy()
        slope[full] = of_full
        model = QuadraticModel(full, hessian.matrices[0][: len(full), : len(full)].copy(), False)
        bounded, gain = model.minimise(
            Point(here.params, here.loss, slope), objective.l1_box, zeros, zeros, 0.0
        )
        move = (bounded - here.params)[full]
        step = hessian.completed(-of_levels, move)
        target = here.params + step
        target[full[1:]] = bounded[full[1:]]
        return target, gain + max(0.0, float(of_full @ move - smooth.slope @ step) / 2)

    def _learn(self, before: Point, after: Point, is_whole: bool) -> None:
        if not self.objective.loss.is_quadratic:
            self.preconditioner.measure(after.params)
