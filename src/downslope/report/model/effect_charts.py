"""An effect as a chart: levels with their counts and intervals, a curve with its band, or a heat map."""

import math
from typing import Any

import numpy as np

from downslope.models.account.coefficients import ratio_name, ratio_text
from downslope.models.model import Model
from downslope.report.charts.labels import told_apart, wrapped
from downslope.report.charts.marks import BLUE, GREY, RED, STYLES, Span, dots, label, line
from downslope.report.charts.scene import Panel, Trace
from downslope.report.model.effects import Axis, Effect
from downslope.report.model.pictures import MILLISECONDS_A_DAY
from downslope.words import number

LABEL_WIDTH, LINE_PIXELS, FRAME_PIXELS = 18, 14, 75
HOVER = {"hovertemplate": "%{customdata}<extra></extra>"}


def effect_panel(model: Model, effect: Effect) -> Panel:
    scale, axes = _Scale(model, effect), effect.axes
    traces, layout = (_pair if len(axes) > 1 else _levels if axes[0].levels else _curve)(effect, scale)
    notes = [
        f"These are the {len(axis.levels)} commonest of {axis.total:,} levels."
        for axis in axes
        if len(axis.levels) < axis.total
    ]
    if effect.missing is not None:
        notes.append(f"A missing cell gets {scale.text(effect.missing)}.")
    if len(scale.outputs) < len(effect.values) and len(axes) == 1:
        notes.append(f"These are the {len(scale.outputs)} classes that it moves most.")
    kind = "pair" if len(axes) > 1 else "levels" if axes[0].levels else "shape"
    return Panel(kind, " × ".join(axis.name for axis in axes), traces, layout, effect.caption).noting(*notes)


class _Scale:
    """How an effect on the raw prediction is written, and which of its `outputs` are drawn."""

    def __init__(self, model: Model, effect: Effect) -> None:
        self.ratio = ratio_name(model)
        self.title = self.ratio or f"change in {model.loss.link.raw_name}"
        sizes = np.ptp(effect.values.reshape(len(effect.values), -1), axis=1)
        self.outputs = np.sort(np.argsort(-sizes, kind="stable")[: len(STYLES)]).tolist()
        self.classes = [""]
        if model.classes is not None and len(sizes) > 1:
            self.classes = told_apart([str(model.classes[at]) for at in self.outputs], 16)
        values = effect.values[self.outputs]
        near = Span.around([0, *values.flat], 1.0)  # A very wide interval runs off the chart.
        band: Any = [] if effect.band is None else effect.band.clip(near.low, near.high).flat
        self.span = Span.around([0, *values.flat, *band])

    def text(self, effect: float) -> str:
        return f"× {ratio_text(effect)}" if self.ratio else f"{'+' * int(effect > 0)}{number(effect)}"

    def texts(self, effect: Effect, output: int, places: list[str]) -> list[str]:
        """For the hover, at each of `places`."""
        texts = [
            f"{place}<br>{self.text(each)}" for place, each in zip(places, effect.values[output], strict=True)
        ]
        for at, (low, high) in enumerate([] if effect.band is None else effect.band.T):
            texts[at] += f" ({self.text(low)} to {self.text(high)})" if low == low else ""
        return texts

    def axis(self) -> dict[str, Any]:
        return self.span.axis(self.title, zeroline=True, **self.ticks(self.span))

    def ticks(self, span: Span) -> dict[str, Any]:
        """Ratios are drawn by their logs, with ticks at round ratios."""
        if not self.ratio:
            return {}
        low, high = np.clip([span.low, span.high], -600, 600)
        if high - low < math.log(6):
            rough = (math.exp(high) - math.exp(low)) / 6
            step = min(
                each
                for each in np.array([1, 2, 5, 10]) * 10.0 ** math.floor(math.log10(rough))
                if each >= rough
            )
            ratios = 1 + step * np.arange(-6, 7)
        else:
            decades = (high - low) / math.log(10)
            powers = 10.0 ** (np.arange(-6, 7) * math.ceil(decades / 5))
            ratios = np.outer(powers, [1, 2, 5] if decades < 2.2 else [1]).ravel()
        ratios = ratios[(math.exp(low) <= ratios) & (ratios <= math.exp(high))]
        return {"tickvals": np.log(ratios).tolist(), "ticktext": [number(each, 10) for each in ratios]}


def _levels(effect: Effect, scale: _Scale) -> tuple[list[Trace], dict[str, Any]]:
    (axis,), traces = effect.axes, []
    order = np.arange(len(axis.levels))
    if len(effect.values) == 1 and not (axis.cycle or all(map(_is_numeral, axis.levels))):
        order = np.argsort(-effect.values[0], kind="stable")
    names = told_apart([axis.levels[at] for at in order.tolist()], LABEL_WIDTH, 2)
    heights = np.array([LINE_PIXELS * (name.count("<br>") + 1) + 5 for name in names])
    middles = np.cumsum(heights) - heights / 2
    places = middles[np.argsort(order)]
    if effect.band is not None:
        ends = np.column_stack([*scale.span.near(effect.band), np.full(len(places), np.nan)])
        traces.append(line(ends.ravel(), np.repeat(places, 3), BLUE.colour, 2))
    for output, name, style in zip(scale.outputs, scale.classes, STYLES, strict=False):
        texts = scale.texts(effect, output, [f"{wrapped(each)} {name}" for each in axis.levels])
        traces.append(dots(effect.values[output], places, style, 9, name) | HOVER | {"customdata": texts})
    beside = {"xref": "paper", "x": 1, "xanchor": "left", "showarrow": False, "font": {"color": GREY.colour}}
    counts = [] if axis.counts is None else [number(round(each, 1)) for each in axis.counts.tolist()]
    notes = [beside | {"y": place, "text": text} for place, text in zip(places, counts, strict=False)]
    notes += [beside | {"yref": "paper", "y": 1, "yanchor": "bottom", "text": axis.counted}] * bool(counts)
    return traces, {
        "xaxis": scale.axis(),
        "yaxis": Span(heights.sum(), 0).axis("", tickvals=middles, ticktext=names),
        "annotations": notes,
        "margin": {"l": 40, "r": 16 + 8 * max(map(len, [axis.counted, *counts])), "t": 26, "b": 42},
        "height": max(270, FRAME_PIXELS + int(heights.sum())),
    }


def _curve(effect: Effect, scale: _Scale) -> tuple[list[Trace], dict[str, Any]]:
    (axis,), traces = effect.axes, []
    x = _places(axis)
    if effect.band is not None:
        around = line(np.append(x, x[::-1]), np.append(effect.band[0], effect.band[1, ::-1]), BLUE.colour, 0)
        traces.append(around | {"fill": "toself", "fillcolor": f"{BLUE.colour}2e"})
    for output, name, style in zip(scale.outputs, scale.classes, STYLES, strict=False):
        texts = scale.texts(effect, output, [f"{each} {name}" for each in _texts(axis)])
        trace = line(x, effect.values[output], style.colour, 2.5, style.dash, name) | HOVER
        traces.append(trace | {"customdata": texts, "mode": "lines+markers" if len(x) <= 12 else "lines"})
    if len(axis.marks):
        marks = axis.marks * (MILLISECONDS_A_DAY if axis.is_date else 1)
        ticks = dots(marks, np.full(len(marks), scale.span.low), GREY, 14)
        ticks["marker"] |= {"symbol": "line-ns-open"}
        traces.append(ticks)
    across = _along(axis, Span.around(x, 0.03))
    return traces, {"xaxis": across, "yaxis": scale.axis()}


def _pair(effect: Effect, scale: _Scale) -> tuple[list[Trace], dict[str, Any]]:
    """Levels go up the side if they can, where their names have room."""
    across, up, values = *effect.axes, effect.values[np.ptp(effect.values, axis=(1, 2)).argmax()]
    if len(across.levels) > len(up.levels):
        across, up, values = up, across, values.T
    reach = float(np.abs(values).max()) or 1.0
    texts = [
        [f"{x}<br>{y}<br>{scale.text(each)}" for x, each in zip(_texts(across), row, strict=True)]
        for y, row in zip(_texts(up), values.T, strict=True)
    ]
    bar = {"thickness": 10, "outlinewidth": 0, "title": {"text": scale.title, "side": "right"}}
    trace = {"type": "heatmap", "x": _places(across), "y": _places(up), "z": values.T, "customdata": texts}
    trace |= {
        "zmin": -reach,
        "zmax": reach,
        "colorscale": [[0, BLUE.colour], [0.5, "white"], [1, RED.colour]],
    }
    layout = {"xaxis": _side(across, 10), "yaxis": _side(up, LABEL_WIDTH)}
    height = max(300, FRAME_PIXELS + len(up.levels) * (LINE_PIXELS + 4))
    return [trace | HOVER | {"colorbar": bar | scale.ticks(Span(-reach, reach))}], layout | {"height": height}


def _side(axis: Axis, width: int) -> dict[str, Any]:
    places = _places(axis)
    span = Span(1.5 * places[0] - places[1] / 2, 1.5 * places[-1] - places[-2] / 2)
    ticks = {"tickvals": places, "ticktext": told_apart(axis.levels, width)} if axis.levels else {}
    return _along(axis, span) | ticks | {"showgrid": False}


def _along(axis: Axis, span: Span) -> dict[str, Any]:
    if axis.is_date:
        return span.axis(label(axis.name), type="date", **({"tickformat": "%b"} if axis.cycle else {}))
    are_years = axis.values[0] >= 1800 and axis.values[-1] <= 2200
    ticks = {"tickvals": axis.values} if len(axis.values) <= 4 else {}
    return span.axis(label(axis.name), type="linear", separatethousands=not are_years, **ticks)


def _places(axis: Axis) -> np.ndarray:
    if axis.levels:
        return np.arange(len(axis.levels))
    return axis.values * (MILLISECONDS_A_DAY if axis.is_date else 1.0)


def _texts(axis: Axis) -> list[str]:
    if axis.levels:
        return list(map(wrapped, axis.levels))
    if axis.is_date:
        return [str(np.datetime64(int(each // 1), "D"))[5 * axis.cycle :] for each in axis.values]
    return list(map(number, axis.values.tolist()))


def _is_numeral(level: str) -> bool:
    return level.replace(".", "", 1).removeprefix("-").isdecimal()
