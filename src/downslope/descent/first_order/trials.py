"""A learning rate for a random loss, as with dropout, from short trial descents (after Bottou, 2012).

Differences of random slopes measure their noise and not the curvature. So rates on a ladder are each tried
for a few steps from the start, and the parameters' scales come from moves that are long beside that noise.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from downslope.descent.bounds import Bounds, moved, open_slope
from downslope.descent.curvature import FEW
from downslope.descent.finite_differences import inward
from downslope.descent.first_order.rates import Rate, straight_rate, units_of
from downslope.descent.first_order.rules import MOMENTUM
from downslope.descent.point import Objective, Point, Vector

TRIAL_STEPS = 30  # More steps expose a slower blow-up, and cost more.
RUNG, MOST_RUNGS = 3.0, 25
ABOUT = 0.1  # A rate does about as well as the best if it misses no more than this share of the fall.
DRAWS = 6  # Of the slope at one place, to learn its noise.

Trial = Callable[[Rate], float]  # The loss after a few steps from the start.


def tried_rate(rule: str, start: Point, objective: Objective, bounds: Bounds | None, trial: Trial) -> Rate:
    """Half a rung under the largest rate that does about as well as the best, since the walk is longer."""
    draws = [start, *(objective(start.params) for _ in range(DRAWS - 1))]
    losses = [each.loss for each in draws]
    level, blur = float(np.mean(losses)), 4 * float(np.std(losses, ddof=1))
    slopes = np.array([each.slope for each in draws])
    units = units_of(_diagonal(objective, start, slopes, bounds) if len(start.params) <= FEW else None)
    slope = open_slope(start, bounds) * units
    size, first = float(np.abs(slope).max()) or 1.0, straight_rate(start, slope) / 10
    first *= {"gd": 1.0, "momentum": 1 - MOMENTUM, "adam": size}[rule]

    def rate_at(rung: float) -> Rate:
        return Rate(first * RUNG**rung, units, units / size if rule == "adam" else units)

    return rate_at(_best_rung(lambda rung: trial(rate_at(rung)), level, blur))


def _best_rung(trial: Callable[[int], float], level: float, blur: float) -> float:
    """Down the ladder while that helps, and then up while it does no harm. The loss starts at `level`."""

    @cache
    def loss(rung: int) -> float:
        found = trial(rung)
        return found if math.isfinite(found) else math.inf

    rung = 0
    while rung > -MOST_RUNGS and loss(rung) > min(level, loss(rung - 1)) + blur:
        rung -= 1
    lowest = min(level, loss(rung))
    while rung < MOST_RUNGS and loss(rung + 1) <= lowest + max(ABOUT * (level - lowest), blur):
        rung += 1
        lowest = min(lowest, loss(rung))
    # If no rate lowers the loss, the largest harmless one means nothing.
    return rung - 0.5 if lowest < level - blur else min(rung - 1, 0)


def _diagonal(objective: Objective, start: Point, slopes: Vector, bounds: Bounds | None) -> Vector:
    """Each parameter's curvature over the shortest move that changes its slope clearly, or else 0."""
    params, mean, noise = start.params, slopes.mean(axis=0), slopes.std(axis=0)
    diagonal = np.zeros(len(params))
    for at in range(len(params)) if bounds is None else np.flatnonzero(bounds.free).tolist():
        # The move that would take a thousandth off the loss is free of the parameter's unit.
        steepness = math.hypot(mean[at], noise[at])
        nudge = 1e-3 * abs(start.loss) / steepness if steepness and start.loss else 1e-3
        for _ in range(8):
            move = inward(params, at, nudge, bounds)
            change = objective(moved(params, at, params[at] + move, bounds)).slope[at] - mean[at]
            if not math.isfinite(change):
                break
            if abs(change) > 6 * noise[at] + 1e-3 * steepness:
                diagonal[at] = abs(change / move)
                break
            nudge *= 4
    return diagonal
