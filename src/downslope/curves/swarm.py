"""Levenberg–Marquardt on a projection's nonlinear parameters, from many starts in step with each other."""

import numpy as np

from downslope.curves.projection import Projection, Solved, regress
from downslope.descent.bounds import clip
from downslope.descent.point import Vector

NUDGE = 1e-7  # The share by which a nudge should move the curve.
PROMISE = 25  # A descent is dropped if this many steps like its recent ones would leave it far from the best.


def descend_together(
    projection: Projection, sets: Vector, steps: int, tolerance: float, to_beat: float = np.inf
) -> Solved:
    """Each descent ends when a step gains less than the share `tolerance` of its loss."""
    here, others, bounds = projection.solve(sets), projection.others, projection.problem.bounds
    sizes = np.where(sets[:, others] == 0, np.inf, np.abs(sets[:, others]))
    nudges = NUDGE * np.where(np.isinf(sizes), 1.0, sizes)
    damping, pace = np.full(len(sets), 1e-2), here.losses.copy()
    going = np.flatnonzero(np.isfinite(here.losses))
    for _ in range(steps if others else 0):
        if not len(going):
            break
        now = here[going]
        values = now.sets[:, others]
        rows, nudges[going] = _projected_jacobian(projection, now, nudges[going])
        slope = (rows @ now.residuals[:, :, None])[:, :, 0]
        pressed = np.where(slope > 0, values <= bounds.low[others], values >= bounds.high[others])
        rows[pressed], slope[pressed] = 0.0, 0.0
        gram = rows @ rows.mT
        # The second term keeps a parameter that hardly matters yet from leaping many times its own size.
        metric = (
            gram.diagonal(axis1=1, axis2=2)
            + now.losses[:, None] / np.maximum(np.abs(values), sizes[going]) ** 2
        )
        trying, gains = np.arange(len(going)), np.zeros(len(going))
        for _ in range(3):
            at, trial = going[trying], now.sets[trying]
            trial[:, others] += damped_steps(gram[trying], slope[trying], metric[trying], damping[at])
            there = projection.solve(clip(trial, bounds))
            fell = there.losses < now.losses[trying]
            here[at[fell]] = there[fell]
            gains[trying[fell]] = (now.losses[trying] - there.losses)[fell]
            damping[at] = np.maximum(damping[at] * np.where(fell, 0.1, 10.0), 1e-14)
            trying = trying[~fell]
            if not len(trying):
                break
        losses, pace[going] = here.losses[going], np.maximum(gains, pace[going] / 4)
        is_settled = np.where(gains > 0, gains <= tolerance * losses, damping[going] > 1e3)
        is_hopeless = losses - PROMISE * pace[going] > 1.2 * min(to_beat, here.losses.min())
        going = going[~(is_settled | is_hopeless)]
    return here


def damped_steps(gram: Vector, slope: Vector, metric: Vector, damping: Vector) -> Vector:
    """Solve `(gram + damping * diag(metric)) step = -slope`, for one problem or a stack of them."""
    units = np.sqrt(np.where(metric > 0, metric, 1.0))
    scaled = gram / units[..., None] / units[..., None, :]
    scaled[~np.isfinite(scaled).all(axis=(-2, -1))] = 0.0
    scaled += damping[..., None, None] * np.eye(slope.shape[-1])
    return -np.linalg.solve(scaled, (slope / units)[..., None])[..., 0] / units


def _projected_jacobian(projection: Projection, here: Solved, nudges: Vector) -> tuple[Vector, Vector]:
    """Kaufman's Jacobian: that of the curve, less what the linear parameters can undo. And better nudges."""
    others, problem = projection.others, projection.problem
    values, level = here.sets[:, others], here.residuals + problem.target
    nudges = np.maximum(nudges, 1e-14 * np.abs(values))
    ahead = np.where(values + nudges <= problem.bounds.high[others], values + nudges, values - nudges)
    ahead = np.maximum(ahead, problem.bounds.low[others])
    rows = projection.moved(here.sets, others, ahead) - level[:, None]
    changes = np.sqrt(np.vecdot(rows, rows))
    rows[~np.isfinite(changes)] = 0.0
    if projection.linear:
        rows -= regress(here.basis, rows) @ here.basis
    growth = np.nan_to_num(NUDGE * np.sqrt(np.vecdot(level, level))[:, None] / changes, nan=0.0)
    longest = np.maximum(nudges, 1e-4 * np.abs(values))
    return rows / (ahead - values)[..., None], np.minimum(nudges * np.clip(growth, 1e-4, 1e2), longest)
