"""Coefficients as the user sees them: their order and their names."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from downslope.descent.point import Vector
from downslope.tables.encoding import Encoding
from downslope.tables.inputs import PositionNames


@dataclass(frozen=True, eq=False)
class Coefficients:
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

    def bases(self, mean: np.ndarray) -> list[int]:
        """The column of each category's most frequent level, given the means of the design's columns."""
        spans = self.categories.values()
        return [span.start + int(np.argmax(mean[span] >= mean[span].max() * (1 - 1e-12))) for span in spans]

    def column_name(self, column: int) -> str:
        """The name of one of the design's columns."""
        encoding, numbers = self.encoding, len(self.encoding.number_positions)
        if column <= numbers:
            return encoding.number_name(column - 1) if column else "intercept"
        if column <= numbers + len(self.gappy):
            return f"{encoding.number_name(self.gappy[column - numbers - 1])} (missing)"
        for (name, span), levels in zip(self.categories.items(), encoding.levels.values(), strict=True):
            if column < span.stop:
                level = levels[column - span.start]
                return f"{name} (missing)" if level is None else f"{name}={level}"
        raise IndexError(column)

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


def move_base_to_zero(coef: np.ndarray, base: int, levels: slice) -> None:
    """Put a base level's effect into the intercept, in place. No prediction changes."""
    coef[:, 0] += coef[:, base]
    coef[:, levels] -= coef[:, base, None].copy()
