"""Two-sided tails of the normal and Student's t. SciPy has them, but importing them takes longer than a fit.

The normal has endless degrees of `freedom`.
"""

import math
from statistics import NormalDist

import numpy as np

_MOST_TERMS, _MOST_STEPS = 1000, 200


def p_values(statistics: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    chances, known = np.full(len(statistics), np.nan), ~np.isnan(statistics)
    chances[known] = list(map(_tails, np.abs(statistics[known]).tolist(), freedom[known].tolist()))
    return chances


def critical_values(level: float, freedom: np.ndarray) -> np.ndarray:
    """The size that each statistic stays under with the chance `level`."""
    distinct, which = np.unique(freedom, return_inverse=True)
    return np.array([_critical_value(level, each) for each in distinct.tolist()])[which]


def normal_score(chi2: float, freedom: float) -> float:
    """A χ² statistic as a normal one with about the same tail (Wilson and Hilferty, 1931)."""
    return float((np.cbrt(chi2 / freedom) - 1 + 2 / (9 * freedom)) * np.sqrt(4.5 * freedom))


def _critical_value(level: float, freedom: float) -> float:
    size = -NormalDist().inv_cdf((1 - level) / 2)
    if freedom == math.inf:
        return size
    size += size * (size * size + 1) / (4 * max(freedom, 1))  # The first term of Fisher's expansion.
    # The tails are convex, and t's are the heavier, so Newton's steps climb from here and never overshoot.
    for _ in range(_MOST_STEPS):
        step = (_tails(size, freedom) - (1 - level)) / (2 * _density(size, freedom))
        size += step
        if abs(step) <= 1e-7 * size or size > 1e100:  # What is left is about the step's square.
            break
    return size


def _density(size: float, freedom: float) -> float:
    half = freedom / 2
    # The difference of two large log-gammas would lose digits, so it gives way to its series.
    ratio = (
        math.lgamma(half + 0.5) - math.lgamma(half) - math.log(half) / 2 if half < 1e3 else -1 / (8 * half)
    )
    return math.exp(ratio - (half + 0.5) * math.log1p(size * size / freedom)) / math.sqrt(2 * math.pi)


def _tails(size: float, freedom: float) -> float:
    if freedom == math.inf or size > 1e150:
        return math.erfc(size / math.sqrt(2))
    square, front = size * size, 2 * size * _density(size, freedom)
    if square > 3:
        return front / freedom * _beta_fraction(freedom / 2, 0.5, freedom / (freedom + square))
    return 1 - front * _beta_fraction(0.5, freedom / 2, square / (freedom + square))


def _beta_fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of the incomplete beta function, by Lentz's method."""
    value, upper, lower = 1.0, 1.0, 0.0
    for index in range(1, _MOST_TERMS):
        m = index // 2
        term = x * (-(a + m) * (a + b + m) if index % 2 else m * (b - m)) / ((a + index - 1) * (a + index))
        upper, lower = (1 + term / upper) or 1e-300, 1 / ((1 + term * lower) or 1e-300)
        value *= upper * lower
        if index % 2 and abs(upper * lower - 1) < 1e-14:
            break
    return 1 / value
