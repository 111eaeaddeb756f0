"""Where the slopes come from: a formula, autodiff or finite differences. The first two are checked."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from downslope.descent.blackbox.nudging import Evaluator, nudge_all
from downslope.descent.blackbox.objective import BlackBox
from downslope.descent.blackbox.stages import NEWTON_MOST
from downslope.descent.finite_differences import forward
from downslope.descent.point import Objective, Point, Vector
from downslope.descent.run import Finding
from downslope.descent.settings import Settings
from downslope.errors import InputError
from downslope.functions.autodiff.errors import CannotFollow, Converts, UnknownUfunc, Unused
from downslope.functions.domain import OFF_DOMAIN, is_arithmetic
from downslope.functions.function import Function
from downslope.functions.slope_check import Mismatch, agree, find_mismatch, nearby, same_loss
from downslope.words import listing, number

Gradient = Callable[..., Any] | str | None
FEW = 3  # With this few parameters, or with residuals, the Hessian's probes give the slopes too.
MANY = 30  # With more parameters than this, autodiff is worth a slow import and a second try.
BY_NUDGING = "Slopes came from nudging each parameter up and down"


@dataclass(frozen=True)
class Slopes:
    """The function as a `box` with its slopes, whose `source` is "formula", "autodiff" or "nudge".

    `first` is the start, if its slope is known already.
    """

    box: BlackBox
    source: str
    story: str
    findings: tuple[Finding, ...] = ()
    first: Point | None = None


def choose_slopes(
    function: Function,
    box: BlackBox,
    start: Vector,
    loss: float,
    gradient: Gradient,
    nudge: float | None,
    settings: Settings,
) -> Slopes:
    """A wrong formula is set aside, unless the rate was set by hand: the textbook rule follows it."""
    by_hand = settings.learning_rate is not None
    if nudge is not None:
        story = f"Slopes came from nudging each parameter by {number(nudge)}."
        return Slopes(replace(box, exact=partial(forward, box.loss, nudge, box.bounds)), "nudge", story)
    if gradient == "nudge" or not len(start):
        return Slopes(box, "nudge", f"{BY_NUDGING}.")
    if gradient is None and len(start) <= NEWTON_MOST and not settings.textbook:
        return _for_newton(function, box, start, loss)
    if not callable(gradient):
        return _autodiff(function, box, start, forced=gradient == "autodiff")
    what = (
        "The gradient (of the summed squares: 2 * residuals @ jacobian)"
        if function.squares
        else "The gradient"
    )
    function.shape.flatten(function.ask(gradient, start), what)  # Errors here are the user's.
    formula = partial(_by_formula, function, gradient)
    slopes = Slopes(replace(box, exact=formula, by_formula=True), "formula", "Slopes came from your formula.")
    mismatch = _mismatch(function, box, formula(nearby(box, start)))
    if mismatch is None:
        return slopes
    if not by_hand:
        slopes = _autodiff(function, box, start, forced=False)
    return replace(slopes, findings=(_wrong_gradient(function, mismatch, replaced=not by_hand),))


def recheck(function: Function, slopes: Slopes, start: Vector, end: Vector) -> Slopes | None:
    """Slopes by nudging, if those in use are wrong near `end`."""
    box = slopes.box
    point = Evaluator(box)(nearby(box, end, start))
    mismatch = _mismatch(function, box, point)
    if mismatch is None and (slopes.source == "formula" or has_true_loss(function, box, point)):
        return None
    story = f"{BY_NUDGING}, because the {slopes.source} slopes went wrong on the way."
    found = slopes.findings
    if mismatch and slopes.source == "formula":
        found += (_wrong_gradient(function, mismatch, True, "Near the end"),)
    return Slopes(BlackBox(box.loss, box.bounds, residuals=box.residuals), "nudge", story, found)


def has_true_loss(function: Function, box: BlackBox, point: Point) -> bool:
    """JAX and torch trace the very arithmetic that they run, so only autograd's value can be wrong."""
    return bool(function.library) or function.varies or same_loss(box, point)


def _mismatch(function: Function, box: BlackBox, point: Point) -> Mismatch | None:
    if function.varies and not box.noise:  # Noise of an unknown size would pass for a slope.
        return None
    is_short = function.library is not None and function.library.dtype != "float64"
    return find_mismatch(box, point, is_coarse=is_short or function.varies)


def _wrong_gradient(
    function: Function, mismatch: Mismatch, replaced: bool, where: str = "Near the start"
) -> Finding:
    ratio = mismatch.claimed / mismatch.measured if mismatch.measured else math.nan
    if abs(ratio + 1) < 0.01:
        cause = "the sign is wrong"
    elif math.isfinite(ratio) and ratio:
        cause = f"it is off by a factor of {number(ratio, 3)}"
    else:
        cause = "a term may be missing"
    message = (
        f"The gradient is wrong for {listing(map(function.name, mismatch.positions))}. {where} it gives "
        f"{number(mismatch.claimed)} for {function.name(mismatch.positions[0])!r}, where the loss has "
        f"a slope of {number(mismatch.measured)}: {cause}. "
    )
    advice = "It was set aside. Fix it, or leave it out." if replaced else "Fix it, or leave it out."
    return Finding("wrong_gradient", message + advice, fault=True)


def _by_formula(function: Function, gradient: Callable[..., Any], params: Vector) -> Point:
    loss = function.loss(params)
    if math.isfinite(loss):
        try:
            answer = function.ask(gradient, params)
        except OFF_DOMAIN as error:
            if not is_arithmetic(error):  # The loss is defined here, so this is a bug in the formula.
                raise
            function.error = error
        else:
            return Point(params, loss, function.narrow(function.shape.flatten(answer, "The gradient")))
    return Point(params, loss, np.full(len(params), np.nan))


def _for_newton(function: Function, box: BlackBox, start: Vector, loss: float) -> Slopes:
    """Autodiff, checked against the nudges that Newton's method needs at the start anyway."""
    nudged = nudge_all(box, start, loss)
    slopes = _autodiff(function, replace(box, nudged=nudged), start, forced=False)
    if slopes.box.exact is None:
        return replace(slopes, first=nudged.point)
    if len(start) > FEW and not function.squares:
        return slopes
    story = slopes.story[:-1] + ", except where the probes of the curvature gave them as well."
    return Slopes(
        replace(slopes.box, spares_exact=True), slopes.source, story, first=slopes.first or nudged.point
    )


def _autodiff(
    function: Function, box: BlackBox, start: Vector, forced: bool, converts: bool = False
) -> Slopes:
    """Autodiff if it is right near the start, and else nudging. Only if `forced` may it change NumPy."""
    name = {"jax": "JAX", "torch": "torch"}[function.library.name] if function.library else "autograd"
    differentiate = partial(function.by_autodiff, at_any_cost=forced, converts=converts)
    exact = partial(_or_else, function, differentiate, Evaluator(box))
    followed = Slopes(replace(box, exact=exact), "autodiff", f"Slopes came from autodiff ({name}).")
    is_true = partial(has_true_loss, function, box)
    point = _attempt(differentiate, start) if box.nudged else None
    if box.nudged and isinstance(point, Point) and agree(point, box.nudged.point) and is_true(point):
        return replace(followed, first=replace(point, loss=box.nudged.point.loss))
    if not isinstance(point, Exception):
        point = _attempt(differentiate, nearby(box, start))
    if isinstance(point, Point) and is_true(point) and _mismatch(function, box, point) is None:
        return followed
    failure = point if isinstance(point, Exception) else None
    if isinstance(failure, Unused) and abs(box.loss(nearby(box, start)) - box.loss(start)) <= 3 * box.noise:
        raise InputError(
            "The loss does not depend on its parameters, so nothing can move. A torch module holds its own "
            "weights: start from dict(module.named_parameters()), and call it as "
            "torch.func.functional_call(module, params, (x,))."
        )
    if isinstance(failure, UnknownUfunc) and (forced or len(start) > MANY) and _load_scipy_rules():
        return _autodiff(function, box, start, forced, converts)
    if failure and forced and not (converts or function.library):
        return _autodiff(function, box, start, forced, converts=True)
    why = f"{name} gets this function's value or slope wrong"
    if failure:
        cause = str(failure) if isinstance(failure, CannotFollow) else f"it then raised {failure!r:.100}"
        why = f"{name} cannot follow the function: {cause}"
    if forced:
        raise InputError(
            f"gradient='autodiff' cannot be used: {why}. Leave gradient out to nudge."
        ) from failure
    advice = (
        " gradient='autodiff' may get past that, and be much quicker."
        if isinstance(failure, Converts)
        else ""
    )
    return Slopes(box, "nudge", f"{BY_NUDGING}, because {why}.{advice}")


def _attempt(differentiate: Objective, params: Vector) -> Point | Exception:
    try:
        return differentiate(params)
    except Exception as error:  # Any code at all may refuse a traced array, with any error at all.
        return error


def _load_scipy_rules() -> bool:
    """Import autograd's slopes of `scipy.special`, if they may help and are new. It takes about a second."""
    wanted = "scipy.special" in sys.modules and "autograd.scipy.special" not in sys.modules
    return wanted and bool(import_module("autograd.scipy.special"))


def _or_else(function: Function, differentiate: Objective, by_nudging: Objective, params: Vector) -> Point:
    """Autodiff, with a nudge wherever it fails: in a branch it cannot follow, or at the root of zero."""
    point = _attempt(differentiate, params)  # If the fault is the function's own, the nudge meets it again.
    if isinstance(point, Exception) or (math.isfinite(point.loss) and not math.isfinite(point.slope.sum())):
        return by_nudging(params)
    if point.loss < function.lowest[0]:
        function.lowest = point.loss, params
    return point
