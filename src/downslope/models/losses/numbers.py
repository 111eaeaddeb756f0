"""Losses for any number: the squared error, and Huber's loss."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from downslope.models.losses.base import Fitted, Loss

# Huber's loss turns from square to straight at this many scales: 95% efficient on normal errors.
HUBER_CORNER = 1.35


def squared(raw: Any, target: Any, shape: Any) -> tuple[Any, Any]:
    error = raw - target
    return 0.5 * error * error, error


def squared_curvature(raw: Any, target: Any, shape: Any) -> Any:
    return 0.0 * raw + 1.0


@dataclass(frozen=True)
class Squared(Loss):
    """Shown as the plain mean squared error."""

    name, title, degree, shown = "squared", "the mean squared error", 2, 2.0
    row, row_curvature = staticmethod(squared), staticmethod(squared_curvature)
    is_quadratic = has_dispersion = True

    def likelihood_constant(self, target: Any, weight: Any) -> float:
        return 0.0 if weight is None else float(np.log(weight).sum()) / 2

    def likelihood(self, fit: Fitted) -> tuple[float, float]:
        """Of normal errors, whose variance is the likeliest one over each row's weight."""
        variance = 2 * fit.total / fit.rows
        return 2 * fit.total, fit.constant - fit.rows / 2 * (np.log(2 * np.pi * variance) + 1)


def huber(raw: Any, target: Any, shape: Any) -> tuple[Any, Any]:
    """Jointly convex in the error and its scale, by which its slope is (1 - slope**2) / 2 (Owen, 2007)."""
    error = raw - target
    slope = np.minimum(np.maximum(error / shape, -HUBER_CORNER), HUBER_CORNER)
    return slope * error + 0.5 * shape * (1 - slope * slope), slope


def huber_curvature(raw: Any, target: Any, shape: Any) -> Any:
    """Truly 0 past the corner; a little is kept there, so that every row still counts for its column."""
    size = np.abs(raw - target)
    return np.maximum((size <= HUBER_CORNER * shape) / shape, 0.02 / np.maximum(size, shape))


def huber_observed_curvature(raw: Any, target: Any, shape: Any) -> Any:
    return np.maximum(np.abs(raw - target) <= HUBER_CORNER * shape, 1e-9) / shape


@dataclass(frozen=True)
class Huber(Loss):
    name, title, degree = "huber", "Huber's loss", 1
    row, row_curvature = staticmethod(huber), staticmethod(huber_curvature)
    has_scale = needs_squares = True

    def for_errors(self, robust: bool) -> Self:
        return replace(self, other_curvature=huber_observed_curvature)

    def shape_sums(self, raw: np.ndarray, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
        squares = weight @ self.on_rows(raw, target)[1][0] ** 2
        return np.array([(weight.sum() - squares) / 2, squares, weight.sum()])

    def with_better_shape(self, sums: np.ndarray) -> Self:
        """Huber's iteration, towards a mean squared slope of 1."""
        return self.with_shape(self.shape * float(np.sqrt(sums[1] / sums[2]) or 1.0))

    def pearson(self, raw: Any, target: Any) -> Any:
        return self.on_rows(raw, target)[1][0] ** 2 * self.shape

    def one_row(self, totals: np.ndarray) -> float:
        return 1 / self.shape
