"""Where a table is held while it is read: in memory, in temporary files, or where workers can read it."""

import atexit
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar

import polars as pl

from downslope.temporary import TemporaryFolder

# A table in memory is copied once or twice on its way to a fit. Past the cap, memory gains little time.
MEMORY_SHARE = 1 / 6
MOST_BYTES_IN_MEMORY = 2**30
# Rows and cells in one block of a large table: more cost memory, fewer cost time in overhead.
BLOCK_ROWS = 100_000
BLOCK_CELLS = 2_000_000

Result = TypeVar("Result")


class Workers(Protocol):
    """Other processes that can read the files. A query must give each of their rows, and in their order."""

    def map(self, work: Callable[[pl.LazyFrame], Result], query: pl.LazyFrame) -> Iterable[Result]:
        """The result of `work` on each stretch of the rows, in order."""

    def spread(self, query: pl.LazyFrame) -> Any:
        """The rows, left on the workers, as the library's X."""


class Storage:
    """Temporary files live until `close` or the end of the process, since a lazy frame may outlive us."""

    def __init__(self) -> None:
        self.large = False
        self.workers: Workers | None = None
        self._folder = TemporaryFolder()

    def new_file(self) -> Path:
        atexit.register(self._folder.close)  # This keeps it from being collected.
        return self._folder.new_path()

    def hold(self, query: pl.LazyFrame) -> pl.LazyFrame:
        """Run a query once, and give its result as a query that is cheap to repeat."""
        if not self.large:
            return query.collect().lazy()
        path = self.new_file()
        try:
            query.sink_parquet(path, compression="lz4", row_group_size=_block_rows(query))
        except pl.exceptions.PolarsError:
            path.unlink(missing_ok=True)
            raise
        return pl.scan_parquet(path, glob=False)

    def reduce(self, query: pl.LazyFrame, step: Callable[[pl.LazyFrame], pl.LazyFrame]) -> pl.DataFrame:
        """What `step` makes of all the rows; or with workers, of each stretch, for the caller to merge."""
        if self.workers is None:
            return step(query).collect()
        return pl.concat(self.workers.map(lambda rows: step(rows).collect(), query))

    def map_blocks(self, work: Callable[[pl.DataFrame], Result], query: pl.LazyFrame) -> Iterable[Result]:
        if self.workers:
            return self.workers.map(lambda rows: work(rows.collect()), query)
        if self.large:
            return map(work, query.collect_batches(chunk_size=_block_rows(query)))
        return map(work, query.collect().iter_slices(BLOCK_ROWS))

    def close(self) -> None:
        self._folder.close()
        atexit.unregister(self._folder.close)


def _block_rows(query: pl.LazyFrame) -> int:
    return min(BLOCK_ROWS, max(1000, BLOCK_CELLS // len(query.collect_schema())))


def most_bytes_in_memory() -> int:
    limits = [MOST_BYTES_IN_MEMORY / MEMORY_SHARE]
    with suppress(OSError, ValueError, AttributeError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, IndexError):
        limits.append(1024 * int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]))
    for container_limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", container_limit).read_text()))
    return int(min(limits) * MEMORY_SHARE)
