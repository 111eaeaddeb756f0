"""A change of variables for parameters that drift through many orders of magnitude: descend their logarithms.

In `a * exp(b * year)` the floor of the valley is a straight line in `log(a)` and `b`. In `a` itself it bends
so sharply that every place on it passes for a bottom, and the curvature may not even fit in a float.
"""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from downslope.descent.blackbox.objective import BlackBox
from downslope.descent.blackbox.state import Solver, State
from downslope.descent.bounds import Bounds, Mask, clip
from downslope.descent.point import Point, Vector

DRIFT = 1e3  # A parameter has drifted once it is this many times larger or smaller than it was.
CRAWL = 30  # A descent crawls if this many epochs take off fewer than three digits of the loss.


def drifted(box: BlackBox, here: Point, sizes: Vector) -> Mask:
    """The parameters that are far from their `sizes`, and not merely on their way to zero."""
    ratios = np.abs(here.params) / sizes
    found = (ratios > DRIFT) | ((ratios > 0) & (ratios < 1 / DRIFT))
    shrunk = found & (ratios < 1)
    if shrunk.any() and not _matter(box, here, shrunk):
        return found & ~shrunk
    return found & ~_vanishing(box, here, shrunk)


def _vanishing(box: BlackBox, here: Point, chosen: Mask) -> Mask:
    """Those of the `chosen` that might as well be zero."""
    found = chosen.copy()
    for at in np.flatnonzero(chosen).tolist():
        found[at] = not _matter(box, here, np.arange(len(found)) == at)
    return found


def _matter(box: BlackBox, here: Point, chosen: Mask) -> bool:
    rise = box.loss(clip(np.where(chosen, 0.0, here.params), box.bounds)) - here.loss
    return not rise <= 1e-6 * abs(here.loss) + 10 * box.noise


def until_adrift(solver: Solver, sizes: Vector) -> Solver:
    """The trust region, cut short once it only crawls after a parameter that has drifted."""
    before = math.inf
    try:
        for epoch in itertools.count(1):
            yield (state := next(solver))
            if epoch % CRAWL == 0:
                is_slow, before = not 0 <= state.point.loss < 1e-3 * before, state.point.loss
                if is_slow and drifted(state.box, state.point, sizes).any():
                    break
    except StopIteration as end:
        return end.value
    return replace(state, verdict="adrift")


@dataclass(frozen=True)
class Logarithms:
    """The `box` with each `chosen` parameter as `origin * exp(u - 1)`, so that `u` is 1 in any units."""

    box: BlackBox
    origin: Vector
    chosen: Mask

    @property
    def start(self) -> Vector:
        return np.where(self.chosen, 1.0, self.origin)

    def params(self, inner: Vector) -> Vector:
        return clip(np.where(self.chosen, self.origin * np.exp(inner - 1), inner), self.box.bounds)

    def inner_box(self) -> BlackBox:
        box, exact, residuals = self.box, self.box.exact, self.box.residuals

        def inner_exact(inner: Vector) -> Point:
            assert exact is not None
            point = exact(self.params(inner))
            return Point(inner, point.loss, point.slope * np.where(self.chosen, point.params, 1.0))

        bounds = None
        if box.bounds is not None:
            ends = np.array([box.bounds.low, box.bounds.high])
            logs = np.sort(1 + np.log(np.maximum(ends / self.origin, 0.0)), axis=0)
            bounds = Bounds(*np.where(self.chosen, logs, ends))
        return replace(
            box,
            loss=lambda inner: box.loss(self.params(inner)),
            bounds=bounds,
            exact=inner_exact if exact else None,
            residuals=(lambda inner: residuals(self.params(inner))) if residuals else None,
            nudged=None,
        )

    def can_judge(self, end: Point) -> bool:
        """Whether a bottom here is one. On the way to zero, or at the last float, anything looks level."""
        at_edge = (np.abs(np.log10(np.abs(end.params[self.chosen]))) > 290).any()
        return not (at_edge or _vanishing(self.box, end, self.chosen).any())

    def outer(self, state: State) -> State:
        """The state in the user's parameters. Its model does not carry over."""
        params = self.params(state.point.params)
        point = Point(params, state.point.loss, state.point.slope / np.where(self.chosen, params, 1.0))
        return State(
            replace(self.box, noise=state.box.noise, nudged=None),
            point,
            state.verdict,
            flat=state.flat,
            margin=state.margin,
        )
