"""Telling an error of arithmetic, such as a log of zero, from a bug in the user's function."""

import dis
import math
from inspect import isbuiltin
from types import TracebackType

import numpy as np

# What a function raises outside its domain: a log of zero, an overflow, a matrix that is not positive.
OFF_DOMAIN = (ArithmeticError, ValueError)
ARITHMETIC = (ArithmeticError, np.linalg.LinAlgError)


def is_arithmetic(error: Exception) -> bool:
    """Whether an error seems to come from arithmetic. A `ValueError` is judged by the code that raised it.

    That code either holds a NaN or an infinity, as a library's check of its input does, or has no `raise` at
    that place and calls on `math`. A bug that passes for arithmetic is still quoted in the warning.
    """
    if isinstance(error, ARITHMETIC):
        return True
    place = error.__traceback__
    while place and place.tb_next:
        place = place.tb_next
    return place is not None and (_holds_non_finite(place) or _calls_math(place))


def _holds_non_finite(place: TracebackType) -> bool:
    numbers = (each for each in place.tb_frame.f_locals.values() if isinstance(each, float | np.ndarray))
    return any(np.result_type(each).kind == "f" and not np.isfinite(each).all() for each in numbers)


def _calls_math(place: TracebackType) -> bool:
    frame, code = place.tb_frame, place.tb_frame.f_code
    if dis.opname[code.co_code[place.tb_lasti]] == "RAISE_VARARGS":
        return False
    used = [*(frame.f_globals.get(name) for name in code.co_names), *frame.f_locals.values()]
    return any(each is math or (isbuiltin(each) and each.__self__ is math) for each in used)
