"""Excel workbooks. Cells come as text, since titles and stray cells put several types in one column."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import fastexcel
import polars as pl

from downslope.descent.run import Finding
from downslope.errors import InputError, nearest
from downslope.tables.files.grid import ROW, Grid
from downslope.tables.files.names import fold
from downslope.tables.files.options import Options
from downslope.tables.files.structure.layout import HEAD_ROWS, find_layout
from downslope.tables.files.structure.non_data_rows import drop_non_data_rows
from downslope.words import listing

# Excel counts days from 1900 or 1904, so a duration of under 200,000 hours comes as a moment like these.
_EARLY = r"^(?:1899|19[0-2]\d)-\d\d-\d\d \d\d:"
# Beside times of day, a larger number of days is a date, and a smaller one a time that ran past midnight.
_MOST_DAYS = 366


def read_workbook(path: Path, options: Options) -> Grid:
    try:
        book = fastexcel.read_excel(path.read_bytes())
        if options.sheet is not None:
            return _read_sheet(book, _find_sheet(options.sheet, book.sheet_names), options)
        return _read_first_table(book, options)
    except fastexcel.FastExcelError:
        raise InputError(
            "The file is a zip archive, or a workbook that is damaged or has a password. "
            "Unpack it, or save it again as XLSX or CSV."
        ) from None


def _find_sheet(wanted: str, names: list[str]) -> str:
    known = {str(at): name for at, name in enumerate(names, 1)} | {fold(name): name for name in names}
    if fold(wanted) not in known:
        hint = nearest(wanted, names) or f" The sheets are {listing(names, 12)}."
        raise InputError(f"--sheet {wanted!r} is not in the workbook.{hint}")
    return known[fold(wanted)]


def _read_first_table(book: Any, options: Options) -> Grid:
    """The first visible sheet that has the needed columns."""
    names = book.sheet_names
    if len(names) == 1:
        return _read_sheet(book, names[0], options)
    for name in names:
        if book.load_sheet(name, n_rows=0).visible != "visible":
            continue
        try:
            grid = _read_sheet(book, name, options)
        except InputError:
            continue
        if set(map(fold, options.needed)) <= set(map(fold, grid.names)):
            message = f"Read the sheet {name!r}, out of {listing(names)}. Choose another with --sheet."
            return replace(grid, findings=[Finding("sheet", message), *grid.findings])
    columns = f" with {listing(options.needed)}" if options.needed else ""
    raise InputError(f"Found no table{columns} in the sheets {listing(names, 12)}. Choose one with --sheet.")


def _read_sheet(book: Any, name: str, options: Options) -> Grid:
    def load(skip_rows: int = 0, **how: Any) -> pl.DataFrame:
        return pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=skip_rows, **how))

    texts = load(dtypes="string")
    texts = texts.with_columns(_clocks(texts, load))
    columns = [_full_text(text, number) for text, number in zip(texts, load(dtypes="float"), strict=True)]
    used = [column for column, text in zip(columns, texts, strict=True) if text.null_count() < len(text)]
    cells = pl.select(column.alias(str(at)) for at, column in enumerate(used))
    head = cells.head(HEAD_ROWS + (options.skip_rows or 0)).fill_null("")
    layout = find_layout([list(row) for row in head.rows()], options)
    rows, findings = drop_non_data_rows(cells.with_row_index(ROW, 1).slice(layout.start).lazy(), layout)
    return Grid(rows, layout.names, layout.findings + findings, layout.headed)


def _full_text(texts: pl.Series, numbers: pl.Series) -> pl.Expr:
    """As text, fastexcel rounds numbers to nine places, and gives each date a time."""
    text, number = pl.lit(texts), pl.lit(numbers)
    rounded = text.cast(pl.Float64, strict=False) != number
    return pl.when(rounded).then(number.cast(pl.String)).otherwise(text.str.strip_suffix(" 00:00:00"))


def _clocks(texts: pl.DataFrame, load: Callable[..., pl.DataFrame]) -> Iterator[pl.Expr]:
    """The columns of durations and times of day as h:mm:ss. As text, 36:00 comes as noon on 1900-01-01."""
    early = {each.name: rows[0] for each in texts if len(rows := each.str.contains(_EARLY).arg_true())}
    if not early:
        return
    spans = load(dtypes="duration")
    types = cache(lambda row: load(row, n_rows=1).schema)  # Only a lone row shows its cells' own types.
    for key, row in early.items():
        days = spans[key].dt.total_days()
        has_times = (days == 0).any() and (days < _MOST_DAYS).all()
        is_clock = pl.lit(True) if has_times or types(row)[key] == pl.Duration else pl.lit(days == 0)
        yield pl.coalesce(pl.when(is_clock).then(_as_clock(pl.lit(spans[key]))), pl.col(key)).alias(key)


def _as_clock(span: pl.Expr) -> pl.Expr:
    signed = span.dt.total_milliseconds()
    hours, rest = signed.abs() // 3_600_000, (signed.abs() % 3_600_000 * 1_000_000).cast(pl.Time)
    sign = pl.when(signed < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    return pl.concat_str(sign, hours.cast(pl.String).str.zfill(2), rest.dt.to_string(":%M:%S%.f"))
