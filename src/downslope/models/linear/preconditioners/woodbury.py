"""A table with more columns than rows, under a ridge.

Its curvature is the ridge plus a matrix of no more rank than there are rows, so dividing by it takes only a
system of rows × rows (the Woodbury identity).
"""

from collections.abc import Callable, Iterator
from functools import partial
from operator import call
from typing import Any

import numpy as np

from downslope.descent.point import Point, Vector
from downslope.engines.engine import Sums, add_up
from downslope.engines.memory import COPIED_CELLS
from downslope.engines.threads import Threads
from downslope.models.linear.preconditioners.factors import inverse_root
from downslope.models.linear.solver.newton import LinearTerrain
from downslope.tables.block import Block

# Rows up to which the system costs less than the passes that it saves; the squared loss solves it only once.
MOST_ROWS, MOST_ROWS_SQUARED = 1000, 3000
COLUMN_CELLS = 30  # The stored cells that cost a step as much as one more coefficient does.
DENSE_FILL = 0.05  # The share of its rows from which a sparse column is multiplied faster as a dense one.
BAND_CELLS = 1_000_000
STEPS_A_MEASURE = 2


class WideTerrain(LinearTerrain):
    """Its dense `_columns` are centred by correcting each product. The `_sparse` ones follow them."""

    is_exact = True

    def begin(self, start: Vector) -> bool:
        """False unless the table is in memory, not too sparse, and penalised throughout."""
        objective, space, table = self.objective, self.objective.space, self.setup.problem.table
        most = MOST_ROWS_SQUARED if objective.loss.is_quadratic else MOST_ROWS
        is_ridged = objective.ridge[int(space.free[0]) :].all() and not objective.loss.has_scale
        if not (
            is_ridged
            and isinstance(table, Block)
            and len(table) == objective.engine.rows <= most // space.outputs
        ):
            return False
        if (len(table) * space.outputs) ** 3 > 2 * most * (table.cells + COLUMN_CELLS * space.size):
            return False  # So sparse a table makes the passes cheaper than the system.
        self.table = table
        if not self._find_columns():
            return False
        self._multiply_rows()
        self._take(start)
        return True

    def _find_columns(self) -> bool:
        """The user's own array, if its products lose no digits uncentred; or else a copy that is small."""
        table, space, design = self.table, self.objective.space, self.objective.space.design
        X, rows = table.dense, len(table)
        is_plain = X.dtype == np.float64 and X.flags.forc and design.dense_width == 1 + X.shape[1]
        if is_plain and np.abs(space.centre / space.scale).max() < 1e4:
            self._columns, self._centre = X, space.centre[1 : design.dense_width]
        elif rows * design.dense_width <= COPIED_CELLS:
            self._columns = design.dense_columns(table, keep=False)[:, 1:]
            self._centre = np.zeros(design.dense_width - 1)
        else:
            return False
        self._sparse: Any = table.sparse.to_scipy() if design.sparse_width else np.empty((rows, 0))
        return True

    def _multiply_rows(self) -> None:
        """Work out the product of every two rows, with each column over the root of its ridge."""
        objective, space, rows = self.objective, self.objective.space, len(self.table)
        give = np.zeros(space.design.width)
        give[space.chosen] = 1 / (objective.loss.shown * objective.ridge)
        reach, sparse_reach = np.split(np.sqrt(give[1:]) / space.scale[1:], [len(self._centre)])
        band = max(256, BAND_CELLS // rows)
        jobs: list[Callable[[], Sums]] = [
            partial(_dense_products, self._columns[:, some], self._centre[some], reach[some])
            for some in (slice(first, first + band) for first in range(0, len(reach), band))
        ]
        if sparse_reach.any():
            jobs += _sparse_jobs(self._sparse.tocsc(), sparse_reach, band)
        with Threads(self.setup.options.n_jobs) as threads:
            (self._products,) = add_up(threads.map(call, jobs))
        if space.free[0]:  # The intercept has no ridge; one far weaker than any other stands in.
            give[0] = 100 * self._products.diagonal().max()
            self._products += give[0]
        self._give = give[space.chosen]

    def measure(self, here: Point, age: int, steps_left: float) -> bool:
        if self.objective.loss.is_quadratic or age < STEPS_A_MEASURE or steps_left < 2 * STEPS_A_MEASURE:
            return False
        self._take(here.params)
        return True

    def divide(self, slope: Vector) -> Vector:
        space, step = self.objective.space, self._give * self.objective.space.by_output(slope)
        moves = np.einsum("cia,ci->ia", self._sizes, self._times(space.design_step(step.ravel()))).ravel()
        solved = (self._root @ (moves @ self._root)).reshape(-1, space.outputs)
        rows = np.einsum("cia,ia->ci", self._sizes, solved)
        totals = rows.sum(axis=1, keepdims=True)
        pull = np.hstack([totals, rows @ self._columns - totals * self._centre, rows @ self._sparse])
        step -= self._give * space.by_output(space.vector_slope(pull))
        return (step - step.mean(axis=0) if space.outputs > 1 else step).ravel()

    def _times(self, coef: np.ndarray) -> np.ndarray:
        intercept, dense, sparse = np.split(coef, [1, 1 + len(self._centre)], axis=1)
        return (
            dense @ self._columns.T
            + (self._sparse @ sparse.T).T
            + (intercept - dense @ self._centre[:, None])
        )

    def _take(self, params: Vector) -> None:
        """Row i bends by S @ S.T between the outputs, where S is `_sizes[:, i]`."""
        objective, table, loss = self.objective, self.table, self.objective.loss
        outputs, share = loss.outputs, table.weights * (loss.shown / objective.total_weight)
        raw = self._times(objective.space.design_coef(params)) + (0 if table.offset is None else table.offset)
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


def _dense_products(columns: np.ndarray, centre: np.ndarray | float, reach: np.ndarray) -> Sums:
    columns = columns - centre
    columns *= reach
    return (columns @ columns.T,)


def _sparse_jobs(by_column: Any, reach: np.ndarray, band: int) -> Iterator[Callable[[], Sums]]:
    """The rare columns are multiplied as they are, and the others as dense bands."""
    used = np.flatnonzero(reach)
    is_rare = np.diff(by_column.indptr)[used] <= DENSE_FILL * by_column.shape[0]
    rare, common = used[is_rare], used[~is_rare]

    def rare_products() -> Sums:
        columns = by_column[:, rare] * reach[rare]
        return ((columns @ columns.T).toarray(),)

    def common_products(some: np.ndarray) -> Sums:
        return _dense_products(by_column[:, some].astype(np.float64).toarray(), 0.0, reach[some])

    yield rare_products
    for first in range(0, len(common), band):
        yield partial(common_products, common[first : first + band])
