"""Sentinels: round numbers, such as -999 or 9999, that stand for a missing cell.

A value counts as one if it is among `CODES`, repeats, and lies far from all the other values of its column.
"""

from collections.abc import Iterator

import numpy as np

from downslope.tables.block import rows_of
from downslope.tables.devices import is_on_gpu
from downslope.words import count

# With fewer other values a column is a scale or a set of codes, in which any step may be large.
FEWEST_VALUES = 10
# The gap to the nearest other value, in units of that value's distance from the middle. So a long tail must
# be left further behind than a short one.
FAR = 3
# A first look at a large table takes about this many cells, and at least this many rows.
SAMPLE_CELLS, SAMPLE_ROWS = 50_000, 64


def _round_codes() -> np.ndarray:
    nines = [10**digits - 1 for digits in range(2, 11)]
    either = [*nines, *(each - less for each in nines[1:] for less in (1, 2))]
    either += [each // 9 * digit for each in nines[1:] for digit in (7, 8)]
    either += [float(f"{each}.{part}") for each in nines[:5] for part in (9, 99, 999)]
    either += [float(f"1e{power}") for power in (20, 30, 35, 36, 37, 38)]
    negative = [9, 9.9, 9.99, 9.999, 77, 88, 97, 98, *(10**power for power in range(3, 10))]
    codes = np.array([*either, *np.negative(either + negative)], np.float64)
    single = codes.astype(np.float32)  # Some, such as 999999.99, round to an ordinary whole number.
    return np.unique([*codes, *single[(single % 1 != 0) | (np.abs(single) >= 1e20)]])


CODES = _round_codes()


def is_code(values: np.ndarray) -> np.ndarray:
    return CODES.take(CODES.searchsorted(values), mode="clip") == values


def find_sentinels(
    column: np.ndarray, times: np.ndarray | None = None, fewest: int = FEWEST_VALUES, repeats: int = 2
) -> dict[str, int]:
    """Each sentinel of a column as text, with its number of cells. `times` is how often each value occurs."""
    distinct = np.unique(column[np.isfinite(column)])
    values = distinct.astype(np.float64)
    others = np.flatnonzero(~is_code(values))
    if not len(others):
        return {}
    middle = values[(others[0] + others[-1]) // 2]
    # Outwards from the ordinary values, to the first gap that is wide enough.
    low, high = others[0], others[-1]
    while high + 1 < len(values) and values[high + 1] - values[high] <= FAR * (values[high] - middle):
        high += 1
    while low > 0 and values[low] - values[low - 1] <= FAR * (middle - values[low]):
        if values[low] >= 0 and values[low - 1] <= -99:  # No amount is that far below zero.
            break
        low -= 1
    if high + 1 - low < fewest:
        return {}
    found: dict[str, int] = {}
    for end in (distinct[:low], distinct[high + 1 :]):
        counts = [int(np.sum(column == code if times is None else times[column == code])) for code in end]
        if max(counts, default=0) >= repeats:
            found |= {str(code).removesuffix(".0"): rows for code, rows in zip(end, counts, strict=True)}
    return found


def may_hold_sentinels(sample: np.ndarray) -> bool:
    """A lenient test on a sample, which spares most columns a search of all their rows."""
    return bool(find_sentinels(sample, fewest=1, repeats=1))


def sentinel_columns(table: np.ndarray, weight: np.ndarray | None) -> Iterator[tuple[int, dict[str, int]]]:
    """The columns whose sentinels show in a sample, and hold up on all the rows that have weight."""
    if is_on_gpu(table):  # Looking would copy rows to main memory.
        return
    size = max(SAMPLE_ROWS, SAMPLE_CELLS // max(1, table.shape[1]))
    rows: slice | np.ndarray = slice(None)
    if len(table) > size:  # Steps of the golden ratio, since even ones may alias with a pattern.
        steps = np.arange(size) * 0.6180339887498949
        rows = ((steps - np.floor(steps)) * len(table)).astype(np.intp)
    sample = np.asfortranarray(rows_of(table, rows))  # Columns reduce fastest like this.
    sample = sample if weight is None else sample[weight[rows] > 0]
    if not sample.size:
        return
    at_an_end = is_code(np.fmin.reduce(sample)) | is_code(np.fmax.reduce(sample))
    for at in np.flatnonzero(at_an_end).tolist():
        if may_hold_sentinels(sample[:, at]):
            column = table[:, at]
            if found := find_sentinels(column if weight is None else column[weight > 0]):
                yield at, found


def describe(subject: str, found: dict[str, int]) -> str:
    cells = " and ".join(f"{code} in {count(rows, 'row')}" for code, rows in found.items())
    return f"{subject} has {cells}, far from all its other values, like a code for a missing cell."
