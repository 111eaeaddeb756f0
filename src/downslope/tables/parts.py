"""A table that comes in parts: from a file, or on a cluster."""

from dataclasses import dataclass, replace
from typing import Any

from downslope.errors import InputError, nearest
from downslope.tables.cells import is_dask, is_from

PER_ROW = {"y": "y", "weight": "sample_weight", "offset": "offset"}


@dataclass(frozen=True)
class Part:
    """Rows as the user gave them, with what comes with each. `first_row` is their place in the table."""

    X: Any
    y: Any = None
    weight: Any = None
    offset: Any = None
    first_row: int = 0

    def column_names(self) -> dict[str, str]:
        """Those of y, weight and offset that were given as the name of one of X's columns."""
        return {field: name for field in PER_ROW if isinstance(name := getattr(self, field), str)}

    def resolved(self) -> "Part":
        """The same, with columns that were given by name taken out of X."""
        if not (isinstance(self.y, str) or isinstance(self.weight, str) or isinstance(self.offset, str)):
            return self
        named, X = self.column_names(), self.X
        X = X.collect() if is_from("polars", "LazyFrame", X) else X
        self.check_names(columns_of(X))
        taken = list(dict.fromkeys(named.values()))
        rest = X.drop(columns=taken) if hasattr(X, "iloc") else X.drop(taken)
        return replace(self, X=rest, **{field: X[name] for field, name in named.items()})

    def gathered(self) -> "Part":
        """The same, resolved, with any Dask collections computed."""
        given = {field: getattr(self, field) for field in ("X", *PER_ROW)}
        lazy = {field: each for field, each in given.items() if is_dask(each)}
        return replace(self, **{field: each.compute() for field, each in lazy.items()}).resolved()

    def check_names(self, columns: list[str]) -> None:
        for field, name in self.column_names().items():
            if name not in columns:
                raise InputError(
                    f"{PER_ROW[field]} names {name!r}, which is no column of X.{nearest(name, columns)}"
                )


def columns_of(X: Any) -> list[str]:
    if is_from("polars", "LazyFrame", X):
        return X.collect_schema().names()
    return list(getattr(X, "column_names", None) or getattr(X, "columns", ()))
