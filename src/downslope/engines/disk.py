"""The out-of-core engine for a Polars query: rows are read from disk anew for each pass."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from downslope.engines.engine import Result, on_block
from downslope.engines.threads import Threads
from downslope.errors import InputError
from downslope.tables.block import Block
from downslope.tables.cells import is_query
from downslope.tables.lazy.polars_plans import can_seek
from downslope.tables.lazy.streaming import Spool, frames
from downslope.tables.parts import Part, columns_of

HELD_CELLS = 30_000_000  # A table up to this size is simply read into memory.
PART_CELLS = 3_000_000  # What one thread takes at a time.


def open_lazy(whole: Part, has_coded_categories: bool = False) -> "Part | DiskSource":
    """For a part whose X is a LazyFrame. `has_coded_categories` says that some numbers may be categories."""
    lazy_keywords = [keyword for keyword, given in whole.columns().items() if is_query(given)]
    whole = whole.computed().one_query()
    lazy, names = whole.X, columns_of(whole.X)
    whole.check_names(names)
    most = HELD_CELLS // max(1, len(names))
    try:
        spool = None if can_seek(lazy) else Spool(lazy, most)
    except pl.exceptions.ShapeError as error:
        if not lazy_keywords:
            raise
        raise InputError(f"{' and '.join(lazy_keywords)} must have one value for each row of X.") from error
    lazy = spool.lazy if spool else lazy
    rows = lazy.select(pl.len()).collect().item()
    if rows <= most:
        return replace(whole, X=lazy.collect()).resolved()
    for keyword, given in whole.columns().items():
        if len(given) != rows:
            raise InputError(
                f"{keyword} must be a column's name, or have a value for each of the {rows:,} rows."
            )
    return DiskSource(replace(whole, X=lazy), has_coded_categories, spool)


@dataclass(frozen=True)
class DiskSource:
    whole: Part
    has_coded_categories: bool
    spool: Spool | None

    def map_parts(
        self, work: Callable[[Part], Result], threads: Threads, text_only: bool = False
    ) -> Iterator[Result]:
        lazy, first = self.whole.X, 0
        schema, named = lazy.collect_schema(), self.whole.named_columns()
        skipped = [name for name, kind in schema.items() if kind.is_numeric() and name not in named]
        skipped = skipped if text_only and not self.has_coded_categories and named else []
        size = max(1, PART_CELLS // len(schema))
        for frame in frames(lazy.drop(skipped), len(schema)):
            if skipped:
                frame = frame.select(pl.lit(0.0).alias(name) if name in skipped else name for name in schema)
            parts = [self._part(frame.slice(at, size), first + at) for at in range(0, len(frame), size)]
            yield from threads.map(work, parts)
            first += len(frame)
            del frame, parts

    def engine(
        self, encode: Callable[[Part], Block], threads: Threads, rows: int, cells: int
    ) -> "DiskEngine":
        return DiskEngine(self, encode, threads, rows, cells)

    def _part(self, frame: pl.DataFrame, first: int) -> Part:
        slices = {keyword: each[first : first + len(frame)] for keyword, each in self.whole.columns().items()}
        return self.whole.updated({"X": frame, **slices}, first).resolved()


@dataclass(frozen=True)
class DiskEngine:
    source: DiskSource
    encode: Callable[[Part], Block]
    threads: Threads
    rows: int
    cells: int

    def map(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        for results in self.source.map_parts(partial(self._on_part, work), self.threads):
            yield from results

    def _on_part(self, work: Callable[[Block], Result], part: Part) -> list[Result]:
        return on_block(work, self.encode(part))
