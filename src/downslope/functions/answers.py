"""What the user's function returns, read as one real number or as one flat vector of real residuals."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.descent.bounds import Mask
from downslope.descent.point import Vector
from downslope.errors import InputError
from downslope.functions.autodiff.libraries import to_numpy

ROUND_OFF = 1e-5  # The share of a table of residuals that 32-bit arithmetic may blur.


def read_loss(answer: Any, is_start: bool = False) -> float:
    if isinstance(answer, tuple) and len(answer) > 1:
        raise InputError(
            f"The loss must be one number, but the function returned {len(answer)} things. Give a slope "
            "as a function of its own, with gradient=, or pass residuals=True if they are residuals."
        )
    array = _numbers(answer, "The loss must be a number")
    if array.size != 1:
        raise InputError(
            f"The loss must be one number, but has the shape {array.shape}. Add it up, or pass "
            "residuals=True to minimise the sum of its squares."
        )
    if is_start and array.imag.item():
        raise InputError(
            f"The loss must be real, but is {array.item():.4g} at the start. Add up abs(residuals) ** 2, or "
            "start where no root is taken of a negative number."
        )
    return math.nan if np.ma.is_masked(answer) else float(_real(array).item())


@dataclass(frozen=True, eq=False)
class Residuals:
    """How to read the residuals, as the start showed. `masked` ones are left out (None: there are none).

    If it `is_complex`, a complex residual counts as two real ones. If not, it reads as NaN.
    """

    is_complex: bool = False
    masked: Mask | None = None

    @classmethod
    def like(cls, answer: Any) -> "Residuals":
        reader = cls(any(part.dtype.kind == "c" for part in _parts(answer)))
        masked = reader._flat(answer)[1]
        if masked is not None and masked.all():
            raise InputError("Every residual is masked at the start, so there is nothing to fit.")
        return cls(reader.is_complex, masked)

    def read(self, answer: Any, is_batch: bool = False) -> Vector:
        """NumPy also masks the log of a negative number. That reads as NaN, or a fit would gain by it."""
        if type(answer) is np.ndarray and answer.dtype == float and self.masked is None:
            return answer.ravel()
        values, masked = self._flat(answer)
        if masked is not None and is_batch and self.masked is not None:
            return values[~masked]
        if masked is not None:
            values = np.where(masked, np.nan, values)
        if self.masked is None or is_batch:
            return values
        if masked is None or len(masked) != len(self.masked) or (self.masked & ~masked).any():
            raise InputError(
                "Some residuals are masked at the start but not elsewhere, so the losses cannot be compared. "
                "Mask only the data, and start where the arithmetic works for every reading."
            )
        return values[~self.masked]

    def _flat(self, answer: Any) -> tuple[Vector, Mask | None]:
        values, masks = [], []
        for part in _parts(answer):
            data, mask = np.ma.getdata(part).ravel(), np.ma.getmaskarray(part).ravel()
            if self.is_complex and data.dtype.kind == "c":
                data, mask = data.astype(complex).view(float), np.repeat(mask, 2)
            values.append(_real(data))
            masks.append(mask)
        masked = np.concatenate(masks)
        return np.concatenate(values), masked if masked.any() else None


def sum_of_squares(answer: Any, is_complex: bool) -> Any:
    """The loss of residuals in any library's arrays, in operations that autodiff can follow."""
    if isinstance(answer, list | tuple):
        return sum(sum_of_squares(each, is_complex) for each in answer)
    squares = abs(answer) ** 2 if is_complex else answer * answer
    return squares.sum() if hasattr(squares, "sum") else squares


def crossed_size(answer: Any) -> int | None:
    """n, if the residuals hold an n × n table of every prediction against every reading.

    Such a table is `(column[i] - row[j]) * weights`, so the differences of its rows, or of its columns, are
    multiples of each other. Those of an image with noise are not.
    """
    for part in _parts(answer):
        table = part.squeeze()
        if table.ndim == 2 and table.shape[0] == table.shape[1]:
            masked = np.ma.getmaskarray(table)
            shown = np.ma.getdata(table)[~masked.all(axis=1)][:, ~masked.all(axis=0)]
            if min(shown.shape) > 2 and any(_has_rank_one(each - each[0]) for each in (shown, shown.T)):
                return len(table)
    return None


def _has_rank_one(table: np.ndarray) -> bool:
    row, column = np.unravel_index(np.abs(table).argmax(), table.shape)
    if not (pivot := table[row, column]):
        return False
    return bool(np.abs(table - np.outer(table[:, column] / pivot, table[row])).max() < ROUND_OFF * abs(pivot))


def _parts(answer: Any) -> list[np.ndarray]:
    is_several = isinstance(answer, list | tuple) and not all(isinstance(each, float) for each in answer)
    rule = "With residuals=True the function must return an array of numbers"
    return [_numbers(each, rule) for each in (answer if is_several else [answer])]


def _numbers(answer: Any, rule: str) -> np.ndarray:
    array = answer if np.ma.isMaskedArray(answer) else to_numpy(answer)
    if array.dtype.kind not in "fiubc" and not (
        array.dtype.kind == "O" and all(hasattr(each, "__float__") for each in array.flat)
    ):
        hint = " Is its return missing?" if answer is None else ""
        raise InputError(f"{rule}, but the function returned {answer!r:.60}.{hint}")
    return array if array.dtype.kind == "c" else array.astype(float, copy=False)


def _real(array: np.ndarray) -> Vector:
    """Python answers a root of a negative number with a complex one."""
    return np.where(array.imag == 0, array.real, np.nan) if array.dtype.kind == "c" else array
