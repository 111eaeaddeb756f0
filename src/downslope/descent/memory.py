"""Curvature learnt from recent steps (L-BFGS; Nocedal and Wright, Numerical Optimization, 7.2)."""

from collections import deque
from collections.abc import Callable

from downslope.descent.point import Point, Vector


class StepMemory:
    """How the slope changed over the last few steps, which corrects a first guess of the curvature."""

    def __init__(self, length: int) -> None:
        self.pairs: deque[tuple[Vector, Vector, float]] = deque(maxlen=length)

    def remember(self, before: Point, after: Point) -> None:
        step, change = after.params - before.params, after.slope - before.slope
        bend = float(step @ change)
        if bend > 0:
            self.pairs.append((step, change, bend))

    def forget(self) -> None:
        self.pairs.clear()

    def direction(self, slope: Vector, guess: Callable[[Vector], Vector]) -> Vector:
        """The step to the bottom of the bowl. `guess` divides a slope by the guessed curvature."""
        rest, shares = -slope, []
        for step, change, bend in reversed(self.pairs):
            shares.append(step @ rest / bend)
            rest -= shares[-1] * change
        direction = guess(rest)
        for (step, change, bend), share in zip(self.pairs, reversed(shares), strict=True):
            direction += (share - change @ direction / bend) * step
        return direction
