"""A table with more columns than rows, under a ridge.

Its curvature is the ridge plus a matrix of no more rank than there are rows, so dividing by it takes only a
system of rows × rows (the Woodbury identity).
"""

import numpy as np

from downslope.descent.point import Point, Vector
from downslope.engines.engine import add_up
from downslope.engines.memory import COPIED_CELLS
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
    """Its `_columns` are centred by correcting each product."""

    is_exact = True

    def begin(self, start: Vector) -> bool:
        """False unless the table is in memory, mostly dense, and penalised throughout."""
        surface, units, table = self.surface, self.surface.units, self.setup.problem.table
        most = MOST_ROWS_SQUARED if surface.loss.row is squared else MOST_ROWS
        is_ridged = surface.ridge[int(units.free[0]) :].all() and not surface.loss.has_scale
        if not (
            is_ridged
            and isinstance(table, Block)
            and len(table) == surface.engine.rows <= most // units.outputs
        ):
            return False
        self.table = table
        if not self._find_columns():
            return False
        self._multiply_rows()
        self._take(start)
        return True

    def _find_columns(self) -> bool:
        """The user's own array, if its products lose no digits uncentred; or else a copy that is small."""
        table, units, design = self.table, self.surface.units, self.surface.units.design
        X = table.numbers
        if not isinstance(X, np.ndarray) or design.sparse_width > design.dense_width:
            return False
        is_plain = X.dtype == np.float64 and X.flags.forc and design.width == 1 + X.shape[1]
        if is_plain and np.abs(units.centre / units.scale).max() < 1e4:
            self._columns, self._centre = X, units.centre[1:]
        elif len(table) * design.width <= COPIED_CELLS:
            self._columns = np.hstack(
                [design.dense_columns(table, keep=False)[:, 1:], table.sparse.to_dense()]
            )
            self._centre = np.zeros(design.width - 1)
        else:
            return False
        return True

    def _multiply_rows(self) -> None:
        """Work out the product of every two rows, with each column over the root of its ridge."""
        surface, units, X = self.surface, self.surface.units, self._columns
        give = np.zeros(units.design.width)
        give[units.chosen] = 1 / (surface.loss.shown * surface.ridge)
        reach, band = np.sqrt(give[1:]) / units.scale[1:], max(256, BAND_CELLS // len(X))

        def products(first: int) -> tuple[np.ndarray]:
            columns = X[:, first : first + band] - self._centre[first : first + band]
            columns *= reach[first : first + band]
            return (columns @ columns.T,)

        with Threads(self.setup.options.n_jobs) as threads:
            (self._products,) = add_up(threads.map(products, range(0, X.shape[1], band)))
        if units.free[0]:  # The intercept has no ridge; one far weaker than any other stands in.
            give[0] = 100 * self._products.diagonal().max()
            self._products += give[0]
        self._give = give[units.chosen]

    def measure(self, here: Point, age: int, steps_left: float) -> bool:
        if self.surface.loss.row is squared or age < STEPS_A_MEASURE or steps_left < 2 * STEPS_A_MEASURE:
            return False
        self._take(here.params)
        return True

    def divide(self, slope: Vector) -> Vector:
        units, step = self.surface.units, self._give * self.surface.units.by_output(slope)
        moves = np.einsum("cia,ci->ia", self._sizes, self._times(units.design_step(step.ravel()))).ravel()
        solved = (self._root @ (moves @ self._root)).reshape(-1, units.outputs)
        rows = np.einsum("cia,ia->ci", self._sizes, solved)
        totals = rows.sum(axis=1, keepdims=True)
        pull = np.hstack([totals, rows @ self._columns - totals * self._centre])
        step -= self._give * units.by_output(units.vector_slope(pull))
        return (step - step.mean(axis=0) if units.outputs > 1 else step).ravel()

    def _times(self, coef: np.ndarray) -> np.ndarray:
        return coef[:, 1:] @ self._columns.T + (coef[:, :1] - coef[:, 1:] @ self._centre[:, None])

    def _take(self, params: Vector) -> None:
        """Row i bends by S @ S.T between the outputs, where S is `_sizes[:, i]`."""
        surface, table, loss = self.surface, self.table, self.surface.loss
        outputs, share = loss.outputs, table.weights * (loss.shown / surface.total_weight)
        raw = self._times(surface.units.design_coef(params)) + (0 if table.offset is None else table.offset)
        if outputs == 1:
            self._sizes = np.sqrt(loss.curvature(raw, table.target, loss.shape) * share)[:, :, None]
        else:
            chance = loss.mean(raw)
            self._sizes = (np.eye(outputs)[:, None] - chance.T[:, :, None]) * np.sqrt(chance * share[:, None])
        flat = self._sizes.reshape(outputs, -1)
        system = (flat.T @ flat).reshape(len(table), outputs, len(table), outputs)
        system *= self._products[:, None, :, None]
        system = system.reshape(flat.shape[1], -1)
        system.flat[:: len(system) + 1] += 1
        self._root = inverse_root(system)
        self.measures += 1
