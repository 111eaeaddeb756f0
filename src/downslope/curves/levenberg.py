"""Levenberg–Marquardt (Nocedal and Wright, Numerical Optimization, 10.3) as a walk, for many readings.

It adds up JᵀJ over pieces of the readings that fit the cache, and stops as soon as the next step is far below
a standard error. It vouches only for a clear bottom, and leaves any other end to `minimize`.
"""

import math
from dataclasses import replace
from itertools import islice

import numpy as np

from downslope.curves.jacobian import jacobian
from downslope.curves.problem import Problem
from downslope.curves.swarm import damped_steps
from downslope.descent.bounds import clip, movable, moved
from downslope.descent.curvature import scaled_eigen
from downslope.descent.finite_differences import inward
from downslope.descent.point import Point, Vector, Walk, inner

PIECE = 16_384  # Readings at a time: fewer cost Python's time, and more fall out of the cache.
CLOSE = 1e-4  # In variances: the walk ends with a step that gains less, which is 0.01 standard errors long.
DRIFT = 5e-4  # Or with a longer one, if JᵀJ and so the standard errors change by a smaller share in it.
FIRM = 1e-10  # Forward differences cannot measure a smaller eigenvalue of JᵀJ, with its diagonal scaled to 1.


class Levenberg:
    """Once a walk has converged, `here` is the bottom, `gram` is JᵀJ there, and `curves` the curve.

    `nudges` are those of central differences. A `sample` of the readings lets steps bend with a valley.
    """

    here: Point
    gram: Vector
    curves: list[Vector]
    was_foreseen = False  # Whether a step of several standard errors gained just what JᵀJ predicted.

    def __init__(self, problem: Problem, params: Vector, sample: Problem | None = None) -> None:
        self.problem, self.sample, self.free = problem, sample, np.flatnonzero(problem.bounds.free).tolist()
        fitted = (sample or problem).fitted
        rows, self.nudges = jacobian(fitted, params, problem.bounds)
        # A forward difference wants shorter nudges, unless noise in the curve would swamp them.
        probe = clip(params + self.nudges / 100, problem.bounds)
        foreseen = (probe - params) @ rows
        missed = fitted(params) + foreseen
        missed -= fitted(probe)
        self.shortening = 100 if inner(missed, missed) <= 1e-6 * inner(foreseen, foreseen) else 3
        step = PIECE if problem.is_pointwise else len(problem.y)
        firsts = range(0, len(problem.y), step)
        self.pieces = [problem.on(slice(at, at + step)) for at in firsts] if len(firsts) > 1 else [problem]

    def walk(self, params: Vector, damping: float = 1e-3, close: float = CLOSE) -> Walk:
        problem, metric, before = self.problem, np.zeros(len(params)), None
        loss, curves = self.evaluate(params)
        while True:
            self._linearise(params, loss, curves)
            yield self.here
            moving = movable(self.here, problem.bounds)
            gram, slope = self.gram * moving * moving[:, None], self.here.slope * moving / 2
            if not np.isfinite(gram).all() or not math.isfinite(loss):
                return "stalled"
            newton = damped_steps(gram, slope, gram.diagonal(), np.array(FIRM / 100))
            gain, variance = -inner(newton, slope), loss / len(problem.target)
            enough = close * variance + problem.round_off / 100
            if gain <= enough or (gain <= 0.1 * variance and self._drift(before, gain) < DRIFT):
                if moving.any() and scaled_eigen(gram[moving][:, moving])[0][0] < FIRM:
                    return "stalled"
                last = clip(params + newton, problem.bounds)
                lower, curves = self.evaluate(last)
                # The share by which a step misses its predicted gain is about that of the way still to go.
                if gain <= enough or (loss - lower - gain) ** 2 <= 0.01 * enough * gain:
                    if lower < loss:
                        self.curves = curves
                        self.here = Point(last, lower, self.here.slope + 2 * self.gram @ (last - params))
                        yield self.here
                    return "converged"
            metric = np.maximum(metric / 4, gram.diagonal())
            while True:
                step = damped_steps(gram, slope, metric, np.array(damping))
                step = clip(params + step, problem.bounds) - params
                predicted = -inner(step, 2 * slope + gram @ step)
                trial, lower, curves = self._try(params, step, loss - predicted / 2)
                if lower < loss and predicted > 0:
                    break
                if damping > 1e4:
                    return "stalled"
                damping = max(10 * damping, 1e-8)
            ratio = (loss - lower) / predicted
            if predicted > 4 * variance:
                self.was_foreseen = (loss - lower - predicted) ** 2 < 0.04 * predicted * variance
            damping = max(damping * (0.03 if ratio > 0.75 else 0.5 if ratio > 0.25 else 3), FIRM / 100)
            params, loss, before = trial, lower, (self.gram, predicted)

    def is_parabola(self, variance: float) -> bool:
        """Whether the loss rises from the bottom as JᵀJ says, which it does not if the curve has a jump."""
        if self.was_foreseen:
            return True
        here, curvatures = self.here, self.gram.diagonal()
        reach = np.where(curvatures > 0, 2 * np.sqrt(variance / curvatures), 0.0)
        step = clip(here.params + reach, self.problem.bounds) - here.params
        rise = inner(step, self.gram @ step)
        missed = self.evaluate(here.params + step)[0] - here.loss - inner(step, here.slope) - rise
        return abs(missed) <= 0.1 * rise + self.problem.round_off

    def misses(self) -> np.ndarray:
        """y less the curve at `here`."""
        misses = np.concatenate(self.curves)
        np.subtract(self.problem.target, misses, out=misses)
        return (misses if self.problem.scale is None else misses / self.problem.scale).view(
            self.problem.y.dtype
        )

    def gram_root(self) -> Vector:
        curvatures, axes, units = scaled_eigen(self.gram)
        return units[:, None] * axes * np.sqrt(np.abs(curvatures))

    def _drift(self, before: tuple[Vector, float] | None, gain: float) -> float:
        """The share by which JᵀJ will change in a step of this gain, to judge by the step `before`."""
        if before is None:
            return math.inf
        change = np.abs(self.gram.diagonal() / before[0].diagonal() - 1)[self.free].max()
        return float(change) * math.sqrt(gain / before[1])

    def _try(self, params: Vector, step: Vector, hoped: float) -> tuple[Vector, float, list[Vector]]:
        """Where a step leads. If that is no better than `hoped`, it may have left a valley that bends: then
        the sample finds the parameters that draw the curve which the step was meant to.
        """
        trial, sample = clip(params + step, self.problem.bounds), self.sample
        loss, curves = self.evaluate(trial)
        if sample is None or not hoped < loss < math.inf:
            return trial, loss, curves
        level = sample.values(params).copy()
        meant = replace(sample, y=level + 1e4 * (sample.values(params + 1e-4 * step) - level), corner=None)
        *_, end = islice(Levenberg(meant, trial).walk(trial, damping=FIRM), 5)
        return min((trial, loss, curves), (end.params, *self.evaluate(end.params)), key=lambda each: each[1])

    def evaluate(self, params: Vector) -> tuple[float, list[Vector]]:
        """The loss, and the scaled curve on each piece."""
        loss, curves = 0.0, []
        for piece in self.pieces:
            curves.append(piece.fitted(params).copy())
            residuals = piece.shrunk(curves[-1] - piece.target)
            loss += inner(residuals, residuals)
        return loss, curves

    def _linearise(self, params: Vector, loss: float, curves: list[Vector]) -> None:
        bounds, size = self.problem.bounds, len(params)
        nudges = np.maximum(self.nudges / self.shortening, 4 * np.spacing(np.abs(params)))
        places = [
            moved(params, at, params[at] + inward(params, at, nudges[at], bounds), bounds) for at in self.free
        ]
        taken = np.ones(size)
        taken[self.free] = [place[at] - params[at] for at, place in zip(self.free, places, strict=True)]
        products, buffer = np.zeros((size + 1, size + 1)), np.zeros((size + 1, len(curves[0])))
        for piece, curve in zip(self.pieces, curves, strict=True):
            rows = buffer[:, : len(curve)]
            for at, place in zip(self.free, places, strict=True):
                np.subtract(piece.fitted(place), curve, out=rows[at])
            np.subtract(curve, piece.target, out=rows[size])
            if piece.corner is not None:  # Huber's loss, as least squares with weights.
                rows *= np.sqrt(np.minimum(1.0, piece.corner / np.abs(rows[size])))
            products += np.vecdot(rows[:, None], rows)
        self.curves = curves
        self.gram = products[:size, :size] / taken / taken[:, None]
        self.here = Point(
            params, loss if math.isfinite(loss) else math.inf, 2 * products[size, :size] / taken
        )
