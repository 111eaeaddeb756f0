"""Fits along a path of penalties, from strong to weak, each starting where the one before ended."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from downslope.descent.point import Point, Stop, Vector
from downslope.descent.run import warn
from downslope.models.linear.backends.gram import Gram, Partition
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.penalty import Penalty
from downslope.models.linear.selection import wide_path
from downslope.models.linear.setup import Setup
from downslope.models.linear.solver.choose import choose_solver
from downslope.models.linear.solver.descend import CLOSE, EPOCHS, walk_to_bottom
from downslope.models.linear.solver.loop import Optimiser
from downslope.models.linear.solver.stopping import StoppingRule
from downslope.models.losses import Loss
from downslope.words import number

ALPHAS = 50
SMALL_ROWS, SMALL_PRECISION = 10_000, 1e-12  # The share of the loss that may be left where passes are cheap.
# Where a path ends: as a share of the lasso that zeroes everything, and of the ridge that halves an
# effect. Weaker penalties are slow to fit when columns outnumber rows, and only learn the noise.
LASSO_END, WIDE_LASSO_END = 1e-4, 1e-3
RIDGE_START, RIDGE_END, WIDE_RIDGE_END = 300.0, 1e-6, 1e-3
VANISHED_SCALE = 1e-8  # Of Huber's first. The loss is then the absolute error, so the next fit starts anew.


@dataclass(frozen=True, eq=False)
class Path:
    """`penalty` at each of `alphas`, which fall. The first fit begins at `start`."""

    penalty: Penalty
    alphas: np.ndarray
    start: Vector

    def follow(
        self, setup: Setup, objective: LinearObjective, precision: float
    ) -> Iterator[tuple[Point, Loss, bool]]:
        """Each bottom, the loss as fitted there, and whether it was reached.

        `objective` gives the rows, and `setup` their sample.
        """
        optimiser, params, done = None, self.start, 0
        if self.penalty.l1_ratio and wide_path.suits(objective):
            for point in wide_path.follow_wide(objective, params, self._strengths(setup, 0), precision):
                params, done = point.params, done + 1
                yield point, objective.loss, True
        for ridge, lasso in self._strengths(setup, done):
            objective = objective.with_penalty(ridge, lasso)
            if optimiser is None:
                optimiser = choose_solver(setup, objective, params, is_path=True)
            else:
                optimiser.solver.preconditioner.change_penalty(objective, params)
            point, stop = _settle(optimiser, params, precision)
            params, loss = point.params, objective.loss_at(point.params).unsmoothed()
            if objective.loss.has_scale and params[-1] < np.log(VANISHED_SCALE):
                optimiser, params = None, np.append(params[:-1], 0.0)
            yield point, loss, stop == "converged"

    def _strengths(self, setup: Setup, first: int) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        return (
            replace(self.penalty, alpha=alpha).strengths(setup.space)
            for alpha in self.alphas[first:].tolist()
        )


@dataclass(frozen=True, eq=False)
class CoefficientPath:
    """One fit for each of `alphas`, which fall. `coef[i]` and `intercept[i]` are shaped as on the estimator.

    `loss` includes the penalty, and `names` labels the last axis of `coef`.
    """

    alphas: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    loss: np.ndarray
    converged: np.ndarray
    names: list[str]


def trace_path(setup: Setup, penalty: Penalty) -> CoefficientPath:
    path, space = choose_path(setup, penalty), setup.space
    precision = SMALL_PRECISION if setup.engine.rows <= SMALL_ROWS else CLOSE
    fits = [
        (space.user_coef(point.params)[:, space.layout.shown], point.loss, is_bottom)
        for point, _, is_bottom in path.follow(setup, setup.objective(penalty), precision)
    ]
    table, loss, converged = map(np.array, zip(*fits, strict=True))
    table = table if setup.problem.loss.has_classes else table[:, 0]
    if not converged.all():
        warn(f"The fit at alpha = {number(path.alphas[~converged][0])} reached no bottom. Give larger ones.")
    return CoefficientPath(
        path.alphas, table[..., 1:], table[..., 0], loss, converged, list(space.layout.names)
    )


def choose_path(setup: Setup, penalty: Penalty) -> Path:
    """The user's alphas; or from one that leaves almost no effects down to one that has almost no effect."""
    objective, start = setup.objective(penalty), setup.flat_start()
    if setup.options.alphas is not None:
        return Path(penalty, np.sort(np.array(setup.options.alphas, float))[::-1], start)
    space, ratio = setup.space, penalty.l1_ratio
    is_penalised = penalty.penalised[space.chosen]
    if not is_penalised.any():
        return Path(penalty, np.ones(1), start)
    start, slope = _without_effects(setup, objective)
    unit = (penalty.unit / space.scale)[space.chosen][is_penalised]
    wideness = len(unit) / setup.engine.rows
    ends = []
    if ratio < 1:
        curvatures = _mean_curvature(setup, objective, start) / unit**2 / (1 - ratio)
        end = WIDE_RIDGE_END if wideness >= 1 else min(RIDGE_END, 0.1 / setup.engine.rows)
        ends.append((RIDGE_START * max(1.0, wideness) * curvatures.max(), end * curvatures.min()))
    slopes = np.abs(space.by_output(slope))[:, is_penalised] / objective.loss.shown
    if ratio and slopes.any():
        end = (WIDE_LASSO_END if wideness >= 1 else LASSO_END) * slopes.max() / unit.max()
        ends.append(((slopes / unit).max() / ratio * (1 + 1e-6), end / ratio))
    first, last = np.min(ends, axis=0) if ends else (1.0, LASSO_END)
    return Path(penalty, np.geomspace(first, last, ALPHAS), start)


def _without_effects(setup: Setup, objective: LinearObjective) -> tuple[Vector, Vector]:
    """The bottom under an endless penalty, and the slope of the loss alone there."""
    space, params = setup.space, setup.flat_start()
    is_kept = objective.by_entry(space.chosen > 0) == 0
    if is_kept.any():
        held = np.where(space.free, space.design_coef(params)[0], space.held)
        held[0], free = space.held[0], space.free & (np.arange(len(held)) == 0)
        alone = replace(
            objective, space=replace(space, free=free, held=held), ridge=np.zeros(free.sum()), lasso=None
        )
        optimiser = choose_solver(setup, alone, params[is_kept])
        params[is_kept] = _settle(optimiser, params[is_kept], 1e-16)[0].params
        objective = replace(objective, loss=alone.loss)
    return params, objective.unpenalised(params).slope


def _mean_curvature(setup: Setup, objective: LinearObjective, params: Vector) -> float:
    """The curvature by a column of unit spread."""
    space, ones = setup.space, np.zeros(1, int)
    gram = Gram(
        space.design,
        Partition.only(ones),
        objective.loss_at(params),
        space.design_coef(params),
    )
    return float(gram.add_up(setup.sample or setup.engine)[0].mean()) / objective.total_weight


def _settle(optimiser: Optimiser, start: Vector, precision: float) -> tuple[Point, Stop]:
    solver = optimiser.solver
    walk = walk_to_bottom(optimiser, start, StoppingRule(solver.setup, solver.objective, precision))
    try:
        for _ in range(EPOCHS):
            point = next(walk)
    except StopIteration as end:
        return point, end.value
    return point, "budget"
