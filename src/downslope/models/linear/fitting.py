"""Fitting a linear model."""

from dataclasses import replace
from numbers import Integral

import numpy as np

from downslope.descent.point import Vector
from downslope.descent.run import Finding, Run
from downslope.descent.settings import Settings
from downslope.engines.threads import Threads
from downslope.models.linear.automatic import EXACT_ROWS, descend_automatically
from downslope.models.linear.compact import fit_compacted
from downslope.models.linear.model import LinearModel
from downslope.models.linear.options import LinearOptions
from downslope.models.linear.path import CoefficientPath, trace_path
from downslope.models.linear.penalty import Penalty, choose_penalty, separable_finding
from downslope.models.linear.setup import Setup
from downslope.models.linear.surface import Surface
from downslope.models.linear.units import choose_units
from downslope.models.linear.validation import cross_validate
from downslope.models.problem import Problem
from downslope.words import count, number


def fit_linear(problem: Problem, options: LinearOptions) -> LinearModel:
    """The fitted model. Faults are among its run's findings; the caller issues the warnings."""
    return fit_compacted(_fit, problem, options)


def _fit(problem: Problem, options: LinearOptions) -> LinearModel:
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
    options = setup.options
    if options.alpha is None:
        setup = replace(setup, units=setup.units.loosen_bases(penalty.penalised, setup.columns.mean))
    surface = setup.surface(penalty)
    can_run_off = surface.loss.can_separate and not penalty.covers(setup.units)
    if options.textbook:
        run, runaway = None, _find_runaway(setup, penalty) if can_run_off else None
    else:
        run, runaway = descend_automatically(setup, surface, can_run_off)
    if runaway is not None and options.alpha is None and options.learning_rate is None:
        return _descend(
            setup, penalty.everywhere(separable_finding(setup.units, runaway, surface.loss, True))
        )
    if run is None:
        from downslope.models.linear.textbook import descend_by_rule

        run = descend_by_rule(setup, surface)
    if runaway is not None:
        _tell_of_no_bottom(run, separable_finding(setup.units, runaway, surface.loss, False), options)
    return run, surface, penalty


def _tell_of_no_bottom(run: Run, finding: Finding, options: LinearOptions) -> None:
    """With no bottom, no rate is too small; and the epochs that were asked for are no fault."""
    run.findings = [each for each in run.findings if each.kind not in ("rate_too_small", "stalled", "budget")]
    run.findings.append(replace(finding, fault=not (options.textbook and options.epochs)))


def _find_runaway(setup: Setup, penalty: Penalty) -> Vector | None:
    """No textbook rule can tell by itself, so the default descent tries, unwatched and in its own units."""
    if setup.engine.rows > EXACT_ROWS:
        return None
    options = replace(setup.options, **vars(Settings(progress=False)))
    columns, units = setup.columns, setup.units
    own = choose_units(columns, units.names, setup.survey.dense_numbers, options, units.design.compiled)
    trial = replace(
        setup, options=options, units=replace(own, free=units.free, loose_bases=units.loose_bases)
    )
    return descend_automatically(trial, trial.surface(penalty), True)[1]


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
