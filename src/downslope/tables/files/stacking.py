"""Several files as one table, with the columns that the names of their folders hold."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from downslope.errors import InputError
from downslope.tables.files.grid import FILE, ROW, Grid
from downslope.tables.files.names import fold
from downslope.words import listing


def folder_columns(file: str, source: str) -> dict[str, Any]:
    """The columns in folders such as year=2024/, bar those folders that `source` itself names."""
    columns: dict[str, Any] = {}
    for folder in Path(file).parent.parts:
        match = re.fullmatch("([^=]+)=(.*)", unquote(folder))
        if match and folder not in Path(source).parts:
            value = None if match[2] == "__HIVE_DEFAULT_PARTITION__" else match[2]
            is_whole = value and re.fullmatch(r"[1-9]\d{0,8}|0", value)
            columns.setdefault(match[1], int(match[2]) if is_whole else value)
    return columns


def with_constants(grid: Grid, constants: dict[str, Any]) -> Grid:
    for name, value in constants.items():
        if name not in grid.names:
            cells = grid.cells.with_columns(pl.lit(value).alias(str(len(grid.names))))
            grid = replace(grid, cells=cells, names=[*grid.names, name])
    return grid


def stack(grids: list[Grid], files: list[str]) -> Grid:
    """One grid from several, whose columns are matched by name."""
    first = grids[0]
    parts = []
    for at, grid in enumerate(grids):
        cells = grid.cells
        if grid.separator != first.separator:  # Their decimal marks may differ too.
            raise InputError(f"{files[0]!r} and {files[at]!r} have different formats or separators.")
        if grid.names != first.names:
            odd = set(map(fold, grid.names)) ^ set(map(fold, first.names))
            if odd or len(grid.names) != len(first.names):
                raise InputError(
                    f"{files[0]!r} and {files[at]!r} have different columns: only one of them has "
                    f"{listing(sorted(odd))}. Name files of one layout."
                )
            keys = grid.keys_of(first.names)
            cells = cells.select(ROW, *(pl.col(key).alias(str(to)) for to, key in enumerate(keys)))
        parts.append(cells.with_columns(pl.lit(at).alias(FILE)))
    findings = [
        replace(finding, message=f"In {name!r}: {finding}") if len(files) > 1 else finding
        for grid, name in zip(grids, files, strict=True)
        for finding in grid.findings
    ]
    return replace(first, cells=pl.concat(parts, how="vertical_relaxed"), findings=findings)
