"""A lasso's path on a wide table in memory, as in glmnet (Friedman, Hastie and Tibshirani, 2010).

With many columns in use, factorising their Hessian costs more than solving does. So each Newton step is found
by coordinate descent on the rows themselves, sped up by Anderson extrapolation (Bertrand and Massias, 2021).
It visits only the columns that the strong rule keeps (Tibshirani and others, 2012), and one product with the
whole table then checks the rest. The columns are held standardised in float32, which halves the reading, and
moves the loss by about 1e-8 of itself.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from downslope.descent.point import Point, Vector
from downslope.engines.memory import MemoryEngine
from downslope.models.jit.compiling import compiled
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.solver.proximal_newton import ALL_COLUMNS

# A smaller table is quickly fitted to every digit. The copy of a larger one would take over 200 MB.
LEAST_CELLS, MOST_CELLS = 500_000, 50_000_000
PIECE_ROWS = 64
SWEEPS = 5  # Between extrapolations.
MOST_ROUNDS = 150  # Of those sweeps, for one penalty. Where columns are too alike for that, a Hessian pays.
PRECISION = 1e-9  # The least share of the loss that may be left.
SOLVED = 0.03  # A Newton step is found once a round adds under this share of its gain.
HALVINGS = 20


def suits(objective: LinearObjective) -> bool:
    """Not the squared loss, whose one Hessian serves a whole path."""
    space, engine, loss = objective.space, objective.engine, objective.loss
    is_plain = loss.outputs == 1 and not (
        loss.is_quadratic or loss.has_scale or loss.has_corner or loss.refits_shape
    )
    return (
        is_plain
        and space.bounds is None
        and space.design.compiled
        and isinstance(engine, MemoryEngine)
        and not space.design.sparse_width
        and max(ALL_COLUMNS, engine.rows) < space.size
        and LEAST_CELLS <= space.size * engine.rows <= MOST_CELLS
    )


def follow_wide(
    objective: LinearObjective, start: Vector, penalties: Iterable[tuple[Vector, Any]], precision: float
) -> Iterator[Point]:
    """The bottom for each ridge and lasso in turn. It ends early at the first that it cannot reach."""
    table, earlier, params = _Table.of(objective), start, start
    slope, last_lasso = table.slope(table.raw(start)), None
    for ridge, lasso in penalties:
        fit = _Fit(table, ridge, lasso, max(precision, PRECISION))
        kept = np.abs(slope) >= 2 * lasso - (lasso if last_lasso is None else last_lasso)
        working = (params != 0) | kept
        ahead = np.where(params * (2 * params - earlier) > 0, 2 * params - earlier, 0.0)
        earlier, here = params, min(map(fit.at, (ahead, params)), key=lambda each: each.loss)
        while True:
            if (found := fit.descend(here, np.flatnonzero(working))) is None:
                return
            here, slope = found, table.slope(found.raw)
            if not (missed := (np.abs(slope) > lasso) & ~working).any():
                break
            working |= missed
        params, last_lasso = here.params, lasso
        yield Point(params, objective.loss.shown * here.loss, 0 * params)


@dataclass(frozen=True, eq=False)
class _Table:
    """Raw predictions are `params @ columns + base`, and `share` is each row's share of the weight."""

    objective: LinearObjective
    columns: np.ndarray
    base: np.ndarray
    target: np.ndarray
    share: np.ndarray

    @classmethod
    def of(cls, objective: LinearObjective) -> Self:
        space, rows = objective.space, objective.engine.rows
        columns, (base, target, weight) = np.empty((space.size, rows), np.float32), np.empty((3, rows))
        chosen, end = slice(None) if space.free.all() else space.chosen, 0
        held = space.design_coef(np.zeros(space.size))
        for block in objective.engine.map(lambda block: block):
            for piece in block.pieces(PIECE_ROWS):
                span, end = slice(end, end + len(piece)), end + len(piece)
                dense = space.design.dense_columns(piece)
                base[span] = space.design.raw(piece, dense, held)[0]
                target[span], weight[span] = piece.target, piece.weights
                dense /= space.scale
                columns[:, span] = dense[:, chosen].T
        return cls(objective, columns, base, target, weight / objective.total_weight)

    def raw(self, params: Vector) -> np.ndarray:
        compiled(add_columns)(self.columns, params, raw := self.base.copy())
        return raw

    def row_slopes(self, raw: np.ndarray) -> np.ndarray:
        loss = self.objective.loss
        return loss.row(raw, self.target, loss.shape)[1] * self.share

    def slope(self, raw: np.ndarray) -> Vector:
        slopes = self.row_slopes(raw)
        size = np.abs(slopes).max() or 1.0
        return size * (self.columns @ (slopes / size).astype(np.float32)).astype(np.float64)


@dataclass(frozen=True, eq=False)
class _Trial:
    params: Vector
    raw: np.ndarray
    loss: float


@dataclass(eq=False)
class _Fit:
    """The descent for one penalty."""

    table: _Table
    ridge: Vector
    lasso: Vector
    precision: float
    rounds: int = 0

    def at(self, params: Vector) -> _Trial:
        table, loss, raw = self.table, self.table.objective.loss, self.table.raw(params)
        mean = loss.row(raw, table.target, loss.shape)[0] @ table.share + table.objective.constant
        return _Trial(params, raw, float(mean + _penalty(params, self.ridge, self.lasso)))

    def descend(self, here: _Trial, working: np.ndarray) -> _Trial | None:
        """The bottom by the `working` columns; None if it is too slow to reach."""
        while self.rounds < MOST_ROUNDS:
            goal = self.precision * abs(here.loss)
            target, gain = self._newton_target(here, working, goal)
            for _ in range(HALVINGS):
                if (there := self.at(target)).loss <= here.loss + goal / 10:
                    break
                target = (here.params + target) / 2
            else:
                return None
            if gain <= goal:
                return there
            here = there
        return None

    def _newton_target(self, here: _Trial, working: np.ndarray, goal: float) -> tuple[Vector, float]:
        """Nearly the bottom of the quadratic model plus the penalty, and how much lower that is."""
        table, loss = self.table, self.table.objective.loss
        slopes, curvatures = table.row_slopes(here.raw), loss.curvature(here.raw, table.target, loss.shape)
        # In units of these two, float32 holds whatever the target's unit is.
        curvatures = curvatures * table.share
        stiffness, size = curvatures.sum(), np.sqrt(abs(here.loss) / curvatures.sum()) or 1.0
        ridge, lasso = self.ridge[working] / stiffness, self.lasso[working] / (stiffness * size)
        rows = np.array([slopes / (stiffness * size), curvatures / stiffness], np.float32)
        diagonal, moves = np.zeros(len(working)), np.zeros((SWEEPS + 1, len(slopes)), np.float32)
        values = np.empty((SWEEPS + 1, len(working)))
        values[0] = here.params[working] / size

        def model(at: np.ndarray, move: np.ndarray) -> float:
            move = move.astype(np.float64)
            return float(move @ (rows[0] + 0.5 * rows[1] * move) + _penalty(at, ridge, lasso))

        first = lowest = model(values[0], moves[0])
        while True:
            self.rounds += 1
            compiled(sweeps)(table.columns, working, rows, ridge, lasso, diagonal, values, moves)
            mix = _anderson_mix(values)
            trials = [(values[-1], moves[-1]), (mix @ values[1:], mix @ moves[1:])]
            before, swept, mixed = lowest, *(model(*each) for each in trials)
            is_solved = before - swept <= max(SOLVED * (first - swept), goal / (10 * stiffness * size**2))
            if is_solved or not np.isfinite(swept) or self.rounds >= MOST_ROUNDS:
                target = here.params.copy()
                target[working] = values[-1] * size
                return target, (first - swept) * stiffness * size**2
            lowest, (values[0], moves[0]) = (mixed, trials[1]) if mixed < swept else (swept, trials[0])


def _penalty(params: Vector, ridge: Vector, lasso: Vector) -> float:
    return float(lasso @ np.abs(params) + 0.5 * (ridge * params) @ params)


def _anderson_mix(values: np.ndarray) -> np.ndarray:
    """The weights, adding up to 1, with which the sweeps' steps come nearest to cancelling."""
    steps = values[1:] - values[:-1]
    products = steps @ steps.T
    mix = np.linalg.solve(products + (1e-10 * products.trace() + 1e-300) * np.eye(SWEEPS), np.ones(SWEEPS))
    return mix / mix.sum()


def add_columns(columns: Any, params: Any, raw: Any) -> None:
    for j in range(len(params)):
        if params[j] != 0:
            for i in range(len(raw)):
                raw[i] += params[j] * columns[j, i]


def sweeps(
    columns: Any, working: Any, rows: Any, ridge: Any, lasso: Any, diagonal: Any, values: Any, moves: Any
) -> None:
    """Fill each later row of `values` by a sweep from the one before, and `moves` with how far that has moved
    the raw predictions. `rows` has their slopes and curvatures. `diagonal` is measured where it is 0.
    """
    slope, curvature = rows[0], rows[1]
    for done in range(1, len(values)):
        move = moves[done]
        for i in range(len(move)):
            move[i] = moves[done - 1, i]
        for at in range(len(working)):
            column, value, pull = columns[working[at]], values[done - 1, at], np.float32(0)
            for i in range(len(move)):
                pull += column[i] * (slope[i] + curvature[i] * move[i])
            if diagonal[at] == 0:
                square = np.float32(1e-30)
                for i in range(len(move)):
                    square += column[i] * column[i] * curvature[i]
                diagonal[at] = square
            unshrunk = value * diagonal[at] - pull
            shrunk = np.sign(unshrunk) * max(abs(unshrunk) - lasso[at], 0.0) / (diagonal[at] + ridge[at])
            values[done, at], step = shrunk, np.float32(shrunk - value)
            if step != 0:
                for i in range(len(move)):
                    move[i] += step * column[i]
