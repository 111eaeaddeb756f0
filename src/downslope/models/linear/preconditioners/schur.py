"""The Schur preconditioner: a `BlockHessian`, often from a sample. It suits any table.

Its first measure also shows whether columns depend on each other, exactly or nearly.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from downslope.descent.point import Vector
from downslope.engines.memory import MemoryEngine
from downslope.models.linear.backends.costs import Estimate
from downslope.models.linear.backends.gram import Partition
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.design.sampling import SINGLE_WIDTH
from downslope.models.linear.preconditioners.absorbed import AbsorbedHessian, Absorption
from downslope.models.linear.preconditioners.base import (
    JOINT_WIDTH,
    LinearPreconditioner,
    ScheduledPreconditioner,
)
from downslope.models.linear.preconditioners.block_hessian import BlockHessian
from downslope.models.linear.preconditioners.factors import SINGLE_WEAK, WEAK, Subspaces, least_tolerance
from downslope.models.linear.setup import Setup

JOINT_SAVES = 8  # About this many passes are saved by the Hessian between classes.
ABSORBED_PASSES = 1.5  # What an `AbsorbedHessian` costs, besides half a step for each column.


class SchurPreconditioner(ScheduledPreconditioner, LinearPreconditioner):
    """`subspaces` is set where the first measure could not resolve every direction."""

    block_hessian: BlockHessian
    subspaces: Subspaces | None = None

    @classmethod
    def at(cls, setup: Setup, objective: LinearObjective, start: Vector) -> Self:
        space = objective.space
        partition = Partition.choose(space, setup.stats, objective.engine.rows)
        is_full = len(partition.full) == len(space.chosen)
        has_joint = space.outputs > 1 and space.size <= JOINT_WIDTH and is_full
        single = len(partition.full) * space.outputs >= SINGLE_WIDTH and space.design.compiled
        single = single and space.scale.min() > 1e-10 and space.scale.max() < 1e10
        estimates = [
            Estimate(engine, joint, single and (engine is setup.sample or (space.outputs > 1 and not joint)))
            for engine in filter(None, (setup.sample, objective.engine))
            for joint in (False, True)[: 1 + has_joint]
        ]
        is_complete = not len(partition.diagonal) and (has_joint or space.outputs == 1)
        preconditioner = cls(objective, partition, estimates, is_complete)
        preconditioner._begin(setup, start)
        return preconditioner

    @property
    def has_weak_directions(self) -> bool:
        """Whether columns so nearly repeat that a plain Hessian cannot resolve them."""
        return bool(self.subspaces and self.subspaces.weak.size)

    @property
    def is_collinear(self) -> bool:
        """Whether columns are so alike that a diagonal says little of their Hessian."""
        return not self.block_hessian.least_tolerance() > SINGLE_WEAK

    @property
    def idle_directions(self) -> int:
        return self.subspaces.null.shape[1] if self.subspaces else 0

    @property
    def is_singular(self) -> bool:
        return super().is_singular or self.block_hessian.has_empty_level

    def tolerance(self) -> float:
        hessian = self.block_hessian
        return (
            1.0
            if self.has_weak_directions
            else min(map(least_tolerance, hessian.own_diagonals, hessian.roots))
        )

    def solve(self, slope: Vector) -> Vector:
        return self.block_hessian.solve(slope)

    def change_rows(self, objective: LinearObjective, params: Vector) -> None:
        sample, self.objective = self.objective.engine, objective
        if sample is self._all_rows or objective.loss.is_quadratic:
            return
        finer = self.estimates[1:2]
        if finer and finer[0].engine is sample and self.cost(finer[0]) < JOINT_SAVES:
            del self.estimates[0]
        self.measure(params)

    def dependent_groups(self) -> np.ndarray:
        if self.subspaces and self.subspaces.null.size:
            return self.block_hessian.dependent_groups(self.subspaces)
        return super().dependent_groups()

    def hessian(self) -> tuple[np.ndarray, np.ndarray]:
        return self.block_hessian.leading_block()

    def _measure(self, params: Vector) -> None:
        weak = None if self.subspaces is None else self.subspaces.weak
        self.block_hessian = self._hessian(params, weak)
        self.block_hessian.factorise(self.subspaces)

    def _hessian(self, params: Vector, weak: np.ndarray | None) -> BlockHessian:
        return BlockHessian(self.objective, self.partition, self.estimates[0], params, weak)

    def _begin(self, setup: Setup, start: Vector) -> None:
        """Each estimate that shows columns to depend on each other gives way to a more exact one."""
        if self._begin_on_part_of_sample(start):
            return
        self.measure(start)
        if self.estimates[0].single and self.is_collinear:
            self.estimates = [replace(estimate, single=False) for estimate in self.estimates]
            self.measure(start)
        if self.estimates[0].engine is not self._all_rows and not self.block_hessian.least_tolerance() > WEAK:
            self.estimates = [each for each in self.estimates if each.engine is self._all_rows]
            self.measure(start)
        if self.block_hessian.least_tolerance() > WEAK:
            return
        self.subspaces = self.block_hessian.find_subspaces(
            _round_off(setup, self.objective)[self.partition.full]
        )
        if self.has_weak_directions:
            self.measure(start)
        else:
            self.block_hessian.factorise(self.subspaces)

    def _begin_on_part_of_sample(self, start: Vector) -> bool:
        """A Hessian that only has to fit the sample can do with a fifth of it, if that shows no trouble."""
        estimate, sample = self.estimates[0], self.estimates[0].engine
        is_worth_it = (
            estimate.single and sample is not self._all_rows and not self.objective.loss.is_quadratic
        )
        if not (is_worth_it and isinstance(sample, MemoryEngine)):
            return False
        part = MemoryEngine.of([block[: 1 + len(block) // 5] for block in sample.blocks], sample.threads)
        objective = replace(self.objective, total_weight=sum(block.weight.sum() for block in part.blocks))
        self.block_hessian = BlockHessian(objective, self.partition, replace(estimate, engine=part), start)
        self.block_hessian.factorise(None)
        self.measures, self.measured_at = 1, start
        return not self.is_collinear


class AbsorbingPreconditioner(SchurPreconditioner):
    """For several large categories: an `AbsorbedHessian` on all rows. A sample would cut their links."""

    block_hessian: AbsorbedHessian
    partition: Absorption

    @classmethod
    def of(cls, setup: Setup, objective: LinearObjective, start: Vector, absorption: Absorption) -> Self:
        preconditioner = cls(objective, absorption, [Estimate(objective.engine)], is_complete=True)
        preconditioner.is_cheap = objective.loss.is_quadratic
        preconditioner._begin(setup, start)
        return preconditioner

    @property
    def is_singular(self) -> bool:
        return bool(self.subspaces and self.subspaces.null.size)

    @property
    def idle_directions(self) -> int:
        """Each group of levels that no row links to the others adds one."""
        levels = len(self.objective.space.chosen) - len(self.partition.full)
        return super().idle_directions + levels - (self.block_hessian.levels.rank - 1)

    def cost(self, estimate: Estimate) -> float:
        return ABSORBED_PASSES + len(self.partition.full) / 2

    def dependent_groups(self) -> np.ndarray:
        return super().dependent_groups() if self.is_singular else self.block_hessian.nested_groups()

    def _hessian(self, params: Vector, weak: np.ndarray | None) -> BlockHessian:
        levels: Any = self.block_hessian.levels if self.measures else None
        return AbsorbedHessian(self.objective, self.partition, self.estimates[0], params, weak, levels=levels)


def _round_off(setup: Setup, objective: LinearObjective) -> np.ndarray:
    """The round-off with which each column was stored, as a share of its size in the design."""
    stats = setup.stats
    size = np.hypot(stats.scale, stats.mean - objective.space.centre)
    stored = np.maximum(np.abs(stats.low), np.abs(stats.high)) * ~stats.two_valued
    return (
        1e-12 + float(np.finfo(np.float32 if setup.table_stats.is_single else np.float64).eps) * stored / size
    )
