"""One pass over the table for what a fit must know first: each column's centre and spread, and a sample.

The sample favours rows that are far out or of a rare class, and weights each by one over its chance, so its
curvature is close to the whole table's even where a column has only a few rows that are not zero.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from downslope.engines.engine import Engine
from downslope.models.compiling import frozen
from downslope.models.linear.design import NOTHING, in_lanes, kernels, pieces, shifted_columns, sparse_parts
from downslope.models.losses import Loss
from downslope.tables.block import Block
from downslope.tables.devices import beside, is_on_gpu, module_of, to_host

PILOT_ROWS = 64  # Rows of each block that give a first, rough idea of its columns.
DRAWS = 2**16  # Chances are counted out of this many, since 16 random bits a row are the cheapest to make.
SINGLE_WIDTH = 32  # Columns from which float32 is worth using for a sample or a rough curvature.


class Facts(NamedTuple):
    """For each column, over its cells that are not missing. `scatter` is the weighted sum of squares."""

    weight: np.ndarray
    mean: np.ndarray
    scatter: np.ndarray
    low: np.ndarray
    high: np.ndarray
    missing: np.ndarray

    def merge(self, other: "Facts") -> "Facts":
        """The facts of both sets of rows (Chan, Golub and LeVeque, 1979)."""
        weight, apart = self.weight + other.weight, other.mean - self.mean
        share = other.weight / np.where(weight > 0, weight, 1.0)
        scatter = self.scatter + other.scatter + apart * self.weight * share * apart
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Facts(weight, self.mean + share * apart, scatter, low, high, self.missing + other.missing)


@dataclass(frozen=True)
class Survey:
    """`facts` covers the dense numbers and then the sparse columns. `sums` holds the weighted sums of
    `Loss.constant`, of the offset as the link sees it, and of the target's squared distance from its mean.
    """

    facts: Facts
    dense_numbers: int
    is_single: bool
    sums: np.ndarray
    least_weight: float
    sample: list[Block]

    def merge(self, other: "Survey") -> "Survey":
        facts, least = self.facts.merge(other.facts), min(self.least_weight, other.least_weight)
        return Survey(
            facts,
            self.dense_numbers,
            self.is_single,
            self.sums + other.sums,
            least,
            self.sample + other.sample,
        )


@dataclass(frozen=True)
class Surveyor:
    """`share` of the rows are sampled, given their `mean_weight`; in float32 if `may_round` and safe."""

    loss: Loss
    totals: np.ndarray
    compiled: bool
    share: float = 0.0
    mean_weight: float = 1.0
    seed: int = 0
    may_round: bool = True
    is_held: bool = False

    def survey(self, engine: Engine) -> Survey:
        return reduce(Survey.merge, engine.map(self))

    def __call__(self, block: Block) -> Survey:
        facts, norms = self._dense_facts(block)
        if is_on_gpu(block.numbers):
            block = replace(
                block, **{name: to_host(getattr(block, name)) for name in ("target", "weight", "offset")}
            )
            block.__dict__["weights"] = to_host(block.weights)
        if block.slots or block.dense is not block.numbers:
            sparse = self._sparse_facts(block)
            facts = Facts(*map(np.concatenate, zip(facts, sparse, strict=True)))
        sample = [self._sample(block, facts, norms)] if self.share else []
        least = 1.0 if block.weight is None else float(block.weight.min())
        is_single = block.numbers.dtype == np.float32
        return Survey(
            facts, block.dense.shape[1], is_single, self._sums(block), least, list(filter(len, sample))
        )

    def _sums(self, block: Block) -> np.ndarray:
        sums, loss = np.zeros(3), self.loss
        if block.offset is not None:
            sums[1] = block.weights @ (np.exp(block.offset) if loss.link == "log" else block.offset)
        if loss.link == "log":
            sums[0] = block.weights @ loss.constant(block.target)
        elif loss.has_scale:
            sums[2] = block.weights @ (block.target - self.totals[1] / self.totals[0]) ** 2
        return sums

    def _dense_facts(self, block: Block) -> tuple[Facts, np.ndarray]:
        """Sums are taken from a `shift` inside the data, which keeps the digits of, say, Unix time."""
        dense, norms = block.dense, np.zeros(len(block) if self.share else 0)
        shift, precision = _pilot(dense) if self.share else (_first_values(dense),) * 2
        if self.compiled:
            found = np.empty((5, len(shift)))
            weight = NOTHING if block.weight is None else frozen(block.weight)
            padded = in_lanes([shift, shift * np.nan, precision])
            kernels().survey_dense_kernel()(frozen(dense), weight, frozen(padded), found, norms)
        elif self.is_held:
            found = _dense_sums(block, shift, keep=True)
        else:
            parts = np.array([to_host(_dense_sums(piece, shift)) for piece in pieces(block)])
            found = np.vstack([parts[:, :3].sum(0), parts[:, 3].min(0), parts[:, 4].max(0)])
            norms += np.inf
        sums, squares, missing, low, high = found
        total = len(block) if block.weight is None else float(block.weight.sum())
        weight = np.where(low <= high, total - missing, 0.0)
        return _facts(weight, shift, sums, squares, low + shift, high + shift, missing), norms

    def _sparse_facts(self, block: Block) -> Facts:
        sparse, weights = block.sparse, block.weights
        shift = sparse[:1].to_dense()[0].astype(np.float64)
        found = np.zeros((sparse.width, 8))
        found[:, 3], found[:, 4], found[:, 6] = np.inf, -np.inf, shift
        sums, squares, stored, low, high, entries = found.T[:6]
        if self.compiled:
            kernels().survey_sparse_kernel()(*sparse_parts(sparse), frozen(weights), found)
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
        return _facts(np.full(sparse.width, total), shift, sums, squares, low, high, np.zeros(sparse.width))

    def _sample(self, block: Block, facts: Facts, norms: np.ndarray) -> Block:
        """Half the chance goes by a row's squared standardised norm, and half by its class or count."""
        numbers, half = block.dense.shape[1], 0.5 * self.share * DRAWS / self.mean_weight
        precision = np.where(facts.scatter > 0, facts.weight / facts.scatter, 0.0)
        # The pilot may have missed a rare value, so the rows that look far out are measured again.
        far = np.flatnonzero(norms > 8 * numbers + 20)
        for rows in np.array_split(far, 1 + len(far) * numbers // 2_000_000) if len(far) else ():
            away = block.dense[rows] - beside(facts.mean[:numbers], block.dense)
            norms[rows] = to_host(np.fmax(away * away, 0.0) @ beside(precision[:numbers], away))
        for column in np.flatnonzero(facts.missing):
            norms += to_host(np.isnan(block.dense[:, column])) * (
                facts.weight[column] / facts.missing[column]
            )
        if len(precision) > numbers:
            squares = replace(block.sparse, values=block.sparse.values.astype(np.float64) ** 2)
            second = facts.scatter[numbers:] / facts.weight[numbers:] + facts.mean[numbers:] ** 2
            norms += squares.times(np.where(second > 0, 1 / second, 0.0))
        chance = np.multiply(norms, half / (norms.mean() or 1.0), out=norms)
        chance += self._rarity(block.target, half)
        if block.weight is not None:
            chance *= block.weight
        bits = np.random.PCG64([self.seed, block.first_row]).random_raw(len(block) // 4 + 1)
        rows = np.flatnonzero(bits.view(np.uint16)[: len(block)] < chance)
        weight = DRAWS / np.minimum(np.ceil(chance[rows]), DRAWS)
        if self.may_round and self.compiled and numbers >= SINGLE_WIDTH and _fits_single(facts):
            narrow = np.empty((len(rows), numbers), np.float32)
            kernels().gather_kernel()(frozen(block.dense), rows, narrow)
            sample = replace(replace(block, numbers=block.dense[:, :0])[rows], numbers=narrow)
        else:
            sample = block[rows]
            sample = replace(sample, numbers=to_host(sample.numbers))
        return replace(sample, weight=sample.weights * weight)

    def _rarity(self, target: np.ndarray, mean: float) -> np.ndarray | float:
        """How much each row's target tells, scaled to the given `mean`."""
        totals = self.totals
        if self.loss.has_classes:
            each = mean * totals.sum() / len(totals) / totals
            return each.take(target.astype(np.intp))
        if self.loss.link == "log" and self.loss.shape < 2:
            return 0.5 * mean + target * (0.5 * mean * totals[0] / totals[1])
        return mean


def _fits_single(facts: Facts) -> bool:
    """Whether rounding to float32 leaves every column's spread as good as untouched."""
    spread, size = np.sqrt(facts.scatter / facts.weight), np.abs(facts.mean)
    return bool(((size < 30 * spread) & (spread > 1e-10) & (spread < 1e10) | (spread + size == 0)).all())


def _first_values(dense: np.ndarray) -> np.ndarray:
    values = to_host(dense[0]).astype(np.float64)
    for column in (values != values).nonzero()[0]:
        values[column] = np.nan_to_num(float(dense[int(np.isnan(dense[:, column]).argmin()), column]))
    return values


def _pilot(dense: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A middling value of each column, and one over its variance, from a few rows."""
    rows = np.sort(to_host(dense[:: -(-len(dense) // PILOT_ROWS)]).T.astype(np.float64, order="C"))
    middle = rows[:, len(rows.T) // 2].copy()
    if (middle != middle).any():
        middle = np.where(middle == middle, middle, _first_values(dense))
    away = np.fmax(np.square(rows - middle[:, None]), 0.0)
    return middle, 1 / (away.mean(axis=1) + 1e-300)


def _dense_sums(block: Block, shift: np.ndarray, keep: bool = False) -> np.ndarray:
    """What `tiles.survey_rows` finds. It may `keep` its copy of the numbers, for `Design.dense_columns`."""
    columns, weights = shifted_columns(block.dense, shift, 1 + len(shift)), block.weights
    away, found = columns[1:], module_of(columns).zeros((5, len(shift)))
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
    is_plain = block.weight is None and isinstance(away, np.ndarray)
    found[1] = np.vecdot(away, away) if is_plain else np.einsum("ji,ji,i->j", away, away, weights)
    return found


def _facts(
    weight: np.ndarray, shift: np.ndarray, sums: np.ndarray, squares: np.ndarray, *rest: np.ndarray
) -> Facts:
    away = sums / np.where(weight > 0, weight, 1.0)
    return Facts(weight, shift + away, np.maximum(squares - sums * away, 0.0), *rest)
