"""`minimize`: check the options, choose the slopes and the walk, and descend from each start."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.descent.automatic import descend_automatically
from downslope.descent.batches import Batches, Rows
from downslope.descent.history import History
from downslope.descent.limits import Limits, clip
from downslope.descent.loop import mark_interrupted
from downslope.descent.point import Point, Vector
from downslope.descent.run import Run, Valley
from downslope.descent.schedules import Schedule
from downslope.descent.settings import Settings
from downslope.descent.terrain import Terrain
from downslope.descent.textbook import descend_textbook
from downslope.errors import InputError, check_choice, check_number
from downslope.functions.checking import find_mismatch, nearby
from downslope.functions.function import Function
from downslope.functions.options import count_rows, read_data, read_limits, take_rows
from downslope.functions.shapes import check_finite, read_start
from downslope.functions.slopes import BY_NUDGING, Gradient, Slopes, choose_slopes, wrong_gradient
from downslope.functions.uncertainty import standard_errors
from downslope.functions.valleys import lowest_of, scatter

# With this few parameters, the probes that measure the curvature give good slopes for less than autograd costs.
THRIFTY = 3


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
        schedule: "constant", "cosine", "inverse", or a function of the step (from 0) that multiplies the rate.
        epochs: The budget. With a `learning_rate` and no `tol`, exactly this many run.
        tol: Stop once every slope is smaller than this. None uses a test that is free of units.
        gradient: A function that returns the slope in the shape of `start`; or "autodiff" or "nudge".
        nudge: Take slopes by the forward difference with this step.
        residuals: The function returns a vector, and the loss is the sum of its squares.
        fixed: Names or positions that keep their starting value, or a dict of the values to hold.
        bounds: `{name or position: (low, high)}`, with None for an open side.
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
    limits = read_limits(shape, first, fixed, bounds)
    function = Function(loss, shape, limits, read_data(data, batch_size is not None), bool(residuals))
    places = [shape.flatten(each, "Each of starts") for each in listed] or [first]
    for place in places if listed else ():
        check_finite(place, shape, "Each of starts")
    places = [function.narrow(clip(place, limits)) for place in places]
    job = _Job(function, limits, settings, gradient, nudge)
    with np.errstate(all="ignore"):
        runs = [job.descend(places[0])]
        if isinstance(starts, int | np.integer) and starts > 1 and runs[0].stop != "interrupted":
            end = function.narrow(runs[0].point.params) if runs[0].converged else places[0]
            places += scatter(job.terrain(), places[0], end, int(starts) - 1, settings.random())
        for place in places[1:]:
            if runs[-1].stop != "interrupted":
                runs.append(job.descend(place))
        run = (
            runs[0]
            if starts is None
            else lowest_of(runs, lambda whole: function.loss(function.narrow(whole)))
        )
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


@dataclass
class _Job:
    """One function, to be descended from one start after another."""

    function: Function
    limits: Limits | None
    settings: Settings
    gradient: Gradient
    nudge: float | None

    def terrain(self) -> Terrain:
        function = self.function
        return Terrain(
            function.loss, function.limits, residuals=function.residuals if function.squares else None
        )

    def descend(self, start: Vector) -> Run:
        function, terrain = self.function, self.terrain()
        loss = function.first_loss(start)
        followed: list[Run] = []
        try:
            by_hand = self.settings.learning_rate is not None
            slopes = choose_slopes(function, terrain, start, self.gradient, self.nudge, by_hand)
            followed.append(self._follow(terrain, slopes, start, loss))
            run = self._checked(followed[0], terrain, slopes, start, loss)
        except KeyboardInterrupt:
            run = followed[0] if followed else self._standing(start, loss)
            run.findings, run.stop = [], "interrupted"
            mark_interrupted(run)
        if run.stop == "interrupted" and run.findings and run.findings[-1].kind == "interrupted":
            self._keep_lowest(run)
        run.limits = self.limits
        return run

    def _standing(self, start: Vector, loss: float, slope: float = math.nan) -> Run:
        point = self.function.widen_point(Point(start, loss, np.full(len(start), slope)))
        run = Run(History(self.function.shape), point)
        run.history.add(point)
        return run

    def _keep_lowest(self, run: Run) -> None:
        """After Ctrl-C the lowest loss may lie in the epoch that was cut short."""
        loss, params = self.function.lowest
        if params is not None and -math.inf < loss < run.loss and self.settings.batch_size is None:
            run.point = self.function.widen_point(Point(params, loss, np.full(len(params), np.nan)))
            run.findings.pop()
            mark_interrupted(run)

    def _follow(self, terrain: Terrain, slopes: Slopes, start: Vector, loss: float) -> Run:
        function, settings = self.function, self.settings

        def objective(whole: Vector) -> Point:
            with np.errstate(all="ignore"):
                return function.widen_point(slopes(function.narrow(whole)))

        terrain.exact = slopes.exact
        terrain.thrifty = self.gradient is None and slopes.source == "autodiff" and len(start) <= THRIFTY
        if not len(start):
            run = self._standing(start, loss)
            run.stop = "converged"
        elif settings.textbook:
            batches = self._batches(slopes) if settings.batch_size else None
            run = descend_textbook(
                objective,
                function.widen(start),
                function.shape,
                settings,
                limits=self.limits,
                batches=batches,
            )
        else:
            first = slopes.nudger(start, loss) if terrain.thrifty else slopes(start)
            show = None if function.free is None else function.widen_point
            run = descend_automatically(
                terrain, slopes.nudger, first, function.shape, settings, function.name, show
            )
            if terrain.thrifty:
                slopes.story = (
                    slopes.story[:-1] + ", and on the way down from the probes that measure the curvature."
                )
        run.objective = objective
        run.errors = lambda: standard_errors(
            function, terrain, function.narrow(run.point.params), run.converged
        )
        run.settings["slopes"] = slopes.source
        run.story.append(slopes.story)
        if slopes.findings:  # A wrong gradient explains whatever else went wrong.
            run.findings = slopes.findings + [
                each for each in run.findings if not each.kind.startswith("rate_")
            ]
        return run

    def _batches(self, slopes: Slopes) -> Batches:
        function, data = self.function, self.function.data

        def slope(whole: Vector, rows: Rows) -> Vector:
            function.data = take_rows(data, rows)
            try:
                return function.widen(slopes(function.narrow(whole)).slope, 0.0)
            finally:
                function.data = data

        return Batches(count_rows(data), slope)

    def _checked(self, run: Run, terrain: Terrain, slopes: Slopes, start: Vector, loss: float) -> Run:
        """The run, unless its end shows that the slopes or the function went wrong after the start."""
        function = self.function
        if run.stop == "stalled" and function.error and not _is_of_the_domain(function.error):
            raise function.error
        if not self.settings.textbook and function.lowest[0] == -math.inf and run.stop == "stalled":
            run.stop = "unbounded"
        if (
            slopes.source == "nudge"
            or run.stop not in ("converged", "stalled")
            or (terrain.thrifty and run.converged)
        ):
            return run
        if self.settings.learning_rate is not None or self.gradient == "autodiff":
            return run
        end = function.narrow(run.point.params)
        mismatch = find_mismatch(terrain, slopes(nearby(terrain, end)))
        if mismatch is None:
            return run
        story = f"{BY_NUDGING}, because {'autodiff' if slopes.source == 'autodiff' else 'the formula'} went wrong on the way."
        findings = (
            [wrong_gradient(function, mismatch, True, "Near the end")]
            if slopes.source == "formula"
            else slopes.findings
        )
        terrain.noise = 0.0
        return self._follow(terrain, Slopes(slopes.nudger, None, "nudge", story, findings), start, loss)


def _is_of_the_domain(error: Exception) -> bool:
    """Whether an error plainly comes from arithmetic. Any other that stopped the descent is likely a bug."""
    raised_by_math = "math domain" in str(error) or str(error).startswith("expected a")
    return isinstance(error, ArithmeticError | np.linalg.LinAlgError) or raised_by_math
