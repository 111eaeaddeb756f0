"""Scoring on rows that a model has not seen. Each fold's model learns everything anew."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from downslope.cli.data.rows import GROUP, ORDER, TARGET, Rows, row_uniform
from downslope.cli.fitting.job import FAILED, Job
from downslope.cli.fitting.scoring import Guess, Scorer
from downslope.errors import InputError
from downslope.models.account.quality import Comparison, Quality
from downslope.models.losses import Loss
from downslope.models.model import Model
from downslope.models.splits import Groups, held_out_share, k_folds
from downslope.tables.block import Block
from downslope.tables.cells import label_text
from downslope.tables.files.parsed import ORIGIN
from downslope.words import count

SHARE = 0.2
# Cross-validation steadies a score at five times the cost. Past these sizes one split is steady enough, or
# the cost shows. `work` is rows x inputs x outputs.
MOST_FOLDED_ROWS = {"linear": 10_000, "additive": 3000, "net": 1000}
MOST_FOLDED_WORK = 3_000_000
MOST_FOLDED_GROUPS = 25  # Of a table of any size.
# Up to here the split is stratified. Past it, a hash of each row's position does as well, in no memory.
MOST_DEALT_ROWS = 200_000
# A score gains nothing from more rows than this, so a larger table holds out less than the usual share.
MOST_HELD_OUT = 1_000_000


@dataclass(frozen=True)
class Plan:
    """Each of `folds` picks the rows that one model is scored on. `how` follows their number in a phrase."""

    folds: list[pl.Expr]
    how: str


def plan_at_random(job: Job, model: Model, kind: str) -> Plan:
    """`kind` is the slowest kind of model that will follow the plan."""
    rows, total, share, encoding = job.rows, job.rows.count(), job.flags.holdout, model.encoding
    seed: Any = job.options.random_state or 0
    inputs = len(encoding.number_positions) + encoding.slot_starts[-1]
    work = model.loss.outputs * (total * inputs if rows.parsed.matrix is None else rows.parsed.matrix.nnz)
    is_small = total <= MOST_FOLDED_ROWS[kind] and work <= MOST_FOLDED_WORK
    if GROUP in rows.roles:
        return _plan_by_group(rows, total, model, share, is_small, np.random.default_rng(seed))
    how = " held out at random"
    if total > MOST_DEALT_ROWS:
        return Plan([row_uniform(seed) < (share or min(SHARE, MOST_HELD_OUT / total))], how)
    targets, origins = rows.reduce(lambda some: some.select(TARGET, ORIGIN)).get_columns()
    strata = np.zeros(total, int) if model.classes is None else targets.rank("dense").to_numpy()
    random = np.random.default_rng(seed)
    if share is None and is_small:
        masks = k_folds(strata, random)
        how = f", by {len(masks)}-fold cross-validation"
    else:
        masks = [held_out_share(strata, share or SHARE, random)]
    return Plan([pl.col(ORIGIN).is_in(origins.filter(mask).implode()) for mask in masks], how)


def _plan_by_group(
    rows: Rows, total: int, model: Model, share: float | None, is_small: bool, random: np.random.Generator
) -> Plan:
    """Groups are dealt as rows otherwise are. The score of a few is too unsteady without folds."""
    by = [GROUP] if model.classes is None else [GROUP, TARGET]
    counts = rows.totals_by(by)
    ranks = [counts[role].rank("dense").to_numpy() for role in by]
    groups = Groups.of(ranks[0], 0 if model.classes is None else ranks[1], counts["len"].to_numpy())
    labels, strata, name = counts[GROUP].unique(maintain_order=True), groups.strata(), rows.roles[GROUP]
    if share is None and (is_small or len(labels) <= MOST_FOLDED_GROUPS):
        masks = k_folds(strata, random)
        how = f", by {len(masks)}-fold cross-validation of the {len(labels):,} groups of {name!r}"
    else:
        masks = [held_out_share(strata, share or min(SHARE, MOST_HELD_OUT / total), random)]
        how = f" in {masks[0].sum():,} of the {len(labels):,} groups of {name!r}, held out at random"
    held = [pl.col(GROUP).is_in(labels.filter(mask).implode()).fill_null(False) for mask in masks]
    return Plan(held, how)


def plan_by_order(rows: Rows, share: float | None) -> Plan:
    """Hold out the last values. Rows that share a value stay together; those with none are fitted to."""
    name, order = rows.roles[ORDER], pl.col(ORDER)
    is_sampled = row_uniform(0) < MOST_HELD_OUT / rows.parsed.rows
    counts = rows.without_features().where(is_sampled & order.is_not_null()).totals_by([ORDER]).reverse()
    if len(counts) < 2:
        raise InputError(f"--holdout-by {name!r} needs a column with at least two different values.")
    shares = counts["len"].cum_sum().to_numpy() / counts["len"].sum()
    first = counts[ORDER].slice(int(np.abs(shares[:-1] - (share or SHARE)).argmin()), 1)
    shown = str(first.item()).removesuffix(" 00:00:00")
    return Plan([(order >= pl.lit(first).first()).fill_null(False)], f" with {name!r} from {shown} on")


def score(job: Job, plan: Plan, final: Model) -> Quality:
    """Raises InputError if the rows are too few, or a fold's descent fails."""
    classes = [] if final.classes is None else list(map(label_text, final.classes))
    whole, targets, outputs = Comparison(), job.rows.without_features(), final.loss.outputs
    for fold, held in enumerate(plan.folds):
        guess = Guess.of(targets.where(~held), final.loss)
        if guess.rows < (1 if classes else 2):
            raise InputError("There are too few rows.")
        compare = partial(_compare, final.loss, classes, guess)
        if len(guess.shares) == 1:  # With one class left, the guess stands in for a model.
            whole = sum(targets.where(held).map_chunks(partial(compare, None), outputs), whole)
        else:
            model = _fit_fold(job, held, fold, len(plan.folds))
            whole = sum(job.map_held(partial(compare, model), held, model, outputs), whole)
    if not whole.own.rows:
        raise InputError("There are too few rows.")
    return whole.quality(count(whole.own.rows, "row") + plan.how + job.rows.per_unit)


def _compare(
    loss: Loss, classes: list[str], guess: Guess, model: Model | None, chunk: Rows, block: Block | None = None
) -> Comparison:
    scorer = Scorer(loss, classes)
    scorer.add(chunk, guess, model, block)
    return scorer.whole


def _fit_fold(job: Job, held: pl.Expr, fold: int, folds: int) -> Model:
    stage, done = (f"Scoring, fold {fold + 1} of {folds}", fold / folds) if folds > 1 else ("Scoring", None)
    model = job.fit_without(held, stage, done)
    if model.run.stop == "interrupted":
        raise KeyboardInterrupt
    if model.run.stop in FAILED:
        raise InputError("Without the held-out rows, the descent diverged or found no bottom.")
    return model
