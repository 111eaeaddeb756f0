"""The cells of a file as a reader found them, before their types are inferred."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from downslope.descent.run import Finding
from downslope.errors import MissingColumnError
from downslope.tables.files.names import NO_HEADER, find_columns

# The columns that say where a row stands: its number as a spreadsheet shows it, and its file's position.
ROW = "row"
FILE = "file"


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
        except MissingColumnError as error:
            guessed = any(finding.kind == "no_header" for finding in self.findings)
            raise (MissingColumnError(f"{error} {NO_HEADER}", error.column) if guessed else error) from None


def place(files: list[str], file: int, row: int) -> str:
    return f"row {row}" + (f" of {files[file]!r}" if len(files) > 1 else "")
