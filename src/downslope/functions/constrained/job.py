"""One constrained descent from one start, recorded as a `Run` of the user's own loss."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from downslope.descent.blackbox.descend import EPOCHS
from downslope.descent.blackbox.fading import fades
from downslope.descent.blackbox.nudging import Evaluator
from downslope.descent.bounds import clip
from downslope.descent.first_order.diagnosis import unfinished
from downslope.descent.history import History
from downslope.descent.loop import mark_interrupted
from downslope.descent.point import Point, Stop, Vector
from downslope.descent.progress import Progress
from downslope.descent.run import ConstraintRow, Finding, Run
from downslope.errors import InputError
from downslope.functions.constrained.constraints import Constraints
from downslope.functions.constrained.feasibility import HOLDS, project, worst_breach
from downslope.functions.constrained.forms import read_forms
from downslope.functions.constrained.lagrangian import Lagrangian
from downslope.functions.constrained.rounds import FIRST_STIFFNESS, Rounds
from downslope.functions.constrained.scales import Scales, measure
from downslope.functions.constrained.uncertainty import constrained_spread
from downslope.functions.multistart import lowest_of
from downslope.functions.single_start import Job, WholeObjective
from downslope.functions.slopes import Slopes
from downslope.words import count, listing, number


def constrain(job: Job, given: Any, start: Vector) -> Job:
    """The job under the constraints that the user has `given`, if there are any."""
    forms = read_forms(given, len(job.function.widen(start)))
    if not forms:
        return job
    if job.settings.textbook:
        raise InputError(
            'constraints need method="auto", with no learning_rate, schedule or batch_size. Of the limits on '
            "the parameters, the textbook rules take only bounds."
        )
    job.function.first_loss(start)  # That settles the precision in which the constraints are asked.
    constraints = Constraints(forms, job.function, start)
    return ConstrainedJob(**vars(job), constraints=constraints) if constraints.names else job


@dataclass(frozen=True)
class ConstrainedObjective(WholeObjective):
    """For a run's report, which also draws where the constraints hold."""

    constraints: Constraints

    def constraint_values(self, whole: Vector) -> Vector:
        return self.constraints.values(self.function.narrow(whole))


@dataclass(frozen=True)
class ConstrainedJob(Job):
    """A job whose walk is the method of multipliers. The slopes of the loss are chosen and judged as ever."""

    constraints: Constraints

    def best_of(self, runs: list[Run]) -> Run:
        """A lower loss counts for nothing where a constraint is broken."""
        allowed = [run for run in runs if not any(row.state == "broken" for row in run.constraints)]
        if not allowed:
            return min(runs, key=lambda run: run.violation)
        none = np.zeros(len(self.constraints.low))
        scales = measure(self.constraints, self.function.narrow(allowed[0].point.params), none)

        def loss(whole: Vector) -> float:
            params = self.function.narrow(whole)
            holds = worst_breach(self.constraints, params, scales) <= 100 * HOLDS
            return self.function.loss(params) if holds else math.inf

        return lowest_of(allowed, loss, len(runs))

    def _run(self, slopes: Slopes, start: Vector, loss: float) -> tuple[Run, Slopes, bool]:
        if slopes.box.spares_exact:  # The rounds ask autodiff for every slope, so it needs its last check.
            box = replace(slopes.box, spares_exact=False)
            slopes = replace(slopes, box=box, story="The slopes of the loss came from autodiff.")
        constraints, none = self.constraints, np.zeros(len(self.constraints.low))
        path = _Path(self, Evaluator(slopes.box), Progress(self.settings.progress, EPOCHS))
        path.add(start)
        scales = measure(constraints, start, none)
        lagrangian = Lagrangian(slopes.box, path.evaluate, constraints, none, scales, FIRST_STIFFNESS)
        rounds, run = Rounds(lagrangian, start, self.settings, path.visit), path.run
        try:
            with path.bar:
                if not len(start):
                    run.stop = (
                        "converged" if worst_breach(constraints, start, scales) <= HOLDS else "infeasible"
                    )
                elif path.epochs:
                    run.stop = rounds.run()
            if run.stop == "interrupted" and not path.is_called_off:
                run.stop = "budget"
            path.end_at(rounds.params)
            self._accept_constant(run, rounds)
            if run.converged and self._fades(run, rounds.lagrangian.scales):
                run.stop, rounds.findings = "stalled", [Finding("plateau", "")]
        except KeyboardInterrupt:
            mark_interrupted(run)
        end = self.function.narrow(run.point.params)
        run.constraints = _rows(rounds.lagrangian, end, run.stop)
        run.objective = ConstrainedObjective(self.function, Evaluator(slopes.box), constraints)
        run.errors = partial(constrained_spread, rounds.lagrangian, run.constraints, end, run.converged)
        run.settings.update(method="auto", slopes=slopes.source, rounds=rounds.count)
        run.story = [*_story(run, rounds.count), *rounds.story, slopes.story]
        wrong = [finding for part in constraints.parts for finding in part.findings]
        run.findings += [*slopes.findings, *wrong, *self._findings(run, rounds)]
        return run, slopes, False

    def _accept_constant(self, run: Run, rounds: Rounds) -> None:
        """A constant loss is the usual way to ask for any place where the constraints hold."""
        is_constant = self.function.lowest[0] == min(run.history.loss) == max(run.history.loss)
        if is_constant and rounds.findings and not any(run.history.slope_size):
            message = (
                "The loss is the same all along the path, so the result is just a place that is allowed."
            )
            run.stop, rounds.findings = "converged", [Finding("undetermined", message)]

    def _fades(self, run: Run, scales: Scales) -> bool:
        function, constraints = self.function, self.constraints

        def allowed_loss(params: Vector) -> float:
            place = project(constraints, clip(params, function.bounds), np.zeros(len(scales.rows)), scales)
            return function.loss(place) if worst_breach(constraints, place, scales) <= 100 * HOLDS else np.inf

        path = [Point(function.narrow(at.params), at.loss, at.slope) for at in run.history.points.values()]
        return fades(allowed_loss, path, scales.sizes)

    def _findings(self, run: Run, rounds: Rounds) -> list[Finding]:
        broken = sorted(
            (row for row in run.constraints if row.state == "broken"), key=lambda row: -row.breach
        )
        if run.stop == "infeasible":
            return [_infeasible(broken, self._bounds_in_the_way(rounds))]
        found = [each for each in rounds.findings if each.kind in ("plateau", "undetermined")]
        if any(each.kind == "plateau" for each in found):
            message = (
                f"The loss levels off at {number(run.loss)} and does not rise again within the "
                "constraints, so this is a plateau and not a bottom. Start nearer the answer, or give bounds."
            )
            found = [Finding("plateau", message, fault=True)]
        elif run.stop == "stalled":
            message = (
                f"The descent ended at a loss of {number(run.loss)}, and could not show that this is a "
                "bottom within the constraints. The loss or a constraint may be noisy here or have a corner, "
                "or the constraints may meet in a cusp. Try another start, or write them another way."
            )
            found = [Finding("stalled", message, fault=True)]
        elif run.stop == "unbounded" or (run.stop == "budget" and self.settings.epochs is None):
            found = [unfinished(run)]
        if broken and run.stop != "unbounded":
            message = (
                f"The result breaks {listing(row.name for row in broken)}, by up to "
                f"{number(run.violation)}, as the descent did not finish. Its loss may be lower than any "
                "that the constraints allow."
            )
            found.append(Finding("violation", message, fault=run.stop != "interrupted"))
        return found

    def _bounds_in_the_way(self, rounds: Rounds) -> list[str]:
        """The parameters that a bound keeps from lessening the breaches."""
        constraints, scales, params = self.constraints, rounds.lagrangian.scales, rounds.params
        if (bounds := self.function.bounds) is None:
            return []
        shares = constraints.excess(constraints.values(params)) / scales.rows
        pull = constraints.pull(params, shares / scales.rows, scales.sizes) * scales.sizes
        least = 1e-6 * np.abs(shares).max()
        pressed = ((params <= bounds.low) & (pull > least)) | ((params >= bounds.high) & (pull < -least))
        return [self.function.name(at) for at in np.flatnonzero(pressed).tolist()]

    def _standing(self, start: Vector, loss: float) -> Run:
        run = super()._standing(start, loss)
        run.violation = self.constraints.violation(start)
        run.history.violation.append(run.violation)
        return run

    def _needs_adam(self, slopes: Slopes, start: Vector, run: Run | None) -> bool:
        return False  # It takes no constraints.

    def _keep_lowest(self, run: Run) -> None:
        """The lowest loss that was seen lies outside the constraints, so the latest epoch is kept."""


@dataclass
class _Path:
    """The steps of all the rounds as one run, with the user's loss and slope at each."""

    job: ConstrainedJob
    evaluator: Evaluator
    bar: Progress
    is_called_off: bool = False
    run: Run = field(init=False)
    _latest: Point | None = None

    @property
    def epochs(self) -> int:
        return EPOCHS if self.job.settings.epochs is None else int(self.job.settings.epochs)

    def evaluate(self, params: Vector) -> Point:
        """A step's end is most often the last place that was asked about."""
        if self._latest is None or not np.array_equal(self._latest.params, params):
            self._latest = self.evaluator(params)
        return self._latest

    def add(self, params: Vector) -> None:
        point = self.job.function.widen_point(self.evaluate(params))
        if not hasattr(self, "run"):
            self.run = Run(History(self.job.function.shape), point)
        run, violation = self.run, self.job.constraints.violation(params)
        run.history.add(point)
        run.history.violation.append(violation)
        run.point, run.kept_epoch, run.violation = point, run.epochs, violation

    def visit(self, params: Vector) -> bool:
        """Record an epoch, and say whether the callback or the budget ends the run with it."""
        self.add(params)
        run, callback = self.run, self.job.settings.callback
        run.evaluations = self.job.function.calls
        self.bar.update(run.epochs, run.loss)
        self.is_called_off = bool(callback and callback(run))
        return self.is_called_off or run.epochs >= self.epochs

    def end_at(self, params: Vector) -> None:
        if not np.array_equal(self.job.function.narrow(self.run.point.params), params):
            self.visit(params)


def _rows(lagrangian: Lagrangian, params: Vector, stop: Stop) -> list[ConstraintRow]:
    constraints, scales = lagrangian.constraints, lagrangian.scales
    values = constraints.values(params)
    states = np.where(constraints.excess(values) == 0, "slack", "broken")
    near = 10 * HOLDS * scales.rows
    if stop == "infeasible":  # Every real share in a clash counts, however small that is.
        near = np.minimum(near, 1e-4 * worst_breach(constraints, params, scales) * scales.rows)
    states = np.where(constraints.distances(values) <= near, "binds", states)
    states = np.where((states == "broken") & (stop == "converged"), "binds", states)  # To within its noise.
    # The Lagrangian adds them to the loss, so theirs is the opposite sign to a shadow price's.
    prices = 0.0 - lagrangian.multipliers if stop == "converged" else np.full(len(values), np.nan)
    columns = (each.tolist() for each in (values, constraints.low, constraints.high, states, prices))
    return [ConstraintRow(*row) for row in zip(constraints.names, *columns, strict=True)]


def _story(run: Run, rounds: int) -> list[str]:
    story = [
        f"The constraints were priced into the loss, and the prices corrected in {count(rounds, 'round')} "
        "(an augmented Lagrangian), so on the way the path may break them and the loss may rise."
    ]
    if run.converged:
        binding = [row.name for row in run.constraints if row.state == "binds"]
        holds = f"to within {number(run.violation, 1)}" if run.violation else "exactly"
        which = f"{listing(binding)} bind{'s' * (len(binding) == 1)}" if binding else "none of them binds"
        story.insert(0, f"The constraints hold {holds}, and {which}.")
    return story


def _infeasible(broken: list[ConstraintRow], bounded: list[str]) -> Finding:
    names = listing(row.name for row in broken)
    subject = f"{names} hold{'s' if len(broken) == 1 else ' together'}"
    within = f" within the bounds of {listing(bounded)}" if bounded else ""
    message = (
        f"No place was found where {subject}{within}. The result comes nearest, with a worst breach of "
        f'{number(broken[0].breach)}, and its loss means nothing. Check the signs (an "ineq" means '
        "fun >= 0), or loosen a constraint. If you know of a place where all hold, start there."
    )
    return Finding("infeasible", message, fault=True)
