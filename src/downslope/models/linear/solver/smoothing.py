"""Newton's method on a loss with a corner, which is rounded off less and less (a homotopy).

Each stage finds the bottom at one width of the rounding. Once only the rows that are fitted exactly lie
within that width, the bottom moves in a straight line. So two stages foretell the next one, and the last two
the exact bottom. The rows' slopes at a stage's bottom are feasible in the dual of the linear programme, so
the duality gap bounds what is left. Nothing is kept for each row, so this runs on every engine.
"""

import math
from collections.abc import Generator
from functools import partial
from typing import Any

import numpy as np

from downslope.descent.point import Point, Vector, Walk
from downslope.models.linear.solver.loop import DOUBT, Optimiser
from downslope.models.linear.solver.stopping import StoppingRule

NARROWING = 5.0  # From stage to stage. More makes for fewer stages, each with more steps.
CENTRED = 0.05  # The gain at which a stage ends, in widths for one row: so no rare level is left behind.
ROUGH_STEPS = 30  # After these a preconditioner that is not the whole Hessian is measured again.
GAP_FOR_PRECISION, LEAST_GAP = 100.0, 1e-9  # The gap overstates what is left, by far on many rows.
MOST_GAP = 1e-6  # The share of the loss that a fit which has converged may leave.
AFTER_SAMPLE = 0.04  # The first width after a fit to a sample, as a share of the loss.
SHARP = 1e-9  # This share of the last width is as good as none.


def walk_by_smoothing(optimiser: Optimiser, start: Vector, rule: StoppingRule) -> Walk:
    """Each point has the smooth loss of its stage, which is above the true one. The last has the true one."""
    share = rule.tol or max(GAP_FOR_PRECISION * rule.precision, LEAST_GAP)
    loss: Any = rule.setup.first_loss
    width = first_width = _lowest(optimiser, SHARP * loss.width, [start]).loss
    if rule.setup.sample and optimiser.solver.objective.engine is not rule.setup.sample:
        width *= AFTER_SAMPLE if rule.certifies else 1.0
        optimiser.solver.preconditioner.sharpen()  # The curvature lies in a few rows, which a sample misses.
    yield (here := _lowest(optimiser, width, [start]))
    before = None
    while True:
        here, gain = yield from _centre(optimiser, here, CENTRED * width / rule.setup.rows_worth)
        objective, params = optimiser.solver.objective, here.params
        round_off, reach = 10 * objective.noise(here) + 1e-15 * first_width, width / share**0.5
        gap = near = math.inf
        if reach <= 10 * here.loss or width <= round_off:
            gap, near = objective.add_up_rows(params, partial(_gap, width, reach)) / objective.total_weight
        # Wild targets swell the loss, so the width must also be small beside most errors.
        is_last = (gap <= share * here.loss and near <= 0.5) or width <= round_off
        trials = [params]
        if before is not None:
            ahead = params + (params - before) / (NARROWING - is_last)
            trials.append(objective.space.clipped(np.where(params * before > 0, ahead, params)))
        if is_last:
            end = _lowest(optimiser, SHARP * width, trials)
            objective.change_loss(loss.smoothed(width))
            yield Point(end.params, end.loss, here.slope)
            return "converged" if gap + gain <= max(share, MOST_GAP) * here.loss + round_off else "stalled"
        before, width = params, width / NARROWING
        here = _lowest(optimiser, width, trials)


def _lowest(optimiser: Optimiser, width: float, trials: list[Vector]) -> Point:
    """It leaves the objective at this width."""
    objective = optimiser.solver.objective
    objective.change_loss(objective.loss.smoothed(width))
    return min(map(optimiser.solver, trials), key=lambda point: point.loss)


def _centre(optimiser: Optimiser, here: Point, goal: float) -> Generator[Point, None, tuple[Point, float]]:
    """One stage. It returns its bottom, and what may be left to gain."""
    age, least_gain = 0, math.inf
    while True:
        optimiser.solver = solver = optimiser.solver.successor(here)
        is_exact = solver.preconditioner.is_exact
        if is_exact or age % ROUGH_STEPS == 0:
            solver.preconditioner.measure(here.params)
            solver.restart()
        step, gain = solver.propose(here)
        there = solver.search(here, step) if 0 < gain < math.inf else None
        if there is None:
            return here, gain
        yield (here := there)
        if gain <= (goal if is_exact else goal / DOUBT) or 0.5 * least_gain < gain <= solver.noise(here):
            return here, gain
        age, least_gain = age + 1, min(gain, least_gain)


def _gap(width: float, reach: float, raw: np.ndarray, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The duality gap, and the weight of the rows whose error is within `reach`."""
    error = np.abs(raw[0] - target) / width
    size = np.sqrt(1 + error * error)
    return np.array(
        [weight @ (error / (size * (size + error))) * width / 2, weight @ (error < reach / width)]
    )
