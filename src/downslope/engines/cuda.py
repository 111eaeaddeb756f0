"""Rows on a GPU. The work is array code, as for a small table on NumPy."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

from downslope.engines.engine import Result, weighted_rows
from downslope.errors import InputError
from downslope.tables.block import Block
from downslope.tables.devices import array_module, sums_to_host
from downslope.words import option


@dataclass(frozen=True)
class CudaEngine:
    """One block, since a GPU works on all its rows at once."""

    block: Block

    @classmethod
    def upload(cls, table: Block) -> Self:
        if table.slots or table.dense is not table.numbers:
            raise InputError(
                "On a GPU the linear models take only dense numbers, but X is sparse or has categories. "
                f"Leave {option('device')} out: such tables need few operations for each row, "
                "so the CPU suits them."
            )
        return cls(weighted_rows(table).moved(array_module("cuda").asarray))

    @property
    def rows(self) -> int:
        return len(self.block)

    @property
    def cells(self) -> int:
        return self.block.cells

    def map(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        return [sums_to_host(work(self.block))]
