"""The ramps' part of the first layer, without multiplying them out.

A number stands on one ramp, with all those below it at 1 and all above at 0. So what it adds to the sums lies
between two running totals of weights: two rows' work, however many ramps there are.
"""

from typing import Any

import numpy as np

from downslope.models.net.kernel.rows import (
    add_between_rows,
    add_row,
    set_next_row,
    set_row,
    share_between_rows,
)
from downslope.models.net.kernel.state import Member, Net, clear


def add_ramps(net: Net, member: Member, numbers: Any, sums: Any) -> None:
    """The ramps' means take the same from every row, so they go into `member.shift`.

    Row `k` of `totals` becomes what a number at the foot of a column's ramp `k` adds to the sums.
    """
    width, ramps, totals, params = sums.shape[1], net.ramps, member.totals, member.params
    clear(totals, 0, width)
    for column in range(len(net.ramp_starts) - 1):
        first, count = net.ramp_starts[column], net.ramp_starts[column + 1] - net.ramp_starts[column]
        if not count:
            continue
        means, gains = ramps[2, first:], ramps[3, first:]
        weights = net.starts[1] + (numbers.shape[1] + first) * width
        for k in range(count):
            set_next_row(totals, k * width, params, weights + k * width, gains[k], width)
            add_row(member.shift, 0, params, weights + k * width, -means[k] * gains[k], width)
        stands, shares = member.stands[column], member.shares[column]
        _find_stands(numbers, column, ramps[0, first : first + count], ramps[1, first:], stands, shares)
        for i in range(len(sums)):
            add_between_rows(sums, i * width, totals, stands[i] * width, shares[i], width)


def _find_stands(numbers: Any, column: Any, feet: Any, steepness: Any, stands: Any, shares: Any) -> None:
    """A binary search for all rows at once, so that no row waits for its last comparison."""
    count = len(feet)
    for i in range(len(numbers)):
        stands[i], shares[i] = 0, numbers[i, column]
    while count > 1:
        half = count // 2
        for i in range(len(numbers)):
            stands[i] += half * (shares[i] >= feet[np.uint32(stands[i] + half)])
        count -= half
    for i in range(len(numbers)):
        k = np.uint32(stands[i])
        shares[i] = min(max((shares[i] - feet[k]) * steepness[k], np.float32(0)), np.float32(1))


def blame_ramps(net: Net, member: Member, blame: Any, numbers: Any) -> None:
    """Row `k` of `totals` becomes the blame at the foot of a column's ramp `k`, and then there or above."""
    width, ramps, totals, slope = blame.shape[1], net.ramps, member.totals, member.slope
    all_blame = net.starts[2]  # The slope of the biases.
    for column in range(len(net.ramp_starts) - 1):
        first, count = net.ramp_starts[column], net.ramp_starts[column + 1] - net.ramp_starts[column]
        if not count:
            continue
        slopes = net.starts[1] + (numbers + first) * width
        means, gains = ramps[2, first:], ramps[3, first:]
        stands, shares = member.stands[column], member.shares[column]
        clear(totals, 0, (count + 1) * width)
        for i in range(len(blame)):
            share_between_rows(totals, stands[i] * width, blame, i * width, shares[i], width)
        for k in range(count - 1, -1, -1):
            set_row(slope, slopes + k * width, totals, (k + 1) * width, gains[k], width)
            add_row(slope, slopes + k * width, slope, all_blame, -means[k] * gains[k], width)
            add_row(totals, k * width, totals, (k + 1) * width, 1, width)
