"""Fitting a linear model."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from downslope.descent.run import Finding, Run
from downslope.engines.threads import Threads
from downslope.models.additive.effect import Effect
from downslope.models.linear.design.empty_columns import fit_compacted
from downslope.models.linear.design.parametrisation import choose_space
from downslope.models.linear.inference.covariance import inverse_at_hand
from downslope.models.linear.inference.sparse_data import sparse_data_findings
from downslope.models.linear.likelihood import likelihood_of
from downslope.models.linear.model import LinearModel
from downslope.models.linear.options import LinearOptions
from downslope.models.linear.penalty import Penalty, choose_penalty, separable_finding, too_few_rows_finding
from downslope.models.linear.result import Fit
from downslope.models.linear.selection.cross_validation import cross_validate
from downslope.models.linear.selection.path import CoefficientPath, trace_path
from downslope.models.linear.separation.cut_off_levels import with_cut_off_levels
from downslope.models.linear.separation.pure_columns import find_pure_columns
from downslope.models.linear.separation.remedy import (
    descend_unless_separated,
    fit_with_remedy,
    runaway_finding,
)
from downslope.models.linear.setup import Setup
from downslope.models.linear.solver.choose import choose_backend
from downslope.models.linear.solver.descend import EXACT_ROWS, Descent, descend_automatically
from downslope.models.problem import Problem
from downslope.tables.formula.encoding import FormulaEncoding
from downslope.tables.ranges import Ranges
from downslope.words import count, number


def fit_linear(problem: Problem, options: LinearOptions) -> LinearModel:
    """The fitted model. Faults are among its run's findings; the caller issues the warnings."""
    problem, curves = _with_curves(problem, options)
    model = fit_compacted(_fit, problem, options)
    model.curves = [_as_refitted(model, curve) for curve in curves]
    return model


def _with_curves(problem: Problem, options: LinearOptions) -> tuple[Problem, Sequence[Effect]]:
    if not (isinstance(problem.encoding, FormulaEncoding) and problem.encoding.smooth):
        return problem, ()
    from downslope.models.additive.smooths import fit_smooths

    return fit_smooths(problem, options.n_jobs)


def _as_refitted(model: LinearModel, curve: Effect) -> Effect:
    """Times its coefficient, which is near 1."""
    encoding: Any = model.encoding
    term = encoding.term_of(encoding.number_positions[curve.axes[0].column])
    own = {1 + at: encoding.recipes[each] for at, each in enumerate(encoding.number_positions)}
    own = {column: recipe.values for column, recipe in own.items() if recipe.term == term}
    values = model.design_table()[:, list(own)] @ list(own.values())
    return replace(curve, values=values, freedom=max(curve.freedom, len(own)))


def _fit(problem: Problem, options: LinearOptions) -> LinearModel:
    with Threads(options.n_jobs) as threads, np.errstate(all="ignore"):
        setup, penalty = _prepare(problem, options, threads)
        choice = cross_validate(setup, penalty) if options.alpha == "cv" else None
        if choice:
            penalty = replace(penalty, alpha=float(choice.alphas[choice.best]))
            if not isinstance(options.cv, Integral):  # A model holds neither rows nor code.
                setup = replace(setup, options=replace(setup.options, cv=None))
        fit = _descend(setup, penalty)
        model = fit.model()
        model.inverse = inverse_at_hand(fit.descent.preconditioner)
        _remember(model, fit.setup)
        model.run.settings["likelihood"] = likelihood_of(fit, model)
        later = sparse_data_findings(fit, model)
    setup, penalty, run, space = fit.setup, fit.penalty, fit.descent.run, fit.setup.space
    constant = setup.stats.constant_findings(space.layout, space.free, space.held != 0)
    run.findings[:0] = [*problem.findings, *constant, *penalty.findings, *later]
    run.story.insert(0, _opening(setup, penalty, run))
    run.settings.update(problem.settings(setup.engine.rows), standardize=bool(options.standardize))
    if choice:
        choice.tell(run)
    return model


def _remember(model: LinearModel, setup: Setup) -> None:
    """`Model.remember`, from what the fit has found already. A table in parts is not read again."""
    stats, span = setup.stats, model.layout.numbers.span
    if not setup.table_stats.is_sparse:
        rows = np.full(len(stats.mean), setup.engine.rows)
        model.ranges = Ranges(
            np.array([each[span] for each in (stats.low, stats.high, stats.mean, stats.variance, rows)])
        )
    model.noise = setup.problem.noise_rows(setup.sample or setup.engine)


def fit_path(problem: Problem, options: LinearOptions) -> CoefficientPath:
    """The fits that `alpha="cv"` chooses from, on all rows."""
    with Threads(options.n_jobs) as threads, np.errstate(all="ignore"):
        return trace_path(*_prepare(_with_curves(problem, options)[0], options, threads))


def _prepare(problem: Problem, options: LinearOptions, threads: Threads) -> tuple[Setup, Penalty]:
    if isinstance(encoding := problem.encoding, FormulaEncoding):
        options = replace(options, fit_intercept=encoding.has_intercept)
    engine = problem.engine(threads, options.device)
    setup = Setup.prepare(problem, options, engine, threads, choose_backend(problem, options, engine))
    return setup, choose_penalty(setup.first_loss, problem.totals, setup.rows_worth, setup.stats, options)


def _descend(setup: Setup, penalty: Penalty) -> Fit:
    options, loss, rows = setup.options, setup.problem.loss, setup.engine.rows
    if options.alpha is None and len(setup.space.chosen) > rows:
        penalty = penalty.everywhere(too_few_rows_finding(len(setup.space.chosen), rows))
        setup = replace(setup, space=setup.space.loosen_bases(penalty.penalised))
    if not loss.can_separate or penalty.covers(setup.space):
        return Fit(setup, penalty, _descend_as_asked(setup, penalty, may_be_unbounded=False))
    pure = find_pure_columns(setup)
    pure = pure if options.textbook else with_cut_off_levels(setup, pure)
    if options.alpha is None:
        if pure:
            setup = setup.rebased(~pure.marks(len(setup.space.free)) & (np.ravel(pure.cut_off) == 0))
        if not options.textbook:
            return fit_with_remedy(setup, penalty, pure)
        if pure:  # A textbook rule makes one descent, so the ridge acts on it from the start.
            finding = runaway_finding(setup.space, pure.columns, loss)
            penalty = replace(penalty, penalised=pure.marks(len(setup.space.free)), findings=[finding])
            setup, pure = replace(setup, space=setup.space.loosen_bases(penalty.penalised)), None
    way = None if pure is None else pure.table(setup.space.table_shape)
    if way is None and options.textbook and rows <= EXACT_ROWS:
        way = _try_default_descent(setup, penalty)
    if way is not None and options.alpha is None and options.learning_rate is None:
        penalty = penalty.everywhere(separable_finding(setup.space, way, loss, True))
        setup, way = replace(setup, space=setup.space.loosen_bases(penalty.penalised)), None
    descent = _descend_as_asked(setup, penalty, may_be_unbounded=True)
    if (way := descent.runaway_table if descent.runaway is not None else way) is not None:
        _tell_of_no_bottom(descent.run, separable_finding(setup.space, way, loss, False), options)
    return Fit(setup, penalty, descent)


def _descend_as_asked(setup: Setup, penalty: Penalty, may_be_unbounded: bool) -> Descent:
    objective = setup.objective(penalty)
    if not setup.options.textbook:
        return (
            descend_unless_separated(setup, objective)
            if may_be_unbounded
            else descend_automatically(setup, objective, False)
        )
    from downslope.models.linear.solver.first_order import descend_by_rule

    return Descent(descend_by_rule(setup, objective), objective)


def _tell_of_no_bottom(run: Run, finding: Finding, options: LinearOptions) -> None:
    """With no bottom, no rate is too small; and the epochs that were asked for are no fault."""
    if run.converged and not options.textbook:
        run.stop = "unbounded"
    run.findings = [each for each in run.findings if each.kind not in ("rate_too_small", "stalled", "budget")]
    run.findings.append(replace(finding, fault=not (options.textbook and options.epochs)))


def _try_default_descent(setup: Setup, penalty: Penalty) -> np.ndarray | None:
    """The way in which the coefficients run off, if they do. No textbook rule can tell that by itself."""
    trial, space = setup.unwatched(), setup.space
    is_sparse, compiled = setup.table_stats.is_sparse, space.design.compiled
    own = choose_space(setup.stats, space.layout, space.bases, is_sparse, trial.options, compiled)
    trial = replace(trial, space=own.with_free(space.free))
    descent = descend_unless_separated(trial, trial.objective(penalty))
    return None if descent.runaway is None else descent.runaway_table


def _opening(setup: Setup, penalty: Penalty, run: Run) -> str:
    loss, size = setup.problem.loss, setup.space.size
    sentence = (
        f"Fitted {count(size, 'coefficient')} to {count(setup.engine.rows, 'row')}, by lowering {loss.title}"
    )
    if not setup.options.alpha:
        return sentence + "."
    sentence += f" with a penalty of alpha = {number(penalty.alpha)}"
    if not penalty.l1_ratio:
        return sentence + "."
    is_penalised = (penalty.penalised & setup.space.free)[setup.space.layout.shown]
    zeros = int((run.point.params.reshape(loss.outputs, -1)[:, is_penalised] == 0).sum())
    return f"{sentence} and l1_ratio = {number(penalty.l1_ratio)}, which left {zeros:,} of them at exactly 0."
