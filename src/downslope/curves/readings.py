"""A curve's readings, checked once: x in any of its forms, y, and how much each reading counts."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.errors import InputError, RowError
from downslope.words import option

Rows = np.ndarray | slice


class Table(dict[Any, np.ndarray]):
    """Named columns, which a curve reads as `x["dose"]` or, as from a frame, `x.dose`."""

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in self:
            raise AttributeError(f"x has no column {name!r}")
        return self[name]


@dataclass(frozen=True, eq=False)
class Inputs:
    """The x of each reading. `given` is what the curve gets: a tuple or `Table` of flat columns, or an array
    whose readings run along `axis`.
    """

    given: Any
    axis: int = 0

    @property
    def columns(self) -> list[np.ndarray]:
        if isinstance(self.given, np.ndarray):
            return [self.given] if self.given.ndim == 1 else list(self.given if self.axis else self.given.T)
        return list(self.given.values() if isinstance(self.given, dict) else self.given)

    def __len__(self) -> int:
        return len(self.columns[0])

    def changed(self, change: Callable[[np.ndarray], np.ndarray]) -> "Inputs":
        """After a `change` that works along an array's last axis."""
        if isinstance(self.given, np.ndarray):
            return Inputs(change(self.given) if self.axis else change(self.given.T).T, self.axis)
        if isinstance(self.given, dict):
            return Inputs(Table({name: change(column) for name, column in self.given.items()}))
        return Inputs(tuple(map(change, self.given)))

    def take(self, rows: Rows) -> "Inputs":
        return self.changed(lambda values: values[..., rows])

    def like(self, x: Any) -> tuple["Inputs", tuple[int, ...]]:
        """Other places in the same form, and the shape that values at them should have."""
        if isinstance(self.given, np.ndarray) and self.given.ndim == 1:
            values = _numbers(x, "x")
            return Inputs(values.ravel()), values.shape
        names = list(self.given) if isinstance(self.given, dict) else []
        if names:
            if absent := [name for name in names if name not in (_column_names(x) or ())]:
                raise InputError(f"x needs the column {absent[0]!r}, as it had in the fit.")
            x = [x[name] for name in names]
        elif isinstance(self.given, np.ndarray) and not self.axis and not isinstance(x, tuple):
            x = np.moveaxis(np.atleast_1d(_numbers(x, "x")), -1, 0)
        parts = [_numbers(part, "x") for part in (x if np.iterable(x) else [x])]
        if len(parts) != len(self.columns):
            raise InputError(f"x had {len(self.columns)} columns in the fit, but has {len(parts):,} here.")
        try:
            parts = list(np.broadcast_arrays(*parts))
        except ValueError:
            raise InputError(f"The columns of x differ in shape: {[part.shape for part in parts]}.") from None
        flat = [part.ravel() for part in parts]
        if isinstance(self.given, np.ndarray):
            return Inputs(np.stack(flat, axis=1 - self.axis), self.axis), parts[0].shape
        return Inputs(Table(zip(names, flat, strict=True)) if names else tuple(flat)), parts[0].shape


@dataclass(frozen=True, eq=False)
class Readings:
    """`y`, `sigma` and `weights` are those of the usable readings, which `used` marks among all.

    `x` also holds the places whose y is missing, since a curve such as a convolution needs its whole grid.
    `pick` then gives the usable ones among them.
    """

    x: Inputs
    pick: np.ndarray | None
    y: np.ndarray
    sigma: np.ndarray | None
    weights: np.ndarray | None
    used: np.ndarray


def read_readings(x: Any, y: Any, sigma: Any, weights: Any) -> Readings:
    if sigma is not None and weights is not None:
        raise InputError(
            f"Give {option('sigma')} for known errors or {option('weights')} for relative ones, not both."
        )
    y = _numbers(y, "y")
    if not y.ndim or not y.size:
        raise InputError("y must hold the readings, but is " + ("empty." if y.ndim else "a single number."))
    inputs = _read_x(x, y.shape)
    sigma, weights = _per_reading(sigma, "sigma", y), _per_reading(weights, "weights", y)
    y = y.ravel()
    placed = np.logical_and.reduce([_is_known(column, "x") for column in inputs.columns])
    used = placed & _is_known(y, "y")
    if sigma is not None:
        used &= ~np.isnan(sigma)
        least = np.minimum(sigma.real, sigma.imag) if np.iscomplexobj(sigma) else sigma
        _refuse(used & (least <= 0), f"{option('sigma')} must be above 0, but is not")
        used &= np.isfinite(sigma)
    if weights is not None:
        _refuse(used & (weights < 0), f"{option('weights')} is negative")
        used &= _is_known(weights, option("weights")) & (weights > 0)
    if used.all():
        return Readings(inputs, None, y, sigma, weights, used)
    if not used.any():
        raise InputError(f"None of the {len(y):,} readings can be used: each is missing, or has no weight.")
    sigma, weights = (None if each is None else each[used] for each in (sigma, weights))
    return Readings(inputs.take(placed), np.flatnonzero(used[placed]), y[used], sigma, weights, used)


def _read_x(x: Any, shape: tuple[int, ...]) -> Inputs:
    size = math.prod(shape)

    def mismatch(what: str, found: tuple[int, ...]) -> InputError:
        return InputError(f"{what} has the shape {found}, but y has {shape}. Give one x for each reading.")

    def column(values: Any, what: str) -> np.ndarray:
        values = _numbers(values, what)
        is_grid = len(shape) == 1 and values.size == size and 1 not in values.shape
        if values.shape != shape and not is_grid:
            raise mismatch(what, values.shape)
        return values.ravel()

    if names := _column_names(x):
        return Inputs(Table({name: column(x[name], f"Column {name!r} of x") for name in names}))
    if isinstance(x, tuple) and x and np.ndim(x[0]):
        return Inputs(tuple(column(part, f"x[{at}]") for at, part in enumerate(x)))
    values = _numbers(x, "x")
    if values.shape == shape:
        return Inputs(values.ravel())
    if values.size and values.shape[1:] == shape:
        return Inputs(values.reshape(-1, size), axis=1)
    if values.size and values.shape[:-1] == shape:
        return Inputs(values.reshape(size, -1))
    raise mismatch("x", values.shape)


def _column_names(x: Any) -> list[Any] | None:
    if isinstance(x, Mapping) or hasattr(x, "columns"):
        return list(getattr(x, "columns", x))
    return list(x.dtype.names or ()) if isinstance(x, np.ndarray) else None


def _numbers(values: Any, what: str) -> np.ndarray:
    """Real or complex numbers in 64 bits, with NaN where one is masked or missing."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O" and hasattr(values, "isna"):  # pandas.NA is no number.
            array = np.where(values.isna(), np.nan, array)
        if array.dtype.kind in "fiubcO" and values is not None:
            array = array.astype(complex if array.dtype.kind == "c" else float, copy=False)
            return np.where(values.mask, np.nan, array) if np.ma.is_masked(values) else array
    except (TypeError, ValueError):
        array = np.empty(0)
    advice = " Count dates in days or years from a first one." if array.dtype.kind in "mM" else ""
    raise InputError(f"{what} must be an array of numbers, not {values!r:.60}.{advice}")


def _per_reading(values: Any, name: str, y: np.ndarray) -> np.ndarray | None:
    if values is None:
        return None
    array = _numbers(values, option(name))
    if np.iscomplexobj(array) and not (name == "sigma" and np.iscomplexobj(y)):
        raise InputError(f"{option(name)} must hold real numbers.")
    if array.shape not in ((), y.shape):
        raise InputError(
            f"{option(name)} has the shape {array.shape}, but y has {y.shape}. Give one number, or one for "
            "each reading."
        )
    return np.broadcast_to(array, y.shape).ravel()


def _is_known(values: np.ndarray, what: str) -> np.ndarray:
    known = np.isfinite(values)
    if not known.all():
        _refuse(np.isinf(values), f"{what} is infinite", " Make it NaN to leave that reading out.")
    return known


def _refuse(wrong: np.ndarray, problem: str, advice: str = "") -> None:
    if wrong.any():
        raise RowError(problem, int(wrong.argmax()), int(wrong.sum()), advice)
