"""A table on its way in (`Grid`), how a column is written (`Spelling`), and the result (`Sheet`)."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import polars as pl

from downslope.descent.run import Finding
from downslope.errors import InputError
from downslope.tables.files.names import NO_HEADER, find_columns
from downslope.tables.files.storage import Storage

ROW = "row"
FILE = "file"
# A column of `Sheet.numbered`. A file's own names are trimmed, so none can clash with it.
ORIGIN = " origin"
_ROWS_IN_A_FILE = 2**40


@dataclass(frozen=True)
class Grid:
    """The cells of a table: text, or already typed where the format or a clean column allows.

    The columns of `cells` are "0", "1", ... and `ROW`, since Polars reads some names as patterns.
    """

    cells: pl.LazyFrame
    names: list[str]
    findings: list[Finding]
    headed: bool = True
    separator: str | None = None
    typed: bool = False  # The format has types, so digits that it holds as text are meant as text.
    commas: Collection[str] = ()  # The columns of floats that were written with a decimal comma.

    def keys_of(self, wanted: Sequence[str]) -> list[str]:
        """The columns of `cells` that these names mean."""
        keys = {name: str(at) for at, name in enumerate(self.names)}
        try:
            return [keys[name] for name in find_columns(wanted, self.names)]
        except InputError as error:
            guessed = any(finding.kind == "no_header" for finding in self.findings)
            raise (InputError(f"{error} {NO_HEADER}") if guessed else error) from None


@dataclass(frozen=True)
class Spelling:
    """How a column is written."""

    kind: Literal["number", "date", "boolean", "label", "empty"]
    decimal: str | None = None
    separator: str | None = None  # A file with another separator may well have another decimal mark.
    currency: str = ""
    unit: str = ""
    any_unit: bool = False  # Only the kind is known, so the cells may show a currency or unit.
    scaled: bool = False  # K, M and B stand for thousands, millions and billions.
    date_order: str | None = None
    formats: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    keep_case: bool = False
    missing: tuple[str, ...] = ()
    keep_codes: bool = False  # A value such as -999 is real, however far from the others.
    lenient: bool = False  # Any number of stray cells are read as missing.
    width: int = 0  # The number of columns in a file that has no header.

    @property
    def absent(self) -> set[str]:
        """`missing`, as cells are compared with it."""
        return {text.strip().lower() for text in self.missing}

    def to_json(self) -> dict[str, Any]:
        fields = vars(self).items()
        return {name: list(value) if isinstance(value, tuple) else value for name, value in fields if value}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in saved.items()
            if name in cls.__dataclass_fields__
        }
        return cls(**fields)


# The spellings of an earlier fit, by column, if there was one.
Earlier = dict[str, Spelling] | None


@dataclass(frozen=True)
class Sheet:
    """A table as it was read. Close it, or use it in a `with`, to delete its temporary files before exit.

    `frame` has numbers, dates, booleans and text, with null for a missing cell; for large input it is lazy.
    For svmlight it has the one column "target", and `matrix` has the rest, as a SciPy CSR array.
    `kept` has the untouched cells of `Options.kept`, row for row with `frame`, and is lazy when that is.
    `numbered` is `frame` with one more column, `ORIGIN`, that rises and tells where each row stands. Unlike
    a row index added later, it lets a lazy frame be read a stretch at a time. There, NaN is left as NaN.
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


def place(files: list[str], file: int, row: int) -> str:
    return f"row {row}" + (f" of {files[file]!r}" if len(files) > 1 else "")
