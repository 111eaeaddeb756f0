"""The parts with two parameters: w and b together, their scales, and when to stop."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from downslope.descent.run import Run
from downslope.report.charts.loss_curve import across, by_epoch, epoch_axes, on_axis
from downslope.report.charts.marks import BLUE, INK, STYLES, ball
from downslope.report.charts.marks import line as stroke
from downslope.report.charts.scene import Panel, Scene
from downslope.report.contents import scene_of
from downslope.report.formatting import figure, literal
from downslope.report.landscape.panels import landscape, style_of
from downslope.report.landscape.projection import onto_axes
from downslope.report.lesson.line import NEAR, Line, curvatures, rounded
from downslope.report.narration import sentences
from downslope.report.trajectory import Trajectory
from downslope.words import number

BOTH = np.array([0, 1])
SAFE = 0.63  # The share of the largest stable rate that is still under it when rounded to one digit.


def both(line: Line) -> dict[str, Any]:
    rate = good_rate(line)
    trajectory = Trajectory.of(line.descend(learning_rate=rate, epochs=line.epochs_needed(rate, 100)))
    panels = [
        line.panel(trajectory.params),
        *landscape(trajectory, onto_axes(trajectory, BOTH), line.probe()),
    ]
    first, best = trajectory.params[1, 0], line.best[0]
    turns = first * best < 0 and min(abs(first), abs(best)) * line.x.std() > 10 * NEAR * line.y.std()
    return {"scene": scene_of(trajectory, BOTH, panels), "rate": rate, "run": trajectory.run, "turns": turns}


def scales(line: Line) -> dict[str, Any]:
    raw = replace(line, x=line.raw, feature=line.raw_feature)
    standard = replace(line, x=(raw.x - raw.x.mean()) / raw.x.std(), feature=f"{raw.feature}, standardised")
    rate, small = good_rate(line), rounded(SAFE * raw.joint_limit)
    crept = raw.descend(learning_rate=small, epochs=1000)
    evened = standard.descend(learning_rate=0.1, epochs=standard.epochs_needed(0.1, 40))
    unaided, (floor, walls) = raw.descend(), curvatures(raw.x)
    choices = {
        f"Rate {rate:g}": _scene(raw, raw.descend(learning_rate=rate, epochs=3)),
        f"Rate {literal(small)}": _scene(raw, crept),
        "Standardised, rate 0.1": _scene(standard, evened, to_scale=True),
        "No rate given": _scene(raw, unaided),
    }
    return {
        "choices": choices,
        "rate": rate,
        "small": small,
        "length": rounded(math.sqrt(walls) / math.sqrt(floor), 2),
        "best_b": raw.best[1],
        "crept": crept,
        "lags": abs(crept.params["b"]) < 0.1 * abs(raw.best[1]),
        "evened": evened,
        "run": unaided,
    }


def stop(line: Line) -> dict[str, Any]:
    rate = rounded(SAFE * line.joint_limit)
    tolerance = 10.0 ** round(np.log10(line.y.std() / 1000))
    trajectory = Trajectory.of(line.descend(learning_rate=rate, tol=tolerance))
    run = trajectory.run
    sizes = np.abs([point.slope for point in run.history.points.values()])
    layout = epoch_axes(run.epochs, np.append(sizes.max(axis=1), [tolerance / 10]), "size of the slope")
    traces = [stroke(across([0, run.epochs], run.epochs), [tolerance] * 2, INK, 1.5, "dot", "tolerance")]
    for name, column, style in zip("wb", on_axis(sizes, layout["yaxis"]).T, (BLUE, STYLES[1]), strict=True):
        traces += [
            by_epoch(column.tolist(), style, name),
            ball(across(trajectory.epochs, run.epochs), column[trajectory.epochs], style),
        ]
    narration = [
        f"The loss is {figure(loss)}, and the slopes are "
        f"{number(slopes[0], 3)} for w and {number(slopes[1], 3)} for b. "
        + (f"Both are smaller than {tolerance:g}: stop." if np.abs(slopes).max() < tolerance else "Go on.")
        for loss, slopes in zip(trajectory.losses, trajectory.slopes, strict=True)
    ]
    panels = [line.panel(trajectory.params), Panel("slopes", "The slopes by epoch", traces, layout)]
    scene, move = trajectory.scene(panels, narration), rate * max(tolerance, sizes[-1].max())
    return {"scene": scene, "line": line, "rate": rate, "tolerance": tolerance, "run": run, "next": move}


def good_rate(line: Line) -> float:
    return rounded(0.4 * line.joint_limit)


def _scene(line: Line, run: Run, to_scale: bool = False) -> Scene:
    trajectory = Trajectory.of(run)
    from_above = landscape(
        trajectory, onto_axes(trajectory, BOTH), line.probe(), curves=False, to_scale=to_scale
    )
    panels = [line.panel(trajectory.params, style_of(trajectory)), *from_above]
    return replace(trajectory.scene(panels, sentences(trajectory, BOTH)), outcome=run)
