"""Axes: where a row lies among a term's nodes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import numpy as np

from downslope.errors import InputError, nearest
from downslope.tables.block import Block
from downslope.tables.calendar import CYCLES, Clock
from downslope.tables.encoding import Encoding

Source = tuple[str, int]  # An axis's kind and column.


@dataclass(frozen=True, eq=False)
class Axis:
    """A row's position along an axis is a node's number, plus the fraction of the way to the next node.

    `kind` is "number", a key of `CYCLES` or "level". For a level, `column` counts `Block.codes`, and `knots`
    are the slots that the axis tells apart. Otherwise it counts `Block.numbers`, and `knots` are rising
    values, past whose ends the position stays put. There is a node for each knot, and a last one for a
    missing number or any other level. A cycle of dates that had a time zone goes by its `clock`.
    """

    kind: str
    column: int
    knots: np.ndarray
    clock: Clock | None = None

    @property
    def nodes(self) -> int:
        return len(self.knots) + 1

    @property
    def is_level(self) -> bool:
        return self.kind == "level"

    @property
    def source(self) -> Source:
        """Axes of one source differ only in how fine they are."""
        return self.kind, self.column

    def values(self, block: Block) -> np.ndarray:
        """Each row's value in the unit of the knots."""
        if self.is_level:
            return block.codes[:, self.column]
        numbers = block.dense[:, self.column]
        if self.kind == "number":
            return numbers
        days = numbers.astype(float)
        return CYCLES[self.kind].of(days + np.interp(days, *self.clock) if self.clock else days)

    def locate(self, values: np.ndarray) -> np.ndarray:
        if self.is_level:
            return self._node_of_slot.take(values, mode="clip")
        if len(self.knots) == 1:  # There `interp` loses a NaN.
            return np.isnan(values).astype(float)
        return np.fmin(np.interp(values, self.knots, self._numbering), len(self.knots))

    @cached_property
    def _numbering(self) -> np.ndarray:
        return np.arange(len(self.knots), dtype=float)

    @cached_property
    def _node_of_slot(self) -> np.ndarray:
        nodes = np.full(int(self.knots.max()) + 2, float(len(self.knots)))
        nodes[self.knots.astype(int)] = self._numbering
        return nodes


def position_of(encoding: Encoding, source: Source) -> int:
    """Of the table's column behind an axis."""
    kind, column = source
    return list(encoding.levels)[column] if kind == "level" else encoding.number_positions[column]


def order_of(encoding: Encoding, source: Source) -> tuple[int, int]:
    """A key that sorts as the table's columns stand, with a date's calendar after its trend."""
    return position_of(encoding, source), ("level", "number", *CYCLES).index(source[0])


def name_of(encoding: Encoding, source: Source) -> str:
    """As in "area", or "day (weekday)"."""
    name = encoding.names[position_of(encoding, source)]
    return f"{name} ({source[0]})" if source[0] in CYCLES else name


def find_source(encoding: Encoding, name: object, sources: Iterable[Source]) -> Source:
    """The one that a user means by a name, or by a column's position."""
    if isinstance(name, Integral) and 0 <= int(name) < len(encoding.names):
        name = encoding.names[int(name)]
    known = {name_of(encoding, source): source for source in sources}
    if isinstance(name, str) and name in known:
        return known[name]
    if name in encoding.names:
        raise InputError(f"Column {name!r} has no term: it does not vary, or only identifies the rows.")
    raise InputError(f"There is no column {name!r}.{nearest(name, known)}")
