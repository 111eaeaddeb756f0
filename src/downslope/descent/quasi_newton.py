"""Curvature learnt from recent steps (L-BFGS; Nocedal and Wright, Numerical Optimization, 7.2)."""

import math
from collections.abc import Callable

import numpy as np

from downslope.descent.point import Point, Vector, inner

# Numbers in one matrix product. Larger ones wake BLAS's threads, which then wait on memory or on a busy core.
BLOCK = 200_000
# BLAS rounds a short block, or the odd numbers at a block's end, in another order. In 32 bits that parts
# parameters that should move alike, which costs epochs. So all blocks are padded to one multiple of this.
LANES = 64


def bfgs_update(hessian: Vector, step: Vector, change: Vector, least: float, most: float = math.inf) -> bool:
    """Correct `hessian` in place, so that it maps `step` to the `change` of slope that the step met.

    The curvature along the step must be between `least` and `most` times what `hessian` predicted. Otherwise
    nothing is changed, and the result is False.
    """
    predicted = hessian @ step
    met, expected = float(step @ change), float(step @ predicted)
    if not 0 < least * expected < met < most * expected:
        return False
    both = np.array([change / met**0.5, predicted / expected**0.5])
    hessian += both.T @ (both * [[1], [-1]])
    return True


class LbfgsMemory:
    """How the slope changed over the last few steps, which corrects a first guess of the curvature.

    The usual two loops over the steps are triangular systems in `steps @ changes.T`. Keeping that triangle's
    inverse turns them into a few matrix products (Byrd, Nocedal and Schnabel, 1994).

    A `coarse` memory keeps 32 bits a number, which halves the time that long vectors take. The caller must
    `refine` it before the steps or the changes of slope leave the range of such numbers.
    """

    def __init__(self, length: int, coarse: bool = False) -> None:
        self._steps = self._changes = np.empty((length, 0), np.float32 if coarse else float)
        self._bends, self._inverse = np.zeros(length), np.zeros((length, length))
        self._count, self._size = 0, 0
        self._blocks: list[slice] = []

    def __len__(self) -> int:
        return min(self._count, len(self._bends))

    @property
    def pairs(self) -> list[tuple[Vector, Vector, float]]:
        """Each remembered step, its change of slope and their product, oldest first."""
        slots = [at % len(self._bends) for at in range(self._count - len(self), self._count)]
        steps, changes = self._steps[:, : self._size], self._changes[:, : self._size]
        return [(steps[slot], changes[slot], float(self._bends[slot])) for slot in slots]

    def remember(self, before: Point, after: Point) -> None:
        step, change = after.params - before.params, after.slope - before.slope
        self.add(step, change, inner(step, change))

    def add(self, step: Vector, change: Vector, bend: float) -> None:
        """`bend` is the product of the step and the change of slope."""
        if not 1e-300 < bend < np.inf or not len(self._bends):
            return
        if self._size != len(step):
            self._make_room(len(step))
        slot = self._count % len(self._bends)
        self._count += 1
        self._steps[slot, : len(step)], self._changes[slot, : len(step)] = step, change
        self._bends[slot] = bend
        inverse = self._inverse[: len(self), : len(self)]
        inverse[slot] = inverse[:, slot] = 0.0
        inverse[:, slot] = inverse @ self._products(self._steps[: len(self)], self._changes[slot]) / -bend
        inverse[slot, slot] = 1 / bend

    def _make_room(self, size: int) -> None:
        blocks = math.ceil(size * len(self._bends) / BLOCK)
        width = math.ceil(size / blocks / LANES) * LANES
        self._size, self._blocks = size, [slice(at * width, (at + 1) * width) for at in range(blocks)]
        self._steps, self._changes = np.zeros((2, len(self._bends), blocks * width), self._steps.dtype)

    def refine(self) -> None:
        self._steps = self._steps.astype(float, copy=False)
        self._changes = self._changes.astype(float, copy=False)

    def forget(self) -> None:
        self._count = 0
        self._inverse[:] = 0.0

    def direction(self, slope: Vector, guess: Callable[[Vector], Vector]) -> Vector:
        """The step to the bottom of the bowl. `guess` divides a slope by the guessed curvature."""
        kept = len(self)
        if not kept:
            return guess(-slope)
        steps, changes, inverse = self._steps[:kept], self._changes[:kept], self._inverse[:kept, :kept]
        downhill = np.negative(slope, dtype=steps.dtype)
        shares = inverse @ -self._products(steps, downhill)
        direction = guess(self._plus_mix(downhill, shares, changes))
        corrections = (self._bends[:kept] * shares + self._products(changes, direction)) @ inverse
        return self._plus_mix(direction, -corrections, steps).astype(float, copy=False)

    def _products(self, rows: Vector, vector: Vector) -> Vector:
        """`rows @ vector`."""
        rows = rows[:, : len(vector)]
        first, *rest = (rows[:, block] @ vector[block] for block in self._blocks)
        return sum(rest, first)

    def _plus_mix(self, vector: Vector, shares: Vector, rows: Vector) -> Vector:
        """`vector += shares @ rows`."""
        shares = shares.astype(rows.dtype, copy=False)
        for block in self._blocks:
            part = vector[block]
            part += (shares @ rows[:, block])[: len(part)]
        return vector
