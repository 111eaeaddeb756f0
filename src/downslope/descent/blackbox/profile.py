"""Profiles: move one parameter a long way and minimise over the rest, as for a profile likelihood.

A straight probe soon climbs the wall of a curved valley, and so takes any place on its floor for a bottom.
The profile follows the floor, and shows whether it rises, stays level or leads on down.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from downslope.descent.blackbox.hessians import Method, Stencil
from downslope.descent.blackbox.local_model import LocalModel
from downslope.descent.blackbox.optimality import Check, check_along
from downslope.descent.blackbox.state import at_most
from downslope.descent.blackbox.trust_region import trust_region
from downslope.descent.bounds import Bounds, Mask, clip, movable
from downslope.descent.curvature import scaled_eigen
from downslope.descent.point import Point, Vector

NARROW = 1e-6  # A floor is followed if its curvature is under this share of its walls'. More costs time.
PROFILE_MOST = 50  # Parameters. Each place on a profile costs several Hessians.
QUIET = 1e-11  # Of the loss. With a coarser resolution, a weak parameter would pass for an idle one.
SHIFT = 0.1  # The share of a parameter by which it is moved. More is surer to show a rise, and to get lost.
LEVEL = 1e-8  # A level floor rises by less than this share of the wall that the same move would climb.


def check_valley(model: LocalModel, method: Method) -> Check | None:
    """What is wrong with a place that is a bottom along each of the Hessian's axes, if anything is."""
    if model.stencil.is_easy or len(model.sizes) > PROFILE_MOST:
        return None
    return _along_idle_parameters(model) or _along_floor(model, method)


def _along_idle_parameters(model: LocalModel) -> Check | None:
    """A parameter that has ceased to matter can hide in an eigenvector that has a trace of others."""
    here, sizes = model.here, model.sizes
    idle = np.abs(model.quadratic.hessian.diagonal()) * sizes * sizes < NARROW * abs(here.loss)
    probes = np.diag(1e-3 * sizes)[idle & movable(here, model.box.bounds)]
    if not 0 < len(probes) < len(sizes) or model.resolution > QUIET * abs(here.loss):
        return None
    found = check_along(model.box, here.params, here.loss, probes, sizes, model.margin)
    if found.verdict == "plateau" and found.direction is sizes:  # None of them matters either way.
        return replace(found, verdict="level", direction=probes.sum(axis=0))
    return found if found.verdict in ("lower", "plateau") else None


def _along_floor(model: LocalModel, method: Method) -> Check | None:
    """None if there is no narrow valley here, or if its floor rises both ways."""
    axis, flat_axes = _flattest_axis(model)
    if not flat_axes:
        return None
    params, profile = model.here.params, _Profile(model, method, axis)
    scales = np.where(np.abs(params) > 1e-3 * model.sizes, np.abs(params), model.sizes)
    # Several flat axes come mixed, so the parameter that leads one of them need not be free to move.
    leaders = np.argsort(-np.abs(axis) / scales)[: min(np.count_nonzero(axis), 2 * flat_axes, 4)].tolist()
    for at in leaders if flat_axes > 1 else leaders[:1]:
        if found := profile.both_ways(at, SHIFT * scales[at]):
            return found if found.verdict == "lower" else profile.past_zero(leaders) or found
    return None


def _flattest_axis(model: LocalModel) -> tuple[Vector, int]:
    """The eigenvector of least curvature, and how many are flat enough to be a floor."""
    hessian = model.quadratic.hessian
    moving = movable(model.here, model.box.bounds) & (hessian.diagonal() != 0)
    axis = np.zeros(len(moving))
    if moving.sum() < 2:
        return axis, 0
    curvatures, axes, units = scaled_eigen(hessian[moving][:, moving])
    axis[moving] = axes[:, 0] / units
    return axis, int((curvatures < NARROW).sum())


@dataclass(frozen=True)
class _Profile:
    """The floor of the valley that leaves the model's point along `axis`."""

    model: LocalModel
    method: Method
    axis: Vector

    @property
    def margin(self) -> float:
        return max(self.model.margin, 1e3 * self.model.resolution)

    def both_ways(self, at: int, shift: float) -> Check | None:
        here, level = self.model.here, None
        wall = abs(self.model.quadratic.hessian[at, at]) * shift**2
        for move in (shift, -shift):
            there = self.moved(at, move)
            if there.loss < here.loss - self.margin:
                return Check("lower", self.axis, there.params, there.loss)
            if there.loss - here.loss <= self.margin <= LEVEL * wall:
                level = Check("level", there.params - here.params, here.params, here.loss)
        return level

    def past_zero(self, positions: list[int]) -> Check | None:
        """Where two terms of a curve have merged, a way down opens once one's weight changes its sign."""
        here = self.model.here
        for at in positions:
            there = self.moved(at, -(1 + SHIFT) * here.params[at])
            if there.loss < here.loss - self.margin:
                return Check("lower", self.axis, there.params, there.loss)
        return None

    def moved(self, at: int, move: float) -> Point:
        """The place on the floor where one parameter has changed by `move`. Its slope is not measured."""
        model, box, here = self.model, self.model.box, self.model.here
        straight = here.params + move / self.axis[at] * self.axis
        place = clip(straight, box.bounds)
        loss = box.loss(place) if place[at] == straight[at] else math.nan
        if not math.isfinite(loss):
            return Point(place, math.inf, here.slope)
        rest = np.arange(len(place)) != at
        start = Point(place[rest], loss, here.slope[rest])
        stencil = Stencil.along_parameters(1e-4 * model.quadratic.units[rest])
        others = LocalModel.blank(
            box.holding(at, place[at]), start, model.sizes[rest], stencil, model.boldness
        )
        end = _settle(others, self.method)
        return Point(np.insert(end.params, at, place[at]), end.loss, here.slope)


def runs_off(model: LocalModel, far: Mask, method: Method) -> bool:
    """Whether the loss is the same with the `far` parameters doubled, once the rest adjust."""
    here, bounds = model.here, model.box.bounds
    place = clip(np.where(far, 2 * here.params, here.params), bounds)
    low, high = (-np.inf, np.inf) if bounds is None else (bounds.low, bounds.high)
    beyond = Bounds(np.where(far & (place > 0), place, low), np.where(far & (place < 0), place, high))
    start = Point(place, model.box.loss(place), here.slope)
    if not (beyond.free.all() and math.isfinite(start.loss)):
        return False
    box = replace(model.box, bounds=beyond, spares_exact=True)
    end = _settle(LocalModel.blank(box, start, model.sizes, model.stencil, model.boldness), method)
    slack = 10 * model.resolution
    return -1e-2 * abs(here.loss) - slack <= end.loss - here.loss <= 1e-7 * abs(here.loss) + slack


def _settle(model: LocalModel, method: Method) -> Point:
    """Where a short descent ends. It is shorter where Hessians are dear."""
    solver = at_most(max(3, min(20, 300 // len(model.sizes))), trust_region(model, [method]))
    while True:
        try:
            next(solver)
        except StopIteration as end:
            return end.value.point
