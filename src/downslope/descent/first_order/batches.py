"""An epoch of mini-batches."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downslope.descent.point import Vector

Rows = NDArray[np.intp]
Epoch = Callable[[Vector, Vector, Vector, Vector, int, np.random.Generator], None]


@dataclass(frozen=True)
class Batches:
    """The rows behind an objective.

    `slope(params, rows)` is the slope of the loss on those rows alone. `epoch`, if given, replaces the Python
    loop over batches: `epoch(params, mean, square, rates, steps_done, random)` shuffles with `random`, takes
    `len(rates)` steps of the rule (the first is step `steps_done + 1`), keeps `params` within the bounds
    after each, and updates the first three arrays in place.
    """

    rows: int
    slope: Callable[[Vector, Rows], Vector]
    epoch: Epoch | None = None

    def steps(self, batch_size: int) -> int:
        """How many batches make an epoch; the last may be short."""
        return -(-self.rows // batch_size)

    def shuffled(self, batch_size: int, random: np.random.Generator) -> list[Rows]:
        order = random.permutation(self.rows)
        return [order[first : first + batch_size] for first in range(0, self.rows, batch_size)]
