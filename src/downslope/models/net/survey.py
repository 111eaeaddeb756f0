"""Learning a `Scaler` from a bounded sample of rows."""

from dataclasses import replace

import numpy as np

from downslope.models.net.scaling import Scaler
from downslope.tables.block import Block
from downslope.tables.encoding import Encoding
from downslope.tables.sparse import SparseRows

# A sparse matrix up to this wide is read as a dense one; a wider one has a slot for each column.
DENSIFIED_COLUMNS = 512
# Only the most frequent levels and sparse columns get a slot of their own. More cost memory and file size.
MOST_SLOTS = 30_000
# The rows, and the cells, on which quantiles are found. More would only cost time.
QUANTILE_ROWS, QUANTILE_CELLS = 10_000, 1_000_000
MOST_RAMPS_IN_ALL = 2048  # Every step updates the weights of every ramp.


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
        most = 10 * QUANTILE_CELLS // max(1, cells.width)
        cells, is_whole = (
            cells[np.arange(0, len(cells), -(-len(cells) // most))].to_dense(),
            is_whole and len(cells) <= most,
        )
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
    is_flag = ((few == few[:, :1]) | (few == high[columns, None]) | np.isnan(few)).all(axis=1)
    ramps = min(ramps, MOST_RAMPS_IN_ALL // max(1, np.count_nonzero(~is_flag)))
    if ramps < 4 or not len(columns):
        return scaler
    scaled = scaler.drawn_in((few - centres[:, None]) / spreads[:, None])
    flights = [_ramps(values[~np.isnan(values)], ramps) for values in scaled]
    starts = np.cumsum([0, *(flight.shape[1] for flight in flights)])
    return replace(scaler, ramp_starts=starts, ramps=np.concatenate(flights, axis=1, dtype=np.float32))


def _centres_and_spreads(
    ordered: np.ndarray, low: np.ndarray, high: np.ndarray, is_plain: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Of each row of `ordered`: for a plain net, the mean and standard deviation. Otherwise the median, and
    the mean distance from it of the values that differ, which also suits a column of mostly zeros."""
    filled = np.maximum(1, (~np.isnan(ordered)).sum(axis=1))
    median = np.nan_to_num(ordered[np.arange(len(ordered)), (filled - 1) // 2])
    span = np.where(low < high, high - low, np.where(median != 0, np.abs(median), 1.0))
    units = (ordered - median[:, None]) / span[:, None]  # Squares of the raw numbers could overflow.
    if is_plain:
        mean = np.nansum(units, axis=1) / filled
        centre, spread = (
            median + mean * span,
            np.sqrt(np.nansum((units - mean[:, None]) ** 2, axis=1) / filled),
        )
    else:
        sizes = np.abs(units)
        sizes.sort()
        moved = (sizes > 0).sum(axis=1)
        most = sizes[np.arange(len(sizes)), filled - 1 - moved // 20]  # Wild values count only as this much.
        centre, spread = median, np.nansum(np.minimum(sizes, most[:, None]), axis=1) / np.maximum(1, moved)
    return centre, np.where(spread > 0, spread * span, span)


def _ramps(ordered: np.ndarray, most: int) -> np.ndarray:
    """The ramps (4, count) of one number, from its sorted values."""
    if not len(ordered):
        return np.empty((4, 0))
    # A value counts by the root of its rows, so that a column of mostly zeros has knots among the rest.
    values, counts = np.unique(ordered, return_counts=True)
    ranks = np.cumsum(np.sqrt(counts))
    knots = values[np.searchsorted(ranks, np.linspace(ranks[0], ranks[-1], most + 1))]
    knots = knots[np.diff(knots, prepend=-np.inf) > 1e-6]
    if len(knots) < 3:
        return np.empty((4, 0))
    feet, widths = knots[:-1], np.diff(knots)
    means = 1 - np.searchsorted(ordered, feet + widths / 2) / len(ordered)
    gain = 4 / max(len(feet), 4) ** 0.5  # A number has the same say, however many ramps it has.
    return np.array([feet, 1 / widths, means, np.full(len(feet), gain)])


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
