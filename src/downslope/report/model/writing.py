"""Putting a model's page together."""

import math
import os
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from downslope.errors import InputError
from downslope.models.linear.model import LinearModel
from downslope.models.model import Model
from downslope.models.scores import scores
from downslope.report.contents import MOST_LISTED, Table, first_of, report_page, scene_of
from downslope.report.landscape.panels import landscape
from downslope.report.landscape.probe import LossProbe
from downslope.report.landscape.projection import onto_slice
from downslope.report.model import linear
from downslope.report.model.pictures import fit_panel, shuffled_effects
from downslope.report.model.rows import Rows, mean_loss, read_rows, rows_to_measure, target_name
from downslope.report.page import write_page
from downslope.report.trajectory import Trajectory
from downslope.tables.parts import Part
from downslope.words import count, listing, number

NO_ROWS = "A model holds no rows, so only its path is drawn. Give the report data to see the loss around it."


def write_report(
    model: Model, path: str | os.PathLike[str], X: Any, y: Any, sample_weight: Any, offset: Any
) -> None:
    if X is None and any(each is not None for each in (y, sample_weight, offset)):
        raise InputError("The report needs X too. Give both X and y, or neither.")
    rows = None if X is None else read_rows(model, Part(X, y, sample_weight, offset))
    with np.errstate(all="ignore"):
        page = _page(model, rows)
    write_page(path, page)


def _page(model: Model, rows: Rows | None) -> str:
    trajectory, target = Trajectory.of(model.run), rows.target if rows else target_name(model)
    if isinstance(model, LinearModel):
        trajectory = replace(trajectory, name=partial(linear.coefficient_name, model))
        free, tables = linear.free_positions(model), [linear.coefficients(model)]
        projection = linear.projection_of(model, trajectory, free) if len(free) else None
        effects = linear.effects(model, trajectory, target)
    else:
        free, tables = np.arange(trajectory.params.shape[1]), []
        projection = onto_slice(trajectory, free, np.asarray, np.asarray)
        effects = shuffled_effects(model, rows) if rows else []
    panels = [fit_panel(model, trajectory, rows)] if rows else []
    if projection is not None:
        panels += landscape(trajectory, projection, _probe(model, rows) if rows else None, NO_ROWS)
    panels += effects
    tables += [_columns(model), _held_out(model), *([_scores(model, rows)] if rows else [])]
    return report_page(model.run, _subject(model, target), scene_of(trajectory, free, panels), tables)


def _probe(model: Model, rows: Rows) -> LossProbe:
    block, run = rows_to_measure(model, rows), model.run
    added = model.penalty if isinstance(model, LinearModel) else lambda params: 0.0

    def loss(params: np.ndarray) -> float:
        return mean_loss(model, block, params) + added(params)

    here, notes = loss(run.point.params), [rows.note(block, "Measured on")]
    if added(run.point.params):
        notes.append("The loss includes the penalty.")
    if isinstance(model, LinearModel) and model.at_bounds().any():
        notes.append("A bound stops the ball short of the bottom.")
    if model.loss.has_scale:
        notes.append(f"{model.loss.name.capitalize()}'s scale is held at its final value.")
    if math.isfinite(here) and not math.isclose(
        here, run.loss, rel_tol=1e-3, abs_tol=1e-9 * run.history.loss[0]
    ):
        notes.append(
            f"On these rows the result's loss is {number(here)}; the run recorded {number(run.loss)}."
        )
    # A sample's bottom lies a little off the table's, so a picture must be wide enough to dwarf the gap.
    least_rise = 0.25 * min(run.history.loss) if len(block) < rows.total else 0.0
    return LossProbe(loss, is_own=False, least_rise=least_rise, note=" ".join(filter(None, notes)))


def _subject(model: Model, target: str) -> str:
    kind = "A linear model" if model.kind == "linear" else "A neural net"
    what = "" if target == "target" else f" of {target}"
    classes = "" if model.classes is None else f", for {len(model.classes):,} classes"
    return f"{kind}{what} from {count(len(model.encoding.names), 'column')}{classes}"


def _columns(model: Model) -> Table:
    encoding = model.encoding
    kinds = dict.fromkeys(encoding.dates, "date") | dict.fromkeys(encoding.ignored, "ignored")
    kinds |= {at: f"category, {count(len(levels), 'level')}" for at, levels in encoding.levels.items()}
    rows = [(name, kinds.get(at, "number")) for at, name in enumerate(encoding.names[:MOST_LISTED])]
    classes = "" if model.classes is None else f" The classes are {listing(model.classes, 12)}."
    return Table("Columns", rows, f"{first_of(len(encoding.names))}{classes}".strip())


def _scores(model: Model, rows: Rows) -> Table:
    block = rows.block
    found = scores(model.loss, model.raw(block), block.target, block.weight)
    where = rows.note(block, "On") or f"On the {count(len(block), 'row')} given."
    note = f"{where} If they were in the fit, expect worse on new rows."
    return Table("Scores", [(name, number(value)) for name, value in found.items() if value == value], note)


def _held_out(model: Model) -> Table:
    """The scores that the command line stored with the model, if it made the fit."""
    stored = model.origin.get("held_out") or {"scores": {}, "how": ""}
    rows = [(name, number(value)) for name, value in stored["scores"].items() if value is not None]
    return Table("Held-out scores", rows, f"On {stored['how']}.")
