"""One column of any library's table, as plain numbers or as labels."""

import datetime
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from downslope.errors import InputError

BAND_CELLS = 200_000  # Copied at once: few enough to stay in cache.
EXACT_BELOW = 2.0**53  # From here on, a float stands for more than one whole number.


@dataclass(frozen=True)
class Numbers:
    """NaN is a missing cell. Dates are days since 1970, in UTC. Durations and times of day are seconds.

    `labels` are the same cells as a category, where `values` cannot spell its levels, as with long codes.
    `zone` is the time zone that the dates were given in: a `tzinfo`, or its name.
    """

    values: np.ndarray
    are_dates: bool = False
    labels: "Labels | None" = None
    zone: Any = None

    @cached_property
    def as_labels(self) -> "Labels":
        return self.labels or _number_labels(self)


@dataclass(frozen=True)
class Labels:
    """Row `i` holds `distinct[codes[i]]`; the code -1 is a missing cell.

    They are `declared` if the column's type says that it is a category, and `ordered` if it also says that
    `distinct` is in order.
    """

    codes: np.ndarray
    distinct: Sequence[Any]
    declared: bool = False
    ordered: bool = False

    @cached_property
    def texts(self) -> list[str]:
        """`label_text` of each distinct label. There may be a million, so most are spared the call."""
        if isinstance(self.distinct, np.ndarray) and self.distinct.dtype.kind in "iu":
            return list(map(repr, self.distinct.tolist()))
        return [label if type(label) is str else label_text(label) for label in self.distinct]


Cells = Numbers | Labels


def is_from(library: str, kind: str, value: object) -> bool:
    """Whether `value` is a `library.kind`, without importing the library to find out."""
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def is_dask(value: object) -> bool:
    return hasattr(type(value), "__dask_graph__")


def is_query(value: object) -> bool:
    return is_from("polars", "LazyFrame", value)


@dataclass(frozen=True)
class TableColumns:
    """A frame of any library, as columns that are `read` by position.

    `plain` has the columns whose dtype already says that they hold numbers. `stack(positions, order)` makes
    one matrix of some of those, which is far quicker than reading each. It ignores `order` if that saves a
    copy.
    """

    names: list[Any]
    rows: int
    read: Callable[[int], Cells]
    plain: frozenset[int] = frozenset()
    stack: Any = None


def table_columns(table: Any) -> TableColumns | None:
    """None if this is no table."""
    if is_from("pandas", "DataFrame", table):
        kinds = [dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in table.dtypes.tolist()]
        plain = frozenset(at for at, kind in enumerate(kinds) if kind in "fiub")
        read = lambda at: _pandas_cells(table.iloc[:, at])  # noqa: E731
        return TableColumns(table.columns.tolist(), len(table), read, plain, partial(_pandas_stack, table))
    if is_from("polars", "DataFrame", frame := as_frame(table)):
        import polars as pl

        plain = frozenset(
            at
            for at, dtype in enumerate(frame.dtypes)
            if dtype in (pl.Float64, pl.Float32, pl.Int64, pl.Int32)
        )
        read = lambda at: _polars_cells(frame.to_series(at))  # noqa: E731
        return TableColumns(frame.columns, len(frame), read, plain, partial(_polars_stack, frame))
    return None


def as_frame(table: Any) -> Any:
    """A lazy query, or any library's Arrow table, as a Polars frame. pandas and the rest stay as they are."""
    if is_query(table):
        return table.collect()
    if not hasattr(type(table), "__arrow_c_stream__") or is_from("pandas", "DataFrame", table):
        return table
    if is_arrow_column(table) or len(getattr(table, "shape", (0, 0))) != 2:
        return table
    import polars as pl

    return table if isinstance(table, pl.DataFrame) else pl.DataFrame(table)


def is_arrow_column(value: object) -> bool:
    return is_from("pyarrow", "Array", value) or is_from("pyarrow", "ChunkedArray", value)


def as_series(column: Any) -> Any:
    """Arrow's and pandas' own arrays as series, since NumPy would lose their gaps or their type."""
    if is_arrow_column(column):
        import polars as pl

        # `pl.Series` fails on chunks whose dictionaries hold a null.
        return pl.DataFrame(sys.modules["pyarrow"].table({"": column})).to_series()
    if is_from("pandas.api.extensions", "ExtensionArray", column):
        return sys.modules["pandas"].Series(column)
    return column


def _pandas_stack(table: Any, positions: list[int], order: str) -> np.ndarray:
    first, last = positions[0], positions[-1] + 1
    chosen = table.iloc[:, first:last] if positions == list(range(first, last)) else table.iloc[:, positions]
    return chosen.to_numpy(np.float32 if (chosen.dtypes == np.float32).all() else np.float64)


def _polars_stack(frame: Any, positions: list[int], order: Any) -> np.ndarray:
    import polars as pl

    chosen = pl.DataFrame([frame.to_series(at) for at in positions])
    is_single = all(dtype == pl.Float32 for dtype in chosen.dtypes)
    matrix: np.ndarray = np.empty(chosen.shape, np.float32 if is_single else np.float64, order)
    band = max(1000, BAND_CELLS // len(positions))
    for first in range(0, len(matrix), band):
        matrix[first : first + band] = chosen.slice(first, band).to_numpy()
    return matrix


def column_cells(column: Any) -> Cells:
    """The cells of a series or of a one-dimensional array."""
    if is_from("pandas", "Series", column):
        return _pandas_cells(column)
    if is_from("polars", "Series", column):
        return _polars_cells(column)
    values = as_array(column)
    return _object_cells(_factorise(values.tolist())) if values.dtype.kind in "OUST" else _array_cells(values)


def with_every_digit(floats: np.ndarray, given: Callable[[], list[Any]]) -> Numbers:
    """Floats made from the `given` cells. If they may have lost digits, the cells are kept as labels too."""
    return Numbers(floats, labels=_factorise(given()) if has_long_floats(floats) else None)


def has_long_floats(values: np.ndarray) -> bool:
    """Whether some value is too large for a float to tell it from the next whole number."""
    if values.dtype != np.float64:
        return False
    return bool(max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)) >= EXACT_BELOW)


def as_array(values: Any) -> np.ndarray:
    """`np.asarray`, which would show what lies under a mask, with masked cells as missing ones."""
    if is_from("numpy.ma", "MaskedArray", values) and np.ma.is_masked(values):
        missing: Any = np.nan if values.dtype.kind in "biuf" else None
        return np.where(values.mask, missing, values.data)
    return np.asarray(values)


def as_labels(cells: Cells) -> Labels:
    """The same cells, with each distinct number as a label."""
    return cells if isinstance(cells, Labels) else cells.as_labels


def _number_labels(cells: Numbers) -> Labels:
    values = cells.values
    low, high = (float(values.min()), float(values.max())) if len(values) else (np.nan, np.nan)
    if high - low < max(2**20, 4 * len(values)) and abs(low) < 2**52:
        whole = values.astype(np.intp, copy=False)
        if whole is values or (whole == values).all():  # Marking is many times as fast as sorting.
            whole, present = whole - int(low) if low else whole, np.zeros(int(high - low) + 1, bool)
            present[whole] = True
            codes = whole if present.all() else (np.cumsum(present) - 1)[whole]
            return Labels(codes, _distinct(cells, (present.nonzero()[0] + int(low)).astype(values.dtype)))
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) and np.isnan(distinct[-1]):
        distinct, codes = distinct[:-1], np.where(codes == len(distinct) - 1, -1, codes)
    return Labels(codes, _distinct(cells, distinct))


def category_labels(name: str, cells: Cells) -> Labels:
    """`as_labels`, for a column whose different codes must stay different levels."""
    if isinstance(cells, Numbers) and cells.labels is None and has_long_floats(cells.values):
        raise InputError(
            f"Column {name!r} holds long codes as floats, which keep only their first 15 digits. Read it "
            "as text, or as whole numbers: in pandas, a column with gaps needs dtype='Int64'."
        )
    return as_labels(cells)


def are_alike(one: Cells, other: Cells) -> bool:
    if isinstance(one, Numbers) and isinstance(other, Numbers):
        return np.array_equal(one.values, other.values)
    if isinstance(one, Labels) and isinstance(other, Labels):
        return list(one.distinct) == list(other.distinct) and np.array_equal(one.codes, other.codes)
    return False


def label_text(label: Any) -> str:
    """A level's name. The code 7 is the same level whether it is stored as 7, 7.0 or "7"."""
    if isinstance(label, str):
        return label
    if isinstance(label, float | np.floating | Decimal) and float(label).is_integer():
        return str(int(label))
    if isinstance(label, np.datetime64):
        return str(np.datetime_as_string(label, unit="auto"))
    return str(int(label) if isinstance(label, bool | np.bool_) else label)


def _distinct(cells: Numbers, values: np.ndarray) -> Any:
    return np.round(values * 86_400_000.0).astype("datetime64[ms]") if cells.are_dates else values


def _is_missing(cell: object) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or cell != cell


def _factorise(cells: list[Any]) -> Labels:
    seen: dict[Any, int] = {}
    codes = [-1 if _is_missing(cell) else seen.setdefault(cell, len(seen)) for cell in cells]
    return Labels(np.array(codes, dtype=np.intp), list(seen))


def _array_cells(values: np.ndarray) -> Numbers:
    if values.dtype.kind == "c":
        raise InputError("Complex data not supported: give the real and imaginary parts as two columns.")
    if values.dtype.kind == "M":
        return Numbers((values - np.datetime64(0, "D")) / np.timedelta64(1, "D"), are_dates=True)
    return Numbers(values / np.timedelta64(1, "s") if values.dtype.kind == "m" else values)


def _object_cells(labels: Labels) -> Cells:
    """Python objects are numbers, dates, times or durations if all of them are, and otherwise labels."""
    codes, distinct = labels.codes, labels.distinct
    if distinct and all(type(each) is int and abs(each) < 2**63 for each in distinct) and codes.min() >= 0:
        return Numbers(np.array(distinct)[codes])
    if all(isinstance(each, Real | Decimal | np.bool_) for each in distinct):
        floats = np.array([*distinct, np.nan], dtype=np.float64)
        return Numbers(floats[codes], labels=labels if has_long_floats(floats) else None)
    if all(isinstance(each, datetime.date) for each in distinct):
        in_utc = [
            each.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(each, "tzinfo", None) else each
            for each in distinct
        ]
        zones = {str(zone := getattr(each, "tzinfo", None)): zone for each in distinct}
        days = _array_cells(np.array([*in_utc, None], dtype="datetime64[us]")[codes])
        return replace(days, zone=zones.popitem()[1]) if len(zones) == 1 else days
    if all(isinstance(each, datetime.timedelta) for each in distinct):
        return Numbers(np.array([*(each.total_seconds() for each in distinct), np.nan])[codes])
    if all(isinstance(each, datetime.time) for each in distinct):
        seconds = [
            3600 * each.hour + 60 * each.minute + each.second + each.microsecond / 1e6 for each in distinct
        ]
        return Numbers(np.array([*seconds, np.nan])[codes], labels=labels)
    return labels


def _pandas_cells(series: Any) -> Cells:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _array_cells(series.to_numpy())
    if dtype.kind in "iufb":
        if not series.isna().to_numpy().any():
            return Numbers(np.asarray(series))
        floats = series.to_numpy(np.float64, na_value=np.nan)
        return with_every_digit(floats, series.tolist) if dtype.kind in "iu" else Numbers(floats)
    if getattr(dtype, "tz", None):
        return replace(_array_cells(series.dt.tz_convert(None).to_numpy()), zone=dtype.tz)
    if dtype.name == "category":
        return Labels(series.cat.codes.to_numpy(), dtype.categories.tolist(), True, bool(dtype.ordered))
    if is_from("pyarrow", "DictionaryType", getattr(dtype, "pyarrow_dtype", None)):
        return _polars_cells(as_series(series.array.__arrow_array__()))
    try:
        codes, distinct = series.array.factorize()
    except (TypeError, NotImplementedError):
        raise _nested(series.name) from None
    if not len(distinct) and dtype.name.startswith("str"):  # Later chunks may fill it.
        return Labels(codes, [])
    return _object_cells(Labels(codes, distinct.tolist()))


def _polars_cells(series: Any) -> Cells:
    import polars as pl

    dtype = series.dtype
    if dtype.is_nested():
        raise _nested(series.name)
    series = series.alias("")  # Polars reads a name such as "*" or "^a$" as a pattern.
    if dtype == pl.Time:
        series = series.cast(pl.Duration)
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        if dtype != pl.Enum:
            series = series.cast(pl.String).cast(pl.Categorical(pl.Categories.random()))
        physical = series.to_physical().cast(pl.Int32).fill_null(-1)
        labels = series.dtype.categories
        distinct = labels if dtype == pl.Enum else labels.to_series()
        return Labels(physical.to_numpy(), distinct.to_list(), dtype != pl.String, dtype == pl.Enum)
    if dtype in (pl.Decimal, pl.Int128, pl.UInt128) or (
        dtype in (pl.Int64, pl.UInt64) and series.has_nulls()
    ):
        return with_every_digit(series.cast(pl.Float64).to_numpy(), series.to_list)
    if dtype == pl.Null or (dtype == pl.Boolean and series.has_nulls()):
        series = series.cast(pl.Float64)
    if zone := getattr(dtype, "time_zone", None):
        return replace(_array_cells(series.to_numpy()), zone=zone)
    return column_cells(series.to_numpy())


def _nested(name: object) -> InputError:
    return InputError(f"Column {name!r} holds lists or records. Drop it, or split it into plain columns.")
