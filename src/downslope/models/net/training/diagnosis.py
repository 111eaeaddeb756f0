"""What went wrong in a net's training, in plain words."""

import numpy as np

from downslope.descent.first_order.advice import Advice
from downslope.descent.run import Finding, Run
from downslope.models.losses import Loss
from downslope.models.net.recipe import Recipe
from downslope.models.net.scaling.inputs import Scaler
from downslope.models.net.training.trials import Trials
from downslope.tables.encoding import Encoding
from downslope.words import count, listing, number, option

# The validation loss must end this share above its lowest, and the training loss below, to count as overfit.
OVERFIT = 0.02
LEARNT = 0.97  # A net has learnt something once its loss is under this share of a constant's, and its first.
# A rate that learnt nothing is to blame if it is this many times over, or under, one that does learn.
TOO_BIG, TOO_SMALL = 3, 30
LEAST_EPOCHS = 10  # Fewer are too few to call a rise of the loss lasting, or a fall slow.


def diagnose(run: Run, recipe: Recipe, trials: Trials | None, loss: Loss) -> None:
    """Add the finding on the rate or on overfitting, if there is one. A hand-set rate comes with `trials`."""
    rate_finding = None if run.stop == "interrupted" else _rate_finding(run, recipe, trials, loss)
    if finding := rate_finding or _overfit(run):
        run.findings.append(finding)


def unused_columns(scaler: Scaler, encoding: Encoding) -> list[Finding]:
    if len(scaler.sparse_slots):
        return []
    if not (idle := np.setdiff1d(np.arange(len(encoding.number_positions)), scaler.columns).tolist()):
        return []
    which = (
        "Column {} never changes, so it was" if len(idle) == 1 else "Columns {} never change, so they were"
    )
    return [Finding("constant_column", f"{which.format(listing(map(encoding.number_name, idle)))} left out.")]


def overflow_finding(run: Run, recipe: Recipe, advice: Advice | None = None) -> Finding:
    return _too_big(f"The loss overflowed in epoch {run.epochs + 1:,}.", recipe, advice)


def _rate_finding(run: Run, recipe: Recipe, trials: Trials | None, loss: Loss) -> Finding | None:
    if run.stop == "diverged":
        return overflow_finding(run, recipe, trials.best_rate() if trials else None)
    if not trials or not run.epochs:
        return None
    losses = run.history.loss
    first, tail = losses[0], losses[-max(1, len(losses) // 4) :]
    if min(tail) > 1.1 * first and (run.epochs >= LEAST_EPOCHS or run.loss > 3 * first):
        run.stop, what = "diverged", f"The loss grew from {number(first)} to {number(run.loss)}."
    elif max(losses) > 10 * first and min(tail) > 0.5 * first:
        what = f"The loss leapt from {number(first)} to {number(max(losses))}, and never recovered."
    else:
        return _learnt_nothing(run, recipe, trials, trials.constant_loss(loss))
    return _too_big(what, recipe, trials.best_rate())


def _learnt_nothing(run: Run, recipe: Recipe, trials: Trials, constant: float) -> Finding | None:
    """The target may be noise, so the rate is blamed only if a very different one does better."""
    if not run.loss > LEARNT * min(constant, run.history.loss[0]) > 0:
        return None
    if (advice := trials.best_rate()) is None or advice.loss > LEARNT * min(constant, run.loss):
        return None
    what = (
        f"After {count(run.epochs, 'epoch')} the net has learnt next to nothing: the loss is "
        f"{number(run.loss)}, and one answer for every row would give {number(constant)}."
    )
    if recipe.rate >= TOO_BIG * advice.rate:
        return _too_big(what, recipe, advice)
    if recipe.rate * TOO_SMALL > advice.rate or run.epochs < LEAST_EPOCHS or run.stop != "budget":
        return None
    why = f"The steps are short, so the rate {number(recipe.rate)} is too small."
    return Finding("rate_too_small", f"{what} {why} {_try(advice)}", fault=True)


def _too_big(what: str, recipe: Recipe, advice: Advice | None) -> Finding:
    why = f"The steps jump over the bottom and land higher, so the rate {number(recipe.rate)} is too big."
    remedy = _try(advice) if recipe.is_textbook else f"Set a smaller {option('learning_rate')}."
    return Finding("rate_too_big", f"{what} {why} {remedy}", fault=True)


def _try(advice: Advice | None) -> str:
    if advice is None:
        return f"Leave {option('learning_rate')} out, and one is chosen for you."
    return (
        f"Try {advice.rate:g}, which brought the loss to {number(advice.loss)} in a trial, "
        "or leave it out and one is chosen for you."
    )


def _overfit(run: Run) -> Finding | None:
    held_out, losses = run.history.validation_loss, run.history.loss
    if not held_out:
        return None
    best = int(np.nanargmin(held_out))
    if not (held_out[-1] > (1 + OVERFIT) * held_out[best] and losses[-1] < (1 - OVERFIT) * losses[best]):
        return None
    is_kept = run.kept_epoch == best
    message = (
        f"After epoch {best:,} the training loss went on falling, to {number(losses[-1])}, but the "
        f"validation loss rose from {number(held_out[best])} to {number(held_out[-1])}: the net began to "
        "memorise its rows. "
    )
    if is_kept:
        return Finding("overfit", message + "The weights from before that were kept.")
    advice = (
        f"Set {option('epochs', best)}, add dropout, or leave out {option('learning_rate')} "
        "so that the best weights are kept."
    )
    return Finding("overfit", message + advice, fault=True)
