"""`score`, for any target that `fit` takes: a column's name, a Dask series, labels of any type."""

from typing import Any

import numpy as np

from downslope.tables.cells import is_dask, is_from
from downslope.tables.parts import Part, columns_of
from downslope.tables.targets import class_positions, read_numbers, read_weights


def r_squared(predicted: Any, X: Any, y: Any, sample_weight: Any) -> float:
    from sklearn.metrics import r2_score

    Part(X, y, sample_weight).check_names(columns_of(X))
    predicted = np.asarray(predicted)
    target = read_numbers("The target", _values(X, y), len(predicted))
    weight = read_weights(_values(X, sample_weight), len(predicted))
    return float(r2_score(target, predicted, sample_weight=weight))


def accuracy(predicted: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """A class that the fit never saw counts as a miss."""
    Part(X, y, sample_weight).check_names(columns_of(X))
    classes, positions = np.unique(np.asarray(predicted), return_inverse=True)
    right = class_positions(_values(X, y), len(positions), classes, allow_new=True) == positions
    return float(np.average(right, weights=read_weights(_values(X, sample_weight), len(positions))))


def _values(X: Any, given: Any) -> Any:
    if isinstance(given, str):
        given = X.select(given).collect().to_series() if is_from("polars", "LazyFrame", X) else X[given]
    return given.compute() if is_dask(given) else given
