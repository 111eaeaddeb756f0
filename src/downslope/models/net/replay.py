"""A random sample of the rows that have arrived, mixed into later passes so that a net does not forget."""

from dataclasses import dataclass, field

import numpy as np

from downslope.tables.block import Block, join_blocks

KEPT_ROWS, KEPT_CELLS = 20_000, 1_000_000
REPLAYED = 2  # Earlier rows for each new one. More forgets less, and takes longer.
WAITING_SHARE = 0.05  # New rows join the sample once they are this share of it, since joining copies it.


@dataclass(eq=False)
class Replay:
    """Each row gets a random draw, and is kept while that is under `bar`, which falls as the sample fills.

    The first of `blocks` is the sample, and the others wait to join it.
    """

    blocks: list[Block] = field(default_factory=list)
    draws: list[np.ndarray] = field(default_factory=list)
    bar: float = 1.0

    def mixed_into(self, block: Block, random: np.random.Generator) -> Block:
        if not self.blocks:
            return block
        sample = self.blocks[0]
        count = min(len(sample), REPLAYED * len(block))
        return join_blocks([block, sample[random.choice(len(sample), count, replace=False)]])

    def add(self, block: Block, random: np.random.Generator) -> None:
        draws = random.random(len(block))
        if len(chosen := np.flatnonzero(draws < self.bar)):
            self.blocks.append(block[chosen])
            self.draws.append(draws[chosen])
            if sum(map(len, self.draws)) >= (1 + WAITING_SHARE) * len(self.draws[0]) or len(self.draws) == 1:
                self._join()

    def _join(self) -> None:
        block, draws = join_blocks(self.blocks), np.concatenate(self.draws)
        room = max(1, min(KEPT_ROWS, KEPT_CELLS * len(block) // block.cells))
        if len(block) > room:
            self.bar = float(np.partition(draws, room)[room])
            chosen = np.flatnonzero(draws < self.bar)
            block, draws = block[chosen], draws[chosen]
        self.blocks, self.draws = [block], [draws]
