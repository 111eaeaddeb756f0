"""Which coefficients are penalised, and by how much.

By default only those that the data cannot pin down are, by a ridge worth one row.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from downslope.descent.run import Finding
from downslope.engines.engine import Engine, add_up
from downslope.models.linear.columns import Columns
from downslope.models.linear.design import Design
from downslope.models.linear.options import LinearOptions
from downslope.models.linear.sweep import Sweep
from downslope.models.linear.units import Units
from downslope.models.losses import Loss, tweedie
from downslope.tables.block import Block
from downslope.words import count, listing

MANY_LEVELS = 30
ONE_ROW = "a small ridge penalty, worth one row"
SUGGESTION = 'alpha="cv" chooses a better one.'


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

    def strengths(self, units: Units) -> tuple[np.ndarray, np.ndarray | None]:
        """The ridge's curvature and the lasso's charge, by each free column's entry in the vector."""
        unit, ratio = (self.penalised * self.unit / units.scale)[units.chosen], self.l1_ratio
        return self.alpha * (1 - ratio) * unit**2, self.alpha * ratio * unit if ratio and self.alpha else None

    def covers(self, units: Units) -> bool:
        return bool(self.alpha and self.penalised[1:][units.free[1:]].all())

    def everywhere(self, finding: Finding) -> "Penalty":
        return Penalty(self.alpha, self.unit, np.arange(len(self.unit)) > 0, [finding])


def choose_penalty(
    engine: Engine, loss: Loss, totals: np.ndarray, columns: Columns, units: Units, options: LinearOptions
) -> Penalty:
    width, weight = len(columns.scale), loss.total_weight(totals)
    unit = columns.scale if options.standardize else np.ones(width)
    if options.alpha is not None:
        alpha = 1.0 if options.alpha == "cv" else options.alpha  # Until one is chosen.
        return Penalty(alpha, unit, (np.arange(width) > 0) & bool(alpha), l1_ratio=options.l1_ratio)
    penalty = Penalty(_row_bend(loss, totals) / weight, unit, np.zeros(width, bool))
    if len(units.chosen) > max(engine.rows, weight):
        message = (
            f"There are {count(len(units.chosen), 'coefficient')} but only {count(engine.rows, 'row')}, "
            f"which cannot pin them down. All got {ONE_ROW}; {SUGGESTION}"
        )
        return penalty.everywhere(Finding("too_few_rows", message))
    for name, span in units.names.categories.items():
        if span.stop - span.start > MANY_LEVELS:
            penalty.penalised[span] = True
            message = f"Column {name!r} has {span.stop - span.start:,} levels, so they got {ONE_ROW}."
            penalty.findings.append(Finding("many_levels", message))
    if loss.can_separate and (columns.two_valued & ~penalty.penalised).any():
        _penalise_pure(penalty, _pure_flags(engine, loss, weight, columns, units), loss, units)
    return penalty


def separable_finding(units: Units, direction: np.ndarray, loss: Loss, remedied: bool) -> Finding:
    """Name the columns that carry most of `direction`, the way in which the vector runs off."""
    size = np.abs(units.by_output(direction)).max(axis=0) * (units.chosen > 0)
    order = np.argsort(-size)
    main = units.chosen[order[size[order] >= 0.25 * size.max()]]
    what = "The classes" if loss.has_classes else "The rows with no events"
    message = (
        f"{what} can be told apart without error, in all or some rows, mainly by "
        f"{listing(units.names.column_names(main[:6]), total=len(main))}, so the coefficients "
    )
    if remedied:
        message += f"would grow for ever. All got {ONE_ROW}; {SUGGESTION} "
        message += "Check that no column gives the target away."
    else:
        message += "grow for ever and the loss has no bottom. Give an alpha above 0, or use the defaults."
    return Finding("separable", message, fault=not remedied)


def _row_bend(loss: Loss, totals: np.ndarray) -> float:
    """What a row is worth. Where that depends on the target's unit the ridge must too, or the fit would."""
    if loss.has_scale:
        return 1 / loss.shape
    return float(totals[1] / totals[0]) ** (2 - loss.shape) if loss.row is tweedie else 1.0


def _penalise_pure(penalty: Penalty, pure: np.ndarray, loss: Loss, units: Units) -> None:
    pure &= ~penalty.penalised
    named = pure & units.free
    for span in units.names.categories.values():
        named[span] = pure[span]
        if (pure & ~units.free)[span].any():  # The base level is pure: all the others would run from it.
            pure[span] = True
    if not (pure & units.free).any():
        return
    penalty.penalised[pure] = True
    columns = np.flatnonzero(named)
    lack = (
        "no events"
        if not loss.has_classes
        else "only one class"
        if loss.outputs == 1
        else "none of some class"
    )
    marks = listing(units.names.column_names(columns[:6]), total=len(columns))
    message = f"The rows marked by {marks} have {lack}, so the effect would grow for ever. It got {ONE_ROW}."
    penalty.findings.append(Finding("separable", message))


def _pure_flags(engine: Engine, loss: Loss, weight: float, columns: Columns, units: Units) -> np.ndarray:
    """The levels and two-valued columns that have a side on which some class, or any event, is absent."""
    design = units.design
    (slope,) = add_up(engine.map(partial(_slope_at_zero, design, loss)))
    # At zero a row pulls by (its even share - 1 if it is of the class), so the pull tells each class's sums.
    numbers = slice(1, 1 + len(design.centre))
    centre = np.zeros(design.width)
    centre[numbers] = design.centre
    everyone = weight * (columns.mean - centre)
    even = 1 / max(2, loss.outputs) if loss.has_classes else 1.0
    sums = even * everyone - slope
    if loss.has_classes and loss.outputs == 1:
        sums = np.vstack([everyone - sums, sums])
    present, above = np.tile(sums[:, :1], design.width), sums + (centre - columns.low) * sums[:, :1]
    gappy, missing = 1 + design.gappy, sums[:, numbers.stop : design.dense_width]
    present[:, gappy] -= missing
    above[:, gappy] -= missing * (columns.mean - columns.low)[gappy]
    high = above / columns.scale
    floor = 1e-11 * weight
    is_level = np.arange(design.width) >= design.width - units.names.encoding.slot_starts[-1]
    return columns.two_valued & ((high < floor) | ((present - high < floor) & ~is_level)).any(axis=0)


def _slope_at_zero(design: Design, loss: Loss, block: Block) -> tuple[np.ndarray]:
    target = block.target if loss.has_classes else (block.target > 0).astype(np.float64)
    plain = replace(block, target=target, offset=None)
    return (Sweep(design, loss, np.zeros((loss.outputs, design.width)))(plain)[1],)
