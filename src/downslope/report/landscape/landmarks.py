"""Places off the path that a picture must show: the bottom that a slow run missed, and the other valleys."""

import math
from dataclasses import dataclass

import numpy as np

from downslope.descent.blackbox.descend import descend_black_box
from downslope.descent.blackbox.nudging import Evaluator
from downslope.descent.blackbox.objective import BlackBox
from downslope.descent.bounds import Bounds
from downslope.descent.point import Vector
from downslope.descent.run import Run
from downslope.descent.settings import Settings
from downslope.report.charts.marks import STYLES, Span, Style, Window, dots, line
from downslope.report.charts.scene import Panel, Trace
from downslope.report.landscape.probe import LossProbe
from downslope.report.landscape.projection import Projection
from downslope.report.trajectory import Trajectory

GREEN = Style(STYLES[2].colour, "star", "dot")
MOST_VALLEYS = 24
SEARCH_EPOCHS, SEARCH_CALLS = 40, 1500  # A loss that has time for fewer calls is not searched.
NEAR = 0.05  # Of the path's length. A bottom that lies nearer to the result is under the ball.


@dataclass(frozen=True)
class Landmarks:
    """`places` is (marks, 1 or 2), in a projection's coordinates, lowest first."""

    name: str
    places: np.ndarray
    losses: np.ndarray

    def stars(self, x: np.ndarray, y: np.ndarray) -> list[Trace]:
        """Several are numbered, as in the table of valleys."""
        trace = dots(x, y, GREEN, 13, self.name)
        trace |= {"meta": "landmarks", "cliponaxis": False}
        if len(x) > 1:
            trace |= {"mode": "markers+text", "text": [str(at + 1) for at in range(len(x))]}
            trace |= {"textposition": "top right", "textfont": {"color": GREEN.colour, "size": 14}}
        return [trace] if len(x) else []


def find_landmarks(trajectory: Trajectory, projection: Projection, probe: LossProbe, calls: int) -> Landmarks:
    run = trajectory.run
    if len(run.valleys) > 1 and not projection.is_slice:
        places, losses = _valleys(run)
        return Landmarks("valleys", places @ projection.directions.T, losses)
    is_short = run.stop == "budget" and run.settings.get("rate_given") and not run.history.validation_loss
    if is_short and trajectory.has_path and calls > SEARCH_CALLS:
        first, last = projection.path[[0, trajectory.result]]
        search = _search(run, projection, probe, last)
        bottom = search.point.params
        if search.converged and (np.abs(bottom - last) > NEAR * np.abs(bottom - first)).any():
            name = "lowest on the slice" if projection.is_slice else "bottom"
            return Landmarks(name, bottom[None], np.array([search.loss]))
    return Landmarks("", projection.path[:0], np.zeros(0))


def _valleys(run: Run) -> tuple[np.ndarray, np.ndarray]:
    shown = run.valleys[:MOST_VALLEYS]
    return np.array([each.flat for each in shown]), np.array([each.loss for each in shown])


def _search(run: Run, projection: Projection, probe: LossProbe, start: Vector) -> Run:
    """The default descent, within the picture's line or plane."""
    box = BlackBox(lambda place: probe.loss(projection.place(place)), Bounds(projection.low, projection.high))
    settings = Settings(epochs=SEARCH_EPOCHS, progress=False, callback=lambda _: not probe.has_time_for(1.0))
    search = descend_black_box(box, Evaluator(box)(start.copy()), run.history.layout, settings, str)[0]
    if any(finding.kind == "interrupted" for finding in search.findings):
        raise KeyboardInterrupt
    return search


def valley_tour(run: Run, probe: LossProbe, calls: int) -> Panel:
    """No one slice holds all the valleys of many parameters, but a line from each to the next does."""
    places, losses = _valleys(run)
    stops = np.arange(1.0, len(places) + 1)
    each = min(40, max(2, calls // len(places)))
    along = np.linspace(1, len(places), each * (len(places) - 1) + 1)
    shares = np.maximum(0, 1 - np.abs(along[:, None] - stops))
    heights = np.array([probe.loss(probe.inside(share @ places)) for share in shares])
    window = Window(Span.around(stops), Span.around(np.append(heights, losses), 0.12))
    axes = window.axes("valley", "loss")
    axes["xaxis"]["dtick"] = math.ceil(len(places) / 12)
    traces = [line(along, heights), *Landmarks("valleys", places, losses).stars(stops, losses)]
    caption = "The real loss on the straight way from each valley to the next lowest."
    return Panel("valleys", "From valley to valley", traces, axes, caption)
