"""Separation by two large categories together, read off their graph (after Fienberg and Rinaldo, 2012).

Raise some workers and lower their firms alike, and only the rows that link them to other firms move. If all
those rows have no events, or the same class, the loss falls for ever. So each row gives an arrow between its
two levels for each way in which it must not move, and a row between two strongly connected components is
separated. Levels outside the largest such component of their connected group are *cut off*. They are
pushed far apart for the fit, and then moved back, so that each component has the same mean firm.
"""

from functools import partial
from typing import Any

import numpy as np

from downslope.engines.engine import add_up
from downslope.models.linear.design.terms import Category
from downslope.models.linear.preconditioners.absorbed import Absorption
from downslope.models.linear.separation.pure_columns import CERTAIN, PureColumns
from downslope.models.linear.setup import Setup
from downslope.tables.block import Block


def with_cut_off_levels(setup: Setup, pure: PureColumns | None) -> PureColumns | None:
    """A level that is cut off all by itself has only separated rows, so it joins the `pure` columns."""
    space, loss = setup.space, setup.problem.loss
    if not (absorption := Absorption.for_fit(space, setup.engine.cells)):
        return pure
    one, other = absorption.categories[:2]
    columns = np.append(one.columns, other.columns)
    is_pure = pure.marks(len(space.free))[columns] if pure else np.zeros(len(columns), bool)
    (arrows,) = add_up(setup.engine.map(partial(_arrows, one, other, is_pure, loss.has_classes)))
    is_alone, height, dimensions = _heights(arrows)
    if not dimensions:
        return pure
    push = np.zeros(space.table_shape)
    push[0, columns] = np.append(height[: one.size], -height[one.size :]) * CERTAIN / (loss.degree or 1)
    pure = pure or PureColumns(columns[:0], np.zeros(0), push[:, :0], 0)
    # The rows of a pure level gave no arrows, so its push must outweigh any other.
    factor, alone = np.where(np.isin(pure.columns, columns), 1 + np.abs(height).max(), 1), columns[is_alone]
    pushes, push[:, alone] = np.hstack([pure.push * factor, push[:, alone]]), 0.0
    anchors = np.append(pure.anchors, np.zeros(len(alone)))
    return PureColumns(np.append(pure.columns, alone), anchors, pushes, pure.dimensions + dimensions, push)


def _arrows(
    one: Category, other: Category, is_pure: np.ndarray, has_classes: bool, block: Block
) -> tuple[Any]:
    """A sparse matrix over the levels of both. The height at an arrow's head must be at least its tail's."""
    from scipy.sparse import csr_array

    first, second = one.codes(block), other.codes(block) + one.size
    counts, has_event = ~(is_pure[first] | is_pure[second]), block.target > 0
    cannot_rise, cannot_fall = counts & ~(has_event & has_classes), counts & has_event
    tails, heads = (
        np.append(first[cannot_rise], second[cannot_fall]),
        np.append(second[cannot_rise], first[cannot_fall]),
    )
    return (csr_array((np.ones(len(tails), bool), (tails, heads)), shape=(len(is_pure),) * 2),)


def _heights(arrows: Any) -> tuple[np.ndarray, np.ndarray, int]:
    """Which levels are cut off alone; heights that rise along each separated row; and the gaps' number."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    count, component = connected_components(arrows, connection="strong")
    tails, heads = np.repeat(component, np.diff(arrows.indptr)), component[arrows.indices]
    tails, heads, height = tails[tails != heads], heads[tails != heads], np.zeros(count)
    while (is_low := height[heads] <= height[tails]).any():
        np.maximum.at(height, heads[is_low], height[tails[is_low]] + 1)
    between = csr_array((np.ones(len(tails)), (tails, heads)), shape=(count, count))
    groups, group = connected_components(between, directed=False)
    sizes = np.bincount(component)
    order = np.lexsort((np.unique(component, return_index=True)[1], -sizes))
    largest = order[np.unique(group[order], return_index=True)[1]][group]
    is_alone = (sizes == 1) & (np.bincount(group)[group] > 1)
    return is_alone[component], (height - height[largest])[component], count - groups
