"""Rows that start with #: comments, a header that is written as one, and data such as #12 or #N/A."""

import re
from collections.abc import Collection

import polars as pl

from downslope.tables.files.values.labels import NO_VALUE

_ERROR = r"^#(?:N/?[AV]|[A-Z/0]+[!?])$"  # A spreadsheet's, in any language.
_NO_ROOM = "^###+$"  # What a spreadsheet shows of a number in too narrow a column.
_NUMBERED = r"^#\d+(?:\w?$|\s)"
_NUMBER_WORD = r"^# (?:of |\d)"
_PROSE = r"^#+\s"
_VALUE = r"^\W{0,3}\d"


def is_marked(row: list[str]) -> bool:
    return bool(row) and row[0].lstrip().startswith("#")


def is_comment(width: int, value_columns: Collection[int]) -> pl.Expr:
    """Tests a row, whose columns are "0", "1" and so on. The `value_columns` hold numbers or dates."""
    cells = [pl.col(str(at)).cast(pl.String).str.strip_chars().fill_null("") for at in range(min(width, 40))]
    first = cells[0]
    alone = pl.all_horizontal(width > 1, *(cell == "" for cell in cells[1:]))
    marked = first.str.starts_with("#") & ~first.str.contains(_ERROR)
    values = [cells[at] for at in value_columns if 0 < at < len(cells)]
    has_text = pl.any_horizontal(False, *(~cell.str.to_lowercase().is_in(NO_VALUE) for cell in values))
    has_values = pl.any_horizontal(False, *(cell.str.contains(_VALUE) for cell in values))
    sure = (has_text & ~has_values) | (alone & first.str.contains(r"\s|^#+$"))
    if 0 in value_columns:
        return marked & (sure | ~first.str.contains(f"{_NUMBERED}|{_NO_ROOM}"))
    is_prose = first.str.contains(_PROSE) & ~first.str.contains(_NUMBER_WORD)
    return marked & (sure | is_prose | (alone & ~first.str.contains(_NUMBERED)))


def comments_among(rows: list[list[str]], width: int, value_columns: Collection[int]) -> list[int]:
    """The positions of the comments."""
    marked = {at: (row + [""] * width)[:width] for at, row in enumerate(rows) if is_marked(row)}
    cells = pl.DataFrame(list(marked.values()), {str(at): pl.String for at in range(width)}, orient="row")
    verdicts = cells.select(is_comment(width, value_columns)).to_series()
    return [at for at, verdict in zip(marked, verdicts, strict=True) if verdict]


def as_header(row: list[str], width: int) -> list[str] | None:
    """The names in a comment, if there is one for each column. `np.savetxt` lets them have any separator."""
    cells = row[: max(at for at, cell in enumerate(row) if cell) + 1]
    if len(cells) == width > 1 and (re.match("#$|# of ", cells[0]) or any(c[:1] == "#" for c in cells[1:])):
        return cells
    cells = [cells[0].lstrip("# "), *cells[1:]]
    cells = cells if cells[0] else cells[1:]
    ways = [cells]
    if len(cells) == 1:
        ways = [re.split(gap, cells[0]) for gap in (r" *[,;|] *", r" *\t\s*", r"\s\s+", r"\s+(?![(\[])")]
    return next(([name.strip('",;') for name in way] for way in ways if len(way) == width), None)
