"""The design matrix, as the back ends read it. It is never built for the whole table.

Its dense part has a 1 for the intercept, the dense numbers, centred, and their flags for missing cells. Its
sparse part has any sparse numbers, and then a 0/1 column for each level. `layout.py` says which is which.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, Self

import numpy as np

from downslope.models.jit.buffers import aligned
from downslope.models.jit.compiling import frozen
from downslope.models.linear.design.layout import ColumnLayout
from downslope.models.losses import Loss
from downslope.tables.block import Block
from downslope.tables.devices import beside, is_on_gpu, module_of
from downslope.tables.sparse import SparseRows

# Array code works on pieces of about this many cells: enough to hide Python, few enough to stay in cache.
PIECE_CELLS = 100_000
GPU_PIECE_CELLS = 50_000_000  # On a GPU each call costs more, and the pieces only bound the memory.
BAND_CELLS = 5000  # Rows are turned into columns fastest while they fit the first cache.
NARROW_WIDTH = 127  # Columns up to which a kernel of our own multiplies them faster than BLAS.
ROW_MAJOR_OUTPUTS = 16  # From so many, the sparse kernel wants a row's predictions side by side.
NOTHING = frozen(np.empty(0))


@dataclass(frozen=True, eq=False)
class Design:
    """`gap` stands in for a missing cell after centring; `flagged` lists the dense columns that have one."""

    centre: np.ndarray
    gap: np.ndarray
    flagged: np.ndarray
    sparse_width: int
    compiled: bool

    @classmethod
    def of(
        cls, layout: ColumnLayout, is_sparse: bool, centre: np.ndarray, mean: np.ndarray, compiled: bool
    ) -> Self:
        """`centre` and `mean` have the design's width. `is_sparse` says that the numbers are stored so."""
        dense, flagged = (
            slice(0) if is_sparse else layout.numbers.span,
            layout.flags.flagged[: 0 if is_sparse else None],
        )
        sparse_width = layout.width - (1 if is_sparse else layout.slots.start)
        return cls(centre[dense], mean[dense] - centre[dense], flagged, sparse_width, compiled)

    @property
    def numbers(self) -> slice:
        """The columns of the dense numbers, which it centres."""
        return slice(1, 1 + len(self.centre))

    def widened(self, of_numbers: np.ndarray) -> np.ndarray:
        """Values by dense number as values by column, with zeros for the others."""
        values = np.zeros(self.width, of_numbers.dtype)
        values[self.numbers] = of_numbers
        return values

    @cached_property
    def dense_width(self) -> int:
        return 1 + len(self.centre) + len(self.flagged)

    @property
    def width(self) -> int:
        return self.dense_width + self.sparse_width

    @cached_property
    def is_narrow(self) -> bool:
        """Whether `products` can work out its Hessian."""
        return self.compiled and not self.sparse_width and self.dense_width <= NARROW_WIDTH

    def dense_columns(self, block: Block, dtype: Any = np.float64, keep: bool = True) -> np.ndarray:
        """The intercept, number and flag columns (rows, dense_width). A small table may `keep` them."""
        if self.compiled:
            columns = np.empty((len(block), self.dense_width), dtype)
            numba_kernels().dense_columns_kernel()(frozen(block.dense), self.kernel_design, columns)
            return columns
        owner, columns = block.kept.get("columns", (None, None))
        if keep and owner is self:
            return columns
        numbers = len(self.centre)
        if shifted := block.kept.pop("shifted", None):  # The first pass's copy of numbers that have no gaps.
            shift, by_column = shifted
            by_column[1:] -= (self.centre - shift)[:, None]
            return by_column.T
        columns = shifted_columns(block.dense, self.centre, self.dense_width).T
        if len(self.flagged) or np.isnan(columns.sum()):
            missing = np.isnan(columns[:, 1 : 1 + numbers])
            columns[:, 1 + numbers :] = missing[:, self.flagged]
            np.copyto(columns[:, 1 : 1 + numbers], beside(self.gap, columns), where=missing)
        if keep and block.cells <= PIECE_CELLS:
            block.kept["columns"] = self, columns
        return columns

    def raw(self, block: Block, columns: np.ndarray, coef: np.ndarray, offset: bool = True) -> np.ndarray:
        """Raw predictions (outputs, rows) for `coef` (outputs, width), given the block's `dense_columns`."""
        dense = beside(coef[:, : self.dense_width].astype(columns.dtype, copy=False), columns)
        is_by_row = self.sparse_width and self.compiled and len(coef) >= ROW_MAJOR_OUTPUTS
        raw = ((columns @ dense.T).T if is_by_row else dense @ columns.T).astype(np.float64, copy=False)
        if self.sparse_width:
            add_sparse_times(block.sparse, coef[:, self.dense_width :], raw, self.compiled)
        if offset and block.offset is not None:
            raw += block.offset
        return raw

    def column_sums(self, block: Block, columns: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """`amounts` (count, rows) times all the columns, given the block's `dense_columns`."""
        sums = amounts @ columns
        return (
            np.hstack([sums, sparse_sums(block.sparse, amounts, self.compiled)])
            if self.sparse_width
            else sums
        )

    def products(self, loss: Loss, coef: np.ndarray, block: Block) -> tuple[np.ndarray]:
        """Sums of weight × curvature × column × column, where one more column is raw prediction - target."""
        ones = self.dense_width - 1  # The kernel has the intercept after the other columns.
        padded = simd_padded(np.concatenate([coef[0, 1:], coef[0, :1], [0.0]])[None])
        kernel = numba_kernels().products_kernel(loss.curvature)
        gram = kernel(self.kernel_table(block), self.kernel_design, padded, loss.shape)
        order = np.array([ones, *range(ones), ones + 1])
        return (gram[order[:, None], order],)

    def longest_move(self, move: np.ndarray, loss: Loss | None, block: Block) -> float:
        """The most by which a change of the coefficients moves a raw prediction; or its `loss.risk`."""
        if self.sparse_width or len(self.flagged) or block.dense.dtype.kind != "f":
            each = (
                (self.raw(p, self.dense_columns(p), move, offset=False), p) for p in pieces(block, len(move))
            )
        else:  # A few digits will do, so the rows need not be centred first.
            slopes = beside(move[:, 1:].astype(block.dense.dtype), block.dense)
            shift = beside(move[:, :1] - move[:, 1:] @ self.centre[:, None], block.dense)
            each = ((slopes @ p.dense.T + shift, p) for p in block.pieces(PIECE_CELLS // len(move)))
        return max(
            float((np.abs(moves) if loss is None else loss.risk(moves, p.target)).max()) for moves, p in each
        )

    def kernel_table(self, block: Block) -> tuple[Any, ...]:
        """A block as the kernels take it."""
        if "kernel_table" not in block.kept:
            sparse = sparse_parts(block.sparse) if self.sparse_width else _NO_SPARSE
            per_row = block.target, block.weight, block.offset
            parts = (NOTHING if part is None else frozen(part) for part in per_row)
            block.kept["kernel_table"] = frozen(block.dense), sparse, *parts
        return block.kept["kernel_table"]

    @cached_property
    def kernel_design(self) -> tuple[np.ndarray, ...]:
        return frozen(simd_padded([self.centre, self.gap])), frozen(self.flagged)

    def kernel_coef(self, coef: np.ndarray) -> tuple[np.ndarray, ...]:
        """The intercepts, the dense coefficients padded like a tile, and the sparse ones by column."""
        dense = self.dense_width
        return coef[:, 0].copy(), simd_padded(coef[:, 1:dense]), coef[:, dense:].T.copy()


def add_sparse_times(sparse: SparseRows, coef: np.ndarray, raw: np.ndarray, compiled: bool) -> None:
    """To `raw` (outputs, rows), add the rows times `coef` (outputs, columns)."""
    if not compiled:
        raw += list(map(sparse.times, coef))
    elif raw.flags.c_contiguous:
        kernel = numba_kernels().sparse_times_kernel()
        kernel(sparse_parts(sparse), 0, len(sparse), np.ascontiguousarray(coef.T), raw)
    else:
        numba_kernels().sparse_times_by_row_kernel()(
            sparse_parts(sparse), np.ascontiguousarray(coef.T), raw.T
        )


def sparse_sums(sparse: SparseRows, amounts: np.ndarray, compiled: bool) -> np.ndarray:
    """`amounts` (count, rows) times the columns."""
    if not compiled:
        return np.array(list(map(sparse.column_sums, amounts)))
    sums, kernel = np.zeros((sparse.width, len(amounts))), numba_kernels().sparse_sums_kernel()
    kernel(sparse_parts(sparse), 0, len(sparse), frozen(np.ascontiguousarray(amounts)), sums)
    return sums.T


def shifted_columns(dense: np.ndarray, shift: np.ndarray, width: int) -> np.ndarray:
    """An array (width, rows) that starts with a 1 and then each column less its `shift`."""
    columns = module_of(dense).empty((width, len(dense)))
    columns[0], numbers = 1.0, columns[1 : 1 + len(shift)]
    if isinstance(dense, np.ndarray) and dense.size > 4 * BAND_CELLS and dense.strides[0] > dense.strides[1]:
        for first in range(0, len(dense), band := max(64, BAND_CELLS // len(shift))):
            numbers[:, first : first + band] = dense[first : first + band].T
        numbers -= shift[:, None]
    else:
        np.subtract(dense.T, beside(shift[:, None], columns), out=numbers)
    return columns


def numba_kernels() -> Any:
    """The compiled loops, imported on first use."""
    return import_module("downslope.models.linear.backends.numba_kernels")


def cuda_kernels() -> Any:
    """The kernels for a GPU, imported on first use."""
    return import_module("downslope.models.linear.backends.cuda_kernels")


def simd_padded(rows: Any) -> np.ndarray:
    """A copy that is padded and aligned like a tile."""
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
