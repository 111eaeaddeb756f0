"""One descent of a curve from a whole start: by `minimize`, or for many readings by a quicker walk first."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from downslope.curves.jacobian import jacobian
from downslope.curves.levenberg import Levenberg
from downslope.curves.problem import Problem, Undefined
from downslope.curves.sampling import spread_rows, with_pointwise_checked
from downslope.descent.bounds import Bounds, clip
from downslope.descent.loop import descend
from downslope.descent.point import Point, Vector, inner
from downslope.descent.run import Run, Valley, quietly
from downslope.functions.minimize import minimize
from downslope.words import count

MANY = 1000  # With fewer readings, the checks of `minimize` cost next to nothing.
EPOCHS = 100  # A walk that needs more is in a valley that `minimize` follows better.
BRIEF = 20  # Epochs.
SAMPLE = 1000  # Readings, at least: more cost their own time, and fewer another pass over all.
PLAIN = {"progress", "random_state"}  # Any other option of `minimize` needs `minimize` itself.


@dataclass(frozen=True, eq=False)
class Descent:
    """`misses` is y less the curve. `walker` is the quicker walk, if that reached the bottom."""

    run: Run
    misses: np.ndarray
    walker: Levenberg | None = None


@dataclass(frozen=True, eq=False)
class Objective:
    """The loss and its slope anywhere, for the run's page."""

    problem: Problem

    def __call__(self, params: Vector) -> Point:
        with np.errstate(all="ignore"):
            residuals = self.problem.residuals(params)
            rows, _ = jacobian(self.problem.residuals, params, self.problem.bounds)
        return Point(params, inner(residuals, residuals), 2 * rows @ residuals)

    def loss(self, params: Vector) -> float:
        with np.errstate(all="ignore"):
            return self.problem.loss(params)


def descend_from(
    problem: Problem, start: Vector, options: Mapping[str, Any], is_brief: bool = False
) -> Descent:
    """`options` are those of `minimize`. The run's faults are left for the caller to warn of.

    A descent that `is_brief` is one of several candidates, and gives up where it would be slow.
    """
    start, is_plain = clip(start, problem.bounds), options.keys() <= PLAIN
    if len(problem.y) >= MANY and is_plain and problem.bounds.free.any():
        found = _walk(problem, start, options.get("progress"), BRIEF if is_brief else EPOCHS)
        if found.run.stop in ("converged", "interrupted") or (is_brief and math.isfinite(found.run.loss)):
            return found
        start = found.run.point.params
    if not math.isfinite(problem.loss(start)):
        problem.values(start)  # If the curve raises, its error tells the most.
        raise Undefined("The curve is NaN or infinite at the start. Start where it is defined.")
    run = _minimize(problem, start, {**options, "epochs": BRIEF} if is_brief else options)
    return Descent(run, problem.y - problem.values(run.point.params))


def _minimize(problem: Problem, start: Vector, options: Mapping[str, Any]) -> Run:
    shape = problem.curve.shape

    def residuals(params: Any, rows: np.ndarray | None = None) -> Vector:
        part = problem if rows is None else problem.on(rows)
        return part.shrunk(part.scaled(part.values(shape.flatten(params, "params"))) - part.target)

    chosen: dict[str, Any] = {"residuals": True}
    if "nudge" not in options:
        chosen["gradient"] = "nudge"
    if "batch_size" in options:
        chosen["data"] = np.arange(len(problem.y))
    if bounds := _limits(problem):
        chosen["bounds"] = dict(enumerate(zip(bounds.low, bounds.high, strict=True)))
    with quietly():
        return minimize(residuals, shape.shape(start), **(chosen | dict(options)))


def _walk(problem: Problem, start: Vector, progress: bool | None, epochs: int) -> Descent:
    random, size, shape = np.random.default_rng(0), len(problem.y), problem.curve.shape
    nearby = clip(np.where(start == 0, 0.01, start * 1.0001), problem.bounds)
    problem = with_pointwise_checked(problem, np.array([start, nearby]), random)
    follow = partial(descend, layout=shape, epochs=epochs, progress=progress)
    found = None
    if problem.is_pointwise and size >= 4 * MANY:
        sample = problem.on(spread_rows(size, max(SAMPLE, size // 64), random))
        found = _by_way_of(sample, problem, start, follow)
    if found is None:
        walker = Levenberg(problem, start)
        found = follow(walker.walk(start)), walker
    run, walker = found
    # At the start, a part of the curve that needs other x may have been switched off.
    if (
        problem.is_pointwise
        and run.converged
        and not with_pointwise_checked(problem, run.point.params[None], random).is_pointwise
    ):
        run.stop = "stalled"
    run.story.insert(0, "Each step was corrected for the curvature where it began (Levenberg–Marquardt).")
    run.objective, run.bounds = Objective(problem), _limits(problem)
    run.settings |= {"method": "auto", "slopes": "nudge"}
    if not run.converged:
        return Descent(run, problem.y - problem.values(run.point.params))
    run.valleys = [Valley(run.params, run.loss)]
    run.max_learning_rate = 1 / (float(np.linalg.eigvalsh(walker.gram)[-1]) or math.nan)
    return Descent(run, walker.misses(), walker)


def _by_way_of(
    sample: Problem, problem: Problem, start: Vector, follow: Callable[..., Run]
) -> tuple[Run, Levenberg] | None:
    """Descend on the sample, and finish in two or three passes over all. None if the sample misleads."""
    share, scout = len(sample.y) / len(problem.y), Levenberg(sample, start)
    trip = follow(scout.walk(start, close=3.0), epochs=EPOCHS, progress=False)
    if not trip.converged:
        if trip.stop == "interrupted":
            raise KeyboardInterrupt
        return None
    walker = Levenberg(problem, trip.point.params, sample)
    run = follow(walker.walk(trip.point.params, damping=1e-12))
    first = Point(start, walker.evaluate(start)[0], trip.history.points[0].slope / share)
    # A sample that missed a narrow peak, say, knows far too little or too much of its parameters.
    knowledge = (scout.gram.diagonal() / walker.gram.diagonal())[problem.bounds.free] / share
    is_sound = (np.abs(np.log(knowledge)) < 1).all() and run.loss <= first.loss * (1 + 1 / len(problem.y))
    if run.stop != "interrupted" and not (run.converged and is_sound):
        return None
    if first.loss >= run.history.loss[0]:
        begin_at(run, first, f"a whole descent on {count(len(sample.y), 'reading')}")
    return run, walker


def begin_at(run: Run, first: Point, way: str) -> None:
    """Put one epoch in front of the path, for a `way` that was gone on a sample."""
    run.history, run.kept_epoch = run.history.preceded_by(first), run.kept_epoch + 1
    run.story.append(f"One epoch at the beginning stands for {way}.")


def _limits(problem: Problem) -> Bounds | None:
    return problem.bounds if np.isfinite([problem.bounds.low, problem.bounds.high]).any() else None
