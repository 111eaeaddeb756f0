"""How good a model is: its scores beside a baseline's, and a paired test of the gap (Diebold and Mariano)."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from downslope.models.account.calibration import Bin, Calibration, bins_listing
from downslope.models.account.listing import Listing
from downslope.models.losses import Loss
from downslope.models.scores import Scores, Tally, tally
from downslope.words import number, percent

CLEARLY = 2  # Standard errors by which a model must beat the baseline,
PLAINLY = 0.5  # unless it cuts the score by this share, which on a few rows is proof enough.
_MEANINGS = {
    "rmse": "the typical error",
    "mae": "the mean size of the errors",
    "r2": "the share of the spread explained",
    "deviance": "the misfit; lower is better",
    "quantile_loss": "the misfit; lower is better",
    "below": "the share at or below the prediction",
    "log_loss": "the surprise; lower is better",
    "accuracy": "the share classed right",
    "auc": "the share of pairs ranked right",
}
_IN_WORDS = {"rmse": "typical error", "mae": "mean error", "log_loss": "log loss"}
_SHARES = ("r2", "accuracy", "auc", "below")

Standing = Literal["better", "unclear", "no better"]


@dataclass(frozen=True)
class Quality:
    """The `scores` of a model and of the `baseline`, on the rows that `how` names.

    `gain` is the fall in the mean loss from the baseline's, in standard errors; an old file has none. A score
    without a meaning is NaN, or None in a file. Class weights distort the probabilities on purpose, so such a
    model is judged without them: by its `gain` then, and by its `plain_cut`.
    """

    scores: Scores
    baseline: Scores
    rows: int
    how: str
    gain: float | None = None
    bins: list[Bin] = field(default_factory=list)
    plain_cut: float | None = None

    @property
    def guess(self) -> str:
        if "quantile_loss" in self.scores:
            return "guessing the quantile"
        return "guessing the shares" if "accuracy" in self.scores else "guessing the mean"

    def cut(self, loss: Loss) -> float:
        """The share of the baseline's main score that the model takes off."""
        if self.plain_cut is not None:
            return self.plain_cut
        own, guessed = (_known(each[self.main_score(loss)]) for each in (self.scores, self.baseline))
        return 1 - own / guessed if guessed > 0 and own == own else 0.0

    def standing(self, loss: Loss) -> Standing:
        gain, cut = np.inf if self.gain is None else self.gain, self.cut(loss)
        if cut <= 1e-9 or gain <= 0:
            return "no better"
        return "better" if gain > CLEARLY or cut > PLAINLY else "unclear"

    def verdict(self, loss: Loss) -> str:
        name, cut = self.main_score(loss), self.cut(loss)
        undone = ", with the class weights undone," * (self.plain_cut is not None)
        gap = f"{_IN_WORDS.get(name, name.replace('_', ' '))}{undone} is {percent(abs(cut))}"
        if (standing := self.standing(loss)) == "better":
            return f"Its {gap} lower than that of {self.guess}."
        if standing == "unclear":
            return f"It is not clearly better than {self.guess}: its {gap} lower, which may be chance."
        return f"It predicts no better than {self.guess}" + (f": its {gap} higher." if cut < -0.005 else ".")

    def remarks(self, loss: Loss, classes: Any) -> list[str]:
        """What an accuracy is worth, and how well the predictions sort the rows."""
        remarks = []
        if "accuracy" in self.scores:
            own, guessed = (percent(each["accuracy"]) for each in (self.scores, self.baseline))
            remarks.append(
                f"It classes {own} of the rows right, and naming the commonest class gets {guessed}."
            )
        if (lift := self.lift(loss)) is not None and self.standing(loss) == "better":
            share, found = f"{lift[0, 1]:.0%}", percent(lift[1, 1])
            what = f"rows of {str(classes[1])!r}" if loss.has_classes else "target's total"
            remarks.append(f"The {share} with the highest predictions hold {found} of the {what}.")
        return remarks

    def lift(self, loss: Loss) -> np.ndarray | None:
        """The running shares of the weight and of the target, from the highest predictions down."""
        if len(self.bins) < 3 or loss.outputs > 1 or not (loss.has_classes or loss.link.multiplies):
            return None
        weight, actual = np.array([[0, 0], *([each["weight"], each["actual"]] for each in self.bins[::-1])]).T
        running = np.cumsum([weight, weight * actual], axis=1)
        return running / running[:, -1:] if running[1, -1] > 0 else None

    def listing(self) -> Listing:
        rows = [
            [name, score_text(name, own), score_text(name, self.baseline[name]), _MEANINGS.get(name, "")]
            for name, own in self.scores.items()
        ]
        return Listing(f"Scored on {self.how}", ["score", "model", self.guess, ""], rows, (0, 3))

    def bins_listing(self, loss: Loss, per_unit: str = "") -> Listing:
        names = ["lowest", *map(str, range(2, len(self.bins))), "highest"]
        return bins_listing(f"Actual against expected{per_unit}", "predictions", names, self.bins, loss)

    def main_score(self, loss: Loss) -> str:
        """The score that is nearest to the loss: the one that only this loss has, if there is one."""
        own = [name for name in self.scores if name not in ("rmse", "mae", *_SHARES)]
        return own[0] if own else "rmse" if loss.is_quadratic else "mae"


@dataclass(frozen=True)
class Comparison:
    """What a `Quality` needs of some rows. These add up, over chunks and folds.

    With `f` each row's fall in loss and `w` its weight, `gains` has the sums of wf, (wf)², w²f and w².
    """

    own: Tally = field(default_factory=Tally)
    guessed: Tally = field(default_factory=Tally)
    calibration: Calibration = field(default_factory=Calibration)
    gains: Any = 0.0
    undone: int = 0  # The rows whose fall was measured without the class weights.

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls,
        loss: Loss,
        raw: np.ndarray,
        guessed: np.ndarray,
        target: np.ndarray,
        weight: Any,
        offset: Any,
        factors: np.ndarray | None = None,
    ) -> Self:
        """`raw` and `guessed` are the raw predictions of the model and the baseline, with any `offset`.

        `factors` are the fit's class weights, whose logs shift the logits (King and Zeng, 2001).
        """
        weights, plain = np.ones(len(target)) if weight is None else weight, raw
        if is_undone := factors is not None and bool(factors.all()):
            logs = np.log(factors)[:, None]  # type: ignore[arg-type]
            plain = raw - (logs if len(raw) > 1 else logs[1:] - logs[:1])
        fall = weights * (loss.on_rows(guessed, target)[0] - loss.on_rows(plain, target)[0])
        return cls(
            tally(loss, raw, target, weight),
            replace(tally(loss, guessed, target, weight), ranked=()),
            Calibration.of(loss, raw, target, weight, offset),
            np.array([fall.sum(), fall @ fall, fall @ weights, weights @ weights]),
            len(target) * is_undone,
        )

    def __add__(self, other: "Comparison") -> "Comparison":
        return Comparison(*(own + theirs for own, theirs in zip(*map(_values, (self, other)), strict=True)))

    def in_brief(self) -> Self:
        """With nothing left of single rows, so that many can be held: no AUC, and one bin."""
        whole = Calibration(self.calibration.sums.sum(axis=1, keepdims=True))
        return replace(self, own=replace(self.own, ranked=()), calibration=whole)

    def scores(self) -> tuple[Scores, Scores]:
        """The model's and the baseline's."""
        own, baseline = self.own.scores(), self.guessed.scores()
        if "auc" in own:  # The guess ranks nothing, though the folds' guesses differ a little.
            baseline["auc"] = np.nan if np.isnan(own["auc"]) else 0.5
        return own, baseline

    @np.errstate(all="ignore")
    def quality(self, how: str, flattery: float = 0.0, whole: Self | None = None) -> Quality:
        """`flattery` is the fall in the mean loss that is to be expected from scoring the fitted rows.

        If these rows are one group, `whole` has all groups.
        """
        total, squares, crossed, squared_weight = self.gains
        mean = total / self.own.weight
        error = np.sqrt(max(0, squares - 2 * mean * crossed + mean**2 * squared_weight)) / self.own.weight
        gain = float(np.nan_to_num((mean - flattery) / error))
        every = (whole or self).calibration
        bins = self.calibration.bins(every) if np.isfinite(self.calibration.sums).all() else []
        own, baseline = self.scores()
        plain_cut = float(mean / baseline["log_loss"]) if self.undone else None
        return Quality(own, baseline, self.own.rows, how, gain, bins, plain_cut)


def groups_listing(
    column: str, groups: list[tuple[str | None, Quality]], loss: Loss, per_unit: str
) -> Listing:
    """Actual against expected in each group, and its main score. Each `Quality` has one bin."""
    groups = [(name, each) for name, each in groups if each.bins]
    names = ["(missing)" if name is None else name for name, _ in groups]
    title, bins = f"Actual against expected{per_unit}, by {column!r}", [each.bins[0] for _, each in groups]
    listing = bins_listing(title, column, names, bins, loss)
    if not groups:
        return listing
    score = groups[0][1].main_score(loss)
    rows = [
        [*row, score_text(score, each.scores[score]), score_text(score, each.baseline[score])]
        for row, (_, each) in zip(listing.rows, groups, strict=True)
    ]
    return replace(listing, header=[*listing.header, score, groups[0][1].guess], rows=rows)


def score_text(name: str, value: float | None) -> str:
    if value is None or value != value:
        return "none"
    return f"{round(value, 4) + 0.0:.4f}" if name in _SHARES and value > -10 else number(value)


def _known(score: float | None) -> float:
    return np.nan if score is None else score


def _values(comparison: Comparison) -> Any:
    return vars(comparison).values()
