"""Where the noise is larger: a product of factors, by forward stagewise fitting of the absolute residuals.

Each round bins the rows by every candidate (the prediction, each number, each category), and takes the one
whose bins differ most, if that is more than chance. The bins' means are shrunk as in James and Stein (1961).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from downslope.descent.distributions import normal_score
from downslope.tables.block import Block

PREDICTION = -1  # As a column. The numbers and then the categories count from 0.
MOST_ROUNDS, MOST_COLUMNS = 12, 300
MOST_BINS, LEAST_BINS, ROWS_EACH = 16, 3, 150
WILDEST = 6.0  # A residual counts as at most this many times the usual one, so that one row makes no factor.
LEAST_FACTOR = 0.1  # Of one round. A bin with no error at all must not get an interval of no width.


@dataclass(frozen=True, eq=False)
class Factor:
    """`logs` has the factor's log at each of a number's `knots`, or for each slot in `knots`.

    Its last entry is for a missing number, or for any other slot.
    """

    column: int
    knots: np.ndarray
    logs: np.ndarray

    def at(self, block: Block, raw: np.ndarray) -> np.ndarray:
        cells = _cells(self.column, block, raw)
        if self.column >= block.numbers.shape[1]:
            places = self.knots.searchsorted(cells)
            return self.logs[np.where(self.knots.take(places, mode="clip") == cells, places, -1)]
        return np.where(np.isnan(cells), self.logs[-1], np.interp(cells, self.knots, self.logs[:-1]))


def fit_factors(block: Block, raw: np.ndarray, sizes: np.ndarray) -> tuple[list[Factor], float]:
    """`sizes` are the rows' absolute residuals. Also gives each row's mean share in its own scale."""
    candidates, factors, freedom = list(_candidates(block, raw)), list[Factor](), 0.0
    weight = block.weights * (block.weights.sum() / (block.weights @ block.weights))  # In Kish's rows.
    while candidates and len(factors) < MOST_ROUNDS and sizes.any():
        sizes = np.minimum(sizes, WILDEST * np.average(sizes, weights=weight))
        ratios = sizes / np.average(sizes, weights=weight)
        if not (variance := np.average((ratios - 1) ** 2, weights=weight)):
            break
        fits = [each.fit(weight * (ratios - 1), weight, variance) for each in candidates]
        evidence, used, factor = max(fits, key=lambda fit: fit[0])
        if evidence < np.sqrt(2 * np.log(10 * len(candidates))):
            break
        factors.append(factor)
        sizes, freedom = sizes / np.exp(factor.at(block, raw)), freedom + used
    return factors, freedom / weight.sum()


@dataclass(frozen=True, eq=False)
class _Candidate:
    """Row `i` is in `bins[i]`, whose place is that entry of `knots`. Missing numbers are in one more."""

    column: int
    knots: np.ndarray
    bins: np.ndarray

    @classmethod
    def of_numbers(cls, column: int, cells: np.ndarray) -> Self:
        """Bins of about equal size, which never part equal values. The end ones are halved, and again."""
        known = np.sort(cells[~np.isnan(cells)])
        count = int(np.clip(len(known) // ROWS_EACH, LEAST_BINS, MOST_BINS))
        ends = np.array([0.25, 0.5] if count > LEAST_BINS else [])
        cuts = known[(np.r_[ends, 1:count, count - ends] / count * len(known)).astype(np.intp)]
        cuts = np.unique(np.maximum(cuts, known[known > known[0]].min(initial=known[-1])))
        cuts = cuts[cuts > known[0]]
        middles = [part[len(part) // 2] for part in np.split(known, known.searchsorted(cuts))]
        bins = np.where(np.isnan(cells), len(middles), cuts.searchsorted(cells, side="right"))
        return cls(column, np.array(middles, float), bins)

    def fit(self, excess: np.ndarray, weight: np.ndarray, variance: float) -> tuple[float, float, Factor]:
        """How surely the bins differ, as a normal score; the degrees of freedom used; and the factor."""
        rows, sums = (np.bincount(self.bins, each, len(self.knots) + 1) for each in (weight, excess))
        freedom = max(1, int(np.count_nonzero(rows)) - 1)
        chi2 = np.sum(sums[rows > 0] ** 2 / rows[rows > 0]) / variance
        evidence = normal_score(chi2, freedom)
        prior_rows = rows.sum() / max(chi2 - freedom, 1e-9)
        logs = np.log(np.maximum(1 + sums / (rows + prior_rows), LEAST_FACTOR))
        return evidence, np.sum(rows / (rows + prior_rows)), Factor(self.column, self.knots, logs)


def _candidates(block: Block, raw: np.ndarray) -> Iterator[_Candidate]:
    width, categories = block.numbers.shape[1], block.codes.shape[1]
    for column in (PREDICTION, *range(min(block.dense.shape[1], MOST_COLUMNS))):
        if not np.isnan(cells := _cells(column, block, raw)).all():
            yield _Candidate.of_numbers(column, cells)
    for category in range(min(categories, MOST_COLUMNS)):
        slots, bins = np.unique(block.codes[:, category], return_inverse=True)
        yield _Candidate(width + category, slots.astype(float), bins)


def _cells(column: int, block: Block, raw: np.ndarray) -> np.ndarray:
    width = block.numbers.shape[1]
    if column == PREDICTION or column >= width:
        return raw if column == PREDICTION else block.codes[:, column - width]
    numbers = block.numbers
    return numbers[:, column] if isinstance(numbers, np.ndarray) else numbers.to_scipy()[:, column].toarray()
