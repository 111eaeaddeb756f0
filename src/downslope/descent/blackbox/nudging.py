"""Central differences with a step adapted to each parameter, and the parameters' sizes that they reveal.

A good nudge has a second difference far above the loss's noise, and far below the loss (after Gill, Murray,
Saunders and Wright, 1983).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from downslope.descent.blackbox.objective import BlackBox, Nudged
from downslope.descent.bounds import moved, room
from downslope.descent.finite_differences import PROBE, three_point
from downslope.descent.point import Point, Vector


@dataclass
class Evaluator:
    """A black box as an objective: by its exact slope, or else by nudging. Each solver makes its own."""

    box: BlackBox

    def __call__(self, params: Vector) -> Point:
        if self.box.exact:
            return self.box.exact(params)
        loss = self.box.loss(params)
        if not math.isfinite(loss):
            return Point(params, loss, np.full(len(params), np.nan))
        nudged = nudge_all(self.box, params, loss)
        self.box = replace(self.box, nudged=nudged)
        return nudged.point


def nudge_all(box: BlackBox, params: Vector, loss: float) -> Nudged:
    """The slope where the loss is `loss`. The search for each nudge starts from that of `box.nudged`."""
    if last := box.nudged:
        nudges, curvatures = last.nudges.copy(), last.curvatures.copy()
    else:
        nudges = PROBE * np.where(np.abs(params) < 1e-140, 1.0, np.abs(params))  # Squares must not underflow.
        curvatures = np.zeros(len(params))
    slope = np.full(len(params), np.nan)
    for at, nudge in enumerate(nudges.tolist()):
        if found := _nudge_one(box, params, loss, at, nudge):
            slope[at], curvatures[at], nudges[at] = found
    return Nudged(Point(params, loss, slope), nudges, curvatures)


def _nudge_one(
    box: BlackBox, params: Vector, loss: float, at: int, nudge: float
) -> tuple[float, float, float] | None:
    """The slope, the curvature and the nudge that gave them."""
    scale = abs(loss)
    target = box.resolution(scale) ** (2 / 3) * scale ** (1 / 3)
    size = abs(float(params[at]))
    shortest, longest = 1e-13 * size, min(1e13 * (size + 1), max(room(params, at, box.bounds)) / 2)
    nudge, found, leap = min(max(nudge, shortest), longest), None, 100.0
    too_short, too_long = 0.0, math.inf
    for _ in range(12):
        slope, curvature = three_point(box.loss, params, loss, at, nudge, box.bounds)
        first, second = abs(slope) * nudge, abs(curvature) * nudge * nudge
        if math.isfinite(second):
            found = slope, curvature, nudge
        if not second <= 1e3 * target and (target or not math.isfinite(second)):
            too_long = nudge
            nudge *= math.sqrt(target / second) if math.isfinite(second) else 1e-2
        elif second <= 1e-2 * target and first <= 1e-2 * math.sqrt(target * scale):
            too_short = nudge
            nudge *= min(leap, math.sqrt(target * scale) / first) if first else leap
            leap *= 1 if first else 100
        else:
            break
        if not too_short < nudge < too_long:
            nudge = math.sqrt(too_short * too_long)
        nudge = min(max(nudge, shortest), longest)
        if too_long < 10 * too_short or nudge in (too_short, too_long) or not nudge > 0:
            break
    return found


def parameter_sizes(box: BlackBox, nudged: Nudged) -> Vector:
    """Each parameter's own magnitude or, if that is too small to matter, the move that changes the loss."""
    start = nudged.point
    sizes, scale = np.abs(start.params), abs(start.loss)
    pairs = [_smooth_part(box, nudged, at) for at in range(len(sizes))]
    # A constant added to the loss would inflate its scale; the fall that the slopes predict is free of it.
    fall = sum(
        slope * (slope / abs(curvature)) if curvature else scale for slope, curvature in pairs if slope
    )
    scale = min(scale, max(100 * fall, 1e-8 * scale)) if fall else scale
    for at, (slope, curvature) in enumerate(pairs):
        steepness = max(abs(slope), math.sqrt(abs(curvature) * scale / 2))
        reach = scale / steepness if steepness > 0 else 0.0
        if not reach and curvature:
            reach = abs(slope / curvature)
        if not sizes[at]:
            sizes[at] = reach if 0 < reach < math.inf else 1.0
        elif sizes[at] < 1e-3 * reach < math.inf:
            # On a plateau the reach is huge too, but such a move changes the loss wildly or not at all.
            value = start.params[at] + math.copysign(0.01 * reach, -slope)
            change = box.loss(moved(start.params, at, value, box.bounds)) - start.loss
            if 1e-5 * scale < abs(change) < 0.03 * scale:
                sizes[at] = reach
    return sizes


def _smooth_part(box: BlackBox, nudged: Nudged, at: int) -> tuple[float, float]:
    """The slope and curvature by one parameter. On a corner: the steeper slope, and no curvature."""
    point, curvature, nudge = nudged.point, float(nudged.curvatures[at]), float(nudged.nudges[at])
    slope, jump = float(point.slope[at]), abs(curvature) * nudge
    if jump > 0.01 * abs(slope) and 200 * nudge < max(room(point.params, at, box.bounds)):
        # A nudge 100 times as long sees a hundredth of a corner's curvature, and far less of a jump's.
        wider = three_point(box.loss, point.params, point.loss, at, 100 * nudge, box.bounds)[1]
        if 0.005 < wider / curvature < 0.02:
            return math.copysign(abs(slope) + jump / 2, slope), 0.0
        if abs(wider / curvature) <= 0.005:  # A jump, such as a wall of penalty, tells nothing of scale.
            return 0.0, 0.0
    return slope, curvature
