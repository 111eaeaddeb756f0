"""The column statistics behind a `Scaler`, from a sample: centres, spreads, quantile knots and levels."""

from dataclasses import replace

import numpy as np

from downslope.models.net.scaling.inputs import Scaler
from downslope.tables.block import Block
from downslope.tables.encoding import Encoding
from downslope.tables.sparse import SparseRows

# A sparse matrix up to this wide is read as a dense one; a wider one has a slot for each column.
DENSIFIED_COLUMNS = 512
# Only the most frequent levels and sparse columns get a slot of their own. More cost memory and file size.
MOST_SLOTS = 30_000
# The rows, and the cells, on which quantiles are found. More would only cost time.
QUANTILE_ROWS, QUANTILE_CELLS = 10_000, 1_000_000
# Every step updates the weights of every bin. If that leaves a number very few, it gets none.
MOST_BINS_IN_ALL, LEAST_BINS = 2048, 4


def learn_scaler(sample: Block, encoding: Encoding, *, bins: int, is_plain: bool, is_whole: bool) -> Scaler:
    """`sample` is random rows of the table, all of some weight; `is_whole` says that there are no others.

    A number gets at most `bins` bins. One that is constant in the whole table is left out.
    """
    level_slots, shares = _level_slots(sample, encoding)
    sparse_slots, sparse_scales = np.empty(0, np.int32), np.empty(0)
    cells = sample.numbers
    if isinstance(cells, SparseRows) and cells.width > DENSIFIED_COLUMNS:
        sparse_slots, sparse_scales = _sparse_slots(cells, first=len(shares))
        cells = np.empty((len(sample), 0))
    low, high, has_gaps = extremes(cells)
    columns = np.flatnonzero((low < high) | (has_gaps & (low == high)) | (not is_whole))
    low, high, few = low[columns], high[columns], _sorted_columns(cells, columns)
    centres, spreads = _centres_and_spreads(few, low, high, is_plain)
    scaler = Scaler(
        columns=columns,
        centres=centres,
        scales=1 / spreads,
        flagged=np.flatnonzero(has_gaps[columns]),
        is_plain=np.array([is_plain]),
        bin_starts=np.zeros(1, np.int64),
        bins=np.empty((4, 0), np.float32),
        level_slots=level_slots,
        shares=shares,
        sparse_slots=sparse_slots,
        sparse_scales=sparse_scales,
    )
    if bins < LEAST_BINS or not len(columns):
        return scaler
    takes_bins = ((few > low[:, None]) & (few < high[:, None])).any(axis=1)
    bins = min(bins, MOST_BINS_IN_ALL // max(1, int(takes_bins.sum())))
    if bins < LEAST_BINS:
        return scaler
    scaled = scaler.squashed((few - centres[:, None]) / spreads[:, None])
    by_column = [_bins(values[~np.isnan(values)], bins) for values in scaled]
    starts = np.cumsum([0, *(each.shape[1] for each in by_column)])
    return replace(scaler, bin_starts=starts, bins=np.concatenate(by_column, axis=1, dtype=np.float32))


def extremes(cells: np.ndarray | SparseRows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's lowest and highest value, and whether it has missing cells."""
    if isinstance(cells, SparseRows):
        matrix = cells.to_scipy()
        low, high = (
            each.toarray().ravel().astype(float) for each in (matrix.min(axis=0), matrix.max(axis=0))
        )
        return low, high, np.zeros(cells.width, bool)
    low, high = cells.min(axis=0).astype(float), cells.max(axis=0).astype(float)
    has_gaps = np.isnan(low)
    if has_gaps.any():
        low, high = np.fmin.reduce(cells).astype(float), np.fmax.reduce(cells).astype(float)
    return low, high, has_gaps


def _sorted_columns(cells: np.ndarray | SparseRows, columns: np.ndarray) -> np.ndarray:
    """Some rows of `columns` as (columns, rows), each in rising order with NaN last."""
    most = min(QUANTILE_ROWS, max(500, QUANTILE_CELLS // max(1, len(columns))))
    rows = np.arange(len(cells))
    if len(cells) > most:  # Not every so many rows: a table may repeat with that very period.
        rows = np.random.default_rng(0).choice(len(cells), most, replace=False, shuffle=False)
    few = cells[rows].to_dense() if isinstance(cells, SparseRows) else cells[rows]
    return np.sort(few.T[columns]).astype(float)


def _centres_and_spreads(
    ordered: np.ndarray, low: np.ndarray, high: np.ndarray, is_plain: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Of each row of `ordered`. For a plain net they are the mean and the standard deviation.

    Otherwise they are the median, and the winsorised mean distance from it of the values that differ from it.
    Unlike the median absolute deviation, that also suits a column of mostly zeros.
    """
    gaps, each = np.isnan(ordered), np.arange(len(ordered))
    filled = np.maximum(1, ordered.shape[1] - gaps.sum(axis=1))
    centre = np.nan_to_num(ordered[each, (filled - 1) // 2])
    span = np.where(low < high, high - low, np.where(centre != 0, np.abs(centre), 1.0))
    units = ordered - centre[:, None]
    units /= span[:, None]  # Squares of the raw numbers could overflow.
    units[gaps] = 0
    if is_plain:
        mean = units.sum(axis=1) / filled
        centre, spread = (
            centre + mean * span,
            np.sqrt(np.maximum(0, np.vecdot(units, units) / filled - mean**2)),
        )
    else:
        sizes = np.sort(np.abs(units))
        moved = np.count_nonzero(sizes, axis=1)
        most = sizes[each, -1 - moved // 20]  # Wild values count only as this much.
        spread = np.minimum(sizes, most[:, None]).sum(axis=1) / np.maximum(1, moved)
    return centre, np.where(spread > 0, spread * span, span)


def _bins(ordered: np.ndarray, most: int) -> np.ndarray:
    """One number's part of `Scaler.bins`, as (4, count), from its sorted values."""
    if not len(ordered):
        return np.empty((4, 0))
    # A value counts by the square root of its frequency, so a column of mostly zeros has knots elsewhere.
    values, counts = np.unique(ordered, return_counts=True)
    ranks = np.cumsum(np.sqrt(counts))
    knots = values[np.searchsorted(ranks, np.linspace(ranks[0], ranks[-1], most + 1))]
    knots = knots[np.diff(knots, prepend=-np.inf) > 1e-6]
    if len(knots) < 3:
        return np.empty((4, 0))
    left_knots, widths = knots[:-1], np.diff(knots)
    means = 1 - np.searchsorted(ordered, left_knots + widths / 2) / len(ordered)
    gain = 4 / max(len(left_knots), 4) ** 0.5  # A number weighs the same, however many bins it has.
    return np.array([left_knots, 1 / widths, means, np.full(len(left_knots), gain)])


def _level_slots(sample: Block, encoding: Encoding) -> tuple[np.ndarray, np.ndarray]:
    """Each level's embedding and share of the rows. Past `MOST_SLOTS`, a category's rare levels share one."""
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


def with_new_levels(scaler: Scaler, moves: np.ndarray, encoding: Encoding) -> Scaler:
    """The scaler for an `encoding` that has gained levels; `moves` is where each former one now is.

    Each new level gets a new slot, until there are `MOST_SLOTS`; then it counts as one that was never seen.
    """
    slots = np.full(encoding.slot_starts[-1], -1, np.int32)
    slots[moves] = scaler.level_slots
    new = np.flatnonzero(slots < 0)[: max(0, MOST_SLOTS - scaler.slots)]
    slots[new] = scaler.slots + np.arange(len(new))
    unseen = np.repeat(slots[np.array(encoding.slot_starts[1:]) - 1], np.diff(encoding.slot_starts))
    shares = np.pad(scaler.shares, (0, scaler.slots + len(new) - len(scaler.shares)))
    return replace(scaler, level_slots=np.where(slots < 0, unseen, slots), shares=shares)
