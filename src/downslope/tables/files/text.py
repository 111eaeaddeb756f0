"""Text in another encoding, copied to UTF-8, which is the only one that Polars scans."""

import re
import shutil
from itertools import islice
from pathlib import Path

from downslope.descent.run import Finding
from downslope.errors import InputError
from downslope.tables.files.storage import Storage

# Enough lines to tell encodings apart; more only cost time.
_TELLING_LINES = 500
# What Windows and Excel write. Among all the hundred that exist, a rare one often fits a few words by chance.
_ENCODINGS = [f"utf_{form}" for form in ("8", "16", "16_le", "16_be", "32")] + ["gb18030", "cp932", "cp949"]
_ENCODINGS += [f"cp{page}" for page in (950, *range(1250, 1258))]
# As in £5 or 20°. It says nothing of the language, and would be taken for a letter of another one.
_LONE_SIGN = re.compile(rb"(?<![@-\xff])[\x80-\xff](?![@-\xff])")


def as_utf8(path: Path, encoding: str | None, storage: Storage) -> tuple[Path, list[Finding]]:
    """The copy, and a finding if the original's encoding was a guess."""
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

    with path.open("rb") as file:
        sample = file.peek()[:4096]
        if b"\0" not in sample:  # Or else it is UTF-16, which cannot be split into lines as bytes.
            lines = islice((line for line in file if not line.isascii()), _TELLING_LINES)
            sample = _LONE_SIGN.sub(b"", b"".join(lines))
    matches = from_bytes(sample, cp_isolation=_ENCODINGS)
    if (best := matches.best()) is None:
        raise InputError(
            "The file is not text, Parquet or an Excel workbook. If it is text, give its --encoding."
        )
    # A few accents fit many code pages equally well, and Windows' Western one is by far the most common.
    tied = {page for match in matches if match.chaos <= best.chaos for page in match.could_be_from_charset}
    return "cp1252" if "cp1252" in tied or (sample.isascii() and b"\0" not in sample) else best.encoding
