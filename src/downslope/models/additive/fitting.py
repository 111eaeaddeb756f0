"""Fitting an additive model: each column's own term, then pairs in rounds, and a last descent."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from downslope.descent.loop import descend
from downslope.descent.point import Point, Walk
from downslope.descent.run import Finding, Run
from downslope.engines.engine import Engine
from downslope.engines.threads import Threads
from downslope.errors import InputError
from downslope.models.additive import monotone, priors, trends
from downslope.models.additive.axes import Source, name_of
from downslope.models.additive.grid import densified
from downslope.models.additive.iteration import Iteration
from downslope.models.additive.model import AdditiveModel, TermSizes
from downslope.models.additive.options import MOST_COLUMNS, MOST_CURVES, AdditiveOptions
from downslope.models.additive.pairs import ROUNDS, PairSearch
from downslope.models.additive.priors import Term
from downslope.models.additive.purifying import fitted_effects
from downslope.models.additive.survey import Column, take_survey
from downslope.models.options import ModelOptions
from downslope.models.problem import Problem
from downslope.tables.block import Block
from downslope.tables.ranges import Ranges
from downslope.words import count, number, option

DENSE_LEVELS, ALL_DENSE_LEVELS = 300, 1500  # Of one category, and of all, that get a dense basis.

# Updates of the penalties. Pairs are sought early, before the curves have bent to make up for them.
FIRST_UPDATES, ROUND_UPDATES, LAST_UPDATES = 2, 3, 12
TOLL, LAST_TOLL = 0.3, 1.2
SETTLED = 0.01  # The updates end once they change under this share of the degrees of freedom.
SLACK = -3.0  # The log of the factor by which an update wanted to shrink a variance.
STEPS_AN_UPDATE, MOST_STEPS = 4, 400
ROUGH_GOAL = 0.05  # Before an update, for each degree of freedom.
GOAL = 0.01  # The log-likelihood that may be left to gain: a seventh of a standard error, in all directions.


def fit_additive(problem: Problem, options: AdditiveOptions) -> AdditiveModel:
    """The fitted model. Faults are among its run's findings; the caller issues the warnings."""
    with Threads(options.n_jobs) as threads, np.errstate(all="ignore"):
        threads.start()  # So that BLAS keeps to one thread, on which no digit depends.
        problem, encoding = checked(problem), problem.encoding
        engine = problem.engine(threads)
        survey = take_survey(problem, engine, threads)
        signs = monotone.directions(options.monotone, problem, survey)
        search = PairSearch(options.pairs, survey.columns, set(signs), encoding)
        course = Course(Iteration(problem, engine, survey, own_terms(survey.columns)), search, signs)
        run = course.follow(
            options, TermSizes(["intercept", *(name_of(encoding, each) for each in course.sources)])
        )
        fit = course.kept
        intercept, effects = fitted_effects(fit, signs)
        effects = [
            each for each in effects if len(each.axes) == 1 or each.values.any() or not search.is_automatic
        ]
        if fit.loss.link.multiplies:
            effects = [
                trends.held_back(each) if trends.is_trend(each, encoding) else each for each in effects
            ]
        place = {source: at for at, source in enumerate(course.sources)}
        effects.sort(key=lambda each: (len(each.axes), *sorted(place[axis.source] for axis in each.axes)))
        model = AdditiveModel(
            encoding=encoding,
            loss=fit.loss,
            classes=problem.classes,
            run=run,
            needs_offset=problem.has_offset,
            options=dict(vars(options)),
            intercept=intercept,
            effects=effects,
        )
        _remember(model, problem, engine)
    _tell(model, problem, fit)
    return model


def checked(problem: Problem) -> Problem:
    """Within the limits, and with dense rows."""
    loss, columns = problem.loss, len(problem.encoding.number_positions) + len(problem.encoding.levels)
    if loss.has_corner:
        raise InputError(
            f"Curves need a smooth loss, which {loss.name!r} is not. Try {option('loss', 'huber')}."
        )
    if columns > MOST_COLUMNS or columns * loss.outputs > MOST_CURVES:
        raise InputError(
            f"The table has {count(columns, 'column')}{f' and {loss.outputs} classes' * (loss.outputs > 1)}. "
            f"An additive model takes at most {MOST_COLUMNS} columns, and {MOST_CURVES:,} columns times "
            "classes. Drop some, or fit a linear model or a net."
        )
    return replace(problem, table=densified(problem.table)) if isinstance(problem.table, Block) else problem


def own_terms(columns: Sequence[Column]) -> list[Term]:
    """In the order that `Design` wants."""
    categories = sorted((each for each in columns if each.axis.is_level), key=lambda each: each.axis.nodes)
    totals = np.cumsum([each.axis.nodes for each in categories])
    large = [
        each
        for each, total in zip(categories, totals, strict=True)
        if each.axis.nodes > DENSE_LEVELS or total > ALL_DENSE_LEVELS
    ]
    return [
        *map(priors.many_levels, large),
        priors.INTERCEPT,
        *(priors.curve(each) for each in columns if each not in large),
    ]


@dataclass(eq=False)
class Course:
    """The schedule of a fit. `kept` is the state at the end of the last whole epoch."""

    fit: Iteration
    search: PairSearch | None
    signs: Mapping[Source, float]

    def __post_init__(self) -> None:
        self.kept, self.sources = copy(self.fit), [column.axis.source for column in self.fit.survey.columns]

    def follow(self, options: ModelOptions, layout: TermSizes) -> Run:
        run = descend(
            self._walk(GOAL if options.tol is None else options.tol),
            layout,
            epochs=MOST_STEPS if options.epochs is None else options.epochs,
            keep="last",
            callback=options.callback,
            progress=options.progress,
        )
        run.evaluations = self.fit.evaluations
        return run

    def _walk(self, goal: float) -> Walk:
        fit = self.fit
        yield self._point()
        yield from self._updates(FIRST_UPDATES, TOLL)
        for rounds_left in range(ROUNDS, 0, -1):
            if not (self.search and self.search.add_to(fit, rounds_left)):
                break
            yield from self._updates(ROUND_UPDATES, TOLL)
        yield from self._updates(LAST_UPDATES, LAST_TOLL)
        fit.flatten()
        is_done = fit.descend(MOST_STEPS, goal, monotone.rises(fit.design, self.signs))
        yield self._point()
        return "converged" if is_done else "stalled"

    def _updates(self, most: int, toll: float) -> Iterator[Point]:
        fit, before = self.fit, np.full(1, np.inf)
        for _ in range(most):
            fit.descend(
                STEPS_AN_UPDATE, ROUGH_GOAL * fit.freedom.sum(), monotone.rises(fit.design, self.signs)
            )
            yield self._point()
            # With very little noise, a penalty can be far too weak while its degrees of freedom stand still.
            is_slack = any(((each.ratio < SLACK) & (each.variances > 0)).any() for each in fit.smoothing)
            if np.abs(fit.freedom - before).sum() <= SETTLED * fit.freedom.sum() and not is_slack:
                return
            before = fit.freedom
            fit.tune(toll)

    def _point(self) -> Point:
        fit = self.kept = copy(self.fit)
        spans = {
            tuple(a.source for a in term.axes): span
            for term, span in zip(fit.design.terms, fit.design.spans, strict=True)
        }
        values, slopes = np.zeros((2, 1 + len(self.sources)))
        for at, span in enumerate(spans[key] for key in [(), *zip(self.sources)]):
            values[at] = np.linalg.norm(fit.coef[:, span])
            slopes[at] = np.linalg.norm(fit.here.slope.reshape(fit.coef.shape)[:, span]) / fit.weight
        return Point(values, fit.loss.shown * fit.mean_loss, slopes)


def _remember(model: AdditiveModel, problem: Problem, engine: Engine) -> None:
    model.ranges = reduce(Ranges.merge, filter(None, engine.map(Ranges.of)))
    model.noise = problem.noise_rows(engine)


def _tell(model: AdditiveModel, problem: Problem, fit: Iteration) -> None:
    run, effects, freedom = model.run, model.effects, float(fit.freedom.sum())
    pairs, flat = sum(len(each.axes) == 2 for each in effects), sum(not each.values.any() for each in effects)
    run.settings.update(problem.settings(fit.engine.rows), freedom=freedom)
    run.story += [
        f"Fitted {count(len(effects) - pairs, 'term')} of single columns and {count(pairs, 'pair')} to "
        f"{count(fit.engine.rows, 'row')}, by lowering {problem.loss.title}.",
        f"The rows chose how smooth each term is: {number(freedom, 3)} degrees of freedom in all"
        + f", with {count(flat, 'term')} left flat" * bool(flat)
        + ". The loss can rise on the way, as noise is smoothed out of the curves.",
    ]
    run.findings[:0] = problem.findings
    if run.stop in ("budget", "stalled"):
        advice = f" Leave {option('epochs')} out." if run.stop == "budget" else ""
        run.findings.append(
            Finding(run.stop, f"The fit stopped before its curves had settled.{advice}", True)
        )
