"""Huber's loss (Robust Statistics, 1981), with its scale from the median absolute residual."""

import math
from dataclasses import replace

import numpy as np

from downslope.curves.descent import descend_from
from downslope.curves.problem import Problem, as_real
from downslope.curves.survey import axes_of, deviations
from downslope.descent.point import Vector

CORNER = 1.35  # In scales, as in the models. With normal noise it costs 5% of least squares' efficiency.
MEDIAN_MISS = 0.6744897501960817  # Of normal noise, in standard deviations.


def corner_at(problem: Problem, misses: Vector) -> float:
    least = math.sqrt(problem.round_off / len(misses)) or 1e-100
    return CORNER * max(float(np.median(np.abs(misses))) / MEDIAN_MISS, least)


def with_fitted_corner(problem: Problem, params: Vector) -> tuple[Problem, Vector]:
    """Measure the scale and descend in turn, until they agree."""
    misses = np.nan_to_num(problem.fitted(params) - problem.target)
    for _ in range(50):
        before, problem = problem.corner, replace(problem, corner=corner_at(problem, misses))
        if before and problem.corner and abs(problem.corner / before - 1) < 1e-4:
            break
        descent = descend_from(problem, params, {"progress": False})
        if descent.run.stop == "interrupted":
            raise KeyboardInterrupt
        params, misses = descent.run.point.params, problem.scaled(descent.misses)
    return problem, params


def without_outliers(problem: Problem) -> Problem:
    """Least squares for a search, in which a reading far from its neighbours' median hardly counts."""
    order, width = axes_of(problem)[0].order, min(7, len(problem.y) // 6 * 2 + 1)
    parts = as_real(problem.y).reshape(len(order), -1)
    padded = np.pad(parts[order], ((width // 2, width // 2), (0, 0)), mode="reflect")
    gaps = np.empty(parts.shape)
    gaps[order] = parts[order] - np.median(
        np.lib.stride_tricks.sliding_window_view(padded, width, 0), axis=-1
    )
    misses = np.abs(problem.scaled(gaps.ravel()))
    # Along a steady rise a reading is its neighbours' median, so the noise is judged by the steps.
    steps = np.diff(problem.target.reshape(parts.shape)[order], axis=0)
    trust = (
        np.minimum(
            1.0, 1.5 * corner_at(problem, steps[steps != 0] if steps.any() else problem.target) / misses
        )
        ** 2
    )
    # Several outliers side by side pass that test. So each also has Huber's weight about a flat line.
    sizes = np.abs(deviations(problem))
    trust *= np.sqrt(np.minimum(1.0, corner_at(problem, sizes[sizes > 0] if sizes.any() else sizes) / sizes))
    return replace(problem, corner=None, scale=trust if problem.scale is None else trust * problem.scale)


def dispersions(misses: Vector, corner: float, free: int) -> tuple[float, float]:
    """What turns inverse(JᵀJ) into the covariance (Huber's formula), and the loss's rise at one error."""
    inside, size = float(np.mean(np.abs(misses) <= corner)), len(misses)
    if not inside or size <= free:
        return math.nan, math.nan
    correction = 1 + free / size * (1 - inside) / inside
    variance = (
        correction**2 * float(np.sum(np.clip(misses, -corner, corner) ** 2)) / (size - free) / inside**2
    )
    return variance, variance * inside
