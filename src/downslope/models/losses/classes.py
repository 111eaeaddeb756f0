"""The log loss: logistic regression for two classes, and softmax past that."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.models.jit.elementary import exp, log1p
from downslope.models.losses.base import Fitted, Loss
from downslope.models.losses.links import LOGIT


def logistic(raw: Any, target: Any, shape: Any) -> tuple[Any, Any]:
    sign = 1.0 - 2.0 * target
    wrongness, odds = sign * raw, exp(-np.abs(raw))
    return log1p(odds) + np.maximum(wrongness, 0.0), sign * np.maximum(odds, wrongness > 0) / (1 + odds)


def logistic_curvature(raw: Any, target: Any, shape: Any) -> Any:
    odds = exp(-np.abs(raw))
    return odds / np.square(1.0 + odds)


@dataclass(frozen=True)
class Logistic(Loss):
    """The target is a class's position."""

    name, title, link = "log", "the log loss", LOGIT
    row, row_curvature = staticmethod(logistic), staticmethod(logistic_curvature)
    has_classes = can_separate = True

    def mean(self, raw: Any) -> Any:
        return self.link.to_mean(raw).T

    def likelihood(self, fit: Fitted) -> tuple[float, float]:
        return 2 * fit.total, -fit.total

    def pearson(self, raw: Any, target: Any) -> Any:
        """A class's variance follows from its probability, so each row counts as expected."""
        return np.ones(len(target))

    def risk(self, moves: Any, target: Any) -> Any:
        return (1 - 2 * target) * moves[0]

    def totals(self, target: Any, weight: Any) -> Any:
        if self.outputs > 1 or weight is not None:
            return np.bincount(target.astype(np.intp), weight, max(2, self.outputs))
        return np.array([len(target) - (second := float(target.sum())), second])

    def total_weight(self, totals: np.ndarray) -> float:
        return float(totals.sum())

    def best_constant(self, totals: np.ndarray) -> np.ndarray:
        return self.link.to_raw(totals / totals.sum())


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
class Softmax(Logistic):
    """Its `row` takes all the classes' logits at once, and its curvature is a matrix between them."""

    row = staticmethod(softmax)  # type: ignore[assignment]

    def on_rows(self, raw: Any, target: Any) -> tuple[Any, Any]:
        slope = np.empty_like(raw)
        return softmax(raw, target, slope), slope

    def risk(self, moves: Any, target: Any) -> Any:
        return moves.max(axis=0) - sum((target == k) * move for k, move in enumerate(moves))
