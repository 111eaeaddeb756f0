"""The encoding of a model that has a formula: its own columns are the design's, made from raw ones."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial, reduce
from typing import Any, Self

import numpy as np

from downslope.arithmetic import Expression
from downslope.tables.block import Block
from downslope.tables.encoding import EXAMPLES, Encoding, OnUnseen, UnseenLevels, level_name, side_by_side
from downslope.tables.formula.recipes import (
    Cross,
    Curve,
    Gap,
    Indicator,
    Product,
    Recipe,
    cell_keys,
    recipe_from_json,
    recipe_to_json,
)
from downslope.tables.formula.terms import Target, evaluate
from downslope.tables.inputs import Inputs
from downslope.tables.ranges import Ranges
from downslope.tables.sparse import SparseRows

# A slope for each level of a large category is stored sparsely: from this many number columns, and up to
# this share of filled cells. Short of that, dense columns cost little, and can be centred.
SPARSE_FROM, SPARSE_SHARE = 200, 0.1
KEPT_FLAGS = 4  # The latest levels' columns, which the next products often need too.


class RawColumns:
    """A block of the `source` encoding, by its columns' names."""

    def __init__(self, source: Encoding, block: Block) -> None:
        source.refuse_infinite(block)
        self.numbers = {
            source.number_name(at): np.ascontiguousarray(cells, np.float64)
            for at, cells in enumerate(block.dense.T)
        }
        self.slots = {
            source.names[position]: (codes, start)
            for position, codes, start in zip(source.levels, block.codes.T, source.slot_starts, strict=False)
        }
        self._levels: dict[str, np.ndarray] = {}

    def levels(self, column: str) -> np.ndarray:
        """Each row's place among the column's levels, in the type that NumPy indexes and counts with."""
        if column not in self._levels:
            self._levels[column] = np.subtract(*self.slots[column], dtype=np.intp)
        return self._levels[column]

    def keys(self, columns: Sequence[str], shape: Sequence[int]) -> np.ndarray:
        return cell_keys([self.levels(column) for column in columns], shape)


@dataclass(frozen=True, kw_only=True)
class FormulaEncoding(Encoding):
    """`recipes` has one for each of the design's columns. `raw` encodes the columns that the formula reads.

    `smooth` are the positions of the arguments of `s(...)`, which keep their gaps until a fit has
    put a `Curve` in their place. No other number has any.
    `ranges` are those of the raw numbers, in which a wrong unit shows once, and is not hidden by a log.
    """

    text: str
    left_side: Target | None
    has_intercept: bool
    raw: Encoding
    recipes: Sequence[Recipe]
    ranges: Ranges
    smooth: frozenset[int] = frozenset()

    @property
    def source(self) -> Encoding:
        return self.raw

    @property
    def target(self) -> Target | None:
        return self.left_side

    @cached_property
    def crosses(self) -> Mapping[int, Cross]:
        return {at: each for at, each in enumerate(self.recipes) if isinstance(each, Cross)}

    @property
    def stored_cells(self) -> int:
        """Of one row, on average."""
        return len(self.levels) + (math.ceil(self._filled) if self._is_sparse else len(self.number_positions))

    def term_of(self, position: int) -> str:
        return self.recipes[position].term

    def is_curve(self, position: int) -> bool:
        return isinstance(self.recipes[position], Curve)

    def columns_of(self, position: int) -> Sequence[str]:
        return self.recipes[position].columns

    def kinds(self) -> dict[str, str]:
        return self.raw.kinds()

    def encode(self, inputs: Inputs, on_unseen: OnUnseen = UnseenLevels.warn, *, order: str = "F") -> Block:
        return self.expand(self.raw.encode(inputs, on_unseen), on_unseen, order)

    def expand(
        self, block: Block, on_unseen: OnUnseen = None, order: str = "F", strict: bool = True
    ) -> Block:
        """The design's rows, from those of the raw columns. Unless it is `strict`, a log of 0 is a gap."""
        raw, codes = RawColumns(self.raw, block), np.empty((len(block), len(self.levels)), np.int32)
        for category, (position, start) in enumerate(zip(self.levels, self.slot_starts, strict=False)):
            if cross := self.crosses.get(position):
                keys = raw.keys(cross.columns, cross.shape)
                codes[:, category] = start + cross.slots_of(keys)
                if on_unseen:
                    self._tell_of_empty_cells(position, keys, on_unseen)
            else:
                slots, raw_start = raw.slots[self.columns_of(position)[0]]
                codes[:, category] = slots + (start - raw_start)
        with np.errstate(all="ignore"):
            columns = self._number_columns(raw, strict)
            numbers = (
                SparseRows.from_columns(columns, len(block))
                if self._is_sparse
                else side_by_side(list(columns), len(block), np.float64, order)
            )
        return replace(block, numbers=numbers, codes=codes, slots=self.slot_starts[-1])

    def to_json(self) -> dict[str, Any]:
        target = self.left_side
        formula = {
            "text": self.text,
            "target": target and [str(target), target.expression.to_json()],
            "has_intercept": self.has_intercept,
            "raw": self.raw.to_json(),
            "recipes": list(map(recipe_to_json, self.recipes)),
            "ranges": self.ranges.stats.tolist(),
            "smooth": sorted(self.smooth),
        }
        return super().to_json() | {"formula": formula}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        formula, target = saved["formula"], saved["formula"]["target"]
        return cls(
            **vars(Encoding.from_json(saved)),
            text=formula["text"],
            left_side=target and Target.of(target[0], Expression.from_json(target[1])),
            has_intercept=formula["has_intercept"],
            raw=Encoding.from_json(formula["raw"]),
            recipes=list(map(recipe_from_json, formula["recipes"])),
            ranges=Ranges(np.array(formula["ranges"], float)),
            smooth=frozenset(formula["smooth"]),
        )

    def _number_columns(self, raw: RawColumns, strict: bool) -> Iterator[np.ndarray]:
        values: dict[str, np.ndarray] = {}
        flags = lru_cache(KEPT_FLAGS)(partial(self._flag, raw))
        for recipe in self.recipes:
            if isinstance(recipe, Gap):
                yield np.isnan(raw.numbers[recipe.columns[0]])
            elif isinstance(recipe, Curve):
                ((name, expression, _),) = recipe.quantities
                yield recipe.at(evaluate(name, expression, raw.numbers, strict))
            elif isinstance(recipe, Product):
                for name, expression, fill in recipe.quantities:
                    if name not in values:
                        cells = values[name] = evaluate(name, expression, raw.numbers, strict)
                        if fill is not None and (is_missing := np.isnan(cells)).any():
                            values[name] = np.where(is_missing, fill, cells)
                factors = [values[each.name] for each in recipe.quantities]
                yield reduce(np.multiply, [*factors, *map(flags, recipe.indicators)])

    def _flag(self, raw: RawColumns, indicator: Indicator) -> np.ndarray:
        by_level = np.zeros(len(self.raw.levels_by_name[indicator.column]) + 1)
        by_level[[indicator.level, -1]] = 1.0, indicator.share
        return by_level.take(raw.levels(indicator.column))

    @cached_property
    def _filled(self) -> float:
        """How many of a row's numbers are not 0, on average."""
        products = (each for each in self.recipes if isinstance(each, Product))
        return sum(math.prod(each.share for each in product.indicators) for product in products)

    @property
    def _is_sparse(self) -> bool:
        return len(self.number_positions) >= max(SPARSE_FROM, self._filled / SPARSE_SHARE) and not self.smooth

    def _tell_of_empty_cells(self, position: int, keys: np.ndarray, tell: Any) -> None:
        """Cells of known levels that the fit never saw together. Unseen levels have been told of already."""
        cross = self.crosses[position]
        if len(cross.seen) == math.prod(size - 1 for size in cross.shape):
            return
        empty = keys[~np.isin(keys, cross.seen)]
        levels = np.array(np.unravel_index(empty, cross.shape, order="F"))
        empty = empty[(cross.shape > levels.T + 1).all(axis=1)]
        if len(empty):
            examples: Any = cell_names(self.raw, cross, np.unique(empty)[:EXAMPLES])
            has_base = any(base is not None for base in cross.left_out)
            effect = "no effect of this interaction" if has_base else UnseenLevels.effect
            tell(UnseenLevels(self.names[position], len(empty), examples, effect))


def cell_names(source: Encoding, cross: Cross, keys: np.ndarray) -> list[str]:
    """As in "fuel=diesel:cover=full"."""
    names = [
        [level_name(column, source.levels_by_name[column][level]) for level in levels.tolist()]
        for column, levels in zip(cross.columns, np.unravel_index(keys, cross.shape, order="F"), strict=True)
    ]
    return list(map(":".join, zip(*names, strict=True)))
