"""`exp` and `log1p` for the losses: NumPy's on arrays, and polynomials in compiled loops.

Numba calls the C library for these one number at a time, which costs more than reading the table does.
A polynomial has no calls or branches, so the compiler turns a loop over it into vector instructions.
"""

import math
from typing import Any

import numpy as np

_EXP_TERMS = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH_TERMS = tuple(2 / power for power in range(31, 0, -2))
_LN2 = math.log(2)


def exp(x: Any) -> Any:
    return np.exp(x)


def log1p(x: Any) -> Any:
    """For `x` between 0 and 1 only."""
    return np.log1p(x)


def exp_polynomial(x: Any) -> Any:
    """2**k times a Taylor series in what is left."""
    held = min(max(x, -708.0), 709.0)
    twos = np.floor(held / _LN2 + 0.5)
    rest, total = held - twos * _LN2, 0.0
    for term in _EXP_TERMS:
        total = total * rest + term
    power = np.int64((np.int32(twos) + 1023) << 52).view(np.float64)
    return total * power if x <= 709.0 else x * np.inf


def log1p_polynomial(x: Any) -> Any:
    """The series of 2 atanh(x / (2 + x))."""
    ratio, total = x / (2.0 + x), 0.0
    for term in _ATANH_TERMS:
        total = total * (ratio * ratio) + term
    return total * ratio


COMPILED_AS = {exp: exp_polynomial, log1p: log1p_polynomial}
