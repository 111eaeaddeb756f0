"""Averaging two fitted linear models whose columns may differ in their levels and gaps."""

from dataclasses import replace
from typing import Any

import numpy as np

from downslope.models.linear.model import LinearModel
from downslope.models.linear.names import Coefficients, move_base_to_zero
from downslope.tables.recoding import slot_map


def blend(earlier: LinearModel, later: LinearModel) -> LinearModel:
    """The mean of two models by their rows' weight. The earlier rows are gone, so they cannot be pooled."""
    names = Coefficients.of(later.encoding, np.union1d(earlier.names.gappy, later.names.gappy), later.classes)
    weights = np.array([model.run.settings["weight"] for model in (earlier, later)])
    both = [_widened(model, names) for model in (earlier, later)]
    table, mean, free, penalised = (
        np.average(pair, axis=0, weights=weights) for pair in zip(*both, strict=True)
    )
    numbers = 1 + len(later.encoding.number_positions)
    flags = slice(numbers, numbers + len(names.gappy))
    table[:, flags] -= (table * mean)[:, 1 + names.gappy]
    for base, span in zip(names.bases(mean), names.categories.values(), strict=True):
        move_base_to_zero(table, base, span)
        free[span], free[base] = 1.0, penalised[span].all()
    later.run.settings["weight"] = float(weights.sum())
    later.run.story.append("The result was then averaged with the earlier fit, by the weight of their rows.")
    scale, shown = np.ones(names.width), names.columns
    scale[:numbers] = later.names.spread_out(later.scale)[:numbers]
    arrays: dict[str, Any] = {
        "table": table,
        "mean": mean,
        "scale": scale,
        "free": free > 0,
        "penalised": penalised > 0,
    }
    return replace(later, names=names, **{name: array[..., shown] for name, array in arrays.items()})


def _widened(model: LinearModel, names: Coefficients) -> list[np.ndarray]:
    """A model's table, mean, free and penalised over more columns. A flag holds a gap's whole effect."""
    numbers, table = 1 + len(model.encoding.number_positions), model.design_table()
    mean, free, penalised = (
        model.names.spread_out(each) for each in (model.mean, model.free, model.penalised)
    )
    has_flag = np.isin(names.gappy, model.names.gappy)
    flags = numbers + np.searchsorted(model.names.gappy, names.gappy) * has_flag - ~has_flag
    slots = numbers + len(model.names.gappy) + slot_map(names.encoding, model.encoding)
    source, is_own = np.r_[:numbers, flags, slots], np.r_[np.ones(numbers), has_flag, np.ones(len(slots))]
    widened = [each[..., source] * is_own for each in (table, mean, free, penalised)]
    widened[0][:, numbers : numbers + len(flags)] += (table * mean)[:, 1 + names.gappy]
    return widened
