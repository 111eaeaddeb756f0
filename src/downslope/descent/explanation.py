"""A run in plain words."""

from typing import TYPE_CHECKING

from downslope.words import count, number

if TYPE_CHECKING:
    from downslope.descent.run import Run

_VERDICTS = {
    "converged": "Reached the bottom after {epochs}",
    "budget": "Used all {epochs}",
    "diverged": "Diverged after {epochs}",
    "unbounded": "Found no bottom in {epochs}",
    "stalled": "Stalled short of a bottom after {epochs}",
    "interrupted": "Was stopped after {epochs}",
}


def verdict(run: "Run") -> str:
    """How the run ended, in one sentence."""
    first = run.history.loss[0]
    if run.loss == first:
        change = f"stayed at {number(first)}"
    else:
        change = f"{'fell' if run.loss < first else 'grew'} from {number(first)} to {number(run.loss)}"
    return f"{_VERDICTS[run.stop].format(epochs=count(run.epochs, 'epoch'))}: the loss {change}."


def explain(run: "Run") -> str:
    return "\n".join([verdict(run), *run.story, *(f"- {finding}" for finding in run.findings)])
