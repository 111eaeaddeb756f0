"""The columns that coefficients multiply, and the pass that gives one block's loss and slope.

The columns are, in order: a 1 for the intercept; the dense numbers, centred; a 0/1 flag for each of those
that has missing cells; and the sparse columns (sparse numbers, then a 0/1 column for each level's slot).
They are never built for the whole table.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from downslope.models.compiling import frozen
from downslope.models.losses import Loss
from downslope.tables.block import Block
from downslope.tables.devices import beside, is_on_gpu, module_of
from downslope.tables.sparse import SparseRows

# Array code works on pieces of about this many cells: enough to hide Python, few enough to stay in cache.
PIECE_CELLS = 100_000
GPU_PIECE_CELLS = 50_000_000  # On a GPU each call costs more, and the pieces only bound the memory.
NOTHING = frozen(np.empty(0))


@dataclass(frozen=True, eq=False)
class Design:
    """`gap` stands in for a missing cell after centring; `gappy` lists the dense columns that have one."""

    centre: np.ndarray
    gap: np.ndarray
    gappy: np.ndarray
    sparse_width: int
    compiled: bool

    @cached_property
    def dense_width(self) -> int:
        return 1 + len(self.centre) + len(self.gappy)

    @property
    def width(self) -> int:
        return self.dense_width + self.sparse_width

    def dense_columns(self, block: Block, dtype: Any = np.float64, keep: bool = True) -> np.ndarray:
        """The intercept, number and flag columns (rows, dense_width). A small table may `keep` them."""
        if self.compiled:
            columns = np.empty((len(block), self.dense_width), dtype)
            kernels().dense_columns_kernel()(frozen(block.dense), self.kernel_design, columns)
            return columns
        kept = block.__dict__.get("dense_columns")
        if keep and kept and kept[0] is self:
            return kept[1]
        numbers, columns = (
            len(self.centre),
            module_of(block.dense).empty((len(block), self.dense_width), order="F"),
        )
        columns[:, 0] = 1.0
        np.subtract(block.dense, beside(self.centre, columns), out=columns[:, 1 : 1 + numbers])
        if len(self.gappy) or np.isnan(columns.sum()):
            missing = np.isnan(columns[:, 1 : 1 + numbers])
            columns[:, 1 + numbers :] = missing[:, self.gappy]
            np.copyto(columns[:, 1 : 1 + numbers], beside(self.gap, columns), where=missing)
        if keep and block.cells <= PIECE_CELLS:
            block.__dict__["dense_columns"] = self, columns
        return columns

    def raw(self, block: Block, columns: np.ndarray, coef: np.ndarray, offset: bool = True) -> np.ndarray:
        """Raw predictions (outputs, rows) for `coef` (outputs, width), given the block's `dense_columns`."""
        raw = beside(coef[:, : self.dense_width].astype(columns.dtype, copy=False), columns) @ columns.T
        raw = raw.astype(np.float64, copy=False)
        if self.sparse_width and self.compiled:
            sparse_coef = np.ascontiguousarray(coef[:, self.dense_width :].T)
            kernels().sparse_times_kernel()(sparse_parts(block.sparse), 0, len(block), sparse_coef, raw)
        elif self.sparse_width:
            raw += [block.sparse.times(output[self.dense_width :]) for output in coef]
        if offset and block.offset is not None:
            raw += block.offset
        return raw

    def loss_and_slope(self, loss: Loss, coef: np.ndarray, block: Block) -> tuple[float, np.ndarray, float]:
        """Weighted sums of the rows' losses, their slopes by `coef`, and (for Huber) their squared slopes."""
        if self.compiled:
            return self._sweep(loss, coef, block)
        total, slope, squares = 0.0, module_of(block.dense).zeros(coef.shape), 0.0
        for piece in pieces(block, len(coef)):
            columns = self.dense_columns(piece)
            losses, tilt = loss.on_rows(self.raw(piece, columns, coef), piece.target)
            pull = tilt if piece.weight is None else tilt * piece.weight
            total += piece.weights @ losses
            slope[:, : self.dense_width] += pull @ columns
            if self.sparse_width:
                slope[:, self.dense_width :] += [piece.sparse.column_sums(output) for output in pull]
            if loss.has_scale:
                squares += pull[0] @ tilt[0]
        return total, slope, squares

    def kernel_table(self, block: Block) -> tuple[Any, ...]:
        """A block as the kernels take it."""
        sparse = sparse_parts(block.sparse) if self.sparse_width else _NO_SPARSE
        per_row = (
            NOTHING if part is None else frozen(part) for part in (block.target, block.weight, block.offset)
        )
        return frozen(block.dense), sparse, *per_row

    @cached_property
    def kernel_design(self) -> tuple[np.ndarray, ...]:
        return frozen(in_lanes([self.centre, self.gap])), frozen(self.gappy)

    def kernel_coef(self, coef: np.ndarray) -> tuple[np.ndarray, ...]:
        """The intercepts, the dense coefficients padded like a tile, and the sparse ones by column."""
        dense = self.dense_width
        return coef[:, 0].copy(), in_lanes(coef[:, 1:dense]), coef[:, dense:].T.copy()

    def _sweep(self, loss: Loss, coef: np.ndarray, block: Block) -> tuple[float, np.ndarray, float]:
        parts = self.kernel_coef(coef)
        intercept, dense, sparse = slope = (
            np.zeros(len(coef)),
            in_lanes(np.zeros(parts[1].shape)),
            np.zeros(parts[2].shape),
        )
        sweep = kernels().sweep_kernel(loss.row, loss.outputs > 1)
        total, squares = sweep(self.kernel_table(block), self.kernel_design, parts, loss.shape, slope)
        return total, np.hstack([intercept[:, None], dense[:, : self.dense_width - 1], sparse.T]), squares


def kernels() -> Any:
    """The compiled loops, imported on first use."""
    return import_module("downslope.models.linear.kernels")


def in_lanes(rows: Any) -> np.ndarray:
    """A copy that is padded and aligned like a tile."""
    from downslope.models.linear.tiles import aligned  # It imports Numba.

    padded = aligned(len(rows), len(rows[0]))
    padded[:, : len(rows[0])] = rows
    return padded


def pieces(block: Block, growth: float = 1.0, least: int = 64) -> Iterator[Block]:
    """Cache-sized pieces of a block. `growth` is how many cells the work makes of each one it reads."""
    cells = (GPU_PIECE_CELLS if is_on_gpu(block.numbers) else PIECE_CELLS) + 4 * (
        block.numbers.shape[1] + block.slots
    )
    return block.pieces(max(least, int(cells * len(block) / (block.cells * growth))))


def sparse_parts(sparse: SparseRows) -> tuple[np.ndarray, ...]:
    return frozen(sparse.starts), frozen(sparse.columns), frozen(sparse.values)


_NO_SPARSE = sparse_parts(SparseRows.from_codes(np.empty((0, 0), np.int32), 0))
