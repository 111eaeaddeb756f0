"""The Dask engine. Rows stay on the workers; each pass sends out coefficients and brings back sums."""

import os
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import accumulate, chain, compress, islice, pairwise, repeat
from pathlib import Path
from typing import Any

import numpy as np

from downslope.engines.engine import Result, on_block
from downslope.engines.threads import Threads
from downslope.errors import InputError
from downslope.tables.block import Block
from downslope.tables.parts import Part, columns_of
from downslope.temporary import TemporaryFolder

try:
    import dask
    import dask.array
    import distributed

    from downslope.engines.spill import compute_once
    from downslope.tables.lazy.dask_chunks import join_chunks
except ImportError as error:
    raise InputError(
        f"A cluster needs the dask extra (pip install '.[dask]' in downslope's folder): {error}"
    ) from None

CHUNK_CELLS = 5_000_000  # Of a Polars table. More cost the workers' memory, fewer cost time in overhead.
_SHARED_LIBRARIES = "downslope", "polars"  # A query's plan and a row's hash differ between versions.

ByKeyword = dict[str, Any]  # For X and each other lazy argument: a list with an entry for each chunk.


@dataclass(frozen=True)
class ScatteredFrame:
    """A Polars table whose chunks are on the workers. It stands in for X."""

    chunks: list[Any]
    columns: list[str]


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client of this scheduler. Whatever goes wrong with its workers meanwhile is an `InputError`."""
    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address!r}: {error}") from None
    with client:
        if not client.nthreads():
            raise InputError(f"The Dask scheduler at {address!r} has no workers.")
        try:
            yield client
        except distributed.KilledWorker:
            raise InputError(
                "Several workers died at the same rows, most likely for want of memory. The whole table must "
                "fit in the workers' memory, so add workers or memory."
            ) from None
        except CancelledError:
            raise InputError(
                "The scheduler was lost, or a worker along with rows that were sent to it. Run the fit "
                "again. One on Parquet files, which the workers read themselves, outlives a lost worker."
            ) from None


def scatter_frame(table: Any) -> ScatteredFrame:
    """Read a Polars frame here, eager or lazy, and spread it over the current client's workers."""
    from downslope.tables.lazy.streaming import frames

    client, chunks = distributed.get_client(), []
    for frame in frames(table.lazy()):
        chunks += client.scatter(list(frame.iter_slices(_chunk_rows(client, *frame.shape))), hash=False)
    return ScatteredFrame(chunks, columns_of(table))


@dataclass(frozen=True)
class FileReaders:
    """Workers that each run a query on stretches of the same files. Dask reruns those of a lost worker."""

    client: Any
    starts: range

    @classmethod
    def of(cls, client: Any, paths: list[Path], rows: int, columns: int) -> "FileReaders":
        """Raises InputError unless each worker sees the files that are seen here."""
        names = list(map(str, paths))
        versions, sizes = _surroundings(names)
        for worker, found in client.run(_surroundings, names, on_error="return").items():
            if isinstance(found, OSError):  # It has just left.
                continue
            if isinstance(found, Exception) or found[0] != versions:
                has = f"fails with {found!r}" if isinstance(found, Exception) else f"has {found[0]}"
                raise InputError(f"Each worker needs {versions}, as here. The one at {worker} {has}.")
            for name, own, theirs in zip(names, sizes, found[1], strict=True):
                if own != theirs:
                    raise _unreadable(f"The worker at {worker} does not see the file {name!r} as it is here.")
        return cls(client, range(0, max(1, rows), _chunk_rows(client, rows, columns)))

    def map(self, work: Callable[[Any], Result], query: Any) -> Iterator[Result]:
        futures = deque(self._submit(work, query))
        while futures:
            yield futures.popleft().result()

    def spread(self, query: Any) -> ScatteredFrame:
        return ScatteredFrame(self._submit(type(query).collect, query), columns_of(query))

    def _submit(self, work: Callable[[Any], Any], query: Any) -> list[Any]:
        return self.client.map(partial(_on_stretch, work, query, self.starts.step), self.starts, pure=False)


def _chunk_rows(client: Any, rows: int, columns: int) -> int:
    return max(1, min(CHUNK_CELLS // columns, -(-rows // max(1, sum(client.nthreads().values())))))


def _surroundings(paths: list[str]) -> tuple[str, list[int | None]]:
    """This process's versions of the libraries, and the size of each file that it can read."""
    versions = " and ".join(f"{name} {import_module(name).__version__}" for name in _SHARED_LIBRARIES)
    return versions, [os.path.getsize(path) if os.access(path, os.R_OK) else None for path in paths]


def _on_stretch(work: Callable[[Any], Result], query: Any, rows: int, first: int) -> Result:
    try:
        return work(query.slice(first, rows))
    except OSError as error:  # The worker joined after the check, or a file was moved.
        raise _unreadable(f"A worker could not read a file: {str(error).splitlines()[0]}.") from None


def _unreadable(problem: str) -> InputError:
    return InputError(
        f"{problem} The workers read Parquet themselves, so each needs the files at the same path. "
        "To send them the rows instead, give the file on standard input, and name it -."
    )


def open_cluster(whole: Part) -> "ClusterSource":
    """For a part whose X is a Dask array or frame, or a `ScatteredFrame`. Its graph is run once."""
    try:
        client = distributed.get_client()
    except ValueError:
        client = None
    whole.check_names(columns_of(whole.X))
    lazy = _lazy_chunks(whole := whole.one_query())
    every, spill = [*chain.from_iterable(lazy.values())], TemporaryFolder()
    if client is None:
        held, lengths = compute_once(every, spill)
    else:
        held = _persist(client, every)
        lengths = _run(client, len, held)
    sizes = _grouped(lengths, lazy)
    parts = _parts(whole, _grouped(held, lazy), sizes, accumulate(sizes["X"], initial=0))
    return ClusterSource(client, _persist(client, list(compress(parts, sizes["X"]))), spill)


def map_rows(work: Callable[[Part], np.ndarray], whole: Part, like: np.ndarray) -> Any:
    """`work` on each chunk of a Dask array or frame, as a lazy Dask array whose rows look like `like`'s."""
    X, lazy = whole.X, _lazy_chunks(whole := whole.one_query())
    if not isinstance(X, dask.array.Array):  # A missing column shows now, and not only at `compute`.
        work(Part(whole.updated({"X": X._meta}).resolved().X))
    if whole.columns():
        lengths = _grouped(_run(None, len, [*chain.from_iterable(lazy.values())]), lazy)
    else:
        lengths = {"X": X.chunks[0] if isinstance(X, dask.array.Array) else [np.nan] * len(lazy["X"])}
    pieces = [
        dask.array.from_delayed(dask.delayed(work)(part), (length, *like.shape[1:]), meta=like)
        for part, length in zip(_parts(whole, lazy, lengths, repeat(0)), lengths["X"], strict=True)
    ]
    return dask.array.concatenate(pieces, allow_unknown_chunksizes=True)


@dataclass(frozen=True)
class ClusterSource:
    """`parts` are futures, which Dask computes anew if their worker is lost.

    With no client they are lazy values, read from the `spill`.
    """

    client: Any
    parts: list[Any]
    spill: TemporaryFolder

    def map_parts(
        self, work: Callable[[Part], Result], threads: Threads, text_only: bool = False
    ) -> list[Result]:
        return _run(self.client, work, self.parts)

    def engine(
        self, encode: Callable[[Part], Block], threads: Threads, rows: int, cells: int
    ) -> "ClusterEngine":
        shared = dask.delayed(encode, traverse=False)
        blocks = _persist(self.client, [shared(part) for part in self.parts])
        return ClusterEngine(self.client, blocks, rows, cells, self.spill)


@dataclass(frozen=True)
class ClusterEngine:
    client: Any
    blocks: list[Any]
    rows: int
    cells: int
    spill: TemporaryFolder  # Its files last only as long as it does.

    def map(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        return [
            result
            for results in _run(self.client, partial(on_block, work), self.blocks)
            for result in results
        ]


def _lazy_chunks(whole: Part) -> ByKeyword:
    return {"X": whole.X.chunks} if isinstance(whole.X, ScatteredFrame) else whole.lazy_chunks()


def _grouped(values: Iterable[Any], like: ByKeyword) -> ByKeyword:
    remaining = iter(values)
    return {keyword: list(islice(remaining, len(chunks))) for keyword, chunks in like.items()}


def _parts(whole: Part, chunks: ByKeyword, lengths: ByKeyword, first_rows: Iterable[int]) -> list[Any]:
    """A lazy, resolved `Part` for each chunk of X."""
    aligned = {"X": chunks["X"]} | {key: _aligned(whole, key, chunks, lengths) for key in whole.per_row()}
    make = dask.delayed(partial(_part, list(aligned)))
    return [make(*arguments) for arguments in zip(first_rows, *aligned.values(), strict=False)]


def _aligned(whole: Part, keyword: str, chunks: ByKeyword, lengths: ByKeyword) -> list[Any]:
    """An argument's value for each chunk of X, recut if its own chunks have other lengths."""
    values, wanted = whole.per_row()[keyword], lengths["X"]
    if keyword not in whole.columns():
        return [values] * len(wanted)
    own = lengths.get(keyword) or [len(values)]
    if sum(own) != sum(wanted):
        raise InputError(
            f"{keyword} must have one value for each of the {sum(wanted):,} rows, not {sum(own):,}."
        )
    spans, starts = list(pairwise(accumulate(wanted, initial=0))), list(accumulate(own, initial=0))
    if keyword not in chunks:
        return [dask.delayed(_slice([values], *span), traverse=False) for span in spans]
    aligned = []
    for start, stop in spans:
        first = min(bisect_right(starts, start), len(own)) - 1
        around = chunks[keyword][first : max(bisect_left(starts, stop), first + 1)]
        aligned.append(dask.delayed(_slice)(around, start - starts[first], stop - starts[first]))
    return aligned


def _slice(chunks: list[Any], start: int, stop: int) -> Any:
    values = join_chunks(chunks)
    return getattr(values, "iloc", values)[start:stop]


def _part(keywords: list[str], first_row: int, *values: Any) -> Part:
    return Part(None).updated(dict(zip(keywords, values, strict=True)), first_row).resolved()


def _persist(client: Any, values: list[Any]) -> list[Any]:
    return values if client is None else client.compute(values, optimize_graph=False)


def _run(client: Any, work: Callable[[Any], Result], values: list[Any]) -> list[Result]:
    if client is None:
        return list(dask.compute(*map(dask.delayed(work, traverse=False), values)))
    return client.gather(client.map(work, values, pure=False))
