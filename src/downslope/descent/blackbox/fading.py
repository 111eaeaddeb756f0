"""Telling a minimum of zero from an infimum of zero, as of `exp(-x)`, by extrapolating the path."""

from collections.abc import Callable, Sequence

import numpy as np

from downslope.descent.point import Point, Vector


def fades(loss: Callable[[Vector], float], path: Sequence[Point], sizes: Vector) -> bool:
    """Whether the loss falls on, as far again as its last millionfold fall took, and then stays down."""
    points = [point for point in path if point.loss > 0]
    earlier = [point for point in points if point.loss > 1e6 * points[-1].loss]
    if path[-1].loss < 0 or not earlier:
        return False
    end, move = points[-1], points[-1].params - earlier[-1].params
    shares = np.abs(move) / sizes
    move *= shares > 0.01 * shares.max()  # The other parameters have settled.
    further = loss(end.params + move)
    # A hinge is exactly zero further out; a fading loss is so only once it underflows.
    if not 0 <= further < end.loss or (further == 0 and end.loss > 1e-150):
        return False
    if path[-1].loss == 0 and further > 1e-3 * end.loss:  # A true zero, with only round-off around it.
        return False
    return end.loss < 1e-3 * loss(end.params - move) and loss(end.params + 30 * move) <= end.loss
