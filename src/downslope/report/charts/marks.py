"""The colours, axes and marks that all charts share."""

import html
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from downslope.report.charts.scene import Trace, growing, moving

INK, SLOPE = "#1c2733", "#b45309"
LONGEST_LABEL = 40
OVERHANG = 200  # How many chart widths away a far point is drawn. Browsers drop lines that are far longer.


@dataclass(frozen=True)
class Style:
    """Things that differ in colour also differ in shape and dash."""

    colour: str
    symbol: str
    dash: str


BLUE = Style("#0b63b6", "circle", "solid")
RED = Style("#c62f1e", "diamond", "dash")
GREY = Style("#66707c", "square", "dot")
STYLES = (
    BLUE,
    Style("#d9730d", "triangle-up", "dash"),
    Style("#00805e", "square", "dot"),
    Style("#a03fa0", "diamond", "dashdot"),
    Style("#6b4f2a", "cross", "longdash"),
    Style(INK, "x", "longdashdot"),
)


def label(text: object, longest: int = LONGEST_LABEL) -> str:
    """A user's words for Plotly, which would otherwise read tags in them."""
    words = str(text)
    if len(words) > longest:
        words = f"{words[: longest // 2]}…{words[1 - longest // 2 :]}"
    return html.escape(words, quote=False)


@dataclass(frozen=True)
class Span:
    """The range of an axis."""

    low: float
    high: float

    @classmethod
    def around(cls, values: Any, margin: float = 0.08) -> Self:
        finite = np.asarray(values, float)
        finite = finite[np.abs(finite) < 1e300]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
        size = max(-low, high)
        room = margin * (high - low) if high - low > 1e-12 * size else 0.1 * size or 1.0
        return cls(low - room, high + room)

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def middle(self) -> float:
        return self.low + self.width / 2

    def grid(self, size: int) -> np.ndarray:
        return np.linspace(self.low, self.high, size)

    def near(self, values: np.ndarray) -> np.ndarray:
        """`values`, clipped to where a browser can still draw a line to them."""
        return np.clip(values, self.low - OVERHANG * self.width, self.high + OVERHANG * self.width)

    def axis(self, title: str, **more: Any) -> dict[str, Any]:
        is_everyday = 1e-4 < max(-self.low, self.high) < 1e7
        form = "none" if is_everyday else "power"
        return {"title": {"text": title}, "range": [self.low, self.high], "exponentformat": form, **more}


def spans_decades(values: Any) -> bool:
    """Whether a log scale helps: the values are not negative, and span more than thirtyfold."""
    finite = np.asarray(values)[np.isfinite(values)]
    return bool(finite.any() and finite.min() >= 0 and finite.max() / 30 > finite[finite > 0].min())


def size_axis(values: np.ndarray, title: str, may_be_log: bool = True) -> dict[str, Any]:
    finite = values[np.isfinite(values)]
    positive = finite[finite > 0]
    if not (may_be_log and spans_decades(finite)):
        return Span.around(finite).axis(title)
    powers = Span.around(np.log10(positive), 0.06)
    axis = Span(powers.low, min(powers.high, 308)).axis(f"{title} (log scale)", type="log")
    is_everyday = powers.low > -5 and powers.high < 6
    return axis | {"dtick": math.ceil(powers.width / 7), "exponentformat": "none" if is_everyday else "power"}


def line(x: Any, y: Any, colour: str = INK, width: float = 2, dash: str = "solid", name: str = "") -> Trace:
    style = {"color": colour, "width": width, "dash": dash, "simplify": False}
    return {"x": x, "y": y, "mode": "lines", "line": style, "name": name, "showlegend": bool(name)}


def dots(x: Any, y: Any, style: Style, size: float = 7, name: str = "", opacity: float = 1.0) -> Trace:
    marker = {"color": style.colour, "symbol": style.symbol, "size": size, "opacity": opacity}
    return {"x": x, "y": y, "mode": "markers", "marker": marker, "name": name, "showlegend": bool(name)}


def ball(x: Any, y: Any, style: Style, name: str = "") -> Trace:
    """The marker of the current point, with a position for each frame."""
    trace = dots(moving(np.asarray(x)[:, None]), moving(np.asarray(y)[:, None]), style, 15, name)
    trace["marker"]["line"] = {"color": "white", "width": 2}
    return trace | {"meta": "ball", "cliponaxis": False}


def words_when(is_shown: np.ndarray, words: str) -> dict[str, Any]:
    """A mark's text in each frame. Plotly removes an empty one, and fails to put it back at the next draw."""
    return moving([[words if each else "\N{NO-BREAK SPACE}"] for each in is_shown], glides=False)


@dataclass(frozen=True)
class Window:
    """The part of the plane that a chart shows. A ball outside it is drawn at the edge, with a label."""

    across: Span
    up: Span

    def axes(self, across: str, up: str) -> dict[str, Any]:
        return {"xaxis": self.across.axis(across), "yaxis": self.up.axis(up)}

    def ball(self, x: np.ndarray, y: np.ndarray, style: Style, name: str = "") -> Trace:
        away = self._distance(x, y) > 1 + 1e-9
        x, y = np.where(away, self._within(x, y, 0.94), (x, y))
        trace = ball(x, y, style, name)
        if away.any():
            rows, sides = np.where(y > self.up.middle, "bottom", "top"), x > self.across.middle
            places = [f"{row} {'left' if side else 'right'}" for row, side in zip(rows, sides, strict=True)]
            trace["marker"]["opacity"] = moving(np.where(away, 0.45, 1.0), glides=False)
            trace |= {
                "mode": "markers+text",
                "text": words_when(away, "off the chart"),
                "textposition": moving(places, glides=False),
                "textfont": {"color": style.colour},
            }
        return trace

    def trail(self, x: np.ndarray, y: np.ndarray, style: Style) -> list[Trace]:
        """Faint dots where the ball will land, and a line through where it has been."""
        x, y = self._within(x, y, OVERHANG)
        behind = line(growing(x), growing(y), style.colour, 1.5, style.dash)
        return [
            dots(x, y, style, 5) | {"opacity": 0.3},
            dots(behind["x"], behind["y"], style, 6) | behind | {"mode": "lines+markers"},
        ]

    def ball_with_trail(self, x: np.ndarray, y: np.ndarray, style: Style, name: str) -> list[Trace]:
        """One of several balls on a chart, with only the line through where it has been."""
        return [self.trail(x, y, style)[-1], self.ball(x, y, style, name)]

    def tangent(self, x: np.ndarray, y: np.ndarray, slope: np.ndarray) -> Trace:
        """The tangent at the ball, drawn at the same length whatever its slope."""
        half = 0.16 / np.hypot(1 / self.across.width, slope / self.up.width)
        half = np.where(self._distance(x, y) > 1 + 1e-9, np.nan, half)[:, None] * [-1, 1]
        return line(
            moving(x[:, None] + half), moving(y[:, None] + half * slope[:, None]), SLOPE, 3, name="slope"
        )

    def _distance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """From the middle, with 1 at the edge."""
        pairs = ((x, self.across), (y, self.up))
        return np.maximum(*(np.abs(values - span.middle) / (span.width / 2) for values, span in pairs))

    def _within(self, x: np.ndarray, y: np.ndarray, most: float) -> tuple[np.ndarray, np.ndarray]:
        """Far points, pulled straight towards the middle."""
        share = np.minimum(1, most / self._distance(x, y))
        x, y = (
            np.where(share < 1, span.middle + (values - span.middle) * share, values)
            for values, span in ((x, self.across), (y, self.up))
        )
        return x, y
