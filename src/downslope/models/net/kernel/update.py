"""One optimiser step for a member: the rule, weight decay, the group lasso and weight averaging."""

from typing import Any

import numpy as np

from downslope.descent.first_order import rules
from downslope.models.net.backends.plan import AVERAGING, DECAY, EPSILON, LASSO, RATE, group_lasso_factor
from downslope.models.net.kernel.row_ops import set_row
from downslope.models.net.kernel.state import TINY_SLOPE, Member, Net, Table, clear


def learn(net: Net, table: Table, member: Member, rows: Any, plan: Any) -> None:
    """Of the embeddings, only those that the batch used take a step, as in lazy Adam."""
    width, lasso = net.widths[1], np.float32(plan[LASSO])
    _step(net, member, net.starts[1], net.starts[-1], plan)
    for at in range(net.widths[0] if lasso else 0):
        _group_lasso(member.params, net.starts[1] + at * width, width, lasso * net.lasso_shares[at])
    for row in rows[: len(rows) if len(table.slots) else 0]:
        for entry in range(table.starts[row], table.starts[row + 1]):
            slot = table.slots[entry]
            if member.is_touched[slot]:
                member.is_touched[slot] = False
                _step(net, member, slot * width, (slot + 1) * width, plan)
                if lasso:
                    _group_lasso(member.params, slot * width, width, lasso)
                clear(member.slope, slot * width, width)
    share = np.float32(plan[AVERAGING])
    for at in range(net.starts[-1] if share else 0):
        member.average[at] += share * (member.params[at] + TINY_SLOPE - member.average[at])


def _group_lasso(params: Any, start: Any, width: Any, lasso: Any) -> None:
    weights, squares = params[start:], np.float32(0)
    for j in range(width):
        squares += weights[j] * weights[j]
    set_row(params, start, params, start, group_lasso_factor(squares / np.float32(width), lasso), width)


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
