"""What only a linear model has: a path that can be drawn in natural units."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from downslope.models.linear.model import LinearModel
from downslope.report.landscape.projection import Projection, onto_axes, onto_slice
from downslope.report.trajectory import Trajectory

OFF_CENTRE = 3  # Spreads between a column's mean and zero, past which its valley is too narrow to draw.


def free_positions(model: LinearModel) -> np.ndarray:
    """With the intercept last, as in `w * x + b`."""
    return np.roll(np.flatnonzero(np.tile(model.free, len(model.table))), -int(model.free[0]))


def coefficient_name(model: LinearModel, position: int) -> str:
    """Not just the column's name, which the picture of the data has on an axis too."""
    name = model.layout.name(position)
    return f"coefficient of {name}" if position % len(model.free) else name


def projection_of(model: LinearModel, trajectory: Trajectory, free: np.ndarray) -> Projection:
    """Two coefficients are drawn as they are, unless a column far from zero must be centred."""
    centre = np.append(0, model.mean[1:] * model.free[1:] * model.free[0])
    if len(free) > 2:
        return onto_slice(trajectory, free, *_standard_units(model, centre))
    projection = onto_axes(trajectory, free)
    if len(free) < 2 or not (np.abs(centre) > OFF_CENTRE * model.scale).any():
        return projection
    shear = np.array([[1, centre[free[0]]], [0, 1]])
    names = [projection.names[0], f"intercept at the mean {model.layout.name(free[0])}"]
    return replace(
        projection,
        names=names,
        path=projection.path @ shear,
        directions=np.linalg.inv(shear) @ projection.directions,
    )


def _standard_units(model: LinearModel, centre: np.ndarray) -> tuple[Callable[..., np.ndarray], ...]:
    """To the coefficients of centred, unit-spread columns, and back."""
    scale = np.where(model.scale > 0, model.scale, 1.0)

    def standardise(rows: np.ndarray) -> np.ndarray:
        tables = rows.reshape(len(rows), *model.table.shape)
        standard = tables * scale
        standard[..., 0] += tables @ centre
        return standard.reshape(rows.shape)

    def restore(rows: np.ndarray) -> np.ndarray:
        tables = rows.reshape(len(rows), *model.table.shape) / scale
        tables[..., 0] -= tables @ centre
        return tables.reshape(rows.shape)

    return standardise, restore
