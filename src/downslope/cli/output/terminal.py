"""What reaches the terminal. Results go to standard output; notes and progress go to standard error."""

import json
import math
import shutil
import sys
import textwrap
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self, TextIO

from downslope.cli.output.wording import as_flags

if TYPE_CHECKING:
    from downslope.descent.run import Finding

WIDEST_TEXT, NARROWEST_TEXT = 110, 12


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
        say(f"{label}: {as_flags(message)}", sys.stderr, indent="  ")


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
    if isinstance(value, list):
        return list(map(json_safe, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Status:
    """A bar that says what is going on. It appears on a terminal once the work has taken a while."""

    def __init__(self, wanted: bool = True) -> None:
        from downslope.descent.progress import PATIENCE_SECONDS

        self._wanted = wanted and sys.stderr.isatty()
        self._timer = threading.Timer(PATIENCE_SECONDS, self._open)
        self._text = ""
        self._done: float | None = None
        self._bar: Any = None

    def __enter__(self) -> Self:
        if self._wanted:
            self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._wanted:
            self._timer.cancel()
            self._timer.join()
        if self._bar is not None:
            self._bar.stop()

    def show(self, text: str, done: float | None = None) -> None:
        """`done` is the share of this stage that is finished, when that is known."""
        self._text, self._done = text, done

    def __rich__(self) -> Any:
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        line = Table.grid(padding=(0, 1))
        bar = ProgressBar(1, self._done or 0, width=20, pulse=self._done is None)
        line.add_row(bar, Text(printable(self._text), no_wrap=True, overflow="ellipsis"))
        return line

    def _open(self) -> None:
        from rich.console import Console
        from rich.live import Live

        self._bar = Live(self, console=Console(stderr=True), transient=True, redirect_stdout=False)
        self._bar.start()
