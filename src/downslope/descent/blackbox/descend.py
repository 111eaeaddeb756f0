"""Following the stages of a black-box descent, and turning their verdict into a `Run` with its findings."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from downslope.descent.blackbox.fading import fades
from downslope.descent.blackbox.nudging import Evaluator
from downslope.descent.blackbox.objective import BlackBox
from downslope.descent.blackbox.stages import Task, all_stages
from downslope.descent.blackbox.state import State
from downslope.descent.bounds import clip, is_flat, movable
from downslope.descent.curvature import extreme_eigenvalues
from downslope.descent.finite_differences import hessian_product
from downslope.descent.first_order.diagnosis import unfinished
from downslope.descent.loop import descend
from downslope.descent.point import FAR_AWAY, Layout, Point, Stop, Walk, inner
from downslope.descent.run import Finding, Run
from downslope.descent.settings import Settings
from downslope.words import listing, number, option

EPOCHS = 20_000
_FAILURES: dict[str, Stop] = {"budget": "budget", "stalled": "stalled", "plateau": "stalled"}


def descend_black_box(
    box: BlackBox,
    start: Point,
    layout: Layout,
    settings: Settings,
    name: Callable[[int], str],
    show: Callable[[Point], Point] | None = None,
) -> tuple[Run, State]:
    """The run, and its last state. `name` gives the user's name for a position of the box."""
    record = _Record(State(box, start), start)
    run = descend(
        record.walk(Task(start, settings.tol)),
        layout,
        epochs=EPOCHS if settings.epochs is None else int(settings.epochs),
        show=show,
        callback=settings.callback,
        progress=settings.progress,
    )
    run.settings["method"], run.story, end = "auto", list(dict.fromkeys(record.story)), record.latest
    meets_tol = any(is_flat(point, box.bounds, settings.tol) for point in (end.point, record.lowest))
    if meets_tol and run.stop in ("converged", "budget"):
        run.stop, run.point, run.kept_epoch = "converged", run.history.points[run.epochs], run.epochs
    if run.stop in ("converged", "budget", "stalled"):
        run.max_learning_rate = _max_learning_rate(end, record.lowest)
    if end.box.noise > 1e-10 * abs(start.loss):
        run.story.append(f"The loss jitters by about {number(end.box.noise, 1)}, which limits the precision.")
    if run.converged and end.verdict == "level":
        run.findings.append(_undetermined([name(at) for at in end.flat]))
    elif run.stop == "stalled" and end.verdict == "plateau":
        run.findings.append(_plateau(run, [name(at) for at in end.flat]))
    elif run.stop in ("stalled", "unbounded") or (run.stop == "budget" and run.epochs != settings.epochs):
        run.findings.append(unfinished(run))
    return run, end


@dataclass
class _Record:
    """What the stages have yielded so far, kept because the loop may stop them at any epoch."""

    latest: State
    lowest: Point
    story: list[str] = field(default_factory=list)

    def walk(self, task: Task) -> Walk:
        """The points of every stage, cut short by `tol`, or by a loss that has no bottom."""
        start, box = task.start, self.latest.box
        far_away = max(FAR_AWAY**2, 1e20 * inner(start.params, start.params))
        falls = deque([start], maxlen=4)  # Places a thousandfold apart in loss.
        for state in self._states(task):
            self.latest, point = state, state.point
            if point.loss <= self.lowest.loss:
                self.lowest = point
            if 0 < point.loss < 1e-3 * falls[-1].loss:
                falls.append(point)
            yield point
            if is_flat(point, box.bounds, task.tol):
                self.latest = replace(self.latest, verdict="bottom")
                return "converged"
            # A loss that is still positive may have a bottom out there, as `a * exp(-year / 4)` has.
            is_far = inner(point.params, point.params) > far_away
            if point.loss < (0.0 if is_far else -FAR_AWAY * max(1.0, abs(start.loss))):
                return "unbounded"
            if 0 < point.loss < 1e-40 * min(1.0, start.loss) and _fades(box, start, [*falls, point]):
                self.latest = State(self.latest.box, point, "plateau")
                return "stalled"
        if is_far and self.latest.verdict != "bottom" and box.residuals is None:
            return "unbounded"
        if self.latest.verdict not in _FAILURES and _fades(box, start, [*falls, self.lowest]):
            self.latest = State(self.latest.box, self.lowest, "plateau")
        return _FAILURES.get(self.latest.verdict, "converged")

    def _states(self, task: Task) -> Iterator[State]:
        yield self.latest
        stages = all_stages(task, self.latest.box)
        try:
            while True:
                news = next(stages)
                if isinstance(news, str):
                    self.story.append(news)
                else:
                    yield news
        except StopIteration as end:
            self.latest = end.value
        if self.latest.point.loss < self.lowest.loss:  # A check found it, and no step led on from there.
            yield self.latest


def _fades(box: BlackBox, start: Point, path: list[Point]) -> bool:
    sizes = np.maximum(np.abs(start.params), np.abs(path[-1].params))
    sizes[start.params == 0] += 1
    return fades(lambda params: box.loss(clip(params, box.bounds)), path, sizes)


def _max_learning_rate(end: State, here: Point) -> float | None:
    """Two over the Hessian's largest eigenvalue."""
    moving, largest = movable(here, end.box.bounds), end.largest
    if not moving.any():
        return None
    if end.model and end.model.is_measured:
        largest = float(np.linalg.eigvalsh(end.model.quadratic.hessian[moving][:, moving])[-1])
    elif not largest:
        evaluate = Evaluator(end.box)
        product = hessian_product(
            lambda at: evaluate(at).slope, here.params, here.slope, moving, end.box.bounds
        )
        largest = extreme_eigenvalues(product, moving, probes=8)[1]
    return 2 / largest if largest > 0 else None


def _plateau(run: Run, names: list[str]) -> Finding:
    message = (
        f"The loss levels off at {number(run.loss)} and does not rise again"
        f"{f' along {listing(names)}' if names else ''}, so this is a plateau and not a bottom. "
        "Start nearer the answer, or give bounds."
    )
    return Finding("plateau", message, fault=True)


def _undetermined(names: list[str]) -> Finding:
    message = (
        f"The loss does not pin down {listing(names)}: other values are as good as these. Hold a parameter "
        f"with {option('fixed', ...)}, or take it out."
    )
    return Finding("undetermined", message)
