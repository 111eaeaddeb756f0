"""The ramps' part of the first layer, without multiplying them out.

A number stands on one ramp, with all those below it at 1 and all above at 0. So what it adds to the sums is
a running total of weights, plus a share of one more row: two rows' work, however many ramps there are.
"""

from typing import Any

import numpy as np

from downslope.models.net.kernel.state import Member, Net, grid


def add_ramps(net: Net, member: Member, numbers: Any, sums: Any) -> None:
    """`totals[k]` becomes what a number at the foot of ramp `k` adds to the sums."""
    width, ramps, totals = sums.shape[1], net.ramps, member.totals
    weights = grid(member.params, net.starts[1] + numbers.shape[1] * width, ramps.shape[1], width)
    for column in range(len(net.ramp_starts) - 1):
        first, end = net.ramp_starts[column], net.ramp_starts[column + 1]
        if first == end:
            continue
        running = member.scratch[:width]
        for j in range(width):
            running[j] = 0
        for k in range(first, end):
            drop = ramps[2, k] * ramps[3, k]
            for j in range(width):
                running[j] -= drop * weights[k, j]
        for k in range(first, end):
            gain = ramps[3, k]
            for j in range(width):
                totals[k, j] = running[j]
                running[j] += gain * weights[k, j]
        feet = ramps[0, first + 1 : end]
        for i in range(len(sums)):
            number, k = numbers[i, column], first
            for at in range(len(feet)):
                k += number >= feet[at]
            share = min(max((number - ramps[0, k]) * ramps[1, k], np.float32(0)), np.float32(1))
            member.stands[column, i], member.shares[column, i] = k, share
        for i in range(len(sums)):
            k = member.stands[column, i]
            share = member.shares[column, i] * ramps[3, k]
            for j in range(width):
                sums[i, j] += totals[k, j] + share * weights[k, j]


def blame_ramps(net: Net, member: Member, blame: Any, all_blame: Any, inputs: Any) -> None:
    """`totals[k]` becomes the blame of the rows that stand on ramp `k`; every lower ramp gets it in full."""
    width, ramps, totals = blame.shape[1], net.ramps, member.totals
    slopes = grid(member.slope, net.starts[1] + inputs * width, ramps.shape[1], width)
    running = member.scratch[:width]
    for column in range(len(net.ramp_starts) - 1):
        first, end = net.ramp_starts[column], net.ramp_starts[column + 1]
        for k in range(first, end):
            for j in range(width):
                totals[k, j] = slopes[k, j] = 0
        for i in range(len(blame) if first < end else 0):
            k, share = member.stands[column, i], member.shares[column, i]
            for j in range(width):
                totals[k, j] += blame[i, j]
                slopes[k, j] += share * blame[i, j]
        for k in range(first, end):
            mean, gain = ramps[2, k], ramps[3, k]
            for j in range(width):
                running[j] = (all_blame[j] if k == first else running[j]) - totals[k, j]
                slopes[k, j] = gain * (slopes[k, j] + running[j] - mean * all_blame[j])
