"""float32 matrix products: a register-tiled GEMM microkernel for AVX-512, and BLAS for everything else.

BLAS first packs both matrices into an order of its own. At a net's sizes that takes a third as long as the
arithmetic, and more on a small batch. The microkernel reads them where they lie.
"""

from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen

from downslope.models.jit.vector_ir import Strided, Value, broadcast, flat_address, intrinsic, transpose
from downslope.models.net.kernel.row_ops import LANES

TILE_ROWS, TILE_WIDTH = 8, 2 * LANES  # 16 accumulators, which only AVX-512 has registers for.
MOST_WIDTH = 384  # Past this the matrices leave the cache, and BLAS's copies pay.
HAS_AVX512 = "+avx512f" in codegen.get_host_cpu_features()
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def matmul_plain(left: Any, right: Any, out: Any) -> None:
    """`out = left @ right`."""
    if _suits_tiles(out):
        _by_tiles(left, left.shape[1], 1, right, out)
    else:
        np.dot(left, right, out)


def matmul_left_transposed(left: Any, right: Any, out: Any) -> None:
    """`out = left.T @ right`."""
    if _suits_tiles(out):
        _by_tiles(left, 1, left.shape[1], right, out)
    else:
        np.dot(left.T, right, out)


def matmul_right_transposed(left: Any, right: Any, out: Any, transposed: Any) -> None:
    """`out = left @ right.T`. `transposed` has room for a copy of `right`."""
    rows, columns = right.shape
    if not _suits_tiles(out) or columns % LANES:
        np.dot(left, right.T, out)
        return
    for i in range(0, rows, LANES):
        for j in range(0, columns, LANES):
            _transpose(transposed, j * rows + i, rows, right, i * columns + j, columns)
    _by_tiles(left, columns, 1, transposed[: right.size].reshape((columns, rows)), out)


def _suits_tiles(out: Any) -> Any:
    rows, width = out.shape
    return HAS_AVX512 and rows >= TILE_ROWS and width % TILE_WIDTH == 0 and width <= MOST_WIDTH


def _by_tiles(left: Any, row_stride: Any, column_stride: Any, right: Any, out: Any) -> None:
    """Cell (i, k) of the left factor is at `i * row_stride + k * column_stride`."""
    rows, width = out.shape
    for first in range(0, rows, TILE_ROWS):
        i = min(first, rows - TILE_ROWS)  # The last tile overlaps the one before.
        for j in range(0, width, TILE_WIDTH):
            _tile(
                out,
                i * width + j,
                left,
                i * row_stride,
                right,
                j,
                row_stride,
                column_stride,
                width,
                len(right),
            )


@intrinsic
def _tile(
    _: Any,
    out: Any,
    at: Any,
    left: Any,
    i: Any,
    right: Any,
    j: Any,
    row_stride: Any,
    column_stride: Any,
    width: Any,
    depth: Any,
) -> Any:
    """One tile of `out`, summed over `depth` outer products that accumulate in registers."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, left, right = (flat_address(context, builder, signature, values, at) for at in (0, 2, 4))
        row_stride, column_stride, width, depth = values[6:]

        def strips(first: Any) -> list[Strided]:
            starts = map(width.type, range(0, TILE_WIDTH, LANES))
            return [Strided(builder, builder.gep(first, [start]), width, _VECTOR) for start in starts]

        cells = product(range(TILE_ROWS), range(TILE_WIDTH // LANES))
        sums = {cell: cgutils.alloca_once_value(builder, _VECTOR(None)) for cell in cells}
        with cgutils.for_range(builder, depth) as loop:
            top = builder.gep(left, [builder.mul(loop.index, column_stride)])
            column = Strided(builder, top, row_stride, _VECTOR.element)
            line = [strip[0] for strip in strips(builder.gep(right, [builder.mul(loop.index, width)]))]
            for (row, part), total in sums.items():
                more = Value(builder, broadcast(builder, column[row].ir, LANES)) * line[part]
                builder.store((Value(builder, builder.load(total)) + more).ir, total)
        for (row, part), total in sums.items():
            strips(out)[part][row] = Value(builder, builder.load(total))

    return types.void(out, types.intp, left, types.intp, right, *[types.intp] * 5), build


@intrinsic
def _transpose(
    _: Any, target: Any, at: Any, target_width: Any, source: Any, start: Any, source_width: Any
) -> Any:
    """Copy a square of 16 × 16 cells, transposed."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target, source = (
            Strided(builder, flat_address(context, builder, signature, values, at), values[at + 2], _VECTOR)
            for at in (0, 3)
        )
        for row, vector in enumerate(transpose(builder, [source[row].ir for row in range(LANES)])):
            target[row] = Value(builder, vector)

    return types.void(target, types.intp, types.intp, source, types.intp, types.intp), build
