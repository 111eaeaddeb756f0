"""The picture that suits a model's columns and target."""

from typing import Any

import numpy as np

from downslope.models.model import likeliest
from downslope.report.charts import predictions
from downslope.report.charts.marks import STYLES, Span, Style
from downslope.report.charts.scene import Panel
from downslope.report.landscape.panels import style_of
from downslope.report.model.rows import Rows, rows_to_measure
from downslope.report.trajectory import Trajectory
from downslope.tables.block import Block
from downslope.tables.sparse import SparseRows

MOST_DOTS = 600
MILLISECONDS_A_DAY = 86_400_000


def fit_panel(model: Any, trajectory: Trajectory, rows: Rows, moves: bool) -> Panel:
    """Unless it `moves` with the descent, it has one frame: the result."""
    note = "This is the final model." * (moves and not trajectory.has_path)
    states = [model.at(params) for params in trajectory.params] if moves else [model]
    result, style = trajectory.result if moves else 0, style_of(trajectory)
    block, features = rows.at_most(MOST_DOTS), rows.block.numbers.shape[1]
    classes = [] if model.classes is None else list(map(str, model.classes))
    is_drawable = (
        not block.slots and rows.block is rows.source and block.offset is None and len(classes) <= len(STYLES)
    )
    if is_drawable and (features == 1 or (features == 2 and classes)):
        panel = _over_features(states, style, block, classes, rows.target)
    elif classes:
        block = rows.at_most(max(2000, len(rows_to_measure(model, rows)))) if moves else rows.block
        guesses = np.array([likeliest(each.raw(block)) for each in states])
        panel = predictions.confusion_panel(block.target.astype(np.intp), guesses, classes)
    else:
        predicted = np.array([model.loss.mean(each.raw(block)) for each in states])
        panel = predictions.actual_panel(block.target, predicted, result, rows.target, style)
    return panel.noting(rows.note(block, "It shows"), note)


def _over_features(states: list[Any], style: Style, block: Block, classes: list[str], target: str) -> Panel:
    model = states[0]
    cells, encoding = _dense(block), model.encoding
    names = [encoding.number_name(column) for column in range(cells.shape[1])]
    points = 120 if len(names) == 1 else 44 if len(classes) <= 3 else 30
    grids = [Span.around(column, 0.05).grid(points) for column in cells.T]
    places = np.column_stack([each.ravel() for each in np.meshgrid(*grids)])
    everywhere = Block(places, np.empty((len(places), 0), np.int32), 0)
    raws = np.array([each.raw(everywhere) for each in states])
    are_dates = [position in encoding.dates for position in encoding.number_positions]
    units = np.where(are_dates, MILLISECONDS_A_DAY, 1)
    cells, grids = cells * units, [grid * unit for grid, unit in zip(grids, units, strict=True)]
    if len(names) == 2:
        logits = raws if len(classes) > 2 else np.concatenate([np.zeros_like(raws), raws], axis=1)
        logits = logits.reshape(len(raws), len(classes), points, points)
        panel = predictions.boundary_panel(cells, block.target, grids, logits, names, classes)
    elif classes:
        chances = np.array([model.loss.mean(raw) for raw in raws])
        panel = predictions.chance_panel(cells[:, 0], block.target, grids[0], chances, names[0], classes)
    else:
        curves = np.array([model.loss.mean(raw) for raw in raws])
        panel = predictions.curve_panel(
            cells[:, 0], block.target, grids[0], curves, [names[0], target], style
        )
    for axis, is_date in zip(("xaxis", "yaxis"), are_dates, strict=False):
        panel.layout[axis]["type"] = "date" if is_date else "linear"
    return panel.noting("Rows with a missing cell are not drawn.") if np.isnan(cells).any() else panel


def _dense(block: Block) -> np.ndarray:
    return np.asarray(
        block.numbers.to_dense() if isinstance(block.numbers, SparseRows) else block.numbers, float
    )
