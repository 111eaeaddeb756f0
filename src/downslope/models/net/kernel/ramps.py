"""The ramps' part of the first layer, without multiplying them out.

A number stands on one ramp, with all those below it at 1 and all above at 0. So what it adds to the sums is
a running total of weights, plus a share of one more row: two rows' work, however many ramps there are.
"""

from typing import Any

import numpy as np

from downslope.models.net.kernel.rows import add_row, set_row
from downslope.models.net.kernel.state import Member, Net, clear


def add_ramps(net: Net, member: Member, numbers: Any, sums: Any) -> None:
    """Row `k` of `totals` becomes what a number at the foot of a column's ramp `k` adds to the sums."""
    width, ramps, totals, params = sums.shape[1], net.ramps, member.totals, member.params
    for column in range(len(net.ramp_starts) - 1):
        first, count = net.ramp_starts[column], net.ramp_starts[column + 1] - net.ramp_starts[column]
        if not count:
            continue
        feet, steepness, means, gains = ramps[0, first:], ramps[1, first:], ramps[2, first:], ramps[3, first:]
        weights = net.starts[1] + (numbers.shape[1] + first) * width
        clear(totals, 0, width)
        for k in range(count):
            add_row(totals, 0, params, weights + k * width, -means[k] * gains[k], width)
        for k in range(count - 1):
            set_row(totals, (k + 1) * width, totals, k * width, 1, width)
            add_row(totals, (k + 1) * width, params, weights + k * width, gains[k], width)
        stands, shares = member.stands[column], member.shares[column]
        _find_stands(numbers, column, feet, count, stands)
        for i in range(len(sums)):
            k = stands[i]
            shares[i] = min(max((numbers[i, column] - feet[k]) * steepness[k], np.float32(0)), np.float32(1))
            add_row(sums, i * width, totals, k * width, 1, width)
            add_row(sums, i * width, params, weights + k * width, shares[i] * gains[k], width)


def _find_stands(numbers: Any, column: Any, feet: Any, count: Any, stands: Any) -> None:
    """A binary search for all rows at once, so that no row waits for its last comparison."""
    for i in range(len(numbers)):
        stands[i] = 0
    while count > 1:
        half = count // 2
        for i in range(len(numbers)):
            stands[i] += half * (numbers[i, column] >= feet[np.uint32(stands[i] + half)])
        count -= half


def blame_ramps(net: Net, member: Member, blame: Any, numbers: Any) -> None:
    """Row `k` of `totals` becomes the blame of the rows on a column's ramp `k` or above."""
    width, ramps, totals, slope = blame.shape[1], net.ramps, member.totals, member.slope
    for column in range(len(net.ramp_starts) - 1):
        first, count = net.ramp_starts[column], net.ramp_starts[column + 1] - net.ramp_starts[column]
        if not count:
            continue
        slopes = net.starts[1] + (numbers + first) * width
        means, gains = ramps[2, first:], ramps[3, first:]
        clear(totals, 0, count * width)
        clear(slope, slopes, count * width)
        for i in range(len(blame)):
            k, share = member.stands[column, i], member.shares[column, i]
            add_row(totals, k * width, blame, i * width, 1, width)
            add_row(slope, slopes + k * width, blame, i * width, share * gains[k], width)
        for k in range(count - 2, -1, -1):
            add_row(slope, slopes + k * width, totals, (k + 1) * width, gains[k], width)
            add_row(totals, k * width, totals, (k + 1) * width, 1, width)
        for k in range(count):
            add_row(slope, slopes + k * width, totals, 0, -means[k] * gains[k], width)
