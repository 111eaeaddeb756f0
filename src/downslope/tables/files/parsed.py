"""The result of reading a file: a typed table, and what was noticed on the way."""

from dataclasses import dataclass, field
from typing import Any, Self

import polars as pl

from downslope.descent.run import Finding
from downslope.tables.files.grid import FILE, ROW, place
from downslope.tables.files.storage import Storage

# A column of `ParsedFile.numbered`. A file's own names are trimmed, so none can clash with it.
ORIGIN = " origin"
_ROWS_IN_A_FILE = 2**40


@dataclass(frozen=True)
class ParsedFile:
    """A table as it was read. Close it, or use it in a `with`, to delete its temporary files before exit.

    `frame` has numbers, dates, booleans and text, with null for a missing cell; for large input it is lazy.
    For svmlight it has the one column "target", and `matrix` has the rest, as a SciPy CSR array.
    `kept` has the untouched cells of `Options.kept`, row for row with `frame`, and is lazy when that is.
    `numbered` is `frame` with one more column, `ORIGIN`, which packs each row's file and number. Unlike
    a row index added later, it lets a lazy frame be read a slice at a time. There, NaN is left as NaN.
    `dropped` has the file's own names for `Options.dropped`; those that are also needed stay in `frame`.
    `spellings` is plain JSON, to give to `read` along with later files.
    """

    frame: pl.DataFrame | pl.LazyFrame
    rows: int
    findings: list[Finding]
    spellings: dict[str, dict[str, Any]]
    files: list[str]
    numbered: pl.DataFrame | pl.LazyFrame = field(repr=False)
    storage: Storage = field(repr=False)
    kept: pl.DataFrame | pl.LazyFrame | None = None
    matrix: Any = None
    dropped: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return self.frame.collect_schema().names()

    def place(self, index: int) -> str:
        """Where row `index` of the frame stands as a spreadsheet shows the file, such as "row 14"."""
        return self.place_of(self.numbered.lazy().select(ORIGIN).slice(index, 1).collect().item())

    def place_of(self, origin: int) -> str:
        return place(self.files, *divmod(origin, _ROWS_IN_A_FILE))

    def close(self) -> None:
        self.storage.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def origins() -> pl.Expr:
    return (pl.col(FILE).cast(pl.Int64) * _ROWS_IN_A_FILE + pl.col(ROW).cast(pl.Int64)).alias(ORIGIN)
