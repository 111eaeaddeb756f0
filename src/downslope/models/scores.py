"""How good predictions are: RMSE, MAE, R², deviance, log loss, accuracy and AUC.

The command line, the pages and the estimators' `score` all get their figures here. A `Tally` holds what the
scores need of some rows, and tallies add up, so a table is scored a chunk or a fold at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from downslope.engines.dispatch import for_each_part
from downslope.errors import InputError, counting_from
from downslope.models.losses import Loss
from downslope.models.losses.quantile import weighted_quantiles
from downslope.models.model import likeliest
from downslope.tables.parts import Part
from downslope.tables.targets import check_some_weight, class_positions, read_numbers, read_weights

Scores = dict[str, float]
Predict = Callable[..., np.ndarray]
Weight = np.ndarray | None

# Past this many rows, logits that agree in this many bits count as tied in the AUC, which bounds its memory.
RANKED_ROWS, RANKED_BITS = 1_000_000, 16


@dataclass(frozen=True)
class Tally:
    """`sums` are weighted sums over `rows` rows, by the score's name; that of "rmse" is of the square.

    `centre` and `variance` are the target's, for R². `ranked` has each row's logit, target and weight, for
    the AUC of two classes.
    """

    rows: int = 0
    weight: float = 0.0
    sums: Scores = field(default_factory=dict)
    centre: float = 0.0
    variance: float = 0.0
    ranked: tuple[np.ndarray, ...] = ()

    def __add__(self, other: "Tally") -> "Tally":
        rows, weight = self.rows + other.rows, self.weight + other.weight
        if not (self.weight and other.weight):
            return replace(self if self.weight else other, rows=rows)
        own, theirs, gap = self.weight / weight, other.weight / weight, other.centre - self.centre
        sums = {name: each + other.sums[name] for name, each in self.sums.items()}
        variance = own * self.variance + theirs * other.variance + own * theirs * gap * gap
        is_long = self.ranked and len(self.ranked[0]) > RANKED_ROWS
        earlier = _with_ties_merged(*self.ranked) if is_long else self.ranked
        ranked = tuple(map(np.concatenate, zip(earlier, other.ranked, strict=True)))
        return Tally(rows, weight, sums, self.centre + theirs * gap, variance, ranked)

    def scores(self) -> Scores:
        """One that has no meaning on these rows is NaN."""
        found = {name: each / self.weight for name, each in self.sums.items()}
        if "rmse" in found:
            varies = self.variance > 1e-30 * self.centre * self.centre
            r2 = 1 - found["rmse"] / self.variance if varies else np.nan
            found = {"rmse": found.pop("rmse") ** 0.5, "mae": found.pop("mae"), "r2": r2, **found}
        return found | {"auc": auc(*self.ranked)} if self.ranked else found


def scores(loss: Loss, raw: np.ndarray, target: np.ndarray, weight: Weight) -> Scores:
    return tally(loss, raw, target, weight).scores()


@np.errstate(all="ignore")
def tally(loss: Loss, raw: np.ndarray, target: np.ndarray, weight: Weight) -> Tally:
    """For all the scores that suit `loss`, of the raw predictions (outputs, rows)."""
    if loss.has_classes:
        found = _sums(weight, log_loss=loss.on_rows(raw, target)[0], accuracy=likeliest(raw) == target)
        ranked = raw[0], target, np.ones(len(target)) if weight is None else weight
        return found if loss.outputs > 1 else replace(found, ranked=ranked)
    if loss.link.multiplies:
        return _errors(loss.mean(raw), target, weight, deviance=loss.deviance(raw, target))
    if loss.has_corner:
        own = {"quantile_loss": loss.on_rows(raw, target)[0], "below": target <= raw[0]}
        return _errors(raw[0], target, weight, **own)
    return _errors(loss.mean(raw), target, weight)


def auc(logit: np.ndarray, target: np.ndarray, weight: np.ndarray) -> float:
    """The chance that a positive row outranks a negative one; a tie counts half."""
    ranks = np.unique(logit, return_inverse=True)[1]
    positive, negative = np.bincount(ranks, weight * target), np.bincount(ranks, weight * (1 - target))
    pairs = positive.sum() * negative.sum()
    return float((positive * (np.cumsum(negative) - negative / 2)).sum() / pairs) if pairs else np.nan


def r_squared(predict: Predict, whole: Part) -> float:
    """A regressor's `score`. As in scikit-learn, a constant target gives 1 if it is met, and otherwise 0."""
    total = _over_parts(_tally_numbers, predict, whole)
    found = total.scores()
    is_constant = np.isnan(found["r2"]) and np.isfinite(found["rmse"]) and total.rows > 1
    return float(found["rmse"] == 0) if is_constant else found["r2"]


def quantile_score(loss: Loss, predict: Predict, whole: Part) -> float:
    """A quantile model's `score`: the share by which its loss is under that of the best constant (D²)."""
    parts = for_each_part(partial(_on_part, _rows_to_score, predict), whole)
    predicted, target, weight = np.concatenate(parts, axis=1)
    check_some_weight(weight.any())
    guess = weighted_quantiles(target, weight, loss.shape)
    own, guessed = (weight @ loss.row(raw, target, loss.shape)[0] for raw in (predicted, guess))
    return float(1 - own / guessed if guessed else own == 0)


def _rows_to_score(predicted: np.ndarray, y: Any, weight: Weight) -> np.ndarray:
    target = read_numbers("The target", y, len(predicted))
    return np.array([predicted, target, np.ones(len(target)) if weight is None else weight])


def accuracy(predict: Predict, whole: Part) -> float:
    """A classifier's `score`. A class that the fit never saw counts as a miss."""
    return _over_parts(_tally_classes, predict, whole).scores()["accuracy"]


def _over_parts(compare: Callable[..., Tally], predict: Predict, whole: Part) -> Tally:
    """One reading of a table in any place, so that predictions stay with their own rows' targets."""
    total = sum(for_each_part(partial(_on_part, compare, predict), whole), Tally())
    if not total.rows:
        raise InputError("X has no rows, so there is nothing to score.")
    check_some_weight(total.weight > 0)
    return total


def _on_part(compare: Callable[..., Any], predict: Predict, part: Part) -> Any:
    with counting_from(part.first_row):
        predicted = predict(part.X) if part.offset is None else predict(part.X, part.offset)
        return compare(predicted, part.y, read_weights(part.weight, len(predicted), may_be_all_zero=True))


def _tally_numbers(predicted: np.ndarray, y: Any, weight: Weight) -> Tally:
    return _errors(predicted, read_numbers("The target", y, len(predicted)), weight)


def _tally_classes(predicted: np.ndarray, y: Any, weight: Weight) -> Tally:
    classes, positions = np.unique(predicted, return_inverse=True)
    return _sums(weight, accuracy=class_positions(y, len(positions), classes, allow_new=True) == positions)


def _errors(predicted: np.ndarray, target: np.ndarray, weight: Weight, **more: np.ndarray) -> Tally:
    error = predicted - target
    found = _sums(weight, rmse=error**2, mae=np.abs(error), **more)
    if not found.weight:
        return found
    centre = _sum(target, weight) / found.weight
    return replace(found, centre=centre, variance=_sum((target - centre) ** 2, weight) / found.weight)


def _sums(weight: Weight, **by_row: np.ndarray) -> Tally:
    rows = len(next(iter(by_row.values())))
    total = float(rows if weight is None else weight.sum())
    return Tally(rows, total, {name: _sum(each, weight) for name, each in by_row.items()})


def _sum(values: np.ndarray, weight: Weight) -> float:
    if weight is None:
        return float(values.sum())
    return float((np.where(weight > 0, values, 0) * weight).sum())  # A row of weight 0 may be infinite.


def _with_ties_merged(logit: np.ndarray, target: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, ...]:
    """One entry for each rounded logit, whose target is the share of its weight that is positive."""
    fraction, exponent = np.frexp(logit)
    rounded = np.ldexp(np.round(fraction * 2**RANKED_BITS), exponent - RANKED_BITS)
    distinct, tie = np.unique(rounded, return_inverse=True)
    total = np.bincount(tie, weight)
    return distinct, np.bincount(tie, weight * target) / np.where(total > 0, total, 1), total
