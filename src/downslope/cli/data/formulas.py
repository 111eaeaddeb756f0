"""`--formula`: which of a file's columns it reads and as what, and the values of its left side."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from downslope.cli.data.rows import TARGET, Check, Rows
from downslope.errors import InputError
from downslope.tables import files
from downslope.tables.formula.parsing import parse
from downslope.tables.formula.terms import Formula, Target, text_error


def read_formula(text: str | None, target: str | None) -> tuple[Formula | None, str | None]:
    """The formula, before the file's columns are known; and the column that holds the target."""
    if text is None:
        return None, target
    formula = parse(text, None)
    if formula.target is None:
        return formula, target
    if target not in (None, formula.target):
        raise InputError(
            f"The formula's left side makes {str(formula.target)!r} the target. Leave --target out."
        )
    return formula, formula.target.columns[0]


def columns_used(formula: Formula | None) -> list[str]:
    """On either side."""
    return [*(formula.target.columns if formula.target else ()), *formula.columns] if formula else []


def file_options(options: files.Options, formula: Formula | None) -> files.Options:
    """A category's codes are read as text, unless a term also takes them as numbers."""
    if formula is None:
        return options
    if both := [name for name in options.dropped if name in columns_used(formula)]:
        raise InputError(f"--formula and --drop both name {both[0]!r}.")
    others = {name for each in formula.factors if each.kind != "category" for name in each.expression.columns}
    return replace(
        options,
        categories=(*options.categories, *(name for name in formula.columns if name not in others)),
        needed=(*options.needed, *formula.named, *options.categories * (not formula.has_dot)),
        only_needed=not formula.has_dot,
    )


def with_left_side(rows: Rows, target: Target | None) -> Rows:
    """The target's role has the left side's first column, and any others are features. Work it out."""
    if target is None or not target.is_computed:
        return rows
    schema = rows.frame.collect_schema()
    places = dict(zip(target.columns, map(schema.names().index, [TARGET, *target.columns[1:]]), strict=True))
    for name, at in places.items():
        if schema.dtypes()[at] == pl.String:
            raise text_error(target, name, [rows.first(pl.nth(at))])
    cells = pl.struct(pl.nth(at).alias(name) for name, at in places.items())
    values = cells.map_batches(partial(_values, target), pl.Float64, is_elementwise=True)
    rows = replace(
        rows, frame=rows.frame.with_columns(values.alias(TARGET)), roles=rows.roles | {TARGET: str(target)}
    )
    ending = ". Leave such rows out, or change the formula."
    rows.refuse([Check(~pl.col(TARGET).is_finite(), f"{str(target)!r} has no finite value", ending)])
    return rows


def _values(target: Target, cells: pl.Series) -> pl.Series:
    """Null where a cell is missing."""
    numbers = target.numbers(cells.struct.unnest())
    missing = np.flatnonzero(np.isnan(list(numbers.values())).any(axis=0))
    return pl.Series(target.expression.evaluate(numbers)).scatter(missing, None)
