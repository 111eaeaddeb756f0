"""Losses for counts and amounts, under a log link: the Tweedie family, with Poisson and gamma at its ends."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from downslope.errors import InputError, check_number
from downslope.models.jit.elementary import exp
from downslope.models.losses.base import Fitted, Loss
from downslope.models.losses.gamma_function import stirling_remainder, total_by_count
from downslope.models.losses.links import LOG
from downslope.tables.targets import refuse_rows


@dataclass(frozen=True)
class LogLinkLoss(Loss):
    """A loss for targets of at least zero; or above it, unless it `can_separate`."""

    link, can_separate = LOG, True

    def check_totals(self, totals: np.ndarray) -> None:
        if totals[1] == 0:
            raise InputError(
                f"The target is zero in every row, so there is no rate for the {self.name} loss to fit. "
                "Add rows in which something happened."
            )

    def check_target(self, target: Any, weight: Any = None) -> None:
        counted = True if weight is None else weight > 0
        if not self.can_separate:
            advice = (
                f" The {self.name} loss needs positive values; tweedie with a power under 2 allows zeros."
            )
            refuse_rows((target <= 0) & counted, "The target is zero or negative", advice)
        advice = f" The {self.name} loss is for counts and amounts; try the squared loss."
        refuse_rows((target < 0) & counted, "The target is negative", advice)


def tweedie(raw: Any, target: Any, shape: Any) -> tuple[Any, Any]:
    rising, falling = exp((2 - shape) * raw), target * exp((1 - shape) * raw * (target > 0))
    return rising / (2 - shape) - falling / (1 - shape), rising - falling


def tweedie_curvature(raw: Any, target: Any, shape: Any) -> Any:
    rising = exp((2 - shape) * raw)
    if shape > 2:  # The true curvature can be negative here; its expectation cannot.
        return rising
    return (2 - shape) * rising + (shape - 1) * target * exp((1 - shape) * raw * (target > 0))


def tweedie_expected_curvature(raw: Any, target: Any, shape: Any) -> Any:
    return np.exp((2 - shape) * raw)


@dataclass(frozen=True)
class Tweedie(LogLinkLoss):
    """The variance is the mean to the power `shape`."""

    shape: float = 1.5

    name = "tweedie"
    option: ClassVar[str | None] = "power"
    row, row_curvature = staticmethod(tweedie), staticmethod(tweedie_curvature)
    has_dispersion = True

    @classmethod
    def from_option(cls, value: float) -> Any:
        check_number("power", value, least=1)
        return {1: _TweedieAtOne, 2: _TweedieAtTwo}.get(value, cls)(float(value))  # type: ignore[call-overload]

    @property
    def degree(self) -> float:
        return 2 - self.shape

    @property
    def can_separate(self) -> bool:  # type: ignore[override]
        return self.shape < 2

    def for_errors(self, robust: bool) -> Self:
        return (
            self if robust or self.shape == 1 else replace(self, other_curvature=tweedie_expected_curvature)
        )

    def constant(self, target: Any) -> Any:
        logs = np.log(target + (target == 0))
        return target * np.exp((1 - self.shape) * logs) / ((1 - self.shape) * (2 - self.shape))

    def likelihood(self, fit: Fitted) -> tuple[float, float]:
        """The density is an endless series, which would take far longer to sum than the fit does."""
        return 2 * fit.total, math.nan

    def variance(self, mean: Any) -> Any:
        return mean**self.shape

    def one_row(self, totals: np.ndarray) -> float:
        return float(totals[1] / totals[0]) ** self.degree if self.shape > 1 else 1.0


def poisson(raw: Any, target: Any, shape: Any) -> tuple[Any, Any]:
    mean = exp(raw)
    return mean - target * raw, mean - target


def poisson_curvature(raw: Any, target: Any, shape: Any) -> Any:
    return exp(raw)


@dataclass(frozen=True)
class Poisson(Tweedie):
    shape: float = 1.0

    name = "poisson"
    option: ClassVar[str | None] = None
    row, row_curvature = staticmethod(poisson), staticmethod(poisson_curvature)
    has_dispersion = False

    def constant(self, target: Any) -> Any:
        return target * (np.log(target + (target == 0)) - 1)

    def likelihood_constant(self, target: Any, weight: Any) -> float:
        return float(total_by_count(_exact_poisson, target, weight))

    def likelihood(self, fit: Fitted) -> tuple[float, float]:
        return 2 * fit.total, fit.constant - fit.total


def _exact_poisson(target: np.ndarray) -> np.ndarray:
    """The log-likelihood of a count whose mean is that count."""
    if target.all():
        return -0.5 * np.log(2 * np.pi * target) - stirling_remainder(target)
    found, has_events = np.zeros_like(target), np.flatnonzero(target > 0)
    found[has_events] = _exact_poisson(target.take(has_events))
    return found


def gamma(raw: Any, target: Any, shape: Any) -> tuple[Any, Any]:
    ratio = target * exp(-raw)
    return ratio + raw, 1 - ratio


def gamma_curvature(raw: Any, target: Any, shape: Any) -> Any:
    return target * exp(-raw)


@dataclass(frozen=True)
class Gamma(Tweedie):
    shape: float = 2.0

    name = "gamma"
    option: ClassVar[str | None] = None
    row, row_curvature = staticmethod(gamma), staticmethod(gamma_curvature)
    needs_squares = True

    def constant(self, target: Any) -> Any:
        return -1 - np.log(target + (target == 0))

    def likelihood_constant(self, target: Any, weight: Any) -> float:
        return -float(np.log(target).sum())

    def likelihood(self, fit: Fitted) -> tuple[float, float]:
        """At Pearson's dispersion. Here a row's squared slope is its term of that."""
        left = fit.rows - fit.coefficients
        if left <= 0 or not (dispersion := fit.squared_slopes() / left) > 0:
            return 2 * fit.total, math.nan
        exact = fit.constant + fit.add_up(partial(_exact_gamma, dispersion))
        return 2 * fit.total, exact - fit.total / dispersion


def _exact_gamma(dispersion: float, target: np.ndarray, weight: Any) -> float:
    """The log-likelihood of amounts of 1 whose means are 1."""
    if weight is None:
        return len(target) * float(_exact_unit_gamma(dispersion, np.float64(1)))
    return float(total_by_count(_exact_unit_gamma, weight, None, dispersion))


def _exact_unit_gamma(dispersion: float, weight: Any) -> np.ndarray:
    shape = (weight + (weight == 0)) / dispersion
    return np.log(shape / (2 * np.pi)) / 2 - stirling_remainder(shape)


class _TweedieAtOne(Poisson):
    """Tweedie's formulas divide by zero at these two powers."""

    name, option, has_dispersion = "tweedie", "power", True


class _TweedieAtTwo(Gamma):
    name, option = "tweedie", "power"
