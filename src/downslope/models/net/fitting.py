"""Fitting a net to a problem, from the sample that sets its scales to the finished model."""

from dataclasses import fields, replace

import numpy as np

from downslope.descent.history import NUMBERS_KEPT
from downslope.descent.loop import descend
from downslope.engines.threads import Threads
from downslope.models.net.architecture import Architecture
from downslope.models.net.course import Course, Fold
from downslope.models.net.diagnosis import diagnose
from downslope.models.net.model import NetModel
from downslope.models.net.options import NetOptions
from downslope.models.net.recipe import Recipe, choose_recipe, is_plain, most_ramps
from downslope.models.net.scaling import learn_scaler
from downslope.models.net.training import CompiledTraining, hold_blas, starting_weights
from downslope.models.net.units import learn_units
from downslope.models.problem import Problem
from downslope.tables.block import Block

SAMPLE_ROWS, SAMPLE_CELLS = 200_000, 20_000_000


def fit_net(problem: Problem, options: NetOptions, validation: Block | None = None) -> NetModel:
    """`validation` is encoded rows with their target. The caller issues the run's warnings."""
    random, encoding, loss = options.random(), problem.encoding, problem.loss
    encoding.refuse_infinite(problem.block)
    block = _counted(problem.block)
    most = min(SAMPLE_ROWS, SAMPLE_CELLS * len(block) // block.cells)
    sample = block if len(block) <= most else block[np.sort(random.choice(len(block), most, replace=False))]
    ramps = most_ramps(options, len(block), block.numbers.shape[1])
    scaler = learn_scaler(sample, encoding, ramps=ramps, is_plain=is_plain(options), is_whole=sample is block)
    units = learn_units(sample, loss, problem.totals)
    recipe = choose_recipe(options, len(block), scaler, validation is not None)
    widths = (scaler.inputs, *recipe.hidden, loss.outputs)
    architecture = Architecture(widths, scaler.slots, recipe.members, recipe.activation)
    bias = loss.best_constant(problem.totals) if loss.has_classes else np.zeros(1)
    start = starting_weights(architecture, scaler, recipe, bias, random)
    training = CompiledTraining(architecture, scaler, loss, recipe, random)
    training.start_from(start)

    def fold(block: Block) -> Fold:
        rows = units.attach(scaler.scale(block, encoding), block, loss, float(block.weights.mean()))
        return Fold(rows, training.hold(rows), np.tile(np.arange(len(rows)), (recipe.members, 1)), True)

    trained, held_out = _split(fold(block), recipe, random)
    held_out = held_out if validation is None else fold(_counted(validation))
    with Threads(options.n_jobs) as threads:
        hold_blas(threads)
        course = Course(training, trained, held_out, units.loss_factor(loss), options.tol, threads, random)
        run = descend(
            course.walk(),
            architecture,
            epochs=recipe.epochs,
            keep="last" if recipe.is_textbook else "best",
            callback=options.callback,
            progress=options.progress,
        )
    run.evaluations = training.steps
    run.findings[:0] = problem.findings
    diagnose(run, recipe, architecture, start)
    if start.size > NUMBERS_KEPT // 4:
        run.history.points = {}
    if loss.name == "huber":
        loss = replace(loss, shape=course.shapes[run.kept_epoch] * units.scale)
    return NetModel(
        encoding=encoding,
        loss=loss,
        classes=problem.classes,
        run=run,
        needs_offset=problem.has_offset,
        options={field.name: getattr(options, field.name) for field in fields(options)},
        architecture=architecture,
        scaler=scaler,
        units=replace(units, scale=units.scale * course.sharpenings[run.kept_epoch]),
    )


def _counted(block: Block) -> Block:
    return block if block.weight is None or block.weight.all() else block[np.flatnonzero(block.weight)]


def _split(every: Fold, recipe: Recipe, random: np.random.Generator) -> tuple[Fold, Fold | None]:
    """Each member holds out a stretch of its own from one shuffled order."""
    if not recipe.held_out:
        return every, None
    order = random.permutation(len(every.rows))
    orders = np.array([np.roll(order, -member * recipe.held_out) for member in range(recipe.members)])
    held_out, trained = np.split(orders, [recipe.held_out], axis=1)
    return Fold(every.rows, every.table, trained), Fold(every.rows, every.table, held_out)
