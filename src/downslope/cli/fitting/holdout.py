"""Scoring on rows that a model has not seen. Each fold's model learns everything anew."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from downslope.cli.data.rows import ORDER, TARGET, Rows, row_uniform
from downslope.cli.fitting.job import FAILED, Job
from downslope.cli.fitting.scoring import Guess, Scorer, Scores
from downslope.errors import InputError
from downslope.models.model import Model
from downslope.tables.cells import label_text
from downslope.words import count

FOLDS, SHARE = 5, 0.2
# Cross-validation steadies a score at five times the cost. Past these sizes one split is steady enough, or
# the cost shows. `work` is rows x inputs x outputs.
MOST_FOLDED_ROWS = {"linear": 10_000, "net": 1000}
MOST_FOLDED_WORK = 3_000_000
# Up to here rows are dealt out exactly, class by class. Past it, chance is as good, and needs no memory.
MOST_DEALT_ROWS = 200_000
# A score gains nothing from more rows than this, so a larger table holds out less than the usual share.
MOST_HELD_OUT = 1_000_000


@dataclass(frozen=True)
class Plan:
    """Each of `folds` picks the rows that one model is scored on. `how` has {} for their number."""

    folds: list[pl.Expr]
    how: str


@dataclass(frozen=True)
class HeldOut:
    scores: Scores
    baseline: Scores
    rows: int
    how: str


def plan_at_random(rows: Rows, total: int, model: Model, share: float | None, seed: int) -> Plan:
    encoding = model.encoding
    inputs = len(encoding.number_positions) + encoding.slot_starts[-1]
    work = model.loss.outputs * (total * inputs if rows.parsed.matrix is None else rows.parsed.matrix.nnz)
    is_small = total <= MOST_FOLDED_ROWS[model.kind] and work <= MOST_FOLDED_WORK
    how = "{} held out at random"
    if rows.is_lazy or total > MOST_DEALT_ROWS:
        return Plan([row_uniform(seed) < (share or min(SHARE, MOST_HELD_OUT / total))], how)
    turn = _turns(rows, total, model.classes is not None, seed)
    if share is None and is_small:
        folds = min(FOLDS, total)
        return Plan(
            [pl.lit(pl.Series(turn % folds == fold)) for fold in range(folds)],
            f"{{}}, by {folds}-fold cross-validation",
        )
    held = min(max(1, round((share or SHARE) * total)), total - 1)
    return Plan([pl.lit(pl.Series((turn * held + total // 2) % total < held))], how)


def _turns(rows: Rows, total: int, by_class: bool, seed: int) -> np.ndarray:
    """Each row's place in a shuffled queue, with the classes one after another, so all are dealt evenly."""
    queue = np.random.default_rng(seed).permutation(total)
    if by_class:
        queue = queue[np.argsort(rows.column(TARGET).rank("dense").to_numpy()[queue], kind="stable")]
    return np.argsort(queue)


def plan_by_order(rows: Rows, share: float | None) -> Plan:
    """Hold out the last values. Rows that share a value stay together; those with none are fitted to."""
    name, order = rows.roles[ORDER], pl.col(ORDER)
    some = rows.query
    if rows.is_lazy:
        some = some.filter(row_uniform(0) < MOST_HELD_OUT / rows.parsed.rows)
    counts = some.select(order).drop_nulls().group_by(ORDER).len().sort(ORDER, descending=True).collect()
    if len(counts) < 2:
        raise InputError(f"--holdout-by {name!r} needs a column with at least two different values.")
    shares = counts["len"].cum_sum().to_numpy() / counts["len"].sum()
    first = counts[ORDER].slice(int(np.abs(shares[:-1] - (share or SHARE)).argmin()), 1)
    shown = str(first.item()).removesuffix(" 00:00:00")
    return Plan([(order >= pl.lit(first).first()).fill_null(False)], f"{{}} with {name!r} from {shown} on")


def score(job: Job, plan: Plan, final: Model) -> HeldOut:
    """Raises InputError if the rows are too few, or a fold's descent fails."""
    classes = [] if final.classes is None else list(map(label_text, final.classes))
    scorer, targets = Scorer(final.loss, classes), job.rows.without_features()
    for fold, held in enumerate(plan.folds):
        guess = Guess.of(targets.where(~held), bool(classes))
        if guess.rows < (1 if classes else 2):
            raise InputError("There are too few rows.")
        if len(guess.shares) == 1:  # With one class left, the guess stands in for a model.
            for chunk in targets.where(held).chunks(final.loss.outputs):
                scorer.add(chunk, guess)
            continue
        model = _fit_fold(job, held, fold, len(plan.folds))
        for chunk, block in job.encode(held, model, final.loss.outputs):
            scorer.add(chunk, guess, model, block)
    if not scorer.rows:
        raise InputError("There are too few rows.")
    how = plan.how.replace("{}", count(scorer.rows, "row"), 1) + job.rows.per_unit
    return HeldOut(*scorer.result(), scorer.rows, how)


def _fit_fold(job: Job, held: pl.Expr, fold: int, folds: int) -> Model:
    stage, done = (f"Scoring, fold {fold + 1} of {folds}", fold / folds) if folds > 1 else ("Scoring", None)
    model = job.fit_without(held, stage, done)
    if model.run.stop == "interrupted":
        raise KeyboardInterrupt
    if model.run.stop in FAILED:
        raise InputError("Without the held-out rows, the descent diverged or found no bottom.")
    return model
