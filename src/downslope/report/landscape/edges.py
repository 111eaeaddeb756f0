"""The edges of the constraints, drawn over a chart of the loss as the zero contours of their breaches."""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np

from downslope.descent.run import ConstraintRow, Run
from downslope.report.charts.marks import RED, Span
from downslope.report.charts.scene import Panel, Trace
from downslope.report.landscape.probe import LossProbe, OutOfTime
from downslope.report.landscape.projection import Projection

SIDE, ALONG = 57, 400  # Points on a side of the plane, and along a curve.
MOST_DRAWN = 12
SHADE = "rgba(198, 47, 30, 0.13)"


def with_edges(panel: Panel, run: Run, projection: Projection) -> Panel:
    """A chart of the whole landscape, with the edges of the constraints drawn on it."""
    values = getattr(run.objective, "constraint_values", None)
    is_curve = panel.name == "curve" and len(projection.names) == 1
    if values is None or not (is_curve or panel.name in ("contours", "slice")):
        return panel
    ranked = np.argsort([row.state == "slack" for row in run.constraints], kind="stable")[:MOST_DRAWN]
    x, y = (Span(*panel.layout[axis]["range"]) for axis in ("xaxis", "yaxis"))
    xs, ys = x.grid(ALONG if is_curve else SIDE), y.grid(2 if is_curve else SIDE)
    grid = np.full((len(run.constraints), len(ys), len(xs)), np.nan)

    def fill(coordinates: np.ndarray) -> float:
        grid[:, up, along] = values(coordinates)
        return 0.0

    probe = LossProbe(fill, run.bounds)  # For its clock, its bounds, and its bearing with any error.
    with suppress(OutOfTime), warnings.catch_warnings(action="ignore"):
        for up, along in np.ndindex(len(ys), len(xs)):
            probe.loss(projection.place(np.array([xs[along]] if is_curve else [xs[along], ys[up]])))
        edges = [edge for at in ranked for edge in _edges(run.constraints[at], xs, ys, grid[at])]
        first = int(panel.traces[0].get("type") == "contour")
        traces = [*panel.traces[:first], *edges, *panel.traces[first:]]
        words = "Red lines are the constraints, and what an inequality rules out is shaded." if edges else ""
        return replace(panel, traces=traces).noting(words)
    return panel


def _edges(row: ConstraintRow, x: np.ndarray, y: np.ndarray, values: np.ndarray) -> list[Trace]:
    """A row that holds all over the chart has none."""
    sides = [values - row.high] if row.low == row.high else [values - row.high, row.low - values]
    edges: list[Trace] = []
    for breach in sides:
        size = np.abs(breach[np.isfinite(breach)]).max(initial=0.0)
        if (breach > 0).any() and size > 1e-9 * abs(row.value):
            # Plotly shades the side on which its operation is false.
            shade = "rgba(0, 0, 0, 0)" if row.low == row.high else SHADE
            edges.append(
                {"type": "contour", "x": x, "y": y, "z": breach / size, "connectgaps": False}
                | {"contours": {"type": "constraint", "operation": "<", "value": 0}, "fillcolor": shade}
                | {"line": {"color": RED.colour, "width": 2}, "hoverinfo": "skip", "showlegend": False}
            )
    return edges
