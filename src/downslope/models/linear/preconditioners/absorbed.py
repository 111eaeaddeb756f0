"""The Hessian with several categories eliminated at once, by the theorem of Frisch, Waugh and Lovell.

Each other column is regressed on the levels, which takes one solve of the `LevelSystem`. The products of what
is left of those columns are the Schur complement. So this is the exact Hessian, at any number of levels.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np

from downslope.descent.point import Vector
from downslope.engines.engine import Sums
from downslope.engines.memory import MemoryEngine
from downslope.models.linear.backends.gram import ELIMINATED_LEVELS, MOST_NUMBERS, Gram, Partition
from downslope.models.linear.design.parametrisation import ParameterSpace
from downslope.models.linear.design.terms import Category
from downslope.models.linear.online.expansion import leading_block
from downslope.models.linear.preconditioners.block_hessian import BlockHessian
from downslope.models.linear.preconditioners.collinearity import dependent_groups
from downslope.models.linear.preconditioners.factors import Subspaces
from downslope.models.linear.preconditioners.level_system import LevelSystem
from downslope.tables.block import Block

# Past this many pairs of a level of the largest category and one of another, a dense block costs more.
DENSE_PAIRS = 500_000
# Each pair of categories costs a sparse matrix, and each level that is not absorbed a solve. Past this many
# categories, where so many of those levels count as one, a plain diagonal is the quicker preconditioner.
MOST_CATEGORIES, LEVELS_A_CATEGORY = 4, 30
# For `LevelSystem.solve`. A rough step will do, unless it can be the only one.
EXACT, ROUGH = 1e-14, 1e-4
TRACE = 1e-4  # Of the largest effect with which levels absorb a column. A smaller one is the solver's error.
RESOLVED = 1e-7  # A column of which the levels leave less than this share is absorbed by them.


@dataclass(frozen=True, eq=False)
class Absorption(Partition):
    """All the levels of the `categories` are eliminated, their bases too. The largest category is first."""

    categories: list[Category]

    @classmethod
    def of(cls, space: ParameterSpace, categories: list[Category]) -> Self:
        is_level = np.zeros(len(space.free), bool)
        for category in categories:
            is_level[category.span] = True
        ordered = sorted(categories, key=lambda category: -category.size)
        return cls(
            np.flatnonzero(space.free & ~is_level), np.flatnonzero(is_level), space.chosen[:0], ordered
        )

    @classmethod
    def for_fit(cls, space: ParameterSpace, cells: int) -> Self | None:
        """None where it would not pay, unless there are several fixed effects. `cells` are the table's."""
        categories = large_categories(space)
        if not can_absorb(space, categories):
            return None
        largest, *others = sorted((category.size for category in categories), reverse=True)
        small = sum(category.size for category in space.layout.categories) - largest - sum(others)
        is_few = len(categories) + small / LEVELS_A_CATEGORY <= MOST_CATEGORIES
        is_large = largest * sum(others) > DENSE_PAIRS
        if len(space.layout.fixed_effects) < 2 and not (is_large and (is_few or space.layout.fixed_effects)):
            return None
        found = cls.of(space, categories)
        numbers = len(found.full) * (len(found.full) + len(found.eliminated))
        return found if numbers <= max(MOST_NUMBERS, 2 * cells) else None

    @cached_property
    def order(self) -> np.ndarray:
        """Where the levels stand among the `eliminated`, in the order of the `categories`."""
        starts = np.searchsorted(self.eliminated, [category.span.start for category in self.categories])
        return np.concatenate(
            [np.arange(start, start + each.size) for start, each in zip(starts, self.categories, strict=True)]
        )


def large_categories(space: ParameterSpace) -> list[Category]:
    """With the fixed effects, however small. In an interaction, a row may have no level, so it is none."""
    layout = space.layout
    return [
        each
        for each in layout.categories
        if each in layout.fixed_effects
        or (each.size > ELIMINATED_LEVELS and each.position not in layout.encoding.baseless)
    ]


def can_absorb(space: ParameterSpace, categories: list[Category]) -> bool:
    """The levels must be free to stand in for the intercept."""
    is_pinned = space.is_pinned[0] or any(space.is_pinned[category.span].any() for category in categories)
    return bool(categories) and space.outputs == 1 and space.free[0] and not is_pinned


@dataclass(frozen=True, eq=False)
class _LinkedGram(Gram):
    """Its third sum is an array of sparse matrices: the curvature between each two absorbed categories."""

    partition: Absorption

    def _weighted(self, block: Block, columns: np.ndarray, curvature: np.ndarray) -> Sums:
        from scipy.sparse import csr_array

        levels = [(each.codes(block), each.size + 1) for each in self.partition.categories]
        pairs = list(combinations(levels, 2))
        links = np.empty(len(pairs), object)
        for at, ((one, rows), (other, width)) in enumerate(pairs):
            links[at] = csr_array((curvature, (one, other)), shape=(rows, width))
            links[at].resize(rows - 1, width - 1)  # Without the slots of unseen levels.
        return *super()._weighted(block, columns, curvature)[:2], links


@dataclass(eq=False)
class AbsorbedHessian(BlockHessian):
    """The levels stand in for the intercept, which stays in the full block as a column that meets no other.

    `levels` may be given from an earlier measure, which saves some of the work.
    """

    partition: Absorption
    levels: LevelSystem = None  # type: ignore[assignment]
    level_curvature: Vector = field(init=False)
    _coupling: np.ndarray = field(init=False)
    _before: np.ndarray = field(init=False)

    gram = _LinkedGram

    @property
    def coupling(self) -> np.ndarray:
        return self._coupling

    def find_subspaces(self, round_off: np.ndarray) -> Subspaces:
        return super().find_subspaces(np.maximum(round_off, RESOLVED))

    def dependent_groups(self, subspaces: Subspaces) -> np.ndarray:
        parts, moves = self.partition, self.coupling.copy()
        for category, base in self._bases:
            moves[np.searchsorted(parts.eliminated, category.columns)] -= self.coupling[
                np.searchsorted(parts.eliminated, base)
            ]
        moves[np.abs(moves) < TRACE * np.abs(moves).max(axis=0)] = 0.0
        return dependent_groups(
            self.objective.space.layout, subspaces.null, parts.full, parts.eliminated, moves
        )

    def nested_groups(self) -> np.ndarray:
        """Like `dependent_groups`, for categories that the largest absorbs wholly. Fixed effects may be."""
        layout, (largest, *others) = self.objective.space.layout, self.partition.categories
        marks = np.zeros(layout.width, int)
        for category, groups in zip(others, self.levels.groups, strict=True):
            if category not in layout.fixed_effects and groups.sizes.max() == 1:
                marks[category.span] = marks[largest.span] = largest.span.start
        return marks if marks.any() else marks[:0]

    def leading_block(self) -> tuple[np.ndarray, np.ndarray]:
        return leading_block(self.partition.full, self._before, 1)

    def reduced(self, slope: Vector) -> tuple[Vector, Vector]:
        """The slope by every level, and by the full columns once the levels follow them."""
        space, parts = self.objective.space, self.partition
        by_column = np.zeros(len(space.free))
        by_column[space.chosen] = slope
        for category, base in self._bases:
            by_column[base] += slope[0] - by_column[category.span].sum()
        of_levels, by_column[0] = by_column[parts.eliminated], 0.0
        return of_levels, by_column[parts.full] - of_levels @ self.coupling

    def completed(self, of_levels: Vector, full: Vector) -> Vector:
        """The whole solution, given that of the full columns."""
        space, parts = self.objective.space, self.partition
        tolerance = EXACT if self.objective.loss.is_quadratic and self.objective.evaluations < 2 else ROUGH
        step = np.zeros(len(space.free))
        step[parts.full] = full
        step[parts.eliminated] = self._solve_levels(of_levels, tolerance) - self.coupling @ full
        for category, base in self._bases:
            step[0] += step[base]
            step[category.span] -= step[base]
        return step[space.chosen]

    def _solve(self, slope: Vector, keep_gauge: bool) -> Vector:
        of_levels, of_full = self.reduced(slope)
        return self.completed(of_levels, self.roots[0] @ (of_full @ self.roots[0]))

    def _solve_levels(self, amounts: Vector, tolerance: float) -> Vector:
        solution, order = np.empty(len(amounts)), self.partition.order
        solution[order] = self.levels.solve(amounts[order], tolerance)
        return solution

    def _eliminate(self, matrix: np.ndarray, eliminated: np.ndarray, links: Any) -> np.ndarray:
        parts, compiled = self.partition, self.objective.space.design.compiled
        self._before, self.level_curvature = matrix, eliminated[:, 0]
        sizes, products = [category.size for category in parts.categories], eliminated[:, 1:]
        spread = engine.threads.map if isinstance(engine := self.estimate.engine, MemoryEngine) else map
        curvatures = self.level_curvature[parts.order]
        self.levels = LevelSystem(curvatures, sizes, links, compiled, self.levels, spread)
        self._coupling = np.zeros(products.shape, order="F")
        for column in range(1, products.shape[1]):
            self._coupling[:, column] = self._solve_levels(products[:, column], EXACT)
        left = matrix - products.T @ self._coupling
        left[0], left[:, 0], left[0, 0] = 0.0, 0.0, matrix[0, 0]
        self._coupling = self._coupling[:, : len(parts.full)]
        return (left + left.T) / 2

    @cached_property
    def _bases(self) -> list[tuple[Category, int]]:
        space = self.objective.space
        return [(each, space.bases[each.place]) for each in self.partition.categories]
