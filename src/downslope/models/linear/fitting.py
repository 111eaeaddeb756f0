"""Fitting a linear model."""

from dataclasses import replace
from numbers import Integral

import numpy as np

from downslope.descent.run import Run
from downslope.engines.threads import Threads
from downslope.models.linear.automatic import descend_automatically
from downslope.models.linear.model import LinearModel
from downslope.models.linear.options import LinearOptions
from downslope.models.linear.path import CoefficientPath, trace_path
from downslope.models.linear.penalty import Penalty, choose_penalty, separable_finding
from downslope.models.linear.setup import Setup
from downslope.models.linear.surface import Surface
from downslope.models.linear.validation import cross_validate
from downslope.models.problem import Problem
from downslope.words import count, number


def fit_linear(problem: Problem, options: LinearOptions) -> LinearModel:
    """The fitted model. Faults are among its run's findings; the caller issues the warnings."""
    with Threads(options.n_jobs) as threads, np.errstate(all="ignore"):
        setup, penalty = _prepare(problem, options, threads)
        choice = cross_validate(setup, penalty) if options.alpha == "cv" else None
        if choice:
            penalty = replace(penalty, alpha=float(choice.alphas[choice.best]))
            if not isinstance(options.cv, Integral):  # A model holds neither rows nor code.
                setup = replace(setup, options=replace(options, cv=None))
        run, surface, penalty = _descend(setup, penalty)
    units = surface.units
    run.findings[:0] = [
        *problem.findings,
        *setup.columns.constant_findings(units.names, units.free, units.held != 0),
        *penalty.findings,
    ]
    run.story.insert(0, _opening(setup, penalty, run))
    run.settings.update(
        loss=problem.loss.name,
        rows=setup.engine.rows,
        weight=setup.total_weight,
        standardize=bool(options.standardize),
    )
    if choice:
        choice.tell(run)
    return LinearModel.from_fit(setup, penalty, run, surface)


def fit_path(problem: Problem, options: LinearOptions) -> CoefficientPath:
    """The fits that `alpha="cv"` chooses from, on all rows."""
    with Threads(options.n_jobs) as threads, np.errstate(all="ignore"):
        return trace_path(*_prepare(problem, options, threads))


def _prepare(problem: Problem, options: LinearOptions, threads: Threads) -> tuple[Setup, Penalty]:
    setup = Setup.prepare(problem, options, problem.engine(threads, options.device), threads)
    return setup, choose_penalty(
        setup.engine, setup.first_loss, problem.totals, setup.columns, setup.units, options
    )


def _descend(setup: Setup, penalty: Penalty) -> tuple[Run, Surface, Penalty]:
    """Descend; and again with a penalty on everything, if the default one turns out to leave no bottom."""
    if setup.options.alpha is None:
        setup = replace(setup, units=setup.units.loosen_bases(penalty.penalised, setup.columns.mean))
    surface = setup.surface(penalty)
    if setup.options.textbook:
        from downslope.models.linear.textbook import descend_by_rule

        return descend_by_rule(setup, surface), surface, penalty
    run, runaway = descend_automatically(
        setup, surface, surface.loss.can_separate and not penalty.covers(setup.units)
    )
    if runaway is not None:
        finding = separable_finding(setup.units, runaway, surface.loss, setup.options.alpha is None)
        if not finding.fault:
            return _descend(setup, penalty.everywhere(finding))
        run.findings.append(finding)
    return run, surface, penalty


def _opening(setup: Setup, penalty: Penalty, run: Run) -> str:
    loss, size = setup.problem.loss, setup.units.size
    names = {"squared": "the mean squared error", "log": "the log loss", "huber": "Huber's loss"}
    sentence = (
        f"Fitted {count(size, 'coefficient')} to {count(setup.engine.rows, 'row')}, by lowering "
        f"{names.get(loss.name, f'half the mean {loss.name} deviance')}"
    )
    if not setup.options.alpha:
        return sentence + "."
    sentence += f" with a penalty of alpha = {number(penalty.alpha)}"
    if not penalty.l1_ratio:
        return sentence + "."
    is_charged = (penalty.penalised & setup.units.free)[setup.units.names.columns]
    zeros = int((run.point.params.reshape(loss.outputs, -1)[:, is_charged] == 0).sum())
    return f"{sentence} and l1_ratio = {number(penalty.l1_ratio)}, which left {zeros:,} of them at exactly 0."
