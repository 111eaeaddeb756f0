"""Parquet files, which are scanned in place."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from downslope.tables.files.grid import FILE, ROW, Grid
from downslope.tables.files.names import name_columns

# Where pandas saves the old row numbers of a frame that was filtered or shuffled.
_PANDAS_INDEX = "__index_level_0__"
_INDEX, _PATH = "downslope's row index", "downslope's file path"


def read_parquet(path: Path) -> Grid:
    return _grid(_scan(path.resolve()).with_row_index(_INDEX, 1), {ROW: pl.col(_INDEX)})


def read_together(paths: list[Path], constants: list[dict[str, Any]]) -> Grid | None:
    """Files as one scan, with `constants` as more columns for each; None if their columns differ at all."""
    schema = _scan(paths[0]).collect_schema()
    if any(_scan(path).collect_schema() != schema for path in paths):
        return None
    if any(list(each) != list(constants[0]) for each in constants):
        return None
    lengths = pl.concat(_scan(path).select(pl.len().cast(pl.Int64)) for path in paths).collect().to_series()
    paths = [path.resolve() for path in paths]
    scan = _scan(paths, include_file_paths=_PATH).with_row_index(_INDEX, 1)
    if len(set(paths)) < len(paths):
        return None

    def by_file(values: Iterable[Any]) -> pl.Expr:
        new = pl.Series(list(values), strict=False)
        return pl.col(_PATH).replace_strict([path.as_posix() for path in paths], new, return_dtype=new.dtype)

    added = {name: by_file(each[name] for each in constants) for name in constants[0] if name not in schema}
    origin = {ROW: pl.col(_INDEX) - by_file(lengths.cum_sum() - lengths), FILE: by_file(range(len(paths)))}
    return _grid(scan.with_columns(**added), origin)


def _scan(paths: Path | list[Path], **options: Any) -> pl.LazyFrame:
    return pl.scan_parquet(paths, glob=False, hive_partitioning=False, **options)


def _grid(scan: pl.LazyFrame, origin: dict[str, pl.Expr]) -> Grid:
    """The index has to come straight after the scan, or Polars reads all rows up to each slice."""
    schema = scan.collect_schema()
    others = {_INDEX, _PATH, *[_PANDAS_INDEX] * (schema.get(_PANDAS_INDEX) == pl.Int64)}
    given = {at: name for at, name in enumerate(schema) if name not in others}
    names, findings = name_columns(list(given.values()))
    columns = [pl.nth(at).alias(str(key)) for key, at in enumerate(given)]
    cells = scan.select(*(each.alias(name) for name, each in origin.items()), *columns)
    return Grid(cells, names, findings, typed=True)


def shape(paths: list[Path]) -> tuple[int, int]:
    """Rows and columns, from the files' footers."""
    rows = pl.concat(_scan(path).select(pl.len().cast(pl.Int64)) for path in paths).sum().collect().item()
    return rows, len(_scan(paths[0]).collect_schema())


def bytes_in_memory(path: Path) -> int:
    scan = _scan(path)
    row = sum(8 if dtype.is_numeric() else 16 for dtype in scan.collect_schema().dtypes())
    return max(path.stat().st_size, row * scan.select(pl.len()).collect().item())
