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

    Args:
        loss: Gets the parameters in the shape of `start`, and returns a number.
        start: A number, a sequence, an array, a dict of those, or a JAX or torch array.
        method: "auto" (descent corrected for curvature), "gd", "momentum" or "adam".
        learning_rate: None finds one. A number gives the textbook rule; with "auto" it selects "gd".
        schedule: "constant", "cosine", "inverse", or a function of the step (from 0). Multiplies the rate.
        epochs: The budget. With a `learning_rate` and no `tol`, exactly this many run.
        tol: Stop once every slope is smaller than this. None uses a test that is free of units.
        gradient: A function that returns the slope in the shape of `start`; or "autodiff" or "nudge".
        nudge: Take slopes by the forward difference with this step.
        residuals: The function returns a vector, and the loss is the sum of its squares.
        fixed: Names or positions that keep their starting value, or a dict of the values to hold.
        bounds: `{name or position: (low, high)}`, with None for an open side.
        constraints: SciPy's dict, `LinearConstraint` or `NonlinearConstraint`, or a list of them.
        starts: Descend from this many starts, or from each in a list, and keep the lowest.
        data: More arguments for `loss` and `gradient`.
        batch_size: Step on shuffled batches of this many rows of `data`.
        callback: Gets the run after each epoch, and stops it by returning true.
        progress: Whether to show a progress bar. None shows one on a terminal after a second.
        random_state: The seed for batches and random starts.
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
