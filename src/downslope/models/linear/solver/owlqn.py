"""OWL-QN: L-BFGS within one orthant at a time (Andrew and Gao, 2007), here with bounds too.

It takes a lasso or bounds with too many columns in use for a dense Hessian.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from downslope.descent.bounds import clip
from downslope.descent.line_search import TRIES
from downslope.descent.point import Point, Vector
from downslope.descent.quasi_newton import LbfgsMemory
from downslope.models.linear.backends.costs import Estimate
from downslope.models.linear.backends.gram import Partition
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.preconditioners.schur import SchurPreconditioner
from downslope.models.linear.setup import Setup
from downslope.models.linear.solver.base import REMEMBERED_STEPS, NonsmoothSolver


class OwlQN(NonsmoothSolver):
    preconditioner: SchurPreconditioner

    def __init__(self, setup: Setup, preconditioner: SchurPreconditioner) -> None:
        super().__init__(setup, preconditioner)
        self._memory = LbfgsMemory(REMEMBERED_STEPS)

    @classmethod
    def at(cls, setup: Setup, objective: LinearObjective, estimates: list[Estimate], params: Vector) -> Self:
        """The intercept and the smooth columns keep their Hessian; the others get only a diagonal."""
        space, is_smooth = objective.space, objective.space.free.copy()
        is_smooth[space.chosen] = ~space.by_output(objective.l1_box.is_nonsmooth)[0] | (space.chosen == 0)
        parts = Partition.choose(space.with_free(is_smooth), setup.stats, estimates[-1].engine.rows)
        parts = replace(parts, diagonal=np.union1d(parts.diagonal, np.flatnonzero(space.free & ~is_smooth)))
        estimates = [replace(each, joint=False) for each in estimates]
        preconditioner = SchurPreconditioner(objective, parts, estimates, is_complete=False)
        preconditioner.measure(params)
        return cls(setup, preconditioner)

    def restart(self, is_flat: bool = False) -> None:
        self._memory.forget()

    def _find_target(self, here: Point, smooth: Point) -> tuple[Vector, float]:
        """Whatever would cross zero or a bound stops there."""
        l1_box, space = self.objective.l1_box, self.objective.space
        movable = (here.slope != 0) | ~l1_box.active(here.params)
        hessian = self.preconditioner.block_hessian.at_least(
            np.where(movable, self._least_curvatures(here), np.inf)
        )
        step = self._memory.direction(
            here.slope, lambda slope: hessian.solve(slope * movable, keep_gauge=True) * movable, rescale=True
        )
        if space.outputs > 1:  # Only a lasso or a bound can make it worth moving all classes alike.
            table = space.by_output(step)
            table -= table.mean(axis=0) * ~space.by_output(l1_box.is_nonsmooth)[0]
        step, orthant = step * movable, l1_box.orthant(here.params, here.slope)
        gain = -0.5 * float(here.slope @ step)
        for _ in range(TRIES):
            target = clip(here.params + step, orthant)
            if here.slope @ (target - here.params) < 0:
                break
            step = step / 2
        return target, gain

    def _learn(self, before: Point, after: Point, is_whole: bool) -> None:
        self._memory.remember(*map(self.objective.add_ridge, (before, after)))
