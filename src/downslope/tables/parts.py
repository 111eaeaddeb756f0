"""A table that comes in parts: from a file, or on a cluster.

Two runs of a lazy query or of a Dask graph need not give their rows in the same order. So whatever is lazy
among X, y, the weight and the offset is read in one run, and what cannot be is refused.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from downslope.errors import InputError, nearest
from downslope.tables.cells import as_frame, is_dask, is_query

PER_ROW = {"y": "y", "weight": "sample_weight", "offset": "offset"}
ARGUMENTS = {"X": "X", **PER_ROW}
_PLAIN_TYPES = {np.ndarray, type(None)}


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

    def columns(self) -> dict[str, Any]:
        """X, and those of y, weight and offset that were given as a value for each row."""
        given = {field: getattr(self, field) for field in ARGUMENTS}
        return {field: each for field, each in given.items() if not (each is None or np.isscalar(each))}

    def resolved(self) -> "Part":
        """The same, with columns that were given by name taken out of X."""
        if not (isinstance(self.y, str) or isinstance(self.weight, str) or isinstance(self.offset, str)):
            return self
        named, X = self.column_names(), as_frame(self.X)
        self.check_names(columns_of(X))
        taken = list(dict.fromkeys(named.values()))
        rest = X.drop(columns=taken) if hasattr(X, "iloc") else X.drop(taken)
        return replace(self, X=rest, **{field: X[name] for field, name in named.items()})

    def gathered(self) -> "Part":
        """The same, resolved, with all that is lazy brought into memory."""
        if {type(self.X), type(self.y), type(self.weight), type(self.offset)} <= _PLAIN_TYPES:
            return self  # Looking for each lazy kind would add a fifth to the prediction of one row.
        return self.computed().one_query().resolved()

    def computed(self) -> "Part":
        """The same, with any Dask collections brought into memory."""
        if not (is_dask(self.X) or is_dask(self.y) or is_dask(self.weight) or is_dask(self.offset)):
            return self
        import dask

        from downslope.tables.lazy.dask_chunks import join_chunks

        (computed,) = dask.compute(self.lazy_chunks())
        return replace(self, **{field: join_chunks(chunks) for field, chunks in computed.items()})

    def one_query(self) -> "Part":
        """The same, with each lazy Polars column moved into X's query and named, or else collected."""
        if not any(map(is_query, (self.X, self.y, self.weight, self.offset))):
            return self
        import polars as pl

        from downslope.tables.lazy.polars_plans import has_fixed_order, share_their_shuffles

        columns, beside = self.columns(), {}
        for field, option in PER_ROW.items():
            if is_query(query := columns.get(field)):
                if (width := len(columns_of(query))) != 1:
                    raise InputError(f"{option} must be one column, but its query has {width}.")
                beside[field] = getattr(self, field).select(pl.first().alias(f" {option} "))
        queries = {"X": self.X, **beside} if is_query(self.X) else beside
        loose = [field for field in queries if len(columns) > 1 and not has_fixed_order(queries[field])]
        if loose and not (len(queries) == len(columns) and share_their_shuffles([*queries.values()])):
            raise self._unpaired(loose[0], "a join, group_by or unique", "collect")
        if "X" not in queries or not beside:
            return replace(self, **{field: query.collect().to_series() for field, query in beside.items()})
        names: dict[str, Any] = {field: columns_of(query)[0] for field, query in beside.items()}
        return replace(self, X=pl.concat(queries.values(), how="horizontal"), **names)

    def lazy_chunks(self) -> dict[str, list[Any]]:
        """The chunks of each Dask collection. Computed in one call, their rows are in step."""
        from downslope.tables.lazy.dask_chunks import chunks_together, shuffles

        columns = self.columns()
        lazy = {field: each for field, each in columns.items() if is_dask(each)}
        chunks = dict(zip(lazy, chunks_together([*lazy.values()]), strict=True))
        steps = {field: shuffles(each) for field, each in chunks.items() if len(columns) > 1}
        for field, own in steps.items():
            if own and any(steps.get(other) != own for other in columns):
                raise self._unpaired(field, "a merge, sort or shuffle", "compute")
        return chunks

    def check_names(self, columns: list[str]) -> None:
        for field, name in self.column_names().items():
            if name not in columns:
                raise InputError(
                    f"{PER_ROW[field]} names {name!r}, which is no column of X.{nearest(name, columns)}"
                )

    def _unpaired(self, field: str, step: str, run: str) -> InputError:
        others = " and ".join(ARGUMENTS[other] for other in self.columns() if other != field)
        return InputError(
            f"{ARGUMENTS[field]} comes from {step}, whose rows have no fixed order, so they cannot be paired "
            f"with those of {others}. Keep the columns in one table and name them, as in "
            f"fit(table, 'price'); or {run} that table first, and take them all from the result."
        )


def columns_of(X: Any) -> list[str]:
    return X.collect_schema().names() if is_query(X) else list(getattr(X, "columns", ()))
