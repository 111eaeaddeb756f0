"""Fitting the same options to all rows, and again without some of them."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from downslope.cli.flags import FitFlags
from downslope.cli.recipe import fit_model
from downslope.cli.rows import Rows
from downslope.cli.terminal import Status
from downslope.models.model import Model
from downslope.models.options import ModelOptions
from downslope.models.problem import Problem
from downslope.tables.block import Block
from downslope.words import count, number

# From this size, copying and encoding the rows again would take longer than the fit itself.
REUSED_CELLS = 5_000_000


@dataclass
class Job:
    rows: Rows
    flags: FitFlags
    options: ModelOptions
    status: Status
    encoded: Problem | None = None

    def fit_all(self) -> Model:
        stage = f"Fitting {count(self.rows.count(), 'row')}"
        self.status.show(stage)
        with self.rows.arguments(self.flags.scheduler) as arguments:
            problem = self.options.pose(*arguments)
            is_large = isinstance(problem.table, Block) and problem.table.cells >= REUSED_CELLS
            # Class weights are learnt from the target, and the textbook rules would count the idle rows.
            is_plain = self.options.class_weight is None and not self.options.textbook
            if is_large and is_plain and self.flags.model == "linear" and not self.rows.is_lazy:
                self.encoded = problem
            return self._fit(problem, stage)

    def fit_without(self, held: pl.Expr, stage: str, done: float) -> Model:
        self.status.show(stage, done)
        if problem := self._reweighted(held):
            return self._fit(problem, stage, done)
        with self.rows.where(~held).arguments(self.flags.scheduler) as arguments:
            return self._fit(self.options.pose(*arguments), stage, done)

    def _reweighted(self, held: pl.Expr) -> Problem | None:
        """The encoded rows, with no weight on the held-out ones. A level with no weight counts as unseen."""
        if (problem := self.encoded) is None:
            return None
        weight = problem.block.weights * self.rows.frame.lazy().select(~held).collect().to_series().to_numpy()
        totals = problem.loss.totals(problem.block.target, weight)
        if not totals.all():  # A class has no rows left, so the model has another shape.
            return None
        return replace(problem, table=replace(problem.block, weight=weight), totals=totals)

    def _fit(self, problem: Problem, stage: str, done: float = -1.0) -> Model:
        def watch(run: Any) -> None:
            share = run.epochs / self.options.epochs if self.options.epochs and done < 0 else done
            self.status.show(f"{stage}: epoch {run.epochs:,}, loss {number(run.loss, 6)}", share)

        return fit_model(problem, self.options, watch)
