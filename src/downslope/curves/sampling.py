"""Samples of the readings, and the check that a curve may be asked about a sample alone."""

from dataclasses import replace

import numpy as np

from downslope.curves.problem import Problem
from downslope.curves.projection import Projection, agree
from downslope.curves.survey import Axis
from downslope.descent.point import Vector

BLOCK = 8  # Neighbours whose mean square tells a signal from a stray reading.


def spread_rows(size: int, amount: int, random: np.random.Generator) -> np.ndarray:
    """One row at random from each of `amount` equal stretches. Even strides could alias an oscillation."""
    if size <= amount:
        return np.arange(size)
    edges = np.arange(amount + 1) * size // amount
    return edges[:-1] + (random.random(amount) * np.diff(edges)).astype(int)


def telling_rows(axis: Axis, signals: list[Vector], amount: int, random: np.random.Generator) -> np.ndarray:
    """About `amount` rows: some spread along the axis, and as many where each signal stands out."""
    size = len(axis.order)
    if size <= 1.5 * amount:
        return np.arange(size)
    shares = np.full(size, 1 / size)
    for signal in signals:
        energy = np.convolve(np.abs(axis.along(signal)) ** 2, np.ones(BLOCK), "same")
        excess = np.sqrt(np.maximum(energy - 4 * np.median(energy), 0.0))
        shares += excess / (excess.sum() or 1.0)
    shares = np.cumsum(shares)
    marks = (np.arange(amount) + random.random(amount)) / amount * shares[-1]
    return np.unique(axis.order[np.minimum(np.searchsorted(shares, marks), size - 1)])


def with_pointwise_checked(problem: Problem, sets: Vector, random: np.random.Generator) -> Problem:
    """The problem, which `is_pointwise` if at `sets` the curve's value at one x ignores the other x.

    A convolution's does not, nor that of a curve with `x - x.min()` in it.
    """
    some = replace(problem, is_pointwise=True).on(spread_rows(len(problem.y), 100, random))
    inside = slice(len(some.y) // 4, -1, 2)
    curves = Projection(some).curves(sets)
    sets, curves = (each[np.isfinite(curves).all(axis=1)][:24] for each in (sets, curves))
    width = len(some.target) // len(some.y)
    expected = curves.reshape(len(sets), len(some.y), width)[:, inside]
    found = Projection(some.on(inside)).curves(sets).reshape(expected.shape)
    return replace(problem, is_pointwise=agree(found, expected))
