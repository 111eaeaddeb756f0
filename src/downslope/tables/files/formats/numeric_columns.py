"""The fast path for a CSV's columns of plain numbers, which skip the inference that other text needs.

The first rows suggest a type for each column. It is checked on every cell, and a column with a cell that does
not fit stays text, so that no cell is lost unseen.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from downslope.tables.files.storage import Storage
from downslope.tables.files.structure.layout import Row
from downslope.tables.files.values import dates, numbers
from downslope.tables.files.values.labels import is_missing

_WHOLE = r"[-+]?(?:0|[1-9][0-9]{0,17})"
_PLAIN = r"[-+]?(?:(?:0|[1-9][0-9]*+)(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
# "1.234" is also how much of the world writes 1234.
_MAYBE_GROUPED = r"[-+]?[1-9][0-9]{0,2}(?:\.[0-9]{3})?|0"


@dataclass(frozen=True)
class NumberType:
    decimal: str | None  # None for whole numbers.
    missing: str | None  # The column's word for a missing cell.

    @property
    def dtype(self) -> type[pl.DataType]:
        return pl.Float64 if self.decimal else pl.Int64


def guess_number_types(
    body: list[Row], width: int, verbatim: Collection[int], sure_of_point: bool
) -> dict[str, NumberType]:
    """By key, for the columns of only numbers in `body`. `sure_of_point` says that 1.234 is not 1234."""
    columns = zip(*(row[:width] for row in body if len(row) >= width), strict=True)
    return {
        str(at): guess
        for at, cells in enumerate(columns)
        if at not in verbatim and (guess := _guess_type(cells, sure_of_point))
    }


def _guess_type(cells: tuple[str, ...], sure_of_point: bool) -> NumberType | None:
    absent = {cell for cell in cells if cell and not cell[-1].isdigit() and is_missing(cell)}
    text = "".join([f"{cell}\n" for cell in cells if cell and cell not in absent])
    if len(absent) > 1 or not text or _all(dates.COMPACT, text):
        return None
    missing = next(iter(absent), None)
    if _all(_WHOLE, text):
        return NumberType(None, missing)
    decimal = "." if "." in text else "," if "," in text else "."
    text = text.replace(decimal, ".")
    doubtful = not (sure_of_point and decimal == ".") and _all(_MAYBE_GROUPED, text)
    return NumberType(decimal, missing) if not doubtful and _all(_PLAIN, text) else None


def _all(pattern: str, cells: str) -> bool:
    """Test a whole column in one call, on its cells with a line end after each."""
    return bool(re.fullmatch(f"(?:(?:{pattern})\n)++", cells))


def cast_guessed(cells: pl.LazyFrame, guesses: dict[str, NumberType], storage: Storage) -> pl.LazyFrame:
    """Turn the columns that are still text into their guessed type, where all of their cells allow."""
    schema = cells.collect_schema()
    groups: dict[NumberType, list[str]] = {}
    for key, guess in guesses.items():
        if schema[key] == pl.String:
            groups.setdefault(guess, []).append(key)
    if not groups:
        return cells
    casts, blanks = [], []
    for guess, keys in groups.items():
        text = pl.col(keys)
        casts.append(numbers.cast(text, guess.decimal, guess.dtype).name.suffix(" value"))
        blanks.append((text.is_null() | (text == (guess.missing or ""))).sum())
    cells = storage.hold(cells.with_columns(casts))
    nulls = cells.select(*blanks, pl.col("^.* value$").null_count()).collect().row(0, named=True)
    keys = [key for keys in groups.values() for key in keys]
    kept = {key for key in keys if nulls[key] == nulls[f"{key} value"]}
    return cells.select(pl.col(f"{key} value").alias(key) if key in kept else key for key in schema)
