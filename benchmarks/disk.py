"""A fit to 20,000,000 × 50 from Parquet, beside one plain read of the file. It needs 9 GB of free disk."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.problems import correlated
from benchmarks.timing import show_row

GROUPS, GROUP_ROWS, COLUMNS = 20, 1_000_000, 50
MEASURE = """
import json, sys, time
import polars as pl
from downslope import LinearClassifier
from downslope.tables.streaming import frames
lazy, began = pl.scan_parquet(sys.argv[1]), time.perf_counter()
found = {}
# Linux only. getrusage would count the memory of the process that wrote the file.
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
print(json.dumps([time.perf_counter() - began, peak, found]))
"""
JOBS = {
    "read": "min(map(len, frames(lazy)))",
    "fit": "LinearClassifier().fit(lazy, 'y').run_.loss",
    "in memory": "LinearClassifier().fit(lazy.collect(), 'y').run_.loss",
}


def write(path: Path) -> None:
    r, names = np.random.default_rng(0), [f"c{column}" for column in range(COLUMNS)]
    effects = r.normal(size=COLUMNS) / 10
    with pq.ParquetWriter(
        path, pa.schema([(name, pa.float64()) for name in [*names, "y"]]), use_dictionary=False
    ) as file:
        for group in range(GROUPS):
            X = correlated(GROUP_ROWS, COLUMNS, group + 1)
            y = (X @ effects + r.logistic(size=GROUP_ROWS) > 0) * 1.0
            file.write_table(pa.table([*X.T, y], [*names, "y"]))


def measure(job: str, path: Path) -> list[float]:
    """Seconds, peak gigabytes and the result, from a process of its own."""
    command = [sys.executable, "-c", MEASURE.format(JOBS[job]), path]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def run(only: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "rows.parquet"))
        (read, *_), (seconds, peak, loss) = (
            min(measure(job, path) for _ in range(2)) for job in ("read", "fit")
        )
        show_row("logistic, 20,000,000 × 50 from Parquet", seconds, "one plain read", read, 1 / 8)
        print(f"\nThat is {seconds / read:.1f} reads, with a peak of {peak:.2f} GB of memory.")
        if only == "in memory":  # This needs 17 GB of memory.
            print(f"The loss is {abs(loss / measure(only, path)[2] - 1):.0e} from that of a fit in memory.")
