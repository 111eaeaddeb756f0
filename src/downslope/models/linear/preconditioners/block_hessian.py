"""Measuring the curvature of a surface, in the units of the descended vector."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from downslope.descent.point import Vector
from downslope.engines.engine import Engine
from downslope.models.linear.backends.gram import Gram, Partition
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.online.expansion import MOST_COEFFICIENTS
from downslope.models.linear.preconditioners.collinearity import dependent_groups
from downslope.models.linear.preconditioners.factors import (
    Basis,
    SchurBlocks,
    has_vanished,
    inverse_root,
    least_share,
    with_classes_alike,
)


@dataclass(frozen=True)
class Effort:
    """A way to measure: on which rows, whether between classes too, and whether in float32."""

    engine: Engine
    joint: bool = False
    single: bool = False


@dataclass(eq=False)
class BlockHessian:
    """The curvature at `params`, for each output; or one for all of them, if the effort is `joint`.

    `matrices` cover the core and then the `weak` directions, with the tail eliminated, and `own_bends` are
    their diagonals before that.
    """

    objective: LinearObjective
    partition: Partition
    effort: Effort
    params: Vector
    weak: np.ndarray | None = None
    weak_tail: np.ndarray | None = None
    matrices: list[np.ndarray] = field(init=False, default_factory=list)
    own_bends: list[np.ndarray] = field(init=False, default_factory=list)
    margins: list[SchurBlocks] = field(init=False, default_factory=list)
    roots: list[np.ndarray] = field(init=False, default_factory=list)
    has_empty_level: bool = field(init=False, default=False)

    def __post_init__(self) -> None:
        objective, space, core = self.objective, self.objective.space, self.partition.core
        scale, extra, loss = space.scale[core], None, objective.loss_at(self.params)
        ridge = np.diag(self._ridge[core]) if objective.stiffness.any() else None
        if self.weak is not None and self.weak.size:
            extra = np.zeros((self.weak.shape[1], space.design.width))
            extra[:, core] = self.weak.T / scale
            if self.weak_tail is not None:
                extra[:, self.partition.tail] = self.weak_tail.T
            scale, reach = np.append(scale, np.ones(len(extra))), np.hstack([np.eye(len(core)), self.weak])
            ridge = None if ridge is None else reach.T @ ridge @ reach
        coef, effort = space.design_coef(self.params), self.effort
        gram = Gram(space.design, self.partition, loss, coef, extra, effort.joint, effort.single)
        factor = loss.shown / objective.total_weight
        for products, tail, moments in zip(*gram.add_up(effort.engine), strict=True):
            if effort.joint:
                matrix = self._joint(products * factor, scale, ridge)
            else:
                matrix = products * (factor / scale / scale[:, None])
                matrix = matrix if ridge is None else matrix + ridge
            self.own_bends.append(matrix.diagonal())
            if len(tail) or len(moments):
                matrix = self._eliminate(matrix, tail * factor / np.append(1.0, scale), moments * factor)
            self.matrices.append(matrix)

    def factorise(self, basis: Basis | None) -> None:
        if basis is None:
            self.roots = list(map(inverse_root, self.matrices))
        else:
            classes = self.objective.loss.outputs if self.effort.joint else 1
            first = int(self.objective.space.free[0])
            self.roots = [basis.root(matrix, classes, first) for matrix in self.matrices]

    def least_share(self) -> float:
        return least_share(self.own_bends[0], self.roots[0])

    def find_basis(self, round_off: np.ndarray) -> Basis:
        """Look again, row by row, along the directions that this measure could not resolve."""
        suspect = Basis.suspect(self.matrices[0], self.own_bends[0])
        # Taking out the tail's part row by row keeps the digits that its elimination would cancel.
        is_plain = len(self.partition.tail) and not self._ridge[self.partition.tail].any()
        again = replace(self, weak=suspect.weak, weak_tail=-self.lean @ suspect.weak if is_plain else None)
        return suspect.settle(again.matrices[0], again.own_bends[0], round_off)

    def dependent_groups(self, basis: Basis) -> np.ndarray:
        parts = self.partition
        return dependent_groups(self.objective.space.names, basis.null, parts.core, parts.tail, self.lean)

    @property
    def lean(self) -> np.ndarray:
        """How each of the tail's levels leans on the core's columns, in the first output."""
        return self.margins[0].lean if self.margins else np.zeros((0, len(self.partition.core)))

    def hessian(self) -> tuple[np.ndarray, np.ndarray]:
        """Some of the design's columns, and the curvature between them without the ridge."""
        (core, tail, _), outputs = vars(self.partition).values(), self.objective.loss.outputs
        most = MOST_COEFFICIENTS // outputs
        columns = np.concatenate([core[:most], tail[: len(tail) * (len(core) + len(tail) <= most)]])
        size, order = min(len(core), most), np.argsort(columns)
        whole = np.zeros((outputs, len(columns)) * 2)
        if self.effort.joint:
            blocks = self.matrices[0].reshape(outputs, -1, outputs, len(self.matrices[0]) // outputs)
            whole += blocks[:, :size, :, :size]
        for k, matrix in enumerate(() if self.effort.joint else self.matrices):
            block = whole[k, :, k]
            block[:size, :size] = matrix[:size, :size]
            if len(tail):  # Its elimination is undone.
                lean = np.hstack([self.margins[k].lean[:, :size], np.eye(len(tail), len(columns) - size)])
                block += lean.T @ (self.margins[k].tail_bend[:, None] * lean)
        matrix = whole[:, order][..., order].reshape(outputs * len(order), outputs * len(order))
        return columns[order], matrix - np.diag(np.tile(self._ridge[columns[order]], outputs))

    def at_least(self, bends: Vector) -> "BlockHessian":
        """The same measure, with the rest's bends raised to those given for each entry of the vector."""
        raised = copy(self)
        raised.margins = [
            replace(margin, rest_bend=np.maximum(margin.rest_bend, least[margin.rest]))
            for margin, least in zip(self.margins, self.objective.space.by_output(bends), strict=False)
        ]
        return raised

    def divide(self, slope: Vector, alike: bool = False) -> Vector:
        """A slope divided by this curvature. `alike` keeps the part that moves all classes alike."""
        if self.objective.loss.has_scale:
            return np.append(
                self._divide(slope[:-1], alike), slope[-1] / self.objective.scale_bend(self.params)
            )
        return self._divide(slope, alike)

    def _divide(self, slope: Vector, alike: bool) -> Vector:
        outputs = self.objective.loss.outputs
        if len(self.roots) == 1 and not self.margins:
            step = self.roots[0] @ (slope @ self.roots[0])
        else:
            slopes = slope.reshape(outputs, -1)
            step = np.concatenate([
                self.margins[k].divide(root, slopes[k]) if self.margins else root @ (slopes[k] @ root)
                for k, root in enumerate(self.roots)
            ])  # fmt: skip
        if outputs == 1 or alike:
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
        return with_classes_alike(
            matrix if ridge is None else matrix + np.kron(np.eye(classes), ridge), classes
        )

    def _eliminate(self, matrix: np.ndarray, tail: np.ndarray, moments: np.ndarray) -> np.ndarray:
        space, parts = self.objective.space, self.partition
        tail_bend = tail[:, 0] + self._ridge[parts.tail]
        self.has_empty_level |= bool(has_vanished(tail_bend).any())
        tail_bend += 1e-15 * tail_bend.max(initial=0.0)
        lean, scale = tail[:, 1:] / tail_bend[:, None], space.scale[parts.rest]
        first, second = moments[:, 0] / scale, moments[:, 1] / scale**2
        mean = first / matrix[0, 0] if space.free[0] else np.zeros(len(first))
        rest_bend = np.maximum(second - mean * first, 1e-14 * second) + self._ridge[parts.rest]
        rest_bend += 1e-16 * np.median(rest_bend) if len(rest_bend) else 0.0
        place = np.cumsum(space.free) - 1
        places = place[parts.core], place[parts.tail], place[parts.rest]
        self.margins.append(SchurBlocks(*places, tail_bend, lean[:, : len(parts.core)], rest_bend, mean))
        return matrix - tail[:, 1:].T @ lean
