"""The options `fixed` and `bounds`, by the design's column."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from downslope.errors import InputError, check_number, nearest
from downslope.models.linear.design.layout import ColumnLayout
from downslope.words import option


def _column(name: str, key: Any, layout: ColumnLayout) -> int:
    """The design's column for a coefficient's name or position."""
    every = layout.names
    if isinstance(key, Integral) and -len(every) <= int(key) < len(every):
        return int(layout.shown[1:][int(key)])
    if key in every:
        return int(layout.shown[1 + every.index(key)])
    if key == "intercept":
        return 0
    for category in layout.categories:
        if key == category.name:
            level = category.label(0)
            raise InputError(
                f"{option(name)} names {key!r}, which is a category. Name a level of it, such as {level!r}."
            )
    hint = nearest(key, [*every[:10_000], "intercept"])
    raise InputError(f"{option(name)} names {key!r}, which is not one of the coefficients.{hint}")


def fixed_columns(fixed: Any, layout: ColumnLayout) -> dict[int, float]:
    """A name without a value keeps the start, which is 0."""
    if fixed is None:
        return {}
    if not isinstance(fixed, Mapping):
        fixed = dict.fromkeys([fixed] if isinstance(fixed, str | Integral) else fixed, 0.0)
    for key, value in fixed.items():
        check_number(f"{option('fixed')}[{key!r}]", value)
    return {_column("fixed", key, layout): float(value or 0.0) for key, value in fixed.items()}


def column_bounds(bounds: Any, layout: ColumnLayout) -> tuple[np.ndarray, np.ndarray] | None:
    if not bounds:
        return None
    low, high = np.full(layout.width, -np.inf), np.full(layout.width, np.inf)
    for key, pair in bounds.items():
        column = _column("bounds", key, layout)
        try:
            least, most = pair
            low[column], high[column] = -np.inf if least is None else least, np.inf if most is None else most
        except (TypeError, ValueError):
            low[column] = np.nan
        if not low[column] <= high[column]:
            raise InputError(
                f"{option('bounds')}[{key!r}] must be (low, high), with None for an open side, not {pair!r}."
            )
    return low, high
