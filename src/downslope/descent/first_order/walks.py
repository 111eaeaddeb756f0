"""Gradient descent, `params -= rate * slope`, on all rows or on mini-batches, by any rule of rules.py."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count
from numbers import Integral
from typing import Any

import numpy as np

from downslope.descent.bounds import Bounds, clip, is_flat, open_slope
from downslope.descent.curvature import Curvature, measure_curvature
from downslope.descent.first_order.advice import Rehearsal
from downslope.descent.first_order.batches import Batches, Rows
from downslope.descent.first_order.diagnosis import diagnose, diagnose_random
from downslope.descent.first_order.rates import Rate, batch_eigenvalue, mini_batch_rate, whole_batch_rate
from downslope.descent.first_order.rules import RULES
from downslope.descent.first_order.schedules import multipliers
from downslope.descent.first_order.trials import TRIAL_STEPS, tried_rate
from downslope.descent.loop import descend, mark_interrupted
from downslope.descent.point import FAR_AWAY, Layout, Objective, Point, Vector, Walk
from downslope.descent.run import Run
from downslope.descent.settings import Settings

WHOLE_BATCH_EPOCHS = 10_000
MINI_BATCH_STEPS = 5_000  # The default budget, within 5 to 500 epochs: more steps end nearer the bottom.
RETRIES = 60  # How often an epoch is tried again at a smaller rate.
IDLE_EPOCHS = 30  # Epochs in a row without a fall, after which a walk has stalled.
FALL_DRAWS = 30  # More of them show a smaller fall through the noise of a random loss.
LOOSE = 300.0  # How much further from the bottom a walk may end when round-off or the budget ends it.


def _given_rate(tracker: "_Tracker", rate: float) -> Walk:
    """The textbook rule and nothing more. For "gd", `rule` is `params - rate * slope`."""
    rule, here = RULES[tracker.settings.rule], tracker.start
    mean = square = np.zeros(len(here.params))
    for step in count(1):
        yield here
        if tracker.has_arrived(here):
            break
        rate_now = rate * tracker.multipliers(step - 1)[0]
        params, mean, square = rule(here.params, here.slope, mean, square, rate_now, step)
        here = tracker.objective(clip(params, tracker.bounds))
    return "converged"


def _found_rate(tracker: "_Tracker", chosen: Rate) -> Walk:
    """The same rule, with a rate that grows while the loss falls, and is halved when a step would climb."""
    name, here, rate, step = tracker.settings.rule, tracker.start, chosen.rate, 0
    memory = fresh = (np.zeros(len(here.params)),) * 2
    idle = 0
    for epoch in count():
        yield here
        if tracker.has_arrived(here):
            break
        slope, share = open_slope(here, tracker.bounds) * chosen.weights, tracker.multipliers(epoch)[0]
        for _ in range(RETRIES):
            params, mean, square = RULES[name](
                here.params, slope, *memory, share * rate * chosen.units, step + 1
            )
            there = tracker.objective(clip(params, tracker.bounds))
            if there.loss <= here.loss + 1e-15 * abs(here.loss) and np.isfinite(there.slope).all():
                break
            memory, rate, step = fresh, rate / 2, 0
        else:
            return "stalled"
        if max(np.abs(there.params).max(), -there.loss / max(1.0, abs(tracker.start.loss))) > FAR_AWAY:
            return "unbounded"
        idle = idle + 1 if share and there.loss >= here.loss else 0
        if idle > IDLE_EPOCHS:
            return "stalled"
        rate = _secant_rate(here, there, tracker.bounds, chosen, rate) if name == "gd" else rate * 1.05
        here, memory, step = there, (mean, square), step + 1
    return "converged"


def _secant_rate(here: Point, there: Point, bounds: Bounds | None, chosen: Rate, rate: float) -> float:
    """One over the curvature that the last step met (Barzilai and Borwein, 1988)."""
    change = (open_slope(there, bounds) - open_slope(here, bounds)) * chosen.units
    curving = float((there.params - here.params) / chosen.units @ change)
    return curving / float(change @ change) if curving > 0 and change @ change > 0 else 3 * rate


def _mini_batches(tracker: "_Tracker", batches: Batches, chosen: Rate) -> Walk:
    """A found rate falls to zero over the budget, to still the noise; an epoch that blows up is redone."""
    settings, here, rate = tracker.settings, tracker.start, chosen.rate
    found, random = settings.learning_rate is None, settings.random()
    mean = square = np.zeros(len(here.params))
    steps = batches.steps(tracker.batch_size)

    ceiling = tracker.start.loss + 0.1 * abs(tracker.start.loss) + (tracker.noise or 0.0)
    for epoch in count():
        yield here
        if is_flat(here, tracker.bounds, settings.tol):
            break
        shares = tracker.multipliers(epoch, steps)
        if found and settings.schedule != "cosine":
            shares *= 1 - (epoch + np.arange(steps) / steps) / tracker.epochs
        for _ in range(RETRIES):
            state = here.params.copy(), mean.copy(), square.copy()
            if batches.epoch:
                batches.epoch(*state, rate * shares, epoch * steps, random)
            else:
                order = batches.shuffled(tracker.batch_size, random)
                _steps(tracker, batches, order, chosen, state, rate * shares, epoch * steps)
            there = tracker.objective(state[0])
            if not found or there.loss <= ceiling:
                break
            rate /= 3
        else:
            return "stalled"
        here, mean, square = there, state[1], state[2]
    return "converged"


def _steps(
    tracker: "_Tracker",
    batches: Batches,
    order: Iterable[Rows],
    chosen: Rate,
    state: tuple[Vector, Vector, Vector],
    rates: Vector,
    done: int,
) -> None:
    """A step for each rate, which updates the parameters and the rule's memory in `state`."""
    (params, mean, square), rule = state, RULES[tracker.settings.rule]
    for at, (rate, rows) in enumerate(zip(rates, order, strict=False)):
        slope = batches.slope(params, rows) * chosen.weights
        moved = rule(params, slope, mean, square, rate * chosen.units, done + at + 1)
        params[:], mean[:], square[:] = clip(moved[0], tracker.bounds), moved[1], moved[2]


def _trial(tracker: "_Tracker", batches: Batches, chosen: Rate) -> float:
    """The loss after a few steps from the start, on the same batches for every rate."""
    random, params = np.random.default_rng(0), tracker.start.params.copy()
    order = chain.from_iterable(batches.shuffled(tracker.batch_size, random) for _ in count())
    state = params, np.zeros(len(params)), np.zeros(len(params))
    _steps(tracker, batches, order, chosen, state, np.full(TRIAL_STEPS, chosen.rate), 0)
    return tracker.objective(params).loss if np.isfinite(params).all() else math.inf


@dataclass
class _Tracker:
    """One run's problem and budget. It counts the calls, notes each epoch and tests for convergence."""

    answer: Objective
    start: Point
    settings: Settings
    bounds: Bounds | None
    probe: Objective | None
    epochs: int
    batch_size: int
    noise: float | None = None
    evaluations: int = 1

    def __post_init__(self) -> None:
        self.lowest = self.last = self.start
        self._losses: list[float] = []
        self._next_test = 0
        self._measured: tuple[Point, Curvature] | None = None

    def objective(self, params: Vector) -> Point:
        self.evaluations += 1
        return self.answer(params)

    def multipliers(self, epoch: int, steps: int = 1) -> Vector:
        return multipliers(self.settings.schedule, epoch, self.epochs, steps)

    def curvature(self, here: Point) -> Curvature:
        if self._measured is None or self._measured[0] is not here:
            self._measured = (
                here,
                measure_curvature(self.objective, here, self.start, self.bounds, self.probe),
            )
        return self._measured[1]

    def first_curvature(self) -> Curvature:
        """A parameter that starts against a bound may leave it, and needs a rate too."""
        free = self.bounds.free if self.bounds else None
        return measure_curvature(self.objective, self.start, self.start, self.bounds, self.probe, free)

    def is_bottom(self, here: Point, slack: float = 1.0) -> bool:
        """Whether Newton's step is negligible, and the loss does not fall on, as past an inflection."""
        curvature = self.curvature(here)
        if not curvature.is_bottom(here, self.start, slack):
            return False
        floor = here.loss - 4 * curvature.remaining - 1e-12 * abs(here.loss)
        moves = 8 * curvature.step, 1e-4 * (here.params - self.start.params)
        return not any(self.objective(clip(here.params + move, self.bounds)).loss < floor for move in moves)

    def note(self, point: Point) -> Point:
        self.last = point
        self._losses.append(point.loss)
        if point.loss <= self.lowest.loss:
            self.lowest = point
        return point

    def has_arrived(self, here: Point) -> bool:
        if self.settings.tol is not None:
            return is_flat(here, self.bounds, self.settings.tol)
        if self.noise is not None:
            return False
        if self.settings.learning_rate is not None and self.settings.epochs is not None:
            return False
        # The Hessian costs many slopes, so it waits until the loss has settled, and then grows rarer.
        epoch = len(self._losses)
        if epoch < max(2, self._next_test):
            return False
        if abs(self._losses[-2] - here.loss) > 1e-12 * (self.start.loss - here.loss):
            return False
        self._next_test = epoch + max(3, epoch // 5)
        return self.is_bottom(here)


def descend_textbook(
    objective: Objective,
    start: Vector,
    layout: Layout,
    settings: Settings,
    *,
    bounds: Bounds | None = None,
    batches: Batches | None = None,
    probe: Objective | None = None,
    show: Callable[[Point], Point] | None = None,
    noise: float | None = None,
    name: Callable[[int], str] | None = None,
) -> Run:
    """Descend by `settings.rule`, and return the run with its diagnosis. The caller issues the warnings.

    `batches` is needed when `settings.batch_size` is set. `probe` is a cheaper stand-in for `objective`, such
    as a sample of its rows, on which curvature is measured. `show` translates points to the user's units.
    `noise` is None unless the objective is random, and then how much its first loss differs between calls.
    `name` names the positions whose scale the user can change, if those are not just the `layout`'s.
    """
    rate, size, is_random = settings.learning_rate, settings.batch_size or 0, noise is not None
    batches = batches if size and batches and size < batches.rows else None
    steps = batches.steps(size) if batches else 1
    budget = min(max(5, MINI_BATCH_STEPS // steps), 500) if batches else WHOLE_BATCH_EPOCHS
    if is_random and not batches:
        budget = MINI_BATCH_STEPS // 2  # Each epoch also asks for the loss.
    epochs = budget if settings.epochs is None else int(settings.epochs)
    with np.errstate(all="ignore"):
        first = objective(clip(np.array(start, dtype=float), bounds))
        tracker = _Tracker(objective, first, settings, bounds, probe, epochs, size if batches else 1, noise)
        # Random slopes of all the rows walk as those of batches do.
        drawn = batches or Batches(1, lambda params, _: objective(params).slope)
        if rate is not None:
            chosen = Rate(float(rate))
        elif is_random:
            trial = partial(_trial, tracker, drawn)
            chosen = tried_rate(settings.rule, first, tracker.objective, bounds, trial)
        elif batches:
            chosen = mini_batch_rate(
                settings.rule, first, tracker.first_curvature(), bounds, batches, size, epochs * steps
            )
        else:
            chosen = whole_batch_rate(settings.rule, first, tracker.first_curvature(), bounds)
        if batches or (is_random and rate is None):
            walk = _mini_batches(tracker, drawn, chosen)
        else:
            walk = _found_rate(tracker, chosen) if rate is None else _given_rate(tracker, chosen.rate)
        run = descend(
            walk,
            layout,
            epochs=epochs,
            keep="best" if rate is None and not is_random else "last",
            show=lambda point: show(tracker.note(point)) if show else tracker.note(point),
            callback=settings.callback,
            progress=settings.progress,
        )
        try:
            _conclude(run, tracker, chosen, _rehearsal(run, tracker, batches, name or layout.name))
        except KeyboardInterrupt:
            mark_interrupted(run)
    run.evaluations = tracker.evaluations + (run.epochs if batches else 0)
    return run


def _has_fallen(tracker: _Tracker) -> bool:
    """Whether a random loss is lower at the end than at the start, on average and beyond doubt."""
    start, end = tracker.start.params, tracker.last.params
    falls = [tracker.objective(start).loss - tracker.objective(end).loss for _ in range(FALL_DRAWS)]
    return bool(np.mean(falls) > 4 * np.std(falls) / math.sqrt(FALL_DRAWS))


def _rehearsal(run: Run, tracker: _Tracker, batches: Batches | None, name: Callable[[int], str]) -> Rehearsal:
    settings = replace(tracker.settings, batch_size=tracker.batch_size if batches else None)

    def fresh(**changes: Any) -> _Tracker:
        """A generator that the user gave as the seed must not be drawn from again."""
        seed = settings.random_state if isinstance(settings.random_state, Integral) else None
        own = replace(settings, random_state=seed, **changes)
        return replace(tracker, answer=tracker.objective, settings=own)

    def walk(rate: float) -> Walk:
        again = fresh(learning_rate=rate)
        return _mini_batches(again, batches, Rate(rate)) if batches else _given_rate(again, rate)

    def scout() -> Walk:
        chosen = whole_batch_rate("gd", tracker.start, tracker.first_curvature(), tracker.bounds)
        return _found_rate(fresh(method="gd", schedule="constant", tol=None), chosen)

    def stable(here: Point) -> float:
        if batches:
            largest = batch_eigenvalue(here, tracker.bounds, batches, tracker.batch_size)
        else:
            largest = tracker.curvature(here).largest
        return 2 / largest if largest > 0 else math.inf

    steps = batches.steps(tracker.batch_size) if batches else 1
    again = Rehearsal(tracker.start, settings, walk, tracker.epochs, run.epochs, steps, name)
    return again if tracker.noise is not None else replace(again, scout=scout, stable=stable)


def _conclude(run: Run, tracker: _Tracker, chosen: Rate, again: Rehearsal) -> None:
    """Judge the run by the curvature where it ended or, if it climbed, where it was lowest."""
    settings = tracker.settings
    if any(finding.kind == "interrupted" for finding in run.findings):
        return diagnose(run, again, chosen, None, tracker.last)
    if tracker.noise is not None:
        return diagnose_random(run, again, chosen, tracker.noise, partial(_has_fallen, tracker))
    climbed = run.stop == "diverged" or tracker.last.loss > tracker.start.loss
    here = tracker.lowest if climbed or settings.learning_rate is None else tracker.last
    curvature = tracker.curvature(here)
    if run.stop in ("budget", "stalled") and here.loss == run.loss:
        slack = LOOSE if run.stop == "stalled" else 1.0
        at_bottom = settings.tol is None and tracker.is_bottom(here, slack)
        if at_bottom or is_flat(here, tracker.bounds, settings.tol):
            run.stop = "converged"
    return diagnose(run, again, chosen, curvature, here)
