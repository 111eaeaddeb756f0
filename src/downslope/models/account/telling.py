"""The account of a model: what it is, how good it is, what matters, and its terms."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from downslope.models.account.coefficients import Coefficients
from downslope.models.account.listing import Listing
from downslope.models.account.quality import Quality, score_text
from downslope.models.linear.model import LinearModel
from downslope.models.model import Model
from downslope.tables.formula.encoding import FormulaEncoding
from downslope.words import count, joined, number, option, percent

MAIN_COLUMNS, MOST_TERMS = 10, 20
NAMED_BOUNDS = 6
_KINDS = {"linear": "A linear model", "net": "A neural net", "additive": "An additive model"}


@dataclass(frozen=True, eq=False)
class Account:
    """`quality` and `estimates` need rows. The command line keeps those of its fit in `origin`."""

    model: Model
    target: str | None
    quality: Quality | None
    estimates: list[dict[str, Any]]
    covariance: Any = None  # Of the coefficients that a summary lists, for the bands of a formula's curves.

    @classmethod
    def of(cls, model: Model) -> Self:
        origin = model.origin
        quality = Quality(**origin["held_out"]) if origin.get("held_out") else None
        target = model.encoding.target or origin.get("target")
        return cls(
            model, target and str(target), quality, origin.get("estimates") or [], origin.get("covariance")
        )

    def with_summary(self, summary: Any) -> Self:
        """With the errors from a linear model's Polars summary."""
        assert self.coefficients is not None
        return replace(self, estimates=self.coefficients.kept_of(summary))

    @cached_property
    def importances(self) -> np.ndarray | None:
        return self.model.importances()

    @cached_property
    def ranked(self) -> np.ndarray:
        """The places in `input_names` of the columns that move the predictions, largest first."""
        shares = np.zeros(0) if self.importances is None else self.importances
        moving = np.flatnonzero(shares)
        return moving[np.argsort(-shares[moving], kind="stable")]

    @property
    def main(self) -> list[int]:
        return self.ranked[:MAIN_COLUMNS].tolist()

    @cached_property
    def coefficients(self) -> Coefficients | None:
        model = self.model
        return Coefficients(model, self.main, self.estimates) if isinstance(model, LinearModel) else None

    def opening(self) -> str:
        model, classes = self.model, self.model.classes
        origin, target = model.origin, "the target" if self.target is None else repr(self.target)
        if classes is None:
            what = target + (f" for each unit of {origin['exposure']!r}" if "exposure" in origin else "")
            if model.loss.has_corner:
                what = f"the {model.loss.shape:g} quantile of {what}"
            elif not model.loss.is_quadratic:
                what += f" ({model.loss.name.replace('_', ' ')} loss)"
        elif len(classes) == 2:
            what = f"whether {target} is {str(classes[1])!r} rather than {str(classes[0])!r}"
        else:
            what = f"the {len(classes):,} classes of {target}"
        encoding = model.encoding.source
        kinds = Counter(encoding.kinds().values()) if encoding.named else {"number": len(encoding.names)}
        columns = [
            count(kinds[kind], kind, plural)
            for kind, plural in (("number", None), ("date", None), ("category", "categories"))
            if kinds.get(kind)
        ]
        rows = "" if self.rows is None else f" in {count(self.rows, 'row')}"
        return f"{_KINDS[model.kind]} of {what}, from {joined(columns) or 'no column'}{rows}."

    @property
    def rows(self) -> int | None:
        return self.model.origin.get("rows", self.model.run.settings.get("rows"))

    def conditions(self) -> list[str]:
        """What else shaped the fit."""
        model, said = self.model, []
        if "weight" in model.origin:
            said.append(f"The rows are weighted by {model.origin['weight']!r}.")
        elif not model.origin and self.is_weighted and model.options.get("class_weight") is None:
            said.append(f"The rows have weights, which add up to {number(model.run.settings['weight'])}.")
        if model.needs_offset and "exposure" not in model.origin:
            exposure = ", the log of its exposure" * model.loss.link.multiplies
            said.append(f"Each row has an offset{exposure}.")
        if model.loss.refits_shape and model.loss.shape:
            said.append(f"The counts' variance is fitted as mean + {number(model.loss.shape)} × mean².")
        elif model.loss.refits_shape:
            said.append("The counts vary no more than Poisson's, so this is the Poisson model.")
        if isinstance(model, LinearModel) and model.options.get("alpha") == "cv":
            said.append(f"Cross-validation chose the penalty {option('alpha', number(model.alpha))}.")
        if stopped := self.coefficients and self.coefficients.stopped():
            more = [f"{len(stopped) - NAMED_BOUNDS:,} more"] * (len(stopped) > NAMED_BOUNDS)
            said.append(f"A bound stopped {joined([*stopped[:NAMED_BOUNDS], *more])}.")
        if isinstance(model.encoding, FormulaEncoding):
            said.append(f"Formula: {model.encoding.text}")
        return said

    @property
    def is_weighted(self) -> bool:
        settings = self.model.run.settings
        return "weight" in settings and settings["weight"] != settings.get("rows")

    def contest(self) -> Listing | None:
        """How each kind of model did, if the best was asked for."""
        if not ((entries := self.model.origin.get("contest")) and self.quality):
            return None
        score = self.quality.main_score(self.model.loss)
        rows = [
            (
                each["model"],
                score_text(score, each["score"]),
                number(each["seconds"], 2),
                "kept" * each["kept"],
            )
            for each in entries
            if not each["refusal"]
        ]
        notes = [f"No {each['model']} model: {each['refusal']}" for each in entries if each["refusal"]]
        return Listing(
            "The kinds, on the same held-out rows", ["model", score, "seconds", ""], rows, (0, 3), notes
        )

    def ranking(self) -> Listing | None:
        """Of the main columns, if there is a choice."""
        shares, names = self.importances, self.model.encoding.input_names
        if shares is None or not self.main or len(names) - len(self.model.encoding.source.ignored) < 2:
            return None
        rows, others = [(names[at], percent(shares[at])) for at in self.main], len(names) - len(self.main)
        rest = percent(max(0.0, 1 - shares[self.main].sum()) * (np.count_nonzero(shares) > len(self.main)))
        notes = [f"The other {count(others, 'column has', 'columns have')} {rest}."] * (others > 0)
        title = "What matters, by each column's share of the movement in the predictions"
        return Listing(title, ["column", "importance"], rows, notes=notes)

    def terms(self) -> Listing | None:
        """A linear model's coefficients, or an additive model's terms."""
        if self.model.kind == "additive":
            return _additive_terms(self.model)
        return self.coefficients.listing() if self.coefficients else None


def _additive_terms(model: Any) -> Listing:
    from downslope.models.additive.tables import summary_table

    table = summary_table(model)
    rows = [
        (name, shape, f"{df:.1f}", percent(share)) for name, shape, df, share in table[:MOST_TERMS].rows()
    ]
    notes = ["The df are degrees of freedom: 1 for a straight line, and more for each bend or level."]
    if left := len(model.effects) - len(rows):
        rest = percent(float(table["importance"][MOST_TERMS:].sum()))
        notes.insert(0, f"The other {count(left, 'term has', 'terms have')} {rest}.")
    return Listing(
        "The terms that add up to a prediction", ["term", "shape", "df", "importance"], rows, (0, 1), notes
    )
