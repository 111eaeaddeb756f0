"""What went wrong in a net's training, in plain words."""

import numpy as np

from downslope.descent.run import Finding, Run
from downslope.models.net.recipe import Recipe
from downslope.models.net.scaling.inputs import Scaler
from downslope.tables.encoding import Encoding
from downslope.words import count, listing, number, option

# The validation loss must end this share above its lowest, and the training loss below, to count as overfit.
OVERFIT = 0.02
# A hand-set rate is too small if the weights moved by less than this share of their size, to little effect.
CRAWL = 0.01

_LEAVE_IT_OUT = "or leave it out and one is chosen for you."


def diagnose(run: Run, recipe: Recipe, start: np.ndarray) -> None:
    """Add the finding on the rate or on overfitting, if there is one. `start` is the first weights."""
    rate_finding = None if run.stop == "interrupted" else _rate_finding(run, recipe, start)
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


def _rate_finding(run: Run, recipe: Recipe, start: np.ndarray) -> Finding | None:
    losses, rate = run.history.loss, number(recipe.rate)
    first, tail = losses[0], losses[-max(1, len(losses) // 4) :]
    if run.stop == "diverged":
        return overflow_finding(run, recipe)
    if not recipe.is_textbook or not run.epochs:
        return None
    if min(tail) > 1.1 * first and (run.epochs >= 10 or run.loss > 3 * first):
        run.stop, what = "diverged", f"The loss grew from {number(first)} to {number(run.loss)}."
    elif max(losses) > 10 * first and min(tail) > 0.5 * first:
        what = f"The loss leapt from {number(first)} to {number(max(losses))}, and never recovered."
    elif run.loss > 0.9 * first and _moved(run.point.params, start) < CRAWL and run.epochs >= 10:
        message = (
            f"In {count(run.epochs, 'epoch')} the weights barely moved, and the loss is still "
            f"{number(run.loss)}, so the rate {rate} is too small. Try a hundred times as much, "
            f"{_LEAVE_IT_OUT}"
        )
        return Finding("rate_too_small", message, fault=True) if run.stop == "budget" else None
    else:
        return None
    return _too_big(what, recipe)


def overflow_finding(run: Run, recipe: Recipe) -> Finding:
    return _too_big(f"The loss overflowed in epoch {run.epochs + 1:,}.", recipe)


def _too_big(what: str, recipe: Recipe) -> Finding:
    why = f"The steps jump over the bottom and land higher, so the rate {number(recipe.rate)} is too big."
    advice = (
        f"Try a tenth of it, {_LEAVE_IT_OUT}"
        if recipe.is_textbook
        else f"Set a smaller {option('learning_rate')}."
    )
    return Finding("rate_too_big", f"{what} {why} {advice}", fault=True)


def _moved(params: np.ndarray, start: np.ndarray) -> float:
    return float(np.linalg.norm(params - start) / np.linalg.norm(start))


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
