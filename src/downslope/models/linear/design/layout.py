"""Coefficients as the user sees them: their order and their names."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from downslope.descent.point import Vector
from downslope.tables.encoding import Encoding
from downslope.tables.inputs import PositionNames


@dataclass(frozen=True, eq=False)
class ColumnLayout:
    """The table's columns in order, with a category spread into its levels, and then the missing-cell flags.

    As a run's layout, the flat vector has the intercept and then the coefficients, for each output in turn.
    `gappy` lists the number columns that have a flag, and `outputs` names the classes past two.
    """

    encoding: Encoding
    gappy: np.ndarray
    outputs: Sequence[str] = ("",)

    @classmethod
    def of(cls, encoding: Encoding, gappy: np.ndarray, classes: np.ndarray | None) -> Self:
        return cls(
            encoding, gappy, ("",) if classes is None or len(classes) == 2 else list(map(str, classes))
        )

    @cached_property
    def columns(self) -> np.ndarray:
        """The design's column behind the intercept and behind each coefficient."""
        encoding, numbers = self.encoding, len(self.encoding.number_positions)
        first_slot = 1 + numbers + len(self.gappy)
        if not encoding.levels:
            return np.arange(first_slot)
        spans = {position: [1 + at] for at, position in enumerate(encoding.number_positions)}
        for (position, levels), start in zip(encoding.levels.items(), encoding.slot_starts, strict=False):
            spans[position] = list(range(first_slot + start, first_slot + start + len(levels)))
        in_order = [column for position in sorted(spans) for column in spans[position]]
        return np.array([0, *in_order, *range(1 + numbers, first_slot)])

    @cached_property
    def names(self) -> Sequence[str]:
        encoding = self.encoding
        if isinstance(encoding.names, PositionNames) and not encoding.levels and not len(self.gappy):
            return PositionNames(encoding.number_positions)
        return [self.column_name(column) for column in self.columns[1:].tolist()]

    @cached_property
    def categories(self) -> dict[str, slice]:
        """The design's columns for each category's levels."""
        first_slot = 1 + len(self.encoding.number_positions) + len(self.gappy)
        starts = [first_slot + start for start in self.encoding.slot_starts]
        return {
            self.encoding.names[position]: slice(start, start + len(levels))
            for (position, levels), start in zip(self.encoding.levels.items(), starts, strict=False)
        }

    @property
    def width(self) -> int:
        """The number of the design's columns."""
        return 1 + len(self.encoding.number_positions) + len(self.gappy) + self.encoding.slot_starts[-1]

    def spread_out(self, values: np.ndarray) -> np.ndarray:
        """Values by coefficient (on the last axis) as values by the design's column, with zeros between."""
        wide = np.zeros((*values.shape[:-1], self.width), values.dtype)
        wide[..., self.columns] = values
        return wide

    @cached_property
    def category_of(self) -> np.ndarray:
        """For each of the design's columns, the number of the category whose level it is, or else -1."""
        numbers = np.full(self.width, -1, np.int32)
        for number, span in enumerate(self.categories.values()):
            numbers[span] = number
        return numbers

    def largest_levels(self, amounts: np.ndarray) -> np.ndarray:
        """The column of each category's first level with the largest of `amounts`, which are by column."""
        spans = self.categories.values()
        return np.array(
            [span.start + (amounts[span] >= amounts[span].max() * (1 - 1e-12)).argmax() for span in spans],
            int,
        )

    def column_name(self, column: int) -> str:
        """The name of one of the design's columns."""
        encoding, numbers = self.encoding, len(self.encoding.number_positions)
        if column <= numbers:
            return encoding.number_name(column - 1) if column else "intercept"
        if column <= numbers + len(self.gappy):
            return f"{encoding.number_name(self.gappy[column - numbers - 1])} (missing)"
        slot = column - 1 - numbers - len(self.gappy)
        number = bisect_right(encoding.slot_starts, slot) - 1
        position = self._category_positions[number]
        name, level = encoding.names[position], encoding.levels[position][slot - encoding.slot_starts[number]]
        return f"{name} (missing)" if level is None else f"{name}={level}"

    @cached_property
    def _category_positions(self) -> list[int]:
        return list(self.encoding.levels)

    def column_names(self, columns: np.ndarray) -> list[str]:
        return [self.column_name(column) for column in columns.tolist()]

    def shape(self, flat: Vector) -> dict[str, Any]:
        if len(self.outputs) == 1:
            return {"coef": flat[1:], "intercept": float(flat[0])}
        table = flat.reshape(len(self.outputs), -1)
        return {"coef": table[:, 1:], "intercept": table[:, 0]}

    def name(self, position: int) -> str:
        output, at = divmod(position, len(self.columns))
        name = self.column_name(int(self.columns[at]))
        return name if len(self.outputs) == 1 else f"{name} for {self.outputs[output]}"


def move_bases_to_zero(coef: np.ndarray, names: ColumnLayout, bases: np.ndarray) -> None:
    """Put the effects of some categories' base levels into the intercept, in place. No prediction changes."""
    if len(bases):
        effects = np.zeros((len(coef), len(names.categories) + 1))
        effects[:, names.category_of[bases]] = coef[:, bases]
        coef -= effects[:, names.category_of]
        coef[:, 0] += effects.sum(axis=1)


def mean_levels(names: ColumnLayout, coef: np.ndarray, share: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """For each level, the mean effect of its category's `counted` levels by their `share`. 0 for the rest."""
    category, share = names.category_of + 1, share * counted * (names.category_of >= 0)
    totals = np.bincount(category, share)
    means = np.array([np.bincount(category, share * output) for output in coef]) / (totals + (totals == 0))
    return means[:, category]
