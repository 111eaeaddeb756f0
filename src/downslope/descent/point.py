"""The vocabulary that every descent shares."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Stop = Literal["converged", "budget", "diverged", "unbounded", "stalled", "infeasible", "interrupted"]

PIECE = 8192  # OpenBLAS shares a dot product among threads from 10,000 numbers.
FAR_AWAY = 1e100  # A parameter that falls its way past this has run off for good; its square is still finite.


@dataclass(frozen=True, slots=True)
class Point:
    """A place on the loss. A walk never changes the arrays of a point that it has yielded."""

    params: Vector
    loss: float
    slope: Vector
    validation_loss: float | None = None


Objective = Callable[[Vector], Point]
Walk = Generator[Point, None, Stop]


def inner(one: Vector, other: Vector) -> float:
    """The dot product, in pieces too short for BLAS to wake its threads, which can take milliseconds."""
    if len(one) <= PIECE:
        return float(one.dot(other))
    whole = len(one) // PIECE * PIECE
    pieces = np.vecdot(one[:whole].reshape(-1, PIECE), other[:whole].reshape(-1, PIECE))
    return float(pieces.sum() + one[whole:].dot(other[whole:]))


class Layout(Protocol):
    """What a flat vector means to the user. It is plain data, so that a `Run` pickles."""

    def shape(self, flat: Vector) -> Any:
        """The vector as the user knows it: a number, an array or a dict."""

    def name(self, position: int) -> str:
        """The user's name for one entry."""
