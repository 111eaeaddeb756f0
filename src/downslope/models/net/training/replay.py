"""Experience replay for `partial_fit`: earlier rows are mixed into each pass, against forgetting.

While recent rows resemble the kept ones there is little to forget, and a net that went on meeting the same
kept rows would memorise them. So in a steady stream the replay fades, and it comes back when the stream
drifts.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from downslope.tables.block import Block, join_blocks

KEPT_ROWS, KEPT_CELLS = 20_000, 1_000_000
# Earlier rows for each new one, at most and at least. More forgets less, and takes longer.
MOST_REPLAYED, LEAST_REPLAYED = 2, 0.05
FADING = 4  # In a steady stream, a kept row is replayed about this often while the stream grows e-fold.
# A stream drifts when, over about this many rows, a column's mean is this many standard errors off.
RECENT_ROWS, DRIFT = 2000, 4.5
WAITING_SHARE = 0.05  # New rows join the sample once they are this share of it, since joining copies it.


@dataclass(eq=False)
class Replay:
    """A reservoir sample: each row draws a uniform number, and is kept while that is under `threshold`.

    `blocks[0]` is the sample, and later blocks wait to be merged into it. `centres` and `spreads` are its
    columns' means and standard deviations. `shifts` is a moving average of recent rows' z-scores.
    """

    blocks: list[Block] = field(default_factory=list)
    draws: list[np.ndarray] = field(default_factory=list)
    threshold: float = 1.0
    centres: Any = None
    spreads: Any = None
    shifts: Any = 0.0

    def mixed_into(self, block: Block, random: np.random.Generator) -> Block:
        if not self.blocks:
            return block
        sample, ratio = self.blocks[0], max(LEAST_REPLAYED, FADING * self.threshold)
        if ratio >= MOST_REPLAYED or self._drifts(block):
            ratio = MOST_REPLAYED
        count = min(len(sample), int(ratio * len(block) + random.random()))
        return join_blocks([block, sample[random.choice(len(sample), count, replace=False)]])

    def add(self, block: Block, random: np.random.Generator) -> None:
        draws = random.random(len(block))
        if len(chosen := np.flatnonzero(draws < self.threshold)):
            self.blocks.append(block[chosen])
            self.draws.append(draws[chosen])
            if len(self.draws) == 1 or sum(map(len, self.draws[1:])) >= WAITING_SHARE * len(self.draws[0]):
                self._join()

    def _join(self) -> None:
        block, draws = join_blocks(self.blocks), np.concatenate(self.draws)
        room = max(1, min(KEPT_ROWS, KEPT_CELLS * len(block) // block.cells))
        if len(block) > room:
            self.threshold = float(np.partition(draws, room)[room])
            chosen = np.flatnonzero(draws < self.threshold)
            block, draws = block[chosen], draws[chosen]
        self.blocks, self.draws, self.centres = [block], [draws], None

    def _drifts(self, block: Block) -> bool:
        """Update `shifts` with `block`, and z-test them. Sparse rows always count as drifting."""
        sample = self.blocks[0]
        if sample.dense is not sample.numbers:
            return True
        if self.centres is None:
            self.centres, self.spreads = _centres_and_spreads(_columns(sample))
        # A missing cell counts as the centre, and a wild one as ten spreads.
        offsets = np.nan_to_num(((_columns(block) - self.centres) / self.spreads).clip(-10, 10))
        self.shifts = self.shifts + min(1, len(block) / RECENT_ROWS) * (offsets.mean(axis=0) - self.shifts)
        return bool(np.abs(self.shifts).max() > DRIFT * math.sqrt(1 / RECENT_ROWS + 1 / len(sample)))


def _columns(block: Block) -> np.ndarray:
    """A level or a class counts as its code, whose mean seldom stays put when their mix changes."""
    return np.column_stack([block.dense, block.codes, block.target])


def _centres_and_spreads(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    filled, low = np.maximum(1, (~np.isnan(cells)).sum(axis=0)), np.fmin.reduce(cells)
    centres = low + np.nansum(cells - low, axis=0) / filled  # Exact for a constant column.
    return centres, np.sqrt(np.nansum((cells - centres) ** 2, axis=0) / filled)
