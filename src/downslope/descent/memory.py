"""Curvature learnt from recent steps (L-BFGS; Nocedal and Wright, Numerical Optimization, 7.2)."""

from collections.abc import Callable

import numpy as np

from downslope.descent.point import Point, Vector, inner

# Numbers in one matrix product. Larger ones wake BLAS's threads, which then wait on memory or on a busy core.
BLOCK = 200_000


class StepMemory:
    """How the slope changed over the last few steps, which corrects a first guess of the curvature.

    The usual two loops over the steps are triangular systems in `steps @ changes.T`. Keeping that triangle's
    inverse turns them into a few matrix products (Byrd, Nocedal and Schnabel, 1994).
    """

    def __init__(self, length: int) -> None:
        self._steps = self._changes = np.empty((length, 0))
        self._bends, self._inverse = np.zeros(length), np.zeros((length, length))
        self._count = 0

    def __len__(self) -> int:
        return min(self._count, len(self._bends))

    @property
    def pairs(self) -> list[tuple[Vector, Vector, float]]:
        """Each remembered step, its change of slope and their product, oldest first."""
        slots = [at % len(self._bends) for at in range(self._count - len(self), self._count)]
        return [(self._steps[slot], self._changes[slot], float(self._bends[slot])) for slot in slots]

    def remember(self, before: Point, after: Point) -> None:
        step, change = after.params - before.params, after.slope - before.slope
        self.add(step, change, inner(step, change))

    def add(self, step: Vector, change: Vector, bend: float) -> None:
        """`bend` is the product of the step and the change of slope."""
        if not 1e-300 < bend < np.inf or not len(self._bends):
            return
        if self._steps.shape[1] != len(step):
            self._steps, self._changes = np.empty((2, len(self._bends), len(step)))
        slot = self._count % len(self._bends)
        self._count += 1
        self._steps[slot], self._changes[slot], self._bends[slot] = step, change, bend
        inverse = self._inverse[: len(self), : len(self)]
        inverse[slot] = inverse[:, slot] = 0.0
        inverse[:, slot] = inverse @ _products(self._steps[: len(self)], change) / -bend
        inverse[slot, slot] = 1 / bend

    def forget(self) -> None:
        self._count = 0
        self._inverse[:] = 0.0

    def direction(self, slope: Vector, guess: Callable[[Vector], Vector]) -> Vector:
        """The step to the bottom of the bowl. `guess` divides a slope by the guessed curvature."""
        kept = len(self)
        if not kept:
            return guess(-slope)
        steps, changes, inverse = self._steps[:kept], self._changes[:kept], self._inverse[:kept, :kept]
        shares = inverse @ _products(steps, slope)
        direction = guess(_plus_mix(-slope, shares, changes))
        corrections = (self._bends[:kept] * shares + _products(changes, direction)) @ inverse
        return _plus_mix(direction, -corrections, steps)


def _products(rows: Vector, vector: Vector) -> Vector:
    """`rows @ vector`."""
    first, *rest = (rows[:, block] @ vector[block] for block in _blocks(rows))
    return sum(rest, first)


def _plus_mix(vector: Vector, shares: Vector, rows: Vector) -> Vector:
    """`vector += shares @ rows`."""
    for block in _blocks(rows):
        vector[block] += shares @ rows[:, block]
    return vector


def _blocks(rows: Vector) -> list[slice]:
    width = BLOCK // len(rows)
    return [slice(first, first + width) for first in range(0, rows.shape[1], width)]
