"""Matrix products of float32. With AVX-512, those whose shapes suit it go through a tile of registers.

BLAS first copies both matrices into an order of its own, which at a net's sizes takes a third as long as the
arithmetic, and more on a small batch. Other shapes and other processors are left to it.
"""

from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen

from downslope.models.jit.simd import intrinsic
from downslope.models.net.kernel.row_ops import LANES, Lanes, Strip, address, spread

TILE_ROWS, TILE_WIDTH = 8, 2 * LANES  # Sixteen sums, which narrower processors cannot keep in registers.
MOST_WIDTH = 384  # Past this the matrices leave the cache, and BLAS's copies pay.
HAS_REGISTERS = "+avx512f" in codegen.get_host_cpu_features()
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def matmul_plain(left: Any, right: Any, out: Any) -> None:
    """`out = left @ right`."""
    if _suits(out):
        _by_tiles(left, left.shape[1], 1, right, out)
    else:
        np.dot(left, right, out)


def matmul_left_transposed(left: Any, right: Any, out: Any) -> None:
    """`out = left.T @ right`."""
    if _suits(out):
        _by_tiles(left, 1, left.shape[1], right, out)
    else:
        np.dot(left.T, right, out)


def matmul_right_transposed(left: Any, right: Any, out: Any, transposed: Any) -> None:
    """`out = left @ right.T`. `transposed` has room for a copy of `right`."""
    rows, columns = right.shape
    if not _suits(out) or columns % LANES:
        np.dot(left, right.T, out)
        return
    for i in range(0, rows, LANES):
        for j in range(0, columns, LANES):
            _transpose(transposed, j * rows + i, rows, right, i * columns + j, columns)
    _by_tiles(left, columns, 1, transposed[: right.size].reshape((columns, rows)), out)


def _suits(out: Any) -> Any:
    rows, width = out.shape
    return HAS_REGISTERS and rows >= TILE_ROWS and width % TILE_WIDTH == 0 and width <= MOST_WIDTH


def _by_tiles(left: Any, down: Any, along: Any, right: Any, out: Any) -> None:
    """Cell (i, k) of the left factor is at `i * down + k * along`."""
    rows, width = out.shape
    for first in range(0, rows, TILE_ROWS):
        i = min(first, rows - TILE_ROWS)  # The last tile overlaps the one before.
        for j in range(0, width, TILE_WIDTH):
            _tile(out, i * width + j, left, i * down, right, j, down, along, width, len(right))


@intrinsic
def _tile(
    _: Any,
    out: Any,
    at: Any,
    left: Any,
    i: Any,
    right: Any,
    j: Any,
    down: Any,
    along: Any,
    width: Any,
    depth: Any,
) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, left, right = (address(context, builder, signature, values, at) for at in (0, 2, 4))
        down, along, width, depth = values[6:]

        def strips(first: Any) -> list[Strip]:
            starts = map(width.type, range(0, TILE_WIDTH, LANES))
            return [Strip(builder, builder.gep(first, [start]), width, _VECTOR) for start in starts]

        cells = product(range(TILE_ROWS), range(TILE_WIDTH // LANES))
        sums = {cell: cgutils.alloca_once_value(builder, _VECTOR(None)) for cell in cells}
        with cgutils.for_range(builder, depth) as loop:
            top = builder.gep(left, [builder.mul(loop.index, along)])
            column = Strip(builder, top, down, _VECTOR.element)
            line = [strip[0] for strip in strips(builder.gep(right, [builder.mul(loop.index, width)]))]
            for (row, part), total in sums.items():
                more = Lanes(builder, spread(builder, column[row].value)) * line[part]
                builder.store((Lanes(builder, builder.load(total)) + more).value, total)
        for (row, part), total in sums.items():
            strips(out)[part][row] = Lanes(builder, builder.load(total))

    return types.void(out, types.intp, left, types.intp, right, *[types.intp] * 5), build


@intrinsic
def _transpose(
    _: Any, target: Any, at: Any, target_width: Any, source: Any, start: Any, source_width: Any
) -> Any:
    """Transpose a square of 16 by 16: four times over, interleave the rows of its upper and lower halves."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target, source = (
            Strip(builder, address(context, builder, signature, values, at), values[at + 2], _VECTOR)
            for at in (0, 3)
        )
        half, rows = LANES // 2, [source[row].value for row in range(LANES)]
        orders = [[first + lane // 2 + lane % 2 * LANES for lane in range(LANES)] for first in (0, half)]
        masks = [ir.VectorType(ir.IntType(32), LANES)(order) for order in orders]
        for _ in range(4):
            rows = [
                builder.shuffle_vector(rows[i], rows[i + half], mask) for i in range(half) for mask in masks
            ]
        for row, vector in enumerate(rows):
            target[row] = Lanes(builder, vector)

    return types.void(target, types.intp, types.intp, source, types.intp, types.intp), build
