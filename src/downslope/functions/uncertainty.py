"""Standard errors of a run of `minimize`: measure the Hessian, or the residuals' Jacobian, at its end."""

import math
from dataclasses import replace

import numpy as np

from downslope.descent.blackbox.hessians import Stencil, by_losses, by_residuals, by_slopes, jacobian_rows
from downslope.descent.blackbox.local_model import Boldness, LocalModel
from downslope.descent.blackbox.nudging import nudge_all, parameter_sizes
from downslope.descent.blackbox.objective import BlackBox
from downslope.descent.blackbox.profile import NARROW, check_valley
from downslope.descent.bounds import clip, movable
from downslope.descent.point import Vector
from downslope.descent.run import warn
from downslope.descent.spread import Spread
from downslope.errors import InputError
from downslope.functions.covariance import Bowl
from downslope.functions.function import Function
from downslope.words import count

MOST_PARAMETERS = 2_000
RISES = {"likelihood": 0.5, "chi2": 1.0}  # Of the loss, at one standard error.
FLAT = 1e-13  # A smaller share of the largest curvature is lost in the error of its measurement.


def find_spread(
    function: Function, box: BlackBox, params: Vector, converged: bool, kind: str | None
) -> Spread:
    """`params` are the free ones, and the result covers all."""
    if kind is None and not function.squares:
        raise InputError(
            'Standard errors need to know what the loss is. Pass kind="likelihood" for a negative '
            'log-likelihood that is summed over the rows, or kind="chi2" for a sum of squares, each over its '
            "known variance. For any other sum or mean of squares, return the residuals, with residuals=True."
        )
    if len(params) > MOST_PARAMETERS:
        raise InputError(
            f"Standard errors are for up to {MOST_PARAMETERS:,} parameters, not {len(params):,}."
        )
    if not len(params):
        held = np.ones(len(function.widen(params)), dtype=bool)
        return Spread(np.zeros((len(held), 1)), held, ~held, ~held, ~held, math.nan, math.inf)
    if not converged:
        warn("The run did not reach a bottom, so these standard errors may mean little.")
    with np.errstate(all="ignore"):
        bowl, sizes = _measure(box if box.residuals else _lifted(box, params), params)
        if kind is None or (function.squares and kind != "chi2"):
            freedom = _freedom(function, int(movable(bowl.here, box.bounds).sum()))
            return _widened(function, bowl.spread(bowl.here.loss / freedom, freedom, sizes))
        return _widened(function, bowl.spread(RISES[kind], math.inf, sizes))


def _lifted(box: BlackBox, params: Vector) -> BlackBox:
    """Probes are scaled to the loss, so at an exact fit they would be lost in the parameters' last digits."""
    rise = box.loss(clip(params * (1 + 1e-4), box.bounds))
    if not abs(box.loss(params)) < 1e-10 * rise < math.inf:
        return box
    return replace(box, loss=lambda place: box.loss(place) + rise)


def _measure(box: BlackBox, params: Vector) -> tuple[Bowl, Vector]:
    """The quadratic at `params`, and the parameters' sizes."""
    nudged = nudge_all(replace(box, nudged=None), params, box.loss(params))
    here, stencil, sizes = (
        nudged.point,
        Stencil.along_parameters(10 * nudged.nudges),
        parameter_sizes(box, nudged),
    )
    model = LocalModel.blank(box, here, sizes, stencil, Boldness())
    method = by_residuals if box.residuals else by_slopes if box.exact else by_losses
    for _ in range(2 if len(params) > 50 else 3):  # Each Hessian lays better probes for the next.
        if better := model.measured(method, params, here.loss):
            model, stencil = better, model.stencil
    # What is measured along a level floor is round-off, and would pass for a large but finite error.
    found = check_valley(model, method) if model.is_measured else None
    flat = math.sqrt(NARROW if found and found.verdict == "level" else FLAT)
    rows = jacobian_rows(box, params, stencil) if box.residuals else model.quadratic.hessian
    if not (model.is_measured and np.isfinite(rows).all()):
        raise InputError("The loss is not defined all around the result, so it has no standard errors.")
    if box.residuals:
        return Bowl.of_jacobian(box.residuals, rows, here, box.bounds, flat), sizes
    return Bowl.of_hessian(box.loss, rows, here, box.bounds, flat), sizes


def _freedom(function: Function, moving: int) -> int:
    if function.residual_count <= moving:
        raise InputError(
            f"Standard errors need more residuals than parameters, but there are "
            f"{count(function.residual_count, 'residual')} for {count(moving, 'parameter')}."
        )
    return function.residual_count - moving


def _widened(function: Function, spread: Spread) -> Spread:
    """With the held parameters back in their places."""
    root = np.column_stack([function.widen(column, 0.0) for column in spread.root.T])
    at_bound, loose, rough = (
        function.widen(each, 0.0) > 0 for each in (spread.at_bound, spread.loose, spread.rough)
    )
    held = function.widen(spread.held, 1.0) > 0
    return replace(spread, root=root, held=held, at_bound=at_bound, loose=loose, rough=rough)
