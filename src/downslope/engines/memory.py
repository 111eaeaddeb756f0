"""Rows in memory, added up by a pool of threads."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Self

import numpy as np

from downslope.engines.engine import Result, on_block, weighted_rows
from downslope.engines.threads import Threads
from downslope.tables.block import Block

# A table of this many cells is split in two, and one of four times as many in four, and so on. More blocks
# keep more cores busy, and each costs some Python. The split never depends on the number of cores.
SPLIT_CELLS = 250_000
# Up to this size, rows of weight 0 are dropped by copying the rest. Past it each pass skips them anew.
COPIED_CELLS = 8_000_000


@dataclass(frozen=True)
class MemoryEngine:
    blocks: list[Block]
    threads: Threads
    rows: int
    cells: int
    has_zero_weights: bool = False

    @classmethod
    def split(cls, table: Block, threads: Threads, outputs: int = 1) -> Self:
        """`outputs` is how many predictions a row needs, which multiplies the work."""
        rows = len(table) if table.weight is None else int(np.count_nonzero(table.weight))
        if rows < len(table) and table.cells <= COPIED_CELLS:
            table = weighted_rows(table)
        work, blocks = table.cells * outputs, [table]
        if work >= SPLIT_CELLS:
            # Each block returns a number for each column, which must stay small beside reading the block.
            most = max(2, table.cells // (20 * (table.numbers.shape[1] + table.slots) + 1))
            parts = 2 ** int(math.log2(min(2 * math.sqrt(work / SPLIT_CELLS), most)))
            blocks = list(table.pieces(-(-len(table) // parts)))
        return cls(blocks, threads, rows, table.cells * rows // len(table), rows < len(table))

    @classmethod
    def of(cls, blocks: list[Block], threads: Threads) -> Self:
        return cls(blocks, threads, sum(map(len, blocks)), sum(block.cells for block in blocks))

    def map(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        if self.has_zero_weights:
            return chain.from_iterable(self.threads.map(partial(on_block, work), self.blocks))
        if len(self.blocks) == 1:
            return [work(self.blocks[0])]
        return self.threads.map(work, self.blocks)
