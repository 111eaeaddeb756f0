"""One member's pass over many batches, as loops for Numba around BLAS products. It mirrors `passes`.

Activations, losses and rules are chosen by number as it runs, so that one compilation serves every net.
"""

from inspect import isfunction
from typing import Any

import numpy as np

from downslope.descent import rules
from downslope.models import losses
from downslope.models.compiling import compiled
from downslope.models.net import activations, plan
from downslope.models.net.kernel import blame, layers, ramps, rows, state, steps
from downslope.models.net.kernel.state import Member, Net, Table

PREDICT, FIND_SLOPE, LEARN = range(3)


def sweep(
    net: Net, table: Table, member: Member, order: Any, size: int, task: int, plans: Any, raw: Any
) -> tuple[float, float]:
    """Go through the rows in `order`, `size` at a time. Returns the weighted sums of their losses and of
    their squared slopes. To `LEARN`, each batch has a row of `plans`; to `PREDICT`, `raw` is filled."""
    loss = squares = 0.0
    last, outputs = len(net.widths) - 1, net.widths[-1]
    for step in range((len(order) + size - 1) // size):
        batch = order[step * size : (step + 1) * size]
        seed = np.int64(plans[step, plan.SEED]) if task == LEARN and len(net.masks) else -1
        layers.forward(net, table, member, batch, seed)
        if task == PREDICT:
            rows.set_row(raw, step * size * outputs, member.values[last], 0, 1, len(batch) * outputs)
            continue
        more_loss, more_squares = blame.blame_outputs(net, table, member, batch)
        loss, squares = loss + more_loss, squares + more_squares
        layers.backward(net, table, member, batch)
        if task == LEARN:
            steps.learn(net, table, member, batch, plans[step])
    return loss, squares


# Listing a function also makes the cached kernel depend on its file.
_OWN = [
    function
    for module in (state, rows, layers, ramps, blame, steps)
    for function in vars(module).values()
    if isfunction(function) and function.__module__ == module.__name__
]
_SHARED = (
    *activations.ACTIVATIONS.values(),
    *blame.ROW_LOSSES,
    *(losses.softmax, rules.gd, rules.momentum, rules.adam_step, plan.mask_place, plan.left_by_lasso),
)


def compiled_sweep() -> Any:
    return compiled(sweep, *_OWN, *_SHARED)
