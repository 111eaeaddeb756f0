"""What the survey says of each of the design's columns, and which of them can have a coefficient."""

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
    def from_moments(cls, facts: Moments, names: ColumnLayout, slot_exposure: np.ndarray) -> Self:
        """`slot_exposure` is empty where a level's exposure is its weight."""
        numbers = len(names.encoding.number_positions)
        table = np.ones((4, 1 + len(facts.mean)))
        table[:, 1:] = facts.mean, facts.scatter / facts.weight, facts.low, facts.high
        table[1, 0] = 0.0
        if len(names.gappy):
            table[:, 1:][:, facts.weight == 0] = 0.0
            missing, present = facts.missing[names.gappy], facts.weight[names.gappy]
            share = missing / (missing + present)
            flags = np.array([share, share * (1 - share), present == 0, share > 0])
            table = np.hstack([table[:, : 1 + numbers], flags, table[:, 1 + numbers :]])
        mean, variance, low, high = table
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
                f"Column {names.column_name(column)!r} runs from {low[column]:g} to {high[column]:g}, and "
                f"its spread must be between {SMALLEST:g} and {LARGEST:g}. Rescale it."
            )
        exposure = np.append(mean[: -len(slot_exposure)], slot_exposure) if len(slot_exposure) else mean
        return cls(mean, scale, variance, low, high, two_valued, varies, exposure)

    def constant_findings(self, names: ColumnLayout, free: np.ndarray, held: np.ndarray) -> list[Finding]:
        numbers = len(names.encoding.number_positions)
        idle = (~(free | held)[1 : 1 + numbers]).nonzero()[0] + 1
        single = [name for name, span in names.categories.items() if span.stop - span.start == 1]
        total = len(idle) + len(single)
        if not total:
            return []
        shown = listing([*single, *names.column_names(idle[:6])], total=total)
        which = (
            f"Column {shown} never changes, so it has"
            if total == 1
            else f"Columns {shown} never change, so they have"
        )
        return [Finding("constant_column", f"{which} no effect in the model.")]
