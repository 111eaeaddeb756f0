"""What the compiled loops are given."""

from typing import Any, NamedTuple

import numpy as np

# Added to every slope. Without it, the moments of a dead unit decay into subnormal numbers, which are slow.
TINY_SLOPE = np.float32(1e-16)


class Net(NamedTuple):
    """What all members share. Only the fields up to `knot_sums` are needed to predict.

    `widths` and `starts` come from the `Architecture`, and the bins from the `Scaler`. The kinds are
    positions in `ACTIVATIONS` and `RULES`. `row_loss` is the address of the loss's compiled row function,
    which takes `shape`, and `loss_factor` is `Loss.shown`. A fitted net has `knot_sums`: `Knots.sums`, with
    one row for each member.
    """

    widths: np.ndarray
    starts: np.ndarray
    bin_starts: np.ndarray
    bins: np.ndarray
    activation_kind: int
    knot_sums: np.ndarray = np.empty((0, 0), np.float32)
    masks: np.ndarray = np.empty(0, np.float32)
    lasso_shares: np.ndarray = np.empty(0, np.float32)
    ridges: np.ndarray = np.empty(0, np.float32)
    row_loss: int = 0
    loss_factor: float = 1.0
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
    `vectors` are the `Trainer`'s. A prediction fills `raw` (members, rows * outputs). Other tasks add to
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
    """One net's flat vectors, from `params` to `average`, and then its workspace.

    - `values` and `derivatives` have a row for each layer, from row 1 on: its activations, and their
      derivatives. The backward pass overwrites the derivatives with deltas.
    - `shift` is what a layer adds to every row, and `transposed` holds a transposed weight matrix.
    - `cumulative` holds running sums over one column's bins, or is the member's `knot_sums`.
    - `bin_index` and `fractions` (columns, rows) say in which bin each number lies, and how far across it.
    - `is_touched` marks the embeddings that the batch used.
    """

    params: np.ndarray
    slope: np.ndarray
    mean: np.ndarray
    square: np.ndarray
    average: np.ndarray
    cumulative: np.ndarray
    inputs: np.ndarray
    values: np.ndarray
    derivatives: np.ndarray
    shift: np.ndarray
    transposed: np.ndarray
    bin_index: np.ndarray
    fractions: np.ndarray
    is_touched: np.ndarray


def member_of(net: Net, job: Job, at: Any, workspace: Any) -> Member:
    vectors, cumulative = job.vectors, net.knot_sums[at] if len(net.knot_sums) else workspace[0]
    own = (job.params[at], vectors[1, at], vectors[2, at], vectors[3, at], vectors[4, at], cumulative)
    return Member(*(own + workspace[1:]))


def as_matrix(flat: Any, start: Any, rows: Any, columns: Any) -> Any:
    return flat[start : start + rows * columns].reshape((rows, columns))


def clear(flat: Any, start: Any, count: Any) -> None:
    cells = flat[start:]
    for at in range(count):
        cells[at] = 0
