"""`read`: from a file, a folder or a pattern to a `Sheet`."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from downslope.errors import InputError
from downslope.tables.files import parquet
from downslope.tables.files.columns import read_columns
from downslope.tables.files.delimited import read_delimited
from downslope.tables.files.names import fold
from downslope.tables.files.options import Options
from downslope.tables.files.requests import keys_of, requests_for, verbatim_columns, with_fitted_positions
from downslope.tables.files.sheet import FILE, ORIGIN, ROW, Grid, Sheet, Spelling, origins
from downslope.tables.files.sources import Source, find_files, unpack
from downslope.tables.files.storage import Storage, most_bytes_in_memory
from downslope.tables.streaming import can_seek
from downslope.words import listing


def read(
    source: str | os.PathLike[str], options: Options | None = None, spellings: dict[str, Any] | None = None
) -> Sheet:
    """Read a file, a folder or a pattern of files with the same columns, or "-" for standard input.

    With the `spellings` of an earlier sheet, columns get the names, kinds and labels that they had there,
    and only `options.needed` are read (all those in `spellings`, if none are named).
    """
    storage = Storage()
    try:
        with _reading(os.fspath(source)):
            return _read(os.fspath(source), options or Options(), spellings, storage)
    except BaseException:
        storage.close()
        raise


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"Could not read {name!r}: {reason.rstrip('.')}.") from error


def _read(source: str, options: Options, spellings: dict[str, Any] | None, storage: Storage) -> Sheet:
    sources = [unpack(name, storage) for name in find_files(source)]
    if all(each.format == "svmlight" for each in sources):
        from downslope.tables.files.svmlight import read_svmlight

        return read_svmlight(sources, options, spellings, storage)
    if any(each["kind"] == "svmlight" for each in (spellings or {}).values()):
        raise InputError("The model was fitted to a svmlight file, so it needs one here too.")
    known = (
        None if spellings is None else {name: Spelling.from_json(each) for name, each in spellings.items()}
    )
    if known is not None and not options.needed:
        options = replace(options, needed=tuple(known))
    size = sum(
        parquet.bytes_in_memory(each.path) if each.format == "parquet" else each.path.stat().st_size
        for each in sources
    )
    storage.large = size > (most_bytes_in_memory() if options.large_bytes is None else options.large_bytes)
    files = [each.name for each in sources]
    constants = [_folder_columns(each, source) for each in sources]
    grid = None
    if storage.large and len(sources) > 1 and all(each.format == "parquet" for each in sources):
        grid = parquet.read_together([each.path for each in sources], constants)
    if grid is None:
        grids = []
        for each, added in zip(sources, constants, strict=True):
            try:
                grids.append(_with_constants(_read_grid(each, options, known, storage), added))
            except InputError as error:
                raise (InputError(f"In {each.name!r}: {error}") if len(sources) > 1 else error) from None
        grid = _stack(grids, files)
    return _interpret(with_fitted_positions(grid, options, known), files, options, known, storage)


def _read_grid(source: Source, options: Options, known: dict[str, Spelling] | None, storage: Storage) -> Grid:
    if source.format == "parquet":
        return parquet.read_parquet(source.path)
    if source.format == "workbook":
        from downslope.tables.files.workbook import read_workbook

        return read_workbook(source.path, options)
    if source.format == "svmlight":
        raise InputError("A svmlight file cannot be read together with tables.")
    return read_delimited(
        source.path, options, lambda names: verbatim_columns(names, options, known), storage
    )


def _folder_columns(file: Source, source: str) -> dict[str, Any]:
    """A partitioned table keeps some columns in the names of its folders, as in year=2024/."""
    columns: dict[str, Any] = {}
    for folder in Path(file.name).parent.parts:
        match = re.fullmatch("([^=]+)=(.*)", unquote(folder))
        if match and folder not in Path(source).parts:
            value = None if match[2] == "__HIVE_DEFAULT_PARTITION__" else match[2]
            is_whole = value and re.fullmatch(r"[1-9]\d{0,8}|0", value)
            columns.setdefault(match[1], int(match[2]) if is_whole else value)
    return columns


def _with_constants(grid: Grid, constants: dict[str, Any]) -> Grid:
    for name, value in constants.items():
        if name not in grid.names:
            cells = grid.cells.with_columns(pl.lit(value).alias(str(len(grid.names))))
            grid = replace(grid, cells=cells, names=[*grid.names, name])
    return grid


def _stack(grids: list[Grid], files: list[str]) -> Grid:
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
            keys = keys_of(first.names, grid)
            cells = cells.select(ROW, *(pl.col(key).alias(str(to)) for to, key in enumerate(keys)))
        parts.append(cells.with_columns(pl.lit(at).alias(FILE)))
    findings = [
        replace(finding, message=f"In {name!r}: {finding}") if len(files) > 1 else finding
        for grid, name in zip(grids, files, strict=True)
        for finding in grid.findings
    ]
    return replace(first, cells=pl.concat(parts, how="vertical_relaxed"), findings=findings)


def _interpret(
    grid: Grid, files: list[str], options: Options, known: dict[str, Spelling] | None, storage: Storage
) -> Sheet:
    requests, findings = requests_for(grid, options, known)
    if not requests:
        raise InputError(f"{files[0]!r} has no columns left to read.")
    kept = {key: grid.names[int(key)] for key in keys_of(options.kept, grid)}
    cells = grid.cells.select(ROW, FILE, *dict.fromkeys([*(each.key for each in requests), *kept]))
    if storage.large:
        rows = cells.select(pl.len()).collect().item()
    else:
        held = cells.collect()
        cells, rows = held.lazy(), held.height
    if not rows:
        raise InputError(f"{files[0]!r} has column names but no rows of data.")
    typed, columns = read_columns(replace(grid, cells=cells), requests, files, options, storage)
    # Separators left at the end of each row make a column with neither a name nor cells.
    names = {
        each.key: each.name
        for each in requests
        if each.known or each.name != each.key or columns[each.key].spelling.kind != "empty"
    }
    spellings = {}
    for key, name in names.items():
        spelling = replace(columns[key].spelling, width=0 if grid.headed else len(grid.names))
        spellings[name] = replace(spelling, separator=spelling.decimal and grid.separator).to_json()
        findings += columns[key].findings

    frame, numbered = _finish(typed.select(*names, origins()), names, storage)
    untouched = cells.select(*kept).rename(kept) if kept else None
    return Sheet(
        frame,
        rows,
        grid.findings + findings,
        spellings,
        files,
        numbered,
        storage,
        kept=untouched if untouched is None or storage.large else untouched.collect(),
        dropped=[grid.names[int(key)] for key in keys_of(options.dropped, grid)],
    )


def _finish(typed: pl.LazyFrame, names: dict[str, str], storage: Storage) -> tuple[Any, Any]:
    """`Sheet.frame` and `Sheet.numbered`. Turning NaN into null copies a column, so most are spared it."""
    floats = pl.col(pl.Float32, pl.Float64)
    if storage.large:
        typed = typed if can_seek(typed) else storage.hold(typed)
        return typed.drop(ORIGIN).with_columns(floats.fill_nan(None)).rename(names), typed.rename(names)
    held = typed.collect().rechunk()  # Or else each fit would join the parser's chunks anew.
    gappy = [each.name for each in held.select(floats.is_nan().any()) if each.item()]
    numbered = held.with_columns(pl.col(gappy).fill_nan(None)).rename(names)
    return numbered.drop(ORIGIN), numbered
