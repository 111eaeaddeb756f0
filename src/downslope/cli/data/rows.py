"""A file's rows with a role for each column, behind one interface: in memory, on disk or sparse.

On a cluster the workers read the rows. So `fit` looks at all of them only through `reduce` and `map_chunks`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import polars as pl

from downslope.errors import InputError, RowError
from downslope.tables.files import ParsedFile
from downslope.tables.files.parsed import ORIGIN
from downslope.tables.files.storage import Result, Storage
from downslope.tables.lazy.streaming import frames
from downslope.words import count

# A file's own names are trimmed, so none can clash with these.
TARGET, ORDER, GROUP, BY = " target", " order", " group", " by"
CLUSTERS = " cluster", " second cluster"
LABELS = GROUP, *CLUSTERS  # Such a column is no feature, unless --category or a formula names it too.
WEIGHT, EXPOSURE, OFFSET, SIGMA = " weight", " exposure", " offset", " sigma"
# Cells in a chunk, with its predictions: more cost memory, fewer cost time in overhead.
CHUNK_CELLS = 4_000_000


@dataclass(frozen=True)
class Check:
    """Rows that are refused. The message is `problem`, then where they are, and then `ending`."""

    is_bad: pl.Expr
    problem: str
    ending: str = "."


@dataclass(frozen=True)
class Rows:
    """`frame` has the features under their own names, and then `ORIGIN` and a column for each role.

    `roles` gives the user's name for each role's column. A frame on disk is never filtered, since it could
    then not be read a slice at a time; instead `wanted` says which of its rows count. `are_rates` is set by
    `as_rates`.
    """

    parsed: ParsedFile
    frame: pl.DataFrame | pl.LazyFrame
    roles: dict[str, str]
    wanted: pl.Expr | None = None
    are_rates: bool = False

    @classmethod
    def of(cls, parsed: ParsedFile, features: Sequence[str], roles: dict[str, str]) -> Self:
        names, dtypes = parsed.names, parsed.frame.collect_schema().dtypes()
        at = {name: position for position, name in enumerate(names)}  # Polars reads some names as patterns.
        columns = [pl.nth([at[name] for name in features])]
        for role, name in roles.items():
            column = pl.nth(at[name]).alias(role)
            columns.append(column.fill_nan(None) if dtypes[at[name]].is_float() else column)
        rows = cls(parsed, parsed.numbered.select(*columns, ORIGIN), roles)
        for role in {WEIGHT, EXPOSURE} & set(roles):
            rows = rows.with_numbers(role, "")
        return rows

    @property
    def is_lazy(self) -> bool:
        return isinstance(self.frame, pl.LazyFrame)

    @property
    def query(self) -> pl.LazyFrame:
        """The rows that count, for queries on a few columns."""
        return self.frame.lazy() if self.wanted is None else self.frame.lazy().filter(self.wanted)

    @property
    def _role_columns(self) -> list[str]:
        """Rates have weights, though the user may have named none."""
        return [*self.roles, WEIGHT] if self.are_rates and WEIGHT not in self.roles else list(self.roles)

    @property
    def per_unit(self) -> str:
        """What to add to a phrase about the target or its scores, if those are rates."""
        return f", for each unit of {self.roles[EXPOSURE]!r}" if self.are_rates else ""

    @property
    def weight(self) -> pl.Expr:
        return (
            pl.col(WEIGHT) if WEIGHT in self._role_columns else pl.col(ORIGIN).is_not_null().cast(pl.Float64)
        )

    def dtype(self, role: str) -> pl.DataType:
        return self.frame.collect_schema()[role]

    def title(self, role: str) -> str:
        """A role's column, to start a sentence: "The target 'price'"."""
        return f"The{role.rstrip()} {self.roles[role]!r}"

    def reduce(self, step: Callable[[pl.LazyFrame], pl.LazyFrame]) -> pl.DataFrame:
        """What `step` makes of the rows that count, or of each stretch of them, for the caller to merge."""
        wanted = [] if self.wanted is None else [self.wanted]
        return self.parsed.storage.reduce(
            self.frame.lazy(), lambda rows: step(rows.filter(*wanted) if wanted else rows)
        )

    def totals(self, *expressions: pl.Expr) -> tuple[Any, ...]:
        """The values of some sums or counts."""
        named = [expression.alias(str(at)) for at, expression in enumerate(expressions)]
        return self.reduce(lambda rows: rows.select(named)).sum().row(0)

    def totals_by(self, roles: list[str], **sums: pl.Expr) -> pl.DataFrame:
        """For each value of these columns, in order: its number of rows, as `len`, and these sums."""
        parts = self.reduce(lambda rows: rows.group_by(roles).agg(pl.len(), **sums))
        return parts.group_by(roles).sum().sort(roles)

    def first(self, values: pl.Expr) -> Any:
        """The first of them that is not missing."""
        return self.reduce(lambda rows: rows.select(values.drop_nulls().head(1))).to_series().first()

    def count(self) -> int:
        if isinstance(self.frame, pl.DataFrame):
            return len(self.frame)
        return self.parsed.rows if self.wanted is None else self.totals(pl.len())[0]

    def where(self, wanted: pl.Expr) -> Self:
        if not self.is_lazy:
            return replace(self, frame=self.frame.filter(wanted))
        return replace(self, wanted=wanted if self.wanted is None else self.wanted & wanted)

    def without_features(self) -> Self:
        return replace(self, frame=self.frame.select(*self._role_columns, ORIGIN))

    def sample(self, most: int) -> Self:
        """About `most` rows at random, or all of them, in memory."""
        some = self if self.parsed.rows <= most else self.where(row_uniform(0) < most / self.parsed.rows)
        parts: Any = list(some.map_chunks(lambda chunk: chunk.frame))
        return replace(self, frame=pl.concat(parts), wanted=None)

    def with_numbers(self, role: str, advice: str) -> Self:
        """The same, with a role's column as floats. `advice` ends the error if it holds something else."""
        if not (self.dtype(role).is_numeric() or self.dtype(role) == pl.Boolean):
            example = str(self.first(pl.col(role)))
            raise InputError(
                f"{self.title(role)} must hold numbers, but has cells such as {example!r}.{advice}"
            )
        return replace(self, frame=self.frame.with_columns(pl.col(role).cast(pl.Float64)))

    def as_rates(self) -> Self:
        """An amount becomes the amount for one unit of exposure, and the exposure goes into its weight.

        This is for a loss with a dispersion. An amount adds up over its exposure, and so does its variance.
        An offset alone allows for that only with counts; with amounts it makes short exposures count for too
        much.
        """
        if EXPOSURE not in self.roles:
            return self
        exposure = pl.col(EXPOSURE)
        columns = {
            TARGET: pl.col(TARGET) / pl.when(exposure > 0).then(exposure).otherwise(1.0),
            WEIGHT: self.weight * exposure,
            EXPOSURE: exposure.sign(),  # One unit, so that the model still takes an offset; 0 stays unwanted.
        }
        return replace(self, frame=self.frame.with_columns(**columns), are_rates=True)

    def chunks(self, outputs: int = 1, beside: int = 0) -> Iterator[Self]:
        """All rows in order, some at a time, in memory.

        They leave room for a model's `outputs`, and for as many more columns as are held `beside` them.
        """
        for frame in frames(self.frame) if isinstance(self.frame, pl.LazyFrame) else [self.frame]:
            frame = frame if self.wanted is None else frame.filter(self.wanted)
            for part in frame.iter_slices(1 + CHUNK_CELLS // (frame.width + beside + 4 * outputs)):
                yield replace(self, frame=part, wanted=None)

    def map_chunks(self, work: Callable[["Rows"], Result], outputs: int = 1) -> Iterator[Result]:
        """The result of `work` on each of `chunks`, wherever they are read."""
        if not (self.is_lazy and (workers := self.parsed.storage.workers)):
            return map(work, self.chunks(outputs))
        total, files, own = self.parsed.rows, self.parsed.files, (self.roles, self.wanted, self.are_rates)

        def on_stretch(rows: pl.LazyFrame) -> list[Result]:
            parsed = ParsedFile(rows, total, [], {}, files, rows, Storage())  # Enough to name a row's place.
            return list(map(work, Rows(parsed, rows.collect(), *own).chunks(outputs)))

        return chain.from_iterable(workers.map(on_stretch, self.frame.lazy()))

    def features(self) -> Any:
        """`X`, for rows in memory."""
        matrix = self.parsed.matrix
        if matrix is None:
            return self.frame.drop(ORIGIN, *self._role_columns)
        wanted, every = self.column(ORIGIN), self.parsed.numbered.lazy().select(ORIGIN).collect().to_series()
        return matrix if len(wanted) == len(every) else matrix[every.search_sorted(wanted).to_numpy()]

    def column(self, role: str) -> Any:
        """For rows in memory. None if no column has the role."""
        assert isinstance(self.frame, pl.DataFrame)
        if role == OFFSET:
            return self.frame[EXPOSURE].log() if EXPOSURE in self.roles else None
        return self.frame.get_column(role, default=None)

    @contextmanager
    def arguments(
        self, scheduler: str | None = None, with_clusters: bool = False
    ) -> Iterator[tuple[Any, ...]]:
        """`X, y, sample_weight, offset` for the library, whose errors then name the file's own row."""
        with self.naming_rows():
            if not (self.is_lazy or scheduler):
                yield self.features(), *map(self.column, (TARGET, WEIGHT, OFFSET))
                return
            frame, *names = self._by_names()
            frame = frame if with_clusters else frame.drop(CLUSTERS, strict=False)
            if scheduler is None:
                yield frame, *names
            elif workers := self.parsed.storage.workers:
                yield workers.spread(frame), *names
            else:
                from downslope.engines.cluster import scatter_frame

                yield scatter_frame(frame), *names

    def labels(self, role: str, scheduler: str | None = None) -> Any:
        """The library's `groups` or one of its clusters, to go with `arguments`."""
        if role not in self.roles:
            return None
        return role if self.is_lazy or scheduler else self.column(role)

    def _by_names(self) -> tuple[Any, ...]:
        """One frame, and the names of its target, weight and offset. Unwanted rows get a weight of 0."""
        columns = {WEIGHT: self.weight} if WEIGHT in self._role_columns or self.wanted is not None else {}
        columns |= {OFFSET: pl.col(EXPOSURE).log()} if EXPOSURE in self.roles else {}
        if self.wanted is not None:
            columns = {name: pl.when(self.wanted).then(each).otherwise(0.0) for name, each in columns.items()}
            for role in {TARGET, *LABELS} & self.roles.keys():
                filler = self.first(pl.col(role))
                columns[role] = pl.col(role).fill_null(pl.lit(filler, self.dtype(role)))
        frame = self.frame.with_columns(**columns).drop(ORIGIN, EXPOSURE, ORDER, strict=False)
        return frame, TARGET, *(name if name in columns else None for name in (WEIGHT, OFFSET))

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """Errors from the library count the rows that it was given. Name the row of the file instead."""
        try:
            yield
        except RowError as error:
            origin = self.frame.lazy().select(ORIGIN).slice(error.row, 1).collect().item()
            raise InputError(error.at(self.parsed.place_of(origin))) from None

    def refuse(self, checks: Sequence[Check]) -> None:
        """Raise an error for the first of these checks that some row fails."""
        counts = self.totals(*(check.is_bad.sum() for check in checks)) if checks else ()
        for check, rows in zip(checks, counts, strict=True):
            if rows:
                place = self.parsed.place_of(self.first(pl.col(ORIGIN).filter(check.is_bad)))
                where = f"{count(rows, 'row')}, first in {place}" if rows > 1 else place
                raise InputError(f"{check.problem} in {where}{check.ending}")


def row_uniform(seed: int) -> pl.Expr:
    """A random number from 0 to 1 for each row, the same on every pass."""
    return pl.col(ORIGIN).hash(seed % 2**64) / 2.0**64
