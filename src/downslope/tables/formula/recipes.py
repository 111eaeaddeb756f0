"""How each of the design's columns is made from raw ones, as plain data.

Every recipe names its formula's `term` and the raw `columns` that it reads. A `Product`, `Curve` or `Gap`
makes a number, and `Levels` or a `Cross` makes a category. A raw level goes by its place among its column's
levels, where the place after the last is that of any level that the fit never saw.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from downslope.arithmetic import Expression


class Quantity(NamedTuple):
    """A number from raw columns. `fill` stands in where a cell is missing; None leaves the gap."""

    name: str
    expression: Expression
    fill: float | None


class Indicator(NamedTuple):
    """1 at a raw category's `level`, and else 0. At an unseen level it is this one's `share` of the fit."""

    column: str
    level: int
    share: float


@dataclass(frozen=True)
class Product:
    term: str
    columns: Sequence[str]
    quantities: Sequence[Quantity]
    indicators: Sequence[Indicator]


@dataclass(frozen=True)
class Curve:
    """A fitted `s(x)` of its one quantity. `values` has one for each of the `knots`, and a last for a gap."""

    term: str
    columns: Sequence[str]
    quantities: Sequence[Quantity]
    knots: Sequence[float]
    values: Sequence[float]

    def at(self, x: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(x), self.values[-1], np.interp(x, self.knots, self.values[:-1]))


@dataclass(frozen=True)
class Gap:
    """1 where the cell of its one column is missing."""

    term: str
    columns: Sequence[str]


@dataclass(frozen=True)
class Levels:
    """Its one column, as it is."""

    term: str
    columns: Sequence[str]


@dataclass(frozen=True)
class Cross:
    """Categories that are crossed. A *cell* has a level of each, and its key is its place in their grid.

    `shape` counts each one's levels, and one more for unseen ones. `seen` has the keys of the fit's rows.
    An absorbed cross has no `shares`, and is an ordinary category of its seen cells. Any other has a slot for
    every cell of the grid, and a coefficient for those that have no unseen level and none that is `left_out`.
    """

    term: str
    columns: Sequence[str]
    shape: Sequence[int]
    seen: Sequence[int]
    left_out: Sequence[int | None] = ()
    shares: Sequence[Sequence[float]] = ()

    @cached_property
    def cells(self) -> np.ndarray:
        """The keys of the cells that have a coefficient. Their slots come first, in this order."""
        if not self.shares:
            return np.array(self.seen, np.int64)
        kept = [
            [level for level in range(size - 1) if level != base]
            for size, base in zip(self.shape, self.left_out, strict=True)
        ]
        return np.sort(cell_keys(np.ix_(*kept), self.shape), axis=None)

    @property
    def slots(self) -> int:
        return math.prod(self.shape) if self.shares else len(self.seen) + 1

    def slots_of(self, keys: np.ndarray) -> np.ndarray:
        if self.shares:
            return self._grid.take(keys)
        places = np.searchsorted(self.cells, keys)
        return np.where(self.cells.take(places, mode="clip") == keys, places, len(self.cells))

    def fill_unseen(self, coef: np.ndarray) -> None:
        """Give each cell with an unseen level the mean over that category, in `coef` (outputs, slots)."""
        grid = coef[:, self._grid].reshape(len(coef), *self.shape, order="F")
        for axis, shares in enumerate(self.shares, 1):
            along = np.moveaxis(grid, axis, -1)
            along[..., -1] = along[..., :-1] @ shares
        coef[:, self._grid] = grid.reshape(len(coef), -1, order="F")

    @cached_property
    def _grid(self) -> np.ndarray:
        """The slot of each key."""
        return np.argsort(np.append(self.cells, np.setdiff1d(np.arange(self.slots), self.cells)))


Recipe = Product | Curve | Gap | Levels | Cross
_KINDS: Mapping[str, Any] = {kind.__name__.lower(): kind for kind in (Product, Curve, Gap, Levels, Cross)}


def cell_keys(levels: Sequence[np.ndarray] | np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The first category varies fastest, as in statsmodels."""
    keys: Any = 0
    for each, size in zip(levels[::-1], shape[::-1], strict=True):
        keys = keys * size + each.astype(np.int64, copy=False)
    return keys


def recipe_to_json(recipe: Recipe) -> dict[str, Any]:
    saved = {each.name: getattr(recipe, each.name) for each in fields(recipe)}
    if isinstance(recipe, Product | Curve):
        saved["quantities"] = [[name, steps.to_json(), fill] for name, steps, fill in recipe.quantities]
    return {"kind": type(recipe).__name__.lower(), **saved}


def recipe_from_json(saved: dict[str, Any]) -> Recipe:
    kind = _KINDS[saved["kind"]]
    own = {each.name: saved[each.name] for each in fields(kind)}
    if kind in (Product, Curve):
        own["quantities"] = [
            Quantity(name, Expression.from_json(steps), fill) for name, steps, fill in own["quantities"]
        ]
    if kind is Product:
        own["indicators"] = [Indicator(*each) for each in own["indicators"]]
    return kind(**own)
