"""The range of each number at the fit, and the new values that lie far outside it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from downslope.tables.block import Block
from downslope.tables.encoding import Encoding
from downslope.words import count, number

# How far a value may lie past an end of the range, in units of that end's distance from the mean. An end that
# is more standard deviations out than this allows that many: a long tail has further values to come.
FAR = 4.0
SAMPLE_ROWS = 5000  # For the mean and the spread.
FEW_CELLS, LINE_CELLS = 20_000, 1024  # What is quicker to transpose, and what a row needs to reduce quickly.


@dataclass(frozen=True)
class FarValues:
    """In `rows` rows, a column has values such as `example`. At the fit it ran from `low` to `high`."""

    column: str
    rows: int
    example: str
    low: str
    high: str

    kind = "far_values"

    def __str__(self) -> str:
        return (
            f"Column {self.column!r} has {count(self.rows, 'row')} with a value far outside the fitted "
            f"range of {self.low} to {self.high}, such as {self.example}. Such predictions are guesses. "
            "Check the unit, and empty any cell that is a code for a missing value."
        )


@dataclass(frozen=True, eq=False)
class Ranges:
    """`stats` has the low, high, mean, variance and number of rows of each raw column of numbers."""

    stats: np.ndarray

    @classmethod
    def of(cls, block: Block) -> Self | None:
        """Of the rows that have weight. A sparse matrix has none: its rare columns take any value."""
        if not isinstance(block.numbers, np.ndarray):
            return None
        numbers = (
            block.numbers if block.weight is None or block.weight.all() else block.numbers[block.weight > 0]
        )
        ends, some = _ends(numbers), np.asfortranarray(numbers[:: 1 + len(numbers) // SAMPLE_ROWS], float)
        if len(some) < len(numbers):
            some = np.vstack([some, ends])  # So that a rare column has a spread.
        rows = np.maximum((some == some).sum(axis=0), 1)
        mean = np.nansum(some, axis=0) / rows
        variance = np.nansum(np.square(some - mean), axis=0) / rows
        return cls(np.array([*ends, mean, variance, len(numbers) * (ends[0] <= ends[1])]))

    def merge(self, other: Self) -> Self:
        (low, high, mean, variance, rows), new = self.stats, other.stats
        share, apart = new[4] / np.maximum(rows + new[4], 1), new[2] - mean
        variance = (1 - share) * (variance + share * apart**2) + share * new[3]
        ends = np.fmin(low, new[0]), np.fmax(high, new[1])
        return type(self)(np.array([*ends, mean + share * apart, variance, rows + new[4]]))

    @cached_property
    def limits(self) -> np.ndarray:
        """The lowest and the highest ordinary value of each column. A constant one has no limits."""
        ends, mean, spread = self.stats[:2], self.stats[2], np.sqrt(self.stats[3])
        with np.errstate(all="ignore"):
            reach = np.maximum(np.abs(ends - mean), spread)
            margin = np.where(ends[0] < ends[1], reach * np.maximum(FAR, reach / spread), np.inf)
        return ends + [[-1], [1]] * margin

    def has_far(self, numbers: np.ndarray) -> bool:
        least, most = self.limits
        low, high = _ends(numbers)
        return bool(np.count_nonzero(low < least) or np.count_nonzero(high > most))

    def far_values(self, block: Block, encoding: Encoding) -> Iterator[FarValues]:
        """Infinite ones are left to `Encoding.refuse_infinite`."""
        if not isinstance(numbers := block.numbers, np.ndarray) or not self.has_far(numbers):
            return
        (low, high), (least, most) = _ends(numbers), self.limits
        for at in ((low < least) | (high > most)).nonzero()[0].tolist():
            cells = numbers[:, at]
            if len(far := cells[((cells < least[at]) | (cells > most[at])) & np.isfinite(cells)]):
                write = _date if encoding.number_positions[at] in encoding.dates else number
                values = map(write, map(float, (far[0], *self.stats[:2, at])))
                yield FarValues(encoding.number_name(at), len(far), *values)


def _ends(numbers: np.ndarray) -> np.ndarray:
    """Each column's least and greatest value. NumPy reduces short rows slowly, so several are joined."""
    rows, width = numbers.shape
    if rows <= 1:
        return numbers.repeat(2, axis=0) if rows else np.full((2, width), np.nan)
    numbers = np.asfortranarray(numbers) if numbers.size < FEW_CELLS else numbers
    if numbers.size < FEW_CELLS or not numbers.flags.c_contiguous:
        return np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers)])
    joined = min(rows, 1 + LINE_CELLS // width)
    lines = numbers[: rows - rows % joined].reshape(rows // joined, joined * width)
    both = [way.reduce(lines).reshape(joined, width) for way in (np.fmin, np.fmax)]
    ends = np.concatenate([*both, numbers[rows - rows % joined :]]).T.copy()
    return np.array([np.fmin.reduce(ends, axis=1), np.fmax.reduce(ends, axis=1)])


def _date(days: float) -> str:
    return str(np.datetime64(int(days // 1), "D"))
