"""Non-smooth minimisation: BFGS (Lewis and Overton, 2013), in turns with Nelder and Mead's simplex (1965).

The end is tested by gradient sampling.
"""

import math
from collections.abc import Generator

import numpy as np

from downslope.descent.blackbox.hessians import Stencil, slope_by_losses
from downslope.descent.blackbox.nudging import Evaluator
from downslope.descent.blackbox.objective import BlackBox
from downslope.descent.blackbox.state import Solver, State
from downslope.descent.bounds import clip, open_slope
from downslope.descent.line_search import search_line
from downslope.descent.point import Point, Vector
from downslope.descent.quasi_newton import bfgs_update

SIMPLEX_MOST = 12  # A simplex needs no slope at all, but loses its way with more parameters than this.
PROOF_MOST = 100  # Proving that a corner is a bottom takes about n⁴ operations.
REACHES = (0.5, 1e-2, 1e-4) * 3  # The simplex's size in each round, as a share of each parameter's.
NEARBY = 1e-6  # Of a parameter's size: how close the slopes must be that prove a corner to be a bottom.


def nonsmooth(state: State, sizes: Vector, first_loss: float) -> Solver:
    """Alternate the two until neither gains. The verdict is "corner" for a minimum, and else "stalled"."""
    box, evaluate = state.box, Evaluator(state.box)
    here = evaluate(state.point.params)
    for reach in REACHES:
        before = here.loss
        if np.isfinite(here.slope).all():
            here = yield from _bfgs(evaluate, here, sizes)
        if len(sizes) <= SIMPLEX_MOST:
            there = evaluate(_nelder_mead(box, here, reach * sizes))
            if there.loss < here.loss:
                here = there
                yield State(box, here)
        if before - here.loss <= 1e-13 * (first_loss - here.loss) + box.resolution(here.loss):
            break
    can_prove = len(sizes) <= PROOF_MOST and box.noise <= 1e-13 * max(abs(here.loss), first_loss - here.loss)
    is_minimum = can_prove and _is_stationary(box, evaluate, here, sizes)
    return State(evaluate.box, here, "corner" if is_minimum else "stalled")


def _bfgs(evaluate: Evaluator, here: Point, sizes: Vector) -> Generator[State, None, Point]:
    """BFGS takes a corner for a very large curvature, and so follows it."""
    box, inverse, idle = evaluate.box, None, 0

    def if_lower(params: Vector) -> Point:
        """Most trials near a corner are too long, and need no slope."""
        loss = box.loss(params)
        return evaluate(params) if loss < here.loss else Point(params, loss, np.full(len(params), np.nan))

    for _ in range(200 + 60 * len(sizes)):
        slope = open_slope(here, box.bounds) * sizes
        if inverse is None:
            inverse = np.eye(len(sizes)) * 0.1 / (float(np.linalg.norm(slope)) or 1.0)
        direction = -(inverse @ slope) * sizes * (slope != 0 if box.bounds else 1)
        if not here.slope @ direction < 0:
            break
        there = search_line(if_lower, here, direction, bounds=box.bounds, is_smooth=False)
        if there is None:
            break
        step, change = (there.params - here.params) / sizes, (there.slope - here.slope) * sizes
        bfgs_update(inverse, step, change * (step != 0), least=0.0, inverse=True)
        idle = idle + 1 if here.loss - there.loss <= 10 * box.resolution(here.loss) else 0
        here = there
        yield State(box, here)
        if idle > 5 or np.abs(step).max() < 1e-15:
            break
    return here


def _is_stationary(box: BlackBox, evaluate: Evaluator, here: Point, sizes: Vector) -> bool:
    """Whether zero is in the convex hull of the slopes close by: no way leads down (Goldstein, 1977)."""
    from scipy.optimize import nnls

    # Adaptive nudges are sized for a parabola, and on a corner they shrink into the round-off.
    nudges = Stencil.along_parameters(0.02 * NEARBY * sizes)

    def slope_toward(direction: Vector) -> Vector:
        place = clip(here.params + NEARBY * sizes * direction / np.abs(direction).max(), box.bounds)
        there = evaluate(place) if box.exact else Point(place, 0.0, slope_by_losses(box, place, nudges))
        slope = open_slope(Point(here.params, here.loss, there.slope), box.bounds)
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


def _nelder_mead(box: BlackBox, here: Point, sizes: Vector) -> Vector:
    """Where the search ends, from a simplex with these edges."""
    from scipy.optimize import minimize

    def loss(move: Vector) -> float:
        value = box.loss(clip(here.params + move * sizes, box.bounds))
        return math.inf if math.isnan(value) else value

    count = len(sizes)
    simplex = np.vstack([np.zeros(count), np.eye(count) * np.where(here.slope > 0, -1.0, 1.0)])
    options = {"initial_simplex": simplex, "xatol": 1e-10, "fatol": math.inf, "adaptive": count > 2}
    found = minimize(loss, simplex[0], method="Nelder-Mead", options={**options, "maxfev": 400 * count})
    return clip(here.params + found.x * sizes, box.bounds)
