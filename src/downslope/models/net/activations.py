"""The activations, each written once: a function of a unit's sum that returns its value and its slope.

Like the losses, they run as they are on arrays and compile for one number at a time. The constants are
float32, since a plain number would turn the compiled arithmetic into float64.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from downslope.models.elementary import exp_single

Activation = Callable[[Any], tuple[Any, Any]]

ZERO, ONE, TWO = np.float32(0), np.float32(1), np.float32(2)


def relu(x: Any) -> tuple[Any, Any]:
    slope = ONE * (x > ZERO)
    return x * slope, slope


def logistic(x: Any) -> tuple[Any, Any]:
    odds = exp_single(-np.abs(x))
    value = np.maximum(odds, ONE * (x > ZERO)) / (ONE + odds)
    return value, value * (ONE - value)


def tanh(x: Any) -> tuple[Any, Any]:
    value, slope = logistic(TWO * x)
    return TWO * value - ONE, TWO * TWO * slope


def silu(x: Any) -> tuple[Any, Any]:
    share, slope = logistic(x)
    return x * share, share + x * slope


def identity(x: Any) -> tuple[Any, Any]:
    return x, ONE


ACTIVATIONS: dict[str, Activation] = {each.__name__: each for each in (relu, silu, tanh, logistic, identity)}
