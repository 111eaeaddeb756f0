"""The objective of a linear model: the mean loss over an engine's rows, plus the ridge penalty."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from downslope.descent.bounds import Bounds, Mask
from downslope.descent.l1_box import L1Box
from downslope.descent.point import Point, Vector
from downslope.engines.engine import Engine, add_up
from downslope.models.linear.backends.gram import Gram, Partition
from downslope.models.linear.backends.quadratic import Quadratic
from downslope.models.linear.backends.sweep import Sweep
from downslope.models.linear.design.column_stats import ColumnStats
from downslope.models.linear.design.matrix import Design, pieces
from downslope.models.linear.design.parametrisation import ParameterSpace
from downslope.models.losses import Loss
from downslope.tables.block import Block
from downslope.tables.devices import to_host

RowSums = Callable[[np.ndarray, np.ndarray, np.ndarray], Any]

ROUND_OFF = 4 * math.ulp(1.0)
LEAST_SCALE = 1e-12  # Of Huber's first scale. An exact fit would drive the scale to zero.
SPENT_SCALE = 100 * LEAST_SCALE


@dataclass(eq=False)
class LinearObjective:
    """loss = shown * (sum(weight * row loss) / total weight + constant + sum(ridge * vector**2) / 2).

    For Huber's loss the vector has one more entry: the log of the scale, over `loss.shape`. `lasso` is the
    L1 weight of each free column, which is not smooth, and so is left to the solver to add (`l1_box`).
    `holds_shape` says that the loss's shape was fitted earlier, and must stay.
    """

    engine: Engine
    loss: Loss
    space: ParameterSpace
    ridge: np.ndarray
    total_weight: float
    constant: float
    target_size: float
    lasso: np.ndarray | None = None
    evaluations: int = 0
    holds_shape: bool = False
    quadratic: Quadratic | None = field(default=None, init=False)
    _last: Point | None = field(default=None, init=False)
    _squares: float = field(default=0.0, init=False)  # The last `Sweep`'s third sum.
    _scales: dict[float, float] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return self.space.size + self.loss.has_scale

    @cached_property
    def vector_ridge(self) -> np.ndarray | None:
        return self.by_entry(self.ridge) if self.ridge.any() else None

    @property
    def stiffness(self) -> np.ndarray:
        """The curvature on each free column that does not come from the engine's rows."""
        return self.ridge

    def by_entry(self, strengths: np.ndarray) -> Vector:
        """A penalty's strength on each free column, as one on each entry of the vector, in the shown loss."""
        each = np.zeros(self.size)
        self.space.by_output(each)[:] = self.loss.shown * strengths
        return each

    @cached_property
    def l1_box(self) -> L1Box:
        size = self.size
        bounds = self.space.bounds_on(size) or Bounds(np.full(size, -np.inf), np.full(size, np.inf))
        return L1Box(np.zeros(size) if self.lasso is None else self.by_entry(self.lasso), bounds)

    def with_penalty(self, ridge: np.ndarray, lasso: np.ndarray | None) -> Self:
        """Unlike `replace`, it keeps all that is known of the rows."""
        other = copy(self)
        other.ridge, other.lasso = ridge, lasso
        for derived in ("vector_ridge", "l1_box"):
            vars(other).pop(derived, None)
        return other

    def change_loss(self, loss: Loss) -> None:
        """Go on with another shape of the same loss."""
        if loss.refits_shape and loss != self.loss:
            (constant,) = add_up(self.engine.map(partial(_constant, loss)))
            self.constant = constant / self.total_weight
        self.loss, self._last = loss, None

    def add_up_rows(self, params: Vector, work: RowSums) -> Any:
        """The sum of `work(raw, target, weight)` over pieces of the rows, which it gets as NumPy arrays."""
        self.evaluations += 1
        return sum(
            self.engine.map(partial(_row_sums, self.space.design, self.space.design_coef(params), work))
        )

    def shape_slope(self) -> float | None:
        """The slope of the rows' whole loss by its shape, where the last pass was; if that pass found it."""
        if self._last is None or not (self.space.design.compiled and self.loss.shape):
            return None
        return self._squares + sum(self.engine.map(partial(_constant_slope, self.loss)))

    def squared_slopes(self, table: np.ndarray) -> float:
        """The rows' weighted sum, at the user's coefficients. A descent's last pass has often found it."""
        if self._last is None or not np.array_equal(self.space.user_coef(self._last.params), table):
            self.unpenalised(self.space.vector_of(table))
        return self._squares

    def scale_at(self, params: Vector) -> float:
        """The loss's `shape` at this vector."""
        shape = self.loss.shape
        return float(shape * (np.exp(params[-1]) + LEAST_SCALE)) if self.loss.has_scale else shape

    def loss_at(self, params: Vector) -> Loss:
        return self.loss.with_shape(self.scale_at(params)) if self.loss.has_scale else self.loss

    def scale_curvature(self, params: Vector) -> float:
        """By the log of its scale, Huber's loss has a curvature of about a third of that scale."""
        return self.scale_at(params) / 3

    def __call__(self, params: Vector) -> Point:
        return self.add_ridge(self.unpenalised(params))

    def add_ridge(self, unpenalised: Point) -> Point:
        if self.vector_ridge is None:
            return unpenalised
        weighted_slope = self.vector_ridge * unpenalised.params
        return Point(
            unpenalised.params,
            unpenalised.loss + 0.5 * float(weighted_slope.dot(unpenalised.params)),
            unpenalised.slope + weighted_slope,
        )

    def unpenalised(self, params: Vector) -> Point:
        """The loss without any penalty. It takes one pass, unless the `quadratic` can tell."""
        if self._last is not None and params is self._last.params:
            return self._last
        point = self.quadratic.predict(params) if self.quadratic else None
        if point is None:
            self.evaluations += 1
            point = self._pass(params)
            self.quadratic = self.quadratic and Quadratic(point, self.quadratic.hessian)
        self._last = point
        return point

    def hessian(
        self, params: Vector, working: Mask | None = None, engine: Engine | None = None
    ) -> np.ndarray:
        """The Hessian without any penalty, by the entries of the `working` free columns and Huber's scale.

        It may be estimated from the sample that `engine` holds.
        """
        if self.quadratic and working is None:
            return self.quadratic.hessian
        products = self._hessian(params, working, engine or self.engine)
        if not self.loss.has_scale:
            return products
        matrix = np.zeros((len(products) + 1,) * 2)
        matrix[:-1, :-1], matrix[-1, -1] = products, self.scale_curvature(params)
        return matrix

    def learn_quadratic(self, params: Vector) -> None:
        """For the squared loss: measure the one Hessian after which few points need a pass."""
        space = self.space
        if space.design.is_narrow:
            work = partial(space.design.products, self.loss, space.design_coef(params))
            (products,) = add_up(self.engine.map(work))
            columns, scale = np.append(space.chosen, -1), np.append(space.chosen_scale, 1.0)
            products = products[columns][:, columns] * (2 / self.total_weight / scale) / scale[:, None]
            known = Point(params, products[-1, -1] / 2, products[-1, :-1])
            self.quadratic = Quadratic(known, products[:-1, :-1].copy())
            self.evaluations += 1
        else:
            self.quadratic = Quadratic(self.unpenalised(params), self.hessian(params))

    def moves_by(
        self, step: Vector, distance: float, columns: ColumnStats, engine: Engine | None = None
    ) -> bool:
        """Whether a step moves some row's raw prediction at least this far. `engine` may hold a sample."""
        space = self.space
        reach = np.maximum(columns.high - space.centre, space.centre - columns.low)
        if (np.abs(space.design_step(step)) @ reach).max() < distance:
            return False
        return self.longest_move(step, engine) >= distance

    def longest_move(self, step: Vector, engine: Engine | None = None, is_risky: bool = False) -> float:
        """With `is_risky`, of the moves that do not just make a row's own outcome more certain."""
        work = partial(
            self.space.design.longest_move, self.space.design_step(step), self.loss if is_risky else None
        )
        return max((engine or self.engine).map(work))

    def show(self, point: Point) -> Point:
        """A point as a run records it: in the user's units, and with Huber's scale set aside."""
        if self.loss.has_scale:
            self._scales[point.loss] = self.scale_at(point.params)
        return self.space.show(point)

    def fitted_loss(self, shown: Point) -> Loss:
        loss = self.loss.unsmoothed()
        return loss.with_shape(self._scales[shown.loss]) if shown.loss in self._scales else loss

    def loss_scale(self, here: Point) -> float:
        """The size of the loss that gains are held against. Wild targets swell Huber's, but not its scale."""
        return min(abs(here.loss), 3 * self.scale_at(here.params)) if self.loss.has_scale else abs(here.loss)

    def noise(self, here: Point) -> float:
        """The round-off in the loss, which grows with the terms that cancel in a prediction."""
        params = here.params[: self.space.size]
        size, loss = math.sqrt(params.dot(params)), abs(here.loss)
        if not self.loss.link.adds:  # Softmax takes each chance from 1, however small the loss.
            return ROUND_OFF * (1 + size) * (loss + abs(self.constant) + (self.loss.outputs > 1))
        error = ROUND_OFF * (size + abs(self.target_size))
        if self.loss.has_corner:
            return error + ROUND_OFF * loss
        if self.loss.has_scale:
            # Near its floor, the scale magnifies the errors' round-off until the slope is mostly noise.
            is_spent = here.params[-1] < math.log(SPENT_SCALE)
            return error + ROUND_OFF * loss + is_spent * SPENT_SCALE * self.loss.shape
        return error * (error + 2 * math.sqrt(loss)) + ROUND_OFF * loss

    def _pass(self, params: Vector) -> Point:
        space, loss = self.space, self.loss_at(params)
        work = Sweep(space.design, loss, space.design_coef(params), with_squares=loss.needs_squares)
        total, sums, self._squares = add_up(self.engine.map(work))
        slope = space.vector_slope(sums) * (loss.shown / self.total_weight)
        if loss.has_scale:
            slope = self._with_scale_slope(slope, params, self._squares / self.total_weight)
        return Point(params, loss.shown * (float(total) / self.total_weight + self.constant), slope)

    def _with_scale_slope(self, slope: Vector, params: Vector, mean_square: float) -> Vector:
        """`mean_square` is that of the rows' slopes."""
        return np.concatenate([slope, [0.5 * (1 - mean_square) * self.loss.shape * np.exp(params[-1])]])

    def _hessian(self, params: Vector, working: Mask | None, engine: Engine) -> np.ndarray:
        space, loss = self.space, self.loss_at(params)
        full = space.chosen if working is None else space.chosen[working]
        parts, scale = Partition.only(full), np.tile(space.scale[full], space.outputs)
        gram = Gram(space.design, parts, loss, space.design_coef(params), joint=space.outputs > 1)
        matrix = gram.add_up(engine)[0][0] * (loss.shown / self.total_weight / scale)
        matrix /= scale[:, None]
        return matrix


def _constant(loss: Loss, block: Block) -> tuple[float]:
    return (loss.total_constant(block.target, block.weight),)


def _constant_slope(loss: Loss, block: Block) -> float:
    return loss.constant_slope(block.target, block.weight)


def _row_sums(design: Design, coef: np.ndarray, work: RowSums, block: Block) -> Any:
    return sum(
        work(
            *map(to_host, (design.raw(piece, design.dense_columns(piece), coef), piece.target, piece.weights))
        )
        for piece in pieces(block, 0.25)
    )
