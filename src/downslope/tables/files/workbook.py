"""Excel workbooks. Cells come as text, since titles and stray cells put several types in one column."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import fastexcel
import polars as pl

from downslope.descent.run import Finding
from downslope.errors import InputError, nearest
from downslope.tables.files.debris import clear_debris
from downslope.tables.files.layout import HEAD_ROWS, find_layout
from downslope.tables.files.names import fold
from downslope.tables.files.options import Options
from downslope.tables.files.sheet import ROW, Grid
from downslope.words import listing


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
    texts, floats = (
        pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype))
        for dtype in ("string", "float")
    )
    columns = [_full_text(text, number) for text, number in zip(texts, floats, strict=True)]
    used = [column for column, text in zip(columns, texts, strict=True) if text.null_count() < len(text)]
    cells = pl.select(column.alias(str(at)) for at, column in enumerate(used))
    head = cells.head(HEAD_ROWS + (options.skip_rows or 0)).fill_null("")
    layout = find_layout([list(row) for row in head.rows()], options)
    rows, findings = clear_debris(cells.with_row_index(ROW, 1).slice(layout.start).lazy(), layout)
    return Grid(rows, layout.names, layout.findings + findings, layout.headed)


def _full_text(texts: pl.Series, numbers: pl.Series) -> pl.Expr:
    """As text, fastexcel rounds numbers to nine places, and gives each date a time and each time a date."""
    text, number = pl.lit(texts), pl.lit(numbers)
    rounded = text.cast(pl.Float64, strict=False) != number
    shown = text.str.strip_prefix("1899-12-31 ").str.strip_suffix(" 00:00:00")
    return pl.when(rounded).then(number.cast(pl.String)).otherwise(shown)
