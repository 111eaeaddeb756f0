"""What readings show without any curve: where they peak, how they oscillate, and whether they are noise."""

import math
from dataclasses import dataclass

import numpy as np

from downslope.curves.problem import Problem
from downslope.descent.point import Vector

FEATURES = 4  # How many peaks and how many frequencies are looked for.


@dataclass(frozen=True, eq=False)
class Axis:
    """A column of x in rising order, and the rows in that `order`."""

    values: Vector
    order: np.ndarray

    @property
    def span(self) -> float:
        return float(self.values[-1] - self.values[0]) or float(abs(self.values[0])) or 1.0

    def along(self, signal: Vector) -> np.ndarray:
        """A signal with a real number, or two, for each reading, in the order of this axis."""
        return (signal if len(signal) == len(self.order) else signal.view(complex))[self.order]


def axes_of(problem: Problem) -> list[Axis]:
    columns = [np.abs(each) if np.iscomplexobj(each) else each for each in problem.places.columns]
    orders = [np.argsort(column) for column in columns]
    return [Axis(column[order], order) for column, order in zip(columns, orders, strict=True)]


def deviations(problem: Problem) -> Vector:
    """The readings less their median, scaled as residuals are."""
    return problem.scaled(problem.y - np.median(problem.y.real))


def peaks(axis: Axis, signal: Vector) -> tuple[Vector, Vector]:
    """The places and the half widths of the signal's largest humps, each taken away before the next."""
    sums = np.concatenate([[0], np.cumsum(along := axis.along(signal))])
    size, places, widths = len(along), [], []
    lengths = [2**power for power in range(max(1, size.bit_length() - 1))]
    firsts = [np.arange(0, size - length + 1, max(1, length // 4)) for length in lengths]
    first, length = np.concatenate(firsts), np.repeat(lengths, [len(each) for each in firsts])
    strength = np.abs(sums[first + length] - sums[first]) ** 2 / length
    for _ in range(FEATURES):
        best = strength.argmax()
        low, high = first[best], first[best] + length[best] - 1
        places.append((axis.values[low] + axis.values[high]) / 2)
        widths.append((axis.values[min(high + 1, size - 1)] - axis.values[max(low - 1, 0)]) / 2.5)
        strength[(first <= high) & (first + length > low)] = 0.0
    return np.array(places), np.maximum(widths, 1e-12 * axis.span)


def frequencies(axis: Axis, signal: Vector) -> Vector:
    """The highest peaks of the periodogram, in cycles for each unit of x. Uneven x go onto a fine grid."""
    along, gaps = axis.along(signal), np.diff(axis.values)
    gap = float(np.quantile(gaps[gaps > 0], 0.2)) if gaps.any() else axis.span
    cycles = min(axis.span / gap / 2, max(4096, len(along) / 4))
    cells = 2 ** math.ceil(math.log2(4 * cycles + 8))
    cell = np.rint((axis.values - axis.values[0]) / axis.span * cells).astype(int)
    along = along - along.mean()
    parts = (along.real, along.imag) if np.iscomplexobj(along) else (along,)
    power = sum(np.abs(np.fft.rfft(np.bincount(cell, part), 4 * cells)) ** 2 for part in parts)
    power = np.asarray(power)[: int(4 * cycles) + 3]
    tops = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    tops = tops[np.argsort(-power[tops])[:FEATURES]]
    before, top, after = power[tops - 1], power[tops], power[tops + 1]
    found = (tops + (before - after) / (before - 2 * top + after) / 2) / 4 / axis.span
    return found if len(found) else np.array([1 / axis.span])


def has_pattern(axes: list[Axis], residuals: Vector) -> bool:
    """Whether neighbours' residuals are alike, or one frequency stands out, more than chance allows."""
    for axis in axes:
        along = axis.along(residuals)
        size, total = len(along), np.vdot(along, along).real
        if np.vdot(along[1:], along[:-1]).real * math.sqrt(size) > min(3, 0.5 * math.sqrt(size)) * total:
            return True
        if np.abs(np.fft.fft(along, 2 ** size.bit_length())).max() ** 2 > (math.log(size) + 6) * total:
            return True
    return False
