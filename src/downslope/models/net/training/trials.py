"""Judging a hand-set rate by training the same net again at other rates."""

import math
from copy import copy, deepcopy
from dataclasses import dataclass, replace

import numpy as np

from downslope.descent.first_order.advice import Advice, Rehearsal
from downslope.descent.point import Walk
from downslope.models.losses import Loss
from downslope.models.net.options import NetOptions
from downslope.models.net.recipe import PLAIN_RATES
from downslope.models.net.training.epochs import EpochLoop
from downslope.models.net.training.folds import Fold

# A trial's length, in weights times rows (some tenths of a second) and in epochs. A small run fits in, and is
# then repeated exactly. Longer trials would delay the warning.
TRIAL_WORK, TRIAL_EPOCHS, LEAST_TRIAL_STEPS = 3_000_000_000, 2000, 30
# A trial that is cut short cannot see a late blow-up, so only a whole one may go this far past the usual.
BOLDEST = 10


@dataclass(frozen=True)
class Trials:
    """`loop` is a copy from before the run, which learnt from `rows` and began with the weights `start`."""

    loop: EpochLoop
    rows: Fold
    start: np.ndarray
    options: NetOptions

    @classmethod
    def before(cls, loop: EpochLoop, rows: Fold, start: np.ndarray, options: NetOptions) -> "Trials":
        trainer, random = copy(loop.trainer), deepcopy(loop.random)
        return cls(
            EpochLoop(trainer, loop.sample, None, loop.factor, loop.threads, random), rows, start, options
        )

    def best_rate(self) -> Advice | None:
        """The rate that ends lowest, of 1, 3, 10 and so on. None if no rate lowered the loss."""
        recipe, architecture, rows = self.loop.trainer.recipe, self.loop.trainer.architecture, self.rows
        affordable = TRIAL_WORK // (architecture.members * architecture.dense_size)
        visits, count = max(affordable, LEAST_TRIAL_STEPS * recipe.batch_size), rows.indices.shape[1]
        if count > visits:
            rows = replace(rows, indices=rows.indices[:, np.arange(visits) * count // visits])
        epochs, usual = min(recipe.epochs, TRIAL_EPOCHS, visits // count), PLAIN_RATES[recipe.rule]

        def walk(rate: float) -> Walk:
            if (stop := (yield from self._restarted(self.start, rate).walk(rows, None))) == "diverged":
                yield replace(first, loss=math.inf)
            return stop

        first = self._restarted(self.start, usual).measured()
        rehearsal = Rehearsal(first, self.options, walk, recipe.epochs, taken=0, steps=1, name=str)
        return rehearsal.best(usual, usual * (BOLDEST if epochs == recipe.epochs else 1), max(1, epochs))

    def constant_loss(self, loss: Loss) -> float:
        """Of the best constant: the first net with no weights into its outputs, whose biases are that."""
        architecture, start = self.loop.trainer.architecture, self.start.copy()
        weights = architecture.split(start.reshape(architecture.members, -1))
        weights.embeddings[:] = weights.matrices[-1][:] = 0
        loop = self._restarted(start, 0.0)
        loop.trainer.loss = loss
        return loop.measured().loss

    def _restarted(self, start: np.ndarray, rate: float) -> EpochLoop:
        trainer = copy(self.loop.trainer)
        trainer.recipe = replace(trainer.recipe, rate=rate)
        trainer.start_from(start)
        return replace(self.loop, trainer=trainer, random=deepcopy(self.loop.random))
