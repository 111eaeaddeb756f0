"""What a model keeps of its rows: their mean loss to second order around the fit, in bounded size."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from downslope.models.model import Arrays

MOST_COEFFICIENTS = 512  # With a whole Hessian, which then takes 2 MB of the model file.


@dataclass(frozen=True, eq=False)
class Expansion:
    """In the units of the descended vector, and without any penalty.

    `hessian` covers, for each output, the design's `columns`, centred at `centre`. Any other column counts as
    unrelated to the rest, so its `variance` (width,) tells its curvature. `slope` (outputs, width) is None
    after `fit`, where the penalty tells it.
    """

    columns: np.ndarray
    centre: np.ndarray
    hessian: np.ndarray
    variance: np.ndarray
    slope: np.ndarray | None = None

    def arrays(self) -> Arrays:
        return {f"expansion.{name}": array for name, array in vars(self).items() if array is not None}

    @classmethod
    def restore(cls, arrays: Arrays) -> Self | None:
        found = {
            each.name: arrays[key] for each in fields(cls) if (key := f"expansion.{each.name}") in arrays
        }
        return cls(**found) if found else None


def leading_block(columns: np.ndarray, hessian: np.ndarray, outputs: int) -> tuple[np.ndarray, np.ndarray]:
    """As many of the first `columns` as are kept, with their part of a Hessian that may have more entries."""
    kept, size = min(len(columns), MOST_COEFFICIENTS // outputs), outputs * len(columns)
    if kept == len(columns):
        return columns, hessian[:size, :size]
    entries = np.arange(size).reshape(outputs, -1)[:, :kept].ravel()
    return columns[:kept], hessian[np.ix_(entries, entries)]
