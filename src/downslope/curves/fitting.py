"""`fit_curve`: check the readings and the curve, descend, and work out the errors."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from downslope.curves.curve import read_curve
from downslope.curves.jacobian import jacobian
from downslope.curves.problem import Problem
from downslope.curves.readings import read_readings
from downslope.curves.result import CurveFit
from downslope.descent.bounds import Bounds
from downslope.descent.point import inner
from downslope.errors import InputError, check_choice
from downslope.functions.covariance import Bowl
from downslope.functions.minimize import minimize
from downslope.functions.options import read_bounds
from downslope.words import count


def fit_curve(
    function: Callable[..., Any],
    x: Any,
    y: Any,
    start: Any = None,
    *,
    sigma: Any = None,
    weights: Any = None,
    loss: str = "squared",
    fixed: Any = None,
    bounds: Any = None,
    **options: Any,
) -> CurveFit:
    """Find the parameters that bring `function(x, first, second, ...)` nearest to `y`."""
    check_choice("loss", loss, ("squared",))
    readings = read_readings(x, y, sigma, weights)
    curve, first = read_curve(function, start, fixed)
    if np.isnan(first).any():
        raise InputError("start needs a value for each parameter.")
    endless = np.full(len(first), np.inf)
    ranges = read_bounds(curve.shape, first, fixed, bounds) or Bounds(-endless, endless)
    problem = Problem.of(curve, readings, ranges)
    freedom = len(problem.target) - int(ranges.free.sum())
    if freedom < 0:
        raise InputError(f"{count(len(readings.y), 'reading')} cannot settle {ranges.free.sum()} parameters.")
    with np.errstate(all="ignore"):
        run = minimize(
            lambda params: problem.residuals(curve.shape.flatten(params, "params")),
            curve.shape.shape(first),
            **{"residuals": True, "gradient": "nudge", "fixed": fixed, "bounds": bounds} | options,
        )
        residuals = readings.y - problem.values(run.point.params)
        chi2 = inner(problem.scaled(residuals), problem.scaled(residuals))
        rows, nudges = jacobian(problem.fitted, run.point.params, ranges)
        dispersion = 1.0 if sigma is not None else chi2 / freedom if freedom else math.nan
        known = math.inf if sigma is not None else freedom
        spread = Bowl.of_jacobian(problem.fitted, rows, run.point, ranges).spread(dispersion, known)
    return CurveFit(
        **vars(run),
        x=problem.places.given,
        y=readings.y,
        sigma=readings.sigma,
        weights=readings.weights,
        used=readings.used,
        residuals=residuals,
        chi2=chi2,
        freedom=freedom,
        rivals=[],
        spread=spread,
        nudges=nudges,
        problem=problem,
    )
