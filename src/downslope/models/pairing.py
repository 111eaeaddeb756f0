"""Predictions beside their own rows' target and weights, from one reading of a table in any place."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from downslope.engines.dispatch import for_each_part
from downslope.errors import InputError, counting_from
from downslope.tables.parts import Part
from downslope.tables.targets import read_weights

Predict = Callable[..., np.ndarray]
Compare = Callable[[np.ndarray, Any], tuple[np.ndarray, ...]]


def compared(predict: Predict, compare: Compare, whole: Part) -> list[Any]:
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
        return *compare(predicted, part.y), read_weights(part.weight, len(predicted), may_be_all_zero=True)
