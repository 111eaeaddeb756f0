"""Fits to 20,000,000 × 50 from Parquet, beside one plain read of the file. It needs 17 GB of free disk."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.problems import correlated
from benchmarks.timing import show_row

GROUPS, GROUP_ROWS, COLUMNS = 20, 1_000_000, 50
LEVELS = (5, 100, 3000)
MEASURE = """
import json, sys, time
import polars as pl
{}
lazy, began = pl.scan_parquet(sys.argv[1]), time.perf_counter()
found = {}
# Linux only. getrusage would count the memory of the process that wrote the file.
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
print(json.dumps([time.perf_counter() - began, peak, found]))
"""
LINEAR, NET = "from downslope import LinearClassifier", "from downslope import NetClassifier"
JOBS = {
    "read": ("from downslope.tables.lazy.streaming import frames", "min(map(len, frames(lazy)))"),
    "fit": (LINEAR, "LinearClassifier().fit(lazy, 'y').run_.loss"),
    "in memory": (LINEAR, "LinearClassifier().fit(lazy.collect(), 'y').run_.loss"),
    "net": (NET, "NetClassifier().fit(lazy, 'y').run_.point.validation_loss"),
    "net, command line": (
        "from downslope.cli.app import app",
        "app(['fit', sys.argv[1], '--target=y', '--model=net'], standalone_mode=False)",
    ),
}


def numbers(group: int, r: np.random.Generator) -> dict[str, np.ndarray]:
    X, effects = (
        correlated(GROUP_ROWS, COLUMNS, group + 1),
        np.random.default_rng(0).normal(size=COLUMNS) / 10,
    )
    y = (X @ effects + r.logistic(size=GROUP_ROWS) > 0) * 1.0
    return {f"c{at}": column for at, column in enumerate(X.T)} | {"y": y}


def sorted_with_categories(group: int, r: np.random.Generator) -> dict[str, np.ndarray]:
    """The second half is the second class. It differs in a mean, a spread, a correlation and its levels."""
    X, y = correlated(GROUP_ROWS, COLUMNS - len(LEVELS), group + 1), 2 * group // GROUPS
    if y:
        X[:, 0], X[:, 10], X[:, 20] = X[:, 0] + 0.3, X[:, 10] * 1.3, X[:, 20] + X[:, 40] / 4
    columns = {f"c{at}": column for at, column in enumerate(X.T)}
    for size in LEVELS:
        codes = (size * r.random(GROUP_ROWS) ** (2 + y / 2)).astype(int)
        columns[f"one of {size}"] = pa.array([f"level {at}" for at in range(size)]).take(codes)
    return columns | {"y": np.full(GROUP_ROWS, y)}


def write(path: Path, columns_of: Callable) -> None:
    r = np.random.default_rng(1)
    first = pa.table(columns_of(0, r))
    texts = [field.name for field in first.schema if field.type == pa.string()]
    with pq.ParquetWriter(path, first.schema, use_dictionary=texts) as file:
        for group in range(GROUPS):
            file.write_table(pa.table(columns_of(group, r)) if group else first)


def measure(job: str, path: Path) -> list[float]:
    """Seconds, peak gigabytes and the result, from a process of its own."""
    command = [sys.executable, "-c", MEASURE.format(*JOBS[job]), path]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout.splitlines()[-1])


def linear(path: Path, also_in_memory: bool) -> None:
    write(path, numbers)
    (read, *_), (seconds, peak, loss) = (min(measure(job, path) for _ in range(2)) for job in ("read", "fit"))
    show_row("logistic, 20,000,000 × 50 from Parquet", seconds, "one plain read", read, 1 / 8)
    print(f"\nThat is {seconds / read:.1f} reads, with a peak of {peak:.2f} GB of memory.")
    if also_in_memory:  # This needs 17 GB of memory.
        print(
            f"The loss is {abs(loss / measure('in memory', path)[2] - 1):.0e} from that of a fit in memory."
        )


def net(path: Path) -> None:
    write(path, sorted_with_categories)
    for job in ("net", "net, command line"):
        seconds, peak, loss = measure(job, path)
        ending = f", and a log loss of {loss:.3f}" if loss else ""
        print(f"\nDefault {job}, 20,000,000 sorted rows: {seconds:.0f} s, a peak of {peak:.2f} GB{ending}.")


def run(only: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.parquet")
        if only in "net":
            net(path)
        if only != "net":
            linear(path, only == "in memory")
