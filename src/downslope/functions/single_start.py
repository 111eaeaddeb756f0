"""One descent of a function from one start: choose its slopes, run the method, and judge the end of both."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from downslope.descent.blackbox.descend import descend_black_box
from downslope.descent.blackbox.nudging import Evaluator
from downslope.descent.blackbox.objective import BlackBox, random_noise
from downslope.descent.blackbox.stages import NEWTON_MOST
from downslope.descent.bounds import Bounds
from downslope.descent.first_order.batches import Batches, Rows
from downslope.descent.first_order.diagnosis import unfinished
from downslope.descent.first_order.walks import descend_textbook
from downslope.descent.history import History
from downslope.descent.loop import mark_interrupted
from downslope.descent.point import Point, Vector
from downslope.descent.run import Finding, Run
from downslope.descent.settings import Settings
from downslope.functions.domain import is_arithmetic
from downslope.functions.function import Function
from downslope.functions.multistart import lowest_of
from downslope.functions.options import count_rows
from downslope.functions.slope_check import nearby
from downslope.functions.slopes import Gradient, Slopes, choose_slopes, has_true_loss, recheck
from downslope.functions.uncertainty import find_spread

REPEATABLE = 1e-6  # A loss that differs by a smaller share between calls is not random.


@dataclass(frozen=True)
class WholeObjective:
    """The objective of the whole vector, held parameters and all. A run's report needs only `loss`."""

    function: Function
    evaluate: Evaluator

    def __call__(self, whole: Vector) -> Point:
        with np.errstate(all="ignore"):
            return self.function.widen_point(self.evaluate(self.function.narrow(whole)))

    def loss(self, whole: Vector) -> float:
        return self.function.loss(self.function.narrow(whole))

    def batch_slope(self, whole: Vector, rows: Rows) -> Vector:
        with self.function.on_rows(rows):
            return self.function.widen(self.evaluate(self.function.narrow(whole)).slope, 0.0)


@dataclass(frozen=True)
class Job:
    """What all the starts of one call of `minimize` share. `bounds` cover the whole vector."""

    function: Function
    bounds: Bounds | None
    settings: Settings
    gradient: Gradient
    nudge: float | None

    def black_box(self) -> BlackBox:
        function = self.function
        return BlackBox(
            function.loss, function.bounds, residuals=function.residuals if function.squares else None
        )

    def descend(self, start: Vector) -> Run:
        """Descend from the free parameters in `start`; and again by nudging, if the slopes went wrong."""
        box, loss, run = self.black_box(), self.function.first_loss(start), None
        try:
            box = replace(box, noise=random_noise(box, start, loss))
            self.function.varies = bool(box.noise) or self._varies_nearby(box, start)
            if not self.function.varies:
                self.function.compile()
            slopes = choose_slopes(self.function, box, start, loss, self.gradient, self.nudge, self.settings)
            if self._needs_adam(slopes, start, None):
                return self._by_adam(start)
            run, slopes, is_verified = self._run(slopes, start, loss)
            if self._needs_adam(slopes, start, run):
                return self._by_adam(start)
            end = self.function.narrow(run.point.params)
            if self._doubts(slopes, run, is_verified) and (
                better := recheck(self.function, slopes, start, end)
            ):
                run = self._run(better, start, loss)[0]
        except KeyboardInterrupt:
            run = run or self._standing(start, loss)
            mark_interrupted(run)
        if any(finding.kind == "interrupted" for finding in run.findings):
            self._keep_lowest(run)
        elif run.stop != "interrupted":
            self._judge_errors(run)
            self._judge_residuals(run)
        run.bounds = self.bounds
        return run

    def _varies_nearby(self, box: BlackBox, start: Vector) -> bool:
        """Weights of zero hide dropout at the start itself."""
        if self.gradient == "nudge" or start.all():
            return False
        place = nearby(box, start)
        return abs(box.loss(place) - box.loss(place)) > 0

    def _has_random_slopes(self, box: BlackBox, start: Vector) -> bool:
        """Whether a formula's or autodiff's slope differs between calls by more than sums on a GPU do."""
        if box.exact is None or (start.all() and not self.function.varies):
            return False
        one, other = box.exact(start).slope, box.exact(start).slope
        return bool(np.abs(one - other).max() > 100 * REPEATABLE * np.abs(one).max())

    def _needs_adam(self, slopes: Slopes, start: Vector, run: Run | None) -> bool:
        """Random slopes mislead L-BFGS. Newton's method allows for noise, so that gets a `run` first."""
        is_lost = len(start) > NEWTON_MOST if run is None else run.stop == "stalled"
        if self.settings.textbook or slopes.source == "nudge" or not (is_lost and self.function.varies):
            return False
        return self._has_random_slopes(slopes.box, start)

    def _by_adam(self, start: Vector) -> Run:
        return replace(self, settings=replace(self.settings, method="adam")).descend(start)

    def best_of(self, runs: list[Run]) -> Run:
        return lowest_of(runs, lambda whole: self.function.loss(self.function.narrow(whole)), len(runs))

    def _run(self, slopes: Slopes, start: Vector, loss: float) -> tuple[Run, Slopes, bool]:
        """The run, the slopes with the noise that it met, and whether the loss itself showed a bottom."""
        function, settings, shape = self.function, self.settings, self.function.shape
        objective, is_verified = WholeObjective(function, Evaluator(slopes.box)), False

        def counted(run: Run) -> object:
            run.evaluations = function.calls
            if function.compiled:
                function.compiled.distrust()
            return self.settings.callback and self.settings.callback(run)

        settings = replace(settings, callback=counted) if settings.callback else settings
        if not len(start):
            run = self._standing(start, loss)
            run.stop = "converged"
        elif settings.textbook:
            batches = (
                Batches(count_rows(function.data), objective.batch_slope) if settings.batch_size else None
            )
            is_random = slopes.box.noise > REPEATABLE * abs(loss) or self._has_random_slopes(
                slopes.box, start
            )
            run = descend_textbook(
                objective,
                function.widen(start),
                shape,
                settings,
                bounds=self.bounds,
                batches=batches,
                noise=slopes.box.noise if is_random else None,
            )
        else:
            first = slopes.first or objective.evaluate(start)
            show = None if function.free is None else function.widen_point
            run, end = descend_black_box(objective.evaluate.box, first, shape, settings, function.name, show)
            slopes, objective = replace(slopes, box=end.box), WholeObjective(function, Evaluator(end.box))
            is_verified = end.verdict == "bottom" and end.model is not None and settings.tol is None
        run.objective = objective
        run.errors = partial(
            find_spread, function, slopes.box, function.narrow(run.point.params), run.converged
        )
        run.settings["slopes"] = slopes.source
        run.story.append(slopes.story)
        run.story += function.compiled.story if function.compiled else []
        if slopes.findings:  # A wrong gradient is the cause of what looks like a wrong rate.
            others = [each for each in run.findings if each.kind not in ("rate_too_big", "rate_too_small")]
            run.findings = [*slopes.findings, *others]
        return run, slopes, is_verified

    def _doubts(self, slopes: Slopes, run: Run, is_verified: bool) -> bool:
        """Whether slopes that were right near the start need a check near the end."""
        if slopes.source == "nudge" or run.stop == "interrupted" or self.function.varies:
            return False
        if slopes.source == "autodiff" and not self.function.library:  # autograd errs on some plain NumPy.
            if not (is_verified or (run.converged and slopes.box.spares_exact)):
                return True
            exact, end = slopes.box.exact, self.function.narrow(run.point.params)
            return not (
                slopes.box.spares_exact
                or exact is None
                or has_true_loss(self.function, slopes.box, exact(end))
            )
        by_choice = self.settings.learning_rate is not None or self.gradient == "autodiff"
        is_proved = slopes.box.spares_exact or (is_verified and slopes.source == "autodiff")
        return run.stop in ("converged", "stalled") and not (by_choice or (run.converged and is_proved))

    def _judge_errors(self, run: Run) -> None:
        """An error that kept the descent from a bottom is the user's to see, unless it is arithmetic's."""
        error = self.function.error
        if run.stop in ("stalled", "diverged") and error and not is_arithmetic(error):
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

    def _judge_residuals(self, run: Run) -> None:
        """A plane through a square of exact readings looks broadcast too, but leaves nothing over."""
        size, is_exact = self.function.crossed, run.loss <= 1e-10 * run.history.loss[0]
        if not is_exact and self.function.is_crossed(self.function.narrow(run.point.params)):
            message = (
                f"The residuals are a table of {size:,} × {size:,} that sets every prediction against every "
                f"reading. An array of the shape ({size}, 1) was broadcast against one of ({size},), so the "
                "fit means nothing. Flatten that column with .ravel()."
            )
            run.findings.insert(0, Finding("broadcast", message, fault=True))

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
