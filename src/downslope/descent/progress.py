"""The progress bar, on standard error. It appears only when the work is long enough to need one."""

import sys
import time
from datetime import timedelta
from typing import Any, Self

from downslope.words import number

PATIENCE_SECONDS = 1.0


class Progress:
    """`wanted=None` shows the bar on a terminal after a second, True at once, and False never.

    Reporting progress only stores it. Once the bar is open, Rich's own thread draws it from `__rich__`.
    """

    def __init__(self, wanted: bool | None, epochs: int = 0) -> None:
        if sys.stderr is None or getattr(sys.stderr, "closed", False):
            wanted = False
        self.is_wanted = sys.stderr.isatty() if wanted is None else wanted
        self._is_transient, self._epochs = wanted is None, epochs
        self._start = time.monotonic()
        self._text = ""
        self._done: float | None = None
        self._live: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._live is not None:
            self._live.stop()
            if not (self._live.console.is_terminal or self._live.console.is_jupyter):
                self._live.console.line()

    def show(self, text: str, done: float | None = None) -> None:
        """`done` is the share of the work that is finished, if that is known."""
        self._text, self._done = text, done

    def update(self, epoch: int, loss: float) -> None:
        """Show a descent's progress, and open the bar if it is due."""
        if self.is_wanted:
            self.show(epoch_text(epoch, loss), epoch / max(1, self._epochs))
            if not self._is_transient or time.monotonic() - self._start >= PATIENCE_SECONDS:
                self.open()

    def open(self) -> None:
        if self._live is None:
            from rich.console import Console
            from rich.live import Live

            console = Console(stderr=True)
            self._live = Live(self, console=console, transient=self._is_transient, redirect_stdout=False)
            self._live.start(refresh=True)

    def __rich__(self) -> Any:
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        line = Table.grid(padding=(0, 1))
        line.add_row(
            ProgressBar(1, self._done or 0, width=20, pulse=self._done is None),
            Text(self._text, no_wrap=True, overflow="ellipsis"),
            str(timedelta(seconds=int(time.monotonic() - self._start))),
        )
        return line


def epoch_text(epoch: int, loss: float) -> str:
    return f"epoch {epoch:,}, loss {number(loss, 6)}"
