"""The terrain of most large tables: when to measure the curvature, on which rows, and how thoroughly."""

from dataclasses import replace

import numpy as np

from downslope.descent.point import Point, Vector
from downslope.engines.memory import MemoryEngine
from downslope.models.linear.backends.gram import Partition
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.design.sampling import SINGLE_WIDTH
from downslope.models.linear.preconditioners.block_hessian import BlockHessian, Effort
from downslope.models.linear.preconditioners.factors import SINGLE_WEAK, WEAK, Basis
from downslope.models.linear.setup import Setup
from downslope.models.linear.solver.newton import LinearTerrain

JOINT_WIDTH = 1500  # Coefficients up to which the curvature between classes is measured too.
MOVED = 1e-3  # A rough measure is worth repeating only after the loss has changed by this share.


class PartedTerrain(LinearTerrain):
    """It measures the curvature in the parts of a `Partition`.

    The `efforts` run from cheap to exact. A dearer one is taken once the descent has spent about its price in
    passes and still has more than that to go, so it never costs much more than the best choice would have.
    """

    def __init__(self, setup: Setup, objective: LinearObjective, can_run_off: bool) -> None:
        super().__init__(setup, objective, can_run_off)
        space, self.sample, self._all_rows = objective.space, setup.sample, objective.engine
        self.basis: Basis | None = None
        self.efforts: list[Effort] = []
        self.steps = 0
        self._loss: float | None = None
        self.partition = parts = Partition.choose(space, setup.stats, self._all_rows.rows)
        has_joint = space.outputs > 1 and space.size <= JOINT_WIDTH and len(parts.core) == len(space.chosen)
        self._whole = not len(parts.rest) and (has_joint or space.outputs == 1)
        single = len(parts.core) * space.outputs >= SINGLE_WIDTH and space.design.compiled
        single = single and space.scale.min() > 1e-10 and space.scale.max() < 1e10
        for engine in filter(None, (self.sample, self._all_rows)):
            self.efforts.append(
                Effort(engine, False, single and (engine is self.sample or space.outputs > 1))
            )
            if has_joint:
                self.efforts.append(Effort(engine, True, single and engine is self.sample))

    def __call__(self, params: Vector) -> Point:
        self.steps += 1
        return self.objective(params)

    @property
    def is_exact(self) -> bool:
        is_last = len(self.efforts) == 1 and self._whole
        return is_last and not self.objective.loss.has_scale

    def begin(self, start: Vector) -> bool:
        """It suits any table, and sees by the first measure whether the columns depend on each other."""
        if self._begin_roughly(start):
            return True
        self._take(start)
        if self.efforts[0].single and not self._measure.least_share() > SINGLE_WEAK:
            self.efforts = [replace(effort, single=False) for effort in self.efforts]
            self._take(start)
        if self._measure.least_share() > WEAK:
            return True
        if self.efforts[0].engine is self.sample:  # Only all the rows can tell.
            self.efforts = [effort for effort in self.efforts if effort.engine is not self.sample]
            return self.begin(start)
        self.basis = self._measure.find_basis(self._column_round_off())
        if self.basis.weak.size:
            self._take(start)
        else:
            self._measure.factorise(self.basis)
        return True

    def _begin_roughly(self, start: Vector) -> bool:
        """A measure that only has to fit the sample can do with a part of it, if that shows no trouble."""
        sample, effort = self.sample, self.efforts[0]
        if not (isinstance(sample, MemoryEngine) and effort.single) or self.objective.loss.is_quadratic:
            return False
        part = MemoryEngine.of([block[: 1 + len(block) // 5] for block in sample.blocks], sample.threads)
        objective = replace(self.objective, total_weight=sum(block.weight.sum() for block in part.blocks))
        self._measure = BlockHessian(objective, self.partition, replace(effort, engine=part), start)
        self._measure.factorise(None)
        self._count_measure(start)
        return self._measure.least_share() > SINGLE_WEAK

    def move_to(self, objective: LinearObjective, params: Vector) -> None:
        is_new = self.objective.engine is self.sample and not self.objective.loss.is_quadratic
        self.objective, self.steps = objective, 0
        joint = [effort for effort in self.efforts[1:2] if effort.joint and effort.engine is self.sample]
        if is_new and joint and self._price(joint[0]) < 8:  # It saves about that many passes.
            del self.efforts[0]
        if is_new:
            self._take(params)

    def repeated_columns(self) -> np.ndarray:
        return (
            self._measure.dependent_groups(self.basis) if self.basis and self.basis.null.size else np.zeros(0)
        )

    @property
    def is_singular(self) -> bool:
        return super().is_singular or self._measure.has_empty_level

    def hessian(self) -> tuple[np.ndarray, np.ndarray] | None:
        return self._measure.hessian()

    def measure(self, here: Point, age: int, steps_left: float) -> bool:
        for at in range(len(self.efforts) - 1, 0, -1):
            effort = self.efforts[at]
            if self.objective.engine in (effort.engine, self._all_rows):
                price = self._price(effort)
                if price < 2 * self.steps and price + 3 < steps_left:
                    del self.efforts[:at]
                    break
        else:
            moved = self._loss is None or abs(here.loss - self._loss) > MOVED * self.stake(here)
            price = self._price(self.efforts[0])
            if self.objective.loss.is_quadratic or not (moved or self.is_exact or age > 10 * price):
                return False
            patience = 2 * age + 1 if self._whole or self.objective.space.outputs > 1 else age / 2
            if price > patience or price + 2 > steps_left:
                return False
        self._take(here.params)
        self._loss = here.loss
        return True

    def divide(self, slope: Vector) -> Vector:
        return self._measure.divide(slope)

    def _take(self, params: Vector) -> None:
        weak = None if self.basis is None else self.basis.weak
        self._measure = BlockHessian(self.objective, self.partition, self.efforts[0], params, weak)
        self._measure.factorise(self.basis)
        self._loss = None
        self._count_measure(params)

    def _price(self, effort: Effort) -> float:
        """What a measure costs, in passes of the present surface. The factors are rough nanoseconds."""
        space, engine, core = self.objective.space, self.objective.engine, len(self.partition.core)
        outputs, compiled = space.outputs, space.design.compiled
        cells, dense = engine.cells / engine.rows, min(core, space.design.dense_width)
        stored = max(0.0, cells - space.design.dense_width)
        one_row = (0.3 * cells + 2 * stored + 5) * (1 + outputs) / 2 * (1 if compiled else 3)
        one_pass = 50_000 + engine.rows * one_row + 60 * space.size
        if effort.joint:
            core = dense = core * outputs
            outputs = 1
        elif not compiled:
            dense = core
        if space.design.is_narrow and space.outputs == 1:
            row = 0.006 * dense**2 + 0.3 * dense
        else:
            row = (0.008 if effort.single else 0.016) * dense**2 + dense
        row += stored * (8 + dense / 4 + stored / 2)
        row += 1.5 * (min(len(self.partition.rest), space.design.dense_width - 1))
        solving = core**2 * (core + len(self.partition.tail)) * 0.04
        return (50_000 + outputs * (effort.engine.rows * (row + 10) + solving)) / one_pass

    def _column_round_off(self) -> np.ndarray:
        """The round-off with which each core column was stored, as a share of its size in the design."""
        columns, space = self.setup.stats, self.objective.space
        size = np.hypot(columns.scale, columns.mean - space.centre)
        stored = np.maximum(np.abs(columns.low), np.abs(columns.high)) * ~columns.two_valued
        round_off = float(np.finfo(np.float32 if self.setup.table_stats.is_single else np.float64).eps)
        return (1e-12 + round_off * stored / size)[self.partition.core]
