"""Which descents a fit makes: from the user's start, from those of a search, or both; and which one wins."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from downslope.curves.descent import PLAIN, Descent, Objective, begin_at, descend_from
from downslope.curves.huber import CORNER, with_fitted_corner, without_outliers
from downslope.curves.problem import Problem, Undefined
from downslope.curves.sampling import spread_rows
from downslope.curves.search import EFFORTS, WEAK, Found, search
from downslope.curves.survey import axes_of, deviations, has_pattern
from downslope.curves.twins import is_same_curve
from downslope.descent.bounds import clip
from downslope.descent.point import Point, Vector
from downslope.descent.run import Finding, Run, Valley
from downslope.descent.settings import Settings
from downslope.words import count, listing, number, option

POOR = 0.5  # A fit that explains a smaller share may have missed the shape of the readings.
TELLING = 200  # With this many readings, a missed shape shows as a pattern in the residuals.
RIVAL = 4.0  # In variances: the readings cannot rule out, at 95%, a fit that is worse by less.
VERY_MANY = 50_000  # Readings on which following a hopeless start to its end takes far longer than a search.
# With any of these the user steers the descent, and gets the one that was asked for.
STEERING = {"method", "learning_rate", "schedule", "epochs", "batch_size", "tol", "nudge", "constraints"}


@dataclass(frozen=True, eq=False)
class Outcome:
    """The winning `descent`, on a `problem` that has Huber's corner if there is one."""

    problem: Problem
    descent: Descent
    rivals: list[Valley]

    @cached_property
    def explains(self) -> float:
        """The share of a flat line's loss that the fit takes away. Outliers count in neither."""
        problem = self.problem
        loss, flat = self.descent.run.loss, problem.flat_loss
        if problem.corner is not None:
            misses = problem.scaled(self.descent.misses)
            usual = np.abs(misses) < 3 * problem.corner
            loss, flat = (float(np.sum(each[usual] ** 2)) for each in (misses, deviations(problem)))
        return 1.0 if loss <= problem.round_off else 1 - loss / flat if flat else 0.0

    @cached_property
    def leaves_pattern(self) -> bool:
        rows = spread_rows(len(self.problem.y), EFFORTS[1].surveyed, np.random.default_rng(0))
        some = self.problem.on(rows)
        return has_pattern(axes_of(some), some.residuals(self.descent.run.point.params))

    @property
    def is_settled(self) -> bool:
        """Whether it is at a bottom, and not where some part of the curve has run out of sight."""
        run = self.descent.run
        return run.converged and all(finding.kind != "undetermined" for finding in run.findings)

    @property
    def is_poor(self) -> bool:
        if not self.is_settled or self.explains < WEAK:
            return True
        return self.explains < POOR and (len(self.problem.y) < TELLING or self.leaves_pattern)


@dataclass(frozen=True, eq=False)
class Plan:
    """`options` are those of `minimize`. `is_absolute` says that the readings' errors are known."""

    problem: Problem
    options: Mapping[str, Any]
    is_robust: bool
    is_absolute: bool

    def fit(self, start: Vector) -> Outcome:
        """`start` is NaN where the user gave none."""
        bounds = self.problem.bounds
        start = np.where(bounds.free, clip(start, bounds), bounds.low)
        nothing = np.full(len(start), np.nan)
        if np.isnan(start[bounds.free]).all() and bounds.free.any():
            return self._searched(nothing, nothing)
        is_brief = len(self.problem.y) > VERY_MANY and self.options.keys() <= PLAIN
        try:
            is_partial = np.isnan(start).any()
            first = self._searched(start, start) if is_partial else self._descended(start, is_brief)
        except Undefined:
            if self.options.keys() & STEERING:
                raise
            first = None
        is_final = first and (first.descent.run.stop == "interrupted" or self.options.keys() & STEERING)
        if first and (is_final or not first.is_poor or not bounds.free.any()):
            return first
        try:
            second = self._searched(nothing, start)
        except Undefined:
            if first is None:
                raise
            second = first
        best = _better(first, second)
        if is_brief and first and best.descent is first.descent and not first.descent.run.converged:
            return _better(self._descended(first.descent.run.point.params), second)
        return best

    def _descended(self, start: Vector, is_brief: bool = False) -> Outcome:
        problem = self.problem
        if not self.is_robust:
            return Outcome(problem, descend_from(problem, start, self.options, is_brief), [])
        if self.is_absolute:
            problem = replace(problem, corner=CORNER)
            return Outcome(problem, descend_from(problem, start, self.options), [])
        problem, end = with_fitted_corner(problem, start)
        descent = descend_from(problem, start, self.options)
        is_free = descent.run.stop != "interrupted" and not self.options.keys() & STEERING
        if is_free and descent.run.loss > problem.loss(end) * (1 + 1e-6):
            descent = descend_from(problem, end, self.options)
        return Outcome(problem, descent, [])

    def _searched(self, known: Vector, near: Vector) -> Outcome:
        random = Settings(random_state=self.options.get("random_state")).random()
        found = search(
            without_outliers(self.problem) if self.is_robust else self.problem, known, random, near
        )
        best = self._descended(found.starts[0])
        problem, descents = best.problem, [best.descent]
        if best.descent.run.stop != "interrupted" and not self.options.keys() & STEERING:
            starts = [each for each in found.starts[1:] if math.isfinite(problem.loss(each))]
            descents += [descend_from(problem, start, {"progress": False}, True) for start in starts]
            lowest = min(descents, key=lambda each: each.run.loss)
            margin = 1e-7 * lowest.run.loss + problem.round_off
            if lowest.run.loss < best.descent.run.loss - margin:
                descents.insert(0, descend_from(problem, lowest.run.point.params, self.options))
        outcome, run = Outcome(problem, descents[0], []), descents[0].run
        run.story.insert(0, _story(problem, found))
        if not self.options.keys() & STEERING:
            _begin_at_guess(run, problem, found)
        if outcome.explains < WEAK and outcome.leaves_pattern:
            message = (
                "The best fit that was found is little better than a flat line, and leaves a pattern in the "
                f"readings. Check the curve, or give a {option('start')} near the answer."
            )
            run.findings.append(Finding("poor_fit", message, fault=True))
        return _with_rivals(outcome, self._rivals(problem, descents))

    def _rivals(self, problem: Problem, descents: list[Descent]) -> list[Valley]:
        """Other bottoms that are about as low as the first, and that draw other curves."""
        lowest, freedom = descents[0].run.loss, len(problem.target) - int(problem.bounds.free.sum())
        variance = 1.0 if self.is_absolute else lowest / max(freedom, 1)
        kept, rivals = [problem.scaled(descents[0].misses)], []
        for descent in sorted(descents[1:], key=lambda each: each.run.loss):
            run, misses = descent.run, problem.scaled(descent.misses)
            is_close = run.converged and run.loss <= lowest + RIVAL * variance
            if is_close and not any(is_same_curve(problem, each, misses, 1.0) for each in kept):
                kept.append(misses)
                rivals.append(Valley(run.params, run.loss))
        return rivals


def _better(first: Outcome | None, second: Outcome) -> Outcome:
    """The fit from the user's start, unless the search did better. Either way the run tells of both."""
    found = second.descent.run
    if first is None:
        message = "The curve is NaN or infinite at the given start, so a start was searched for."
        found.findings.insert(0, Finding("searched", message))
        return second
    run = first.descent.run
    loss = second.problem.loss(run.point.params)
    trouble = "was little better than a flat line" if first.is_settled else "reached no clear bottom"
    told = f"The fit from the given start {trouble}, so other starts were searched as well."
    is_lower = found.loss < loss * (1 - 1e-7) - second.problem.round_off
    # A start may choose the smaller of two peaks. Such a fit stands, unless the other is in another class.
    stands = first.is_settled and first.explains >= WEAK and found.loss > loss / 2
    is_surer = found.converged and not run.converged and found.loss <= loss * (1 + 1e-7)
    if (is_lower and not stands) or is_surer:
        told += f" The result is the search's, with a loss of {number(found.loss)} against {number(loss)}."
        found.findings.insert(0, Finding("searched", told))
        return second
    rivals = second.rivals
    if is_lower:
        told += " The result is still the given start's, though a rival is lower."
        rivals = [Valley(found.params, found.loss), *rivals]
    else:
        told += " None did better."
        run.findings += [each for each in found.findings if each.kind == "poor_fit"]
    run.findings.insert(0, Finding("searched", told))
    if not is_lower and found.loss > loss * (1 + 1e-7):
        return first
    return _with_rivals(first, rivals)


def _begin_at_guess(run: Run, problem: Problem, found: Found) -> None:
    """Put the search into the path, as its first epoch. The slope there is estimated from a sample."""
    if run.history.loss[0] < (loss := problem.loss(found.guess)) < math.inf:
        slope = Objective(found.sample)(found.guess).slope * len(problem.y) / len(found.sample.y)
        begin_at(run, Point(found.guess, loss, slope), "the search's way down from its best guess")


def _story(problem: Problem, found: Found) -> str:
    names = listing(map(problem.curve.shape.name, found.linear))
    if len(found.linear) == problem.bounds.free.sum():
        return "The curve is linear in its parameters, so the start was solved for."
    solved = f", with {names} solved for at each guess" if names else ""
    return f"The start was found by a search among the scales of the readings{solved}."


def _with_rivals(outcome: Outcome, rivals: list[Valley]) -> Outcome:
    if not rivals:
        return outcome
    shape, run = outcome.problem.curve.shape, outcome.descent.run
    values = shape.flatten(rivals[0].params, "params")
    place = ", ".join(f"{shape.name(at)!r} = {number(value)}" for at, value in enumerate(values[:8]))
    message = (
        f"{count(len(rivals), 'other fit is', 'other fits are')} about as good. One has a loss of "
        f"{number(rivals[0].loss)} against {number(run.loss)}, at {place}{', ...' * (len(values) > 8)}. The "
        f"standard errors allow for no rival. Take more readings, or choose with {option('bounds')}."
    )
    run.valleys = sorted(run.valleys + rivals, key=lambda valley: valley.loss)
    run.findings.append(Finding("rivals", message))
    return replace(outcome, rivals=rivals)
