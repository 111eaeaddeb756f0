"""Asking for the real loss at new places, for a bounded time and whatever it answers."""

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from downslope.descent.limits import Limits
from downslope.descent.point import Vector

# What a landscape may cost. A slow loss gets a coarser one, and past twice this time none.
SECONDS = 1.0
FEWEST_CALLS = 150


@dataclass(eq=False)
class Ground:
    """The loss under a path.

    `is_own` means that it is the very loss that was descended, and not, say, a sample's. `least_rise` widens
    a picture until the loss changes by that much across it, and `note` ends its caption.
    """

    ask: Callable[[Vector], float]
    limits: Limits | None = None
    is_own: bool = True
    least_rise: float = 0.0
    note: str = ""
    seconds: float = SECONDS
    spent: float = field(default=0.0, init=False)
    quickest: float = field(default=math.inf, init=False)

    def loss(self, params: Vector) -> float:
        """NaN outside the bounds, where the loss fails or overflows, and once the time is up."""
        is_outside = self.limits and ((params < self.limits.low) | (params > self.limits.high)).any()
        if is_outside or self.is_exhausted:
            return math.nan
        began = time.perf_counter()
        try:
            with warnings.catch_warnings(action="ignore"):
                loss = float(self.ask(params))
        except Exception:  # The run never went here, so the user's function may refuse with any error at all.
            loss = math.nan
        took = time.perf_counter() - began
        self.spent += took
        self.quickest = min(self.quickest, took) if math.isfinite(loss) else self.quickest
        return loss if abs(loss) < 1e300 else math.nan

    @property
    def is_exhausted(self) -> bool:
        return self.spent > 3 * self.seconds

    def calls_allowed(self, place: Vector) -> int:
        """How many more answers there is time for, judging by a few at `place`; 0 if too few for a picture."""
        for _ in range(3):
            if self.spent < self.seconds:
                self.loss(place)
        calls = self.seconds / max(self.quickest, 1e-6)
        return int(max(calls, FEWEST_CALLS)) if 2 * calls >= FEWEST_CALLS else 0
