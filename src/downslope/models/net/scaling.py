"""From encoded rows to a net's inputs, free of units. All of it is learnt from a bounded sample.

A number is centred and scaled. Unless the net is a plain one, it is then drawn in where it is extreme, and
also given as a flight of *ramps*, each of which rises from 0 to 1 between two neighbouring quantiles. So
the first layer can learn any broken line of each number (Gorishniy, Rubachev and Babenko, 2022).
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from downslope.tables.block import Block
from downslope.tables.encoding import Encoding
from downslope.tables.sparse import SparseRows

# A sparse matrix up to this wide is read as a dense one; a wider one has a slot for each column.
DENSIFIED_COLUMNS = 512
# Only the most frequent levels and sparse columns get a slot of their own. More cost memory and file size.
MOST_SLOTS = 30_000
# The rows, and the cells, on which quantiles are found. More would only cost time.
QUANTILE_ROWS, QUANTILE_CELLS = 10_000, 1_000_000
SOFT_CLIP = 3.0
K = dict(squash="asinh", gain=1.0, gpow=0.0, scale="iqr", zgain=1.0)


@dataclass(frozen=True)
class Rows:
    """Scaled rows: float32 `numbers` (rows, columns), and each row's slots, as `codes` (rows, categories)
    and, for a wide sparse matrix, as `sparse`. `target`, `weight` and `offset` are float64, for training."""

    numbers: Any
    codes: Any
    sparse: SparseRows | None = None
    target: Any = None
    weight: Any = None
    offset: Any = None

    def __len__(self) -> int:
        return len(self.codes)


@dataclass(frozen=True, eq=False)
class Scaler:
    """Plain arrays, which go into the model file as they are.

    The inputs are the numbers in `columns`, less `centres` and times `scales`; a flag for each of those in
    `flagged` that says it is missing; and the ramps. Those of input `i` are `ramp_starts[i]` up to
    `ramp_starts[i + 1]`. A ramp is `(clip((x - foot) * steepness, 0, 1) - mean) * gain`, and `ramps` has a
    row for each of these four. `level_slots` and `sparse_slots` give the net's slot for each of a block's
    slots and sparse columns. `shares` is each slot's part of its category's rows.
    """

    columns: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    flagged: np.ndarray
    is_plain: np.ndarray
    ramp_starts: np.ndarray
    ramps: np.ndarray
    level_slots: np.ndarray
    shares: np.ndarray
    sparse_slots: np.ndarray
    sparse_scales: np.ndarray

    @property
    def numbers(self) -> int:
        """The width of `Rows.numbers`. With no number at all there is a column of zeros."""
        return max(1, len(self.columns) + len(self.flagged))

    @property
    def inputs(self) -> int:
        return self.numbers + self.ramps.shape[1]

    @cached_property
    def slots(self) -> int:
        return 1 + int(max(self.level_slots.max(initial=-1), self.sparse_slots.max(initial=-1)))

    @cached_property
    def ramp_sources(self) -> np.ndarray:
        """The column of `Rows.numbers` that each ramp reads."""
        return np.repeat(np.arange(len(self.ramp_starts) - 1), np.diff(self.ramp_starts))

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def scale(self, block: Block, encoding: Encoding) -> Rows:
        """The inputs of `block`'s rows. Refuses infinite cells."""
        codes = self.level_slots[block.codes]
        numbers = np.zeros((len(block), self.numbers), np.float32)
        if len(self.sparse_slots):
            encoding.refuse_infinite(block)
            return Rows(numbers, codes, self._sparse(block.numbers))
        for piece in block.pieces(1 + 200_000 // max(1, block.numbers.shape[1])):
            cells = piece.numbers.to_dense() if isinstance(piece.numbers, SparseRows) else piece.numbers
            has_gaps = not np.isfinite(cells).all()
            if has_gaps:
                encoding.refuse_infinite(piece)
            first = piece.first_row - block.first_row
            self._fill(numbers[first : first + len(piece)], cells, has_gaps)
        return Rows(numbers, codes)

    def _fill(self, numbers: np.ndarray, cells: np.ndarray, has_gaps: bool) -> None:
        kept = len(self.columns)
        scaled = ((cells if kept == cells.shape[1] else cells[:, self.columns]) - self.centres) * self.scales
        if has_gaps:
            gaps = np.isnan(scaled)
            scaled[gaps] = 0
            numbers[:, kept : kept + len(self.flagged)] = gaps[:, self.flagged]
        numbers[:, :kept] = self.drawn_in(scaled)

    def drawn_in(self, scaled: np.ndarray) -> np.ndarray:
        single = np.minimum(np.maximum(scaled, -1e9), 1e9).astype(np.float32)
        if self.is_plain[0]:
            return single
        if K["squash"] == "asinh":
            return np.arcsinh(single) * K["zgain"]
        return single / np.sqrt(1 + (single / SOFT_CLIP) ** 2) * K["zgain"]

    def _sparse(self, numbers: np.ndarray | SparseRows) -> SparseRows:
        if not isinstance(numbers, SparseRows):
            from scipy.sparse import csr_array

            numbers = SparseRows.from_scipy(csr_array(np.nan_to_num(numbers)))
        values = self.drawn_in(numbers.values * self.sparse_scales[numbers.columns])
        return SparseRows(numbers.starts, self.sparse_slots[numbers.columns], values, self.slots)


def learn_scaler(sample: Block, encoding: Encoding, *, ramps: int, is_plain: bool, is_whole: bool) -> Scaler:
    """`sample` is random rows of the table, all of some weight; `is_whole` says that there are no others.

    A number gets at most `ramps` ramps. One that is constant in the whole table is left out.
    """
    level_slots, shares = _level_slots(sample, encoding)
    sparse_slots, sparse_scales = np.empty(0, np.int32), np.empty(0)
    cells = sample.numbers
    if isinstance(cells, SparseRows) and cells.width > DENSIFIED_COLUMNS:
        sparse_slots, sparse_scales = _sparse_slots(cells, first=len(shares))
        cells = np.empty((len(sample), 0))
    elif isinstance(cells, SparseRows):
        cells = cells.to_dense()
    low, high = np.fmin.reduce(cells).astype(float), np.fmax.reduce(cells).astype(float)
    has_gaps = np.isnan(cells).any(axis=0)
    varies = (low < high) | (has_gaps & (low == high))
    columns = np.flatnonzero(varies | (not is_whole))
    rows = len(cells) if is_plain else min(QUANTILE_ROWS, max(500, QUANTILE_CELLS // max(1, len(columns))))
    few = cells[:: -(-len(cells) // rows), columns].T.astype(float, order="C")
    few.sort()  # NaN goes last.
    centres, spreads = _centres_and_spreads(few, low[columns], high[columns], is_plain)
    scaler = Scaler(
        columns,
        centres,
        1 / spreads,
        np.flatnonzero(has_gaps[columns]),
        np.array([is_plain]),
        np.zeros(1, np.int64),
        np.empty((4, 0), np.float32),
        level_slots,
        shares,
        sparse_slots,
        sparse_scales,
    )
    if ramps < 2 or not len(columns):
        return scaler
    scaled = scaler.drawn_in((few - centres[:, None]) / spreads[:, None])
    flights = [_ramps(values[~np.isnan(values)], ramps) for values in scaled]
    starts = np.cumsum([0, *(flight.shape[1] for flight in flights)])
    return replace(scaler, ramp_starts=starts, ramps=np.concatenate(flights, axis=1, dtype=np.float32))


def _centres_and_spreads(
    ordered: np.ndarray, low: np.ndarray, high: np.ndarray, is_plain: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Of each row of `ordered`: the mean and standard deviation, or for the default net their robust kin."""
    filled = np.maximum(1, (~np.isnan(ordered)).sum(axis=1))
    lower, median, upper = (
        np.nan_to_num(ordered[np.arange(len(ordered)), (share * (filled - 1)).round().astype(int)])
        for share in (0.25, 0.5, 0.75)
    )
    span = np.where(low < high, high - low, np.where(median != 0, np.abs(median), 1.0))
    units = (ordered - median[:, None]) / span[:, None]  # Squares of the raw numbers could overflow.
    mean = np.nansum(units, axis=1) / filled
    deviation = np.sqrt(np.nansum((units - mean[:, None]) ** 2, axis=1) / filled) * span
    if is_plain:
        return median + mean * span, np.where(deviation > 0, deviation, span)
    if K["scale"] == "iqr":
        return median, np.where(upper > lower, upper - lower, span / 2)
    size = np.nansum(np.abs(units), axis=1) / filled
    typical = np.nansum(np.abs(units), axis=1) / np.maximum(1, (np.abs(units) > 0).sum(axis=1)) * span
    if K["scale"] == "typ":
        return median, np.where(typical > 0, typical, span)
    sq = np.sqrt(np.abs(units))
    typical = (np.nansum(sq, axis=1) / np.maximum(1, (sq > 0).sum(axis=1))) ** 2 * span
    return median, np.where(typical > 0, typical, span) * K["scale"]


def _ramps(ordered: np.ndarray, most: int) -> np.ndarray:
    """The ramps (4, count) of one number, from its sorted values."""
    if not len(ordered):
        return np.empty((4, 0))
    knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, most + 1).round().astype(int)])
    knots = knots[np.diff(knots, prepend=-np.inf) > 1e-6]
    if len(knots) < 3:
        return np.empty((4, 0))
    feet, widths = knots[:-1], np.diff(knots)
    means = 1 - np.searchsorted(ordered, feet + widths / 2) / len(ordered)
    return np.array(
        [feet, 1 / widths, means, np.full(len(feet), K["gain"] * (16 / max(len(feet), 4)) ** K["gpow"])]
    )


def _level_slots(sample: Block, encoding: Encoding) -> tuple[np.ndarray, np.ndarray]:
    """Past `MOST_SLOTS`, the rare levels of each category share one slot."""
    counts = np.bincount(sample.codes.reshape(-1), minlength=sample.slots)
    weights = np.bincount(
        sample.codes.reshape(-1), np.repeat(sample.weights, sample.codes.shape[1]), sample.slots
    )
    shared = np.arange(sample.slots)
    if sample.slots > MOST_SLOTS:
        rare = counts <= np.sort(counts)[-MOST_SLOTS]
        for start, end in zip(encoding.slot_starts, encoding.slot_starts[1:], strict=False):
            levels = start + np.flatnonzero(rare[start : end - 1])
            shared[levels] = levels[:1]
    slots = np.unique(shared, return_inverse=True)[1].astype(np.int32)
    return slots, (np.bincount(slots, weights) / sample.weights.sum()).astype(np.float32)


def _sparse_slots(cells: SparseRows, first: int) -> tuple[np.ndarray, np.ndarray]:
    """Each column's slot and scale. Columns without a slot of their own are scaled to nothing."""
    counts = np.bincount(cells.columns[cells.values != 0], minlength=cells.width)
    kept = np.sort(np.argsort(-counts, kind="stable")[: min(MOST_SLOTS, np.count_nonzero(counts))])
    slots, scales = np.full(cells.width, first, np.int32), np.zeros(cells.width)
    slots[kept] += np.arange(len(kept), dtype=np.int32)
    scales[kept] = counts[kept] / np.bincount(cells.columns, np.abs(cells.values), cells.width)[kept]
    return slots, scales
