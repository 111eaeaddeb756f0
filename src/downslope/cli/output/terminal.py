"""What reaches the terminal. Results go to standard output; notes and progress go to standard error."""

import json
import math
import re
import shutil
import sys
import textwrap
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self, TextIO

from downslope.descent.progress import PATIENCE_SECONDS, Progress

if TYPE_CHECKING:
    from downslope.descent.run import Finding

WIDEST_TEXT, NARROWEST_TEXT = 110, 12
NEARBY = 24  # Characters shown after a mistake. Twice as many are shown before it.


def printable(text: str) -> str:
    """With control characters spelt out, so that no name or cell can act on the terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def say(text: str = "", stream: TextIO | None = None, indent: str = "") -> None:
    """One paragraph: wrapped on a terminal, and one line for a program."""
    stream, text = stream or sys.stdout, printable(text)
    if stream.isatty():
        width = min(WIDEST_TEXT, shutil.get_terminal_size().columns)
        text = textwrap.fill(
            text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )
    print(text, file=stream, flush=True)


def note(message: str, label: str = "Note") -> None:
    with suppress(OSError):  # The work goes on, though nobody is listening.
        say(f"{label}: {message}", sys.stderr, indent="  ")


def point_out(text: str, start: int, end: int) -> None:
    """Show `text`, or of a long one the nearby part, with a mark under `text[start:end]`."""
    from rich.cells import cell_len

    text, end = re.sub(r"\s", " ", text), min(end, start + NEARBY)
    before = "…" * (start > 2 * NEARBY) + printable(text[max(0, start - 2 * NEARBY) : start])
    marked, after = printable(text[start:end]), printable(text[end : end + NEARBY])
    marks = " " * cell_len(before) + "^" * max(1, cell_len(marked))
    with suppress(OSError):
        print(f"  {before}{marked}{after}{'…' * (len(text) > end + NEARBY)}\n  {marks}", file=sys.stderr)


def show_findings(findings: Iterable["Finding"]) -> None:
    for finding in findings:
        note(finding.message, "Warning" if finding.fault else "Note")


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]], texts: Sequence[int] = (0,)) -> None:
    """Columns are numbers, set to the right and never cut, but for those at the positions in `texts`."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at, name in enumerate(header):
        justify: Any = "left" if at in texts else "right"
        table.add_column(Text(printable(name)), justify=justify, no_wrap=at not in texts, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    widths = enumerate(_widths(header, rows))
    least = sum(min(width, NARROWEST_TEXT) if at in texts else width for at, width in widths)
    console = Console(width=max(least, _room()))
    with console.capture() as drawn:  # Rich itself would exit on a closed pipe.
        console.print(table)
    print("", *map(str.rstrip, drawn.get().splitlines()), sep="\n", flush=True)


def has_room(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    return sum(_widths(header, rows)) <= _room()


def _widths(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[int]:
    return [2 + max(map(len, column)) for column in zip(header, *rows, strict=True)]


def _room() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else 1000


def show_json(result: dict[str, Any]) -> None:
    print(json.dumps(json_safe(result), indent=2, allow_nan=False), flush=True)


def json_safe(value: Any) -> Any:
    """JSON has no NaN and no infinity; they become null."""
    if isinstance(value, dict):
        return {key: json_safe(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(json_safe, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Status(Progress):
    """The progress bar of a command. A timer opens it, since reading a file reports no progress."""

    def __init__(self, wanted: bool = True) -> None:
        super().__init__(None if wanted else False)
        self._timer = threading.Timer(PATIENCE_SECONDS, self.open)

    def __enter__(self) -> Self:
        if self.is_wanted:
            self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.is_wanted:
            self._timer.cancel()
            self._timer.join()
        super().__exit__()

    def show(self, text: str, done: float | None = None) -> None:
        super().show(printable(text), done)
