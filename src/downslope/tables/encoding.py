"""What each column is, learnt at `fit`, and the turning of any later table into the same numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from downslope.descent.run import warn
from downslope.errors import InputError, RowError, nearest
from downslope.tables.block import Block
from downslope.tables.cells import (
    EXACT_BELOW,
    Cells,
    Labels,
    Numbers,
    as_labels,
    category_labels,
    label_text,
)
from downslope.tables.formula.recipes import Cross
from downslope.tables.formula.terms import Target
from downslope.tables.inputs import Inputs, PositionNames
from downslope.tables.iso_dates import read_dates
from downslope.tables.sparse import SparseRows
from downslope.words import count, listing

STACKED_FROM = 12  # Columns from which converting them together is quicker than one by one.
EXAMPLES = 6  # Of a column's unseen levels, in a message.

Level = str | None  # None is the level of missing cells.


@dataclass(frozen=True)
class UnseenLevels:
    """In `rows` rows, a column has levels that the fit never saw. `examples` are the first few of them."""

    column: str
    rows: int
    examples: list[Level]
    effect: str = "the column's mean effect"

    kind = "unseen_levels"

    def __str__(self) -> str:
        return (
            f"Column {self.column!r} has {count(self.rows, 'row')} with a level that the fit never saw, such "
            f"as {listing(self.examples)}. Such rows get {self.effect}."
        )

    def warn(self) -> None:
        warn(str(self))


OnUnseen = Callable[[Any], None] | None


@dataclass(frozen=True)
class Encoding:
    """Columns go by position. One that is not a date, a category or ignored is a number.

    Each category has a slot (a one-hot column) for each of its `levels`, and a last one for unseen levels.
    `named` says that the columns had names. `declared` are the categories that the user or a dtype named,
    which `partial_fit` never takes for identifiers. `rounded` are those of an old model file whose long codes
    went through floats, so that new codes must be rounded alike. `absorbed` are the categories after a
    formula's `|`, which are fitted like any others and left out of the summary. At a fit, `bases` are the
    base levels that are settled already, the `baseless` categories have none, and `zones` are the dates' own.

    With a formula these are the design's columns, and `source` has the table's. See `formula/encoding.py`.
    """

    names: Sequence[str]
    named: bool
    levels: Mapping[int, Sequence[Level]]
    dates: frozenset[int] = frozenset()
    ignored: frozenset[int] = frozenset()
    declared: frozenset[int] = field(default=frozenset(), compare=False)
    rounded: frozenset[int] = frozenset()
    absorbed: frozenset[int] = frozenset()
    bases: Mapping[int, Level] = field(default_factory=dict, compare=False)
    baseless: frozenset[int] = field(default=frozenset(), compare=False)
    zones: Mapping[int, Any] = field(default_factory=dict, compare=False)

    @property
    def source(self) -> "Encoding":
        """That of the table's own columns. One that a formula uses both bare and in C() comes twice."""
        return self

    @property
    def target(self) -> Target | None:
        """A formula's left side."""
        return None

    @cached_property
    def crosses(self) -> Mapping[int, Cross]:
        """The categories that a formula made by crossing others."""
        return {}

    def term_of(self, position: int) -> str:
        """The name of the term that a column belongs to. A formula's term may have many."""
        return self.names[position]

    def is_curve(self, position: int) -> bool:
        """Whether a column is a formula's fitted `s(x)`."""
        return False

    def columns_of(self, position: int) -> Sequence[str]:
        """The names of the table's columns that a column is made from."""
        return [self.names[position]]

    def made_from(self, column: int) -> list[int]:
        """The positions of the columns that are made from one of `input_names`."""
        if self.source is self:
            return [column]
        return [at for at in range(len(self.names)) if self.input_names[column] in self.columns_of(at)]

    def source_position(self, column: int) -> int:
        """The position in `source` of one of `input_names`."""
        return column if self.source is self else self.source.names.index(self.input_names[column])

    def cells_of(self, block: Block, position: int) -> np.ndarray:
        """One column of `block`: its numbers, or each row's place among a category's levels."""
        if position in self.levels:
            category = list(self.levels).index(position)
            return block.codes[:, category] - self.slot_starts[category]
        at, numbers = self.number_positions.index(position), block.numbers
        return (
            numbers.to_scipy()[:, [at]].toarray()[:, 0] if isinstance(numbers, SparseRows) else numbers[:, at]
        )

    @cached_property
    def input_names(self) -> Sequence[str]:
        """The table's columns that the model knows, each once."""
        return self.names if self.source is self else list(dict.fromkeys(self.source.names))

    @cached_property
    def levels_by_name(self) -> Mapping[str, Sequence[Level]]:
        return {self.names[position]: levels for position, levels in self.levels.items()}

    @cached_property
    def number_positions(self) -> Sequence[int]:
        """The columns of `Block.numbers`."""
        every = range(len(self.names))
        others = self.ignored | set(self.levels)
        return [position for position in every if position not in others] if others else every

    @cached_property
    def slot_starts(self) -> list[int]:
        """The first slot of each category, and then the number of slots."""
        starts = [0]
        for at, levels in self.levels.items():
            starts.append(starts[-1] + (self.crosses[at].slots if at in self.crosses else len(levels) + 1))
        return starts

    def number_name(self, column: int) -> str:
        return self.names[self.number_positions[column]]

    def kinds(self) -> dict[str, str]:
        groups = (("date", self.dates), ("category", self.levels), ("ignored", self.ignored))
        special = {position: kind for kind, group in groups for position in group}
        return {name: special.get(position, "number") for position, name in enumerate(self.names)}

    def encode(self, inputs: Inputs, on_unseen: OnUnseen = UnseenLevels.warn, *, order: str = "F") -> Block:
        """The rows as numbers and codes. `on_unseen` is told of any levels that `fit` never saw.

        A table's numbers are quickest to copy in column-major `order`, and to read often in row-major.
        """
        where = self.locate(inputs)
        codes = np.empty((inputs.rows, len(self.levels)), np.int32)
        for category, position in enumerate(self.levels):
            labels = self.labels(position, inputs.cells(where[position]))
            is_repeat = (
                self.levels_by_name[self.names[position]] is not self.levels[position]
            )  # See `source`.
            codes[:, category] = self._slots(category, position, labels, None if is_repeat else on_unseen)
        return Block(self._numbers(inputs, where, order), codes, self.slot_starts[-1])

    def labels(self, position: int, cells: Cells) -> Labels:
        """A category's cells, spelt as its levels are."""
        if position in self.rounded and isinstance(cells, Numbers):
            return as_labels(replace(cells, labels=None))
        return category_labels(self.names[position], cells)

    def refuse_infinite(self, block: Block) -> None:
        """Raise the error that names the first infinite cell, if there is one."""
        for piece in block.pieces(1 + 1_000_000 * len(block) // max(block.cells, 1)):
            numbers = piece.numbers
            if isinstance(numbers, SparseRows):
                entries = np.flatnonzero(np.isinf(numbers.values))
                cells = zip(numbers.entry_rows()[entries], numbers.columns[entries], strict=True)
            else:
                infinite = np.isinf(numbers)
                cells = zip(*infinite.nonzero() if infinite.any() else (), strict=True)
            for row, column in cells:
                problem = f"Column {self.number_name(int(column))!r} has an infinite value"
                raise RowError(
                    problem, piece.first_row + int(row), advice=" Drop the row, or empty the cell."
                )

    def to_json(self) -> dict[str, Any]:
        return {
            "names": list(self.names) if self.named else len(self.names),
            "levels": [[position, list(levels)] for position, levels in self.levels.items()],
            "dates": sorted(self.dates),
            "ignored": sorted(self.ignored),
            "rounded": sorted(self.rounded),
            "absorbed": sorted(self.absorbed),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        named = isinstance(saved["names"], list)
        names = saved["names"] if named else PositionNames(range(saved["names"]))
        levels, dates, ignored = dict(saved["levels"]), frozenset(saved["dates"]), frozenset(saved["ignored"])
        rounded = saved["rounded"] if "rounded" in saved else [at for at in levels if _are_floats(levels[at])]
        absorbed = frozenset(saved.get("absorbed", ()))
        return cls(names, named, levels, dates, ignored, rounded=frozenset(rounded), absorbed=absorbed)

    @cached_property
    def level_slots(self) -> list[dict[Level, int]]:
        return [
            dict(zip(levels, range(start, start + len(levels)), strict=True))
            for levels, start in zip(self.levels.values(), self.slot_starts, strict=False)
        ]

    def locate(self, inputs: Inputs) -> Sequence[int]:
        """Where each column is in `inputs`: by name when both have names, and otherwise by position."""
        if self.named and inputs.numbered and set(self.names) <= set(_numerals(len(inputs.names))):
            return list(map(int, self.names))
        has_our_names = inputs.named and len(inputs.names) == len(self.names) and "x0" in inputs.names
        if not inputs.named or not (self.named or (has_our_names and set(inputs.names) == set(self.names))):
            if len(inputs.names) != len(self.names):
                raise InputError(
                    f"X has {len(inputs.names)} features, but downslope is expecting {len(self.names)} "
                    "features as input, as at the fit."
                )
            usual = _numerals(len(self.names)) if inputs.named else []
            if usual and inputs.names != usual and set(inputs.names) == set(usual):
                raise InputError(
                    f"The columns are numbered {listing(inputs.names)}, but the model takes them by "
                    "position. Sort them, or pass an array if this is the order of the fit."
                )
            return range(len(self.names))
        given = {name: position for position, name in enumerate(inputs.names)}
        absent = [name for at, name in enumerate(self.names) if name not in given and at not in self.ignored]
        if absent:
            hint = nearest(absent[0], set(given) - set(self.names))
            raise InputError(f"The model needs {listing(absent)}, but the table has no such column.{hint}")
        return [given.get(name, -1) for name in self.names]

    def _slots(self, category: int, position: int, labels: Labels, on_unseen: OnUnseen) -> np.ndarray:
        first, unseen = self.slot_starts[category], self.slot_starts[category + 1] - 1
        if self._are_the_levels(position, labels):  # As with the fit's own rows. Then none is looked up.
            return np.arange(first, unseen + 1, dtype=np.int32).take(labels.codes)
        known, texts = self.level_slots[category], [*labels.texts, None]
        lookup = np.array([known.get(text, unseen) for text in texts], np.int32)
        if on_unseen and (lookup[:-1] == unseen).any():
            new = labels.codes[(lookup[labels.codes] == unseen) & (labels.codes >= 0)]
            if len(new):
                examples = [texts[code] for code in np.unique(new)[:EXAMPLES]]
                on_unseen(UnseenLevels(self.names[position], len(new), examples))
        return lookup.take(labels.codes)

    def _are_the_levels(self, position: int, labels: Labels) -> bool:
        """Whole numbers that were once found to be the levels need not be spelt out again."""
        is_whole = isinstance(labels.distinct, np.ndarray) and labels.distinct.dtype.kind == "i"
        if is_whole and np.array_equal(labels.distinct, self._whole_levels.get(position, [None])):
            return True
        if (is_same := labels.texts == self.levels[position]) and is_whole:
            self._whole_levels[position] = labels.distinct
        return is_same

    @cached_property
    def _whole_levels(self) -> dict[int, Any]:
        return {}

    def _numbers(self, inputs: Inputs, where: Sequence[int], order: str) -> np.ndarray | SparseRows:
        matrix, wanted = inputs.matrix, self.number_positions
        if matrix is not None and len(wanted) == len(self.names):
            return matrix
        if isinstance(matrix, SparseRows):
            return SparseRows.from_scipy(matrix.to_scipy()[:, wanted])
        if matrix is not None:
            return matrix.take(wanted, axis=1)
        places, table = [where[position] for position in wanted], inputs.columns
        if (
            table
            and table.stack
            and table.plain.issuperset(places)
            and not self.dates
            and len(places) >= STACKED_FROM
        ):
            return table.stack(places, order)
        columns = [self._number_cells(inputs, position, where[position]) for position in wanted]
        all_single = bool(columns) and all(column.dtype == np.float32 for column in columns)
        return side_by_side(columns, inputs.rows, np.float32 if all_single else np.float64, order)

    def _number_cells(self, inputs: Inputs, position: int, at: int) -> np.ndarray:
        cells, had = inputs.cells(at), "dates" if position in self.dates else "numbers"
        if isinstance(cells, Numbers):
            if cells.are_dates == (position in self.dates) or np.isnan(cells.values).all():
                return cells.values
            has = "dates" if cells.are_dates else "numbers"
        elif position in self.dates:
            if isinstance(dates := read_dates(cells), Numbers):
                return dates.values
            has = f"text, such as {dates!r}. Write a date as 2024-12-31, or convert the column"
        elif (cells.codes < 0).all():
            return np.full(inputs.rows, np.nan)
        else:
            has = f"text, such as {label_text(cells.distinct[cells.codes.max()])!r}"
        raise InputError(f"Column {self.names[position]!r} held {had} at the fit, but now holds {has}.")


def first_largest(amounts: np.ndarray) -> int:
    """The place of a category's default base. Round-off does not break a tie."""
    return int((amounts >= amounts.max() * (1 - 1e-12)).argmax())


def level_name(column: str, level: Level) -> str:
    return f"{column} (missing)" if level is None else f"{column}={level}"


def _are_floats(levels: Sequence[Level]) -> bool:
    """Whether there are long codes among the levels, and each of them is what a float would make of it."""
    codes = [level for level in levels if level and level.removeprefix("-").isdecimal()]
    long = [code for code in codes if abs(float(code)) >= EXACT_BELOW]
    return bool(long) and all(label_text(float(code)) == code for code in long)


def _numerals(columns: int) -> list[str]:
    return list(map(str, range(columns)))


def side_by_side(columns: list[np.ndarray], rows: int, dtype: type, order: Any) -> np.ndarray:
    """Columns as one array; a row-major one is written a cache-sized band of rows at a time."""
    if order == "F":
        return np.array(columns, dtype).reshape(len(columns), rows).T
    matrix: np.ndarray = np.empty((rows, len(columns)), dtype)
    band = max(2000, 100_000 // max(1, len(columns)))
    for first in range(0, rows if columns else 0, band):
        matrix[first : first + band] = np.array([column[first : first + band] for column in columns], dtype).T
    return matrix
