"""A batch's way forward and back through the layers."""

from typing import Any

import numpy as np

from downslope.models.net import activations
from downslope.models.net.kernel.ramps import add_ramps, blame_ramps
from downslope.models.net.kernel.state import Member, Net, Table, grid
from downslope.models.net.plan import mask_place


def forward(net: Net, table: Table, member: Member, rows: Any, seed: Any) -> None:
    count, layers, inputs = len(rows), len(net.widths) - 1, table.numbers.shape[1]
    below = grid(member.values[0], 0, count, inputs)
    for i in range(count):
        for j in range(inputs):
            below[i, j] = table.numbers[rows[i], j]
    for layer in range(layers):
        width = net.widths[layer + 1]
        sums = grid(member.values[layer + 1], 0, count, width)
        np.dot(below, grid(member.params, net.starts[2 * layer + 1], below.shape[1], width), sums)
        bias = member.params[net.starts[2 * layer + 2] :]
        for i in range(count):
            for j in range(width):
                sums[i, j] += bias[j]
        if layer == 0:
            add_ramps(net, member, below, sums)
            embeddings = grid(member.params, 0, len(member.is_due), width)
            for i in range(count):
                for entry in range(table.starts[rows[i]], table.starts[rows[i] + 1]):
                    slot, amount = table.slots[entry], table.amounts[entry]
                    for j in range(width):
                        sums[i, j] += amount * embeddings[slot, j]
        if layer < layers - 1:
            gates = grid(member.gates[layer + 1], 0, count, width)
            _activate(net.activation_kind, member.values[layer + 1], member.gates[layer + 1], count * width)
            for i in range(count if seed >= 0 else 0):
                mask = net.masks[mask_place(seed, layer, i) :]
                for j in range(width):
                    sums[i, j] *= mask[j]
                    gates[i, j] *= mask[j]
        below = sums


def _activate(kind: int, values: Any, gates: Any, count: Any) -> None:
    if kind == 0:
        for at in range(count):
            values[at], gates[at] = activations.relu(values[at])
    elif kind == 1:
        for at in range(count):
            values[at], gates[at] = activations.silu(values[at])
    elif kind == 2:
        for at in range(count):
            values[at], gates[at] = activations.tanh(values[at])
    elif kind == 3:
        for at in range(count):
            values[at], gates[at] = activations.logistic(values[at])
    else:
        for at in range(count):
            values[at], gates[at] = activations.identity(values[at])


def backward(net: Net, table: Table, member: Member, rows: Any) -> None:
    """Each layer's blame replaces its gates. The slopes of the embeddings are added to, so start at zero."""
    count = len(rows)
    for layer in range(len(net.widths) - 2, -1, -1):
        inputs, width = net.widths[layer] if layer else table.numbers.shape[1], net.widths[layer + 1]
        blame = grid(member.gates[layer + 1], 0, count, width)
        below = grid(member.values[layer], 0, count, inputs)
        np.dot(below.T, blame, grid(member.slope, net.starts[2 * layer + 1], inputs, width))
        bias = member.slope[net.starts[2 * layer + 2] :]
        for j in range(width):
            bias[j] = 0
        for i in range(count):
            for j in range(width):
                bias[j] += blame[i, j]
        if layer:
            np.dot(blame, grid(member.params, net.starts[2 * layer + 1], inputs, width).T, below)
            gates, passed = member.gates[layer], member.values[layer]
            for at in range(count * inputs):
                gates[at] *= passed[at]
            continue
        blame_ramps(net, member, blame, bias, inputs)
        embeddings = grid(member.slope, 0, len(member.is_due), width)
        for i in range(count):
            for entry in range(table.starts[rows[i]], table.starts[rows[i] + 1]):
                slot, amount = table.slots[entry], table.amounts[entry]
                member.is_due[slot] = True
                for j in range(width):
                    embeddings[slot, j] += amount * blame[i, j]
