"""How far each column moves a linear model's predictions, from its coefficients and the fit's statistics.

This is the measure of `models/importance.py`, without a pass over any rows. It is exact for categories and
for columns of two values.
"""

from typing import Any

import numpy as np

from downslope.models.importance import centred, mean_difference

NORMAL_DIFFERENCE = 2 / np.sqrt(np.pi)  # The mean difference of a normal column, in standard deviations.


def estimate_differences(mean: np.ndarray, variance: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """Each column's mean difference: that of a normal column, or less if its range allows no more.

    Of all columns with this mean and range, one that has only its two ends differs most. So a column that is
    nearly always 0 counts by the share of its other rows.
    """
    most = 2 * (high - mean) * ((mean - low) / np.where(low < high, high - low, 1.0))
    return np.minimum(NORMAL_DIFFERENCE * np.sqrt(variance), most).clip(0)


def linear_moves(model: Any) -> np.ndarray:
    layout = model.layout
    coef, mean = centred(layout.spread_out(model.table)), layout.spread_out(model.mean)
    differences = layout.spread_out(_of_old_file(model) if model.differences is None else model.differences)
    numbers = np.abs(coef[:, layout.numbers.span]) * differences[layout.numbers.span]
    # With gaps, a pair has two numbers, or a number and a gap, which is `jump` from the number's mean.
    flagged, gaps, jump = layout.flags.flagged, mean[layout.flags.span], coef[:, layout.flags.span]
    mixed = np.hypot(numbers[:, flagged] / np.sqrt(2), jump)
    numbers[:, flagged] = (1 - gaps) ** 2 * numbers[:, flagged] + 2 * gaps * (1 - gaps) * mixed
    moves = np.zeros(len(model.encoding.names))
    positions = model.encoding.number_positions
    moves[slice(None) if len(positions) == len(moves) else positions] = numbers.mean(axis=0)
    for each in layout.categories:
        moves[each.position] = np.mean([mean_difference(own, mean[each.span]) for own in coef[:, each.span]])
    return moves


def _of_old_file(model: Any) -> np.ndarray:
    """It has only each column's mean and scale, which for a column of 0 and 1 is 1."""
    mean, is_flag = model.mean, (model.scale == 1) & (model.mean > 0) & (model.mean < 1)
    return np.where(is_flag, 2 * mean * (1 - mean), NORMAL_DIFFERENCE * model.scale) * model.free
