"""Sandwich variances, which take each row's spread from its own residual (Huber, 1967; White, 1980).

A row of high leverage pulls the fit towards itself, so its residual is too small. HC2 makes up for that
(MacKinnon and White, 1985). When a coefficient rests on a few rows, its variance is itself uncertain, which
Student's t allows for, with Satterthwaite's degrees of freedom (after Bell and McCaffrey, 2002).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from downslope.engines.engine import Engine, Sums
from downslope.models.linear.inference.leverage import Whitened, Whitener

FULL_LEVERAGE = 1 - 1e-7  # Such a row is fitted exactly, so its residual says nothing.
PIECE_ROWS = 8000  # A piece is read many times over, so it should stay in the cache.
RESTS_ON = 1e-3  # The share of a coefficient's variance that may come from such rows.


@dataclass(frozen=True, eq=False)
class Spread:
    """By the user's coefficient (outputs, width).

    `expected` is the variance that the loss itself implies, if weights are no precisions.
    """

    variance: np.ndarray
    expected: np.ndarray
    freedom: np.ndarray
    rests_on_one_row: np.ndarray
    meat: np.ndarray


@dataclass(frozen=True, eq=False)
class Sandwich:
    """`adjusts` allows for leverage. `is_balanced` says that the classes' factors came from their totals."""

    whitener: Whitener
    adjusts: bool
    is_balanced: bool

    def spread(self, engine: Engine) -> Spread:
        meat, by_full, by_level, sums, weighted, totals = self.whitener.add_up(engine, self._sums, PIECE_ROWS)
        if self.is_balanced:  # Each class's share is fixed, so only the spread within the classes counts.
            means = sums / totals[0, :, None]
            meat = meat - means.T @ weighted - weighted.T @ means + (means.T * totals[1]) @ means
        contrasts, own = self.whitener.inverse.contrasts, self.whitener.inverse.own
        plain, found = self.whitener.inverse.diagonal(), np.zeros((3, *contrasts.shape[:2]))
        found[:, :, self._full] = by_full.reshape(3, len(contrasts), -1)
        found[:, 0] += by_level[1:]
        expected, fourth, exact = found
        # Only the part from a level's own rows is followed. The base has at least as many.
        share = np.where(own > 0, own / plain, 1.0)
        freedom = (plain * share) ** 2 / fourth / (share**2 + (1 - share) ** 2)
        variance = np.vecdot(contrasts @ meat, contrasts) + by_level[0]
        return Spread(variance, expected / share, np.maximum(freedom, 1.0), exact > RESTS_ON * plain, meat)

    def _sums(self, piece: Whitened) -> Sums:
        block, raw, rows, level, leverage = piece.block, piece.raw, piece.rows, piece.level, piece.leverage
        loss, slope, design = self.whitener.loss, piece.slope, self.whitener.space.design
        own, width = self.whitener.inverse.own[level], len(self.whitener.inverse.own)
        # A row is expected to add its curvature times `unit` squared; past two classes, what it did add.
        if loss.outputs > 1:
            unit, curvature = piece.influence(), 1.0
            moves = self._full_contrasts @ unit
        else:  # From the row itself, whose levels then cost nothing unless it has them.
            unit, curvature = rows[0], loss.curvature(raw[0], block.target, loss.shape)
            moves = design.raw(block, piece.columns, self._full_covariance, offset=False)
        squared = self.whitener.cases.weight_of_one(block) * block.weights
        is_exact = leverage > FULL_LEVERAGE
        meat = np.where(is_exact, 0.0, squared / (1 - leverage)) if self.adjusts else squared
        expected = squared * curvature
        fourth = expected * curvature / (1 - np.minimum(leverage, 0.5))
        exact = is_exact * block.weights * curvature
        squares = np.square(moves, out=moves)
        of_expected, of_exact = np.array([expected, exact]) @ squares.T
        by_full = np.array([of_expected, np.square(squares, out=squares) @ fourth, of_exact])
        by_level = np.zeros((4, width if own.any() else 1))
        if own.any():
            shared = np.einsum("ir,ri->i", self.whitener.inverse.factor[0, level], unit)
            square = np.square(own + shared)
            amounts = (
                meat * slope[0] ** 2 * (square - shared**2),
                square * expected,
                square**2 * fourth,
                square * exact,
            )
            by_level[:] = [np.bincount(level, amount * (own > 0), width) for amount in amounts]
        rooted = piece.influence(np.sqrt(meat))
        return rooted @ rooted.T, by_full, by_level, *self._by_class(piece, squared)

    def _by_class(self, piece: Whitened, squared: np.ndarray) -> tuple[Any, ...]:
        """Each class's influence, summed by weight and by squared weight; and the sums of those weights."""
        if not self.is_balanced:
            return 0.0, 0.0, 0.0
        block = piece.block
        weights = np.array([block.weights, squared])[:, None] * (
            block.target == np.arange(max(2, self.whitener.loss.outputs))[:, None]
        )
        return *(weights @ piece.influence().T), weights.sum(axis=2)

    @cached_property
    def _full(self) -> np.ndarray:
        inverse = self.whitener.inverse
        return np.flatnonzero(self.whitener.space.free & (inverse.own == 0) & ~inverse.is_absorbed)

    @cached_property
    def _full_contrasts(self) -> np.ndarray:
        return np.concatenate(self.whitener.inverse.contrasts[:, self._full])

    @cached_property
    def _full_covariance(self) -> np.ndarray:
        """With one output: between those coefficients and the design's, laid out as `Design.raw` reads it."""
        return (self.whitener.inverse.factor[0] @ self._full_contrasts.T).T
