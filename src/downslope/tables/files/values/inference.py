"""Type inference for columns of text: propose spellings from a sample, and try each on all the rows.

A stray is a cell that is neither missing nor readable in its column's spelling. Each step is one query for
all columns, in bounded memory.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace

import polars as pl

from downslope.tables.files.storage import Storage
from downslope.tables.files.values import dates, labels, numbers
from downslope.tables.files.values.requests import Request
from downslope.tables.files.values.spelling import Spelling

# A column with more distinct cells than this is no longer counted, and its labels are only trimmed.
MOST_LABELS = 50_000
# These cells only suggest spellings, which are then tried on all. More cost start-up time.
_SAMPLE = 100


@dataclass(frozen=True)
class Trial:
    """How a column reads. `spellings` holds the best one, or two if they do equally well and disagree."""

    spellings: list[Spelling]
    values: int
    strays: int
    agreed: bool  # Another spelling reads the same values, so the cells say nothing of the choice.
    whole: set[str | None]  # The decimal marks under which all values are whole numbers.


def tally(cells: pl.LazyFrame, keys: list[str], storage: Storage) -> dict[str, Counter[str]]:
    """How often each cell occurs, by column."""
    tallies: dict[str, Counter[str]] = {key: Counter() for key in keys}
    open_keys = list(keys)  # Workers get a copy, so they go on counting a column that is closed.

    def counted(block: pl.DataFrame) -> dict[str, list]:
        column = pl.col(open_keys).drop_nulls()
        return block.select(
            column.unique(maintain_order=True).head(MOST_LABELS + 1).implode(),
            column.unique_counts().head(MOST_LABELS + 1).implode().name.suffix(" counts"),
        ).row(0, named=True)

    for found in storage.map_blocks(counted, cells.select(keys)) if keys else ():
        for key in open_keys:
            tallies[key].update(dict(zip(found[key], found[f"{key} counts"], strict=True)))
        open_keys[:] = [key for key in keys if len(tallies[key]) <= MOST_LABELS]
        if not open_keys:
            break
    return tallies


def candidates(cells: Counter[str], request: Request, typed: bool) -> list[Spelling]:
    """The spellings worth trying. There are none for a column of labels."""
    wanted, given = request.wanted, request.kind_is_given
    if given and wanted.kind in ("label", "empty"):
        return []
    absent = labels.NO_VALUE | wanted.absent
    present = [cell for cell in map(str.strip, cells) if cell.lower() not in absent]
    sample = present[:: len(present) // _SAMPLE + 1]
    kind = wanted.kind if given else _likely_kind(sample, present, typed)
    found = []
    if kind == "boolean" or (wanted.any_unit and _are_truths(present)):
        found = [Spelling("boolean")]
    elif kind == "date":
        found = dates.candidates(present, given, wanted.date_order)
        if not given and all(cell.isdigit() for cell in sample):
            found.append(Spelling("number", decimal="."))
    elif kind == "number" and given:
        found = numbers.candidates(sample, None if wanted.any_unit else wanted) or [wanted]
    elif kind == "number" and _often_numbers(cells, absent):
        found = numbers.candidates(sample, None)
    return [replace(each, missing=wanted.missing, lenient=wanted.lenient) for each in found]


def _are_truths(cells: list[str]) -> bool:
    return bool(cells) and all(cell.lower() in labels.TRUTHS for cell in cells)


def _likely_kind(sample: list[str], present: list[str], typed: bool) -> str:
    if all(map(_is_season, sample)):  # Or there are no cells at all.
        return "label"
    if _are_truths(present):
        return "boolean"
    if all(re.fullmatch(dates.COMPACT, cell) for cell in present):
        return "date"
    if 2 * sum(bool(dates.DATE.fullmatch(cell)) for cell in sample) > len(sample):
        return "date"
    if all(cell.isdigit() for cell in present) and (typed or are_padded_codes(present)):
        return "label"
    return "number"


def are_padded_codes(cells: list[str]) -> bool:
    """Digits of one width, of which several start with 0, such as postcodes. A lone 05 is a number."""
    padded = [cell for cell in cells if re.fullmatch("0[0-9]+", cell)]
    return len(padded) > 1 and sum(len(cell) == len(padded[0]) for cell in cells) >= 0.8 * len(cells)


def _is_season(cell: str) -> bool:
    """As in 2009-10, which is not October."""
    years = re.fullmatch(r"\d\d(\d\d)[-/](\d\d)", cell)
    return years is not None and (int(years[1]) + 1) % 100 == int(years[2])


def _often_numbers(cells: Counter[str], absent: frozenset[str]) -> bool:
    """A quick look that spares a column of labels, of which a few have digits, a trial on every row."""
    spread = list(cells)[:: len(cells) // _SAMPLE + 1]
    counts = {cell.strip(): cells[cell] for cell in [*spread, *dict(cells.most_common(5))]}
    counts = {cell: count for cell, count in counts.items() if cell.lower() not in absent}
    numeric = sum(count for cell, count in counts.items() if numbers.looks_numeric(cell))
    return 4 * numeric >= sum(counts.values())


def parse(key: str, spelling: Spelling) -> pl.Expr:
    """The values of a column of text, with null for a missing or stray cell."""
    text = _trimmed(key, spelling)
    if spelling.kind == "boolean":
        return labels.parse_truth(text).alias(key)
    return (dates if spelling.kind == "date" else numbers).parse(text, spelling).alias(key)


def is_stray(key: str, spelling: Spelling, values: pl.Expr | None = None) -> pl.Expr:
    values = parse(key, spelling) if values is None else values
    unread = pl.when(values.is_null()).then(_trimmed(key, spelling))
    return ~unread.str.to_lowercase().is_in(list(labels.NO_VALUE))


def _trimmed(key: str, spelling: Spelling) -> pl.Expr:
    text = pl.col(key).str.strip_chars()
    return pl.when(~text.str.to_lowercase().is_in(spelling.absent)).then(text) if spelling.missing else text


def try_spellings(
    cells: pl.LazyFrame, candidates_by_key: dict[str, list[Spelling]], storage: Storage
) -> dict[str, Trial]:
    """Count the values and the strays of each column under each of its candidates, and keep the best."""
    if not candidates_by_key:
        return {}
    readings, aggregates = {}, {}
    for key, spellings in candidates_by_key.items():
        for at, spelling in enumerate(spellings):
            readings[f"{key} {at}"] = parse(key, spelling)
            values = pl.col(f"{key} {at}")
            aggregates[f"{key} {at} values"] = values.count()
            aggregates[f"{key} {at} strays"] = is_stray(key, spelling, values).sum()
            if spelling.kind == "number":
                aggregates[f"{key} {at} fractions"] = ~numbers.are_whole(values)
        if len(spellings) == 2 and spellings[0].kind == spellings[1].kind:
            aggregates[f"{key} differ"] = (pl.col(f"{key} 0") != pl.col(f"{key} 1")).any()
    found = storage.reduce(cells, lambda rows: rows.with_columns(**readings).select(**aggregates))
    answers = found.sum().row(0, named=True)
    trials = {}
    for key, spellings in candidates_by_key.items():
        strays = [answers[f"{key} {at} strays"] for at in range(len(spellings))]
        best = [at for at in range(len(spellings)) if strays[at] == min(strays)]
        agreed = len(best) > 1 and not answers.get(f"{key} differ")
        chosen = [spellings[at] for at in (best[:1] if agreed else best)]
        whole = {spellings[at].decimal for at in best if answers.get(f"{key} {at} fractions") == 0}
        trials[key] = Trial(chosen, answers[f"{key} {best[0]} values"], min(strays), agreed, whole)
    return trials
