"""What a loss must say of itself. The defaults suit a smooth loss for numbers whose bottom is their mean."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from downslope.models.losses.links import IDENTITY, Link

RowFunction = Callable[..., Any]
TargetSums = Callable[[np.ndarray, Any], Any]  # From some rows' targets, and their weights or None.

SHAPE_STEPS, SETTLED_SHAPE = (
    40,
    1e-5,
)  # The most steps of a shape in a row, and the share that a last one moves.


@dataclass(frozen=True)
class Fitted:
    """What a likelihood needs of a fit. The two functions may each cost a pass over the rows.

    `total` is the weighted sum of the rows' losses with their `constant`s, and `constant` the sum of
    `Loss.likelihood_constant`.
    """

    total: float
    constant: float
    rows: int
    coefficients: int
    add_up: Callable[[TargetSums], float]
    squared_slopes: Callable[[], float]


@dataclass(frozen=True)
class Loss:
    """`shape` is the loss's own parameter, if it has one. `outputs` is 1, or the number of classes past two.

    `row(raw, target, shape)` returns half the row's deviance and its slope by the raw prediction, and
    `row_curvature` the second derivative, or a positive stand-in. Both are plain functions that use only
    arithmetic and ufuncs. So they run as they are on NumPy and CuPy arrays, and compile for one row at a
    time. Terms of the target alone may be left to `constant`, which is added up only once.
    """

    shape: float = 1.0
    outputs: int = 1
    other_curvature: RowFunction | None = None

    name: ClassVar[str]
    row: ClassVar[RowFunction]
    row_curvature: ClassVar[RowFunction]
    # If it `refits_shape`: `row`, and third its slope by the shape.
    row_and_shape_slope: ClassVar[RowFunction]
    link: ClassVar[Link] = IDENTITY
    option: ClassVar[str | None] = None  # The estimator's parameter that sets `shape`.
    shown: ClassVar[float] = 1.0  # The factor from half the deviance to the loss that users see.
    is_quadratic: ClassVar[bool] = False  # Whether the curvature is 1 everywhere.
    has_classes: ClassVar[bool] = False
    has_scale: ClassVar[bool] = False  # Whether `shape` is a scale of the errors, fitted with the model.
    needs_squares: ClassVar[bool] = False  # Whether each pass also adds up the rows' squared slopes.
    has_dispersion: ClassVar[bool] = False  # Whether the errors' size must be estimated, beside `variance`.
    refits_shape: ClassVar[bool] = False  # Whether `shape` is fitted between steps, as `refitted` does.
    has_corner: ClassVar[bool] = False  # Whether it has no curvature until it is `smoothed`.

    @classmethod
    def from_option(cls, value: float) -> Self:
        """The loss with the user's value of `option`, which this checks."""
        return cls(float(value))

    @property
    def title(self) -> str:
        """What a fit lowers, in plain words."""
        return f"half the mean {self.name} deviance"

    @property
    def degree(self) -> float | None:
        """Scaling the target and its mean alike scales the loss by this power. None if by no power."""
        return None

    @property
    def can_separate(self) -> bool:
        """Whether a row's loss can level off for ever, as that of a class or of a count of zero does."""
        return False

    @property
    def heaviness(self) -> float:
        """How many times as much a squared residual varies as a normal one's, where the mean is large."""
        return 1.0

    @property
    def curvature(self) -> RowFunction:
        return self.other_curvature or self.row_curvature

    def with_shape(self, shape: float) -> Self:
        return replace(self, shape=shape)

    def shape_sums(self, raw: np.ndarray, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """What `with_better_shape` needs of some rows; those of blocks add up. The first is the slope."""
        return np.zeros(1)

    def constant_slope(self, target: Any, weight: Any) -> float:
        """The slope of `total_constant` by the shape."""
        return 0.0

    def with_better_shape(self, sums: np.ndarray) -> Self:
        """One step towards the shape that fits best while the predictions are held."""
        return self

    def refitted(self, raw: np.ndarray, target: np.ndarray, weight: np.ndarray) -> Self:
        """With the shape that fits these predictions (outputs, rows) best, if it has one to fit."""
        loss = self
        for _ in range(SHAPE_STEPS):
            before, loss = loss.shape, loss.with_better_shape(loss.shape_sums(raw, target, weight))
            if loss.shape == before or abs(loss.shape - before) <= SETTLED_SHAPE * before:
                break
        return loss

    def smoothed(self, width: float) -> "Loss":
        """With any corner rounded off over errors of about this size."""
        return self

    def unsmoothed(self) -> "Loss":
        return self

    def for_errors(self, robust: bool) -> Self:
        """With the curvature for standard errors: the observed one for a sandwich, or else the expected."""
        return self

    def on_rows(self, raw: Any, target: Any) -> tuple[Any, Any]:
        """Each row's loss (rows,) and slope (outputs, rows), for `raw` (outputs, rows)."""
        loss, slope = self.row(raw[0], target, self.shape)
        return loss, slope[None]

    def constant(self, target: Any) -> Any:
        """What each row's loss lacks of half its deviance."""
        return np.zeros_like(target)

    def deviance(self, raw: Any, target: Any) -> Any:
        return 2 * (self.on_rows(raw, target)[0] + self.constant(target))

    def total_constant(self, target: Any, weight: Any) -> float:
        if type(self).constant is Loss.constant:  # This spares a large fit a pass over zeros.
            return 0.0
        return float(self.constant(target).sum() if weight is None else weight @ self.constant(target))

    def likelihood_constant(self, target: Any, weight: Any) -> float:
        """The log-likelihood's terms in these rows' targets and weights alone, as `likelihood` wants them."""
        return 0.0

    def likelihood(self, fit: Fitted) -> tuple[float, float]:
        """The deviance and the log-likelihood; NaN where there is none."""
        return math.nan, math.nan

    def mean(self, raw: Any) -> Any:
        """Predictions (rows,) for `raw` (outputs, rows); for classes, probabilities (rows, classes)."""
        return self.link.to_mean(raw[0])

    def variance(self, mean: Any) -> Any:
        """Of the target around its mean, but for any dispersion."""
        return np.ones_like(mean)

    def pearson(self, raw: Any, target: Any) -> Any:
        """Each row's squared residual over its `variance`."""
        square = np.square(target - (mean := self.mean(raw)))
        return np.where(square > 0, square / self.variance(mean), 0.0)

    def risk(self, moves: Any, target: Any) -> Any:
        """The size of each row's move (outputs, rows), or at most 0 where that can only lower its loss."""
        return np.maximum(moves[0], -moves[0] * (target > 0)) if self.can_separate else np.abs(moves[0])

    def totals(self, target: Any, weight: Any) -> Any:
        """The weight of all rows, and the weighted sum of the target; for classes, the weight of each."""
        if weight is None:
            return np.array([len(target), float(target.sum())])
        return np.array([weight.sum(), (weight * target).sum()])

    def total_weight(self, totals: np.ndarray) -> float:
        return float(totals[0])

    def best_constant(self, totals: np.ndarray) -> np.ndarray:
        """The raw prediction (outputs,) that fits best, or a start near it."""
        return self.link.to_raw(totals[1:] / totals[0])

    def one_row(self, totals: np.ndarray) -> float:
        """The strength of a ridge worth one row. Where the loss has the target's unit, this must too."""
        return 1.0

    def check_totals(self, totals: np.ndarray) -> None:
        """Refuse a table that has nothing to fit."""

    def check_target(self, target: Any, weight: Any = None) -> None:
        """Refuse values for which the loss has no meaning, in the rows that count."""
