"""Fitting a sparse matrix without its empty columns, so that time and memory follow the stored cells."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from downslope.descent.point import Point
from downslope.descent.run import Finding, Run
from downslope.models.intervals.noise import keep_rows
from downslope.models.linear.design.constraints import column_bounds, fixed_columns
from downslope.models.linear.design.layout import ColumnLayout
from downslope.models.linear.model import LinearModel
from downslope.models.linear.options import LinearOptions
from downslope.models.linear.setup import MOST_COEFFICIENTS
from downslope.models.problem import Problem
from downslope.tables.block import Block
from downslope.tables.encoding import Encoding
from downslope.tables.inputs import PositionNames
from downslope.tables.sparse import SparseRows
from downslope.words import count

LEAST_EMPTY = 10_000  # Fewer empty columns cost less than looking for them.
EMPTY_SHARE = 0.5  # Of all columns. Fewer empty ones do not repay a copy of the cells' positions.
# A column costs a fit about as much as this many cells do. With more for each, it is not worth a look.
MOST_CELLS_EACH = 20


def fit_compacted(
    fit: Callable[[Problem, LinearOptions], LinearModel], problem: Problem, options: LinearOptions
) -> LinearModel:
    """`fit(problem, options)`, by way of a smaller problem if most of its columns are empty."""
    is_kept = _stored_columns(problem)
    if is_kept is None:
        return fit(problem, options)
    layout = ColumnLayout.of(problem.encoding, np.empty(0, np.intp), problem.classes)
    fixed, bounds = fixed_columns(options.fixed, layout), _bounded_columns(options.bounds, layout)
    is_kept[[column - 1 for column in (*fixed, *bounds) if 0 < column <= len(is_kept)]] = True
    compaction, callback = Compaction(layout, np.flatnonzero(is_kept)), options.callback
    narrowed = replace(
        options,
        fixed=compaction.narrow_keys(fixed),
        bounds=compaction.narrow_keys(bounds),
        callback=None if callback is None else lambda run: callback(compaction.widen_run(run)),
    )
    model = compaction.widen_model(fit(compaction.narrow(problem), narrowed))
    model.noise = keep_rows(problem.block) if model.classes is None else None
    model.options.update(fixed=options.fixed, bounds=options.bounds, callback=callback)
    return model


@dataclass(frozen=True, eq=False)
class Compaction:
    """Of the number columns behind the whole table's `layout`, only the `kept` ones are fitted."""

    layout: ColumnLayout
    kept: np.ndarray

    def narrow(self, problem: Problem) -> Problem:
        block, empty = problem.block, self.layout.numbers.size - len(self.kept)
        assert isinstance(block.numbers, SparseRows)
        place = np.zeros(block.numbers.width, np.int32)
        place[self.kept] = np.arange(len(self.kept))
        numbers = replace(block.numbers, columns=place[block.numbers.columns], width=len(self.kept))
        message = f"{count(empty, 'column is', 'columns are')} empty, with no effect in the model."
        findings = [*problem.findings, Finding("constant_column", message)]
        table = replace(block, numbers=numbers)
        return replace(problem, table=table, encoding=self._encoding, findings=findings)

    def narrow_keys(self, by_column: dict[int, Any]) -> dict[int | str, Any] | None:
        """Values by the whole design's column, as an option of the smaller problem."""
        if not by_column:
            return None
        columns = self.layout.shown[self._places] if self.layout.categories else self._places
        keys: dict[int, int | str] = dict(
            zip(columns.tolist(), ["intercept", *range(len(columns) - 1)], strict=True)
        )
        return {keys[column]: value for column, value in by_column.items()}

    def widen_model(self, model: LinearModel) -> LinearModel:
        columns, expansion = self._columns, model.expansion
        if expansion is not None:
            variance = np.zeros(self.layout.width)
            variance[columns] = expansion.variance
            expansion = replace(expansion, columns=columns[expansion.columns], variance=variance)
        return replace(
            model,
            encoding=self.layout.encoding,
            layout=self.layout,
            run=self.widen_run(model.run),
            table=self.widen(model.table),
            mean=self.widen(model.mean),
            scale=self.widen(model.scale, 1.0),
            free=self.widen(model.free),
            penalised=self.widen(model.penalised),
            bases=columns[model.bases],
            limit=None if model.limit is None else self.widen(model.limit),
            expansion=expansion,
            differences=None if model.differences is None else self.widen(model.differences),
        )

    def widen_run(self, run: Run) -> Run:
        result = self._widen_point(run.point)
        history = run.history.translated(
            self.layout,
            result.params.size,
            lambda point: result if point is run.point else self._widen_point(point),
        )
        return replace(run, history=history, point=result)

    def widen(self, values: np.ndarray, empty: float = 0.0) -> np.ndarray:
        """Values by fitted coefficient (on the last axis) as values by the whole table's."""
        width = sum(term.size for term in self.layout.terms)
        wide = np.zeros((*values.shape[:-1], width), values.dtype)
        if empty:  # Zeros take no memory until they are written to.
            wide[:] = empty
        wide[..., self._places] = values
        return wide

    def _widen_point(self, point: Point) -> Point:
        params, slope = (
            self.widen(vector.reshape(len(self.layout.outputs), -1)).ravel()
            for vector in (point.params, point.slope)
        )
        return replace(point, params=params, slope=slope)

    @cached_property
    def _positions(self) -> np.ndarray:
        """Where the kept numbers and the categories stand in the whole table."""
        encoding = self.layout.encoding
        if not encoding.levels:
            return self.kept
        return np.union1d(np.array(encoding.number_positions)[self.kept], list(encoding.levels))

    @cached_property
    def _encoding(self) -> Encoding:
        levels = self.layout.encoding.levels
        places = np.searchsorted(self._positions, list(levels)).tolist()
        layout = PositionNames(self._positions.tolist())
        return Encoding(layout, False, dict(zip(places, levels.values(), strict=True)))

    @cached_property
    def _places(self) -> np.ndarray:
        """Where the intercept and each fitted coefficient stand among the whole table's."""
        if not self.layout.categories:
            return self._columns
        return np.flatnonzero(np.isin(self.layout.shown, self._columns))

    @cached_property
    def _columns(self) -> np.ndarray:
        """The whole design's column behind each of the smaller one's."""
        return np.r_[0, self.layout.numbers.span.start + self.kept, self.layout.slots]


def _stored_columns(problem: Problem) -> np.ndarray | None:
    """Which columns of a sparse matrix have a stored cell; None unless enough have none."""
    numbers = problem.table.numbers if isinstance(problem.table, Block) else None
    if not isinstance(numbers, SparseRows) or numbers.width < max(
        LEAST_EMPTY, numbers.size / MOST_CELLS_EACH
    ):
        return None
    if numbers.width * problem.loss.outputs >= MOST_COEFFICIENTS:  # The whole problem is refused.
        return None
    is_stored = np.zeros(numbers.width, bool)
    is_stored[numbers.columns if numbers.size else 0] = True  # A table needs a column.
    empty = numbers.width - np.count_nonzero(is_stored)
    return is_stored if empty >= max(LEAST_EMPTY, EMPTY_SHARE * numbers.width) else None


def _bounded_columns(bounds: Any, layout: ColumnLayout) -> dict[int, tuple[float, float]]:
    if not (sides := column_bounds(bounds, layout)):
        return {}
    low, high = sides
    closed = np.flatnonzero((low > -np.inf) | (high < np.inf))
    return {column: (low[column], high[column]) for column in closed.tolist()}
