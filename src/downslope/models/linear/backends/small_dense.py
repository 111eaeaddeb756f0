"""The small dense back end: the objective of a table that is held as one standardised matrix.

On a few thousand rows the arithmetic takes microseconds, and blocks and engines would be most of the time.
Here a pass is two products.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from downslope.descent.bounds import Mask
from downslope.descent.point import Point, Vector
from downslope.engines.engine import Engine
from downslope.models.linear.backends.gram import between_classes, weighted_gram
from downslope.models.linear.backends.objective import LinearObjective, RowSums
from downslope.models.linear.design.column_stats import ColumnStats

MOST_CELLS, MOST_COEFFICIENTS = 3_000_000, 320
BANDED_WIDTH, BAND_CELLS = 48, 2**15


def fits_small_dense(rows: int, coefficients: int) -> bool:
    return coefficients <= MOST_COEFFICIENTS and rows * coefficients <= MOST_CELLS


@dataclass(frozen=True, eq=False)
class _Rows:
    """Raw predictions are `vector @ matrix + base`; `share` is a row's part in the shown loss."""

    matrix: np.ndarray
    base: np.ndarray | None
    target: np.ndarray
    share: np.ndarray
    is_even: bool


class SmallDenseObjective(LinearObjective):
    """Its engine has one block, and no column is centred implicitly."""

    _predicted: Any = None, None

    def moves_by(
        self, step: Vector, distance: float, columns: ColumnStats, engine: Engine | None = None
    ) -> bool:
        return self.longest_move(step) >= distance

    def longest_move(self, step: Vector, engine: Engine | None = None, is_risky: bool = False) -> float:
        moves = self.space.by_output(step).dot(self._rows.matrix)
        return float((self.loss.risk(moves, self._rows.target) if is_risky else np.abs(moves)).max())

    def add_up_rows(self, params: Vector, work: RowSums) -> np.ndarray:
        rows, self.evaluations = self._rows, self.evaluations + 1
        return work(self._raw(params)[None], rows.target, rows.share * (self.total_weight / self.loss.shown))

    @cached_property
    def _rows(self) -> _Rows:
        space, design = self.space, self.space.design
        (block,) = self.engine.map(lambda block: block)
        columns, base = design.dense_columns(block, keep=False).T, block.offset
        if design.sparse_width:
            columns = np.vstack([columns, block.sparse.to_dense().T])
        if space.held.any():
            base = space.held @ columns + (0.0 if base is None else base)
            base = base[0] if base.ndim > space.outputs else base
        if len(columns) > len(space.chosen):
            columns = columns[space.chosen]
        columns *= (1 / space.chosen_scale)[:, None]
        share = block.weights * (self.loss.shown / self.total_weight)
        return _Rows(columns, base, block.target, share, block.weight is None)

    def _pass(self, params: Vector) -> Point:
        rows, loss, raw = self._rows, self.loss, self._raw(params)
        if loss.outputs > 1:
            losses, row_slope = loss.on_rows(raw, rows.target)
            slope = ((row_slope * rows.share) @ rows.matrix.T).ravel()
        else:
            losses, row_slope = loss.row(raw, rows.target, self.scale_at(params))
            slope = rows.matrix.dot(weighted_slope := row_slope * rows.share)
            if loss.needs_squares:
                self._squares = weighted_slope.dot(row_slope) * self.total_weight
            if loss.has_scale:
                slope = self._with_scale_slope(slope, params, self._squares / self.total_weight)
        return Point(params, float(losses.dot(rows.share)) + self.constant, slope)

    def _raw(self, params: Vector) -> np.ndarray:
        if params is not self._predicted[0]:
            rows, space = self._rows, self.space
            raw = (params[: space.size] if space.outputs == 1 else space.by_output(params)).dot(rows.matrix)
            self._predicted = params, raw if rows.base is None else raw + rows.base
        return self._predicted[1]

    def _hessian(self, params: Vector, working: Mask | None, engine: Engine) -> np.ndarray:
        rows, loss, raw = self._rows, self.loss, self._raw(params)
        matrix = rows.matrix if working is None else rows.matrix[working]
        if loss.is_quadratic and rows.is_even:
            return matrix @ matrix.T * rows.share[0]
        if loss.outputs == 1:
            return _banded_gram(matrix, loss.curvature(raw, rows.target, self.scale_at(params)) * rows.share)
        spread = (loss.mean(raw).T * np.sqrt(rows.share))[:, None] * matrix
        spread = spread.reshape(-1, len(rows.share))
        return between_classes(spread @ spread.T, loss.outputs)


def _banded_gram(matrix: np.ndarray, curvature: Vector) -> np.ndarray:
    """A narrow matrix goes in bands of rows, since a weighted copy of it all costs as much as the product."""
    if not 0 < len(matrix) <= BANDED_WIDTH:
        return weighted_gram(matrix.T, curvature)
    total, rows = np.zeros((len(matrix), len(matrix))), BAND_CELLS // len(matrix)
    for first in range(0, len(curvature), rows):
        band = matrix[:, first : first + rows]
        total += (band * curvature[first : first + rows]) @ band.T
    return total
