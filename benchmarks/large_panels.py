"""A million workers. pyfixest takes many minutes over the last problem, so this runs only by name."""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks import panels

SIZE = 4_000_000, 1_000_000, 100_000


def peak_gigabytes():
    """Of a process that makes the tables and does all four jobs."""
    for is_mixed in (True, False):
        for loss in ("squared", "poisson"):
            panels.ours(loss, panels.panel(*SIZE, is_mixed))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def run(only: str) -> None:
    if "large_panels" not in sys.argv:
        return
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        peak = pool.submit(peak_gigabytes).result()
    panels.run(only, [SIZE])
    print(f"\nPeak memory of downslope, with the table: {peak:.1f} GB (goal: under 4)")
