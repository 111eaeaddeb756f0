"""A table of finished text, which a terminal or a page only has to lay out."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Listing:
    """Its columns hold numbers, but for those at the positions in `texts`.

    The one whose header is `spare` may be left out where there is no room. `notes` stand under the table.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    texts: Sequence[int] = (0,)
    notes: Sequence[str] = ()
    spare: str | None = None
