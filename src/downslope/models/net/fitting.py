"""Fitting a net: set the scales from a sample, hold out validation rows, train, and diagnose the run."""

from dataclasses import replace
from typing import Any

import numpy as np

from downslope.descent.loop import descend
from downslope.engines.engine import weighted_rows
from downslope.engines.threads import Threads
from downslope.errors import InputError
from downslope.models.encoder import Encoder
from downslope.models.importance import draw_sample
from downslope.models.intervals.noise import keep_rows
from downslope.models.net.backends.trainer import PARAMS
from downslope.models.net.model import HELD_OUT_BY, NetModel
from downslope.models.net.options import NetOptions
from downslope.models.net.scaling.dates import with_trends
from downslope.models.net.training.diagnosis import diagnose, unused_columns
from downslope.models.net.training.epochs import EpochLoop
from downslope.models.net.training.folds import Fold, Folds, hold_out
from downslope.models.net.training.learner import Learner, with_class_weights
from downslope.models.net.training.relevance import Relevance
from downslope.models.net.training.shards import Shards
from downslope.models.net.training.story import describe_date
from downslope.models.net.training.trials import Trials
from downslope.models.problem import GROUPS, OutOfCoreTable, Problem
from downslope.tables.block import Block
from downslope.tables.parts import Part
from downslope.temporary import TemporaryFolder

# The scales are learnt from at most this many rows and cells.
SAMPLE_ROWS, SAMPLE_CELLS = 200_000, 20_000_000
RETRIES = 4  # How often a rate of our own that overflows is tried again, each time at a fifth.


def fit_net(problem: Problem, options: NetOptions, validation: Block | None = None) -> NetModel:
    """`validation` comes from `encode_validation`. The caller issues the run's warnings."""
    random = options.random()
    with Threads(options.n_jobs) as threads:
        if isinstance(problem.table, OutOfCoreTable):
            return _fit_in_shards(problem, problem.table, options, validation, threads, random)
        problem.encoding.refuse_infinite(problem.table)
        block = weighted_rows(problem.table)
        learner = Learner.begin(
            problem, options, _sample(block, random), len(block), validation is None, random
        )
        groups = block.extras.get(GROUPS)
        trained, held_out = hold_out(learner.fold(block), learner.trainer.recipe, random, groups)
        held_out = held_out if validation is None else learner.fold(validation)
        model = _train(problem, learner, trained, trained, held_out, threads, random)
        _remember(model, block, validation, held_out)
        return model


def encode_validation(problem: Problem, options: NetOptions, X: Any, y: Any) -> Block | None:
    """The user's own validation rows, if there are any, with the classes weighted as in the fit."""
    if X is None and y is None:
        return None
    if X is None or y is None:
        raise InputError("X_val and y_val go together, but only one of them was given.")
    encoder = Encoder(problem.encoding, problem.loss, problem.classes)
    try:
        block = encoder(Part(X, y).gathered())
        problem.encoding.refuse_infinite(block)
    except InputError as error:
        raise InputError(f"In X_val and y_val: {error}") from None
    block = with_class_weights(block, options.class_weight, encoder)
    if not len(block):
        raise InputError("X_val has no rows that count, so there is nothing to validate on.")
    return block


def _fit_in_shards(
    problem: Problem,
    table: OutOfCoreTable,
    options: NetOptions,
    validation: Block | None,
    threads: Threads,
    random: np.random.Generator,
) -> NetModel:
    """Out of core: the table is shuffled into temporary files, which each epoch reads in turn."""
    with TemporaryFolder() as folder:
        shards = Shards.deal(table, folder, int(random.integers(2**31)), threads)
        sample = _sample(shards.read(0), random)
        learner = Learner.begin(problem, options, sample, table.rows, validation is None, random)
        if held_out := learner.trainer.recipe.held_out:
            split = shards.hold_out_groups if problem.has_groups else shards.hold_out
            shards, validation = split(held_out, random)
        held_rows = None if validation is None else learner.fold(validation)
        trained = replace(shards, fold=learner.fold)
        model = _train(problem, learner, trained, learner.fold(sample), held_rows, threads, random)
        _remember(model, sample, validation)
        return model


def _remember(model: NetModel, block: Block, validation: Block | None, held_out: Fold | None = None) -> None:
    """A net can learn its rows by heart, so the noise is measured on those that were held out."""
    model.sample = draw_sample(block)
    has_trends = model.loss.outputs == 1  # A trend is an offset, which softmax cannot take.
    if model.dates and has_trends:
        model.dates = with_trends(model.dates, model.sample, model.raw_of_inputs)
    model.run.story += [describe_date(date, model.encoding, has_trends) for date in model.dates]
    model.remember(block)
    if model.classes is None and validation is not None:
        model.noise = keep_rows(validation, 1)
    elif model.classes is None and held_out is not None:
        members, rows = held_out.indices.shape
        extras = {HELD_OUT_BY: np.arange(members).repeat(rows)}
        model.noise = keep_rows(replace(block[held_out.indices.ravel()], extras=extras), 1)


def _train(
    problem: Problem,
    learner: Learner,
    trained: Folds,
    sample: Fold,
    validation: Fold | None,
    threads: Threads,
    random: np.random.Generator,
) -> NetModel:
    """Run the epochs. If a rate that we chose overflows, start again with a lower one."""
    trainer, options = learner.trainer, learner.options
    start = trainer.flat(PARAMS)
    for retries_left in range(RETRIES, -1, -1):
        recipe = trainer.recipe
        loop = EpochLoop(trainer, sample, validation, learner.loss_factor, threads, random)
        trials = Trials.before(loop, sample, start, options) if recipe.is_textbook else None
        relevance = None
        if validation and not options.is_plain:
            relevance = Relevance.of(trainer.scaler, problem.encoding, sum(trained.sizes), validation)
        run = descend(
            loop.walk(trained, options.tol, relevance),
            trainer.architecture,
            epochs=recipe.most_epochs,
            keep="last" if recipe.is_textbook else "best",
            callback=options.callback,
            progress=options.progress,
        )
        if recipe.is_textbook or run.stop != "diverged" or not retries_left:
            break
        trainer.recipe, trainer.loss = replace(recipe, rate=recipe.rate / 5), problem.loss
        trainer.start_from(start)
    run.findings[:0] = [*problem.findings, *unused_columns(trainer.scaler, problem.encoding)]
    run.settings["rows"] = sum(trained.sizes) + recipe.held_out
    with np.errstate(all="ignore"):
        diagnose(run, recipe, trials, loop.losses[run.kept_epoch])
    return learner.model(run, loop.losses[run.kept_epoch], loop.logit_scales[run.kept_epoch])


def _sample(block: Block, random: np.random.Generator) -> Block:
    most = max(1, min(SAMPLE_ROWS, SAMPLE_CELLS * len(block) // block.cells))
    return block if len(block) <= most else block[np.sort(random.choice(len(block), most, replace=False))]
