"""The pass over one block: its loss and slope, by a kernel or by array code."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from downslope.models.linear.design import Design, kernels, pieces
from downslope.models.losses import Loss
from downslope.tables.block import Block
from downslope.tables.devices import module_of


@dataclass(frozen=True, eq=False)
class Sweep:
    """Weighted sums of the rows' losses, their slopes by `coef`, and (for Huber) their squared slopes."""

    design: Design
    loss: Loss
    coef: np.ndarray

    def __call__(self, block: Block) -> tuple[float, np.ndarray, float]:
        design, loss, coef = self.design, self.loss, self.coef
        if design.compiled:
            sweep = kernels().sweep_kernel(loss.row, loss.outputs > 1)
            return sweep(design.kernel_table(block), design.kernel_design, self._kernel_coef, loss.shape)
        total, slope, squares = 0.0, module_of(block.dense).zeros(coef.shape), 0.0
        for piece in pieces(block, len(coef)):
            columns = design.dense_columns(piece)
            losses, tilt = loss.on_rows(design.raw(piece, columns, coef), piece.target)
            pull = tilt if piece.weight is None else tilt * piece.weight
            total += piece.weights @ losses
            slope[:, : design.dense_width] += pull @ columns
            if design.sparse_width:
                slope[:, design.dense_width :] += [piece.sparse.column_sums(output) for output in pull]
            if loss.has_scale:
                squares += pull[0] @ tilt[0]
        return total, slope, squares

    @cached_property
    def _kernel_coef(self) -> tuple[np.ndarray, ...]:
        return self.design.kernel_coef(self.coef)
