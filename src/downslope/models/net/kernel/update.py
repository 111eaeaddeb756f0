"""One optimiser step for a member: the rule, weight decay, the first layer's penalties and averaging."""

from typing import Any

import numpy as np

from downslope.descent.first_order import rules
from downslope.models.net.backends.plan import AVERAGING, DECAY, EPSILON, LASSO, RATE, RIDGE, shrinking_factor
from downslope.models.net.kernel.row_ops import set_row
from downslope.models.net.kernel.state import TINY_SLOPE, Member, Net, Table, clear


def learn(net: Net, table: Table, member: Member, rows: Any, plan: Any) -> None:
    """Of the embeddings, only those that the batch used take a step, as in lazy Adam."""
    width, shrinks = net.widths[1], plan[LASSO] > 0
    _step(net, member, net.starts[1], net.starts[-1], plan)
    for at in range(net.widths[0] if shrinks else 0):
        _shrink(net, member.params, net.starts[1] // width + at, plan)
    for row in rows[: len(rows) if len(table.slots) else 0]:
        for entry in range(table.starts[row], table.starts[row + 1]):
            slot = table.slots[entry]
            if member.is_touched[slot]:
                member.is_touched[slot] = False
                _step(net, member, slot * width, (slot + 1) * width, plan)
                if shrinks:
                    _shrink(net, member.params, slot, plan)
                clear(member.slope, slot * width, width)
    share = np.float32(plan[AVERAGING])
    for at in range(net.starts[-1] if share else 0):
        member.average[at] += share * (member.params[at] + TINY_SLOPE - member.average[at])


def _shrink(net: Net, params: Any, row: Any, plan: Any) -> None:
    """One row of the first layer, where the embeddings come before the inputs."""
    width = net.widths[1]
    weights, squares = params[row * width :], np.float32(0)
    for j in range(width):
        squares += weights[j] * weights[j]
    lasso, ridge = np.float32(plan[LASSO]) * net.lasso_shares[row], np.float32(plan[RIDGE]) * net.ridges[row]
    factor = shrinking_factor(squares / np.float32(width), lasso, ridge)
    set_row(params, row * width, params, row * width, factor, width)


def _step(net: Net, member: Member, start: Any, end: Any, plan: Any) -> None:
    params, slope = member.params[start:end], member.slope[start:end]
    mean, square = member.mean[start:end], member.square[start:end]
    rate, epsilon, decay = np.float32(plan[RATE]), np.float32(plan[EPSILON]), np.float32(plan[DECAY])
    memory, square_memory = np.float32(rules.MOMENTUM), np.float32(net.square_memory)
    unused = np.float32(0)
    if net.rule_kind == 0:
        for at in range(len(params)):
            params[at] = rules.gd(decay * params[at], slope[at], unused, unused, rate, unused)[0]
    elif net.rule_kind == 1:
        for at in range(len(params)):
            params[at], mean[at], _ = rules.momentum(
                decay * params[at], slope[at] + TINY_SLOPE, mean[at], unused, rate, unused
            )
    else:
        for at in range(len(params)):
            decayed, guarded = decay * params[at], slope[at] + TINY_SLOPE
            params[at], mean[at], square[at] = rules.adam_step(
                decayed, guarded, mean[at], square[at], rate, epsilon, memory, square_memory
            )
