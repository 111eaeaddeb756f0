"""Encoded rows: the unit that engines hand out and models add up."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from downslope.tables.devices import module_of
from downslope.tables.sparse import SparseRows


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows of a table.

    `numbers` (rows, columns) is the user's own array where possible, in any order and numeric type, with NaN
    for a missing cell; it is never written to. `codes` (rows, categories) holds int32 slots. A slot is one
    level's column in the one-hot encoding of all categories, of which there are `slots` in all.
    `target` is float64, and holds a class as its position.
    `weight` and `offset` are float64; None means ones and zeros. `first_row` is the position in the table.
    `extras` are further labels of each row, such as its group, as int64 keys (see `targets.read_extras`).
    """

    numbers: np.ndarray | SparseRows
    codes: np.ndarray
    slots: int
    target: Any = None
    weight: Any = None
    offset: Any = None
    first_row: int = 0
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | np.ndarray) -> "Block":
        """A view of consecutive rows, or a copy of the rows at some positions."""
        first_row = self.first_row + ((rows.start or 0) if isinstance(rows, slice) else 0)
        return self._with([None if each is None else rows_of(each, rows) for each in self._arrays], first_row)

    @property
    def _arrays(self) -> tuple[Any, ...]:
        """All that has an entry for each row. Slicing, joining and moving treat these alike."""
        return self.numbers, self.codes, self.target, self.weight, self.offset, *self.extras.values()

    def _with(self, arrays: Iterable[Any], first_row: int) -> "Block":
        numbers, codes, target, weight, offset, *rest = arrays
        extras = dict(zip(self.extras, rest, strict=True)) if rest else {}
        return Block(numbers, codes, self.slots, target, weight, offset, first_row, extras)

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}  # Without the caches.

    @property
    def cells(self) -> int:
        """How many values are stored, as a measure of the work in reading them."""
        return self.numbers.size + self.codes.size + len(self)

    @cached_property
    def dense(self) -> np.ndarray:
        """The numbers that are stored densely; no columns if they are sparse."""
        return np.empty((len(self), 0)) if isinstance(self.numbers, SparseRows) else self.numbers

    @cached_property
    def sparse(self) -> SparseRows:
        """The numbers that are stored sparsely, and then a 0/1 column for each slot."""
        levels = SparseRows.from_codes(self.codes, self.slots)
        if not isinstance(self.numbers, SparseRows):
            return levels
        if not self.slots:
            return self.numbers
        from scipy.sparse import hstack

        return SparseRows.from_scipy(hstack([self.numbers.to_scipy(), levels.to_scipy()], format="csr"))

    @cached_property
    def weights(self) -> np.ndarray:
        """`weight`, or an array of ones if that is None."""
        return module_of(self.numbers).ones(len(self)) if self.weight is None else self.weight

    @cached_property
    def kept(self) -> dict[str, Any]:
        """A cache for whatever a model derives from these rows, and wants again in its next pass."""
        return {}

    def by_slot(self, amounts: np.ndarray) -> np.ndarray:
        """The sum of the rows' `amounts` in each slot: the one-hot matrix, transposed, times `amounts`."""
        return np.bincount(self.codes.ravel(), np.repeat(amounts, self.codes.shape[1]), self.slots)

    def moved(self, move: Callable[[Any], Any]) -> "Block":
        """The same dense rows on another device, to which `move` takes an array."""
        return self._with([None if each is None else move(each) for each in self._arrays], self.first_row)

    def pieces(self, rows: int) -> Iterator["Block"]:
        """Views of at most `rows` rows each."""
        if len(self) <= rows:
            yield self
        else:
            yield from (self[first : first + rows] for first in range(0, len(self), rows))


def rows_of(part: Any, rows: slice | np.ndarray) -> Any:
    # `take` is twice as fast as indexing, but copies the whole of an array that is not row-major.
    can_take = isinstance(rows, np.ndarray) and rows.dtype != bool and isinstance(part, np.ndarray)
    return part.take(rows, axis=0) if can_take and part.flags.c_contiguous else part[rows]


def join_blocks(blocks: Sequence[Block]) -> Block:
    """All the rows of `blocks`, in order."""
    if len(blocks) == 1:
        return blocks[0]
    return blocks[0]._with(map(_joined, zip(*(block._arrays for block in blocks), strict=True)), 0)


def _joined(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], SparseRows):
        return SparseRows.joined(parts)
    return None if parts[0] is None else np.concatenate(parts)
