"""The loss near one point, as a bowl: how sharp it is, and how far off its bottom lies.

Everything here is measured from changes of the slope, so it serves any objective.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from downslope.descent.bounds import Bounds, Mask, movable
from downslope.descent.point import Objective, Point, Vector, inner

# Up to this many parameters the whole curvature matrix is measured, for one slope each.
FEW = 120
PROBE = 1e-5  # A probe's share of a parameter's size: shorter is more local, longer is less noisy.
SHARPNESS_PROBES = 20
SOLVER_PROBES = 150

Bend = Callable[[Vector], Vector]  # The curvature matrix times a direction.


@dataclass(frozen=True)
class Bowl:
    """`step` leads to the bottom, and the loss would fall by `remaining`. Both are infinite if it has none.

    `sharpest` is the largest curvature in any direction. `diagonal` is the curvature along each parameter
    (0 for those that cannot move), or None when there are too many to measure.
    """

    sharpest: float
    step: Vector
    remaining: float
    diagonal: Vector | None = None

    @property
    def max_learning_rate(self) -> float | None:
        return 2 / self.sharpest if 0 < self.sharpest < math.inf else None

    def is_bottom(self, here: Point, start: Point, slack: float = 1.0) -> bool:
        """Whether what is left is lost in round-off, or is tiny beside both the fall and the parameters."""
        if self.remaining <= 1e-14 * slack**2 * abs(here.loss):
            return True
        if not self.remaining <= 1e-12 * slack**2 * (start.loss - here.loss):
            return False
        sizes = np.maximum(np.abs(here.params), 1e-2 * np.abs(start.params))
        weights = np.ones(len(sizes)) if self.diagonal is None else np.sqrt(np.abs(self.diagonal))
        # A parameter whose answer is 0 has no size of its own, and borrows one from the others.
        allowed = 1e-7 * sizes * weights + 1e-10 * np.max(sizes * weights)
        return bool(np.all(np.abs(self.step) * weights <= slack * allowed))


def measure_bowl(
    objective: Objective,
    here: Point,
    start: Point,
    bounds: Bounds | None,
    probe: Objective | None = None,
    moving: Mask | None = None,
) -> Bowl:
    """The bowl at `here`, of the `moving` positions: by default, those that the limits let go downhill.

    `probe` is a cheaper stand-in for the objective, used for the curvature alone.
    """
    moving = movable(here, bounds) if moving is None else moving
    slope = np.where(moving, here.slope, 0.0)
    if not moving.any():
        return Bowl(0.0, slope, 0.0, slope)
    base = probe(here.params) if probe else here
    sizes = np.maximum(np.abs(here.params), np.abs(start.params))
    sizes[sizes == 0] = 1.0
    if moving.sum() > FEW:
        bend = bend_at(
            lambda params: (probe or objective)(params).slope, here.params, base.slope, moving, bounds
        )
        step = solve(bend, slope)
        remaining = math.inf if step is None else -float(step @ slope) / 2
        return Bowl(
            extreme_curvatures(bend, moving)[1],
            np.full(len(slope), np.inf) if step is None else step,
            remaining,
        )
    columns = [
        _column(probe or objective, base, at, PROBE * sizes[at], bounds)
        for at in np.flatnonzero(moving).tolist()
    ]
    return _from_matrix(np.array(columns)[:, moving], slope, moving)


def _column(objective: Objective, here: Point, at: int, nudge: float, bounds: Bounds | None) -> Vector:
    """How every slope changes with one parameter, from a nudge neither lost in round-off nor too coarse."""
    column, grown = np.zeros(len(here.params)), False
    low, high = (-math.inf, math.inf) if bounds is None else (bounds.low[at], bounds.high[at])
    for _ in range(8):
        params = here.params.copy()
        above, below = high - params[at], params[at] - low
        params[at] += min(nudge, above) if above >= min(nudge, below) else -min(nudge, below)
        moved = params[at] - here.params[at]
        there = objective(params)
        if not (math.isfinite(there.loss) and np.isfinite(there.slope).all()):
            if grown:
                break
            nudge /= 100
            continue
        column = (there.slope - here.slope) / moved
        rise = abs(column[at]) * moved**2
        if rise <= 1e-13 * abs(here.loss):
            nudge, grown = nudge * 100, True
        elif rise > 1e-4 * abs(here.loss) and not grown and nudge > 1e-9 * abs(params[at]) > 0:
            nudge /= 100
        else:
            break
    return column


def _from_matrix(matrix: Vector, slope: Vector, moving: Mask) -> Bowl:
    matrix = (matrix + matrix.T) / 2
    step, diagonal = np.zeros(len(slope)), np.zeros(len(slope))
    diagonal[moving] = matrix.diagonal()
    if not np.isfinite(matrix).all() or not matrix.any():
        return Bowl(0.0, step + np.inf, math.inf, diagonal)
    top = float(np.linalg.eigvalsh(matrix)[-1])
    curvatures, axes, units = scaled_axes(matrix)
    if curvatures[0] < -1e-3:
        return Bowl(top, step + np.inf, math.inf, diagonal)
    step[moving] = -axes @ (slope[moving] / units @ axes / np.maximum(np.abs(curvatures), 1e-10)) / units
    return Bowl(top, step, -float(step @ slope) / 2, diagonal)


def scaled_axes(matrix: Vector) -> tuple[Vector, Vector, Vector]:
    """A bowl's curvatures (gentlest first) and axes, in units that give each parameter a curvature of 1."""
    units = np.sqrt(np.abs(matrix.diagonal()))
    units[units == 0] = units.max(initial=0.0) or 1.0
    curvatures, axes = np.linalg.eigh(matrix / units / units[:, None])
    return curvatures, axes, units


def bend_at(
    slope_at: Callable[[Vector], Vector],
    params: Vector,
    slope: Vector,
    moving: Mask,
    bounds: Bounds | None,
    units: Vector | float = 1.0,
    reach: float | None = None,
) -> Bend:
    """The curvature at `params` times any direction, for one slope a call. Probes are `reach` units long."""
    reach = reach or PROBE * (float(np.abs(params / units).max()) or 1.0)

    def bend(direction: Vector) -> Vector:
        length = reach / (float(np.abs(direction).max()) or 1.0)
        there = params + length * units * direction
        if bounds is None:
            return (slope_at(there) - slope) * (units / length)
        # The part of the probe that would cross a bound is taken backwards.
        crossing = (there < bounds.low) | (there > bounds.high)
        change = slope_at(np.where(crossing, params, there)) - slope
        if crossing.any():
            back = np.clip(np.where(crossing, 2 * params - there, params), bounds.low, bounds.high)
            change -= slope_at(back) - slope
        return change * moving * (units / length)

    return bend


def extreme_curvatures(bend: Bend, moving: Mask, probes: int = SHARPNESS_PROBES) -> tuple[float, float]:
    """The least and the largest curvature in any direction (Lanczos's method); 0 if it fails."""
    direction = np.random.default_rng(0).standard_normal(len(moving)) * moving
    direction /= math.sqrt(inner(direction, direction))
    before, along, across = np.zeros(len(moving)), [], [0.0]
    for _ in range(min(probes, int(moving.sum()))):
        bent = bend(direction)
        along.append(inner(bent, direction))
        bent -= along[-1] * direction + across[-1] * before
        across.append(math.sqrt(inner(bent, bent)))
        if not across[-1] > 1e-6 * abs(along[0]):
            break
        before, direction = direction, bent / across[-1]
    matrix = np.diag(along) + np.diag(across[1:-1], -1)
    found = np.linalg.eigvalsh(matrix) if np.isfinite(matrix).all() else np.zeros(1)
    return float(found[0]), float(found[-1])


def solve(bend: Bend, slope: Vector) -> Vector | None:
    """The step to the bowl's bottom (conjugate gradients), or None if it was not found."""
    step, rest = np.zeros(len(slope)), -slope
    direction, size = rest.copy(), float(rest @ rest)
    goal = 1e-6 * size
    for _ in range(SOLVER_PROBES):
        if size <= goal:
            return step
        bent = bend(direction)
        curvature = float(direction @ bent)
        if not curvature > 0:
            return None
        step += size / curvature * direction
        rest -= size / curvature * bent
        size, old = float(rest @ rest), size
        direction = rest + size / old * direction
    return step if size <= 1e3 * goal else None
