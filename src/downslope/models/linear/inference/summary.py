"""The table of a linear model's coefficients, with standard errors, intervals and p-values."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from downslope.descent.distributions import critical_values, p_values
from downslope.descent.run import warn
from downslope.engines.dispatch import locate
from downslope.engines.engine import ChangedRows, Engine, add_up
from downslope.engines.memory import MemoryEngine
from downslope.engines.threads import Threads
from downslope.errors import InputError, check_choice, check_number
from downslope.models.linear.design.constraints import fixed_columns
from downslope.models.linear.inference.leverage import Cases
from downslope.models.linear.inference.variances import Request, Variances, variances
from downslope.models.linear.model import LinearModel
from downslope.models.losses import Loss
from downslope.tables.block import Block
from downslope.tables.parts import Part
from downslope.tables.targets import weigh_classes
from downslope.words import number

BASE_LEVEL = "base level"  # The note on the level that a category's others are compared with.
LARGE = 10**9  # Stands for the size of a table on disk or on a cluster, which a summary need not count.


def summarise_rows(
    model: LinearModel, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, **choices: Any
) -> pl.DataFrame:
    """`summarise`, for rows as the user gives them."""
    if y is None:
        raise InputError("summary needs the target too, but y is None.")
    rows = locate(model.given(X, y, sample_weight, offset))
    with Threads(model.options.get("n_jobs")) as threads:
        if not isinstance(rows, Part):
            return summarise(model, rows.engine(model.encoder, threads, LARGE, LARGE), **choices)
        block = model.encoder(rows)
        model.encoding.refuse_infinite(block)
        if not block.weights.any():
            raise InputError("X has no rows with a weight above zero, so there is nothing to summarise.")
        return summarise(model, MemoryEngine.split(block, threads, model.loss.outputs), **choices)


def summarise(
    model: LinearModel,
    engine: Engine,
    errors: str = "auto",
    robust: bool = False,
    level: float = 0.95,
    repeats: bool = False,
) -> pl.DataFrame:
    """One row for the intercept and each coefficient, and each class past two. See docs/summary.md."""
    check_choice("errors", errors, ("auto", "textbook"))
    check_number("level", level, above=0, most=1 - 1e-12)
    weights, exposures, totals = add_up(engine.map(partial(_level_totals, model.loss)))
    _check_rows(model, float(weights[0]))
    at_bound, factors = model.at_bounds(), model.class_factors(totals)
    if factors is not None:
        engine = ChangedRows(engine, partial(_with_class_weights, factors))
    request = Request(errors == "textbook", robust, Cases(bool(repeats), factors))
    with np.errstate(all="ignore"):
        found = variances(model, engine, model.free & ~at_bound, request)
        coef, error = model.table.ravel(), np.sqrt(found.of.ravel())
        statistic = coef / error
    freedom = np.where(np.isnan(error), np.inf, found.freedom.ravel())
    chance = p_values(statistic, freedom)
    width = np.where(found.biased, np.nan, critical_values(level, freedom).reshape(found.of.shape)).ravel()
    outputs, terms = model.loss.outputs, ["intercept", *model.layout.names]
    table: dict[str, Any] = {"class": np.repeat(model.layout.outputs, len(terms))} if outputs > 1 else {}
    table.update(term=terms * outputs, coef=coef, std_error=error, statistic=statistic, p_value=chance)
    table.update(low=coef - width * error, high=coef + width * error)
    if model.loss.link.multiplies:
        with np.errstate(over="ignore"):
            table.update(ratio=np.exp(coef), ratio_low=np.exp(table["low"]), ratio_high=np.exp(table["high"]))
    table["weight"] = np.tile(_by_coefficient(model, weights), outputs)
    if model.needs_offset and model.loss.link.multiplies:
        table["exposure"] = _by_coefficient(model, exposures)
    table["note"] = pl.Series(_notes(model, found, at_bound) * outputs, dtype=pl.String)
    frame = pl.DataFrame(table, nan_to_null=True).with_columns(method=pl.lit(found.method, pl.String))
    if model.loss.link.multiplies:
        frame = frame.with_columns(dispersion=pl.lit(found.dispersion, pl.Float64))
    return (
        frame
        if model.options.get("fit_intercept", True)
        else frame.filter(np.arange(len(frame)) % len(terms) > 0)
    )


def _check_rows(model: LinearModel, weight: float) -> None:
    """Errors from other rows, or from the same ones without their weights, belong to no fit."""
    settings = model.run.settings
    is_comparable = model.options.get("class_weight") is None and not settings.get("rows_arrived")
    if is_comparable and not math.isclose(weight, settings["weight"], rel_tol=1e-6):
        warn(
            f"The fit's rows had a total weight of {number(settings['weight'])}, but these have "
            f"{number(weight)}. Give summary the same rows and sample_weight as fit, or its errors mislead."
        )


def _level_totals(loss: Loss, block: Block) -> tuple[np.ndarray, ...]:
    """The weight and the exposure of all rows and then of each slot; and `Loss.totals`."""
    weight = block.weights
    exposure = weight * np.exp(block.offset) if loss.link.multiplies and block.offset is not None else weight
    by_slot = (np.append(each.sum(), block.by_slot(each)) for each in (weight, exposure))
    return *by_slot, loss.totals(block.target, block.weight)


def _with_class_weights(factors: np.ndarray, block: Block) -> Block:
    return replace(block, weight=weigh_classes(factors, block.target, block.weight))


def _by_coefficient(model: LinearModel, totals: np.ndarray) -> np.ndarray:
    by_column = np.full(model.layout.width, np.nan)
    by_column[0], by_column[model.layout.slots] = totals[0], totals[1:]
    return by_column[model.layout.shown]


def _notes(model: LinearModel, found: Variances, at_bound: np.ndarray) -> list[str | None]:
    """Why a coefficient has no p-value, or no interval."""
    is_base = np.isin(model.layout.shown, model.bases)
    is_fixed = np.isin(model.layout.shown, list(fixed_columns(model.options.get("fixed"), model.layout)))
    reasons = {
        "fixed": is_fixed,
        "at its bound": at_bound,
        BASE_LEVEL: is_base,
        "constant column": ~model.free,
        "penalised: shrunk, so a p-value would mislead": model.penalised,
        **found.refusals,
        "no interval: with so many coefficients, it is biased by over half its error": found.biased,
    }
    notes = np.select([np.broadcast_to(each, is_base.shape) for each in reasons.values()], list(reasons), "")
    return [note or None for note in notes.tolist()]
