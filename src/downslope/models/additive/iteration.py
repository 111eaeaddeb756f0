"""Performance iteration (Gu, 1992): steps on the penalised loss, in turn with updates of the penalties."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from downslope.descent.l1_box import backtrack
from downslope.descent.line_search import search_line
from downslope.descent.point import Point, Vector, inner
from downslope.descent.quasi_newton import LbfgsMemory
from downslope.engines.engine import Engine, add_up
from downslope.errors import InputError
from downslope.models.additive.design import Design
from downslope.models.additive.monotone import Projection
from downslope.models.additive.passes import Passes
from downslope.models.additive.posterior import Hessian, Posterior
from downslope.models.additive.priors import Term
from downslope.models.additive.smoothing import Smoothing
from downslope.models.additive.survey import Survey
from downslope.models.problem import Problem

FIRST_STRENGTH = 8.0  # A component's first prior variance, in squared standard errors. It soon grows.
FIRST_SLOW = 0.02  # That of a line or slow waves, in `unit`s, or rough waves would grow to do their work.
MOST_LOGIT_VARIANCE = 30.0  # In `unit`s. Where rows are separated, it would grow for ever.
STALE = 0.1  # The Hessian is measured again once the loss has changed by this share.
FLAT_PRIOR = 1e4  # The variance of a coefficient with no penalty, in `unit`s.
NOISE_SIZE, NOISE_LEEWAY = 0.5, 3.5  # In squared standard errors: for each term, and for all together.
LEAST_DISPERSION = 1e-8  # Of the first. An exact fit would drive it to zero.
LEAST_SCALE = 1e-3  # The same for Huber's scale, where many targets are tied.
REMEMBERED_STEPS = 20
SHAPE_STEPS, SETTLED_SHAPE = 60, 0.01


class Iteration:
    """A model on its way. Its fields are replaced and never changed, so a shallow copy is a snapshot.

    `dispersion` turns the summed loss into a negative log-likelihood, whatever the loss and the weights.
    `unit` is the variance with which one row tells its raw prediction, before any term is fitted.
    """

    here: Point  # The summed loss without the penalty, and its slope.
    passes: Passes
    dispersion: float
    posterior: Posterior
    _hessian: Hessian | None
    _measured_at: float
    _row_variance: float

    def __init__(self, problem: Problem, engine: Engine, survey: Survey, terms: Sequence[Term]) -> None:
        self.engine, self.survey, self.loss, self.design = engine, survey, survey.loss, Design(terms)
        self.weight, self.evaluations = problem.loss.total_weight(problem.totals), 0
        self.freedom, self._least_dispersion = np.ones(1), 0.0
        self._least_shape = LEAST_SCALE * self.loss.shape * self.loss.has_scale
        coef = np.zeros((self.loss.outputs, self.design.size))
        coef[:, self.design.dense.start] = survey.start
        self._start_at(coef)
        self.refit_shape()
        self.refit_dispersion()
        self.unit = self._row_variance or 1.0
        if not np.isfinite(self.unit + self.here.loss):
            raise InputError("The loss overflows at the start. Check the size of the target and the offset.")
        # A few rows can be fitted exactly by chance, so they cannot show that the noise is very small.
        self._least_dispersion = max(LEAST_DISPERSION, survey.rows**-4.0) * self.dispersion
        first = FIRST_STRENGTH * self.unit / survey.rows
        slow = max(first, FIRST_SLOW * self.unit)
        self.smoothing = [
            Smoothing(np.where(np.arange(len(term.spectra))[::-1] < term.slow, slow, first)) for term in terms
        ]

    @property
    def coef(self) -> np.ndarray:
        return self.here.params.reshape(self.loss.outputs, -1)

    @property
    def mean_loss(self) -> float:
        return (self.here.loss + self._constant) / self.weight

    @property
    def variance(self) -> Vector:
        """Each coefficient's, under the prior."""
        each = zip(self.design.terms, self.smoothing, strict=True)
        flat = FLAT_PRIOR * self.unit
        return np.concatenate(
            [own.variances @ t.spectra if len(t.spectra) else [flat] * t.size for t, own in each]
        )

    @property
    def squared_error(self) -> float:
        """Of the intercept, with all else held."""
        return self._row_variance / self.survey.rows

    def change_terms(self, kept: Sequence[int], new: Sequence[tuple[Term, Smoothing]]) -> None:
        coef = [self.coef[:, self.design.spans[at]] for at in kept]
        coef += [np.zeros((self.loss.outputs, term.size)) for term, _ in new]
        self.smoothing = [self.smoothing[at] for at in kept] + [each for _, each in new]
        self.design = Design([self.design.terms[at] for at in kept] + [term for term, _ in new])
        self._start_at(np.hstack(coef))

    def approximate(self, variance: Vector, moved: float) -> None:
        """Renew the posterior; and the Hessian, if the loss has since changed by the share `moved`."""
        has_moved = abs(self.mean_loss - self._measured_at) > moved * self.mean_loss
        if self._hessian is None or (has_moved and not self.loss.is_quadratic):
            self._hessian = Hessian.measure(self.engine, self.design, self.passes, variance, self.survey.rows)
            self._measured_at = self.mean_loss
        self.posterior = Posterior.of(self._hessian, self.dispersion, variance)

    def descend(self, steps: int, goal: float, rises: np.ndarray | None = None) -> bool:
        """Take preconditioned L-BFGS steps. True once the next would gain under `goal` of log-likelihood.

        With `rises`, each of whose rows must not be negative times the coefficients, the steps are projected.
        """
        variance, memory = self.variance, LbfgsMemory(REMEMBERED_STEPS)
        self.approximate(variance, STALE)
        precision = np.tile(
            np.divide(1, variance, np.zeros(len(variance)), where=variance > 0), len(self.coef)
        )
        precision[self.design.dense.start :: self.design.size] = 0
        seen = {self.here.params.tobytes(): (self.here, self.passes)}

        def objective(params: Vector) -> Point:
            if (key := params.tobytes()) not in seen:
                seen[key] = self._pass(params)
            summed, pull = seen[key][0], precision * params
            return Point(
                params,
                summed.loss / self.dispersion + inner(pull, params) / 2,
                summed.slope / self.dispersion + pull,
            )

        here = objective(np.where(variance > 0, self.coef, 0.0).ravel())
        solve = self.posterior.solve
        if rises is not None:
            project = Projection(rises, solve)
            here = objective(project(here.params))
        for taken in range(steps + 1):
            if rises is None:
                step = memory.direction(here.slope, solve)
            else:
                step = project(here.params - solve(here.slope)) - here.params
            gain = -inner(here.slope, step) / 2
            if (taken and gain <= goal) or taken == steps:
                break
            there = (
                search_line(objective, here, step)
                if rises is None
                else backtrack(objective, here, here.params + step, gain, 0.0)
            )
            if there is None:
                break
            memory.remember(here, there)
            here = there
        self.here, self.passes = seen[here.params.tobytes()]
        self.freedom = self.posterior.cavities(self.coef).freedom(variance)
        return gain <= max(goal, 1e-12 * abs(here.loss))

    def tune(self, toll: float) -> None:
        """Update the dispersion and the penalties, from the posterior of the last descent."""
        cavities, most = (
            self.posterior.cavities(self.coef),
            self.unit * (1e4 if self.loss.link.adds else MOST_LOGIT_VARIANCE),
        )
        each = zip(self.smoothing, self.design.terms, self.design.spans, strict=True)
        self.smoothing = [own.updated(term.spectra, cavities[span], most, toll) for own, term, span in each]
        self.refit_shape()
        self.refit_dispersion()

    def flatten(self) -> None:
        """Switch off the smallest terms, as far as they are together no larger than noise would be."""
        (weights,) = add_up(self.engine.map(self.passes.weights))
        (curvature,) = add_up(self.engine.map(self.passes.curvature))
        # A term that makes its rows certain leaves them no curvature, so none counts below the mean.
        information = np.maximum(curvature / self.dispersion, weights / self.weight / self.squared_error)
        squares = (np.square(self.passes.values) * information).sum(axis=0)
        sizes = np.array([squares[nodes].sum() for nodes in self.design.grid.spans])
        rising = np.sort(sizes[sizes > 0])
        largest = rising[np.cumsum(rising - NOISE_SIZE) <= NOISE_LEEWAY].max(initial=0.0)
        each = zip(self.smoothing, sizes, strict=True)
        self.smoothing = [Smoothing(own.variances * (size > largest)) for own, size in each]

    def refit_shape(self) -> None:
        """Huber's scale, or the negative binomial's dispersion."""
        first = self.loss
        for _ in range(SHAPE_STEPS if first.has_scale or first.refits_shape else 0):
            before, passes = self.loss.shape, replace(self.passes, loss=self.loss)
            self.loss = self.loss.with_better_shape(add_up(self.engine.map(passes.shape_sums))[0])
            self.loss = self.loss.with_shape(max(self.loss.shape, self._least_shape))
            if abs(self.loss.shape - before) <= SETTLED_SHAPE * before:
                break
        if abs(self.loss.shape - first.shape) > SETTLED_SHAPE * first.shape:
            self._start_at(self.coef)
        else:
            self.loss = first

    def refit_dispersion(self) -> None:
        """The slopes' variance over the curvature, as in a sandwich."""
        survey, loss = self.survey, self.loss
        curvature, variance, weighted = add_up(self.engine.map(self.passes.spread))[0]
        dispersion = (weighted if survey.row_weight is None else variance * survey.row_weight) / curvature
        if not loss.has_classes:
            dispersion *= survey.rows / max(survey.rows - self.freedom.sum(), 1.0)
        self.dispersion = max(dispersion, self._least_dispersion) or 1.0
        self._row_variance = dispersion / curvature * survey.rows * loss.outputs

    def _start_at(self, coef: np.ndarray) -> None:
        self.here, self.passes = self._pass(coef.ravel())
        (self._constant,) = add_up(self.engine.map(self.passes.constant))
        self._hessian = None
        self._measured_at = np.nan

    def _pass(self, params: Vector) -> tuple[Point, Passes]:
        """The summed loss without the penalty, and its slope."""
        design, self.evaluations = self.design, self.evaluations + 1
        passes = Passes(design.grid, self.loss, design.at_nodes(params.reshape(self.loss.outputs, -1)))
        total, slope = add_up(self.engine.map(passes.slope))
        return Point(params, total, design.from_nodes(slope).ravel()), passes
