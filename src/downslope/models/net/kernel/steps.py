"""One step downhill, for every weight of a member."""

from typing import Any

import numpy as np

from downslope.descent.first_order import rules
from downslope.models.net.kernel.rows import set_row
from downslope.models.net.kernel.state import TRACE, Member, Net, Table, clear
from downslope.models.net.plan import FLOOR, KEPT, LASSO, PULL, RATE, left_by_lasso


def learn(net: Net, table: Table, member: Member, rows: Any, plan: Any) -> None:
    """Of the embeddings, only those that the batch used take a step."""
    width, lasso = net.widths[1], np.float32(plan[LASSO])
    _step(net, member, net.starts[1], net.starts[-1], plan)
    for at in range(net.widths[0] if lasso else 0):
        _shrink(member.params, net.starts[1] + at * width, width, lasso * net.lasso_shares[at])
    for row in rows[: len(rows) if len(table.slots) else 0]:
        for entry in range(table.starts[row], table.starts[row + 1]):
            slot = table.slots[entry]
            if member.is_due[slot]:
                member.is_due[slot] = False
                _step(net, member, slot * width, (slot + 1) * width, plan)
                if lasso:
                    _shrink(member.params, slot * width, width, lasso)
                clear(member.slope, slot * width, width)
    pull = np.float32(plan[PULL])
    for at in range(net.starts[-1] if pull else 0):
        member.average[at] += pull * (member.params[at] + TRACE - member.average[at])


def _shrink(params: Any, start: Any, width: Any, lasso: Any) -> None:
    weights, squares = params[start:], np.float32(0)
    for j in range(width):
        squares += weights[j] * weights[j]
    set_row(params, start, params, start, left_by_lasso(squares / np.float32(width), lasso), width)


def _step(net: Net, member: Member, start: Any, end: Any, plan: Any) -> None:
    params, slope = member.params[start:end], member.slope[start:end]
    mean, square = member.mean[start:end], member.square[start:end]
    rate, floor, kept = np.float32(plan[RATE]), np.float32(plan[FLOOR]), np.float32(plan[KEPT])
    memory, square_memory = np.float32(rules.MOMENTUM), np.float32(net.square_memory)
    unused = np.float32(0)
    if net.rule_kind == 0:
        for at in range(len(params)):
            params[at] = rules.gd(kept * params[at], slope[at], unused, unused, rate, unused)[0]
    elif net.rule_kind == 1:
        for at in range(len(params)):
            params[at], mean[at], _ = rules.momentum(
                kept * params[at], slope[at] + TRACE, mean[at], unused, rate, unused
            )
    else:
        for at in range(len(params)):
            params[at], mean[at], square[at] = rules.adam_step(
                kept * params[at], slope[at] + TRACE, mean[at], square[at], rate, floor, memory, square_memory
            )
