"""Parquet files, which are scanned in place."""

from pathlib import Path

import polars as pl

from downslope.tables.files.names import name_columns
from downslope.tables.files.sheet import ROW, Grid

# Where pandas saves the old row numbers of a frame that was filtered or shuffled.
_PANDAS_INDEX = "__index_level_0__"


def read_parquet(path: Path) -> Grid:
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    if scan.collect_schema().get(_PANDAS_INDEX) == pl.Int64:
        scan = scan.drop(_PANDAS_INDEX)
    given = scan.collect_schema().names()
    names, findings = name_columns(given)
    cells = scan.rename({name: str(at) for at, name in enumerate(given)}).with_row_index(ROW, 1)
    return Grid(cells, names, findings, typed=True)


def bytes_in_memory(path: Path) -> int:
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    row = sum(8 if dtype.is_numeric() else 16 for dtype in scan.collect_schema().dtypes())
    return max(path.stat().st_size, row * scan.select(pl.len()).collect().item())
