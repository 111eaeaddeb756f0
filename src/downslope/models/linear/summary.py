"""The table of a linear model's coefficients, with standard errors, intervals and p-values."""

import math
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from downslope.descent.run import warn
from downslope.engines.engine import Engine, add_up
from downslope.errors import check_number
from downslope.models.linear.inference import Variances, variances
from downslope.models.linear.model import LinearModel
from downslope.models.linear.pins import fixed_columns
from downslope.models.linear.tails import critical_value, p_values
from downslope.tables.block import Block
from downslope.words import number


def summarise(
    model: LinearModel, engine: Engine, robust: bool = False, level: float = 0.95, repeats: bool | None = None
) -> pl.DataFrame:
    """One row for the intercept and each coefficient, and each class past two. See docs/summary.md."""
    check_number("level", level, above=0, most=1 - 1e-12)
    weights, exposures, fractions = add_up(engine.map(partial(_level_totals, model.loss.link == "log")))
    _check_rows(model, float(weights[0]))
    at_bound = model.at_bounds()
    moving = model.free & ~at_bound
    found = Variances(np.full(model.table.shape, np.nan), np.zeros(len(moving), bool))
    if not (moving[1:].any() and model.penalised[1:][moving[1:]].all() and model.options.get("alpha")):
        with np.errstate(all="ignore"):
            found = variances(model, engine, moving, robust, not fractions if repeats is None else repeats)
    coef, error = model.table.ravel(), np.sqrt(found.of.ravel())
    with np.errstate(all="ignore"):
        statistic = coef / error
    chance, width = p_values(statistic, found.freedom), critical_value(level, found.freedom)
    outputs, terms = model.loss.outputs, ["intercept", *model.names.names]
    table: dict[str, Any] = {"class": np.repeat(model.names.outputs, len(terms))} if outputs > 1 else {}
    table.update(term=terms * outputs, coef=coef, std_error=error, statistic=statistic, p_value=chance)
    table.update(low=coef - width * error, high=coef + width * error)
    if model.loss.link == "log":
        with np.errstate(over="ignore"):
            table.update(ratio=np.exp(coef), ratio_low=np.exp(table["low"]), ratio_high=np.exp(table["high"]))
    table["weight"] = np.tile(_by_coefficient(model, weights), outputs)
    if model.needs_offset and model.loss.link == "log":
        table["exposure"] = _by_coefficient(model, exposures)
    table["note"] = pl.Series(_notes(model, found, at_bound) * outputs, dtype=pl.String)
    frame = pl.DataFrame(table, nan_to_null=True)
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


def _level_totals(has_log_link: bool, block: Block) -> tuple[np.ndarray, np.ndarray, int]:
    """The weight and the exposure of all rows and then of each slot; and how many weights are fractions."""

    def by_slot(amounts: np.ndarray) -> np.ndarray:
        each = np.repeat(amounts, block.codes.shape[1])
        return np.append(amounts.sum(), np.bincount(block.codes.ravel(), each, block.slots))

    weight = block.weights
    exposure = weight * np.exp(block.offset) if has_log_link and block.offset is not None else weight
    return by_slot(weight), by_slot(exposure), int(np.count_nonzero(weight % 1))


def _by_coefficient(model: LinearModel, totals: np.ndarray) -> np.ndarray:
    plain = len(model.encoding.number_positions) + len(model.names.gappy)
    return np.insert(totals.astype(float), 1, np.full(plain, np.nan))[model.names.columns]


def _notes(model: LinearModel, found: Variances, at_bound: np.ndarray) -> list[str | None]:
    """Why a coefficient has no p-value."""
    is_base = np.isin(model.names.columns, model.names.bases(model.names.spread_out(model.mean)))
    is_fixed = np.isin(model.names.columns, list(fixed_columns(model.options.get("fixed"), model.names)))
    reasons = {
        "fixed": is_fixed,
        "at its bound": at_bound,
        "base level": is_base,
        "constant column": ~model.free,
        "penalised: shrunk towards 0, so a p-value would mislead": model.penalised,
        "repeats other columns, so its own effect cannot be told": found.repeated,
        found.refusal or "depends on penalised coefficients": np.isnan(found.of).any(axis=0),
    }
    notes = np.select(list(reasons.values()), list(reasons), "")
    return [note or None for note in notes.tolist()]
