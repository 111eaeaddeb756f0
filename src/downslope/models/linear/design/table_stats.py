"""One pass over the table for what a fit must know first: each column's centre and spread, and a sample."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from downslope.engines.engine import Engine
from downslope.models.linear.design.matrix import sparse_sums
from downslope.models.linear.design.moments import Moments, dense_moments, sparse_moments
from downslope.models.linear.design.sampling import Sampler
from downslope.models.losses import Loss
from downslope.tables.block import Block


@dataclass(frozen=True)
class TableStats:
    """`moments` covers the dense numbers and then the sparse columns. `sums` holds the weighted sums of
    `Loss.constant`, of the offset as the link sees it, and of the target's squared distance from its mean;
    and then `Loss.likelihood_constant`.
    `slot_exposure` is each slot's sum of weight × exp(offset), under a log link with an offset; else empty.
    """

    moments: Moments
    is_sparse: bool
    is_single: bool
    sums: np.ndarray
    slot_exposure: np.ndarray
    least_weight: float
    sample: list[Block]

    def merge(self, other: "TableStats") -> "TableStats":
        moments, least = self.moments.merge(other.moments), min(self.least_weight, other.least_weight)
        return TableStats(
            moments,
            self.is_sparse,
            self.is_single,
            self.sums + other.sums,
            self.slot_exposure + other.slot_exposure,
            least,
            self.sample + other.sample,
        )


@dataclass(frozen=True)
class StatsPass:
    """`is_small_dense` says that the fit will want the table as one matrix."""

    loss: Loss
    totals: np.ndarray
    compiled: bool
    sampler: Sampler | None = None
    is_small_dense: bool = False

    def run(self, engine: Engine) -> TableStats:
        return reduce(TableStats.merge, engine.map(self))

    def __call__(self, block: Block) -> TableStats:
        moments, norms = dense_moments(block, self.compiled, self.sampler is not None, self.is_small_dense)
        if block.slots or block.dense is not block.numbers:
            moments = Moments(
                *map(np.concatenate, zip(moments, sparse_moments(block, self.compiled), strict=True))
            )
        drawn = self.sampler.draw(block, moments, norms) if self.sampler else None
        least = 1.0 if block.weight is None else float(block.weight.min())
        is_single = block.numbers.dtype == np.float32
        sums, slot_exposure = self._sums(block)
        return TableStats(
            moments,
            block.dense is not block.numbers,
            is_single,
            sums,
            slot_exposure,
            least,
            [drawn] if drawn else [],
        )

    def _sums(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        sums, slot_exposure, loss = np.zeros(4), np.zeros(0), self.loss
        if block.offset is not None:
            exposure = block.weights * (np.exp(block.offset) if loss.link.multiplies else block.offset)
            sums[1] = float(exposure.sum())
            if loss.link.multiplies and block.slots:
                slot_exposure = sparse_sums(block.sparse, exposure[None], self.compiled)[0, -block.slots :]
        sums[0] = loss.total_constant(block.target, block.weight)
        sums[3] = loss.likelihood_constant(block.target, block.weight)
        if loss.has_scale or loss.has_corner:
            sums[2] = float(block.weights @ (block.target - float(self.totals[1] / self.totals[0])) ** 2)
        return sums, slot_exposure
