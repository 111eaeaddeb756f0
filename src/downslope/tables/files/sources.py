"""From what the user named to plain files on disk: folders, patterns, pipes, gzip and encodings."""

import glob
import gzip
import os
import re
import shutil
import sys
import zlib
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Literal

from downslope.descent.run import Finding
from downslope.errors import InputError, nearest
from downslope.tables.files.storage import Storage

_TABLE_NAME = re.compile(r"\.(csv|tsv|tab|parquet|pq|xlsx|svm|svmlight|libsvm)(\.gz)?$", re.IGNORECASE)
_SVMLIGHT = re.compile(rb"(?m)^(?:[-+.,\deE]+)(?: +qid:\d+)?(?:[ \t]+\d+:[-+.\deE]+)+[ \t]*(?:#.*)?\r?$")
_SVMLIGHT_START = re.compile(rb"(?:\s*#.*\n)*\s*[-+.\deE]+(?:,[-+\d]+)*(?:[ \t]+(?:\d+|qid):|\s*\n)")
# Enough lines to tell encodings apart; more only cost time.
_TELLING_LINES = 500
# What Windows and Excel write. Among all the hundred that exist, a rare one often fits a few words by chance.
_ENCODINGS = [f"utf_{form}" for form in ("8", "16", "16_le", "16_be", "32")] + ["gb18030", "cp932", "cp949"]
_ENCODINGS += [f"cp{page}" for page in (950, *range(1250, 1258))]


@dataclass(frozen=True)
class Source:
    name: str  # As the user knows it.
    path: Path  # Where its unpacked bytes are.
    format: Literal["parquet", "workbook", "svmlight", "delimited"]


def find_files(source: str) -> list[str]:
    path = Path(source).expanduser()
    if source == "-" or (path.exists() and not path.is_dir()):
        return [source]
    if source and path.is_dir():
        found = [each for each in path.rglob("*") if _is_table(each.relative_to(path))]
    else:
        found = [Path(each) for each in glob.glob(str(path) if source else "", recursive=True)]
    files = sorted((str(each) for each in found if each.is_file()), key=_natural_order)
    if files:
        return files
    if source and path.is_dir():
        raise InputError(f"The folder {source!r} has no CSV, TSV, Parquet, XLSX or svmlight files.")
    beside = os.listdir(path.parent) if path.parent.is_dir() else []
    raise InputError(f"There is no file {source!r}.{nearest(path.name, beside)}")


def _is_table(path: Path) -> bool:
    """Hidden files, Spark's markers and Excel's lock files are not."""
    hidden = any(part.startswith((".", "_", "~$")) for part in path.parts)
    return not hidden and bool(_TABLE_NAME.search(path.name))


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


def as_utf8(path: Path, encoding: str | None, storage: Storage) -> tuple[Path, list[Finding]]:
    """A copy in the one encoding that Polars scans, and a finding if the original's was a guess."""
    used = encoding or _guess_encoding(path)
    copy = storage.new_file()
    try:
        with path.open(encoding=used, newline="") as text, copy.open("w", encoding="utf-8", newline="") as to:
            shutil.copyfileobj(text, to)
    except UnicodeError:
        raise InputError(f"The file is not text in {used}. Name its encoding with --encoding.") from None
    message = f"The file is not UTF-8, and was read as {used}. If letters look wrong, give --encoding."
    return copy, [] if encoding or used.startswith("utf") else [Finding("encoding", message)]


def _guess_encoding(path: Path) -> str:
    from charset_normalizer import from_bytes

    sample = _start(path)
    if b"\0" not in sample:
        with path.open("rb") as file:
            sample = b"".join(islice((line for line in file if not line.isascii()), _TELLING_LINES))
    matches = from_bytes(sample, cp_isolation=_ENCODINGS)
    best = matches.best()
    if best is None:
        raise InputError(
            "The file is not text, Parquet or an Excel workbook. If it is text, give its --encoding."
        )
    # A few accents fit many code pages equally well, and Windows' Western one is by far the most common.
    western = any("cp1252" in match.could_be_from_charset and match.chaos <= best.chaos for match in matches)
    return "cp1252" if western else best.encoding
