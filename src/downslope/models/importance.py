"""Permutation importance (Breiman, 2001), measured on the predictions and not on the loss.

A column's *move* is the mean size of the change in a row's raw prediction when that one cell is swapped for
another row's. For a term that stands alone, that is Gini's mean difference of its values. Unlike a standard
deviation it is in proportion to the share of rows that differ, so a rare level counts for little.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from downslope.tables.block import Block
from downslope.tables.encoding import Encoding
from downslope.tables.sparse import SparseRows

# Pairs of rows whose cells are swapped. 2,000 leave an error of about 3%; a wide table affords fewer.
MOST_PAIRS, FEWEST_PAIRS, MOST_SWAPS = 2000, 40, 40_000
PIECE_CELLS = 2_000_000  # Of the changed rows that are held at once.


def draw_sample(block: Block) -> Block:
    """A copy of as many rows as `moves_by_swapping` uses, drawn by their weight, which they then lose."""
    pairs = min(MOST_PAIRS, max(FEWEST_PAIRS, MOST_SWAPS * len(block) // block.cells))
    chances = None if block.weight is None else block.weight / block.weight.sum()
    rows = block[np.random.default_rng(0).choice(len(block), 2 * pairs, p=chances)]
    return Block(rows.numbers, rows.codes, rows.slots)


def moves_by_swapping(raw: Callable[[Block], np.ndarray], encoding: Encoding, sample: Block) -> np.ndarray:
    """Each column's move, for any model, at one prediction for each cell in which a pair of rows differs."""
    sample = draw_sample(sample)
    own, other = sample[: len(sample) // 2], sample[len(sample) // 2 :]
    usual, width = raw(own), own.numbers.shape[1]
    rows, columns, values = _differing_cells(own, other)
    totals = np.zeros(width + own.codes.shape[1])
    step = 1 + PIECE_CELLS * len(own) // own.cells
    for piece in (slice(first, first + step) for first in range(0, len(rows), step)):
        change = raw(with_cells(own[rows[piece]], columns[piece], values[piece])) - usual[:, rows[piece]]
        totals += np.bincount(columns[piece], np.abs(centred(change)).mean(axis=0), len(totals))
    moves = np.zeros(len(encoding.names))
    moves[np.append(encoding.number_positions, list(encoding.levels)).astype(np.intp)] = totals / len(own)
    return moves


def centred(raw: np.ndarray) -> np.ndarray:
    """Past two classes, what is added to every logit alike changes no probability."""
    return raw - raw.mean(axis=0) if len(raw) > 1 else raw


def mean_difference(values: np.ndarray, shares: np.ndarray) -> float:
    """Gini's: the mean distance between two draws from `values`, whose `shares` add up to 1."""
    order = np.argsort(values)
    below = np.cumsum(shares[order])[:-1].clip(0, 1)
    return float(2 * np.diff(values[order]) @ (below * (1 - below)))


def _differing_cells(own: Block, other: Block) -> tuple[np.ndarray, ...]:
    """Each one's row, its column among the numbers and then the codes, and `other`'s value there."""
    if isinstance(own.numbers, SparseRows) and isinstance(other.numbers, SparseRows):
        theirs = other.numbers.to_scipy()
        rows, columns = (own.numbers.to_scipy() != theirs).nonzero()
        values = theirs[rows, columns] if len(rows) else np.zeros(0)
    else:
        rows, columns = (own.dense != other.dense).nonzero()
        values = other.dense[rows, columns]
    coded, categories = (own.codes != other.codes).nonzero()
    columns = np.append(columns, own.numbers.shape[1] + categories)
    return np.append(rows, coded), columns, np.append(values, other.codes[coded, categories])


def with_cells(rows: Block, columns: np.ndarray, values: np.ndarray) -> Block:
    """`rows`, which are a copy, each with one cell changed. `columns` count the numbers, then the codes."""
    numbers, width = rows.numbers, rows.numbers.shape[1]
    coded, plain = np.flatnonzero(columns >= width), np.flatnonzero(columns < width)
    rows.codes[coded, columns[coded] - width] = values[coded]
    if not isinstance(numbers, SparseRows):
        numbers[plain, columns[plain]] = values[plain]
        return rows
    from scipy.sparse import csr_array

    matrix, places = numbers.to_scipy(), (plain, columns[plain])
    old, new = (csr_array((each, places), numbers.shape) for each in (np.ones(len(plain)), values[plain]))
    return replace(rows, numbers=SparseRows.from_scipy(matrix - matrix * old + new))
