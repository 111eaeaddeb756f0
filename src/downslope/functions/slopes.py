"""Where the slopes come from: a formula, autodiff or nudging. The first two are checked against a nudge."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

import numpy as np

from downslope.descent.blackbox.nudging import Nudger
from downslope.descent.blackbox.objective import Terrain
from downslope.descent.blackbox.stages import NEWTON_MOST
from downslope.descent.point import Objective, Point, Vector
from downslope.descent.run import Finding
from downslope.descent.settings import Settings
from downslope.errors import InputError
from downslope.functions.function import OFF_DOMAIN, Function, is_of_the_domain
from downslope.functions.slope_check import Mismatch, agree, find_mismatch, nearby
from downslope.words import listing, number

Gradient = Callable[..., Any] | str | None
THRIFTY = 3  # With this few parameters, or with residuals, the probes of the curvature give the slopes too.
MANY = 30  # With more parameters than this, autodiff is worth a slow import and a second try.
BY_NUDGING = "Slopes came from nudging each parameter up and down"


@dataclass
class Slopes:
    """`exact` is None when slopes come from `nudger`. `source` is "formula", "autodiff" or "nudge".

    `first` is the start, if its slope is known already. For `thrifty`, see `Terrain`.
    """

    nudger: Nudger
    exact: Objective | None
    source: str
    story: str
    findings: list[Finding] = field(default_factory=list)
    first: Point | None = None
    thrifty: bool = False

    def __call__(self, params: Vector) -> Point:
        return (self.exact or self.nudger)(params)


def choose_slopes(
    function: Function,
    terrain: Terrain,
    start: Vector,
    loss: float,
    gradient: Gradient,
    nudge: float | None,
    settings: Settings,
) -> Slopes:
    """A wrong formula is set aside, unless the rate was set by hand: the textbook rule follows it."""
    by_hand = settings.learning_rate is not None
    nudger = Nudger(terrain, start)
    if nudge is not None:
        story = f"Slopes came from nudging each parameter by {number(nudge)}."
        return Slopes(nudger, _forward(terrain, nudge), "nudge", story)
    if gradient == "nudge" or not len(start):
        return Slopes(nudger, None, "nudge", f"{BY_NUDGING}.")
    if gradient is None and len(start) <= NEWTON_MOST and not settings.textbook:
        return _for_bowls(function, terrain, nudger, nudger(start, loss))
    if not callable(gradient):
        return _autodiff(function, terrain, nudger, start, forced=gradient == "autodiff")
    what = (
        "The gradient (of the summed squares: 2 * residuals @ jacobian)"
        if function.squares
        else "The gradient"
    )
    function.shape.flatten(function.ask(gradient, start), what)  # Errors here are the user's.
    slopes = Slopes(nudger, _formula(function, gradient, nudger), "formula", "Slopes came from your formula.")
    mismatch = find_mismatch(terrain, slopes(nearby(terrain, start)))
    if mismatch is None:
        return slopes
    if not by_hand:
        slopes = _autodiff(function, terrain, nudger, start, forced=False)
    slopes.findings.append(_wrong_gradient(function, mismatch, replaced=not by_hand))
    return slopes


def recheck(
    function: Function, terrain: Terrain, slopes: Slopes, start: Vector, end: Vector
) -> Slopes | None:
    """Slopes by nudging, if those in use are wrong near `end`."""
    mismatch = find_mismatch(terrain, slopes(nearby(terrain, end, start)))
    if mismatch is None:
        return None
    story = f"{BY_NUDGING}, because the {slopes.source} slopes went wrong on the way."
    found = [_wrong_gradient(function, mismatch, True, "Near the end")] if slopes.source == "formula" else []
    return Slopes(slopes.nudger, None, "nudge", story, slopes.findings + found)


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


def _forward(terrain: Terrain, nudge: float) -> Objective:
    """The textbook's forward difference. At an upper bound it looks back instead."""

    def objective(params: Vector) -> Point:
        loss, slope = terrain.loss(params), np.empty(len(params))
        for at in range(len(params)):
            below, above = terrain.room(params, at)
            step = min(nudge, above) if above >= min(nudge, below) else -min(nudge, below)
            slope[at] = (terrain.loss_with(params, at, params[at] + step) - loss) / step
        return Point(params, loss, slope)

    return objective


def _formula(function: Function, gradient: Callable[..., Any], nudger: Nudger) -> Objective:
    def objective(params: Vector) -> Point:
        loss = function.loss(params)
        if not math.isfinite(loss):
            return nudger(params, loss)
        try:
            answer = function.ask(gradient, params)
        except OFF_DOMAIN as error:
            if not is_of_the_domain(error):  # The loss is defined here, so this is a bug in the formula.
                raise
            function.error = error
            return Point(params, loss, np.full(len(params), np.nan))
        return Point(params, loss, function.narrow(function.shape.flatten(answer, "The gradient")))

    return objective


def _for_bowls(function: Function, terrain: Terrain, nudger: Nudger, nudged: Point) -> Slopes:
    """Autodiff, checked against the nudges that the descent needs at the start anyway."""
    slopes = _autodiff(function, terrain, nudger, nudged.params, forced=False, nudged=nudged)
    thrifty = len(nudged.params) <= THRIFTY or function.squares
    if slopes.exact and thrifty:
        slopes.story = slopes.story[:-1] + ", except where the probes of the curvature gave them as well."
    first = slopes.first or (nudged if thrifty or not slopes.exact else None)
    return replace(slopes, thrifty=thrifty, first=first)


def _autodiff(
    function: Function,
    terrain: Terrain,
    nudger: Nudger,
    start: Vector,
    forced: bool,
    nudged: Point | None = None,
) -> Slopes:
    name = {"jax": "JAX", "torch": "torch"}[function.library.name] if function.library else "autograd"
    followed = Slopes(
        nudger, _guarded(function, nudger, forced), "autodiff", f"Slopes came from autodiff ({name})."
    )
    point = _attempt(function, start, forced) if nudged else None
    if nudged and isinstance(point, Point) and agree(point, nudged):
        return replace(followed, first=replace(point, loss=nudged.loss))
    if not isinstance(point, Exception):
        point = _attempt(function, nearby(terrain, start), forced)
    if isinstance(point, Point) and find_mismatch(terrain, point) is None:
        return followed
    failure = point if isinstance(point, Exception) else None
    if failure and (forced or len(start) > MANY) and _help_autograd(function, failure):
        return _autodiff(function, terrain, nudger, start, forced)
    why = f"{name} cannot follow the function" if failure else f"{name} gets this function's slope wrong"
    if forced:
        raise InputError(
            f"gradient='autodiff' cannot be used: {why}. Leave gradient out to nudge."
        ) from failure
    return Slopes(nudger, None, "nudge", f"{BY_NUDGING}, because {why}.")


def _attempt(function: Function, params: Vector, forced: bool) -> Point | Exception:
    try:
        return function.by_autodiff(params, forced)
    except Exception as error:  # Any code at all may refuse a traced array, with any error at all.
        return error


def _help_autograd(function: Function, failure: Exception) -> bool:
    """Take one more measure that may let autograd follow the function. False if none is left."""
    if "ufunc" in str(failure) and _teach_scipy():
        return True
    if function.library or function.converts:
        return False
    function.converts = True
    return True


def _teach_scipy() -> bool:
    """Load autograd's slopes of `scipy.special`, if they may help and are new. It takes about a second."""
    wanted = "scipy.special" in sys.modules and "autograd.scipy.special" not in sys.modules
    return wanted and bool(import_module("autograd.scipy.special"))


def _guarded(function: Function, nudger: Nudger, forced: bool) -> Objective:
    """Autodiff, with a nudge wherever it fails: in a branch it cannot follow, or at the root of zero."""

    def objective(params: Vector) -> Point:
        try:
            point = function.by_autodiff(params, forced)
        except Exception:  # If the fault is the function's own, the nudge meets it again.
            return nudger(params)
        if math.isfinite(point.loss) and not math.isfinite(point.slope.sum()):
            return nudger(params)
        if point.loss < function.lowest[0]:
            function.lowest = point.loss, params
        return point

    return objective
