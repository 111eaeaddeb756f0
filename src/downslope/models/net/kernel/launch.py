"""Handing nets and rows to the kernel. A thread takes whole members, which beats splitting a batch."""

from itertools import pairwise

import numpy as np
import scipy.linalg.cython_blas  # noqa: F401  # Numba's BLAS. Only a loaded one can be held to one thread.

from downslope.engines.threads import Threads, notice_new_libraries
from downslope.models.jit.buffers import aligned
from downslope.models.net.activations import ACTIVATIONS
from downslope.models.net.architecture import Architecture
from downslope.models.net.kernel.matmul import MOST_WIDTH
from downslope.models.net.kernel.state import Job, Net, Table
from downslope.models.net.kernel.sweep import FIND_SLOPE, LEARN, PREDICT, compiled_sweep
from downslope.models.net.scaling.inputs import Rows, Scaler
from downslope.tables.sparse import SparseRows

PREDICTED_BATCH = 384  # A larger one shares the bins' prefix sums among more rows, but leaves the cache.
THREADED_WORK = 4_000_000  # Weights times rows. Less is done before another thread would have woken.
# What a task does not use still has its usual type, so that one compilation serves all tasks.
_NO_PLAN, _NO_SUMS, _NO_VALUES = np.empty((0, 0)), np.empty((0, 0)), np.empty(0)


def net_of(architecture: Architecture, scaler: Scaler) -> Net:
    counts = (architecture.widths, architecture.starts, scaler.bin_starts)
    widths, starts, bin_starts = (np.array(each, np.int64) for each in counts)
    kind = list(ACTIVATIONS).index(architecture.activation)
    return Net(widths, starts, bin_starts, np.array(scaler.bins, order="C"), kind)


def table_of(rows: Rows) -> Table:
    slots = SparseRows.from_codes(rows.codes, 0)
    if rows.sparse is not None:
        slots = _side_by_side(rows.sparse, slots) if slots.size else rows.sparse
    per_row = (_NO_VALUES if each is None else each for each in (rows.target, rows.weight, rows.offset))
    parts = (rows.numbers, slots.starts, slots.columns, slots.values.astype(np.float32), *per_row)
    return Table(*(np.require(part, requirements=["C", "W"]) for part in parts))


def predict(net: Net, table: Table, params: np.ndarray, indices: np.ndarray, threads: Threads) -> np.ndarray:
    """The outputs (members, count, outputs) for `indices` (members or 1, count)."""
    members, count, outputs = len(params), indices.shape[1], net.widths[-1]
    raw, unused = np.empty((members, count * outputs), np.float32), np.empty((5, members, 0), np.float32)
    orders = np.array(indices, np.int64, order="C")
    _run(net, table, Job(PREDICT, params, unused, orders, PREDICTED_BATCH, _NO_PLAN, raw, _NO_SUMS), threads)
    return raw.reshape(members, count, outputs)


def backpropagate(
    net: Net,
    table: Table,
    params: np.ndarray,
    vectors: np.ndarray,
    orders: np.ndarray,
    threads: Threads,
    plan: np.ndarray = _NO_PLAN,
    batch_size: int = 0,
) -> np.ndarray:
    """Take the steps of `plan`; with none, only find the slope on all of `orders`. Returns the sums."""
    task, size = (LEARN, batch_size) if len(plan) else (FIND_SLOPE, orders.shape[1])
    sums, unused = np.zeros((len(params), 2)), np.empty((0, 0), np.float32)
    job = Job(task, params, vectors, np.array(orders, np.int64, order="C"), size, plan, unused, sums)
    _run(net, table, job, threads)
    return sums.sum(axis=0)


def _run(net: Net, table: Table, job: Job, threads: Threads) -> None:
    members, rows, sweep = len(job.params), min(job.batch_size, job.orders.shape[1]), compiled_sweep()
    work = job.params.size * job.orders.shape[1] * (3 if job.task == LEARN else 1)
    parts = min(members, threads.count) if work >= THREADED_WORK else 1
    if job.task != PREDICT:  # Holding BLAS to one thread takes as long as predicting fifty rows.
        threads.start()
        notice_new_libraries()
    spans = list(pairwise(members * part // parts for part in range(parts + 1)))
    list(threads.map(lambda span: sweep(net, table, job, _workspace(net, table, rows), *span), spans))


def _workspace(net: Net, table: Table, rows: int) -> tuple[np.ndarray, ...]:
    """The last fields of a `Member`, for batches of up to `rows`."""
    widths, bin_starts = net.widths.tolist(), net.bin_starts.tolist()
    layers, widest, columns = len(widths), max(widths[1:]), len(bin_starts) - 1
    knots = 1 + max((end - start for start, end in pairwise(bin_starts)), default=0)
    # The allocator keeps one large block for the next call, where it would give two back to the system.
    both = aligned(2 * layers, rows * widest, np.float32)
    inputs = aligned(1, rows * table.numbers.shape[1], np.float32)[0]
    shift, transposed, cumulative = aligned(
        3, max(widest * min(widest, MOST_WIDTH), knots * widths[1]), np.float32
    )
    bin_index, fractions = np.empty((columns, rows), np.int32), np.empty((columns, rows), np.float32)
    is_touched = np.zeros(net.starts[1] // widths[1], bool)
    values, derivatives = both[:layers], both[layers:]
    return cumulative, inputs, values, derivatives, shift, transposed, bin_index, fractions, is_touched


def _side_by_side(left: SparseRows, right: SparseRows) -> SparseRows:
    order = np.argsort(np.concatenate([left.entry_rows(), right.entry_rows()]), kind="stable")
    columns = np.concatenate([left.columns, right.columns])[order]
    values = np.concatenate([left.values, right.values])[order]
    return SparseRows(left.starts + right.starts, columns, values, left.width)
