"""A rate to name in place of a bad one, found by trying rates on the run's own problem.

The curvature where a bad run stands says little: Poisson's loss is a hundred times as sharp at its bottom as
at its start. So the curvature at both ends only sets a ceiling, and no rate is named that was not tried.
"""

import math
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context
from functools import cache
from itertools import islice

import numpy as np

from downslope.descent.first_order.rates import straight_rate
from downslope.descent.first_order.rules import MOMENTUM
from downslope.descent.point import Point, Walk
from downslope.descent.settings import Settings

# The length of a trial, in epochs and in steps. Longer ones expose a slower blow-up, and delay the warning.
TRIAL_EPOCHS, TRIAL_BATCHES = 100, 1000
MOST_TRIALS = 16
LEVEL = 1e-3  # The share of the first slope that may be left at a smooth bottom. A corner leaves more.


@dataclass(frozen=True)
class Advice:
    """A trial at `rate` ended on `loss` after `epochs`. Plain descent also has a `limit` to what works."""

    rate: float
    loss: float
    epochs: int
    limit: float | None = None


@dataclass(frozen=True)
class Rehearsal:
    """A run's problem, to be walked again from its `start`, unseen.

    `walk` takes a rate, and keeps the run's other `settings`. `scout` walks to the bottom at rates of its
    own, and `stable` gives 2 over the curvature that steps meet at a point. A random loss has neither.
    `epochs` is the budget, `taken` how many of them the run took, and `steps` how many steps each has.
    `name` names a position, or is empty if the user has no way to change its scale.
    """

    start: Point
    settings: Settings
    walk: Callable[[float], Walk]
    epochs: int
    taken: int
    steps: int
    name: Callable[[int], str]
    scout: Callable[[], Walk] | None = None
    stable: Callable[[Point], float] = lambda point: math.inf

    @property
    def is_plain(self) -> bool:
        """Whether a rate that works lowers the loss at every step."""
        return self.settings.rule == "gd" and not self.settings.batch_size and self.scout is not None

    def advise(self, under: float = math.inf) -> Advice | None:
        """None if no rate that was tried worked."""
        epochs = min(self.epochs, TRIAL_EPOCHS, max(2, TRIAL_BATCHES // self.steps))
        bottom = self._bottom()
        if self.settings.rule == "adam":  # It moves about one rate a step, whatever the slope.
            distance = float(np.abs(bottom.params - self.start.params).max()) or 1.0
            return self.best(distance / 10, min(under / 2, distance if self.scout else math.inf), epochs)
        stable = self.stable(self.start)
        is_smooth = np.linalg.norm(bottom.slope) < LEVEL * np.linalg.norm(self.start.slope)
        if is_smooth and (advice := self._under(min(stable, self.stable(bottom)), under, epochs)):
            return advice
        # With no curvature to vouch for what lies ahead, a limit needs a long trial.
        longer = min(self.epochs, max(10 * epochs, self.taken))
        return self._under(stable, under, longer if self.is_plain else epochs)

    def _under(self, stable: float, under: float, epochs: int) -> Advice | None:
        if stable == math.inf:
            stable = 20 * straight_rate(self.start, self.start.slope)
        if self.is_plain:
            return self._limit(stable, under, epochs)
        first = stable / 2 * (1 - MOMENTUM if self.settings.rule == "momentum" else 1)
        return self.best(first, min(stable if self.scout else math.inf, under) / 2, epochs)

    def _bottom(self) -> Point:
        lowest = self.start
        if self.scout:
            with suppress(Exception), closing(self.scout()) as walk:
                for point in islice(walk, TRIAL_EPOCHS):
                    lowest = point
                    if np.linalg.norm(point.slope) < LEVEL**2 * np.linalg.norm(self.start.slope):
                        break
        return lowest

    def _limit(self, limit: float, under: float, epochs: int) -> Advice | None:
        """The first limit, going down, at which the loss never rises; nor does it at half of that."""
        for turn in range(MOST_TRIALS):
            if 0 < just_under(limit) < under and self._trial(just_under(limit), epochs):
                rate = float(f"{limit / 2:.2g}")
                if losses := self._trial(rate, epochs):
                    return Advice(rate, losses[-1], len(losses) - 1, limit)
            limit /= 2 ** (1 + turn // 4)
        return None

    def best(self, first: float, ceiling: float, epochs: int) -> Advice | None:
        """Of the rates 1, 3, 10 and so on, the one that ends lowest, by a search from near `first`."""

        def rate_at(rung: int) -> float:
            return float(f"{(1, 3)[rung % 2]}e{rung // 2}")

        @cache
        def trial(rung: int) -> list[float]:
            return self._trial(rate_at(rung), epochs) if rate_at(rung) <= ceiling else []

        def end(rung: int) -> float:
            losses = trial(rung)
            return float(np.mean(losses[-max(1, len(losses) // 4) :])) if losses else math.inf

        if not 0 < min(first, ceiling) < math.inf:
            return None
        rung = math.floor(2 * math.log10(min(first, ceiling)))
        for _ in range(MOST_TRIALS):
            if not end(rung) < min(self.start.loss, end(rung - 1)):
                rung -= 1
            elif end(rung + 1) < end(rung):
                rung += 1
            else:
                return Advice(rate_at(rung), trial(rung)[-1], len(trial(rung)) - 1)
        return None

    def _trial(self, rate: float, epochs: int) -> list[float]:
        """The loss by epoch, or nothing if the rate fails."""
        losses, lowest, first = [], self.start.loss, self.start.loss
        # The run never went here, so the user's function may refuse with any error at all.
        with suppress(Exception), closing(self.walk(rate)) as walk:
            for point in islice(walk, epochs + 1):
                slack = 1e-7 * (first - lowest) + 1e-9 * abs(lowest) if self.is_plain else math.inf
                if not (math.isfinite(point.loss) and point.loss <= lowest + slack):
                    return []
                losses.append(point.loss)
                lowest = min(lowest, point.loss)
            return losses if losses[-1] < first else []
        return []


def just_under(limit: float) -> float:
    """Two digits, rounded down, and clear of a limit that is itself round."""
    return float(Context(prec=2, rounding=ROUND_FLOOR).create_decimal_from_float(limit * 0.995))
