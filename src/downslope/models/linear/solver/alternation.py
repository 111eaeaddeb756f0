"""Fitting a loss's shape in turns with the coefficients, as `glm.nb` does (Venables and Ripley, 2002).

A dispersion and the coefficients hardly affect each other's best values, so a few turns settle both.
"""

import math

from downslope.descent.point import Point, Stop, Vector, Walk
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.setup import Setup
from downslope.models.linear.solver.loop import FAST, Optimiser, goal_gain
from downslope.models.linear.solver.stopping import StoppingRule
from downslope.models.losses import Loss
from downslope.models.losses.base import SHAPE_STEPS

NEAR = 0.1  # After a step that changes the shape by under this share, the next can wait for the next turn.


def walk_in_turns(optimiser: Optimiser, start: Vector, rule: StoppingRule, from_no_effects: bool) -> Walk:
    """It ends when a new shape would gain no more than the rule allows. The objective keeps the last one.

    If there is no bottom, there is none at any shape. The turns go on even so, since the coefficients that
    do not run away must still reach their limit.
    """
    params, gain = start, math.inf
    stop: Stop = "converged"
    is_quick = rule.certifies and rule.tol is None  # Until a step gains too little, as a poor sample's may.
    if not optimiser.solver.objective.loss.shape:  # Any other was fitted already, as to a sample.
        _change_loss(optimiser, _refitted(optimiser.solver.objective, params)[0], params)
    while True:
        walk = optimiser.walk(params, rule, from_no_effects)
        try:
            while True:
                yield (here := next(walk))
        except StopIteration as end:
            if end.value == "unbounded":
                stop = end.value
            elif end.value != "converged":
                return end.value
        params, last_gain, from_no_effects = here.params, gain, False
        objective, allowed = optimiser.solver.objective, rule.allowed_gain(here.loss)
        loss, gain = (is_quick and _stepped(rule.setup, objective, params)) or _refitted(objective, params)
        wanted, is_quick = rule.precision * here.loss, is_quick and gain < FAST * last_gain
        if gain <= min(wanted, allowed) or 0.5 * last_gain < gain <= optimiser.solver.noise(here):
            return stop
        if is_quick and gain <= goal_gain(wanted, allowed, gain / last_gain):
            objective.change_loss(loss)
            yield Point(params, here.loss - gain, here.slope)
            return stop
        _change_loss(optimiser, loss, params)


def _change_loss(optimiser: Optimiser, loss: Loss, params: Vector) -> None:
    optimiser.solver.objective.change_loss(loss)
    optimiser.solver.preconditioner.measure(params)


def _stepped(setup: Setup, objective: LinearObjective, params: Vector) -> tuple[Loss, float] | None:
    """`_refitted` with no pass: the slope is the last pass's, and the curvature the sample's."""
    if not setup.sample or (slope := objective.shape_slope()) is None:
        return None
    sample, shape = setup.on_sample(objective), objective.loss.shape
    sums = sample.add_up_rows(params, objective.loss.shape_sums) / sample.total_weight
    sums[0] = slope / objective.total_weight
    loss = objective.loss.with_better_shape(sums)
    return (
        (loss, abs(sums[0] * (loss.shape - shape)) / 2) if abs(loss.shape - shape) <= NEAR * shape else None
    )


def _refitted(objective: LinearObjective, params: Vector) -> tuple[Loss, float]:
    """The loss with about the best shape for these coefficients, and roughly what that gains."""
    loss, gain = objective.loss, 0.0
    for _ in range(SHAPE_STEPS):
        sums = objective.add_up_rows(params, loss.shape_sums)
        before, loss = loss.shape, loss.with_better_shape(sums)
        gain += abs(sums[0] * (loss.shape - before)) / 2 / objective.total_weight
        if abs(loss.shape - before) <= NEAR * before:
            break
    return loss, gain
