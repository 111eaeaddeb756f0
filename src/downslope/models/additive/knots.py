"""Placing knots at a column's weighted quantiles, from a sketch that blocks of rows can add up."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from downslope.models.additive.axes import Axis

SKETCH_VALUES = 4000  # Each stands for under a twentieth of the rows between two knots.
EVEN_SHARE = 0.15  # Of the knots are spread evenly, so that a long thin tail gets some too.
SPIKE = (
    4.0  # A value with this many knots' worth of rows gets a knot on each side, so that the curve can jump.
)


@dataclass(frozen=True, eq=False)
class Sketch:
    """Rising `values`, each with the weight of the rows that it stands for, and the `missing` weight."""

    values: np.ndarray
    weights: np.ndarray
    missing: float

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None, missing: float = 0.0) -> Self:
        if weights is None:
            values, upto = np.sort(values), None
        else:
            order = np.argsort(values)
            values, upto = values[order], np.cumsum(weights[order])
        known = int(np.searchsorted(values, np.nan))
        ends = np.flatnonzero(np.append(values[1:known] != values[: max(known - 1, 0)], True)[:known])
        so_far = np.append(0.0, ends + 1.0 if upto is None else upto[ends])
        if known < len(values):
            missing += (len(values) if upto is None else upto[-1]) - so_far[-1]
        kept = _thinned(so_far) if len(ends) > SKETCH_VALUES else np.arange(len(ends))
        return cls(values[ends[kept]].astype(float), np.diff(so_far[kept + 1], prepend=0.0), missing)

    def merge(self, other: Self) -> Self:
        values, weights = np.append(self.values, other.values), np.append(self.weights, other.weights)
        return self.of(values, weights, self.missing + other.missing)

    def shares(self, axis: Axis) -> np.ndarray:
        """The share of the weight at each of the axis's nodes."""
        node, along = np.divmod(axis.locate(self.values.astype(int) if axis.is_level else self.values), 1)
        each = np.append(self.weights * (1 - along), self.weights * along)
        weights = np.bincount(np.append(node, node + 1).astype(int), each, axis.nodes + 1)[:-1]
        weights[-1] += self.missing
        return weights / weights.sum()

    def at_nodes(self, axis: Axis) -> "Sketch":
        """The same rows, moved to the knots, so that knots chosen from it are among the axis's own."""
        shares = self.shares(axis)
        return Sketch(axis.knots, shares[:-1], shares[-1])

    def knots(self, most: int) -> np.ndarray:
        """About `most` of the values, with both ends."""
        values, shares = self.values, self.weights / self.weights.sum()
        if len(values) <= 1.25 * most:
            return values
        capped = shares
        for _ in range(8):  # A common value needs one knot, and leaves its other ones to the rest.
            capped = np.minimum(shares, capped.sum() / most)
        rank = np.cumsum(capped) - capped / 2
        place = (1 - EVEN_SHARE) * _from_0_to_1(rank) + EVEN_SHARE * _from_0_to_1(values)
        between = np.interp(np.linspace(0, 1, most), place, np.arange(len(values)))
        nearest = np.round(between + 1e-6 * np.sign(between - (len(values) - 1) / 2 + 1e-7)).astype(int)
        spikes = np.flatnonzero(shares > SPIKE / most * (1 + 1e-9))
        return values[
            np.unique(np.concatenate([nearest, spikes - 1, spikes, spikes + 1]).clip(0, len(values) - 1))
        ]

    def commonest(self, most: int) -> np.ndarray:
        """The levels with the most weight."""
        order = np.argsort(-np.round(self.weights / self.weights.max(), 9), kind="stable")
        return np.sort(self.values[order[:most]])


def _thinned(so_far: np.ndarray) -> np.ndarray:
    """Values at even steps of the running weight, and their neighbours, which keep a common value apart."""
    steps = np.searchsorted(so_far[1:], np.linspace(0, 1 - 1e-9, SKETCH_VALUES // 3) * so_far[-1])
    return np.unique(np.concatenate([steps - 1, steps, steps + 1]).clip(0, len(so_far) - 2))


def _from_0_to_1(rising: np.ndarray) -> np.ndarray:
    return (rising - rising[0]) / (rising[-1] - rising[0])
