"""Newton and quasi-Newton steps within bounds, for columns that nearly repeat each other.

A Hessian squares the columns, and so loses their thinnest directions. A root of its inverse keeps them.
Where the preconditioner leaves something out, the product form of BFGS mends that root.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from downslope.descent.bounds import Bounds
from downslope.descent.point import Point, Vector
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.preconditioners.base import MOVED
from downslope.models.linear.preconditioners.block_hessian import BlockHessian
from downslope.models.linear.preconditioners.factors import SchurBlocks
from downslope.models.linear.preconditioners.schur import SchurPreconditioner
from downslope.models.linear.solver.base import NonsmoothSolver

# Each step solves a dense system with a row of the root for each bounded entry. These limit its cost.
MOST_BOUNDED, MOST_NUMBERS = 1500, 30_000_000
MOST_UPDATES = 60  # More of them mend a rough root better, and cost two vectors each.
# How many of its standard errors an entry moves along the null space for the price of one elsewhere. More
# needs fewer steps, and costs digits.
NULL_REACH = 1e3
UNSEEN = 1e-5  # A gain of this share of one row's loss is a move of about a 300th of a standard error.


@dataclass(eq=False)
class InverseRoot:
    """A square matrix R, never built, with R @ R.T the inverse of a `BlockHessian` off its null space."""

    roots: list[np.ndarray]
    blocks: list[SchurBlocks]
    outputs: int
    scale_root: np.ndarray
    updates: list[tuple[Vector, Vector]] = field(default_factory=list)

    @classmethod
    def of(cls, hessian: BlockHessian) -> Self:
        objective, full = hessian.objective, np.arange(len(hessian.roots[0]))
        roots = [np.pad(root, [(0, 0), (0, len(full) - root.shape[1])]) for root in hessian.roots]
        none, empty = full[:0], np.empty(0)
        plain = SchurBlocks(full, none, none, empty, np.empty((0, len(full))), empty, empty)
        scale_root = np.full(int(objective.loss.has_scale), objective.scale_curvature(hessian.params)) ** -0.5
        return cls(roots, hessian.blocks or [plain] * len(roots), objective.loss.outputs, scale_root)

    def step(self, move: Vector) -> Vector:
        """R @ move."""
        step = move.copy()
        for along, across in reversed(self.updates):
            step += (across @ step) * along
        for root, blocks, part in zip(self.roots, self.blocks, self._split(step), strict=True):
            part[blocks.full] = full = root @ part[blocks.full]
            part[blocks.eliminated] = (
                part[blocks.eliminated] / np.sqrt(blocks.eliminated_curvature) - blocks.coupling @ full
            )
            part[blocks.diagonal] /= np.sqrt(blocks.diagonal_curvature)
            part[0] -= blocks.mean @ part[blocks.diagonal]
        return self._finish(step)

    def whiten(self, slopes: np.ndarray) -> np.ndarray:
        """slopes @ R, for one slope or for a row of each."""
        moves = self._finish(slopes.copy())
        for root, blocks, part in zip(self.roots, self.blocks, self._split(moves), strict=True):
            diagonal, eliminated = (
                part[..., blocks.diagonal] - part[..., :1] * blocks.mean,
                part[..., blocks.eliminated],
            )
            part[..., blocks.full] = (part[..., blocks.full] - eliminated @ blocks.coupling) @ root
            part[..., blocks.eliminated] = eliminated / np.sqrt(blocks.eliminated_curvature)
            part[..., blocks.diagonal] = diagonal / np.sqrt(blocks.diagonal_curvature)
        for along, across in self.updates:
            moves += (moves @ along)[..., None] * across
        return moves

    def learn(self, move: Vector, change: Vector) -> None:
        """`change` is that of the slope over the step R @ move."""
        change = self.whiten(change)
        curvature, length = float(move @ change), float(move @ move)
        if 0 < 1e-8 * length < curvature < np.inf:
            self.updates.append((move, (move * (curvature / length) ** 0.5 - change) / curvature))

    def _split(self, vectors: np.ndarray, parts: int = 0) -> list[np.ndarray]:
        entries = vectors.shape[-1] - len(self.scale_root)
        return np.split(vectors[..., :entries], parts or len(self.roots), axis=-1)

    def _finish(self, vectors: np.ndarray) -> np.ndarray:
        """Scale Huber's entry, and take out what moves all classes alike, in place."""
        vectors[..., vectors.shape[-1] - len(self.scale_root) :] *= self.scale_root
        if self.outputs > 1:
            classes = self._split(vectors, self.outputs)
            mean = np.mean(classes, axis=0)
            for each in classes:
                each -= mean
        return vectors


class BoundedNewton(NonsmoothSolver):
    """Its Hessian is always from all rows, and in float64."""

    preconditioner: SchurPreconditioner
    _root: InverseRoot | None = None
    _measured, _loss = 0, np.nan

    @staticmethod
    def can_take(objective: LinearObjective) -> bool:
        bounded = int(objective.l1_box.is_nonsmooth.sum())
        return bounded <= MOST_BOUNDED and bounded * objective.size <= MOST_NUMBERS

    def noise(self, here: Point) -> float:
        """Such columns' large terms cancel, which blurs the loss long before it blurs the slope."""
        noise, scale = super().noise(here), self.objective.loss_scale(here)
        return (
            min(noise, max(UNSEEN * scale / self.objective.engine.rows, noise**2 / scale))
            if noise < scale
            else noise
        )

    def _find_target(self, here: Point, smooth: Point) -> tuple[Vector, float]:
        root, size, bounds = self._root_at(smooth), len(here.params), self.objective.l1_box.bounds
        at = np.flatnonzero(np.isfinite(bounds.low) | np.isfinite(bounds.high))
        rows = root.whiten(1.0 * (at[:, None] == np.arange(size)))
        null = self._null_steps(root, at, np.linalg.norm(rows, axis=1))
        # Along the null space only the ridge has a slope; the rows' round-off would pass for a steep one.
        ridge_slope = null.T @ (self.objective.by_entry(self.objective.ridge) * here.params)
        room = Bounds(bounds.low[at] - here.params[at], bounds.high[at] - here.params[at])

        def downhill(held: np.ndarray) -> Vector:
            slope = smooth.slope.copy()
            slope[at[held]] = 0.0
            return np.append(-root.whiten(slope), smooth.slope[at[held]] @ null[at[held]] - ridge_slope)

        move, sides = _least_distance(downhill, np.hstack([rows, null[at]]), room)
        self._move = move[:size]
        target = np.clip(here.params + root.step(self._move) + null @ move[size:], bounds.low, bounds.high)
        target[at] = np.choose(sides + 1, [bounds.low[at], target[at], bounds.high[at]])
        return target, 0.5 * float(move @ move)

    def _learn(self, before: Point, after: Point, is_whole: bool) -> None:
        if self._root and not self.preconditioner.is_exact:
            step, (before, after) = (
                self._target - before.params,
                map(self.objective.add_ridge, (before, after)),
            )
            self._root.learn(
                (after.params - before.params) @ step / (step @ step) * self._move, after.slope - before.slope
            )

    def _root_at(self, here: Point) -> InverseRoot:
        schur, objective = self.preconditioner, self.objective
        has_moved = not abs(here.loss - self._loss) <= MOVED * objective.loss_scale(here)
        is_worn = self._root is not None and len(self._root.updates) >= MOST_UPDATES
        is_stale = schur.measured_at is not here.params and (has_moved or is_worn or schur.is_exact)
        if schur.sharpen() or (is_stale and not objective.loss.is_quadratic):
            schur.measure(here.params)
        if self._root is None or is_worn or self._measured != schur.measures:
            self._root, self._measured, self._loss = (
                InverseRoot.of(schur.block_hessian),
                schur.measures,
                here.loss,
            )
        return self._root

    def _null_steps(self, root: InverseRoot, at: np.ndarray, errors: Vector) -> np.ndarray:
        """Steps, as columns, that change no prediction but may free the entries `at` from their bounds.

        They have no curvature but the ridge's, so each is given a slight one, by those entries' `errors`.
        """
        objective, space = self.objective, self.objective.space
        steps: np.ndarray = np.zeros((len(space.chosen), 0))
        if (subspaces := self.preconditioner.subspaces) and subspaces.null.size:
            null, blocks = subspaces.null, root.blocks[0]
            steps = np.zeros((len(space.chosen), null.shape[1]))
            steps[blocks.full[: len(null)]] = null
            if len(blocks.eliminated):
                steps[blocks.eliminated] = -blocks.coupling @ null
        steps = np.kron(np.eye(space.outputs), steps)
        if space.outputs > 1:
            alike = np.arange(space.size)[:, None] % len(space.chosen) == at[: len(at) // space.outputs]
            steps = np.hstack([steps, alike])
        steps = np.pad(steps, [(0, objective.size - space.size), (0, 0)])
        if not steps.size:
            return steps
        # An entry that is all null space has no error.
        least = self.preconditioner.block_hessian.own_diagonals[0].max() ** -0.5
        sizes = np.full(objective.size, errors.max(initial=least))
        sizes[at] = np.maximum(errors, least)
        ridge = np.sqrt(objective.by_entry(objective.ridge))
        weighed = steps * np.hypot(1 / (NULL_REACH * sizes), ridge)[:, None]
        _, curvatures, turn = np.linalg.svd(weighed, full_matrices=False)
        is_own = curvatures > 1e-14 * curvatures[0]
        return steps @ (turn[is_own].T / curvatures[is_own])


def _least_distance(
    downhill: Callable[[np.ndarray], Vector], rows: np.ndarray, room: Bounds
) -> tuple[Vector, np.ndarray]:
    """With the identity as Hessian, the move to the lowest point at which `rows @ move` is within `room`.

    That is the allowed point nearest to the bottom (least distance, after Lawson and Hanson). `downhill`
    gives the move to the bottom, less the slope along the rows that it is given. The second result is the
    active set: -1 for a row that ends on its low side, 1 on its high side, and else 0.
    """
    from scipy.optimize import nnls

    walls, sides = np.concatenate([room.low, room.high]), np.zeros(len(rows), int)
    closed, signs = np.flatnonzero(np.isfinite(walls)), np.repeat([1.0, -1.0], len(rows))
    at, walls, signs = closed % len(rows), walls[closed], signs[closed]
    move, reach = downhill(at[:0]), np.linalg.norm(rows[at], axis=1) * signs
    beyond = (walls - rows[at] @ move) / reach
    if 0 < (farthest := beyond.max(initial=0.0)) < np.inf:
        system = np.vstack([rows[at].T / reach, beyond / farthest])
        pressed = nnls(system, np.arange(len(system)) == len(move))[0] > 0
        # The slope against those walls would only cancel out, and take the other digits with it.
        move = downhill(at[pressed])
        for _ in range(2):
            short = (walls - rows[at] @ move) / reach
            move += np.linalg.lstsq(system[:-1, pressed].T, short[pressed])[0]
        sides[at[pressed]] = -signs[pressed]
    return move, sides
