"""`--model best`: every kind of model, scored on the same held-out rows."""

import time
from dataclasses import dataclass
from typing import Any

from downslope.cli.fitting import holdout
from downslope.cli.fitting.job import Job
from downslope.errors import InputError
from downslope.models.account.quality import Quality
from downslope.models.losses import Loss


@dataclass
class Entry:
    """`seconds` are those of one fit with its scoring. A kind that cannot take the table has a `refusal`."""

    job: Job
    quality: Quality | None = None
    seconds: float = 0.0
    refusal: str = ""
    is_kept: bool = False

    def score(self, loss: Loss) -> float:
        """Lower is better."""
        score = self.quality.scores[self.quality.main_score(loss)] if self.quality else None
        return score if score is not None and score == score else float("inf")

    def as_json(self, loss: Loss) -> dict[str, Any]:
        return {
            "model": self.job.flags.model,
            "score": self.score(loss),
            "held_out": self.quality and self.quality.scores,
            "seconds": self.seconds,
            "refusal": self.refusal or None,
            "kept": self.is_kept,
        }


def hold_contest(jobs: list[Job], plan: holdout.Plan | None) -> list[Entry]:
    """`jobs` go from the simplest kind to the slowest. Of equal scores, the simpler model's wins."""
    first, entries = jobs[0].fit_all(), list(map(Entry, jobs))  # It tells the classes and the loss.
    plan = plan or holdout.plan_at_random(jobs[0], first, jobs[-1].flags.model)
    for entry in entries:
        start = time.perf_counter()
        try:
            entry.quality = holdout.score(entry.job, plan, first)
        except InputError as error:
            entry.refusal = str(error)
        entry.seconds = (time.perf_counter() - start) / len(plan.folds)
    best = min(entries, key=lambda entry: entry.score(first.loss))
    if best.quality is None:
        raise InputError(f"--model best could score no kind of model. {entries[0].refusal}")
    best.is_kept = True
    return entries
