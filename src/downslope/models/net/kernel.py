"""One member's pass over many batches, as loops for Numba around BLAS products. It mirrors `passes`.

Activations, losses and rules are chosen by number as it runs, so that one compilation serves every net.

Ramps are not multiplied out. A number stands on one ramp, with all those below it at 1 and all above at 0,
so its part of the first layer's sums is a running total of weights, plus a share of one more row.
"""

from typing import Any, NamedTuple

import numpy as np

from downslope.descent import rules
from downslope.models import losses
from downslope.models.compiling import compiled
from downslope.models.net import activations

ROW_LOSSES = (losses.squared, losses.huber, losses.poisson, losses.gamma, losses.tweedie, losses.logistic)
PREDICT, FIND_SLOPE, LEARN = range(3)
# Dropout's masks are windows on one pool of random numbers, at this many possible places.
MASK_PLACES = 1 << 13
# Added to every slope. Without it, the memories of a dead unit decay into subnormal numbers, which are slow.
TRACE = np.float32(1e-16)


class Net(NamedTuple):
    """`widths` and `starts` are those of the `Architecture`; the kinds count in `ACTIVATIONS`, `ROW_LOSSES`
    and `RULES`. The first `widths[0] - ramps.shape[1]` inputs are the numbers."""

    widths: np.ndarray
    starts: np.ndarray
    ramp_starts: np.ndarray
    ramps: np.ndarray
    masks: np.ndarray
    activation_kind: int
    loss_kind: int
    rule_kind: int
    square_memory: float


class Table(NamedTuple):
    """`Rows`, with all the slots of row `i` at `starts[i]` up to `starts[i + 1]` of `slots` and `amounts`."""

    numbers: np.ndarray
    starts: np.ndarray
    slots: np.ndarray
    amounts: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    offset: np.ndarray


class Member(NamedTuple):
    """A member's flat vectors, and its room to work in: `values` and `gates` have a row for each layer."""

    params: np.ndarray
    slope: np.ndarray
    mean: np.ndarray
    square: np.ndarray
    average: np.ndarray
    values: np.ndarray
    gates: np.ndarray
    totals: np.ndarray
    stands: np.ndarray
    shares: np.ndarray
    is_due: np.ndarray
    scratch: np.ndarray


def mask_place(seed: Any, layer: Any, row: Any) -> Any:
    """Where in the pool a row's dropout mask starts: a multiplicative hash."""
    mixed = ((seed + 7919 * layer + row) * 2654435761) & 0x7FFFFFFF
    return (((mixed ^ (mixed >> 15)) * 1597334677) >> 16) & (MASK_PLACES - 1)


def sweep(
    net: Net,
    table: Table,
    member: Member,
    order: Any,
    size: int,
    plan: Any,
    shape: float,
    task: int,
    raw: Any,
) -> tuple[float, float]:
    """Go through the rows in `order`, `size` at a time. Returns the weighted sums of their losses and of
    their squared slopes. To `LEARN`, each batch has a row of `plan` (see `Plan`); otherwise `raw` is filled."""
    loss = squares = 0.0
    layers = len(net.widths) - 1
    for step in range((len(order) + size - 1) // size):
        rows = order[step * size : (step + 1) * size]
        seed = np.int64(plan[step, 4]) if task == LEARN and len(net.masks) else -1
        _forward(net, table, member, rows, seed)
        if task != LEARN:
            first = step * size * net.widths[layers]
            for at in range(len(rows) * net.widths[layers]):
                raw[first + at] = member.values[layers, at]
        more_loss, more_squares = _blame(net, table, member, rows, shape)
        loss, squares = loss + more_loss, squares + more_squares
        if task != PREDICT:
            _backward(net, table, member, rows)
        if task == LEARN:
            _learn(net, table, member, rows, plan[step])
    return loss, squares


def _grid(flat: Any, start: Any, rows: Any, columns: Any) -> Any:
    return flat[start : start + rows * columns].reshape((rows, columns))


def _forward(net: Net, table: Table, member: Member, rows: Any, seed: Any) -> None:
    count, layers, inputs = len(rows), len(net.widths) - 1, table.numbers.shape[1]
    below = _grid(member.values[0], 0, count, inputs)
    for i in range(count):
        for j in range(inputs):
            below[i, j] = table.numbers[rows[i], j]
    for layer in range(layers):
        width = net.widths[layer + 1]
        sums = _grid(member.values[layer + 1], 0, count, width)
        np.dot(below, _grid(member.params, net.starts[2 * layer + 1], below.shape[1], width), sums)
        bias = member.params[net.starts[2 * layer + 2] :]
        for i in range(count):
            for j in range(width):
                sums[i, j] += bias[j]
        if layer == 0:
            _add_ramps(net, member, below, sums)
            embeddings = _grid(member.params, 0, len(member.is_due), width)
            for i in range(count):
                for entry in range(table.starts[rows[i]], table.starts[rows[i] + 1]):
                    slot, amount = table.slots[entry], table.amounts[entry]
                    for j in range(width):
                        sums[i, j] += amount * embeddings[slot, j]
        if layer < layers - 1:
            gates = _grid(member.gates[layer + 1], 0, count, width)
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


def _add_ramps(net: Net, member: Member, numbers: Any, sums: Any) -> None:
    """`totals[k]` becomes what a number at the foot of ramp `k` adds to the sums."""
    width, ramps, totals = sums.shape[1], net.ramps, member.totals
    weights = _grid(member.params, net.starts[1] + numbers.shape[1] * width, ramps.shape[1], width)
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


def _blame(net: Net, table: Table, member: Member, rows: Any, shape: float) -> tuple[float, float]:
    """Leave the slope of the batch's mean loss by each raw prediction in the last row of `gates`."""
    layers = len(net.widths) - 1
    outputs = net.widths[layers]
    raw, blame = member.values[layers], member.gates[layers]
    loss_sum = squares = 0.0
    for i in range(len(rows)):
        target, weight = table.target[rows[i]], table.weight[rows[i]]
        part = weight / len(rows)
        if outputs > 1:
            slopes = blame[i * outputs : (i + 1) * outputs]
            loss_sum += weight * losses.softmax(raw[i * outputs : (i + 1) * outputs], target, slopes)
            for k in range(outputs):
                slopes[k] = part * slopes[k] if abs(slopes[k]) > TRACE else 0.0
        else:
            loss, slope = _row_loss(net.loss_kind, raw[i] + table.offset[rows[i]], target, shape)
            loss_sum, squares = loss_sum + weight * loss, squares + weight * slope * slope
            blame[i] = 0.0 if abs(slope) < TRACE else part * slope * (2.0 if net.loss_kind == 0 else 1.0)
    return loss_sum, squares


def _row_loss(kind: int, raw: Any, target: Any, shape: Any) -> tuple[Any, Any]:
    if kind == 0:
        return losses.squared(raw, target, shape)
    if kind == 1:
        return losses.huber(raw, target, shape)
    if kind == 2:
        return losses.poisson(raw, target, shape)
    if kind == 3:
        return losses.gamma(raw, target, shape)
    if kind == 4:
        return losses.tweedie(raw, target, shape)
    return losses.logistic(raw, target, shape)


def _backward(net: Net, table: Table, member: Member, rows: Any) -> None:
    """Each layer's blame replaces its gates. The slopes of the embeddings are added to, so start at zero."""
    count = len(rows)
    for layer in range(len(net.widths) - 2, -1, -1):
        inputs, width = net.widths[layer] if layer else table.numbers.shape[1], net.widths[layer + 1]
        blame = _grid(member.gates[layer + 1], 0, count, width)
        below = _grid(member.values[layer], 0, count, inputs)
        np.dot(below.T, blame, _grid(member.slope, net.starts[2 * layer + 1], inputs, width))
        bias = member.slope[net.starts[2 * layer + 2] :]
        for j in range(width):
            bias[j] = 0
        for i in range(count):
            for j in range(width):
                bias[j] += blame[i, j]
        if layer:
            np.dot(blame, _grid(member.params, net.starts[2 * layer + 1], inputs, width).T, below)
            gates, passed = member.gates[layer], member.values[layer]
            for at in range(count * inputs):
                gates[at] *= passed[at]
            continue
        _blame_ramps(net, member, blame, bias, inputs)
        embeddings = _grid(member.slope, 0, len(member.is_due), width)
        for i in range(count):
            for entry in range(table.starts[rows[i]], table.starts[rows[i] + 1]):
                slot, amount = table.slots[entry], table.amounts[entry]
                member.is_due[slot] = True
                for j in range(width):
                    embeddings[slot, j] += amount * blame[i, j]


def _blame_ramps(net: Net, member: Member, blame: Any, all_blame: Any, inputs: Any) -> None:
    """`totals[k]` becomes the blame of the rows that stand on ramp `k`; every lower ramp gets it in full."""
    width, ramps, totals = blame.shape[1], net.ramps, member.totals
    slopes = _grid(member.slope, net.starts[1] + inputs * width, ramps.shape[1], width)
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


def _learn(net: Net, table: Table, member: Member, rows: Any, plan: Any) -> None:
    """Of the embeddings, only those that the batch used take a step."""
    width = net.widths[1]
    _step(net, member, net.starts[1], len(member.params), plan)
    for row in rows:
        for entry in range(table.starts[row], table.starts[row + 1]):
            slot = table.slots[entry]
            if member.is_due[slot]:
                member.is_due[slot] = False
                _step(net, member, slot * width, (slot + 1) * width, plan)
                slope = member.slope[slot * width :]
                for j in range(width):
                    slope[j] = 0
    pull = np.float32(plan[3])
    for at in range(len(member.params) if pull else 0):
        member.average[at] += pull * (member.params[at] - member.average[at])


def _step(net: Net, member: Member, start: Any, end: Any, plan: Any) -> None:
    params, slope = member.params[start:end], member.slope[start:end]
    mean, square = member.mean[start:end], member.square[start:end]
    rate, floor, kept = np.float32(plan[0]), np.float32(plan[1]), np.float32(plan[2])
    memory, square_memory = np.float32(rules.MOMENTUM), np.float32(net.square_memory)
    if net.rule_kind == 0:
        for at in range(len(params)):
            params[at] = rules.gd(kept * params[at], slope[at], rate, rate, rate, rate)[0]
    elif net.rule_kind == 1:
        for at in range(len(params)):
            params[at], mean[at], _ = rules.momentum(
                kept * params[at], slope[at] + TRACE, mean[at], rate, rate, rate
            )
    else:
        for at in range(len(params)):
            params[at], mean[at], square[at] = rules.adam_step(
                kept * params[at], slope[at] + TRACE, mean[at], square[at], rate, floor, memory, square_memory
            )


def compiled_sweep() -> Any:
    own = (mask_place, _grid, _forward, _activate, _add_ramps, _blame, _row_loss, _backward, _blame_ramps)
    shared = (*activations.ACTIVATIONS.values(), *ROW_LOSSES, losses.softmax)
    return compiled(sweep, *own, _learn, _step, *shared, rules.gd, rules.momentum, rules.adam_step)
