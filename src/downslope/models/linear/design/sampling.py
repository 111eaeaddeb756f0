"""Drawing the sample that a large fit starts from.

It favours rows that are far out or of a rare class, and weights each by one over its chance, so its curvature
is close to the whole table's even where a column has only a few rows that are not zero.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from downslope.models.jit.compiling import frozen
from downslope.models.linear.design.matrix import add_sparse_times, cuda_kernels, numba_kernels
from downslope.models.linear.design.moments import Moments
from downslope.models.losses import Loss
from downslope.tables.block import Block
from downslope.tables.devices import beside, is_on_gpu, module_of

DRAWS = 2**16  # Chances are counted out of this many, since 16 random bits a row are the cheapest to make.
SINGLE_WIDTH = 32  # Columns from which float32 is worth using for a sample or a rough curvature.
GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Sampler:
    """It draws `density` rows for each unit of weight; in float32, if it is `compiled` and that is safe."""

    loss: Loss
    totals: np.ndarray
    density: float
    compiled: bool
    seed: int = 0

    def draw(self, block: Block, moments: Moments, rough_norms: np.ndarray | None) -> Block:
        """Half the chance goes by a row's squared standardised norm, and half by its class or count."""
        half, chance = 0.5 * self.density * DRAWS, _norms(block, moments, rough_norms, self.compiled)
        chance *= half / (float(chance.mean()) or 1.0)
        chance += self._rarity(block.target, half)
        if block.weight is not None:
            chance *= block.weight
        rows = np.flatnonzero(self._lots(block) < chance)
        if self.compiled and block.dense.shape[1] >= SINGLE_WIDTH and _fits_single(moments):
            single = np.empty((len(rows), block.dense.shape[1]), np.float32)
            numba_kernels().gather_kernel()(frozen(block.dense), rows, single)
            sample = replace(replace(block, numbers=block.dense[:, :0])[rows], numbers=single)
        else:
            sample = block[rows]
        return replace(sample, weight=sample.weights * (DRAWS / np.minimum(np.ceil(chance[rows]), DRAWS)))

    def _lots(self, block: Block) -> Any:
        """A whole number under `DRAWS` for each row."""
        if is_on_gpu(block.numbers):  # These lie as evenly as random ones, and need no generator on the GPU.
            return np.floor(module_of(block.numbers).arange(len(block)) * GOLDEN % 1 * DRAWS)
        bits = np.random.PCG64([self.seed, block.first_row]).random_raw(len(block) // 4 + 1)
        return bits.view(np.uint16)[: len(block)]

    def _rarity(self, target: np.ndarray, mean: float) -> np.ndarray | float:
        """How much each row's target tells, scaled to the given `mean`."""
        totals = self.totals
        if self.loss.has_classes:
            each = mean * totals.sum() / len(totals) / totals
            return beside(each, target).take(target.astype(np.intp))
        if self.loss.can_separate:
            # The share comes first: a stream may have had no events yet, and then the other order overflows.
            return 0.5 * mean + target / float(totals[1]) * float(0.5 * mean * totals[0])
        return mean


def _fits_single(moments: Moments) -> bool:
    """Whether rounding to float32 leaves every column's spread as good as untouched."""
    spread, size = np.sqrt(moments.scatter / moments.weight), np.abs(moments.mean)
    return bool(((size < 30 * spread) & (spread > 1e-10) & (spread < 1e10) | (spread + size == 0)).all())


def _norms(block: Block, moments: Moments, rough: np.ndarray | None, compiled: bool) -> Any:
    """Each row's squared standardised norm."""
    dense, numbers = block.dense, block.dense.shape[1]
    mean = moments.mean[:numbers]
    precision = np.where(moments.scatter > 0, moments.weight / moments.scatter, 0.0)[:numbers]
    if is_on_gpu(dense):
        norms = cuda_kernels().row_sums(dense, mean, precision, squared=True)
    else:  # The pilot may have missed a rare value, so the rows that look far out are measured again.
        norms = np.full(len(block), np.inf) if rough is None else rough
        far = np.flatnonzero(norms > 8 * numbers + 20)
        for rows in np.array_split(far, 1 + len(far) * numbers // 2_000_000) if len(far) else ():
            norms[rows] = np.fmax(np.square(dense[rows] - mean), 0.0) @ precision
    for column in np.flatnonzero(moments.missing).tolist():
        norms += np.isnan(dense[:, column]) * float(moments.weight[column] / moments.missing[column])
    if len(moments.mean) > numbers:
        sparse = block.sparse  # A level's 1 is its own square.
        squares = (
            sparse if dense is block.numbers else replace(sparse, values=sparse.values.astype(float) ** 2)
        )
        second = moments.scatter[numbers:] / moments.weight[numbers:] + moments.mean[numbers:] ** 2
        add_sparse_times(squares, np.where(second > 0, 1 / second, 0.0)[None], norms[None], compiled)
    return norms
