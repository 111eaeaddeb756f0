"""The negative binomial loss, for counts that vary more than Poisson's (NB2; Lawless, 1987).

The variance is `mean + shape * mean**2`. Unlike a deviance, the loss keeps the terms in the dispersion: it is
the whole negative log-likelihood, so that fits with different dispersions can be compared.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from downslope.models.jit.elementary import exp, log1p
from downslope.models.losses.amounts import LogLinkLoss
from downslope.models.losses.base import Fitted
from downslope.models.losses.gamma_function import (
    by_count,
    log_factorial,
    remainder_slope,
    stirling_remainder,
    total_by_count,
)

NO_DISPERSION = 1e-20  # Stands in for 0, which the formulas divide by. The loss is then Poisson's.
LEAST_EXCESS = 1e-6  # A variance that exceeds Poisson's by less than this share is taken as Poisson's.
LEAST_LEFT = 0.1  # Of the dispersion, in one step. From 0 the next step could lead back to the same place.
LONGEST_STEP = 2.0  # Of the log of the variance.


def negative_binomial(raw: Any, target: Any, shape: Any) -> tuple[Any, Any]:
    """`log(1 + excess)` is split as in the logistic loss, so that nothing overflows or cancels."""
    shape = shape + NO_DISPERSION
    excess, log_shape, trials = shape * exp(raw), np.log(shape), target + 1 / shape
    odds = np.minimum(excess, 1 / excess)
    loss = trials * log1p(odds) + np.maximum(raw + log_shape, 0.0) / shape
    slope = trials * np.minimum(excess, 1.0) / (1 + odds) - target
    return loss + target * np.maximum(log_shape, -raw), slope


def negative_binomial_and_shape_slope(raw: Any, target: Any, shape: Any) -> tuple[Any, Any, Any]:
    """The third has a meaning only for a dispersion above 0. The compiler shares the terms that repeat."""
    loss, slope = negative_binomial(raw, target, shape)
    shape = shape + NO_DISPERSION
    excess = shape * exp(raw)
    inflation = log1p(np.minimum(excess, 1 / excess)) + np.maximum(raw + np.log(shape), 0.0)
    return loss, slope, (slope + target - inflation / shape) / shape


def negative_binomial_curvature(raw: Any, target: Any, shape: Any) -> Any:
    shape = shape + NO_DISPERSION
    excess = shape * exp(raw)
    odds = np.minimum(excess, 1 / excess)
    return (target + 1 / shape) * odds / np.square(1 + odds)


@dataclass(frozen=True)
class NegativeBinomial(LogLinkLoss):
    shape: float = 0.0

    name, title = "negative_binomial", "the negative binomial's mean negative log-likelihood"
    row, row_curvature = staticmethod(negative_binomial), staticmethod(negative_binomial_curvature)
    row_and_shape_slope, refits_shape = staticmethod(negative_binomial_and_shape_slope), True

    def constant(self, target: Any) -> Any:
        return by_count(_constant, target, self.shape)

    def total_constant(self, target: Any, weight: Any) -> float:
        return float(total_by_count(_constant, target, weight, self.shape))

    def constant_slope(self, target: Any, weight: Any) -> float:
        return float(total_by_count(_constant_slopes, target, weight, self.shape)[0])

    def deviance(self, raw: Any, target: Any) -> Any:
        return 2 * (self.row(raw[0], target, self.shape)[0] - _exact_row(self.shape, target))

    def likelihood(self, fit: Fitted) -> tuple[float, float]:
        return 2 * (fit.total - fit.add_up(partial(_exact_total, self.shape))), -fit.total

    def variance(self, mean: Any) -> Any:
        return mean + self.shape * mean**2

    @property
    def heaviness(self) -> float:
        return 1 + 3 * self.shape

    def cross_curvature(self, raw: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Of each row's loss, by its raw prediction and the dispersion."""
        mean = np.exp(raw)
        return mean * (target - mean) / np.square(1 + self.shape * mean)

    def shape_slopes(self, raw: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Of each row's loss, by a dispersion above 0."""
        own = negative_binomial_and_shape_slope(raw[0], target, self.shape)[2]
        return own + by_count(_constant_slopes, target, self.shape)[0]

    def shape_sums(self, raw: np.ndarray, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The loss's slope and curvature by the dispersion, and the sums of the mean and of its square."""
        shape, mean = self.shape, np.exp(raw[0])
        weighted = weight * mean
        if shape:
            inflation, share = np.log1p(shape * mean), mean / (1 + shape * mean)
            logs, shares, counted = weight @ inflation, weight @ share, weight * target
            squares = np.square(share) @ (counted + weight / shape)
            slope = counted @ share + (shares - logs / shape) / shape
            curvature = 2 * (logs / shape - shares) / shape**2 - squares
            of_constant = total_by_count(_constant_slopes, target, weight, shape)
            slope, curvature = slope + of_constant[0], curvature + of_constant[1]
        else:
            slope, curvature = weight @ (target - np.square(target - mean)) / 2, 0.0
        return np.array([slope, curvature, weighted.sum(), weighted @ mean])

    def with_better_shape(self, sums: np.ndarray) -> Self:
        """Newton's step in the log of a typical row's variance, which may end at no dispersion at all."""
        slope, curvature, means, squares = sums
        poisson = means / squares  # The dispersion that doubles that variance.
        if not self.shape:  # The estimate by moments.
            shape = -2 * slope / squares
        else:
            size = self.shape + poisson
            step = -slope / max(size * curvature + slope, abs(slope) / LONGEST_STEP)
            shape = max(self.shape + size * np.expm1(step), LEAST_LEFT * self.shape)
        if not np.isfinite(shape):
            return self
        return self.with_shape(float(shape) if shape > LEAST_EXCESS * poisson else 0.0)


def _exact_row(shape: float, target: np.ndarray) -> np.ndarray:
    """The row's loss where the mean is the count itself."""
    return np.where(target > 0, negative_binomial(np.log(target + (target == 0)), target, shape)[0], 0.0)


def _exact_loss(shape: float, target: np.ndarray) -> np.ndarray:
    return _exact_row(shape, target) + _constant(shape, target)


def _exact_total(shape: float, target: np.ndarray, weight: Any) -> float:
    return float(total_by_count(_exact_loss, target, weight, shape))


def _constant(shape: float, target: np.ndarray) -> np.ndarray:
    """log(y!) - log(Γ(y + r) / Γ(r) / r**y), for r = 1 / shape."""
    if not shape:
        return log_factorial(target)
    size = 1 / shape
    rising = (target + size - 0.5) * np.log1p(shape * target) - target
    return log_factorial(target) - rising - _remainder_rise(size, target, 0)


def _constant_slopes(shape: float, target: np.ndarray) -> np.ndarray:
    """The slope and the curvature of `_constant` by the dispersion."""
    size = 1 / shape
    share = target / (target + size)
    digamma = np.log1p(shape * target) + share * shape / 2 + _remainder_rise(size, target, 1)
    trigamma = -share * shape * (1 + shape * (1 - share / 2)) + _remainder_rise(size, target, 2)
    slope = size * (size * digamma - target)
    return np.array([slope, -size * slope - size**3 * (digamma + size * trigamma)])


def _remainder_rise(size: float, target: np.ndarray, order: int) -> np.ndarray:
    remainder = partial(remainder_slope, order=order) if order else stirling_remainder
    return remainder(size + target) - float(remainder(np.array([size]))[0])
