"""Evaluating the loss at points that the run never visited, within a time limit and whatever it raises."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from downslope.descent.bounds import Bounds, clip
from downslope.descent.point import Vector

# The most that a landscape may cost. It aims at two thirds of this, so a slow loss gets a coarser one.
SECONDS = 2.4
FEWEST_CALLS = 80


class OutOfTime(Exception):
    """The loss has had all the time that a picture may take."""


@dataclass(eq=False)
class LossProbe:
    """The loss function `evaluate`, with a clock.

    `is_own` says that it is the very loss that was descended, and not, say, a sample's. A picture is widened
    until the loss changes by `least_rise` across it, and `note` ends its caption.
    """

    evaluate: Callable[[Vector], float]
    limits: Bounds | None = None
    is_own: bool = True
    least_rise: float = 0.0
    note: str = ""
    spent: float = field(default=0.0, init=False)
    quickest: float = field(default=math.inf, init=False)

    def loss(self, params: Vector) -> float:
        """NaN outside the bounds, and where the loss fails or overflows."""
        if self.spent > SECONDS:
            raise OutOfTime
        if self.limits and ((params < self.limits.low) | (params > self.limits.high)).any():
            return math.nan
        began = time.perf_counter()
        try:
            loss = float(self.evaluate(params))
        except Exception:  # The run never went here, so the user's function may refuse with any error at all.
            loss = math.nan
        took = time.perf_counter() - began
        self.spent += took
        self.quickest = min(self.quickest, took)
        return loss if abs(loss) < 1e300 else math.nan

    def inside(self, params: Vector) -> Vector:
        return clip(params, self.limits)

    def has_time_for(self, seconds: float) -> bool:
        return self.spent + seconds < SECONDS * 2 / 3

    def calls_allowed(self, place: Vector) -> int:
        """About how many calls there is time for. It times two, since the first may have to compile."""
        self.loss(place)
        self.loss(place)
        if self.quickest * FEWEST_CALLS > SECONDS:
            raise OutOfTime
        return int(SECONDS / 2 / max(self.quickest, 1e-6))
