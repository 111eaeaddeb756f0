"""Charts of the data and a model's predictions in each frame. Everything here takes plain arrays."""

from collections.abc import Sequence

import numpy as np

from downslope.report.charts.labels import told_apart, wrapped
from downslope.report.charts.marks import (
    BLUE,
    GREY,
    INK,
    STYLES,
    Span,
    Style,
    Window,
    dots,
    label,
    line,
    words_when,
)
from downslope.report.charts.scene import Panel, Trace, moving

MOST_CONFUSED = 10


def row_dots(x: object, y: object, rows: int, style: Style = GREY, name: str = "") -> Trace:
    """The more rows there are, the smaller and fainter each one."""
    size, opacity = (9, 0.9) if rows <= 40 else (6, 0.7) if rows <= 250 else (5.5, 0.55)
    return dots(x, y, style, size, name, opacity)


def curve_panel(
    x: np.ndarray,
    y: np.ndarray,
    grid: np.ndarray,
    curves: np.ndarray,
    names: Sequence[str],
    style: Style = BLUE,
) -> Panel:
    """The rows and the prediction over one feature. `curves` is (frames, len(grid))."""
    window = Window(Span(grid[0], grid[-1]), _span_with_near(y, curves[0]))
    fit = line(grid, moving(window.up.near(curves)), style.colour, 3, name="prediction")
    traces = [row_dots(x, y, len(x), name="rows"), fit]
    is_gone = ~((curves.min(axis=1) <= window.up.high) & (curves.max(axis=1) >= window.up.low))
    if is_gone.any():
        words = words_when(is_gone, "the prediction is off the chart")
        place = {"x": [window.across.middle], "y": [window.up.high - 0.05 * window.up.width]}
        traces.insert(
            0,
            place | {"mode": "text", "text": words, "textfont": {"color": style.colour}, "showlegend": False},
        )
    return Panel("fit", "The data and the fit", traces, window.axes(*map(label, names)))


def chance_panel(
    x: np.ndarray,
    target: np.ndarray,
    grid: np.ndarray,
    chances: np.ndarray,
    feature: str,
    classes: Sequence[str],
) -> Panel:
    """Each class's probability over one feature. `chances` is (frames, len(grid), classes)."""
    traces = []
    for at, (name, style) in enumerate(zip(told_apart(classes, 16), STYLES, strict=False)):
        own = x[target == at]
        traces.append(dots(own, np.full(len(own), -0.06 * (at + 1)), style, 6, opacity=0.45))
        traces.append(line(grid, moving(chances[..., at]), style.colour, 2.5, style.dash, name))
    axes = Window(Span(grid[0], grid[-1]), Span(-0.06 * (len(classes) + 1), 1.05)).axes(
        label(feature), "probability"
    )
    axes["yaxis"]["tickvals"] = [0, 0.25, 0.5, 0.75, 1]
    caption = "The rows lie underneath, a class to a line, in the order of the legend."
    return Panel("fit", "The data and the fit", traces, axes, caption)


def boundary_panel(
    rows: np.ndarray,
    target: np.ndarray,
    grids: Sequence[np.ndarray],
    logits: np.ndarray,
    features: Sequence[str],
    classes: Sequence[str],
) -> Panel:
    """Where each class is the likeliest. `logits` is (frames, classes, len(grids[1]), len(grids[0]))."""
    regions, marks = [], []
    for at, (name, style) in enumerate(zip(told_apart(classes, 16), STYLES, strict=False)):
        lead = np.nan_to_num(logits[:, at] - np.delete(logits, at, axis=1).max(axis=1), posinf=0, neginf=0)
        size = np.quantile(np.abs(lead), 0.5, axis=(1, 2), keepdims=True)
        # Whole numbers are short in the file. A class that leads nowhere, even by a tie, gets no region.
        lead = np.clip(np.ceil(lead * 200 / np.where(size > 0, size, 1)), -999, 999).astype(int)
        regions.append(
            {
                "type": "contour",
                "x": grids[0],
                "y": grids[1],
                "z": moving(lead, glides=False),
                "contours": {"type": "constraint", "operation": "<", "value": 0.5},
                "fillcolor": f"{style.colour}26",
                "line": {"color": INK, "width": 1.5},
                "showlegend": False,
            }
        )
        marks.append(row_dots(rows[target == at, 0], rows[target == at, 1], len(rows), style, name))
    axes = Window(*(Span(grid[0], grid[-1]) for grid in grids)).axes(*map(label, features))
    caption = "Each side of the dark line is tinted as the class that the model predicts there."
    return Panel("boundary", "The boundary between the classes", [*regions, *marks], axes, caption)


def actual_panel(actual: np.ndarray, predicted: np.ndarray, kept: int, target: str, style: Style) -> Panel:
    """`predicted` is (frames, rows), and `kept` the frame of the result."""
    span = _span_with_near(actual, predicted[kept])
    ends = [span.low, span.high]
    traces = [
        line(ends, ends, GREY.colour, 1.5, "dash"),
        row_dots(moving(span.near(predicted)), actual, len(actual), style),
    ]
    axes = Window(span, span).axes(f"predicted {label(target)}", f"actual {label(target)}")
    return Panel(
        "actual", "Predicted against actual", traces, axes, "A row on the dashed line is predicted exactly."
    )


def confusion_panel(actual: np.ndarray, predicted: np.ndarray, classes: Sequence[str]) -> Panel:
    """Both arrays hold positions in `classes`; `predicted` is (frames, rows)."""
    shown, caption = np.arange(len(classes)), "Counts of rows. Those on the diagonal are predicted right."
    if len(classes) > MOST_CONFUSED:
        shown = np.sort(
            np.argsort(-np.bincount(actual, minlength=len(classes)), kind="stable")[: MOST_CONFUSED - 1]
        )
        caption = f"Counts of rows, for the {len(shown)} commonest of {len(classes):,} classes. "
        caption += "The corner of “others” counts right and wrong guesses alike."
    names = told_apart([classes[at] for at in shown.tolist()], 14) + ["others"] * (len(shown) < len(classes))
    whole = [*(wrapped(classes[at]) for at in shown.tolist()), "others"][: len(names)]
    places, size = np.full(len(classes), len(shown)), len(names)
    places[shown] = np.arange(len(shown))
    cells = places[actual] * size + places[predicted]
    counts = np.array([np.bincount(frame, minlength=size * size).reshape(size, size) for frame in cells])
    trace = {
        "type": "heatmap",
        "z": moving(counts / np.maximum(1, counts.sum(axis=2, keepdims=True)), glides=False),
        "text": moving(counts.astype(str), glides=False),
        "texttemplate": "%{text}",
        "customdata": [[f"actual {own}<br>predicted {other}" for other in whole] for own in whole],
        "hovertemplate": "%{customdata}<extra></extra>",
        "textfont": {"size": 13 if size <= 5 else 10},
        "zmin": 0,
        "zmax": 1,
        "xgap": 2,
        "ygap": 2,
        "colorscale": [[0, "#f3f7fb"], [1, BLUE.colour]],
        "showscale": False,
    }
    ticks = {"tickvals": list(range(size)), "ticktext": names, "showgrid": False, "showline": False}
    axes = {
        "xaxis": Span(-0.5, size - 0.5).axis("predicted class", **ticks),
        "yaxis": Span(size - 0.5, -0.5).axis("actual class", **ticks),
    }
    return Panel("confusion", "The confusion matrix", [trace], axes, caption)


def _span_with_near(values: np.ndarray, others: np.ndarray) -> Span:
    """A span around `values`, widened to those of `others` that lie within one range of them."""
    near = Span.around(values, 1.0)
    return Span.around([*values, *others[(near.low <= others) & (others <= near.high)]])
