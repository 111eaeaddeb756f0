"""The lesson: gradient descent in ten minutes, with every picture made by a real run."""

import os
import warnings
import webbrowser
from pathlib import Path
from typing import Any

import numpy as np

from downslope.descent.run import DescentWarning
from downslope.report.lesson import beyond, slopes, together
from downslope.report.lesson.exercises import exercises
from downslope.report.lesson.line import courier, deliveries, own_line
from downslope.report.page import render, write_page


def write_lesson(
    path: str | os.PathLike[str], x: Any = None, y: Any = None, feature: str = "", target: str = ""
) -> None:
    """Write the lesson as one HTML file. The parts about lines use `x` and `y`, if they are given."""
    is_own = x is not None or y is not None
    line = own_line(x, y, feature or "x", target or "y") if is_own else deliveries()
    # The lesson makes runs go wrong on purpose, and prints their findings on the page.
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=DescentWarning):
        page = render(
            "lesson.html",
            line=line,
            is_own=is_own,
            nudge=slopes.nudge(line),
            step=slopes.step(line),
            rates=slopes.rates(line),
            both=together.both(line),
            scales=together.scales(line),
            stop=together.stop(line if is_own else courier()),
            valleys=beyond.valleys(),
            race=beyond.race(),
            net=beyond.net(),
            held_out=beyond.held_out(),
            exercises=exercises(line, together.good_rate(line)),
        )
    write_page(path, page)


def open_page(path: str | os.PathLike[str]) -> None:
    """Show a page in the user's browser, if there is one."""
    webbrowser.open(Path(path).resolve().as_uri())
