"""A small table, held as one standardised matrix.

On a few hundred rows the arithmetic takes microseconds, and blocks, engines and the choice of how to measure
would be most of the time. Here a pass is two products, and every step is Newton's.
"""

from typing import Any, Self

import numpy as np

from downslope.descent.line_search import search_line
from downslope.descent.point import Point, Vector
from downslope.engines.memory import MemoryEngine
from downslope.models.linear.curvature import inverse_root
from downslope.models.linear.terrain import FAR_MOVE, SINGLE_WEAK, LinearTerrain
from downslope.models.losses import squared

MOST_CELLS, MOST_COLUMNS = 500_000, 100  # Past these, measuring at every step costs more than it saves.
BAND_CELLS = 15_000  # Larger temporary arrays come as fresh pages, which cost more than the arithmetic.


class SmallTerrain(LinearTerrain):
    """Its own guide. Raw predictions are `vector @ matrix + base`; `share` is a row's part in the loss."""

    is_exact = True

    def __post_init__(self) -> None:
        pass

    def hold(self, start: Vector) -> bool:
        """Build the matrix and measure it. False if the table is not small, or columns nearly repeat."""
        surface = self.surface
        engine, units, design = surface.engine, surface.units, surface.units.design
        if not isinstance(engine, MemoryEngine) or len(engine.blocks) > 1 or design.compiled or self.sample:
            return False
        if (
            not 0 < surface.size == len(units.chosen) <= MOST_COLUMNS
            or engine.rows * design.width > MOST_CELLS
        ):
            return False
        (block,) = engine.blocks
        columns, base = design.dense_columns(block, keep=False).T, block.offset
        if design.sparse_width:
            columns = np.vstack([columns, block.sparse.to_dense().T])
        if len(columns) > surface.size:
            base = units.design_coef(0 * start)[0] @ columns + (0.0 if base is None else base)
            columns = columns[units.chosen]
        columns *= (1 / units.chosen_scale)[:, None]
        self.matrix, self.base, self.target = columns, base, block.target
        self.share = block.weights * (surface.loss.shown / surface.total_weight)
        self._predict(start)
        inflation = self._invert().diagonal() * self._inverse.diagonal()
        return bool(inflation.min() > 0.5 and inflation.max() < 1 / SINGLE_WEAK)

    def begin(self, start: Vector) -> None:
        pass

    def repeated_columns(self) -> np.ndarray:
        return self.surface.units.chosen[:0]

    def __call__(self, params: Vector) -> Point:
        surface, loss = self.surface, self.surface.loss
        surface.evaluations += 1
        losses, tilt = loss.row(self._predict(params), self.target, loss.shape)
        value = float(losses.dot(self.share)) + surface.constant
        return surface.add_ridge(Point(params, value, self.matrix.dot(tilt * self.share)))

    def measure(self, here: Point, age: int, steps_left: float) -> bool:
        if self.surface.loss.row is squared or steps_left < 1.5:
            return False
        if here.params is not self._params:
            self._predict(here.params)
        self._invert()
        return True

    def divide(self, slope: Vector) -> Vector:
        return self._inverse.dot(slope)

    def aim(self, here: Point) -> tuple[Vector, float]:
        step = -self.divide(here.slope)
        gain = -0.5 * float(step.dot(here.slope))
        return (step, gain) if gain >= 0 else (-step, -gain)

    def follow(self, here: Point, step: Vector, noise: float) -> Point | None:
        return search_line(self, here, step, noise=noise)

    def forget(self) -> None:
        pass

    def _guide(self) -> Self:
        return self

    def _moves_far(self, step: Vector) -> bool:
        return bool(np.abs(step.dot(self.matrix)).max() >= FAR_MOVE)

    def _predict(self, params: Vector) -> np.ndarray:
        raw = params.dot(self.matrix)
        self._params, self._raw = params, raw if self.base is None else raw + self.base
        return self._raw

    def _invert(self) -> np.ndarray:
        """Measure the curvature at the last prediction, and keep its inverse."""
        loss, ridge = self.surface.loss, self.surface.vector_ridge
        bends = loss.curvature(self._raw, self.target, loss.shape) * self.share
        curvature: Any = 0.0
        for first in range(0, len(bends), band := max(256, BAND_CELLS // len(self.matrix))):
            rows = self.matrix[:, first : first + band]
            curvature = curvature + (rows * bends[first : first + band]) @ rows.T
        curvature = curvature if ridge is None else curvature + np.diag(ridge)
        try:
            self._inverse = np.linalg.inv(curvature)
        except np.linalg.LinAlgError:  # Repeated columns or separable rows leave some direction flat.
            root = inverse_root(curvature)
            self._inverse = root @ root.T
        self.measures += 1
        return curvature
