"""The Laplace approximation to the coefficients' posterior, which is also the descent's preconditioner.

Only the coefficients with the most freedom are taken jointly. The others are fast waves, rare levels or the
levels of a large category, which hardly overlap the rest, and count as independent.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from downslope.engines.engine import Engine, add_up
from downslope.models.additive.design import Design
from downslope.models.additive.passes import Passes
from downslope.models.additive.smoothing import Cavities
from downslope.models.linear.preconditioners.factors import inverse_root

# More joint coefficients save passes, but their inverse grows with the cube. So that cube keeps pace with the
# rows, between these limits.
JOINT_CUBED_A_ROW, FEWEST_JOINT, MOST_JOINT = 25_000, 900, 2500
WEAK = 0.02  # Degrees of freedom under which a coefficient is not worth a place among them.


@dataclass(frozen=True, eq=False)
class Hessian:
    """For each output: the upper triangle between the `measured` coefficients, and all the diagonal."""

    measured: np.ndarray
    dense: np.ndarray
    diagonal: np.ndarray

    @classmethod
    def measure(
        cls, engine: Engine, design: Design, passes: Passes, variance: np.ndarray, rows: float
    ) -> Self:
        most = int(
            np.clip(np.cbrt(JOINT_CUBED_A_ROW * rows), FEWEST_JOINT, MOST_JOINT)
            / np.cbrt(passes.loss.outputs)
        )
        is_measured = np.arange(design.size) >= design.dense.start
        if is_measured.sum() > most:
            is_measured &= variance > np.sort(variance[design.dense])[-most - 1] * (1 + 1e-6)
        terms = zip(design.terms, design.spans, strict=True)
        bases = [term.basis[:, is_measured[span]] for term, span in terms if term.basis is not None]
        return cls(np.flatnonzero(is_measured), *add_up(engine.map(partial(passes.hessian, design, bases))))


@dataclass(frozen=True, eq=False)
class Posterior:
    """`roots` has for each output an R, with R @ R.T the covariance of the `joint` coefficients.

    `own` is every coefficient's posterior variance, and `information` how much of its inverse the rows gave.
    """

    joint: np.ndarray
    roots: list[np.ndarray]
    own: np.ndarray
    information: np.ndarray

    @classmethod
    def of(cls, hessian: Hessian, dispersion: float, variance: np.ndarray) -> Self:
        """`variance` is each coefficient's under the prior."""
        information = hessian.diagonal / dispersion
        places = np.flatnonzero((information.max(axis=0) * variance)[hessian.measured] > WEAK)
        joint = hessian.measured[places]
        own, roots, spread = variance / (1 + information * variance), [], np.sqrt(variance[joint])
        for output, dense in enumerate(hessian.dense):
            matrix = np.triu(dense.take(places, 0).take(places, 1), 1)
            matrix += matrix.T
            matrix *= np.outer(spread, spread / dispersion)
            np.fill_diagonal(matrix, 1 + information[output, joint] * variance[joint])
            root = inverse_root(matrix, by_scipy=True) if len(joint) else matrix
            left = np.minimum(np.einsum("ij,ij->i", root, root), 1.0)
            own[output, joint], information[output, joint] = left * spread**2, (1 / left - 1) / spread**2
            roots.append(root * spread[:, None])
        return cls(joint, roots, own, information)

    def solve(self, slope: np.ndarray) -> np.ndarray:
        """The covariance times a flat vector. Moving all classes alike changes no chance, and is left out."""
        slope = slope.reshape(self.own.shape)
        step = slope * self.own
        for output, root in enumerate(self.roots):
            step[output, self.joint] = root @ (slope[output, self.joint] @ root)
        return (step - step.mean(axis=0) if len(step) > 1 else step).ravel()

    def cavities(self, coef: np.ndarray) -> Cavities:
        return Cavities(coef / np.where(self.own > 0, self.own, 1.0), self.information)
