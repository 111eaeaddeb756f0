"""Separation by several columns together, read off the point at which a descent ran out of loss to gain.

There, the separated rows (past two classes, pairs of a row and a class) are all but certain. The loss falls
for ever along any direction that moves only them: the null space of the other rows (Geyer, 2009).
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from downslope.engines.engine import add_up
from downslope.models.linear.backends.gram import Gram, Partition
from downslope.models.linear.design.matrix import Design, pieces
from downslope.models.linear.setup import Setup
from downslope.models.losses import Loss
from downslope.tables.block import Block
from downslope.tables.devices import beside

MOST_COEFFICIENTS = 4000  # Besides the levels of the largest category. The time grows with their cube.
MOST_NUMBERS = 100_000_000  # Those coefficients times those levels. Several such arrays are held.
# A descent gives up once the separated rows hold about this share of the whole loss. No row that holds over
# `MOST_OF_MEAN` of the mean loss counts as certain, though.
SPENT, MOST_OF_MEAN = 1e-6, 1e-2
RESOLVED, NULL = 1e-10, 1e-13  # Eigenvalues of a Gram matrix with a unit diagonal.


@dataclass(frozen=True, eq=False)
class Recession:
    """`direction` (outputs, width) is a random one of `dimensions` in which the coefficients can run off.

    `whole_mean` is each column's mean over the rows that are not separated at all; NaN if there are none.
    """

    direction: np.ndarray
    dimensions: int
    whole_mean: np.ndarray


def certainty_floor(mean_loss: float, rows: int) -> float:
    return mean_loss * min(SPENT * rows, MOST_OF_MEAN)


def open_outcomes(loss: Loss, floor: float, raw: Any, target: Any) -> Any:
    """Which rows (1, rows), or past two classes which pairs (classes, rows), are not yet certain."""
    if loss.outputs > 1:
        return (floor < loss.mean(raw).T) | (beside(np.arange(loss.outputs)[:, None], raw) == target)
    is_open = loss.on_rows(raw, target)[0] > floor
    return (is_open if loss.has_classes else is_open | (target > 0))[None]


def find_recession(setup: Setup, table: np.ndarray, mean_loss: float, free: np.ndarray) -> Recession | None:
    """At the user's coefficients `table`, among the `free` columns. None if there are too many to tell."""
    space, loss = setup.space.with_free(free), setup.problem.loss
    parts, coef = Partition.whole(space), space.centred(table)
    if (
        len(parts.full) * loss.outputs > MOST_COEFFICIENTS
        or len(parts.full) * len(parts.eliminated) > MOST_NUMBERS
    ):
        return None
    floor = certainty_floor(mean_loss, setup.engine.rows)
    gram = _OpenGram(space.design, parts, loss, coef, joint=loss.outputs > 1, floor=floor)
    every, size, _, _ = _eliminated(*replace(gram, floor=-1.0).add_up(setup.engine)[:2])
    kept, _, coupling, is_dead = _eliminated(*gram.add_up(setup.engine)[:2])
    # Directions that move no row at all, as when columns repeat each other, are left out.
    curvatures, axes = np.linalg.eigh(every / size / size[:, None])
    axes = axes[:, curvatures > RESOLVED] / np.sqrt(curvatures[curvatures > RESOLVED])
    shares, turn = np.linalg.eigh(axes.T @ (kept / size / size[:, None]) @ axes)
    axes = axes @ turn
    null = axes[:, shares < NULL * (np.square(axes).sum(axis=0) + len(size))] / size[:, None]
    full = null @ np.random.default_rng(0).uniform(1, 2, null.shape[1])
    direction = np.zeros(coef.shape)
    direction[:, parts.full] = full.reshape(loss.outputs, -1)
    direction[0, parts.eliminated] = np.where(is_dead, 1.0, -coupling @ full if len(coupling) else 0.0)
    (sums,) = add_up(setup.engine.map(partial(_whole_sums, space.design, loss, coef, floor)))
    return Recession(direction, null.shape[1] + int(is_dead.sum()), sums / sums[0] + space.centre)


@dataclass(frozen=True, eq=False)
class _OpenGram(Gram):
    """The Gram matrix of the outcomes that are still open, each of which counts alike."""

    floor: float = 0.0

    def __call__(self, block: Block) -> Any:
        return self._by_pieces(replace(block, weight=None))

    def _curvatures(self, raw: Any, block: Block) -> Any:
        return open_outcomes(self.loss, self.floor, raw, block.target).astype(np.float64)

    def _chances(self, raw: Any, block: Block) -> Any:
        is_open = self._curvatures(raw, block)
        return (is_open / is_open.sum(axis=0)).T


def _eliminated(full: np.ndarray, eliminated: np.ndarray) -> tuple[np.ndarray, ...]:
    """The Schur complement, its columns' sizes, the levels' coupling to it, and which levels are empty."""
    size = np.sqrt(full[0].diagonal())
    if not eliminated.size:
        return full[0], size + (size == 0), np.zeros((0, len(size))), np.zeros(0, bool)
    rows, products = eliminated[0, :, 0], eliminated[0, :, 1:]
    coupling = products / np.maximum(rows, 1)[:, None]
    return full[0] - products.T @ coupling, size + (size == 0), coupling, rows == 0


def _whole_sums(design: Design, loss: Loss, coef: np.ndarray, floor: float, block: Block) -> tuple[Any]:
    def sums(piece: Block) -> Any:
        columns = design.dense_columns(piece)
        is_whole = open_outcomes(loss, floor, design.raw(piece, columns, coef), piece.target).all(axis=0)
        return design.column_sums(piece, columns, (piece.weights * is_whole)[None])[0]

    return (sum(map(sums, pieces(block, loss.outputs))),)
