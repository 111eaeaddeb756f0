"""Actual against expected, in bins of the prediction: a reliability diagram (Murphy and Winkler, 1977)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from downslope.models.account.listing import Listing
from downslope.models.losses import Loss
from downslope.models.model import likeliest
from downslope.words import number

MOST_BINS, BIN_ROWS = 10, 20
MOST_ENTRIES, FINE_BINS = 20_000, 2000  # Past the first, neighbours are merged into the second.
Z_95 = 1.96

Bin = dict[str, Any]


@dataclass(frozen=True)
class Calibration:
    """`sums` has a column for each row, or each run of rows with nearly the same prediction.

    Its rows are the count, the weight (times any exposure), the weighted expected and actual target, the
    square of the gap between those, the variance that the loss implies for it, and the weighted prediction.
    Past two classes, the expected target is the probability of the likeliest class, and the actual one is
    whether that is right. For a quantile they are its level, and whether the target is at or below it.
    """

    sums: np.ndarray = field(default_factory=lambda: np.zeros((7, 0)))

    @classmethod
    def of(cls, loss: Loss, raw: np.ndarray, target: np.ndarray, weight: Any, offset: Any) -> Self:
        expected, weight = loss.mean(raw), np.ones(len(target)) if weight is None else weight
        if loss.outputs > 1:
            expected, target = expected.max(axis=1), likeliest(raw) == target
        elif loss.has_classes:
            expected = expected[:, 1]
        predicted = expected
        if loss.has_corner:
            expected, target = np.full(len(target), loss.shape), target <= predicted
        size = weight * np.exp(offset) if loss.link.multiplies and offset is not None else weight
        is_share = loss.has_classes or loss.has_corner
        variance = expected * (1 - expected) if is_share else loss.variance(expected)
        weighted = weight * np.array([expected, target, weight * (target - expected) ** 2, weight * variance])
        return cls(np.vstack([np.ones(len(target)), size, weighted, weight * predicted]))

    def __add__(self, other: "Calibration") -> "Calibration":
        sums = np.hstack([self.sums, other.sums])
        return Calibration(sums if sums.shape[1] <= MOST_ENTRIES else _merged(sums, FINE_BINS))

    def bins(self, whole: "Calibration") -> list[Bin]:
        """From the lowest predictions up, with about equal weight in each. These rows are among `whole`."""
        squares, variance = whole.sums[4:6].sum(axis=1)
        sums = _merged(self.sums, int(np.clip(self.sums[0].sum() // BIN_ROWS, 1, MOST_BINS)))
        # A bin with no events has small gaps, which would make its rate look certain.
        sums[4] = np.fmax(sums[4], sums[5] * (squares / variance))
        return [_bin(*each) for each in sums[:5].T.tolist()]


def bins_listing(title: str, heading: str, names: Sequence[str], bins: Sequence[Bin], loss: Loss) -> Listing:
    """A row for each of `bins`, under its name."""
    is_ratio = loss.has_classes or loss.link.multiplies
    rows = []
    for name, each in zip(names, bins, strict=True):
        actual, expected = each["actual"], each["expected"]
        gap = number(actual - expected) if not is_ratio else f"{actual / expected:,.2f}" if expected else ""
        mark = "*" if abs(actual - expected) > each["margin"] + 1e-9 * abs(expected) else ""
        rows.append([name, f"{each['rows']:,}", number(actual), number(expected), gap, mark])
    notes = ["* The gap is more than chance would explain, 19 times in 20."] * any(row[-1] for row in rows)
    if loss.outputs > 1:
        notes.append(
            "Actual is the share classed right, and expected the probability of the likeliest class."
        )
    notes += ["Actual is the share of targets at or below their prediction."] * loss.has_corner
    header = [heading, "rows", "actual", "expected", "ratio" if is_ratio else "gap", ""]
    return Listing(title, header, rows, (0, 5), notes)


def _bin(rows: float, weight: float, expected: float, actual: float, squares: float) -> Bin:
    """The means are for each unit of weight. Chance alone seldom parts them by more than `margin`."""
    means = {"expected": expected, "actual": actual, "margin": Z_95 * squares**0.5}
    return {"rows": int(rows), "weight": weight} | {name: each / weight for name, each in means.items()}


def _merged(sums: np.ndarray, bins: int) -> np.ndarray:
    """Rows with the same prediction stay together, so their order does not matter."""
    sums = sums[:, sums[1] > 0]
    # Rounding undoes the round-off of a weight or an exposure that is multiplied in and divided out.
    ties = np.unique(_rounded(sums[6] / sums[1]), return_inverse=True)[1]
    weight = np.bincount(ties, sums[1])
    places = ((np.cumsum(weight) - weight / 2) / weight.sum() * bins).astype(np.intp).clip(0, bins - 1)[ties]
    merged = np.array([np.bincount(places, each) for each in sums])
    return merged[:, merged[0] > 0]


def _rounded(values: np.ndarray) -> np.ndarray:
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.round(fraction * 2**40), exponent)
