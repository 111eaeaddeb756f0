"""The one loop that follows a walk: the record, the budget, callbacks, progress and Ctrl-C."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from downslope.descent.history import History
from downslope.descent.point import Layout, Point, Walk
from downslope.descent.progress import Progress
from downslope.descent.run import Finding, Run
from downslope.words import count, number


def descend(
    walk: Walk,
    layout: Layout,
    *,
    epochs: int,
    keep: Literal["best", "last"] = "best",
    show: Callable[[Point], Point] | None = None,
    callback: Callable[[Run], Any] | None = None,
    progress: bool | None = None,
) -> Run:
    """Follow `walk` for at most `epochs` epochs.

    `show` translates a point from the walk's units to the user's. `keep="best"` ends on the lowest loss
    (the validation loss, where there is one), and `"last"` on the last finite one.
    """
    with np.errstate(all="ignore"), Progress(progress, epochs) as bar:
        start = next(walk)
        run = Run(History(layout), show(start) if show else start)
        run.history.add(run.point)
        best = run.point, 0
        try:
            while run.epochs < epochs:
                point = next(walk)
                if not math.isfinite(point.loss):
                    run.stop = "unbounded" if point.loss == -math.inf else "diverged"
                    break
                point = show(point) if show else point
                run.history.add(point)
                if _score(point) <= _score(best[0]):
                    best = point, run.epochs
                run.point, run.kept_epoch = (point, run.epochs) if keep == "last" else best
                bar.update(run.epochs, point.loss)
                if callback and callback(run):
                    run.stop = "interrupted"
                    break
        except StopIteration as end:
            run.stop = end.value
        except KeyboardInterrupt:
            run.point, run.kept_epoch = best
            mark_interrupted(run)
        finally:
            walk.close()
    return run


def mark_interrupted(run: Run) -> None:
    message = (
        f"Interrupted after {count(run.epochs, 'epoch')}. "
        f"The result is the best point so far, with a loss of {number(run.loss)}."
    )
    run.stop = "interrupted"
    run.findings = [each for each in run.findings if each.kind != "interrupted"]
    run.findings.append(Finding("interrupted", message, fault=True))


def _score(point: Point) -> float:
    return point.loss if point.validation_loss is None else point.validation_loss
