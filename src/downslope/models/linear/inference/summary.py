"""The table of a linear model's coefficients, with standard errors, intervals and p-values."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from downslope.descent.distributions import critical_values, p_values
from downslope.descent.run import warn
from downslope.engines.dispatch import locate
from downslope.engines.engine import ChangedRows, Engine, Result, Sums, add_up
from downslope.engines.memory import MemoryEngine
from downslope.engines.threads import Threads
from downslope.errors import InputError, check_choice, check_number
from downslope.models.linear.design.constraints import fixed_columns
from downslope.models.linear.design.layout import ColumnLayout
from downslope.models.linear.design.matrix import sparse_sums
from downslope.models.linear.design.terms import Interaction
from downslope.models.linear.inference.covariance import uses_kernels
from downslope.models.linear.inference.leverage import Cases
from downslope.models.linear.inference.variances import Request, Variances, variances
from downslope.models.linear.model import LinearModel
from downslope.models.losses import Loss
from downslope.tables.block import Block
from downslope.tables.cells import is_dask
from downslope.tables.parts import AlsoFeature, Part
from downslope.tables.targets import weigh_classes
from downslope.words import number, option

BASE_LEVEL = "base level"  # The note on the level that a category's others are compared with.
CONSTANT = "constant column"
EMPTY_CELL = "no rows have this combination of levels"
UNFITTED = (BASE_LEVEL, CONSTANT, EMPTY_CELL)
CLUSTERS = ("cluster", "the second cluster")  # Keys of `Part.extras`, as messages name them.
LARGE = 10**9  # Stands for the size of a table on disk or on a cluster, which a summary need not count.
MOST_LAGS = 10_000


def summarise_rows(
    model: LinearModel, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, **choices: Any
) -> pl.DataFrame:
    """`summarise`, for rows as the user gives them."""
    return on_rows(summarise, model, X, y, sample_weight, offset, **choices)


def on_rows(
    work: Callable[..., Result],
    model: LinearModel,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    *,
    cluster: Any = None,
    cluster_names: Sequence[str] = (),
    **choices: Any,
) -> Result:
    """`work(model, engine, **choices)`, for rows as the user gives them. `cluster_names` rename its ways."""
    if y is None:
        raise InputError("summary needs the target too, but y is None.")
    model = _with_room_to_bend(model) if model.curves else model
    extras, names = _cluster_ways(cluster, model.encoding.named)
    choices["clusters"] = names | dict(zip(names, map(repr, cluster_names), strict=False))
    rows = locate(replace(model.given(X, y, sample_weight, offset), extras=extras))
    encoder = replace(model.encoder, ranges=None)  # The fit's own rows are within them.
    with Threads(model.options.get("n_jobs")) as threads:
        if not isinstance(rows, Part):
            return work(model, rows.engine(encoder, threads, LARGE, LARGE), **choices)
        block = encoder(rows)
        model.encoding.refuse_infinite(block)
        if not block.weights.any():
            raise InputError("X has no rows with a weight above zero, so there is nothing to summarise.")
        return work(model, MemoryEngine.split(block, threads, model.loss.outputs), **choices)


def _with_room_to_bend(model: LinearModel) -> LinearModel:
    """The same predictions from a design with more columns for each `s(x)`, whose coefficients are 0."""
    from downslope.models.additive.smooths import with_room_to_bend

    encoding = with_room_to_bend(model.encoding, model.curves)
    layout = ColumnLayout.of(encoding, model.layout.flags.flagged, model.classes)
    more, ends = (
        layout.width - model.layout.width,
        {"table": 0, "limit": 0, "mean": 0, "scale": 1, "free": 1, "penalised": 0},
    )
    arrays: Any = {
        name: np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, more)], constant_values=end)
        for name, end in ends.items()
        if (array := getattr(model, name)) is not None
    }
    wider = replace(model, encoding=encoding, layout=layout, bases=model.bases + more, **arrays)
    wider.encoder = replace(model.encoder, encoding=encoding)
    return wider


def _cluster_ways(cluster: Any, is_named: bool) -> tuple[dict[str, Any], dict[str, str]]:
    """`Part.extras`, and what to call each. A model that `is_named` takes its own columns from any table."""
    if len(getattr(cluster, "shape", ())) == 2:
        is_array = isinstance(cluster, np.ndarray)
        ways = [
            cluster[:, at] if is_array else cluster[cluster.columns[at]]
            for at in range(min(3, cluster.shape[1]))
        ]
    elif isinstance(cluster, list | tuple) and (len(cluster) <= 3 or not np.isscalar(cluster[0])):
        ways = list(cluster)
    else:
        ways = [] if cluster is None else [cluster]
    if len(ways) > 2 or (cluster is not None and not ways):
        raise InputError("cluster must be one column or two: a name, an array of labels, or a list of two.")
    extras, names = {}, {}
    for key, way in zip(CLUSTERS, ways, strict=False):
        if np.isscalar(way) and not isinstance(way, str):
            raise InputError(f"cluster must be a column's name, or have a label for each row, not {way!r}.")
        name = way if isinstance(way, str) else getattr(way, "name", None)
        extras[key] = AlsoFeature(way) if isinstance(way, str) and is_named else way
        names[key] = repr(name) if name and isinstance(name, str) and not is_dask(way) else "the given labels"
    return extras, names


def work_out(
    model: LinearModel,
    engine: Engine,
    errors: str = "auto",
    robust: bool = False,
    repeats: bool = False,
    clusters: dict[str, str] | None = None,
    lags: int | None = None,
    joint: bool = False,
) -> tuple[Variances, Sums]:
    """The variances, and the weight and exposure of each level. `Request` explains the options."""
    check_choice("errors", errors, ("auto", "textbook"))
    check_lags(lags, bool(clusters), repeats)
    weights, exposures, totals = add_up(
        engine.map(partial(_level_totals, model.loss, model.layout, uses_kernels(model, engine)))
    )
    _check_rows(model, float(weights[0]))
    if lags is not None and lags >= (rows := model.run.settings.get("rows", engine.rows)):
        raise InputError(f"{option('lags')} must be less than the number of rows, {rows:,}.")
    if (factors := model.class_factors(totals)) is not None:
        engine = ChangedRows(engine, partial(_with_class_weights, factors))
    request = Request(
        errors == "textbook", robust, Cases(bool(repeats), factors), clusters or {}, lags, joint
    )
    with np.errstate(all="ignore"):
        return variances(model, engine, model.free & ~model.at_bounds(), request), (weights, exposures)


def check_lags(lags: int | None, has_clusters: bool, repeats: bool) -> None:
    check_number("lags", lags, least=0, most=MOST_LAGS, whole=True)
    if lags is not None and (has_clusters or repeats):
        other = option("cluster") if has_clusters else option("repeats", True)
        raise InputError(f"{option('lags')} is for one series, with a row for each time. Leave out {other}.")


def summarise(model: LinearModel, engine: Engine, level: float = 0.95, **choices: Any) -> pl.DataFrame:
    """One row for the intercept and each coefficient, and each class past two. See docs/summary.md."""
    check_number("level", level, above=0, most=1 - 1e-12)
    (found, (weights, exposures)), listed = work_out(model, engine, **choices), listed_coefficients(model)
    loss, columns = model.loss, model.layout.shown[listed]
    with np.errstate(all="ignore"):
        coef, error = model.table[:, listed].ravel(), np.sqrt(found.of[:, listed].ravel())
        statistic = coef / error
    freedom = np.where(np.isnan(error), np.inf, found.freedom[:, listed].ravel())
    chance, width = p_values(statistic, freedom), critical_values(level, freedom)
    width[np.broadcast_to(found.biased, found.of.shape)[:, listed].ravel()] = np.nan
    outputs, terms = loss.outputs, model.layout.column_names(columns)
    table: dict[str, Any] = {"class": np.repeat(model.layout.outputs, len(terms))} if outputs > 1 else {}
    table["term"] = pl.Series(terms * outputs, dtype=pl.String)
    table.update(coef=coef, std_error=error, statistic=statistic, p_value=chance)
    table.update(low=coef - width * error, high=coef + width * error)
    if loss.link.multiplies or (loss.has_classes and outputs == 1):
        with np.errstate(over="ignore"):
            table.update(ratio=np.exp(coef), ratio_low=np.exp(table["low"]), ratio_high=np.exp(table["high"]))
    table["weight"] = np.tile(weights[columns], outputs)
    if model.needs_offset and loss.link.multiplies:
        table["exposure"] = exposures[columns]
    table["note"] = pl.Series(notes_on(model, found, listed) * outputs, dtype=pl.String)
    frame = pl.DataFrame(table, nan_to_null=True).with_columns(method=pl.lit(found.method, pl.String))
    return (
        frame.with_columns(dispersion=pl.lit(found.dispersion, pl.Float64)) if loss.link.multiplies else frame
    )


def listed_coefficients(model: LinearModel, with_curves: bool = False) -> np.ndarray:
    """The columns of the model's table that a summary lists. Fixed effects take the intercept with them."""
    layout, is_listed = model.layout, np.ones(model.layout.width, bool)
    is_listed[0] = model.options.get("fit_intercept", True)
    for category in layout.fixed_effects:
        is_listed[category.span] = is_listed[0] = False
    if not with_curves:  # A curve's coefficient says nothing. `effect` and `anova` tell of it.
        is_listed[layout.numbers.span] = (
            [not model.encoding.is_curve(at) for at in model.encoding.number_positions]
            if model.curves
            else True
        )
    return np.flatnonzero(is_listed[layout.shown])


def _check_rows(model: LinearModel, weight: float) -> None:
    """Errors from other rows, or from the same ones without their weights, belong to no fit."""
    settings = model.run.settings
    is_comparable = model.options.get("class_weight") is None and not settings.get("rows_arrived")
    if is_comparable and not math.isclose(weight, settings["weight"], rel_tol=1e-6):
        warn(
            f"The fit's rows had a total weight of {number(settings['weight'])}, but these have "
            f"{number(weight)}. Give summary the same rows and sample_weight as fit, or its errors mislead."
        )


def _level_totals(loss: Loss, layout: ColumnLayout, compiled: bool, block: Block) -> tuple[np.ndarray, ...]:
    """The weight and the exposure of all rows and of each listed level, by column; and `Loss.totals`."""
    weight, sums = block.weights, np.full((2, layout.width), np.nan)
    exposure = weight * np.exp(block.offset) if loss.link.multiplies and block.offset is not None else weight
    sums[:, 0] = weight.sum(), exposure.sum()
    if len(layout.categories) > len(layout.fixed_effects):
        sums[:, layout.slots] = sparse_sums(block.sparse, np.array([weight, exposure]), compiled)[
            :, -block.slots :
        ]
    return *sums, loss.totals(block.target, block.weight)


def _with_class_weights(factors: np.ndarray, block: Block) -> Block:
    return replace(block, weight=weigh_classes(factors, block.target, block.weight))


def notes_on(model: LinearModel, found: Variances, listed: np.ndarray) -> list[str | None]:
    """Why each of some columns of the model's table has no p-value, or no interval."""
    is_base = np.isin(model.layout.shown, model.bases)
    is_fixed = np.isin(model.layout.shown, list(fixed_columns(model.options.get("fixed"), model.layout)))
    crosses = [each.place for each in model.layout.categories if isinstance(each, Interaction)]
    is_cell = np.isin(model.layout.category_of[model.layout.shown], crosses)
    reasons = {
        "fixed": is_fixed,
        "at its bound": model.at_bounds(),
        BASE_LEVEL: is_base,
        EMPTY_CELL: is_cell & ~model.free & (model.mean == 0),
        CONSTANT: ~model.free,
        "penalised: shrunk, so a p-value would mislead": model.penalised,
        **found.refusals,
        "no interval: with so many coefficients, it is biased by over half its error": found.biased,
    }
    holds = [np.broadcast_to(each, is_base.shape)[listed] for each in reasons.values()]
    return np.array([*reasons, None])[np.select(holds, range(len(reasons)), -1)].tolist()
