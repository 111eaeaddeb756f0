"""How large the parameters, the rows and the loss are around a place, from the values at a few probes.

Every penalty and tolerance is a multiple of these, which is why no unit changes the answer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from downslope.descent.blackbox.stages import NEWTON_MOST
from downslope.descent.bounds import Bounds, clip
from downslope.descent.point import Vector
from downslope.functions.constrained.constraints import Constraints

PROBES = 6
STRIDE = 0.03  # The probes' share of each size: long enough to see a curve where there is no slope.
ONE_BY_ONE = 40  # Up to this many parameters near zero each get a size of their own; more share a factor.
NEAR_ZERO = 1e-3  # A parameter whose whole value changes the functions by less than this share has no size.
EVENING = 100.0  # How many times its own value a parameter's size may be, to match the others.
SHARP = 1e-2  # A row that turns within this share of the sizes sets smaller ones.
LEAST_SHARE = 1e-8  # Of its first size, a parameter keeps this much: a bottom at zero has no scale.


@dataclass(frozen=True, eq=False)
class Scales:
    """`rows` and `loss` are how much those change as the parameters move by their `sizes`.

    `loss` includes the loss itself. `share` is what a penalty must outweigh: one parameter's share of the
    change in the loss and in the rows at their prices. No size falls under `least`.
    """

    sizes: Vector
    rows: Vector
    loss: float
    share: float
    least: Vector


def measure(
    constraints: Constraints, params: Vector, multipliers: Vector, former: Scales | None = None
) -> Scales:
    """The scales at `params`. A parameter that has shrunk keeps as much of its `former` size as fits."""
    function, bounds = constraints.function, constraints.function.bounds

    def both(place: Vector) -> Vector:
        return np.append(function.loss(place), constraints.values(place))

    here, own, prices = both(params), np.abs(params), np.append(1.0, np.abs(multipliers))
    slopes, curvatures = _spreads(both, params, own, bounds)
    ends = constraints.distances(here[1:])
    if former is None:
        # A row is as large as its distance from its nearest end.
        magnitudes = np.append(abs(here[0]), ends) + slopes + curvatures
        weights, most = np.where(magnitudes > 0, 1 / magnitudes, 0.0), np.full(len(own), np.inf)
    else:
        magnitude = abs(here[0]) + prices @ (slopes + curvatures)
        weights, most = prices / (magnitude or math.inf), former.sizes

    def change(move: Vector, weights: Vector = weights) -> float:
        return float(weights @ np.abs(both(clip(params + move, bounds)) - here))

    sizes = _sizes(change, params, most, bounds)
    if len(sizes) > NEWTON_MOST:
        by_loss = weights if former else weights * (np.arange(len(weights)) == 0)
        sizes = _evened(partial(change, weights=by_loss), sizes, most if former else EVENING * sizes)
    least = former.least if former else LEAST_SHARE * sizes
    sizes = np.maximum(sizes, least)
    slopes, curvatures = _spreads(both, params, sizes, bounds)
    for _ in range(3):  # A row may turn within a far shorter move, as a small disc far from zero does.
        turns = (slopes[1:] + np.sqrt(ends * curvatures[1:])) / curvatures[1:]
        if (turn := turns[turns > 0].min(initial=1.0)) > SHARP:
            break
        sizes = np.maximum(sizes * turn, np.maximum(least, LEAST_SHARE * own))
        slopes, curvatures = _spreads(both, params, sizes, bounds)
    rows = np.maximum(slopes[1:] + curvatures[1:], np.abs(constraints.excess(here[1:])))
    count = max(len(params), 1)
    loss = float(slopes[0] + curvatures[0] + abs(here[0])) or (former.loss if former else 1.0)
    share = float(slopes[0] / math.sqrt(count) + prices @ curvatures / count)
    rows = np.where(rows > 0, rows, former.rows if former else np.where(here[1:] == 0, 1.0, np.abs(here[1:])))
    return Scales(sizes, rows, loss, max(share, 1e-8 * loss), least)


def _spreads(
    both: Callable[[Vector], Vector], params: Vector, sizes: Vector, bounds: Bounds | None
) -> tuple[Vector, Vector]:
    """The typical first and second differences of each function over a random move of `sizes`."""
    random, firsts, seconds = np.random.default_rng(0), [], []
    for _ in range(PROBES):
        move = sizes * random.uniform(0.5, 1.5, len(sizes)) * random.choice((-1, 1), len(sizes))
        for stride in STRIDE * 0.03 ** np.arange(5):  # Shorter, while a probe leaves the domain.
            ahead, behind = clip(params + stride * move, bounds), clip(params - stride * move, bounds)
            one, middle, other = both(ahead), both((ahead + behind) / 2), both(behind)
            if math.isfinite((one + middle + other).sum()):
                firsts.append(np.abs(one - other) / (2 * stride))
                seconds.append(np.abs(one + other - 2 * middle) / stride**2)
                break
    if not firsts:
        return np.zeros(len(middle)), np.zeros(len(middle))
    return np.mean(firsts, axis=0), np.mean(seconds, axis=0)


def _sizes(change: Callable[[Vector], float], params: Vector, most: Vector, bounds: Bounds | None) -> Vector:
    """Each parameter's magnitude or, if that is near zero, the move (up to `most`) whose `change` is 1."""
    sizes, ways = np.abs(params), np.ones(len(params))
    if bounds is not None:
        above, below = bounds.high - params, params - bounds.low
        ways, most = np.where(above >= below, 1.0, -1.0), np.minimum(most, np.maximum(above, below))
    small = np.flatnonzero(sizes < 0.1 * most)
    if len(small) > ONE_BY_ONE:
        small = small[sizes[small] <= NEAR_ZERO * np.where(np.isfinite(most), most, 0.0)[small]]
    groups = [small] if len(small) > ONE_BY_ONE else list(small[:, None])
    for group in groups:
        move = np.zeros(len(params))
        move[group] = (ways * sizes)[group]
        if move.any() and not change(move) <= NEAR_ZERO * len(group):
            continue
        is_capped = bool(np.isfinite(most[group]).all())
        units = most[group] if is_capped else np.where(sizes[group] > 0, sizes[group], 1.0)
        move[group] = ways[group] * units
        factor = _longest(lambda factor, move=move: change(factor * move) <= 1, is_capped)  # type: ignore[misc]
        sizes[group] = np.maximum(sizes[group], factor * units)
    return sizes


def _evened(change: Callable[[Vector], float], sizes: Vector, most: Vector) -> Vector:
    """Small sizes raised towards the large ones, as far as the loss bears it.

    Like parameters that happen to differ in value would get unlike penalties, which slows L-BFGS tenfold.
    """
    raised = np.minimum(np.quantile(sizes, 0.9), most)
    move = np.where(raised > sizes, raised, 0.0) * np.random.default_rng(0).choice((-1, 1), len(sizes))
    return np.maximum(sizes, raised * _longest(lambda factor: change(factor * move) <= 10, is_capped=True))


def _longest(is_short: Callable[[float], bool], is_capped: bool) -> float:
    """The factor at which `is_short` turns false, by bisection of its logarithm; 1 if there is none."""
    begins_short = is_short(1.0)
    if begins_short and is_capped:
        return 1.0
    near, way = 0.0, 1.0 if begins_short else -1.0
    for far in way * np.array([1.0, 2, 4, 8, 16, 32]):
        if is_short(10**far) != begins_short:
            while abs(far - near) > 0.05:
                middle = (near + far) / 2
                near, far = (middle, far) if is_short(10**middle) == begins_short else (near, middle)
            return float(10 ** min(near, far))
        near = far
    return 1.0
