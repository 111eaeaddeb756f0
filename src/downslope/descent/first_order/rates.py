"""Finding a learning rate from the curvature at the start."""

import math
from dataclasses import dataclass

import numpy as np

from downslope.descent.bounds import Bounds, movable, open_slope
from downslope.descent.curvature import Bowl, bend_at, extreme_curvatures
from downslope.descent.first_order.batches import Batches
from downslope.descent.first_order.rules import MOMENTUM
from downslope.descent.point import Point, Vector

# Parameters whose scales are further apart than this get a rate each. Curvatures differ by its square.
UNEQUAL = 10.0
SAMPLED_BATCHES = 8  # More of them catch rarer sharp batches, and cost a few slopes each.


@dataclass(frozen=True)
class Pace:
    """A rate, and the units in which a rule works: it sees `slope * weights`, and moves by `rate * units`."""

    rate: float
    units: Vector | float = 1.0
    weights: Vector | float = 1.0


def whole_batch_pace(rule: str, start: Point, bowl: Bowl, bounds: Bounds | None) -> Pace:
    """A first rate of half the largest stable one. The walk adjusts it from there."""
    units = _units(bowl)
    # With each parameter in units of its own curvature, no direction is sharper than their number.
    curvature = (
        bowl.sharpest if isinstance(units, float) else float(np.count_nonzero(np.asarray(bowl.diagonal)))
    )
    slope = open_slope(start, bounds) * units
    rate = _plain_rate(curvature, start, slope)
    if rule == "adam":
        size = float(np.abs(slope).max()) or 1.0
        return Pace(rate * size, units, units / size)
    return Pace(rate, units, units)


def mini_batch_pace(
    rule: str, start: Point, bowl: Bowl, bounds: Bounds | None, batches: Batches, batch_size: int, steps: int
) -> Pace:
    """A rate that is stable on the sharper batches. The walk lets it fall to zero over its `steps`."""
    units = 1.0 if batches.epoch else _units(bowl)
    slope = open_slope(start, bounds) * units
    rate = _plain_rate(batch_sharpness(start, bounds, batches, batch_size, units), start, slope)
    if rule != "adam":
        return Pace(rate * (1 - MOMENTUM) if rule == "momentum" else rate, units, units)
    # Adam's rate is a distance. Noise makes its steps a random walk, which covers the root of their number.
    size = float(np.abs(slope).max()) or 1.0
    distance = float(np.abs(bowl.step / units).max())
    if not distance < 1e4 * rate * size:
        distance = 10 * rate * size
    return Pace(
        distance * min(0.3, 4 / math.sqrt(max(steps, 1))), units, 1.0 if batches.epoch else units / size
    )


def batch_sharpness(
    here: Point, bounds: Bounds | None, batches: Batches, batch_size: int, units: Vector | float = 1.0
) -> float:
    """The largest curvature on a few batches. Small batches are sharper than the whole."""
    random, moving = np.random.default_rng(0), movable(here, bounds)

    def on_one_batch() -> float:
        rows = random.choice(batches.rows, min(batch_size, batches.rows), replace=False)
        slope = batches.slope(here.params, rows)
        bend = bend_at(lambda params: batches.slope(params, rows), here.params, slope, moving, bounds, units)
        return extreme_curvatures(bend, moving, probes=5)[1]

    return max(on_one_batch() for _ in range(SAMPLED_BATCHES)) if moving.any() else 0.0


def _units(bowl: Bowl) -> Vector | float:
    if bowl.diagonal is None or not (bowl.diagonal > 0).any():
        return 1.0
    curved = bowl.diagonal[bowl.diagonal > 0]
    if curved.max() <= UNEQUAL**2 * curved.min():
        return 1.0
    return np.where(bowl.diagonal > 0, bowl.diagonal, curved.max()) ** -0.5


def _plain_rate(curvature: float, start: Point, slope: Vector) -> float:
    """One over the curvature; where the loss is straight, the rate that would take a tenth off it."""
    steepness = float(slope @ slope) or 1.0
    straight = 0.1 * (abs(start.loss) or math.sqrt(steepness)) / steepness
    return 1 / curvature if curvature * straight > 1e-6 else straight
