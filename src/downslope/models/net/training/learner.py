"""Setting a net up from a sample of rows, and turning the trained weights into a `NetModel`."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from downslope.descent.history import NUMBERS_KEPT
from downslope.descent.run import Run
from downslope.engines.engine import weighted_rows
from downslope.errors import InputError
from downslope.models.encoder import Encoder
from downslope.models.losses import Loss
from downslope.models.net.architecture import Architecture
from downslope.models.net.backends.arrays import CudaTrainer
from downslope.models.net.backends.trainer import Trainer
from downslope.models.net.model import NetModel
from downslope.models.net.options import NetOptions
from downslope.models.net.recipe import Recipe, choose_recipe, most_bins
from downslope.models.net.scaling.column_stats import learn_scaler
from downslope.models.net.scaling.dates import Dates, favouring_seasons, learn_dates, with_calendar
from downslope.models.net.scaling.inputs import Rows, Scaler
from downslope.models.net.scaling.target import TargetScale, learn_target_scale
from downslope.models.net.training.folds import Fold
from downslope.models.net.training.story import describe
from downslope.models.problem import Problem
from downslope.tables.block import Block
from downslope.tables.encoding import Encoding
from downslope.tables.targets import class_factors, weigh_classes
from downslope.words import option

MOST_WEIGHTS = 200_000_000  # Training holds about eight copies of them.
# A larger ensemble keeps only its losses and its final weights, so that its file is no larger than those.
MOST_WEIGHTS_WITH_PATH = NUMBERS_KEPT // 4


@dataclass(eq=False)
class Learner:
    """A `Trainer` with the scales that connect it to the user's table. `fit` and `partial_fit` share it.

    Sample weights are divided by `mean_weight`, so that their unit does not change the steps.
    """

    options: NetOptions
    encoding: Encoding
    classes: np.ndarray | None
    needs_offset: bool
    target_scale: TargetScale
    mean_weight: float
    trainer: Trainer
    dates: Dates

    @classmethod
    def begin(
        cls,
        problem: Problem,
        options: NetOptions,
        sample: Block,
        rows: int,
        holds_out: bool,
        random: np.random.Generator,
        is_stream: bool = False,
    ) -> Self:
        """A new net. `sample` is a random part of the table's `rows`, without any of weight zero."""
        encoding, loss, is_whole = problem.encoding, problem.loss, len(sample) == rows
        bins = most_bins(options, rows, sample.numbers.shape[1])
        dates = () if options.is_plain else learn_dates(sample, encoding, is_stream)
        scaler = learn_scaler(
            with_calendar(sample, dates), encoding, bins=bins, is_plain=options.is_plain, is_whole=is_whole
        )
        scaler = favouring_seasons(scaler, dates)
        recipe = choose_recipe(options, rows, scaler.slots, loss.outputs, holds_out)
        widths = (scaler.inputs, *recipe.hidden, loss.outputs)
        architecture = Architecture(widths, scaler.slots, recipe.members, recipe.activation)
        if (weights := architecture.size * recipe.members) > MOST_WEIGHTS:
            raise InputError(
                f"This net would have {weights:,} weights; the limit is {MOST_WEIGHTS:,}. "
                f"Use smaller {option('hidden_layer_sizes')}, or fewer members."
            )
        bias = loss.best_constant(problem.totals) if loss.has_classes else np.zeros(1)
        start = architecture.random_weights(scaler, bias, random)
        trainer = _trainer(options, architecture, scaler, loss, recipe, start)
        target_scale = learn_target_scale(sample, loss, problem.totals, is_whole)
        mean_weight = float(sample.weights.mean())
        return cls(
            options, encoding, problem.classes, problem.has_offset, target_scale, mean_weight, trainer, dates
        )

    @classmethod
    def resume(cls, model: NetModel, options: NetOptions, rows: int, mean_weight: float) -> Self:
        """To go on from a fitted model, whose shape stays as it is."""
        architecture, loss, target_scale = model.architecture, model.loss, model.target_scale
        recipe = replace(
            choose_recipe(options, rows, architecture.slots, loss.outputs, False),
            hidden=architecture.widths[1:-1],
            activation=architecture.activation,
            members=architecture.members,
        )
        start = model.run.point.params.reshape(architecture.members, -1).copy()
        if loss.has_classes:  # The factor that calibrates the logits moves into the last layer.
            start[:, architecture.starts[-3 if recipe.hidden else 0] :] *= target_scale.scale
            target_scale = replace(target_scale, scale=1.0)
        loss = loss.with_shape(loss.shape / target_scale.scale) if loss.has_scale else loss
        trainer = _trainer(options, architecture, model.scaler, loss, recipe, start)
        return cls(
            options,
            model.encoding,
            model.classes,
            model.needs_offset,
            target_scale,
            mean_weight,
            trainer,
            model.dates,
        )

    @property
    def loss_factor(self) -> float:
        return self.target_scale.loss_factor(self.trainer.loss)

    def scale(self, block: Block) -> Rows:
        block = with_calendar(block, self.dates)
        rows = self.trainer.scaler.scale(block, self.encoding)
        return self.target_scale.attach(rows, block, self.trainer.loss, self.mean_weight)

    def fold(self, block: Block) -> Fold:
        """Every row of `block`, for every member."""
        rows, members = self.scale(block), self.trainer.architecture.members
        indices = np.broadcast_to(np.arange(len(rows)), (members, len(rows)))
        return Fold(rows, self.trainer.hold(rows), indices, is_shared=True)

    def model(self, run: Run, loss: Loss, logit_scale: float = 1.0) -> NetModel:
        """The model at the run's point. `loss` and `logit_scale` are those of the same epoch."""
        trainer, options = self.trainer, self.options
        describe(run, trainer.recipe, trainer.architecture)
        run.evaluations = trainer.steps
        if run.point.params.size > MOST_WEIGHTS_WITH_PATH:
            run.history.points, run.point = {}, replace(run.point, slope=run.point.slope[:0].copy())
        return NetModel(
            encoding=self.encoding,
            loss=loss.with_shape(loss.shape * self.target_scale.scale) if loss.has_scale else loss,
            classes=self.classes,
            run=run,
            needs_offset=self.needs_offset,
            options={field.name: getattr(options, field.name) for field in fields(options)},
            architecture=trainer.architecture,
            scaler=trainer.scaler,
            dates=self.dates,
            target_scale=replace(self.target_scale, scale=self.target_scale.scale * logit_scale),
        )


def with_class_weights(block: Block, class_weight: Any, encoder: Encoder) -> Block:
    """For validation rows and chunks, which `pose` does not see. A class of weight 0 is left out."""
    if class_weight is None or encoder.classes is None:
        return block
    totals = np.maximum(1, encoder.loss.totals(block.target, None))
    factors = class_factors(class_weight, encoder.classes, totals)
    return weighted_rows(replace(block, weight=weigh_classes(factors, block.target, block.weight)))


def _trainer(
    options: NetOptions,
    architecture: Architecture,
    scaler: Scaler,
    loss: Loss,
    recipe: Recipe,
    start: np.ndarray,
) -> Trainer:
    if options.device == "cuda" or options.card is not None:
        return CudaTrainer(architecture, scaler, loss, recipe, start)
    from downslope.models.net.backends.compiled import CompiledTrainer  # It imports Numba.

    return CompiledTrainer(architecture, scaler, loss, recipe, start)
