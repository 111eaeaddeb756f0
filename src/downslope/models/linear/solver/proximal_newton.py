"""The terrain of a fit with a lasso or bounds.

Most coefficients of a lasso rest at zero, so the curvature is measured only for a working set of columns:
those in use, and those nearest to joining them. Each step goes to the exact bottom of that bowl, corners and
all (a proximal Newton step). When too many columns are in use for a dense curvature, L-BFGS takes over.
Bounds on columns that nearly repeat each other are left to `BoundedNewton`.
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from downslope.descent.bounds import Bounds, Mask
from downslope.descent.l1_box import L1Box, approach, carry_on
from downslope.descent.point import Point, Vector, Walk
from downslope.descent.preconditioned import REMEMBERED_STEPS
from downslope.descent.quasi_newton import LbfgsMemory
from downslope.models.linear.backends.gram import DENSE_CORE, SPARSE_CORE, Partition
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.online.expansion import leading_block
from downslope.models.linear.preconditioners.block_hessian import Effort
from downslope.models.linear.preconditioners.factors import WEAK
from downslope.models.linear.preconditioners.schur import JOINT_WIDTH, PartedTerrain
from downslope.models.linear.setup import Setup
from downslope.models.linear.solver.bounded_newton import BoundedNewton
from downslope.models.linear.solver.coordinate_descent import QuadraticModel
from downslope.models.linear.solver.newton import NEWTON_PRICE

ALL_COLUMNS = 256  # Up to this many coefficients, one measure of all costs less than a growing working set.
SPARE_COLUMNS = 100  # In the working set beside those in use. More make it last, and cost their square.
FAR = 1000.0  # This far along a way, only a row on the wrong side of the boundary still has a loss.
UNSEEN = 1e-5  # A gain of this share of one row's loss is a move of about a 300th of a standard error.
REACH = 5.0  # How far one coefficient may move a logit or a log in one step, unless it is already larger.


class CorneredTerrain(PartedTerrain):
    """It is its own guide: by a `QuadraticModel`, or once it has a `_memory`, by L-BFGS.

    `is_path` says that many penalties will follow, so that a thorough measure pays.
    """

    def __init__(self, setup: Setup, objective: LinearObjective, can_run_off: bool, is_path: bool) -> None:
        super().__init__(setup, objective, can_run_off)
        space, self._is_path = objective.space, is_path
        self.efforts = [Effort(each, space.outputs > 1) for each in (self.sample, self._all_rows) if each]
        is_dense = space.design.dense_width > space.design.sparse_width
        self._most = JOINT_WIDTH if space.outputs > 1 else DENSE_CORE if is_dense else SPARSE_CORE
        self._whole, self._working = True, np.full(len(space.chosen), space.size <= ALL_COLUMNS)
        self._bowl: QuadraticModel | None = None
        self._memory: LbfgsMemory | None = None
        self._thin: BoundedNewton | None = None  # For bounds on columns that all but repeat each other.
        self._is_unresolved = False  # Whether there are such columns, and too many bounds for `_thin`.
        self._bare = self._smooth = Point(np.empty(0), 0.0, np.empty(0))
        self._repeated, self._caution, self._last_gain = space.chosen[:0], 0.0, 0.0
        is_cheap = self._working.all() and not self.sample and objective.curvature_price() <= NEWTON_PRICE
        self._is_newton = is_cheap and not objective.loss.link.adds and not is_path
        self._adopt(objective)

    def __call__(self, params: Vector) -> Point:
        if params is not self._bare.params:
            self.steps += 1
            self._bare = self.objective.bare(params)
        self._smooth = self.objective.add_ridge(self._bare)
        return self._corners.add_to(self._smooth)

    def begin(self, start: Vector) -> bool:
        """A penalty settles how columns that repeat each other share their effect; bounds alone do not."""
        objective, size = self.objective, self.objective.size
        if objective.lasso is None and not self._is_path:
            smooth = BoundedNewton.at(self.setup, objective, start)
            self._repeated = smooth.repeated_columns()
            is_needed = smooth.is_thin or (size > self._most and smooth.is_collinear)
            if is_needed and smooth.can_take(int(self._corners.present.sum())):
                self._thin, self.measures = smooth, smooth.measures
                return True
            self._is_unresolved = smooth.is_thin
        is_worth_it = self._is_path and size <= min(self._most, self._all_rows.rows)
        if objective.loss.is_quadratic and (is_worth_it or (size <= ALL_COLUMNS and not self.sample)):
            objective.learn_quadratic(start)
            self._working[:] = True
            del self.efforts[:-1]
        return True

    def walk(self, start: Vector, precision: float, tol: float | None = None, is_flat: bool = False) -> Walk:
        stop = yield from super().walk(start, precision, tol, is_flat)
        is_unsure = stop == "converged" and tol is None and (self._is_unresolved or self._is_lasso_faint())
        return "stalled" if is_unsure else stop

    def noise(self, here: Point) -> float:
        """Thin columns' large terms cancel, which blurs the loss long before it blurs the slope."""
        noise, stake = super().noise(here), self.stake(here)
        if not (self._thin and noise < stake):
            return noise
        return min(noise, max(UNSEEN * stake / self._all_rows.rows, noise**2 / stake))

    def repeated_columns(self) -> np.ndarray:
        return self._repeated

    @property
    def is_singular(self) -> bool:
        return len(self._repeated) > 0

    def hessian(self) -> tuple[np.ndarray, np.ndarray] | None:
        if self._bowl is None or self._thin:
            return self._thin.hessian() if self._thin else None
        space = self.objective.space
        return leading_block(space.chosen[self._working], self._bowl.matrix, space.outputs)

    def move_to(self, objective: LinearObjective, params: Vector) -> None:
        self._bare, self.steps = replace(self._bare, params=np.empty(0)), 0
        if not objective.loss.is_quadratic:
            self._bowl = None
        self.change_penalty(objective, params)

    def change_penalty(self, objective: LinearObjective, params: Vector) -> None:
        self._adopt(objective)
        if self._memory is not None:
            self._memory.forget()
            self._take(params)

    def measure(self, here: Point, age: int, steps_left: float) -> bool:
        """Where measuring is cheap or the columns are thin, `aim` has just done it."""
        return not (self._is_newton or self._thin) and super().measure(here, age, steps_left)

    def aim(self, here: Point) -> tuple[Vector, float]:
        thin = self._thin if self.objective.engine is self._all_rows else None
        if not thin and self._memory is None and not self._working.all():
            self._choose_columns(here)
        if thin:
            target, gain = thin.aim(self._smooth, self._corners.limits)
            self.measures = thin.measures
        elif self._memory is not None:
            target, gain = self._corners.aim_on_face(here, partial(self._direction, self._memory, here))
        else:
            if self._bowl is None:
                self._take(here.params)
            assert self._bowl is not None
            least = self._least_bends(here)
            target, gain = self._bowl.bottom(self._smooth, self._corners, self._ridge, least, self._caution)
        self._target, self._gain = target, gain if gain >= 0 and np.isfinite(target).all() else np.inf
        return target - here.params, self._gain

    def follow(self, here: Point, step: Vector, noise: float) -> Point | None:
        bare, smooth, self._last_gain = self._bare, self._smooth, self._gain
        noise = self.objective.noise(here) if self._thin else noise
        there = approach(self, here, self._target, self._gain, noise)
        if there is None:
            return None
        if self._thin and self.objective.engine is self._all_rows:
            self._thin.learn(smooth, self._smooth)
        self._caution = self._caution / 4 if there.params is self._target else 1.0
        if there.params is self._target and self._gain > noise:
            there = self(carry_on(self, self._corners, here, there).params)
        if self._memory is not None:
            self._memory.remember(smooth, self._smooth)
        elif self._is_newton:
            self._bowl = None
        elif self._bowl and self._gain > noise and not (self.is_exact and self.objective.loss.is_quadratic):
            self._bowl.learn(bare, self._bare)
        return there

    def forget(self) -> None:
        """A new bowl replaces all that was learnt, and L-BFGS never has an exact measure."""

    def is_bottomless(self, here: Point, step: Vector | None) -> bool:
        """Only a way that meets no bound goes on for ever.

        Where columns nearly repeat, that part of a step can move the rows far though the whole step does not.
        """
        if not self.can_run_off:
            return False
        way, limits = here.params if step is None else step, self._corners.limits
        way = np.where(np.isfinite(np.where(way > 0, limits.high, limits.low)), 0.0, way)
        if step is None:
            return super().is_bottomless(here, None) and super().is_bottomless(
                self.objective.bare(FAR * way), None
            )
        if (classes := self.objective.space.outputs) > 1:  # Moving all classes alike changes no chance.
            step = step - np.tile(step.reshape(classes, -1).mean(axis=0), classes)
        return super().is_bottomless(here, step) and super().is_bottomless(here, way)

    def _guide(self, is_flat: bool, remembered: int = 0) -> Self:
        return self

    def _adopt(self, objective: LinearObjective) -> None:
        self.objective, self._ridge, size = objective, objective.by_entry(objective.ridge), objective.size
        limits = objective.space.limits(size) or Bounds(np.full(size, -np.inf), np.full(size, np.inf))
        charge = np.zeros(size) if objective.lasso is None else objective.by_entry(objective.lasso)
        self._corners = L1Box(charge, limits)

    def _is_lasso_faint(self) -> bool:
        """Whether columns nearly repeat, in a direction that the lasso is too weak to settle."""
        objective, here = self.objective, self._smooth
        if objective.lasso is None or self._is_path or objective.engine is not self._all_rows:
            return False
        unit = here.loss**0.5 if objective.loss.is_quadratic else 1.0
        firmness = objective.ridge + objective.lasso / (unit or 1.0)
        if firmness[objective.space.chosen > 0].min(initial=1.0) > WEAK:
            return False
        return all(
            BoundedNewton.at(self.setup, objective.with_penalty(ridge, None), here.params).is_thin
            for ridge in (objective.ridge, firmness)
        )

    def _choose_columns(self, here: Point) -> None:
        """Renew the working set, if a column outside it wants to move."""
        space = self.objective.space
        in_use = ~space.by_output(self._corners.hold(here.params)).all(axis=0)
        wanted = in_use | space.by_output(here.slope).any(axis=0)
        if self._working.any() and not (wanted & ~self._working).any():
            return
        used, most = int(in_use.sum()), self._most // space.outputs
        least = min(used + SPARE_COLUMNS // space.outputs + 1, len(space.chosen))
        if least > most:
            self._go_wide(here.params)
            return
        size = least + min(max(2 * (int(wanted.sum()) - used), used // 4), used)
        urge = space.by_output(np.maximum(*self._corners.falls(here.params, self._smooth.slope))).max(axis=0)
        order = np.argsort(-np.where(in_use, np.inf, urge), kind="stable")
        self._working, self._bowl = np.zeros(len(order), bool), None
        self._working[order[: min(size, most)]] = True

    def _go_wide(self, params: Vector) -> None:
        """The intercept and the columns without corners keep their curvature; the others, only a diagonal."""
        space = self.objective.space
        is_plain = space.free.copy()
        is_plain[space.chosen] = ~space.by_output(self._corners.present)[0] | (space.chosen == 0)
        parts = Partition.choose(replace(space, free=is_plain), self.setup.stats, self._all_rows.rows)
        self.partition = replace(parts, rest=np.union1d(parts.rest, np.flatnonzero(space.free & ~is_plain)))
        self._memory, self._bowl, self._whole = LbfgsMemory(REMEMBERED_STEPS), None, False
        self.efforts = [replace(effort, joint=False) for effort in self.efforts]
        self._take(params)

    def _take(self, params: Vector) -> None:
        if self._memory is not None:
            super()._take(params)
            return
        core = self.objective.space.chosen[self._working]
        self.partition, self._loss = Partition(core, core[:0], core[:0]), None
        is_loose = ~self._corners.present & (self._ridge == 0)
        self._bowl = QuadraticModel.measure(
            self.objective, self.efforts[0].engine, self._working, is_loose, params
        )
        self._count_measure(params)

    def _direction(self, memory: LbfgsMemory, here: Point, movable: Mask) -> Vector:
        space = self.objective.space
        measure = self._measure.at_least(np.where(movable, self._least_bends(here), np.inf))

        def guess(factor: float, slope: Vector) -> Vector:
            return factor * measure.divide(slope * movable, alike=True) * movable

        factor = 1.0
        if len(memory):
            _, change, bend = memory.pairs[-1]
            factor = bend / (float(change @ guess(1.0, change)) or bend)
        step = memory.direction(here.slope, partial(guess, factor))
        if space.outputs > 1:  # Only a corner can make it worth moving all classes alike.
            table = space.by_output(step)
            table -= table.mean(axis=0) * ~space.by_output(self._corners.present)[0]
        return step

    def _least_bends(self, here: Point) -> Vector:
        """Rows that are all but certain leave a column no curvature, and its step would know no limit.

        Huber's scale is held back by the last gain, or it would vanish before the coefficients had settled.
        """
        if self.objective.loss.link.adds:
            return np.where(np.arange(len(here.params)) < self.objective.space.size, 0.0, self._last_gain)
        return np.abs(here.slope) / (self._reach + np.abs(here.params))

    @cached_property
    def _reach(self) -> Vector:
        columns, space = self.setup.stats, self.objective.space
        spreads = np.maximum((columns.high - columns.low) / space.scale, 1.0)
        return self.objective.by_entry(REACH / spreads[space.chosen])
