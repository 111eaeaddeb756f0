"""A learning rate from the Hessian at the start: descent is stable under 2 / its largest eigenvalue."""

import math
from dataclasses import dataclass

import numpy as np

from downslope.descent.bounds import Bounds, movable, open_slope
from downslope.descent.curvature import Curvature, extreme_eigenvalues
from downslope.descent.finite_differences import hessian_product
from downslope.descent.first_order.batches import Batches
from downslope.descent.first_order.rules import MOMENTUM
from downslope.descent.point import Point, Vector

# Parameters whose scales are further apart than this get a rate each. Curvatures differ by its square.
UNEQUAL = 10.0
SAMPLED_BATCHES = 8  # More of them catch rarer sharp batches, and cost a few slopes each.


@dataclass(frozen=True)
class Rate:
    """A rate and a diagonal preconditioner: a rule sees `slope * weights`, and moves by `rate * units`."""

    rate: float
    units: Vector | float = 1.0
    weights: Vector | float = 1.0


def whole_batch_rate(rule: str, start: Point, curvature: Curvature, bounds: Bounds | None) -> Rate:
    """A first rate of half the largest stable one. The walk adjusts it from there."""
    units = units_of(curvature.diagonal)
    # With each parameter in units of its own curvature, no eigenvalue is larger than their number.
    largest = (
        curvature.largest
        if isinstance(units, float)
        else float(np.count_nonzero(np.asarray(curvature.diagonal)))
    )
    slope = open_slope(start, bounds) * units
    rate = _plain_rate(largest, start, slope)
    if rule == "adam":
        size = float(np.abs(slope).max()) or 1.0
        return Rate(rate * size, units, units / size)
    return Rate(rate, units, units)


def mini_batch_rate(
    rule: str,
    start: Point,
    curvature: Curvature,
    bounds: Bounds | None,
    batches: Batches,
    batch_size: int,
    steps: int,
) -> Rate:
    """A rate that is stable on the sharper batches. The walk lets it fall to zero over its `steps`."""
    units = 1.0 if batches.epoch else units_of(curvature.diagonal)
    slope = open_slope(start, bounds) * units
    rate = _plain_rate(batch_eigenvalue(start, bounds, batches, batch_size, units), start, slope)
    if rule != "adam":
        return Rate(rate * (1 - MOMENTUM) if rule == "momentum" else rate, units, units)
    # Adam's rate is a distance. Noise makes its steps a random walk, which covers the root of their number.
    size = float(np.abs(slope).max()) or 1.0
    distance = float(np.abs(curvature.step / units).max())
    if not distance < 1e4 * rate * size:
        distance = 10 * rate * size
    return Rate(
        distance * min(0.3, 4 / math.sqrt(max(steps, 1))), units, 1.0 if batches.epoch else units / size
    )


def batch_eigenvalue(
    here: Point, bounds: Bounds | None, batches: Batches, batch_size: int, units: Vector | float = 1.0
) -> float:
    """The Hessian's largest eigenvalue over a few batches. It is larger on small batches than on all rows."""
    random, moving = np.random.default_rng(0), movable(here, bounds)

    def on_one_batch() -> float:
        rows = random.choice(batches.rows, min(batch_size, batches.rows), replace=False)
        slope = batches.slope(here.params, rows)
        product = hessian_product(
            lambda params: batches.slope(params, rows), here.params, slope, moving, bounds, units
        )
        return extreme_eigenvalues(product, moving, probes=5)[1]

    return max(on_one_batch() for _ in range(SAMPLED_BATCHES)) if moving.any() else 0.0


def units_of(diagonal: Vector | None) -> Vector | float:
    """Each parameter's unit from its own curvature, or 1 for all if those are alike."""
    if diagonal is None or not (diagonal > 0).any():
        return 1.0
    curved = diagonal[diagonal > 0]
    if curved.max() <= UNEQUAL**2 * curved.min():
        return 1.0
    return np.where(diagonal > 0, diagonal, curved.max()) ** -0.5


def straight_rate(start: Point, slope: Vector) -> float:
    """The rate at which a step would take a tenth off the loss, if that were straight."""
    steepness = float(slope @ slope) or 1.0
    return 0.1 * (abs(start.loss) or math.sqrt(steepness)) / steepness


def _plain_rate(largest: float, start: Point, slope: Vector) -> float:
    """One over the curvature, unless there is next to none."""
    straight = straight_rate(start, slope)
    return 1 / largest if largest * straight > 1e-6 else straight
