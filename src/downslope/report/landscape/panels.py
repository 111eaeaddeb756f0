"""Charts of the loss around a path: a curve for one parameter, contours for two, and a slice for more."""

import math
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np

from downslope.descent.bounds import clip
from downslope.report.charts.marks import BLUE, RED, Span, Style, Window, label, line
from downslope.report.charts.scene import Panel, Trace, moving
from downslope.report.landscape.edges import with_edges
from downslope.report.landscape.landmarks import Landmarks, find_landmarks, valley_tour
from downslope.report.landscape.probe import LossProbe, OutOfTime
from downslope.report.landscape.projection import Projection, in_view, spans
from downslope.report.trajectory import Trajectory
from downslope.words import number

# The points along a curve and along a side of the contours. More are smoother, and cost their calls.
CURVE_POINTS, SIDES = 161, (8, 15, 29, 57)
LEVELS = 12
SHADES = [[0, "#ffffff"], [0.35, "#e3edf6"], [1, "#9db9d5"]]


def style_of(trajectory: Trajectory) -> Style:
    return RED if trajectory.run.stop == "diverged" else BLUE


def landscape(
    trajectory: Trajectory,
    projection: Projection,
    probe: LossProbe | None,
    missing: str = "",
    curves: bool = True,
    to_scale: bool = False,
) -> list[Panel]:
    """Without a `probe` only the path is drawn, and `missing` says why.

    `curves` adds to the contours of two parameters a curve for each. `to_scale` gives both one unit.
    """
    if probe is not None:
        with suppress(OutOfTime), warnings.catch_warnings(action="ignore"):
            calls = probe.calls_allowed(trajectory.params[np.argmin(trajectory.ranks)])
            marks = find_landmarks(trajectory, projection, probe, calls)
            shown = spans(projection, trajectory.ranks, probe, marks.places)
            if to_scale:
                half = max(span.width for span in shown) / 2
                shown = [Span(span.middle - half, span.middle + half) for span in shown]
            has_tour = projection.is_slice and len(trajectory.run.valleys) > 1
            tour = [valley_tour(trajectory.run, probe, calls // 4)] if has_tour else []
            first, *rest = _Landscape(trajectory, projection, probe, shown, marks).panels(calls, curves)
            if to_scale:
                first.layout["xaxis"] |= {"constrain": "domain"}
                first.layout["yaxis"] |= {"constrain": "domain", "scaleanchor": "x"}
            if len(marks.losses) == 1 and probe.is_own:
                first = replace(first, floor=(marks.name, float(marks.losses[0])))
            return [with_edges(panel, trajectory.run, projection) for panel in (first, *rest, *tour)]
        missing = "The loss is too slow to measure all around the path, so only the path is drawn."
    return [_bare_path(trajectory, projection, missing)] if trajectory.has_path else []


def height_span(curves: np.ndarray, balls: np.ndarray) -> Span:
    """A range of losses that holds the balls and the curves' minimum, but leaves out any pole or cliff."""
    known = np.append(curves[np.isfinite(curves)], balls[np.isfinite(balls)])
    if not known.size:
        return Span(0, 1)
    floor, usual = np.quantile(known, [0.05, 0.7])
    top = np.max(balls, where=np.isfinite(balls), initial=usual)
    low = np.min(balls, where=np.isfinite(balls), initial=max(known.min(), 2 * floor - top))
    return Span.around([low, top + 0.12 * (top - low)])


def contours(x: np.ndarray, y: np.ndarray, losses: np.ndarray) -> list[Trace]:
    """Contour lines on an `asinh` scale, so closer near the minimum. `losses` is (len(y), len(x))."""
    known = losses[np.isfinite(losses)]
    if known.size < 4 or known.min() == known.max():
        return []
    low, (near, usual, high) = known.min(), np.quantile(known - known.min(), [0.25, 0.5, 0.98])
    if near:  # A wall that rises exponentially would take every line for itself.
        usual, high = min(usual, 10 * near), min(high, 1e4 * near)
    high = high or np.ptp(known)
    unit = max(usual / 6, high * 1e-12)
    gap = np.arcsinh(high / unit) / LEVELS
    marked = np.arange(0.5, LEVELS, 2.75)
    values = low + unit * np.sinh(marked * gap)
    digits = 3 + max(0, math.ceil(math.log10(max(1.0, abs(low) / unit / 10))))
    bar = {"tickvals": marked, "ticktext": [_tick(each, min(digits, 12)) for each in values]}
    trace = {
        "type": "contour",
        "x": x,
        "y": y,
        "z": np.minimum(np.arcsinh((losses - low) / unit) / gap, 2 * LEVELS),
        "contours": {"start": 0.5, "end": LEVELS, "size": 1},
        "connectgaps": False,
        "colorscale": SHADES,
        "line": {"color": "#7f9bb8", "width": 0.7},
        "colorbar": bar | {"title": {"text": "loss"}, "thickness": 9, "outlinewidth": 0, "xpad": 4},
    }
    return [trace]


def _tick(loss: float, digits: int) -> str:
    return number(loss, digits) if abs(loss) < 1e6 else f"{loss:.{digits - 1}g}"


@dataclass(frozen=True)
class _Landscape:
    """The loss, measured over the `spans` of a projection."""

    trajectory: Trajectory
    projection: Projection
    probe: LossProbe
    spans: list[Span]
    marks: Landmarks

    def panels(self, calls: int, curves: bool) -> list[Panel]:
        if len(self.spans) == 1:
            return [self.curve(0, calls // 2)]
        if self.projection.is_slice or not curves:
            return [self.from_above()]
        each = [self.curve(axis, calls // 4) for axis in (0, 1)]
        return [self.from_above(), *each]

    def loss(self, coordinates: np.ndarray) -> float:
        return self.probe.loss(self.projection.place(coordinates))

    def from_above(self) -> Panel:
        projection, window, style = self.projection, Window(*self.spans), style_of(self.trajectory)
        losses = self._finest_grid()
        x, y = (span.grid(len(losses)) for span in self.spans)
        traces = [
            *contours(x, y, losses),
            *self.marks.stars(*self.marks.places.T),
            *window.trail(projection.path[:, 0], projection.path[:, 1], style),
            window.ball(projection.path[:, 0], projection.path[:, 1], style),
        ]
        title, caption = "The loss from above", "Each line joins places of equal loss. Paler is lower."
        if projection.is_slice:
            title = "A slice of the loss"
            caption = "The real loss on one flat slice through all the parameters. Paler is lower. " + (
                "The ball is the path's shadow on the slice."
                if self.trajectory.has_path
                else "The run was too large to keep its path, so the ball marks the result."
            )
        corners = projection.origin + np.array([*product(x[[0, -1]], y[[0, -1]])]) @ projection.directions
        if (clip(corners, projection.bounds) != corners).any():
            caption += " Where the slice leaves the bounds, it shows the nearest place within them."
        if np.isnan(losses).any():
            caption += " Blank parts have no finite loss."
        axes = window.axes(*(name if projection.is_slice else label(name) for name in projection.names))
        name = "slice" if projection.is_slice else "contours"
        return Panel(name, title, traces, axes, caption).noting(self.probe.note)

    def _finest_grid(self) -> np.ndarray:
        """Halve the grid's cells for as long as there is time. Each grid holds the last one's points."""
        before, losses = self.probe.spent, self._grid(SIDES[0], None)
        with suppress(OutOfTime):
            for side in SIDES[1:]:
                if not self.probe.has_time_for(3 * (self.probe.spent - before)):
                    break
                losses = self._grid(side, losses)
        return losses

    def _grid(self, side: int, coarser: np.ndarray | None) -> np.ndarray:
        x, y = (span.grid(side) for span in self.spans)
        losses = np.empty((side, side))
        for row, column in np.ndindex(side, side):
            if coarser is None or row % 2 or column % 2:
                losses[row, column] = self.loss(np.array([x[column], y[row]]))
            else:
                losses[row, column] = coarser[row // 2, column // 2]
        return losses

    def curve(self, axis: int, calls: int) -> Panel:
        projection, span, style = self.projection, self.spans[axis], style_of(self.trajectory)
        x, seen, alone = (
            projection.path[:, axis],
            in_view(projection.path, self.trajectory.ranks),
            len(self.spans) == 1,
        )
        grid, curves = self._curves(axis, calls, seen)
        heights, slopes = self._heights_and_slopes(axis, seen)
        marked = self.marks.losses if alone else np.zeros(0)
        window = Window(span, height_span(curves, np.append(heights[seen], marked)))
        curves = window.up.near(curves)
        curve = line(grid, curves[0] if alone else moving(curves))
        curve["line"]["shape"] = "spline" if len(grid) < 40 else "linear"
        stars = self.marks.stars(self.marks.places[:, axis], self.marks.losses)
        trail = [*stars, *window.trail(x, heights, style)] if alone else []
        traces = [curve, *trail, window.tangent(x, heights, slopes), window.ball(x, heights, style)]
        if alone:
            gaps = " Where the curve is missing, the loss is not finite." if np.isnan(curves).any() else ""
            caption = f"The real loss, with the ball and its slope.{gaps} {self.probe.note}"
        else:
            caption = f"With {projection.names[1 - axis]} held where it is now."
        axes = window.axes(label(projection.names[axis]), "loss")
        return Panel("curve", f"The loss over {projection.names[axis]}", traces, axes, caption.strip())

    def _curves(self, axis: int, calls: int, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A grid, and each frame's losses along it. Frames that no eye could tell apart share a curve."""
        path = self.projection.path
        cell = np.array([span.width / 2000 for span in self.spans])
        keys = [tuple(np.delete(np.round(place / cell), axis)) for place in path]
        places = {key: place for key, place, shown in zip(keys, path, seen, strict=True) if shown}
        points = min(CURVE_POINTS if len(self.spans) == 1 else 41, max(9, calls // len(places)))
        grid = self.spans[axis].grid(points)
        if len(self.spans) == 1:  # However sharp the curve is, it must pass under the ball.
            grid = np.union1d(grid, np.vstack([path[seen], self.marks.places]))

        @cache
        def losses(key: tuple[float, ...]) -> list[float]:
            if key not in places:
                return [math.nan] * len(grid)
            return [self.loss(np.where(np.arange(len(cell)) == axis, each, places[key])) for each in grid]

        return grid, np.array([losses(key) for key in keys])

    def _heights_and_slopes(self, axis: int, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ball's loss and slope in each frame: as recorded, or measured if the probe is another loss."""
        heights, slopes = self.trajectory.losses, self.trajectory.slopes @ self.projection.directions[axis]
        nudge = 1e-4 * self.spans[axis].width * np.eye(len(self.spans))[axis]
        for frame in () if self.probe.is_own else np.flatnonzero(seen):
            place = self.projection.path[frame]
            heights[frame] = self.loss(place)
            slopes[frame] = (self.loss(place + nudge) - heights[frame]) / nudge[axis]
        return heights, slopes


def _bare_path(trajectory: Trajectory, projection: Projection, missing: str) -> Panel:
    """Only the points that the run recorded, for when the loss cannot be evaluated."""
    style, seen = style_of(trajectory), in_view(projection.path, trajectory.ranks)
    x, across = projection.path[:, 0], spans(projection, trajectory.ranks, None)[0]
    if len(projection.names) == 2 and not projection.is_slice:
        y, up, title = projection.path[:, 1], label(projection.names[1]), "The path from above"
    else:
        y, up, title = trajectory.losses, "loss", "The loss along the path"
    window = Window(across, Span.around(y[seen], 0.15))
    traces = [*window.trail(x, y, style), window.ball(x, y, style)]
    if len(projection.names) == 1:
        traces.insert(-1, window.tangent(x, y, trajectory.slopes @ projection.directions[0]))
    axes = window.axes(projection.names[0] if projection.is_slice else label(projection.names[0]), up)
    return Panel("path", title, traces, axes, missing)
