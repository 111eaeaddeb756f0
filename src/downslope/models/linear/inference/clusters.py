"""Clustered errors, CR1: rows of one cluster may share their noise (Liang and Zeger, 1986).

The sandwich's meat is made of each cluster's summed influence. Two ways, it is the meat by one plus that by
the other, less that by their intersection (Cameron, Gelbach and Miller, 2011). The small-sample factor is
pyfixest's default: G / (G - 1) × (N - 1) / (N - K), where G is the lesser number of clusters.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from downslope.engines.engine import Engine, Sums, add_up
from downslope.engines.subsets import SomeRows
from downslope.errors import InputError
from downslope.models.linear.design.terms import Category
from downslope.models.linear.inference.leverage import Cases, Whitened, Whitener
from downslope.tables.block import Block
from downslope.tables.cells import Numbers, as_labels
from downslope.words import option

MOST_NUMBERS = 200_000_000  # Clusters times coefficients.
MIXER = np.int64(
    0x1E3779B97F4A7C15
)  # Two keys, as `MIXER * one + other`, practically never meet another two.
_WIDEST = np.iinfo(np.int64)


@dataclass(frozen=True, eq=False)
class Clustered:
    """`meat` has the small-sample factor, and is None if no rows are left over.

    `in_one_cluster` (width,) marks the coefficients that rest on a level whose rows all lie in one cluster.
    """

    meat: np.ndarray | None
    counts: list[int]
    in_one_cluster: np.ndarray


def clustered(whitener: Whitener, engine: Engine, ways: list[str]) -> Clustered:
    """`ways` are keys of `Block.extras`."""
    space, inverse = whitener.space, whitener.inverse
    engine, has_rows = _telling_rows(engine, whitener)
    cases, extent, *sums = whitener.add_up(engine, partial(_sums, whitener.cases, ways))
    totals = [each.merged()[1] for each in sums]
    counts = [each.shape[1] for each in totals[: len(ways)]]
    if min(counts) < 2:
        raise InputError(f"{option('cluster')} has only one label, but errors need at least two clusters.")
    is_nested = np.zeros((len(ways), space.layout.width), bool)
    is_nested[:, space.layout.slots] = extent.low == extent.high
    # A fixed effect that is nested in the clusters costs no degrees of freedom: the clusters' count pays.
    fitted = inverse.full_rank * max(1, space.outputs - 1)
    for category, is_left in zip(inverse.absorbed, has_rows, strict=True):
        is_free = is_nested[:, category.span][:, is_left].all(axis=1).any()
        fitted += 0 if is_free else is_left.sum() - 1
    alone = is_nested.max(axis=0)
    for category in space.layout.categories:
        if category not in inverse.absorbed and alone[space.bases[category.place]]:
            alone[category.span] = alone[0] = True
    if cases <= fitted:
        return Clustered(None, counts, alone)
    meat = sum(sign * (each @ each.T) for sign, each in zip((1, 1, -1), totals, strict=False))
    return Clustered(meat * (min(counts) / (min(counts) - 1) * (cases - 1) / (cases - fitted)), counts, alone)


def _telling_rows(engine: Engine, whitener: Whitener) -> tuple[Engine, list[np.ndarray]]:
    """Without the rows that a fixed effect fits exactly; and which levels of each have rows left.

    Those rows would only swell the counts (Correia, 2015). As in pyfixest, they are the singletons, for as
    long as dropping one makes another, and then the levels whose target is always 0.
    """
    effects, rows = whitener.inverse.absorbed, engine
    dropped, checks_events = [np.zeros(each.size + 1, bool) for each in effects], whitener.loss.can_separate
    while effects:
        found = add_up(rows.map(partial(_level_counts, effects, whitener.cases, checks_events)))
        is_idle = [(counts[0] > 0) & (counts[0] <= 1) for counts in found]
        if checks_events and not any(each.any() for each in is_idle):
            is_idle, checks_events = [(counts[0] > 0) & (counts[1] == 0) for counts in found], False
        elif whitener.loss.can_separate and not checks_events:
            is_idle = []
        if not any(each.any() for each in is_idle):
            if not found[0].any():
                raise InputError("The fixed effects fit every row exactly, so no errors can be worked out.")
            return rows, [counts[0, :-1] > 0 for counts in found]
        dropped = [before | now for before, now in zip(dropped, is_idle, strict=True)]
        rows = SomeRows(engine, partial(_is_kept, effects, dropped), engine.rows, engine.cells)
    return engine, []


def _level_counts(effects: list[Category], cases: Cases, with_events: bool, block: Block) -> Sums:
    amounts = [cases.copies(block) if cases.repeats else None, *[block.target] * with_events]
    return tuple(
        np.array([np.bincount(codes, each, size + 1) for each in amounts])
        for codes, size in ((category.codes(block), category.size) for category in effects)
    )


def _is_kept(effects: list[Category], dropped: list[np.ndarray], block: Block) -> np.ndarray:
    return ~np.any([marks[each.codes(block)] for each, marks in zip(effects, dropped, strict=True)], axis=0)


def _sums(cases: Cases, ways: list[str], piece: Whitened) -> Sums:
    block, influence = piece.block, piece.influence(piece.block.weights)
    keys = [block.extras[way] for way in ways]
    both = [MIXER * keys[0] + keys[1]] if len(keys) == 2 else []
    by_cluster = (_ByCluster([_summed(each, influence)]) for each in keys + both)
    return cases.copies(block).sum(), _Extent.of(block, keys), *by_cluster


def _summed(keys: np.ndarray, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys, and the sum of `amounts` (rank, rows) for each."""
    labels = as_labels(Numbers(keys))
    if len(labels.distinct) * len(amounts) > MOST_NUMBERS:
        raise InputError(
            f"{option('cluster')} has over {len(labels.distinct):,} clusters, for {len(amounts):,} "
            f"coefficients. The limit on their product is {MOST_NUMBERS:,}."
        )
    sums = np.array([np.bincount(labels.codes, each) for each in amounts])
    return np.asarray(labels.distinct), sums.reshape(len(amounts), len(labels.distinct))


@dataclass(frozen=True, eq=False)
class _ByCluster:
    """Parts from `_summed`. They are merged whenever they have doubled, so time and memory stay in step."""

    parts: list[tuple[np.ndarray, np.ndarray]]

    def __add__(self, other: "_ByCluster") -> "_ByCluster":
        both = _ByCluster(self.parts + other.parts)
        is_long = sum(len(keys) for keys, _ in both.parts) > 3 * len(self.parts[0][0])
        return _ByCluster([both.merged()]) if is_long else both

    def merged(self) -> tuple[np.ndarray, np.ndarray]:
        return _summed(*map(np.hstack, zip(*self.parts, strict=True))) if self.parts[1:] else self.parts[0]


@dataclass(frozen=True, eq=False)
class _Extent:
    """The least and the greatest cluster key (ways, slots) among the rows of each level."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, block: Block, keys: list[np.ndarray]) -> "_Extent":
        low, high = (np.full((len(keys), block.slots), start) for start in (_WIDEST.max, _WIDEST.min))
        for codes in block.codes.T.astype(np.intp, order="C"):
            for way, each in enumerate(keys):
                np.minimum.at(low[way], codes, each)
                np.maximum.at(high[way], codes, each)
        return cls(low, high)

    def __add__(self, other: "_Extent") -> "_Extent":
        return _Extent(np.minimum(self.low, other.low), np.maximum(self.high, other.high))
