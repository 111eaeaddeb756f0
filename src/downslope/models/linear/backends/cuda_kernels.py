"""Reading dense rows on a GPU, as they are stored, with sums in float64. Importing this imports CuPy.

Array code would first write a centred copy, and so move seven times the bytes. These kernels do only the
reading: the loss is left to its own code. Each thread has its own piece of the result, and neighbouring
threads read neighbouring cells.
"""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import cupy
import numpy as np
from cupyx import jit

THREADS, MOST_BLOCKS = 256, 2**16
ROW_THREADS = 4  # Threads that share a row. More read it better, and leave more parts to add up.
STRIP = 512  # Rows that one thread adds up in its column. More leave fewer parts, and fewer threads.


def row_sums(dense: Any, centre: np.ndarray, factors: np.ndarray, squared: bool = False) -> Any:
    """Each row's (cell - centre) · factors, or the same of their squares. Missing cells are left out."""
    parts = cupy.empty((ROW_THREADS, len(dense)))
    _launch(_row_sums, parts.size, dense, cupy.asarray(np.array([centre, factors])), squared, parts)
    return parts.sum(axis=0)


def column_sums(dense: Any, centre: np.ndarray, weighted_slope: Any) -> np.ndarray:
    """weighted_slope · (dense - centre)."""
    parts = cupy.empty((-(-len(dense) // STRIP), len(centre)))
    _launch(_column_sums, parts.size, dense, cupy.asarray(centre), weighted_slope, parts)
    return (cupy.ones(len(parts)) @ parts).get()


def column_moments(dense: Any, shift: np.ndarray, weights: Any) -> np.ndarray:
    """What `moment_rows` finds."""
    parts = cupy.empty((5, len(shift), -(-len(dense) // STRIP)))
    _launch(_column_moments, parts.size // 5, dense, cupy.asarray(shift), weights, parts)
    return cupy.vstack([parts[:3].sum(axis=2), parts[3].min(axis=1), parts[4].max(axis=1)]).get()


def _launch(function: Callable[..., None], jobs: int, dense: Any, *arguments: Any) -> None:
    _kernel(function)(
        (min(MOST_BLOCKS, jobs // THREADS + 1),), (THREADS,), (jobs, *dense.shape, dense, *arguments)
    )


@cache
def _kernel(function: Callable[..., None]) -> Any:
    """In NumPy's mode, a plain number has 64 bits."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # It calls itself experimental.
        return jit.rawkernel(mode="numpy")(function)


def _row_sums(jobs: int, rows: int, columns: int, dense: Any, given: Any, squared: bool, parts: Any) -> None:
    for job in range(jit.grid(1), jobs, jit.gridsize(1)):
        row = job // ROW_THREADS
        total = 0.0
        for column in range(job % ROW_THREADS, columns, ROW_THREADS):
            value = dense[row, column] - given[0, column]
            if value == value:
                total += given[1, column] * (value * value if squared else value)
        parts[job % ROW_THREADS, row] = total


def _column_sums(
    jobs: int, rows: int, columns: int, dense: Any, centre: Any, weighted_slope: Any, parts: Any
) -> None:
    for job in range(jit.grid(1), jobs, jit.gridsize(1)):
        strip, column = job // columns, job % columns
        middle, total = centre[column], 0.0
        for row in range(strip * STRIP, min(rows, (strip + 1) * STRIP)):
            total += weighted_slope[row] * (dense[row, column] - middle)
        parts[strip, column] = total


def _column_moments(
    jobs: int, rows: int, columns: int, dense: Any, shift: Any, weight: Any, parts: Any
) -> None:
    for job in range(jit.grid(1), jobs, jit.gridsize(1)):
        strip, column = job // columns, job % columns
        middle, sums, squares, missing, low, high = shift[column], 0.0, 0.0, 0.0, np.inf, -np.inf
        for row in range(strip * STRIP, min(rows, (strip + 1) * STRIP)):
            value = dense[row, column] - middle
            if value == value:
                sums, squares = sums + weight[row] * value, squares + weight[row] * value * value
                low, high = min(low, value), max(high, value)
            else:
                missing += weight[row]
        parts[0, column, strip] = sums
        parts[1, column, strip] = squares
        parts[2, column, strip] = missing
        parts[3, column, strip] = low
        parts[4, column, strip] = high
