"""Standard errors from the curvature at the bottom."""

import numpy as np

from downslope.descent.blackbox.hessians import Frame, by_losses, by_residuals, by_slopes
from downslope.descent.blackbox.local_model import Gait
from downslope.descent.blackbox.nudging import Nudger
from downslope.descent.blackbox.objective import Terrain
from downslope.descent.blackbox.profile import NARROW, look_closer
from downslope.descent.blackbox.trust_region import Newton
from downslope.descent.bounds import movable
from downslope.descent.curvature import scaled_axes
from downslope.descent.point import Point, Vector
from downslope.descent.run import warn
from downslope.errors import InputError
from downslope.functions.function import Function
from downslope.words import count, listing

MOST_PARAMETERS = 2_000


def standard_errors(function: Function, terrain: Terrain, params: Vector, converged: bool) -> Vector:
    """0 for a held parameter, NaN for one at a bound, and infinite for one that is not pinned down."""
    if len(params) > MOST_PARAMETERS:
        raise InputError(
            f"standard_errors() handles up to {MOST_PARAMETERS:,} parameters, not {len(params):,}."
        )
    if not converged:
        warn("The run did not reach a bottom, so these standard errors may mean little.")
    errors = np.full(len(params), np.nan)
    with np.errstate(all="ignore"):
        if len(params):
            here, matrix, is_level = _curvature(terrain, params)
            moving = movable(here, terrain.bounds)
            variances = _variances(matrix[moving][:, moving], NARROW if is_level else 1e-13)
            errors[moving] = np.sqrt(variances * _scatter(function, here, int(moving.sum())))
    if np.isinf(errors).any():
        names = listing(function.name(at) for at in np.flatnonzero(np.isinf(errors)).tolist())
        warn(f"The loss does not curve up along {names}, so there is no finite standard error.")
    return function.widen(errors, 0.0)


def _curvature(terrain: Terrain, params: Vector) -> tuple[Point, Vector, bool]:
    """The point, its curvature matrix, and whether it lies on the level floor of a valley."""
    nudger = Nudger(terrain, params)
    here = nudger(params)
    newton = Newton(terrain, here, nudger.sizes(here), Frame.along_parameters(10 * nudger.nudges), Gait())
    survey = by_residuals if terrain.residuals else by_slopes if terrain.exact else by_losses
    for _ in range(2 if len(params) > 50 else 3):  # Each survey lays better probes for the next.
        newton.measure(survey, params, here.loss)
    if newton.model is None:
        raise InputError("The loss is not defined all around the result, so it has no standard errors.")
    # What is measured along a level floor is round-off, and would pass for a large but finite error.
    found = look_closer(newton, survey)
    return here, newton.model.matrix, found is not None and found.ground == "level"


def _scatter(function: Function, here: Point, free: int) -> float:
    """What turns the inverse curvature into variances: 1, or twice the residuals' variance."""
    if not function.squares:
        return 1.0
    if function.residual_count <= free:
        raise InputError(
            f"Standard errors need more residuals than parameters, but there are "
            f"{count(function.residual_count, 'residual')} for {count(free, 'parameter')}."
        )
    return 2 * here.loss / (function.residual_count - free)


def _variances(matrix: Vector, least: float) -> Vector:
    curvatures, axes, units = scaled_axes(matrix)
    curved = curvatures > least
    variances = axes[:, curved] ** 2 @ (1 / curvatures[curved]) / units**2
    return np.where((np.abs(axes[:, ~curved]) > 1e-4).any(axis=1), np.inf, variances)
