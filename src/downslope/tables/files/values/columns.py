"""From a grid of cells to typed columns: each is taken as typed, parsed as values, or read as labels."""

from collections import Counter
from dataclasses import dataclass, field, replace

import polars as pl

from downslope.descent.run import Finding
from downslope.tables.files.grid import Grid
from downslope.tables.files.options import Options
from downslope.tables.files.storage import Storage
from downslope.tables.files.values import ambiguity, inference, labels, numbers
from downslope.tables.files.values.requests import Request
from downslope.tables.files.values.spelling import Spelling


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
    columns = {each.key: column for each in requests if (column := _from_type(each, schema[each.key], grid))}
    texts = [each for each in requests if each.key not in columns]
    cells = grid.cells.with_columns(
        _as_text(each.key, schema[each.key]) for each in texts if schema[each.key] != pl.String
    )
    tallies = inference.tally(cells, [each.key for each in texts], storage)
    candidates_by_key = {
        each.key: inference.candidates(tallies[each.key], each, grid.typed) for each in texts
    }
    offered = {key: offer for key, offer in candidates_by_key.items() if offer}
    trials = inference.try_spellings(cells, offered, storage)
    sure = [trial.spellings[0] for trial in trials.values() if ambiguity.is_sure(trial)]
    sure += [column.spelling for column in columns.values()]
    evidence = ambiguity.Evidence(
        cells,
        files,
        grid.separator,
        decimals={each.decimal for each in sure if each.decimal},
        date_orders={each.date_order for each in sure if each.date_order},
    )
    for each in texts:
        tally, trial = tallies[each.key], trials.get(each.key)
        if trial and (each.kind_is_given or not ambiguity.holds_labels(trial, len(tally))):
            columns[each.key] = _from_values(each, trial, evidence, options)
        else:
            columns[each.key] = _from_labels(each, tally)
            columns[each.key].findings.extend(ambiguity.mixed_column_findings(each, trial, evidence))
    changed = (column.values.alias(key) for key, column in columns.items() if column.values is not None)
    return cells.with_columns(changed), columns


def _from_type(request: Request, dtype: pl.DataType, grid: Grid) -> Column | None:
    """A column that comes with a type of the kind wanted. Any other is read through its text."""
    wanted, spelling = request.wanted, _spelling_of(dtype, "," if request.key in grid.commas else ".")
    if spelling is None or (request.kind_is_given and (wanted.kind != spelling.kind or wanted.unit == "%")):
        return None
    values = _as_number(request.key, dtype)
    if spelling.kind == "number" and wanted.missing:
        values = numbers.without(pl.col(request.key) if values is None else values, wanted.missing)
    if wanted.missing or wanted.lenient:
        spelling = replace(spelling, missing=wanted.missing, lenient=wanted.lenient)
    return Column(spelling, values)


def _spelling_of(dtype: pl.DataType, decimal: str) -> Spelling | None:
    if dtype.is_numeric() or dtype == pl.Duration:
        return Spelling("number", decimal=decimal if dtype.is_float() else None)
    if dtype == pl.Time:
        return Spelling("number", unit=numbers.CLOCK)
    if dtype.is_temporal():
        return Spelling("date")
    return Spelling("boolean") if dtype == pl.Boolean else None


def _as_number(key: str, dtype: pl.DataType) -> pl.Expr | None:
    """For the types that stand for numbers, but that NumPy does not take as such."""
    if isinstance(dtype, pl.Duration):
        return pl.col(key).dt.total_seconds(fractional=True)
    if isinstance(dtype, pl.Time):
        return pl.col(key).cast(pl.Int64) / 1e9
    return pl.col(key).cast(pl.Float64) if isinstance(dtype, (pl.Decimal, pl.Float16, pl.Int128)) else None


def _as_text(key: str, dtype: pl.DataType) -> pl.Expr:
    column = pl.col(key).dt.total_seconds(fractional=True) if dtype == pl.Duration else pl.col(key)
    return column.cast(pl.String).str.strip_suffix(".0") if dtype.is_float() else column.cast(pl.String)


def _from_values(
    request: Request, trial: inference.Trial, evidence: ambiguity.Evidence, options: Options
) -> Column:
    spelling = ambiguity.choose_spelling(request, trial, evidence, options)
    findings = [ambiguity.judge_strays(request, trial, spelling, evidence)] if trial.strays else []
    values = inference.parse(request.key, spelling)
    if spelling.kind == "number":
        was_ambiguous = len(trial.spellings) > 1 and not options.decimal
        if was_ambiguous and spelling.decimal != "," and evidence.decimals == {","}:
            findings.append(Finding("decimal_mark", ambiguity.POINT_AMONG_COMMAS.format(request.name)))
        values = numbers.without(values, request.wanted.missing)
        values = values.cast(pl.Int64) if (spelling.decimal or ".") in trial.whole else values
    return Column(spelling, values, findings)


def _from_labels(request: Request, tally: Counter[str]) -> Column:
    wanted = request.wanted
    absent = labels.NO_LABEL | wanted.absent
    is_empty = all(cell.strip().lower() in absent for cell in tally)
    if wanted.kind == "empty" if request.kind_is_given else is_empty:
        return Column(Spelling("empty"), pl.lit(None, pl.Float64))
    counted = tally if len(tally) <= inference.MOST_LABELS else None
    values, found, findings = labels.read_labels(request.key, request.name, counted, wanted)
    if not request.kind_is_given:
        findings += ambiguity.odd_labels(request.name, found)
    spelling = Spelling("label", labels=found, keep_case=wanted.keep_case, missing=wanted.missing)
    return Column(spelling, values, findings)
