"""The one function that is compiled, into which the rest of the kernel is inlined."""

from functools import cache
from inspect import isfunction
from typing import Any

import numpy as np

from downslope.descent.first_order import rules
from downslope.models.jit.compiling import compiled
from downslope.models.losses import classes
from downslope.models.net import activations
from downslope.models.net.backends import plan
from downslope.models.net.kernel import (
    layers,
    matmul,
    output_gradient,
    piecewise_linear,
    row_ops,
    state,
    update,
)
from downslope.models.net.kernel.state import Job, Net, Table

PREDICT, FIND_SLOPE, LEARN = range(3)


def sweep(net: Net, table: Table, job: Job, workspace: Any, first: int, last: int) -> None:
    """Do `job` for the members from `first` up to `last`, one after another."""
    outputs, size, count = net.widths[-1], job.batch_size, job.orders.shape[1]
    for at in range(first, last):
        member, order = state.member_of(net, job, at, workspace), job.orders[at % len(job.orders)]
        for step in range((count + size - 1) // size):
            batch = order[step * size : (step + 1) * size]
            seed = np.int64(job.plan[step, plan.SEED]) if job.task == LEARN and len(net.masks) else -1
            layers.forward(net, table, member, batch, seed)
            if job.task == PREDICT:
                row_ops.set_row(
                    job.raw[at], step * size * outputs, member.values[-1], 0, 1, len(batch) * outputs
                )
                continue
            output_gradient.output_deltas(net, table, member, batch, job.sums[at])
            layers.backward(net, table, member, batch)
            if job.task == LEARN:
                update.learn(net, table, member, batch, job.plan[step])


@cache
def compiled_sweep() -> Any:
    """Listing a function lets the kernel call it, and makes the cached kernel depend on its file."""
    own = [
        function
        for module in (state, row_ops, matmul, layers, piecewise_linear, output_gradient, update)
        for function in vars(module).values()
        if isfunction(function) and function.__module__ == module.__name__
    ]
    shared = (
        classes.softmax,
        rules.gd,
        rules.momentum,
        rules.adam_step,
        plan.mask_start,
        plan.shrinking_factor,
    )
    return compiled(sweep, *own, *shared, *activations.ACTIVATIONS.values())
