"""What the user can say about a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from downslope.errors import InputError, check_choice, check_number

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Options:
    """Each field stands beside the command-line flag that messages call it by.

    Columns are named as the user typed them; see `find_column`.
    """

    sheet: str | None = None  # --sheet NAME, or its number from 1
    header: bool | None = None  # --header, --no-header
    skip_rows: int | None = None  # --skip-rows N, the rows above the table
    separator: str | None = None  # --separator CHARACTER, or one of SEPARATOR_NAMES
    encoding: str | None = None  # --encoding NAME
    decimal: str | None = None  # --decimal . or ,
    date_order: str | None = None  # --date-order dmy, mdy or ymd
    missing: tuple[str, ...] = ()  # --missing TEXT
    categories: tuple[str, ...] = ()  # --category COLUMN
    numbers: tuple[str, ...] = ()  # --number COLUMN: any cell that is no number is missing
    keep_case: bool = False  # --keep-case: labels that differ in letter case stay apart
    keep_codes: bool = False  # --keep-codes: a far-out -999 is a value, and no missing cell
    target: str | None = None  # One of `needed`, in which such a code is refused.
    dropped: tuple[str, ...] = ()  # --drop COLUMN
    kept: tuple[str, ...] = ()  # --keep COLUMN: its cells go to `ParsedFile.kept` untouched
    needed: tuple[str, ...] = ()  # Must be there. With spellings, no other column is read.
    only_needed: bool = False  # Nor is it then.
    # Given the file's names, picks the only columns to read. They are meant to hold numbers or dates.
    choose: Callable[[list[str]], Sequence[str]] | None = None
    large_bytes: int | None = None  # Larger input stays on disk. None chooses from the free memory.

    def __post_init__(self) -> None:
        check_number("--skip-rows", self.skip_rows, least=0, whole=True)
        if self.decimal is not None:
            check_choice("--decimal", self.decimal, (".", ","))
        if self.date_order is not None:
            check_choice("--date-order", self.date_order, ("dmy", "mdy", "ymd"))
        if self.separator is not None:
            separator = SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(separator.encode()) != 1 or separator in '"\r\n':
                raise InputError(f"--separator must be one character, 'tab' or 'space', not {separator!r}.")
            object.__setattr__(self, "separator", separator)
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except LookupError:
                raise InputError(
                    f"--encoding {self.encoding!r} is unknown. Usual ones are utf-8, utf-16 and cp1252."
                ) from None
