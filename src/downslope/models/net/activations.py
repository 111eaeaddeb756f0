"""The activations, each written once: a function of a unit's sum that returns its value and its slope.

Like the losses, they run as they are on arrays and compile for one number at a time. The constants are
float32, since a plain number would turn the compiled arithmetic into float64. A prediction needs no slope,
so without `with_derivative` the second result means nothing.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from downslope.models.jit.elementary import exp_single

Activation = Callable[[Any, bool], tuple[Any, Any]]

ZERO, ONE, TWO, SATURATED = np.float32(0), np.float32(1), np.float32(2), np.float32(40)


def relu(x: Any, with_derivative: bool) -> tuple[Any, Any]:
    return np.maximum(x, ZERO), ONE * (x > ZERO) if with_derivative else x


def logistic(x: Any, with_derivative: bool) -> tuple[Any, Any]:
    value = ONE / (ONE + exp_single(np.minimum(-x, SATURATED)))
    return value, value * (ONE - value) if with_derivative else x


def tanh(x: Any, with_derivative: bool) -> tuple[Any, Any]:
    value = TWO * logistic(TWO * x, with_derivative)[0] - ONE
    return value, ONE - value * value if with_derivative else x


def silu(x: Any, with_derivative: bool) -> tuple[Any, Any]:
    share, slope = logistic(x, with_derivative)
    return x * share, share + x * slope if with_derivative else x


def identity(x: Any, with_derivative: bool) -> tuple[Any, Any]:
    return x, ONE


ACTIVATIONS: dict[str, Activation] = {each.__name__: each for each in (relu, silu, tanh, logistic, identity)}
