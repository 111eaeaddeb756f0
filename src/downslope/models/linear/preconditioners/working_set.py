"""The dense Hessian of a working set of columns, for the proximal Newton method."""

import numpy as np

from downslope.descent.bounds import Mask
from downslope.descent.point import Vector
from downslope.models.linear.backends.costs import Estimate
from downslope.models.linear.backends.gram import Partition
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.online.expansion import leading_block
from downslope.models.linear.preconditioners.base import ScheduledPreconditioner


class WorkingSetHessian(ScheduledPreconditioner):
    """`working` marks free columns. `matrix` covers their `entries` in the vector, and is None once outdated.

    It leaves out the ridge, so it serves a whole path of penalties.
    """

    matrix: np.ndarray | None = None
    entries: np.ndarray

    def __init__(self, objective: LinearObjective, estimates: list[Estimate], working: Mask) -> None:
        super().__init__(
            objective, Partition.only(objective.space.chosen[working]), estimates, is_complete=True
        )
        self.working = working

    def work_on(self, working: Mask) -> None:
        self.working, self.matrix = working, None
        self.partition = Partition.only(self.objective.space.chosen[working])

    def change_penalty(self, objective: LinearObjective, params: Vector) -> None:
        self.objective = objective

    def change_rows(self, objective: LinearObjective, params: Vector) -> None:
        self.objective, self.matrix = objective, self.matrix if objective.loss.is_quadratic else None

    def hessian(self) -> tuple[np.ndarray, np.ndarray] | None:
        outputs = self.objective.loss.outputs
        return None if self.matrix is None else leading_block(self.partition.full, self.matrix, outputs)

    def _measure(self, params: Vector) -> None:
        objective, space, working = self.objective, self.objective.space, self.working
        is_entry = np.ones(objective.size, bool)
        space.by_output(is_entry)[:] = working
        matrix = objective.hessian(
            params, None if working.all() else working, engine=self.estimates[0].engine
        )
        if (
            space.outputs > 1
        ):  # With no penalty or bound, a column's gauge is free, so it is given a curvature.
            is_free = (~space.by_output(objective.l1_box.is_nonsmooth)[0] & (objective.ridge == 0))[working]
            each = np.arange(len(matrix)).reshape(space.outputs, -1).T[is_free]
            matrix[each[:, :, None], each[:, None]] += matrix.diagonal()[each].mean(axis=1)[:, None, None]
        self.entries, self.matrix = is_entry.nonzero()[0], np.ascontiguousarray(matrix)
