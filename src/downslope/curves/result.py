"""A fitted curve: the `Run` that found it, its readings, and what follows from them."""

import math
import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from downslope.curves.jacobian import jacobian
from downslope.curves.problem import Problem, as_real
from downslope.curves.profile import Profile
from downslope.descent.point import Vector
from downslope.descent.run import Run, Valley, warn
from downslope.descent.spread import Spread
from downslope.errors import InputError
from downslope.words import number


@dataclass(repr=False, eq=False, kw_only=True)
class CurveFit(Run):
    """What `fit_curve` returns.

    It has all that a `Run` has. A pickled fit leaves its curve behind.

    Attributes
    ----------
    x, y, sigma, weights
        The readings that were fitted.
    used : array of bool
        Which of the given readings those are.
    residuals : array
        `y` less the curve.
    chi2 : float
        The sum of their squares, over `sigma` or times `weights`.
    freedom : int
        The number of readings less that of free parameters.
    rivals : list of Valley
        Other fits that are about as good, best first.
    """

    x: Any
    y: np.ndarray
    sigma: np.ndarray | None
    weights: np.ndarray | None
    used: np.ndarray
    residuals: np.ndarray
    chi2: float
    freedom: int
    rivals: list[Valley]
    spread: Spread
    nudges: Vector
    problem: Problem | None
    profiled: dict[tuple[int, float], tuple[float, float, float]] = field(default_factory=dict)

    @property
    def left_out(self) -> int:
        """How many readings were masked or missing, or had no weight."""
        return len(self.used) - len(self.y)

    @property
    def reduced_chi2(self) -> float:
        return self.chi2 / self.freedom if self.freedom else math.nan

    def _spread(self, kind: str | None) -> Spread:
        if kind is not None:
            raise InputError(
                "A curve's errors need no kind. Give fit_curve sigma if the readings' are known."
            )
        return self.spread

    def correlation(self) -> Vector:
        """The parameters' correlation matrix, in the order of `params`."""
        with np.errstate(all="ignore"):
            return self.spread.covariance / self.spread.errors / self.spread.errors[:, None]

    def interval(self, name: Any, level: float = 0.95) -> tuple[float, float]:
        """A parameter's interval by profile, which holds also where the loss is no parabola.

        An end that the readings do not limit is the parameter's bound, or infinite.
        """
        problem, critical = self._problem(), self.spread.critical_value(level)
        if self.constraints:
            raise InputError("A fit with constraints has no intervals by profile. Use summary().")
        positions = problem.curve.shape.positions(name, "interval")
        if len(positions) > 1:
            raise InputError(f"{name!r} holds several numbers. Name one, such as '{name}[0]'.")
        at = positions[0]
        value, dispersion = float(self.point.params[at]), self.spread.dispersion
        if not problem.bounds.free[at] or dispersion == 0:
            return value, value
        if math.isnan(dispersion):
            return math.nan, math.nan
        if (key := (at, level)) not in self.profiled:  # Each end costs many descents.
            with np.errstate(all="ignore"):
                profile = Profile(problem, self.point, self.spread, at, self.nudges[at])
                self.profiled[key] = profile.end(-1, critical), profile.end(1, critical), profile.lowest
        low, high, lowest = self.profiled[key]
        if lowest < self.loss - 0.01 * dispersion - problem.round_off:
            warn(
                f"The profile of {name!r} met a loss of {number(lowest)}, below the fit's "
                f"{number(self.loss)}, so this interval is not that of the best fit. Fit with no start."
            )
        return low, high

    def predict(self, x: Any = None, params: Any = None) -> Any:
        """The curve at `x`, by default that of the readings. `params` may be another's, such as a rival's."""
        problem, shape = self._at(x)
        flat = self.point.params if params is None else problem.curve.shape.flatten(params, "params")
        with np.errstate(all="ignore"):
            return np.array(problem.values(flat)).reshape(shape)[()]

    def band(self, x: Any = None, level: float = 0.95) -> np.ndarray:
        """A row (low, high) for each x, between which the true curve lies with the chance `level`."""
        (problem, shape), params, spread = self._at(x), self.point.params, self.spread
        with np.errstate(all="ignore"):
            rows, _ = jacobian(lambda at: as_real(problem.values(at)), params, problem.bounds, self.nudges)
            errors = np.hypot.reduce(spread.root.T @ rows, axis=0, initial=0.0)
            width, middle = (spread.critical_value(level) * errors).view(self.y.dtype), problem.values(params)
            return np.stack([middle - width, middle + width], axis=-1).reshape(*shape, 2)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, and then its descent, as one HTML file that works offline."""
        from downslope.report.curve.writing import write_report

        write_report(self, path)

    def _repr_html_(self) -> str:
        from downslope.report.curve.writing import notebook_report

        return notebook_report(self)

    def _problem(self) -> Problem:
        if self.problem is None:
            raise InputError("This needs the curve's function, which a pickled fit leaves behind.")
        return self.problem

    def _at(self, x: Any) -> tuple[Problem, tuple[int, ...]]:
        problem = self._problem()
        if x is None:
            return problem, self.y.shape
        places, shape = problem.x.like(x)
        return Problem(problem.curve, places, None, self.y[:0], None, problem.bounds), shape

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "problem": None}

    def __repr__(self) -> str:
        name, errors = self.history.layout.name, self.spread.errors
        values = (f"{name(at)}={value:.6g} ± {errors[at]:.2g}" for at, value in enumerate(self.point.params))
        return f"CurveFit({', '.join(values)}, stop={self.stop!r})"
