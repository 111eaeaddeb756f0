"""Gradient descent, heavy-ball momentum (Polyak, 1964) and Adam (Kingma and Ba, 2015), each written once.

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
    rate, floor = adam_warmed(rate, step, SQUARE_MEMORY)
    return adam_step(param, slope, mean, square, rate, floor, MOMENTUM, SQUARE_MEMORY)


def adam_warmed(rate: Any, step: Any, square_memory: Any) -> tuple[Any, Any]:
    """The rate and the floor that make up for Adam's memories having started at zero."""
    filled = np.sqrt(1 - square_memory**step)
    return rate * filled / (1 - MOMENTUM**step), ADAM_FLOOR * filled


def adam_step(
    param: Any, slope: Any, mean: Any, square: Any, rate: Any, floor: Any, memory: Any, square_memory: Any
) -> tuple[Any, Any, Any]:
    """It has no constants of its own, so that float32 arguments keep compiled code in float32."""
    mean = slope + memory * (mean - slope)
    square = slope * slope + square_memory * (square - slope * slope)
    return param - rate * mean / (np.sqrt(square) + floor), mean, square


RULES: dict[str, Rule] = {"gd": gd, "momentum": momentum, "adam": adam}
