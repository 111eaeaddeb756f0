"""The stages of a black-box descent: which solver runs, and what is tried when it finds no clear minimum.

A stage is a generator. It yields the `State` after each epoch, or a sentence for the run's story, and returns
its last state with a verdict. Stages share nothing else, so one can be changed, moved or left out by itself.
"""

import math
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from downslope.descent.blackbox.bundle import Scales
from downslope.descent.blackbox.hessians import Method, Stencil, by_losses, by_residuals, by_slopes
from downslope.descent.blackbox.lbfgs import lbfgs
from downslope.descent.blackbox.local_model import Boldness, LocalModel
from downslope.descent.blackbox.logarithms import Logarithms, drifted, until_adrift
from downslope.descent.blackbox.nonsmooth import PROOF_MOST, nonsmooth
from downslope.descent.blackbox.nudging import Evaluator, nudge_all, parameter_sizes
from downslope.descent.blackbox.objective import BlackBox
from downslope.descent.blackbox.optimality import check_along, has_corner, lower_at_any_scale
from downslope.descent.blackbox.profile import check_valley, runs_off
from downslope.descent.blackbox.quadratic import within_bounds
from downslope.descent.blackbox.state import State, at_most
from downslope.descent.blackbox.trust_region import WINDOW, judged, trust_region
from downslope.descent.bounds import Mask, clip
from downslope.descent.point import Point, Vector

# Numbers of parameters. A measured Hessian is the surest guide, and costs n slopes or n² losses an epoch.
CHEAPER_BY_LOSSES = 6  # Up to here the losses cost less than autograd's slopes.
NEWTON_MOST = 16  # Up to here Newton's method makes the whole descent,
DOUBLE_CHECK_MOST = 50  # to here it checks the end of any long run of L-BFGS,
RESCUE_MOST = 150  # to here it takes over when L-BFGS fails, or makes the whole descent on residuals,
RESCUE_EXACT_MOST = 1_000  # and to here it takes over when L-BFGS is slow and slopes are exact.

ATTEMPT_EPOCHS = 2_500
LOGARITHM_EPOCHS = 500
LBFGS_EPOCHS = 30  # For each parameter. After so many more, the loss is likely to have corners.
RESCUE_SLOPES = 4_000  # About what Newton's method may spend before L-BFGS goes on.
PROFILE_LEADS = 6  # How often an attempt goes on from a lower place that a profile found.
RESTARTS = 5  # Each can bring the parameters some ten digits nearer to their true size.
SHRUNK = 1e-5  # A parameter that ends under this share of its start was judged on too coarse a scale.
TINY = 1e-9  # A larger loss never counts as zero, however vast the numbers on the way to it were.
CREVICE = 1e-6  # A valley is a crevice if this share of the parameters doubles the loss.
# Tried in turn from the start, until one ends at a clear bottom: they tend to fail on different problems.
ATTEMPTS = (Boldness(), Boldness(radius=0.1, stride=0.2))

Stage = Generator[State | str, None, State]


@dataclass(frozen=True)
class Task:
    """The user's `start`, and the `tol` on the slope, if any.

    A solver that `may_drift` is not cut short for a change of scales. A restart keeps the first `sizes`, by
    which it knows a parameter that has drifted or run off.
    """

    start: Point
    tol: float | None
    may_drift: bool = False
    sizes: Vector | None = None


def all_stages(task: Task, box: BlackBox) -> Stage:
    """Solve, and restart from an end that was judged on scales which no longer suit it."""
    origin = State(box, task.start)
    how = "where it began (Newton's method)" if _is_small(origin) else "met by the steps before it (L-BFGS)"
    yield f"Each step was corrected for the curvature {how}."
    end = yield from _solve(task, origin)
    task, has_tried = replace(task, sizes=end.sizes), False
    for turn in range(RESTARTS):
        if (end.verdict == "adrift" or not has_tried) and (chosen := _adrift(end, task.sizes)).any():
            end, has_tried = (yield from _by_logarithms(task, end, chosen, box.noise)), True
            if end.model is None and end.verdict == "bottom":  # The logarithms' own verdict.
                break
        params = _restart_from(end, origin.point)
        if params is None:
            break
        origin = _visit(end.box, params)
        origin = replace(origin, box=replace(origin.box, noise=box.noise))
        before, did_not_help = end, end.verdict == "adrift" and end.model is not None
        end = yield from _solve(replace(task, may_drift=did_not_help or turn == RESTARTS - 1), origin)
        if "adrift" not in (before.verdict, end.verdict) and not _overturns(end, before):
            lower = min(before.point, end.point, key=attrgetter("loss"))
            end = replace(before, point=lower, box=min(end.box, before.box, key=attrgetter("noise")))
            break
    return _reconsidered(task, end)


def _adrift(end: State, sizes: Vector | None) -> Mask:
    """The parameters whose `sizes` at the start say nothing of where they ended."""
    if sizes is None:
        return np.zeros(0, dtype=bool)
    chosen = drifted(end.box, end.point, sizes)
    # A model's sizes grow with the parameters, so its verdict holds unless one has shrunk.
    has_shrunk = (chosen & (np.abs(end.point.params) < sizes)).any()
    return chosen & (has_shrunk or end.verdict not in ("bottom", "plateau"))


def _by_logarithms(task: Task, before: State, chosen: Mask, noise: float) -> Stage:
    """Go on in the logarithms of the `chosen`. Short of a clear bottom, a gain leaves the descent adrift."""
    logs = Logarithms(replace(before.box, noise=noise), before.point.params, chosen)
    origin = _visit(logs.inner_box(), logs.start)
    stage = _newton(Task(task.start, None, may_drift=True), origin, LOGARITHM_EPOCHS)
    try:
        while True:
            if isinstance(news := next(stage), State):
                yield logs.outer(news)
    except StopIteration as stop:
        inner: State = stop.value
    end, gained = logs.outer(inner), _overturns(inner, before)
    if gained:
        yield "A parameter moved through many orders of magnitude, so its logarithm was descended."
    is_clear = end.verdict == "bottom" and logs.can_judge(end.point)
    if is_clear and (gained or before.verdict not in ("level", "plateau")):
        return end
    if gained and before.verdict != "plateau":
        return replace(end, verdict="adrift")
    return replace(before, point=min(before.point, end.point, key=attrgetter("loss")))


def _is_small(state: State) -> bool:
    return len(state.point.params) <= (RESCUE_MOST if state.box.residuals else NEWTON_MOST)


def _visit(box: BlackBox, params: Vector) -> State:
    evaluate = Evaluator(box)
    point = evaluate(params)
    return State(evaluate.box, point)


def _solve(task: Task, origin: State) -> Stage:
    """Newton's method for a small problem. Else L-BFGS, and what help can be afforded if that falls short."""
    if _is_small(origin):
        return (yield from _newton(task, origin, ATTEMPT_EPOCHS))
    params = origin.point.params
    size = len(params)
    can_measure = size <= (RESCUE_EXACT_MOST if origin.box.exact else RESCUE_MOST)
    end, epochs = yield from lbfgs(
        origin, task.start, params, task.tol, 12 * size if can_measure else math.inf
    )
    doubtful = end.verdict != "bottom" or size <= min(epochs, DOUBLE_CHECK_MOST)
    is_cornered = size <= PROOF_MOST and _at_corner(end, params)
    if not is_cornered and (end.verdict == "budget" or (doubtful and size <= RESCUE_MOST)):
        end = yield from _newton(replace(task, may_drift=True), end, max(RESCUE_SLOPES // size, 2 * WINDOW))
        if end.verdict != "budget":
            return end
        most = LBFGS_EPOCHS * size if size <= PROOF_MOST else math.inf
        end, _ = yield from lbfgs(end, task.start, params, task.tol, most)
    if size <= PROOF_MOST and (
        is_cornered or end.verdict in ("stalled", "budget") or _at_corner(end, params)
    ):
        sizes = np.maximum(np.abs(end.point.params), np.abs(params))
        return (yield from _search(task, replace(end, verdict="corner"), np.where(sizes > 0, sizes, 1.0)))
    return replace(end, verdict="stalled") if size > PROOF_MOST and _at_corner(end, params) else end


def _at_corner(end: State, origin: Vector) -> bool:
    """L-BFGS takes a corner for a vast curvature, and so for a sign that no fall is left."""
    box, here = end.box, end.point
    sizes = np.maximum(np.abs(here.params), 1e-3 * np.abs(origin))
    return has_corner(box, here, 1e-6 * sizes, 1e3 * box.resolution(here.loss))


def _newton(task: Task, origin: State, epochs: int) -> Stage:
    """The best of up to two attempts from `origin`, and then a search if the loss is not smooth."""
    box, here, best = origin.box, origin.point, None
    nudged = box.nudged
    if nudged is None or nudged.point.params is not here.params or nudged.point.loss != here.loss:
        nudged = nudge_all(box, here.params, here.loss)
    box, sizes = replace(box, nudged=nudged), parameter_sizes(box, nudged)
    # A parameter that does nothing has a vast nudge, so the probes are capped.
    stencil = Stencil.along_parameters(np.minimum(100 * nudged.nudges, 0.1 * sizes))
    for boldness in ATTEMPTS if len(sizes) <= NEWTON_MOST else ATTEMPTS[:1]:
        if best:
            yield "The first descent found no clear bottom, so another was tried from the start."
        model = LocalModel.blank(box, here, sizes, stencil, boldness)
        end = yield from _attempt(task, model, epochs, is_first=best is None)
        assert end.model is not None
        box, margin = end.box, end.model.margin
        gain = best.point.loss - end.point.loss if best else math.inf
        if best is None or gain > margin or (gain >= -margin and end.verdict in ("bottom", "shallow")):
            best = end
        if best.verdict in ("bottom", "shallow", "corner") or abs(gain) <= margin:
            break
    assert best is not None
    best = replace(best, box=box, sizes=sizes)
    # Noise looks level, and so does one step of a staircase.
    is_blank = best.verdict == "level" and (box.noise or not best.point.slope.any())
    if best.verdict in ("stalled", "corner", "plateau") or is_blank:
        end = yield from _search(task, best, np.maximum(np.abs(best.point.params), sizes))
        return replace(end, sizes=sizes)
    return best if task.tol is None or best.verdict == "adrift" else (yield from _polish(best))


def _attempt(task: Task, model: LocalModel, epochs: int, is_first: bool) -> Stage:
    """One run of the trust region, which goes on wherever a profile finds a lower place."""
    methods = _methods(model.box, len(model.sizes))
    on_loss, sizes = methods[0], model.first_sizes if task.sizes is None else task.sizes
    # Gauss–Newton can lead astray, so the second attempt does without it.
    if model.box.residuals and is_first:
        methods = [by_residuals, methods[-1]]
    for _ in range(PROFILE_LEADS):
        solver = trust_region(model, methods, is_first and task.tol is None)
        end = yield from at_most(epochs, solver if task.may_drift else until_adrift(solver, sizes))
        assert end.model is not None
        model = end.model
        if end.verdict in ("budget", "stalled", "adrift"):
            return end
        far = np.abs(model.here.params) > 100 * np.minimum(model.first_sizes, sizes)
        if far.any() and runs_off(model, far, on_loss):
            return replace(end, verdict="plateau", flat=tuple(np.flatnonzero(far).tolist()))
        if end.verdict in ("bottom", "shallow", "level") and (found := check_valley(model, methods[0])):
            end = judged(model, found)
        if end.verdict != "lower":
            return end
        lower = _visit(model.box, end.point.params)
        model = replace(model, box=lower.box, here=lower.point)
        yield lower
    return replace(judged(model, None), verdict="budget")  # The floor still leads down: this is no corner.


def _methods(box: BlackBox, size: int) -> list[Method]:
    """The ways to the whole Hessian, cheapest first."""
    if box.exact is None:
        return [by_losses]
    return [by_losses, by_slopes] if size <= CHEAPER_BY_LOSSES and not box.by_formula else [by_slopes]


def _search(task: Task, before: State, sizes: Vector) -> Stage:
    """The non-smooth solver. A plateau or a level stretch stays one, unless that gains something."""
    end = yield from nonsmooth(before, sizes, task.start.loss)
    gained = before.point.loss - end.point.loss > 1e-9 * abs(end.point.loss) + 10 * end.box.noise
    is_sharp = False
    if end.verdict == "corner":
        # Slopes cannot tell a bottom from a plateau or a stair, so the loss is probed along each parameter.
        box, here = end.box, end.point
        reach = 1e-6 * Scales.at(box, here, sizes).units
        along = check_along(box, here.params, here.loss, np.diag(1e-3 * reach), sizes, end.margin).verdict
        end = replace(end, verdict="stalled") if along == "stalled" else end
        # A Hessian that was measured across a corner means nothing, nor does the check along its axes.
        is_sharp = along != "plateau" and has_corner(box, here, reach, end.margin)
    if before.verdict in ("plateau", "level") and not (gained or is_sharp):
        return replace(before, box=end.box, point=end.point, margin=end.margin)
    yield "The loss is not smooth near the end, so the last steps were found by search."
    return replace(end, is_blind=gained and before.verdict != "corner" and _is_small(end))


def _polish(end: State) -> Stage:
    """Newton steps too small for the loss to show, which still shrink the slope toward `tol`."""
    model, evaluate, bounds = end.model, Evaluator(end.box), end.box.bounds
    assert model is not None
    here = evaluate(end.point.params)
    for _ in range(5):
        step = within_bounds(model.quadratic.with_slope(here.slope), here.params, bounds, 1.0).step(1.0)[0]
        here = evaluate(clip(here.params + step, bounds))
        if not here.loss <= model.here.loss + 100 * model.resolution:
            break
        yield replace(end, point=here)
    return end


def _restart_from(end: State, origin: Point) -> Vector | None:
    """Where to go on, if sizes and probes that were taken from a distant `origin` are too coarse here."""
    box, here = end.box, end.point
    if (nearer := _out_of_crevice(box, here)) is not None:
        return nearer
    if end.is_blind or end.verdict == "adrift":
        return here.params
    if end.verdict == "budget":
        return None
    shrunk = np.abs(here.params) < SHRUNK * np.abs(origin.params)
    if not shrunk.any():
        return None
    zeroed = clip(np.where(shrunk, 0.0, here.params), box.bounds)
    loss, zero = box.loss(zeroed), min(end.model.least_rise, TINY) if end.model else 0.0
    is_zero = 0 <= loss <= zero and 0 <= here.loss < TINY
    lowest = Point(zeroed, loss, here.slope) if loss < here.loss else here
    if _is_small(end) and lowest.loss:
        lower = lower_at_any_scale(box, lowest, shrunk, origin.params)
        if lower is not None:
            return lower
    if is_zero or end.verdict == "corner" or math.isclose(loss, here.loss, rel_tol=1e-12):
        return None  # Their answer is zero, which has no size to find; or the proof found its own scales.
    return lowest.params


def _out_of_crevice(box: BlackBox, here: Point) -> Vector | None:
    """Zeros, if they are lower, and the valley here is too narrow for parameters this large to follow."""
    if len(here.params) < 2 or not here.loss > TINY:
        return None
    blurred = here.params * (1 + CREVICE * np.cos(np.arange(len(here.params))))
    if not box.loss(clip(blurred, box.bounds)) > 2 * here.loss:
        return None
    zeros = clip(np.zeros(len(here.params)), box.bounds)
    with suppress(Exception):  # The descent never went there, so the function may refuse in any way.
        return zeros if box.loss(zeros) < here.loss / 2 else None
    return None


def _overturns(end: State, before: State) -> bool:
    """Whether a restart's end tells more than the one `before`. A restart may stall at a bottom."""
    loss = end.point.loss
    gain = before.point.loss - loss
    if end.verdict == "stalled":
        return abs(loss) > TINY and gain > 1e-6 * abs(loss)
    margin = end.model.margin if end.model else 1e3 * end.box.resolution(loss)
    return gain > max(margin, end.margin)


def _reconsidered(task: Task, end: State) -> State:
    """The verdict in the light of the whole fall from the start."""
    loss = end.point.loss
    fall, zero = task.start.loss - loss, end.model.least_rise if end.model else 0.0
    if end.verdict in ("plateau", "stalled") and fall and 0 <= loss <= min(zero, 1e-20 * fall):
        return replace(end, verdict="bottom")  # A loss such as a hinge reaches zero, and stays there.
    if end.verdict != "budget" and end.box.noise > 1e-3 * max(fall, abs(loss)):
        return replace(end, verdict="stalled")
    return end
