"""The first layer for a single row, which reads two rows of weights for each number, not one for each ramp.

Between two knots, what a number adds to the first sums is a straight line. So it is enough to know what it
adds at each knot, and to blend the two on either side.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from downslope.models.net.scaling.inputs import Scaler

# Scaled numbers lie well within half of this, so moving each by its own multiple keeps their knots apart.
APART = 100.0


@dataclass(frozen=True)
class Shortcut:
    """`knots` has those of all numbers on one line, each number's moved by its entry in `shifts`.
    `sums` (members, knots, width) is what a number at each knot adds, by itself and through its ramps."""

    shifts: np.ndarray
    knots: np.ndarray
    sums: np.ndarray

    @classmethod
    def of(cls, scaler: Scaler, matrix: np.ndarray) -> Self:
        """`matrix` (members, inputs, width) is the first layer's."""
        starts = np.pad(scaler.bin_starts, (0, scaler.numbers + 1 - len(scaler.bin_starts)), "edge")
        shifts, knots, sums = APART * np.arange(scaler.numbers), [], []
        for column, (first, end) in enumerate(pairwise(starts)):
            left_knots, inverse_widths, means, gains = scaler.bins[:, first:end].astype(float)
            places = np.concatenate(
                [[-APART / 3], left_knots, left_knots[-1:] + 1 / inverse_widths[-1:], [APART / 3]]
            )
            heights = (np.clip((places[:, None] - left_knots) * inverse_widths, 0, 1) - means) * gains
            ramped = heights @ matrix[:, scaler.numbers + first : scaler.numbers + end]
            sums.append(ramped + places[:, None] * matrix[:, column, None])
            knots.append(places + shifts[column])
        return cls(shifts, np.concatenate(knots), np.concatenate(sums, axis=1, dtype=matrix.dtype))

    def inputs_and_matrix(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A pair whose product is the first layer's, for `numbers` (columns,)."""
        places = numbers + self.shifts
        above = self.knots.searchsorted(places, "right")
        near = np.concatenate([above - 1, above])
        low, high = self.knots[near].reshape(2, -1)
        blend = np.concatenate([high - places, places - low]).reshape(2, -1) / (high - low)
        return blend.astype(self.sums.dtype).reshape(1, -1), self.sums.take(near, axis=1)
