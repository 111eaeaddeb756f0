"""The compiled loops. Each has a plain array form in the module that calls it, and tests hold the two equal.

Dense rows are copied a tile at a time into a buffer that stays in cache, as centred float64 whatever their
type and order, so a pass reads the table once. Tiles are padded to whole vectors and worked four rows at a
time. Indices are unsigned where they come from data: a signed one costs a test for wrapping around.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from downslope.models.compiling import compiled


def new_tile(dense: Any, width: int) -> Any:
    """Column-major tables get long tiles, so that each column is read in long runs."""
    rows = 256 if dense.strides[0] < dense.strides[1] else 64 if width <= 64 else 32
    return np.zeros((rows if width <= 1024 else 8, (width + 7) // 8 * 8))


def row_at(order: Any, at: Any) -> Any:
    """The row at a position: itself, or what a shuffled `order` puts there."""
    if order is None:
        return np.uintp(at)
    return np.uintp(order[np.uintp(at)])


def load_tile(dense: Any, order: Any, first: int, rows: int, centre: Any, gap: Any, tile: Any) -> None:
    """Rows from `first` on, less `centre`, with `gap` for a missing cell."""
    if dense.strides[0] < dense.strides[1]:
        for j in range(dense.shape[1]):
            middle, filler = centre[j], gap[j]
            for i in range(rows):
                value = dense[row_at(order, first + i), j] - middle
                tile[i, j] = value if value == value else filler
    else:
        for i in range(rows):
            row = row_at(order, first + i)
            for j in range(dense.shape[1]):
                value, filler = dense[row, j] - centre[j], gap[j]
                tile[i, j] = value if value == value else filler


def tile_times(tile: Any, rows: int, coef: Any, raw: Any) -> None:
    """raw (outputs, rows) += coef (outputs, columns) · tile."""
    for four in range((rows + 3) // 4):
        i = 4 * four
        for k in range(len(coef)):
            a = b = c = d = 0.0
            for j in range(tile.shape[1]):
                a += tile[i, j] * coef[k, j]
                b += tile[i + 1, j] * coef[k, j]
                c += tile[i + 2, j] * coef[k, j]
                d += tile[i + 3, j] * coef[k, j]
            raw[k, i] += a
            raw[k, i + 1] += b
            raw[k, i + 2] += c
            raw[k, i + 3] += d


def tile_pull(tile: Any, rows: int, pull: Any, slope: Any) -> None:
    """slope (outputs, columns) += pull (outputs, rows) · tile."""
    for four in range((rows + 3) // 4):
        i = 4 * four
        for k in range(len(slope)):
            a, b, c, d = pull[k, i], pull[k, i + 1], pull[k, i + 2], pull[k, i + 3]
            for j in range(tile.shape[1]):
                slope[k, j] += a * tile[i, j] + b * tile[i + 1, j] + c * tile[i + 2, j] + d * tile[i + 3, j]


def sparse_times(sparse: Any, order: Any, first: int, rows: int, coef: Any, raw: Any) -> None:
    """raw (outputs, rows) += the sparse rows from `first` on · coef (columns, outputs)."""
    starts, columns, values = sparse
    for i in range(rows):
        row = row_at(order, first + i)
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


def sparse_pull(sparse: Any, order: Any, first: int, rows: int, pull: Any, slope: Any) -> None:
    """slope (columns, outputs) += pull (outputs, rows) · the sparse rows from `first` on."""
    starts, columns, values = sparse
    for i in range(rows):
        row = row_at(order, first + i)
        entries = range(np.uintp(starts[row]), np.uintp(starts[row + np.uintp(1)]))
        if len(pull) == 1:
            strength = pull[0, i]
            for at in entries:
                slope.flat[np.uint32(columns[at])] += strength * values[at]
        else:
            for at in entries:
                for k in range(len(pull)):
                    slope[np.uint32(columns[at]), k] += pull[k, i] * values[at]


def one_output(row: Any, rows: int, shape: float, raw: Any, each: Any, pull: Any) -> tuple[float, float]:
    """The tile's loss and squared slopes; `pull` gets each row's weighted slope. `each` is target, weight."""
    total = squares = 0.0
    for i in range(rows):
        loss, tilt = row(raw[0, i], each[0, i], shape)
        pull[0, i] = each[1, i] * tilt
        total, squares = total + each[1, i] * loss, squares + each[1, i] * tilt * tilt
    return total, squares


def many_outputs(row: Any, rows: int, shape: float, raw: Any, each: Any, pull: Any) -> tuple[float, float]:
    total, one_raw, one_pull = 0.0, np.empty(len(raw)), np.empty(len(raw))
    for i in range(rows):
        for k in range(len(raw)):
            one_raw[k] = raw[k, i]
        total += each[1, i] * row(one_raw, each[0, i], one_pull)
        for k in range(len(raw)):
            pull[k, i] = each[1, i] * one_pull[k]
    return total, 0.0


def new_scratch(table: Any, design: Any, outputs: int) -> Any:
    tile = new_tile(table[0], len(design[0]) + len(design[2]))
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
    """Predict, take the loss and add the slope, a tile at a time, for the positions in `span`."""
    dense, sparse, target, weight, offset = table  # An empty weight or offset means none.
    (order, begin, end), (centre, gap, gappy), (tile, raw, each, pull) = span, design, scratch
    total = squares = 0.0
    for first in range(begin, end, len(tile)):
        rows = min(len(tile), end - first)
        load_tile(dense, order, first, rows, centre, gap, tile)
        for flag in range(len(gappy)):
            for i in range(rows):
                value = dense[row_at(order, first + i), gappy[flag]]
                tile[i, len(centre) + flag] = value != value
        for k in range(len(raw)):
            for i in range(len(tile)):
                raw[k, i], pull[k, i] = coef[0][k], 0.0
        for i in range(rows):
            each[0, i] = target[row_at(order, first + i)]
        for i in range(rows if len(weight) else 0):
            each[1, i] = weight[row_at(order, first + i)]
        for i in range(rows if len(offset) else 0):
            raw[0, i] += offset[row_at(order, first + i)]
        tile_times(tile, rows if len(centre) else 0, coef[1], raw)
        sparse_times(sparse, order, first, rows if len(coef[2]) else 0, coef[2], raw)
        loss, square = score(row, rows, shape, raw, each, pull)
        total, squares = total + loss, squares + square
        for k in range(len(raw)):
            part = 0.0
            for i in range(rows):
                part += pull[k, i]
            slope[0][k] += part
        tile_pull(tile, rows if len(centre) else 0, pull, slope[1])
        sparse_pull(sparse, order, first, rows if len(coef[2]) else 0, pull, slope[2])
    return total, squares


ROW_PARTS = (
    add_rows,
    new_scratch,
    new_tile,
    row_at,
    load_tile,
    tile_times,
    tile_pull,
    sparse_times,
    sparse_pull,
)


@cache
def sweep_kernel(row: Callable[..., Any], has_many_outputs: bool) -> Any:
    """The pass over a block, for one loss."""
    score = many_outputs if has_many_outputs else one_output

    def sweep(table: Any, design: Any, coef: Any, shape: float, slope: Any) -> Any:
        scratch = new_scratch(table, design, len(coef[0]))
        return add_rows(score, row, shape, table, (None, 0, len(table[0])), design, coef, slope, scratch)

    return compiled(sweep, row, score, *ROW_PARTS)


def _survey_dense(dense: Any, weight: Any, shift: Any, precision: Any, facts: Any, norms: Any) -> None:
    tile, gap = new_tile(dense, len(shift)), np.full(len(shift), np.nan)
    width, weights = tile.shape[1], np.zeros(len(tile))
    sums, squares, absent = np.zeros(width), np.zeros(width), np.zeros(width)
    low, high, sharp = np.full(width, np.inf), np.full(width, -np.inf), np.zeros(width)
    for j in range(len(shift)):
        sharp[j] = precision[j]
    for first in range(0, len(dense), len(tile)):
        rows = min(len(tile), len(dense) - first)
        load_tile(dense, None, first, rows, shift, gap, tile)
        for i in range(rows):
            weights[i] = weight[first + i] if len(weight) else 1.0
        for i in range(rows, len(tile)):
            weights[i] = 0.0
            for j in range(width):
                tile[i, j] = np.nan
        for four in range((rows + 3) // 4):
            for j in range(width):
                total, square, gone, least, most = sums[j], squares[j], absent[j], low[j], high[j]
                for each in range(4):
                    value, share = tile[4 * four + each, j], weights[4 * four + each]
                    least, most = value if value < least else least, value if value > most else most
                    gone += 0.0 if value == value else share
                    value = value if value == value else 0.0
                    total, square = total + share * value, square + share * value * value
                sums[j], squares[j], absent[j], low[j], high[j] = total, square, gone, least, most
        for i in range(rows if len(norms) else 0):
            norm = 0.0
            for j in range(width):
                term = tile[i, j] * tile[i, j] * sharp[j]
                norm += term if term == term else 0.0
            norms[first + i] = norm
    for j in range(len(shift)):
        facts[0, j], facts[1, j], facts[2, j] = sums[j], squares[j], absent[j]
        facts[3, j], facts[4, j] = low[j], high[j]


def _survey_sparse(starts: Any, columns: Any, values: Any, weight: Any, facts: Any) -> None:
    for i in range(len(starts) - 1):
        for at in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            j = np.uint32(columns[at])
            value = values[at] - facts[j, 6]
            facts[j, 0] += weight[i] * value
            facts[j, 1] += weight[i] * value * value
            facts[j, 2] += weight[i]
            facts[j, 3], facts[j, 4] = min(facts[j, 3], value), max(facts[j, 4], value)
            facts[j, 5] += 1.0


def _sparse_gram(
    starts: Any, columns: Any, values: Any, dense: Any, bend: Any, place: Any, gram: Any, moments: Any
) -> None:
    width = dense.shape[1]
    core, seen = gram.shape[1] - width, np.empty(gram.shape[1] + 1, np.uintp)
    amounts = np.empty(len(seen))
    for i in range(len(starts) - 1):
        found = 0
        for at in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            j, value = np.uint32(columns[at]), values[at]
            if place[j] >= 0:
                seen[found], amounts[found] = place[j], value
                found += 1
            elif len(moments):
                moments[j, 0] += bend[i] * value
                moments[j, 1] += bend[i] * value * value
        for a in range(found):
            one, strength = seen[a], bend[i] * amounts[a]
            for j in range(width):
                gram[one, j] += strength * dense[i, j]
            for b in range(a + 1):
                lower = min(one, seen[b])
                if lower < core:
                    gram[max(one, seen[b]), np.uintp(width) + lower] += strength * amounts[b]


def survey_dense_kernel() -> Any:
    return compiled(_survey_dense, new_tile, row_at, load_tile)


def survey_sparse_kernel() -> Any:
    return compiled(_survey_sparse)


def sparse_times_kernel() -> Any:
    return compiled(sparse_times, row_at)


def sparse_gram_kernel() -> Any:
    return compiled(_sparse_gram)
