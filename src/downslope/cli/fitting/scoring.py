"""A model's scores on a file's rows, beside those of a baseline that guesses the mean."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from downslope.cli.data.rows import EXPOSURE, OFFSET, TARGET, WEIGHT, Rows
from downslope.models.account.quality import Comparison
from downslope.models.losses import Loss
from downslope.models.losses.quantile import weighted_quantiles
from downslope.models.model import Model
from downslope.tables.block import Block
from downslope.tables.cells import label_text
from downslope.tables.targets import class_positions

QUANTILE_ROWS = 2_000_000  # Of a larger table, a sample tells the quantile to guess.


@dataclass(frozen=True)
class Guess:
    """The baseline, which ignores the features: the mean (for each unit of exposure), or the class shares.

    Under the quantile loss, `mean` is that quantile.
    """

    rows: int
    mean: float = 0.0
    shares: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Rows, loss: Loss) -> Self:
        weight = rows.weight
        if loss.has_classes:
            groups = rows.totals_by([TARGET], weight=weight.sum())
            shares = zip(
                map(label_text, groups[TARGET]), groups["weight"] / groups["weight"].sum(), strict=True
            )
            return cls(int(groups["len"].sum()), shares=dict(shares))
        if loss.has_corner:
            some = rows.without_features().sample(QUANTILE_ROWS).query.select(TARGET, weight.alias(WEIGHT))
            target, weights = some.collect().to_numpy().T
            return cls(
                rows.count(), float(weighted_quantiles(target, weights, loss.shape)) if len(target) else 0.0
            )
        exposure = weight * pl.col(EXPOSURE) if EXPOSURE in rows.roles else weight
        number, total, units = rows.totals(pl.len(), (weight * pl.col(TARGET)).sum(), exposure.sum())
        return cls(number, total / units if units else np.nan)


class Scorer:
    """Adds up scores over chunks and folds. A class that a model never saw gets the chance of one row."""

    def __init__(self, loss: Loss, classes: list[str]) -> None:
        self.loss, self.classes = loss, classes
        self.whole = Comparison()
        self.by_group: defaultdict[int, Comparison] = defaultdict(Comparison)

    @property
    def rows(self) -> int:
        return self.whole.own.rows

    def add(
        self,
        chunk: Rows,
        guess: Guess,
        model: Model | None = None,
        block: Block | None = None,
        groups: np.ndarray | None = None,
    ) -> None:
        """`block` is the chunk as `model` encodes it. With no model, the guess stands in for one.

        `groups` has a number for each row, under which it is also added to `by_group`.
        """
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
        offset = chunk.column(OFFSET)
        arrays = raw, guessed, target, weight, None if offset is None else offset.to_numpy()
        factors = None
        if model and model.classes is not None and len(model.classes) == len(self.classes):
            factors = model.class_factors(np.array([guess.shares.get(each, 0.0) for each in self.classes]))
        self.whole += Comparison.of(self.loss, *arrays, factors)
        if groups is not None:
            order = np.argsort(groups, kind="stable")
            for own in np.split(order, 1 + np.flatnonzero(np.diff(groups[order]))):
                some: Any = (None if each is None else each[..., own] for each in arrays)
                group, more = int(groups[own[0]]), Comparison.of(self.loss, *some).in_brief()
                self.by_group[group] = (self.by_group[group] + more).in_brief()

    def _guessed(self, chunk: Rows, guess: Guess, rows: int) -> np.ndarray:
        if self.classes:
            raw = self._for_all_classes(np.array([[*guess.shares.values()]]), list(guess.shares), guess)
            return np.repeat(raw, rows, axis=1)
        raw = np.full((1, rows), self.loss.link.to_raw(guess.mean))
        return raw + chunk.column(OFFSET).to_numpy() if EXPOSURE in chunk.roles else raw

    def _predicted(self, model: Model, block: Block, guess: Guess) -> np.ndarray:
        raw = model.raw(block)
        if model.classes is None or len(model.classes) == len(self.classes):
            return raw
        return self._for_all_classes(model.loss.mean(raw), list(map(label_text, model.classes)), guess)

    def _for_all_classes(self, chances: np.ndarray, known: list[str], guess: Guess) -> np.ndarray:
        """Raw predictions for all classes, from the chances (rows, known) of some."""
        position = {label: at for at, label in enumerate(self.classes)}
        logs = np.full((len(position), len(chances)), -np.log(guess.rows + 1.0))
        logs[[position[label] for label in known]] = np.log(np.maximum(chances.T, np.finfo(float).tiny))
        return logs if len(logs) > 2 else logs[1:] - logs[:1]
