"""Rows inside and below a table that are not data: empty ones, comments, repeated headers and totals."""

import math
import re
from collections.abc import Callable

import polars as pl

from downslope.descent.run import Finding
from downslope.tables.files.grid import ROW
from downslope.tables.files.structure.comments import is_comment
from downslope.tables.files.structure.layout import Layout, is_value
from downslope.tables.files.structure.subtotals import TOTAL, find_subtotals
from downslope.tables.files.values.labels import is_missing
from downslope.words import count, listing

_TOTAL = re.compile(rf"(?i)({TOTAL})\b ?(\(.*|:)?")
_SUMMARY = re.compile(r"(?i)(total|average|mean|median)\b.*")
_AVERAGE = re.compile(r"(?i)(average|avg|mean)s?[.:]?")
_NOTE = re.compile(r"(?i)[*†©`]|(source|note)s?\b|\(\d+ rows")
# More rows than these are a pattern in the data, and no longer notes on it.
_MOST_NOTES = 1000
_FOOTER_ROWS = 12


def is_empty_row(schema: pl.Schema) -> pl.Expr:
    return _are_empty(schema.names()[1:], schema)


def _are_empty(keys: list[str], schema: pl.Schema) -> pl.Expr:
    texts = [key for key in keys if schema[key] == pl.String]
    others = [key for key in keys if schema[key] != pl.String]
    return pl.all_horizontal(pl.col(others).is_null(), pl.col(texts).str.strip_chars().fill_null("") == "")


def drop_non_data_rows(cells: pl.LazyFrame, layout: Layout) -> tuple[pl.LazyFrame, list[Finding]]:
    schema = cells.collect_schema()
    cells, findings = _without_comments(cells, layout)
    if len(layout.names) == 1:  # An empty line among the cells of one column is a missing cell.
        last = cells.filter(~is_empty_row(schema)).select(pl.col(ROW).max()).collect().item()
        return cells.filter(pl.col(ROW) <= (last or 0)), findings
    repeats = _repeats_header(layout, schema)
    gaps, found = _gaps_and_titles(cells, layout, repeats)
    if gaps:
        cells = cells.filter(~is_empty_row(schema))
        if min(gaps) < cells.select(ROW).tail(1).collect()[ROW].sum():
            findings.append(Finding("skipped_rows", f"Left out empty rows, the first being row {min(gaps)}."))
    found |= find_subtotals(cells.filter(~pl.col(ROW).is_in(list(found))) if found else cells, layout)
    found |= _footer(cells, layout, gaps, found)
    if not found:
        return cells, findings
    rows = sorted(found)
    message = (
        f"Left out {count(len(rows), 'row')} of titles, repeated names, notes or totals: "
        f"{listing([f'row {row}: {found[row][:40]}' for row in rows], 4)}."
    )
    return cells.filter(~pl.col(ROW).is_in(rows) & ~repeats), [*findings, Finding("skipped_rows", message)]


def _without_comments(cells: pl.LazyFrame, layout: Layout) -> tuple[pl.LazyFrame, list[Finding]]:
    if cells.collect_schema()["0"] != pl.String:
        return cells, []
    marked = cells.filter(pl.col("0").str.contains("#", literal=True))
    if marked.select(ROW).head(1).collect().is_empty():
        return cells, []
    comment = is_comment(len(layout.names), layout.value_columns)
    rows = marked.filter(comment).select(ROW, pl.col("0").str.head(40)).collect()
    if rows.is_empty():
        return cells, []
    shown = listing((f"row {row}: {text}" for row, text in rows.head(3).rows()), 3, len(rows))
    message = f"Left out {count(len(rows), 'row')} of comments: {shown}."
    return cells.filter(~comment), [Finding("skipped_rows", message)]


def _gaps_and_titles(
    cells: pl.LazyFrame, layout: Layout, repeats: pl.Expr
) -> tuple[set[int], dict[int, str]]:
    """The empty rows, and the text of the rows that start another section."""
    schema = cells.collect_schema()
    later = schema.names()[2:]
    # A few columns show that most tables have neither, at a small part of the cost of looking at all.
    if cells.filter(_are_empty(later[:3], schema) | repeats).select(ROW).head(1).collect().is_empty():
        return set(), {}
    text = pl.col("0").cast(pl.String).str.strip_chars().fill_null("")
    odd = cells.filter(_are_empty(later, schema) | repeats).select(ROW, text=text, again=repeats)
    empty = (pl.col("text") == "") & ~pl.col("again")
    gaps, suspects = pl.collect_all(
        [odd.filter(empty).head(_MOST_NOTES), odd.filter(~empty).head(_MOST_NOTES)]
    )
    headers = set(suspects.filter("again")[ROW])
    titles = {
        row: text
        for row, text, again in suspects.rows()
        if again or row + 1 in headers or _is_title(text, layout)
    }
    return set(gaps[ROW]), titles


def _repeats_header(layout: Layout, schema: pl.Schema) -> pl.Expr:
    named = {str(at): name for at, name in enumerate(layout.header[:8]) if name}
    if not named or any(schema[key] != pl.String for key in named):
        return pl.lit(False)
    same = (
        pl.col(key).str.strip_chars("\ufeff \t").str.to_lowercase() == name.lower()
        for key, name in named.items()
    )
    return pl.all_horizontal(same).fill_null(False)


def _is_title(text: str, layout: Layout) -> bool:
    """Words alone in their row, in a column of numbers or dates."""
    return 0 in layout.value_columns and not is_value(text) and not is_missing(text) and len(layout.names) > 2


def _footer(cells: pl.LazyFrame, layout: Layout, gaps: set[int], found: dict[int, str]) -> dict[int, str]:
    """The notes and totals that end the table, by row."""
    rows = [row for row in cells.tail(_FOOTER_ROWS).collect().rows() if row[0] not in found]
    footer = {}
    while len(rows) > 2:
        number, *row = rows.pop()
        filled = {at: text for at, cell in enumerate(row) if cell is not None and (text := str(cell).strip())}
        at, text = next(iter(filled.items()), (0, ""))
        above = cells.filter(pl.col(ROW) < number, ~pl.col(ROW).is_in(list(found)))
        if _TOTAL.fullmatch(text) or (at in layout.value_columns and _SUMMARY.fullmatch(text)):
            is_footer = _is_new(row[at], at, above)
        elif len(filled) == 1 and not is_value(text) and not is_missing(text):
            apart = any(number - _FOOTER_ROWS < gap < number for gap in gaps)
            is_footer = at == 0 and (apart or at in layout.value_columns or bool(_NOTE.match(text)))
        elif _AVERAGE.fullmatch(text):  # It may also be a grade, between good and poor.
            data = above.filter(~pl.col(str(at)).str.contains(f"^{_TOTAL.pattern}$").fill_null(False))
            is_footer = _is_new(row[at], at, above) and _sums_up(filled, data, pl.Expr.mean)
        else:
            marked = at > 0 or _SUMMARY.fullmatch(text) or any(map(_TOTAL.fullmatch, filled.values()))
            is_footer = bool(marked) and _sums_up(filled, above, pl.Expr.sum)
        if not is_footer:
            break
        footer[number] = text
    return footer


def _is_new(cell: str, at: int, above: pl.LazyFrame) -> bool:
    """A label that also stands higher up is a level like any other."""
    return above.filter(pl.col(str(at)) == cell).head(1).collect().is_empty()


def _sums_up(filled: dict[int, str], above: pl.LazyFrame, measure: Callable[[pl.Expr], pl.Expr]) -> bool:
    """Whether each number in a row is the sum, or the mean, of several above it."""
    cells = pl.Series(list(filled.values()), dtype=pl.String).cast(pl.Float64, strict=False)
    shown = {at: value for at, value in zip(filled, cells, strict=True) if value is not None}
    if not any(shown.values()):
        return False
    columns = pl.col(list(map(str, shown))).cast(pl.Float64, strict=False)
    exact, terms = pl.collect_all([above.select(measure(columns)), above.select((columns != 0).sum())])
    agree = (
        true is not None and math.isclose(true, value, rel_tol=1e-4, abs_tol=_rounding(filled[at]))
        for (at, value), true in zip(shown.items(), exact.row(0), strict=True)
    )
    return all(agree) and max(terms.row(0)) > 4


def _rounding(number: str) -> float:
    """How far the true value may be from one that is shown with these decimals."""
    decimals = number.partition(".")[2].rstrip("0")
    return 0.51 * 10.0 ** -len(decimals) if decimals else 0.0
