"""The parts with one parameter: a nudge, a step, and the rate. Each returns what its text needs."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from downslope.descent.run import Run
from downslope.report.charts.marks import BLUE, GREY, RED, Span, Window
from downslope.report.charts.marks import line as stroke
from downslope.report.charts.scene import Panel, Scene, Trace
from downslope.report.contents import scene_of
from downslope.report.formatting import figure, operand, told_apart
from downslope.report.landscape.panels import height_span, landscape, style_of
from downslope.report.landscape.projection import onto_axes
from downslope.report.lesson.line import Line, rounded
from downslope.report.narration import sentences
from downslope.report.trajectory import Trajectory
from downslope.words import number

# Shares of the largest rate that settles: a crawl, a good pace and a divergence; and the slider's stops.
THREE_RATES = (1 / 31, 1 / 3.1, 1.13)
SLIDER = (1 / 31, 1 / 10.3, 1 / 3.1, 0.485, 0.645, 0.807, 0.968, 1.033, 1.13, 1.29)
EPOCHS, NUDGES = 20, 9
SETTLED = 0.01  # The share of the way to the bottom that may be left.
W = np.array([0])


def nudge(line: Line) -> dict[str, Any]:
    """The ball goes the way that each slope says, in strides that shorten once it has passed the bottom."""
    stride = rounded((line.bottom - line.start) / 4)
    w, size, points = line.start, rounded(abs(stride) / 300), []
    for _ in range(NUDGES):
        run = replace(line, nudge=size).descend(w, line.held, fixed=["b"], learning_rate=1, epochs=0)
        points.append(run.point)
        stride = rounded(-stride / 3) if stride * run.point.slope[0] > 0 else stride
        w += stride
    places = np.array([each.params[0] for each in points])
    losses, slopes = np.array([each.loss for each in points]), np.array([each.slope[0] for each in points])
    narration = []
    for loss, slope in zip(losses, slopes, strict=True):
        change = slope * size
        narration.append(
            f"The loss is {figure(loss)}. Add {size:g} to w, and it {'falls' if change < 0 else 'rises'} by "
            f"{number(abs(change))}. The slope is {number(change)} ÷ {size:g} = {figure(slope)}, so w should "
            f"{'grow' if slope < 0 else 'shrink'}."
        )
    window, curve = _valley(line, Span.around([line.start, 2 * line.bottom - line.start]), losses)
    traces = [curve, window.tangent(places, losses, slopes), window.ball(places, losses, BLUE)]
    panels = [line.panel(np.array([each.params for each in points])), _over_w(window, traces)]
    scene = Scene(
        panels, [f"w = {w if abs(w) > size else 0:.6g}" for w in places], narration, len(places) - 1
    )
    return {
        "scene": scene,
        "size": size,
        "losses": told_apart(losses[0], losses[0] + slopes[0] * size),
        "slope": slopes[0],
    }


def step(line: Line) -> dict[str, Any]:
    rate = _rate(line, THREE_RATES[1])
    trajectory = Trajectory.of(_roll(line, rate, 10))
    panels = [line.panel(trajectory.params), *landscape(trajectory, onto_axes(trajectory, W), line.probe())]
    slope, after = trajectory.slopes[0, 0], trajectory.params[1, 0]
    first = f"{figure(line.start)} − {rate:g} × {operand(slope)} = {figure(after)}"
    scene = trajectory.scene(panels, sentences(trajectory, W))
    return {
        "scene": scene,
        "rate": rate,
        "first": first,
        "slope": slope,
        "run": trajectory.run,
    }


def rates(line: Line) -> dict[str, Any]:
    """Three balls on one curve, and a scene for each stop of the slider."""
    three = [_rate(line, share) for share in THREE_RATES]
    trajectories = {
        rate: Trajectory.of(_roll(line, rate, EPOCHS))
        for rate in sorted({_rate(line, share) for share in SLIDER})
    }
    reach = 2.6 * abs(line.bottom - line.start)
    across = Span(line.bottom - reach, line.bottom + reach)
    window, curve = _valley(line, across, np.array([0.9 * line.loss(across.low, line.held)]))
    balls, lines = [curve], line.panel(trajectories[three[1]].params)
    del lines.traces[-1]
    for rate, style in zip(three, (GREY, BLUE, RED), strict=True):
        trajectory, name = trajectories[rate], f"rate {rate:g}"
        w, fit = trajectory.params[:, 0], line.panel(trajectory.params, style).traces[-1]
        balls += window.ball_with_trail(w, trajectory.losses, style, name)
        lines.traces.append(fit | {"name": name, "line": fit["line"] | {"dash": style.dash}})
    narration = [f"All three balls begin at w = {figure(line.start)}."]
    narration += [
        "".join(
            f"\nRate {rate:g}: w = {figure(trajectories[rate].params[epoch, 0])}, "
            f"loss {figure(trajectories[rate].losses[epoch])}."
            for rate in three
        )
        for epoch in range(1, EPOCHS + 1)
    ]
    scene = trajectories[three[1]].scene([lines, _over_w(window, balls)], narration)
    choices = {f"{rate:g}": _one_ball(trajectory, window, curve) for rate, trajectory in trajectories.items()}
    verdicts = [_verdict(line, rate, trajectory) for rate, trajectory in trajectories.items()]
    return {
        "scene": scene,
        "three": three,
        "choices": choices,
        "verdicts": verdicts,
        "chosen": list(trajectories).index(three[1]),
    }


def _verdict(line: Line, rate: float, trajectory: Trajectory) -> tuple[str, str]:
    """How soon a rate settled, and why. On a parabola each step multiplies the way left by one factor."""
    factor = 1 - 2 * rate / line.limit
    left = np.abs((trajectory.params[:, 0] - line.bottom) / (line.start - line.bottom))
    if abs(factor) > 1:
        return "Diverges.", f"Each step jumps over the bottom and lands {-factor:.2f} times as far from it."
    if abs(factor) < SETTLED:
        why = "One step goes almost exactly the whole way to the bottom."
    elif factor > 0:
        why = f"Each step goes {1 - factor:.0%} of the way to the bottom."
    else:
        why = f"Each step jumps over the bottom, and lands {-factor:.0%} as far from it on the other side."
    if left[-1] < SETTLED:
        manner = "Zigzags, and settles" if factor < -0.1 else "Settles"
        return f"{manner} by epoch {np.argmax(left < SETTLED)}.", why
    needed = math.ceil(math.log(SETTLED) / math.log(abs(factor)))
    manner = "Crawls" if factor > 0 else "Zigzags"
    return f"{manner}: not settled by epoch {EPOCHS}.", f"{why} It needs about {needed} epochs."


def _one_ball(trajectory: Trajectory, window: Window, curve: Trace) -> Scene:
    w, style = trajectory.params[:, 0], style_of(trajectory)
    traces = [curve, *window.trail(w, trajectory.losses, style), window.ball(w, trajectory.losses, style)]
    scene = scene_of(trajectory, W, [_over_w(window, traces)])
    return replace(scene, outcome=trajectory.run) if trajectory.run.stop == "diverged" else scene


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
