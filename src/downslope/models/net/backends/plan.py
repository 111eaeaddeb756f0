"""The step plan: each step's coefficients, worked out once for the compiled and the array back ends.

A plan has a row for each step, and these columns:

- `RATE` and `EPSILON`: the rate and Adam's epsilon, with its bias correction folded in.
- `DECAY`: the factor on each weight from decoupled weight decay, as in AdamW.
- `LASSO`: the threshold of the group lasso's proximal step on the first layer.
- `RIDGE`: the rate itself, which times a row's ridge gives that one's proximal step. It goes with the lasso.
- `AVERAGING`: how far the moving average of the weights goes towards them, or 0.
- `SEED`: the seed of the dropout masks.
"""

from typing import Any

import numpy as np

from downslope.descent.first_order.rules import adam_warmed
from downslope.models.net.activations import ONE, ZERO
from downslope.models.net.recipe import Recipe

RATE, EPSILON, DECAY, LASSO, RIDGE, AVERAGING, SEED = range(7)
# Dropout's masks are windows on one pool of random numbers, at this many possible places.
MASK_STARTS = 1 << 13
# The average of recent weights is updated this many times within its span. More would only cost time.
AVERAGE_UPDATES = 8
_TINY = np.float32(1e-20)


def plan_steps(recipe: Recipe, done: int, shares: np.ndarray, lasso: float) -> np.ndarray:
    """The plan for the steps after the first `done`. `shares` is the rate's factor at each."""
    steps, plan = done + 1 + np.arange(len(shares)), np.zeros((len(shares), SEED + 1))
    rates = plan[:, RATE] = recipe.rate * shares
    plan[:, DECAY], plan[:, LASSO], plan[:, RIDGE] = 1 - rates * recipe.weight_decay, rates * lasso, rates
    if recipe.rule == "adam":
        plan[:, RATE], plan[:, EPSILON] = adam_warmed(rates, steps, recipe.square_memory)
    if recipe.averaging:
        every = min(len(shares), max(1, int(recipe.averaging / AVERAGE_UPDATES)))
        due = slice((len(shares) - 1) % every, None, every)
        plan[due, AVERAGING] = 1 - np.exp(
            -every / np.minimum(recipe.averaging, recipe.averaged + steps[due] / 4)
        )
    plan[:, SEED] = steps * 65_537 % 2**30
    return plan


def mask_start(seed: Any, layer: Any, row: Any) -> Any:
    """Where in the pool a row's dropout mask starts: a multiplicative hash."""
    mixed = ((seed + 7919 * layer + row) * 2654435761) & 0x7FFFFFFF
    return (((mixed ^ (mixed >> 15)) * 1597334677) >> 16) & (MASK_STARTS - 1)


def shrinking_factor(mean_square: Any, lasso: Any, ridge: Any) -> Any:
    """Group soft-thresholding, and then a ridge: the factor on all the first-layer weights of one input.

    Adam moves a weight by about the rate times its slope's ratio of signal to noise. So an input whose ratio
    is under the lasso's strength stays at zero, and a useful one is hardly held back.
    """
    return np.maximum(ZERO, ONE - lasso / np.sqrt(mean_square + _TINY)) / (ONE + ridge)
