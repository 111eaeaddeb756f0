"""`score`, for any target that `fit` takes: a column's name, a lazy column, labels of any type."""

from typing import Any

import numpy as np

from downslope.models.pairing import Predict, compared
from downslope.tables.parts import Part
from downslope.tables.targets import class_positions, read_numbers


def r_squared(predict: Predict, whole: Part) -> float:
    from sklearn.metrics import r2_score

    target, predicted, weight = compared(predict, _with_target, whole)
    return float(r2_score(target, predicted, sample_weight=weight))


def accuracy(predict: Predict, whole: Part) -> float:
    """A class that the fit never saw counts as a miss."""
    right, weight = compared(predict, _are_right, whole)
    return float(np.average(right, weights=weight))


def _with_target(predicted: np.ndarray, y: Any) -> tuple[np.ndarray, ...]:
    return read_numbers("The target", y, len(predicted)), predicted


def _are_right(predicted: np.ndarray, y: Any) -> tuple[np.ndarray, ...]:
    classes, positions = np.unique(predicted, return_inverse=True)
    return (class_positions(y, len(positions), classes, allow_new=True) == positions,)
