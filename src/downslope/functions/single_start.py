"""One function, descended from one start: its slopes, its walk, and what the end says of both."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from downslope.descent.blackbox import descend_automatically
from downslope.descent.blackbox.objective import Terrain, random_noise
from downslope.descent.bounds import Bounds
from downslope.descent.first_order.batches import Batches, Rows
from downslope.descent.first_order.diagnosis import unfinished
from downslope.descent.first_order.walks import descend_textbook
from downslope.descent.history import History
from downslope.descent.loop import mark_interrupted
from downslope.descent.point import Point, Vector
from downslope.descent.run import Run
from downslope.descent.settings import Settings
from downslope.functions.function import Function, is_of_the_domain
from downslope.functions.options import count_rows, take_rows
from downslope.functions.slopes import Gradient, Slopes, choose_slopes, recheck
from downslope.functions.uncertainty import standard_errors


@dataclass(frozen=True)
class Whole:
    """The objective of the whole vector, which a run keeps. Its report needs only `loss`."""

    function: Function
    slopes: Slopes

    def __call__(self, whole: Vector) -> Point:
        with np.errstate(all="ignore"):
            return self.function.widen_point(self.slopes(self.function.narrow(whole)))

    def loss(self, whole: Vector) -> float:
        return self.function.loss(self.function.narrow(whole))


@dataclass(frozen=True)
class Job:
    """`bounds` cover the whole vector; starts hold only the free parameters."""

    function: Function
    bounds: Bounds | None
    settings: Settings
    gradient: Gradient
    nudge: float | None

    def terrain(self) -> Terrain:
        function = self.function
        return Terrain(
            function.loss, function.bounds, residuals=function.residuals if function.squares else None
        )

    def descend(self, start: Vector) -> Run:
        terrain, loss, run = self.terrain(), self.function.first_loss(start), None
        try:
            if not self.settings.textbook:
                terrain.noise = random_noise(terrain, start, loss)
            slopes = choose_slopes(
                self.function, terrain, start, loss, self.gradient, self.nudge, self.settings
            )
            run = self._follow(terrain, slopes, start, loss)
            if better := self._better_slopes(run, terrain, slopes, start):
                run = self._follow(self.terrain(), better, start, loss)
        except KeyboardInterrupt:
            run = run or self._standing(start, loss)
            mark_interrupted(run)
        if any(finding.kind == "interrupted" for finding in run.findings):
            self._keep_lowest(run)
        elif run.stop != "interrupted":
            self._judge_errors(run)
        run.bounds = self.bounds
        return run

    def _follow(self, terrain: Terrain, slopes: Slopes, start: Vector, loss: float) -> Run:
        function, settings, shape = self.function, self.settings, self.function.shape
        objective = Whole(function, slopes)

        def counted(run: Run) -> object:
            run.evaluations = function.calls
            return self.settings.callback and self.settings.callback(run)

        settings = replace(settings, callback=counted) if settings.callback else settings
        terrain.exact, terrain.thrifty = slopes.exact, slopes.thrifty
        terrain.by_formula = slopes.source == "formula"
        if not len(start):
            run = self._standing(start, loss)
            run.stop = "converged"
        elif settings.textbook:
            batches = self._batches(slopes) if settings.batch_size else None
            run = descend_textbook(
                objective, function.widen(start), shape, settings, bounds=self.bounds, batches=batches
            )
        else:
            first = slopes.first or slopes(start)
            show = None if function.free is None else function.widen_point
            run = descend_automatically(terrain, slopes.nudger, first, shape, settings, function.name, show)
        run.objective = objective
        run.errors = partial(
            standard_errors, function, terrain, function.narrow(run.point.params), run.converged
        )
        run.settings["slopes"] = slopes.source
        run.story.append(slopes.story)
        if slopes.findings:  # A wrong gradient is the cause of what looks like a wrong rate.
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

    def _better_slopes(self, run: Run, terrain: Terrain, slopes: Slopes, start: Vector) -> Slopes | None:
        """Nudges, if the slopes were right near the start and are wrong near the end."""
        if slopes.source == "nudge" or run.stop not in ("converged", "stalled"):
            return None
        by_choice = self.settings.learning_rate is not None or self.gradient == "autodiff"
        is_proved = slopes.thrifty or (terrain.is_inspected and slopes.source == "autodiff")
        if by_choice or (run.converged and is_proved):
            return None
        return recheck(self.function, terrain, slopes, start, self.function.narrow(run.point.params))

    def _judge_errors(self, run: Run) -> None:
        """An error that kept the descent from a bottom is the user's to see, unless it is arithmetic's."""
        error = self.function.error
        if run.stop in ("stalled", "diverged") and error and not is_of_the_domain(error):
            raise error
        if error:
            told = f"At some places the function raised {error!r:.100}, which was read as a loss of NaN."
            run.story.append(told)
            run.findings = [
                replace(each, message=f"{each.message} {told}")
                if each.kind in ("stalled", "rate_too_big")
                else each
                for each in run.findings
            ]
        if run.stop == "stalled" and self.function.lowest[0] == -math.inf:
            run.stop = "unbounded"
            run.findings = [each for each in run.findings if each.kind not in ("stalled", "plateau")]
            run.findings.append(unfinished(run))

    def _standing(self, start: Vector, loss: float) -> Run:
        """A run that took no step."""
        point = self.function.widen_point(Point(start, loss, np.full(len(start), np.nan)))
        run = Run(History(self.function.shape), point)
        run.history.add(point)
        return run

    def _keep_lowest(self, run: Run) -> None:
        """After Ctrl-C the lowest loss may lie in the epoch that was cut short. Its slope is not known."""
        loss, params = self.function.lowest
        if params is not None and -math.inf < loss < run.loss and self.settings.batch_size is None:
            run.point = self.function.widen_point(Point(params, loss, np.full(len(params), np.nan)))
            mark_interrupted(run)
