"""From a problem to the surface that is descended: the survey, the units and the penalty."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from downslope.descent.point import Vector
from downslope.descent.settings import Settings
from downslope.engines.cuda import CudaEngine
from downslope.engines.engine import Engine, weighted_rows
from downslope.engines.memory import SPLIT_CELLS, MemoryEngine
from downslope.engines.threads import Threads
from downslope.errors import InputError
from downslope.models.linear.columns import Columns
from downslope.models.linear.held import HeldSurface, can_hold
from downslope.models.linear.names import Coefficients
from downslope.models.linear.options import LinearOptions
from downslope.models.linear.penalty import Penalty
from downslope.models.linear.sampling import Sampler
from downslope.models.linear.surface import Surface
from downslope.models.linear.survey import Survey, Surveyor
from downslope.models.linear.units import Units, choose_units
from downslope.models.losses import Loss, squared
from downslope.models.problem import Problem
from downslope.tables.block import Block, join_blocks
from downslope.tables.devices import is_on_gpu

MOST_COEFFICIENTS = 20_000_000
BLAS_WAKES = 320  # Past this many coefficients, BLAS wakes its threads for products too short to repay it.
LEAST_SAMPLE = 20_000
# Rows of the sample for each coefficient. Each pass then leaves about one over this of the way to go.
LEAST_ROWS_EACH, MOST_ROWS_EACH = 100, 1500
ONE_MEASURE_WIDTH = 70  # Up to here, measuring the squared loss on all rows beats a sample and three passes.


@dataclass(frozen=True, eq=False)
class Setup:
    problem: Problem
    options: LinearOptions
    engine: Engine
    sample: Engine | None
    survey: Survey
    columns: Columns
    units: Units
    is_held: bool = False

    @classmethod
    def prepare(cls, problem: Problem, options: LinearOptions, engine: Engine, threads: Threads) -> Self:
        loss, encoding = problem.loss, problem.encoding
        coefficients = _count_coefficients(problem)
        if coefficients > BLAS_WAKES:
            threads.start()
        is_sparse = bool(encoding.levels) or engine.cells < engine.rows * len(encoding.number_positions)
        is_large = options.compiles(engine.cells * loss.outputs, is_sparse)
        compiled = is_large and not isinstance(engine, CudaEngine)
        is_held = isinstance(engine, MemoryEngine) and not (compiled or options.textbook)
        if is_held := is_held and can_hold(engine.rows, coefficients):
            engine = MemoryEngine.of([weighted_rows(problem.block)], threads)
        is_one_measure = compiled and loss.row is squared and not (options.textbook or is_sparse)
        needs_sample = not (is_held or (is_one_measure and coefficients <= ONE_MEASURE_WIDTH))
        density = needs_sample * _sample_rows(engine.rows, coefficients) / loss.total_weight(problem.totals)
        sampler = Sampler(loss, problem.totals, density, may_round=compiled) if density else None
        survey = Surveyor(loss, problem.totals, compiled, sampler, is_held).survey(engine)
        facts = survey.facts
        if not np.isfinite(facts.scatter + facts.mean).all():
            problem.refuse_infinite(threads)
        names = Coefficients.of(encoding, facts.missing.nonzero()[0], problem.classes)
        columns = Columns.from_facts(facts, names, survey.slot_exposure)
        bases = names.largest_levels(columns.exposure)
        units = choose_units(columns, names, bases, survey.dense_numbers, options, compiled)
        return cls(
            problem, options, engine, _sample_engine(survey.sample, threads), survey, columns, units, is_held
        )

    @cached_property
    def total_weight(self) -> float:
        return self.problem.loss.total_weight(self.problem.totals)

    @cached_property
    def rows_worth(self) -> float:
        """The total weight in rows, whatever its unit.

        One row is the lightest, so that whole weights act like repeats; but at least a tenth of the mean.
        """
        return min(self.total_weight / self.survey.least_weight, 10.0 * self.engine.rows)

    @property
    def first_loss(self) -> Loss:
        """The loss, with the target's spread as Huber's first scale."""
        loss, weight = self.problem.loss, self.total_weight
        if not loss.has_scale:
            return loss
        spread, size = self.survey.sums[2] / weight, self.problem.totals[1] / weight
        return loss.with_shape(float(spread**0.5 or abs(size) or 1.0))

    def rebased(self, is_eligible: np.ndarray) -> Self:
        """With each movable base that is not eligible replaced by the largest level that is."""
        units, columns = self.units, self.columns
        is_moved = (units.is_movable_base & ~is_eligible)[units.bases]
        if not is_moved.any():
            return self
        others = units.names.largest_levels(columns.exposure * is_eligible)
        bases = np.where(is_moved & (is_eligible & columns.varies)[others], others, units.bases)
        dense, compiled = self.survey.dense_numbers, units.design.compiled
        return replace(self, units=choose_units(columns, units.names, bases, dense, self.options, compiled))

    def unwatched(self) -> Self:
        """With the default descent, and none of the user's budget, callback or progress bar."""
        return replace(self, options=replace(self.options, **vars(Settings(progress=False))))

    def surface(self, penalty: Penalty, units: Units | None = None) -> Surface:
        loss, weight, units = self.first_loss, self.total_weight, units or self.units
        constant, size = self.survey.sums[0] / weight, self.problem.totals[1] / weight
        ridge, lasso = penalty.strengths(units)
        kind = HeldSurface if self.is_held else Surface
        return kind(self.engine, loss, units, ridge, weight, constant, size, lasso)

    def on_sample(self, surface: Surface) -> Surface:
        """The same objective, estimated from the sample."""
        blocks = self.survey.sample
        weight = sum(float(block.weight.sum()) for block in blocks)
        constant = sum(float(block.weight @ surface.loss.constant(block.target)) for block in blocks) / weight
        return replace(surface, engine=self.sample or self.engine, total_weight=weight, constant=constant)

    def flat_start(self, units: Units | None = None) -> Vector:
        """No effects, and the intercept that is best then; or as near to that as the bounds allow."""
        loss, units = self.problem.loss, units or self.units
        start = np.zeros(units.size + loss.has_scale)
        if units.free[0]:
            intercept = loss.best_constant(self.problem.totals)
            if self.problem.has_offset:
                offset = self.survey.sums[1] / self.total_weight
                intercept -= np.log(offset) if loss.link == "log" else offset
            start[: units.size : len(units.chosen)] = intercept - self.units.held @ (
                self.columns.mean - units.centre
            )
        return units.clipped(start)


def _count_coefficients(problem: Problem) -> int:
    """Bar the flags of missing cells, which only the survey can tell."""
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


def _sample_rows(rows: int, coefficients: int) -> int:
    """0 when the table is small enough to be its own sample."""
    wanted = max(LEAST_SAMPLE, LEAST_ROWS_EACH * coefficients, min(rows // 16, MOST_ROWS_EACH * coefficients))
    return wanted if 3 * wanted < rows else 0
