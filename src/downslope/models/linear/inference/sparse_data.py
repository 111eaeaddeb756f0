"""Findings on an unpenalised fit that has few rows for each coefficient."""

import numpy as np

from downslope.descent.run import Finding
from downslope.engines.cuda import CudaEngine
from downslope.models.linear.inference.variances import MANY_LEVELS, Request, variances
from downslope.models.linear.model import LinearModel
from downslope.models.linear.result import Fit
from downslope.words import count, listing, option

MANY_COEFFICIENTS, FEW_ROWS = 20, 10
RARE_SHARE = 0.01  # Of all rows. Rare levels that hold fewer cannot do predictions much harm.
# A logit's slopes come out too large by about one part in the rows of a level (Neyman and Scott, 1948).
INFLATING_ROWS = 20
# Beside large levels, small ones harm only the slopes that rest on them. That is worked out where there is
# one for this many rows, and up to this many coefficients besides the largest category.
SUSPECT_ROWS, MOST_CHECKED = 200, 500


def sparse_data_findings(fit: Fit, model: LinearModel) -> list[Finding]:
    space = fit.setup.space
    is_penalised = fit.setup.options.alpha or (fit.penalty.covers(space) and fit.limit is None)
    if space.size <= MANY_LEVELS or is_penalised:
        return []
    return [finding for finding in (_few_rows(fit), _inflated(fit, model)) if finding]


def _few_rows(fit: Fit) -> Finding | None:
    space, share, rows = fit.setup.space, fit.setup.stats.mean, fit.setup.engine.rows
    if space.size <= MANY_COEFFICIENTS or fit.setup.options.alpha is not None or space.layout.fixed_effects:
        return None
    is_rare = space.free & (space.layout.category_of >= 0) & (share * rows < FEW_ROWS - 1e-9)
    if rows < FEW_ROWS * space.size:
        cause = f"There are only {count(rows, 'row')} for {space.size:,} coefficients"
    elif is_rare.sum() > MANY_COEFFICIENTS and share[is_rare].sum() > RARE_SHARE:
        cause = f"{is_rare.sum():,} {_levels(fit, is_rare)} have under {FEW_ROWS} rows each"
    else:
        return None
    advice = f"{option('alpha', 'cv')} shrinks the noisy effects, and so does an additive model."
    return Finding("few_rows", f"{cause}, so the model may predict new rows badly. {advice}")


def _inflated(fit: Fit, model: LinearModel) -> Finding | None:
    """A rare flag counts as a level, since a category may have come as a column for each."""
    setup, space, stats = fit.setup, fit.setup.space, fit.setup.stats
    if not model.loss.has_classes or not stats.two_valued.any():
        return None
    rows, share = setup.engine.rows, (stats.mean - stats.low) / stats.scale
    is_small = space.free & stats.two_valued & (np.minimum(share, 1 - share) * rows < INFLATING_ROWS)
    is_level = is_small | (space.free & (space.layout.category_of >= 0))
    is_slope = space.free & ~is_level & (np.arange(len(share)) > 0)
    if is_small.sum() < MANY_LEVELS or not is_slope.any():
        return None
    is_gone = is_level & fit.penalty.penalised & (space.outputs == 1)  # Past two classes, its rows remain.
    kept_levels, kept_rows = int((is_level & ~is_gone).sum()), rows * (1 - share[is_gone].sum())
    if not 0 < kept_rows < INFLATING_ROWS * kept_levels:
        largest = max((each.size for each in space.layout.categories), default=0) * (space.outputs == 1)
        is_worth_it = rows < SUSPECT_ROWS * is_small.sum() and space.size - largest <= MOST_CHECKED
        if not is_worth_it or isinstance(setup.engine, CudaEngine):
            return None
        found = variances(model, setup.engine, model.free & ~model.at_bounds(), Request())
        if not (found.inflated & is_slope[space.layout.shown]).any():
            return None
    each = np.minimum(share, 1 - share)[is_small].mean() * rows
    message = (
        f"{is_small.sum():,} {_levels(fit, is_small)} have about {each:.0f} rows each. With classes, so few "
        "make the other coefficients too large, and summary gives no intervals. Group the levels or drop "
        f"them; or, for predictions, give {option('alpha', 'cv')}."
    )
    if setup.table_stats.least_weight * rows != setup.total_weight:
        message += f" If the weights count rows, all is well: summary then needs {option('repeats', True)}."
    return Finding("inflated", message, fault=True)


def _levels(fit: Fit, columns: np.ndarray) -> str:
    """A phrase that names the categories with many of these columns, or else the first few columns."""
    layout = fit.setup.space.layout
    counts = np.bincount(layout.category_of[columns] + 1)
    if counts.argmax() == 0:
        return f"flags, such as {listing(layout.column_names(np.flatnonzero(columns)[:2]))},"
    order = [at for at in np.argsort(-counts, kind="stable") if at and 4 * counts[at] >= counts.max()]
    return f"levels of {listing([layout.categories[at - 1].name for at in order], 3)}"
