"""One run of a Dask graph with no cluster: held in memory if it is small, or else spilled to disk."""

from pathlib import Path
from typing import Any

import dask
from dask.sizeof import sizeof

from downslope.temporary import TemporaryFolder, append_pickle, read_pickles

HELD_BYTES = 240_000_000  # Chunks stay in memory while they are within their equal share of this.


def compute_once(chunks: list[Any], folder: TemporaryFolder) -> tuple[list[Any], list[int]]:
    """Compute the chunks together. For each, a lazy value that is cheap to repeat, and its number of rows."""
    store, most = dask.delayed(_store), HELD_BYTES // len(chunks)
    kept = dask.compute(*(store(chunk, folder.new_path(), most) for chunk in chunks))
    values = [dask.delayed(_load)(each) if isinstance(each, Path) else dask.delayed(each) for each, _ in kept]
    return values, [rows for _, rows in kept]


def _store(chunk: Any, path: Path, most: int) -> tuple[Any, int]:
    if sizeof(chunk) <= most:
        return chunk, len(chunk)
    append_pickle(path, chunk)
    return path, len(chunk)


def _load(path: Path) -> Any:
    (chunk,) = read_pickles(path)
    return chunk
