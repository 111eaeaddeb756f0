"""A ridge for each column's first-layer weights, tuned by the validation loss's slope.

A category's embeddings, or a number's bins, can fit detail that is only noise. After each epoch the held-out
rows say whether those weights would do better if they were a little smaller: the weights times their slopes
then add up to more than zero. That sum, over its noise, moves the log of the column's ridge.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from downslope.models.net.architecture import Architecture
from downslope.models.net.scaling.inputs import Scaler
from downslope.models.net.training.folds import Fold
from downslope.tables.encoding import Encoding

# The first ridges. A level's is this over its number of rows, and a bin's over the root of the table's.
LEVEL_RIDGE, BIN_RIDGE = 7.0, 5.0
# A z-score, within these limits, times `STEP` moves the log of a ridge, which stays within its own limits.
STEP, MOST_Z, LOG_LIMITS = 0.7, 3.0, (-3.0, 9.0)
# Taken off each z-score. The members' mean has less noise than one member, so it wants less of a ridge.
LENIENCE = 0.6
# With fewer held-out rows for each number, or in all, only categories are tuned. More would fit noise.
ROWS_A_COLUMN, LEAST_ROWS = 12, 200


@dataclass(eq=False)
class Relevance:
    """`usual` has the first ridge of each row of the first layer: the embeddings, and then the inputs.

    `rows` are those that are tuned. Each belongs to one of the `units` with independent evidence (a level,
    or all of a number's bins), and each unit to one of the `columns`. `logs` has each column's log factor.
    """

    usual: np.ndarray
    rows: np.ndarray
    units: np.ndarray
    columns: np.ndarray
    logs: np.ndarray

    @classmethod
    def of(cls, scaler: Scaler, encoding: Encoding, rows: int, validation: Fold) -> Self | None:
        """For a net that learns from so many `rows`. None if there is nothing to tune."""
        levels, categories, first_bin = (
            len(scaler.shares),
            len(encoding.levels),
            scaler.slots + scaler.numbers,
        )
        usual = np.zeros(scaler.slots + scaler.inputs)
        usual[:levels] = LEVEL_RIDGE / np.maximum(1, scaler.shares * rows)
        usual[first_bin:] = BIN_RIDGE / rows**0.5
        columns = np.zeros(levels, np.intp)
        columns[scaler.level_slots] = np.arange(categories).repeat(np.diff(encoding.slot_starts))
        tuned = units = np.arange(levels)
        numbers, sources = np.unique(scaler.bin_sources, return_inverse=True)
        held_out = validation.indices[0].size if validation.is_shared else validation.indices.size
        if held_out >= max(LEAST_ROWS, ROWS_A_COLUMN * len(numbers)):
            tuned, units = np.r_[tuned, first_bin : len(usual)], np.r_[units, levels + sources]
            columns = np.r_[columns, categories + np.arange(len(numbers))]
        return cls(usual, tuned, units, columns, np.zeros(columns.max() + 1)) if len(tuned) else None

    @property
    def ridges(self) -> np.ndarray:
        ridges = self.usual.copy()
        ridges[self.rows] *= np.exp(self.logs)[self.columns[self.units]]
        return ridges.astype(np.float32)

    def update(self, architecture: Architecture, params: np.ndarray, slope: np.ndarray) -> None:
        """`slope` is that of each member's validation loss, at the weights `params`."""
        members, end = architecture.members, architecture.starts[2]
        weights, slopes = (
            flat.reshape(members, -1)[:, :end].reshape(members, len(self.usual), -1)
            for flat in (params, slope)
        )
        harms = np.array([np.bincount(self.units, each[self.rows]) for each in np.vecdot(weights, slopes)])
        total, square = (np.bincount(self.columns, each.sum(axis=0)) for each in (harms, harms**2))
        scores = np.nan_to_num(total / np.sqrt(square)).clip(-MOST_Z, MOST_Z)
        self.logs = (self.logs + STEP * (scores - LENIENCE)).clip(*LOG_LIMITS)
