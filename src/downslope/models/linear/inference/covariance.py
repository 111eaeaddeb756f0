"""The inverse Hessian of a fitted model, in a form that gives each coefficient its variance."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from downslope.engines.engine import Engine
from downslope.models.jit import thresholds
from downslope.models.linear.backends.costs import Estimate
from downslope.models.linear.backends.gram import Partition
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.design.matrix import Design
from downslope.models.linear.design.parametrisation import ParameterSpace
from downslope.models.linear.design.terms import Category
from downslope.models.linear.model import LinearModel
from downslope.models.linear.preconditioners.absorbed import AbsorbedHessian, Absorption
from downslope.models.linear.preconditioners.base import Preconditioner
from downslope.models.linear.preconditioners.block_hessian import BlockHessian
from downslope.models.linear.preconditioners.factors import WEAK, Subspaces
from downslope.models.linear.preconditioners.schur import AbsorbingPreconditioner
from downslope.tables.block import Block

PART = 1e-6  # The least share of a null direction that makes a coefficient a part of it.
MOST_KEPT = 10_000_000  # Levels times other coefficients, in an inverse that stays with the model.


@dataclass(frozen=True, eq=False)
class InverseHessian:
    """Of the weighted sum of the rows' losses. It is `factor @ factor.T`, plus `own` on the diagonal.

    `factor` (outputs, width, rank) is by the design's coefficients, and `contrasts` by the user's.
    `own` (width,) is 0 but for the levels of the largest category, if that was eliminated. `rank` counts
    those too. `is_repeated` (width,) marks the columns that the data cannot tell from others.

    Categories that were `absorbed` get no variances, and nor does the intercept then. Their part of `factor`
    only takes them out of the other columns. `level_curvature` (width,) is by their levels, and `full_rank`
    does not count them.
    """

    factor: np.ndarray
    contrasts: np.ndarray
    own: np.ndarray
    rank: int
    is_repeated: np.ndarray
    full_rank: int
    absorbed: list[Category]
    level_curvature: np.ndarray

    @classmethod
    def measure(cls, objective: LinearObjective, partition: Partition) -> Self:
        """At the zero vector."""
        space, engine, full = objective.space, objective.engine, partition.full
        kind = AbsorbedHessian if isinstance(partition, Absorption) else BlockHessian
        hessian = kind(objective, partition, Estimate(engine), np.zeros(objective.size))  # type: ignore[arg-type]
        hessian.factorise(None)
        subspaces = (
            None if hessian.least_tolerance() > WEAK else hessian.find_subspaces(np.full(len(full), 1e-12))
        )
        if subspaces is not None and not subspaces.weak.size and space.outputs == 1:
            hessian.factorise(subspaces)
        elif subspaces is not None or space.outputs > 1:
            hessian = replace(
                hessian,
                estimate=Estimate(engine, space.outputs > 1),
                weak=subspaces.weak if subspaces else None,
            )
            hessian.factorise(subspaces)
        return cls.of(hessian, subspaces)

    @classmethod
    def of(cls, hessian: BlockHessian, subspaces: Subspaces | None) -> Self:
        """From a factorised Hessian on all rows."""
        objective, full, eliminated = hessian.objective, hessian.partition.full, hessian.partition.eliminated
        space, unit = objective.space, objective.loss.shown / objective.total_weight
        root = hessian.roots[0].reshape(space.outputs, len(full), -1) * unit**0.5
        if isinstance(hessian, AbsorbedHessian):  # The levels stand in for the intercept.
            root[0, 0] = 0.0
            root = root[:, :, root[0].any(axis=0)] if root.any() else root
        factor, (own, curvature) = (
            np.zeros((*space.table_shape, root.shape[2])),
            np.zeros((2, len(space.free))),
        )
        factor[:, full] = (root - root.mean(axis=0) * (space.outputs > 1)) / space.scale[full, None]
        factor[0][eliminated] = hessian.coupling @ -root[0]
        absorbed, rank, levels = [], len(space.chosen), 0
        if isinstance(hessian, AbsorbedHessian):
            absorbed, rank, levels = hessian.partition.categories, len(full), hessian.levels.rank - 1
            curvature[eliminated] = hessian.level_curvature / unit
        elif len(eliminated):
            own[eliminated] = unit / hessian.blocks[0].eliminated_curvature
        contrasts = factor
        if not absorbed:
            contrasts = factor.copy()
            contrasts[:, 0] -= space.centre @ factor
        is_repeated, nulls = np.zeros(len(own), bool), subspaces.null.shape[1] if subspaces else 0
        if subspaces and nulls:
            is_repeated, intercept = (
                hessian.dependent_groups(subspaces) > 0,
                (full == 0) - (space.centre / space.scale)[full],
            )
            is_repeated[0] = np.linalg.norm(
                intercept @ np.linalg.qr(subspaces.null)[0]
            ) > PART * np.linalg.norm(intercept)
        return cls(
            factor, contrasts, own, rank + levels - nulls, is_repeated, rank - nulls, absorbed, curvature
        )

    @cached_property
    def is_absorbed(self) -> np.ndarray:
        """Which of the design's columns get no variance for that reason."""
        marks = np.zeros(len(self.own), bool)
        for category in self.absorbed:
            marks[category.span] = marks[0] = True
        return marks

    def diagonal(self) -> np.ndarray:
        """By the user's coefficients (outputs, width)."""
        return np.vecdot(self.contrasts, self.contrasts) + self.own


def inverse_at_hand(preconditioner: Preconditioner | None) -> InverseHessian | None:
    """That of a least-squares fit with absorbed categories, which is a third of the work of its errors."""
    if not isinstance(preconditioner, AbsorbingPreconditioner) or preconditioner.objective.space.bounds:
        return None
    hessian = preconditioner.block_hessian
    return (
        InverseHessian.of(hessian, preconditioner.subspaces) if hessian.coupling.size <= MOST_KEPT else None
    )


def space_at_fit(model: LinearModel, engine: Engine, moving: np.ndarray) -> ParameterSpace:
    """The space whose zero vector is the fit; where rows are separated, the fit without them."""
    layout = model.layout
    free, mean, scale = (
        layout.spread_out(moving),
        layout.spread_out(model.mean),
        layout.spread_out(model.scale),
    )
    scale[scale == 0], free[model.bases] = 1.0, False
    is_sparse, centre = next(iter(engine.map(_is_sparse))), np.zeros(layout.width)
    if free[0] and not is_sparse:
        centre[layout.numbers.span] = mean[layout.numbers.span]
    is_pinned = ~free & (mean != 0)
    is_pinned[model.bases] = False
    design = Design.of(layout, is_sparse, centre, mean, uses_kernels(model, engine, int(free.sum())))
    coef = (model if model.limit is None else model.at(model.limit)).design_table()
    coef[:, 0] += coef @ centre
    return ParameterSpace(
        design, layout, model.loss.outputs, free, centre, scale, coef, model.bases, is_pinned
    )


def uses_kernels(model: LinearModel, engine: Engine, coefficients: int = 0) -> bool:
    """Array code is slow on levels, so there it does wherever the fit has loaded the compiler."""
    cells, least = (
        engine.cells * model.loss.outputs,
        model.options.get("compile_from") or thresholds.SPARSE_FIT.library,
    )
    return thresholds.compiles_covariance(cells, coefficients) or (
        bool(model.layout.categories) and cells >= least
    )


def _is_sparse(block: Block) -> bool:
    return block.dense is not block.numbers
