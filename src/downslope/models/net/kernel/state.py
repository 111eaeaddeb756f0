"""What the compiled loops are given, and the room that they work in."""

from typing import Any, NamedTuple

import numpy as np

from downslope.models.buffers import aligned
from downslope.models.net.kernel.products import MOST_WIDTH

# Added to every slope. Without it, the memories of a dead unit decay into subnormal numbers, which are slow.
TRACE = np.float32(1e-16)


class Net(NamedTuple):
    """`widths` and `starts` are those of the `Architecture`, and the ramps those of the `Scaler`. The kinds
    count in `ACTIVATIONS`, `ROW_LOSSES` and `RULES`. The rest is the `Training`'s, and idle to predict."""

    widths: np.ndarray
    starts: np.ndarray
    ramp_starts: np.ndarray
    ramps: np.ndarray
    activation_kind: int
    masks: np.ndarray = np.empty(0, np.float32)
    lasso_shares: np.ndarray = np.empty(0, np.float32)
    loss_kind: int = 0
    rule_kind: int = 0
    shape: float = 1.0
    square_memory: float = 0.0


class Table(NamedTuple):
    """`Rows`, with all the slots of row `i` at `starts[i]` up to `starts[i + 1]` of `slots` and `amounts`."""

    numbers: np.ndarray
    starts: np.ndarray
    slots: np.ndarray
    amounts: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    offset: np.ndarray


class Job(NamedTuple):
    """A `task` for the members whose weights are `params` (members, size or more).

    `orders` has each member's rows, or one order for all. To learn, each batch has a row of `plan`, and
    `vectors` are the `Training`'s. A prediction fills `raw` (members, rows * outputs). Other tasks add to
    `sums` (members, 2): the weighted sums of the rows' losses and of their squared slopes.
    """

    task: int
    params: np.ndarray
    vectors: np.ndarray
    orders: np.ndarray
    batch_size: int
    plan: np.ndarray
    raw: np.ndarray
    sums: np.ndarray


class Member(NamedTuple):
    """A member's flat vectors, and then its room to work in.

    `values` and `gates` have a row for each layer after the `inputs`, from row 1 on. `shift` is what a layer
    adds to every row, and `spare` holds a matrix that is turned. `stands` and `shares` (numbers, rows) say
    on which ramp each number stands, and how far up. `is_due` marks the embeddings that the batch used.
    """

    params: np.ndarray
    slope: np.ndarray
    mean: np.ndarray
    square: np.ndarray
    average: np.ndarray
    inputs: np.ndarray
    values: np.ndarray
    gates: np.ndarray
    shift: np.ndarray
    spare: np.ndarray
    totals: np.ndarray
    stands: np.ndarray
    shares: np.ndarray
    is_due: np.ndarray


def new_room(net: Net, table: Table, rows: Any) -> Any:
    """The last fields of a `Member`, for batches of up to `rows`."""
    layers, columns, widest, most_ramps = len(net.widths), len(net.ramp_starts) - 1, 0, 0
    for layer in range(1, layers):
        widest = max(widest, net.widths[layer])
    for column in range(columns):
        most_ramps = max(most_ramps, net.ramp_starts[column + 1] - net.ramp_starts[column])
    # The allocator keeps one large block for the next call, where it would give two back to the system.
    both = aligned(2 * layers, rows * widest, np.float32)
    return (
        aligned(1, rows * table.numbers.shape[1], np.float32)[0],
        both[:layers],
        both[layers:],
        aligned(1, widest, np.float32)[0],
        aligned(1, widest * min(widest, MOST_WIDTH), np.float32)[0],
        aligned(1, (most_ramps + 1) * net.widths[1], np.float32)[0],
        np.empty((columns, rows), np.int32),
        np.empty((columns, rows), np.float32),
        np.zeros(net.starts[1] // net.widths[1], np.bool_),
    )


def member_of(job: Job, at: Any, room: Any) -> Member:
    vectors = job.vectors
    return Member(job.params[at], vectors[1, at], vectors[2, at], vectors[3, at], vectors[4, at], *room)


def grid(flat: Any, start: Any, rows: Any, columns: Any) -> Any:
    return flat[start : start + rows * columns].reshape((rows, columns))


def clear(flat: Any, start: Any, count: Any) -> None:
    stretch = flat[start:]
    for at in range(count):
        stretch[at] = 0
