"""Numba's cache of compiled code, such that a full disk or a damaged file costs only a compilation.

Numba's own files raise when they are cut short, crash when their machine code is changed, and after a failed
write leave an index that points at another kernel. Here each entry is one file, with a checksum.
"""

import hashlib
import pickle
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

from downslope.saving import replacing

CHECKSUM_BYTES = 32


class KernelCache(caching.FunctionCache):
    """Raises RuntimeError where no folder is writable."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = repr((numba.__version__, self._impl.locator.get_source_stamp())).encode()
        self._cache_file = _Entries(Path(self.cache_path, self._impl.filename_base), stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


@dataclass(frozen=True)
class _Entries:
    """The `stamp` of the source goes into the checksum, so that a stale entry reads as a damaged one."""

    stem: Path
    stamp: bytes

    def load(self, key: Any) -> Any:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, entry = stored[:CHECKSUM_BYTES], stored[CHECKSUM_BYTES:]
        return pickle.loads(entry).get(key) if checksum == self._checksum(entry) else None

    def save(self, key: Any, data: Any) -> None:
        entry = serialize.dumps({key: data})
        with replacing(self._path(key)) as draft:
            draft.write_bytes(self._checksum(entry) + entry)

    def _path(self, key: Any) -> Path:
        return Path(f"{self.stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc")

    def _checksum(self, entry: bytes) -> bytes:
        return hashlib.sha256(self.stamp + entry).digest()
