"""What a descent leaves behind: where it ended, what it cost, and what it noticed."""

import sys
import warnings
from dataclasses import dataclass, field
from typing import Any

from downslope.descent.explanation import explain
from downslope.descent.history import History
from downslope.descent.point import Point, Stop


class DescentWarning(UserWarning):
    """A descent or a prediction went wrong. The message names the cause and what to change."""


@dataclass(frozen=True)
class Finding:
    """Something the user should know. `fault` marks those that spoil the result, which also warn."""

    kind: str
    message: str
    fault: bool = False

    def __str__(self) -> str:
        return self.message


@dataclass(repr=False, eq=False)
class Run:
    """The record of one descent.

    `point` is the result, reached after `kept_epoch` epochs. `settings` holds what was chosen for the user,
    as plain JSON values, and `story` the sentences that tell how the descent was done.
    """

    history: History
    point: Point
    kept_epoch: int = 0
    stop: Stop = "budget"
    evaluations: int = 0
    findings: list[Finding] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    story: list[str] = field(default_factory=list)
    max_learning_rate: float | None = None

    @property
    def params(self) -> Any:
        return self.history.layout.shape(self.point.params.copy())

    @property
    def loss(self) -> float:
        return float(self.point.loss)

    @property
    def epochs(self) -> int:
        return len(self.history) - 1

    @property
    def converged(self) -> bool:
        return self.stop == "converged"

    def explain(self) -> str:
        """The descent in words."""
        return explain(self)

    def warn_of_faults(self) -> None:
        for finding in self.findings:
            if finding.fault:
                warn(finding.message)

    def __repr__(self) -> str:
        return f"Run(stop={self.stop!r}, loss={self.loss:.6g}, epochs={self.epochs})"


def warn(message: str) -> None:
    """Issue a `DescentWarning` that points at the user's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "downslope":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DescentWarning, stacklevel=level)
