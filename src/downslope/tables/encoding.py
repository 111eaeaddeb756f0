"""What each column is, learnt at `fit`, and the turning of any later table into the same numbers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np

from downslope.descent.run import Finding, warn
from downslope.errors import InputError, nearest
from downslope.tables.block import Block
from downslope.tables.cells import Labels, Numbers, as_labels, label_text
from downslope.tables.inputs import Inputs, PositionNames
from downslope.tables.sparse import SparseRows
from downslope.words import count, listing

MOST_LEVELS = 1_000_000
MOST_COLUMNS = 20_000_000
# A text column with more than this many labels for each filled cell only identifies rows.
ID_SHARE = 0.9
# With fewer filled cells than this, the empty ones count too: a rare remark is not an identifier.
ID_CELLS = 20

Level = str | None  # None is the level of missing cells.


@dataclass(frozen=True)
class Encoding:
    """Columns go by position. One that is not a date, a category or ignored is a number.

    Each category has a slot for each of its `levels`, and a last one for levels that `fit` never saw.
    """

    names: Sequence[str]
    named: bool
    levels: Mapping[int, Sequence[Level]]
    dates: frozenset[int] = frozenset()
    ignored: frozenset[int] = frozenset()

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
        for levels in self.levels.values():
            starts.append(starts[-1] + len(levels) + 1)
        return starts

    def number_name(self, column: int) -> str:
        return self.names[self.number_positions[column]]

    def kinds(self) -> dict[str, str]:
        groups = (("date", self.dates), ("category", self.levels), ("ignored", self.ignored))
        special = {position: kind for kind, group in groups for position in group}
        return {name: special.get(position, "number") for position, name in enumerate(self.names)}

    def encode(self, inputs: Inputs, *, quiet: bool = False) -> Block:
        """The rows as numbers and codes. Unless `quiet`, levels that `fit` never saw get a warning."""
        where = self._locate(inputs)
        codes = np.empty((inputs.rows, len(self.levels)), np.int32)
        for category, position in enumerate(self.levels):
            codes[:, category] = self._slots(
                category, position, as_labels(inputs.cells(where[position])), quiet
            )
        return Block(self._numbers(inputs, where), codes, self.slot_starts[-1])

    def refuse_infinite(self, block: Block) -> None:
        """Raise the error that names the first infinite cell, if there is one."""
        for piece in block.pieces(1 + 1_000_000 * len(block) // max(block.cells, 1)):
            numbers = piece.numbers
            if isinstance(numbers, SparseRows):
                entries = np.flatnonzero(np.isinf(numbers.values))
                cells = zip(numbers.entry_rows()[entries], numbers.columns[entries], strict=True)
            else:
                cells = zip(*np.isinf(numbers).nonzero(), strict=True)
            for row, column in cells:
                raise InputError(
                    f"Column {self.number_name(column)!r} has an infinite value in row "
                    f"{piece.first_row + row:,} (counting from 0). Drop the row, or make the cell missing."
                )

    def to_json(self) -> dict[str, Any]:
        return {
            "names": list(self.names) if self.named else len(self.names),
            "levels": [[position, list(levels)] for position, levels in self.levels.items()],
            "dates": sorted(self.dates),
            "ignored": sorted(self.ignored),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        named = isinstance(saved["names"], list)
        names = saved["names"] if named else PositionNames(range(saved["names"]))
        return cls(
            names, named, dict(saved["levels"]), frozenset(saved["dates"]), frozenset(saved["ignored"])
        )

    @cached_property
    def _level_slots(self) -> list[dict[Level, int]]:
        return [
            dict(zip(levels, range(start, start + len(levels)), strict=True))
            for levels, start in zip(self.levels.values(), self.slot_starts, strict=False)
        ]

    def _locate(self, inputs: Inputs) -> Sequence[int]:
        """Where each column is in `inputs`: by name when both have names, and otherwise by position."""
        if not (self.named and inputs.named):
            if len(inputs.names) != len(self.names):
                raise InputError(
                    f"X has {len(inputs.names)} features, but downslope is expecting {len(self.names)} "
                    "features as input, as at the fit."
                )
            return range(len(self.names))
        given = {name: position for position, name in enumerate(inputs.names)}
        absent = [name for at, name in enumerate(self.names) if name not in given and at not in self.ignored]
        if absent:
            hint = nearest(absent[0], set(given) - set(self.names))
            raise InputError(f"The model needs {listing(absent)}, but the table has no such column.{hint}")
        return [given.get(name, -1) for name in self.names]

    def _slots(self, category: int, position: int, labels: Labels, quiet: bool) -> np.ndarray:
        known, unseen = self._level_slots[category], self.slot_starts[category + 1] - 1
        texts = [*map(label_text, labels.distinct), None]
        lookup = np.array([known.get(text, unseen) for text in texts], np.int32)
        if not quiet and (lookup[:-1] == unseen).any():
            new = labels.codes[(lookup[labels.codes] == unseen) & (labels.codes >= 0)]
            if len(new):
                warn(
                    f"Column {self.names[position]!r} has {count(len(new), 'row')} with a level that the fit "
                    f"never saw ({listing(texts[code] for code in np.unique(new))}). "
                    "Such rows get the column's mean effect."
                )
        return lookup.take(labels.codes)

    def _numbers(self, inputs: Inputs, where: Sequence[int]) -> np.ndarray | SparseRows:
        matrix, wanted = inputs.matrix, self.number_positions
        if matrix is not None and len(wanted) == len(self.names):
            return matrix
        if isinstance(matrix, SparseRows):
            return SparseRows.from_scipy(matrix.to_scipy()[:, wanted])
        if matrix is not None:
            return matrix.take(wanted, axis=1)
        columns = [self._number_cells(inputs, position, where[position]) for position in wanted]
        all_single = bool(columns) and all(column.dtype == np.float32 for column in columns)
        return _side_by_side(columns, inputs.rows, np.float32 if all_single else np.float64)

    def _number_cells(self, inputs: Inputs, position: int, at: int) -> np.ndarray:
        cells, had = inputs.cells(at), "dates" if position in self.dates else "numbers"
        if isinstance(cells, Numbers):
            if cells.are_dates == (position in self.dates) or np.isnan(cells.values).all():
                return cells.values
            has = "dates" if cells.are_dates else "numbers"
        elif (cells.codes < 0).all():
            return np.full(inputs.rows, np.nan)
        else:
            has = f"text, such as {label_text(cells.distinct[cells.codes.max()])!r}"
        raise InputError(f"Column {self.names[position]!r} held {had} at the fit, but now holds {has}.")


def learn_encoding(
    inputs: Inputs, categories: Iterable[Any] | None = None, weight: np.ndarray | None = None
) -> tuple[Encoding, list[Finding]]:
    """Decide each column's kind. Rows of weight 0 have no say."""
    if len(inputs.names) > MOST_COLUMNS:
        raise InputError(f"X has {len(inputs.names):,} columns; the limit is {MOST_COLUMNS:,}.")
    codes = category_positions(inputs.names, categories)
    counted = slice(None) if weight is None or weight.all() else weight > 0
    levels, dates, ignored, findings = {}, set(), set(), []
    for position in sorted(codes) if inputs.matrix is not None else range(len(inputs.names)):
        cells, name = inputs.cells(position), inputs.names[position]
        if isinstance(cells, Numbers) and position not in codes:
            if cells.are_dates:
                dates.add(position)
            continue
        labels = as_labels(cells)
        missing, *tally = np.bincount(np.add(labels.codes[counted], 1, dtype=np.intp)).tolist()
        present = [label for label, rows in zip(labels.distinct, tally, strict=False) if rows]
        if position not in codes and (finding := id_finding(name, len(present), sum(tally), missing)):
            ignored.add(position)
            findings.append(finding)
        else:
            levels[position] = ordered_levels(name, present, missing > 0)
    return Encoding(inputs.names, inputs.named, levels, frozenset(dates), frozenset(ignored)), findings


def category_positions(names: Sequence[str], categories: Iterable[Any] | None) -> set[int]:
    if categories is None:
        return set()
    positions = set()
    for column in [categories] if isinstance(categories, str | Integral) else categories:
        if (
            isinstance(column, Integral)
            and not isinstance(column, bool)
            and abs(int(column) + 0.5) < len(names)
        ):
            positions.add(int(column) % len(names))
        elif isinstance(column, str) and column in names:
            positions.add(names.index(column))
        else:
            raise InputError(f"categories names {column!r}, which is no column of X.{nearest(column, names)}")
    return positions


def id_finding(name: str, labels: int, filled: int, missing: int) -> Finding | None:
    """The finding for a text column that only identifies rows, if this is one."""
    if labels < 3 or labels <= ID_SHARE * (filled if filled >= ID_CELLS else filled + missing):
        return None
    message = (
        f"Column {name!r} has {labels:,} different labels in {count(filled, 'row')}, "
        "so it only identifies them. It was ignored."
    )
    return Finding("id_column", message)


def ordered_levels(name: str, labels: Sequence[Any], has_missing: bool) -> list[Level]:
    """Levels in an order that the order of the rows cannot change."""
    if len(labels) > MOST_LEVELS:
        raise InputError(
            f"Column {name!r} has {len(labels):,} levels; the limit is {MOST_LEVELS:,}. Drop or group them."
        )
    texts = sorted(set(map(label_text, labels)))
    if all(text.isdecimal() for text in texts):
        texts.sort(key=len)
    return [*texts, None] if has_missing else [*texts]


def _side_by_side(columns: list[np.ndarray], rows: int, dtype: type) -> np.ndarray:
    """Columns as a row-major array, written a cache-sized band of rows at a time."""
    matrix: np.ndarray = np.empty((rows, len(columns)), dtype)
    band = max(2048, 100_000 // max(1, len(columns)))
    for first in range(0, rows if columns else 0, band):
        matrix[first : first + band] = np.array([column[first : first + band] for column in columns], dtype).T
    return matrix
