"""One run of a Dask graph with no cluster: held in memory if it is small, or else in temporary files."""

import pickle
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

import dask
from dask.sizeof import sizeof

HELD_BYTES = 240_000_000  # Chunks stay in memory while they are within their equal share of this.


class Spill:
    def __init__(self) -> None:
        self.folder = tempfile.mkdtemp(prefix="downslope-")
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def keep(self, chunks: list[Any]) -> tuple[list[Any], list[int]]:
        """Compute the chunks together. Gives a lazy value for each that is cheap to repeat, and its rows."""
        store, most = dask.delayed(_store), HELD_BYTES // len(chunks)
        stored = [store(chunk, Path(self.folder, str(at)), most) for at, chunk in enumerate(chunks)]
        kept, load = dask.compute(*stored), dask.delayed(_load)
        values = [load(each) if isinstance(each, Path) else dask.delayed(each) for each, _ in kept]
        return values, [rows for _, rows in kept]


def _store(chunk: Any, path: Path, most: int) -> tuple[Any, int]:
    if sizeof(chunk) <= most:
        return chunk, len(chunk)
    with path.open("wb") as file:
        pickle.dump(chunk, file, pickle.HIGHEST_PROTOCOL)
    return path, len(chunk)


def _load(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)  # Only this user can write to the folder.
