"""The activation functions. Each takes a unit's weighted sum, and returns its value and its derivative.

Like the losses, they run as they are on arrays and compile for one number at a time. The constants are
float32, since a plain number would turn the compiled arithmetic into float64.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from downslope.models.jit.elementary import exp_single

Activation = Callable[[Any], tuple[Any, Any]]

ZERO, ONE, TWO, SATURATED = np.float32(0), np.float32(1), np.float32(2), np.float32(40)


def relu(x: Any) -> tuple[Any, Any]:
    return np.maximum(x, ZERO), ONE * (x > ZERO)


def logistic(x: Any) -> tuple[Any, Any]:
    value = ONE / (ONE + exp_single(np.minimum(-x, SATURATED)))
    return value, value * (ONE - value)


def tanh(x: Any) -> tuple[Any, Any]:
    value = TWO * logistic(TWO * x)[0] - ONE
    return value, ONE - value * value


def silu(x: Any) -> tuple[Any, Any]:
    sigmoid, derivative = logistic(x)
    return x * sigmoid, sigmoid + x * derivative


def identity(x: Any) -> tuple[Any, Any]:
    return x, ONE


ACTIVATIONS: dict[str, Activation] = {each.__name__: each for each in (relu, silu, tanh, logistic, identity)}
