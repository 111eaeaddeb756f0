"""CSV and its relatives. Clean columns of numbers are parsed by Polars directly; the rest come as text."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from downslope.errors import InputError
from downslope.tables.cells import EXACT_BELOW
from downslope.tables.files.formats import dialect
from downslope.tables.files.formats.charsets import as_utf8
from downslope.tables.files.formats.numeric_columns import NumberType, cast_guessed, guess_number_types
from downslope.tables.files.formats.short_rows import short_row_findings
from downslope.tables.files.grid import ROW, Grid
from downslope.tables.files.names import name_columns
from downslope.tables.files.options import Options
from downslope.tables.files.storage import Storage
from downslope.tables.files.structure.layout import Layout, Row, find_layout
from downslope.tables.files.structure.non_data_rows import drop_non_data_rows, is_empty_row
from downslope.tables.files.values import numbers

Types = dict[str, type[pl.DataType]]
# Given a file's column names, those whose text is wanted as it stands.
Verbatim = Callable[[list[str]], Collection[str]]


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
    body = [row for at, row in enumerate(head) if row and at >= layout.start and at not in layout.comments]
    layout = _with_row_names(layout, body, lines[line_ends[layout.start] - 1])
    sure_of_point = separator == "," and options.decimal != ","
    untouched = verbatim(layout.names)
    positions = {at for at, name in enumerate(layout.names) if name in untouched}
    guesses = guess_number_types(body, len(layout.names), positions, sure_of_point)
    text = "".join(lines)
    regular = separator != " " and f'{separator} "' not in text and text.count("\r") == text.count("\r\n")
    cells = None
    if regular and body:
        scan = partial(_scan, path, separator, line_ends[layout.start], layout)
        cells = _parse(scan, guesses, sure_of_point, storage)
    if cells is None:
        scan = partial(_scan, dialect.rewrite(path, separator, layout, storage), ",", 0, layout)
        cells = _parse(scan, guesses, sure_of_point, storage)
    if cells is None:
        raise InputError("The file could not be split into rows and columns. Check --separator.")
    if codes := _may_hold_codes(cells, body, guesses):
        guesses = {key: guess for key, guess in guesses.items() if key not in codes}
        cells = _parse(scan, guesses, sure_of_point, storage)
        assert cells is not None
    cells, findings = drop_non_data_rows(cells, layout)
    findings += short_row_findings(
        path, separator, layout, cells, line_ends[layout.start] if regular else None
    )
    cells = cast_guessed(cells, guesses, storage)
    commas = {key for key, guess in guesses.items() if guess.decimal == ","}
    return Grid(cells, layout.names, layout.findings + findings, layout.headed, separator, commas=commas)


def _scan(
    path: Path, separator: str, skipped: int, layout: Layout, types: Types, missing: dict[str, str]
) -> pl.LazyFrame:
    return pl.scan_csv(
        path,
        has_header=False,
        separator=separator,
        skip_lines=skipped,
        schema={str(at): types.get(str(at), pl.String) for at in range(len(layout.names))},
        null_values=missing or None,
        missing_columns="insert",
        raise_if_empty=False,
        glob=False,
    ).with_row_index(ROW, layout.start + 1)


def _parse(
    scan: Callable[[Types, dict[str, str]], pl.LazyFrame],
    guesses: dict[str, NumberType],
    sure_of_point: bool,
    storage: Storage,
) -> pl.LazyFrame | None:
    """Parse with the guessed types; then allow for a late fraction or NA; then as text. None if all fail."""
    # Polars' own decimal comma also takes a point, and would read a late 1.200 as 1.2.
    types = {key: guess.dtype for key, guess in guesses.items() if guess.decimal != ","}
    missing = {key: word for key in types if (word := guesses[key].missing)}
    widened: list[str] = []

    def attempt(types: Types, missing: dict[str, str]) -> pl.LazyFrame | None:
        try:
            return storage.hold(scan(types, missing))
        except pl.exceptions.PolarsError:
            return None

    cells = attempt(types, missing) if types else None
    if types and cells is None:
        widened = [key for key in types if sure_of_point and types[key] == pl.Int64]
        missing = dict.fromkeys(types, next(iter(missing.values()), "NA")) | missing
        cells = attempt(types | dict.fromkeys(widened, pl.Float64), missing)
    # "NA,NA" is a row of data and an empty line is not, but here both have become nulls.
    if cells is None or (missing and _any_row(cells, is_empty_row(cells.collect_schema()))):
        return attempt({}, {})
    if widened and _any_row(cells, pl.any_horizontal(pl.col(widened).abs() >= EXACT_BELOW)):
        return attempt({}, {})  # Long codes have lost digits as floats.
    return _whole_again(cells, widened)


def _any_row(cells: pl.LazyFrame, condition: pl.Expr) -> bool:
    return not cells.filter(condition).head(1).collect().is_empty()


def _may_hold_codes(cells: pl.LazyFrame, body: list[Row], guesses: dict[str, NumberType]) -> set[str]:
    """Columns that may have lost leading zeros: they start out with one width, and later are smaller."""
    suspects = []
    for key, guess in guesses.items():
        if guess.decimal is None:
            widths = {len(row[int(key)]) for row in body if int(key) < len(row) and row[int(key)].isdigit()}
            if len(widths) == 1 and (width := widths.pop()) > 1:
                values = pl.col(key).cast(pl.Float64, strict=False)
                suspects.append(
                    values.min().is_between(0, 10 ** (width - 1), "left") & (values.max() < 10**width)
                )
    answers = cells.select(suspects).collect().row(0, named=True) if suspects else {}
    return {key for key, is_suspect in answers.items() if is_suspect}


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
