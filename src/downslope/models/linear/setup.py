"""From a problem to the objective: one pass for the columns' statistics, and then the parametrisation."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from downslope.descent.point import Vector
from downslope.descent.settings import Settings
from downslope.engines.cuda import CudaEngine
from downslope.engines.engine import Engine, weighted_rows
from downslope.engines.memory import SPLIT_CELLS, MemoryEngine
from downslope.engines.threads import Threads
from downslope.errors import InputError
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.backends.small_dense import SmallDenseObjective
from downslope.models.linear.design.column_stats import ColumnStats
from downslope.models.linear.design.layout import ColumnLayout
from downslope.models.linear.design.parametrisation import ParameterSpace, choose_space
from downslope.models.linear.design.sampling import Sampler
from downslope.models.linear.design.table_stats import StatsPass, TableStats
from downslope.models.linear.options import LinearOptions
from downslope.models.linear.penalty import Penalty
from downslope.models.losses import Loss
from downslope.models.problem import Problem
from downslope.tables.block import Block, join_blocks
from downslope.tables.devices import is_on_gpu

MOST_COEFFICIENTS = 20_000_000
BLAS_WAKES = 320  # Past this many coefficients, BLAS wakes its threads for products too short to repay it.


@dataclass(frozen=True)
class Backend:
    """The code that reads the rows; "arrays" also runs on a GPU. `sample_rows` is 0 for no sample."""

    kind: Literal["small_dense", "arrays", "numba"]
    sample_rows: int = 0


@dataclass(frozen=True, eq=False)
class Setup:
    problem: Problem
    options: LinearOptions
    engine: Engine
    sample: Engine | None
    table_stats: TableStats
    stats: ColumnStats
    space: ParameterSpace
    is_small_dense: bool = False

    @classmethod
    def prepare(
        cls, problem: Problem, options: LinearOptions, engine: Engine, threads: Threads, backend: Backend
    ) -> Self:
        loss, encoding = problem.loss, problem.encoding
        compiled, is_small_dense = backend.kind == "numba", backend.kind == "small_dense"
        if count_coefficients(problem) > BLAS_WAKES:
            threads.start()
        if is_small_dense:
            engine = MemoryEngine.of([weighted_rows(problem.block)], threads)
        density = backend.sample_rows / loss.total_weight(problem.totals)
        sampler = Sampler(loss, problem.totals, density, compiled) if density else None
        table_stats = StatsPass(loss, problem.totals, compiled, sampler, is_small_dense).run(engine)
        moments = table_stats.moments
        if not np.isfinite(moments.scatter + moments.mean).all():
            problem.refuse_infinite(threads)
        layout = ColumnLayout.of(encoding, moments.missing.nonzero()[0], problem.classes)
        stats = ColumnStats.from_moments(moments, layout, table_stats.slot_exposure)
        bases = layout.bases(stats.exposure)
        space = choose_space(stats, layout, bases, table_stats.is_sparse, options, compiled)
        return cls(
            problem,
            options,
            engine,
            _sample_engine(table_stats.sample, threads),
            table_stats,
            stats,
            space,
            is_small_dense,
        )

    @cached_property
    def total_weight(self) -> float:
        return self.problem.loss.total_weight(self.problem.totals)

    @cached_property
    def rows_worth(self) -> float:
        """The total weight in rows, whatever its unit.

        One row is the lightest, so that whole weights act like repeats; but at least a tenth of the mean.
        """
        return min(self.total_weight / self.table_stats.least_weight, 10.0 * self.engine.rows)

    @property
    def first_loss(self) -> Loss:
        """The loss, with the target's spread as Huber's first scale, or as the width of a corner."""
        loss, weight = self.problem.loss, self.total_weight
        if not (loss.has_scale or loss.has_corner):
            return loss
        spread, size = self.table_stats.sums[2] / weight, self.problem.totals[1] / weight
        scale = float(spread**0.5 or abs(size) or 1.0)
        return loss.smoothed(scale) if loss.has_corner else loss.with_shape(scale)

    def rebased(self, is_eligible: np.ndarray) -> Self:
        """With each movable base that is not eligible replaced by the largest level that is."""
        space, stats = self.space, self.stats
        is_moved = (space.is_movable_base & ~is_eligible)[space.bases]
        if not is_moved.any():
            return self
        others = space.layout.largest_levels(stats.exposure * is_eligible)
        bases = np.where(is_moved & (is_eligible & stats.varies)[others], others, space.bases)
        is_sparse, compiled = self.table_stats.is_sparse, space.design.compiled
        return replace(
            self, space=choose_space(stats, space.layout, bases, is_sparse, self.options, compiled)
        )

    def unwatched(self) -> Self:
        """With the default descent, and none of the user's budget, callback or progress bar."""
        return replace(self, options=replace(self.options, **vars(Settings(progress=False))))

    def objective(self, penalty: Penalty, space: ParameterSpace | None = None) -> LinearObjective:
        loss, weight, space = self.first_loss, self.total_weight, space or self.space
        constant, size = self.table_stats.sums[0] / weight, self.problem.totals[1] / weight
        ridge, lasso = penalty.strengths(space)
        kind = SmallDenseObjective if self.is_small_dense else LinearObjective
        return kind(self.engine, loss, space, ridge, weight, constant, size, lasso)

    def on_sample(self, objective: LinearObjective) -> LinearObjective:
        """The same objective, estimated from the sample."""
        blocks = self.table_stats.sample
        weight = sum(float(block.weight.sum()) for block in blocks)
        constant = sum(objective.loss.total_constant(block.target, block.weight) for block in blocks) / weight
        return replace(objective, engine=self.sample or self.engine, total_weight=weight, constant=constant)

    def flat_start(self, space: ParameterSpace | None = None) -> Vector:
        """No effects, and the intercept that is best then; or as near to that as the bounds allow."""
        loss, space = self.problem.loss, space or self.space
        start = np.zeros(space.size + loss.has_scale)
        if space.free[0]:
            intercept = loss.best_constant(self.problem.totals)
            if self.problem.has_offset:
                offset = self.table_stats.sums[1] / self.total_weight
                intercept -= np.log(offset) if loss.link.multiplies else offset
            start[: space.size : len(space.chosen)] = intercept - self.space.held @ (
                self.stats.mean - space.centre
            )
        return space.clipped(start)


def count_coefficients(problem: Problem) -> int:
    """Bar the flags of missing cells, which only the first pass can tell."""
    encoding = problem.encoding
    coefficients = problem.loss.outputs * (1 + len(encoding.number_positions) + encoding.slot_starts[-1])
    if coefficients > MOST_COEFFICIENTS:
        raise InputError(
            f"The model would have {coefficients:,} coefficients; the limit is {MOST_COEFFICIENTS:,}. "
            "Drop a column with many levels, or group the classes."
        )
    return coefficients


def _sample_engine(blocks: list[Block], threads: Threads) -> Engine | None:
    """Small blocks are joined, since each costs a pass some Python. Large ones are not worth a copy."""
    if not blocks:
        return None
    if is_on_gpu(blocks[0].numbers):
        return CudaEngine(*blocks)
    cells = sum(block.cells for block in blocks)
    if cells < 4 * SPLIT_CELLS and len({block.numbers.dtype for block in blocks}) == 1:
        half = len(blocks) // 2 if cells >= 1.5 * SPLIT_CELLS else 0
        blocks = [join_blocks(some) for some in (blocks[:half], blocks[half:]) if some]
    return MemoryEngine.of(blocks, threads)
