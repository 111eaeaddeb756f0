"""A table with more columns than rows, under a ridge.

Its curvature is the ridge plus a matrix of no more rank than there are rows, so dividing by it takes only a
system of rows × rows (the Woodbury identity).
"""

import numpy as np

from downslope.descent.point import Point, Vector
from downslope.engines.engine import add_up
from downslope.engines.threads import Threads
from downslope.models.linear.curvature import inverse_root
from downslope.models.linear.terrain import LinearTerrain
from downslope.models.losses import squared
from downslope.tables.block import Block

# Rows up to which the system costs less than the passes that it saves; the squared loss solves it only once.
MOST_ROWS, MOST_ROWS_SQUARED = 1000, 3000
BAND_CELLS = 1_000_000
STEPS_A_MEASURE = 2


class WideTerrain(LinearTerrain):
    """The table is used as it is, and centred by correcting each product."""

    is_exact = True

    def _suits(self) -> bool:
        """False unless the table is wide, in memory as float64 with no gaps, and penalised throughout."""
        setup, surface, units, table = self.setup, self.surface, self.surface.units, self.setup.problem.table
        most = MOST_ROWS_SQUARED if surface.loss.row is squared else MOST_ROWS
        if not (setup.engine.rows < len(units.chosen) == surface.size and isinstance(table, Block)):
            return False
        X, is_ridged = table.numbers, surface.ridge[int(units.free[0]) :].all()
        is_plain = isinstance(X, np.ndarray) and X.dtype == np.float64 and X.flags.forc
        if not (is_plain and is_ridged and len(table) == setup.engine.rows <= most):
            return False
        self.table, self._centre, self._jobs = table, units.centre[1:], setup.options.n_jobs
        return units.design.width == 1 + X.shape[1] and np.abs(units.centre / units.scale).max() < 1e4

    def begin(self, start: Vector) -> bool:
        """Work out the product of every two rows, with each column over the root of its ridge."""
        if not self._suits():
            return False
        surface, units, X = self.surface, self.surface.units, self.table.dense
        give = np.zeros(units.design.width)
        give[units.chosen] = 1 / (surface.loss.shown * surface.ridge)
        reach, band = np.sqrt(give[1:]) / units.scale[1:], max(256, BAND_CELLS // len(X))

        def products(first: int) -> tuple[np.ndarray]:
            columns = X[:, first : first + band] - self._centre[first : first + band]
            columns *= reach[first : first + band]
            return (columns @ columns.T,)

        with Threads(self._jobs) as threads:
            (self._products,) = add_up(threads.map(products, range(0, X.shape[1], band)))
        if units.free[0]:  # The intercept has no ridge; one far weaker than any other stands in.
            give[0] = 100 * self._products.diagonal().max()
            self._products += give[0]
        self._give = give[units.chosen]
        self._take(start)
        return True

    def measure(self, here: Point, age: int, steps_left: float) -> bool:
        if self.surface.loss.row is squared or age < STEPS_A_MEASURE or steps_left < 2 * STEPS_A_MEASURE:
            return False
        self._take(here.params)
        return True

    def divide(self, slope: Vector) -> Vector:
        units, step = self.surface.units, self._give * slope
        rows = self._root @ (self._times(units.design_step(step)[0]) @ self._root)
        pull = np.append(rows.sum(), rows @ self.table.dense - rows.sum() * self._centre)
        return step - self._give * units.vector_slope(pull[None])

    def _times(self, coef: np.ndarray) -> np.ndarray:
        return self.table.dense @ coef[1:] + (coef[0] - self._centre @ coef[1:])

    def _take(self, params: Vector) -> None:
        surface, table, loss = self.surface, self.table, self.surface.loss
        raw = self._times(surface.units.design_coef(params)[0]) + (
            0 if table.offset is None else table.offset
        )
        bends = loss.curvature(raw, table.target, loss.shape) * table.weights
        size = np.sqrt(bends * (loss.shown / surface.total_weight))[:, None]
        self._root = size * inverse_root(np.eye(len(size)) + size * self._products * size.T)
        self.measures += 1
