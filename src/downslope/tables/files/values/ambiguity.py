"""Ambiguous columns: two spellings that both fit (1.200, or 03/04/2020), and stray cells that fit none."""

import re
from dataclasses import dataclass, replace

import polars as pl

from downslope.descent.run import Finding
from downslope.errors import InputError
from downslope.tables.files.grid import FILE, ROW, place
from downslope.tables.files.options import Options
from downslope.tables.files.values import inference
from downslope.tables.files.values.inference import Trial
from downslope.tables.files.values.requests import Request
from downslope.tables.files.values.spelling import Spelling
from downslope.words import count, listing

# This few strays are typos, and are read as missing. More may mean something ("<0.1"), so the user decides.
MOST_TYPOS = 5
TYPO_SHARE = 0.01
# Past this share of strays a column is labels, of which some happen to look like values.
LABEL_SHARE = 0.2
# So is a short scale with a worded step, such as 0, 1, 2, 3+.
MOST_STEPS = 12

POINT_AMONG_COMMAS = (
    "The point in {!r} was read as a decimal point, though other columns have decimal commas. "
    "If it separates thousands, give --decimal , instead."
)


@dataclass(frozen=True)
class Evidence:
    """What the rest of the file says about an ambiguous column."""

    cells: pl.LazyFrame
    files: list[str]
    separator: str | None
    decimals: set[str]  # The marks and orders that other columns leave no doubt about.
    date_orders: set[str]

    def examples(self, key: str, wanted: pl.Expr, most: int) -> list[tuple[str, str]]:
        """The first cells of a column that are `wanted`, each with where it stands."""
        rows = self.cells.filter(wanted).select(key, FILE, ROW).head(most).collect().rows()
        return [(cell.strip()[:40], place(self.files, file, row)) for cell, file, row in rows]


def choose_spelling(request: Request, trial: Trial, evidence: Evidence, options: Options) -> Spelling:
    """The one spelling of a column: by an option, the file's other columns, or an earlier fit."""
    first = trial.spellings[0]
    if first.kind == "date":
        return _choose_date_order(request, trial, evidence, options)
    if trial.agreed:
        return replace(first, decimal=options.decimal or _only(evidence.decimals))
    if len(trial.spellings) == 1:
        return first
    mark = options.decimal or _choose_decimal_mark(request.key, first, request.wanted, evidence)
    for spelling in trial.spellings:
        if spelling.decimal == mark:
            return spelling
    readings = "have a decimal mark or a thousands separator. Give --decimal . or --decimal ,"
    raise _ambiguity_error(request, _disagree(request.key, trial), evidence, readings)


def _choose_date_order(request: Request, trial: Trial, evidence: Evidence, options: Options) -> Spelling:
    key, first = request.key, trial.spellings[0]
    if not request.wanted.date_order and _may_start_with_year(key, first, evidence):
        readings = "start with the year. Give --date-order ymd, dmy or mdy"
        raise _ambiguity_error(request, inference.parse(key, first).is_not_null(), evidence, readings)
    order = options.date_order or _only(evidence.date_orders) or request.wanted.date_order
    if trial.agreed or first.date_order is None:  # 01/01/2020 is no reason to read later files day first.
        return replace(first, date_order=order)
    for spelling in trial.spellings:
        if spelling.date_order == order or len(trial.spellings) == 1:
            return spelling
    readings = "have the day or the month first. Give --date-order dmy or --date-order mdy"
    raise _ambiguity_error(request, _disagree(key, trial), evidence, readings)


def _disagree(key: str, trial: Trial) -> pl.Expr:
    return inference.parse(key, trial.spellings[0]) != inference.parse(key, trial.spellings[1])


def _ambiguity_error(request: Request, cells: pl.Expr, evidence: Evidence, readings: str) -> InputError:
    [(cell, where)] = evidence.examples(request.key, cells, 1)
    example = f"In the column {request.name!r}, {cell!r} ({where})"
    return InputError(f"{example} and the cells like it could {readings} to say which.")


def _may_start_with_year(key: str, spelling: Spelling, evidence: Evidence) -> bool:
    """Read day first, 20-03-25 and its like would be a few days of the month, over many years."""
    if spelling.date_order != "dmy" or not all("%y" in each for each in spelling.formats):
        return False
    date = inference.parse(key, spelling).dt
    day, year = date.day().drop_nulls(), date.year().drop_nulls() % 100
    is_odd = (year.n_unique() > 2 * day.n_unique()) & (year.max() <= 31) & (day.min() < 28)  # No month ends.
    return bool(evidence.cells.select(is_odd).collect().item())


def _only(choices: set[str]) -> str | None:
    return next(iter(choices)) if len(choices) == 1 else None


def _choose_decimal_mark(key: str, spelling: Spelling, wanted: Spelling, evidence: Evidence) -> str | None:
    """The decimal mark of a column whose every mark is followed by three digits. None if nothing tells."""
    if wanted.decimal and wanted.separator == evidence.separator and evidence.decimals <= {wanted.decimal}:
        return wanted.decimal
    has_comma = evidence.examples(key, pl.col(key).str.contains(",", literal=True), 1)
    if not has_comma and evidence.separator == ",":
        return "."  # Programs write these files.
    if not has_comma and evidence.separator is None:  # A workbook's own numbers always come with a point.
        return None if evidence.decimals == {","} else "."
    if evidence.decimals:
        return _only(evidence.decimals)
    if has_comma:
        return "." if evidence.separator == "," or spelling.currency in ("$", "£") else None
    return None if evidence.separator == ";" else "."


def is_sure(trial: Trial) -> bool:
    """Whether a column shows its spelling so clearly that it is evidence for the other columns."""
    return len(trial.spellings) == 1 and not trial.agreed and trial.strays < TYPO_SHARE * trial.values


def holds_labels(trial: Trial, distinct: int) -> bool:
    """Whether a column of unknown kind has too many strays to be a column of values."""
    if not trial.values:
        return True
    if trial.strays > MOST_TYPOS and distinct <= MOST_STEPS:
        return True
    return trial.strays > max(LABEL_SHARE * (trial.values + trial.strays), trial.values > 1)


def judge_strays(request: Request, trial: Trial, spelling: Spelling, evidence: Evidence) -> Finding:
    """Name the cells that are read as missing, or refuse if they are too many."""
    shown, problem = _describe_strays(request, trial, spelling, evidence)
    are_typos = trial.strays <= min(MOST_TYPOS, TYPO_SHARE * (trial.values + trial.strays))
    if are_typos or spelling.lenient:
        return Finding("stray_cells", f"{problem} Read as missing.")
    remedies = f"Correct the file, or give --missing {shown!r} to read that text as missing"
    if spelling.kind == "date" and re.fullmatch(r"\d{5}([.,]\d+)?", shown):
        remedies = "If a spreadsheet saved its dates as day numbers, format them as dates and save it again"
    if spelling.unit == "%":
        remedies = f"Write each percentage with its sign, as in 45%. {remedies}"
    if spelling.kind == "number":
        remedies += f", or --number {request.name!r} to read all such cells so"
    if request.may_be_labels and not request.kind_is_given:
        remedies += f", or --category {request.name!r} if the column holds labels"
    raise InputError(f"{problem} {remedies}.")


def mixed_column_findings(request: Request, trial: Trial | None, evidence: Evidence) -> list[Finding]:
    """A note on a column that is read as labels, though most of its cells are values."""
    if trial is None or trial.values <= 2 * trial.strays:
        return []
    message = f"{_describe_strays(request, trial, trial.spellings[0], evidence)[1]} It was read as labels."
    if trial.spellings[0].kind == "number":
        message += f" To read those cells as missing instead, give --number {request.name!r}."
    return [Finding("mixed_column", message)]


def _describe_strays(
    request: Request, trial: Trial, spelling: Spelling, evidence: Evidence
) -> tuple[str, str]:
    """The first stray cell, and a sentence that names the first few."""
    examples = evidence.examples(request.key, inference.is_stray(request.key, spelling), MOST_TYPOS)
    named = ", ".join(f"{cell!r} in {where}" for cell, where in examples)
    unit = spelling.unit or spelling.currency
    holds = {"number": f"numbers in {unit!r}" if unit else "numbers", "date": "dates"}
    return examples[0][0], (
        f"The column {request.name!r} holds {holds.get(spelling.kind, 'true or false')}, but for "
        f"{count(trial.strays, 'cell')}: {named}{' and more' if trial.strays > len(examples) else ''}."
    )


def odd_labels(name: str, labels: tuple[str, ...]) -> list[Finding]:
    """Labels that the user may not have meant as such."""
    if all(map(str.isdigit, labels)) and inference.are_padded_codes(list(labels)):
        message = f"The column {name!r} has leading zeros, as in {labels[0]!r}, so it was read as labels."
        return [Finding("codes", f"{message} If it holds amounts, give --number {name!r}.")]
    ends = [re.fullmatch("(?i)(?:(.*) )?(?:sub)?total", label) for label in labels if label[-1:] in "lL"]
    known = {*labels, None, "Grand", "grand"} if any(ends) else set()
    totals = [end[0] for end in ends if end and end[1] in known]
    message = (
        f"The rows where {name!r} is {listing(totals, 3)} were read as data, since they are not the sums of "
        "the rows beside them. If they are totals, delete them."
    )
    return [Finding("totals", message)] if totals else []
