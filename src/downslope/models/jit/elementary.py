"""`exp` and `log1p` for the losses: NumPy's on arrays, and polynomials in compiled loops.

Numba calls the C library for these one number at a time, which costs more than reading the table does.
A polynomial has no calls or branches, so the compiler turns a loop over it into vector instructions.
"""

import math
from typing import Any

import numpy as np

# Arrays, not tuples: only a loop over a constant array is unrolled.
_EXP_TERMS = np.array([1 / math.factorial(power) for power in range(12, -1, -1)])
_ATANH_TERMS = 2 / np.arange(31, 0, -2)
_LN2 = math.log(2)
_SINGLE_TERMS = _EXP_TERMS[-7:].astype(np.float32)


def exp(x: Any) -> Any:
    return np.exp(x)


def exp_single(x: Any) -> Any:
    """`exp` for float32, of which a vector instruction holds twice as many. For `x` up to 80 only."""
    return np.exp(x)


def log1p(x: Any) -> Any:
    """For `x` between 0 and 1 only."""
    return np.log1p(x)


def exp_polynomial(x: Any) -> Any:
    """Range reduction, as 2**k times a Taylor series in the remainder. 2**k is built from its bits."""
    held = min(max(x, -708.0), 709.0)
    twos = np.floor(held / _LN2 + 0.5)
    rest, total = held - twos * _LN2, 0.0
    for at in range(len(_EXP_TERMS)):
        total = total * rest + _EXP_TERMS[at]
    power = np.int64((np.int32(twos) + 1023) << 52).view(np.float64)
    return total * power if x <= 709.0 else x * np.inf


def exp_single_polynomial(x: Any) -> Any:
    held = max(x, np.float32(-40))
    twos = np.floor(held * np.float32(1 / _LN2) + np.float32(0.5))
    rest, total = held - twos * np.float32(_LN2), np.float32(0)
    for at in range(len(_SINGLE_TERMS)):
        total = total * rest + _SINGLE_TERMS[at]
    # Adding 2**23 leaves a whole number in the low bits, from where it is shifted into the exponent.
    return total * np.int32(np.float32(twos + np.float32(2**23 + 127)).view(np.int32) << 23).view(np.float32)


def log1p_polynomial(x: Any) -> Any:
    """The series of 2 atanh(x / (2 + x))."""
    ratio, total = x / (2.0 + x), 0.0
    for at in range(len(_ATANH_TERMS)):
        total = total * (ratio * ratio) + _ATANH_TERMS[at]
    return total * ratio


COMPILED_AS = {exp: exp_polynomial, exp_single: exp_single_polynomial, log1p: log1p_polynomial}
