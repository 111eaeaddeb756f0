"""Temporary files, for rows that do not fit in memory. `TMPDIR` says where they go."""

import itertools
import os
import pickle
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self


class TemporaryFolder:
    """A folder that only this user can open, made when it is first needed.

    It is deleted by `close`, at the end of a `with`, when the object is collected, or at exit. So whatever
    reads its files later must keep a reference to it.
    """

    def __init__(self) -> None:
        self._path: Path | None = None
        self._numbers = itertools.count()

    def new_path(self) -> Path:
        """The name for one more file."""
        if self._path is None:
            self._path = Path(tempfile.mkdtemp(prefix="downslope-"))
            self._delete = weakref.finalize(self, _delete, self._path, os.getpid())
        return self._path / str(next(self._numbers))

    def close(self) -> None:
        if self._path is not None:
            self._delete()
            self._path = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _delete(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked child must leave its parent's files alone.
        shutil.rmtree(folder, ignore_errors=True)


def append_pickle(path: Path, value: Any) -> None:
    with path.open("ab") as file:
        pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)


def read_pickles(path: Path) -> Iterator[Any]:
    """All that was appended. Unpickling runs code, so this is only for files in a `TemporaryFolder`."""
    with path.open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)
