"""Columns of a stream that have yet to vary, and so have no scale of their own.

All rows so far have scaled to zero there, so a scale can still be chosen without changing what was learnt.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from downslope.models.net.scaling.column_stats import extremes
from downslope.models.net.scaling.inputs import Scaler
from downslope.tables.block import Block


@dataclass(frozen=True)
class ConstantColumns:
    """`places` are positions in `Scaler.columns`. `values` has each one's value, or NaN if it has none."""

    places: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, sample: Block, scaler: Scaler) -> Self:
        low, high, _ = (each[scaler.columns] for each in extremes(sample.numbers))
        places = np.flatnonzero(~(low < high))
        return cls(places, low[places])

    def after(self, block: Block, scaler: Scaler) -> tuple[Self, Scaler]:
        """The columns that are still constant after `block`, and the scaler with a scale for the others."""
        low, high, _ = (each[scaler.columns[self.places]] for each in extremes(block.numbers))
        values = np.where(np.isnan(self.values), low, self.values)
        reach = np.maximum(high - values, values - low)
        varies, centres, scales = reach > 0, scaler.centres.copy(), scaler.scales.copy()
        centres[self.places], scales[self.places[varies]] = np.nan_to_num(values), 1 / reach[varies]
        left = replace(self, places=self.places[~varies], values=values[~varies])
        return left, replace(scaler, centres=centres, scales=scales)
