"""The default fit of a loss that may have no bottom, because some rows can be predicted without error.

The first stage sends the *runaway* coefficients far out, which takes the separated rows out of the loss.
The other coefficients are then those of the fit without these rows: the limit of the maximum-likelihood
estimate. The second stage holds them, and fits the runaway ones on all rows, with a ridge worth one row.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from downslope.descent.point import Point, Vector
from downslope.descent.run import Finding, Run
from downslope.engines.engine import ChangedRows, add_up
from downslope.engines.memory import COPIED_CELLS, MemoryEngine
from downslope.engines.subsets import SomeRows
from downslope.engines.threads import Threads
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.design.matrix import Design
from downslope.models.linear.design.parametrisation import ParameterSpace
from downslope.models.linear.penalty import FAINT, ONE_ROW, Penalty, separable_finding
from downslope.models.linear.preconditioners.absorbed import Absorption
from downslope.models.linear.result import Fit
from downslope.models.linear.separation.pure_columns import PureColumns, off_anchor
from downslope.models.linear.separation.recession import Recession, find_recession
from downslope.models.linear.setup import Setup
from downslope.models.linear.solver.descend import Descent, descend_automatically
from downslope.models.losses import Loss
from downslope.tables.block import Block
from downslope.words import count, listing

UNEVEN = 0.1  # With a weight under this share of the mean, a descent can take light rows for absent ones.
MOVED = 1e-6  # The share of a direction's largest move under which a column counts as no part of it.


@dataclass(frozen=True, eq=False)
class _Runaways:
    """The `columns` whose coefficients run away, in as many `dimensions`.

    The second stage holds the prediction at their `anchors`, unless it `moves_intercept`. It takes back
    `PureColumns.cut_off`.
    """

    columns: np.ndarray
    dimensions: int
    anchors: np.ndarray
    moves_intercept: bool
    cut_off: Any = 0.0


def fit_with_remedy(setup: Setup, penalty: Penalty, pure: PureColumns | None) -> Fit:
    """`penalty` has the strength of one row, but no columns yet."""
    runaways, first = _push_pure(setup, penalty, pure)
    passes = first.run.evaluations
    # Columns may also be left empty, or come to repeat each other, once the separated rows are gone.
    # Among absorbed levels, that is not worth a dense search: such a column gets no p-value in any case.
    is_dense = not Absorption.for_fit(setup.space, setup.engine.cells)
    while first.may_be_separated or (runaways and is_dense and first.run.converged and first.is_singular):
        limit, free = first.table, setup.space.free & ~first.at_bounds
        found = None if first.separates_all else find_recession(setup, limit, first.run.loss, free)
        if found is None or found.dimensions <= (runaways.dimensions if runaways else 0):
            if first.runaway is None:
                break
            return _fit_all_penalised(setup, penalty, limit if first.separates_all else first.runaway_table)
        setup, runaways = _runaways_of(setup, found, limit)
        if runaways.moves_intercept and runaways.columns[1:][setup.space.free[1:]].all():
            return _fit_all_penalised(setup, penalty, found.direction)
        space = setup.space.holding(runaways.columns, limit * runaways.columns)
        space = replace(space, is_pinned=space.is_pinned | runaways.columns)
        again = descend_unless_separated(setup, setup.objective(penalty, space), space.vector_of(limit))
        first = replace(again, idle=max(again.idle, first.idle))  # Some may be among the columns now held.
        passes += first.run.evaluations
    if runaways is None:
        return Fit(setup, penalty, first)
    fit = _fit_runaways(setup, penalty, runaways, first)
    flat = setup.objective(penalty)
    _tell(fit.descent.run, first.run, flat.show(flat(setup.flat_start())), passes + 1)
    return fit


def descend_unless_separated(
    setup: Setup, objective: LinearObjective, start: Vector | None = None
) -> Descent:
    """To the bottom, or until it is sure that there is none."""
    descent = descend_automatically(setup, objective, True, start)
    if not descent.may_be_separated or descent.separates_all or not _is_false_alarm(setup, descent):
        return descent
    return descend_automatically(setup, objective, False, start)


def _fit_all_penalised(setup: Setup, penalty: Penalty, way: np.ndarray) -> Fit:
    penalty = penalty.everywhere(separable_finding(setup.space, way, setup.problem.loss, True))
    setup = replace(setup, space=setup.space.loosen_bases(penalty.penalised))
    return Fit(setup, penalty, descend_automatically(setup, setup.objective(penalty), may_be_unbounded=False))


def _lack(loss: Loss) -> str:
    if not loss.has_classes:
        return "no events"
    return "only one class" if loss.outputs == 1 else "none of some class"


def _cut_off_finding(space: ParameterSpace, columns: np.ndarray, loss: Loss) -> Finding:
    levels = listing(space.layout.column_names(columns[:3]), total=len(columns))
    message = (
        f"The rows that link {levels} to the other levels have {_lack(loss)}, so the gap between them would "
        "grow for ever. The fit left those rows out, and closed the gap."
    )
    return Finding("separable", message)


def runaway_finding(space: ParameterSpace, columns: np.ndarray, loss: Loss, then: str = "") -> Finding:
    marks = listing(space.layout.column_names(columns[:6]), total=len(columns))
    effects = "the effect" if len(columns) == 1 else "these effects"
    message = (
        f"The rows marked by {marks} have {_lack(loss)}, so {effects} would grow for ever. "
        f"{'It' if len(columns) == 1 else 'They'} got {ONE_ROW}.{then}"
    )
    return Finding("separable", message)


def _push_pure(setup: Setup, penalty: Penalty, pure: PureColumns | None) -> tuple[_Runaways | None, Descent]:
    """The first stage, with the runaways that are known before it."""
    space = setup.space
    if pure is None:
        return None, descend_unless_separated(setup, setup.objective(penalty))
    columns, anchors, held = pure.marks(len(space.free)), space.centre.copy(), pure.table(space.table_shape)
    anchors[pure.columns] = pure.anchors
    runaways = _Runaways(columns, pure.dimensions, anchors, bool(columns[space.bases].any()), pure.cut_off)
    # Past two classes, such a column still tells the possible classes apart, so it stays free.
    space = space.centred_at(anchors, setup.stats.mean).holding(columns & (space.outputs == 1), held)
    faint = Penalty(FAINT * penalty.alpha, setup.stats.scale, columns)
    return runaways, descend_unless_separated(setup, setup.objective(faint, space))


def _is_false_alarm(setup: Setup, descent: Descent) -> bool:
    """Whether there is a bottom does not depend on the weights, so the same rows are tried without them."""
    rows, objective = setup.engine.rows, descent.objective
    if setup.table_stats.least_weight > UNEVEN * setup.total_weight / rows:
        return False
    engine = ChangedRows(setup.engine, _unweighted)
    (constant,) = add_up(engine.map(partial(_constant, objective.loss)))
    even = LinearObjective(
        engine, objective.loss, objective.space, objective.ridge, rows, constant / rows, objective.target_size
    )
    start, table_stats = setup.flat_start(objective.space), replace(setup.table_stats, least_weight=1.0)
    trial = replace(setup.unwatched(), engine=engine, sample=None, table_stats=table_stats)
    descent = descend_automatically(trial, even, True, start)
    return descent.run.converged and not descent.may_be_separated


def _unweighted(block: Block) -> Block:
    return replace(block, weight=None)


def _constant(loss: Loss, block: Block) -> tuple[float]:
    return (loss.total_constant(block.target, None),)


def _runaways_of(setup: Setup, found: Recession, limit: np.ndarray) -> tuple[Setup, _Runaways]:
    """A level with only separated rows stops being the base, also in `limit`, which is changed in place."""
    setup = setup.rebased(found.whole_mean > 0)
    space, stats, direction = setup.space, setup.stats, found.direction.copy()
    for table in (limit, direction):
        space.layout.move_to_intercept(table, space.bases[space.is_movable_base[space.bases]])
    moves = np.abs(direction).max(axis=0) * (stats.high - stats.low)
    columns = moves > MOVED * moves.max()
    is_anchored = (found.whole_mean == 0) | (space.can_centre & np.isfinite(found.whole_mean))
    anchors = np.where(columns & is_anchored, found.whole_mean, space.centre)
    return setup, _Runaways(columns, found.dimensions, anchors, not is_anchored[columns].all())


def _fit_runaways(setup: Setup, penalty: Penalty, runaways: _Runaways, first: Descent) -> Fit:
    """The second stage. It reads only the rows that it can move."""
    whole, limit, mean = setup.space, first.table, setup.stats.mean
    space, columns = whole.centred_at(runaways.anchors, mean), runaways.columns
    then = " The other coefficients are those of the fit without these rows."
    loss, table = first.objective.loss, limit - runaways.cut_off
    findings = [runaway_finding(whole, np.flatnonzero(columns), loss, then)] if columns.any() else []
    if len(cut_off := np.flatnonzero(runaways.cut_off)):
        findings.append(_cut_off_finding(whole, cut_off, loss))
    penalty = replace(penalty, penalised=columns, findings=findings)
    held = np.where(columns, space.layout.mean_levels(table, mean, ~columns), space.centred(table))
    free = whole.free & columns
    free[0] = whole.free[0] and runaways.moves_intercept
    held[:, 0] *= not free[0]  # One that ran away with them starts anew, or every row would be certain.
    space = replace(space, free=free, held=held).loosen_bases(columns)
    second = replace(setup, space=space, sample=None)
    if not first.run.converged:
        second = second.unwatched()
    start, constant = setup.flat_start(space)[: space.size], first.objective.constant
    objective = replace(second.objective(penalty), loss=loss, constant=constant, holds_shape=True)
    if columns.any() and not free[0]:  # The rows that are left out add a constant.
        at = start if len(cut_off) else space.vector_of(limit)
        known = objective.unpenalised(at).loss if len(cut_off) else first.run.loss
        second = _on_moved_rows(second, np.flatnonzero(columns), runaways.anchors[columns])
        objective = replace(objective, engine=second.engine, evaluations=0)
        objective.constant += known - objective.unpenalised(at.copy()).loss  # `start` must not be cached.
    descent = descend_automatically(second, objective, False, start)
    return Fit(setup, penalty, replace(descent, expansion=first.expansion), limit, first)


def _on_moved_rows(setup: Setup, columns: np.ndarray, anchors: np.ndarray) -> Setup:
    engine = setup.engine
    choice = partial(_is_moved, setup.space.design, setup.stats.mean, columns, anchors)
    some = SomeRows(engine, choice, engine.rows, engine.cells)
    gathered, cells = [], 0
    for block in some.map(_if_small):
        if block is None or (cells := cells + block.cells) > COPIED_CELLS:
            return setup
        gathered.append(block)
    return replace(setup, engine=MemoryEngine.of(gathered, Threads(1)))


def _is_moved(
    design: Design, mean: np.ndarray, columns: np.ndarray, anchors: np.ndarray, block: Block
) -> np.ndarray:
    return np.bincount(off_anchor(design, mean, columns, anchors, block)[0], minlength=len(block)) > 0


def _if_small(block: Block) -> Block | None:
    return block if block.cells <= COPIED_CELLS else None


def _tell(run: Run, first: Run, start: Point, passes: int) -> None:
    """The whole first stage is recorded as one epoch, since its own loss leaves the separated rows out."""
    run.history, run.kept_epoch = run.history.preceded_by(start), run.kept_epoch + 1
    run.story[:] = [
        f"The first epoch stands for a descent of {count(first.epochs, 'step')} without the separated rows.",
        *first.story,
        "The later epochs fitted the coefficients that would have run away, with all the others held.",
    ]
    run.settings.update(first.settings)
    run.findings[:0] = first.findings
    run.evaluations += passes
    if not first.converged:
        run.stop = first.stop
