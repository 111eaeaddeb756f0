"""Multistart: random starts in a Latin hypercube, and telling the minima that they reach apart."""

import math
from collections.abc import Callable

import numpy as np

from downslope.descent.blackbox.nudging import nudge_all, parameter_sizes
from downslope.descent.blackbox.objective import BlackBox
from downslope.descent.bounds import clip
from downslope.descent.point import Vector
from downslope.descent.run import Finding, Run, Valley
from downslope.words import count, number

WIDEST = 4.0  # Random starts lie up to this many times a parameter's size away, when it has no bounds.


def scatter(
    box: BlackBox, start: Vector, end: Vector, amount: int, random: np.random.Generator
) -> list[Vector]:
    """Starts spread evenly (a Latin hypercube) between the bounds, or else around the first start.

    `end`, where the first descent ended, tells how large each parameter can be.
    """
    sizes = np.maximum(np.abs(start), np.abs(end))
    if len(start) <= 1000:
        sizes = np.maximum(sizes, parameter_sizes(box, nudge_all(box, start, box.loss(start))))
    reach = WIDEST * np.where(sizes == 0, 1.0, sizes)
    low, high = start - reach, start + reach
    if box.bounds is not None:
        boxed = np.isfinite(box.bounds.high - box.bounds.low)
        low = np.where(boxed, box.bounds.low, clip(low, box.bounds))
        high = np.where(boxed, box.bounds.high, clip(high, box.bounds))
    strata = random.permuted(np.tile(np.arange(amount), (len(start), 1)), axis=1).T
    places = low + (high - low) * (strata + random.random(strata.shape)) / max(amount, 1)
    return [_defined(box.loss, start, place) for place in places]


def _defined(loss: Callable[[Vector], float], start: Vector, place: Vector) -> Vector:
    """`place`, or else the first one on the way back to `start` where the loss is finite."""
    for _ in range(40):
        if math.isfinite(loss(place)):
            return place
        place = (start + place) / 2
    return start


def lowest_of(runs: list[Run], loss: Callable[[Vector], float], starts: int) -> Run:
    """The best of the `runs` that count, of so many `starts`. `loss` takes the vectors that they hold."""
    ranked = sorted(runs, key=lambda run: run.loss)
    tie = ranked[0].loss + 1e-12 * abs(ranked[0].loss)
    best = next((run for run in ranked if run.converged and run.loss <= tie), ranked[0])
    groups: list[list[Run]] = []
    for run in ranked:
        if run.converged or (run.stop == "budget" and not run.findings):
            group = next((group for group in groups if _share_a_valley(group[0], run, loss)), None)
            if group is None:
                groups.append([run])
            else:
                group.append(run)
    best.valleys = [Valley(low.params, low.loss, 1 + len(rest), low.point.params) for low, *rest in groups]
    best.story.append(f"This is the lowest of the descents from {count(starts, 'start')}.")
    if len(groups) > 1:
        losses = ", ".join(number(valley.loss) for valley in best.valleys[:5]) + (
            ", ..." if len(groups) > 5 else ""
        )
        message = (
            f"The {starts:,} starts ended in {len(groups):,} valleys, with losses of {losses}. "
            "The result is the lowest, and run.valleys holds them all. More starts may find a lower one."
        )
        best.findings.append(Finding("several_valleys", message))
    return best


def _share_a_valley(lower: Run, higher: Run, loss: Callable[[Vector], float]) -> bool:
    """Whether no ridge lies on the straight way between two ends."""
    one, other = lower.point.params, higher.point.params
    if np.allclose(one, other, rtol=1e-7, atol=0):
        return True
    fall = min(run.history.loss[0] - run.loss for run in (lower, higher))
    ridge = higher.loss + 1e-9 * abs(higher.loss) + 1e-14 * abs(fall)
    return all(loss(one + share * (other - one)) <= ridge for share in (0.382, 0.707, 0.9, 0.99))
