"""The rows that each fold trains on and holds out, chosen block by block so that any engine can serve."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np

from downslope.engines.engine import Engine, Result
from downslope.engines.memory import COPIED_CELLS, MemoryEngine
from downslope.errors import InputError
from downslope.models.linear.setup import Setup
from downslope.models.losses import Loss
from downslope.tables.block import Block
from downslope.tables.devices import sums_to_host, to_host

FOLDS = 5
SHUFFLED_ROWS = 500_000  # Past this many rows the deal of seeded folds repeats, which keeps it small to send.

Choice = Callable[[Block], np.ndarray]  # Which of a block's rows are wanted.


@dataclass(frozen=True)
class Fold:
    training: Choice
    held_out: Choice


@dataclass(frozen=True)
class SomeRows:
    """The chosen rows of an engine. `rows` and `cells` are those of the whole, since it reads them all."""

    whole: Engine
    choice: Choice
    rows: int
    cells: int

    def map(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        return chain.from_iterable(self.whole.map(partial(_on_chosen, self.choice, work)))


@dataclass(frozen=True)
class MutedRows:
    """Blocks in memory whose unwanted rows have weight 0: reading those is faster than copying the others."""

    muted: MemoryEngine
    rows: int
    cells: int

    def map(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        return self.muted.map(partial(_on_muted, work))


def some_rows(engine: Engine, choice: Choice) -> Engine:
    chosen = SomeRows(engine, choice, engine.rows, engine.cells)
    if not isinstance(engine, MemoryEngine):
        return chosen
    if engine.cells <= COPIED_CELLS:
        return MemoryEngine.of(list(chosen.map(lambda block: block)), engine.threads)
    if engine.has_zero_weights:
        return chosen
    muted = [replace(block, weight=block.weights * choice(block)) for block in engine.blocks]
    muted = [block for block in muted if block.weight.any()]
    return MutedRows(MemoryEngine.of(muted, engine.threads), engine.rows, engine.cells)


def make_folds(setup: Setup) -> list[Fold]:
    cv = FOLDS if setup.options.cv is None else setup.options.cv
    return _dealt_folds(setup, int(cv)) if isinstance(cv, Integral) else _given_folds(setup, cv)


def _on_chosen(choice: Choice, work: Callable[[Block], Result], block: Block) -> list[Result]:
    rows = np.flatnonzero(choice(block))
    return [sums_to_host(work(block[rows]))] if len(rows) else []


def _on_muted(work: Callable[[Block], Result], block: Block) -> Result:
    sums: Any = work(block)
    if np.isfinite(sums[0]).all():
        return sums
    return work(block[np.flatnonzero(block.weight)])  # A muted row may have overflowed, and 0 × inf is NaN.


@dataclass(frozen=True, eq=False)
class Deal:
    """Rows are dealt like cards, a stratum at a time, with the folds in a fresh order for each round.

    `ranks` gives, by a block's `first_row`, the turn of each stratum's first row in it. A row that is alone
    in its stratum is never held out, since no fit can do without it.
    """

    loss: Loss
    turns: np.ndarray
    ranks: dict[int, np.ndarray]
    is_alone: np.ndarray

    def choose(self, fold: int, is_held_out: bool, block: Block) -> np.ndarray:
        strata = _strata(self.loss, block)
        counts = np.bincount(strata, minlength=len(self.is_alone))
        shift = self.ranks[block.first_row] - (np.cumsum(counts) - counts)
        turn = np.empty(len(strata), np.intp)
        turn[np.argsort(strata, kind="stable")] = np.arange(len(strata)) + np.repeat(shift, counts)
        return ((self.turns[turn % len(self.turns)] == fold) & ~self.is_alone[strata]) == is_held_out


def _strata(loss: Loss, block: Block) -> np.ndarray:
    """A row's class; or whether it has an event, where many rows may have none."""
    target = to_host(block.target)
    return (target if loss.has_classes else (target > 0) & loss.can_separate).astype(np.int16)


def _count_strata(loss: Loss, block: Block) -> tuple[int, np.ndarray]:
    return block.first_row, np.bincount(_strata(loss, block), minlength=max(2, loss.outputs))


def _dealt_folds(setup: Setup, folds: int) -> list[Fold]:
    loss = setup.problem.loss
    counts = dict(setup.engine.map(partial(_count_strata, loss)))
    each = np.array(list(counts.values()))
    totals = each.sum(axis=0)
    if totals.max() < 2:
        raise InputError(
            f'alpha="cv" holds some rows out, but there are too few to spare any (n_samples={totals.sum()}). '
            "Give alpha as a number."
        )
    dealt = totals * (totals > 1)
    starts, folds = np.cumsum(dealt) - dealt, min(folds, int(dealt.sum()))
    rounds = np.tile(np.arange(folds, dtype=np.int32), (min(dealt.sum(), SHUFFLED_ROWS) // folds + 1, 1))
    turns = setup.options.random().permuted(rounds, axis=1).ravel()
    for first in starts[dealt == 2] % len(turns):  # A pair that straddles two rounds may get one fold twice.
        if turns[first] == turns[second := (first + 1) % len(turns)]:
            turns[second] = (turns[first] + 1) % folds
    ranks = dict(zip(counts, starts + np.cumsum(each, axis=0) - each, strict=True))
    deal = Deal(loss, turns, ranks, totals == 1)
    return [
        Fold(partial(deal.choose, fold, False), partial(deal.choose, fold, True)) for fold in range(folds)
    ]


def _given_folds(setup: Setup, cv: Any) -> list[Fold]:
    table = setup.problem.table
    if hasattr(cv, "split") and not isinstance(table, Block):
        raise InputError("A splitter as cv needs the table in memory. Give cv as a number of folds.")
    spans = dict(setup.engine.map(_span))
    if isinstance(table, Block):
        rows, kept = len(table), slice(None) if table.weight is None else to_host(table.weight) > 0
    elif list(spans) == np.cumsum([0, *spans.values()])[:-1].tolist():
        rows, kept = setup.engine.rows, slice(None)
    else:
        raise InputError("Row positions as cv need the table in memory, if some rows have a weight of 0.")
    starts = dict(zip(spans, np.cumsum([0, *spans.values()]).tolist(), strict=False))
    folds = []
    try:
        for pair in (
            cv.split(np.empty((rows, 0)), to_host(setup.problem.block.target)) if hasattr(cv, "split") else cv
        ):
            training, held_out = (_marks(positions, rows)[kept] for positions in pair)
            folds.append(
                Fold(*(partial(_marked, starts, np.packbits(each)) for each in (training, held_out)))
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


def _marks(positions: Any, rows: int) -> np.ndarray:
    marks, positions = np.zeros(rows, bool), np.asarray(positions)
    if positions.ndim != 1:
        raise ValueError("each side of a fold must be a list of positions")
    marks[positions if positions.size else []] = True
    return marks


def _marked(starts: dict[int, int], bits: np.ndarray, block: Block) -> np.ndarray:
    first, skipped = divmod(starts[block.first_row], 8)
    return np.unpackbits(bits[first:], count=skipped + len(block))[skipped:].view(bool)
