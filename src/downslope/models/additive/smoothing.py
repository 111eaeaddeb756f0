"""Choosing the penalties by marginal likelihood, with the updates of Fellner and Schall.

See Wood and Fasiolo, "A generalized Fellner-Schall method for smoothing parameter optimization" (2017).
A component's prior variance is multiplied by the ratio of the squared slope that it meets to the one that it
expects. That is safe but slow, so the steps lengthen while they keep their direction, as in Rprop.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

SPENT = 0.005  # Degrees of freedom under which a shrinking component is switched off.
LONGEST_STRIDE = 8.0
STEPS = (-2.5, 3.5)  # The furthest that a variance's log may move at once.


@dataclass(frozen=True, eq=False)
class Cavities:
    """What the rows say of each coefficient b, once its own prior is taken out of the posterior.

    Its log-likelihood is `score * b - information * b**2 / 2`. Both are (outputs, coefficients).
    """

    score: np.ndarray
    information: np.ndarray

    def __getitem__(self, span: slice) -> "Cavities":
        return Cavities(self.score[:, span], self.information[:, span])

    def evidence(self, variance: np.ndarray) -> np.ndarray:
        """The log marginal likelihood of each coefficient's prior `variance`, over that of none."""
        known = self.information * variance
        return 0.5 * (self.score**2 * variance / (1 + known) - np.log1p(known)).sum(axis=0)

    def freedom(self, variance: np.ndarray) -> np.ndarray:
        """Each coefficient's effective degrees of freedom."""
        known = self.information * variance
        return (known / (1 + known)).sum(axis=0)


@dataclass(frozen=True, eq=False)
class Smoothing:
    """The prior `variances` of a term's components, with the `stride` and log `ratio` of the last step."""

    variances: np.ndarray
    stride: np.ndarray | float = 1.0
    ratio: np.ndarray | float = 0.0

    def updated(self, spectra: np.ndarray, cavities: Cavities, most: float, toll: float) -> Self:
        shrink = 1 / (1 + cavities.information * (self.variances @ spectra))
        met = spectra @ np.square(cavities.score * shrink).sum(axis=0)
        each = cavities.information * shrink
        expected = np.maximum(spectra @ each.sum(axis=0), 1e-300)
        freedom = self.variances * expected
        # A toll on the first degrees of freedom switches off a component that only fits noise. By chance,
        # one that is spread over k coefficients finds about √k of them.
        shares = spectra * each[:, None] / expected[:, None]
        chance = 1 / np.sqrt(np.square(shares).sum(axis=(0, 2)).clip(1e-12, 1.0))
        due = toll / np.sqrt(chance) * np.exp(-freedom / chance)
        ratio = np.log(np.maximum(met / expected / (1 + due), 1e-9))
        turn = np.sign(ratio * self.ratio)
        stride = np.clip(self.stride * np.where(turn < 0, 1 / 3, 1 + turn), 0.7, LONGEST_STRIDE)
        variances = np.minimum(self.variances * np.exp(np.clip(stride * ratio, *STEPS)), most)
        return type(self)(variances * ((freedom > SPENT) | (ratio > 0)), stride, ratio)
