"""CSV and its relatives. Clean columns of numbers are parsed by Polars directly; the rest come as text."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from downslope.errors import InputError
from downslope.tables.files import dates, dialect, numbers
from downslope.tables.files.debris import clear_debris, is_empty_row
from downslope.tables.files.labels import is_missing
from downslope.tables.files.layout import Layout, Row, find_layout
from downslope.tables.files.names import name_columns
from downslope.tables.files.options import Options
from downslope.tables.files.sheet import ROW, Grid
from downslope.tables.files.sources import as_utf8
from downslope.tables.files.storage import Storage

Types = dict[str, type[pl.DataType]]
# Given a file's column names, those whose text is wanted as it stands.
Verbatim = Callable[[list[str]], Collection[str]]


def _each(pattern: str) -> re.Pattern[str]:
    """A test of a whole column in one call, on its cells with a line end after each."""
    return re.compile(f"(?:(?:{pattern})\n)++")


_WHOLE = _each(r"[-+]?(?:0|[1-9][0-9]{0,17})")
_PLAIN = _each(r"[-+]?(?:(?:0|[1-9][0-9]*+)(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
_MAYBE_GROUPED = _each(numbers.MAYBE_GROUPED)
_COMPACT_DATES = _each(dates.COMPACT)


def read_delimited(path: Path, options: Options, verbatim: Verbatim, storage: Storage) -> Grid:
    if options.encoding is None:
        try:
            return _read_utf8(path, options, verbatim, storage)
        except UnicodeError:
            pass
    path, findings = as_utf8(path, options.encoding, storage)
    try:
        grid = _read_utf8(path, options, verbatim, storage)
    except UnicodeError:
        raise InputError("The file is not text. If it is, give its --encoding.") from None
    return replace(grid, findings=findings + grid.findings)


def _read_utf8(path: Path, options: Options, verbatim: Verbatim, storage: Storage) -> Grid:
    lines = dialect.head_lines(path, options.skip_rows or 0)
    separator = options.separator or dialect.find_separator(lines[options.skip_rows or 0 :])
    reader = dialect.split(lines, separator)
    head, line_ends = [], [0]
    for row in reader:
        head.append([] if row[:1] in (["sep="], [f"sep={separator}"]) else row)
        line_ends.append(reader.line_num)
    layout = find_layout(head, options)
    body = [row for row in head[layout.start :] if row]
    layout = _with_row_names(layout, body, lines[line_ends[layout.start] - 1])
    sure_of_point = separator == "," and options.decimal != ","
    types, markers = _clean_columns(body, layout.names, verbatim(layout.names), sure_of_point)

    def parse(path: Path, separator: str, skipped: int) -> pl.LazyFrame | None:
        for schema, nulls in _attempts(types, markers, sure_of_point):
            scan = pl.scan_csv(
                path,
                has_header=False,
                separator=separator,
                skip_lines=skipped,
                schema=schema,
                null_values=nulls or None,
                missing_columns="insert",
                raise_if_empty=False,
                glob=False,
            )
            try:
                cells = storage.hold(scan.with_row_index(ROW, layout.start + 1))
            except pl.exceptions.PolarsError:
                continue
            # "NA,NA" is a row of data and an empty line is not, but here both have become nulls.
            if not nulls or cells.filter(is_empty_row(cells.collect_schema())).head(1).collect().is_empty():
                return _whole_again(cells, [key for key in types if types[key] != schema[key] == pl.Float64])
        return None

    text = "".join(lines)
    regular = separator != " " and f'{separator} "' not in text and text.count("\r") == text.count("\r\n")
    cells = parse(path, separator, line_ends[layout.start]) if regular and body else None
    if cells is None:
        cells = parse(dialect.rewrite(path, separator, layout, storage), ",", 0)
    if cells is None:
        raise InputError("The file could not be split into rows and columns. Check --separator.")
    cells, findings = clear_debris(cells, layout)
    return Grid(cells, layout.names, layout.findings + findings, layout.headed, separator)


def _whole_again(cells: pl.LazyFrame, widened: list[str]) -> pl.LazyFrame:
    """One late fraction has all columns parsed as floats. The others go back to whole numbers."""
    if not widened:
        return cells
    whole = cells.select(numbers.are_whole(pl.col(widened))).collect().row(0, named=True)
    return cells.with_columns(pl.col([key for key in widened if whole[key]]).cast(pl.Int64))


def _with_row_names(layout: Layout, body: list[Row], header_line: str) -> Layout:
    """R's `write.table` quotes its header, and has no cell there for the column of row names."""
    longer = all(len(row) == len(layout.header) + 1 and row[-1] for row in body)
    if not (body and longer and header_line.startswith('"') and len({row[0] for row in body}) == len(body)):
        return layout
    header = ["", *layout.header]
    return replace(layout, header=header, names=name_columns(header)[0])


def _clean_columns(
    body: list[Row], names: list[str], verbatim: Collection[str], sure_of_point: bool
) -> tuple[Types, dict[str, str]]:
    """The type that the first rows promise for each column, and its word for a missing number."""
    types: Types = {str(at): pl.String for at in range(len(names))}
    markers = {}
    full = [row for row in body if len(row) >= len(names)]
    for key, name, cells in zip(types, names, zip(*full, strict=False), strict=False):
        text = "\n".join(filter(None, cells)) + "\n"
        absent = []
        if not _PLAIN.fullmatch(text):
            absent = [cell for cell in set(cells) if cell and len(cell) < 8 and is_missing(cell)]
            text = "".join(f"{cell}\n" for cell in cells if cell and cell not in absent)
            if len(absent) != 1 or not _PLAIN.fullmatch(text):
                continue
        whole = _WHOLE.fullmatch(text)
        doubtful = not whole and not sure_of_point and _MAYBE_GROUPED.fullmatch(text)
        if name not in verbatim and not doubtful and not _COMPACT_DATES.fullmatch(text):
            types[key] = pl.Int64 if whole else pl.Float64
            markers |= dict.fromkeys([key] if absent else [], "".join(absent))
    return types, markers


def _attempts(
    types: Types, markers: dict[str, str], sure_of_point: bool
) -> Iterator[tuple[Types, dict[str, str]]]:
    """Ways to parse, fastest first. Polars raises at a cell that does not fit, so none is lost unseen."""
    numeric = [key for key in types if types[key] != pl.String]
    if numeric:
        yield types, markers
        wider: Types = dict.fromkeys(numeric if sure_of_point else [], pl.Float64)
        yield types | wider, dict.fromkeys(numeric, next(iter(markers.values()), "NA")) | markers
    yield dict.fromkeys(types, pl.String), {}
