"""The parts with one parameter: a nudge, a step, and the rate. Each returns what its text needs."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from downslope.descent.run import Run
from downslope.report.figures import figure, operand
from downslope.report.landscape import height_span, landscape, look_of
from downslope.report.lesson.line import Line, rounded
from downslope.report.marks import BLUE, GREY, RED, Span, Window
from downslope.report.marks import line as stroke
from downslope.report.plane import along
from downslope.report.scene import Panel, Scene, Trace
from downslope.report.sheet import scene_of
from downslope.report.steps import sentences
from downslope.report.track import Track
from downslope.words import number

# Shares of the largest rate that settles: a crawl, a good pace and a divergence; and the slider's stops.
THREE_RATES = (1 / 31, 1 / 3.1, 1.13)
SLIDER = (1 / 31, 1 / 10.3, 1 / 3.1, 0.485, 0.645, 0.807, 0.968, 1.033, 1.13, 1.29)
EPOCHS = 20
W = np.array([0])


def nudge(line: Line) -> dict[str, Any]:
    stride = rounded((line.bottom - line.start) / 4)
    places, size = line.start + stride * np.arange(9), rounded(abs(stride) / 300)
    points = [
        replace(line, nudge=size).descend(w, line.held, fixed=["b"], learning_rate=1, epochs=0).point
        for w in places
    ]
    losses, slopes = np.array([each.loss for each in points]), np.array([each.slope[0] for each in points])
    told = []
    for loss, slope in zip(losses, slopes, strict=True):
        change = slope * size
        told.append(
            f"The loss is {figure(loss)}. Add {size:g} to w, and it {'falls' if change < 0 else 'rises'} by "
            f"{number(abs(change))}. The slope is {number(change)} ÷ {size:g} = {figure(slope)}, so w should "
            f"{'grow' if slope < 0 else 'shrink'}."
        )
    window, curve = _valley(line, Span.around(places), losses)
    traces = [curve, window.tangent(places, losses, slopes), window.ball(places, losses, BLUE)]
    panels = [line.panel(np.array([each.params for each in points])), _over_w(window, traces)]
    scene = Scene(panels, [f"w = {w:.6g}" for w in places], told, len(places) - 1)
    return {
        "scene": scene,
        "size": size,
        "loss": losses[0],
        "nudged": losses[0] + slopes[0] * size,
        "slope": slopes[0],
    }


def step(line: Line) -> dict[str, Any]:
    rate = _rate(line, THREE_RATES[1])
    track = Track.of(_roll(line, rate, 10))
    panels = [line.panel(track.params), *landscape(track, along(track, W), line.ground())]
    first = f"{figure(line.start)} − {rate:g} × {operand(track.slopes[0, 0])} = {figure(track.params[1, 0])}"
    scene = track.scene(panels, sentences(track, W))
    return {"scene": scene, "rate": rate, "first": first, "slope": track.slopes[0, 0], "run": track.run}


def rates(line: Line) -> dict[str, Any]:
    """Three balls on one curve, and a scene for each stop of the slider."""
    three = [_rate(line, share) for share in THREE_RATES]
    tracks = {
        rate: Track.of(_roll(line, rate, EPOCHS)) for rate in sorted({_rate(line, share) for share in SLIDER})
    }
    reach = 2.6 * abs(line.bottom - line.start)
    across = Span(line.bottom - reach, line.bottom + reach)
    window, curve = _valley(line, across, np.array([0.9 * line.loss(across.low, line.held)]))
    balls, lines = [curve], line.panel(tracks[three[1]].params)
    del lines.traces[-1]
    for rate, look in zip(three, (GREY, BLUE, RED), strict=True):
        track, name = tracks[rate], f"rate {rate:g}"
        w, fit = track.params[:, 0], line.panel(track.params, look).traces[-1]
        balls += window.runner(w, track.losses, look, name)
        lines.traces.append(fit | {"name": name, "line": fit["line"] | {"dash": look.dash}})
    told = [f"All three balls begin at w = {figure(line.start)}."]
    told += [
        "".join(
            f"\nRate {rate:g}: w = {figure(tracks[rate].params[epoch, 0])}, "
            f"loss {figure(tracks[rate].losses[epoch])}."
            for rate in three
        )
        for epoch in range(1, EPOCHS + 1)
    ]
    scene = tracks[three[1]].scene([lines, _over_w(window, balls)], told)
    choices = {f"{rate:g}": _one_ball(track, window, curve) for rate, track in tracks.items()}
    return {"scene": scene, "three": three, "choices": choices, "chosen": list(tracks).index(three[1])}


def _one_ball(track: Track, window: Window, curve: Trace) -> Scene:
    w, look = track.params[:, 0], look_of(track)
    traces = [curve, *window.trail(w, track.losses, look), window.ball(w, track.losses, look)]
    return replace(scene_of(track, W, [_over_w(window, traces)]), outcome=track.run)


def _rate(line: Line, share: float) -> float:
    """Two digits, or three where two would carry the rate across the limit."""
    rate = rounded(share * line.limit, 2)
    is_clear = math.copysign(1, share - 1) * (rate / line.limit - 1) > 0.02
    return rate if is_clear else rounded(share * line.limit, 3)


def _roll(line: Line, rate: float, epochs: int) -> Run:
    return line.descend(line.start, line.held, fixed=["b"], learning_rate=rate, epochs=epochs)


def _valley(line: Line, across: Span, heights: np.ndarray) -> tuple[Window, Trace]:
    grid = across.grid(81)
    losses = np.array([line.loss(w, line.held) for w in grid])
    return Window(across, height_span(losses, heights)), stroke(grid, losses)


def _over_w(window: Window, traces: list[Trace]) -> Panel:
    return Panel("curve", "The loss over w", traces, window.axes("w", "loss"))
