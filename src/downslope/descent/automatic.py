"""The default descent of a function: which walk to take, what to try when it fails, and what its end means."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, field

import numpy as np

from downslope.descent.bowl import bend_at, extreme_curvatures
from downslope.descent.diagnosis import unfinished
from downslope.descent.inspection import Inspection
from downslope.descent.limits import clip, is_flat, movable
from downslope.descent.loop import descend
from downslope.descent.many import ManyParameters
from downslope.descent.newton import Gait, Newton
from downslope.descent.point import FAR_AWAY, Layout, Point, Stop, Vector, Walk
from downslope.descent.rough import descend_rough
from downslope.descent.run import Finding, Run
from downslope.descent.settings import Settings
from downslope.descent.surveys import Frame, Survey, by_losses, by_residuals, by_slopes
from downslope.descent.terrain import Nudger, Terrain
from downslope.descent.trust import facing
from downslope.words import count, listing, number

FEW = 16  # Up to here the whole bowl is measured in every epoch, which is the surest way and costs n² losses.
SOME = 150  # Up to here it is measured to finish a hard descent.
ROUGH_MOST = 500  # Up to here corners are followed, with a matrix of n² numbers.
EPOCHS = 20_000
ATTEMPT_EPOCHS = 2_500
# Tried in turn from the start, until one ends at a clear bottom: they tend to fail on different problems.
GAITS = (Gait(), Gait(radius=0.1, stride=0.2), Gait(stride=1e3))


@dataclass
class _End:
    """Where an attempt ended, and on what ground: one of an inspection's, or "rough" or "budget"."""

    point: Point
    ground: str
    direction: Vector | None = None
    newton: Newton | None = None


@dataclass
class _Descent:
    terrain: Terrain
    nudger: Nudger
    start: Point
    tol: float | None
    story: list[str] = field(default_factory=list)
    end: _End | None = None
    sharpest: float = 0.0

    def objective(self, params: Vector) -> Point:
        return (self.terrain.exact or self.nudger)(params)

    def walk(self) -> Walk:
        """The points of every stage, cut short by `tol` or by a parameter that runs off."""
        yield self.start
        if is_flat(self.start, self.terrain.limits, self.tol):
            return "converged"
        for point in self._stages():
            yield point
            if is_flat(point, self.terrain.limits, self.tol):
                self.end = _End(point, "bottom", newton=self.end and self.end.newton)
                return "converged"
            if point.loss < -FAR_AWAY * max(1.0, abs(self.start.loss)) or (
                point.loss < self.start.loss and point.params.dot(point.params) > FAR_AWAY**2
            ):
                return "unbounded"
            if 0 < point.loss < 1e-40 * min(1.0, self.start.loss) and self._fades(point):
                self.end = _End(point, "plateau")
                return "stalled"
        return self._stop()

    def _fades(self, point: Point) -> bool:
        """Whether a loss that is all but zero shrinks as much again further out, so that it only tends to zero."""
        further = clip(2 * point.params - self.start.params, self.terrain.limits)
        return 0 <= self.terrain.loss(further) < point.loss * (1e-6 if point.loss > 1e-60 else 1)

    def _stages(self) -> Generator[Point, None, None]:
        here, size = self.start, len(self.start.params)
        if size > (SOME if self.terrain.residuals else FEW):
            self.story.append(
                "Each step was corrected for the curvature seen in the steps before it (L-BFGS)."
            )
            many = ManyParameters(self.terrain, self.objective, here, self.tol)
            ground = yield from many.walk(12 * size if size <= SOME else math.inf)
            here, self.sharpest = many.here, many.sharpest
            self.end = _End(here, "rough" if ground == "stalled" else ground)
            if ground == "stalled" and SOME < size <= ROUGH_MOST and not self.terrain.noise:
                yield from self._rough(np.maximum(np.abs(here.params), np.abs(here.params).mean() or 1.0))
            if size > SOME or (ground == "bottom" and many.epochs < size):
                return
        else:
            self.story.append(
                "Each step was corrected for the curvature measured where it began (Newton's method)."
            )
        nudged = self.nudger(here.params, here.loss) if self.terrain.exact or here is not self.start else here
        sizes, frame = self.nudger.sizes(nudged), Frame.along_parameters(10 * self.nudger.nudges)
        yield from self._attempts(here, sizes, frame)
        assert self.end is not None
        if self.end.ground in ("rough", "corner", "plateau"):
            yield from self._rough(np.maximum(np.abs(self.end.point.params), sizes))
        elif self.tol is not None:
            yield from self._polish()

    def _surveys(self) -> list[Survey]:
        terrain = self.terrain
        last = [by_slopes] if terrain.exact else [by_losses]
        if terrain.residuals:
            return [by_residuals, *last]
        if terrain.exact and len(self.start.params) <= FEW:
            return [by_losses, by_slopes]
        return last

    def _attempts(self, here: Point, sizes: Vector, frame: Frame) -> Generator[Point, None, None]:
        best = None
        for tried, gait in enumerate(GAITS if len(sizes) <= FEW else GAITS[:1]):
            if tried == 1:
                self.story.append(
                    "The first descent found no clear bottom, so it was tried again with other step lengths."
                )
            newton = Newton(self.terrain, here, sizes, frame, gait)
            end = yield from self._attempt(newton)
            margin = 1e3 * newton.doubt + newton.least_rise
            repeated = best is not None and abs(best.point.loss - end.point.loss) <= margin
            if (
                best is None
                or end.point.loss < best.point.loss - margin
                or (repeated and end.ground == "bottom")
            ):
                best = end
            self.end = best
            if (
                best.ground in ("bottom", "shallow", "corner")
                or repeated
                or (best.ground == "level" and abs(best.point.loss) <= margin)
            ):
                break

    def _attempt(self, newton: Newton) -> Generator[Point, None, _End]:
        walk = newton.walk(self._surveys())
        self.end = _End(newton.here, "budget", newton=newton)
        try:
            for _ in range(ATTEMPT_EPOCHS):
                yield next(walk)
        except StopIteration as stopped:
            found: Inspection | None = stopped.value
            if found is None:
                return _End(newton.here, "rough", newton=newton)
            far = np.abs(newton.here.params) > 100 * newton.first_sizes
            if far.any() and newton.runs_off(far):
                return _End(newton.here, "plateau", newton.sizes * far, newton)
            return _End(newton.here, found.ground, found.direction, newton)
        return _End(newton.here, "budget", newton=newton)

    def _rough(self, sizes: Vector) -> Generator[Point, None, None]:
        assert self.end is not None
        end, here = self.end, self.end.point
        walk = descend_rough(self.terrain, self.objective, here, sizes, self.start.loss)
        try:
            while True:
                here = next(walk)
                yield here
        except StopIteration as stopped:
            surrounded = stopped.value
        gained = end.point.loss - here.loss > 1e-9 * abs(here.loss) + 10 * self.terrain.noise
        if end.ground == "plateau" and not gained:
            end.point = here
        else:
            self.story.append(
                "The loss is not smooth near the end, so the last steps were searched for without a bowl."
            )
            self.end = _End(here, "corner" if surrounded else "rough")

    def _polish(self) -> Generator[Point, None, None]:
        """Steps too small for the loss to show, which still shrink the slope toward `tol`."""
        assert self.end is not None
        newton, here = self.end.newton, self.end.point
        if newton is None or newton.model is None:
            return
        for _ in range(5):
            model = facing(
                newton.model.tilted(self.objective(here.params).slope), here.params, self.terrain.limits, 1.0
            )
            here = self.objective(clip(here.params + model.step(1.0)[0], self.terrain.limits))
            if not here.loss <= newton.here.loss + 100 * newton.doubt:
                return
            yield here

    def _stop(self) -> Stop:
        assert self.end is not None
        end, fall = self.end, self.start.loss - self.end.point.loss
        zero = end.newton.least_rise if end.newton else 0.0
        # A loss such as a hinge reaches zero and stays there.
        if end.ground in ("plateau", "rough") and 0 <= end.point.loss <= min(zero, 1e-20 * fall) and fall:
            end.ground = "bottom"
        if end.ground in ("bottom", "shallow", "level") and self.terrain.noise > 1e-3 * max(
            fall, abs(end.point.loss)
        ):
            end.ground = "rough"
        return {"budget": "budget", "rough": "stalled", "plateau": "stalled"}.get(end.ground, "converged")  # type: ignore[return-value]

    def max_learning_rate(self, here: Point) -> float | None:
        moving, newton = movable(here, self.terrain.limits), self.end and self.end.newton
        if not moving.any():
            return None
        if newton and newton.model:
            matrix = newton.model.matrix
            self.sharpest = float(
                np.linalg.eigvalsh(matrix[moving][:, moving] if self.terrain.limits else matrix)[-1]
            )
        elif not self.sharpest:
            bend = bend_at(
                lambda params: self.objective(params).slope,
                here.params,
                here.slope,
                moving,
                self.terrain.limits,
            )
            self.sharpest = extreme_curvatures(bend, moving, probes=10)[1]
        return 2 / self.sharpest if self.sharpest > 0 else None


def descend_automatically(
    terrain: Terrain,
    nudger: Nudger,
    start: Point,
    layout: Layout,
    settings: Settings,
    name: Callable[[int], str],
    show: Callable[[Point], Point] | None = None,
) -> Run:
    """Descend from `start` with no rate. `name` gives the user's name for a position of the terrain."""
    descent = _Descent(terrain, nudger, start, settings.tol)
    lowest = start

    def note(point: Point) -> Point:
        nonlocal lowest
        lowest = point if point.loss <= lowest.loss else lowest
        return show(point) if show else point

    epochs = EPOCHS if settings.epochs is None else int(settings.epochs)
    run = descend(
        descent.walk(),
        layout,
        epochs=epochs,
        show=note,
        callback=settings.callback,
        progress=settings.progress,
    )
    run.settings["method"] = "auto"
    run.story += descent.story
    if (
        run.converged
        and settings.tol is not None
        and is_flat(descent.end.point if descent.end else start, terrain.limits, settings.tol)
    ):
        run.point, run.kept_epoch = run.history.points[run.epochs], run.epochs
    if run.stop in ("converged", "budget", "stalled"):
        run.max_learning_rate = descent.max_learning_rate(lowest)
    if terrain.noise > 1e-10 * abs(start.loss):
        run.story.append(
            f"The loss is noisy: it jitters by about {number(terrain.noise, 1)}, which limits the precision."
        )
    end = descent.end
    if end and end.ground in ("level", "plateau") and run.stop in ("converged", "stalled"):
        run.findings.append(_flat_finding(run, end, name))
    elif run.stop in ("stalled", "unbounded") or (run.stop == "budget" and run.epochs != settings.epochs):
        run.findings.append(unfinished(run))
    return run


def _involved(direction: Vector, sizes: Vector) -> Vector:
    shares = np.abs(direction / sizes)
    return shares >= 0.05 * shares.max()


def _flat_finding(run: Run, end: _End, name: Callable[[int], str]) -> Finding:
    who = "the parameters"
    if end.direction is not None and end.newton is not None:
        who = listing(name(int(at)) for at in np.flatnonzero(_involved(end.direction, end.newton.sizes)))
    if end.ground == "level":
        return Finding(
            "undetermined",
            f"The loss does not pin down {who}: other values are as good as these. Hold a parameter with "
            "fixed=, or take it out.",
        )
    message = (
        f"After {count(run.epochs, 'epoch')} the loss levels off at {number(run.loss)} and never rises again along "
        f"{who}, so this is a plateau and not a bottom. Start nearer the answer, or give bounds."
    )
    return Finding("plateau", message, fault=True)
