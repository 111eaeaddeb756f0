"""The options of `minimize` that speak of its parameters and data, checked and converted."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from downslope.descent.bounds import Bounds
from downslope.descent.first_order.batches import Rows
from downslope.descent.point import Vector
from downslope.errors import InputError
from downslope.functions.autodiff.libraries import to_numpy
from downslope.functions.shapes import Shape


def read_bounds(shape: Shape, start: Vector, fixed: Any, bounds: Any) -> Bounds | None:
    if fixed is None and bounds is None:
        return None
    low, high = np.full(len(start), -np.inf), np.full(len(start), np.inf)
    for name, at, pair in _bounded_parts(bounds, shape, len(start)):
        if not _is_pair(pair):
            raise InputError(f"The bounds of {name} must be a pair (low, high), not {pair!r:.60}.")
        for ends, end in zip((low, high), pair, strict=True):
            if end is not None:
                ends[at] = _values(end, at, f"A bound of {name}")
        if (low[at] > high[at]).any() or np.inf in low[at] or -np.inf in high[at]:
            raise InputError(f"The bounds of {name} leave no room: {pair!r}. Give (low, high).")
    if not isinstance(fixed, Mapping):
        single = isinstance(fixed, str) or not isinstance(fixed, Iterable)
        fixed = {} if fixed is None else dict.fromkeys([fixed] if single else fixed)
    for key, value in fixed.items():
        at = shape.positions(key, "fixed")
        held = start[at] if value is None else _values(value, at, f"The fixed value of {key!r}")
        if not (np.isfinite(held) & (low[at] <= held) & (held <= high[at])).all():
            raise InputError(f"{key!r} is fixed at a value outside its bounds.")
        low[at] = high[at] = held
    return Bounds(low, high)


def _bounded_parts(bounds: Any, shape: Shape, size: int) -> list[tuple[str, range, Any]]:
    """What to call each bounded part in a message, its positions, and what was given for it."""
    if bounds is None or isinstance(bounds, Mapping):
        return [(repr(key), shape.positions(key, "bounds"), pair) for key, pair in (bounds or {}).items()]
    if hasattr(bounds, "lb"):  # SciPy's Bounds.
        return [("the parameters", range(size), (bounds.lb, bounds.ub))]
    if _is_pair(bounds):
        ends = [end is None or np.isscalar(end) for end in bounds]
        if all(ends) or (size != 2 and all(np.size(end) in (1, size) for end in bounds)):
            return [("the parameters", range(size), bounds)]
        if size == 2 and isinstance(bounds, tuple) and not any(isinstance(end, tuple) for end in bounds):
            raise InputError(
                f"bounds={bounds!r:.60} could be (lows, highs), or a pair for each of the two parameters. "
                "Give a list of one (low, high) for each."
            )
    if isinstance(bounds, list | tuple | np.ndarray) and len(bounds) == size:
        return [(f"position {at}", range(at, at + 1), pair) for at, pair in enumerate(bounds)]
    raise InputError(
        "bounds must be a dict of names or positions to (low, high), one such pair for all the parameters, "
        f"or a list of {size:,} of them, not {bounds!r:.60}."
    )


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list | np.ndarray) and len(value) == 2


def _values(value: Any, at: range, what: str) -> Vector:
    array = to_numpy(value).ravel()
    if array.dtype.kind not in "fiu" or array.size not in (1, len(at)) or np.isnan(array).any():
        several = f", or {len(at):,} of them" if len(at) > 1 else ""
        raise InputError(f"{what} must be a number{several}, not {value!r:.60}.")
    return array.astype(float)


def read_data(data: Any, batched: bool) -> tuple[Any, ...]:
    """The arguments that follow the parameters. A tuple, or a list of arrays, is several of them."""
    if data is None:
        if batched:
            raise InputError("batch_size needs data=, the rows to cut into batches: loss(params, *data).")
        return ()
    several = isinstance(data, tuple) or (isinstance(data, list) and all(_has_rows(each) for each in data))
    parts = tuple(data) if several else (data,)
    if batched:
        parts = tuple(np.asarray(part) if isinstance(part, list) else part for part in parts)
        count_rows(parts)
    return parts


def count_rows(data: tuple[Any, ...]) -> int:
    lengths = sorted({part.shape[0] for part in data if _has_rows(part)})
    if not any(lengths):
        raise InputError("For batch_size, data must be an array or a table with rows, or a tuple of them.")
    if len(lengths) > 1:
        found = " and ".join(f"{length:,}" for length in lengths)
        raise InputError(
            f"For batch_size, the arrays in data need the same number of rows, but have {found} rows."
        )
    return int(lengths[0])


def take_rows(data: tuple[Any, ...], rows: Rows) -> tuple[Any, ...]:
    return tuple(getattr(part, "iloc", part)[rows] if _has_rows(part) else part for part in data)


def _has_rows(value: Any) -> bool:
    return len(getattr(value, "shape", ())) > 0
