"""Text in another character encoding, copied to UTF-8, which is the only one that Polars scans."""

import re
import shutil
from itertools import islice
from pathlib import Path

from downslope.descent.run import Finding
from downslope.errors import InputError
from downslope.tables.files.storage import Storage

# Enough words to tell encodings apart; more only cost time.
_SAMPLE_WORDS = 2000
_WORD = re.compile(rb"[@-\xff]{2,}")
# What Windows and Excel write. Among all the hundred that exist, a rare one often fits a few words by chance.
_ENCODINGS = ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "cp932", "cp949", "big5"]
_ENCODINGS += [f"cp{page}" for page in range(1250, 1258)]
# The sample starts with this, as a prior for cp1252, which is by far the commonest. It settles a word or two
# that fit several code pages, such as Logroño (or Logrońo); a few words of another language outweigh it.
_WESTERN = b"de la "


def as_utf8(path: Path, encoding: str | None, storage: Storage) -> tuple[Path, list[Finding]]:
    """The copy, and a finding if the original's encoding was a guess."""
    used = encoding or _detect_encoding(path)
    copy = storage.new_file()
    try:
        with path.open(encoding=used, newline="") as text, copy.open("w", encoding="utf-8", newline="") as to:
            shutil.copyfileobj(text, to)
    except UnicodeError:
        raise InputError(f"The file is not text in {used}. Name its encoding with --encoding.") from None
    message = f"The file is not UTF-8, and was read as {used}. If letters look wrong, give --encoding."
    return copy, [] if encoding or used.startswith("utf") else [Finding("encoding", message)]


def _detect_encoding(path: Path) -> str:
    import chardet

    encoding = chardet.detect(
        _sample(path), include_encodings=_ENCODINGS, empty_input_encoding="cp1252", compat_names=False
    )["encoding"]
    if encoding is None:
        raise InputError(
            "The file is not text, Parquet or an Excel workbook. If it is text, give its --encoding."
        )
    return encoding


def _sample(path: Path) -> bytes:
    """The distinct words with bytes beyond ASCII. In a table they may be few, and far down."""
    with path.open("rb") as file:
        if b"\0" in (start := file.peek()[:4096]):  # UTF-16 cannot be split into words as bytes.
            return start
        words = (word for line in file if not line.isascii() for word in _WORD.findall(line))
        distinct = dict.fromkeys(islice((word for word in words if not word.isascii()), _SAMPLE_WORDS))
    return _WESTERN + b"\n".join(distinct) if distinct else b""
