"""Following the floor of a narrow valley, to see whether it rises, stays level or leads on down.

A straight probe soon climbs the wall of a valley that bends, and so takes any place on its floor for a
bottom. Here one parameter is moved a long way, and the others descend again: a statistician's profile.
"""

import math
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from downslope.descent.blackbox.hessians import Frame, Survey
from downslope.descent.blackbox.optimality import Inspection, inspect
from downslope.descent.blackbox.trust_region import Newton
from downslope.descent.bounds import Bounds, Mask, clip, movable
from downslope.descent.curvature import scaled_axes
from downslope.descent.point import Point, Vector

NARROW = 1e-6  # A floor is followed if its curvature is under this share of its walls'. More costs time.
FLOOR_MOST = 50  # Parameters. Each look along the floor costs several surveys.
QUIET = 1e-11  # With more doubt than this share of the loss, a weak parameter would pass for an idle one.
SHIFT = 0.1  # The share of a parameter by which it is moved. More is surer to show a rise, and to get lost.
LEVEL = 1e-8  # A level floor rises by less than this share of the wall that the same move would climb.


def look_closer(newton: Newton, survey: Survey) -> Inspection | None:
    """What is wrong with a place that looks like a bottom along the axes of its bowl, if anything is."""
    if newton.frame.is_plain or len(newton.sizes) > FLOOR_MOST:
        return None
    return _along_idle_parameters(newton) or follow_floor(newton, survey)


def _along_idle_parameters(newton: Newton) -> Inspection | None:
    """A parameter that has ceased to matter can hide in an axis of the bowl that has a trace of others."""
    here, sizes = newton.here, newton.sizes
    idle = np.abs(newton.bowl.matrix.diagonal()) * sizes * sizes < NARROW * abs(here.loss)
    probes = np.diag(1e-3 * sizes)[idle & movable(here, newton.terrain.bounds)]
    if not 0 < len(probes) < len(sizes) or newton.doubt > QUIET * abs(here.loss):
        return None
    found = inspect(newton.terrain, here.params, here.loss, probes, sizes, newton.margin())
    if found.ground == "plateau" and found.direction is sizes:  # None of them matters either way.
        return replace(found, ground="level", direction=probes.sum(axis=0))
    return found if found.ground in ("slope", "plateau") else None


def follow_floor(newton: Newton, survey: Survey) -> Inspection | None:
    """None if there is no narrow valley here, or if its floor rises both ways."""
    axis, flat_axes = _gentlest_axis(newton)
    if not flat_axes:
        return None
    params, floor = newton.here.params, _Floor(newton, survey, axis)
    scales = np.where(np.abs(params) > 1e-3 * newton.sizes, np.abs(params), newton.sizes)
    # Several flat axes come mixed, so the parameter that leads one of them need not be free to move.
    leaders = np.argsort(-np.abs(axis) / scales)[: min(np.count_nonzero(axis), 2 * flat_axes, 4)].tolist()
    for at in leaders if flat_axes > 1 else leaders[:1]:
        if found := floor.look_both_ways(at, SHIFT * scales[at]):
            return found if found.ground == "slope" else floor.past_zero(leaders) or found
    return None


def _gentlest_axis(newton: Newton) -> tuple[Vector, int]:
    """The axis, and how many are flat enough to be a floor."""
    moving = movable(newton.here, newton.terrain.bounds) & (newton.bowl.matrix.diagonal() != 0)
    axis = np.zeros(len(moving))
    if moving.sum() < 2:
        return axis, 0
    curvatures, axes, units = scaled_axes(newton.bowl.matrix[moving][:, moving])
    axis[moving] = axes[:, 0] / units
    return axis, int((curvatures < NARROW).sum())


@dataclass(frozen=True)
class _Floor:
    """The valley that leaves the end of `newton` along `axis`."""

    newton: Newton
    survey: Survey
    axis: Vector

    @property
    def margin(self) -> float:
        return max(self.newton.margin(), 1e3 * self.newton.doubt)

    def look_both_ways(self, at: int, shift: float) -> Inspection | None:
        here, level = self.newton.here, None
        wall = abs(self.newton.bowl.matrix[at, at]) * shift**2
        for move in (shift, -shift):
            there = self.moved(at, move)
            if there.loss < here.loss - self.margin:
                return self.downhill(at, move, there)
            if there.loss - here.loss <= self.margin <= LEVEL * wall:
                level = Inspection("level", there.params - here.params, here.params, here.loss)
        return level

    def past_zero(self, positions: list[int]) -> Inspection | None:
        """Where two terms of a curve have merged, a way down opens once one's weight changes its sign."""
        here = self.newton.here
        for at in positions:
            there = self.moved(at, -(1 + SHIFT) * here.params[at])
            if there.loss < here.loss - self.margin:
                return Inspection("slope", self.axis, there.params, there.loss)
        return None

    def moved(self, at: int, move: float) -> Point:
        """The place on the floor where one parameter has changed by `move`. Its slope is not measured."""
        newton, here, bounds = self.newton, self.newton.here, self.newton.terrain.bounds
        straight = here.params + move / self.axis[at] * self.axis
        place = clip(straight, bounds)
        loss = newton.terrain.loss(place) if place[at] == straight[at] else math.nan
        if not math.isfinite(loss):
            return Point(place, math.inf, here.slope)
        rest = np.arange(len(place)) != at
        start = Point(place[rest], loss, here.slope[rest])
        frame = Frame.along_parameters(1e-4 * newton.bowl.units[rest])
        other = Newton(newton.terrain.holding(at, place[at]), start, newton.sizes[rest], frame, newton.gait)
        end = _settle(other, self.survey)
        return Point(np.insert(end.params, at, place[at]), end.loss, here.slope)

    def downhill(self, at: int, move: float, lowest: Point) -> Inspection:
        """Lengthen a move that fell for as long as it falls further."""
        for factor in (3, 9):
            further = self.moved(at, factor * move)
            if not further.loss < lowest.loss:
                break
            lowest = further
        return Inspection("slope", self.axis, lowest.params, lowest.loss)


def runs_off(newton: Newton, far: Mask, survey: Survey) -> bool:
    """Whether the loss is the same with the `far` parameters doubled, once the rest adjust."""
    here, bounds = newton.here, newton.terrain.bounds
    place = clip(np.where(far, 2 * here.params, here.params), bounds)
    low, high = (-np.inf, np.inf) if bounds is None else (bounds.low, bounds.high)
    beyond = Bounds(np.where(far & (place > 0), place, low), np.where(far & (place < 0), place, high))
    start = Point(place, newton.terrain.loss(place), here.slope)
    if not (beyond.free.all() and math.isfinite(start.loss)):
        return False
    terrain = replace(newton.terrain, bounds=beyond, thrifty=True)
    rise = _settle(Newton(terrain, start, newton.sizes, newton.frame, newton.gait), survey).loss - here.loss
    return -1e-2 * abs(here.loss) - 10 * newton.doubt <= rise <= 1e-7 * abs(here.loss) + 10 * newton.doubt


def _settle(newton: Newton, survey: Survey) -> Point:
    """Where a short descent ends. It is shorter where surveys are dear."""
    for _ in islice(newton.walk([survey]), max(3, min(20, 300 // len(newton.sizes)))):
        pass
    return newton.here
