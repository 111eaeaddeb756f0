"""What a descent leaves behind: where it ended, what it cost, and what it noticed."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from downslope.descent.bounds import Bounds
from downslope.descent.history import History
from downslope.descent.point import Objective, Point, Stop, Vector
from downslope.descent.spread import Spread
from downslope.errors import InputError, check_choice
from downslope.words import count, number

if TYPE_CHECKING:
    import polars as pl

_VERDICTS = {
    "converged": "Reached the bottom after {epochs}",
    "budget": "Used all {epochs}",
    "diverged": "Diverged after {epochs}",
    "unbounded": "Found no bottom in {epochs}",
    "stalled": "Stalled short of a bottom after {epochs}",
    "infeasible": "Could not meet the constraints in {epochs}",
    "interrupted": "Was stopped after {epochs}",
}


class DescentWarning(UserWarning):
    """A descent or a prediction went wrong. The message names the cause and what to change.

    A descent's warnings are also in `run.findings`. A healthy run issues none.

    Examples
    --------
    To make each one an error:

    >>> import warnings
    >>> from downslope import DescentWarning, minimize
    >>> with warnings.catch_warnings(action="error", category=DescentWarning):
    ...     minimize(lambda w: w * w, 1, learning_rate=1.5, epochs=5)
    Traceback (most recent call last):
    downslope.descent.run.DescentWarning: The loss grew from 1 to 1,024. ...
    """


@dataclass(frozen=True)
class Finding:
    """Something the user should know.

    Attributes
    ----------
    kind : str
        A fixed name for a program to test, such as "rate_too_big" or "undetermined".
    message : str
        What happened and what to change, in plain words.
    fault : bool
        Whether it spoils the result. Those that do also issue a `DescentWarning`.

    Examples
    --------
    >>> from downslope import minimize
    >>> run = minimize(lambda p: (p[0] + p[1] - 1) ** 2, [0, 0])
    >>> [(finding.kind, finding.fault) for finding in run.findings]
    [('undetermined', False)]
    """

    kind: str
    message: str
    fault: bool = False

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True, eq=False)
class Valley:
    """A distinct bottom, and how many starts led to it. Among several, `flat` is `params` as a vector."""

    params: Any
    loss: float
    starts: int = 1
    flat: Vector | None = field(default=None, repr=False)


@dataclass(frozen=True)
class ConstraintRow:
    """How `low <= value <= high` stands at the end of a run. `state` is "binds", "slack" or "broken".

    `multiplier` is the slope of the lowest loss by the end that binds: its shadow price.
    """

    name: str
    value: float
    low: float
    high: float
    state: str
    multiplier: float

    @property
    def breach(self) -> float:
        return max(self.low - self.value, self.value - self.high, 0.0)


@dataclass(repr=False, eq=False)
class Run:
    """The record of one descent.

    `minimize` and `fit_curve` return one, and a fitted model keeps one as `run_`.

    Attributes
    ----------
    params : same shape as the start
        The best point of the path; with a `learning_rate`, the last finite one.
    loss : float
        The loss there.
    converged : bool
        Whether that is a bottom.
    stop : str
        "converged", "budget", "diverged", "unbounded", "stalled", "infeasible" or "interrupted".
    findings : list of Finding
        What went wrong, or is worth knowing.
    epochs, kept_epoch, evaluations : int
        The epochs taken, the one that gave the result, and the calls of the function.
    history : History
        `history.loss[i]`, `.params[i]` and `.gradient[i]` are those after epoch `i`; 0 is the start.
    max_learning_rate : float or None
        The largest rate at which plain descent is stable, where that is known.
    valleys : list of Valley
        The distinct bottoms that `starts` led to, lowest first.
    constraints : list of ConstraintRow
        How each constraint stands at the end.
    violation : float
        The worst breach of a constraint, in its own units.
    settings : dict
        What was chosen for the user, as plain JSON values.
    story : list of str
        The sentences that tell how the descent was done.

    Notes
    -----
    `point` is the result as a flat vector. A run from `minimize` also has `objective`, which gives the loss
    and slope at any such vector, and `bounds`, which says where each position may go (None: anywhere).
    `errors` finds the covariance for a kind of loss, and `spreads` keeps it. A pickled run leaves both
    functions behind.

    Examples
    --------
    >>> from downslope import minimize
    >>> run = minimize(lambda w: (w - 12) ** 2, 2, learning_rate=0.25, epochs=3)
    >>> run.history.params
    [2.0, 7.0, 9.5, 10.75]
    >>> print(run.explain())
    Used all 3 epochs: the loss fell from 100 to 1.562.
    ...
    >>> run.report("descent.html")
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
    valleys: list[Valley] = field(default_factory=list)
    objective: Objective | None = None
    bounds: Bounds | None = None
    errors: Callable[[str | None], Spread] | None = None
    spreads: dict[str | None, Spread] = field(default_factory=dict)
    violation: float = 0.0
    constraints: list[ConstraintRow] = field(default_factory=list)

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
        return "\n".join([headline(self), *self.story, *(f"- {finding}" for finding in self.findings)])

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the descent as one HTML file that works offline. It calls the function for a second or so."""
        _reports().write_report(self, path)

    def _repr_html_(self) -> str:
        return _reports().notebook_report(self)

    def standard_errors(self, kind: str | None = None) -> Any:
        """In the shape of `params`: 0 if fixed, NaN at a bound or by a jump, and infinite if not pinned down.

        Parameters
        ----------
        kind : {"likelihood", "chi2"}, optional
            What a loss of one number is: a summed negative log-likelihood, or a sum of squares over known
            variances. Residuals need none, and are scaled by their own spread unless it is "chi2".

        Examples
        --------
        >>> from downslope import minimize
        >>> run = minimize(lambda mean: ((mean - 3) / 0.5) ** 2, 0)
        >>> round(run.standard_errors(kind="chi2"), 6)
        0.5
        """
        return self.history.layout.shape(self._spread_or_doubt(kind).errors)

    def covariance(self, kind: str | None = None) -> Vector:
        """The parameters' covariance matrix, in the order of the numbers in `params`.

        `kind` is as in `standard_errors`.
        """
        return self._spread_or_doubt(kind).covariance

    def summary(self, level: float = 0.95, kind: str | None = None) -> "pl.DataFrame":
        """A row for each parameter: its value, its standard error and its interval, or why it has none.

        `level` is the chance that an interval covers the truth, and `kind` is as in `standard_errors`.
        """
        return self._spread(kind).table(self.history.layout, self.point.params, self.bounds, level)

    def _spread(self, kind: str | None) -> Spread:
        if kind is not None:
            check_choice("kind", kind, ("likelihood", "chi2"))
        if kind not in self.spreads:
            if self.errors is None:
                raise InputError(
                    "Standard errors need the function that minimize was given, which this run does not "
                    "hold. For a linear model, use model.summary(X, y)."
                )
            self.spreads[kind] = self.errors(kind)
        return self.spreads[kind]

    def _spread_or_doubt(self, kind: str | None) -> Spread:
        spread = self._spread(kind)
        if doubt := spread.doubt(self.history.layout):
            warn(doubt)
        return spread

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "objective": None, "errors": None}

    def warn_of_faults(self) -> None:
        for finding in self.findings:
            if finding.fault:
                warn(finding.message)

    def __repr__(self) -> str:
        return f"Run(stop={self.stop!r}, loss={self.loss:.6g}, epochs={self.epochs})"


def _ending(run: Run) -> str:
    """How the run ended, with no full stop."""
    return _VERDICTS[run.stop].format(epochs=count(run.epochs, "epoch"))


def verdict(run: Run) -> str:
    """The same in a sentence, with what became of the loss."""
    first = run.history.loss[0]
    if run.loss == first:
        change = f"stayed at {number(first)}"
    else:
        change = f"{'fell' if run.loss < first else 'grew'} from {number(first)} to {number(run.loss)}"
    return f"{_ending(run)}: the loss {change}."


def headline(run: Run) -> str:
    """The verdict for a place above the findings, of which a blow-up's tells of the loss itself."""
    is_told = run.stop == "diverged" and any(each.kind == "rate_too_big" for each in run.findings)
    return f"{_ending(run)}." if is_told else verdict(run)


def _reports() -> Any:
    """The one import that points away from the descent, made only when a page is asked for."""
    from downslope.report import runs

    return runs


_is_quiet = ContextVar("is_quiet", default=False)


@contextmanager
def quietly() -> Iterator[None]:
    """Within this block, and in this thread, nothing warns: for descents of which only one will be kept."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def warn(message: str) -> None:
    """Issue a `DescentWarning` that points at the user's own line."""
    if _is_quiet.get():
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "downslope":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DescentWarning, stacklevel=level)
