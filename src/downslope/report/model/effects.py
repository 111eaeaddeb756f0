"""How each main column acts on the raw prediction: from a coefficient, or as its partial dependence.

Partial dependence (Friedman, 2001) sets a column to each of some values in all of some rows, and takes the
mean prediction.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

from downslope.models.account.calibration import Z_95
from downslope.models.account.coefficients import DRAWN_LEVELS, Coefficients
from downslope.models.account.telling import Account
from downslope.models.importance import centred, with_cells
from downslope.models.linear.model import LinearModel
from downslope.report.model.rows import Rows, expanded
from downslope.tables.block import Block
from downslope.tables.sparse import SparseRows
from downslope.words import count, number

MOST_EFFECTS, MOST_PAIRS = 9, 3
POINTS, PAIR_POINTS = 33, 12  # Along a curve, and along a side of a pair's grid.
HELD_ROWS, HELD_CELLS = 100, 40_000  # The rows in which a column is varied, and their cells at most.
TAIL = 0.005  # The share of the rows at each end that a curve leaves out.
MISSING = "(missing)"


@dataclass(frozen=True)
class Axis:
    """The `values` of a number at which an effect is known; or the places of a category's `levels`.

    `counts` has each level's rows, or whatever is `counted`. `marks` are a number's deciles, and `total`
    counts all of a category's levels. The values of a `cycle` are days of the week, or of any year.
    """

    name: str
    values: np.ndarray
    levels: Sequence[str] = ()
    counts: np.ndarray | None = None
    counted: str = "rows"
    total: int = 0
    marks: np.ndarray = field(default_factory=lambda: np.zeros(0))
    is_date: bool = False
    cycle: bool = False


@dataclass(frozen=True)
class Effect:
    """`values` is (outputs, *the lengths of `axes`), and a `band` has the low and high of one output."""

    axes: Sequence[Axis]
    values: np.ndarray
    caption: str
    band: np.ndarray | None = None
    missing: float | None = None  # The effect of a missing number.


def effects_of(account: Account, rows: Rows | None) -> list[Effect]:
    """Without rows, a net has none. Those that a model holds as tables are in `additive.py`."""
    if account.model.kind == "additive":
        return []
    encoding, effects = account.model.encoding, []
    for column in account.main[:MOST_EFFECTS]:
        made, position = encoding.made_from(column), encoding.source_position(column)
        if all(at in encoding.absorbed or encoding.is_curve(at) for at in made):
            continue
        if account.coefficients and [encoding.names[at] for at in made] == [encoding.input_names[column]]:
            effects.append(_of_coefficients(account, account.coefficients, rows, made[0], position))
        elif rows:
            effects.append(_by_varying(account, rows, [position]))
    effects += [_by_varying(account, rows, pair) for pair in _pairs(account)[:MOST_PAIRS]] if rows else []
    return [each for each in effects if each and np.isfinite(each.values).all()]


def _of_coefficients(
    account: Account, found: Coefficients, rows: Rows | None, made: int, position: int
) -> Effect | None:
    """For the column at `position` in the source, from which only the one at `made` is made."""
    model, places = found.model, found.places(made)
    if made not in model.encoding.levels:
        return _line(found, places, _axis(account, rows, position) if rows else _fitted_range(found, made))
    drawn, levels = found.commonest(made), model.encoding.levels[made]
    own = np.searchsorted(places, drawn)
    counts, counted = (
        model.mean[drawn] * model.run.settings["weight"],
        "weight" if account.is_weighted else "rows",
    )
    if account.is_weighted and rows:
        counts, counted = rows.level_counts(model.encoding.source, position)[own], "rows"
    names = [_level(levels[at]) for at in own]
    axis = Axis(model.encoding.names[made], own, names, counts, counted, len(levels))
    base = [
        _level(levels[at]) for at in np.flatnonzero(np.isin(model.layout.shown[places], model.bases)).tolist()
    ]
    caption = f"Against the base, {base[0]!r}." if base else ""
    band = np.array([_interval(found, place) for place in drawn]).T
    if len(model.table) > 1 or np.isnan(band).all():
        return Effect([axis], model.table[:, drawn], caption)
    return Effect([axis], model.table[:, drawn], f"{caption} Bars are 95% intervals.", band)


def _line(found: Coefficients, places: np.ndarray, axis: Axis | None) -> Effect | None:
    if axis is None:
        return None
    model, place = found.model, places[0]
    away, mean = axis.values - model.mean[place], model.mean[place]
    caption = "Against the mean date." if axis.is_date else f"Against its mean of {number(mean)}."
    effect = Effect([axis], model.table[:, [place]] * away, caption)
    if len(model.table) > 1:
        return effect
    if np.isfinite(slopes := _interval(found, place)).all():
        band = np.sort(np.outer(slopes, away), axis=0)
        effect = replace(effect, band=band, caption=f"{caption} The band is a 95% interval.")
    return replace(effect, missing=float(model.table[0, places[1]])) if len(places) > 1 else effect


def _interval(found: Coefficients, place: int) -> np.ndarray:
    estimate = found.estimate(int(place))
    return np.array([estimate.get("low"), estimate.get("high")], float)


def _fitted_range(found: Coefficients, made: int) -> Axis | None:
    """A number's range at the fit, but for any long tail. An old file does not have it."""
    encoding, ranges = found.model.encoding, found.model.ranges
    if ranges is None:
        return None
    low, high, mean, variance = ranges.stats[:4, encoding.number_positions.index(made)]
    ends = max(low, mean - 3 * variance**0.5), min(high, mean + 3 * variance**0.5)
    return Axis(encoding.names[made], np.linspace(*ends, POINTS), is_date=made in encoding.dates)


def _axis(account: Account, rows: Rows, position: int, points: int = POINTS) -> Axis | None:
    """The commonest levels of a column of the source, or values across those of its rows."""
    encoding = account.model.encoding.source
    name = encoding.names[position]
    if levels := encoding.levels.get(position):
        counts = rows.level_counts(encoding, position)
        own = np.sort(np.argsort(-counts, kind="stable")[: min(DRAWN_LEVELS, np.count_nonzero(counts))])
        names = [_level(levels[at]) for at in own]
        return Axis(name, own, names, counts[own], total=len(levels)) if len(own) > 1 else None
    cells = encoding.cells_of(rows.source, position).astype(float)
    cells = cells[~np.isnan(cells)]
    if len(values := np.unique(cells)) < 2:
        return None
    if len(values) > points:
        low, high = np.quantile(cells, [TAIL, 1 - TAIL], method="nearest")
        values = np.linspace(low, high, points) if low < high else np.linspace(values[0], values[-1], points)
    marks = np.quantile(cells, np.arange(1, 10) / 10, method="nearest")
    return Axis(name, values, marks=marks, is_date=position in encoding.dates)


def _by_varying(account: Account, rows: Rows, positions: Sequence[int]) -> Effect | None:
    """The partial dependence on one or two columns of the source."""
    model, encoding = account.model, account.model.encoding.source
    axes = [_axis(account, rows, at, POINTS if len(positions) == 1 else PAIR_POINTS) for at in positions]
    if not all(axes):
        return None
    known: list[Any] = axes
    most = int(np.clip(HELD_CELLS * len(rows.block) // rows.block.cells, 5, HELD_ROWS))
    held = replace(rows.source[rows.some(most)], offset=None, weight=None)
    grid = np.array(list(product(*(axis.values for axis in known))))
    changed = held[np.tile(np.arange(len(held)), len(grid))]
    if changed.numbers is changed.dense:  # The user's own array may hold whole numbers.
        changed = replace(changed, numbers=changed.dense.astype(float))
    for at, values in zip(positions, np.repeat(grid, len(held), axis=0).T, strict=True):
        column, first = _place_in_block(encoding, at)
        changed = with_cells(changed, np.full(len(changed), column), first + values)
    changed, held = expanded(model.encoding, changed), expanded(model.encoding, held)
    raw = model.raw(changed).reshape(-1, len(grid), len(held))
    shifts = centred(raw - model.raw(held)[:, None])
    values = shifts.mean(axis=2).reshape(-1, *(len(axis.values) for axis in known))
    what = "this column is set" if len(axes) == 1 else "both columns are set"
    caption = f"The mean change when {what} to each value, in {count(len(held), 'row')}."
    if len(axes) > 1 or len(raw) > 1 or (account.coefficients and account.covariance is None):
        return Effect(known, values, caption)
    if account.coefficients and account.covariance is not None:
        margins = _margins(account.coefficients.model, np.array(account.covariance, float), changed, held)
        if np.isnan(margins).any():
            return Effect(known, values, caption)
        caption += " Bars are 95% intervals." if known[0].levels else " The band is a 95% interval."
        return Effect(known, values, caption, values + np.outer([-1, 1], margins))
    own = shifts[0] - shifts[0].mean(axis=0) + values.mean()  # Each row's curve, moved onto the mean one.
    caption += f" The {'bars hold' if known[0].levels else 'band holds'} the middle 80% of those rows."
    return Effect(known, values, caption, np.quantile(own, [0.1, 0.9], axis=1))


def _margins(model: LinearModel, covariance: np.ndarray, changed: Block, held: Block) -> np.ndarray:
    """Of the mean prediction in each copy of `held` that is in `changed`, less that in `held` itself."""
    from downslope.models.linear.inference.summary import listed_coefficients  # It needs Polars.

    def design_means(block: Block) -> np.ndarray:
        numbers = block.numbers.to_dense() if isinstance(block.numbers, SparseRows) else block.numbers
        cells = np.append(numbers.mean(axis=0), block.by_slot(block.weights) / block.weights.sum())
        return model.layout.joined([[1.0]], cells[None], np.zeros((1, 0)))[0, model.layout.shown]

    listed = listed_coefficients(model)
    contrasts = (np.array(list(map(design_means, changed.pieces(len(held))))) - design_means(held))[:, listed]
    used = model.free[listed] & contrasts.any(axis=0)
    variances = np.vecdot(contrasts[:, used] @ covariance[np.ix_(used, used)], contrasts[:, used])
    return Z_95 * np.sqrt(variances.clip(0))


def _place_in_block(encoding: Any, position: int) -> tuple[int, int]:
    """A column's place among the numbers and then the codes, and what makes a level its code."""
    if position not in encoding.levels:
        return encoding.number_positions.index(position), 0
    category = list(encoding.levels).index(position)
    return len(encoding.number_positions) + category, encoding.slot_starts[category]


def _pairs(account: Account) -> list[tuple[int, ...]]:
    """The positions in the source of each two main columns that share a term of a formula."""
    encoding = account.model.encoding
    if encoding.source is encoding or account.model.loss.outputs > 1:
        return []
    main = {encoding.input_names[column]: encoding.source_position(column) for column in account.main}
    terms = (encoding.columns_of(at) for at in range(len(encoding.names)) if at not in encoding.absorbed)
    pairs = (
        tuple(at for name, at in main.items() if name in columns) for columns in terms if len(columns) == 2
    )
    return [pair for pair in dict.fromkeys(pairs) if len(pair) == 2]


def _level(level: str | None) -> str:
    return MISSING if level is None else level
