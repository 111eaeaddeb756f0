"""Column names: tidying those in a file, and finding the one that a user means."""

import unicodedata
from collections.abc import Iterable, Sequence

from downslope.descent.run import Finding
from downslope.errors import InputError, MissingColumnError, nearest
from downslope.words import listing

MOST_COLUMNS = 100_000
NO_HEADER = (
    "The first row looks like data, so the columns are named by position, from 0. "
    "If that row holds their names, give --header."
)
_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\u200e\u200f\ufeff"))


def tidy(text: str) -> str:
    """Text as it looks: single spaces, none at the ends, and one form for each accented letter."""
    return unicodedata.normalize("NFC", " ".join(text.translate(_INVISIBLE).split()))


def fold(text: str) -> str:
    """What is left of a name or a label once spacing and letter case are set aside."""
    return tidy(text).casefold()


def find_column(name: str, names: Sequence[str]) -> str:
    """The one of `names` that `name` means, forgiving letter case and stray spaces."""
    return find_columns([name], names)[0]


def find_columns(wanted: Iterable[str], names: Sequence[str]) -> list[str]:
    exact = set(names)
    by_folded: dict[str, list[str]] = {}
    found = []
    for name in wanted:
        if name not in exact and not by_folded:
            for each in names:
                by_folded.setdefault(fold(each), []).append(each)
        matches = [name] if name in exact else by_folded.get(fold(name), [])
        matches = matches or [each for each in names if _unmarked(each) == _unmarked(name)]
        if len(matches) > 1 and tidy(name) not in matches:
            raise InputError(f"{name!r} could be the columns {listing(matches)}. Give its exact name.")
        if not matches:
            hint = nearest(tidy(name), names) or f" The columns are {listing(names, 12)}."
            raise MissingColumnError(f"There is no column {name!r}.{hint}", name)
        found.append(matches[0] if len(matches) == 1 else tidy(name))
    return found


def _unmarked(name: str) -> str:
    """The # that starts a header may be part of a name, or the mark of a comment."""
    return fold(name).lstrip("# ") or name


def name_columns(header: Sequence[str]) -> tuple[list[str], list[Finding]]:
    """A distinct name for each cell of a header. A column without one is named by its position."""
    if len(header) > MOST_COLUMNS:
        raise InputError(f"The table has {len(header):,} columns; the limit is {MOST_COLUMNS:,}.")
    given = [tidy(cell) for cell in header]
    reserved = set(given)
    names: dict[str, None] = {}
    copies: dict[str, int] = {}
    renamed = []
    for position, cell in enumerate(given):
        name = stem = cell or str(position)
        while name in names or (name != cell and name in reserved):
            copies[stem] = copies.get(stem, 1) + 1
            name = f"{stem}_{copies[stem]}"
        names[name] = None
        if cell and name != cell:
            renamed.append(name)
    message = f"Some columns share a name. The later ones are called {listing(renamed)}."
    return list(names), [Finding("renamed_columns", message)] if renamed else []
