"""The Woodbury preconditioner, for a table with more columns than rows, under a ridge.

Its Hessian is the ridge plus a matrix of no more rank than there are rows. By the Woodbury identity, solving
with it takes only a system of rows × rows.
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
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.preconditioners.base import LinearPreconditioner
from downslope.models.linear.preconditioners.factors import inverse_root
from downslope.models.linear.setup import Setup
from downslope.tables.block import Block

DENSE_FILL = 0.05  # The share of its rows from which a sparse column is multiplied faster as a dense one.
BAND_CELLS = 1_000_000
STEPS_A_MEASURE = 2


class WoodburyPreconditioner(LinearPreconditioner):
    """Its dense `_columns` are centred by correcting each product. The `_sparse` ones follow them."""

    is_exact = True

    def __init__(self, setup: Setup, objective: LinearObjective, start: Vector) -> None:
        super().__init__(objective)
        self.table, design = setup.problem.block, objective.space.design
        if _needs_no_copy(self.table, objective):
            self._columns, self._centre = self.table.dense, design.centre
        else:
            self._columns = design.dense_columns(self.table, keep=False)[:, 1:]
            self._centre = np.zeros(design.dense_width - 1)
        self._sparse: Any = (
            self.table.sparse.to_scipy() if design.sparse_width else np.empty((len(self.table), 0))
        )
        self._multiply_rows(setup.options.n_jobs)
        self.measure(start)

    @staticmethod
    def suits(setup: Setup, objective: LinearObjective) -> bool:
        """The table must be in memory, and penalised throughout."""
        space, table = objective.space, setup.problem.table
        if objective.loss.has_scale or not objective.ridge[int(space.free[0]) :].all():
            return False
        if not (isinstance(table, Block) and len(table) == objective.engine.rows):
            return False
        return len(table) * space.design.dense_width <= COPIED_CELLS or _needs_no_copy(table, objective)

    def _multiply_rows(self, n_jobs: int | None) -> None:
        """Work out the product of every two rows, with each column over the root of its ridge."""
        objective, space, rows = self.objective, self.objective.space, len(self.table)
        inverse_ridge = np.zeros(space.design.width)
        inverse_ridge[space.chosen] = 1 / (objective.loss.shown * objective.ridge)
        reach, sparse_reach = np.split(np.sqrt(inverse_ridge[1:]) / space.scale[1:], [len(self._centre)])
        band = max(256, BAND_CELLS // rows)
        jobs: list[Callable[[], Sums]] = [
            partial(_dense_products, self._columns[:, some], self._centre[some], reach[some])
            for some in (slice(first, first + band) for first in range(0, len(reach), band))
        ]
        if sparse_reach.any():
            jobs += _sparse_jobs(self._sparse.tocsc(), sparse_reach, band)
        with Threads(n_jobs) as threads:
            (self._products,) = add_up(threads.map(call, jobs))
        if space.free[0]:  # The intercept has no ridge; one far weaker than any other stands in.
            inverse_ridge[0] = 100 * self._products.diagonal().max()
            self._products += inverse_ridge[0]
        self._inverse_ridge = inverse_ridge[space.chosen]

    def measure_if_it_pays(self, here: Point, age: int, steps_left: float) -> bool:
        if self.objective.loss.is_quadratic or age < STEPS_A_MEASURE or steps_left < 2 * STEPS_A_MEASURE:
            return False
        self.measure(here.params)
        return True

    def solve(self, slope: Vector) -> Vector:
        space, step = self.objective.space, self._inverse_ridge * self.objective.space.by_output(slope)
        moves = np.einsum("cia,ci->ia", self._sizes, self._times(space.design_step(step.ravel()))).ravel()
        solved = (self._root @ (moves @ self._root)).reshape(-1, space.outputs)
        rows = np.einsum("cia,ia->ci", self._sizes, solved)
        totals = rows.sum(axis=1, keepdims=True)
        weighted_slope = np.hstack(
            [totals, rows @ self._columns - totals * self._centre, rows @ self._sparse]
        )
        step -= self._inverse_ridge * space.by_output(space.vector_slope(weighted_slope))
        return (step - step.mean(axis=0) if space.outputs > 1 else step).ravel()

    def _times(self, coef: np.ndarray) -> np.ndarray:
        intercept, dense, sparse = np.split(coef, [1, 1 + len(self._centre)], axis=1)
        return (
            dense @ self._columns.T
            + (self._sparse @ sparse.T).T
            + (intercept - dense @ self._centre[:, None])
        )

    def _measure(self, params: Vector) -> None:
        """Row i's Hessian between the outputs is S @ S.T, where S is `_sizes[:, i]`."""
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


def _needs_no_copy(table: Block, objective: LinearObjective) -> bool:
    """Whether the user's own array will do: it has no gaps, and its products lose no digits uncentred."""
    X, space = table.dense, objective.space
    is_plain = X.dtype == np.float64 and X.flags.forc and space.design.dense_width == 1 + X.shape[1]
    return is_plain and np.abs(space.centre / space.scale).max() < 1e4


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
