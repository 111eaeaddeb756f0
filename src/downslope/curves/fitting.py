"""`fit_curve`: check the readings and the curve, find the bottom, and work out the errors there."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from downslope.curves.curve import Curve, read_curve
from downslope.curves.huber import dispersions
from downslope.curves.jacobian import CHANGE, jacobian
from downslope.curves.problem import Problem
from downslope.curves.readings import read_readings
from downslope.curves.result import CurveFit
from downslope.curves.starts import Outcome, Plan
from downslope.descent.bounds import Bounds
from downslope.descent.point import Vector, inner
from downslope.descent.run import Finding, Run, quietly
from downslope.descent.settings import Settings
from downslope.descent.spread import Spread
from downslope.errors import InputError, check_choice, nearest
from downslope.functions.covariance import Bowl
from downslope.functions.minimize import minimize
from downslope.functions.options import read_bounds
from downslope.words import count, listing, option

LARGEST = 1e120
_DEFAULTS = {name: each.default for name, each in inspect.signature(minimize).parameters.items()}
_SETTINGS = tuple(each.name for each in fields(Settings))
_OPTIONS = (*_SETTINGS, "nudge", "starts", "constraints")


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
    """Find the parameters that bring `function(x, first, second, ...)` nearest to `y`.

    Parameters
    ----------
    function : callable
        The curve. Its arguments after x are the parameters, and name the results.
    x : array, or tuple, dict, frame or matrix of columns
        Where each reading was taken.
    y : array
        The readings, real or complex. Masked and NaN ones are left out.
    start : dict or sequence, optional
        A dict of some or all parameters, or a sequence of all. The others are searched for.
    sigma : float or array, optional
        Each reading's known standard error, or one for all. The fit's errors follow from these alone.
    weights : array, optional
        What multiplies each squared residual. The fit's errors follow from the residuals' spread.
    loss : {"squared", "huber"}, default "squared"
        "huber" suits readings with outliers.
    fixed : dict or list, optional
        The values to hold, or names that keep their `start`.
    bounds : dict, optional
        `{name: (low, high)}`, with None for an open side; or any other form that `minimize` takes.
    **options
        Those of `minimize` that steer a descent: `method`, `learning_rate`, `schedule`, `epochs`, `tol`,
        `batch_size`, `nudge`, `constraints`, `starts`, `callback`, `progress` and `random_state`.

    Returns
    -------
    CurveFit
        A `Run` that also has `interval`, `predict`, `band`, `residuals`, `chi2` and `rivals`.

    Raises
    ------
    InputError
        If the shapes do not match, or there are fewer readings than parameters.

    Examples
    --------
    >>> import numpy as np
    >>> from downslope import fit_curve
    >>> level = [9.9, 7.5, 5.4, 4.1, 3.1, 2.2, 1.7, 1.2, 0.9, 0.7]
    >>> fit = fit_curve(lambda t, first, decay: first * np.exp(-decay * t), np.arange(10), level)
    >>> print(f"{fit.params['decay']:.3f} ± {fit.standard_errors()['decay']:.3f}")
    0.297 ± 0.003
    >>> fit.band([2.5]).round(1)
    array([[4.7, 4.8]])
    """
    check_choice("loss", loss, ("squared", "huber"))
    options = _checked(options)
    if loss == "huber" and "constraints" in options:
        raise InputError('constraints do not go with loss="huber". Use bounds, or write them into the curve.')
    readings = read_readings(x, y, sigma, weights)
    if isinstance(options.get("starts"), Iterable) and not isinstance(options["starts"], str | Mapping):
        options["starts"] = [_whole_start(function, each, fixed) for each in options["starts"]]
        start = next(iter(options["starts"]), start)
    curve, first = read_curve(function, start, fixed)
    problem = Problem.of(curve, readings, _ranges(curve, first, fixed, bounds))
    size = max(problem.target.max(), -problem.target.min())
    if size and not 1 / LARGEST <= size <= LARGEST:
        raise InputError(
            f"Readings of the size {size:.0e}, after any sigma or weights, cannot be squared safely. Choose "
            f"a unit in which they lie between {1 / LARGEST:.0e} and {LARGEST:.0e}."
        )
    free = int(problem.bounds.free.sum())
    if len(problem.target) < free:
        raise InputError(
            f"{count(len(readings.y), 'usable reading')} cannot settle {count(free, 'parameter')}. Take more "
            f"readings, or hold some parameters with {option('fixed')}."
        )
    with np.errstate(all="ignore"):
        outcome = Plan(problem, options, loss == "huber", sigma is not None).fit(first)
        misses = problem.scaled(outcome.descent.misses)
        chi2 = inner(misses, misses)
        spread, nudges = _spread(outcome, misses, chi2, sigma is not None)
        freedom = len(misses) - free
        if "constraints" in options:
            spread, freedom = _constrained(outcome.descent.run, spread, freedom, sigma is not None)
    fit = CurveFit(
        **vars(outcome.descent.run),
        x=problem.places.given,
        y=readings.y,
        sigma=readings.sigma,
        weights=readings.weights,
        used=readings.used,
        residuals=outcome.descent.misses,
        chi2=chi2,
        freedom=freedom,
        rivals=outcome.rivals,
        spread=spread,
        nudges=nudges,
        problem=outcome.problem,
    )
    fit.evaluations, fit.errors = curve.calls, None
    fit.settings |= {"loss": loss} | ({"corner": outcome.problem.corner} if loss == "huber" else {})
    _note(fit)
    fit.warn_of_faults()
    return fit


def _checked(options: dict[str, Any]) -> dict[str, Any]:
    """Those that differ from their defaults."""
    for name in options:
        if name not in _OPTIONS:
            known = [*_OPTIONS, "start", "sigma", "weights", "loss", "fixed", "bounds"]
            hint = {"p0": " Give start.", "absolute_sigma": " sigma is absolute, and weights are relative."}
            raise InputError(f"fit_curve has no option {name!r}.{hint.get(name) or nearest(name, known)}")
    Settings(**{name: options[name] for name in options.keys() & _SETTINGS})
    return {
        name: value
        for name, value in options.items()
        if value is not None and not (isinstance(value, str) and value == _DEFAULTS[name])
    }


def _whole_start(function: Callable[..., Any], start: Any, fixed: Any) -> Any:
    curve, values = read_curve(function, start, fixed)
    if np.isnan(values).any():
        raise InputError("Each of starts needs a value for every parameter.")
    return curve.shape.shape(values)


def _ranges(curve: Curve, first: Vector, fixed: Any, bounds: Any) -> Bounds:
    if fixed is not None and not isinstance(fixed, Mapping):
        for key in [fixed] if isinstance(fixed, str) or not isinstance(fixed, Iterable) else fixed:
            if np.isnan(first[curve.shape.positions(key, "fixed")]).any():
                raise InputError(f"{key!r} is fixed, but has no value. Give one in {option('start')}.")
    endless = np.full(len(first), np.inf)
    return read_bounds(curve.shape, first, fixed, bounds) or Bounds(-endless, endless)


def _spread(outcome: Outcome, misses: Vector, chi2: float, is_absolute: bool) -> tuple[Spread, Vector]:
    """The covariance, and the nudges that suit the curve's derivatives."""
    problem, descent, point = outcome.problem, outcome.descent, outcome.descent.run.point
    free = int(problem.bounds.free.sum())
    freedom: float = len(misses) - free
    if problem.corner is not None:
        variance, dispersion = dispersions(misses, problem.corner, free)
    elif is_absolute:
        variance, dispersion, freedom = 1.0, 1.0, math.inf
    else:
        variance = dispersion = chi2 / freedom if freedom else math.nan
    if descent.walker and problem.corner is None and descent.walker.is_parabola(variance):
        # Any matrix with the same JᵀJ serves as the Jacobian, and this one is small.
        rows, nudges = descent.walker.gram_root(), descent.walker.nudges
        bowl = Bowl.of_jacobian(lambda params: (params - point.params) @ rows, rows, point, problem.bounds)
    else:
        rows, nudges = jacobian(problem.fitted, point.params, problem.bounds)
        bowl = Bowl.of_jacobian(
            problem.fitted, np.nan_to_num(rows, posinf=0.0, neginf=0.0), point, problem.bounds
        )
    spread = bowl.spread(variance, freedom, np.maximum(np.abs(point.params), nudges / CHANGE))
    return replace(spread, dispersion=dispersion), nudges


def _constrained(run: Run, unconstrained: Spread, freedom: int, is_absolute: bool) -> tuple[Spread, int]:
    """The covariance along the constraints, and the degrees of freedom that they leave."""
    try:
        with quietly():
            return run._spread("chi2" if is_absolute else None), int(run._spread(None).freedom)
    except InputError as error:
        run.findings.append(Finding("no_errors", str(error)))
        return replace(unconstrained, root=np.where(unconstrained.held, 0.0, np.nan)[:, None]), freedom


def _note(fit: CurveFit) -> None:
    """Add the findings that come from the readings and the errors."""
    if fit.left_out:
        message = f"{count(fit.left_out, 'reading')} of {len(fit.used):,} had no value or no weight, and "
        fit.findings.append(
            Finding("left_out", f"{message}{'was' if fit.left_out == 1 else 'were'} left out.")
        )
    if fit.converged and fit.spread.loose.any():
        names = listing(map(fit.history.layout.name, np.flatnonzero(fit.spread.loose).tolist()))
        message = (
            f"The readings do not pin down {names}: other values fit as well, so there is no finite standard "
            f"error. Hold a parameter with {option('fixed')}, or take it out."
        )
        fit.findings = [each for each in fit.findings if each.kind != "undetermined"]
        fit.findings.append(Finding("undetermined", message, fault=True))
    if math.isnan(fit.spread.dispersion):
        message = (
            "There are no more readings than parameters, so nothing shows the size of the noise. For "
            f"standard errors, take more readings or give {option('sigma')}."
        )
        fit.findings.append(Finding("no_freedom", message))
