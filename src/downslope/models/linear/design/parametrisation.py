"""The vector that is descended, and its translation to coefficients in the user's units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from downslope.descent.bounds import Bounds, clip
from downslope.descent.point import Point, Vector
from downslope.errors import InputError
from downslope.models.linear.design.column_stats import ColumnStats
from downslope.models.linear.design.constraints import column_bounds, fixed_columns
from downslope.models.linear.design.layout import ColumnLayout
from downslope.models.linear.design.matrix import Design
from downslope.models.linear.options import LinearOptions


@dataclass(frozen=True, eq=False)
class ParameterSpace:
    """The vector holds, for each output, the `free` columns' coefficients on (column - centre) / scale.

    The design centres dense numbers itself, cell by cell. Any other column that has a centre is centred by
    moving the intercept, which keeps sparse columns sparse. `held` has the design's coefficients at the zero
    vector, for each output or for all alike, and `bounds` the lows and highs, if any, in the user's units.
    All these arrays have the design's width. `bases` lists each category's base level. The user sees a base
    at 0 even where it is free. `is_pinned` marks the columns that the user fixed or bounded.
    """

    design: Design
    layout: ColumnLayout
    outputs: int
    free: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    held: np.ndarray
    bases: np.ndarray
    is_pinned: np.ndarray
    bounds: tuple[np.ndarray, np.ndarray] | None = None

    @cached_property
    def chosen(self) -> np.ndarray:
        return self.free.nonzero()[0]

    @cached_property
    def size(self) -> int:
        return self.outputs * len(self.chosen)

    @cached_property
    def chosen_scale(self) -> np.ndarray:
        return self.scale[self.chosen]

    @cached_property
    def _explicit(self) -> np.ndarray:
        return self.design.widened(self.design.centre)

    @cached_property
    def implicit_centre(self) -> np.ndarray | None:
        rest = self.centre - self._explicit
        return rest if rest.any() else None

    @cached_property
    def _all_free(self) -> bool:
        return len(self.chosen) == len(self.free)

    @cached_property
    def _has_held(self) -> bool:
        return bool(self.held.any())

    @property
    def table_shape(self) -> tuple[int, int]:
        return self.outputs, len(self.free)

    @cached_property
    def can_centre(self) -> np.ndarray:
        """The columns whose centre may be anywhere: the dense numbers, beside an unpinned intercept."""
        return self.design.widened(np.full(len(self.design.centre), self.free[0] and not self.is_pinned[0]))

    @cached_property
    def is_movable_base(self) -> np.ndarray:
        """The bases that another level could replace with no change to the model."""
        is_base = np.zeros(len(self.free), bool)
        if len(self.bases) and self.free[0] and not self.is_pinned[0]:
            is_base[self.bases] = ~np.isin(
                np.arange(len(self.bases)), self.layout.category_of[self.is_pinned]
            ) & (self.layout.category_of[self.bases] >= 0)
        return is_base

    def by_output(self, vector: np.ndarray) -> np.ndarray:
        """A view (outputs, free columns) of anything laid out like the vector."""
        return vector[: self.size].reshape(self.outputs, -1)

    def design_coef(self, params: Vector) -> np.ndarray:
        """The coefficients (outputs, width) of the design's columns."""
        coef = self.by_output(params) / self.chosen_scale
        if not self._all_free:
            coef, chosen = np.zeros(self.table_shape), coef
            coef[:, self.chosen] = chosen
        if self._has_held:
            coef += self.held
        if self.implicit_centre is not None:
            coef[:, 0] -= coef @ self.implicit_centre
        return coef

    def design_step(self, step: Vector) -> np.ndarray:
        """How far a step of the vector moves the design's coefficients, if none is centred implicitly."""
        move = np.zeros((self.outputs, len(self.free)))
        move[:, self.chosen] = self.by_output(step) / self.chosen_scale
        return move

    def vector_slope(self, slope: np.ndarray) -> Vector:
        """The slope by the vector, given the slope (outputs, width) by the design's coefficients."""
        if self.implicit_centre is not None:
            slope = slope - slope[:, :1] * self.implicit_centre
        return ((slope if self._all_free else slope[:, self.chosen]) / self.chosen_scale).ravel()

    def user_coef(self, params: Vector) -> np.ndarray:
        """The coefficients (outputs, width) of the columns as the user gave them."""
        coef = self.design_coef(params)
        coef[:, 0] -= coef @ self._explicit
        self.layout.move_to_intercept(coef, self._loose_bases)
        for side in self.bounds or ():  # The way into the vector and back may cost a bound its last digit.
            coef = np.where(self.free & (coef == side * self.scale / self.scale), side, coef)
        return coef if self.bounds is None else np.clip(coef, *self.bounds)

    def centred(self, table: np.ndarray) -> np.ndarray:
        """The user's coefficients (outputs, width), with the intercept moved to the centre."""
        coef = table.copy()
        coef[:, 0] += table @ self.centre
        return coef

    def vector_of(self, table: np.ndarray) -> Vector:
        """The free part of the user's coefficients (outputs, width)."""
        return ((self.centred(table) - self.held) * self.scale)[:, self.chosen].ravel()

    def show(self, point: Point) -> Point:
        """A point in the user's units and order."""
        coef = self.user_coef(point.params)
        slope = self.by_output(point.slope) * self.chosen_scale
        if not self._all_free:
            slope, chosen = np.zeros(coef.shape), slope
            slope[:, self.chosen] = chosen
        slope += slope[:, :1] * self._free_centre
        if self.layout.categories:
            coef, slope = coef[:, self.layout.shown], slope[:, self.layout.shown]
        return Point(coef.ravel(), point.loss, slope.ravel())

    @cached_property
    def _free_centre(self) -> np.ndarray:
        return self.centre * self.free

    @cached_property
    def _loose_bases(self) -> np.ndarray:
        return self.bases[self.free[self.bases]]

    def loosen_bases(self, penalised: np.ndarray) -> "ParameterSpace":
        """Free the base of each category that is penalised throughout, so that it shrinks towards its mean.

        Held at 0, the base would be tied to the intercept, and so shrunk far more than any other level.
        """
        category = self.layout.category_of
        is_loose = self.is_movable_base & penalised & np.isin(category, category[self.free])
        return self.with_free(self.free | is_loose & ~np.isin(category, category[self.free & ~penalised]))

    def with_free(self, free: np.ndarray) -> "ParameterSpace":
        return replace(self, free=free)

    def holding(self, columns: np.ndarray, more: np.ndarray) -> "ParameterSpace":
        """With `columns` no longer free, and `more` (outputs, width) added to the design's coefficients."""
        return replace(self, free=self.free & ~columns, held=self.held + more)

    def centred_at(self, centre: np.ndarray, mean: np.ndarray) -> "ParameterSpace":
        """With other centres for the dense numbers, whose `mean` fills their gaps."""
        numbers = self.design.numbers
        design = replace(self.design, centre=centre[numbers], gap=(mean - centre)[numbers])
        return replace(self, design=design, centre=centre)

    def clipped(self, params: Vector) -> Vector:
        return clip(params, self.bounds_on(len(params)))

    def bounds_on(self, size: int) -> Bounds | None:
        """The bounds on a vector of `size` entries."""
        if self.bounds is None:
            return None
        sides = np.full((2, size), np.inf) * [[-1], [1]]
        room = (np.array(self.bounds)[:, None] - self.held) * self.scale + np.zeros(self.table_shape)
        sides[:, : self.size] = room[..., self.chosen].reshape(2, -1)
        return Bounds(*sides)


def choose_space(
    stats: ColumnStats,
    layout: ColumnLayout,
    bases: np.ndarray,
    is_sparse: bool,
    options: LinearOptions,
    compiled: bool,
) -> ParameterSpace:
    """Standardised units, unless a hand-set rate is to act on the raw columns."""
    free, held = stats.varies.copy(), np.zeros(len(stats.varies))
    free[0] = options.fit_intercept
    fixed, bounds = fixed_columns(options.fixed, layout), column_bounds(options.bounds, layout)
    if not options.fit_intercept or 0 in fixed:
        free[0] = False
        free[1:] = stats.varies[1:] | _stands_in_for_intercept(stats, layout)[1:]
    free[bases], is_pinned = False, np.zeros(len(free), bool)
    if bounds is not None:
        free &= bounds[0] < bounds[1]
        held, is_pinned = np.clip(held, *bounds) * ~free, np.isfinite(bounds[0]) | np.isfinite(bounds[1])
    for column, value in fixed.items():
        if bounds is not None and not bounds[0][column] <= value <= bounds[1][column]:
            raise InputError(f"{layout.column_name(column)!r} is fixed at {value:g}, outside its bounds.")
        free[column], held[column], is_pinned[column] = False, value, True
    is_raw = options.textbook and not options.standardize
    centre = np.zeros(len(free))
    if free[0] and not is_raw and (bounds is None or np.isinf([bounds[0][0], bounds[1][0]]).all()):
        if options.textbook:
            centre[1:] = np.where(stats.two_valued, stats.low, stats.mean)[1:]
        elif not is_sparse:
            centre[layout.numbers.span] = stats.mean[layout.numbers.span]
    design = Design.of(layout, is_sparse, centre, stats.mean, compiled)
    scale = np.ones(len(free)) if is_raw else stats.scale
    return ParameterSpace(
        design, layout, len(layout.outputs), free, centre, scale, held, bases, is_pinned, bounds
    )


def _stands_in_for_intercept(stats: ColumnStats, layout: ColumnLayout) -> np.ndarray:
    """With no intercept of our own, a constant column, such as a column of ones, does have an effect."""
    return (stats.low == stats.high) & (stats.low != 0) & ~layout.is_indicator
