"""Which rows a model is fitted to, and which are held out: stratified k-fold, and hold-out splits.

All work alike. The rows are put in a queue, one stratum (such as a class) after another, and are then dealt
out in turn, so that each side gets its share of every stratum.

    k_folds, held_out_share   the command line's scores, for rows in memory
    rotated_hold_outs         the early stopping of an ensemble of nets
    engine_folds              alpha="cv", a block at a time, on any engine

Where rows come in `Groups`, such as the visits of one patient, whole groups take the place of rows.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np

from downslope.engines.engine import Engine
from downslope.engines.subsets import RowMask
from downslope.errors import InputError
from downslope.models.losses import Loss
from downslope.models.problem import GROUPS, Problem
from downslope.tables.block import Block
from downslope.tables.devices import to_host
from downslope.words import option

FOLDS = 5
SHUFFLED_ROWS = 500_000  # Past this many rows the order of the folds repeats, which keeps it small to send.


@dataclass(frozen=True, eq=False)
class Groups:
    """The sorted `keys` of groups and their `sizes`. `pairs` (2, count) lists each group's strata."""

    keys: np.ndarray
    sizes: np.ndarray
    pairs: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, strata: Any = 0, rows: np.ndarray | None = None) -> Self:
        """From each row's key and stratum; or from entries that each stand for several `rows`."""
        keys, positions = np.unique(keys, return_inverse=True)
        pairs = np.unique(np.asarray(strata, np.int64) * len(keys) + positions)
        return cls(keys, np.bincount(positions, rows), np.array([pairs % len(keys), pairs // len(keys)]))

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """The groups of a table, from those of its blocks."""
        entries = [part._entries() for part in parts]
        return cls.of(*map(np.concatenate, zip(*entries, strict=True)))

    def _entries(self) -> tuple[np.ndarray, ...]:
        group, stratum = self.pairs
        return self.keys[group], stratum, (self.sizes / np.bincount(group))[group]

    def strata(self) -> np.ndarray:
        """Groups are alike if they share their rarest stratum, and their size to a factor of two."""
        self._check_several()
        group, stratum = self.pairs
        rarest = np.full(len(self.keys), stratum.max())
        np.minimum.at(rarest, group, _turns(np.bincount(stratum))[stratum])
        return 64 * rarest + np.frexp(np.round(self.sizes))[1]

    def rotated(self, held: int, models: int, random: np.random.Generator) -> list[np.ndarray]:
        """For each model, the keys of the next groups of one shuffled queue that make up `held` rows.

        A group with over half of the rows is always trained on.
        """
        self._check_several()
        queue, keys = random.permutation(np.flatnonzero(self.sizes <= self.sizes.sum() / 2)), []
        for _ in range(models):
            taken = min(int(np.searchsorted(np.cumsum(self.sizes[queue]), held)) + 1, len(self.keys) - 1)
            keys.append(self.keys[queue[:taken]])
            queue = np.roll(queue, -taken)
        return keys

    def _check_several(self) -> None:
        if len(self.keys) < 2:
            raise InputError("All the rows are in one group, so no group can be held out.")


def k_folds(strata: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    """A mask of the held-out rows of each fold. `strata` has a small whole number for each row."""
    turns, folds = _shuffled_turns(strata, random), min(FOLDS, len(strata))
    return [turns % folds == fold for fold in range(folds)]


def held_out_share(strata: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """A mask of evenly spaced rows of the queue. Each side gets at least one row."""
    rows = len(strata)
    held = min(max(1, round(share * rows)), rows - 1)
    return (_shuffled_turns(strata, random) * held + rows // 2) % rows < held


def rotated_hold_outs(
    rows: int, held: int, models: int, random: np.random.Generator, groups: np.ndarray | None = None
) -> list[np.ndarray]:
    """The positions (models, count) of the training rows, and those of the held-out ones.

    Each model holds out the next `held` rows of one shuffled queue, so between them they train on every row.
    Given each row's key in `groups`, each holds out whole groups. All need equally many positions, so some
    training rows are then listed twice, and some held-out ones not at all.
    """
    queue = random.permutation(rows)
    if groups is not None:
        masks = [np.isin(groups[queue], keys) for keys in Groups.of(groups).rotated(held, models, random)]
        sides = [queue[~mask] for mask in masks], [queue[mask] for mask in masks]
        sizes = max(map(len, sides[0])), held
        return [
            np.array([np.resize(each, size) for each in side])
            for side, size in zip(sides, sizes, strict=True)
        ]
    queues = np.array([np.roll(queue, -model * held) for model in range(models)])
    return [queues[:, held:], queues[:, :held]]


def _turns(strata: np.ndarray) -> np.ndarray:
    """Each row's position in the queue. Within a stratum, rows keep their order."""
    turns = np.empty(len(strata), np.intp)
    turns[np.argsort(strata, kind="stable")] = np.arange(len(strata))
    return turns


def _shuffled_turns(strata: np.ndarray, random: np.random.Generator) -> np.ndarray:
    order, turns = random.permutation(len(strata)), np.empty(len(strata), np.intp)
    turns[order] = _turns(strata[order])
    return turns


@dataclass(frozen=True)
class Fold:
    training: RowMask
    held_out: RowMask


def engine_folds(cv: Any, problem: Problem, engine: Engine, random: np.random.Generator) -> list[Fold]:
    """`cv` is the estimators' option: None, a number of folds, a splitter, or pairs of row positions."""
    if cv is None or isinstance(cv, Integral):
        deal = _group_folds if problem.has_groups else _dealt_folds
        return deal(int(cv or FOLDS), problem.loss, engine, random)
    return _given_folds(cv, problem, engine)


@dataclass(frozen=True, eq=False)
class _Deal:
    """Stratified k-fold for rows that cannot be shuffled. The folds are shuffled instead, in every round.

    `folds` has the fold for each turn. `first_turns` gives, by a block's `first_row`, the turn of its first
    row of each stratum. A row that is alone in its stratum is never held out: no fit can do without it.
    """

    loss: Loss
    folds: np.ndarray
    first_turns: dict[int, np.ndarray]
    is_alone: np.ndarray

    def mask(self, fold: int, is_held_out: bool, block: Block) -> np.ndarray:
        strata = _strata(self.loss, block)
        counts = np.bincount(strata, minlength=len(self.is_alone))
        shifts = self.first_turns[block.first_row] - (np.cumsum(counts) - counts)
        turns = _turns(strata) + shifts[strata]
        return ((self.folds[turns % len(self.folds)] == fold) & ~self.is_alone[strata]) == is_held_out


def _strata(loss: Loss, block: Block) -> np.ndarray:
    """A row's class; or whether it has an event, where many rows may have none."""
    target = to_host(block.target)
    return (target if loss.has_classes else (target > 0) & loss.can_separate).astype(np.int16)


def _count_strata(loss: Loss, block: Block) -> tuple[int, np.ndarray]:
    return block.first_row, np.bincount(_strata(loss, block), minlength=max(2, loss.outputs))


def _dealt_folds(folds: int, loss: Loss, engine: Engine, random: np.random.Generator) -> list[Fold]:
    counts = dict(engine.map(partial(_count_strata, loss)))
    each = np.array(list(counts.values()))
    totals = each.sum(axis=0)
    if totals.max() < 2:
        raise InputError(
            f"{option('alpha', 'cv')} holds some rows out, but there are too few to spare any "
            f"(n_samples={totals.sum()}). Give {option('alpha')} as a number."
        )
    dealt = totals * (totals > 1)
    starts, folds = np.cumsum(dealt) - dealt, min(folds, int(dealt.sum()))
    rounds = np.tile(np.arange(folds, dtype=np.int32), (min(dealt.sum(), SHUFFLED_ROWS) // folds + 1, 1))
    order = random.permuted(rounds, axis=1).ravel()
    for first in starts[dealt == 2] % len(order):  # A pair that straddles two rounds may get one fold twice.
        if order[first] == order[second := (first + 1) % len(order)]:
            order[second] = (order[first] + 1) % folds
    first_turns = dict(zip(counts, starts + np.cumsum(each, axis=0) - each, strict=True))
    deal = _Deal(loss, order, first_turns, totals == 1)
    return [Fold(partial(deal.mask, fold, False), partial(deal.mask, fold, True)) for fold in range(folds)]


def _group_folds(folds: int, loss: Loss, engine: Engine, random: np.random.Generator) -> list[Fold]:
    """Where all groups with some stratum fall in one fold, one of them is never held out."""
    groups = Groups.joined(engine.map(partial(_groups, loss)))
    fold_of, (group, stratum) = _shuffled_turns(groups.strata(), random) % folds, groups.pairs
    for each in np.unique(stratum):
        if np.ptp(fold_of[having := group[stratum == each]]) == 0:
            fold_of[having[0]] = -1
    if fold_of.max() < 0:
        raise InputError(f"{option('alpha', 'cv')} can spare no group, since each has a class of its own.")
    held = [groups.keys[fold_of == fold] for fold in np.unique(fold_of[fold_of >= 0])]
    return [Fold(partial(_in_groups, keys, False), partial(_in_groups, keys, True)) for keys in held]


def _groups(loss: Loss, block: Block) -> Groups:
    return Groups.of(to_host(block.extras[GROUPS]), _strata(loss, block))


def _in_groups(keys: np.ndarray, is_wanted: bool, block: Block) -> np.ndarray:
    return np.isin(to_host(block.extras[GROUPS]), keys) == is_wanted


def _given_folds(cv: Any, problem: Problem, engine: Engine) -> list[Fold]:
    """The user's positions count all rows. Blocks lack the rows of weight 0, so the masks must too."""
    table = problem.table
    if hasattr(cv, "split") and not isinstance(table, Block):
        raise InputError("A splitter as cv needs the table in memory. Give cv as a number of folds.")
    spans = dict(engine.map(_span))
    if isinstance(table, Block):
        rows, kept = len(table), slice(None) if table.weight is None else to_host(table.weight) > 0
    elif list(spans) == np.cumsum([0, *spans.values()])[:-1].tolist():
        rows, kept = engine.rows, slice(None)
    else:
        raise InputError("Row positions as cv need the table in memory, if some rows have a weight of 0.")
    starts = dict(zip(spans, np.cumsum([0, *spans.values()]).tolist(), strict=False))
    folds = []
    try:
        if hasattr(cv, "split"):
            groups = [problem.block.extras[GROUPS]] if problem.has_groups else []
            cv = cv.split(np.empty((rows, 0)), to_host(problem.block.target), *groups)
        for pair in cv:
            training, held_out = (_mask_of(positions, rows)[kept] for positions in pair)
            folds.append(
                Fold(*(partial(_block_mask, starts, np.packbits(each)) for each in (training, held_out)))
            )
            if not (training.any() and held_out.any()):
                raise ValueError(f"fold {len(folds)} has no rows with weight on one of its sides")
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            "cv must be a number of folds, a scikit-learn splitter, or pairs of training and held-out row "
            f"positions, such as list(GroupKFold().split(X, y, groups)). This one failed: {error}"
        ) from None
    if not folds:
        raise InputError(
            "cv holds no folds. If it is a generator that an earlier fit used up, make it a list."
        )
    return folds


def _span(block: Block) -> tuple[int, int]:
    return block.first_row, len(block)


def _mask_of(positions: Any, rows: int) -> np.ndarray:
    mask, positions = np.zeros(rows, bool), np.asarray(positions)
    if positions.ndim != 1:
        raise ValueError("each side of a fold must be a list of positions")
    mask[positions if positions.size else []] = True
    return mask


def _block_mask(starts: dict[int, int], bits: np.ndarray, block: Block) -> np.ndarray:
    """A block's stretch of a mask over all rows, which is packed into `bits` to be small to send."""
    first, skipped = divmod(starts[block.first_row], 8)
    return np.unpackbits(bits[first:], count=skipped + len(block))[skipped:].view(bool)
