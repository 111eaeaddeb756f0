"""Fitting the same options to all rows, and again without some of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl

from downslope.cli.data.rows import CLUSTERS, GROUP, OFFSET, Rows
from downslope.cli.data.task import with_positive
from downslope.cli.data.unseen_levels import ChunkEncoder
from downslope.cli.flags import FitFlags
from downslope.cli.output.terminal import Status
from downslope.descent.progress import epoch_text
from downslope.engines.engine import Result
from downslope.engines.threads import Threads
from downslope.models.model import Model
from downslope.models.options import ModelOptions
from downslope.models.problem import Problem
from downslope.tables.block import Block
from downslope.words import count

FAILED = ("diverged", "unbounded")
# From either size, copying and encoding the rows again would take about as long as the fit itself.
REUSED_CELLS, REUSED_COLUMNS = 1_000_000, 1000
SAMPLED_ROWS, SAMPLED_CELLS = 100_000, 2_000_000


@dataclass
class Job:
    """`encoded` keeps the problem of `fit_all`, if the folds and the summary may reuse its encoding."""

    rows: Rows
    flags: FitFlags
    options: ModelOptions
    status: Status
    encoded: Problem | None = None

    def fit_all(self) -> Model:
        stage = f"Fitting {count(self.rows.count(), 'row')}"
        self.status.show(stage)
        with self.rows.arguments(self.flags.scheduler) as arguments:
            problem = self._pose(arguments, self.rows)
            self.encoded = problem if self._is_reusable(problem) else None
            return self._fit(problem, stage)

    def fit_without(self, held: pl.Expr, stage: str, done: float | None) -> Model:
        self.status.show(stage, done)
        if problem := self._reweighted(held):
            return self._fit(problem, stage, done)
        rows = self.rows.where(~held)
        with rows.arguments(self.flags.scheduler) as arguments:
            return self._fit(self._pose(arguments, rows), stage, done)

    def map_held(
        self, work: Callable[[Rows, Block], Result], held: pl.Expr, model: Model, outputs: int
    ) -> Iterator[Result]:
        """The result of `work` on the held-out rows, some at a time, beside their encoding for `model`."""
        if self.encoded is not None and model.encoding is self.encoded.encoding:
            positions, whole = np.flatnonzero(self._mask(held)), self.encoded.block
            for chunk in self.rows.without_features().where(held).chunks(outputs, whole.cells // len(whole)):
                now, positions = np.split(positions, [chunk.count()])
                yield work(chunk, whole[now])
            return
        encoder = ChunkEncoder(model)  # Unseen levels are to be expected here, so its findings are dropped.
        yield from self.rows.where(held).map_chunks(
            lambda chunk: work(chunk, encoder.encode(chunk, chunk.column(OFFSET))), outputs
        )

    def sample(self, model: Model) -> Block:
        """Some rows at random, with their target, as `model` encodes them before any formula."""
        most = min(SAMPLED_ROWS, SAMPLED_CELLS // min(len(model.encoding.names), REUSED_COLUMNS))
        if self.encoded is not None and model.encoding.source is model.encoding:
            whole = self.encoded.block
            return whole[np.flatnonzero(np.random.default_rng(0).random(len(whole)) < most / len(whole))]
        with self.rows.sample(most).arguments() as arguments:
            return replace(model.encoder, encoding=model.encoding.source)(model.given(*arguments).gathered())

    def summarise(self, model: Any, jointly: bool = False) -> Any:
        """The summary; or `jointly`, the covariance by the same method."""
        from downslope.models.linear.inference.joint import covariance
        from downslope.models.linear.inference.summary import on_rows, summarise

        self.status.show("Working out the standard errors")
        flags = self.flags
        work: Any = covariance if jointly else summarise
        choices: Any = {"errors": flags.errors or "auto", "robust": flags.robust, "repeats": flags.repeats}
        choices["lags"], ways = flags.lags, [role for role in CLUSTERS if role in self.rows.roles]
        if self.encoded is None or ways:
            cluster = [self.rows.labels(role, flags.scheduler) for role in ways] or None
            choices["cluster_names"] = [self.rows.roles[role] for role in ways]
            with self.rows.arguments(flags.scheduler, with_clusters=True) as arguments:
                return on_rows(work, model, *arguments, cluster=cluster, **choices)
        with Threads(self.options.n_jobs) as threads:
            return work(model, self.encoded.engine(threads), **choices)

    def _pose(self, arguments: Any, rows: Rows) -> Problem:
        X, y, weight, offset = arguments
        problem = self.options.pose(X, y, weight, offset, rows.labels(GROUP, self.flags.scheduler))
        return with_positive(problem, rows, self.flags.positive)

    def _is_reusable(self, problem: Problem) -> bool:
        """Not with class weights, which each fold learns anew, nor with rules that count rows of weight 0."""
        table, options = problem.table, self.options
        if getattr(problem.encoding, "smooth", None):  # The fit changes those columns.
            return False
        if not isinstance(table, Block) or self.rows.is_lazy or self.flags.model != "linear":
            return False
        is_large = table.cells >= REUSED_CELLS or len(problem.encoding.names) >= REUSED_COLUMNS
        return is_large and options.class_weight is None and not options.textbook

    def _mask(self, held: pl.Expr) -> np.ndarray:
        return self.rows.without_features().query.select(held).collect().to_series().to_numpy()

    def _reweighted(self, held: pl.Expr) -> Problem | None:
        """The encoded rows, with no weight on the held-out ones. A level with no weight counts as unseen."""
        # A formula's bases and shares come from its rows, so a fold must learn them anew.
        if (problem := self.encoded) is None or self.flags.formula:
            return None
        weight = problem.block.weights * ~self._mask(held)
        totals = problem.loss.totals(problem.block.target, weight)
        if not totals.all():  # A class has no rows left, so the model has another shape.
            return None
        return replace(problem, table=replace(problem.block, weight=weight), totals=totals)

    def _fit(self, problem: Problem, stage: str, done: float | None = None) -> Model:
        """`done` is the share to show on the bar, where that is not the share of the epochs."""

        def watch(run: Any) -> None:
            share = run.epochs / self.options.epochs if self.options.epochs and done is None else done
            self.status.show(f"{stage}: {epoch_text(run.epochs, run.loss)}", share)

        kind = self.flags.model
        fit = getattr(import_module(f"downslope.models.{kind}.fitting"), f"fit_{kind}")
        model = fit(problem, replace(self.options, callback=watch, progress=False))
        model.options.update(callback=None, progress=None)
        return model
