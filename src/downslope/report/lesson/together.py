"""The parts with two parameters: w and b together, their scales, and when to stop."""

from dataclasses import replace
from typing import Any

import numpy as np

from downslope.descent.run import Run
from downslope.report.epochs import across, by_epoch, epoch_axes, on_axis
from downslope.report.figures import figure, literal
from downslope.report.landscape import landscape, look_of
from downslope.report.lesson.line import Line, rounded
from downslope.report.marks import BLUE, INK, LOOKS, ball
from downslope.report.marks import line as stroke
from downslope.report.plane import along
from downslope.report.scene import Panel, Scene
from downslope.report.sheet import scene_of
from downslope.report.steps import sentences
from downslope.report.track import Track
from downslope.words import number

BOTH = np.array([0, 1])
SAFE = 0.63  # The share of the largest stable rate that is still under it when rounded to one digit.


def both(line: Line) -> dict[str, Any]:
    rate = _good_rate(line)
    track = Track.of(line.descend(learning_rate=rate, epochs=100))
    panels = [line.panel(track.params), *landscape(track, along(track, BOTH), line.ground())]
    return {"scene": scene_of(track, BOTH, panels), "rate": rate, "run": track.run}


def scales(line: Line) -> dict[str, Any]:
    raw = replace(line, x=line.raw, feature=line.raw_feature)
    standard = replace(line, x=(raw.x - raw.x.mean()) / raw.x.std(), feature=f"{raw.feature}, standardised")
    rate, small = _good_rate(line), rounded(SAFE * raw.joint_limit)
    choices = {
        f"Rate {rate:g}": _scene(raw, raw.descend(learning_rate=rate, epochs=3)),
        f"Rate {literal(small)}": _scene(raw, raw.descend(learning_rate=small, epochs=1000)),
        "Standardised, rate 0.1": _scene(standard, standard.descend(learning_rate=0.1, epochs=40)),
        "No rate given": _scene(raw, raw.descend()),
    }
    return {"choices": choices, "rate": rate, "small": small, "run": choices["No rate given"].outcome}


def stop(line: Line) -> dict[str, Any]:
    rate = rounded(SAFE * line.joint_limit)
    tolerance = 10.0 ** round(np.log10(line.y.std() / 1000))
    track = Track.of(line.descend(learning_rate=rate, tol=tolerance))
    run = track.run
    sizes = np.abs([point.slope for point in run.history.points.values()])
    layout = epoch_axes(run.epochs, np.append(sizes.max(axis=1), [tolerance / 10]), "size of the slope")
    traces = [stroke(across([0, run.epochs], run.epochs), [tolerance] * 2, INK, 1.5, "dot", "tolerance")]
    for name, column, look in zip("wb", on_axis(sizes, layout["yaxis"]).T, (BLUE, LOOKS[1]), strict=True):
        traces += [
            by_epoch(column.tolist(), look, name),
            ball(across(track.epochs, run.epochs), column[track.epochs], look),
        ]
    told = [
        f"The loss is {figure(loss)}, and the slopes are "
        f"{number(slopes[0], 3)} for w and {number(slopes[1], 3)} for b. "
        + (f"Both are smaller than {tolerance:g}: stop." if np.abs(slopes).max() < tolerance else "Go on.")
        for loss, slopes in zip(track.losses, track.slopes, strict=True)
    ]
    panels = [line.panel(track.params), Panel("slopes", "The slopes by epoch", traces, layout)]
    scene = track.scene(panels, told)
    return {"scene": scene, "line": line, "rate": rate, "tolerance": tolerance, "run": run}


def _good_rate(line: Line) -> float:
    return rounded(0.4 * line.joint_limit)


def _scene(line: Line, run: Run) -> Scene:
    track = Track.of(run)
    from_above = landscape(track, along(track, BOTH), line.ground(), curves=False)
    panels = [line.panel(track.params, look_of(track)), *from_above]
    return replace(track.scene(panels, sentences(track, BOTH)), outcome=run)
