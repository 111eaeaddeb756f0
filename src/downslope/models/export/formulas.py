"""A formula's recipes as part of the graph: `FormulaEncoding.expand`, for one row."""

from functools import reduce
from typing import Any

import numpy as np

from downslope.models.export.graph import Node, Number, as_node, dot, interp, lookup, place, where
from downslope.tables.formula.encoding import FormulaEncoding
from downslope.tables.formula.recipes import Cross, Curve, Gap, Product, Quantity


def expand(
    encoding: FormulaEncoding, numbers: dict[str, Number], places: dict[str, Node]
) -> tuple[list[Number], list[Node], list[Node]]:
    """The design's numbers and places, and for each cross the place of its cell among the seen ones."""
    quantities: dict[str, Number] = {}
    design, levels, cells = list[Number](), list[Node](), list[Node]()
    for recipe in encoding.recipes:
        if isinstance(recipe, Gap):
            design.append(Number(numbers[recipe.columns[0]].or_else(0.0, 1.0), None))
        elif isinstance(recipe, Curve):
            x = _quantity(recipe.quantities[0], numbers)
            curve = interp(x.value, np.array(recipe.knots), np.array(recipe.values[:-1]))
            design.append(Number(x.or_else(curve, recipe.values[-1]), None))
        elif isinstance(recipe, Product):
            own = [quantities.setdefault(each.name, _quantity(each, numbers)) for each in recipe.quantities]
            factors: list[Any] = [each.value for each in own]
            for column, level, share in recipe.indicators:
                found: Any = places[column]
                unseen = where(np.equal(found, len(encoding.raw.levels_by_name[column])), share, 0.0)
                factors.append(where(np.equal(found, level), 1.0, unseen))
            design.append(Number(reduce(np.multiply, factors), own[0].missing))
        elif isinstance(recipe, Cross):
            key = dot([places[column] for column in recipe.columns], np.cumprod([1.0, *recipe.shape[:-1]]))
            cells.append(place(key, recipe.seen))
            levels.append(
                lookup(recipe.slots_of(np.arange(recipe.slots)), key) if recipe.shares else cells[-1]
            )
        else:
            levels.append(places[recipe.columns[0]])
    return design, levels, cells


def _quantity(quantity: Quantity, numbers: dict[str, Number]) -> Number:
    used = {name: numbers[name] for name in quantity.expression.columns}
    value = as_node(quantity.expression.evaluate({name: each.value for name, each in used.items()}))
    gaps: list[Any] = [each.missing for each in used.values()]
    number = Number(value, reduce(np.logical_or, gaps) if gaps else None)
    return number if quantity.fill is None else Number(number.filled(quantity.fill), None)
