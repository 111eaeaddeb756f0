"""How the learning rate changes as a descent goes on."""

import math
from collections.abc import Callable
from numbers import Real

import numpy as np

from downslope.descent.point import Vector
from downslope.errors import InputError

Schedule = str | Callable[[int], float]

# Each takes the epochs done so far (a fraction, within an epoch of mini-batches) and the budget.
SCHEDULES: dict[str, Callable[[Vector, int], Vector]] = {
    "constant": lambda done, epochs: np.ones(len(done)),
    "cosine": lambda done, epochs: (1 + np.cos(np.pi * done / epochs)) / 2,
    "inverse": lambda done, epochs: 1 / (1 + done),
}


def multipliers(schedule: Schedule, epoch: int, epochs: int, steps: int = 1) -> Vector:
    """What multiplies the rate at each of an epoch's `steps` steps. Epochs and steps count from 0."""
    if isinstance(schedule, str):
        return SCHEDULES[schedule](epoch + np.arange(steps) / steps, epochs)
    return np.array([_checked(schedule(step), step) for step in range(epoch * steps, (epoch + 1) * steps)])


def _checked(value: object, step: int) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"schedule must return a number of at least 0, but gave {value!r} at step {step}.")
    return float(value)
