"""The sums over a block of rows that a fit needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from downslope.models.additive.design import Design
from downslope.models.additive.grid import Grid
from downslope.models.losses import Loss
from downslope.tables.block import Block


def row_curvature(loss: Loss, raw: np.ndarray, target: np.ndarray) -> np.ndarray:
    """(outputs, rows), without the weights. The curvature between classes is left out."""
    if loss.outputs == 1:
        return loss.curvature(raw, target, loss.shape)
    chances = loss.link.to_mean(raw)
    return chances * (1 - chances)


@dataclass(frozen=True, eq=False)
class Passes:
    """At some `values` of the nodes. Each method is work for an engine."""

    grid: Grid
    loss: Loss
    values: np.ndarray

    def raw(self, block: Block) -> np.ndarray:
        """The latest are kept beside the rows, since several passes are made at one point."""
        values, raw = block.kept.get("raw", (None, None))
        if values is not self.values:
            raw = self.grid.gather(self.grid.kept_positions(block), self.values)
            raw = raw if block.offset is None else raw + block.offset
            block.kept["raw"] = self.values, raw
        return raw

    def slope(self, block: Block) -> tuple[float, np.ndarray]:
        """The loss, and its slope by each node."""
        losses, slope = self.loss.on_rows(self.raw(block), block.target)
        if block.weight is not None:
            losses, slope = losses * block.weight, slope * block.weight
        return float(losses.sum()), self.grid.scatter(self.grid.kept_positions(block), slope)

    def weights(self, block: Block) -> tuple[np.ndarray]:
        """Of each node."""
        return (self.grid.scatter(self.grid.kept_positions(block), block.weights[None])[0],)

    def curvature(self, block: Block) -> tuple[np.ndarray]:
        """Of each node, lumped."""
        return (
            self.grid.scatter(self.grid.kept_positions(block), self.row_curvature(block) * block.weights),
        )

    def constant(self, block: Block) -> tuple[float]:
        return (self.loss.total_constant(block.target, block.weight),)

    def shape_sums(self, block: Block) -> tuple[np.ndarray]:
        return (self.loss.shape_sums(self.raw(block), block.target, block.weights),)

    def row_slope(self, block: Block) -> np.ndarray:
        return self.loss.on_rows(self.raw(block), block.target)[1]

    def row_curvature(self, block: Block) -> np.ndarray:
        return row_curvature(self.loss, self.raw(block), block.target)

    def spread(self, block: Block) -> tuple[np.ndarray]:
        """The sums of w h, w v and w² v, for a row's weight w, curvature h and variance v of the slope."""
        curvature = self.row_curvature(block).sum(axis=0)
        variance = (curvature if self.loss.has_classes else self.row_slope(block)[0] ** 2) * block.weights
        return (np.array([curvature @ block.weights, variance.sum(), variance @ block.weights]),)

    def hessian(
        self, design: Design, bases: Sequence[np.ndarray], block: Block
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each output, the upper triangle of the Hessian between `bases`, and all the diagonal."""
        curvature = self.row_curvature(block) * block.weights
        positions = design.grid.kept_positions(block)
        return (
            design.products(positions, curvature, bases),
            np.array([design.squares(positions, amounts) for amounts in curvature]),
        )
