"""The design matrix of interpolated tables, which is never stored.

A term is a table of values at the nodes of one axis, or of two. A row touches two neighbouring nodes of a
curve, and two such *strips* of a pair. So a product with the design is a lookup, and a Hessian a histogram.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from downslope.models.additive import kernels
from downslope.models.additive.axes import Axis
from downslope.tables.block import Block


@dataclass(frozen=True, eq=False)
class Grid:
    """`terms` lists each term's axes. The nodes of all terms form one vector, with a spare one at the end."""

    terms: Sequence[tuple[Axis, ...]]

    @cached_property
    def spans(self) -> list[slice]:
        return spans_of(math.prod(axis.nodes for axis in axes) for axes in self.terms)

    @property
    def nodes(self) -> int:
        return self.spans[-1].stop + 1

    @cached_property
    def axes(self) -> list[Axis]:
        return list(dict.fromkeys(axis for axes in self.terms for axis in axes))

    @cached_property
    def strips(self) -> np.ndarray:
        """For each strip: its outer and inner axis, the stride between its lines, which of the two lines
        it is, and its term's first node. Axis 0 is always at position 0, and stands in for a lacking one.
        """
        place = {axis: at + 1 for at, axis in enumerate(self.axes)}
        strips = []
        for axes, span in zip(self.terms, self.spans, strict=True):
            outer, inner = [0, 0, *map(place.get, axes)][-2:]
            sides = 2 if len(axes) == 2 and not axes[0].is_level else 1
            strips += [
                (outer, inner, axes[-1].nodes if axes else 0, side, span.start) for side in range(sides)
            ]
        return np.array(strips, np.int32)

    def positions(
        self, block: Block, dtype: type, is_compiled: bool = True, known: Mapping[Axis, np.ndarray] = {}
    ) -> np.ndarray:
        """(1 + axes, rows)."""
        positions: np.ndarray = np.zeros((1 + len(self.axes), len(block)), dtype)
        for row, axis in zip(positions[1:], self.axes, strict=True):
            if axis in known:
                row[:] = known[axis]
            elif axis.is_level or not is_compiled:
                row[:] = axis.locate(axis.values(block))
            else:
                kernels.kernel(kernels.locate)(np.array(axis.values(block), float), axis.knots, row)
        return positions

    def kept_positions(self, block: Block, name: str = "positions") -> np.ndarray:
        """The same for a fit, which keeps them. Float32 errs by 1e-5 of the way between two knots."""
        axes, positions = block.kept.get(name, (None, ()))
        if axes != self.axes:
            positions = self.positions(
                block, np.float32, known=dict(zip(axes or (), positions[1:], strict=True))
            )
            block.kept[name] = self.axes, positions
        return positions

    def gather(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The sum of all terms (outputs, rows), for `values` (outputs, nodes)."""
        raw = np.zeros((len(values), positions.shape[1]))
        kernels.kernel(kernels.gather)(positions, self.strips, values, raw)
        return raw

    def scatter(self, positions: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """Each node's share (outputs, nodes) of the rows' `amounts` (outputs, rows)."""
        sums = np.zeros((len(amounts), self.nodes))
        kernels.kernel(kernels.scatter)(positions, self.strips, np.ascontiguousarray(amounts), sums)
        return sums

    def histogram(self, positions: np.ndarray, amounts: np.ndarray, term: int, first: int = 0) -> np.ndarray:
        """The weighted products of the nodes of the terms from `first` to `term` with those of `term`."""
        span, starts, start = self.spans[term], self.strips[:, 4], self.spans[first].start
        strips, own = self.strips[(start <= starts) & (starts < span.stop)], self.strips[starts == span.start]
        strips[:, 4] -= start
        own[:, 4] = 0
        sums = np.zeros((span.stop - start + 1, span.stop - span.start + 1))
        kernels.kernel(kernels.histogram)(positions, strips, own, amounts, sums)
        return sums[:-1, :-1]

    def by_strip(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        """What each strip adds (outputs, strips, rows), by array code."""
        outer, inner, stride, side, start = self.strips.T
        whole = positions.astype(np.intp)
        fraction = positions - whole
        across, along, side = fraction[outer], fraction[inner], side[:, None]
        nodes = (whole[outer] + side * (across > 0)) * stride[:, None] + whole[inner] + start[:, None]
        low = values.take(nodes, axis=1)
        return (low + along * (values.take(nodes + 1, axis=1) - low)) * np.where(side, across, 1 - across)


def spans_of(sizes: Iterable[int]) -> list[slice]:
    return [slice(*each) for each in pairwise(accumulate(sizes, initial=0))]


def densified(block: Block) -> Block:
    return (
        block if isinstance(block.numbers, np.ndarray) else replace(block, numbers=block.numbers.to_dense())
    )
