"""The pass over one block: its loss and slope, by a kernel or by array code."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from downslope.models.linear.design.matrix import Design, cuda_kernels, numba_kernels, pieces
from downslope.models.losses import Loss
from downslope.tables.block import Block
from downslope.tables.devices import is_on_gpu, module_of


@dataclass(frozen=True, eq=False)
class Sweep:
    """Weighted sums of the rows' losses, their slopes by `coef`, and perhaps their squared slopes.

    For a loss that `refits_shape`, the kernel's third sum is instead that of `Loss.row_and_shape_slope`.
    """

    design: Design
    loss: Loss
    coef: np.ndarray
    with_squares: bool = False

    def __call__(self, block: Block) -> tuple[float, np.ndarray, float]:
        design, loss, coef = self.design, self.loss, self.coef
        if design.compiled:
            row, *callees = (loss.row_and_shape_slope, loss.row) if loss.refits_shape else (loss.row,)
            sweep = numba_kernels().sweep_kernel(row, loss.outputs > 1, *callees)
            return sweep(design.kernel_table(block), design.kernel_design, self._kernel_coef, loss.shape)
        if is_on_gpu(block.numbers) and len(coef) == 1 and not len(design.flagged):
            return self._on_gpu(block)
        total, slope, squares = 0.0, module_of(block.dense).zeros(coef.shape), 0.0
        for piece in pieces(block, len(coef)):
            columns = design.dense_columns(piece)
            losses, row_slope = loss.on_rows(design.raw(piece, columns, coef), piece.target)
            weighted_slope = row_slope if piece.weight is None else row_slope * piece.weight
            total += piece.weights @ losses
            slope += design.column_sums(piece, columns, weighted_slope)
            if self.with_squares:
                squares += weighted_slope[0] @ row_slope[0]
        return total, slope, squares

    def _on_gpu(self, block: Block) -> tuple[float, np.ndarray, float]:
        (coef,), centre = self.coef, self.design.centre
        raw = cuda_kernels().row_sums(block.dense, centre, coef[1:])
        raw += float(coef[0]) if block.offset is None else float(coef[0]) + block.offset
        losses, row_slope = self.loss.row(raw, block.target, self.loss.shape)
        weighted_slope = row_slope if block.weight is None else row_slope * block.weight
        slope = np.append(
            float(weighted_slope.sum()), cuda_kernels().column_sums(block.dense, centre, weighted_slope)
        )
        return (
            float(block.weights @ losses),
            slope[None],
            float(weighted_slope @ row_slope) if self.with_squares else 0.0,
        )

    @cached_property
    def _kernel_coef(self) -> tuple[np.ndarray, ...]:
        return self.design.kernel_coef(self.coef)
