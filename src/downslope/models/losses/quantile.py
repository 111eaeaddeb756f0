"""The quantile, or pinball, loss (Koenker and Bassett, 1978), and a smooth one for Newton's method."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from downslope.errors import InputError, check_number
from downslope.models.losses.base import Loss
from downslope.words import option

LEAST_TAIL = 1e-4  # How near to 0 or 1 a quantile may be.
# Of the curvature at the corner. Without it, a direction in which the loss is flat would have none.
LEAST_CURVATURE = 1e-11


def pinball(raw: Any, target: Any, shape: Any) -> tuple[Any, Any]:
    slope = (raw > target) - shape
    return slope * (raw - target), slope


@dataclass(frozen=True)
class Quantile(Loss):
    """Lowest where the share `shape` of the targets lie below the prediction. It has no curvature."""

    shape: float = 0.5

    name, title, degree, option = "quantile", "the mean quantile loss", 1, "quantile"
    row = staticmethod(pinball)
    has_corner = True

    @classmethod
    def from_option(cls, value: float) -> Self:
        check_number("quantile", value)
        if not LEAST_TAIL <= value <= 1 - LEAST_TAIL:
            raise InputError(
                f"{option('quantile')} must be a share from {LEAST_TAIL:g} to {1 - LEAST_TAIL:g}, "
                f"such as 0.9, not {value!r}."
            )
        return cls(float(value))

    @property
    def level(self) -> float:
        return self.shape

    def smoothed(self, width: float) -> "SmoothQuantile":
        return SmoothQuantile((self.level, width))

    def unsmoothed(self) -> "Quantile":
        return Quantile(self.level)


def smooth_pinball(raw: Any, target: Any, shape: Any) -> tuple[Any, Any]:
    (level, width), error = shape, raw - target
    size = np.sqrt(error * error + width * width)
    return (0.5 - level) * error + 0.5 * size, 0.5 - level + 0.5 * error / size


def smooth_pinball_curvature(raw: Any, target: Any, shape: Any) -> Any:
    errors = (raw - target) / shape[1]
    squared = 1 + errors * errors
    return (0.5 / (squared * np.sqrt(squared)) + LEAST_CURVATURE) / shape[1]


@dataclass(frozen=True)
class SmoothQuantile(Quantile):
    """With `sqrt(error**2 + width**2)` for the error's size. `shape` holds the level and that width."""

    shape: Any = (0.5, 1.0)

    row, row_curvature = staticmethod(smooth_pinball), staticmethod(smooth_pinball_curvature)

    @property
    def level(self) -> float:
        return self.shape[0]

    @property
    def width(self) -> float:
        return self.shape[1]

    def one_row(self, totals: np.ndarray) -> float:
        return 1 / self.width


def weighted_quantiles(values: np.ndarray, weight: np.ndarray, levels: Any) -> Any:
    """The least of the values at or below which each of these shares of the weight lies."""
    order = np.argsort(values)
    below = np.cumsum(weight[order])
    return values[order[np.searchsorted(below, np.multiply(levels, below[-1]))]]
