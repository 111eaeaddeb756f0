"""What every engine offers."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

from downslope.tables.block import Block

Result = TypeVar("Result")
Sums = tuple[Any, ...]


class Engine(Protocol):
    """The blocks of one table. `work` must pickle, since it may run in another process."""

    @property
    def rows(self) -> int: ...

    @property
    def cells(self) -> int:
        """The values stored in all blocks, as a measure of the work in one pass."""

    def map(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        """The result of `work` on each block, always in the same order."""


def add_up(parts: Iterable[Sums]) -> Sums:
    """Tuples added entry by entry. The order is fixed, so the number of threads never changes a digit."""
    remaining = iter(parts)
    total = next(remaining)
    for part in remaining:
        total = tuple(so_far + more for so_far, more in zip(total, part, strict=True))
    return total
