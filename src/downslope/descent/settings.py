"""The options that `minimize` and the models share, checked once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.descent.first_order.rules import RULES
from downslope.descent.first_order.schedules import SCHEDULES, Schedule
from downslope.descent.run import Run
from downslope.errors import InputError, check_choice, check_number

METHODS = ("auto", *RULES)


@dataclass(frozen=True)
class Settings:
    """How to descend. None leaves a choice to downslope; `random_state=None` is the fixed default seed."""

    method: str = "auto"
    learning_rate: float | None = None
    schedule: Schedule = "constant"
    epochs: int | None = None
    tol: float | None = None
    batch_size: int | None = None
    callback: Callable[[Run], Any] | None = None
    progress: bool | None = None
    random_state: int | np.random.Generator | np.random.RandomState | None = None

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_number("learning_rate", self.learning_rate, above=0)
        if not callable(self.schedule):
            check_choice("schedule", self.schedule, SCHEDULES)
        check_number("epochs", self.epochs, least=0, whole=True)
        check_number("tol", self.tol, least=0)
        check_number("batch_size", self.batch_size, least=1, whole=True)
        if self.callback is not None and not callable(self.callback):
            raise InputError(f"callback must be a function of the run, not {self.callback!r}.")
        check_choice("progress", self.progress, (None, True, False))
        if not isinstance(self.random_state, np.random.Generator | np.random.RandomState):
            check_number("random_state", self.random_state, least=0, whole=True)

    @property
    def textbook(self) -> bool:
        """Whether the options ask for one of the textbook rules, and not for a second-order method."""
        has_rate = self.learning_rate is not None or self.schedule != "constant"
        return self.method != "auto" or has_rate or self.batch_size is not None

    @property
    def rule(self) -> str:
        """The key in `RULES` of the textbook rule."""
        return "gd" if self.method == "auto" else self.method

    def random(self) -> np.random.Generator:
        if isinstance(self.random_state, np.random.RandomState):
            return np.random.default_rng(self.random_state.randint(2**31))
        return np.random.default_rng(0 if self.random_state is None else self.random_state)
