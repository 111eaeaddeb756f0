"""Each row's leverage, and the bias that rows of high leverage give a classifier's coefficients."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from downslope.engines.engine import Engine, Sums, add_up
from downslope.models.linear.design.parametrisation import ParameterSpace
from downslope.models.linear.inference.covariance import InverseHessian
from downslope.models.linear.inference.shape import Coupling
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

    def copies(self, block: Block) -> np.ndarray:
        return block.weights / self.weight_of_one(block) if self.repeats else np.ones(len(block))


@dataclass(frozen=True, eq=False)
class Whitened:
    """`rows` (outputs, rank, rows) are a block's, in the coordinates where the Hessian is the identity."""

    whitener: "Whitener"
    block: Block
    columns: np.ndarray
    raw: np.ndarray
    rows: np.ndarray

    @cached_property
    def slope(self) -> np.ndarray:
        return self.whitener.loss.on_rows(self.raw, self.block.target)[1]

    def influence(self, weight: Any = 1.0) -> np.ndarray:
        """How far each case of this weight pulls the fit (rank, rows), but for the sign."""
        slope, coupling = self.slope * weight, self.whitener.coupling
        direct = slope * self.rows[0] if len(slope) == 1 else np.einsum("ki,kri->ri", slope, self.rows)
        if coupling is None:
            return direct
        loss: Any = self.whitener.loss
        return direct + coupling.influence(direct, weight * loss.shape_slopes(self.raw, self.block.target))

    @cached_property
    def level(self) -> np.ndarray:
        """The design's column of each row's level in the eliminated category, or 0 if there is none."""
        layout, levels = self.whitener.space.layout, np.flatnonzero(self.whitener.inverse.own)
        if not len(levels):
            return np.zeros(len(self.block), np.intp)
        return self.block.codes[:, layout.category_of[levels[0]]] + layout.slots.start

    @cached_property
    def leverage(self) -> np.ndarray:
        """With several absorbed categories, their part is exact only if they are balanced."""
        whitener, block, rows = self.whitener, self.block, self.rows
        loss, inverse, weight = whitener.loss, whitener.inverse, whitener.cases.weight_of_one(block)
        if loss.outputs > 1:  # A row's leverage is a matrix; its mean eigenvalue stands in for it.
            chance = loss.mean(self.raw).T
            mean = np.einsum("ki,kri->ri", chance, rows)
            trace = np.einsum("ki,kri,kri->i", chance, rows, rows) - np.einsum("ri,ri->i", mean, mean)
            return weight * trace / (loss.outputs - 1)
        curvature, left = weight * loss.curvature(self.raw[0], block.target, loss.shape), 1.0
        for category in inverse.absorbed:
            of_level = inverse.level_curvature[category.span.start + category.codes(block)]
            left = left * (1 - np.divide(curvature, of_level, np.zeros(len(block)), where=of_level > 0))
        return curvature * (np.einsum("ri,ri->i", rows[0], rows[0]) + inverse.own[self.level]) + (1 - left)


@dataclass(frozen=True, eq=False)
class Whitener:
    """At the fit, which is the zero vector of `space`."""

    space: ParameterSpace
    loss: Loss
    inverse: InverseHessian
    cases: Cases
    coupling: Coupling | None = None

    def add_up(
        self, engine: Engine, work: Callable[[Whitened], Sums], most_rows: int = PIECE_NUMBERS
    ) -> Sums:
        return add_up(engine.map(partial(self._on_block, work, most_rows)))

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

    def _on_block(self, work: Callable[[Whitened], Sums], most_rows: int, block: Block) -> Sums:
        size = max(
            256, min(PIECE_NUMBERS // self._projection.shape[0], most_rows), len(self.inverse.own) // 8
        )
        return add_up(work(self._whiten(piece)) for piece in block.pieces(size))

    def _whiten(self, block: Block) -> Whitened:
        design, columns = self.space.design, self.space.design.dense_columns(block)
        rows = design.raw(block, columns, self._projection, offset=False)
        raw = design.raw(block, columns, self.space.held)
        return Whitened(self, block, columns, raw, rows.reshape(self.loss.outputs, -1, len(block)))

    @cached_property
    def _projection(self) -> np.ndarray:
        """The factor as coefficients (outputs × rank, width), laid out as `Design.raw` reads them."""
        return np.hstack(list(self.inverse.factor)).T
