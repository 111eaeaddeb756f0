"""Numbers as a page prints them."""

from typing import Any

import numpy as np

from downslope.words import number


def figure(value: float) -> str:
    """Two decimals, as a textbook prints them, except where those would say too little or too much."""
    return f"{value:.2f}" if 0.99995 <= abs(value) < 1e7 else number(value)


def literal(value: Any) -> str:
    """A number or an array as Python code, with no exponent in the range where a beginner expects none."""
    if not isinstance(value, int | float):
        return f"[{', '.join(map(literal, value))}]"
    return np.format_float_positional(value, trim="-") if 1e-7 < abs(value) < 1e-3 else f"{value:.15g}"


def operand(value: float) -> str:
    return f"({figure(value)})" if value < 0 else figure(value)
