"""The loops over rows. `grid.py` describes `positions` and `strips`, and holds the array form of `gather`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from downslope.models.jit.compiling import compiled

BATCH = 4096  # Rows whose strips stay in the cache.


def kernel(function: Callable[..., Any]) -> Any:
    return compiled(function, expand)


def locate(values: Any, knots: Any, out: Any) -> None:
    """`Axis.locate` for numbers. A batch's rows take each step of the bisection together, with no branch."""
    nodes, last = np.empty(BATCH, np.uint32), len(knots) - 1
    for first in range(0, len(values), BATCH):
        some, positions, left = values[first : first + BATCH], out[first : first + BATCH], last
        nodes[:] = 0
        while left > 1:
            half = np.uint32(left // 2)
            ahead = knots[half:]
            for row in range(len(some)):
                nodes[row] += half * np.uint32(ahead[nodes[row]] <= some[row])
            left -= left // 2
        after = knots[min(last, 1) :]
        for row in range(len(some)):
            node, value = nodes[row], some[row]
            along = min(max((value - knots[node]) / (after[node] - knots[node]), 0.0), 1.0) if last else 0.0
            positions[row] = node + along if value == value else last + 1


def expand(positions: Any, strip: Any, first: Any, nodes: Any, low: Any, high: Any) -> Any:
    """For a batch of rows from `first`: the strip's first node, and the shares of that node and the next."""
    outer, inner = positions[strip[0], first : first + BATCH], positions[strip[1], first : first + BATCH]
    stride, side, start = np.int32(strip[2]), np.int32(strip[3]), np.int32(strip[4])
    if not strip[0]:
        for row in range(len(inner)):
            node = np.int32(inner[row])
            along = np.float64(inner[row]) - node
            nodes[row], low[row], high[row] = start + node, 1.0 - along, along
        return len(inner)
    for row in range(len(inner)):
        line, node = np.int32(outer[row]), np.int32(inner[row])
        across, along = np.float64(outer[row]) - line, np.float64(inner[row]) - node
        share = across if side else 1.0 - across
        nodes[row] = start + (line + side * (across > 0)) * stride + node
        low[row], high[row] = share * (1.0 - along), share * along
    return len(inner)


def gather(positions: Any, strips: Any, values: Any, out: Any) -> None:
    """Add the design times `values` (outputs, nodes) to `out` (outputs, rows)."""
    nodes, low, high = np.empty(BATCH, np.uint32), np.empty(BATCH), np.empty(BATCH)
    for first in range(0, positions.shape[1], BATCH):
        for strip in strips:
            rows = expand(positions, strip, first, nodes, low, high)
            for output in range(len(out)):
                here, after, sums = values[output], values[output, 1:], out[output, first:]
                for row in range(rows):
                    sums[row] += low[row] * here[nodes[row]] + high[row] * after[nodes[row]]


def scatter(positions: Any, strips: Any, amounts: Any, out: Any) -> None:
    """Add `amounts` (outputs, rows) times the design to `out` (outputs, nodes)."""
    nodes, low, high = np.empty(BATCH, np.uint32), np.empty(BATCH), np.empty(BATCH)
    for first in range(0, positions.shape[1], BATCH):
        for strip in strips:
            rows = expand(positions, strip, first, nodes, low, high)
            for output in range(len(out)):
                here, after, some = out[output], out[output, 1:], amounts[output, first:]
                for row in range(rows):
                    node, amount = nodes[row], some[row]
                    here[node] += low[row] * amount
                    after[node] += high[row] * amount


def histogram(positions: Any, strips: Any, own: Any, amounts: Any, out: Any) -> None:
    """Add to `out` the products of the nodes of `strips` (down) and of `own` (across), times `amounts`."""
    nodes, low, high = np.empty(BATCH, np.uint32), np.empty(BATCH), np.empty(BATCH)
    own_nodes = np.empty((len(own), BATCH), np.uint32)
    own_low, own_high = np.empty((len(own), BATCH)), np.empty((len(own), BATCH))
    flat, width, one = out.reshape(-1), np.uint64(out.shape[1]), np.uint64(1)
    for first in range(0, positions.shape[1], BATCH):
        for at in range(len(own)):
            for row in range(expand(positions, own[at], first, own_nodes[at], own_low[at], own_high[at])):
                own_low[at, row] *= amounts[first + row]
                own_high[at, row] *= amounts[first + row]
        for strip in strips:
            rows = expand(positions, strip, first, nodes, low, high)
            for at in range(len(own)):
                across, lefts, rights = own_nodes[at], own_low[at], own_high[at]
                for row in range(rows):
                    cell = nodes[row] * width + across[row]
                    left, right, top, bottom = lefts[row], rights[row], low[row], high[row]
                    flat[cell] += top * left
                    flat[cell + one] += top * right
                    flat[cell + width] += bottom * left
                    flat[cell + width + one] += bottom * right
