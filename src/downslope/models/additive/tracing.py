"""Effects as a graph, for export: `Axis.locate` and `Effect.at`, for one row."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from downslope.models.additive.axes import Axis, Source
from downslope.models.additive.effect import Effect
from downslope.models.export.graph import Node, Number, dot, interp, lookup
from downslope.tables.calendar import CYCLES
from downslope.tables.encoding import Encoding


def trace_effects(
    effects: Sequence[Effect], encoding: Encoding, numbers: list[Number], places: list[Node]
) -> list[list[Node]]:
    """For each effect that is not flat, what it adds to each output."""
    row = _Row(encoding, numbers, places)
    return [(row.curve if len(each.axes) == 1 else row.pair)(each) for each in effects if each.values.any()]


@dataclass(frozen=True)
class _Row:
    encoding: Encoding
    numbers: list[Number]
    places: list[Node]
    _cycles: dict[Source, Number] = field(default_factory=dict)

    def curve(self, effect: Effect) -> list[Node]:
        return [self._along(effect.axes[0], values) for values in effect.values]

    def pair(self, effect: Effect) -> list[Node]:
        """Within a cell of the grid, the value is linear in the fraction of the way along each axis."""
        tables = [effect.values.reshape(-1, *(axis.nodes for axis in effect.axes))]
        wholes, fractions = list[Any](), list[Any]()
        for at, axis in enumerate(effect.axes, 1):
            position: Any = self._along(axis, np.arange(axis.nodes, dtype=float))
            wholes.append(position if axis.is_level else np.floor(position))
            if not axis.is_level:
                fractions.append(position - wholes[-1])
                tables += [np.diff(each, axis=at, append=each.take([-1], at)) for each in tables]
        cell = dot(wholes, [effect.axes[1].nodes, 1])
        outputs = []
        for own in zip(*tables, strict=True):
            terms: list[Any] = [lookup(each.ravel(), cell) for each in own]
            for fraction in fractions:
                terms = [low + fraction * rise for low, rise in zip(terms[::2], terms[1::2], strict=True)]
            outputs += terms
        return outputs

    def _along(self, axis: Axis, values: np.ndarray) -> Node:
        """`values`, which has one for each node, at the row's position."""
        if axis.is_level:
            slots = np.arange(*self.encoding.slot_starts[axis.column : axis.column + 2])
            return lookup(values[axis.locate(slots).astype(np.intp)], self.places[axis.column])
        number = self.numbers[axis.column]
        if axis.kind in CYCLES:
            days = (
                number.value + interp(number.value, *map(np.array, axis.clock))
                if axis.clock
                else number.value
            )
            number = self._cycles.setdefault(axis.source, number._replace(value=CYCLES[axis.kind].of(days)))
        return number.or_else(interp(number.value, axis.knots, values[:-1]), values[-1])
