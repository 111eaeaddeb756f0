"""The one function that is compiled, into which the rest of the kernel is inlined."""

from functools import cache
from inspect import isfunction
from typing import Any

import numpy as np

from downslope.descent.first_order import rules
from downslope.models import losses
from downslope.models.jit.compiling import compiled
from downslope.models.net import activations, plan
from downslope.models.net.kernel import blame, layers, products, ramps, rows, state, steps
from downslope.models.net.kernel.state import Job, Net, Table

PREDICT, FIND_SLOPE, LEARN = range(3)


def sweep(net: Net, table: Table, job: Job, room: Any, first: int, last: int) -> None:
    """Do `job` for the members from `first` up to `last`, one after another."""
    outputs, size, count = net.widths[-1], job.batch_size, job.orders.shape[1]
    for at in range(first, last):
        member, order = state.member_of(job, at, room), job.orders[at % len(job.orders)]
        for step in range((count + size - 1) // size):
            batch = order[step * size : (step + 1) * size]
            seed = np.int64(job.plan[step, plan.SEED]) if job.task == LEARN and len(net.masks) else -1
            layers.forward(net, table, member, batch, seed)
            if job.task == PREDICT:
                rows.set_row(
                    job.raw[at], step * size * outputs, member.values[-1], 0, 1, len(batch) * outputs
                )
                continue
            blame.blame_outputs(net, table, member, batch, job.sums[at])
            layers.backward(net, table, member, batch)
            if job.task == LEARN:
                steps.learn(net, table, member, batch, job.plan[step])


@cache
def compiled_sweep() -> Any:
    """Listing a function lets the kernel call it, and makes the cached kernel depend on its file."""
    own = [
        function
        for module in (state, rows, products, layers, ramps, blame, steps)
        for function in vars(module).values()
        if isfunction(function) and function.__module__ == module.__name__
    ]
    shared = (
        losses.softmax,
        rules.gd,
        rules.momentum,
        rules.adam_step,
        plan.mask_place,
        plan.left_by_lasso,
    )
    return compiled(sweep, *own, *shared, *activations.ACTIVATIONS.values(), *blame.ROW_LOSSES)
