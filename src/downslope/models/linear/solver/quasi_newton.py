"""Newton's method, and preconditioned L-BFGS (Nocedal and Wright, Numerical Optimization, chapters 3 and 7).

Dividing the slope by the Hessian is "scale your features" taken to its end: one step then points at the
bottom. Where the preconditioner is old or rough, L-BFGS learns from the steps what it gets wrong.
"""

import math
from functools import cached_property

import numpy as np

from downslope.descent.line_search import search_line
from downslope.descent.point import Point, Vector
from downslope.descent.quasi_newton import LbfgsMemory
from downslope.models.linear.preconditioners.base import LinearPreconditioner
from downslope.models.linear.setup import Setup
from downslope.models.linear.solver.base import REMEMBERED_STEPS, Solver

LONGEST_FIRST_STEP = 3.0
LONGEST_MOVE = 6.0  # Of a log or logit, in one step.


class QuasiNewton(Solver):
    preconditioner: LinearPreconditioner

    def __init__(self, setup: Setup, preconditioner: LinearPreconditioner) -> None:
        super().__init__(setup, preconditioner)
        self._memory = None if preconditioner.is_cheap else LbfgsMemory(REMEMBERED_STEPS)
        self._is_flat = False

    def restart(self, is_flat: bool = False) -> None:
        self._is_flat = is_flat
        if self._memory:
            self._memory.forget()

    def propose(self, here: Point) -> tuple[Vector, float]:
        preconditioner = self.preconditioner
        if self._memory:
            step = self._memory.direction(here.slope, preconditioner.solve, not preconditioner.is_exact)
        else:
            step = -preconditioner.solve(here.slope)
        gain = -0.5 * float(here.slope.dot(step))
        step = step if gain >= 0 else -step  # Round-off can turn a curvature that is nearly flat.
        return step, abs(gain) if math.isfinite(gain) else math.inf

    def search(self, here: Point, step: Vector) -> Point | None:
        step, loss, length = self._restrained(here, step), self.objective.loss, 1.0
        if self._is_flat and loss.has_classes and loss.outputs == 1:
            # This step is a least-squares fit to the classes, whose R² is twice its gain. Over 1 - R² it is
            # Fisher's discriminant, which is the bottom if each class's rows are normal.
            length = 1 / max(1 + float(here.slope.dot(step)), 1 / LONGEST_FIRST_STEP)
        there, self._is_flat = search_line(self.objective, here, step, length, self.noise(here)), False
        if there is not None and self._memory is not None:
            self._memory.remember(here, there)
        return there

    def _restrained(self, here: Point, step: Vector) -> Vector:
        """A rare level can overshoot until it has no curvature left, while the loss as a whole still falls.

        So either the entries that go too far are cut, or the whole step is, whichever ends lower.
        """
        objective, sample, reach = self.objective, self.setup.sample, self._watched_reach
        if reach is None or not (np.abs(step) * reach).max(initial=0.0) > LONGEST_MOVE:
            return step
        if (move := objective.longest_move(step, sample, is_risky=True)) <= LONGEST_MOVE:
            return step
        cut, short = step / np.maximum(np.abs(step) * reach / LONGEST_MOVE, 1.0), step * (LONGEST_MOVE / move)
        if not here.slope @ cut < here.slope @ short:
            return short
        cut /= max(1.0, objective.longest_move(cut, sample, is_risky=True) / (2 * LONGEST_MOVE))
        return cut if objective(here.params + cut).loss < objective(here.params + short).loss else short

    @cached_property
    def _watched_reach(self) -> Vector | None:
        """How far each entry of the vector moves a row. For classes, only levels and flags are watched."""
        objective, stats = self.objective, self.setup.stats
        is_watched = stats.two_valued | (not objective.loss.has_classes)
        if objective.loss.link.adds or not is_watched.any():
            return None
        return objective.by_entry(
            (is_watched * (stats.high - stats.low) / objective.space.scale)[objective.space.chosen]
        )
