"""The log of the gamma function by Stirling's series (Abramowitz and Stegun, 6.1.41), for likelihoods.

Differences such as log Γ(y + r) - log Γ(r) lose every digit when r is large. Those of the remainder do not.
Small values climb to where the series holds, by Γ(x + 1) = x Γ(x).
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from downslope.tables.devices import beside, is_on_gpu

_POWERS = np.arange(1, 12, 2)
_TERMS = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360])
_SERIES = [(_TERMS * each)[::-1].tolist() for each in (1, -_POWERS, _POWERS * (_POWERS + 1))]
SLOPES_FROM = 12  # From here the terms above give the derivatives to round-off.
PIECE = 16_000  # Values that stay in the cache through the series.


def stirling_remainder(x: Any) -> Any:
    """log Γ(x) less (x - 1/2) log(x) - x + log(2π) / 2, to within 1e-14.

    Every value climbs by 8, which is quicker than picking the small ones out. The rungs go in pairs.
    """
    inverse = 1 / (x + 8)
    square, share = inverse * inverse, x * inverse
    rungs = 0.5 + 0.5 * share
    for product in (1 * 7, 2 * 6, 3 * 5):
        rungs *= share + product * square
    climb = np.log1p(8 / x)
    climb *= x + 0.5
    climb -= 8 + np.log(rungs)
    climb += _series(square, 0) * inverse
    return climb


def remainder_slope(x: np.ndarray, order: int) -> np.ndarray:
    """The derivative of `order` 1 or 2. It keeps all its digits where it is tiny."""
    is_small = x < SLOPES_FROM
    inverse, near = 1 / (x + SLOPES_FROM * is_small), x[is_small]
    slope = _series(inverse * inverse, order) * inverse ** (1 + order)
    climb = sum((-1 / (near + rung)) ** order for rung in range(SLOPES_FROM))
    slope[is_small] += _leading_slope(near + SLOPES_FROM, order) - _leading_slope(near, order) + climb
    return slope


def _series(square: Any, order: int) -> Any:
    first, *terms, last = _SERIES[order]
    total = first * square
    for term in terms:
        total += term
        total *= square
    return total + last


def _leading_slope(x: np.ndarray, order: int) -> np.ndarray:
    return np.log(x) - 0.5 / x if order == 1 else (1 + 0.5 / x) / x


def log_factorial(x: np.ndarray) -> np.ndarray:
    return (x + 0.5) * np.log1p(x) - x + (np.log(2 * np.pi) / 2 - 1) + stirling_remainder(x + 1)


def by_count(function: Callable[..., np.ndarray], values: np.ndarray, *shape: float) -> np.ndarray:
    """`function(*shape, values)`. Small whole numbers are looked up in a table of it."""
    if (whole := _as_counts(values)) is not None:
        return beside(_table(function, int(whole.max()).bit_length(), *shape), values).take(whole, axis=-1)
    return np.concatenate([function(*shape, values[piece]) for piece in _pieces(values)], axis=-1)


def total_by_count(
    function: Callable[..., np.ndarray], values: np.ndarray, weight: Any, *shape: float
) -> Any:
    """The weighted sum of `by_count`. `weight` may be None."""
    if (whole := _as_counts(values)) is not None:
        tally = np.bincount(whole, weight)
        return beside(_table(function, len(tally).bit_length(), *shape)[..., : len(tally)], values) @ tally
    each = ((function(*shape, values[piece]), piece) for piece in _pieces(values))
    return sum(found.sum(axis=-1) if weight is None else found @ weight[piece] for found, piece in each)


def _as_counts(values: np.ndarray) -> np.ndarray | None:
    if not (len(values) and values[0] % 1 == 0 and values.max() < min(len(values), PIECE)):
        return None
    whole = values.astype(np.intp)
    return whole if (whole == values).all() and whole.min() >= 0 else None


def _pieces(values: np.ndarray) -> Iterator[slice]:
    size = max(1, len(values)) if is_on_gpu(values) else PIECE
    return (slice(first, first + size) for first in range(0, max(1, len(values)), size))


@lru_cache(maxsize=8)
def _table(function: Callable[..., np.ndarray], bits: int, *shape: float) -> np.ndarray:
    return function(*shape, np.arange(2.0**bits))
