"""Sandwich variances, which take each row's spread from its own residual (Huber, 1967; White, 1980).

A row of high leverage pulls the fit towards itself, so its residual is too small. HC2 makes up for that
(MacKinnon and White, 1985). When a coefficient rests on a few rows, its variance is itself uncertain, which
Student's t allows for, with Satterthwaite's degrees of freedom (after Bell and McCaffrey, 2002).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from downslope.engines.engine import Engine, Sums, add_up
from downslope.models.linear.design.parametrisation import ParameterSpace
from downslope.models.linear.inference.covariance import InverseHessian
from downslope.models.losses import Loss
from downslope.tables.block import Block

PIECE_NUMBERS = 1_000_000
FULL_LEVERAGE = 1 - 1e-7  # Such a row is fitted exactly, so its residual says nothing.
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


@dataclass(frozen=True, eq=False)
class Sandwich:
    """With `repeats`, a weight is a number of rows times its class's factor.

    `adjusts` allows for leverage. `is_balanced` says that the classes' factors came from their totals.
    """

    space: ParameterSpace
    loss: Loss
    inverse: InverseHessian
    adjusts: bool
    repeats: bool
    factors: np.ndarray | None
    is_balanced: bool

    def spread(self, engine: Engine) -> Spread:
        meat, by_full, by_level, sums, weighted, totals = add_up(engine.map(self))
        if self.is_balanced:  # Each class's share is fixed, so only the spread within the classes counts.
            means = sums / totals[0, :, None]
            meat = meat - means.T @ weighted - weighted.T @ means + (means.T * totals[1]) @ means
        contrasts, own = self.inverse.contrasts, self.inverse.own
        plain, found = self.inverse.diagonal(), np.zeros((3, *contrasts.shape[:2]))
        found[:, :, self._full] = by_full.reshape(3, len(contrasts), -1)
        found[:, 0] += by_level[1:]
        expected, fourth, exact = found
        # Only the part from a level's own rows is followed. The base has at least as many.
        share = np.where(own > 0, own / plain, 1.0)
        freedom = (plain * share) ** 2 / fourth / (share**2 + (1 - share) ** 2)
        variance = np.vecdot(contrasts @ meat, contrasts) + by_level[0]
        return Spread(variance, expected / share, np.maximum(freedom, 1.0), exact > RESTS_ON * plain)

    def __call__(self, block: Block) -> Sums:
        size = max(256, PIECE_NUMBERS // self._projection.shape[0], len(self.inverse.own) // 8)
        return add_up(map(self._piece, block.pieces(size)))

    def _piece(self, block: Block) -> Sums:
        design, loss, width = self.space.design, self.loss, len(self.inverse.own)
        columns = design.dense_columns(block)
        raw = design.raw(block, columns, self.space.held)
        # Each row in the coordinates where the Hessian is the identity: (outputs, rank, rows).
        rows = design.raw(block, columns, self._projection, offset=False).reshape(
            loss.outputs, -1, len(block)
        )
        slope, level = loss.on_rows(raw, block.target)[1], self._levels(block)
        own = self.inverse.own[level]
        if loss.outputs > 1:  # A row's leverage is a matrix; its mean eigenvalue stands in for it.
            chance = loss.mean(raw).T
            mean = np.einsum("ki,kri->ri", chance, rows)
            reach = np.einsum("ki,kri,kri->i", chance, rows, rows) - np.einsum("ri,ri->i", mean, mean)
            reach /= loss.outputs - 1
            influence, curvature = np.einsum("ki,kri->ri", slope, rows), np.ones(len(block))
            unit = influence
        else:
            unit, curvature = rows[0], loss.curvature(raw[0], block.target, loss.shape)
            influence, reach = unit * slope[0], curvature * (np.einsum("ri,ri->i", unit, unit) + own)
        each = self._weight_of_one(block)
        leverage, squared = each * reach, each * block.weights
        is_exact = leverage > FULL_LEVERAGE
        meat = np.where(is_exact, 0.0, squared / (1 - leverage)) if self.adjusts else squared
        expected = squared * curvature
        fourth = expected * curvature / (1 - np.minimum(leverage, 0.5))
        exact = is_exact * block.weights * curvature
        squares = np.square(self._full_contrasts @ unit)
        by_full = np.array([squares @ expected, np.square(squares) @ fourth, squares @ exact])
        by_level = np.zeros((4, width))
        if own.any():
            shared = np.einsum("ir,ri->i", self.inverse.factor[0, level], unit)
            square = np.square(own + shared)
            amounts = (
                meat * slope[0] ** 2 * (square - shared**2),
                square * expected,
                square**2 * fourth,
                square * exact,
            )
            by_level[:] = [np.bincount(level, amount * (own > 0), width) for amount in amounts]
        rooted = influence * np.sqrt(meat)
        return rooted @ rooted.T, by_full, by_level, *self._by_class(block, influence, squared)

    def _weight_of_one(self, block: Block) -> np.ndarray:
        if not self.repeats:
            return block.weights
        return np.ones(len(block)) if self.factors is None else self.factors[block.target.astype(np.intp)]

    def _by_class(self, block: Block, influence: np.ndarray, squared: np.ndarray) -> tuple[Any, ...]:
        """Each class's influence, summed by weight and by squared weight; and the sums of those weights."""
        if not self.is_balanced:
            return 0.0, 0.0, 0.0
        weights = np.array([block.weights, squared])[:, None] * (
            block.target == np.arange(max(2, self.loss.outputs))[:, None]
        )
        return *(weights @ influence.T), weights.sum(axis=2)

    def _levels(self, block: Block) -> np.ndarray:
        """The design's column of each row's level in the eliminated category; 0 if there is none."""
        layout, levels = self.space.layout, np.flatnonzero(self.inverse.own)
        if not len(levels):
            return np.zeros(len(block), np.intp)
        return block.codes[:, layout.category_of[levels[0]]] + layout.slots.start

    @cached_property
    def _full(self) -> np.ndarray:
        return np.flatnonzero(self.space.free & (self.inverse.own == 0))

    @cached_property
    def _full_contrasts(self) -> np.ndarray:
        return np.concatenate(self.inverse.contrasts[:, self._full])

    @cached_property
    def _projection(self) -> np.ndarray:
        """The factor as coefficients (outputs × rank, width), laid out as `Design.raw` reads them."""
        return np.hstack(list(self.inverse.factor)).T
