"""A Polars LazyFrame, read a bounded number of rows at a time."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path

import polars as pl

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


def can_seek(lazy: pl.LazyFrame) -> bool:
    """Whether any stretch of rows can be read without reading or parsing those before it."""
    plan = lazy.slice(1, 1).explain()
    return "SLICE[" not in plan and ("Parquet SCAN" in plan or "Ipc SCAN" in plan or " SCAN" not in plan)


class Spool:
    """A query's result in a temporary Parquet file, so that a CSV is parsed once however often it is read."""

    def __init__(self, lazy: pl.LazyFrame) -> None:
        folder = tempfile.mkdtemp(prefix="downslope-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        for number, frame in enumerate(frames(lazy)):
            frame.write_parquet(Path(folder, f"{number:09}.parquet"), compression="lz4", statistics=False)
        files = sorted(Path(folder).iterdir())
        self.lazy = pl.scan_parquet(files, glob=False, hive_partitioning=False) if files else lazy.clear()
