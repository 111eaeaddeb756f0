"""Numbers as a page prints them."""

import math
from typing import Any

import numpy as np

from downslope.words import number


def figure(value: float) -> str:
    """Two decimals, as a textbook prints them, except where those would say too little or too much."""
    return f"{value:.2f}" if 0.99995 <= abs(value) < 1e7 else number(value)


def told_apart(before: float, after: float) -> list[str]:
    """Two close numbers, with the digits that show two of their difference."""
    places = 1 - math.floor(math.log10(abs(after - before) or 1.0))
    if places <= 2 and 1 <= before < 1e7:
        return [figure(before), figure(after)]
    digits = max(4, places + 1 + math.floor(math.log10(abs(before) or 1.0)))
    return [number(each, digits) if places <= 0 else f"{each:.{digits}g}" for each in (before, after)]


def literal(value: Any) -> str:
    """A number or an array as Python code, with no exponent in the range where a beginner expects none."""
    if not isinstance(value, int | float):
        return f"[{', '.join(map(literal, value))}]"
    return np.format_float_positional(value, trim="-") if 1e-7 < abs(value) < 1e-3 else f"{value:.15g}"


def operand(value: float) -> str:
    return f"({figure(value)})" if value < 0 else figure(value)
