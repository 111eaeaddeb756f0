"""Reaching the constraints, whatever the loss: Newton's method from near by, and least squares from afar."""

from dataclasses import replace
from functools import partial

import numpy as np

from downslope.descent.blackbox.descend import descend_black_box
from downslope.descent.blackbox.nudging import Evaluator
from downslope.descent.blackbox.objective import BlackBox, measure_noise
from downslope.descent.bounds import Mask, clip
from downslope.descent.point import Point, Vector
from downslope.descent.run import Run
from downslope.descent.settings import Settings
from downslope.functions.constrained.constraints import Constraints
from downslope.functions.constrained.scales import Scales, measure
from downslope.functions.function import Function
from downslope.functions.multistart import scatter

HOLDS = 1e-8  # A row holds if its breach is under this share of its scale.
ROUND_OFF = 1e-12  # The last step should bring it under this.
MOST_NOISE = 1e-4  # A larger share is never put down to noise.
LONGEST_STEP = 1e-4  # Of the sizes. A longer last step would leave the place that was checked.
MOST_ENTRIES = 2_000_000  # A larger Jacobian is not formed.
OTHER_STARTS = 6
SEARCH_EPOCHS = 1_000


def descend_quietly(box: BlackBox, start: Vector, function: Function, settings: Settings) -> Run:
    """A descent within a larger run: it shows no progress, and passes Ctrl-C on."""
    evaluate, quiet = Evaluator(box), replace(settings, progress=False)
    first = evaluate(start)
    run = descend_black_box(evaluate.box, first, function.shape, quiet, function.name)[0]
    if any(finding.kind == "interrupted" for finding in run.findings):
        raise KeyboardInterrupt
    return run


def worst_breach(constraints: Constraints, params: Vector, scales: Scales) -> float:
    """As a share of the row's scale."""
    return float(np.abs(constraints.excess(constraints.values(params)) / scales.rows).max(initial=0.0))


def inside_bounds(constraints: Constraints, params: Vector) -> Mask:
    bounds = constraints.function.bounds
    return np.ones(len(params), bool) if bounds is None else (bounds.low < params) & (params < bounds.high)


def project(constraints: Constraints, params: Vector, multipliers: Vector, scales: Scales) -> Vector:
    """The nearest place at which the binding rows lie at their ends to round-off, if it is very near."""
    values, moving = constraints.values(params), inside_bounds(constraints, params)
    ends = np.where(multipliers > 0, constraints.high, np.where(multipliers < 0, constraints.low, values))
    ends = np.clip(ends, constraints.low, constraints.high)
    rows = (multipliers != 0) | (ends != values) | (constraints.low == constraints.high)
    if not 0 < rows.sum() * moving.sum() <= MOST_ENTRIES:
        return params
    units = scales.sizes * moving
    jacobian = constraints.jacobian(params, rows, scales.sizes) * units / scales.rows[rows, None]
    if not np.isfinite(jacobian).all():
        return params
    step = np.linalg.lstsq(jacobian, ((ends - values) / scales.rows)[rows], rcond=1e-7)[0]
    there = clip(params + units * step, constraints.function.bounds)
    is_better = worst_breach(constraints, there, scales) <= max(
        worst_breach(constraints, params, scales), 1e-15
    )
    return there if is_better and np.abs(step).max() <= LONGEST_STEP else params


def holds(constraints: Constraints, params: Vector, scales: Scales, share: float = HOLDS) -> bool:
    """Whether every breach is under this `share` of its row's scale, or lost in the row's noise."""
    values = constraints.values(params)
    breaches = np.abs(constraints.excess(values))
    for row in np.flatnonzero(~(breaches <= share * scales.rows)).tolist():
        if not breaches[row] < MOST_NOISE * scales.rows[row]:
            return False
        box = BlackBox(partial(constraints.value, row), constraints.function.bounds)
        way = 1e-11 * np.maximum(scales.sizes, np.abs(params)) * np.cos(np.arange(len(params)))
        if breaches[row] > 10 * measure_noise(box, params, values[row], way):
            return False
    return True


def least_breach(
    constraints: Constraints, places: list[Vector], scales: Scales, share: float, random: np.random.Generator
) -> tuple[Vector, bool]:
    """Descend the summed squares of the breaches from each of `places`, and then from random ones.

    Returns the first end at which all rows hold to that `share`, or else the least breached; and whether the
    rows clash there. A descent that ran out of epochs shows no clash.
    """
    function, ends = constraints.function, []
    box = _squared_breaches(constraints, scales)
    settings = Settings(epochs=SEARCH_EPOCHS, callback=lambda run: run.loss < (1e-3 * share) ** 2)
    for place in [*places, *scatter(box, places[0], scales.sizes, OTHER_STARTS, random)]:
        own, is_done = scales, True
        for _ in range(3):  # The scales of a far place are too coarse for the end.
            local = _squared_breaches(constraints, own)
            if local.loss(place) > 0:
                run = descend_quietly(local, place, function, settings)
                place, is_done = run.point.params, run.stop != "budget"
            before, own = own, measure(constraints, place, np.zeros(len(own.rows)), own)
            if holds(constraints, place, own, share) and np.isfinite(function.loss(place)):
                return place, False
            if (own.rows > 0.01 * before.rows).all():
                break
        ends.append((box.loss(place), place, is_done))
    least = min(end[0] for end in ends)
    best = [(place, is_done) for loss, place, is_done in ends if loss <= least * (1 + 1e-6)]
    place, is_done = max(best, key=lambda end: end[1])
    return place, is_done and least > 0


def _squared_breaches(constraints: Constraints, scales: Scales) -> BlackBox:
    def breaches(params: Vector) -> Vector:
        return constraints.excess(constraints.values(params)) / scales.rows

    def total(params: Vector) -> float:
        return float(np.sum(breaches(params) ** 2))

    def exact(params: Vector) -> Point:
        terms = breaches(params)
        return Point(
            params, float(terms @ terms), constraints.pull(params, 2 * terms / scales.rows, scales.sizes)
        )

    return BlackBox(total, constraints.function.bounds, exact, breaches, by_formula=True)
