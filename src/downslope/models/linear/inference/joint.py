"""Several coefficients at once: their covariance, and a Wald test that all those of a term are 0."""

from typing import Any

import numpy as np
import polars as pl

from downslope.engines.engine import Engine
from downslope.errors import InputError
from downslope.models.linear.inference.summary import UNFITTED, listed_coefficients, notes_on, work_out
from downslope.models.linear.inference.variances import MOST_COEFFICIENTS, Variances
from downslope.models.linear.model import LinearModel
from downslope.words import count

SINGULAR = 1e-10  # The least eigenvalue of a correlation matrix that is no round-off.
# Clusters for each coefficient, under which a joint test rejects too often, and a curve's nearly always.
FEW_CLUSTERS = 10


def covariance(model: LinearModel, engine: Engine, **choices: Any) -> np.ndarray:
    """With a row and a column for each row of the summary; NaN for those that have no error."""
    listed = listed_coefficients(model)
    if (size := len(listed) * model.loss.outputs) > MOST_COEFFICIENTS:
        raise InputError(
            f"The covariance would have {size:,} rows; the limit is {MOST_COEFFICIENTS:,}. Put the "
            "categories with many levels after a | in the formula, which leaves them out."
        )
    return _covariance(work_out(model, engine, joint=True, **choices)[0], listed)


def anova(model: LinearModel, engine: Engine, **choices: Any) -> pl.DataFrame:
    """A row for each term but the intercept and the fixed effects. See docs/summary.md."""
    found, listed = work_out(model, engine, joint=True, **choices)[0], listed_coefficients(model, True)
    listed = listed[listed > 0]
    names, notes = model.layout.term_names(model.layout.shown[listed]), notes_on(model, found, listed)
    terms: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        terms.setdefault(name, []).append(at)
    is_clustered, searched = bool(choices.get("clusters")), {}
    if is_clustered or choices.get("lags"):
        for (axis,) in (curve.axes for curve in model.curves):
            searched[model.encoding.term_of(model.encoding.number_positions[axis.column])] = (
                len(axis.knots) - 1
            )
    rows = [
        (
            name,
            *_test(
                model,
                found,
                listed[places],
                [notes[at] for at in places],
                is_clustered,
                searched.get(name, 0),
            ),
        )
        for name, places in terms.items()
    ]
    schema: Any = {"term": str, "df": int, "statistic": float, "p_value": float, "test": str, "note": str}
    return pl.DataFrame(rows, schema, orient="row").with_columns(method=pl.lit(found.method, pl.String))


def _test(
    model: LinearModel,
    found: Variances,
    columns: np.ndarray,
    notes: list[Any],
    is_clustered: bool,
    searched: int,
) -> tuple[Any, ...]:
    """The degrees of freedom, statistic, p-value, kind of test and note.

    A curve's shape took the rows as independent. Where they are not, its bends may be shared noise, so it is
    charged for all the `searched` directions that its knots allowed (Scheffé's bound).
    """
    from scipy.special import chdtrc, fdtrc

    is_known = found.of[:, columns].min(axis=0) > 0
    reasons = [
        note for note, known in zip(notes, is_known, strict=True) if not known and note not in UNFITTED
    ]
    if not is_known.any():
        return None, None, None, None, [*reasons, *notes][0]
    # Past two classes, a column's coefficients add up to 0, so the last says nothing new.
    columns, outputs = columns[is_known], max(1, model.loss.outputs - 1)
    size = outputs * len(columns)
    matrix, coef = _covariance(found, columns)[:size, :size], model.table[:outputs, columns].ravel()
    errors = np.sqrt(matrix.diagonal())
    spreads, axes = np.linalg.eigh(matrix / errors / errors[:, None])
    if spreads[0] < SINGULAR:
        return size, None, None, None, "too few rows or clusters to test so many coefficients at once"
    wald, freedom = float(np.square(coef / errors @ axes) @ (1 / spreads)), found.freedom[:, columns].min()
    note = f"leaves out {count(len(reasons), 'coefficient')}: {reasons[0]}" if reasons else None
    if is_clustered and size > 1 and freedom + 1 < FEW_CLUSTERS * size:
        if searched:
            return size, None, None, None, "too few clusters to tell the curve's bends from their noise"
        note = note or f"under {FEW_CLUSTERS} clusters for each coefficient, so the p-value is too small"
    if size > outputs:
        size = max(size, outputs * searched)
    if freedom == np.inf:
        return size, wald, float(chdtrc(size, wald)), "chi2", note
    return size, wald / size, float(fdtrc(size, freedom, wald / size)), "F", note


def _covariance(found: Variances, columns: np.ndarray) -> np.ndarray:
    """Between some of the table's columns, for each output in turn."""
    variance = found.of[:, columns].ravel()
    if found.contrasts is None:
        return np.full((len(variance),) * 2, np.nan)
    contrasts = np.concatenate(found.contrasts[:, columns])
    matrix = contrasts @ found.meat @ contrasts.T
    with np.errstate(all="ignore"):
        scale = np.sqrt(np.where(matrix.diagonal() > 0, variance / matrix.diagonal(), variance))
    return (matrix + matrix.T) / 2 * np.outer(scale, scale)
