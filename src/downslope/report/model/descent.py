"""The descent of a model as a scene: the loss around its path, on a sample of the rows."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from downslope.models.linear.model import LinearModel
from downslope.models.model import Model
from downslope.report.charts.scene import Panel, Scene
from downslope.report.contents import scene_of
from downslope.report.landscape.panels import landscape
from downslope.report.landscape.probe import LossProbe
from downslope.report.landscape.projection import onto_slice
from downslope.report.model import linear
from downslope.report.model.rows import Rows, mean_loss, rows_to_measure
from downslope.report.trajectory import Trajectory
from downslope.words import number

NO_ROWS = "A model holds no rows, so only its path is drawn. Give the report data to see the loss around it."


def descent_scene(model: Model, trajectory: Trajectory, rows: Rows | None, panels: list[Panel]) -> Scene:
    """`panels` come first."""
    if isinstance(model, LinearModel):
        trajectory = replace(trajectory, name=partial(linear.coefficient_name, model))
        free = linear.free_positions(model)
        projection = linear.projection_of(model, trajectory, free) if len(free) else None
    elif model.kind == "additive":  # Its run follows the sizes of its terms, which are no place to map.
        free, projection = np.arange(0), None
    else:
        free = np.arange(trajectory.params.shape[1])
        projection = onto_slice(trajectory, free, np.asarray, np.asarray)
    if projection is not None:
        missing = "A model holds no rows, so only its path is drawn." if model.origin else NO_ROWS
        panels = [*panels, *landscape(trajectory, projection, _probe(model, rows) if rows else None, missing)]
    return scene_of(trajectory, free, panels)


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
