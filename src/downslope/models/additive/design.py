"""A list of terms as one linear model: its coefficients, and their products over a block of rows."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from downslope.models.additive.grid import Grid, spans_of
from downslope.models.additive.priors import Term


@dataclass(frozen=True, eq=False)
class Design:
    """The terms with no basis come first, and then the intercept. Coefficients are (outputs, `size`)."""

    terms: Sequence[Term]

    @cached_property
    def grid(self) -> Grid:
        return Grid([term.axes for term in self.terms])

    @cached_property
    def spans(self) -> list[slice]:
        return spans_of(term.size for term in self.terms)

    @property
    def size(self) -> int:
        return self.spans[-1].stop

    @cached_property
    def first_dense(self) -> int:
        """The first term that has a basis."""
        return sum(term.basis is None for term in self.terms)

    @property
    def dense(self) -> slice:
        return slice(self.spans[self.first_dense].start, self.size)

    @property
    def bases(self) -> list[np.ndarray]:
        return [term.basis for term in self.terms if term.basis is not None]

    def at_nodes(self, coef: np.ndarray) -> np.ndarray:
        values = np.zeros((len(coef), self.grid.nodes))
        for term, span, nodes in zip(self.terms, self.spans, self.grid.spans, strict=True):
            values[:, nodes] = coef[:, span] if term.basis is None else coef[:, span] @ term.basis.T
        return values

    def from_nodes(self, sums: np.ndarray) -> np.ndarray:
        """The transpose of `at_nodes`."""
        each = zip(self.terms, self.grid.spans, strict=True)
        return np.hstack(
            [sums[:, at] if term.basis is None else sums[:, at] @ term.basis for term, at in each]
        )

    def products(self, positions: np.ndarray, amounts: np.ndarray, bases: Sequence[np.ndarray]) -> np.ndarray:
        """For each row of `amounts`, the upper triangle of the Gram matrix of `bases`: one a dense term."""
        grid, first = self.grid, self.first_dense
        spans, start = spans_of(basis.shape[1] for basis in bases), grid.spans[first].start
        whole = np.zeros((len(amounts), spans[-1].stop, spans[-1].stop))
        half = np.empty((spans[-1].stop, grid.nodes - start))
        terms = [each for each in zip(itertools.count(first), spans, bases) if each[2].size]
        for weights, out in zip(amounts, whole, strict=True):
            for at, span, basis in terms:
                histogram = grid.histogram(positions, weights, at, first)
                np.matmul(basis.T, histogram.T, out=half[span, : len(histogram)])
            for at, span, basis in terms:
                nodes = slice(grid.spans[at].start - start, grid.spans[at].stop - start)
                np.matmul(basis.T, half[span.start :, nodes].T, out=out[span, span.start :])
        return whole

    def squares(self, positions: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """The diagonal of the weighted Gram matrix of all coefficients."""
        grid = self.grid
        each = [grid.scatter(positions, amounts[None])[0, : self.dense.start]] if self.first_dense else []
        for at, term in enumerate(self.terms):
            if term.basis is not None:
                own = grid.histogram(positions, amounts, at, at)
                each.append(np.einsum("ij,ij->j", own @ term.basis, term.basis))
        return np.concatenate(each)
