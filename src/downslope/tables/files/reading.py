"""`read`: from a file, a folder or a pattern to a `ParsedFile`."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import polars as pl

from downslope.errors import InputError
from downslope.tables.files import stacking
from downslope.tables.files.formats import parquet
from downslope.tables.files.formats.delimited import read_delimited
from downslope.tables.files.grid import FILE, ROW, Grid
from downslope.tables.files.options import Options
from downslope.tables.files.parsed import ORIGIN, ParsedFile, origins
from downslope.tables.files.sources import Source, find_files, unpack
from downslope.tables.files.storage import Storage, Workers, most_bytes_in_memory
from downslope.tables.files.values.columns import read_columns
from downslope.tables.files.values.requests import requests_for, verbatim_columns, with_fitted_positions
from downslope.tables.files.values.sentinels import without_sentinels
from downslope.tables.files.values.spelling import Earlier, Spelling
from downslope.tables.lazy.streaming import can_seek

Share = Callable[[list[Path], int, int], Workers]  # From Parquet files, their rows and their columns.


def read(
    source: str | os.PathLike[str],
    options: Options | None = None,
    spellings: dict[str, Any] | None = None,
    share: Share | None = None,
) -> ParsedFile:
    """Read a file, a folder or a pattern of files with the same columns, or "-" for standard input.

    With the `spellings` of an earlier file, columns get the names, kinds and labels that they had there,
    and only `options.needed` are read (all those in `spellings`, if none are named).
    With `share`, Parquet files that can be read in place are left to the workers that it gives.
    """
    storage, name = Storage(), os.fspath(source)
    try:
        return _read(name, options or Options(), spellings, storage, share)
    except BaseException as error:
        storage.close()
        if not isinstance(error, OSError | pl.exceptions.PolarsError):
            raise
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"Could not read {name!r}: {reason.rstrip('.')}.") from error


def _read(
    name: str, options: Options, spellings: dict[str, Any] | None, storage: Storage, share: Share | None
) -> ParsedFile:
    sources = [unpack(file, storage) for file in find_files(name)]
    if all(each.format == "svmlight" for each in sources):
        from downslope.tables.files.formats.svmlight import read_svmlight

        return read_svmlight(sources, options, spellings, storage)
    earlier = None
    if spellings is not None:
        if any(each["kind"] == "svmlight" for each in spellings.values()):
            raise InputError("The model was fitted to a svmlight file, so it needs one here too.")
        earlier = {column: Spelling.from_json(each) for column, each in spellings.items()}
        options = replace(options, needed=options.needed or tuple(earlier))
    if share and all(each.format == "parquet" and each.is_in_place for each in sources):
        paths = [each.path.resolve() for each in sources]
        storage.large, storage.workers = True, share(paths, *parquet.shape(paths))
    else:
        size = sum(
            parquet.bytes_in_memory(each.path) if each.format == "parquet" else each.path.stat().st_size
            for each in sources
        )
        storage.large = size > (
            most_bytes_in_memory() if options.large_bytes is None else options.large_bytes
        )
    grid = with_fitted_positions(_read_all(name, sources, options, earlier, storage), options, earlier)
    parsed = _interpret(grid, [each.name for each in sources], options, earlier, storage)
    return without_sentinels(parsed, options, earlier)


def _read_all(name: str, sources: list[Source], options: Options, earlier: Earlier, storage: Storage) -> Grid:
    constants = [stacking.folder_columns(each.name, name) for each in sources]
    may_be_one_scan = storage.large and len(sources) > 1 and all(each.format == "parquet" for each in sources)
    if may_be_one_scan and (grid := parquet.read_together([each.path for each in sources], constants)):
        return grid
    grids = []
    for each, added in zip(sources, constants, strict=True):
        try:
            grids.append(stacking.with_constants(_read_one(each, options, earlier, storage), added))
        except InputError as error:
            raise (InputError(f"In {each.name!r}: {error}") if len(sources) > 1 else error) from None
    return stacking.stack(grids, [each.name for each in sources])


def _read_one(source: Source, options: Options, earlier: Earlier, storage: Storage) -> Grid:
    if source.format == "parquet":
        return parquet.read_parquet(source.path)
    if source.format == "workbook":
        from downslope.tables.files.formats.workbook import read_workbook

        return read_workbook(source.path, options)
    if source.format == "svmlight":
        raise InputError("A svmlight file cannot be read together with tables.")
    return read_delimited(source.path, options, partial(verbatim_columns, options, earlier), storage)


def _interpret(
    grid: Grid, files: list[str], options: Options, earlier: Earlier, storage: Storage
) -> ParsedFile:
    requests, findings = requests_for(grid, options, earlier)
    if not requests:
        raise InputError(f"{files[0]!r} has no columns left to read.")
    kept = {key: grid.names[int(key)] for key in grid.keys_of(options.kept)}
    cells = grid.cells.select(ROW, FILE, pl.col([*{each.key: None for each in requests} | kept]))
    cells = cells if storage.large else storage.hold(cells)
    if not (rows := cells.select(pl.len()).collect().item()):
        raise InputError(f"{files[0]!r} has column names but no rows of data.")
    typed, columns = read_columns(replace(grid, cells=cells), requests, files, options, storage)
    # Separators left at the end of each row make a column with neither a name nor cells.
    names = {
        each.key: each.name
        for each in requests
        if each.kind_is_given or each.name != each.key or columns[each.key].spelling.kind != "empty"
    }

    @cache
    def in_this_file(spelling: Spelling) -> Spelling:
        width = 0 if grid.headed else len(grid.names)
        return replace(spelling, width=width, separator=spelling.decimal and grid.separator)

    frame, numbered = _finish(typed.select(pl.col(list(names)), origins()), names, storage)
    untouched = cells.select(*kept).rename(kept) if kept else None
    return ParsedFile(
        frame,
        rows,
        [*grid.findings, *findings, *(finding for key in names for finding in columns[key].findings)],
        {name: in_this_file(columns[key].spelling).to_json() for key, name in names.items()},
        files,
        numbered,
        storage,
        kept=untouched if untouched is None or storage.large else untouched.collect(),
        dropped=[grid.names[int(key)] for key in grid.keys_of(options.dropped)],
    )


def _finish(typed: pl.LazyFrame, names: dict[str, str], storage: Storage) -> tuple[Any, Any]:
    """`ParsedFile.frame` and `.numbered`. Only columns with a NaN pay for the copy that makes it null."""
    if storage.large:
        floats = pl.col(pl.Float32, pl.Float64)
        typed = typed if storage.workers or can_seek(typed) else storage.hold(typed)
        return typed.drop(ORIGIN).with_columns(floats.fill_nan(None)).rename(names), typed.rename(names)
    held = typed.collect()
    with_nan = [each.name for each in held.get_columns() if each.dtype.is_float() and math.isnan(each.sum())]
    held = held.with_columns(pl.col(with_nan).fill_nan(None)) if with_nan else held
    held.columns = [*names.values(), ORIGIN]
    return held[:, :-1], held
