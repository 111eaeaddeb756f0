"""Separation by one column: a level, a flag or a rare number whose rows lack some class, or have no events.

Such a column has an *anchor*, its least or greatest value, at which all rows of that class lie. Its
coefficient for the class then has no finite maximum-likelihood estimate (Albert and Anderson, 1984).
The test counts rows, so weights cannot mislead it.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from downslope.engines.engine import add_up
from downslope.models.linear.backends.sweep import Sweep
from downslope.models.linear.design.matrix import Design
from downslope.models.linear.setup import Setup
from downslope.models.losses import Loss
from downslope.tables.block import Block
from downslope.tables.devices import to_host

CERTAIN = 300.0  # At this logit or log, a row's loss, slope and curvature are far below round-off.
# Making rows certain that lie closer to the anchor would cost the other rows their digits. These are shares
# of the anchor, but between two shares of the column's range.
LEAST_GAP, LEAST_GAP_RANGE = 1e-7, (1e-11, 1e-5)
# A column is tried if this share of its weight could lie at one end. The descent finds any that is missed.
LEAST_AT_END = 0.49
SCREEN = 1e-5  # A class whose mean is this many spreads from a column's end is tested row by row.


@dataclass(frozen=True, eq=False)
class PureColumns:
    """`push` (outputs, columns) holds coefficients at which the rows off their `anchors` are certain.

    `dimensions` counts the pairs of a column and a class that it lacks. `cut_off` (outputs, width) is a
    further push on levels that must still be fitted, or 0: see `cut_off_levels.py`.
    """

    columns: np.ndarray
    anchors: np.ndarray
    push: np.ndarray
    dimensions: int
    cut_off: Any = 0.0

    def marks(self, width: int) -> np.ndarray:
        return np.bincount(self.columns, minlength=width) > 0

    def table(self, shape: tuple[int, int]) -> np.ndarray:
        """`push`, with `cut_off` for the design's other columns."""
        table = np.zeros(shape) + self.cut_off
        table[:, self.columns] = self.push
        return table


def find_pure_columns(setup: Setup) -> PureColumns | None:
    """Base levels are among them, so that another base can be chosen."""
    loss, stats, design = setup.problem.loss, setup.stats, setup.space.design
    columns, anchors = _candidates(setup)
    if not len(columns):
        return None
    parts = list(setup.engine.map(partial(_count_off_anchor, design, loss, stats.mean, columns, anchors)))
    is_absent = np.sum([counts for counts, _ in parts], axis=0) == 0
    least = np.clip(
        LEAST_GAP * np.abs(anchors), *np.outer(LEAST_GAP_RANGE, (stats.high - stats.low)[columns])
    )
    gaps = np.maximum(np.min([gaps for _, gaps in parts], axis=0), least)
    reach = CERTAIN / (loss.degree or 1)  # A zero's loss fades with its mean to this power.
    push = is_absent * np.where(anchors == stats.low[columns], -reach, reach) / gaps
    if loss.outputs > 1:
        push -= push.mean(axis=0)
    else:
        push = push[1:] - push[:1] * loss.has_classes
    # A flag may be pure at both ends. It is held at the first, and the descent then finds the other.
    found = np.flatnonzero(push.any(axis=0))
    found = found[np.unique(columns[found], return_index=True)[1]]
    if not len(found):
        return None
    return PureColumns(columns[found], anchors[found], push[:, found], int(is_absent[:, found].sum()))


def off_anchor(
    design: Design, mean: np.ndarray, columns: np.ndarray, anchors: np.ndarray, block: Block
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cells of `columns` that differ from their anchor: the row, the place in `columns`, and by how much.

    A column that is no dense number must have its anchor at 0.
    """
    numbers, places = len(design.centre), np.flatnonzero(columns < design.dense_width)
    dense = columns[places]
    values = to_host(block.dense[:, np.r_[0, :numbers, design.flagged][dense]]).astype(np.float64, copy=False)
    if len(design.flagged):
        values = np.where(dense > numbers, np.isnan(values), np.where(np.isnan(values), mean[dense], values))
    rows, at = np.nonzero(values != anchors[places])
    found = [(rows, places[at], values[rows, at] - anchors[places[at]])]
    if len(dense) < len(columns):
        sparse, is_sparse = block.sparse, columns >= design.dense_width
        place = np.full(sparse.width, -1, np.int32)
        place[columns[is_sparse] - design.dense_width] = np.flatnonzero(is_sparse)
        entries = np.flatnonzero((place >= 0).take(sparse.columns))
        entries = entries[sparse.values[entries] != 0]
        rows = np.searchsorted(sparse.starts, entries, "right") - 1
        found.append((rows, place[sparse.columns[entries]], sparse.values[entries]))
    rows, at, amounts = map(np.concatenate, zip(*found, strict=True))
    return rows, at, amounts


def _candidates(setup: Setup) -> tuple[np.ndarray, np.ndarray]:
    """The columns, each with an end, at which some class's mean lies. A sample can rule one out."""
    loss, stats, space = setup.problem.loss, setup.stats, setup.space
    ends = np.array([stats.low, stats.high])
    # By Cantelli's inequality. The scale of a two-valued column is its step, so that always passes.
    is_tried = np.abs(ends - stats.mean) <= stats.scale * (1 / LEAST_AT_END - 1) ** 0.5
    is_tried[:, 0] = False
    if not is_tried.any():
        return np.zeros(0, int), np.zeros(0)
    is_tried &= ((space.free & ~space.is_pinned) | space.is_movable_base) & ((ends == 0) | space.can_centre)
    (sums,) = add_up((setup.sample or setup.engine).map(partial(_class_sums, space.design, loss)))
    centre = space.design.widened(space.design.centre)
    apart = np.abs(sums - (ends - centre)[:, None] * sums[:, :1]).min(axis=1)
    room = SCREEN * stats.scale * sums[:, 0].min() + 1e-10 * stats.scale * setup.total_weight
    end, columns = np.nonzero(is_tried & ~(apart > room))
    return columns, ends[end, columns]


def _groups(loss: Loss, block: Block) -> np.ndarray:
    """Each row's class, or whether it has an event."""
    return block.target if loss.has_classes else (block.target > 0).astype(np.float64)


def _class_sums(design: Design, loss: Loss, block: Block) -> tuple[np.ndarray]:
    """The weighted sum of each column in each class, or in the rows with events.

    At zero, a row's slope is a constant, less 1 for its own class. So two sweeps differ by these sums.
    """
    sweep = Sweep(design, loss, np.zeros((loss.outputs, design.width)))
    none, own = (
        sweep(replace(block, target=target, offset=None))[1]
        for target in (0 * block.target - (loss.outputs > 1), _groups(loss, block))
    )
    return (np.vstack([none + own, none - own]) if loss.has_classes and loss.outputs == 1 else none - own,)


def _count_off_anchor(
    design: Design, loss: Loss, mean: np.ndarray, columns: np.ndarray, anchors: np.ndarray, block: Block
) -> tuple[np.ndarray, np.ndarray]:
    """How many rows of each group lie off each column's anchor; and the least distance of any."""
    rows, at, amounts = off_anchor(design, mean, columns, anchors, block)
    groups, gaps = max(2, loss.outputs), np.full(len(columns), np.inf)
    cells = to_host(_groups(loss, block))[rows].astype(np.intp) * len(columns) + at
    np.minimum.at(gaps, at, np.abs(amounts))
    return np.bincount(cells, minlength=groups * len(columns)).reshape(groups, -1), gaps
