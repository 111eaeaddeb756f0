"""Each term as a sum of basis functions with independent normal coefficients.

A difference penalty is diagonal in cosines: first differences give the k-th a variance of 1/k², and second
differences 1/k⁴. Each such *spectrum* is one variance component, and a coefficient's variance is the sum of
its components. So a curve is a line plus smooth and rough parts, and the data say how much there is of each.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from downslope.models.additive.axes import Axis
from downslope.models.additive.survey import Column
from downslope.tables.calendar import CYCLES

SPIKE = 0.3001  # The share of the rows from which a value may have an effect of its own.
WILD = 0.0301  # The share of the rows, at each end, that may lie far from the others.
WAVES = 12  # Cosines in a column's own unit. The others are in ranks, where a curve in that unit looks rough.
BENDS = np.linspace(
    0.1, 0.8, 8
)  # Where a trend may change its slope. A later change has too few rows to tell.


@dataclass(frozen=True, eq=False)
class Term:
    """`basis` is (nodes, coefficients), or None for one coefficient a node. Its columns have a mean square
    of about 1 over the rows, and so has the term under each of its `spectra` (components, coefficients).
    With no spectra it has no penalty.
    """

    axes: tuple[Axis, ...]
    basis: np.ndarray | None
    spectra: np.ndarray
    slow: int = 0  # How many of the last components are a line or slow waves.

    @property
    def size(self) -> int:
        return self.spectra.shape[1]


INTERCEPT = Term((), np.ones((1, 1)), np.zeros((0, 1)))


class Waves(NamedTuple):
    """An axis's basis, with a mean of 0 over the rows. The last few are `flags`.

    Those mark a gap, or a value that very many rows have, such as 0. They and levels have a `frequency` of 1.
    """

    basis: np.ndarray
    frequency: np.ndarray
    shares: np.ndarray
    flags: int


def waves(column: Column) -> Waves:
    """A basis that can draw any curve on the axis."""
    axis, shares = column.axis, column.sketch.shares(column.axis)
    knots = len(axis.knots)
    frequency: np.ndarray
    if axis.is_level or axis.kind == "weekday":
        basis, frequency = np.eye(knots), np.ones(knots)
    elif axis.kind in CYCLES:
        frequency = np.arange(2, knots + 1 + (knots % 2 == 0)) // 2
        angles = 2 * np.pi * np.outer(axis.knots / CYCLES[axis.kind].period, frequency)
        basis = np.sqrt(2) * np.cos(angles - np.pi / 2 * (np.arange(len(frequency)) % 2))
    else:
        inner = knots - 2 * column.is_trend
        frequency, place = np.arange(1, inner), np.clip(np.arange(knots) - column.is_trend, 0, inner - 1)
        basis = np.sqrt(2) * np.cos(np.pi * np.outer((place + 0.5) / inner, frequency))
    basis = _centred(basis, shares)
    flags = [(np.arange(axis.nodes) == knots) - shares[-1]] if shares[-1] > 0 else []
    if axis.kind == "number" and knots > 3:
        flags += list(_centred(np.eye(knots)[:, shares[:-1] > SPIKE], shares).T)
    return Waves(
        np.column_stack([basis, *flags]), np.append(frequency, [1.0] * len(flags)), shares, len(flags)
    )


def curve(column: Column) -> Term:
    """The term of one column."""
    axis, (basis, frequency, shares, flags) = column.axis, waves(column)
    own = basis.shape[1] - flags
    powers: tuple[int, ...] = (0, 2, 6) if axis.kind in CYCLES else (4, 2, 0) if column.is_trend else (2, 0)
    powers = (0,) if frequency.max() == 1 else powers
    groups = [(basis[:, :own], [frequency[:own] ** -power for power in powers])] if own else []
    groups += [(basis[:, [at]], [np.ones(1)]) for at in range(own, own + flags)]
    if is_curve := axis.kind == "number" and len(axis.knots) > 2:
        smooth: tuple[np.ndarray, list[np.ndarray]]
        rows = axis.knots[1:-1] if column.is_trend else axis.knots
        x = ((axis.knots - rows[0]) / (rows[-1] - rows[0]))[:, None]
        if column.is_trend:
            smooth = np.maximum(x - BENDS, 0), [np.ones(len(BENDS))]
        else:
            counts = np.arange(1, min(WAVES, len(rows) // 2) + 1)
            smooth = np.cos(np.pi * (0.1 + 0.8 * _tamed(x, shares)) * counts), [counts**-4.0]
        groups += [(_centred(smooth[0], shares), smooth[1]), (_centred(x, shares), [np.ones(1)])]
    basis, spectra, first = np.hstack([group for group, _ in groups]), [], 0
    for group, shapes in groups:
        spectra += [np.pad(shape, (first, basis.shape[1] - first - len(shape))) for shape in shapes]
        first += group.shape[1]
    slow = 2 * is_curve - column.is_trend + (6 in powers and not flags)
    return replace(_normalised((axis,), basis, np.array(spectra), shares @ basis**2), slow=slow)


def many_levels(column: Column) -> Term:
    """A category that is too large for a dense basis."""
    return Term((column.axis,), None, np.ones((1, column.axis.nodes)))


def pair_spectra(down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """For the products of two axes' waves, by their frequencies: smooth, rough, and local bumps."""
    return np.array([(down * across) ** -2.5, (down**2 + across**2) ** -1.25])


def pair(axes: tuple[Axis, Axis], down: Waves, across: Waves, kept: np.ndarray) -> Term:
    """The products of two axes' waves that are marked in `kept`."""
    first, second = kept.nonzero()
    basis = (down.basis[:, None, first] * across.basis[None, :, second]).reshape(-1, len(first))
    sizes = (down.shares @ down.basis**2)[first] * (across.shares @ across.basis**2)[second]
    return _normalised(axes, basis, pair_spectra(down.frequency[first], across.frequency[second]), sizes)


def _tamed(x: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """From 0 to 1 between the last knots that are not wild, or one typo would squeeze all others together."""
    low, high = x[np.searchsorted(np.cumsum(shares[:-1]) / shares[:-1].sum(), [WILD, 1 - WILD]), 0]
    reach = 1.5001 * (high - low)  # Not a round number, on which whole values would tie.
    usual = x[np.abs(x - (low + high) / 2) <= reach] if high > low else x[:, 0]
    return ((x - usual[0]) / (usual[-1] - usual[0])).clip(0, 1)


def _centred(at_knots: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """With a mean of 0 over the rows that are not missing, and a last node of 0 for those that are."""
    mean = shares[:-1] @ at_knots / shares[:-1].sum()
    return np.vstack([at_knots - mean, np.zeros_like(mean)])


def _normalised(axes: tuple[Axis, ...], basis: np.ndarray, spectra: np.ndarray, squares: np.ndarray) -> Term:
    squares = np.maximum(squares, 1e-12)
    return Term(axes, basis / np.sqrt(squares), spectra * squares / (spectra @ squares)[:, None])
