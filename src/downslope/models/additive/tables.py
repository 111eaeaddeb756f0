"""An additive model as tables for a reader: one effect with its band, and a summary of the terms."""

from collections.abc import Sequence
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np
import polars as pl

from downslope.errors import InputError, check_number
from downslope.models.additive.axes import Axis, find_source, name_of, order_of, position_of
from downslope.models.additive.effect import Effect
from downslope.models.additive.model import AdditiveModel
from downslope.models.model import Model
from downslope.tables.calendar import WEEKDAYS
from downslope.tables.encoding import Encoding
from downslope.words import listing


def effect_table(
    model: Model, effects: Sequence[Effect], names: Sequence[Any], level: float = 0.95, is_whole: bool = False
) -> pl.DataFrame:
    """A row for each knot or level, or each cell of a pair, and for each class past two.

    If it `is_whole`, it also has what only new rows meet: gaps, unseen levels, and a trend's far ends.
    """
    check_number("level", level, above=0, most=1 - 1e-12)
    encoding = model.encoding
    sources = [find_source(encoding, name, [each.axes[0].source for each in effects]) for name in names]
    found = [each for each in effects if sorted(axis.source for axis in each.axes) == sorted(sources)]
    if not found:
        two = tuple(name_of(encoding, source) for source in sources)
        raise InputError(f"The model has no pair of {listing(two)}. To have one, fit with pairs=[{two!r}].")
    effect, own = found[0], {each.axes[0].source: each for each in effects if len(each.axes) == 1}
    axes = {axis.source: axis for axis in effect.axes}
    ticks = [_ticks(encoding, axes[source], own[source], is_whole) for source in sources]
    cells = [each.ravel() for each in np.indices([len(labels) for labels, _ in ticks])]
    positions = {source: at[cell] for source, (_, at), cell in zip(sources, ticks, cells, strict=True)}
    values, errors = (
        effect.at([positions[each] for each in axes], table) for table in (effect.values, effect.errors)
    )
    margin = NormalDist().inv_cdf(0.5 + level / 2) * errors.ravel()
    numbers = {"effect": values.ravel(), "low": values.ravel() - margin, "high": values.ravel() + margin}
    if len(values) > 1:
        numbers = {"class": np.repeat(np.asarray(model.classes), values.shape[1]).tolist()} | numbers
    labels = [each.gather(np.tile(cell, len(values))) for (each, _), cell in zip(ticks, cells, strict=True)]
    titles = [(name := name_of(encoding, each)) + " (column)" * (name in numbers) for each in sources]
    return pl.DataFrame(dict(zip(titles, labels, strict=True)) | numbers)


def all_effects(model: AdditiveModel) -> pl.DataFrame:
    """The intercept and every term in one table, from which a row can be scored by hand."""
    classes = {"class": np.asarray(model.classes).tolist()} if model.loss.outputs > 1 else {}
    tables = [pl.DataFrame({"term": "intercept", **classes, "effect": model.intercept})]
    for term, effect in zip(model.names, model.effects, strict=True):
        sources = sorted((axis.source for axis in effect.axes), key=partial(order_of, model.encoding))
        table = effect_table(
            model, model.effects, [name_of(model.encoding, each) for each in sources], is_whole=True
        )
        labels = {
            name: pl.nth(at).cast(pl.String)
            for at, name in enumerate(("value", "other_value")[: len(sources)])
        }
        tables.append(table.select(pl.nth(range(len(sources), table.width)), term=pl.lit(term), **labels))
    first = pl.DataFrame(schema=dict.fromkeys(("term", "value", "other_value"), pl.String))
    return pl.concat([first, *tables], how="diagonal")


def summary_table(model: AdditiveModel) -> pl.DataFrame:
    """The terms, with the one that moves the predictions most first."""
    moves = model.term_moves
    columns = {
        "term": model.names,
        "shape": list(map(shape_of, model.effects)),
        "df": [each.freedom for each in model.effects],
        "importance": moves / (moves.sum() or 1.0),
    }
    types: Any = {"term": pl.String, "shape": pl.String, "df": pl.Float64, "importance": pl.Float64}
    return pl.DataFrame(columns, types).sort("importance", descending=True, maintain_order=True)


def shape_of(effect: Effect) -> str:
    """In a word: flat, pair, levels, cycle, straight, rising, falling or curved."""
    axis, curves = effect.axes[0], effect.values[:, :-1]
    if not effect.values.any():
        return "flat"
    if len(effect.axes) == 2 or axis.kind != "number":
        return "pair" if len(effect.axes) == 2 else "levels" if axis.is_level else "cycle"
    along, size = (axis.knots - axis.knots[0]) / (np.ptp(axis.knots) or 1.0), np.ptp(curves)
    if np.abs(curves - curves[:, :1] - np.outer(curves[:, -1] - curves[:, 0], along)).max() <= 0.01 * size:
        return "straight"
    fall, rise = (np.abs(way.accumulate(curves, axis=1) - curves).max() for way in (np.maximum, np.minimum))
    return "rising" if fall <= 0.01 * size else "falling" if rise <= 0.01 * size else "curved"


def _ticks(encoding: Encoding, axis: Axis, own: Effect, is_whole: bool) -> tuple[pl.Series, np.ndarray]:
    """The values at which an axis is shown, and their positions. `own` is its column's own effect."""
    position, knots = position_of(encoding, axis.source), axis.knots
    if axis.is_level:
        slots = own.axes[0].knots.astype(int)
        levels = [
            encoding.levels[position][slot] for slot in (slots - encoding.slot_starts[axis.column]).tolist()
        ]
        labels = pl.Series(levels + ["(any other)"] * is_whole, dtype=pl.String)
        return labels, axis.locate(np.append(slots, encoding.slot_starts[-1])[: len(labels)])
    is_trend = axis.kind == "number" and position in encoding.dates
    if is_trend and len(knots) > 2 and not is_whole:  # The outer knots only carry the trend on.
        knots = knots[1:-1]
    labels = pl.Series(
        WEEKDAYS if axis.kind == "weekday" else knots[knots < 366] if axis.kind == "season" else knots
    )
    knots = knots[: len(labels)]
    if axis.kind == "season":  # As a day of the year 2000, which has a 29 February.
        labels = (labels + 10_957).cast(pl.Int32).cast(pl.Date).dt.strftime("%m-%d")
    elif is_trend:
        labels = (labels * 86_400_000).round().cast(pl.Int64).cast(pl.Datetime("ms"))
        labels = labels if (knots % 1).any() else labels.cast(pl.Date)
    if own.shares[-1] or is_whole:
        labels, knots = labels.extend_constant(None, 1), np.append(knots, np.nan)
    return labels, axis.locate(knots)
