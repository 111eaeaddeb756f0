"""From a grid of cells to typed columns."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace

import polars as pl

from downslope.descent.run import Finding
from downslope.tables.files import doubts, labels, numbers, survey
from downslope.tables.files.options import Options
from downslope.tables.files.sheet import Grid, Spelling
from downslope.tables.files.storage import Storage


@dataclass(frozen=True)
class Request:
    """A column to read. `wanted` has its kind only when that is `known`, from an option or an earlier fit."""

    key: str
    name: str
    wanted: Spelling
    known: bool


@dataclass(frozen=True)
class Column:
    spelling: Spelling
    values: pl.Expr | None = None  # None when the cells are right as they are.
    findings: list[Finding] = field(default_factory=list)


def read_columns(
    grid: Grid, requests: list[Request], files: list[str], options: Options, storage: Storage
) -> tuple[pl.LazyFrame, dict[str, Column]]:
    """The typed columns, under their keys, and how each was read."""
    schema = grid.cells.collect_schema()
    columns = {each.key: column for each in requests if (column := _typed(each, schema[each.key], grid))}
    texts = [each for each in requests if each.key not in columns]
    cells = grid.cells.with_columns(
        as_text(each.key, schema[each.key]) for each in texts if schema[each.key] != pl.String
    )
    tallies = survey.tally(cells, [each.key for each in texts], storage)
    offers = {
        each.key: survey.candidates(tallies[each.key], each.wanted, each.known, grid.typed) for each in texts
    }
    trials = survey.try_spellings(cells, {key: offer for key, offer in offers.items() if offer})
    sure = [
        trial.spellings[0]
        for trial in trials.values()
        if len(trial.spellings) == 1 and not trial.agreed and trial.strays < doubts.SLIP_SHARE * trial.values
    ]
    sure += [column.spelling for column in columns.values()]
    file = doubts.Evidence(
        cells,
        files,
        grid.separator,
        decimals={each.decimal for each in sure if each.decimal},
        date_orders={each.date_order for each in sure if each.date_order},
    )
    for each in texts:
        columns[each.key] = _from_text(each, tallies[each.key], trials.get(each.key), file, options)
    changed = (column.values.alias(key) for key, column in columns.items() if column.values is not None)
    return cells.with_columns(changed), columns


def _typed(request: Request, dtype: pl.DataType, grid: Grid) -> Column | None:
    """A column that comes with a type of the kind wanted. Any other is read through its text."""
    column, wanted = pl.col(request.key), request.wanted
    values = None
    if dtype.is_numeric():
        decimal = "," if request.key in grid.commas else "."
        spelling = Spelling("number", decimal=decimal if dtype.is_float() else None)
        values = column.cast(pl.Float64) if dtype.is_decimal() or dtype in (pl.Float16, pl.Int128) else None
    elif dtype == pl.Duration:
        spelling, values = Spelling("number"), column.dt.total_seconds(fractional=True)
    elif dtype == pl.Time:
        spelling, values = Spelling("number", unit=numbers.CLOCK), column.cast(pl.Int64) / 1e9
    elif dtype.is_temporal():
        spelling = Spelling("date")
    elif dtype == pl.Boolean:
        spelling = Spelling("boolean")
    else:
        return None
    if request.known and (wanted.kind != spelling.kind or wanted.unit == "%"):
        return None
    if spelling.kind == "number" and wanted.missing:
        values = _without(column if values is None else values, wanted.missing)
    return Column(replace(spelling, missing=wanted.missing, lenient=wanted.lenient), values)


def _without(values: pl.Expr, missing: tuple[str, ...]) -> pl.Expr:
    """--missing -999 also means -999.0."""
    for text in missing:
        with suppress(ValueError):
            values = pl.when(values != float(text)).then(values)
    return values


def as_text(key: str, dtype: pl.DataType) -> pl.Expr:
    column = pl.col(key)
    if dtype == pl.Duration:
        column = column.dt.total_seconds(fractional=True)
    return column.cast(pl.String).str.strip_suffix(".0") if dtype.is_float() else column.cast(pl.String)


def _from_text(
    request: Request, tally: Counter[str], trial: survey.Trial | None, file: doubts.Evidence, options: Options
) -> Column:
    key, name, wanted = request.key, request.name, request.wanted
    if trial is None:
        return _from_labels(request, tally)
    if not request.known and doubts.holds_labels(trial, len(tally)):
        column = _from_labels(request, tally)
        if trial.values > 2 * trial.strays:
            _, problem = doubts.describe_strays(key, name, trial, trial.spellings[0], file)
            remedy = f" To read those cells as missing instead, give --number {name!r}."
            message = f"{problem} It was read as labels.{remedy * (trial.spellings[0].kind == 'number')}"
            column.findings.append(Finding("mixed_column", message))
        return column
    spelling = doubts.settle(key, name, trial, wanted, file, options)
    findings = [doubts.judge_strays(key, name, trial, spelling, file, request.known)] if trial.strays else []
    values = survey.parse(key, spelling)
    if spelling.kind == "number":
        if len(trial.spellings) > 1 and not options.decimal and file.decimals == {","} != {spelling.decimal}:
            findings.append(Finding("decimal_mark", doubts.POINT_AMONG_COMMAS.format(name)))
        values = _without(values, wanted.missing)
        values = values.cast(pl.Int64) if (spelling.decimal or ".") in trial.whole else values
    return Column(spelling, values, findings)


def _from_labels(request: Request, tally: Counter[str]) -> Column:
    wanted = request.wanted
    absent = labels.NO_LABEL | {text.strip().lower() for text in wanted.missing}
    if wanted.kind == "empty" if request.known else all(cell.strip().lower() in absent for cell in tally):
        return Column(Spelling("empty"), pl.lit(None, pl.Float64))
    counted = tally if len(tally) <= survey.MOST_LABELS else None
    values, found, findings = labels.read_labels(request.key, request.name, counted, wanted)
    if not request.known:
        findings += doubts.odd_labels(request.name, found)
    spelling = Spelling("label", labels=found, keep_case=wanted.keep_case, missing=wanted.missing)
    return Column(spelling, values, findings)
