"""Scores that are added up chunk by chunk and fold by fold, for a model and for guessing the mean."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from downslope.cli.data.rows import EXPOSURE, OFFSET, TARGET, WEIGHT, Rows
from downslope.models.losses import Loss
from downslope.models.model import Model
from downslope.models.scores import auc, scores
from downslope.tables.block import Block
from downslope.tables.cells import label_text
from downslope.tables.targets import class_positions

Scores = dict[str, float]

# Past this many rows, logits that agree in this many bits count as tied in the AUC, which bounds its memory.
RANKED_ROWS, RANKED_BITS = 1_000_000, 16


@dataclass(frozen=True)
class Guess:
    """What rows say without their features: the mean (for each unit of exposure), or the classes' shares."""

    rows: int
    mean: float = 0.0
    shares: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Rows, has_classes: bool) -> Self:
        weight = rows.weight
        if has_classes:
            groups = rows.query.group_by(TARGET).agg(weight.sum().alias("weight"), pl.len()).collect()
            groups = groups.sort(TARGET)
            shares = zip(
                map(label_text, groups[TARGET]), groups["weight"] / groups["weight"].sum(), strict=True
            )
            return cls(int(groups["len"].sum()), shares=dict(shares))
        exposure = weight * pl.col(EXPOSURE) if EXPOSURE in rows.roles else weight
        number, mean = rows.aggregate(pl.len(), (weight * pl.col(TARGET)).sum() / exposure.sum())
        return cls(number, mean)


class Scorer:
    """Scores on `classes`, of which a model may know only some. It gives the others the chance of one row."""

    def __init__(self, loss: Loss, classes: list[str]) -> None:
        self.loss, self.classes, self.rows = loss, classes, 0
        self._model, self._baseline, self._ranks = _Tally(loss), _Tally(loss), _Ranks()

    def add(self, chunk: Rows, guess: Guess, model: Model | None = None, block: Block | None = None) -> None:
        """`block` is the chunk as `model` encodes it. With no model, the guess stands in for one."""
        column, weight = chunk.column(TARGET), chunk.column(WEIGHT)
        rows, weight = len(column), None if weight is None else weight.to_numpy()
        with np.errstate(all="ignore"), chunk.naming_rows():
            if self.classes:
                target = class_positions(column, rows, np.array(self.classes, object))
            else:
                target = column.cast(pl.Float64).to_numpy()
                self.loss.check_target(target)
            guessed = self._guessed(chunk, guess, rows)
            raw = guessed if model is None or block is None else self._predicted(model, block, guess)
            self._model.add(raw, target, weight)
            self._baseline.add(guessed, target, weight)
        if len(self.classes) == 2:
            self._ranks.add(raw[0], target, weight)
        self.rows += rows

    def result(self) -> tuple[Scores, Scores]:
        """The model's scores and the guess's."""
        own, baseline = self._model.result(), self._baseline.result()
        if len(self.classes) == 2:  # The guess ranks nothing, though the folds' guesses differ a little.
            own["auc"] = self._ranks.auc()
            baseline["auc"] = np.nan if np.isnan(own["auc"]) else 0.5
        return own, baseline

    def _guessed(self, chunk: Rows, guess: Guess, rows: int) -> np.ndarray:
        if self.classes:
            raw = self._widened(np.array([[*guess.shares.values()]]), list(guess.shares), guess)
            return np.repeat(raw, rows, axis=1)
        raw = np.full((1, rows), self.loss.link.to_raw(guess.mean))
        return raw + chunk.column(OFFSET).to_numpy() if EXPOSURE in chunk.roles else raw

    def _predicted(self, model: Model, block: Block, guess: Guess) -> np.ndarray:
        raw = model.raw(block)
        if model.classes is None or len(model.classes) == len(self.classes):
            return raw
        return self._widened(model.loss.mean(raw), list(map(label_text, model.classes)), guess)

    def _widened(self, chances: np.ndarray, known: list[str], guess: Guess) -> np.ndarray:
        """Raw predictions for all classes, from the chances (rows, known) of some."""
        position = {label: at for at, label in enumerate(self.classes)}
        logs = np.full((len(position), len(chances)), -np.log(guess.rows + 1.0))
        logs[[position[label] for label in known]] = np.log(np.maximum(chances.T, np.finfo(float).tiny))
        return logs if len(logs) > 2 else logs[1:] - logs[:1]


class _Tally:
    """The scores that are means over rows, or follow from such."""

    def __init__(self, loss: Loss) -> None:
        self.loss, self.weight = loss, 0.0
        self.sums: Counter[str] = Counter()
        self.targets: list[tuple[float, float, float]] = []  # The weight, mean and variance of each chunk.

    def add(self, raw: np.ndarray, target: np.ndarray, weight: np.ndarray | None) -> None:
        total = len(target) if weight is None else weight.sum()
        found = scores(self.loss, raw, target, weight)
        if "rmse" in found:
            mean = np.average(target, weights=weight)
            self.targets.append((total, mean, np.average((target - mean) ** 2, weights=weight)))
            found["rmse"] **= 2
        self.sums.update({name: total * each for name, each in found.items()})
        self.weight += total

    def result(self) -> Scores:
        found = {name: float(each / self.weight) for name, each in self.sums.items()}
        if "rmse" in found:
            weights, means, variances = np.array(self.targets).T
            between = (means - np.average(means, weights=weights)) ** 2
            spread = np.average(variances + between, weights=weights)
            found["r2"] = float(1 - found["rmse"] / spread) if spread > (1e-15 * means[0]) ** 2 else np.nan
            found["rmse"] **= 0.5
        return found


class _Ranks:
    """What the AUC needs of all rows: their logits, targets and weights."""

    def __init__(self) -> None:
        self._parts: list[tuple[np.ndarray, ...]] = []

    def add(self, logit: np.ndarray, target: np.ndarray, weight: np.ndarray | None) -> None:
        if sum(len(part[0]) for part in self._parts) > RANKED_ROWS:
            self._parts = [_with_ties_merged(*self._joined())]
        self._parts.append((logit, target, np.ones(len(target)) if weight is None else weight))

    def auc(self) -> float:
        return auc(*self._joined())

    def _joined(self) -> list[np.ndarray]:
        return [np.concatenate(each) for each in zip(*self._parts, strict=True)]


def _with_ties_merged(logit: np.ndarray, target: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, ...]:
    """One entry for each rounded logit, whose target is the share of its weight that is positive."""
    fraction, exponent = np.frexp(logit)
    rounded = np.ldexp(np.round(fraction * 2**RANKED_BITS), exponent - RANKED_BITS)
    distinct, tie = np.unique(rounded, return_inverse=True)
    total = np.bincount(tie, weight)
    return distinct, np.bincount(tie, weight * target) / total, total
