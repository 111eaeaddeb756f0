"""Charts of where a model is wrong: actual against expected in bins, lift, and residuals."""

import numpy as np

from downslope.models.account.quality import Quality
from downslope.models.model import Model
from downslope.report.charts.marks import BLUE, GREY, Span, Window, dots, label, line
from downslope.report.charts.predictions import row_dots
from downslope.report.charts.scene import Panel
from downslope.report.model.effect_charts import HOVER
from downslope.report.model.pictures import MOST_DOTS
from downslope.report.model.rows import Rows
from downslope.words import count, number, percent


def bins_panels(model: Model, quality: Quality, target: str) -> list[Panel]:
    if len(quality.bins) < 2:
        return []
    panels, lift = [_calibration(model, quality, target)], quality.lift(model.loss)
    panels += [] if lift is None else [_lift(model, lift)]
    return [panel.noting(f"On {quality.how}.") for panel in panels]


def _calibration(model: Model, quality: Quality, target: str) -> Panel:
    loss, classes = model.loss, model.classes
    expected, actual, margin = (
        np.array([each[key] for each in quality.bins], float) for key in ("expected", "actual", "margin")
    )
    is_share = loss.has_classes or loss.has_corner
    least, most = (0, 1) if is_share else (0 if loss.link.multiplies else -np.inf, np.inf)
    low, high = np.clip([actual - margin, actual + margin], least, most)
    across = up = Span.around([*expected, *low, *high])
    x, right, names = expected, _diagonal(up), [f"{side} {label(target)}" for side in ("expected", "actual")]
    if loss.has_corner:
        x, across = 1 + np.arange(len(x)), Span(0.5, len(x) + 0.5)
        right |= {"x": [across.low, across.high], "y": [loss.shape] * 2}
        names = ["bin, from the lowest prediction", "share at or below the prediction"]
    elif classes is not None and len(classes) == 2:
        names = [f"{side} of {label(classes[1], 24)}" for side in ("probability", "share")]
    elif classes is not None:
        names = ["probability of the likeliest class", "share classed right"]
    texts = [
        f"{count(each['rows'], 'row')}<br>expected {number(mean)}<br>actual {number(found)}"
        for each, mean, found in zip(quality.bins, expected, actual, strict=True)
    ]
    bars = {"array": high - actual, "arrayminus": actual - low, "width": 0, "color": BLUE.colour}
    traces = [right, dots(x, actual, BLUE, 9) | HOVER | {"error_y": bars, "customdata": texts}]
    title = "Calibration" if is_share else "Actual against expected"
    caption = "Each dot is a bin of rows. The model is off where a 95% bar misses the dashed line."
    return Panel("calibration", title, traces, Window(across, up).axes(*names), caption)


def _lift(model: Model, lift: np.ndarray) -> Panel:
    span, what = (
        Span(-0.02, 1.02),
        "total" if model.classes is None else f"rows of {label(model.classes[1], 20)}",
    )
    texts = [f"the highest {percent(share)}<br>hold {percent(found)}" for share, found in lift.T]
    curve = line(lift[0], lift[1], BLUE.colour, 2.5) | HOVER | {"mode": "lines+markers", "customdata": texts}
    axes = Window(span, span).axes("rows, from the highest prediction", f"share of the {what}")
    axes = {name: axis | {"tickformat": ".0%"} for name, axis in axes.items()}
    caption = "The further above the dashed line, the better the predictions sort the rows."
    return Panel("lift", "Lift", [_diagonal(span), curve], axes, caption)


def residual_panel(model: Model, rows: Rows) -> Panel:
    """Where the spread of a target grows with its mean, a residual is divided by it (Pearson's)."""
    block = rows.at_most(MOST_DOTS)
    expected = model.loss.mean(model.raw(block))
    spread = np.sqrt(model.loss.variance(expected))
    residuals, is_plain = (block.target - expected) / spread, bool((spread == 1).all())
    window = Window(Span.around(expected), Span.around([0, *residuals]))
    zero = line([window.across.low, window.across.high], [0, 0], GREY.colour, 1.5, "dash")
    axes = window.axes(
        f"predicted {label(rows.target)}", "actual − predicted" if is_plain else "scaled residual"
    )
    caption = "A bend shows a curve that the model misses, and a funnel that the spread changes."
    panel = Panel(
        "residuals", "Residuals", [zero, row_dots(expected, residuals, len(block), BLUE)], axes, caption
    )
    return panel.noting(rows.note(block, "It shows"))


def _diagonal(span: Span) -> dict[str, object]:
    return line([span.low, span.high], [span.low, span.high], GREY.colour, 1.5, "dash")
