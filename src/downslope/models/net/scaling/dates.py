"""A net's dates: each brings its calendar as further numbers, and its trend goes on past the fitted range.

A net cannot extrapolate. So it sees a date held within the fitted range, and what the date lies beyond that
is multiplied by a slope and added to the raw prediction. The slope is read off the trained net, from its
partial dependence on the date (Friedman, 2001) with the calendar and all else left as they are.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from downslope.models.net.scaling.inputs import Scaler
from downslope.tables.block import Block
from downslope.tables.calendar import CYCLES
from downslope.tables.encoding import Encoding

# The trend at each end is that of half the rows. With a season it is of at least two years, since the net
# may have put some of the season into the trend.
TREND_SHARE, SEASONAL_TREND_DAYS = 0.5, 730
# The bins of a date that has a season are muted, so that what recurs each year is learnt as the season first.
SEASONAL_GAIN = 0.12
TREND_DATES, TREND_ROWS = 40, 48  # The partial dependence is taken at these many dates, over these many rows.


@dataclass(frozen=True)
class DateInput:
    """The date in `column` of `Block.numbers`, in days. It is held between `first` and `last`.

    `cycles` are keys of `CYCLES`. `before` and `after` are the raw prediction's slopes outside that range.
    """

    column: int
    cycles: tuple[str, ...]
    first: float = -np.inf
    last: float = np.inf
    before: float = 0.0
    after: float = 0.0


Dates = tuple[DateInput, ...]


def learn_dates(sample: Block, encoding: Encoding, is_stream: bool) -> Dates:
    """A cycle is used if the dates span enough of it, and differ in it. A stream's dates have no range."""
    dates = []
    for column in map(encoding.number_positions.index, sorted(encoding.dates)):
        days = sample.dense[:, column]
        if len(days := days[np.isfinite(days)]):
            spanned = (name for name, cycle in CYCLES.items() if np.ptp(days) >= cycle.least_days)
            cycles = tuple(name for name in spanned if np.ptp(CYCLES[name].of(days)) > 1e-3)
            ends = () if is_stream else (float(days.min()), float(days.max()))
            dates.append(DateInput(column, cycles, *ends))
    return tuple(dates)


def with_calendar(block: Block, dates: Dates) -> Block:
    """The rows with each date held in range, its cycles after all the numbers, and its trend as an offset."""
    if not dates:
        return block
    calendar = [CYCLES[name].of(block.dense[:, date.column]) for date in dates for name in date.cycles]
    numbers = np.column_stack([block.dense, *calendar]).astype(float, copy=False)
    offset = np.zeros(len(block)) if block.offset is None else block.offset
    for date in dates:
        days = numbers[:, date.column]
        held = np.where(np.isinf(days), days, days.clip(date.first, date.last))  # The scaler refuses those.
        beyond = np.nan_to_num(days - held)
        offset = offset + beyond * np.where(beyond < 0, date.before, date.after)
        days[:] = held
    return replace(block, numbers=numbers, offset=offset)


def favouring_seasons(scaler: Scaler, dates: Dates) -> Scaler:
    seasonal, bins = [date.column for date in dates if "season" in date.cycles], scaler.bins.copy()
    bins[3, np.isin(scaler.columns[scaler.bin_sources], seasonal)] *= SEASONAL_GAIN
    return replace(scaler, bins=bins)


def with_trends(dates: Dates, sample: Block, raw: Callable[[Block], np.ndarray]) -> Dates:
    """`raw` gives the net's one output for rows that have their calendar. `sample` is some fitted rows."""
    rows = with_calendar(sample[np.arange(TREND_ROWS) * len(sample) // TREND_ROWS], dates)
    return tuple(_with_trend(date, sample.dense[:, date.column], rows, raw) for date in dates)


def _with_trend(
    date: DateInput, days: np.ndarray, rows: Block, raw: Callable[[Block], np.ndarray]
) -> DateInput:
    """The dates are taken at quantiles, so that a few wild ones have no say."""
    if np.isnan(days).all():
        return date
    grid = np.nanquantile(days, (np.arange(TREND_DATES) + 0.5) / TREND_DATES)
    moved = rows[np.tile(np.arange(len(rows)), len(grid))]
    moved.dense[:, date.column] = grid.repeat(len(rows))
    levels = raw(moved)[0].reshape(len(grid), -1).mean(axis=1)

    def slope_near(end: float) -> float:
        away = np.abs(grid - end)
        near = away <= max(np.quantile(away, TREND_SHARE), SEASONAL_TREND_DAYS * ("season" in date.cycles))
        return float(np.polyfit(grid[near] - end, levels[near], 1)[0]) if np.ptp(grid[near]) else 0.0

    return replace(date, before=slope_near(grid[0]), after=slope_near(grid[-1]))
