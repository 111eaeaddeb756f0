"""What a linear model's coefficients leave out, for someone who scores rows in a spreadsheet."""

from functools import partial
from typing import Any

import polars as pl

from downslope.arithmetic import Call, Expression, Name
from downslope.models.additive.effect import Effect
from downslope.tables.encoding import level_name
from downslope.tables.formula.recipes import Product


def with_scoring_columns(model: Any, summary: pl.DataFrame) -> pl.DataFrame:
    """`summary` with `fill` and `unseen`, and `arithmetic` if it has polynomials. See docs/production.md."""
    layout, encoding, coef = model.layout, model.encoding, model.design_table()
    fills = dict(
        zip(
            layout.column_names(layout.numbers.columns),
            layout.spread_out(model.mean)[1:].tolist(),
            strict=False,
        )
    )
    arithmetic = {}
    for name, recipe in zip(encoding.names, getattr(encoding, "recipes", ()), strict=False):
        quantities = recipe.quantities if isinstance(recipe, Product) else ()
        fills[name] = quantities[0].fill if len(quantities) == 1 else None
        for each in quantities:
            if each.name.startswith("poly("):
                arithmetic[name] = _written(each.expression)
    unseen = {
        (output, name): effect
        for category in layout.categories
        for name in layout.column_names(category.columns)
        for output, effect in zip(layout.outputs, coef[:, category.end - 1].tolist(), strict=True)
    }
    terms = summary["term"].to_list()
    outputs = summary["class"].to_list() if "class" in summary.columns else [""] * len(terms)
    more = {
        "fill": pl.Series(list(map(fills.get, terms)), dtype=pl.Float64),
        "unseen": pl.Series(list(map(unseen.get, zip(outputs, terms, strict=True))), dtype=pl.Float64),
    }
    if arithmetic:
        more["arithmetic"] = pl.Series(list(map(arithmetic.get, terms)), dtype=pl.String)
    return pl.concat(
        [summary.with_columns(**more), *map(partial(_knots, model), model.curves)], how="diagonal"
    )


def _knots(model: Any, curve: Effect) -> pl.DataFrame:
    """A curve of `s(x)` as a row for each knot, which is named as a level would be."""
    (axis,), outputs = curve.axes, model.layout.outputs
    terms = [
        level_name(model.encoding.number_name(axis.column), each)
        for each in [*map(repr, axis.knots.tolist()), None]
    ]
    classes = {"class": [name for name in outputs for _ in terms]} if len(outputs) > 1 else {}
    return pl.DataFrame({**classes, "term": terms * len(outputs), "coef": curve.values.ravel()})


def _written(expression: Expression) -> str:
    """In the syntax of formulas, with every operation in brackets."""
    stack: list[str] = []
    for step in expression.steps:
        if isinstance(step, Call):
            parts, action = stack[-step.arguments :], step.action.replace("negative", "-")
            is_operator = step.arguments == 2 and not action.isalnum()
            text = f"({f' {action} '.join(parts)})" if is_operator else f"{action}({', '.join(parts)})"
            stack[-step.arguments :] = [text]
        else:
            stack.append(f"`{step.name}`" if isinstance(step, Name) else repr(step))
    return stack[0]
