"""Non-smooth minimisation: BFGS (Lewis and Overton, 2013), in turns with Nelder and Mead's simplex (1965).

BFGS follows a corner quickly, but may stop short. So the bundle method finishes, and has the last word.
"""

import math
from collections.abc import Generator
from dataclasses import replace

import numpy as np

from downslope.descent.blackbox.bundle import Scales, bundle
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


def nonsmooth(state: State, sizes: Vector, first_loss: float) -> Solver:
    """Alternate the two until neither gains. The verdict is "corner" for a minimum, and else "stalled"."""
    box, evaluate = state.box, Evaluator(state.box)
    here = evaluate(state.point.params)
    can_prove = len(sizes) <= PROOF_MOST and box.noise <= 1e-10 * max(abs(here.loss), first_loss - here.loss)
    for reach in REACHES:
        before = here.loss
        if np.isfinite(here.slope).all():
            here = yield from _bfgs(
                evaluate, here, np.minimum(100 * Scales.at(box, here, sizes).units, sizes)
            )
        end = (yield from bundle(box, here, sizes)) if can_prove else State(box, here, "stalled")
        here = end.point
        if len(sizes) <= SIMPLEX_MOST:
            there = evaluate(_nelder_mead(box, here, reach * sizes))
            if there.loss < here.loss:
                here = there
                yield State(box, here)
        if end.point.loss - here.loss > end.margin:
            end = replace(end, verdict="stalled")
        if end.verdict == "corner" or before - here.loss <= 1e-13 * abs(here.loss) + box.resolution(
            here.loss
        ):
            break
    return replace(end, box=evaluate.box, point=here)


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
