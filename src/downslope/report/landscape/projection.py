"""Projecting a path onto one or two directions, and choosing the range to draw along each."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from downslope.descent.bounds import Bounds, clip
from downslope.descent.point import Vector
from downslope.report.charts.marks import Span
from downslope.report.landscape.probe import LossProbe
from downslope.report.trajectory import Trajectory

Transform = Callable[[np.ndarray], np.ndarray]
MARGIN = 1.2
LEAST_RISE = 0.1  # Of the loss's whole fall. An axis along which it changes less is widened.


@dataclass(frozen=True, eq=False)
class Projection:
    """A line or a plane in parameter space: coordinates stand for `origin + coordinates @ directions`.

    `path` (frames, 1 or 2) has the projected trajectory, and `low` and `high` bound each coordinate.
    `is_slice` says that the directions mix all the parameters. A slice through a point on a bound may leave
    the `bounds` at once on both sides, so it is folded onto them, as the descent's own steps are.
    """

    names: list[str]
    origin: Vector
    directions: np.ndarray
    path: np.ndarray
    low: np.ndarray
    high: np.ndarray
    is_slice: bool = False
    bounds: Bounds | None = None

    def place(self, coordinates: np.ndarray) -> Vector:
        return clip(self.origin + coordinates @ self.directions, self.bounds)


def onto_axes(trajectory: Trajectory, positions: np.ndarray) -> Projection:
    """The projection onto one or two parameters, with the others fixed at their start."""
    origin, directions = trajectory.params[0].copy(), np.zeros((len(positions), trajectory.params.shape[1]))
    origin[positions], directions[np.arange(len(positions)), positions] = 0, 1
    limits, endless = trajectory.run.bounds, np.full(len(positions), np.inf)
    low, high = (limits.low[positions], limits.high[positions]) if limits else (-endless, endless)
    return Projection(
        [trajectory.name(at) for at in positions],
        origin,
        directions,
        trajectory.params[:, positions],
        low,
        high,
    )


def onto_slice(
    trajectory: Trajectory,
    free: np.ndarray,
    standardise: Transform | None = None,
    restore: Transform | None = None,
) -> Projection:
    """The plane through the start, the lowest point, and the point furthest from the line between them.

    `standardise` puts moves (rows, size) into units in which lengths compare, and `restore` undoes that. By
    default a parameter's unit is how far it travelled. Where the path gives no direction, a random one stands
    in.
    """
    moves, lowest = trajectory.params - trajectory.params[0], int(np.argmin(trajectory.ranks))
    goal = lowest or min(1, len(moves) - 1)
    if standardise is None or restore is None:
        travel = np.abs(moves[: goal + 1]).max(axis=0)
        unit = np.where(
            travel > 0, travel, np.where(trajectory.params[0] != 0, np.abs(trajectory.params[0]), 1.0)
        )
        standardise, restore = (lambda rows: rows / unit), (lambda rows: rows * unit)
    moves, spare = standardise(moves), np.zeros((2, moves.shape[1]))
    spare[:, free] = np.random.default_rng(0).normal(size=(2, len(free)))
    has_moved = 0 < moves[goal] @ moves[goal] < math.inf
    ahead = moves[goal] if has_moved else spare[0]
    progress = moves @ ahead / (ahead @ ahead)
    residuals = moves - progress[:, None] * ahead
    sizes = np.nan_to_num(np.linalg.norm(residuals, axis=1), posinf=0) * in_view(
        progress[:, None], trajectory.ranks
    )
    if sizes.max() > 1e-5 * np.linalg.norm(ahead):
        aside = residuals[np.argmax(sizes)]
    else:
        aside = spare[1] - (spare[1] @ ahead) / (ahead @ ahead) * ahead
    aside = aside * np.linalg.norm(ahead) / np.linalg.norm(aside)
    end = ("result" if trajectory.run.constraints else "lowest point") if lowest else "first step"
    names = [f"from the start (0) to the {end} (1)", "sideways"]
    names = names if has_moved else ["one random direction", "another random direction"]
    path, endless = np.column_stack([progress, residuals @ aside / (aside @ aside)]), np.full(2, np.inf)
    path[np.abs(path) < 1e-9] = 0
    directions, bounds = restore(np.array([ahead, aside])), trajectory.run.bounds
    return Projection(names, trajectory.params[0], directions, path, -endless, endless, True, bounds)


def in_view(path: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """Which frames a picture must show: the way down, or the first few steps of a divergence."""
    core = path[: max(2, int(np.argmin(losses)) + 1)]
    low, high = core.min(axis=0), core.max(axis=0)
    is_near = (np.abs(path - (low + high) / 2) <= 1.5 * (high - low)) | (low == high)
    seen = (is_near & (np.abs(path) < 1e150)).all(axis=1)
    seen[0] = True
    return seen


def spans(
    projection: Projection, losses: np.ndarray, probe: LossProbe | None, marks: np.ndarray | None = None
) -> list[Span]:
    """For each coordinate, a range that holds the path and the `marks`, and the far side of the minimum."""
    seen, lowest = in_view(projection.path, losses), int(np.argmin(losses))
    path = projection.path[seen]
    if probe is None:
        return [Span.around(each, 0.15) for each in path.T]
    centre = projection.path[lowest if seen[lowest] else 0]
    if not lowest and len(path) > 2:  # It leaps from side to side, so the bottom is in between.
        centre = (path.min(axis=0) + path.max(axis=0)) / 2
    if marks is not None and len(marks):
        path = np.vstack([path, marks])
        centre = marks[0] if len(marks) == 1 else (path.min(axis=0) + path.max(axis=0)) / 2
    margin = MARGIN**2 if marks is not None and len(marks) > 1 else MARGIN
    rise = max(probe.least_rise, LEAST_RISE * np.ptp(losses[seen])) or abs(losses[0]) / 2 or 1.0
    found = []
    for axis, unit in enumerate(np.eye(len(centre))):

        def loss(offset: float, unit: np.ndarray = unit) -> float:
            return probe.loss(projection.place(centre + offset * unit))

        radius = margin * float(np.abs(path[:, axis] - centre[axis]).max())
        radius = _radius_for_rise(loss, radius, rise, abs(centre[axis]))
        low, high = (
            max(centre[axis] - radius, projection.low[axis]),
            min(centre[axis] + radius, projection.high[axis]),
        )
        found.append(Span(float(low), float(high)))
    return found


def _radius_for_rise(loss: Callable[[float], float], least: float, rise: float, size: float) -> float:
    """The distance, of at least `least`, at which the loss has changed by about `rise`."""
    here, least = loss(0.0), max(least, 1e-9 * size)
    radius = least or 1e-12
    for _ in range(8 if least > 1e-6 * size else 22):
        changes = [abs(loss(side * radius) - here) for side in (-1, 1)]
        change = max((each for each in changes if each == each), default=math.inf)
        if change >= rise:
            return max(least, radius * max(1 / 8, math.sqrt(rise / change)))
        radius *= 8
    return least if least > 1e-6 * size else size or 1.0
