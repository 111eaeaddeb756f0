"""A date's trend past the fitted rows: how far it may carry a prediction, and how unsure it grows."""

from dataclasses import replace

import numpy as np

from downslope.models.additive.axes import position_of
from downslope.models.additive.effect import Effect
from downslope.tables.block import Block
from downslope.tables.encoding import Encoding

MOST_GROWTH = np.log(10)  # Under a log link.
LAG = 1 / 8  # The share of the fitted dates over which the trend's wandering is measured.
MEMORY = 1 / 5  # The share from which its latest slope is known.


def is_trend(effect: Effect, encoding: Encoding) -> bool:
    """Then its first and last knots lie outside the fitted dates."""
    (axis, *others), dates = effect.axes, encoding.dates
    return (
        not others
        and axis.kind == "number"
        and axis.nodes > 4
        and position_of(encoding, axis.source) in dates
    )


def held_back(trend: Effect) -> Effect:
    """With the same slopes, but level once it has grown by `MOST_GROWTH` past either end."""
    (axis,), values, errors = trend.axes, trend.values.copy(), trend.errors.copy()
    knots = axis.knots.copy()
    for outer, end in ((0, 1), (len(knots) - 1, len(knots) - 2)):
        share = MOST_GROWTH / max(values[0, outer] - values[0, end], MOST_GROWTH)
        for each in (knots, values[0], errors[0]) if share < 1 else ():
            each[outer] = each[end] + share * (each[outer] - each[end])
    return replace(trend, axes=(replace(axis, knots=knots),), values=values, errors=errors)


def forecast_variance(trend: Effect, block: Block) -> np.ndarray:
    """Of each row's raw prediction, from lying outside the fitted dates.

    The trend is taken to wander on as it did about its line, as a random walk whose drift was estimated.
    """
    (axis,), values = trend.axes, trend.values[0, 1:-2]
    knots, days = axis.knots[1:-1], axis.values(block).astype(float)
    span, nearest = np.ptp(knots), days.clip(knots[0], knots[-1])
    starts = knots[0] + span * np.linspace(0, 1 - LAG, 100)
    moves = np.interp(starts + LAG * span, knots, values) - np.interp(starts, knots, values)
    ahead = np.abs(days - nearest) / span
    there, here = (trend.at([axis.locate(each)], trend.errors)[0] for each in (days, nearest))
    wander = moves.var() / LAG * ahead * (1 + ahead / MEMORY)
    return np.nan_to_num(np.maximum(wander, there**2 - here**2))
