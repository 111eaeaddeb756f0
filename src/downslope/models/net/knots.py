"""A fitted first layer's product with the piecewise-linear encoding, by lookup in prefix sums.

A number adds an interpolation between what it would add at the two knots of its bin. Once the weights are
fixed those can be tabulated, and a row then costs two lookups a number, however many bins there are.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from downslope.models.net.scaling.inputs import Scaler

APART = 64.0  # Squashed numbers lie within half of this of zero, so one sorted array serves all columns.


@dataclass(frozen=True)
class Knots:
    """`sums` (members, knots, width) has a row for each bin's left knot, and one more after each column's.

    `columns` are the numbers that have bins. `edges` are the left knots, each moved by its column's `shift`.
    """

    sums: np.ndarray
    columns: np.ndarray
    shifts: np.ndarray
    edges: np.ndarray
    bins: np.ndarray

    @classmethod
    def of(cls, scaler: Scaler, weights: np.ndarray) -> Self:
        """`weights` (members, bins, width) are the first layer's."""
        starts, (knots, _, means, gains) = scaler.bin_starts, scaler.bins.astype(float)
        columns, (members, count, width) = np.flatnonzero(np.diff(starts)), weights.shape
        sums = np.zeros((members, count + len(starts) - 1, width), weights.dtype)
        for column in columns.tolist():
            own = slice(starts[column], starts[column + 1])
            rises = weights[:, own] * gains[own, None]
            rises = np.concatenate([-(means[own] @ rises)[:, None], rises], axis=1)
            sums[:, own.start + column : own.stop + column + 1] = rises.cumsum(axis=1)
        knots[starts[columns]] = -APART / 2
        return cls(sums, columns, APART * columns, knots + APART * scaler.bin_sources, scaler.bins)

    def added(self, numbers: np.ndarray) -> np.ndarray:
        """What the bins of `Rows.numbers` add to the first layer's sums, as (members, rows, width)."""
        cells = numbers.take(self.columns, axis=1)
        bins = self.edges.searchsorted(cells + self.shifts, "right") - 1
        across = np.minimum(np.maximum((cells - self.bins[0, bins]) * self.bins[1, bins], 0), 1)
        left = bins + self.columns
        shares, ends = np.concatenate([1 - across, across], axis=1), np.concatenate([left, left + 1], axis=1)
        return (shares[:, None] @ self.sums.take(ends, axis=1))[:, :, 0]
