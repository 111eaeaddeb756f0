"""The Hessian of any objective from differences of its slope, and the Newton step that it implies.

The first-order walks use it to pick a rate and to test for convergence. With few parameters the Hessian is
formed. With many, Lanczos's method and conjugate gradients work from its products with vectors.
"""

import math
from dataclasses import dataclass

import numpy as np

from downslope.descent.bounds import Bounds, Mask, movable
from downslope.descent.finite_differences import PROBE, HessianProduct, hessian_product, inward
from downslope.descent.point import Objective, Point, Vector, inner

# Up to this many parameters the whole Hessian is measured, for one slope each.
FEW = 120
LANCZOS_STEPS = 20
CG_STEPS = 150


@dataclass(frozen=True)
class Curvature:
    """`step` is Newton's, and `remaining` the fall that it predicts. With no minimum, both are infinite.

    `largest` is the Hessian's largest eigenvalue. `diagonal` is the curvature along each parameter
    (0 for those that cannot move), or None when there are too many to measure.
    """

    largest: float
    step: Vector
    remaining: float
    diagonal: Vector | None = None

    @property
    def max_learning_rate(self) -> float | None:
        return 2 / self.largest if 0 < self.largest < math.inf else None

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


def measure_curvature(
    objective: Objective,
    here: Point,
    start: Point,
    bounds: Bounds | None,
    probe: Objective | None = None,
    moving: Mask | None = None,
) -> Curvature:
    """The curvature by the `moving` positions: by default, those that the bounds let go downhill.

    `probe` is a cheaper stand-in for the objective, used for the curvature alone.
    """
    moving = movable(here, bounds) if moving is None else moving
    slope = np.where(moving, here.slope, 0.0)
    if not moving.any():
        return Curvature(0.0, slope, 0.0, slope)
    base = probe(here.params) if probe else here
    sizes = np.maximum(np.abs(here.params), np.abs(start.params))
    sizes[sizes == 0] = 1.0
    if moving.sum() > FEW:
        product = hessian_product(
            lambda params: (probe or objective)(params).slope, here.params, base.slope, moving, bounds
        )
        least, largest = extreme_eigenvalues(product, moving)
        # Where the slope is 0, conjugate gradients would take a plain or a saddle for a bottom.
        is_bowl = slope.any() or (largest > 0 and least > -1e-3 * largest)
        step = _conjugate_gradients(product, slope) if is_bowl else None
        remaining = math.inf if step is None else -float(step @ slope) / 2
        return Curvature(
            largest,
            np.full(len(slope), np.inf) if step is None else step,
            remaining,
        )
    columns = [
        _column(probe or objective, base, at, PROBE * sizes[at], bounds)
        for at in np.flatnonzero(moving).tolist()
    ]
    return _from_hessian(np.array(columns)[:, moving], slope, moving)


def _column(objective: Objective, here: Point, at: int, nudge: float, bounds: Bounds | None) -> Vector:
    """One column of the Hessian, from a nudge neither lost in round-off nor too coarse."""
    column, grown = np.zeros(len(here.params)), False
    for _ in range(8):
        params = here.params.copy()
        params[at] += inward(params, at, nudge, bounds)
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


def _from_hessian(hessian: Vector, slope: Vector, moving: Mask) -> Curvature:
    hessian = (hessian + hessian.T) / 2
    step, diagonal = np.zeros(len(slope)), np.zeros(len(slope))
    diagonal[moving] = hessian.diagonal()
    if not np.isfinite(hessian).all() or not hessian.any():
        return Curvature(0.0, step + np.inf, math.inf, diagonal)
    top = float(np.linalg.eigvalsh(hessian)[-1])
    curvatures, axes, units = scaled_eigen(hessian)
    if curvatures[0] < -1e-3:
        return Curvature(top, step + np.inf, math.inf, diagonal)
    step[moving] = -axes @ (slope[moving] / units @ axes / np.maximum(np.abs(curvatures), 1e-10)) / units
    return Curvature(top, step, -float(step @ slope) / 2, diagonal)


def scaled_eigen(hessian: Vector) -> tuple[Vector, Vector, Vector]:
    """The rising eigenvalues and the eigenvectors of a Hessian scaled to a unit diagonal, and that scale."""
    units = np.sqrt(np.abs(hessian.diagonal()))
    units[units == 0] = units.max(initial=0.0) or 1.0
    curvatures, axes = np.linalg.eigh(hessian / units / units[:, None])
    return curvatures, axes, units


def extreme_eigenvalues(
    product: HessianProduct, moving: Mask, probes: int = LANCZOS_STEPS
) -> tuple[float, float]:
    """The Hessian's least and largest eigenvalue, by Lanczos's method; 0 if that fails."""
    direction = np.random.default_rng(0).standard_normal(len(moving)) * moving
    direction /= math.sqrt(inner(direction, direction))
    before, along, across = np.zeros(len(moving)), [], [0.0]
    for _ in range(min(probes, int(moving.sum()))):
        mapped = product(direction)
        along.append(inner(mapped, direction))
        mapped -= along[-1] * direction + across[-1] * before
        across.append(math.sqrt(inner(mapped, mapped)))
        if not across[-1] > 1e-6 * abs(along[0]):
            break
        before, direction = direction, mapped / across[-1]
    tridiagonal = np.diag(along) + np.diag(across[1:-1], -1)
    found = np.linalg.eigvalsh(tridiagonal) if np.isfinite(tridiagonal).all() else np.zeros(1)
    return float(found[0]), float(found[-1])


def _conjugate_gradients(product: HessianProduct, slope: Vector) -> Vector | None:
    """Newton's step by conjugate gradients, or None if it was not found."""
    step, rest = np.zeros(len(slope)), -slope
    direction, size = rest.copy(), float(rest @ rest)
    goal = 1e-6 * size
    for _ in range(CG_STEPS):
        if size <= goal:
            return step
        mapped = product(direction)
        curvature = float(direction @ mapped)
        if not curvature > 0:
            return None
        step += size / curvature * direction
        rest -= size / curvature * mapped
        size, old = float(rest @ rest), size
        direction = rest + size / old * direction
    return step if size <= 1e3 * goal else None
