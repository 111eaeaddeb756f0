"""Writing a file so that it is either whole or untouched."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path to write to; it takes the place of `path` only if the block succeeds."""
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # A pipe or a device must be written to, never replaced.
        return
    final = Path(path).resolve()
    draft = final.with_name(f".{secrets.token_hex(6)}.part")
    try:
        yield draft
        if final.exists():
            draft.chmod(final.stat().st_mode)
        draft.replace(final)
    except OSError as error:
        if error.filename in (None, str(draft)):  # A failed write names no file.
            error.strerror, error.filename = error.strerror or str(error), os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
