"""A location-scale model of new targets: `target = prediction + scale(row) * error`.

The errors' quantiles are those of the scaled residuals, as in normalised conformal prediction (Papadopoulos,
Gammerman and Vovk, 2008). The residuals are of fitted rows, so the model says how much larger new ones are.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from downslope.models.intervals.scale import Factor, fit_factors
from downslope.models.losses import Loss
from downslope.tables.block import Block
from downslope.tables.devices import to_host

# Rows that are kept for the residuals. 2,000 put a 90% interval's coverage within 0.7 points, and copying one
# row in 40 takes a few percent of the quickest fit.
LEAST_ROWS, MOST_ROWS, ONE_IN, MOST_CELLS = 2000, 10_000, 40, 4_000_000
KEPT_QUANTILES = 200
_EVENLY = np.arange(MOST_ROWS) * ((5**0.5 - 1) / 2) % 1  # Any start of it covers 0 to 1, with no pattern.


def keep_rows(block: Block, one_in: int = ONE_IN) -> Block:
    """A copy of some rows of `block`, from which to measure the noise when it is needed."""
    size = max(LEAST_ROWS, min(len(block) // one_in, MOST_ROWS))
    size = min(size, max(LEAST_ROWS // 10, MOST_CELLS * len(block) // block.cells))
    if block.weight is not None and not block.weight.all():
        counted = to_host(np.flatnonzero(block.weight))
        return block[counted[_spread_over(len(counted), size)]]
    return block[_spread_over(len(block), size)]


def _spread_over(rows: int, size: int) -> np.ndarray:
    return np.arange(rows) if rows <= size else (_EVENLY[:size] * rows).astype(np.intp)


@dataclass(frozen=True, eq=False)
class Noise:
    """`quantiles` has three rows: errors in rising order, and two estimates of the share below each.

    The first is the plain share. The second allows for the floor of a positive loss: a target of 0 says only
    that its error was at most that low.
    """

    factors: list[Factor]
    quantiles: np.ndarray

    @classmethod
    def measure(cls, loss: Loss, sample: Block, raw: np.ndarray, optimism: float) -> Self | None:
        """`raw` holds the sample's predictions. New residuals are `optimism` times as large as these."""
        residuals = sample.target - loss.mean(raw)
        errors = _over(residuals, _scale(loss, [], sample, raw))
        if not np.isfinite(errors * optimism).all():
            return None
        factors, leverage = fit_factors(sample, raw[0], np.abs(errors))
        errors = _over(residuals, _scale(loss, factors, sample, raw)) * optimism * (1 + leverage)
        order = np.argsort(errors)
        errors, weight = errors[order], sample.weights[order] / sample.weights.sum()
        rows, up_to = 1 / (weight @ weight), np.cumsum(weight)
        shares = ((up_to - weight / 2) * rows + 0.5) / (rows + 1)  # With even weights, rank / (rows + 1).
        is_seen = sample.target[order] > 0 if loss.link.multiplies else True
        # Kaplan and Meier's estimate, from the top down, since the zeros are censored from the left.
        steps = np.where(is_seen, np.append(1.0, shares[:-1] / shares[1:]), 1.0)
        censored = shares[-1] * np.append(np.cumprod(steps[:0:-1])[::-1], 1.0)
        places = np.unique(
            np.round((1 - np.cos(np.linspace(0, np.pi, KEPT_QUANTILES))) / 2 * (len(errors) - 1))
        )
        return cls(factors, np.array([errors, shares, censored])[:, places.astype(np.intp)])

    def interval(self, loss: Loss, block: Block, raw: np.ndarray, level: float) -> np.ndarray:
        """Lows and highs (rows, 2). If lows of 0 leave out fewer rows than they may, the highs come down."""
        _, shares, censored = self.quantiles
        tail = (1 - level) / 2
        is_floored = tail < censored[0] > 1.001 * shares[0]
        missed = 0.0 if is_floored else tail if tail < shares[0] else float(np.interp(tail, censored, shares))
        errors = [-np.inf if is_floored else self._error(missed), self._error(missed + level)]
        ends = loss.mean(raw)[:, None] + _scale(loss, self.factors, block, raw)[:, None] * errors
        return np.maximum(ends, 0.0) if loss.link.multiplies else ends

    def _error(self, share: float) -> float:
        """Past the outermost residuals, the tails go on as Student's do."""
        errors, shares, _ = self.quantiles
        if shares[0] <= share <= shares[-1]:
            return float(np.interp(share, shares, errors))
        from scipy.special import stdtrit

        end, freedom = 0 if share < shares[0] else -1, np.clip(1 / shares[0] - 3, 1, 8)
        further = stdtrit(freedom, share) / stdtrit(freedom, shares[end]) - 1 if len(errors) > 1 else 0.0
        return float(errors[end] + (errors[end] - errors[-1 - end]) / 2 * further)

    def recoded(self, slots: np.ndarray, numbers: int) -> Self:
        """After the encoding has gained levels. `slots` has each old slot's new one."""
        factors = list(self.factors)
        for at, each in enumerate(factors):
            if each.column >= numbers:
                order = np.argsort(knots := slots[each.knots.astype(np.intp)].astype(float))
                factors[at] = Factor(each.column, knots[order], each.logs[[*order, -1]])
        return replace(self, factors=factors)

    def arrays(self) -> dict[str, np.ndarray]:
        """Each factor is one array: its column, its knots and its logs."""
        factors = (np.r_[each.column, each.knots, each.logs] for each in self.factors)
        return {"noise.quantiles": self.quantiles} | {f"noise.{at}": each for at, each in enumerate(factors)}

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray]) -> Self | None:
        factors = list[Factor]()
        while (saved := arrays.get(f"noise.{len(factors)}")) is not None:
            factors.append(Factor(int(saved[0]), *np.split(saved[1:], [len(saved) // 2 - 1])))
        return cls(factors, arrays["noise.quantiles"]) if "noise.quantiles" in arrays else None


def _scale(loss: Loss, factors: list[Factor], block: Block, raw: np.ndarray) -> np.ndarray:
    logs: Any = sum(each.at(block, raw[0]) for each in factors)
    return np.sqrt(loss.variance(loss.mean(raw))) * np.exp(logs)


def _over(residuals: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return np.divide(residuals, scale, out=np.zeros_like(residuals), where=scale > 0)
