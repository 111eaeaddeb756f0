"""Out-of-core training: a table too large to hold is shuffled into temporary files that each fit in memory.

Every shard is then a fair sample, also when the table is sorted, and an epoch reads each of them once.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Self

import numpy as np

from downslope.engines.threads import Threads
from downslope.models.encoder import Encoder
from downslope.models.net.training.folds import Fold
from downslope.models.problem import GROUPS, OutOfCoreTable
from downslope.models.splits import Groups
from downslope.tables.block import Block, join_blocks
from downslope.tables.parts import Part
from downslope.temporary import TemporaryFolder, append_pickle, read_pickles

SHARD_CELLS = 10_000_000  # More holds more in memory; fewer makes more, and smaller, writes.
# Each part of a table is dealt to this many shards at most, so that writes grow only with the rows.
MOST_PIECES = 128


@dataclass(frozen=True)
class Shards:
    """`fold` scales a shard's rows. They are kept unscaled, since the scales are learnt from the first."""

    paths: list[Path]
    sizes: list[int]
    fold: Callable[[Block], Fold] | None = None

    @classmethod
    def deal(cls, table: OutOfCoreTable, folder: TemporaryFolder, seed: int, threads: Threads) -> Self:
        count = max(2, math.ceil(table.cells / SHARD_CELLS))
        paths, sizes = [folder.new_path() for _ in range(count)], [0] * count
        pieces, turns = min(count, MOST_PIECES), cycle(range(count))
        for block in table.source.map_parts(partial(_shuffled, table.encoder, seed), threads):
            for piece in block.pieces(math.ceil(len(block) / pieces)):
                sizes[at := next(turns)] += len(piece)
                append_pickle(paths[at], piece)
        return cls([path for path, size in zip(paths, sizes, strict=True) if size], list(filter(None, sizes)))

    def read(self, at: int) -> Block:
        return join_blocks(list(read_pickles(self.paths[at])))

    def hold_out(self, rows: int, random: np.random.Generator) -> tuple[Self, Block]:
        """Take some rows out of the first shard, for validation."""
        first = self.read(0)
        held_out, rest = np.split(random.permutation(len(first)), [min(rows, len(first) // 2)])
        self.paths[0].unlink()
        append_pickle(self.paths[0], first[rest])
        return replace(self, sizes=[len(rest), *self.sizes[1:]]), first[held_out]

    def hold_out_groups(self, rows: int, random: np.random.Generator) -> tuple[Self, Block]:
        """Take whole groups out of every shard. About `rows` of their rows are kept for validation."""
        groups = Groups.joined(Groups.of(self.read(at).extras[GROUPS]) for at in range(len(self.paths)))
        (keys,) = groups.rotated(rows, 1, random)
        share, held_out, sizes = rows / groups.sizes[np.isin(groups.keys, keys)].sum(), [], {}
        for at, path in enumerate(self.paths):
            shard = self.read(at)
            held = random.permutation(np.flatnonzero(is_held := np.isin(shard.extras[GROUPS], keys)))
            held_out.append(shard[held[: math.ceil(share * len(held))]])
            path.unlink()
            if len(rest := shard[np.flatnonzero(~is_held)]):
                append_pickle(path, rest)
                sizes[path] = len(rest)
        return replace(self, paths=list(sizes), sizes=list(sizes.values())), join_blocks(held_out)

    def folds(self) -> Iterator[Fold]:
        assert self.fold is not None
        for at in range(len(self.paths)):
            yield self.fold(self.read(at))


def _shuffled(encode: Encoder, seed: int, part: Part) -> Block:
    """The rows that have weight."""
    block = encode(part)
    encode.encoding.refuse_infinite(block)
    return block[np.random.default_rng([seed, part.first_row]).permutation(np.flatnonzero(block.weights))]
