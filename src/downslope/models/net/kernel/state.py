"""What the compiled loops are given."""

from typing import Any, NamedTuple

import numpy as np

# Added to every slope. Without it, the memories of a dead unit decay into subnormal numbers, which are slow.
TRACE = np.float32(1e-16)


class Net(NamedTuple):
    """`widths` and `starts` are those of the `Architecture`, and the ramps those of the `Scaler`. `masks` and
    `lasso_shares` are those of the `Training`. The kinds count in `ACTIVATIONS`, `ROW_LOSSES` and `RULES`."""

    widths: np.ndarray
    starts: np.ndarray
    ramp_starts: np.ndarray
    ramps: np.ndarray
    masks: np.ndarray
    lasso_shares: np.ndarray
    activation_kind: int
    loss_kind: int
    rule_kind: int
    shape: float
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
    """A member's flat vectors, and its room to work in.

    `values` and `gates` have a row for each layer. `stands` and `shares` (numbers, rows) say on which ramp
    each number stands, and how far up. `is_due` marks the embeddings that the batch used.
    """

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


def grid(flat: Any, start: Any, rows: Any, columns: Any) -> Any:
    return flat[start : start + rows * columns].reshape((rows, columns))


def clear(flat: Any, start: Any, count: Any) -> None:
    stretch = flat[start:]
    for at in range(count):
        stretch[at] = 0
