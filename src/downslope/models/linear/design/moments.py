"""Each column's centre, spread and range, from one read of a block."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from downslope.models.jit.compiling import frozen
from downslope.models.linear.design.matrix import (
    NOTHING,
    cuda_kernels,
    numba_kernels,
    pieces,
    shifted_columns,
    simd_padded,
    sparse_parts,
)
from downslope.tables.block import Block
from downslope.tables.devices import is_on_gpu, to_host

PILOT_ROWS = 64  # Rows of each block that give a first, rough idea of its columns.


class Moments(NamedTuple):
    """For each column, over its cells that are not missing. `scatter` is the weighted sum of squares."""

    weight: np.ndarray
    mean: np.ndarray
    scatter: np.ndarray
    low: np.ndarray
    high: np.ndarray
    missing: np.ndarray

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows (Chan, Golub and LeVeque, 1979)."""
        weight, apart = self.weight + other.weight, other.mean - self.mean
        share = other.weight / np.where(weight > 0, weight, 1.0)
        scatter = self.scatter + other.scatter + apart * self.weight * share * apart
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Moments(weight, self.mean + share * apart, scatter, low, high, self.missing + other.missing)


def dense_moments(
    block: Block, compiled: bool, with_norms: bool, keep: bool
) -> tuple[Moments, np.ndarray | None]:
    """The moments; and each row's rough squared standardised norm, if it is wanted and comes at no cost.

    Sums are taken from a `shift` inside the data, which keeps the digits of, say, Unix time. Array code may
    `keep` its shifted copy of the numbers, for `Design.dense_columns`.
    """
    dense, norms = block.dense, np.zeros(len(block)) if compiled and with_norms else None
    shift, precision = (_first_values(dense),) * 2 if norms is None else _pilot(dense)
    if compiled:
        found, padded = np.empty((5, len(shift))), frozen(simd_padded([shift, shift * np.nan, precision]))
        weight = NOTHING if block.weight is None else frozen(block.weight)
        kernel = numba_kernels().dense_moments_kernel()
        kernel(frozen(dense), weight, padded, found, np.zeros(0) if norms is None else norms)
    elif is_on_gpu(dense):
        found = cuda_kernels().column_moments(dense, shift, block.weights)
    elif keep:
        found = _dense_sums(block, shift, keep)
    else:
        parts = np.array([_dense_sums(piece, shift, keep) for piece in pieces(block)])
        found = np.vstack([parts[:, :3].sum(0), parts[:, 3].min(0), parts[:, 4].max(0)])
    sums, squares, missing, low, high = found
    total = len(block) if block.weight is None else float(block.weight.sum())
    weight = np.where(low <= high, total - missing, 0.0)
    return _moments(weight, shift, sums, squares, low + shift, high + shift, missing), norms


def sparse_moments(block: Block, compiled: bool) -> Moments:
    if block.dense is block.numbers:
        return _level_moments(block)
    sparse, weights = block.sparse, block.weights
    shift = sparse[:1].to_dense()[0].astype(np.float64)
    found = np.zeros((sparse.width, 8))
    found[:, 3], found[:, 4], found[:, 6] = np.inf, -np.inf, shift
    sums, squares, stored, low, high, entries = found.T[:6]
    if compiled:
        numba_kernels().sparse_moments_kernel()(*sparse_parts(sparse), frozen(weights), found)
    else:
        away = replace(sparse, values=sparse.values - shift[sparse.columns])
        sums, squares, stored = (away.column_sums(weights, power) for power in (1, 2, 0))
        entries = np.bincount(sparse.columns, minlength=sparse.width)
        np.minimum.at(low, sparse.columns, away.values)
        np.maximum.at(high, sparse.columns, away.values)
    has_zeros, total = entries < len(block), weights.sum()
    zeros = np.where(has_zeros, total - stored, 0.0)
    low = np.where(has_zeros, np.minimum(low + shift, 0.0), low + shift)
    high = np.where(has_zeros, np.maximum(high + shift, 0.0), high + shift)
    sums, squares = sums - zeros * shift, squares + zeros * shift * shift
    return _moments(np.full(sparse.width, total), shift, sums, squares, low, high, np.zeros(sparse.width))


def _level_moments(block: Block) -> Moments:
    """A level's column holds only 0 and 1, so its weight tells all."""
    rows = np.bincount(block.codes.ravel(), minlength=block.slots)
    weight, total = rows if block.weight is None else block.by_slot(block.weight), block.weights.sum()
    low, high = 1.0 * (rows == len(block)), 1.0 * (rows > 0)
    share = np.clip(weight / total, low, high)
    return Moments(np.full(block.slots, total), share, weight * (1 - share), low, high, np.zeros(block.slots))


def _first_values(dense: np.ndarray) -> np.ndarray:
    values = to_host(dense[0]).astype(np.float64)
    for column in (values != values).nonzero()[0]:
        values[column] = np.nan_to_num(float(dense[int(np.isnan(dense[:, column]).argmin()), column]))
    return values


def _pilot(dense: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A middling value of each column, and one over its variance, from a few rows."""
    rows = np.sort(dense[:: -(-len(dense) // PILOT_ROWS)].T.astype(np.float64, order="C"))
    middle = rows[:, len(rows.T) // 2].copy()
    if (middle != middle).any():
        middle = np.where(middle == middle, middle, _first_values(dense))
    away = np.fmax(np.square(rows - middle[:, None]), 0.0)
    return middle, 1 / (away.mean(axis=1) + 1e-300)


def _dense_sums(block: Block, shift: np.ndarray, keep: bool) -> np.ndarray:
    """What `moment_rows` finds."""
    columns, weights = shifted_columns(block.dense, shift, 1 + len(shift)), block.weights
    away, found = columns[1:], np.zeros((5, len(shift)))
    found[3], found[4] = away.min(axis=1), away.max(axis=1)
    if np.isnan(found[3].sum()):
        holes = np.isnan(away)
        found[3], found[4] = (
            np.where(holes, np.inf, away).min(axis=1),
            np.where(holes, -np.inf, away).max(axis=1),
        )
        found[2] = holes.astype(np.float64) @ weights
        np.copyto(away, 0.0, where=holes)
    elif keep:
        block.kept["shifted"] = shift, columns
    found[0] = away @ weights
    found[1] = np.vecdot(away, away) if block.weight is None else np.einsum("ji,ji,i->j", away, away, weights)
    return found


def _moments(
    weight: np.ndarray, shift: np.ndarray, sums: np.ndarray, squares: np.ndarray, *rest: np.ndarray
) -> Moments:
    away = sums / np.where(weight > 0, weight, 1.0)
    return Moments(weight, shift + away, np.maximum(squares - sums * away, 0.0), *rest)
