"""Rows with too few cells. Polars pads them in silence, though a cell lost in mid-row shifts the others."""

from itertools import islice
from pathlib import Path

import polars as pl

from downslope.descent.run import Finding
from downslope.tables.files.formats import dialect
from downslope.tables.files.grid import ROW
from downslope.tables.files.structure.layout import Layout

_NAMED_ROWS = 3


def short_row_findings(
    path: Path, separator: str, layout: Layout, cells: pl.LazyFrame, lines_above: int | None
) -> list[Finding]:
    """Two quick tests spare most files a pass in Python. `lines_above` is None if lines are irregular."""
    width = max((at + 1 for at, name in enumerate(layout.header) if name), default=len(layout.names))
    padded = cells.filter(pl.col(str(width - 1)).is_null()).select(ROW)
    if width == 1 or padded.head(1).collect().is_empty():
        return []
    if lines_above is not None:
        line = pl.col("line")
        separators = line.str.replace_all('"[^"]*"', "").str.count_matches(separator, literal=True)
        lines = pl.scan_lines(path, name="line", glob=False).slice(lines_above)
        if lines.filter(separators < width - 1, line.str.strip_chars() != "").head(1).collect().is_empty():
            return []
    suspects = padded.collect().to_series()
    with path.open(encoding="utf-8-sig", newline="") as text:
        rows = islice(enumerate(dialect.split(text, separator), 1), suspects[-1])
        short = (at for at, row in rows if len(row) < width and suspects[suspects.search_sorted(at)] == at)
        found = list(islice(short, _NAMED_ROWS + 1))
    where = ", ".join(map(str, found[:_NAMED_ROWS])) + " and others" * (len(found) > _NAMED_ROWS)
    message = (
        f"Too few cells in row{'s' * (len(found) > 1)} {where}: the table has {width}. The last ones were "
        "read as missing. Check that none was lost in mid-row, which would shift the rest."
    )
    return [Finding("short_rows", message, fault=True)] if found else []
