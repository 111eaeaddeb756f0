"""Standard errors from the inverse Hessian at the minimum (Gauss–Newton's, for residuals)."""

from dataclasses import replace

import numpy as np

from downslope.descent.blackbox.hessians import Stencil, by_losses, by_residuals, by_slopes
from downslope.descent.blackbox.local_model import Boldness, LocalModel
from downslope.descent.blackbox.nudging import nudge_all, parameter_sizes
from downslope.descent.blackbox.objective import BlackBox
from downslope.descent.blackbox.profile import NARROW, check_valley
from downslope.descent.bounds import movable
from downslope.descent.curvature import scaled_eigen
from downslope.descent.point import Point, Vector
from downslope.descent.run import warn
from downslope.errors import InputError
from downslope.functions.function import Function
from downslope.words import count, listing

MOST_PARAMETERS = 2_000


def standard_errors(function: Function, box: BlackBox, params: Vector, converged: bool) -> Vector:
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
            here, hessian, is_level = _hessian(box, params)
            moving = movable(here, box.bounds)
            variances = _variances(hessian[moving][:, moving], NARROW if is_level else 1e-13)
            errors[moving] = np.sqrt(variances * _dispersion(function, here, int(moving.sum())))
    if np.isinf(errors).any():
        names = listing(function.name(at) for at in np.flatnonzero(np.isinf(errors)).tolist())
        warn(f"The loss does not curve up along {names}, so there is no finite standard error.")
    return function.widen(errors, 0.0)


def _hessian(box: BlackBox, params: Vector) -> tuple[Point, Vector, bool]:
    """The point, its Hessian, and whether it lies on the level floor of a valley."""
    nudged = nudge_all(replace(box, nudged=None), params, box.loss(params))
    here, stencil = nudged.point, Stencil.along_parameters(10 * nudged.nudges)
    model = LocalModel.blank(box, here, parameter_sizes(box, nudged), stencil, Boldness())
    method = by_residuals if box.residuals else by_slopes if box.exact else by_losses
    for _ in range(2 if len(params) > 50 else 3):  # Each Hessian lays better probes for the next.
        model = model.measured(method, params, here.loss) or model
    if not model.is_measured:
        raise InputError("The loss is not defined all around the result, so it has no standard errors.")
    # What is measured along a level floor is round-off, and would pass for a large but finite error.
    found = check_valley(model, method)
    return here, model.quadratic.hessian, found is not None and found.verdict == "level"


def _dispersion(function: Function, here: Point, free: int) -> float:
    """What turns the inverse Hessian into variances: 1, or twice the residuals' variance."""
    if not function.squares:
        return 1.0
    if function.residual_count <= free:
        raise InputError(
            f"Standard errors need more residuals than parameters, but there are "
            f"{count(function.residual_count, 'residual')} for {count(free, 'parameter')}."
        )
    return 2 * here.loss / (function.residual_count - free)


def _variances(hessian: Vector, least: float) -> Vector:
    curvatures, axes, units = scaled_eigen(hessian)
    curved = curvatures > least
    variances = axes[:, curved] ** 2 @ (1 / curvatures[curved]) / units**2
    return np.where((np.abs(axes[:, ~curved]) > 1e-4).any(axis=1), np.inf, variances)
