"""A net's inputs, with the piecewise-linear encoding of Gorishniy, Rubachev and Babenko (2022).

A number is centred and scaled. Unless the net is a plain one, it is then squashed by `asinh` and cut into
*bins* at its quantiles, the *knots*. Each bin is one more input, which rises from 0 to 1 across the bin. So
the first layer can learn any piecewise-linear function of each number. The user docs call these inputs ramps.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from downslope.tables.block import Block
from downslope.tables.encoding import Encoding
from downslope.tables.sparse import SparseRows

LARGEST_INPUT = 1e9  # Scaled numbers stop here, so that float32 sums stay finite.


@dataclass(frozen=True)
class Rows:
    """Rows as a net takes them. `target`, `weight` and `offset` are float64, and needed only for training.

    `numbers` (rows, columns) is scaled float32, without the bins. The embeddings that each row uses are in
    `codes` (rows, categories) and, for a wide sparse matrix, in `sparse`.
    """

    numbers: Any
    codes: Any
    sparse: SparseRows | None = None
    target: Any = None
    weight: Any = None
    offset: Any = None

    def __len__(self) -> int:
        return len(self.codes)


@dataclass(frozen=True, eq=False)
class Scaler:
    """The scales of the inputs, as plain arrays that go into the model file.

    - The first inputs are the numbers in `columns`, less `centres` and times `scales`. Then comes a
      missing-cell flag for each of those in `flagged`, and then the bins.
    - Number `i` has the bins from `bin_starts[i]` up to `bin_starts[i + 1]`. A bin's input is `(clip((x -
      left_knot) * inverse_width, 0, 1) - mean) * gain`, and `bins` has a row for each of these four.
    - `level_slots` and `sparse_slots` give the embedding for each of a block's levels and sparse columns.
      `shares` is each level's fraction of its category's rows.
    """

    columns: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    flagged: np.ndarray
    is_plain: np.ndarray
    bin_starts: np.ndarray
    bins: np.ndarray
    level_slots: np.ndarray
    shares: np.ndarray
    sparse_slots: np.ndarray
    sparse_scales: np.ndarray

    @property
    def numbers(self) -> int:
        """The width of `Rows.numbers`. With no number at all there is a column of zeros."""
        return max(1, len(self.columns) + len(self.flagged))

    @property
    def inputs(self) -> int:
        return self.numbers + self.bins.shape[1]

    @cached_property
    def slots(self) -> int:
        return 1 + int(max(self.level_slots.max(initial=-1), self.sparse_slots.max(initial=-1)))

    @cached_property
    def bin_sources(self) -> np.ndarray:
        """The column of `Rows.numbers` that each bin reads."""
        return np.repeat(np.arange(len(self.bin_starts) - 1), np.diff(self.bin_starts))

    def scale(self, block: Block, encoding: Encoding) -> Rows:
        """The inputs of `block`'s rows. Refuses infinite cells."""
        codes = self.level_slots[block.codes]
        numbers = np.zeros((len(block), self.numbers), np.float32)
        if len(self.sparse_slots):
            encoding.refuse_infinite(block)
            return Rows(numbers, codes, self._sparse(block.numbers))
        for piece in block.pieces(1 + 200_000 // max(1, block.numbers.shape[1])):
            cells = piece.numbers.to_dense() if isinstance(piece.numbers, SparseRows) else piece.numbers
            has_gaps = not np.isfinite(cells).all()
            if has_gaps:
                encoding.refuse_infinite(piece)
            first = piece.first_row - block.first_row
            self._fill(numbers[first : first + len(piece)], cells, has_gaps)
        return Rows(numbers, codes)

    def _fill(self, numbers: np.ndarray, cells: np.ndarray, has_gaps: bool) -> None:
        kept = len(self.columns)
        scaled = ((cells if kept == cells.shape[1] else cells[:, self.columns]) - self.centres) * self.scales
        if has_gaps:
            gaps = np.isnan(scaled)
            scaled[gaps] = 0
            numbers[:, kept : kept + len(self.flagged)] = gaps[:, self.flagged]
        numbers[:, :kept] = self.squashed(scaled)

    def squashed(self, scaled: np.ndarray) -> np.ndarray:
        single = np.minimum(np.maximum(scaled, -LARGEST_INPUT), LARGEST_INPUT).astype(np.float32)
        return single if self.is_plain[0] else np.arcsinh(single)

    def _sparse(self, numbers: np.ndarray | SparseRows) -> SparseRows:
        if not isinstance(numbers, SparseRows):
            from scipy.sparse import csr_array

            numbers = SparseRows.from_scipy(csr_array(np.nan_to_num(numbers)))
        values = self.squashed(numbers.values * self.sparse_scales[numbers.columns])
        return SparseRows(numbers.starts, self.sparse_slots[numbers.columns], values, self.slots)
