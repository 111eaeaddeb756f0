"""What a quantile's errors need in place of a curvature: the density of the targets at their predictions.

Powell's sandwich (1991) takes it from a kernel, so the spread may differ from row to row. Its width comes
from the window of residuals that Hall and Sheather (1988) advise. See Koenker, Quantile Regression, 3.4.
"""

from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from downslope.engines.engine import Engine, add_up
from downslope.models.jit.elementary import exp
from downslope.models.linear.design.matrix import pieces
from downslope.models.linear.design.parametrisation import ParameterSpace
from downslope.models.linear.inference.leverage import Cases
from downslope.models.losses.quantile import Quantile, weighted_quantiles
from downslope.tables.block import Block

SAMPLE_ROWS = 200_000  # These tell the kernel's width.
MOST_OF_TAIL = 0.6  # A window over more of the tail takes in the denser rows beside it.
KERNEL_SHARE = 2 / 3  # Of the window's shorter side.
# The rows needed beyond the quantile: for tails of two sizes, and for each coefficient. With fewer, 95%
# intervals covered under 90%.
TAILS, LEAST_TAIL_ROWS, LEAST_TAIL_ROWS_EACH = (0.01, 0.1), (40, 15), 3
EXACT = 1e-6  # Of a large error. A row with a smaller one is fitted exactly.

FEW_IN_TAIL = "too few rows lie beyond the quantile to tell its error"
TIES = "many targets equal their prediction, so the quantile moves in jumps and has no standard error"


def kernel_curvature(raw: Any, target: Any, shape: Any) -> Any:
    errors = (raw - target) / shape[1]
    return (exp(-0.5 * errors * errors) + 1e-12) / (shape[1] * np.sqrt(2 * np.pi))


def even_curvature(raw: Any, target: Any, shape: Any) -> Any:
    return 0.0 * raw + 1 / shape[1]


@dataclass(frozen=True)
class KernelQuantile(Quantile):
    """`shape` holds the level and the kernel's width. Errors under `exact` have no side.

    Unless it `is_signed`, each row's slope has the size that is expected of it, which is steadier in a tail.
    """

    shape: Any = (0.5, 1.0)
    exact: float = 0.0
    is_signed: bool = False

    row_curvature = staticmethod(kernel_curvature)

    def on_rows(self, raw: Any, target: Any) -> tuple[Any, Any]:
        level, error = self.shape[0], raw - target
        usual = np.full(raw.shape, (level * (1 - level)) ** 0.5)
        slope = (error > 0) - level
        return (slope * error)[0], np.where(self.is_signed & (np.abs(error) > self.exact), slope, usual)

    def pearson(self, raw: Any, target: Any) -> Any:
        return np.zeros(len(target))


def with_density(
    loss: Any, space: ParameterSpace, engine: Engine, cases: Cases, textbook: bool, is_signed: bool
) -> KernelQuantile | str:
    """The loss to work out errors with, at the zero vector of `space`; or why there can be none."""
    rows, weight, squared_weight = add_up(engine.map(partial(_sizes, cases)))
    stride = -(-rows // SAMPLE_ROWS)
    errors, target, weights = np.hstack(list(engine.map(partial(_sample, space, stride))))
    level, fitted, count = loss.level, len(space.chosen), weight**2 / squared_weight
    tail, usual = min(level, 1 - level), float(weighted_quantiles(np.abs(errors), weights, 0.9))
    exact = EXACT * usual + 1e-11 * float(np.median(np.abs(target)))
    is_off = np.abs(errors) > exact
    needed = max(float(np.interp(tail, TAILS, LEAST_TAIL_ROWS)), LEAST_TAIL_ROWS_EACH * fitted)
    if not textbook and count * tail < needed:
        return FEW_IN_TAIL
    if (~is_off).mean() * rows > min(2 * fitted + (rows * tail * (1 - tail)) ** 0.5, rows - 2):
        return TIES
    reach = _hall_sheather(level, count)
    if textbook:
        density = _common_density(errors, target, weights, level, reach) if reach < tail else 0.0
        return (
            KernelQuantile((level, 1 / density), 1, even_curvature, exact, True) if density else FEW_IN_TAIL
        )
    reach = min(reach, MOST_OF_TAIL * tail)
    low, high = weighted_quantiles(errors[is_off], weights[is_off], [level - reach, level + reach])
    width = KERNEL_SHARE * min(high, -low)  # In a long tail the outer side says little of the density here.
    return KernelQuantile((level, width), exact=exact, is_signed=is_signed) if width > exact else TIES


def _hall_sheather(level: float, rows: float) -> float:
    """How far to either side of the level the window reaches, for 95% intervals."""
    normal = NormalDist()
    place = normal.inv_cdf(level)
    return (normal.inv_cdf(0.975) ** 2 * 1.5 * normal.pdf(place) ** 2 / (2 * place**2 + 1) / rows) ** (1 / 3)


def _common_density(
    errors: np.ndarray, target: np.ndarray, weights: np.ndarray, level: float, reach: float
) -> float:
    """One for all rows, by Epanechnikov's kernel, as in statsmodels."""
    low, high = weighted_quantiles(errors, weights, [0.25, 0.75])
    spread = min(float(np.cov(target, aweights=weights, ddof=0)) ** 0.5, (high - low) / 1.34)
    width = spread * (NormalDist().inv_cdf(level + reach) - NormalDist().inv_cdf(level - reach))
    if not width:
        return 0.0
    return float(np.average(0.75 * np.maximum(1 - np.square(errors / width), 0), weights=weights)) / width


def _sizes(cases: Cases, block: Block) -> tuple[int, float, float]:
    return len(block), block.weights.sum(), block.weights @ cases.weight_of_one(block)


def _sample(space: ParameterSpace, stride: int, block: Block) -> np.ndarray:
    """The residual, the target and the weight of about one row in `stride`."""
    lots = np.random.default_rng(block.first_row).integers(stride, size=len(block))
    some = block if stride == 1 else block[np.flatnonzero(lots == 0)]
    raws = [
        space.design.raw(piece, space.design.dense_columns(piece), space.held)[0] for piece in pieces(some)
    ]
    return np.array([some.target - np.concatenate(raws), some.target, some.weights])
