"""Rows as JSON delivers them: one dict, or a list of dicts. A dict of lists holds columns."""

from collections.abc import Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from downslope.errors import InputError, RowError
from downslope.tables.cells import Cells, TableColumns, as_series, column_cells

# Keys times rows. Each cell is a Python object, and a key that only one row has still makes a whole column.
MOST_CELLS = 20_000_000


def are_records(X: Any) -> bool:
    return isinstance(X[0] if isinstance(X, list | tuple) and X else X, Mapping)


def as_columns(X: Any) -> Mapping[Any, Any]:
    """The cells of each key. A row that lacks a key which others have has a missing cell there."""
    if isinstance(X, Mapping):
        if not X or not all(map(_is_nested, X.values())):
            return {key: [cell] for key, cell in X.items()}
        if any(isinstance(each, Mapping) for each in X.values()) or len(set(map(len, X.values()))) > 1:
            raise InputError("A dict must hold one row's cells, or else lists of one length, as columns.")
        return X
    for at, row in enumerate(X):
        if not isinstance(row, Mapping):
            raise RowError(f"X is a list of dicts, but has {type(row).__name__!r}", at)
    keys = dict.fromkeys(chain.from_iterable(X))
    if len(keys) * len(X) > MOST_CELLS:
        raise InputError(
            f"X has {len(X):,} dicts with {len(keys):,} different keys, and the limit is {MOST_CELLS:,} "
            "cells. Pass fewer at a time, or a table."
        )
    return {key: [row.get(key) for row in X] for key in keys}


def record_columns(X: Any) -> TableColumns:
    """A column is read only if the model needs it, so other keys may hold anything."""
    columns = list(as_columns(X).items())
    rows = len(columns[0][1]) if columns else 1 if isinstance(X, Mapping) else len(X)
    return TableColumns([key for key, _ in columns], rows, partial(_cells, columns))


def _cells(columns: list[tuple[Any, Any]], at: int) -> Cells:
    key, cells = columns[at]
    if getattr(cells := as_series(cells), "ndim", 0) == 1 or hasattr(cells, "to_physical"):
        return column_cells(cells)
    if any(map(_is_nested, {type(cell): cell for cell in cells}.values())):
        raise InputError(f"Column {key!r} holds lists or records. Drop it, or split it into plain columns.")
    try:
        return column_cells(np.fromiter(cells, object, len(cells)))
    except OverflowError:
        raise InputError(f"Column {key!r} holds a number that is too large for a float.") from None


def _is_nested(cell: object) -> bool:
    return hasattr(cell, "__len__") and not isinstance(cell, str | bytes) and getattr(cell, "ndim", 1) > 0
