"""The Hessian of a block's loss, a Gram matrix: the sum over its rows of curvature × column × column.

The whole matrix is affordable only for some columns, the *full* block. A row has one level of a category,
so the largest category has a diagonal block, and can be *eliminated* exactly by a Schur complement. The other
columns get only a *diagonal*, from their first two moments.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from downslope.engines.engine import Engine, Sums, add_up
from downslope.models.jit.compiling import frozen
from downslope.models.linear.design.column_stats import ColumnStats
from downslope.models.linear.design.matrix import PIECE_CELLS, Design, numba_kernels, pieces, sparse_parts
from downslope.models.linear.design.parametrisation import ParameterSpace
from downslope.models.losses import Loss
from downslope.tables.block import Block
from downslope.tables.devices import beside

# A larger full block saves steps, and costs its square in memory and its cube in time.
MOST_FULL_DENSE = 4096
MOST_FULL_SPARSE = 1500
MOST_FULL_FREQUENT = (
    200  # When not all sparse columns fit, only this many of the most used are worth their cost.
)
LEVELS_A_ROW = 50  # Such a column costs a number for each eliminated level. It needs a row for this many.
MOST_NUMBERS = 30_000_000  # In the full and eliminated blocks of all classes together.
ELIMINATED_LEVELS = 100
_NO_BLOCKS = np.empty((1, 0, 0)), np.empty((1, 0, 2))


@dataclass(frozen=True, eq=False)
class Partition:
    """The design's free columns, in three sorted parts."""

    full: np.ndarray
    eliminated: np.ndarray
    diagonal: np.ndarray

    @classmethod
    def choose(cls, space: ParameterSpace, columns: ColumnStats, rows: int) -> Self:
        chosen, dense_width = space.chosen, space.design.dense_width
        if len(chosen) <= ELIMINATED_LEVELS:
            return cls.only(chosen)
        room = MOST_NUMBERS // space.outputs
        dense, sparse = chosen[chosen < dense_width], chosen[chosen >= dense_width]
        if len(dense) > min(MOST_FULL_DENSE, room**0.5, max(1000, 2 * rows)):
            return cls(chosen[chosen == 0], chosen[:0], chosen[chosen > 0])
        is_eliminated = _are_eliminated(space, sparse)
        is_eliminated &= is_eliminated.sum() <= room // (1 + len(dense))
        eliminated, sparse = sparse[is_eliminated], sparse[~is_eliminated]
        most = max(0, int(min(room**0.5, room // (1 + len(eliminated)))) - len(dense))
        if len(sparse) > min(most, MOST_FULL_SPARSE):
            use = np.abs(columns.mean / columns.scale)[sparse]
            most = min(most, MOST_FULL_FREQUENT, int((use * rows * LEVELS_A_ROW >= len(eliminated)).sum()))
            sparse = np.sort(sparse[np.argsort(-use, kind="stable")[:most]])
        full = np.concatenate([dense, sparse])
        is_diagonal = space.free.copy()
        is_diagonal[full] = is_diagonal[eliminated] = False
        return cls(full, eliminated, np.flatnonzero(is_diagonal))

    @classmethod
    def only(cls, columns: np.ndarray) -> Self:
        return cls(columns, columns[:0], columns[:0])

    @classmethod
    def whole(cls, space: ParameterSpace) -> Self:
        """No column gets only a diagonal, whatever that costs."""
        is_eliminated = _are_eliminated(space, space.chosen) & (space.outputs == 1)
        return cls(space.chosen[~is_eliminated], space.chosen[is_eliminated], space.chosen[:0])


def _are_eliminated(space: ParameterSpace, columns: np.ndarray) -> np.ndarray:
    spans = [category.span for category in space.layout.categories]
    largest = max(spans, key=lambda span: span.stop - span.start, default=slice(0, 0))
    inside = (columns >= largest.start) & (columns < largest.stop)
    return inside & (inside.sum() > ELIMINATED_LEVELS)


@dataclass(frozen=True, eq=False)
class Gram:
    """`add_up` gives three sums, each with a first axis over the outputs.

    They are: full × full; eliminated × (a 1, then full); and the diagonal block's two moments. `extra`
    (count, width) adds combinations of columns to the full block. `joint` keeps the products between classes
    too, in one matrix. `single` works in float32, at twice the speed.
    """

    design: Design
    partition: Partition
    loss: Loss
    coef: np.ndarray
    extra: np.ndarray | None = None
    joint: bool = False
    single: bool = False

    def add_up(self, engine: Engine) -> Sums:
        full, eliminated, moments = add_up(engine.map(self))
        if self.design.sparse_width and self.design.compiled and not self.joint:
            # The kernel fills one triangle, with the extra columns ahead of the sparse ones.
            wanted, width = len(self._full_dense), full.shape[1] - self._full_sparse
            first = int(wanted < self.design.dense_width)
            order = np.r_[first : first + wanted, width : full.shape[1], first + wanted : width]
            full = np.tril(full) + np.tril(full, -1).transpose(0, 2, 1)
            full, eliminated = full[:, order][:, :, order], eliminated[:, :, np.r_[0, order]]
        return full, eliminated, moments

    def __call__(self, block: Block) -> Sums:
        if self.design.is_narrow and self.loss.outputs == 1 and self.extra is None:
            (products,), full = self.design.products(self.loss, self.coef, block), self.partition.full
            return products[None, full[:, None], full], *_NO_BLOCKS
        return self._by_pieces(block)

    def _by_pieces(self, block: Block) -> Sums:
        width = len(self.partition.full) * (self.loss.outputs if self.joint else 1)
        growth = width * len(block) / block.cells if self.joint or not self.design.compiled else 0.25
        # A piece must be long beside the matrices that it adds to.
        least = max(64, min(8 * width, 2048), 8 * len(self.partition.eliminated) * self.design.compiled)
        return add_up(map(self._piece, pieces(block, max(0.25, growth), least)))

    def _piece(self, block: Block) -> Sums:
        columns = self.design.dense_columns(block, np.float32 if self.single else np.float64)
        raw = None if self.loss.is_quadratic else self.design.raw(block, columns, self.coef)
        if self.joint:
            return self._joint(block, columns, self._chances(raw, block))
        curvatures = self._curvatures(raw, block)
        if len(curvatures) == 1:
            return tuple(part[None] for part in self._weighted(block, columns, curvatures[0]))
        return tuple(
            map(
                np.stack,
                zip(*(self._weighted(block, columns, curvature) for curvature in curvatures), strict=True),
            )
        )

    def _chances(self, raw: Any, block: Block) -> Any:
        return self.loss.mean(raw)

    def _curvatures(self, raw: Any, block: Block) -> Any:
        """Each row's curvature (outputs, rows), leaving out that between classes."""
        if self.loss.is_quadratic:
            return block.weights[None]
        if self.loss.outputs > 1:
            chance = self._chances(raw, block).T
            curvatures = chance * (1 - chance)
        else:
            curvatures = self.loss.curvature(raw, block.target, self.loss.shape)
        return curvatures if block.weight is None else curvatures * block.weight

    def _joint(self, block: Block, columns: np.ndarray, chance: np.ndarray) -> Sums:
        full = self._full_columns(block, columns)
        if self.extra is not None:
            full = np.hstack([full, self._extra_columns(block, columns)])
        full = full * np.sqrt(block.weights).astype(full.dtype)[:, None]
        spread = np.einsum("ik,ij->ikj", chance.astype(full.dtype, order="C"), full).reshape(len(full), -1)
        return between_classes(spread.T @ spread, chance.shape[1])[None], *_NO_BLOCKS

    def _weighted(self, block: Block, columns: np.ndarray, curvature: np.ndarray) -> Sums:
        design, partition = self.design, self.partition
        if design.sparse_width and design.compiled:
            full, eliminated, moments = self._with_kernel(block, columns, curvature)
        else:
            full, eliminated, moments = self._with_arrays(block, columns, curvature)
        if len(partition.diagonal) and partition.diagonal[0] < design.dense_width:
            moments = np.vstack(
                [np.stack([curvature @ columns, curvature @ columns**2], axis=1), beside(moments, curvature)]
            )
            return full, eliminated, moments[partition.diagonal]
        return (
            full,
            eliminated,
            moments[partition.diagonal - design.dense_width] if len(partition.diagonal) else moments[:0],
        )

    def _with_arrays(self, block: Block, columns: np.ndarray, curvature: np.ndarray) -> Sums:
        full, levels = self._full_columns(block, columns), len(self.partition.eliminated)
        if self.extra is not None:
            full = np.hstack([full, self._extra_columns(block, columns)])
        eliminated, moments = np.empty((0, 1 + full.shape[1])), np.empty((0, 2))
        if levels:
            place = self._places[block.sparse.columns] - self._full_sparse
            rows, place = block.sparse.entry_rows()[place >= 0], place[place >= 0]
            products = np.hstack([np.ones((len(rows), 1)), full[rows]]) * curvature[rows, None]
            cells = place[:, None] * eliminated.shape[1] + np.arange(eliminated.shape[1])
            eliminated = np.bincount(cells.ravel(), products.ravel(), levels * eliminated.shape[1]).reshape(
                levels, -1
            )
        if len(self.partition.diagonal) and self.design.sparse_width:
            moments = np.stack([block.sparse.column_sums(curvature, power) for power in (1, 2)], axis=1)
        is_spare = self.design.compiled and self.loss.outputs == 1 and not len(self.partition.diagonal)
        return weighted_gram(full, curvature, is_spare), eliminated, moments

    def _with_kernel(self, block: Block, columns: np.ndarray, curvature: np.ndarray) -> Sums:
        sparse, wanted = self._full_sparse, len(self._full_dense)
        is_whole = wanted == columns.shape[1]
        dense = columns if is_whole else columns[:, np.concatenate([[0], self._full_dense])]
        if self.extra is not None:
            dense = np.hstack([dense, self._extra_columns(block, columns)])
        width = dense.shape[1]
        products = np.zeros((width + sparse + len(self.partition.eliminated), width + sparse))
        moments = np.zeros((self.design.sparse_width if len(self.partition.diagonal) else 0, 2))
        kernel, dense = numba_kernels().sparse_gram_kernel(), np.ascontiguousarray(dense, np.float64)
        kernel(*sparse_parts(block.sparse), dense, curvature, frozen(self._places), products[width:], moments)
        for first in range(0, len(dense), band := max(2048, PIECE_CELLS // width)):
            products[:width, :width] += weighted_gram(
                dense[first : first + band], curvature[first : first + band]
            )
        return products[: width + sparse], products[width + sparse :], moments

    def _full_columns(self, block: Block, columns: np.ndarray) -> np.ndarray:
        dense = len(self._full_dense)
        full = columns if dense == columns.shape[1] else columns[:, self._full_dense]
        if not self._full_sparse:
            return full
        both = np.zeros((len(block), dense + self._full_sparse + 1), columns.dtype)
        place = self._places[block.sparse.columns]
        place = np.where((place >= 0) & (place < self._full_sparse), dense + place, -1)
        both[:, :dense], both[block.sparse.entry_rows(), place] = full, block.sparse.values
        return both[:, :-1]

    def _extra_columns(self, block: Block, columns: np.ndarray) -> Any:
        return self.design.raw(block, columns, self.extra, offset=False).T  # type: ignore[arg-type]

    @cached_property
    def _full_dense(self) -> np.ndarray:
        full = self.partition.full
        return full[full < self.design.dense_width] if self.design.sparse_width else full

    @cached_property
    def _full_sparse(self) -> int:
        return len(self.partition.full) - len(self._full_dense)

    @cached_property
    def _places(self) -> np.ndarray:
        """Where each sparse column stands among the full and then the eliminated ones; -1 for the others."""
        placed = np.concatenate([self.partition.full[len(self._full_dense) :], self.partition.eliminated])
        places = np.full(self.design.sparse_width, -1, np.int32)
        places[placed - self.design.dense_width] = np.arange(len(placed))
        return places


def between_classes(products: np.ndarray, classes: int) -> np.ndarray:
    """The curvature of softmax, from the products of each class's chance times each column.

    Between classes k and l a row has chance[k] * ((k is l) - chance[l]). So each row of blocks sums to
    zero, and using that loses no digits when a chance is 1.
    """
    blocks = np.negative(products, dtype=np.float64).reshape(classes, -1, classes, len(products) // classes)
    for k in range(classes):
        blocks[k, :, k] = 0.0
        blocks[k, :, k] = -blocks[k].sum(axis=1)
    return blocks.reshape(products.shape)


def weighted_gram(columns: np.ndarray, curvature: np.ndarray, overwrite: bool = False) -> np.ndarray:
    """columns.T @ (curvature × columns), as float64."""
    roots = np.sqrt(curvature).astype(columns.dtype, copy=False)[:, None]
    rooted = np.multiply(columns, roots, out=columns if overwrite else None)
    return (rooted.T @ rooted).astype(np.float64, copy=False)
