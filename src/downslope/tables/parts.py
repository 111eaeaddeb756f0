"""The arguments of a call (X, y, the weight, the offset and any extras), for a table or a part of one.

Two runs of a Polars query or of a Dask graph need not give their rows in the same order. So all the lazy
arguments are computed in one run, and those that could only be paired across two runs are refused.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from downslope.errors import InputError, counting_from, nearest
from downslope.tables.cells import as_frame, is_dask, is_query
from downslope.tables.records import are_records, as_columns

_PLAIN_TYPES = {np.ndarray, type(None)}


class AlsoFeature(str):
    """The name of a column that is read as an extra, and stays in X too. Any other named column leaves X.

    A subclass may work its values out from other `columns`.
    """

    @property
    def columns(self) -> tuple[str, ...]:
        return (str(self),)

    def take(self, X: Any) -> Any:
        return X[str(self)]


@dataclass(frozen=True)
class Part:
    """Rows as the user gave them. `first_row` is their position in the whole table.

    `y`, `weight`, `offset` and each of `extras` may be None, one value for all rows, a value for each row
    (lazy or not), or the name of a column of X. `extras` are labels that models only carry along, such as a
    group or a cluster. Each goes by the keyword that the user gave it under, which messages name.
    """

    X: Any
    y: Any = None
    weight: Any = None
    offset: Any = None
    first_row: int = 0
    extras: Mapping[str, Any] = field(default_factory=dict)

    def per_row(self) -> dict[str, Any]:
        """Every argument but X, by its keyword. Code that cuts or moves rows treats these alike."""
        return {"y": self.y, "sample_weight": self.weight, "offset": self.offset, **self.extras}

    def updated(self, arguments: Mapping[str, Any], first_row: int | None = None) -> "Part":
        """The same, with other values for some of X and `per_row`."""
        rest = {"X": self.X, **self.per_row(), **arguments}
        X, y, weight, offset = map(rest.pop, ("X", "y", "sample_weight", "offset"))
        return Part(X, y, weight, offset, self.first_row if first_row is None else first_row, rest)

    def column_names(self) -> dict[str, str]:
        """The arguments that were given as the name of a column of X."""
        return {keyword: name for keyword, name in self.per_row().items() if isinstance(name, str)}

    def columns(self) -> dict[str, Any]:
        """The arguments, other than X, that were given as a value for each row."""
        return {
            keyword: given
            for keyword, given in self.per_row().items()
            if not (given is None or isinstance(given, str) or np.isscalar(given))
        }

    def resolved(self) -> "Part":
        """The same, with each column's name replaced by that column of X."""
        if not (named := self.column_names()):
            return self
        X = as_columns(self.X) if are_records(self.X) else as_frame(self.X)
        self.check_names(columns_of(X))
        taken = list({name: None for name in named.values() if not isinstance(name, AlsoFeature)})
        if not taken:
            rest = X
        elif isinstance(X, Mapping):
            rest = {name: cells for name, cells in X.items() if name not in taken}
        else:
            rest = X.drop(columns=taken) if hasattr(X, "iloc") else X.drop(taken)
        with counting_from(self.first_row):
            return self.updated({"X": rest} | {key: _reader(name).take(X) for key, name in named.items()})

    def keeping_columns(self) -> "Part":
        """The same, with named columns staying in X, as they must where a formula may use them too."""
        return self.updated({keyword: _reader(name) for keyword, name in self.column_names().items()})

    def named_columns(self) -> dict[str, str]:
        """Each column of X that some argument reads, with that argument's keyword."""
        return {each: key for key, name in self.column_names().items() for each in _reader(name).columns}

    def gathered(self) -> "Part":
        """The same, `resolved`, with all that is lazy brought into memory."""
        is_plain = {type(self.X), type(self.y), type(self.weight), type(self.offset)} <= _PLAIN_TYPES
        if is_plain and not self.extras:
            return self  # Looking for each lazy kind would add a fifth to the prediction of one row.
        given = [each for each in (self.X, *self.per_row().values()) if each is not None]
        if any(map(is_dask, given)) or any(map(is_query, given)):
            return self.computed().one_query().resolved()
        return self.resolved() if len(given) > 1 else self

    def computed(self) -> "Part":
        """The same, with any Dask collections brought into memory."""
        if not any(map(is_dask, (self.X, *self.per_row().values()))):
            return self
        import dask

        from downslope.tables.lazy.dask_chunks import join_chunks

        (computed,) = dask.compute(self.lazy_chunks())
        return self.updated({keyword: join_chunks(chunks) for keyword, chunks in computed.items()})

    def one_query(self) -> "Part":
        """The same, with each lazy Polars column moved into X's query and named, or else collected."""
        columns = {"X": self.X, **self.columns()}
        if not (queries := {keyword: each for keyword, each in columns.items() if is_query(each)}):
            return self
        import polars as pl

        from downslope.tables.lazy.polars_plans import has_fixed_order, share_their_shuffles

        names = {keyword: f" {keyword} " for keyword in queries if keyword != "X"}
        for keyword, name in names.items():
            if (width := len(columns_of(queries[keyword]))) != 1:
                raise InputError(f"{keyword} must be one column, but its query has {width}.")
            queries[keyword] = queries[keyword].select(pl.first().alias(name))
        unordered = [key for key, query in queries.items() if len(columns) > 1 and not has_fixed_order(query)]
        if unordered and not (len(queries) == len(columns) and share_their_shuffles([*queries.values()])):
            raise self._unpaired(unordered[0], "a join, group_by or unique", "collect")
        if "X" not in queries or not names:
            return self.updated({keyword: queries[keyword].collect().to_series() for keyword in names})
        return self.updated({"X": pl.concat(queries.values(), how="horizontal"), **names})

    def lazy_chunks(self) -> dict[str, list[Any]]:
        """The chunks of each Dask collection. Computed in one call, their rows stay paired."""
        from downslope.tables.lazy.dask_chunks import chunks_together, shuffles

        columns = {"X": self.X, **self.columns()}
        lazy = {keyword: each for keyword, each in columns.items() if is_dask(each)}
        chunks = dict(zip(lazy, chunks_together([*lazy.values()]), strict=True))
        steps = {keyword: shuffles(each) for keyword, each in chunks.items() if len(columns) > 1}
        for keyword, own in steps.items():
            if own and any(steps.get(other) != own for other in columns):
                raise self._unpaired(keyword, "a merge, sort or shuffle", "compute")
        return chunks

    def check_names(self, columns: list[str]) -> None:
        for name, keyword in self.named_columns().items():
            if name not in columns:
                raise InputError(
                    f"{keyword} names {name!r}, which is no column of X.{nearest(name, columns)}"
                )

    def _unpaired(self, keyword: str, step: str, run: str) -> InputError:
        others = " and ".join(other for other in ("X", *self.columns()) if other != keyword)
        return InputError(
            f"{keyword} comes from {step}, whose rows have no fixed order, so they cannot be paired "
            f"with those of {others}. Keep the columns in one table and name them, as in "
            f"fit(table, 'price'); or {run} that table first, and take them all from the result."
        )


def _reader(name: str) -> AlsoFeature:
    return name if isinstance(name, AlsoFeature) else AlsoFeature(name)


def columns_of(X: Any) -> list[str]:
    if isinstance(X, Mapping):
        return list(X)
    return X.collect_schema().names() if is_query(X) else list(getattr(X, "columns", ()))


def given_or_named(given: Any, name: str | None, X: Any) -> Any:
    """An argument; or if it was left out, the `name` that it had at the fit, where X has such a column."""
    if given is not None or name is None:
        return given
    names = X[0] if isinstance(X, list | tuple) and are_records(X) else getattr(X, "column_names", None)
    return name if name in (names if isinstance(names, list | Mapping) else columns_of(X)) else None
