"""Quasi-Newton updates: dense BFGS, and L-BFGS (Nocedal and Wright, Numerical Optimization, 6.1 and 7.2)."""

import math
from collections.abc import Callable

import numpy as np

from downslope.descent.point import Point, Vector, inner

# Numbers in one matrix product. Larger ones wake BLAS's threads, which then wait on memory or on a busy core.
BLOCK = 200_000
# BLAS rounds a short block, or the odd numbers at a block's end, in another order. In 32 bits that drives
# apart parameters that should move alike, which costs epochs. So blocks are padded to a multiple of this.
ALIGNMENT = 64


def bfgs_update(
    matrix: Vector, step: Vector, change: Vector, least: float, most: float = math.inf, inverse: bool = False
) -> bool:
    """Correct a Hessian, or its `inverse`, in place, by a `step` and the `change` of slope that it met.

    `step @ change` must be between `least` and `most` times what `matrix` predicted. Otherwise nothing is
    changed, and the result is False.
    """
    source, target = (change, step) if inverse else (step, change)
    predicted = matrix @ source
    met, expected = float(source @ target), float(source @ predicted)
    if not (expected > 0 and least * expected < met < most * expected):
        return False
    added, removed = target / met**0.5, predicted / expected**0.5
    # With the roles swapped, the first two terms alone would be the update of Davidon, Fletcher and Powell.
    terms = np.array([added, removed, *([added * (expected / met) ** 0.5 - removed] if inverse else [])])
    matrix += terms.T @ (terms * [[1], [-1], [1]][: len(terms)])
    return True


class LbfgsMemory:
    """How the slope changed over the last few steps, which corrects a preconditioner.

    The usual two loops over the steps are triangular systems in `steps @ changes.T`. Keeping that triangle's
    inverse turns them into a few matrix products (Byrd, Nocedal and Schnabel, 1994).

    A `coarse` memory keeps 32 bits a number, which halves the time that long vectors take. The caller must
    `refine` it before the steps or the changes of slope leave the range of such numbers.
    """

    def __init__(self, length: int, coarse: bool = False) -> None:
        self._steps = self._changes = np.empty((length, 0), np.float32 if coarse else float)
        self._curvatures, self._inverse = np.zeros(length), np.zeros((length, length))
        self._count, self._size = 0, 0
        self._blocks: list[slice] = []

    def __len__(self) -> int:
        return min(self._count, len(self._curvatures))

    def remember(self, before: Point, after: Point) -> None:
        step, change = after.params - before.params, after.slope - before.slope
        self.add(step, change, inner(step, change))

    def add(self, step: Vector, change: Vector, curvature: float) -> None:
        """`curvature` is the product of the step and the change of slope."""
        if not 1e-300 < curvature < np.inf or not len(self._curvatures):
            return
        if self._size != len(step):
            self._make_room(len(step))
        slot = self._count % len(self._curvatures)
        self._count += 1
        self._steps[slot, : len(step)], self._changes[slot, : len(step)] = step, change
        self._curvatures[slot] = curvature
        inverse = self._inverse[: len(self), : len(self)]
        inverse[slot] = inverse[:, slot] = 0.0
        inverse[:, slot] = (
            inverse @ self._products(self._steps[: len(self)], self._changes[slot]) / -curvature
        )
        inverse[slot, slot] = 1 / curvature

    def _make_room(self, size: int) -> None:
        blocks = math.ceil(size * len(self._curvatures) / BLOCK)
        width = math.ceil(size / blocks / ALIGNMENT) * ALIGNMENT
        self._size, self._blocks = size, [slice(at * width, (at + 1) * width) for at in range(blocks)]
        self._steps, self._changes = np.zeros((2, len(self._curvatures), blocks * width), self._steps.dtype)

    def refine(self) -> None:
        self._steps = self._steps.astype(float, copy=False)
        self._changes = self._changes.astype(float, copy=False)

    def forget(self) -> None:
        self._count = 0
        self._inverse[:] = 0.0

    def direction(
        self, slope: Vector, precondition: Callable[[Vector], Vector], rescale: bool = False
    ) -> Vector:
        """The quasi-Newton step. `precondition` multiplies a slope by the first guess of the inverse Hessian.

        `rescale` fits that guess's size to the newest step. If round-off turns the step uphill, the memory
        is forgotten, and the guess alone gives the step.
        """
        if len(self):
            factor, newest = 1.0, (self._count - 1) % len(self._curvatures)
            if rescale:
                change, curvature = self._changes[newest, : self._size], float(self._curvatures[newest])
                factor = curvature / (inner(change, precondition(change.copy())) or curvature)
            step = self._corrected(
                slope, (lambda each: factor * precondition(each)) if rescale else precondition
            )
            if inner(slope, step) <= 0:
                return step
            self.forget()
        return precondition(-slope)

    def _corrected(self, slope: Vector, precondition: Callable[[Vector], Vector]) -> Vector:
        kept = len(self)
        steps, changes, inverse = self._steps[:kept], self._changes[:kept], self._inverse[:kept, :kept]
        downhill = np.negative(slope, dtype=steps.dtype)
        shares = inverse @ -self._products(steps, downhill)
        direction = precondition(self._plus_mix(downhill, shares, changes))
        corrections = (self._curvatures[:kept] * shares + self._products(changes, direction)) @ inverse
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
