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
from downslope.models.linear.inference.clusters import clustered
from downslope.models.linear.inference.covariance import InverseHessian, space_at_fit
from downslope.models.linear.inference.density import with_density
from downslope.models.linear.inference.leverage import Cases, Whitener
from downslope.models.linear.inference.newey_west import newey_west_meat
from downslope.models.linear.inference.sandwich import Sandwich
from downslope.models.linear.inference.shape import Coupling
from downslope.models.linear.model import LinearModel
from downslope.models.linear.penalty import FAINT
from downslope.models.linear.preconditioners.absorbed import Absorption, can_absorb, large_categories
from downslope.models.linear.separation.recession import certainty_floor, open_outcomes
from downslope.models.losses import Loss
from downslope.tables.block import Block
from downslope.words import count

MOST_COEFFICIENTS = 6000  # Whose whole curvature is inverted. The levels of the largest category are extra.
MOST_DEPENDENT = 1000  # With clusters or lags, each coefficient costs a number for each row.
MOST_ABSORBED = 200_000_000  # Absorbed levels times the other coefficients.
COUPLED_ROWS = 100_000  # With more, a fitted dispersion changes no error by enough to pay for a pass.
FEW_CLUSTERS = 30  # With fewer, a 95% interval may cover under 92%.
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
ONE_CLUSTER = "rests on a single cluster, whose noise cannot be told"
NEGATIVE = "its two-way variance came out below zero"
NO_ROWS_LEFT = "no rows are left over to estimate the error"
TOO_MANY_LEVELS = "not worked out beside so many levels, which count as fixed effects"
ON_RUNAWAYS = "depends on coefficients that would grow for ever"
REPEATED = "repeats other columns, so its own effect cannot be told"


@dataclass(frozen=True)
class Request:
    """See docs/summary.md. `clusters` goes from a key of `Block.extras` to the name that users know.

    `joint` asks for the covariances too.
    """

    textbook: bool = False
    robust: bool = False
    cases: Cases = field(default_factory=Cases)
    clusters: dict[str, str] = field(default_factory=dict)
    lags: int | None = None
    joint: bool = False

    @property
    def has_dependent_rows(self) -> bool:
        return bool(self.clusters) or self.lags is not None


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
    # For a `joint` request, the covariance is `contrasts @ meat @ contrasts.T`, scaled to these variances.
    contrasts: Any = None
    meat: Any = None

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
    partition = _partition(space, request)
    if len(partition.full) * loss.outputs > MOST_COEFFICIENTS:
        return Variances.refused(model, f"not worked out past {MOST_COEFFICIENTS:,} coefficients")
    if len(partition.full) * len(partition.eliminated) > MOST_ABSORBED and isinstance(partition, Absorption):
        return Variances.refused(model, f"not worked out past {MOST_ABSORBED:,} levels times coefficients")
    if loss.has_corner:
        with_kernel = with_density(
            loss, space, engine, request.cases, request.textbook, request.robust or request.has_dependent_rows
        )
        if isinstance(with_kernel, str):
            return Variances.refused(model, with_kernel)
        loss = with_kernel
    floor = -1.0 if model.limit is None else certainty_floor(model.run.loss, engine.rows)
    sums = _Residuals(*add_up(engine.map(partial(_residuals, space, loss, floor, request.cases))))
    is_runaway = model.layout.spread_out(model.penalised) & space.free
    fitted = len(space.chosen) - is_runaway.sum() * (loss.outputs == 1)
    if isinstance(partition, Absorption):  # Levels with only separated rows drop out by themselves.
        is_runaway[partition.eliminated] = False
    reason, ridge = _sandwich_reason(loss, request, sums, fitted), FAINT * model.alpha * is_runaway
    objective = LinearObjective(
        engine, loss.for_errors(reason is not None), space, ridge[space.free], sums.weight, 0.0, 0.0
    )
    inverse = _kept_inverse(model, partition, sums) or InverseHessian.measure(objective, partition)
    left = sums.cases - inverse.rank + is_runaway.sum() * (loss.outputs == 1)
    if left <= 0 and (reason or loss.has_dispersion):
        return Variances.refused(model, NO_ROWS_LEFT)
    is_coupled = (
        loss.refits_shape and loss.shape and (request.textbook or (not reason and sums.cases <= COUPLED_ROWS))
    )
    coupling = Coupling.measure(loss, space, inverse, engine) if is_coupled else None
    whitener = Whitener(space, objective.loss, inverse, request.cases, coupling)
    unit, dispersion = 1.0 if request.textbook else sums.weight / sums.cases, sums.pearson / max(left, 1)
    if request.has_dependent_rows:
        found = _by_dependent_rows(whitener, engine, request)
    elif reason:
        is_balanced = model.options.get("class_weight") == "balanced" and not request.textbook
        found = _by_sandwich(
            Sandwich(whitener, not request.textbook, is_balanced), engine, sums, left, reason
        )
    else:
        plain = inverse.diagonal() + (coupling.variances() if coupling else 0.0)
        plain *= dispersion if loss.has_dispersion else unit
        freedom, meat = left if loss.is_quadratic else np.inf, np.eye(inverse.factor.shape[2] * request.joint)
        meat = meat + coupling.meat() if coupling and request.joint else meat
        found = Variances(plain, np.full(plain.shape, freedom), {}, "textbook", meat=meat)
    refusals = {
        TOO_MANY_LEVELS: inverse.is_absorbed,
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
        loss.shape if loss.refits_shape else dispersion / unit if loss.link.multiplies and left > 0 else None,
        is_biased.any(axis=0),
        (is_biased & (bias > INFLATED * np.abs(model.table))).any(axis=0),
        *((inverse.contrasts[:, shown], found.meat) if request.joint else ()),
    )


def _partition(space: ParameterSpace, request: Request) -> Partition:
    """Fixed effects are absorbed. So is every large category, if their levels are too many to get errors."""
    needs_all = request.joint or request.has_dependent_rows
    plain = Partition.only(space.chosen) if needs_all else Partition.whole(space)
    named = space.layout.fixed_effects
    most = MOST_DEPENDENT if request.has_dependent_rows else MOST_COEFFICIENTS
    is_absorbed = can_absorb(space, named)
    chosen = Absorption.of(space, named) if is_absorbed else plain
    is_large = len(chosen.full) > most and can_absorb(space, large := large_categories(space))
    return Absorption.of(space, large) if is_large else chosen


def _kept_inverse(model: LinearModel, partition: Partition, sums: _Residuals) -> InverseHessian | None:
    """The fit's own, if these are its rows. Others would not have the same squared errors to ten digits."""
    if not (
        model.inverse and isinstance(partition, Absorption) and model.inverse.absorbed == partition.categories
    ):
        return None
    fitted = model.run.settings["weight"] * np.array([1, model.run.loss])
    return model.inverse if np.allclose([sums.weight, sums.pearson], fitted, 1e-10, 0) else None


def _by_dependent_rows(whitener: Whitener, engine: Engine, request: Request) -> Variances:
    """By the design's column, with clusters or lags."""
    contrasts, freedom, refusals = whitener.inverse.contrasts, np.inf, {}
    if request.lags is not None:
        meat: Any = newey_west_meat(whitener, engine, request.lags)
        method = f"Newey–West, with {count(request.lags, 'lag')}"
    else:
        found = clustered(whitener, engine, list(request.clusters))
        ways = zip(request.clusters.values(), found.counts, strict=True)
        method = "CR1, clustered by " + " and ".join(f"{name} ({count(n, 'cluster')})" for name, n in ways)
        method += "; with so few, intervals may be too narrow" * (min(found.counts) < FEW_CLUSTERS)
        is_normal = request.textbook and not whitener.loss.is_quadratic
        meat, freedom = found.meat, np.inf if is_normal else min(found.counts) - 1
        if meat is None:
            meat, refusals[NO_ROWS_LEFT] = np.eye(contrasts.shape[2]), np.ones(contrasts.shape[1], bool)
        if not request.textbook:
            refusals[ONE_CLUSTER] = found.in_one_cluster
    variance = np.vecdot(contrasts @ meat, contrasts)
    refusals[NEGATIVE] = (variance < 0).any(axis=0)
    return Variances(variance, np.full(variance.shape, float(freedom)), refusals, method, meat=meat)


def _refusal(model: LinearModel, moving: np.ndarray, request: Request) -> str | None:
    """Why no coefficient can have an error."""
    if not moving.any():
        return "no coefficient was free to move"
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
            spread.variance * (sums.cases / left if is_hc1 else 1),
            normal,
            refusals,
            f"sandwich HC{is_hc1:d}",
            meat=spread.meat,
        )
    implied = (
        np.minimum(whitener.inverse.diagonal() * sums.pearson, spread.expected * sums.unweighted_pearson)
        / left
    )
    variance = np.maximum(spread.variance, LEAST_SHARE * implied * (spread.freedom < FEW))
    return Variances(
        variance,
        np.minimum(_rounded(spread.freedom), left),
        refusals,
        f"sandwich HC2, {reason}",
        meat=spread.meat,
    )


def _sandwich_reason(loss: Loss, request: Request, sums: _Residuals, fitted: int) -> str | None:
    if request.robust or request.has_dependent_rows:
        return "as asked"
    if loss.has_scale:
        return "as Huber's loss needs"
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
        if dispersion > max(MOST_DISPERSION, 1 + CLEARLY * error * loss.heaviness**0.5):
            return "since the counts vary more than the loss expects"
        if (
            dispersion < LEAST_DISPERSION
            and np.log(dispersion) < -CLEARLY * min(error, (2 / left) ** 0.5) * loss.heaviness**0.5
        ):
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
        kept = slice(None) if is_kept.all() else is_kept
        raw, target, weight, each = raw[:, kept], piece.target[kept], weight[kept], each[kept]
        copies, pearson, moments = weight / each, loss.pearson(raw, target), np.zeros(3)
        if not (loss.has_classes or loss.has_dispersion):
            variance = loss.variance(mean := loss.mean(raw))
            moments = np.array([np.square(target - mean), variance, variance**2]) @ copies
        return _Residuals(
            copies.sum(), weight.sum(), weight @ each, weight @ pearson, copies @ pearson, moments
        )

    return add_up(map(sums, pieces(block, loss.outputs / 4)))
