"""A fit with a formula: the problem is posed on the raw columns, and its rows are then expanded."""

from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from downslope.engines.threads import Threads
from downslope.errors import InputError
from downslope.models.encoder import Encoder
from downslope.models.importance import draw_sample
from downslope.models.losses import Loss
from downslope.models.problem import ROW_MAJOR_CELLS, OutOfCoreTable, Problem, pose
from downslope.tables.block import Block, join_blocks
from downslope.tables.cells import is_query
from downslope.tables.formula.learning import Plan, Survey, source_columns
from downslope.tables.formula.parsing import parse
from downslope.tables.formula.terms import Formula
from downslope.tables.inputs import read_inputs
from downslope.tables.parts import Part, columns_of
from downslope.tables.records import are_records
from downslope.tables.schema_inference import category_positions
from downslope.words import option


def pose_formula(
    whole: Part,
    text: Any,
    has_intercept: bool,
    loss: Loss | None,
    categories: Any,
    class_weight: Any,
    n_jobs: int | None,
) -> Problem:
    """`pose`, for the design that a formula makes of X."""
    columns = _column_names(whole.X)
    formula = parse(text, columns, whole.column_names().values(), whole.y is not None)
    formula = replace(
        formula, has_intercept=(formula.has_intercept and has_intercept) or bool(formula.absorbed)
    )
    whole = replace(whole, y=formula.target) if whole.y is None else whole
    if whole.y is None:
        raise InputError("The formula has no left side, as 'price ~ area' has, so the fit needs y.")
    declared = {columns[at] for at in category_positions(columns, categories)}
    names, coded = source_columns(formula, declared)
    whole = _narrowed(whole.keeping_columns(), formula, columns)
    problem = pose(whole, loss, coded, class_weight, n_jobs, columns=names)
    _refuse_identifiers(problem, text)
    problem.findings.extend(formula.target.findings() if formula.target else ())
    plan, table = Plan(formula, problem.encoding, declared, problem.loss.link.multiplies), problem.table
    if not isinstance(table, OutOfCoreTable):
        encoding = plan.encoding(plan.survey(table))
        order = "C" if len(table) * len(encoding.names) >= ROW_MAJOR_CELLS else "F"
        design = encoding.expand(table, order=order)
        return replace(problem, table=design, encoding=encoding, raw_sample=_sample(table))
    with Threads(n_jobs) as threads:
        surveys = table.source.map_parts(partial(_survey_part, plan, table.encoder), threads)
        survey, sample = reduce(_merged, surveys)
    encoding = plan.encoding(survey)
    encoder, cells = replace(table.encoder, encoding=encoding), table.rows * (1 + encoding.stored_cells)
    table = replace(table, encoder=encoder, cells=cells)
    return replace(problem, table=table, encoding=encoding, raw_sample=sample)


def _column_names(X: Any) -> list[str]:
    names: Any = columns_of(X)
    if not (names and all(isinstance(name, str) for name in names)):
        inputs = read_inputs(X) if names or are_records(X) else None
        if not (inputs and inputs.named):
            raise InputError(
                f"{option('formula')} needs a table whose columns have names, such as a DataFrame."
            )
        names = inputs.names
    return list(names)


def _narrowed(whole: Part, formula: Formula, columns: list[str]) -> Part:
    """A query reads only the columns that are needed, on each of its passes."""
    needed = {*formula.columns, *whole.named_columns()}
    if not (is_query(whole.X) and needed and needed.issubset(columns)):
        return whole
    import polars as pl

    return replace(whole, X=whole.X.select(pl.nth([at for at, name in enumerate(columns) if name in needed])))


def _refuse_identifiers(problem: Problem, text: str) -> None:
    """One that a dot brought in is ignored, as it is with no formula. One that was named is not."""
    source = problem.encoding
    for name in (source.names[at] for at in sorted(source.ignored)):
        if name in parse(text, None).columns:
            raise InputError(
                f"Column {name!r} has a different label in nearly every row, so it only identifies them. "
                f"Leave it out of the formula; or, to fit it all the same, write C({name})."
            )


def _survey_part(plan: Plan, encoder: Encoder, part: Part) -> tuple[Survey, Block]:
    return plan.survey(block := encoder(part)), _sample(block)


def _merged(one: tuple[Survey, Block], other: tuple[Survey, Block]) -> tuple[Survey, Block]:
    return one[0].merge(other[0]), _sample(join_blocks([one[1], other[1]]))


def _sample(block: Block) -> Block:
    """Some rows that share the weight of all, so that samples can be joined and drawn from again."""
    total = float(block.weights.sum())
    rows = draw_sample(block if total else replace(block, weight=None))
    return replace(rows, weight=np.full(len(rows), total / len(rows)))
