"""Each row's leverage, and the bias that rows of high leverage give a classifier's coefficients."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from downslope.engines.engine import Engine, Sums, add_up
from downslope.models.linear.design.parametrisation import ParameterSpace
from downslope.models.linear.inference.covariance import InverseHessian
from downslope.models.losses import Loss
from downslope.tables.block import Block

PIECE_NUMBERS = 1_000_000


@dataclass(frozen=True)
class Cases:
    """A *case* is a row or, with `repeats`, each of its copies. Weights include the classes' `factors`."""

    repeats: bool = False
    factors: np.ndarray | None = None

    def weight_of_one(self, block: Block) -> np.ndarray:
        if not self.repeats:
            return block.weights
        return np.ones(len(block)) if self.factors is None else self.factors[block.target.astype(np.intp)]


class Whitened(NamedTuple):
    """`rows` (outputs, rank, rows) are a block's, in the coordinates where the Hessian is the identity.

    `level` is the design's column of each row's level in the eliminated category, or 0 if there is none.
    """

    block: Block
    raw: np.ndarray
    rows: np.ndarray
    level: np.ndarray
    leverage: np.ndarray


@dataclass(frozen=True, eq=False)
class Whitener:
    """At the fit, which is the zero vector of `space`."""

    space: ParameterSpace
    loss: Loss
    inverse: InverseHessian
    cases: Cases

    def add_up(self, engine: Engine, work: Callable[[Whitened], Sums]) -> Sums:
        return add_up(engine.map(partial(self._on_block, work)))

    def bias(self, engine: Engine) -> np.ndarray:
        """Of a classifier's coefficients (outputs, width), to first order (Cordeiro and McCullagh, 1991)."""
        whitened, by_level = self.add_up(engine, self._firth_slope)
        return -(self.inverse.contrasts @ whitened + self.inverse.own * by_level)

    def _firth_slope(self, piece: Whitened) -> Sums:
        """Firth's adjustment, which adds half a case of each class for each coefficient."""
        chance = self.loss.mean(piece.raw).T
        amounts = ((1 - len(chance) * chance) / 2 * piece.leverage * piece.block.weights)[
            -self.loss.outputs :
        ]
        return np.einsum("ki,kri->r", amounts, piece.rows), np.bincount(
            piece.level, amounts[0], len(self.inverse.own)
        )

    def _on_block(self, work: Callable[[Whitened], Sums], block: Block) -> Sums:
        size = max(256, PIECE_NUMBERS // self._projection.shape[0], len(self.inverse.own) // 8)
        return add_up(work(self._whiten(piece)) for piece in block.pieces(size))

    def _whiten(self, block: Block) -> Whitened:
        design, loss, level = self.space.design, self.loss, self._levels(block)
        columns = design.dense_columns(block)
        raw = design.raw(block, columns, self.space.held)
        rows = design.raw(block, columns, self._projection, offset=False).reshape(
            loss.outputs, -1, len(block)
        )
        if loss.outputs > 1:  # A row's leverage is a matrix; its mean eigenvalue stands in for it.
            chance = loss.mean(raw).T
            mean = np.einsum("ki,kri->ri", chance, rows)
            trace = np.einsum("ki,kri,kri->i", chance, rows, rows) - np.einsum("ri,ri->i", mean, mean)
            leverage = trace / (loss.outputs - 1)
        else:
            variance = np.einsum("ri,ri->i", rows[0], rows[0]) + self.inverse.own[level]
            leverage = loss.curvature(raw[0], block.target, loss.shape) * variance
        return Whitened(block, raw, rows, level, self.cases.weight_of_one(block) * leverage)

    def _levels(self, block: Block) -> np.ndarray:
        layout, levels = self.space.layout, np.flatnonzero(self.inverse.own)
        if not len(levels):
            return np.zeros(len(block), np.intp)
        return block.codes[:, layout.category_of[levels[0]]] + layout.slots.start

    @cached_property
    def _projection(self) -> np.ndarray:
        """The factor as coefficients (outputs × rank, width), laid out as `Design.raw` reads them."""
        return np.hstack(list(self.inverse.factor)).T
