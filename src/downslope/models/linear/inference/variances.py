"""How far a linear model's coefficients could be off: the choice of a method, and the variances by it."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from downslope.engines.engine import Engine, add_up
from downslope.models.linear.backends.gram import Partition
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.design.matrix import pieces
from downslope.models.linear.design.parametrisation import ParameterSpace
from downslope.models.linear.inference.covariance import InverseHessian, space_at_fit
from downslope.models.linear.inference.density import with_density
from downslope.models.linear.inference.leverage import Cases, Whitener
from downslope.models.linear.inference.sandwich import Sandwich
from downslope.models.linear.model import LinearModel
from downslope.models.linear.penalty import FAINT
from downslope.models.linear.separation.recession import certainty_floor, open_outcomes
from downslope.models.losses import Loss
from downslope.tables.block import Block

MOST_COEFFICIENTS = 6000  # Whose whole curvature is inverted. The levels of the largest category are extra.
# Outside these dispersions a textbook 95% interval for counts covers under 94 or over 97.5%. They must also
# be left by `CLEARLY` standard errors.
LEAST_DISPERSION, MOST_DISPERSION, CLEARLY = 0.75, 1.1, 2.5
# A few whole counts can all equal their mean by chance. So with under `FEW` degrees of freedom, a sandwich is
# kept above this share of what the loss implies.
FEW, LEAST_SHARE = 10, 0.25
MOST_BIAS = 0.5  # In standard errors. With more, a 95% interval covers under 92%.
INFLATED = 0.1  # The share of a coefficient from which its bias is worth a warning.
# With this many levels, and under `LEVEL_ROWS` rows for each coefficient, large-sample errors start to fail.
MANY_LEVELS, LEVEL_ROWS = 15, 20

FEW_ROWS_A_LEVEL = "the levels have too few rows, which makes the coefficients too large"
ONE_ROW = "rests on a single row, whose noise cannot be told"
ON_RUNAWAYS = "depends on coefficients that would grow for ever"
REPEATED = "repeats other columns, so its own effect cannot be told"


@dataclass(frozen=True)
class Request:
    """See docs/summary.md."""

    textbook: bool = False
    robust: bool = False
    cases: Cases = field(default_factory=Cases)


@dataclass(frozen=True)
class Variances:
    """`of` and `freedom` are shaped like the model's table; a normal has endless degrees of freedom.

    `refusals` gives each reason why some of the table's columns have no variance, and which.
    """

    of: np.ndarray
    freedom: np.ndarray
    refusals: dict[str, Any]
    method: str | None = None
    dispersion: float | None = None
    biased: Any = False  # The columns that have a variance, but no interval that would cover.
    inflated: Any = False  # Those of them whose bias is also large beside their size.

    @classmethod
    def refused(cls, model: LinearModel, reason: str) -> "Variances":
        return cls(np.full(model.table.shape, np.nan), np.full(model.table.shape, np.inf), {reason: True})


class _Residuals(NamedTuple):
    """Sums over the rows that are not separated."""

    cases: float
    weight: float
    squared_weight: float
    pearson: float
    unweighted_pearson: float
    moments: np.ndarray  # Of the squared residual, its expected value and the square of that.


def variances(model: LinearModel, engine: Engine, moving: np.ndarray, request: Request) -> Variances:
    """For the `moving` coefficients."""
    if reason := _refusal(model, moving, request):
        return Variances.refused(model, reason)
    loss, shown, space = model.loss, model.layout.shown, space_at_fit(model, engine, moving)
    partition = Partition.whole(space)
    if len(partition.full) * loss.outputs > MOST_COEFFICIENTS:
        return Variances.refused(model, f"not worked out past {MOST_COEFFICIENTS:,} coefficients")
    if loss.has_corner:
        with_kernel = with_density(loss, space, engine, request.cases, request.textbook, request.robust)
        if isinstance(with_kernel, str):
            return Variances.refused(model, with_kernel)
        loss = with_kernel
    floor = -1.0 if model.limit is None else certainty_floor(model.run.loss, engine.rows)
    sums = _Residuals(*add_up(engine.map(partial(_residuals, space, loss, floor, request.cases))))
    is_runaway = model.layout.spread_out(model.penalised) & space.free
    fitted = len(space.chosen) - is_runaway.sum() * (loss.outputs == 1)
    reason, ridge = _sandwich_reason(loss, request, sums, fitted), FAINT * model.alpha * is_runaway
    objective = LinearObjective(
        engine, loss.for_errors(reason is not None), space, ridge[space.free], sums.weight, 0.0, 0.0
    )
    inverse = InverseHessian.measure(objective, partition)
    left = sums.cases - fitted + len(space.chosen) - inverse.rank
    if left <= 0 and (reason or loss.has_dispersion):
        return Variances.refused(model, "no rows are left over to estimate the error")
    whitener = Whitener(space, objective.loss, inverse, request.cases)
    unit, dispersion = 1.0 if request.textbook else sums.weight / sums.cases, sums.pearson / max(left, 1)
    if reason:
        is_balanced = model.options.get("class_weight") == "balanced" and not request.textbook
        found = _by_sandwich(
            Sandwich(whitener, not request.textbook, is_balanced), engine, sums, left, reason
        )
    else:
        plain = inverse.diagonal() * (dispersion if loss.has_dispersion else unit)
        found = Variances(plain, np.full(plain.shape, left if loss.is_quadratic else np.inf), {}, "textbook")
    refusals = {
        REPEATED: inverse.is_repeated,
        ON_RUNAWAYS: _depends_on(inverse, ridge * sums.weight, space),
        **found.refusals,
    }
    is_known = space.free & ~is_runaway & ~np.any(list(refusals.values()), axis=0)
    variance = np.where(is_known, found.of, np.nan)[:, shown]
    has_bias = loss.has_classes and len(space.chosen) >= MANY_LEVELS and not request.textbook
    bias = np.abs(whitener.bias(engine)[:, shown]) if has_bias else 0.0
    is_biased = bias > MOST_BIAS * np.sqrt(variance)
    return Variances(
        variance,
        found.freedom[:, shown],
        {reason: where[shown] for reason, where in refusals.items()},
        found.method,
        dispersion / unit if loss.link.multiplies and left > 0 else None,
        is_biased.any(axis=0),
        (is_biased & (bias > INFLATED * np.abs(model.table))).any(axis=0),
    )


def _refusal(model: LinearModel, moving: np.ndarray, request: Request) -> str | None:
    """Why no coefficient can have an error."""
    if model.penalised.any() and model.limit is None:
        is_total = model.options.get("alpha") or model.penalised[1:][moving[1:]].all()
        return "depends on penalised coefficients" + "; fit again with the default method" * (not is_total)
    is_inflated = any(finding.kind == "inflated" for finding in model.run.findings)
    return FEW_ROWS_A_LEVEL if is_inflated and not (request.textbook or request.cases.repeats) else None


def _by_sandwich(sandwich: Sandwich, engine: Engine, sums: _Residuals, left: float, reason: str) -> Variances:
    """By the design's column. `left` is the residual degrees of freedom."""
    spread, whitener = sandwich.spread(engine), sandwich.whitener
    refusals = {ONE_ROW: spread.rests_on_one_row.any(axis=0)}
    if not sandwich.adjusts:
        is_hc1, normal = whitener.loss.is_quadratic, np.full(spread.variance.shape, np.inf)
        return Variances(
            spread.variance * (sums.cases / left if is_hc1 else 1), normal, refusals, f"sandwich HC{is_hc1:d}"
        )
    implied = (
        np.minimum(whitener.inverse.diagonal() * sums.pearson, spread.expected * sums.unweighted_pearson)
        / left
    )
    variance = np.maximum(spread.variance, LEAST_SHARE * implied * (spread.freedom < FEW))
    return Variances(
        variance, np.minimum(_rounded(spread.freedom), left), refusals, f"sandwich HC2, {reason}"
    )


def _sandwich_reason(loss: Loss, request: Request, sums: _Residuals, fitted: int) -> str | None:
    if request.robust or loss.has_scale:
        return "as asked" if request.robust else "as Huber's loss needs"
    if loss.has_corner:
        return "with the density at the quantile from a kernel"
    if request.textbook:
        return None
    if sums.squared_weight * sums.cases > sums.weight**2 * (1 + 1e-9):
        return (
            "since the weights are uneven"
            if request.cases.factors is None
            else "since the classes are weighted"
        )
    # Under a log link, Pearson's dispersion is too small where each level has few rows.
    if loss.has_dispersion and not loss.is_quadratic and MANY_LEVELS <= fitted > sums.cases / LEVEL_ROWS:
        return "since there are few rows for each coefficient"
    if loss.has_classes or loss.has_dispersion or (left := sums.cases - fitted) <= 0:
        return None
    # Pearson's statistic sees mostly the rows with a small mean, and the other ratio those with a large one.
    squares, mean, squared_mean = sums.moments
    for dispersion, error in (
        (sums.unweighted_pearson / left, (2 / left) ** 0.5),
        (squares / mean * sums.cases / left, ((mean + 2 * squared_mean) * sums.cases / left) ** 0.5 / mean),
    ):
        if dispersion > max(MOST_DISPERSION, 1 + CLEARLY * error):
            return "since the counts vary more than the loss expects"
        if dispersion < LEAST_DISPERSION and np.log(dispersion) < -CLEARLY * min(error, (2 / left) ** 0.5):
            return "since the counts vary less than the loss expects"
    return None


def _rounded(freedom: np.ndarray) -> np.ndarray:
    """To a hundredth or so, so that many levels share one critical value."""
    return np.exp(np.round(np.log(freedom), 2))


def _depends_on(inverse: InverseHessian, ridge: np.ndarray, space: ParameterSpace) -> np.ndarray:
    """The columns whose variance only the faint ridge on the runaway coefficients keeps finite."""
    is_held = (ridge > 0) & (inverse.own == 0)
    held = np.concatenate(inverse.factor[:, is_held] * (np.sqrt(ridge) * space.scale)[is_held, None])
    from_ridge = np.vecdot(inverse.contrasts @ (held.T @ held), inverse.contrasts) if len(held) else 0.0
    return (from_ridge > 0.01 * inverse.diagonal()).any(axis=0)


def _residuals(
    space: ParameterSpace, loss: Loss, floor: float, cases: Cases, block: Block
) -> tuple[Any, ...]:
    def sums(piece: Block) -> _Residuals:
        raw = space.design.raw(piece, space.design.dense_columns(piece), space.held)
        weight, each = piece.weights, cases.weight_of_one(piece)
        is_kept = weight > 0
        if floor > 0:
            is_kept &= open_outcomes(loss, floor, raw, piece.target).sum(axis=0) > (loss.outputs > 1)
        raw, target, weight, each = raw[:, is_kept], piece.target[is_kept], weight[is_kept], each[is_kept]
        copies, pearson, moments = weight / each, loss.pearson(raw, target), np.zeros(3)
        if not loss.has_classes:
            variance = loss.variance(mean := loss.mean(raw))
            moments = np.array([np.square(target - mean), variance, variance**2]) @ copies
        return _Residuals(
            copies.sum(), weight.sum(), weight @ each, weight @ pearson, copies @ pearson, moments
        )

    return add_up(map(sums, pieces(block, loss.outputs)))
