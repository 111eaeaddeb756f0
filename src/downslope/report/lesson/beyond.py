"""The parts that go beyond a line: valleys, a race of methods, a net, and held-out rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from downslope.report.epochs import by_epoch, epoch_axes, loss_panel
from downslope.report.figures import figure
from downslope.report.fits import boundary_panel, curve_panel, row_dots
from downslope.report.landscape import contours
from downslope.report.lesson import examples
from downslope.report.marks import BLUE, GREY, LOOKS, Span, Window, ball, line
from downslope.report.scene import Panel
from downslope.report.track import Track


def valleys() -> dict[str, Any]:
    hills, runs, best = examples.valleys()
    tracks, grid = [Track.of(run) for run in runs], np.linspace(-6, 7, 200)
    window = Window(Span(grid[0], grid[-1]), Span.around(hills(grid)))
    traces = [line(grid, hills(grid))]
    for track, look in zip(tracks, LOOKS, strict=False):
        w = track.params[:, 0]
        traces += window.runner(w, track.losses, look, f"from {w[0]:g}")
    told = [
        "".join(
            f"\nFrom {each.params[0, 0]:g}: w = {each.params[epoch, 0]:.2f}, loss {each.losses[epoch]:.2f}."
            for each in tracks
        )
        for epoch in tracks[0].epochs
    ]
    panel = Panel("curve", "A loss with several valleys", traces, window.axes("w", "loss"))
    scene = tracks[0].scene([panel], told)
    return {"scene": scene, "code": examples.source(examples.valleys), "best": best}


def race() -> dict[str, Any]:
    error, runs = examples.race()
    tracks = {name: Track.of(run) for name, run in runs.items()}
    first = next(iter(tracks.values()))
    epochs = first.epochs
    window = Window(
        *(Span.around(each, 0.2) for each in np.vstack([track.params for track in tracks.values()]).T)
    )
    across, up = window.across.grid(45), window.up.grid(45)
    paths, curves = contours(across, up, np.array([[error(w, b) for w in across] for b in up])), []
    paths[0]["showscale"] = False  # Four names need the room.
    for (name, track), look in zip(tracks.items(), (GREY, BLUE, LOOKS[1], LOOKS[3]), strict=True):
        w, b = track.params.T
        paths += window.runner(w, b, look, name)
        curves += [by_epoch(track.run.history.loss, look, name), ball(epochs, track.losses, look)]
    layout = epoch_axes(epochs[-1], np.concatenate([track.losses for track in tracks.values()]))
    panels = [
        Panel("contours", "Four paths", paths, window.axes("w", "b")),
        Panel("epochs", "The loss by epoch", curves, layout),
    ]
    told = [
        f"Losses: {', '.join(f'{name} {figure(run.history.loss[epoch])}' for name, run in runs.items())}."
        for epoch in epochs
    ]
    return {"scene": first.scene(panels, told), "code": examples.source(examples.race)}


def net() -> dict[str, Any]:
    points, inside, logit, run = examples.net()
    track, grid = Track.of(run), np.linspace(-2.1, 2.1, 36)
    everywhere = np.column_stack([each.ravel() for each in np.meshgrid(grid, grid)])
    weights = [run.history.params[epoch] for epoch in track.epochs]
    logits = np.array([logit(each, everywhere).reshape(len(grid), -1) for each in weights])
    right = [int(((logit(each, points) > 0) == inside).sum()) for each in weights]
    logits, names = np.stack([logits, np.zeros_like(logits)], axis=1), ["first feature", "second feature"]
    panels = [
        boundary_panel(points, ~inside, [grid, grid], logits, names, ["inside", "outside"]),
        loss_panel(run.history.loss, [], track.epochs, run.epochs, BLUE),
    ]
    told = [
        f"The loss is {figure(loss)}, and {hits} of the {len(points)} points are on the right side."
        for loss, hits in zip(track.losses, right, strict=True)
    ]
    scene = track.scene(panels, told)
    return {"scene": scene, "code": examples.source(examples.net), "size": track.params.shape[1]}


def held_out() -> dict[str, Any]:
    seen, unseen, curve, run, scores, keep = examples.held_out()
    track, grid = Track.of(run, keep), np.linspace(0, 6, 100)
    curves = np.array([curve(heights, grid) for heights in track.params])
    x, y = np.hstack([seen, unseen])
    fit = curve_panel(x, y, grid, curves, ["x", "y"])
    rows = [
        row_dots(unseen[0], unseen[1], len(unseen[0]), LOOKS[1], "held out"),
        row_dots(seen[0], seen[1], len(seen[0]), GREY, "training"),
    ]
    losses = loss_panel(run.history.loss, scores, track.epochs, keep, BLUE, "held out")
    told = [
        f"The loss is {figure(run.history.loss[epoch])} on the training rows and "
        f"{figure(scores[epoch])} on the held-out ones."
        f"{' This is the epoch to keep.' if epoch == keep else ''}"
        for epoch in track.epochs
    ]
    panels = [replace(fit, traces=[*rows, fit.traces[-1]]), losses]
    scene = replace(track.scene(panels, told), rest=len(told) - 1)
    return {
        "scene": scene,
        "code": examples.source(examples.held_out),
        "run": run,
        "scores": scores,
        "keep": keep,
    }
