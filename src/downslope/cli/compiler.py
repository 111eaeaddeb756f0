"""The wait for the compiler: hidden behind the reading where it can be, and otherwise announced."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from downslope.cli.terminal import note
from downslope.models import compiling

# A file of this size will need the compiler, whose loading can then overlap with the reading.
LARGE_FILE_BYTES = 15_000_000


@contextmanager
def loading_compiler(data: str) -> Iterator[Callable[[], None]]:
    """Gives a function that waits until the loading is done."""
    announce = cache(lambda: note("Compiling the inner loops for this machine. It takes some seconds, once."))
    compiling.before_compiling.append(announce)
    try:
        with ThreadPoolExecutor(1) as pool:
            if os.path.isfile(data) and os.path.getsize(data) > LARGE_FILE_BYTES:
                pool.submit(compiling.load_compiler)
            yield pool.shutdown
    finally:
        compiling.before_compiling.remove(announce)
