"""The covariance of a run's parameters, with the reason wherever there is none, and Wald's intervals."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from downslope.descent.bounds import Bounds, Mask, clip
from downslope.descent.distributions import critical_values
from downslope.descent.point import Layout, Vector
from downslope.errors import check_number
from downslope.words import listing

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False)
class Spread:
    """The covariance is `root @ root.T`, apart from the parameters that are `at_bound` or `loose`.

    `dispersion` is the rise of the loss at one standard error. It was estimated with `freedom` degrees of
    freedom, which are infinite if it is known. If the loss is `rough` along any parameter, its curvature
    means nothing, and the root is NaN for all that are not `held`.
    """

    root: Vector
    held: Mask
    at_bound: Mask
    loose: Mask
    rough: Mask
    dispersion: float
    freedom: float

    @property
    def errors(self) -> Vector:
        errors = np.hypot.reduce(self.root, axis=1, initial=0.0)
        return np.where(self.at_bound, np.nan, np.where(self.loose, np.inf, errors))

    @property
    def covariance(self) -> Vector:
        covariance, unknown = self.root @ self.root.T, self.at_bound | self.loose
        covariance[unknown] = covariance[:, unknown] = np.nan
        covariance[self.loose, self.loose] = np.inf
        covariance[self.held] = covariance[:, self.held] = 0.0
        return covariance

    def critical_value(self, level: float) -> float:
        """How many standard errors reach to the end of an interval."""
        check_number("level", level, above=0, most=1 - 1e-12)
        return float(critical_values(level, np.array([self.freedom]))[0]) if self.freedom > 0 else np.nan

    def table(self, layout: Layout, values: Vector, bounds: Bounds | None, level: float) -> "pl.DataFrame":
        import polars as pl

        errors = self.errors
        width = self.critical_value(level) * errors
        reasons = {
            "fixed": self.held,
            "at its bound": self.at_bound,
            "not pinned down": self.loose,
            "beside a jump or a corner": self.rough,
            "depends on one beside a jump or a corner": np.full(len(values), self.rough.any()),
        }
        notes = np.select(list(reasons.values()), list(reasons), "").tolist()
        table = {
            "parameter": [layout.name(at) for at in range(len(values))],
            "value": values,
            "std_error": errors,
            "low": clip(values - width, bounds),
            "high": clip(values + width, bounds),
            "note": pl.Series([note or None for note in notes], dtype=pl.String),
        }
        return pl.DataFrame(table, nan_to_null=True)

    def doubt(self, layout: Layout) -> str | None:
        """Why errors are missing, for results that have no room for a note."""
        names = listing(map(layout.name, np.flatnonzero(self.rough | self.loose).tolist()))
        if self.rough.any():
            return (
                f"The loss has a jump, a corner or an edge along {names}, or is too noisy there, so its "
                "curvature gives no standard errors. Refit on resampled data to get them."
            )
        if self.loose.any():
            return f"The loss does not curve up along {names}, so there is no finite standard error."
        return None
