"""Rows that stay on Dask workers. Each pass sends the coefficients out and brings one sum back from each."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from downslope.engines.engine import Result, on_block
from downslope.engines.threads import Threads
from downslope.errors import InputError
from downslope.tables.block import Block
from downslope.tables.parts import PER_ROW, Part, columns_of

try:
    import dask
    import dask.array
    import distributed
except ImportError as error:
    raise InputError(
        f"A cluster needs the dask extra (pip install '.[dask]' in downslope's folder): {error}"
    ) from None

SCATTERED_CELLS = 5_000_000


@dataclass(frozen=True)
class ScatteredFrame:
    """A Polars table whose chunks were sent to the workers. It stands in for X."""

    chunks: list[Any]


@contextmanager
def scatter_frame(address: str, table: Any) -> Iterator[ScatteredFrame]:
    """Connect to a scheduler, and spread a Polars frame, eager or lazy, over its workers."""
    from downslope.tables.streaming import frames

    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address!r}: {error}") from None
    with client:
        if not client.nthreads():
            raise InputError(f"The Dask scheduler at {address!r} has no workers.")
        chunks = []
        for frame in frames(table.lazy()):
            size = max(1, min(SCATTERED_CELLS // frame.width, -(-len(frame) // len(client.nthreads()))))
            chunks += client.scatter(list(frame.iter_slices(size)), hash=False)
        try:
            yield ScatteredFrame(chunks)
        except CancelledError:
            raise InputError(
                "A worker was lost along with the rows that were sent to it. Run the fit again."
            ) from None


def open_cluster(whole: Part) -> "ClusterSource":
    """For a part whose X is a Dask array or frame, or a `ScatteredFrame`."""
    try:
        client = distributed.get_client()
    except ValueError:
        client = None
    if not isinstance(whole.X, ScatteredFrame):
        whole.check_names(columns_of(whole.X))
    chunks = _hold(client, _chunks(whole.X))
    lengths = _run(client, len, chunks)
    per_row = [_aligned(option, getattr(whole, field), lengths) for field, option in PER_ROW.items()]
    starts = accumulate(lengths, initial=0)
    parts = [
        dask.delayed(_part)(*arguments)
        for length, *arguments in zip(lengths, chunks, *per_row, starts, strict=False)
        if length
    ]
    return ClusterSource(client, _hold(client, parts))


def map_rows(work: Callable[[Part], np.ndarray], whole: Part, like: np.ndarray) -> Any:
    """`work` on each chunk of a Dask array or frame, as a lazy Dask array whose rows look like `like`'s."""
    X, chunks = whole.X, _chunks(whole.X)
    if not isinstance(X, dask.array.Array):  # A missing column shows now, and not only at `compute`.
        work(_part(X._meta.drop(columns=list(whole.column_names().values()))))
    lengths = X.chunks[0] if isinstance(X, dask.array.Array) else (np.nan,) * len(chunks)
    if whole.offset is not None and np.isnan(lengths).any():
        lengths = dask.compute(*map(dask.delayed(len), chunks))
    pieces = [
        dask.array.from_delayed(
            dask.delayed(work)(dask.delayed(_part)(chunk, None, None, offset, 0)),
            (length, *like.shape[1:]),
            meta=like,
        )
        for chunk, offset, length in zip(
            chunks, _aligned("offset", whole.offset, lengths), lengths, strict=True
        )
    ]
    return dask.array.concatenate(pieces, allow_unknown_chunksizes=True)


@dataclass(frozen=True)
class ClusterSource:
    """`parts` are futures, which Dask computes anew if their worker is lost; with no client, lazy values."""

    client: Any
    parts: list[Any]

    def map_parts(
        self, work: Callable[[Part], Result], threads: Threads, text_only: bool = False
    ) -> list[Result]:
        return _run(self.client, work, self.parts)

    def engine(
        self, encode: Callable[[Part], Block], threads: Threads, rows: int, cells: int
    ) -> "ClusterEngine":
        shared = dask.delayed(encode, traverse=False)
        return ClusterEngine(
            self.client, _hold(self.client, [shared(part) for part in self.parts]), rows, cells
        )


@dataclass(frozen=True)
class ClusterEngine:
    client: Any
    blocks: list[Any]
    rows: int
    cells: int

    def map(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        return [
            result
            for results in _run(self.client, partial(on_block, work), self.blocks)
            for result in results
        ]


def _chunks(X: Any) -> list[Any]:
    if isinstance(X, ScatteredFrame):
        return X.chunks
    if not isinstance(X, dask.array.Array):
        return X.to_delayed()
    return list(X.rechunk(dict.fromkeys(range(1, X.ndim), -1)).to_delayed(optimize_graph=False).ravel())


def _aligned(option: str, values: Any, lengths: Any) -> list[Any]:
    """What goes with each chunk of X."""
    if values is None or np.isscalar(values):
        return [values] * len(lengths)
    if hasattr(values, "to_dask_array"):
        values = values.to_dask_array(lengths=True)
    elif not dask.is_dask_collection(values):
        values = dask.array.from_array(np.asarray(values), chunks=-1)
    elif np.isnan(values.shape[0]):
        values = values.copy().compute_chunk_sizes()
    if len(values) != sum(lengths):
        raise InputError(
            f"{option} must have one value for each of the {sum(lengths):,} rows, not {len(values):,}."
        )
    chunks = iter(_chunks(values.rechunk({0: tuple(filter(None, lengths)) or -1})))
    return [next(chunks) if length else np.empty(0) for length in lengths]


def _part(*arguments: Any) -> Part:
    return Part(*arguments).resolved()


def _hold(client: Any, values: list[Any]) -> list[Any]:
    return values if client is None else client.compute(values, optimize_graph=False)


def _run(client: Any, work: Callable[[Any], Result], values: list[Any]) -> list[Result]:
    if client is None:
        return list(dask.compute(*map(dask.delayed(work, traverse=False), values)))
    return client.gather(client.map(work, values, pure=False))
