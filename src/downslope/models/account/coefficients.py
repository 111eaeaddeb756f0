"""A linear model's coefficients with their errors: all of them, or those of its main columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from downslope.models.account.listing import Listing
from downslope.models.importance import centred
from downslope.models.linear.model import LinearModel
from downslope.words import count, number

MOST_LISTED, MOST_COVARYING = 40, 200
LISTED_LEVELS, DRAWN_LEVELS = 3, 14  # Of each main category, in a table that is not whole and in a picture.
# Multiplications that errors may cost when nobody asked for them. This is about a second.
AFFORDABLE_WORK = 1e10
BASE, CURVE = "base", "a smooth curve, which the report draws"

Estimate = dict[str, Any]  # A row of the summary.


@dataclass(frozen=True, eq=False)
class Coefficients:
    """`main` are the input columns that matter most, and `estimates` any rows of the summary.

    A *place* is a column of the model's table.
    """

    model: LinearModel
    main: Sequence[int]
    estimates: Sequence[Estimate] = ()

    @property
    def fitted(self) -> int:
        """How many were free to move, the intercept included."""
        return int(self.model.free.sum()) * len(self.model.table)

    @property
    def are_few(self) -> bool:
        """Absorbed categories are not listed."""
        return len(self.model.table) * int((~self._is_absorbed).sum()) <= MOST_LISTED

    def errors_are_worthwhile(self) -> bool:
        """Whether they would be shown, and add little to the fit's time."""
        model, layout = self.model, self.model.layout
        largest = max((each.size for each in layout.categories), default=0)
        inverted = model.table.size - largest * (len(model.table) == 1)
        in_a_row = len(model.table) * (layout.flags.end + len(layout.categories))
        is_cheap = 3 * inverted**3 + model.run.settings["rows"] * in_a_row**2 <= AFFORDABLE_WORK
        return model.run.converged and (self.are_few or (is_cheap and not model.options.get("alpha")))

    @property
    def bands_need_covariance(self) -> bool:
        """Whether a formula makes several columns of one, or a function of it, and that can be afforded."""
        model, encoding = self.model, self.model.encoding
        is_made = encoding.source is not encoding and not set(encoding.names) <= set(encoding.input_names)
        return is_made and len(model.table) == 1 and int((~self._is_absorbed).sum()) <= MOST_COVARYING

    def kept_of(self, summary: Any) -> list[Estimate]:
        """The rows of a Polars summary that a table or a picture shows. The model file keeps them."""
        drawn = [place for at in self._positions for place in self.commonest(at)]
        names = [self.name(place) for place in {*self._listed, *drawn}]
        return summary.filter(summary["term"].is_in(names)).to_dicts()

    def estimate(self, place: int, output: int = 0) -> Estimate:
        """With no errors, it has only the coefficient, and any note that needs no rows."""
        model, coef = self.model, float(self.model.table[output, place])
        note = BASE if model.layout.shown[place] in model.bases and not coef else None
        if any(curve.axes[0].column + 1 == model.layout.shown[place] for curve in model.curves):
            note = CURVE
        key = (model.layout.outputs[output], self.name(place), coef)
        found = self._by_key.get(key) or {
            "coef": coef,
            "note": "at its bound" if self._stopped[place] else None,
        }
        return found | {"note": note} if note else found

    def name(self, place: int) -> str:
        return self.model.layout.column_name(int(self.model.layout.shown[place]))

    def places(self, position: int) -> np.ndarray:
        """Of a column of the encoding: its levels; or its number, and then any flag for missing cells."""
        layout, encoding = self.model.layout, self.model.encoding
        if position in encoding.levels:
            return self._place_of[next(each for each in layout.categories if each.position == position).span]
        at = encoding.number_positions.index(position)
        return self._place_of[
            [layout.numbers.span.start + at, *layout.flags.columns[layout.flags.flagged == at]]
        ]

    def commonest(self, position: int) -> np.ndarray:
        places = self.places(position)
        return np.sort(places[np.argsort(-self.model.mean[places], kind="stable")[:DRAWN_LEVELS]])

    def stopped(self) -> list[str]:
        """Each coefficient that a bound stopped, with its value."""
        table = self.model.table
        return [
            self.name(place) + (f" at {number(table[0, place])}" if len(table) == 1 else "")
            for place in np.flatnonzero(self._stopped & self.model.free).tolist()
        ]

    def listing(self) -> Listing:
        model, outputs = self.model, range(len(self.model.table))
        if self.are_few:
            title, cells = "", [(place, output) for output in outputs for place in self._listed]
        else:
            title = f"The main columns' coefficients, of {count(self.fitted, 'that was', 'that were')} fitted"
            cells = [(place, int(np.abs(model.table[:, place]).argmax())) for place in self._listed]
        columns = {"term": [self.name(place) for place, _ in cells]}
        columns |= (
            {"class": [model.layout.outputs[output] for _, output in cells]} if len(outputs) > 1 else {}
        )
        texts, estimates = range(len(columns)), [self.estimate(*cell) for cell in cells]
        writers: dict[Any, Any] = {"coefficient": number, ratio_name(model): ratio_text}
        for header in filter(None, writers):  # A curve's own coefficient only rescales it, and is about 1.
            columns[header] = [
                "" if each["note"] == CURVE else writers[header](each["coef"]) for each in estimates
            ]
        for key, header in {"std_error": "std error", "low": "95% from", "high": "to"}.items():
            if any(each.get(key) is not None for each in estimates):
                columns[header] = ["" if each.get(key) is None else number(each[key]) for each in estimates]
        reasons = [
            each for each in dict.fromkeys(each["note"] for each in estimates) if each not in (None, BASE)
        ]
        marks = {BASE: BASE} | {reason: f"({at})" for at, reason in enumerate(reasons, 1)}
        chances = [
            f"{_chance(each.get('p_value'))} {marks.get(each['note'], '')}".strip() for each in estimates
        ]
        if any(chances):
            columns["p" if self.estimates else ""] = chances
        notes = [*(f"{marks[reason]} {reason}" for reason in reasons), *self._method(), *self._likelihood()]
        notes += ["Each term is shown for the class that it moves most."] * (
            len(outputs) > 1 and not self.are_few
        )
        return Listing(
            title, list(columns), list(zip(*columns.values(), strict=True)), texts, notes, "std error"
        )

    def _method(self) -> list[str]:
        first = self.estimates[0] if self.estimates else {}
        if not first.get("method"):
            return []
        is_shown = first.get("dispersion") is not None
        dispersion = f" Dispersion: {number(first['dispersion'], 3)}." if is_shown else ""
        return [f"Errors: {first['method']}.{dispersion}"]

    def _likelihood(self) -> list[str]:
        """With two decimals at least, since these are read by their differences."""
        names = {"deviance": "Deviance", "log_likelihood": "Log-likelihood", "aic": "AIC"}
        said = [
            f"{names[name]}: {f'{figure:,.2f}' if 10 <= abs(figure) < 1e12 else number(figure)}."
            for name, figure in self.model.likelihood.items()
        ]
        return [" ".join(said)] if said else []

    @cached_property
    def _listed(self) -> list[int]:
        first = int(not self.model.options.get("fit_intercept", True) or bool(self.model.encoding.absorbed))
        if self.are_few:
            return (first + np.flatnonzero(~self._is_absorbed[first:])).tolist()
        return [*range(first, 1), *(place for at in self._positions for place in self._weightiest(at))]

    @cached_property
    def _positions(self) -> list[int]:
        """In the encoding, of the main columns. Of a formula's, the first few that are made from each."""
        encoding = self.model.encoding
        made = (at for column in self.main for at in encoding.made_from(column)[: 1 + LISTED_LEVELS])
        return [at for at in dict.fromkeys(made) if at not in encoding.absorbed]

    @cached_property
    def _is_absorbed(self) -> np.ndarray:
        layout = self.model.layout
        absorbed = [
            at for at, each in enumerate(layout.categories) if each.position in layout.encoding.absorbed
        ]
        return np.isin(layout.category_of[layout.shown], absorbed)

    def _weightiest(self, position: int) -> list[int]:
        """A category's base, and the levels that move the most rows furthest."""
        model, places = self.model, self.places(position)
        if position not in model.encoding.levels:
            return places.tolist()
        effects, shares = centred(model.table[:, places]), model.mean[places]
        sizes = shares * np.abs(effects - (effects @ shares)[:, None]).sum(axis=0)
        sizes[np.isin(model.layout.shown[places], model.bases)] = np.inf
        return places[np.argsort(-sizes, kind="stable")[: 1 + LISTED_LEVELS]].tolist()

    @cached_property
    def _place_of(self) -> np.ndarray:
        return self.model.layout.spread_out(np.arange(len(self.model.free)))

    @cached_property
    def _stopped(self) -> np.ndarray:
        return self.model.at_bounds()

    @cached_property
    def _by_key(self) -> dict[tuple[str, str, float], Estimate]:
        """With the value, since a column may be named like the intercept or like another's level."""
        return {(each.get("class", ""), each["term"], each["coef"]): each for each in self.estimates}


def ratio_name(model: Any) -> str | None:
    """What the exponential of an effect is, if it has a meaning."""
    if model.loss.link.multiplies:
        return "ratio"
    return "odds ratio" if model.loss.has_classes and model.loss.outputs == 1 else None


def ratio_text(effect: float) -> str:
    """A ratio near 1 keeps two digits of its distance from 1. One that no float can hold is left out."""
    zeros = int(np.clip(-np.log10(abs(effect)), 0, 8)) if 0 < abs(effect) < 1 else 0
    return number(math.exp(effect), max(4, zeros + 3)) if abs(effect) < 700 else ""


def _chance(p_value: float | None) -> str:
    return "" if p_value is None else "<0.001" if p_value < 0.001 else f"{p_value:.3f}"
