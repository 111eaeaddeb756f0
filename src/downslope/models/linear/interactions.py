"""An interaction's contribution, measured from its numbers' means and not from their zeros.

With `year * fuel`, the terms `fuel` and `year:fuel` are both large, and cancel. Writing year as its mean
plus a remainder moves the mean's part to `fuel`, so no term depends on where a column's zero lies.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from downslope.models.linear.design.layout import ColumnLayout
from downslope.tables.block import Block
from downslope.tables.formula.encoding import FormulaEncoding
from downslope.tables.formula.recipes import Indicator, Product, cell_keys


def transfers(
    layout: ColumnLayout, coef: np.ndarray, mean: np.ndarray, block: Block
) -> Iterator[tuple[int, np.ndarray]]:
    """What to add to the effects (outputs, rows) of the encoding's positions. Together they add nothing.

    `coef` and `mean` go by the design's column. The block is dense.
    """
    encoding = layout.encoding
    if not isinstance(encoding, FormulaEncoding):
        return
    positions = dict(enumerate(encoding.number_positions, 1))
    products = {
        at: each for at, place in positions.items() if isinstance(each := encoding.recipes[place], Product)
    }
    by_factors = {_factors(each): at for at, each in products.items()}
    # For each column that changes, its distance from its mean: as it was, and as it now is.
    before: dict[int, np.ndarray] = {}
    after: dict[int, np.ndarray] = {}
    moved = coef.copy()
    for name, centre in {
        each.name: each.fill for one in products.values() for each in one.quantities
    }.items():
        for column, product in products.items():
            if not centre or name not in (factors := _factors(product)):
                continue
            lower = by_factors.get(factors - {name})
            if len(product.quantities) == 1 and (level := _level(layout, product.indicators)):
                lower, place = level
                positions[lower] = layout.categories[place].position
                before[lower] = (block.codes[:, place] == lower - layout.slots.start) - mean[lower]
            if lower is not None:
                for at in {column, lower} - before.keys():
                    before[at] = block.dense[:, at - 1] - mean[at]
                after[column] = after.get(column, before[column]) - centre * after.get(lower, before[lower])
                moved[:, lower] += centre * moved[:, column]
    for column, cells in before.items():
        yield positions[column], moved[:, [column]] * after.get(column, cells) - coef[:, [column]] * cells


def _factors(product: Product) -> frozenset[str | Indicator]:
    return frozenset([*(each.name for each in product.quantities), *product.indicators])


def _level(layout: ColumnLayout, indicators: Sequence[Indicator]) -> tuple[int, int] | None:
    """The design's column that is 1 at just these levels, if there is one; and its category's place."""
    encoding, levels = layout.encoding, {each.column: each.level for each in indicators}
    for place, category in enumerate(layout.categories):
        if levels.keys() == set(columns := encoding.columns_of(category.position)):
            level = levels[columns[0]]
            if cross := encoding.crosses.get(category.position):
                level = int(
                    cross.slots_of(cell_keys(np.array([[levels[each]] for each in columns]), cross.shape))[0]
                )
            return (category.span.start + level, place) if level < category.size else None
    return None
