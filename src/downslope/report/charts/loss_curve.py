"""The learning curve: the loss by epoch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from downslope.report.charts.marks import GREY, STYLES, Span, Style, ball, line, size_axis, spans_decades
from downslope.report.charts.scene import Panel, Trace

MOST_POINTS = 1200
# Past this many epochs their axis is logarithmic, or the first ones, where most happens, would vanish.
LONG = 300


def across(epochs: Any, last: int) -> np.ndarray:
    """Where epochs lie along their axis. Unlike Plotly's log scale, this one has room for epoch 0."""
    return np.log10(np.add(epochs, 1.0)) if last > LONG else np.asarray(epochs)


def by_epoch(values: Sequence[float], style: Style, name: str = "") -> Trace:
    """A line through every epoch. Very many are thinned to the highest and lowest of each bucket."""
    every, epochs = np.array(values, float), np.arange(len(values))
    if len(every) > MOST_POINTS:
        stretches = np.array_split(epochs[MOST_POINTS // 3 :], MOST_POINTS // 3)
        extremes = [each[pick(every[each])] for each in stretches for pick in (np.argmin, np.argmax)]
        epochs = np.unique([*range(MOST_POINTS // 3), *extremes, len(every) - 1])
    trace = line(across(epochs, len(every) - 1), every[epochs], style.colour, 2, style.dash, name)
    if len(every) <= 21:
        trace |= {"mode": "lines+markers", "marker": {"size": 5, "symbol": style.symbol}}
    return trace | {"customdata": epochs, "hovertemplate": "epoch %{customdata}: %{y:.5g}<extra></extra>"}


def epoch_axes(last: int, values: np.ndarray, title: str = "loss", may_be_log: bool = True) -> dict[str, Any]:
    span = Span.around(across([0, max(last, 1)], last), 0.04)
    axis = span.axis("epoch") | ({"dtick": 1} if last <= 8 else {})
    if last > LONG:
        ticks = [0, *(10**power for power in range(1, len(str(last))))]
        axis = span.axis(
            "epoch (log scale)", tickvals=across(ticks, last), ticktext=[f"{at:,}" for at in ticks]
        )
    return {"xaxis": axis, "yaxis": size_axis(values, title, may_be_log)}


def on_axis(values: Sequence[float] | np.ndarray, axis: dict[str, Any]) -> np.ndarray:
    """A log scale has no place for zero, which is drawn at its foot."""
    return np.maximum(values, 10.0 ** axis["range"][0] if axis.get("type") == "log" else -np.inf)


def loss_panel(
    losses: Sequence[float],
    held_out: Sequence[float],
    epochs: list[int],
    kept: int,
    style: Style,
    name: str = "validation",
    floor: tuple[str, float] | None = None,
) -> Panel:
    """`epochs` are those of the frames. `held_out` is the validation loss, if there is one.

    A `floor` names the bottom and its loss. Without it, a crawl would fill the chart and look like a fall.
    """
    last = len(losses) - 1
    # A training loss that sinks towards zero must not flatten the validation loss, which matters more.
    shown = np.array([*losses, *held_out, *(floor[1:] if floor else ())])
    layout = epoch_axes(last, shown, may_be_log=spans_decades(held_out or losses))
    drawn = on_axis(losses, layout["yaxis"])
    traces, caption = [by_epoch(drawn.tolist(), style, "training" if held_out else "")], ""
    if held_out:
        traces.append(by_epoch(held_out, STYLES[1], name))
        caption = "The dashed line is measured on rows that the descent did not learn from. "
    if floor:
        level = on_axis([floor[1]] * 2, layout["yaxis"])
        traces.append(line(across([0, last], last), level, STYLES[2].colour, 1.5, "dot", floor[0]))
    if held_out or kept != last:
        at = float(across(kept, last))
        stroke = {"color": GREY.colour, "width": 1.5, "dash": "dot"}
        words = {
            "text": f"kept: epoch {kept:,}",
            "xanchor": "right" if at > across(last, last) / 2 else "left",
        }
        layout["shapes"] = [
            {"type": "line", "x0": at, "x1": at, "yref": "paper", "y0": 0, "y1": 1, "line": stroke}
        ]
        layout["annotations"] = [words | {"x": at, "yref": "paper", "y": 0.97, "showarrow": False}]
    if len(epochs) <= last:
        caption += f"The pictures step through {len(epochs) - 1:,} of the {last:,} epochs."
    traces.append(ball(across(epochs, last), drawn[epochs], style))
    return Panel("epochs", "The loss by epoch", traces, layout, caption.strip())
