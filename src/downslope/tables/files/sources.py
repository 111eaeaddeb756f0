"""From what the user named to plain files on disk: folders, patterns, pipes and gzip."""

import glob
import gzip
import os
import re
import shutil
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from downslope.errors import InputError, nearest
from downslope.tables.files.storage import Storage

TABLE_NAME = re.compile(r"\.(csv|tsv|tab|parquet|pq|xlsx|svm|svmlight|libsvm)(\.gz)?$", re.IGNORECASE)
_SVMLIGHT = re.compile(rb"(?m)^(?:[-+.,\deE]+)(?: +qid:\d+)?(?:[ \t]+\d+:[-+.\deE]+)+[ \t]*(?:#.*)?\r?$")
_SVMLIGHT_START = re.compile(rb"(?:\s*#.*\n)*\s*[-+.\deE]+(?:,[-+\d]+)*(?:[ \t]+(?:\d+|qid):|\s*\n)")


@dataclass(frozen=True)
class Source:
    name: str  # As the user knows it.
    path: Path  # Where its unpacked bytes are.
    format: Literal["parquet", "workbook", "svmlight", "delimited"]

    @property
    def is_in_place(self) -> bool:
        """Or else it is a temporary copy."""
        return self.path == Path(self.name).expanduser()


def find_files(source: str) -> list[str]:
    path = Path(source).expanduser()
    if source and path.is_dir():
        found = [str(each) for each in path.rglob("*") if _is_table(each.relative_to(path))]
        if not (files := sorted(filter(os.path.isfile, found), key=_natural_order)):
            raise InputError(f"The folder {source!r} has no CSV, TSV, Parquet, XLSX or svmlight files.")
        return files
    if source == "-" or (source and path.exists()):
        return [source]
    if not (
        files := sorted(filter(os.path.isfile, glob.glob(str(path), recursive=True)), key=_natural_order)
    ):
        beside = os.listdir(path.parent) if path.parent.is_dir() else []
        raise InputError(f"There is no file {source!r}.{nearest(path.name, beside)}")
    return files


def _is_table(path: Path) -> bool:
    """Hidden files, Spark's markers and Excel's lock files are not."""
    hidden = any(part.startswith((".", "_", "~$")) for part in path.parts)
    return not hidden and bool(TABLE_NAME.search(path.name))


def _natural_order(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def unpack(name: str, storage: Storage) -> Source:
    """The format is told by the first bytes: standard input has no name, and names can be wrong."""
    path = Path(name).expanduser()
    if name == "-":
        name, path = "standard input", _copy(sys.stdin.buffer, storage)
    elif not path.is_file():
        with path.open("rb") as pipe:
            path = _copy(pipe, storage)
    if _start(path).startswith(b"\x1f\x8b"):
        try:
            with gzip.open(path) as packed:
                path = _copy(packed, storage)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{name!r} is a damaged gzip file: {error}.") from None
    start = _start(path)
    if start.startswith(b"PAR1") and b"\0" in start:
        return Source(name, path, "parquet")
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return Source(name, path, "workbook")
    if _SVMLIGHT_START.match(start) and _SVMLIGHT.search(start.rpartition(b":")[0] + b":0"):
        return Source(name, path, "svmlight")
    return Source(name, path, "delimited")


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _copy(stream: IO[bytes] | gzip.GzipFile, storage: Storage) -> Path:
    path = storage.new_file()
    with path.open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return path
