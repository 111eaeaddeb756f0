"""`minimize`: check the options, choose the slopes and the walk, and descend from each start."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from downslope.descent.bounds import clip
from downslope.descent.first_order.schedules import Schedule
from downslope.descent.loop import mark_interrupted
from downslope.descent.run import Run, Valley
from downslope.descent.settings import Settings
from downslope.errors import InputError, check_choice, check_number
from downslope.functions.function import Function
from downslope.functions.multistart import scatter
from downslope.functions.options import read_bounds, read_data
from downslope.functions.shapes import check_finite, read_start
from downslope.functions.single_start import Job
from downslope.functions.slopes import Gradient


def minimize(
    loss: Callable[..., Any],
    start: Any = None,
    *,
    method: str = "auto",
    learning_rate: float | None = None,
    schedule: Schedule = "constant",
    epochs: int | None = None,
    tol: float | None = None,
    gradient: Gradient = None,
    nudge: float | None = None,
    residuals: bool = False,
    fixed: Any = None,
    bounds: Any = None,
    constraints: Any = None,
    starts: int | Iterable[Any] | None = None,
    data: Any = None,
    batch_size: int | None = None,
    callback: Callable[[Run], Any] | None = None,
    progress: bool | None = None,
    random_state: int | np.random.Generator | None = None,
) -> Run:
    """Find the parameters that make `loss(params, *data)` smallest, and return the `Run` that found them.

    It needs no rate and no scaling. A run that went wrong issues a `DescentWarning` that says what to change.

    Parameters
    ----------
    loss : callable
        Gets the parameters in the shape of `start`, and returns a number.
    start : number, sequence, array, or dict of those
        Where the descent begins. JAX and torch arrays, named tuples and dataclasses work too.
    method : {"auto", "gd", "momentum", "adam"}, default "auto"
        "auto" corrects each step for the curvature. The others are the textbook rules.
    learning_rate : float, optional
        None finds one. A number gives the textbook rule; with "auto" it selects "gd".
    schedule : {"constant", "cosine", "inverse"} or callable, default "constant"
        What multiplies the rate. A function gets the number of the step, from 0.
    epochs : int, optional
        The budget. With a `learning_rate` and no `tol`, exactly this many run.
    tol : float, optional
        Stop once every slope is smaller than this. None uses a test that is free of units.
    gradient : callable or {"autodiff", "nudge"}, optional
        A function returns the slope in the shape of `start`. None tries autodiff, and else nudges.
    nudge : float, optional
        Take slopes by the forward difference with this step.
    residuals : bool, default False
        The function returns a vector, and the loss is the sum of its squares.
    fixed : list or dict, optional
        Names or positions that keep their starting value, or a dict of the values to hold.
    bounds : dict, pair, or list of pairs, optional
        `{name or position: (low, high)}`, one pair for all, or a pair for each. None is an open side.
    constraints : dict, LinearConstraint, NonlinearConstraint, or list of those, optional
        In SciPy's forms, such as `{"type": "ineq", "fun": f}` for `f(params) >= 0`.
    starts : int or list, optional
        Descend from this many starts, or from each in a list, and keep the lowest.
    data : tuple, optional
        More arguments for `loss` and `gradient`.
    batch_size : int, optional
        Step on shuffled batches of this many rows of `data`.
    callback : callable, optional
        Gets the run after each epoch, and stops it by returning true.
    progress : bool, optional
        Whether to show a progress bar. None shows one on a terminal after a second.
    random_state : int or numpy.random.Generator, optional
        The seed for batches and random starts. The default seed is fixed.

    Returns
    -------
    Run
        Its `params` have the shape of `start`, and `converged` says whether they are at a bottom.

    Raises
    ------
    InputError
        If an option cannot be used, or the loss is not finite at the start.

    See Also
    --------
    fit_curve : Fits a curve to readings, with no start.
    scipy_method : This descent, as a method of `scipy.optimize.minimize`.

    Examples
    --------
    >>> from downslope import minimize
    >>> run = minimize(lambda p: (p["w"] - 3) ** 2 + (p["b"] + p["w"]) ** 2, {"w": 0, "b": 0})
    >>> run.converged, round(run.params["w"], 6), round(run.params["b"], 6)
    (True, 3.0, -3.0)

    A rate gives the textbook rule, `w -= rate * slope`:

    >>> minimize(lambda w: (w - 12) ** 2, 2, learning_rate=0.1, epochs=1).params
    4.0
    """
    settings = Settings(
        method, learning_rate, schedule, epochs, tol, batch_size, callback, progress, random_state
    )
    _check(loss, gradient, nudge, residuals)
    listed = _listed(starts)
    shape, first = read_start(listed[0] if start is None and listed else start)
    ranges = read_bounds(shape, first, fixed, bounds)
    function = Function(loss, shape, ranges, read_data(data, batch_size is not None), bool(residuals))
    places = [shape.flatten(each, "Each of starts") for each in listed] or [first]
    for place in places if listed else ():
        check_finite(place, shape, "Each of starts")
    places = [function.narrow(clip(place, ranges)) for place in places]
    job = Job(function, ranges, settings, gradient, nudge)
    with np.errstate(all="ignore"):
        if constraints is not None:
            from downslope.functions.constrained.job import constrain

            job = constrain(job, constraints, places[0])
        runs = [job.descend(places[0])]
        if isinstance(starts, int | np.integer) and starts > 1 and runs[0].stop != "interrupted":
            end = function.narrow(runs[0].point.params) if runs[0].converged else places[0]
            places += scatter(job.black_box(), places[0], end, int(starts) - 1, settings.random())
        for place in places[1:]:
            if runs[-1].stop != "interrupted":
                runs.append(job.descend(place))
        run = runs[0] if starts is None else job.best_of(runs)
    if starts is None and run.converged:
        run.valleys = [Valley(run.params, run.loss)]
    if runs[-1].stop == "interrupted" and run is not runs[-1]:
        run.stop = "interrupted"
        if any(finding.kind == "interrupted" for finding in runs[-1].findings):
            mark_interrupted(run)
    run.evaluations = function.calls
    run.warn_of_faults()
    return run


def _check(loss: Any, gradient: Gradient, nudge: float | None, residuals: Any) -> None:
    if not callable(loss):
        raise InputError(f"loss must be a function of the parameters, not {loss!r:.60}.")
    if gradient is not None and not callable(gradient):
        check_choice("gradient, if it is not a function,", gradient, ("autodiff", "nudge"))
    check_number("nudge", nudge, above=0)
    if nudge is not None and gradient not in (None, "nudge"):
        raise InputError("nudge and gradient are two ways to get the slope. Give only one of them.")
    if not isinstance(residuals, bool | np.bool_):
        raise InputError(f"residuals must be True or False, not {residuals!r:.60}.")


def _listed(starts: Any) -> list[Any]:
    if starts is None:
        return []
    if not isinstance(starts, Iterable) or isinstance(starts, str):
        check_number("starts", starts, least=1, whole=True)
        return []
    listed = [] if isinstance(starts, Mapping) else list(starts)
    if not listed:
        raise InputError("starts must be a number of starts, or a list of at least one.")
    return listed
