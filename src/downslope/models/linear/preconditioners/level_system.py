"""The Hessian between the levels of several categories, solved by preconditioned conjugate gradients.

Think of workers and firms. The workers' block is diagonal, so they are eliminated exactly. What is left of
the firms is the Laplacian of the graph along which workers move (Abowd, Creecy and Kramarz, 2002). If they
mix well, its diagonal is preconditioner enough. If not, it gets an approximate Cholesky factor.

Every level is an unknown here, the bases too, and there is no intercept. So the matrix is singular: in each
connected group, the workers can gain what the firms lose.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, pairwise
from typing import Any, Self

import numpy as np

from downslope.descent.point import Vector
from downslope.models.jit.compiling import compiled
from downslope.models.linear.preconditioners.factors import VANISHED
from downslope.models.linear.preconditioners.laplacian import LaplacianFactor

# Tolerances are shares of the squared residual, in the preconditioner's norm.
ROUND_OFF = 1e-26  # Of the right side's, before the elimination.
NUDGE = 1e-13  # A ridge, for the null directions that three or more categories may have besides the groups'.
PATIENCE, WELL_MIXED = 12, 1e-6  # The diagonal must come this far in as many steps, or a factor takes over.
COMPILER_WAIT = 100_000_000  # The links that can be read while Numba loads.
FEW_LEVELS = 100  # A category of no more needs no factor.
MOST_STEPS = 5000
RUN_LINKS, MOST_RUNS = 100_000, 8  # Threads share many links in runs, each of which costs a vector.


@dataclass(frozen=True, eq=False)
class Groups:
    """The connected groups of the largest category's levels and another's. `of` labels the other's."""

    of: np.ndarray
    sizes: np.ndarray

    @classmethod
    def find(cls, links: Any, is_compiled: bool) -> Self:
        roots = np.arange(links.shape[1])
        (compiled(_join) if is_compiled else _join)(links.indptr, links.indices, roots)
        return cls(roots, np.bincount(roots))

    def centre(self, values: Vector) -> None:
        values -= (np.bincount(self.of, values) / np.maximum(self.sizes, 1))[self.of]


def _join(starts: Any, columns: Any, parents: Any) -> None:
    """Union-find. Each column's parent ends as the first column that some chain of rows links it to."""
    for row in range(len(starts) - 1):
        root = len(parents)
        for at in range(starts[row], starts[row + 1]):
            other = columns[at]
            while parents[other] != other:
                parents[other] = parents[parents[other]]
                other = parents[other]
            if root < len(parents):
                parents[max(root, other)] = min(root, other)
            root = min(root, other)
    for column in range(len(parents)):
        parents[column] = parents[parents[column]]


def _there_and_back(
    starts: Any, columns: Any, links: Any, inverse: Any, vector: Any, product: Any, is_diagonal: bool
) -> None:
    """product += links.T @ (inverse * (links @ vector)), in one reading; or that matrix's diagonal."""
    for row in range(len(inverse)):
        entries, total = range(np.uintp(starts[row]), np.uintp(starts[row + 1])), 0.0
        for at in entries:
            total += links[at] * vector[np.uint32(columns[at])]
        for at in entries:
            product[np.uint32(columns[at])] += (
                links[at] * inverse[row] * (links[at] if is_diagonal else total)
            )


class LevelSystem:
    """`curvatures` has each level's, a category after another, with the largest first.

    `links` has a CSR matrix of the curvature between each pair of the categories, whose `sizes` are given.
    `earlier` is the same system at other curvatures. `is_compiled` says that Numba is in use already.
    `spread` is like `map`, and may use threads.
    """

    def __init__(
        self,
        curvatures: Vector,
        sizes: list[int],
        links: list[Any],
        is_compiled: bool,
        earlier: Self | None,
        spread: Callable[..., Any] = map,
    ) -> None:
        from scipy.sparse import block_array, csr_array, hstack

        least, self._first = VANISHED * curvatures.max(), sizes[0]
        self.is_alive = curvatures > least  # The other levels have only rows that are certain, or none.
        self._inverse = np.where(self.is_alive, 1 / curvatures, 0.0)
        self._spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes[1:]]))]
        for each in links:
            if not each.data.min(initial=np.inf) > least:
                each.data[each.data <= least] = 0.0
                each.eliminate_zeros()
        self._links = links = list(links)
        self._all = self._moves = links[0] if len(links) == 1 else csr_array((sizes[0], 0))
        self._move_inverse, self._between = self._inverse[: sizes[0]], None
        if len(sizes) > 2:
            blocks: Any = [[None] * len(sizes) for _ in sizes]
            for (a, b), each in zip(combinations(range(len(sizes)), 2), links, strict=True):
                blocks[a][b], blocks[b][a] = each, each.T
            self._all = self._moves = hstack(blocks[0][1:], format="csr")
            self._between = block_array([row[1:] for row in blocks[1:]], format="csr")
        elif len(movers := _movers(self._all)) < sizes[0] / 2:  # One who stays cancels out.
            self._moves, self._move_inverse = self._all[movers], self._move_inverse[movers]
        self._back, self._spread = self._moves.T, spread
        pairs = self._moves.nnz // (2 * (RUN_LINKS + 4 * self._moves.shape[1]))
        self._runs = min(MOST_RUNS, 2 * pairs) * is_compiled
        self._own = self._back @ np.ones(self._moves.shape[0]) * (1 + NUDGE)
        left = self._own - self._by_way_of_largest(self._own, is_diagonal=True)
        self._diagonal = np.where(left > 10 * NUDGE * self._own, 1 / left, 0.0)
        self._factors: list[tuple[slice, LaplacianFactor]] | None = None
        self._patience = (
            PATIENCE if is_compiled else max(PATIENCE, COMPILER_WAIT // (self._moves.nnz + 10_000))
        )
        is_same = earlier is not None and [each.nnz for each in earlier._links] == [
            each.nnz for each in links
        ]
        self.groups: list[Groups] = (
            earlier.groups
            if earlier and is_same
            else [
                Groups.find(each, is_compiled)
                for each in ([self._moves] if len(sizes) == 2 else links[: len(sizes) - 1])
            ]
        )
        if earlier and earlier._factors is not None:
            self._factorise()

    @property
    def rank(self) -> int:
        """Exact for two categories. Past two, it allows only for each one's groups with the largest."""
        return int(self.is_alive[: self._first].sum()) + sum(
            len(groups.of) - int(np.count_nonzero(groups.sizes)) for groups in self.groups
        )

    def solve(self, amounts: Vector, tolerance: float) -> Vector:
        """The solution at which each group of each category but the largest has a mean of 0."""
        solution = amounts * self._inverse
        if self.groups:
            first, rest = solution[: self._first], amounts[self._first :]
            left = self._centred(rest - self._all.T @ first)
            solution[self._first :] = rest = self._centred(
                self._descend(left, tolerance, ROUND_OFF * float(amounts @ solution))
            )
            first -= self._all @ rest * self._inverse[: self._first]
        return solution

    def _descend(self, residual: Vector, tolerance: float, floor: float) -> Vector:
        """Conjugate gradients, which start again once a factor takes over from the diagonal."""
        solution, direction = np.zeros(len(residual)), np.zeros(len(residual))
        size = first = last = 0.0
        for step in range(MOST_STEPS):
            if step == self._patience and self._factors is None and size > WELL_MIXED * first:
                self._factorise()
                last = 0.0
            guess = self._precondition(residual)
            size = float(residual @ guess)
            first = max(first, size)
            if not size > max(tolerance * first, floor):
                break
            direction = guess + (size / last) * direction if last else guess
            change, last = self._times(direction), size
            if not (curvature := float(direction @ change)) > 0:
                break
            solution += (size / curvature) * direction
            residual -= (size / curvature) * change
        return solution

    def _times(self, vector: Vector) -> Vector:
        product = self._own * vector - self._by_way_of_largest(vector)
        return product if self._between is None else product + self._between @ vector

    def _by_way_of_largest(self, vector: Vector, is_diagonal: bool = False) -> Vector:
        """See `_there_and_back`."""
        moves, inverse = self._moves, self._move_inverse
        if not self._runs:
            return self._back.power(2) @ inverse if is_diagonal else self._back @ (moves @ vector * inverse)

        def of_run(run: int) -> Vector:
            begin, end = (len(inverse) * each // self._runs for each in (run, run + 1))
            links, product = (moves.indptr[begin : end + 1], moves.indices, moves.data), np.zeros(len(vector))
            compiled(_there_and_back)(*links, inverse[begin:end], vector, product, is_diagonal)
            return product

        return reduce(np.add, self._spread(of_run, range(self._runs)))

    def _precondition(self, residual: Vector) -> Vector:
        guess = residual * self._diagonal
        for span, factor in self._factors or ():
            guess[span] = factor.solve(residual[span])
        return guess

    def _factorise(self) -> None:
        self._factors = [
            (span, LaplacianFactor.of(links[_movers(links)]))
            for span, links in zip(self._spans, self._links, strict=False)
            if links.shape[1] > FEW_LEVELS
        ]

    def _centred(self, values: Vector) -> Vector:
        for span, groups in zip(self._spans, self.groups, strict=True):
            groups.centre(values[span])
        return values


def _movers(links: Any) -> np.ndarray:
    return np.flatnonzero(np.diff(links.indptr) > 1)
