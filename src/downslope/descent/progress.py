"""A progress bar that appears only when the work is long enough to need one."""

import sys
import time
from typing import Any, Self

from downslope.words import number

PATIENCE_SECONDS = 1.0


class Progress:
    """`wanted=None` shows the bar on a terminal after a second, True at once, and False never."""

    def __init__(self, wanted: bool | None, epochs: int) -> None:
        if sys.stderr is None or getattr(sys.stderr, "closed", False):
            wanted = False
        if wanted is None and sys.stderr.isatty():
            self._due = time.monotonic() + PATIENCE_SECONDS
        else:
            self._due = 0.0 if wanted else float("inf")
        self._transient = wanted is None
        self._epochs = epochs
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def update(self, epoch: int, loss: float) -> None:
        if self._bar is None:
            if time.monotonic() < self._due:
                return
            self._open()
        self._bar.update(self._task, completed=epoch, description=f"epoch {epoch:,}, loss {number(loss, 6)}")

    def _open(self) -> None:
        from rich import progress
        from rich.console import Console

        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.TextColumn("{task.description}"),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=self._transient,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("", total=self._epochs)
        self._bar.start()
