"""Which coefficients are penalised, and by how much.

By default only those that the data cannot pin down are, by a ridge worth one row.
"""

from dataclasses import dataclass, field

import numpy as np

from downslope.descent.run import Finding
from downslope.models.linear.design.column_stats import ColumnStats
from downslope.models.linear.design.parametrisation import ParameterSpace
from downslope.models.linear.options import LinearOptions
from downslope.models.losses import Loss
from downslope.words import count, listing, option

FAINT = 1e-6  # Of one row: a ridge that makes a Hessian invertible, and moves no coefficient that has rows.
ONE_ROW = "a small ridge penalty, worth one row"


@dataclass(frozen=True, eq=False)
class Penalty:
    """Adds `alpha * (l1_ratio * abs(b) + (1 - l1_ratio) / 2 * b**2)` for each of the design's `penalised`
    columns, where `b` is `unit * coefficient`.
    """

    alpha: float
    unit: np.ndarray
    penalised: np.ndarray
    findings: list[Finding] = field(default_factory=list)
    l1_ratio: float = 0.0

    def strengths(self, space: ParameterSpace) -> tuple[np.ndarray, np.ndarray | None]:
        """The ridge's curvature and the L1 weight, by each free column's entry in the vector."""
        unit, ratio = (self.penalised * self.unit / space.scale)[space.chosen], self.l1_ratio
        return self.alpha * (1 - ratio) * unit**2, self.alpha * ratio * unit if ratio and self.alpha else None

    def covers(self, space: ParameterSpace) -> bool:
        return bool(self.alpha and self.penalised[1:][space.free[1:]].all())

    def everywhere(self, finding: Finding) -> "Penalty":
        return Penalty(self.alpha, self.unit, np.arange(len(self.unit)) > 0, [finding])


def choose_penalty(
    loss: Loss, totals: np.ndarray, rows_worth: float, columns: ColumnStats, options: LinearOptions
) -> Penalty:
    """With no `alpha`, it has the strength of one row, and no columns until a remedy needs some."""
    width = len(columns.scale)
    unit = columns.scale if options.standardize else np.ones(width)
    if options.alpha is None:
        return Penalty(loss.one_row(totals) / rows_worth, unit, np.zeros(width, bool))
    alpha = 1.0 if options.alpha == "cv" else options.alpha  # Until one is chosen.
    return Penalty(alpha, unit, (np.arange(width) > 0) & bool(alpha), l1_ratio=options.l1_ratio)


def too_few_rows_finding(coefficients: int, rows: int) -> Finding:
    message = (
        f"There are {count(coefficients, 'coefficient')} but only {count(rows, 'row')}, "
        f"which cannot pin them down. All got {ONE_ROW}; {option('alpha', 'cv')} chooses a better one."
    )
    return Finding("too_few_rows", message)


def separable_finding(space: ParameterSpace, direction: np.ndarray, loss: Loss, remedied: bool) -> Finding:
    """Name the columns that carry most of `direction` (outputs, width), in which the coefficients run off."""
    size = np.abs(direction).max(axis=0) * space.scale
    size[0] = 0.0
    order = np.argsort(-size)
    main = order[size[order] >= 0.25 * size.max()]
    what = "The classes" if loss.has_classes else "The rows with no events"
    message = (
        f"{what} can be told apart without error, in all or some rows, mainly by "
        f"{listing(space.layout.column_names(main[:6]), total=len(main))}, so the coefficients "
    )
    if remedied:
        message += f"would grow for ever. All got {ONE_ROW}; {option('alpha', 'cv')} chooses a better one. "
        message += "Check that no column gives the target away."
    else:
        message += "grow for ever and the loss has no bottom. Give an alpha above 0, or use the defaults."
    return Finding("separable", message, fault=not remedied)
