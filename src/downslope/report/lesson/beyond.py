"""The parts that go beyond a line: valleys, a race of methods, a net, and held-out rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from downslope.report.charts.loss_curve import by_epoch, epoch_axes, loss_panel
from downslope.report.charts.marks import BLUE, GREY, STYLES, Span, Window, ball, line
from downslope.report.charts.predictions import boundary_panel, curve_panel, row_dots
from downslope.report.charts.scene import Panel
from downslope.report.formatting import figure
from downslope.report.landscape.panels import contours
from downslope.report.lesson import examples
from downslope.report.trajectory import Trajectory


def valleys() -> dict[str, Any]:
    code, hills, runs, best = examples.perform(examples.valleys)
    trajectories, grid = [Trajectory.of(run) for run in runs], np.linspace(-6, 7, 200)
    window = Window(Span(grid[0], grid[-1]), Span.around(hills(grid)))
    traces = [line(grid, hills(grid))]
    for trajectory, style in zip(trajectories, STYLES, strict=False):
        w = trajectory.params[:, 0]
        traces += window.ball_with_trail(w, trajectory.losses, style, f"from {w[0]:g}")
    narration = [
        "".join(
            f"\nFrom {each.params[0, 0]:g}: w = {each.params[epoch, 0]:.2f}, loss {each.losses[epoch]:.2f}."
            for each in trajectories
        )
        for epoch in trajectories[0].epochs
    ]
    panel = Panel("curve", "A loss with several valleys", traces, window.axes("w", "loss"))
    scene = trajectories[0].scene([panel], narration)
    return {"scene": scene, "code": code, "best": best}


def race() -> dict[str, Any]:
    code, error, runs = examples.perform(examples.race)
    trajectories = {name: Trajectory.of(run) for name, run in runs.items()}
    first = next(iter(trajectories.values()))
    epochs = first.epochs
    window = Window(
        *(
            Span.around(each, 0.2)
            for each in np.vstack([trajectory.params for trajectory in trajectories.values()]).T
        )
    )
    across, up = window.across.grid(45), window.up.grid(45)
    paths, curves = contours(across, up, np.array([[error(w, b) for w in across] for b in up])), []
    paths[0]["showscale"] = False  # Four names need the room.
    for (name, trajectory), style in zip(
        trajectories.items(), (GREY, BLUE, STYLES[1], STYLES[3]), strict=True
    ):
        w, b = trajectory.params.T
        paths += window.ball_with_trail(w, b, style, name)
        curves += [by_epoch(trajectory.run.history.loss, style, name), ball(epochs, trajectory.losses, style)]
    layout = epoch_axes(
        epochs[-1], np.concatenate([trajectory.losses for trajectory in trajectories.values()])
    )
    panels = [
        Panel("contours", "Four paths", paths, window.axes("w", "b")),
        Panel("epochs", "The loss by epoch", curves, layout),
    ]
    narration = [
        f"Losses: {', '.join(f'{name} {figure(run.history.loss[epoch])}' for name, run in runs.items())}."
        for epoch in epochs
    ]
    return {"scene": first.scene(panels, narration), "code": code}


def net() -> dict[str, Any]:
    code, points, inside, logit, run = examples.perform(examples.net)
    trajectory, grid = Trajectory.of(run), np.linspace(-2.1, 2.1, 36)
    everywhere = np.column_stack([each.ravel() for each in np.meshgrid(grid, grid)])
    weights = [run.history.params[epoch] for epoch in trajectory.epochs]
    logits = np.array([logit(each, everywhere).reshape(len(grid), -1) for each in weights])
    right = [int(((logit(each, points) > 0) == inside).sum()) for each in weights]
    logits, names = np.stack([logits, np.zeros_like(logits)], axis=1), ["first feature", "second feature"]
    panels = [
        boundary_panel(points, ~inside, [grid, grid], logits, names, ["inside", "outside"]),
        loss_panel(run.history.loss, [], trajectory.epochs, run.epochs, BLUE),
    ]
    narration = [
        f"The loss is {figure(loss)}, and {hits} of the {len(points)} points are on the right side."
        for loss, hits in zip(trajectory.losses, right, strict=True)
    ]
    scene = trajectory.scene(panels, narration)
    return {"scene": scene, "code": code, "size": trajectory.params.shape[1]}


def held_out() -> dict[str, Any]:
    code, seen, unseen, curve, run, scores, keep = examples.perform(examples.held_out)
    trajectory, grid = Trajectory.of(run, keep), np.linspace(0, 6, 100)
    curves = np.array([curve(heights, grid) for heights in trajectory.params])
    x, y = np.hstack([seen, unseen])
    fit = curve_panel(x, y, grid, curves, ["x", "y"])
    rows = [
        row_dots(unseen[0], unseen[1], len(unseen[0]), STYLES[1], "held out"),
        row_dots(seen[0], seen[1], len(seen[0]), GREY, "training"),
    ]
    losses = loss_panel(run.history.loss, scores, trajectory.epochs, keep, BLUE, "held out")
    narration = [
        f"The loss is {figure(run.history.loss[epoch])} on the training rows and "
        f"{figure(scores[epoch])} on the held-out ones."
        f"{' This is the epoch to keep.' if epoch == keep else ''}"
        for epoch in trajectory.epochs
    ]
    panels = [replace(fit, traces=[*rows, fit.traces[-1]]), losses]
    scene = replace(trajectory.scene(panels, narration), rest=len(narration) - 1)
    return {
        "scene": scene,
        "code": code,
        "run": run,
        "scores": scores,
        "keep": keep,
    }
