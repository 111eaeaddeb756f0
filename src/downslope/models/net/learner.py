"""A net in the making: all that is settled from a sample of rows before the first step."""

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
from downslope.models.net.array_training import CudaTraining
from downslope.models.net.folds import Fold
from downslope.models.net.model import NetModel
from downslope.models.net.options import NetOptions
from downslope.models.net.recipe import Recipe, choose_recipe, most_ramps
from downslope.models.net.scaling import Rows, Scaler
from downslope.models.net.story import tell
from downslope.models.net.survey import learn_scaler
from downslope.models.net.training import Training
from downslope.models.net.units import Units, learn_units
from downslope.models.problem import Problem
from downslope.tables.block import Block
from downslope.tables.encoding import Encoding
from downslope.tables.targets import class_factors, weigh_classes

MOST_WEIGHTS = 200_000_000  # Training holds about eight copies of them.
# A larger ensemble keeps only its losses and its final weights, so that its file is no larger than those.
MOST_WEIGHTS_WITH_PATH = NUMBERS_KEPT // 4


@dataclass(eq=False)
class Learner:
    """Weights of rows are divided by `mean_weight`, so that their units do not change the steps."""

    options: NetOptions
    encoding: Encoding
    classes: np.ndarray | None
    needs_offset: bool
    units: Units
    mean_weight: float
    training: Training

    @classmethod
    def begin(
        cls,
        problem: Problem,
        options: NetOptions,
        sample: Block,
        rows: int,
        holds_out: bool,
        random: np.random.Generator,
    ) -> Self:
        """`sample` is random rows of weight, out of `rows` in all."""
        encoding, loss, is_whole = problem.encoding, problem.loss, len(sample) == rows
        ramps = most_ramps(options, rows)
        scaler = learn_scaler(sample, encoding, ramps=ramps, is_plain=options.is_plain, is_whole=is_whole)
        recipe = choose_recipe(options, rows, scaler.slots, loss.outputs, holds_out)
        widths = (scaler.inputs, *recipe.hidden, loss.outputs)
        architecture = Architecture(widths, scaler.slots, recipe.members, recipe.activation)
        if (weights := architecture.size * recipe.members) > MOST_WEIGHTS:
            raise InputError(
                f"This net would have {weights:,} weights; the limit is {MOST_WEIGHTS:,}. "
                "Use smaller hidden_layer_sizes, or fewer members."
            )
        bias = loss.best_constant(problem.totals) if loss.has_classes else np.zeros(1)
        start = architecture.random_weights(scaler, bias, random)
        training = _training(options, architecture, scaler, loss, recipe, start)
        units, mean_weight = learn_units(sample, loss, problem.totals, is_whole), float(sample.weights.mean())
        return cls(options, encoding, problem.classes, problem.has_offset, units, mean_weight, training)

    @classmethod
    def resume(cls, model: NetModel, options: NetOptions, rows: int, mean_weight: float) -> Self:
        """To go on from a fitted model, whose shape stays as it is."""
        architecture, loss, units = model.architecture, model.loss, model.units
        recipe = replace(
            choose_recipe(options, rows, architecture.slots, loss.outputs, False),
            hidden=architecture.widths[1:-1],
            activation=architecture.activation,
            members=architecture.members,
        )
        start = model.run.point.params.reshape(architecture.members, -1).copy()
        if loss.has_classes:  # The factor that calibrates the logits moves into the last layer.
            start[:, architecture.starts[-3 if recipe.hidden else 0] :] *= units.scale
            units = replace(units, scale=1.0)
        loss = loss.with_shape(loss.shape / units.scale) if loss.has_scale else loss
        training = _training(options, architecture, model.scaler, loss, recipe, start)
        return cls(options, model.encoding, model.classes, model.needs_offset, units, mean_weight, training)

    @property
    def loss_factor(self) -> float:
        return self.units.loss_factor(self.training.loss)

    def scale(self, block: Block) -> Rows:
        rows = self.training.scaler.scale(block, self.encoding)
        return self.units.attach(rows, block, self.training.loss, self.mean_weight)

    def fold(self, block: Block) -> Fold:
        """Every row of `block`, for every member."""
        rows, members = self.scale(block), self.training.architecture.members
        picks = np.broadcast_to(np.arange(len(rows)), (members, len(rows)))
        return Fold(rows, self.training.hold(rows), picks, is_shared=True)

    def model(self, run: Run, loss: Loss, sharpening: float = 1.0) -> NetModel:
        """The model at the run's point. `loss` is the training's as it was there."""
        training, options = self.training, self.options
        tell(run, training.recipe, training.architecture)
        run.evaluations = training.steps
        if run.point.params.size > MOST_WEIGHTS_WITH_PATH:
            run.history.points, run.point = {}, replace(run.point, slope=run.point.slope[:0].copy())
        return NetModel(
            encoding=self.encoding,
            loss=loss.with_shape(loss.shape * self.units.scale) if loss.has_scale else loss,
            classes=self.classes,
            run=run,
            needs_offset=self.needs_offset,
            options={field.name: getattr(options, field.name) for field in fields(options)},
            architecture=training.architecture,
            scaler=training.scaler,
            units=replace(self.units, scale=self.units.scale * sharpening),
        )


def with_class_weights(block: Block, class_weight: Any, encoder: Encoder) -> Block:
    """For rows that were not posed as a problem. A class of weight 0 is left out."""
    if class_weight is None or encoder.classes is None:
        return block
    totals = np.maximum(1, encoder.loss.totals(block.target, None))
    factors = class_factors(class_weight, encoder.classes, totals)
    return weighted_rows(replace(block, weight=weigh_classes(factors, block.target, block.weight)))


def _training(
    options: NetOptions,
    architecture: Architecture,
    scaler: Scaler,
    loss: Loss,
    recipe: Recipe,
    start: np.ndarray,
) -> Training:
    if options.device == "cuda" or options.rows_on_gpu:
        return CudaTraining(architecture, scaler, loss, recipe, start)
    from downslope.models.net.compiled_training import CompiledTraining  # It imports Numba.

    return CompiledTraining(architecture, scaler, loss, recipe, start)
