"""The one place that knows which column of the design is which, and in what order users see them."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from downslope.descent.point import Vector
from downslope.models.linear.design.terms import Category, Interaction, Intercept, MissingFlags, Numbers, Term
from downslope.tables.encoding import Encoding, first_largest
from downslope.tables.inputs import PositionNames


@dataclass(frozen=True, eq=False)
class ColumnLayout:
    """The design's `terms`: the intercept, the numbers, their flags for missing cells, and each category.

    Users see the coefficients in the order of the table's columns, and then the flags. A run's flat vector
    has them in that order, for each output in turn. `outputs` names the classes past two.
    """

    encoding: Encoding
    numbers: Numbers
    flags: MissingFlags
    categories: list[Category]
    outputs: Sequence[str] = ("",)

    @classmethod
    def of(cls, encoding: Encoding, flagged: np.ndarray, classes: np.ndarray | None) -> Self:
        """`flagged` lists the number columns that have missing cells."""
        numbers = Numbers(slice(1, 1 + len(encoding.number_positions)), encoding)
        flags = MissingFlags(slice(numbers.end, numbers.end + len(flagged)), encoding, flagged)
        categories: list[Category] = []
        for (at, levels), start in zip(encoding.levels.items(), encoding.slot_starts, strict=False):
            parts = slice(flags.end + start, flags.end + start + len(levels)), encoding.names[at], at, levels
            cross = encoding.crosses.get(at)
            categories.append(
                Interaction(*parts, len(categories), start, cross)
                if cross
                else Category(*parts, len(categories), start)
            )
        outputs = ("",) if classes is None or len(classes) == 2 else list(map(str, classes))
        return cls(encoding, numbers, flags, categories, outputs)

    @cached_property
    def terms(self) -> list[Term]:
        return [Intercept(slice(0, 1)), self.numbers, self.flags, *self.categories]

    @cached_property
    def fixed_effects(self) -> list[Category]:
        """The categories after a formula's `|`."""
        return [category for category in self.categories if category.position in self.encoding.absorbed]

    @property
    def width(self) -> int:
        """The number of the design's columns."""
        return (self.categories[-1] if self.categories else self.flags).end

    @property
    def slots(self) -> slice:
        """The columns of all categories, as `Block.codes` numbers them."""
        return slice(self.flags.end, self.width)

    @property
    def is_indicator(self) -> np.ndarray:
        """Which columns are flags or levels."""
        return np.arange(self.width) >= self.numbers.end

    @cached_property
    def category_of(self) -> np.ndarray:
        """For each column, the place in `categories` of the one whose level it is, or else -1."""
        places = np.full(self.width, -1, np.int32)
        for place, category in enumerate(self.categories):
            places[category.span] = place
        return places

    @cached_property
    def shown(self) -> np.ndarray:
        """The design's column behind the intercept and behind each coefficient, in the user's order."""
        if not self.categories:
            return np.arange(self.width)
        order = np.argsort(np.concatenate([term.ranks() for term in self.terms]), kind="stable")
        return np.concatenate([term.columns for term in self.terms])[order]

    @cached_property
    def names(self) -> Sequence[str]:
        """Of the coefficients, without the intercept."""
        if isinstance(self.encoding.names, PositionNames) and self.width == self.numbers.end:
            return PositionNames(self.encoding.number_positions)
        return self.column_names(self.shown[1:])

    def column_name(self, column: int) -> str:
        term = self.terms[bisect_right(self.terms, column, key=lambda term: term.span.start) - 1]
        return term.label(column - term.span.start)

    def column_names(self, columns: np.ndarray) -> list[str]:
        return [self.column_name(column) for column in columns.tolist()]

    def term_names(self, columns: np.ndarray) -> list[str]:
        """The user's term that each column but the intercept is a part of."""
        positions, numbers = np.zeros(self.width, int), self.numbers.ranks()
        positions[self.numbers.span], positions[self.flags.span] = numbers, numbers[self.flags.flagged]
        for category in self.categories:
            positions[category.span] = category.position
        return [self.encoding.term_of(at) for at in positions[columns].tolist()]

    def spread_out(self, values: np.ndarray) -> np.ndarray:
        """Values by coefficient (on the last axis) as values by the design's column, with zeros between."""
        wide = np.zeros((*values.shape[:-1], self.width), values.dtype)
        wide[..., self.shown] = values
        return wide

    def joined(self, intercept: Any, of_cells: np.ndarray, of_flags: np.ndarray) -> np.ndarray:
        """Values (kinds, width). `of_cells` has those of the numbers and then of the slots."""
        numbers, slots = of_cells[:, : self.numbers.size], of_cells[:, self.numbers.size :]
        return np.concatenate([intercept, numbers, of_flags, slots], axis=1)

    def sources(self, earlier: Self) -> np.ndarray:
        """For each column, the one that stood for it in an earlier fit to the same table, or `ABSENT`."""
        return np.concatenate(
            [term.sources(old) for term, old in zip(self.terms, earlier.terms, strict=True)]
        )

    def bases(self, exposure: np.ndarray) -> np.ndarray:
        """The column of each category's base. One that has no base gets a spare slot, which is no level."""
        encoding, bases = self.encoding, self.largest_levels(exposure)
        for place, category in enumerate(self.categories):
            if category.position in encoding.baseless:
                bases[place] = category.span.stop
            elif category.position in encoding.bases:
                bases[place] = category.span.start + category.levels.index(encoding.bases[category.position])
        return bases

    def largest_levels(self, amounts: np.ndarray) -> np.ndarray:
        """The column of each category's first level with the largest of `amounts`, which are by column."""
        spans = [category.span for category in self.categories]
        return np.array([span.start + first_largest(amounts[span]) for span in spans], int)

    def mean_levels(self, coef: np.ndarray, share: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """For each level, the mean effect of its category's `counted` levels by their `share`; else 0."""
        category, share = self.category_of + 1, share * counted * (self.category_of >= 0)
        totals = np.bincount(category, share)
        means = np.array([np.bincount(category, share * output) for output in coef]) / (
            totals + (totals == 0)
        )
        return means[:, category]

    def move_to_intercept(self, coef: np.ndarray, bases: np.ndarray) -> None:
        """Shift some categories' levels so that these `bases` are at 0, in place. No prediction changes."""
        if len(bases):
            effects = np.zeros((len(coef), len(self.categories) + 1))
            effects[:, self.category_of[bases]] = coef[:, bases]
            coef -= effects[:, self.category_of]
            coef[:, 0] += effects.sum(axis=1)

    def shape(self, flat: Vector) -> dict[str, Any]:
        if len(self.outputs) == 1:
            return {"coef": flat[1:], "intercept": float(flat[0])}
        table = flat.reshape(len(self.outputs), -1)
        return {"coef": table[:, 1:], "intercept": table[:, 0]}

    def name(self, position: int) -> str:
        output, at = divmod(position, len(self.shown))
        name = self.column_name(int(self.shown[at]))
        return name if len(self.outputs) == 1 else f"{name} for {self.outputs[output]}"
