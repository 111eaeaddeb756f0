"""Random values for parameters whose meaning is unknown, drawn from the scales of the readings.

A parameter is most often a place or a length along x, one over such a length, a frequency, a plain number
near 1, or a product of powers of x and y. Each guess is of one of these kinds, at random.
"""

import math
from collections.abc import Sequence

import numpy as np

from downslope.curves.problem import Problem, as_real
from downslope.curves.survey import Axis, frequencies, peaks
from downslope.descent.bounds import clip
from downslope.descent.point import Vector

STOCK = 1000  # Guesses are drawn from a stock that holds this many, times each kind's share.


class Guesses:
    """Peaks and frequencies are those of `signal`: the readings, or what a fit leaves of them."""

    def __init__(
        self, problem: Problem, axes: list[Axis], signal: Vector, random: np.random.Generator
    ) -> None:
        self.random, self.bounds = random, problem.bounds
        self.places = np.concatenate([random.choice(axis.values, 50) for axis in axes])
        self.humps = np.hstack([peaks(axis, signal) for axis in axes])
        stocks = [
            self._stock(axis, as_real(problem.y), humps, frequencies(axis, signal))
            for axis, humps in zip(axes, np.hsplit(self.humps, len(axes)), strict=True)
        ]
        stock = np.concatenate(stocks)
        self.stock = stock[np.isfinite(stock)]

    def _stock(self, axis: Axis, y: Vector, humps: Vector, cycles: Vector) -> Vector:
        random, x, span = self.random, axis.values, axis.span

        def pick(values: Vector | Sequence[float]) -> Vector:
            return np.asarray(values, dtype=float)[random.integers(len(values), size=STOCK)]

        def between(low: float, high: float) -> Vector:
            return low * (high / low) ** random.random(STOCK)

        def signed(values: Vector) -> Vector:
            return values * pick([1, 1, 1, -1])

        def leading(values: Vector) -> Vector:
            return values[np.minimum(random.geometric(0.5, STOCK), len(values)) - 1]

        largest, height = np.abs(x).max() or 1.0, np.abs(y).max() or 1.0
        of_x = np.where(random.random(STOCK) < 0.5, largest, np.abs(pick(x)))
        turns = leading(cycles) * pick([1, 2 * math.pi])
        kinds = [
            (2.0, pick(x)),
            (1.5, leading(humps[0])),
            (1.0, leading(humps[1]) ** pick([1, 1, 1, -1, 2, -2]) * between(0.4, 2)),
            (2.0, span * between(0.01, 3)),
            (2.0, signed(between(0.2, 50) / span)),
            (2.0, turns ** pick([1, 1, -1]) * pick([1] * 7 + [-1])),
            (2.0, signed(of_x ** pick([1, 1, 2, -1, -1, -1, -2, -2, -3]) * between(0.05, 20))),
            (0.5, signed(np.log(np.abs(pick(x))) / pick([1, math.log(10)]))),
            (2.5, signed(between(0.2, 6))),
            (0.7, signed(between(1e-4, 1e4))),
            (0.5, pick(y)),
            (2.0, signed(height ** pick([1, 1, -1]) * of_x ** pick([0, 0, 0, 1, -1]) * between(0.1, 10))),
            (0.3, signed(between(1e-15, 1e15))),
        ]
        return np.concatenate([values[: int(share * STOCK / 2.5)] for share, values in kinds])

    def values(self, at: int, amount: int) -> Vector:
        """For one parameter, within its bounds."""
        low, high, random = self.bounds.low[at], self.bounds.high[at], self.random
        if low == -math.inf and high == math.inf:
            return random.choice(self.stock, amount)
        inward = np.abs(random.choice(self.stock, len(self.stock) // 8))
        offered = [self.stock, low + inward, high - inward, low + (high - low) * random.random(len(inward))]
        stock = np.concatenate(offered)
        inside = stock[(low < stock) & (stock < high)]
        return random.choice(inside if len(inside) else [np.clip(0.0, low, high)], amount)

    def sets(self, known: Vector, amount: int) -> Vector:
        """Whole sets, with guesses where `known` is NaN."""
        unknown = np.flatnonzero(np.isnan(known))
        sets = np.tile(known, (amount, 1))
        for at in unknown.tolist():
            sets[:, at] = self.values(at, amount)
        return sets

    def varied(self, sets: Vector, positions: list[int], changed: np.ndarray) -> Vector:
        """Each set with the parameter in `changed` guessed anew, and often a second one of `positions`."""
        random, amount, rows = self.random, len(sets), np.arange(len(sets))
        sets, fresh = sets.copy(), np.empty(sets.shape)
        for at in positions:
            fresh[:, at] = self.values(at, amount)
        second, way = random.choice(positions, amount), random.random(amount)
        hump = self.humps[:, random.integers(self.humps.shape[1], size=amount)]
        sign, factor = random.choice([1, -1], amount), np.exp(random.normal(size=amount))
        ways = [  # Each holds its chance, the first parameter's value, and the second's.
            (0.35, fresh[rows, changed], sets[rows, second]),
            (0.20, fresh[rows, changed], fresh[rows, second]),
            (0.15, hump[0], hump[1] * factor**0.3),
            (0.10, sets[rows, changed] * factor * sign, sets[rows, second]),
            (0.10, sets[rows, second] * factor, sets[rows, second]),
            # As in `offset - rate * x`, where only the right product keeps the curve in sight.
            (0.10, sign * fresh[rows, second] * random.choice(self.places, amount), fresh[rows, second]),
        ]
        chosen = np.searchsorted(np.cumsum([each[0] for each in ways[:-1]]), way)
        sets[rows, second] = np.choose(chosen, [each[2] for each in ways])
        sets[rows, changed] = np.choose(chosen, [each[1] for each in ways])
        return clip(sets, self.bounds)
