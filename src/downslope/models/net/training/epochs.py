"""The epoch loop of a net, with validation and early stopping. It yields a `Point` for each epoch."""

import math
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from downslope.descent.point import Point, Walk
from downslope.engines.threads import Threads
from downslope.models.losses import Loss
from downslope.models.net.backends.trainer import MEAN, Trainer
from downslope.models.net.training.calibration import best_logit_scale
from downslope.models.net.training.folds import Fold, Folds
from downslope.models.net.training.pace import Pace
from downslope.models.net.training.relevance import Relevance

# A textbook net's loss is measured on the whole of a small table, and on a sample of a larger one. Any other
# net is judged by its validation rows, so a smaller sample serves.
WHOLLY_MEASURED_ROWS, TEXTBOOK_MEASURED_ROWS, MEASURED_ROWS = 2000, 1000, 256
JUDGED_ROWS = 1000  # Of each member's validation rows, for `Relevance`. More would only cost time.
# A loss this many times the first counts as overflow, while float32 predictions are still finite.
OVERFLOW = 1e12
LEAST_LOSS_SCALE = 1e-3  # Of the target's spread. Where the errors vanish, the scale would too.


@dataclass
class EpochLoop:
    """Trains for an epoch at a time, and turns the trainer's state after each into a `Point`.

    The training loss is measured on some rows of `sample`, and `factor` turns it into the user's units.
    `losses` and `logit_scales` have an entry for each point so far: the loss with its fitted scale, and the
    calibration factor. The model takes those of the epoch that is kept.
    """

    trainer: Trainer
    sample: Fold
    validation: Fold | None
    factor: float
    threads: Threads
    random: np.random.Generator
    losses: list[Loss] = field(default_factory=list)
    logit_scales: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        indices, is_textbook = self.sample.indices, self.trainer.recipe.is_textbook
        if indices.shape[1] > (WHOLLY_MEASURED_ROWS if is_textbook else MEASURED_ROWS):
            chosen = self.random.choice(
                indices.shape[1], TEXTBOOK_MEASURED_ROWS if is_textbook else MEASURED_ROWS, replace=False
            )
            self.sample = replace(self.sample, indices=indices[:, chosen])

    def walk(self, rows: Folds, tol: float | None, relevance: Relevance | None = None) -> Walk:
        """`relevance` needs validation rows."""
        trainer, here = self.trainer, self.measured()
        recipe, first, pace = trainer.recipe, here.loss, Pace(trainer.recipe)
        steps = sum(math.ceil(size / recipe.batch_size) for size in rows.sizes)
        for epoch in count():
            yield here
            if tol is not None and np.abs(here.slope).max() < tol:
                break
            is_paced = not recipe.is_textbook
            if (
                is_paced
                and here.validation_loss is not None
                and (stop := pace.after(here.loss, here.validation_loss))
            ):
                return stop
            if relevance and (fold := self.validation):
                if epoch:
                    judged = fold.indices[:, :: math.ceil(fold.indices.shape[1] / JUDGED_ROWS)]
                    slope = trainer.measure(fold.table, judged, self.threads)[1]
                    relevance.update(trainer.architecture, here.params, slope)
                trainer.ridges = relevance.ridges
            lasso = recipe.lasso_at(pace.lasso_left, here.loss / first if first else 0.0)
            here = self.epoch(rows, recipe.multipliers(epoch - pace.added, steps), lasso)
            if has_overflowed(here, first, self.factor):
                return "diverged"
        return "converged"

    def epoch(self, rows: Folds, shares: np.ndarray, lasso: float) -> Point:
        """Train on every row once. `shares` is the rate's factor at each step.

        Adam at our own rate needs no extra pass for the record: the point has the mean loss of the epoch's
        batches, and Adam's first moment as its slope. Any other run is measured after the epoch.
        """
        trainer, done = self.trainer, 0
        sums, weight = np.zeros(2), 0.0
        for fold in rows.folds():
            orders = self.random.permuted(fold.indices, axis=1)
            steps = math.ceil(orders.shape[1] / trainer.recipe.batch_size)
            sums += trainer.learn(fold.table, orders, shares[done : done + steps], lasso, self.threads)
            sums[0] += fold.constant(trainer.loss)
            done, weight = done + steps, weight + fold.weight
        if trainer.loss.has_scale:  # A fixed-point step: the best scale makes the mean squared slope 1.
            better = trainer.loss.shape * math.sqrt(sums[1] / weight)
            trainer.loss = trainer.loss.with_shape(max(LEAST_LOSS_SCALE, better))
        if trainer.recipe.is_textbook or trainer.recipe.rule != "adam":
            return self.measured()
        return self._point(sums[0] / weight, trainer.flat(MEAN))

    def measured(self) -> Point:
        """The point at the present weights, with the loss and slope measured on `sample`."""
        sample = self.sample
        sums, slope = self.trainer.measure(sample.table, sample.indices, self.threads)
        return self._point((sums[0] + sample.constant(self.trainer.loss)) / sample.weight, slope)

    def _point(self, loss: float, slope: np.ndarray) -> Point:
        held_out, logit_scale = (None, 1.0) if self.validation is None else self._validate(self.validation)
        if self.validation is None and self.trainer.loss.refits_shape:
            self._validate(self.sample)
        self.losses.append(self.trainer.loss)
        self.logit_scales.append(logit_scale)
        return Point(
            self.trainer.flat(self.trainer.result), self.factor * max(float(loss), 0.0), slope, held_out
        )

    def _validate(self, fold: Fold) -> tuple[float, float]:
        """The validation loss, and the best factor on the logits.

        If all members share the rows, it is the ensemble's loss. Otherwise each member predicts its own rows.
        A dispersion is fitted here, since the rows that a net has learnt would understate it.
        """
        loss, indices = self.trainer.loss, fold.indices[0] if fold.is_shared else fold.indices.reshape(-1)
        outputs = self.trainer.predict(fold.table, fold.indices, self.threads)
        outputs = outputs.mean(axis=0) if fold.is_shared else outputs.reshape(len(indices), -1)
        raw, rows, logit_scale = np.ascontiguousarray(outputs.T), fold.rows, 1.0
        target, weight, offset = rows.target[indices], rows.weight[indices], rows.offset[indices]
        if loss.has_classes and not self.trainer.recipe.is_textbook and not offset.any():
            logit_scale = best_logit_scale(
                raw, target, weight, self.logit_scales[-1] if self.logit_scales else 1.0
            )
        if loss.refits_shape:
            loss = self.trainer.loss = loss.refitted(raw + offset.astype(float), target.astype(float), weight)
        losses = loss.on_rows(logit_scale * raw + offset, target)[0] + loss.constant(target)
        return self.factor * float(losses @ weight / weight.sum()), logit_scale


def has_overflowed(point: Point, first_loss: float, factor: float) -> bool:
    return not (point.loss <= OVERFLOW * first_loss + factor and np.isfinite(point.params.sum()))
