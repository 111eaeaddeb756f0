"""The terms of an additive model, and the curves of a formula's `s(x)`, as effects. They need no rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from downslope.models.account.coefficients import DRAWN_LEVELS
from downslope.models.account.telling import Account
from downslope.models.additive.axes import name_of
from downslope.models.additive.effect import Effect as Term
from downslope.models.additive.model import AdditiveModel
from downslope.models.additive.tables import effect_table
from downslope.models.linear.model import LinearModel
from downslope.report.model.effects import MISSING, Axis, Effect

MOST_TERMS, MOST_PAIRS = 9, 6
YEAR_2000 = 10_957  # Its first day, from 1970. A season is drawn over that leap year.


def own_effects(account: Account) -> list[Effect]:
    """A formula's smooth curves; or the terms of single columns that matter most, and then such pairs."""
    model = account.model
    terms = drawn = model.curves if isinstance(model, LinearModel) else ()
    if isinstance(model, AdditiveModel):
        terms, moves = model.effects, model.term_moves
        ranked = [terms[at] for at in np.argsort(-moves, kind="stable").tolist() if moves[at]]
        singles, pairs = ([term for term in ranked if len(term.axes) == size] for size in (1, 2))
        drawn = [*singles[:MOST_TERMS], *pairs[:MOST_PAIRS]]
    own = {term.axes[0].source: term for term in terms if len(term.axes) == 1}
    effects = (_effect(account, terms, [own[axis.source] for axis in term.axes]) for term in drawn)
    return [each for each in effects if all(len(axis.values) > 1 for axis in each.axes)]


def _effect(account: Account, terms: Sequence[Term], own: list[Term]) -> Effect:
    """From the table that `effect` gives a user. `own` has the term of each of its columns alone."""
    names = [name_of(account.model.encoding, term.axes[0].source) for term in own]
    table = effect_table(account.model, terms, names, 0.95)
    labels = [table.to_series(at).alias("").unique(maintain_order=True) for at in range(len(own))]
    figures: Any = table.select("effect", "low", "high").to_numpy().T.reshape(3, -1, *map(len, labels))
    names = names if account.coefficients is None else [names[0][2:-1]]  # Without the s().
    axes, kept = zip(*(_axis(account, *each) for each in zip(names, labels, own, strict=True)), strict=True)
    values, *band = figures[:, :, *np.ix_(*kept)]
    if len(own) > 1:
        whose = "" if len(values) == 1 else ", for the class that it moves most"
        return Effect(axes, values, f"What the pair adds to its two columns' own effects{whose}.")
    effect = Effect(axes, values, "Against the mean row.")
    if len(values) > 1:
        return effect
    shape = "Bars are 95% intervals." if axes[0].levels else "The band is a 95% interval."
    missing = float(figures[0, 0, -1]) if labels[0].has_nulls() and not axes[0].levels else None
    return replace(effect, band=np.concatenate(band), caption=f"{effect.caption} {shape}", missing=missing)


def _axis(account: Account, name: str, labels: pl.Series, own: Term) -> tuple[Axis, np.ndarray]:
    """And which of the `labels` it shows."""
    kind, knots = own.axes[0].kind, own.axes[0].knots
    if kind in ("level", "weekday"):
        counts = own.shares[: len(labels)] * account.model.run.settings["weight"]
        kept = np.sort(np.argsort(-counts, kind="stable")[:DRAWN_LEVELS])
        levels = labels.fill_null(MISSING).gather(kept).to_list()
        counted = "weight" if account.is_weighted else "rows"
        return Axis(name, kept, levels, counts[kept], counted, len(labels), cycle=kind == "weekday"), kept
    labels, is_date = labels.drop_nulls(), labels.dtype.is_temporal()
    if kind == "season":
        return Axis(name, YEAR_2000 + knots[: len(labels)], is_date=True, cycle=True), np.arange(len(labels))
    values = labels.dt.epoch("ms").to_numpy() / 86_400_000 if is_date else labels.to_numpy()
    kept = np.arange(len(values))
    if len(values) > 6:  # A long tail would squeeze the rest of the curve into a corner.
        inner = values[-2] - values[1]
        kept = kept[int(values[1] - values[0] > inner) : len(kept) - int(values[-1] - values[-2] > inner)]
    below = np.cumsum(own.shares[:-1]) / own.shares[:-1].sum()
    marks = knots[np.searchsorted(below, np.arange(1, 10) / 10)]
    return Axis(name, values[kept], marks=marks, is_date=is_date), kept
