"""The forward and backward passes of one member over one batch."""

from typing import Any

from downslope.models.net import activations
from downslope.models.net.backends.plan import mask_start
from downslope.models.net.kernel.matmul import matmul_left_transposed, matmul_plain, matmul_right_transposed
from downslope.models.net.kernel.piecewise_linear import backward_bins, forward_bins
from downslope.models.net.kernel.row_ops import add_row, set_row
from downslope.models.net.kernel.state import Member, Net, Table, as_matrix, clear


def forward(net: Net, table: Table, member: Member, rows: Any, seed: Any) -> None:
    """Fill `member.values` and `member.derivatives`. `seed` is dropout's, or -1 for no dropout."""
    count, layers, inputs = len(rows), len(net.widths) - 1, table.numbers.shape[1]
    below = as_matrix(member.inputs, 0, count, inputs)
    for i in range(count):
        set_row(below, i * inputs, table.numbers, rows[i] * inputs, 1, inputs)
    for layer in range(layers):
        width = net.widths[layer + 1]
        sums = as_matrix(member.values[layer + 1], 0, count, width)
        matmul_plain(below, as_matrix(member.params, net.starts[2 * layer + 1], below.shape[1], width), sums)
        set_row(member.shift, 0, member.params, net.starts[2 * layer + 2], 1, width)
        if layer == 0:
            forward_bins(net, member, below, sums)
            _add_embeddings(table, member.params, rows, sums)
        for i in range(count):
            add_row(sums, i * width, member.shift, 0, 1, width)
        if layer < layers - 1:
            _activate(
                net.activation_kind, member.values[layer + 1], member.derivatives[layer + 1], count * width
            )
            if seed >= 0:
                _drop_out(
                    net.masks, seed, layer, sums, as_matrix(member.derivatives[layer + 1], 0, count, width)
                )
        below = sums


def _add_embeddings(table: Table, params: Any, rows: Any, sums: Any) -> None:
    width = sums.shape[1]
    for i in range(len(rows) if len(table.slots) else 0):
        for entry in range(table.starts[rows[i]], table.starts[rows[i] + 1]):
            add_row(sums, i * width, params, table.slots[entry] * width, table.amounts[entry], width)


def _drop_out(masks: Any, seed: Any, layer: Any, values: Any, derivatives: Any) -> None:
    for i in range(len(values)):
        mask = masks[mask_start(seed, layer, i) :]
        for j in range(values.shape[1]):
            values[i, j] *= mask[j]
            derivatives[i, j] *= mask[j]


def _activate(kind: int, values: Any, derivatives: Any, count: Any) -> None:
    if kind == 0:
        for at in range(count):
            values[at], derivatives[at] = activations.relu(values[at])
    elif kind == 1:
        for at in range(count):
            values[at], derivatives[at] = activations.silu(values[at])
    elif kind == 2:
        for at in range(count):
            values[at], derivatives[at] = activations.tanh(values[at])
    elif kind == 3:
        for at in range(count):
            values[at], derivatives[at] = activations.logistic(values[at])
    else:
        for at in range(count):
            values[at], derivatives[at] = activations.identity(values[at])


def backward(net: Net, table: Table, member: Member, rows: Any) -> None:
    """Backpropagate the output deltas into `member.slope`. Each layer's deltas overwrite its derivatives.

    The embeddings' slopes are added to, so they must start at zero.
    """
    count = len(rows)
    for layer in range(len(net.widths) - 2, -1, -1):
        inputs, width = net.widths[layer] if layer else table.numbers.shape[1], net.widths[layer + 1]
        delta = as_matrix(member.derivatives[layer + 1], 0, count, width)
        below = as_matrix(member.values[layer] if layer else member.inputs, 0, count, inputs)
        matmul_left_transposed(
            below, delta, as_matrix(member.slope, net.starts[2 * layer + 1], inputs, width)
        )
        bias = net.starts[2 * layer + 2]
        clear(member.slope, bias, width)
        for i in range(count):
            add_row(member.slope, bias, delta, i * width, 1, width)
        if layer:
            matmul_right_transposed(
                delta,
                as_matrix(member.params, net.starts[2 * layer + 1], inputs, width),
                below,
                member.transposed,
            )
            derivatives, passed = member.derivatives[layer], member.values[layer]
            for at in range(count * inputs):
                derivatives[at] *= passed[at]
        else:
            backward_bins(net, member, delta, inputs)
            _backward_embeddings(table, member, rows, delta)


def _backward_embeddings(table: Table, member: Member, rows: Any, delta: Any) -> None:
    width = delta.shape[1]
    for i in range(len(rows) if len(table.slots) else 0):
        for entry in range(table.starts[rows[i]], table.starts[rows[i] + 1]):
            member.is_touched[table.slots[entry]] = True
            add_row(member.slope, table.slots[entry] * width, delta, i * width, table.amounts[entry], width)
