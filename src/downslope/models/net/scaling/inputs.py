"""From encoded rows to a net's inputs, free of units.

A number is centred and scaled. Unless the net is a plain one, it is then drawn in where it is extreme, and
also given as a flight of *ramps*, each of which rises from 0 to 1 between two neighbouring quantiles. So
the first layer can learn any broken line of each number (Gorishniy, Rubachev and Babenko, 2022).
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
    """Scaled rows: float32 `numbers` (rows, columns), and each row's slots, as `codes` (rows, categories)
    and, for a wide sparse matrix, as `sparse`. `target`, `weight` and `offset` are float64, for training."""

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
    """Plain arrays, which go into the model file as they are.

    The inputs are the numbers in `columns`, less `centres` and times `scales`; a flag for each of those in
    `flagged` that says it is missing; and the ramps. Those of input `i` are `bin_starts[i]` up to
    `bin_starts[i + 1]`. A ramp is `(clip((x - foot) * inverse_widths, 0, 1) - mean) * gain`, and `bins` has a
    row for each of these four. `level_slots` and `sparse_slots` give the net's slot for each of a block's
    slots and sparse columns. `shares` is each slot's part of its category's rows.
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
        """The column of `Rows.numbers` that each ramp reads."""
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
