"""What a page's script is given to draw: Plotly figures, some of whose values change from frame to frame."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from downslope.descent.run import Run

Trace = dict[str, Any]
DIGITS = 5  # Of an array's spread. Fewer make a smaller file, and show as jitter on a large screen.


@dataclass(frozen=True)
class Panel:
    """One chart. `name` says what kind it is, to styles and tests. `title` and `caption` are plain text.

    `floor` is the name and the loss of a bottom that the chart marks, and that the run did not reach.
    """

    name: str
    title: str
    traces: list[Trace]
    layout: dict[str, Any]
    caption: str = ""
    floor: tuple[str, float] | None = None

    def noting(self, *notes: str) -> Self:
        """With those of `notes` that are not empty after its caption."""
        return replace(self, caption=" ".join(filter(None, (self.caption, *notes))))


@dataclass(frozen=True)
class Scene:
    """Panels that move together. Each frame has a short label and a sentence; `rest` is where playing stops.

    If there is an `outcome`, its verdict and findings are printed with the panels.
    """

    panels: list[Panel]
    labels: list[str]
    sentences: list[str]
    rest: int
    outcome: Run | None = None

    def drawing(self) -> dict[str, Any]:
        figures = [{"data": panel.traces, "layout": panel.layout} for panel in self.panels]
        return {"figures": _plain(figures), "rest": self.rest}


def moving(frames: Any, glides: bool = True) -> dict[str, Any]:
    """A value of a trace with one entry for each frame. If it `glides`, it is drawn between frames too."""
    return {"frames": frames, "glides": glides}


def growing(values: Any, counts: Sequence[int] | None = None) -> dict[str, Any]:
    """An array of which each frame shows only the first `counts[frame]`; by default, one more each frame."""
    return {"values": values, "counts": list(range(1, len(values) + 1) if counts is None else counts)}


def _plain(value: Any) -> Any:
    """Strict JSON values: what is not finite becomes None, which Plotly leaves as a gap."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, np.ndarray):
        return _rounded(value) if value.dtype.kind == "f" else value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _rounded(array: np.ndarray) -> Any:
    """Values that lie close together, such as times, keep the digits in which they differ."""
    finite = array[np.isfinite(array)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    shared = math.log10(max(1.0, max(-low, high) / (high - low))) if high > low else 17
    digits = min(17, DIGITS + math.ceil(shared))
    flat = [float(f"{each:.{digits}g}") if abs(each) < 1e308 else None for each in array.ravel().tolist()]
    return np.array(flat, object).reshape(array.shape).tolist()
