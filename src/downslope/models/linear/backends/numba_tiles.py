"""Dense rows in compiled code, a tile at a time.

A tile is a buffer of a few rows that stays in cache. It holds them centred and as float64, whatever their
type and order, padded with zeros to whole lanes. So a pass reads the table once, and the arithmetic is
written once. While one tile is worked on, the next is fetched from memory.
"""

from typing import Any

import numpy as np

from downslope.models.jit.buffers import aligned
from downslope.models.jit.simd import (
    LANES,
    greater,
    if_missing,
    lesser,
    load,
    prefetch,
    spread,
    store,
    total,
    turn,
)


def new_tile(dense: Any, width: int) -> Any:
    """Short tiles overlap memory and arithmetic best, but the loss and a column-major read want long runs."""
    if dense.strides[0] < dense.strides[1]:
        return aligned(64, width)
    return aligned(64 if width <= 32 else 32 if width <= 100 else 8 if width <= 200 else 4, width)


def load_tile(dense: Any, first: int, rows: int, shift: Any, tile: Any) -> None:
    """Rows from `first` on, less `shift[0]`, with `shift[1]` for a missing cell."""
    width = dense.shape[1]
    if width >= LANES and dense.strides[1] == dense.itemsize:
        for i in range(rows):
            row = np.uintp(first + i)
            for lane in range((width + LANES - 1) // LANES):
                j = min(lane * LANES, width - LANES)  # The last load overlaps the one before.
                if lane % 2:  # Asking all through the work on a tile keeps the memory busy.
                    prefetch(dense, row + np.uintp(len(tile)), j)
                value = load(dense, row, j) - load(shift, 0, j)
                store(tile, i, j, if_missing(value, load(shift, 1, j), value))
    elif width >= LANES and dense.strides[0] == dense.itemsize and rows == len(tile) >= LANES:
        for lane in range((width + LANES - 1) // LANES):
            j = min(lane * LANES, width - LANES)
            centre, gap = load(shift, 0, j), load(shift, 1, j)
            for eight in range(rows // LANES):
                top = eight * LANES
                turn(dense, first + top, j, tile, top)
                for i in range(LANES):
                    prefetch(dense, first + len(tile) + top, j + i)
                    value = load(tile, top + i, j) - centre
                    store(tile, top + i, j, if_missing(value, gap, value))
    else:
        for j in range(width):
            centre, gap = shift[0, j], shift[1, j]
            for line in range(len(tile) // LANES):
                prefetch(dense, first + len(tile) + line * LANES, j)
            for i in range(rows):
                cell = dense[np.uintp(first + i), j] - centre
                tile[i, j] = cell if cell == cell else gap


def load_flags(dense: Any, first: int, rows: int, flagged: Any, tile: Any) -> None:
    """After the numbers: whether each of the `flagged` columns is missing."""
    for flag in range(len(flagged)):
        for i in range(rows):
            value = dense[np.uintp(first + i), flagged[flag]]
            tile[i, dense.shape[1] + flag] = value != value


def tile_times(tile: Any, rows: int, coef: Any, raw: Any, ahead: Any) -> None:
    """raw (outputs, rows) += coef (outputs, columns) · tile."""
    dense, first = ahead
    for four in range((rows + 3) // 4):
        i = 4 * four
        one, two = np.uintp(first + 2 * four), np.uintp(first + 2 * four + 1)
        for k in range(len(coef)):
            a = b = c = d = spread(0.0)
            for j in range(0, tile.shape[1], LANES):
                prefetch(dense, one, j)
                prefetch(dense, two, j)
                lanes = load(coef, k, j)
                a, b = a + load(tile, i, j) * lanes, b + load(tile, i + 1, j) * lanes
                c, d = c + load(tile, i + 2, j) * lanes, d + load(tile, i + 3, j) * lanes
            raw[k, i] += total(a)
            raw[k, i + 1] += total(b)
            raw[k, i + 2] += total(c)
            raw[k, i + 3] += total(d)


def tile_gradient(tile: Any, rows: int, weighted_slope: Any, slope: Any, ahead: Any) -> None:
    """slope (outputs, columns) += weighted_slope (outputs, rows) · tile."""
    dense, first = ahead
    for four in range((rows + 3) // 4):
        i = 4 * four
        one, two = np.uintp(first + 2 * four), np.uintp(first + 2 * four + 1)
        for k in range(len(slope)):
            a, b = spread(weighted_slope[k, i]), spread(weighted_slope[k, i + 1])
            c, d = spread(weighted_slope[k, i + 2]), spread(weighted_slope[k, i + 3])
            for j in range(0, tile.shape[1], LANES):
                prefetch(dense, one, j)
                prefetch(dense, two, j)
                both = load(slope, k, j) + a * load(tile, i, j) + b * load(tile, i + 1, j)
                store(slope, k, j, both + (c * load(tile, i + 2, j) + d * load(tile, i + 3, j)))


def tile_square(tile: Any, rows: int, curvatures: Any, weighted: Any, gram: Any, ahead: Any) -> None:
    """The lower triangle of gram += tile.T · (curvatures × tile), in 8 × 8 squares kept in registers."""
    dense, first = ahead
    for i in range(rows):
        for j in range(0, tile.shape[1], LANES):
            prefetch(dense, first + i // 2, j)
            store(weighted, i, j, spread(curvatures[i]) * load(tile, i, j))
    for lane in range(tile.shape[1] // LANES):
        k = lane * LANES
        for j in range(0, k + 1, LANES):
            a = b = c = d = e = f = g = h = spread(0.0)
            for i in range(rows):
                lanes = load(weighted, i, j)
                a, b = a + spread(tile[i, k]) * lanes, b + spread(tile[i, k + 1]) * lanes
                c, d = c + spread(tile[i, k + 2]) * lanes, d + spread(tile[i, k + 3]) * lanes
                e, f = e + spread(tile[i, k + 4]) * lanes, f + spread(tile[i, k + 5]) * lanes
                g, h = g + spread(tile[i, k + 6]) * lanes, h + spread(tile[i, k + 7]) * lanes
            for at, sums in enumerate((a, b, c, d, e, f, g, h)):
                store(gram, k + at, j, load(gram, k + at, j) + sums)


def moment_rows(dense: Any, weight: Any, shift: Any, found: Any, norms: Any) -> None:
    """Into `found`: each column's weighted sum, sum of squares and missing weight; its least and its most.

    All are taken less `shift[0]`. `norms`, unless empty, gets each row's squares times `shift[2]`, summed.
    """
    tile, zero = new_tile(dense, dense.shape[1]), spread(0.0)
    moments, weights = aligned(5, dense.shape[1]), np.ones(len(tile))
    for j in range(moments.shape[1]):
        moments[3, j], moments[4, j] = np.inf, -np.inf
    for first in range(0, len(dense), len(tile)):
        rows = min(len(tile), len(dense) - first)
        load_tile(dense, first, rows, shift, tile)
        for i in range(rows if len(weight) else 0):
            weights[i] = weight[first + i]
        for j in range(0, tile.shape[1], LANES):
            sums = squares = missing = zero
            low, high = load(moments, 3, j), load(moments, 4, j)
            for i in range(rows):
                prefetch(dense, first + len(tile), j * rows + i * LANES)
                value, share = load(tile, i, j), spread(weights[i])
                low, high = lesser(value, low), greater(value, high)
                missing, value = missing + if_missing(value, share, zero), if_missing(value, zero, value)
                square = value * value
                sums, squares = sums + share * value, squares + share * square
                store(tile, i, j, square)
            store(moments, 0, j, load(moments, 0, j) + sums)
            store(moments, 1, j, load(moments, 1, j) + squares)
            store(moments, 2, j, load(moments, 2, j) + missing)
            store(moments, 3, j, low)
            store(moments, 4, j, high)
        for i in range(rows if len(norms) else 0):
            norm = zero
            for j in range(0, tile.shape[1], LANES):
                norm = norm + load(tile, i, j) * load(shift, 2, j)
            norms[first + i] = total(norm)
    for moment in range(5):
        for j in range(dense.shape[1]):
            found[moment, j] = moments[moment, j]


TILE_PARTS = (aligned, new_tile, load_tile, load_flags, tile_times, tile_gradient, tile_square)
