"""Newton and quasi-Newton steps within bounds, for columns that nearly repeat each other.

A Hessian squares the columns, and so loses their thinnest directions. A root of its inverse keeps them.
Where the measure leaves something out, the product form of BFGS mends that root.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from downslope.descent.bounds import Bounds
from downslope.descent.l1_box import bottom_within
from downslope.descent.point import Point, Vector
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.preconditioners.block_hessian import BlockHessian
from downslope.models.linear.preconditioners.factors import SINGLE_WEAK, SchurBlocks
from downslope.models.linear.preconditioners.schur import MOVED, PartedTerrain
from downslope.models.linear.setup import Setup

# Each step solves a dense system with a row of the root for each bounded entry. These limit its cost.
MOST_BOUNDED, MOST_NUMBERS = 1500, 30_000_000
MOST_UPDATES = 60  # More of them mend a rough root better, and cost two vectors each.
# How many of its standard errors an entry moves along the null space for the price of one elsewhere. More
# needs fewer steps, and costs digits.
NULL_REACH = 1e3


@dataclass(eq=False)
class InverseRoot:
    """A square matrix R, never built, with R @ R.T the inverse of a measure's Hessian off its null space."""

    roots: list[np.ndarray]
    margins: list[SchurBlocks]
    outputs: int
    scale_root: np.ndarray
    updates: list[tuple[Vector, Vector]] = field(default_factory=list)

    @classmethod
    def of(cls, measure: BlockHessian) -> Self:
        objective, core = measure.objective, np.arange(len(measure.roots[0]))
        roots = [np.pad(root, [(0, 0), (0, len(core) - root.shape[1])]) for root in measure.roots]
        none, empty = core[:0], np.empty(0)
        plain = SchurBlocks(core, none, none, empty, np.empty((0, len(core))), empty, empty)
        scale_root = np.full(int(objective.loss.has_scale), objective.scale_bend(measure.params)) ** -0.5
        return cls(roots, measure.margins or [plain] * len(roots), objective.loss.outputs, scale_root)

    def step(self, move: Vector) -> Vector:
        """R @ move."""
        step = move.copy()
        for along, across in reversed(self.updates):
            step += (across @ step) * along
        for root, margin, part in zip(self.roots, self.margins, self._split(step), strict=True):
            part[margin.core] = core = root @ part[margin.core]
            part[margin.tail] = part[margin.tail] / np.sqrt(margin.tail_bend) - margin.lean @ core
            part[margin.rest] /= np.sqrt(margin.rest_bend)
            part[0] -= margin.mean @ part[margin.rest]
        return self._finish(step)

    def whiten(self, slopes: np.ndarray) -> np.ndarray:
        """slopes @ R, for one slope or for a row of each."""
        moves = self._finish(slopes.copy())
        for root, margin, part in zip(self.roots, self.margins, self._split(moves), strict=True):
            rest, tail = part[..., margin.rest] - part[..., :1] * margin.mean, part[..., margin.tail]
            part[..., margin.core] = (part[..., margin.core] - tail @ margin.lean) @ root
            part[..., margin.tail] = tail / np.sqrt(margin.tail_bend)
            part[..., margin.rest] = rest / np.sqrt(margin.rest_bend)
        for along, across in self.updates:
            moves += (moves @ along)[..., None] * across
        return moves

    def learn(self, move: Vector, change: Vector) -> None:
        """`change` is that of the slope over the step R @ move."""
        change = self.whiten(change)
        bend, length = float(move @ change), float(move @ move)
        if 0 < 1e-8 * length < bend < np.inf:
            self.updates.append((move, (move * (bend / length) ** 0.5 - change) / bend))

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


class BoundedNewton(PartedTerrain):
    """The smooth fit's measure of the curvature, and the steps that it gives within the bounds."""

    _root: InverseRoot | None = None

    @classmethod
    def at(cls, setup: Setup, objective: LinearObjective, params: Vector) -> Self:
        newton = cls(setup, objective, False)
        newton.begin(params)
        return newton

    @property
    def is_thin(self) -> bool:
        """Whether columns so nearly repeat that a Hessian cannot resolve them."""
        return bool(self.basis and self.basis.weak.size)

    @property
    def is_collinear(self) -> bool:
        """Whether columns are so alike that a diagonal says little of their curvature."""
        return not self._measure.least_share() > SINGLE_WEAK

    def can_take(self, bounded: int) -> bool:
        return bounded <= MOST_BOUNDED and bounded * self.objective.size <= MOST_NUMBERS

    def aim(self, here: Point, limits: Bounds) -> tuple[Vector, float]:
        """The lowest point of the bowl within `limits`, and how much lower it is."""
        root, size = self._root_at(here), len(here.params)
        at = np.flatnonzero(np.isfinite(limits.low) | np.isfinite(limits.high))
        rows = root.whiten(1.0 * (at[:, None] == np.arange(size)))
        null = self._null_steps(root, at, np.linalg.norm(rows, axis=1))
        # Along the null space only the ridge has a slope; the rows' round-off would pass for a steep one.
        pull = null.T @ (self.objective.by_entry(self.objective.ridge) * here.params)
        room = Bounds(limits.low[at] - here.params[at], limits.high[at] - here.params[at])

        def downhill(held: np.ndarray) -> Vector:
            slope = here.slope.copy()
            slope[at[held]] = 0.0
            return np.append(-root.whiten(slope), here.slope[at[held]] @ null[at[held]] - pull)

        move, sides = bottom_within(downhill, np.hstack([rows, null[at]]), room)
        self._move = move[:size]
        target = np.clip(here.params + root.step(self._move) + null @ move[size:], limits.low, limits.high)
        target[at] = np.choose(sides + 1, [limits.low[at], target[at], limits.high[at]])
        self._step = target - here.params
        return target, 0.5 * float(move @ move)

    def learn(self, before: Point, after: Point) -> None:
        """From a step part or all of the way to the last target."""
        if self._root and not self.is_exact:
            share = (after.params - before.params) @ self._step / (self._step @ self._step)
            self._root.learn(share * self._move, after.slope - before.slope)

    def _root_at(self, here: Point) -> InverseRoot:
        """Only the squared loss has the same curvature everywhere."""
        is_first, is_level = self._root is None, self.objective.loss.is_quadratic
        moved = self._loss is None or abs(here.loss - self._loss) > MOVED * self.stake(here)
        is_stale = not is_level and (moved or self.is_exact)
        if self._root is None or is_stale or len(self._root.updates) >= MOST_UPDATES:
            best = [replace(self.efforts[-1], single=False)]
            if not is_level or (is_first and self.efforts != best):
                self.efforts = best
                self._take(here.params)
            self._root, self._loss = InverseRoot.of(self._measure), here.loss
        return self._root

    def _null_steps(self, root: InverseRoot, at: np.ndarray, errors: Vector) -> np.ndarray:
        """Steps, as columns, that change no prediction but may free the entries `at` from their bounds.

        They have no curvature but the ridge's, so each is given a slight one, by those entries' `errors`.
        """
        objective, space = self.objective, self.objective.space
        steps: np.ndarray = np.zeros((len(space.chosen), 0))
        if self.basis and self.basis.null.size:
            null, margin = self.basis.null, root.margins[0]
            steps = np.zeros((len(space.chosen), null.shape[1]))
            steps[margin.core[: len(null)]] = null
            if len(margin.tail):
                steps[margin.tail] = -margin.lean @ null
        steps = np.kron(np.eye(space.outputs), steps)
        if space.outputs > 1:
            alike = np.arange(space.size)[:, None] % len(space.chosen) == at[: len(at) // space.outputs]
            steps = np.hstack([steps, alike])
        steps = np.pad(steps, [(0, objective.size - space.size), (0, 0)])
        if not steps.size:
            return steps
        least = self._measure.own_bends[0].max() ** -0.5  # An entry that is all null space has no error.
        sizes = np.full(objective.size, errors.max(initial=least))
        sizes[at] = np.maximum(errors, least)
        ridge = np.sqrt(objective.by_entry(objective.ridge))
        weighed = steps * np.hypot(1 / (NULL_REACH * sizes), ridge)[:, None]
        _, bends, turn = np.linalg.svd(weighed, full_matrices=False)
        is_own = bends > 1e-14 * bends[0]
        return steps @ (turn[is_own].T / bends[is_own])
