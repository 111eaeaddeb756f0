"""`score`, for any target that `fit` takes: a column's name, a lazy column, labels of any type."""

from typing import Any

import numpy as np

from downslope.models.pairing import Predict, compared
from downslope.tables.cells import is_dask, is_query
from downslope.tables.parts import Part, columns_of
from downslope.tables.targets import class_positions, read_numbers, read_weights


def r_squared(predict: Predict, whole: Part) -> float:
    from sklearn.metrics import r2_score

    target, predicted, weight = compared(predict, _with_target, whole)
    return float(r2_score(target, predicted, sample_weight=weight))


def share_right(predict: Predict, whole: Part) -> float:
    """A class that the fit never saw counts as a miss."""
    right, weight = compared(predict, _are_right, whole)
    return float(np.average(right, weights=weight))


def _with_target(predicted: np.ndarray, y: Any) -> tuple[np.ndarray, ...]:
    return read_numbers("The target", y, len(predicted)), predicted


def _are_right(predicted: np.ndarray, y: Any) -> tuple[np.ndarray, ...]:
    classes, positions = np.unique(predicted, return_inverse=True)
    return (class_positions(y, len(positions), classes, allow_new=True) == positions,)


def accuracy(predicted: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """`share_right` for predictions that are already made, from an X whose rows have a fixed order."""
    Part(X, y, sample_weight).check_names(columns_of(X))
    (right,) = _are_right(np.asarray(predicted), _values(X, y))
    return float(np.average(right, weights=read_weights(_values(X, sample_weight), len(right))))


def _values(X: Any, given: Any) -> Any:
    if isinstance(given, str):
        given = X.select(given).collect().to_series() if is_query(X) else X[given]
    return given.compute() if is_dask(given) else given
