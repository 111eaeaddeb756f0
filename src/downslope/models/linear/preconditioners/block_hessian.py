"""The Hessian in the three blocks of a `Partition`, by the descended vector, and its Cholesky factors."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from downslope.descent.point import Vector
from downslope.models.linear.backends.costs import Estimate
from downslope.models.linear.backends.gram import Gram, Partition
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.online.expansion import MOST_COEFFICIENTS
from downslope.models.linear.preconditioners.collinearity import dependent_groups
from downslope.models.linear.preconditioners.factors import (
    SchurBlocks,
    Subspaces,
    has_vanished,
    inverse_root,
    least_tolerance,
    with_gauge_fixed,
)


@dataclass(eq=False)
class BlockHessian:
    """The Hessian at `params`, for each output; or one for all of them, if the estimate is `joint`.

    `matrices` are the Schur complements over the full block and then the `weak` directions. `own_diagonals`
    are their diagonals before the elimination.
    """

    objective: LinearObjective
    partition: Partition
    estimate: Estimate
    params: Vector
    weak: np.ndarray | None = None
    weak_eliminated: np.ndarray | None = None
    matrices: list[np.ndarray] = field(init=False, default_factory=list)
    own_diagonals: list[np.ndarray] = field(init=False, default_factory=list)
    blocks: list[SchurBlocks] = field(init=False, default_factory=list)
    roots: list[np.ndarray] = field(init=False, default_factory=list)
    has_empty_level: bool = field(init=False, default=False)

    gram: ClassVar[type[Gram]] = Gram

    def __post_init__(self) -> None:
        objective, space, full = self.objective, self.objective.space, self.partition.full
        scale, extra, loss = space.scale[full], None, objective.loss_at(self.params)
        ridge = np.diag(self._ridge[full]) if objective.stiffness.any() else None
        if self.weak is not None and self.weak.size:
            extra = np.zeros((self.weak.shape[1], space.design.width))
            extra[:, full] = self.weak.T / scale
            if self.weak_eliminated is not None:
                extra[:, self.partition.eliminated] = self.weak_eliminated.T
            scale, reach = np.append(scale, np.ones(len(extra))), np.hstack([np.eye(len(full)), self.weak])
            ridge = None if ridge is None else reach.T @ ridge @ reach
        coef, estimate = space.design_coef(self.params), self.estimate
        gram = self.gram(space.design, self.partition, loss, coef, extra, estimate.joint, estimate.single)
        factor = loss.shown / objective.total_weight
        for products, eliminated, moments in zip(*gram.add_up(estimate.engine), strict=True):
            if estimate.joint:
                matrix = self._joint(products * factor, scale, ridge)
            else:
                matrix = products * (factor / scale / scale[:, None])
                matrix = matrix if ridge is None else matrix + ridge
            self.own_diagonals.append(matrix.diagonal())
            if len(eliminated) or len(moments):
                matrix = self._eliminate(
                    matrix, eliminated * (factor / np.append(1.0, scale)), moments * factor
                )
            self.matrices.append(matrix)

    def factorise(self, subspaces: Subspaces | None) -> None:
        if subspaces is None:
            self.roots = list(map(inverse_root, self.matrices))
        else:
            classes = self.objective.loss.outputs if self.estimate.joint else 1
            first = int(self.objective.space.free[0])
            self.roots = [subspaces.root(matrix, classes, first) for matrix in self.matrices]

    def least_tolerance(self) -> float:
        return least_tolerance(self.own_diagonals[0], self.roots[0])

    def find_subspaces(self, round_off: np.ndarray) -> Subspaces:
        """Look again, row by row, along the directions that this Hessian could not resolve."""
        suspect = Subspaces.suspect(self.matrices[0], self.own_diagonals[0])
        # Taking out the eliminated levels' part row by row keeps the digits that would otherwise cancel.
        is_plain = len(self.partition.eliminated) and not self._ridge[self.partition.eliminated].any()
        again = replace(
            self, weak=suspect.weak, weak_eliminated=-self.coupling @ suspect.weak if is_plain else None
        )
        return suspect.settle(again.matrices[0], again.own_diagonals[0], round_off)

    def dependent_groups(self, subspaces: Subspaces) -> np.ndarray:
        parts = self.partition
        return dependent_groups(
            self.objective.space.layout, subspaces.null, parts.full, parts.eliminated, self.coupling
        )

    @property
    def coupling(self) -> np.ndarray:
        """`SchurBlocks.coupling` of the first output."""
        return self.blocks[0].coupling if self.blocks else np.zeros((0, len(self.partition.full)))

    def leading_block(self) -> tuple[np.ndarray, np.ndarray]:
        """Some of the design's columns, and the curvature between them without the ridge."""
        (full, eliminated, _), outputs = vars(self.partition).values(), self.objective.loss.outputs
        most = MOST_COEFFICIENTS // outputs
        columns = np.concatenate(
            [full[:most], eliminated[: len(eliminated) * (len(full) + len(eliminated) <= most)]]
        )
        size, order = min(len(full), most), np.argsort(columns)
        whole = np.zeros((outputs, len(columns)) * 2)
        if self.estimate.joint:
            blocks = self.matrices[0].reshape(outputs, -1, outputs, len(self.matrices[0]) // outputs)
            whole += blocks[:, :size, :, :size]
        for k, matrix in enumerate(() if self.estimate.joint else self.matrices):
            block = whole[k, :, k]
            block[:size, :size] = matrix[:size, :size]
            if len(eliminated):  # Its elimination is undone.
                coupling = np.hstack(
                    [self.blocks[k].coupling[:, :size], np.eye(len(eliminated), len(columns) - size)]
                )
                block += coupling.T @ (self.blocks[k].eliminated_curvature[:, None] * coupling)
        matrix = whole[:, order][..., order].reshape(outputs * len(order), outputs * len(order))
        return columns[order], matrix - np.diag(np.tile(self._ridge[columns[order]], outputs))

    def at_least(self, curvatures: Vector) -> "BlockHessian":
        """A copy whose diagonal block is raised to the curvatures given for each entry of the vector."""
        raised = copy(self)
        raised.blocks = [
            replace(blocks, diagonal_curvature=np.maximum(blocks.diagonal_curvature, least[blocks.diagonal]))
            for blocks, least in zip(self.blocks, self.objective.space.by_output(curvatures), strict=False)
        ]
        return raised

    def solve(self, slope: Vector, keep_gauge: bool = False) -> Vector:
        """A slope divided by this curvature. `keep_gauge` keeps the part that moves all classes alike."""
        if self.objective.loss.has_scale:
            return np.append(
                self._solve(slope[:-1], keep_gauge), slope[-1] / self.objective.scale_curvature(self.params)
            )
        return self._solve(slope, keep_gauge)

    def _solve(self, slope: Vector, keep_gauge: bool) -> Vector:
        outputs = self.objective.loss.outputs
        if len(self.roots) == 1 and not self.blocks:
            step = self.roots[0] @ (slope @ self.roots[0])
        else:
            slopes = slope.reshape(outputs, -1)
            step = np.concatenate([
                self.blocks[k].solve(root, slopes[k]) if self.blocks else root @ (slopes[k] @ root)
                for k, root in enumerate(self.roots)
            ])  # fmt: skip
        if outputs == 1 or keep_gauge:
            return step
        table = step.reshape(outputs, -1)  # Adding the same to every class changes no probability.
        return (table - table.sum(axis=0) / outputs).ravel()

    @cached_property
    def _ridge(self) -> np.ndarray:
        ridge = np.zeros(self.objective.space.design.width)
        ridge[self.objective.space.chosen] = self.objective.loss.shown * self.objective.stiffness
        return ridge

    def _joint(self, products: np.ndarray, scale: np.ndarray, ridge: np.ndarray | None) -> np.ndarray:
        classes = self.objective.loss.outputs
        scale = np.tile(scale, classes)
        matrix = products / scale / scale[:, None]
        return with_gauge_fixed(
            matrix if ridge is None else matrix + np.kron(np.eye(classes), ridge), classes
        )

    def _eliminate(self, matrix: np.ndarray, eliminated: np.ndarray, moments: np.ndarray) -> np.ndarray:
        space, parts = self.objective.space, self.partition
        eliminated_curvature = eliminated[:, 0] + self._ridge[parts.eliminated]
        self.has_empty_level |= bool(has_vanished(eliminated_curvature).any())
        eliminated_curvature += 1e-15 * eliminated_curvature.max(initial=0.0)
        coupling, scale = eliminated[:, 1:] / eliminated_curvature[:, None], space.scale[parts.diagonal]
        first, second = moments[:, 0] / scale, moments[:, 1] / scale**2
        mean = first / matrix[0, 0] if space.free[0] else np.zeros(len(first))
        diagonal_curvature = np.maximum(second - mean * first, 1e-14 * second) + self._ridge[parts.diagonal]
        diagonal_curvature += 1e-16 * np.median(diagonal_curvature) if len(diagonal_curvature) else 0.0
        place = np.cumsum(space.free) - 1
        places = place[parts.full], place[parts.eliminated], place[parts.diagonal]
        self.blocks.append(
            SchurBlocks(
                *places, eliminated_curvature, coupling[:, : len(parts.full)], diagonal_curvature, mean
            )
        )
        return matrix - eliminated[:, 1:].T @ coupling
