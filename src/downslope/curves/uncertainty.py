"""The covariance of a fitted curve's parameters, `dispersion * inverse(JᵀJ)`, from the Jacobian's SVD."""

import math
from dataclasses import dataclass

import numpy as np

from downslope.descent.bounds import Mask
from downslope.descent.point import Vector

FLAT = 1e-9  # A singular value under this, of a Jacobian with unit columns, is the error of its differences.


@dataclass(frozen=True, eq=False)
class Spread:
    """The covariance is `root @ root.T`, apart from the parameters that are `at_bound` or `loose`.

    `dispersion` is the rise of the loss at one standard error. It was estimated with `freedom` degrees of
    freedom, which are infinite if it is known. `nudges` suit the curve's derivatives at the fit.
    """

    root: Vector
    at_bound: Mask
    loose: Mask
    dispersion: float
    freedom: float
    nudges: Vector

    @property
    def errors(self) -> Vector:
        errors = np.hypot.reduce(self.root, axis=1, initial=0.0)
        return np.where(self.at_bound, np.nan, np.where(self.loose, np.inf, errors))

    @property
    def covariance(self) -> Vector:
        covariance, unknown = self.root @ self.root.T, self.at_bound | self.loose
        covariance[unknown] = covariance[:, unknown] = np.nan
        covariance[self.loose, self.loose] = np.inf
        return covariance

    def critical_value(self, level: float) -> float:
        """How many standard errors reach to the end of an interval."""
        from scipy.special import ndtri, stdtrit

        tail = (1 + level) / 2
        return float(ndtri(tail) if self.freedom == math.inf else stdtrit(self.freedom, tail))


def inverse_root(rows: Vector, moving: Mask) -> tuple[Vector, Mask]:
    """A root of `inverse(rows @ rows.T)` among the `moving` parameters, and those that it leaves loose."""
    root, loose = np.zeros((len(rows), len(rows))), np.zeros(len(rows), dtype=bool)
    if moving.any():
        sizes = np.abs(rows[moving]).max(axis=1, keepdims=True)
        sizes[sizes == 0] = 1.0
        triangle = np.linalg.qr((rows[moving] / sizes).T, mode="r")
        _, singular, axes = np.linalg.svd(triangle)
        firm = singular > FLAT * singular[0]
        root[moving, : firm.sum()] = axes[firm].T / singular[firm] / sizes
        loose[moving] = (np.abs(axes[~firm]) > 1e-4).any(axis=0)
    return root, loose
