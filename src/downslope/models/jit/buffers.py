"""Buffers that are aligned to cache lines, for compiled code to work in."""

from typing import Any

import numpy as np

CACHE_LINE = 64  # In bytes. A vector that straddles two lines takes twice as long to load.


def aligned(rows: int, columns: int, dtype: Any = np.float64) -> Any:
    """Zeros of at least `columns`, whose rows are whole cache lines. It compiles, and also runs as it is."""
    size = np.empty(0, dtype).itemsize
    line = CACHE_LINE // size
    width = (columns + line - 1) // line * line
    room = np.zeros(rows * width + line, dtype)
    skipped = -(np.intp(room.ctypes.data) // size) % line
    return room[skipped : skipped + rows * width].reshape(rows, width)
