"""The compiled loops. Each has a plain array form in the module that calls it, and tests hold the two equal.

Importing this module imports Numba. Indices are unsigned where they come from data, since a signed one costs
a test for wrapping around.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from downslope.models.jit.buffers import aligned
from downslope.models.jit.compiling import compiled
from downslope.models.jit.simd import LANES, load, prefetch, spread, store
from downslope.models.linear.backends.numba_tiles import (
    TILE_PARTS,
    load_flags,
    load_tile,
    moment_rows,
    new_tile,
    tile_gradient,
    tile_square,
    tile_times,
)


def sparse_times(sparse: Any, first: int, rows: int, coef: Any, raw: Any) -> None:
    """raw (outputs, rows) += the sparse rows from `first` on · coef (columns, outputs)."""
    starts, columns, values = sparse
    for i in range(rows):
        row = np.uintp(first + i)
        entries = range(np.uintp(starts[row]), np.uintp(starts[row + np.uintp(1)]))
        if len(raw) == 1:
            total = 0.0
            for at in entries:
                total += values[at] * coef.flat[np.uint32(columns[at])]
            raw[0, i] += total
        else:
            for at in entries:
                for k in range(len(raw)):
                    raw[k, i] += values[at] * coef[np.uint32(columns[at]), k]


def _sparse_times_by_row(sparse: Any, coef: Any, raw: Any) -> None:
    """`sparse_times` for `raw` (rows, outputs), with at least `LANES` outputs."""
    (starts, columns, values), last = sparse, raw.shape[1] - LANES
    for i in range(len(raw)):
        begin, end, tail = np.uintp(starts[i]), np.uintp(starts[i + 1]), load(raw, i, last)
        for k in range(0, last, 2 * LANES):
            next_k = min(k + LANES, last)
            one, two = load(raw, i, k), load(raw, i, next_k)
            for at in range(begin, end):
                j, value = np.uint32(columns[at]), spread(np.float64(values[at]))
                one, two = one + value * load(coef, j, k), two + value * load(coef, j, next_k)
            store(raw, i, k, one)
            store(raw, i, next_k, two)
        for at in range(begin, end):  # The last lanes overlap those before, so they were loaded first.
            tail = tail + spread(np.float64(values[at])) * load(coef, np.uint32(columns[at]), last)
        store(raw, i, last, tail)


def sparse_gradient(sparse: Any, first: int, rows: int, weighted_slope: Any, slope: Any) -> None:
    """slope (columns, outputs) += weighted_slope (outputs, rows) · the sparse rows from `first`."""
    starts, columns, values = sparse
    for i in range(rows):
        row = np.uintp(first + i)
        entries = range(np.uintp(starts[row]), np.uintp(starts[row + np.uintp(1)]))
        if len(weighted_slope) == 1:
            strength = weighted_slope[0, i]
            for at in entries:
                slope.flat[np.uint32(columns[at])] += strength * values[at]
        else:
            for at in entries:
                for k in range(len(weighted_slope)):
                    slope[np.uint32(columns[at]), k] += weighted_slope[k, i] * values[at]


def one_output(
    row: Any, rows: int, shape: float, raw: Any, each: Any, weighted_slope: Any
) -> tuple[float, float]:
    """The tile's loss and squared slopes; or in their place the sum of a third value, if `row` gives one.

    It fills `weighted_slope`. `each` is the target and the weight.
    """
    total = squares = 0.0
    for i in range(rows):
        found = row(raw[0, i], each[0, i], shape)
        weighted_slope[0, i] = each[1, i] * found[1]
        total += each[1, i] * found[0]
        squares += each[1, i] * (found[-1] if len(found) > 2 else found[1] * found[1])
    return total, squares


def many_outputs(
    row: Any, rows: int, shape: float, raw: Any, each: Any, weighted_slope: Any
) -> tuple[float, float]:
    total, one_raw, one_slope = 0.0, np.empty(len(raw)), np.empty(len(raw))
    for i in range(rows):
        for k in range(len(raw)):
            one_raw[k] = raw[k, i]
        total += each[1, i] * row(one_raw, each[0, i], one_slope)
        for k in range(len(raw)):
            weighted_slope[k, i] = each[1, i] * one_slope[k]
    return total, 0.0


def new_scratch(table: Any, design: Any, outputs: int) -> Any:
    tile = new_tile(table[0], table[0].shape[1] + len(design[1]))
    return tile, np.zeros((outputs, len(tile))), np.ones((2, len(tile))), np.zeros((outputs, len(tile)))


def add_rows(
    score: Any,
    row: Any,
    shape: float,
    table: Any,
    span: Any,
    design: Any,
    coef: Any,
    slope: Any,
    scratch: Any,
) -> tuple[float, float]:
    """Predict, take the loss and add the slope, a tile at a time, for the rows in `span`."""
    dense, sparse, target, weight, offset = table  # An empty weight or offset means none.
    (begin, end), (shift, flagged), (tile, raw, each, weighted_slope) = span, design, scratch
    total = squares = 0.0
    for first in range(begin, end, len(tile)):
        rows = min(len(tile), end - first)
        load_tile(dense, first, rows, shift, tile)
        load_flags(dense, first, rows, flagged, tile)
        for k in range(len(raw)):
            for i in range(len(tile)):
                raw[k, i], weighted_slope[k, i] = coef[0][k], 0.0
        for i in range(rows):
            each[0, i] = target[np.uintp(first + i)]
        for i in range(rows if len(weight) else 0):
            each[1, i] = weight[np.uintp(first + i)]
        for i in range(rows if len(offset) else 0):
            raw[0, i] += offset[np.uintp(first + i)]
        tile_times(tile, rows if dense.shape[1] else 0, coef[1], raw, (dense, first + len(tile)))
        sparse_times(sparse, first, rows if len(coef[2]) else 0, coef[2], raw)
        loss, square = score(row, rows, shape, raw, each, weighted_slope)
        total, squares = total + loss, squares + square
        for k in range(len(raw)):
            part = 0.0
            for i in range(rows):
                part += weighted_slope[k, i]
            slope[0][k] += part
        tile_gradient(
            tile,
            rows if dense.shape[1] else 0,
            weighted_slope,
            slope[1],
            (dense, first + len(tile) + len(tile) // 2),
        )
        sparse_gradient(sparse, first, rows if len(coef[2]) else 0, weighted_slope, slope[2])
    return total, squares


ROW_PARTS = (add_rows, new_scratch, sparse_times, sparse_gradient, *TILE_PARTS)


@cache
def sweep_kernel(row: Callable[..., Any], has_many_outputs: bool, *callees: Any) -> Any:
    """The pass over a block, for one loss. `callees` are the functions that `row` calls."""
    score = many_outputs if has_many_outputs else one_output

    def sweep(table: Any, design: Any, coef: Any, shape: float, whole: Any) -> tuple[float, float]:
        outputs, dense, sparse = len(coef[0]), table[0].shape[1] + len(design[1]), len(coef[2])
        slope = np.zeros(outputs), aligned(outputs, dense), np.zeros((sparse, outputs))
        scratch = new_scratch(table, design, outputs)
        total, squares = add_rows(score, row, shape, table, (0, len(table[0])), design, coef, slope, scratch)
        for k in range(outputs):
            whole[k, 0] = slope[0][k]
            for j in range(dense):
                whole[k, 1 + j] = slope[1][k, j]
            for j in range(sparse):
                whole[k, 1 + dense + j] = slope[2][j, k]
        return total, squares

    kernel = compiled(sweep, row, score, *callees, *ROW_PARTS)

    def run(table: Any, design: Any, coef: Any, shape: float) -> tuple[float, np.ndarray, float]:
        slope = np.empty((len(coef[0]), 1 + table[0].shape[1] + len(design[1]) + len(coef[2])))
        total, squares = kernel(table, design, coef, shape, slope)
        return total, slope, squares

    return run


@cache
def products_kernel(curvature: Callable[..., Any]) -> Any:
    """`Design.products`, with the numbers and flags first, then the intercept, and then the error."""

    def products(table: Any, design: Any, coef: Any, shape: float, whole: Any) -> None:
        (dense, _, target, weight, offset), (shift, flagged) = table, design
        ones, width = dense.shape[1] + len(flagged), coef.shape[1]
        tile, weighted = aligned(64 if width <= 32 else 32, width), aligned(64, width)
        gram, raw, curvatures = aligned(width, width), np.zeros((1, len(tile))), np.zeros(len(tile))
        for i in range(len(tile)):
            tile[i, ones] = 1.0
        for first in range(0, len(dense), len(tile)):
            rows = min(len(tile), len(dense) - first)
            load_tile(dense, first, rows, shift, tile)
            load_flags(dense, first, rows, flagged, tile)
            for i in range(rows):
                raw[0, i] = offset[np.uintp(first + i)] if len(offset) else 0.0
            tile_times(tile, rows, coef, raw, (dense, first + len(tile)))
            for i in range(rows):
                curvatures[i] = curvature(raw[0, i], target[np.uintp(first + i)], shape)
            for i in range(rows if len(weight) else 0):
                curvatures[i] *= weight[np.uintp(first + i)]
            for i in range(rows):
                tile[i, ones + 1] = raw[0, i] - target[np.uintp(first + i)]
            tile_square(tile, rows, curvatures, weighted, gram, (dense, first + len(tile) + len(tile) // 2))
        for a in range(width):
            for b in range(a + 1):
                whole[a, b] = whole[b, a] = gram[a, b]

    kernel = compiled(products, curvature, *TILE_PARTS)

    def run(table: Any, design: Any, coef: Any, shape: float) -> np.ndarray:
        gram = np.empty((coef.shape[1], coef.shape[1]))
        kernel(table, design, coef, shape, gram)
        return gram

    return run


def _dense_columns(dense: Any, design: Any, columns: Any) -> None:
    shift, flagged = design
    tile, width = new_tile(dense, dense.shape[1]), dense.shape[1]
    for first in range(0, len(dense), len(tile)):
        rows = min(len(tile), len(dense) - first)
        load_tile(dense, first, rows, shift, tile)
        for i in range(rows):
            row = np.uintp(first + i)
            columns[row, 0] = 1.0
            for j in range(width):
                columns[row, np.uintp(1 + j)] = tile[i, j]
            for flag in range(len(flagged)):
                columns[row, 1 + width + flag] = dense[row, flagged[flag]] != dense[row, flagged[flag]]


def _gather(dense: Any, rows: Any, chosen: Any) -> None:
    for i in range(len(rows)):
        for j in range(0, dense.shape[1], LANES):
            prefetch(dense, rows[min(i + 4, len(rows) - 1)], j)
        for j in range(dense.shape[1]):
            chosen[i, j] = dense[np.uintp(rows[i]), j]


def _sparse_moments(starts: Any, columns: Any, values: Any, weight: Any, moments: Any) -> None:
    for i in range(len(starts) - 1):
        for at in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            j = np.uint32(columns[at])
            value = values[at] - moments[j, 6]
            moments[j, 0] += weight[i] * value
            moments[j, 1] += weight[i] * value * value
            moments[j, 2] += weight[i]
            moments[j, 3], moments[j, 4] = min(moments[j, 3], value), max(moments[j, 4], value)
            moments[j, 5] += 1.0


def _sparse_gram(
    starts: Any,
    columns: Any,
    values: Any,
    dense: Any,
    row_curvature: Any,
    place: Any,
    gram: Any,
    moments: Any,
) -> None:
    width = dense.shape[1]
    full, seen = gram.shape[1] - width, np.empty(gram.shape[1] + 1, np.uintp)
    amounts = np.empty(len(seen))
    for i in range(len(starts) - 1):
        found = 0
        for at in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            j, value = np.uint32(columns[at]), values[at]
            if place[j] >= 0:
                b = found  # Kept in order, so that the products fall in one triangle with no test.
                while b and seen[b - 1] > place[j]:
                    seen[b], amounts[b] = seen[b - 1], amounts[b - 1]
                    b -= 1
                seen[b], amounts[b] = place[j], value
                found += 1
            elif len(moments):
                moments[j, 0] += row_curvature[i] * value
                moments[j, 1] += row_curvature[i] * value * value
        for a in range(found):
            one, strength = seen[a], row_curvature[i] * amounts[a]
            for column in range(width):
                gram[one, column] += strength * dense[i, column]
            for b in range(a + 1):
                if seen[b] < full:
                    gram[one, np.uintp(width) + seen[b]] += strength * amounts[b]


def dense_columns_kernel() -> Any:
    return compiled(_dense_columns, *TILE_PARTS)


def gather_kernel() -> Any:
    return compiled(_gather)


def dense_moments_kernel() -> Any:
    return compiled(moment_rows, *TILE_PARTS)


def sparse_moments_kernel() -> Any:
    return compiled(_sparse_moments)


def sparse_times_kernel() -> Any:
    return compiled(sparse_times)


def sparse_times_by_row_kernel() -> Any:
    return compiled(_sparse_times_by_row)


def sparse_sums_kernel() -> Any:
    return compiled(sparse_gradient)


def sparse_gram_kernel() -> Any:
    return compiled(_sparse_gram)
