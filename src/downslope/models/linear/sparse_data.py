"""Findings on an unpenalised fit that has few rows for each coefficient."""

import numpy as np

from downslope.descent.run import Finding
from downslope.models.linear.result import Fit
from downslope.words import count, listing, option

MANY_COEFFICIENTS, FEW_ROWS = 20, 10
RARE_SHARE = 0.01  # Of all rows. Rare levels that hold fewer cannot do predictions much harm.
# A logit's slopes come out too large by about one part in the rows of a level (Neyman and Scott, 1948).
INFLATING_ROWS = 20


def inflates_slopes(levels: int, rows: float) -> bool:
    """For classes, given the free levels and the rows that are not separated."""
    return levels >= MANY_COEFFICIENTS and rows < INFLATING_ROWS * levels


def sparse_data_findings(fit: Fit) -> list[Finding]:
    setup, space, penalty = fit.setup, fit.setup.space, fit.penalty
    coefficients, rows = space.size, setup.engine.rows
    if (
        coefficients <= MANY_COEFFICIENTS
        or setup.options.alpha
        or (penalty.covers(space) and fit.limit is None)
    ):
        return []
    category, share = space.layout.category_of, setup.stats.mean
    is_level = space.free & (category >= 0)
    is_rare = is_level & (share * rows < FEW_ROWS - 1e-9)
    findings, cause = [], None
    if rows < FEW_ROWS * coefficients:
        cause = f"There are only {count(rows, 'row')} for {coefficients:,} coefficients"
    elif is_rare.sum() > MANY_COEFFICIENTS and share[is_rare].sum() > RARE_SHARE:
        cause = f"{is_rare.sum():,} levels of {_categories(fit, is_rare)} have under {FEW_ROWS} rows each"
    if cause and setup.options.alpha is None:
        advice = f"{option('alpha', 'cv')} shrinks the noisy effects."
        message = f"{cause}, so the model may predict new rows badly. {advice}"
        findings.append(Finding("few_rows", message))
    is_fitted = is_level & ~penalty.penalised
    if setup.problem.loss.has_classes and (space.free & (category < 0))[1:].any():
        # Past two classes a level that lacks some class still has its rows.
        left_out = share[is_level & penalty.penalised].sum() if space.outputs == 1 else 0.0
        levels = int((is_fitted if space.outputs == 1 else is_level).sum())
        kept = max(rows * (1 - left_out), 2 * levels)
        if inflates_slopes(levels, kept):
            message = (
                f"The levels of {_categories(fit, is_level)} have about {kept / levels:.0f} rows each. "
                "With classes, so few make the other coefficients too large, and summary gives no intervals. "
                f"Group the levels or drop the column; or, for predictions, give {option('alpha', 'cv')}."
            )
            findings.append(Finding("inflated", message, fault=True))
    return findings


def _categories(fit: Fit, levels: np.ndarray) -> str:
    """The names of the categories that have many of these levels, from the most."""
    layout = fit.setup.space.layout
    counts, every = np.bincount(layout.category_of[levels]), [each.name for each in layout.categories]
    return listing(
        [every[at] for at in np.argsort(-counts, kind="stable") if 4 * counts[at] >= counts.max()], 3
    )
