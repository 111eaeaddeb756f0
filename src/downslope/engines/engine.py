"""What every engine offers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np

from downslope.engines.threads import Threads
from downslope.tables.block import Block
from downslope.tables.parts import Part

Result = TypeVar("Result")
Sums = tuple[Any, ...]


class Engine(Protocol):
    """The blocks of one table, less its rows of weight 0. `work` must pickle: it may run far away."""

    @property
    def rows(self) -> int: ...

    @property
    def cells(self) -> int:
        """The values stored in all blocks, as a measure of the work in one pass."""

    def map(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        """The result of `work` on each block, always in the same order."""


class Source(Protocol):
    """An out-of-core table, before it is encoded. Its parts are `resolved`, and none is empty."""

    def map_parts(
        self, work: Callable[[Part], Result], threads: Threads, text_only: bool = False
    ) -> Iterable[Result]:
        """The result of `work` on each part, in order. With `text_only`, numeric features may be zeros."""

    def engine(self, encode: Callable[[Part], Block], threads: Threads, rows: int, cells: int) -> Engine:
        """The engine for the encoded parts, of whose rows `rows` have weight."""


@dataclass(frozen=True)
class ChangedRows:
    """An engine whose blocks each go through `change` first, which must keep their rows."""

    whole: Engine
    change: Callable[[Block], Block]

    @property
    def rows(self) -> int:
        return self.whole.rows

    @property
    def cells(self) -> int:
        return self.whole.cells

    def map(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        return self.whole.map(partial(_on_changed, self.change, work))


def _on_changed(change: Callable[[Block], Block], work: Callable[[Block], Result], block: Block) -> Result:
    return work(change(block))


def add_up(parts: Iterable[Sums]) -> Sums:
    """Tuples added entry by entry. The order is fixed, so the number of threads never changes a digit."""
    remaining = iter(parts)
    total = next(remaining)
    for part in remaining:
        total = tuple(so_far + more for so_far, more in zip(total, part, strict=True))
    return total


def weighted_rows(block: Block) -> Block:
    return block if block.weight is None or block.weight.all() else block[np.flatnonzero(block.weight)]


def on_block(work: Callable[[Block], Result], block: Block) -> list[Result]:
    """The result of `work` on the rows that have weight; none if there are no such rows."""
    block = weighted_rows(block)
    with np.errstate(all="ignore"):
        return [work(block)] if len(block) else []
