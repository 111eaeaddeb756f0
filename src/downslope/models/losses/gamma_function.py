"""The log of the gamma function by Stirling's series (Abramowitz and Stegun, 6.1.41), for likelihoods.

Differences such as log Γ(y + r) - log Γ(r) lose every digit when r is large. Those of the remainder do not.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from downslope.tables.devices import beside, is_on_gpu

_POWERS = np.arange(1, 12, 2)
_TERMS = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360])
SERIES_FROM = 12  # From here the terms above reach round-off.
PIECE = 16_000  # Values that stay in the cache through the series.


def stirling_remainder(x: np.ndarray, order: int = 0) -> np.ndarray:
    """log Γ(x) less (x - 1/2) log(x) - x + log(2π) / 2; or its derivative of `order` 1 or 2."""
    is_small = x < SERIES_FROM
    inverse = 1 / (x + SERIES_FROM * is_small)
    terms = _TERMS * (1, -_POWERS, _POWERS * (_POWERS + 1))[order]
    square, remainder = inverse * inverse, 0.0 * inverse
    for term in terms[::-1].tolist():
        remainder = remainder * square + term
    remainder *= inverse ** (1 + order)
    # Small values climb to the series by Γ(x + 1) = x Γ(x).
    near = x[is_small]
    far, rungs = near + SERIES_FROM, (near + rung for rung in range(SERIES_FROM))
    climb = np.log(math.prod(rungs)) if order == 0 else -sum((-1 / each) ** order for each in rungs)
    remainder[is_small] += _leading(far, order) - _leading(near, order) - climb
    return remainder


def _leading(x: np.ndarray, order: int) -> np.ndarray:
    if order == 0:
        return (x - 0.5) * np.log(x) - x
    return np.log(x) - 0.5 / x if order == 1 else (1 + 0.5 / x) / x


def log_factorial(x: np.ndarray) -> np.ndarray:
    return _leading(x + 1, 0) + np.log(2 * np.pi) / 2 + stirling_remainder(x + 1)


def by_count(function: Callable[..., np.ndarray], values: np.ndarray, *shape: float) -> np.ndarray:
    """`function(*shape, values)`. Small whole numbers are looked up in a table of it."""
    if len(values) and (most := values.max()) < min(len(values), PIECE):
        whole = values.astype(np.intp)
        if whole.min() >= 0 and (whole == values).all():
            return beside(_table(function, 2 ** int(most).bit_length(), *shape), values).take(whole, axis=-1)
    if is_on_gpu(values):
        return function(*shape, values)
    pieces = (values[first : first + PIECE] for first in range(0, max(1, len(values)), PIECE))
    return np.concatenate([function(*shape, piece) for piece in pieces], axis=-1)


@lru_cache(maxsize=8)
def _table(function: Callable[..., np.ndarray], size: int, *shape: float) -> np.ndarray:
    return function(*shape, np.arange(float(size)))
