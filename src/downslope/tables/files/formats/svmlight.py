"""Svmlight files: on each line a target, then `index:value` for each feature that is not zero."""

from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from downslope.descent.run import Finding
from downslope.errors import InputError
from downslope.tables.files.grid import FILE, ROW, place
from downslope.tables.files.options import Options
from downslope.tables.files.parsed import ParsedFile, origins
from downslope.tables.files.sources import Source
from downslope.tables.files.storage import Storage
from downslope.tables.files.values.numbers import are_whole
from downslope.tables.files.values.spelling import Spelling
from downslope.words import count

TARGET = "target"
FEATURES = "features"
# A fit keeps a few dozen vectors of this length, which comes to gigabytes.
MOST_FEATURES = 2**24


def read_svmlight(
    sources: list[Source], options: Options, spellings: dict[str, Any] | None, storage: Storage
) -> ParsedFile:
    if options.dropped or options.kept or options.categories:
        raise InputError("A svmlight file has no named columns for --drop, --keep or --category.")
    if spellings is not None and spellings.get(FEATURES, {}).get("kind") != "svmlight":
        raise InputError("The model was fitted to a table with named columns, but this file is svmlight.")
    files = [source.name for source in sources]
    lines = pl.concat(_lines(source, at) for at, source in enumerate(sources)).collect()
    pair = pl.col("pairs").str.splitn(":", 2).struct
    entries = (
        lines.lazy()
        .explode("pairs")
        .drop_nulls("pairs")
        .with_columns(
            index=pair[0].cast(pl.UInt64, strict=False), value=pair[1].cast(pl.Float64, strict=False)
        )
        .collect()
    )
    _refuse(lines, pl.col(TARGET).is_null(), "label", "is not one number, as a target must be", files)
    _refuse(
        entries, pl.any_horizontal(pl.col("index", "value").is_null()), "pairs", "is not index:value", files
    )
    limit = f"is past the limit of {MOST_FEATURES:,} features"
    _refuse(entries, pl.col("index") > MOST_FEATURES, "pairs", limit, files)
    indices = entries["index"].cast(pl.Int32).to_numpy()
    first = spellings[FEATURES]["first"] if spellings else int(indices.min(initial=1))
    _refuse(entries, pl.col("index") < first, "pairs", "counts from 0, but the fit counted from 1", files)
    width = int(indices.max(initial=first)) + 1 - first
    starts = np.concatenate([[0], np.cumsum(lines["pairs"].list.len().to_numpy(), dtype=np.int64)])
    matrix = csr_array(
        (entries["value"].to_numpy(writable=True), indices - first, starts), (len(lines), width)
    )
    matrix.sum_duplicates()
    findings = []
    if spellings:
        stored, width = matrix.nnz, spellings[FEATURES]["width"]
        matrix.resize((len(lines), width))
        if matrix.nnz < stored:
            message = f"Left out {count(stored - matrix.nnz, 'value')} of features that the fit never saw."
            findings.append(Finding("unseen_features", message))
    spelled = {
        TARGET: Spelling("number").to_json(),
        FEATURES: {"kind": "svmlight", "first": first, "width": width},
    }
    whole = lines.select(are_whole(pl.col(TARGET))).item()
    numbered = lines.select(pl.col(TARGET).cast(pl.Int64 if whole else pl.Float64).fill_nan(None), origins())
    return ParsedFile(
        numbered[[TARGET]], len(lines), findings, spelled, files, numbered, storage, None, matrix
    )


def _lines(source: Source, number: int) -> pl.LazyFrame:
    text = pl.col("line").str.replace("#.*", "").str.replace(r"\sqid:\S+", "")
    words = pl.col("words")
    return (
        pl.scan_lines(source.path, name="line", glob=False)
        .with_row_index(ROW, 1)
        .select(ROW, pl.lit(number).alias(FILE), words=text.str.extract_all(r"[^ \t\r]+"))
        .filter(words.list.len() > 0)
        .select(ROW, FILE, label=words.list.first(), pairs=words.list.slice(1))
        .with_columns(pl.col("label").cast(pl.Float64, strict=False).alias(TARGET))
    )


def _refuse(frame: pl.DataFrame, wrong: pl.Expr, shown: str, reason: str, files: list[str]) -> None:
    for row in frame.filter(wrong).head(1).rows(named=True):
        raise InputError(f"{row[shown][:40]!r} in {place(files, row[FILE], row[ROW])} {reason}.")
