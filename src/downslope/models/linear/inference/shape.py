"""What a fitted dispersion adds to the coefficients' errors: the last row and column of the whole Hessian.

By the inverse of a partitioned matrix, it adds one direction to the covariance. Its size fades as the rows
grow, since the two are orthogonal in expectation (Lawless, 1987). statsmodels' `NegativeBinomial` has it.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from downslope.engines.engine import Engine, Sums, add_up
from downslope.models.linear.design.matrix import pieces
from downslope.models.linear.design.parametrisation import ParameterSpace
from downslope.models.linear.inference.covariance import InverseHessian
from downslope.tables.block import Block


@dataclass(frozen=True, eq=False)
class Coupling:
    """The curvature between the shape and the coefficients, `whitened` (rank,) and by the user's (width,).

    `curvature` is the shape's own, once the coefficients have followed it.
    """

    whitened: np.ndarray
    by_coefficient: np.ndarray
    curvature: float

    @classmethod
    def measure(
        cls, loss: Any, space: ParameterSpace, inverse: InverseHessian, engine: Engine
    ) -> Self | None:
        between, sums = add_up(engine.map(partial(_sums, loss, space)))
        whitened, of_levels = between @ inverse.factor[0], between * inverse.own
        curvature = sums[1] - whitened @ whitened - between @ of_levels
        return (
            cls(whitened, inverse.contrasts[0] @ whitened + of_levels, curvature) if curvature > 0 else None
        )

    def variances(self) -> np.ndarray:
        return np.square(self.by_coefficient) / self.curvature

    def meat(self) -> np.ndarray:
        return np.outer(self.whitened, self.whitened) / self.curvature

    def influence(self, direct: np.ndarray, shape_slopes: np.ndarray) -> np.ndarray:
        """How far each row pulls the fit (rank, rows) by way of the shape, besides its `direct` influence."""
        return np.outer(self.whitened, (self.whitened @ direct - shape_slopes) / self.curvature)


def _sums(loss: Any, space: ParameterSpace, block: Block) -> Sums:
    def sums(piece: Block) -> Sums:
        raw = space.design.raw(piece, columns := space.design.dense_columns(piece), space.held)
        amounts = loss.cross_curvature(raw, piece.target) * piece.weights
        return space.design.column_sums(piece, columns, amounts)[0], loss.shape_sums(
            raw, piece.target, piece.weights
        )

    return add_up(map(sums, pieces(block)))
