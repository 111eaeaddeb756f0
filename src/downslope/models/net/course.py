"""The walk of a net: epochs of training, each judged on rows that its members did not learn from."""

import math
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from downslope.descent.point import Point, Walk
from downslope.engines.threads import Threads
from downslope.models.losses import Loss
from downslope.models.net.calibration import best_sharpening
from downslope.models.net.folds import Fold, Folds
from downslope.models.net.training import MEAN, Training

# A textbook net's loss is measured on the whole of a small table, and on a sample of a larger one. Any other
# net is judged by its validation rows, so a smaller sample serves.
WHOLLY_MEASURED_ROWS, TEXTBOOK_MEASURED_ROWS, MEASURED_ROWS = 2000, 1000, 256
# The share of the budget that may pass with no better validation loss; and that if the loss has also risen
# by `RISE`. A net that has yet to find an interaction stays level for long, while one that overfits climbs.
PATIENCE, RISING_PATIENCE, RISE, LEAST_WAIT = 0.4, 0.2, 0.005, 3
# A loss this many times the first counts as overflow, while float32 predictions are still finite.
OVERFLOW = 1e12
LEAST_HUBER_SCALE = 1e-3  # Of the target's spread. Where the errors vanish, the scale would too.


@dataclass
class Course:
    """Losses are measured on some of `sample`, and `factor` turns them into the user's units. For each point
    so far, `losses` has the loss with its shape, and `sharpenings` what the logits are best multiplied by."""

    training: Training
    sample: Fold
    validation: Fold | None
    factor: float
    threads: Threads
    random: np.random.Generator
    losses: list[Loss] = field(default_factory=list)
    sharpenings: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        picks, is_textbook = self.sample.picks, self.training.recipe.is_textbook
        if picks.shape[1] > (WHOLLY_MEASURED_ROWS if is_textbook else MEASURED_ROWS):
            chosen = self.random.choice(
                picks.shape[1], TEXTBOOK_MEASURED_ROWS if is_textbook else MEASURED_ROWS, replace=False
            )
            self.sample = replace(self.sample, picks=picks[:, chosen])

    def walk(self, rows: Folds, tol: float | None) -> Walk:
        recipe, here = self.training.recipe, self.measured()
        first, judged = here.loss, []
        steps = sum(math.ceil(size / recipe.batch_size) for size in rows.sizes)
        for epoch in count():
            yield here
            if tol is not None and np.abs(here.slope).max() < tol:
                break
            if here.validation_loss is not None and not recipe.is_textbook:
                judged.append(here.validation_loss)
                if has_passed_best(judged, recipe.epochs):
                    break
            lasso = recipe.lasso_at(epoch / recipe.epochs, here.loss / first if first else 0.0)
            here = self.epoch(rows, recipe.multipliers(epoch, steps), lasso)
            if has_overflowed(here, first, self.factor):
                return "diverged"
        return "converged"

    def epoch(self, rows: Folds, shares: np.ndarray, lasso: float) -> Point:
        """Adam at a rate of our own is recorded for free: by the mean loss and slope that its batches met."""
        training, done = self.training, 0
        sums, weight = np.zeros(2), 0.0
        for fold in rows.folds():
            orders = self.random.permuted(fold.picks, axis=1)
            steps = math.ceil(orders.shape[1] / training.recipe.batch_size)
            sums += training.learn(fold.table, orders, shares[done : done + steps], lasso, self.threads)
            sums[0] += fold.constant(training.loss)
            done, weight = done + steps, weight + fold.weight
        if training.loss.has_scale:  # Huber's scale is best where the mean squared slope is 1.
            better = training.loss.shape * math.sqrt(sums[1] / weight)
            training.loss = training.loss.with_shape(max(LEAST_HUBER_SCALE, better))
        if training.recipe.is_textbook or training.recipe.rule != "adam":
            return self.measured()
        return self._point(sums[0] / weight, training.flat(MEAN))

    def measured(self) -> Point:
        sample = self.sample
        sums, slope = self.training.measure(sample.table, sample.picks, self.threads)
        return self._point((sums[0] + sample.constant(self.training.loss)) / sample.weight, slope)

    def _point(self, loss: float, slope: np.ndarray) -> Point:
        held_out, sharpening = (None, 1.0) if self.validation is None else self._validate(self.validation)
        self.losses.append(self.training.loss)
        self.sharpenings.append(sharpening)
        return Point(
            self.training.flat(self.training.result), self.factor * max(float(loss), 0.0), slope, held_out
        )

    def _validate(self, fold: Fold) -> tuple[float, float]:
        """The loss of the ensemble on shared rows, or else of each member on its own; and the sharpening."""
        loss, picks = self.training.loss, fold.picks[0] if fold.is_shared else fold.picks.reshape(-1)
        outputs = self.training.predict(fold.table, fold.picks, self.threads)
        outputs = outputs.mean(axis=0) if fold.is_shared else outputs.reshape(len(picks), -1)
        raw, rows, sharpening = np.ascontiguousarray(outputs.T), fold.rows, 1.0
        target, weight, offset = rows.target[picks], rows.weight[picks], rows.offset[picks]
        if loss.has_classes and not self.training.recipe.is_textbook and not offset.any():
            sharpening = best_sharpening(
                raw, target, weight, self.sharpenings[-1] if self.sharpenings else 1.0
            )
        losses = loss.on_rows(sharpening * raw + offset, target)[0] + loss.constant(target)
        return self.factor * float(losses @ weight / weight.sum()), sharpening


def has_passed_best(validation_losses: list[float], budget: int) -> bool:
    lowest = min(validation_losses)
    waited = len(validation_losses) - 1 - validation_losses.index(lowest)
    has_risen = min(validation_losses[-LEAST_WAIT:]) > (1 + RISE) * lowest
    return waited >= max(LEAST_WAIT, budget * (RISING_PATIENCE if has_risen else PATIENCE))


def has_overflowed(point: Point, first_loss: float, factor: float) -> bool:
    return not (point.loss <= OVERFLOW * first_loss + factor and np.isfinite(point.params.sum()))
