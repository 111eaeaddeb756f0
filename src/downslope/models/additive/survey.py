"""The first pass: what each column holds, and what one row weighs. From that come the axes."""

from collections.abc import Container
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from downslope.engines.engine import Engine, weighted_rows
from downslope.engines.threads import Threads
from downslope.models.additive import repeats
from downslope.models.additive.axes import Axis, Source, order_of
from downslope.models.additive.knots import Sketch
from downslope.models.losses import Loss
from downslope.models.losses.quantile import weighted_quantiles
from downslope.models.problem import Problem
from downslope.tables.block import Block
from downslope.tables.calendar import CYCLES, Clock

MOST_KNOTS = 100
ALL_KNOTS = 1400  # Of all curves together, for one output. The time grows with the cube of this.
# A trend needs more, or the calendar takes up what wanders from week to week, and repeats it in forecasts.
FINER_TREND, MOST_TREND_KNOTS = 6, 500
REACH = 2.0  # A date's trend carries on for this many times the span of the fitted dates.


@dataclass(frozen=True, eq=False)
class Column:
    """One source of axes. `axis` is the finest. `is_trend` marks a date's, which reaches past the rows."""

    sketch: Sketch
    axis: Axis
    is_trend: bool = False

    def coarse(self, knots: int) -> "Column":
        """With some of its knots, so that whatever the coarse axis can draw, the fine one can too."""
        fine = self.axis
        if fine.is_level:
            chosen = self.sketch.commonest(knots)
        elif self.is_trend:
            inner = fine.knots[np.unique(np.linspace(1, fine.nodes - 3, knots).round().astype(int))]
            chosen = np.union1d(inner, fine.knots[[0, -1]])
        else:
            chosen = self.sketch.at_nodes(fine).knots(max(knots, 7 * (fine.kind == "weekday")))
        if len(chosen) == len(fine.knots):
            return self
        return Column(self.sketch, replace(fine, knots=chosen), self.is_trend)


@dataclass(frozen=True, eq=False)
class Survey:
    """`columns` are those that vary. `row_weight` is that of one independent row (see `repeats`)."""

    columns: list[Column]
    row_weight: float | None
    rows: float
    start: np.ndarray
    loss: Loss


def take_survey(
    problem: Problem, engine: Engine, threads: Threads, curved: Container[Source] | None = None
) -> Survey:
    """In a formula, only the numbers that are `curved` get knots, and a date gets no calendar."""
    encoding = problem.encoding
    dates = [at for at, position in enumerate(encoding.number_positions) if position in encoding.dates]
    sources = [
        (kind, at)
        for at in range(len(encoding.number_positions))
        for kind in ("number", *(CYCLES if at in dates and curved is None else ()))
    ]
    sources += [("level", at) for at in range(len(encoding.levels))]
    sources = [*sorted(sources, key=partial(order_of, encoding)), ("weight", 0)]
    zones = {at: zone for at in dates if (zone := encoding.zones.get(encoding.number_positions[at]))}
    clocks = {at: _clock(engine, at, zone) for at, zone in zones.items()}
    axes = {
        (kind, at): Axis(kind, at, np.empty(0), clocks.get(at) if kind in CYCLES else None)
        for kind, at in sources
    }
    if isinstance(problem.table, Block):  # All rows at once, so that their order cannot move a knot.
        work = partial(_sketch, weighted_rows(problem.table))
        found = list((threads.map if engine.rows > 20_000 else map)(work, list(axes.values())))
    else:
        found = reduce(
            lambda a, b: list(map(Sketch.merge, a, b)), engine.map(partial(_sketches, list(axes.values())))
        )
    if any(np.isinf(sketch.values).any() for sketch in found):
        problem.refuse_infinite(threads)
    sketches = dict(zip(sources, found, strict=True))
    weights = sketches.pop(("weight", 0))
    row_weight = repeats.row_weight(engine, weights, sketches) if problem.class_factors is None else None
    rows = (
        engine.rows if row_weight is None else round(problem.loss.total_weight(problem.totals) / row_weight)
    )
    varied = {source: sketch for source, sketch in sketches.items() if _varies(source, sketches)}
    for source in (
        each for each in varied if each[0] == "number" and curved is not None and each not in curved
    ):
        varied[source] = varied[source].at_nodes(Axis(*source, varied[source].values[[0, -1]]))
    dates = [at for at in dates if curved is None or ("number", at) in curved]
    sizes = [len(sketch.values) for (kind, _), sketch in varied.items() if kind != "level"]
    most = _knots_each(sizes, rows, problem.loss.outputs)
    columns = [_column(axes[source], sketch, most, source[1] in dates) for source, sketch in varied.items()]
    return Survey(columns, row_weight, rows, *_start(problem, engine))


def _start(problem: Problem, engine: Engine) -> tuple[np.ndarray, Loss]:
    """The intercept, and the loss with any first scale. Huber's are medians, which no wild row moves."""
    loss = problem.loss
    if loss.has_scale:
        targets = reduce(Sketch.merge, engine.map(_sketch_target))
        centre = weighted_quantiles(targets.values, targets.weights, 0.5)
        is_off = targets.values != centre
        distances = np.abs(targets.values - centre)[is_off]
        spread = weighted_quantiles(distances, targets.weights[is_off], 0.5) if is_off.any() else 1
        return centre, loss.with_shape(float(spread))
    constant, multiplies = loss.best_constant(problem.totals), loss.link.multiplies
    if not problem.has_offset:
        return constant, loss
    mean = sum(engine.map(partial(_total_offset, multiplies))) / loss.total_weight(problem.totals)
    return constant - (np.log(mean) if multiplies else mean), loss


def _sketch_target(block: Block) -> Sketch:
    return Sketch.of(block.target if block.offset is None else block.target - block.offset, block.weight)


def _total_offset(multiplies: bool, block: Block) -> float:
    return float(block.weights @ (np.exp(block.offset) if multiplies else block.offset))


def _clock(engine: Engine, column: int, zone: object) -> Clock | None:
    days = reduce(Sketch.merge, engine.map(partial(_sketch, axis=Axis("number", column, np.empty(0))))).values
    return Clock.of(zone, days[0], days[-1]) if len(days) else None


def _sketches(axes: list[Axis], block: Block) -> list[Sketch]:
    return [_sketch(block, axis) for axis in axes]


def _sketch(block: Block, axis: Axis) -> Sketch:
    if axis.kind == "weight":
        if block.weight is None:
            return Sketch(np.ones(1), np.array([float(len(block))]), 0.0)
        return Sketch.of(block.weight, None)
    values = axis.values(block)
    if axis.is_level:
        weights = np.bincount(values, block.weight)
        return Sketch(np.flatnonzero(weights), weights[weights > 0].astype(float), 0.0)
    return Sketch.of(values.round(4) if axis.kind in CYCLES else values.astype(float), block.weight)


def _varies(source: Source, sketches: dict[Source, Sketch]) -> bool:
    (kind, column), sketch = source, sketches[source]
    if kind in CYCLES:
        return len(sketch.values) > 1 and np.ptp(sketches["number", column].values) >= CYCLES[kind].least_days
    return len(sketch.values) + (sketch.missing > 0) > 1


def _knots_each(sizes: list[int], rows: float, outputs: int) -> int:
    """More rows can show finer detail; more columns and classes leave less time for it."""
    most = int(np.clip(np.sqrt(rows), 6, MOST_KNOTS))
    while most > 3 and np.minimum(sizes, most).sum() > ALL_KNOTS / np.sqrt(outputs):
        most -= 1
    return most


def _column(axis: Axis, sketch: Sketch, most: int, is_date: bool) -> Column:
    kind, values = axis.kind, sketch.values
    if kind == "level":
        return Column(sketch, replace(axis, knots=values))
    if kind == "weekday":
        return Column(sketch, replace(axis, knots=np.arange(7.0)))
    if kind in CYCLES:  # A holiday shows only on a knot of its own.
        knots = sketch.knots(10 * most if kind == "season" else most)
        return Column(sketch, replace(axis, knots=np.union1d(knots, [0, CYCLES[kind].period])))
    if is_date and len(values) > 1:
        far = values[[0, -1]] + REACH * np.ptp(values) * np.array([-1, 1])
        knots = sketch.knots(min(FINER_TREND * most, MOST_TREND_KNOTS))
        return Column(sketch, replace(axis, knots=np.union1d(knots, far)), is_trend=True)
    return Column(sketch, replace(axis, knots=sketch.knots(most)))
