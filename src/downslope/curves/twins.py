"""Sets of parameters that draw the same curve: a width's sign, a phase's turns, an alias, two peaks swapped.

They are one fit, so the search reports the one that a person would write.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from downslope.curves.problem import Problem
from downslope.curves.projection import TURN, Projection, Solved
from downslope.descent.bounds import clip
from downslope.descent.point import Vector, inner

ASIDE = math.pi / 1000  # A share of the gap between readings, at which no alias meets the smooth curve.


def is_same_curve(problem: Problem, one: Vector, other: Vector, share: float = 0.1) -> bool:
    """Whether two fits' residuals differ by under this `share` of one reading's variance, in all."""
    gap = one - other
    return inner(gap, gap) <= share * inner(one, one) / len(one) + problem.round_off


def distinct(problem: Problem, solved: Solved) -> list[Vector]:
    """The sets in groups that draw the same curve, the lowest first."""
    groups: list[list[int]] = []
    for at in np.argsort(solved.losses).tolist():
        for group in groups:
            if is_same_curve(problem, solved.residuals[group[0]], solved.residuals[at]):
                group.append(at)
                break
        else:
            groups.append([at])
    return [solved.sets[group] for group in groups]


def roughness(projection: Projection, sets: Vector) -> Vector:
    """How far each curve travels between the readings, over how far they show it to: about 1, but for an
    alias, which swings where nothing sees it.
    """
    problem = projection.problem
    if not problem.is_pointwise or len(problem.places.columns) > 1:
        return np.ones(len(sets))
    places = problem.places.take(np.unique(problem.places.columns[0], return_index=True)[1])
    beside = places.changed(lambda x: x + ASIDE * np.diff(x, append=x[..., -1:]))
    here, there = (
        replace(projection, problem=replace(problem, x=x, pick=None, y=problem.y[: len(x)], scale=None))
        .curves(sets)
        .reshape(len(sets), len(x), -1)
        for x in (places, beside)
    )
    travel, shown = (np.abs(each).sum(axis=(1, 2)) for each in (there - here, np.diff(here, axis=1)))
    return np.nan_to_num(travel / ASIDE / shown, nan=1.0)


def smoothest(projection: Projection, sets: Vector) -> Vector:
    """The first of some twins that is no alias."""
    rough = roughness(projection, sets) if len(sets) > 1 else np.ones(1)
    return sets[np.argmax(rough <= 1.02 * rough.min())]


def plainest(projection: Projection, params: Vector, known: Vector) -> Vector:
    """The twin that is nearest to what is `known`; then with few minus signs, small angles, rising values."""
    others, linear, problem = projection.others, list(projection.linear), projection.problem
    residuals = projection.solve(params[None]).residuals[0]

    def twins(sets: Vector) -> tuple[Vector, list[bool]]:
        solved = projection.solve(clip(sets, problem.bounds))
        return solved.sets, [is_same_curve(problem, residuals, each, 1e-6) for each in solved.residuals]

    if not others:
        return params
    is_angle = np.isin(np.arange(len(params)), projection.angles)
    signed, sizes = [at for at in others if not is_angle[at]], np.where(known == 0, 1.0, np.abs(known))

    def rank(values: Vector) -> tuple[float, ...]:
        distance = np.nansum(np.log1p(np.abs(values - known) / sizes)[others])
        minuses = (values[signed] < 0).sum(), (values[linear] < 0).sum()
        return round(distance, 6), *minuses, round(np.abs(values[is_angle]).sum(), 6), *values[others]

    for _ in range(2 * len(others) + 2):
        sets, is_twin = twins(np.array([params, *_moves(params, others, np.nan_to_num(known))]))
        best = min([sets[0], *sets[is_twin]], key=rank)
        if (best[others] == params[others]).all():
            break
        params = best
    return params


def _moves(params: Vector, others: list[int], centres: Vector) -> Iterator[Vector]:
    def changed(positions: list[int], values: Vector) -> Vector:
        moved = params.copy()
        moved[positions] = values
        return moved

    for at in others:
        yield changed([at], -params[at])
        nearest = params[at] - TURN * np.round((params[at] - centres[at]) / TURN)
        yield from (changed([at], nearest + by) for by in (0.0, TURN / 2, -TURN / 2))
    for first, second in itertools.combinations(range(len(others)), 2):
        pair = [others[first], others[second]]
        yield changed(pair, -params[pair])
        for length in range(1, min(second - first, len(others) - second, 4) + 1):
            one, other = others[first : first + length], others[second : second + length]
            yield changed(one + other, params[other + one])
