"""The centre, spread and range of each of the design's columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from downslope.descent.run import Finding
from downslope.errors import InputError
from downslope.models.linear.design.layout import ColumnLayout
from downslope.models.linear.design.moments import Moments
from downslope.words import listing

# Squares of a column must stay inside float64.
LARGEST, SMALLEST = 1e145, 1e-145
_INTERCEPT = np.array([[1.0], [0.0], [1.0], [1.0]])  # Its mean, variance, low and high.


@dataclass(frozen=True, eq=False)
class ColumnStats:
    """One entry for each column of the design. `scale` is the spread, or for a two-valued column the step.

    `varies` is False for constant columns, such as each category's slot for unseen levels. `exposure` says
    how much each level weighs in the choice of a base.
    """

    mean: np.ndarray
    scale: np.ndarray
    variance: np.ndarray
    low: np.ndarray
    high: np.ndarray
    two_valued: np.ndarray
    varies: np.ndarray
    exposure: np.ndarray

    @classmethod
    def from_moments(cls, moments: Moments, layout: ColumnLayout, slot_exposure: np.ndarray) -> Self:
        """`slot_exposure` is empty where a level's exposure is its weight."""
        of_cells = np.array([moments.mean, moments.scatter / moments.weight, moments.low, moments.high])
        of_flags = of_cells[:, :0]
        if layout.flags.size:
            of_cells[:, moments.weight == 0] = 0.0
            missing, present = moments.missing[layout.flags.flagged], moments.weight[layout.flags.flagged]
            share = missing / (missing + present)
            of_flags = np.array([share, share * (1 - share), present == 0, share > 0])
        mean, variance, low, high = layout.joined(_INTERCEPT, of_cells, of_flags)
        for category in layout.categories:  # An interaction's cells that have rows, but no coefficient.
            spare = slice(category.span.stop, category.end)
            mean[spare] = variance[spare] = low[spare] = high[spare] = 0.0
        step, varies = high - low, low < high
        # Only a column of two values reaches this bound on the variance (Bhatia and Davis, 2000).
        two_valued = varies & (variance >= (high - mean) * (mean - low) * (1 - 1e-9))
        scale = np.where(two_valued, step, np.sqrt(variance))
        if not varies[1:].all():
            mean[~varies] = low[~varies]
        scale = np.where(varies, scale, np.abs(low) + (low == 0))
        if not (scale.min() > SMALLEST and scale.max() < LARGEST):
            column = int(np.argmin((scale > SMALLEST) & (scale < LARGEST)))
            raise InputError(
                f"Column {layout.column_name(column)!r} runs from {low[column]:g} to {high[column]:g}, and "
                f"its spread must be between {SMALLEST:g} and {LARGEST:g}. Rescale it."
            )
        exposure = np.append(mean[: layout.slots.start], slot_exposure) if len(slot_exposure) else mean
        return cls(mean, scale, variance, low, high, two_valued, varies, exposure)

    def constant_findings(self, layout: ColumnLayout, free: np.ndarray, held: np.ndarray) -> list[Finding]:
        idle = layout.numbers.span.start + np.flatnonzero(~(free | held)[layout.numbers.span])
        single = [
            category.name
            for category in layout.categories
            if category.size == 1 and not self.varies[category.span.start]
        ]
        total = len(idle) + len(single)
        if not total:
            return []
        shown = listing([*single, *layout.column_names(idle[:6])], total=total)
        which = (
            f"Column {shown} never changes, so it has"
            if total == 1
            else f"Columns {shown} never change, so they have"
        )
        return [Finding("constant_column", f"{which} no effect in the model.")]
