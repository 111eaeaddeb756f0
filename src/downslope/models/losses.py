"""The losses, each written once, as a function of one row's raw prediction and target.

A row function returns half the row's deviance and its slope by the raw prediction. It uses only arithmetic
and ufuncs, so it runs as it is on arrays and compiles for one row at a time. `shape` is Tweedie's power or
Huber's scale. Terms of the target alone are left to `Loss.constant`, which is added up only once.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from downslope.errors import InputError, check_choice, check_number
from downslope.models.jit.elementary import exp, log1p
from downslope.tables.targets import refuse_rows

# Huber's loss turns from square to straight at this many scales: 95% efficient on normal errors.
HUBER_CORNER = 1.35
REGRESSION_LOSSES = ("squared", "huber", "poisson", "gamma", "tweedie")


def squared(raw: Any, target: Any, shape: Any) -> tuple[Any, Any]:
    error = raw - target
    return 0.5 * error * error, error


def squared_curvature(raw: Any, target: Any, shape: Any) -> Any:
    return 0.0 * raw + 1.0


def huber(raw: Any, target: Any, shape: Any) -> tuple[Any, Any]:
    """Jointly convex in the error and its scale, by which its slope is (1 - slope**2) / 2 (Owen, 2007)."""
    error = raw - target
    slope = np.minimum(np.maximum(error / shape, -HUBER_CORNER), HUBER_CORNER)
    return slope * error + 0.5 * shape * (1 - slope * slope), slope


def huber_curvature(raw: Any, target: Any, shape: Any) -> Any:
    """Truly 0 past the corner; a little is kept there, so that every row still counts for its column."""
    size = np.abs(raw - target)
    return np.maximum((size <= HUBER_CORNER * shape) / shape, 0.02 / np.maximum(size, shape))


def poisson(raw: Any, target: Any, shape: Any) -> tuple[Any, Any]:
    mean = exp(raw)
    return mean - target * raw, mean - target


def poisson_curvature(raw: Any, target: Any, shape: Any) -> Any:
    return exp(raw)


def gamma(raw: Any, target: Any, shape: Any) -> tuple[Any, Any]:
    ratio = target * exp(-raw)
    return ratio + raw, 1 - ratio


def gamma_curvature(raw: Any, target: Any, shape: Any) -> Any:
    return target * exp(-raw)


def tweedie(raw: Any, target: Any, shape: Any) -> tuple[Any, Any]:
    rising, falling = exp((2 - shape) * raw), target * exp((1 - shape) * raw * (target > 0))
    return rising / (2 - shape) - falling / (1 - shape), rising - falling


def tweedie_curvature(raw: Any, target: Any, shape: Any) -> Any:
    rising = exp((2 - shape) * raw)
    if shape > 2:  # The true curvature can be negative here; its expectation cannot.
        return rising
    return (2 - shape) * rising + (shape - 1) * target * exp((1 - shape) * raw * (target > 0))


def logistic(raw: Any, target: Any, shape: Any) -> tuple[Any, Any]:
    sign = 1.0 - 2.0 * target
    wrongness, odds = sign * raw, exp(-np.abs(raw))
    return log1p(odds) + np.maximum(wrongness, 0.0), sign * np.maximum(odds, wrongness > 0) / (1 + odds)


def logistic_curvature(raw: Any, target: Any, shape: Any) -> Any:
    odds = exp(-np.abs(raw))
    return odds / np.square(1.0 + odds)


def softmax(raw: Any, target: Any, slope: Any) -> Any:
    """Returns the loss and fills `slope`. The first axis is the class: (classes,) or (classes, rows)."""
    top = raw[0]
    for k in range(1, len(raw)):
        top = np.maximum(top, raw[k])
    total, chosen = 0.0, 0.0
    for k in range(len(raw)):
        slope[k] = exp(raw[k] - top)
        total = total + slope[k]
    for k in range(len(raw)):
        slope[k] = slope[k] / total - (target == k)
        chosen = chosen + (target == k) * raw[k]
    return np.log(total) + (top - chosen)


@dataclass(frozen=True)
class Loss:
    """A loss with what models need to know of it. `outputs` is 1, or the number of classes past two."""

    name: str
    row: Callable[..., Any]
    curvature: Any
    link: str = "identity"
    shape: float = 1.0
    outputs: int = 1

    @property
    def shown(self) -> float:
        """The factor from half the deviance to the loss that users see: the squared loss is the plain MSE."""
        return 2.0 if self.row is squared else 1.0

    @property
    def has_classes(self) -> bool:
        return self.name == "log"

    @property
    def has_scale(self) -> bool:
        """Whether `shape` is a scale that is fitted along with the model."""
        return self.row is huber

    @property
    def has_dispersion(self) -> bool:
        """Whether the size of the errors must be estimated, and does not follow from the mean."""
        return self.name in ("squared", "gamma", "tweedie")

    @property
    def can_separate(self) -> bool:
        """Whether a row's loss can level off for ever, as that of a class or of a count of zero does."""
        return self.has_classes or (self.link == "log" and self.shape < 2)

    def with_shape(self, shape: float) -> "Loss":
        return replace(self, shape=shape)

    def on_rows(self, raw: Any, target: Any) -> tuple[Any, Any]:
        """Each row's loss (rows,) and slope (outputs, rows), for `raw` (outputs, rows)."""
        if self.outputs > 1:
            slope = np.empty_like(raw)
            return softmax(raw, target, slope), slope
        loss, slope = self.row(raw[0], target, self.shape)
        return loss, slope[None]

    def risk(self, moves: Any, target: Any) -> Any:
        """The size of each row's move (outputs, rows), or at most 0 where that can only lower its loss."""
        if self.outputs > 1:
            return moves.max(axis=0) - sum((target == k) * move for k, move in enumerate(moves))
        if self.has_classes:
            return (1 - 2 * target) * moves[0]
        return np.maximum(moves[0], -moves[0] * (target > 0)) if self.can_separate else np.abs(moves[0])

    def constant(self, target: Any) -> Any:
        """What each row's loss lacks of half its deviance."""
        if self.link != "log":
            return np.zeros_like(target)
        logs = np.log(target + (target == 0))
        if self.row is poisson:
            return target * (logs - 1)
        if self.row is gamma:
            return -1 - logs
        return target * np.exp((1 - self.shape) * logs) / ((1 - self.shape) * (2 - self.shape))

    def mean(self, raw: Any) -> Any:
        """Predictions (rows,) for `raw` (outputs, rows); for classes, probabilities (rows, classes)."""
        if not self.has_classes:
            return np.exp(raw[0]) if self.link == "log" else raw[0]
        logits = raw if self.outputs > 1 else np.concatenate([np.zeros_like(raw), raw])
        odds = np.exp(logits - logits.max(axis=0))
        odds /= odds.sum(axis=0)
        return odds.T

    def best_constant(self, totals: np.ndarray) -> np.ndarray:
        """The raw prediction (outputs,) that fits best, given `totals` of the target or of each class."""
        if self.has_classes:
            logs = np.log(np.maximum(totals / totals.sum(), 1e-12))
            return logs - logs.mean() if self.outputs > 1 else logs[1:] - logs[0]
        mean = totals[1:] / totals[0]
        return np.log(mean) if self.link == "log" else mean

    def totals(self, target: Any, weight: Any) -> Any:
        """The weight of each class; or the weight of all rows, and the weighted sum of the target."""
        if self.has_classes and (self.outputs > 1 or weight is not None):
            return np.bincount(target.astype(np.intp), weight, max(2, self.outputs))
        if self.has_classes:
            return np.array([len(target) - (second := float(target.sum())), second])
        if weight is None:
            return np.array([len(target), float(target.sum())])
        return np.array([weight.sum(), (weight * target).sum()])

    def total_weight(self, totals: np.ndarray) -> float:
        return float(totals.sum() if self.has_classes else totals[0])

    def check_totals(self, totals: np.ndarray) -> None:
        if self.link == "log" and totals[1] == 0:
            raise InputError(
                f"The target is zero in every row, so there is no rate for the {self.name} loss to fit. "
                "Add rows in which something happened."
            )

    def check_target(self, target: Any, weight: Any = None) -> None:
        """Refuse values for which the loss has no meaning, in the rows that count."""
        if self.link != "log":
            return
        counted = True if weight is None else weight > 0
        if self.row is gamma or self.shape > 2:
            advice = (
                f" The {self.name} loss needs positive values; tweedie with a power under 2 allows zeros."
            )
            refuse_rows((target <= 0) & counted, "The target is zero or negative", advice)
        advice = f" The {self.name} loss is for counts and amounts; try the squared loss."
        refuse_rows((target < 0) & counted, "The target is negative", advice)


_BY_NAME = {
    "squared": Loss("squared", squared, squared_curvature),
    "huber": Loss("huber", huber, huber_curvature),
    "poisson": Loss("poisson", poisson, poisson_curvature, "log"),
    "gamma": Loss("gamma", gamma, gamma_curvature, "log", 2.0),
    "tweedie": Loss("tweedie", tweedie, tweedie_curvature, "log", 1.5),
}


def regression_loss(name: str, power: float | None = None) -> Loss:
    check_choice("loss", name, REGRESSION_LOSSES)
    check_number("power", power, least=1)
    if power is None:
        return _BY_NAME[name]
    if name != "tweedie":
        raise InputError(f"power belongs to the tweedie loss, but the loss is {name!r}.")
    same_as = {1: "poisson", 2: "gamma"}.get(power, "tweedie")  # type: ignore[call-overload]
    return replace(_BY_NAME[same_as], name=name, shape=float(power))


def log_loss(classes: int) -> Loss:
    if classes == 2:
        return Loss("log", logistic, logistic_curvature, "logit")
    return Loss("log", softmax, None, "logit", outputs=classes)


def restore_loss(name: str, shape: float, classes: int) -> Loss:
    """The loss of a saved model."""
    if classes:
        return log_loss(classes)
    return replace(regression_loss(name, shape if name == "tweedie" else None), shape=shape)
