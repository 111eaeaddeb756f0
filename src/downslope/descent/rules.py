"""The update rules, each written once.

A rule takes a parameter, its slope and two numbers of memory that start at zero, and returns all three
anew. It uses only arithmetic and ufuncs, so it runs as it is on NumPy or CuPy arrays, and compiles under
Numba for one number at a time. `step` counts from 1. Momentum and Adam follow `torch.optim`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Rule = Callable[..., tuple[Any, Any, Any]]

MOMENTUM = 0.9
SQUARE_MEMORY = 0.999
ADAM_FLOOR = 1e-8


def gd(param: Any, slope: Any, mean: Any, square: Any, rate: Any, step: Any) -> tuple[Any, Any, Any]:
    return param - rate * slope, mean, square


def momentum(param: Any, slope: Any, mean: Any, square: Any, rate: Any, step: Any) -> tuple[Any, Any, Any]:
    mean = MOMENTUM * mean + slope
    return param - rate * mean, mean, square


def adam(param: Any, slope: Any, mean: Any, square: Any, rate: Any, step: Any) -> tuple[Any, Any, Any]:
    mean = MOMENTUM * mean + (1 - MOMENTUM) * slope
    square = SQUARE_MEMORY * square + (1 - SQUARE_MEMORY) * slope * slope
    size = np.sqrt(square / (1 - SQUARE_MEMORY**step)) + ADAM_FLOOR
    return param - rate / (1 - MOMENTUM**step) * mean / size, mean, square


RULES: dict[str, Rule] = {"gd": gd, "momentum": momentum, "adam": adam}
