"""The first layer's product with the piecewise-linear encoding, by prefix sums.

A number lies in one bin: the inputs of all bins to its left are 1, and those to its right 0. So what it adds
to the layer's sums is an interpolation between two prefix sums of weight rows, however many bins there are.
"""

from typing import Any

import numpy as np

from downslope.models.net.kernel.row_ops import (
    add_between_rows,
    add_row,
    set_next_row,
    set_row,
    share_between_rows,
)
from downslope.models.net.kernel.state import Member, Net, clear


def forward_bins(net: Net, member: Member, numbers: Any, sums: Any) -> None:
    """Add the bins' part to the first layer's `sums` (rows, width).

    Row `k` of `cumulative` becomes what a number at a column's knot `k` adds. Centring the bins' inputs takes
    the same from every row, so that part goes into `member.shift`. A fitted net has all that tabulated.
    """
    width, bins, cumulative, params = sums.shape[1], net.bins, member.cumulative, member.params
    is_fitted = len(net.knot_sums) > 0
    clear(cumulative, 0, 0 if is_fitted else width)
    for column in range(len(net.bin_starts) - 1):
        first, count = net.bin_starts[column], net.bin_starts[column + 1] - net.bin_starts[column]
        if not count:
            continue
        means, gains = bins[2, first:], bins[3, first:]
        weights = net.starts[1] + (numbers.shape[1] + first) * width
        start = (first + column) * width if is_fitted else 0
        for k in range(0 if is_fitted else count):
            set_next_row(cumulative, k * width, params, weights + k * width, gains[k], width)
            add_row(member.shift, 0, params, weights + k * width, -means[k] * gains[k], width)
        bin_index, fractions = member.bin_index[column], member.fractions[column]
        _find_bins(numbers, column, bins[0, first : first + count], bins[1, first:], bin_index, fractions)
        for i in range(len(sums)):
            add_between_rows(sums, i * width, cumulative, start + bin_index[i] * width, fractions[i], width)


def _find_bins(
    numbers: Any, column: Any, left_knots: Any, inverse_widths: Any, bin_index: Any, fractions: Any
) -> None:
    """A binary search for all rows at once, so that no row waits for its last comparison."""
    count = len(left_knots)
    for i in range(len(numbers)):
        bin_index[i], fractions[i] = 0, numbers[i, column]
    while count > 1:
        half = count // 2
        for i in range(len(numbers)):
            bin_index[i] += half * (fractions[i] >= left_knots[np.uint32(bin_index[i] + half)])
        count -= half
    for i in range(len(numbers)):
        k = np.uint32(bin_index[i])
        fractions[i] = min(
            max((fractions[i] - left_knots[k]) * inverse_widths[k], np.float32(0)), np.float32(1)
        )


def backward_bins(net: Net, member: Member, delta: Any, numbers: Any) -> None:
    """Fill the slopes of the bins' weights, given the first layer's `delta` (rows, width).

    Each row's delta is split between the two knots of its bin. A bin's weights then get the sum over all the
    knots to its right, which `cumulative` builds from right to left.
    """
    width, bins, cumulative, slope = delta.shape[1], net.bins, member.cumulative, member.slope
    bias_slope = net.starts[2]  # Where the biases' slopes start, which are the sums of `delta`.
    for column in range(len(net.bin_starts) - 1):
        first, count = net.bin_starts[column], net.bin_starts[column + 1] - net.bin_starts[column]
        if not count:
            continue
        slopes = net.starts[1] + (numbers + first) * width
        means, gains = bins[2, first:], bins[3, first:]
        bin_index, fractions = member.bin_index[column], member.fractions[column]
        clear(cumulative, 0, (count + 1) * width)
        for i in range(len(delta)):
            share_between_rows(cumulative, bin_index[i] * width, delta, i * width, fractions[i], width)
        for k in range(count - 1, -1, -1):
            set_row(slope, slopes + k * width, cumulative, (k + 1) * width, gains[k], width)
            add_row(slope, slopes + k * width, slope, bias_slope, -means[k] * gains[k], width)
            add_row(cumulative, k * width, cumulative, (k + 1) * width, 1, width)
