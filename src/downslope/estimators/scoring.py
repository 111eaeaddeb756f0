"""`score`. Each part's predictions are made beside its target and weights, from one reading of its rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from downslope.engines.places import for_each_part
from downslope.errors import InputError
from downslope.tables.cells import is_dask, is_query
from downslope.tables.parts import Part, columns_of
from downslope.tables.targets import class_positions, counting_from, read_numbers, read_weights

Predict = Callable[..., np.ndarray]
Compare = Callable[[np.ndarray, Any], tuple[np.ndarray, ...]]


def r_squared(predict: Predict, whole: Part) -> float:
    from sklearn.metrics import r2_score

    target, predicted, weight = _compared(predict, _with_target, whole)
    return float(r2_score(target, predicted, sample_weight=weight))


def share_right(predict: Predict, whole: Part) -> float:
    """A class that the fit never saw counts as a miss."""
    right, weight = _compared(predict, _are_right, whole)
    return float(np.average(right, weights=weight))


def _compared(predict: Predict, compare: Compare, whole: Part) -> list[Any]:
    """What `compare` makes of the predictions and the target, over all rows, and then the weights."""
    parts = for_each_part(partial(_compare_part, predict, compare), whole)
    if not parts:
        raise InputError("X has no rows, so there is nothing to score.")
    *columns, weight = (
        None if each[0] is None else np.concatenate(each) for each in zip(*parts, strict=True)
    )
    return [*columns, read_weights(weight, 0 if weight is None else len(weight))]


def _compare_part(predict: Predict, compare: Compare, part: Part) -> tuple[Any, ...]:
    with counting_from(part.first_row):
        predicted = predict(part.X) if part.offset is None else predict(part.X, part.offset)
        return *compare(predicted, part.y), read_weights(part.weight, len(predicted), may_be_idle=True)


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
