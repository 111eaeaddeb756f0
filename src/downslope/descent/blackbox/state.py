"""What the stages of a black-box descent hand to each other."""

from collections.abc import Generator
from dataclasses import dataclass

from downslope.descent.blackbox.local_model import LocalModel
from downslope.descent.blackbox.objective import BlackBox
from downslope.descent.blackbox.optimality import Verdict
from downslope.descent.point import Point, Vector


@dataclass(frozen=True, slots=True)
class State:
    """Where a descent stands, with all that it has learnt of the `box`, and the `verdict` if it ended here.

    The trust region leaves its `model`, and L-BFGS the Hessian's `largest` eigenvalue if it found that.
    `flat` holds the positions along which the loss is level. `is_blind` says that a search got here after the
    trust region had failed, with no corner to account for that. `sizes` are those that Newton's method began
    with, and `margin` is the fall that the proof of a corner leaves open.
    """

    box: BlackBox
    point: Point
    verdict: Verdict = "budget"
    model: LocalModel | None = None
    largest: float = 0.0
    flat: tuple[int, ...] = ()
    is_blind: bool = False
    sizes: Vector | None = None
    margin: float = 0.0


Solver = Generator[State, None, State]  # Yields the state after each epoch, and returns the last, judged.


def at_most(epochs: int, solver: Solver) -> Solver:
    """The solver, cut short after `epochs`."""
    try:
        for _ in range(epochs):
            yield (state := next(solver))
    except StopIteration as end:
        return end.value
    return state
