"""The loop that every solver of the linear models runs in: propose, measure if that pays, test, search."""

import math
from dataclasses import dataclass

import numpy as np

from downslope.descent.bounds import is_flat
from downslope.descent.point import Point, Vector, Walk
from downslope.errors import InputError
from downslope.models.linear.solver.base import Solver
from downslope.models.linear.solver.stopping import ERRORS_LEFT, StoppingRule

FAST = 0.05  # A step that leaves under this share of the gain shows that the Hessian is about right.
DOUBT = 30.0  # How much the gain may be underestimated when steps are slower than that.
UNCHECKED = 10.0  # The most, in allowed gains, that a last step may gain without a look at where it ends.
NEAR = 4.0  # A point is near the bottom once the squared Newton decrement is under this.
FLAT = 1e-11  # The gain, as a share of the loss, below which a long step means that there is no bottom.
STALLED = 1e-9  # The gain, as a share of the loss, that may be left when no step can be told from round-off.


@dataclass(eq=False)
class Optimiser:
    """A solver at work, which may hand over to its successor.

    The chooser may already know the `dependent_groups` of columns, or that the solver `is_unreliable` because
    they nearly repeat. After a walk that ends unbounded, `runaway` is the direction, and `separates_all`
    says whether every row is classed rightly.
    """

    solver: Solver
    dependent_groups: np.ndarray | None = None
    is_unreliable: bool = False
    runaway: Vector | None = None
    separates_all: bool = False

    def walk(self, start: Vector, rule: StoppingRule, from_no_effects: bool = False) -> Walk:
        here = self.solver(start)
        if not math.isfinite(here.loss):
            raise InputError(
                "The loss overflows at the start. Check the size of the target, offset and fixed values."
            )
        self.solver.restart(from_no_effects)
        age, last_gain, least_gain, near = 0, math.inf, math.inf, None
        while True:
            yield here
            if is_flat(here, None, rule.tol):
                return "converged"
            if rule.separates_all(here):
                self.runaway, self.separates_all = here.params, True
                return "unbounded"
            self.solver = solver = self.solver.successor(here)
            step, gain = solver.propose(here)
            noise, scale = solver.noise(here), rule.objective.loss_scale(here)
            allowed = rule.allowed_gain(scale)
            goal = (
                0.0 if rule.tol is not None else goal_gain(rule.precision * scale, allowed, gain / last_gain)
            )
            if near is None and gain * ERRORS_LEFT**2 <= NEAR * allowed:
                near = here.params
            preconditioner = solver.preconditioner
            is_renewed = gain <= max(goal, noise) and self._renew_hessian(here, rule, near)
            steps_left = _steps_left(gain, goal + 1e-6 * noise, gain / last_gain)
            if is_renewed or (
                gain > goal and age and preconditioner.measure_if_it_pays(here, age, steps_left)
            ):
                if is_renewed or preconditioner.is_exact:
                    solver.restart()
                step, gain = solver.propose(here)
                age = 0
            is_done = gain <= goal or 0.5 * least_gain < gain <= noise
            is_spent = gain <= FLAT * scale + 100 * noise or _has_no_curvature(step, gain, scale)
            if is_done or (is_spent and gain > FAST * last_gain):
                if (runaway := rule.runaway(step)) is not None:
                    if is_spent:
                        self.runaway = runaway
                        return "unbounded"
                elif is_done and (gain <= noise or rule.is_settled(here, step)):
                    if gain > allowed + noise:
                        yield Point(here.params + step, here.loss - gain, 0 * here.slope)
                    return "converged"
            if (there := solver.search(here, step) if gain < math.inf else None) is None:
                # With no bottom, the curvature can underflow, or a loss overflow, before the gain fades.
                if (runaway := rule.runaway(step)) is not None:
                    self.runaway = runaway
                    return "unbounded"
                return "converged" if gain <= min(STALLED * abs(here.loss), allowed) + noise else "stalled"
            here, age, last_gain, least_gain = there, age + 1, gain, min(gain, least_gain)

    def _renew_hessian(self, here: Point, rule: StoppingRule, near: Vector | None) -> bool:
        """Before a stop, measure again if the Hessian cannot vouch for it.

        A row that has moved far since the descent was `near` the bottom is barely pinned down, or is running
        away. Only the most exact Hessian can tell which.
        """
        preconditioner = self.solver.preconditioner
        is_sharpened = rule.has_drifted(here, near) and preconditioner.sharpen()
        if is_due := is_sharpened or rule.has_drifted(here, preconditioner.measured_at):
            preconditioner.measure(here.params)
        return is_due


def goal_gain(wanted: float, allowed: float, rate: float) -> float:
    """The gain to stop at, after a step that left the share `rate`. If tiny, the next needs no check."""
    leeway = min(UNCHECKED, 1 / (DOUBT * rate)) if 0 < rate < 1 / DOUBT else 1.0
    return min(wanted, leeway * allowed) / (1.0 if rate < FAST else DOUBT)


def _has_no_curvature(step: Vector, gain: float, scale: float) -> bool:
    """Along a very long step, the curvature sinks into round-off before the gain has faded to `FLAT`."""
    return gain <= 1e4 * FLAT * scale and gain <= 0.1 * FLAT * scale * float(step.dot(step))


def _steps_left(gain: float, goal: float, rate: float) -> float:
    """How many steps reach `goal`, if each leaves the share `rate` of the gain."""
    return math.log(goal / gain) / math.log(rate) if 0 < rate < 1 and goal / gain > 0 else math.inf
