"""Putting a model's page together: what an analyst asks, and the descent before or after that."""

import math
import os
from dataclasses import replace

import numpy as np

from downslope.descent.run import Finding, quietly
from downslope.errors import InputError
from downslope.models.account.leaks import leak_findings, may_leak
from downslope.models.account.quality import Comparison, Quality
from downslope.models.account.telling import Account
from downslope.models.additive.model import AdditiveModel
from downslope.models.linear.model import LinearModel
from downslope.models.losses.quantile import weighted_quantiles
from downslope.models.model import Model
from downslope.report.charts.scene import Panel, Scene
from downslope.report.contents import MOST_LISTED, Table, first_of, settings_table
from downslope.report.model.additive import own_effects
from downslope.report.model.descent import descent_scene
from downslope.report.model.effect_charts import effect_panel
from downslope.report.model.effects import effects_of
from downslope.report.model.misfit import bins_panels, residual_panel
from downslope.report.model.pictures import fit_panel
from downslope.report.model.rows import Rows, mean_loss, read_rows, target_name
from downslope.report.page import render, write_page
from downslope.report.trajectory import Trajectory
from downslope.tables.parts import Part
from downslope.words import count, listing, option

# Kinds of findings: those that say a score is too good, those that bear on it, and those of a bad descent.
LEAKS = ("leak", "repeated_units", "target_in_columns")
DOUBTS = (*LEAKS, "date_order", "not_scored", "few_rows", "too_few_rows")
BAD_DESCENT = ("budget", "rate_too_big", "rate_too_small", "no_fall", "plateau", "stalled")


def write_report(model: Model, path: str | os.PathLike[str], whole: Part, are_fitted: bool) -> None:
    if whole.X is None and any(each is not None for each in (whole.y, whole.weight, whole.offset)):
        raise InputError("The report needs X too. Give both X and y, or neither.")
    rows = None if whole.X is None else read_rows(model, whole)
    with np.errstate(all="ignore"):
        account, given = Account.of(model), None
        if rows and model.run.stop != "diverged":
            are_fitted = are_fitted or _are_fitted(account, rows)
            account = _completed(account, rows, whole, are_fitted)
            given = None if are_fitted and account.quality else _scored(model, rows, are_fitted)
        page = _page(account, rows, given)
    write_page(path, page)


def _are_fitted(account: Account, rows: Rows) -> bool:
    """As far as their number can tell, and for a linear model their loss."""
    model = account.model
    if rows.total != account.rows or not isinstance(model, LinearModel):
        return rows.total == account.rows
    if rows.factors is not None or len(rows.block) < rows.total:
        return True
    params = model.run.point.params
    loss = mean_loss(model, rows.block, params) + model.penalty(params)
    return math.isclose(loss, model.run.loss, rel_tol=1e-3, abs_tol=1e-9 * model.run.history.loss[0])


def _completed(account: Account, rows: Rows, whole: Part, are_fitted: bool) -> Account:
    """With what the rows can add to a model that the command line did not make."""
    model, coefficients = account.model, account.coefficients
    account = replace(account, target=account.target or rows.name)
    if account.importances is None:
        return replace(account, model=replace(model, sample=rows.source))
    if are_fitted and not model.origin and coefficients and coefficients.errors_are_worthwhile():
        from downslope.models.linear.inference.joint import covariance  # These need Polars.
        from downslope.models.linear.inference.summary import on_rows, summarise

        arguments = coefficients.model, whole.X, whole.y, whole.weight, whole.offset
        with quietly():
            matrix = on_rows(covariance, *arguments) if coefficients.bands_need_covariance else None
            return replace(account.with_summary(on_rows(summarise, *arguments)), covariance=matrix)
    return account


def _scored(model: Model, rows: Rows, are_fitted: bool) -> Quality:
    """Beside guessing the mean of these rows. Those of the fit flatter it, by Akaike's (1973) count."""
    block, loss = rows.block, model.loss
    raw, offset = model.raw(block), 0.0 if block.offset is None or loss.has_classes else block.offset
    target, weight = block.target - offset * loss.link.adds, block.weights
    if loss.link.multiplies:
        target, weight = target / np.exp(offset), weight * np.exp(offset)
    best = loss.best_constant(loss.totals(target, weight))
    best = weighted_quantiles(target, weight, [loss.shape]) if loss.has_corner else best
    guessed = best[:, None] + np.zeros(len(block)) + offset
    noise = 1.0 if loss.has_classes else np.average(loss.pearson(raw, block.target), weights=block.weights)
    flattery = _freedom(model) * noise / rows.total if are_fitted and not loss.has_corner else 0.0
    some = f"a sample of {len(block):,} of " * (len(block) < rows.total)
    how = f"{some}the {count(rows.total, 'row')} {'of the fit' if are_fitted else 'given'}"
    comparison = Comparison.of(loss, raw, guessed, block.target, block.weight, block.offset, rows.factors)
    return comparison.quality(how, flattery)


def _freedom(model: Model) -> float:
    """The degrees of freedom that the columns took, if they are known; else 0."""
    if isinstance(model, LinearModel) and not model.options.get("alpha"):
        return max(1, model.loss.outputs - 1) * int(model.free[1:].sum())
    return sum(each.freedom for each in model.effects) if isinstance(model, AdditiveModel) else 0.0


def _page(account: Account, rows: Rows | None, given: Quality | None) -> str:
    """`given` has the scores on the rows, unless the model has held-out ones of the same."""
    model, run = account.model, account.model.run
    findings, qualities = list(run.findings), [each for each in (account.quality, given) if each]
    if rows and given and not model.origin and may_leak(scored := replace(account, quality=given)):
        findings += leak_findings(scored, rows.source)
    went_wrong = run.stop not in ("converged", "budget") or any(
        each.fault and each.kind in BAD_DESCENT for each in findings
    )
    options = model.options
    leads = went_wrong or options.get("learning_rate") is not None or options.get("method", "auto") != "auto"
    trajectory = Trajectory.of(run)
    fit = [fit_panel(model, trajectory, rows, moves=leads and model.kind != "additive")] if rows else []
    acts, misfits = (
        ([], []) if run.stop == "diverged" else _stills(account, rows, qualities, [] if leads else fit)
    )
    return render(
        "model.html",
        run=run,
        account=account,
        loss=model.loss,
        qualities=qualities,
        badge=_badge(account, qualities, findings),
        faults=[each for each in findings if each.fault],
        doubts=[each for each in findings if each.kind in DOUBTS and not each.fault],
        notes=[each for each in findings if each.kind not in DOUBTS and not each.fault],
        acts=Scene(acts, [], [], 0),
        misfits=Scene(misfits, [], [], 0),
        descent_leads=leads,
        scene=descent_scene(model, trajectory, rows, fit if leads else []),
        tables=[_columns(model), _settings(model)],
    )


def _stills(
    account: Account, rows: Rows | None, qualities: list[Quality], fit: list[Panel]
) -> tuple[list[Panel], list[Panel]]:
    """How the columns act, and where the model is wrong. A `fit` that shows the data belongs to the first."""
    model = account.model
    acts = [each for each in fit if each.name in ("fit", "boundary")]
    acts += [effect_panel(model, effect) for effect in (*own_effects(account), *effects_of(account, rows))]
    target = target_name(model, account.target, per_unit=True)
    misfits = bins_panels(model, qualities[-1], target) if qualities else []
    if rows and model.classes is None:
        if model.loss.link.multiplies and np.median(rows.block.target) == 0:  # Single rows show nothing.
            return acts, misfits
        fit = [*fit, residual_panel(model, rows)]
    note = "These rows were in the fit." * (qualities == [account.quality])
    return acts, misfits + [each.noting(note) for each in fit if each.name not in ("fit", "boundary")]


def _badge(account: Account, qualities: list[Quality], findings: list[Finding]) -> tuple[str, str]:
    """Its style and words. It is green only for a model that has proved itself on held-out rows."""
    standing = qualities[0].standing(account.model.loss) if qualities else None
    if any(each.kind in LEAKS for each in findings):
        return "bad", "⚠ check for a leak"
    if standing in ("no better", "unclear"):
        return "bad", f"⚠ {'not clearly better' if standing == 'unclear' else standing} than guessing"
    if any(each.fault for each in findings):
        return "bad", "⚠ see the warning"
    return ("good", "✓ beats guessing") if account.quality else ("plain", "■ no held-out score")


def _columns(model: Model) -> Table:
    encoding = model.encoding.source
    kinds = dict.fromkeys(encoding.dates, "date") | dict.fromkeys(encoding.ignored, "ignored")
    kinds |= {at: f"category, {count(len(levels), 'level')}" for at, levels in encoding.levels.items()}
    rows = [(name, kinds.get(at, "number")) for at, name in enumerate(encoding.names[:MOST_LISTED])]
    classes = "" if model.classes is None else f" The classes are {listing(model.classes, 12)}."
    return Table("Columns", rows, f"{first_of(len(encoding.names))}{classes}".strip())


def _settings(model: Model) -> Table:
    """An option is named as its user would type it, and any other setting in words."""
    table = settings_table(model.run)
    rows = [
        (option(name) if name in model.options else name.replace("_", " "), value)
        for name, value in table.rows
    ]
    return replace(table, rows=rows)
