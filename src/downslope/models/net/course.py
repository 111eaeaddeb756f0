"""The walk of a net: epochs of training, each judged on rows that its members did not learn from."""

import math
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np

from downslope.descent.point import Point, Walk
from downslope.engines.threads import Threads
from downslope.models.net.recipe import K
from downslope.models.net.scaling import Rows
from downslope.models.net.training import Training

# The rows on which a textbook net's loss and slope are measured after each epoch, at most.
MEASURED_ROWS = 2000
# A loss this many times the first counts as overflow, while float32 predictions are still finite.
OVERFLOW = 1e12
# Huber's scale stops at this share of the target's spread, where the errors vanish.
LEAST_HUBER_SCALE = 1e-3


@dataclass(frozen=True)
class Fold:
    """Some `picks` (members, count) of `rows`; `table` is the same rows, held by the training."""

    rows: Rows
    table: Any
    picks: np.ndarray
    is_shared: bool = False


@dataclass
class Course:
    """`factor` turns a loss into the user's units. `shapes` and `sharpenings` have an entry for each epoch:
    the loss's shape, and what the logits are best multiplied by."""

    training: Training
    trained: Fold
    validation: Fold | None
    factor: float
    tol: float | None
    threads: Threads
    random: np.random.Generator
    shapes: list[float] = field(default_factory=list)
    sharpenings: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        most = MEASURED_ROWS if self.training.recipe.is_textbook else 256
        self._sample = replace(
            self.trained, picks=self.trained.picks[:, :: -(-self.trained.picks.shape[1] // most)]
        )
        self._trained_sums, self._sample_sums = map(self._weight_and_constant, (self.trained, self._sample))

    def walk(self) -> Walk:
        recipe, here = self.training.recipe, self._measured()
        first, lowest, lowest_at = here.loss, math.inf, 0
        steps = -(-self.trained.picks.shape[1] // recipe.batch_size)
        for epoch in count():
            yield here
            if self.tol is not None and np.abs(here.slope).max() < self.tol:
                break
            if here.validation_loss is not None and not recipe.is_textbook:
                if here.validation_loss < lowest:
                    lowest, lowest_at = here.validation_loss, epoch
                if epoch - lowest_at >= max(3, K["patience"] * recipe.epochs):
                    break
            here = self._epoch(recipe.multipliers(epoch, steps))
            if not here.loss <= OVERFLOW * first + self.factor:
                return "diverged"
        return "converged"

    def _epoch(self, shares: np.ndarray) -> Point:
        """A rate of our own is recorded for free: by the mean loss and slope that the epoch's batches met."""
        training, fold = self.training, self.trained
        sums = training.learn(fold.table, self.random.permuted(fold.picks, axis=1), shares, self.threads)
        if training.loss.name == "huber":  # The best scale is where the mean squared slope is 1.
            better = training.shape * math.sqrt(sums[1] / self._trained_sums[0])
            training.shape = max(LEAST_HUBER_SCALE, better)
        if training.recipe.is_textbook or training.recipe.rule != "adam":
            return self._measured()
        return self._point(sums, self._trained_sums, training.flat(training.mean))

    def _measured(self) -> Point:
        sums, slopes = self.training.measure(self._sample.table, self._sample.picks, self.threads)
        return self._point(sums, self._sample_sums, slopes.reshape(-1))

    def _point(self, sums: np.ndarray, weight_and_constant: tuple[float, float], slope: np.ndarray) -> Point:
        weight, constant = weight_and_constant
        loss = self.factor * max(float(sums[0] + constant) / weight, 0.0)
        self.shapes.append(self.training.shape)
        return Point(self.training.flat(self.training.result), loss, slope, self._validation_loss())

    def _weight_and_constant(self, fold: Fold) -> tuple[float, float]:
        weight = fold.rows.weight[fold.picks]
        return float(weight.sum()), float(
            (weight * self.training.loss.constant(fold.rows.target[fold.picks])).sum()
        )

    def _validation_loss(self) -> float | None:
        if self.validation is None:
            self.sharpenings.append(1.0)
            return None
        fold, loss = self.validation, replace(self.training.loss, shape=self.training.shape)
        outputs, picks = self.training.predict(fold.table, fold.picks, self.threads), fold.picks.reshape(-1)
        if fold.is_shared:
            outputs, picks = outputs.mean(axis=0), fold.picks[0]
        raw = np.ascontiguousarray(outputs.reshape(len(picks), -1).T)
        target, weight = fold.rows.target[picks], fold.rows.weight[picks]
        sharpening = 1.0
        if loss.has_classes and not self.training.recipe.is_textbook and K["temp"]:
            sharpening = best_sharpening(
                raw, target, weight, self.sharpenings[-1] if self.sharpenings else 1.0
            )
        self.sharpenings.append(sharpening)
        losses = loss.on_rows(sharpening * raw + fold.rows.offset[picks], target)[0] + loss.constant(target)
        return self.factor * float(np.average(losses, weights=weight))


def best_sharpening(raw: np.ndarray, target: np.ndarray, weight: np.ndarray, start: float) -> float:
    """The factor on the logits (outputs, rows) with the lowest log loss, by Newton's method from `start`."""
    logits = raw if len(raw) > 1 else np.concatenate([np.zeros_like(raw), raw])
    logits = logits - logits.max(axis=0)
    right, factor = float(logits[target.astype(np.intp), np.arange(len(target))] @ weight), start
    for _ in range(4):
        chances = np.exp(factor * logits)
        total = chances.sum(axis=0)
        chances *= logits
        mean = chances.sum(axis=0) / total
        curvature = float(((chances * logits).sum(axis=0) / total - mean * mean) @ weight)
        step = (right - float(mean @ weight) + (1 / factor - 1)) / (curvature + 1 / factor**2)
        factor = min(max(factor + step, factor / 2), factor * 2)
        if not abs(step) > 0.05 * factor:
            break
    return factor if math.isfinite(factor) else 1.0
