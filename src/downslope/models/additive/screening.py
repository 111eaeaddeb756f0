"""Finding the pairs of columns that earn a place, by a score test on two-way histograms of the residuals.

The idea is that of FAST (Lou, Caruana, Gehrke and Hooker, 2013). Here a pair's score is the marginal
likelihood that it would add, at its best strength, which also tells how fine a grid it needs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from downslope.engines.engine import Engine, add_up
from downslope.models.additive import priors
from downslope.models.additive.axes import Axis
from downslope.models.additive.design import Design
from downslope.models.additive.passes import Passes
from downslope.models.additive.priors import Term, Waves
from downslope.models.additive.smoothing import Cavities
from downslope.models.additive.survey import Column
from downslope.tables.block import Block

GRIDS = (4, 6, 9, 12, 16, 22, 30)  # Knots along one axis of a pair. A few sizes, so that pairs share axes.
SCREENED_KNOTS, ALL_SCREENED_KNOTS = 24, 700
STRENGTHS = 6.0 ** np.arange(7)  # The prior variances that are tried, in squared standard errors.
LOST_EVIDENCE = 3.0  # What a coarser grid may give up.
FEWEST_WAVES, MOST_WAVES = 60, 300
HEAD_START = 100.0  # Squared standard errors of prior variance, so that a new pair can win what curves hold.


@dataclass(frozen=True, eq=False)
class Candidate:
    """Two columns, by their place among those that were screened. The arrays are by their waves."""

    columns: tuple[int, int]
    evidence: np.ndarray
    freedom: np.ndarray

    @property
    def strength(self) -> float:
        """A first guess at its prior variance, in squared standard errors."""
        return (HEAD_START + 2 * max(self.evidence.sum(), 0) + self.freedom.sum()) / 2


class Screen:
    """`alike` is the largest correlation between two columns' slowest waves."""

    def __init__(self, columns: Sequence[Column], engine: Engine, outputs: int) -> None:
        knots = int(np.clip(ALL_SCREENED_KNOTS / len(columns) / np.sqrt(outputs), GRIDS[0], SCREENED_KNOTS))
        self.columns, self.knots, self.engine = columns, knots, engine
        self._grids: dict[tuple[int, int], tuple[Axis, Waves]] = {}
        coarse = [self._coarse(at, knots) for at in range(len(columns))]
        self.design = design = Design(
            [Term((axis,), each.basis, each.frequency[None]) for axis, each in coarse]
        )
        self.frequency = np.concatenate([each.frequency for _, each in coarse])
        (gram,) = add_up(engine.map(partial(_gram, design)))
        size = np.sqrt(np.maximum(gram.diagonal(), 1e-300)) / (self.frequency == 1)
        starts = [span.start for span in design.spans]
        alike = np.maximum.reduceat(np.abs(gram / size / size[:, None]), starts)
        alike = np.maximum.reduceat(alike, starts, axis=1)
        self.alike = np.maximum(alike, alike.T)

    def rank(
        self, passes: Passes, dispersion: float, row_weight: float | None, least: float, allowed: np.ndarray
    ) -> Iterator[Candidate]:
        """The `allowed` pairs with over `least` evidence, best first. One like an earlier one counts less."""
        design, count = self.design, len(self.columns)
        score, information = add_up(
            self.engine.map(partial(_histograms, design, passes, dispersion, row_weight))
        )
        owner = np.repeat(np.arange(count), [term.size for term in design.terms])
        down, across = (owner[:, None] < owner).nonzero()
        cell, cells = owner[down] * count + owner[across], count**2
        cavities = Cavities(score[:, down, across] / dispersion, information[:, down, across] / dispersion)
        best, variance = np.full(cells, -np.inf), np.zeros(len(cell))
        for spectrum in priors.pair_spectra(self.frequency[down], self.frequency[across]):
            total = np.bincount(cell, spectrum * cavities.information.mean(axis=0), cells)
            spectrum /= np.maximum(total, 1e-300)[cell]
            for strength in STRENGTHS:
                evidence = np.bincount(cell, cavities.evidence(strength * spectrum), cells)
                variance = np.where((evidence > best)[cell], strength * spectrum, variance)
                best = np.maximum(best, evidence)
        each = np.zeros((2, design.size, design.size))
        each[:, down, across] = cavities.evidence(variance), cavities.freedom(variance) / len(score)
        best = np.where(np.triu(allowed, 1), best.reshape(count, count), -np.inf)
        while best.max() > least:
            a, b = divmod(int(np.argmax(best >= best.max() - 1e-6 * abs(best.max()))), count)
            yield Candidate((a, b), *each[:, design.spans[a], design.spans[b]])
            overlap = np.outer(self.alike[a], self.alike[b])
            best = np.minimum(best, best * np.maximum(1 - np.maximum(overlap, overlap.T) ** 2, 1e-6))
            best[a, b] = -np.inf

    def grid_for(self, candidate: Candidate) -> tuple[int, int]:
        """The knots that each axis needs to draw the waves that hold nearly all the evidence."""
        sizes = []
        for column, evidence in zip(
            candidate.columns, (candidate.evidence, candidate.evidence.T), strict=True
        ):
            axis, frequency = self.columns[column].axis, self.frequency[self.design.spans[column]]
            so_far = np.bincount(frequency.astype(int), evidence.sum(axis=1)).cumsum()
            top = np.argmax(so_far >= so_far.max() - LOST_EVIDENCE) * (1 if axis.kind == "number" else 2)
            wanted = self.knots if axis.is_level else 1.7 * top + 6
            sizes.append(next((size for size in GRIDS if size >= wanted), GRIDS[-1]))
        return sizes[0], sizes[1]

    def term(self, candidate: Candidate, grid: tuple[int, int]) -> Term:
        """With only the slowest products of waves: a few times as many as the rows seem to support."""
        most = min(MOST_WAVES, FEWEST_WAVES + int(4 * candidate.freedom.sum()))
        each = sorted(map(self._coarse, candidate.columns, grid), key=lambda each: not each[0].is_level)
        (first, down), (second, across) = each
        variance = priors.pair_spectra(down.frequency[:, None], across.frequency[None]).prod(axis=0)
        variance *= np.outer(down.shares @ down.basis**2, across.shares @ across.basis**2)
        least = np.sort(variance, axis=None)[-min(most, variance.size)]
        return priors.pair((first, second), down, across, variance >= least * (1 - 1e-9))

    def _coarse(self, column: int, knots: int) -> tuple[Axis, Waves]:
        if (column, knots) not in self._grids:
            coarse = self.columns[column].coarse(knots)
            self._grids[column, knots] = coarse.axis, priors.waves(coarse)
        return self._grids[column, knots]


def _gram(design: Design, block: Block) -> tuple[np.ndarray]:
    return (
        design.products(design.grid.kept_positions(block, "screened"), block.weights[None], design.bases)[0],
    )


def _histograms(
    design: Design, passes: Passes, dispersion: float, row_weight: float | None, block: Block
) -> tuple[np.ndarray, np.ndarray]:
    """The slope by each product of two waves, and a bound on its curvature.

    Half of that is the slopes' own spread, or one wild row would make a case for every pair.
    """
    slope, curvature = passes.row_slope(block) * block.weights, passes.row_curvature(block) * block.weights
    positions, bases = design.grid.kept_positions(block, "screened"), design.bases
    squares = [np.square(basis) for basis in bases]
    spread = slope**2 if row_weight is None else slope**2 * (row_weight / block.weights)
    information = (curvature + spread / dispersion) / 2
    return design.products(positions, slope, bases), design.products(positions, information, squares)
