"""A Polars LazyFrame, read a bounded number of rows at a time."""

from collections import deque
from collections.abc import Iterator
from itertools import chain

import polars as pl

from downslope.tables.lazy.polars_plans import can_seek
from downslope.temporary import TemporaryFolder

# Cells read at once. Parquet is read a row group at a time, so smaller reads repeat work on large groups.
READ_CELLS = 24_000_000


def frames(lazy: pl.LazyFrame, columns: int = 0) -> Iterator[pl.DataFrame]:
    """All the rows, in order. `columns` sizes the frames as if the table had that many."""
    rows = max(1, READ_CELLS // max(columns, len(lazy.collect_schema()), 8))
    if not can_seek(lazy):
        yield from lazy.collect_batches(chunk_size=max(1, rows // 4), lazy=True)
        return
    # Polars' own streaming reads far ahead, which takes over a gigabyte when row groups are large.
    first = 0
    while len(frame := lazy.slice(first, rows).collect()):
        first += len(frame)
        yield frame
        del frame


class Spool:
    """One run of a query, to read many times: in memory up to `most` rows, and past that in Parquet files."""

    def __init__(self, lazy: pl.LazyFrame, most: int) -> None:
        remaining, held, rows = frames(lazy), deque[pl.DataFrame](), 0
        while rows <= most and (frame := next(remaining, None)) is not None:
            held.append(frame)
            rows += len(frame)
        if rows <= most:
            self.lazy = pl.concat(held).lazy() if held else lazy.clear()
            return
        self._folder, paths = TemporaryFolder(), []
        released = (held.popleft() for _ in range(len(held)))
        for frame in chain(released, remaining):
            paths.append(path := self._folder.new_path())
            try:
                frame.write_parquet(path, compression="lz4", statistics=False)
            except pl.exceptions.ComputeError as error:
                message = f"Could not write a temporary file in {str(path.parent)!r}"
                raise OSError(f"{message}. Make room there, or set TMPDIR") from error
        self.lazy = pl.scan_parquet(paths, glob=False, hive_partitioning=False)
