"""A net's forward pass as a graph, for export: `Scaler.scale`, `with_bins` and `forward`, for one row."""

from itertools import pairwise
from typing import Any

import numpy as np

from downslope.errors import InputError
from downslope.models.export.graph import Node, Number, as_node, dot, lookup, where
from downslope.models.net.activations import ACTIVATIONS
from downslope.models.net.predict import Predictor
from downslope.models.net.scaling.dates import Dates
from downslope.models.net.scaling.inputs import LARGEST_INPUT, Scaler
from downslope.tables.calendar import CYCLES


def trace_calendar(numbers: list[Number], dates: Dates) -> tuple[list[Number], Node]:
    """`with_calendar`: the numbers, and what the trends add."""
    numbers, trends = list(numbers), []
    for date in dates:
        number: Any = numbers[date.column]
        numbers += [Number(CYCLES[name].of(number.value), number.missing) for name in date.cycles]
        numbers[date.column] = Number(held := _clipped(number.value, date.first, date.last), number.missing)
        beyond = number.value - held
        trends.append(number.or_else(beyond * where(beyond > 0, date.after, date.before), 0.0))
    return numbers, dot(trends)


def trace_members(predictor: Predictor, numbers: list[Number], places: list[Node]) -> Any:
    """The sum of the members' outputs."""
    scaler, weights = predictor.scaler, predictor.weights
    if len(scaler.sparse_slots):
        raise InputError("A net that was fitted to a wide sparse matrix cannot be exported.")
    inputs, activate = _inputs(scaler, numbers), ACTIVATIONS[predictor.architecture.activation]
    slots = [scaler.level_slots[start:end] for start, end in pairwise(predictor.encoding.slot_starts)]
    outputs = []
    for member, embeddings in enumerate(weights.embeddings.astype(np.float32)):
        values = [_single(lookup(embeddings[own], place)) for own, place in zip(slots, places, strict=True)]
        blocks = filter(
            len, np.split(weights.matrices[0][member], [max(1, len(scaler.columns)), scaler.numbers])
        )
        values += [Node("matmul", (each,), rows) for each, rows in zip(inputs, blocks, strict=True)]
        sums: Any = sum(values, as_node(weights.biases[0][member]))
        for matrix, bias in zip(weights.matrices[1:], weights.biases[1:], strict=True):
            sums = Node("matmul", (activate(sums)[0],), matrix[member]) + bias[member]
        outputs.append(sums)
    return Node("double", (sum(outputs[1:], outputs[0]),))


def _inputs(scaler: Scaler, numbers: list[Number]) -> list[Node]:
    """The scaled numbers, and then their flags and their bins, if there are any."""
    kept = [numbers[at] for at in scaler.columns]
    cells = [each.filled(centre) for each, centre in zip(kept, scaler.centres, strict=True)]
    if not cells:
        return [_single(Node("stack"))]
    centred = Node("stack", tuple(cells)) - scaler.centres
    scaled = _clipped(centred * scaler.scales, -LARGEST_INPUT, LARGEST_INPUT)
    scaled = _single(scaled if scaler.is_plain[0] else np.arcsinh(scaled))
    flags = tuple(kept[at].or_else(0.0, 1.0) for at in scaler.flagged)
    plain = [scaled, _single(Node("stack", flags))] if flags else [scaled]
    if not len(scaler.bin_sources):
        return plain
    knots, inverse_widths, means, gains = scaler.bins
    heights = _clipped((Node("take", (scaled,), scaler.bin_sources) - knots) * inverse_widths, 0, 1)
    return [*plain, (heights - means) * gains]


def _single(values: Node) -> Node:
    return Node("single", (values,))


def _clipped(values: Any, low: float, high: float) -> Any:
    return np.minimum(np.maximum(values, low), high)
