"""A fitted curve: the `Run` that found it, its readings, and what follows from them."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from downslope.curves.jacobian import jacobian
from downslope.curves.problem import Problem, as_real
from downslope.curves.uncertainty import Spread
from downslope.descent.point import Vector
from downslope.descent.run import Run, Valley
from downslope.errors import InputError, check_number

if TYPE_CHECKING:
    import polars as pl


@dataclass(repr=False, eq=False, kw_only=True)
class CurveFit(Run):
    """What `fit_curve` returns.

    `x`, `y`, `sigma` and `weights` are the readings that were fitted, which `used` marks among those given.
    `residuals` is `y` less the curve, and `chi2` the sum of their squares, over `sigma` or times `weights`.
    `freedom` is the number of readings less that of free parameters. `rivals` are other fits that are about
    as good, best first. A pickled fit leaves its curve behind.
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
    problem: Problem | None

    @property
    def left_out(self) -> int:
        """How many readings were masked or missing, or had no weight."""
        return len(self.used) - len(self.y)

    @property
    def reduced_chi2(self) -> float:
        return self.chi2 / self.freedom if self.freedom else math.nan

    def standard_errors(self) -> Any:
        """By name: 0 if fixed, NaN at a bound, and infinite if the readings do not pin a parameter down."""
        return self.history.layout.shape(self.spread.errors)

    def covariance(self) -> Vector:
        """The parameters' covariance matrix, in the order of `params`."""
        return self.spread.covariance

    def correlation(self) -> Vector:
        """The parameters' correlation matrix, in the order of `params`."""
        with np.errstate(all="ignore"):
            return self.spread.covariance / self.spread.errors / self.spread.errors[:, None]

    def summary(self, level: float = 0.95) -> "pl.DataFrame":
        """A row for each parameter: its value, its standard error, and the interval that they give."""
        import polars as pl

        values, errors, spread = self.point.params, self.spread.errors, self.spread
        width = self._critical_value(level) * errors
        notes = np.select(
            [spread.at_bound, spread.loose, spread.nudges == 0],
            ["at its bound", "not pinned down", "fixed"],
            "",
        )
        names = [self.history.layout.name(at) for at in range(len(values))]
        table = {"parameter": names, "value": values, "std_error": errors}
        table |= {"low": values - width, "high": values + width}
        table["note"] = pl.Series([note or None for note in notes.tolist()], dtype=pl.String)
        return pl.DataFrame(table, nan_to_null=True)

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
            rows, _ = jacobian(lambda at: as_real(problem.values(at)), params, problem.bounds, spread.nudges)
            errors = np.hypot.reduce(spread.root.T @ rows, axis=0, initial=0.0)
            width, middle = (self._critical_value(level) * errors).view(self.y.dtype), problem.values(params)
            return np.stack([middle - width, middle + width], axis=-1).reshape(*shape, 2)

    def _critical_value(self, level: float) -> float:
        check_number("level", level, above=0, most=1 - 1e-12)
        return self.spread.critical_value(level)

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
