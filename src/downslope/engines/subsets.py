"""Some of an engine's rows, as an engine: the rows of a fold, for example."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from downslope.engines.engine import Engine, Result
from downslope.engines.memory import COPIED_CELLS, MemoryEngine
from downslope.tables.block import Block
from downslope.tables.devices import sums_to_host

RowMask = Callable[[Block], np.ndarray]  # Which of a block's rows are wanted.


@dataclass(frozen=True)
class SomeRows:
    """Picks the rows anew in each pass. `rows` and `cells` are the whole's, since it reads them all."""

    whole: Engine
    mask: RowMask
    rows: int
    cells: int

    def map(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        return chain.from_iterable(self.whole.map(partial(_on_chosen, self.mask, work)))


@dataclass(frozen=True)
class _Reweighted:
    """Blocks in memory whose unwanted rows have weight 0: reading those is faster than copying the others."""

    engine: MemoryEngine
    rows: int
    cells: int

    def map(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        return self.engine.map(partial(_on_reweighted, work))


def some_rows(engine: Engine, mask: RowMask) -> Engine:
    """For rows that will be read many times. The work must return a tuple of sums, with the loss first."""
    chosen = SomeRows(engine, mask, engine.rows, engine.cells)
    if not isinstance(engine, MemoryEngine):
        return chosen
    if engine.cells <= COPIED_CELLS:
        return MemoryEngine.of(list(chosen.map(lambda block: block)), engine.threads)
    if engine.has_zero_weights:
        return chosen
    blocks = [replace(block, weight=block.weights * mask(block)) for block in engine.blocks]
    blocks = [block for block in blocks if block.weight.any()]
    return _Reweighted(MemoryEngine.of(blocks, engine.threads), engine.rows, engine.cells)


def _on_chosen(mask: RowMask, work: Callable[[Block], Result], block: Block) -> list[Result]:
    rows = np.flatnonzero(mask(block))
    return [sums_to_host(work(block[rows]))] if len(rows) else []


def _on_reweighted(work: Callable[[Block], Result], block: Block) -> Result:
    sums: Any = work(block)
    if np.isfinite(sums[0]).all():
        return sums
    return work(block[np.flatnonzero(block.weight)])  # An unwanted row may have overflowed: 0 × inf is NaN.
