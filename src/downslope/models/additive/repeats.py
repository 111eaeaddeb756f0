"""How much weight one independent row has, which decides how much the rows can tell.

A whole weight is taken as so many equal rows. Equal rows are independent if chance explains them, as in a
table of counts. Otherwise they are copies, which bring no new noise, and all rows count as Kish's effective
number (Survey Sampling, 1965). So weights of 1 to 7, or a resampled table, do not pass noise off as signal.
"""

import math
from collections.abc import Mapping

import numpy as np

from downslope.engines.engine import Engine
from downslope.models.additive.axes import Source
from downslope.models.additive.knots import Sketch
from downslope.tables.block import Block

MOST_ROWS = 300_000  # That are compared with each other. Past it, none is taken for a copy.
MOST_REPEATS = 10  # Rows that stand more often, on average, are no copies; nor are such weights repeats.
MOST_PARTS = 1000  # The lightest row of a table of counts may count this many.
FEW_COPIES = 0.15  # A share of the rows that does no harm.
AGREEMENT = 10.0  # The odds that two targets agree may be this much higher where all columns do.
FEWEST_ROWS = 10  # If fewer stand very often, such as one of zeros, that says nothing of the others.
FEW_VALUES = 20  # A number with no more is like a category.


def row_weight(engine: Engine, weights: Sketch, columns: Mapping[Source, Sketch]) -> float | None:
    """None if the weights only say how much each row matters."""
    unit, is_even = _common_unit(weights.values), len(weights.values) == 1
    if unit is None or engine.rows > MOST_ROWS:
        return unit if is_even else None
    keys, targets, repeats = map(np.concatenate, zip(*engine.map(_keys), strict=True))
    repeats = np.round(repeats / unit)
    equal = _totals(keys + _mixed(targets), repeats)
    if len(equal) >= (1 - FEW_COPIES) * repeats.sum():
        return unit
    cells = _totals(keys, repeats)
    agreeing, differing = _pairs(equal), _pairs(cells) - _pairs(equal)
    chance = _pairs(_totals(targets, repeats)) / _pairs(repeats.sum())
    if agreeing * (1 - chance) <= AGREEMENT * chance * differing:
        return unit if is_even or len(equal) == len(keys) else None
    if repeats.mean() > MOST_REPEATS:
        return None
    is_lookup = not differing and 2 * len(equal) >= _combinations(columns)  # The columns fix the target.
    if is_lookup or len(equal) < FEWEST_ROWS or equal.mean() > MOST_REPEATS:
        return unit
    usual = equal[equal <= 3 * np.sort(equal)[-FEWEST_ROWS]]
    return unit * float(usual @ usual / usual.sum())


def _common_unit(weights: np.ndarray) -> float | None:
    """The largest weight of which all these rising ones are whole multiples."""
    parts = np.arange(1, MOST_PARTS + 1)
    for some in (weights[:8], weights):  # The first few rule out nearly all.
        multiples = np.outer(parts, some / weights[0])
        parts = parts[(np.abs(multiples - multiples.round()) <= 1e-12 * multiples).all(axis=1)]
    return float(weights[0] / parts[0]) if len(parts) else None


def _combinations(columns: Mapping[Source, Sketch]) -> float:
    sizes = [(kind, float(len(each.values))) for (kind, _), each in columns.items()]
    return math.prod(size if kind == "level" or size <= FEW_VALUES else math.inf for kind, size in sizes)


def _keys(block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row, a hash of its columns and offset, the bits of its target, and its weight."""
    keys = np.zeros(len(block), np.uint64)
    for column in (*block.dense.T, *block.codes.T, *([] if block.offset is None else [block.offset])):
        keys = _mixed(keys + _bits(column))
    return keys, _bits(block.target), block.weights


def _bits(values: np.ndarray) -> np.ndarray:
    return np.add(values, 0.0, dtype=float).view(np.uint64)  # The sum turns -0 into 0.


def _mixed(bits: np.ndarray) -> np.ndarray:
    bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ bits >> np.uint64(29)


def _totals(keys: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    return np.bincount(np.unique(keys, return_inverse=True)[1], repeats)


def _pairs(counts: np.ndarray) -> float:
    return float(np.sum(counts * (counts - 1)))
