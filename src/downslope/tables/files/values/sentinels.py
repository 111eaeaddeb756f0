"""What becomes of a code such as -999 in a file: it is read as missing, but refused in the target."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from downslope.descent.run import Finding
from downslope.errors import InputError
from downslope.tables.files.names import find_column
from downslope.tables.files.options import Options
from downslope.tables.files.parsed import ParsedFile
from downslope.tables.files.storage import Storage
from downslope.tables.files.values import numbers
from downslope.tables.files.values.spelling import Earlier
from downslope.tables.sentinels import CODES, describe, find_sentinels, is_code, may_hold_sentinels

_SAMPLE_ROWS = 2000
_MOST_ROWS = 1_000_000  # Past these, only a column's codes and the range of its other values count.


def without_sentinels(parsed: ParsedFile, options: Options, earlier: Earlier) -> ParsedFile:
    """A code goes into its column's spelling, so that later files lose it too. A new one there only warns."""
    target = options.target and find_column(options.target, parsed.names)
    spellings, findings, cleared = dict(parsed.spellings), list(parsed.findings), []
    keys = {name: str(at) for at, name in enumerate(parsed.names)}  # Polars reads some names as patterns.
    searched = {}
    for at, (name, spelling) in enumerate(parsed.spellings.items()):
        if spelling["kind"] == "number" and spelling.get("unit") != numbers.CLOCK:
            if options.keep_codes or (earlier and name in earlier and earlier[name].keep_codes):
                spellings[name] = spelling | {"keep_codes": True}
            else:
                searched[at] = name
    for at, found in _search(parsed, keys, list(searched)):
        name, missing = searched[at], " ".join(f"--missing {code}" for code in found)
        keep = "If it is a real value, give --keep-codes."
        if name == target:
            problem = describe(f"The target {name!r}", found)
            raise InputError(f"{problem} To leave out those rows, give {missing}. {keep}")
        problem = describe(f"The column {name!r}", found)
        if earlier and name in earlier:
            message = f"{problem} It was read as a number, as at the fit. If it is a code, give {missing}."
            findings.append(Finding("missing_code", message, fault=True))
            continue
        findings.append(Finding("missing_code", f"{problem} It was read as missing. {keep}"))
        spellings[name] = spellings[name] | {"missing": [*spellings[name].get("missing", ()), *found]}
        cleared.append(numbers.without(pl.nth(at), found))
    if cleared:
        names = {key: name for name, key in keys.items()}
        frame, numbered = (
            each.rename(keys).with_columns(cleared).rename(names) for each in (parsed.frame, parsed.numbered)
        )
        parsed = replace(parsed, frame=frame, numbered=numbered)
    return replace(parsed, spellings=spellings, findings=findings)


def _search(
    parsed: ParsedFile, keys: dict[str, str], positions: list[int]
) -> Iterator[tuple[int, dict[str, int]]]:
    """Only a column whose least or greatest value looks like a code gets a closer look."""
    if not positions:
        return
    frame, storage = parsed.frame, parsed.storage
    if isinstance(frame, pl.DataFrame):  # To plan a query on thousands of columns takes longer than this.
        columns = frame.get_columns()
        extremes = [extreme(columns[at]) for extreme in (pl.Series.min, pl.Series.max) for at in positions]
    else:
        least, most = pl.nth(positions).min(), pl.nth(positions).max().name.suffix(" max")
        parts = storage.reduce(frame.rename(keys), lambda rows: rows.select(least, most))
        extremes = [*parts.min().row(0)[: len(positions)], *parts.max().row(0)[len(positions) :]]
    ends = np.array(extremes, float).reshape(2, -1)
    for at in np.flatnonzero(is_code(ends).any(axis=0)).tolist():
        column = frame.lazy().select(value=pl.nth(positions[at]))
        sample = np.append(_first(column, _SAMPLE_ROWS), ends[:, at])
        if may_hold_sentinels(sample) and (found := _in_all_rows(column, storage)):
            yield positions[at], found


def _in_all_rows(column: pl.LazyFrame, storage: Storage) -> dict[str, int]:
    first = _first(column, _MOST_ROWS)
    if len(first) < _MOST_ROWS:
        return find_sentinels(first)
    value = pl.col("value")
    looks = value.cast(pl.Float64).is_in(CODES.tolist())
    others = value.filter(~looks, value.is_finite())
    ends = storage.reduce(column, lambda rows: rows.select(low=others.min(), high=others.max()))
    codes = (
        storage.reduce(column, lambda rows: rows.filter(looks).group_by(value).len()).group_by(value).sum()
    )
    values = np.concatenate([first[~is_code(first)], ends.min()["low"], ends.max()["high"]])
    counts = np.concatenate([np.ones(len(values), int), codes["len"]])
    return find_sentinels(np.concatenate([values, codes["value"]]), counts)


def _first(column: pl.LazyFrame, most: int) -> np.ndarray:
    return column.drop_nulls().head(most).collect().to_series().to_numpy()
