"""Numba's start-up: loaded while a large file is read, and announced when it has to compile."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from downslope.cli.output.terminal import note
from downslope.models.jit import compiling
from downslope.models.jit.thresholds import PRELOAD_FILE_BYTES

# Reading svmlight imports SciPy, as the compiler does, and two threads must not do so at once.
_PLAIN_FORMATS = (".csv", ".tsv", ".parquet")


@contextmanager
def loading_compiler(data: str) -> Iterator[None]:
    """Do not encode inside this block: that would find half-imported libraries in `sys.modules`."""
    path = Path(data)
    with ThreadPoolExecutor(1) as pool:
        if path.suffix in _PLAIN_FORMATS and path.is_file() and path.stat().st_size > PRELOAD_FILE_BYTES:
            pool.submit(compiling.load_compiler)
        yield


@contextmanager
def announcing_compiler() -> Iterator[None]:
    announce = cache(lambda: note("Compiling the inner loops for this machine. It takes some seconds, once."))
    compiling.before_compiling.append(announce)
    try:
        yield
    finally:
        compiling.before_compiling.remove(announce)
