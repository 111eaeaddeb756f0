"""Descent where the loss has corners or steps, so that no bowl describes it."""

import math
from collections.abc import Generator

import numpy as np

from downslope.descent.blackbox.hessians import Frame, slope_by_losses
from downslope.descent.blackbox.objective import Terrain
from downslope.descent.bounds import clip, open_slope
from downslope.descent.point import Objective, Point, Vector

SIMPLEX_MOST = 12  # A simplex needs no slope at all, but loses its way with more parameters than this.
PROOF_MOST = 100  # Proving that a corner is a bottom takes about n⁴ operations.
REACHES = (0.5, 1e-2, 1e-4) * 3  # The simplex's size in each round, as a share of each parameter's.
NEARBY = 1e-6  # Of a parameter's size: how close the slopes must be that prove a corner to be a bottom.


def descend_rough(
    terrain: Terrain, objective: Objective, here: Point, sizes: Vector, first_loss: float
) -> Generator[Point, None, tuple[Point, bool]]:
    """Alternate two searches until neither gains. Returns the end, and whether it is a bottom."""
    here = objective(here.params)
    for reach in REACHES:
        before = here.loss
        if np.isfinite(here.slope).all():
            here = yield from _across_corners(terrain, objective, here, sizes)
        if len(sizes) <= SIMPLEX_MOST:
            there = objective(_simplex(terrain, here, reach * sizes))
            if there.loss < here.loss:
                here = there
                yield here
        if before - here.loss <= 1e-13 * (first_loss - here.loss) + terrain.doubt(here.loss):
            break
    can_prove = len(sizes) <= PROOF_MOST and terrain.noise <= 1e-13 * max(
        abs(here.loss), first_loss - here.loss
    )
    return here, can_prove and _is_surrounded(terrain, objective, here, sizes)


def _across_corners(
    terrain: Terrain, objective: Objective, here: Point, sizes: Vector
) -> Generator[Point, None, Point]:
    """BFGS, which treats a corner as a very sharp bend and so follows it (Lewis and Overton, 2013)."""
    bounds, inverse, idle = terrain.bounds, None, 0
    for _ in range(200 + 60 * len(sizes)):
        slope = open_slope(here, bounds) * sizes
        if inverse is None:
            inverse = np.eye(len(sizes)) * 0.1 / (float(np.linalg.norm(slope)) or 1.0)
        there = _past_corner(
            terrain, objective, here, -(inverse @ slope) * sizes * (slope != 0 if bounds else 1)
        )
        if there is None:
            break
        step, change = (there.params - here.params) / sizes, (there.slope - here.slope) * sizes
        change *= step != 0
        bend = float(step @ change)
        if bend > 0:
            mapped = inverse @ change / bend
            inverse += np.outer(step, (1 + change @ mapped) / bend * step - mapped) - np.outer(mapped, step)
        idle = idle + 1 if here.loss - there.loss <= 10 * terrain.doubt(here.loss) else 0
        here = there
        yield here
        if idle > 5 or np.abs(step).max() < 1e-15:
            break
    return here


def _past_corner(terrain: Terrain, objective: Objective, here: Point, direction: Vector) -> Point | None:
    """A lower point where the slope has eased or turned (the weak Wolfe conditions), found by halving."""
    tilt = float(here.slope @ direction)
    short, length, long, best = 0.0, 1.0, math.inf, None
    for _ in range(50 if tilt < 0 else 0):
        place = clip(here.params + length * direction, terrain.bounds)
        there = objective(place) if terrain.loss(place) < here.loss + 1e-6 * length * tilt else None
        if there is None or not np.isfinite(there.slope).all():
            long = length
        elif open_slope(there, terrain.bounds) @ direction < 0.5 * tilt:
            short, best = length, there
        else:
            return there
        length = 2 * length if long == math.inf else (short + long) / 2
    return best


def _is_surrounded(terrain: Terrain, objective: Objective, here: Point, sizes: Vector) -> bool:
    """Whether the slopes close by cancel, so that every way leads up (Goldstein, 1977)."""
    from scipy.optimize import nnls

    # The nudger sizes its nudges for a parabola, and on a corner shrinks them into the round-off.
    nudges = Frame.along_parameters(0.02 * NEARBY * sizes)

    def slope_toward(direction: Vector) -> Vector:
        place = clip(here.params + NEARBY * sizes * direction / np.abs(direction).max(), terrain.bounds)
        there = (
            objective(place) if terrain.exact else Point(place, 0.0, slope_by_losses(terrain, place, nudges))
        )
        if not math.isfinite(there.slope.sum()) and not terrain.exact:
            there = objective(place)  # By an edge of the loss, it nudges to one side.
        slope = open_slope(Point(here.params, here.loss, there.slope), terrain.bounds)
        return slope if math.isfinite(there.loss) else slope * np.nan

    axes, random = np.eye(len(sizes)), np.random.default_rng(0)
    slopes = [slope_toward(axis + 0.1 * random.standard_normal(len(sizes))) for axis in (*axes, *-axes)]
    scales = np.abs(slopes).max(axis=0)
    if not np.isfinite(scales).all() or not scales.any():
        return False
    scales[scales == 0] = 1.0
    for _ in range(20 + 10 * len(sizes)):
        columns = np.transpose(slopes / scales)
        if not np.isfinite(columns).all():
            break
        shares = nnls(
            np.vstack([columns, np.ones(len(slopes))]), np.append(np.zeros(len(sizes)), 1.0), maxiter=10_000
        )[0]
        rest = columns @ shares / shares.sum()
        if np.abs(rest).max() < 1e-5:
            return True
        slopes += [slope_toward(-rest), slope_toward(-rest / scales / sizes)]
        if min(slope / scales @ rest for slope in slopes[-2:]) > 0.9 * rest @ rest:
            break
    return False


def _simplex(terrain: Terrain, here: Point, sizes: Vector) -> Vector:
    """Where Nelder and Mead's search ends."""
    from scipy.optimize import minimize

    def loss(move: Vector) -> float:
        value = terrain.loss(clip(here.params + move * sizes, terrain.bounds))
        return math.inf if math.isnan(value) else value

    count = len(sizes)
    corners = np.vstack([np.zeros(count), np.eye(count) * np.where(here.slope > 0, -1.0, 1.0)])
    options = {"initial_simplex": corners, "xatol": 1e-10, "fatol": math.inf, "adaptive": count > 2}
    found = minimize(loss, corners[0], method="Nelder-Mead", options={**options, "maxfev": 400 * count})
    return clip(here.params + found.x * sizes, terrain.bounds)
