"""The terrain of a fit with a lasso or bounds.

Most coefficients of a lasso rest at zero, so the curvature is measured only for a working set of columns: those
in use, and those nearest to joining them. Each step goes to the exact bottom of that bowl, corners and all (a
proximal Newton step). When too many columns are in use for a dense curvature, L-BFGS takes over.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from downslope.descent.corners import Corners, approach
from downslope.descent.curved import REMEMBERED_STEPS
from downslope.descent.limits import Limits, Mask
from downslope.descent.memory import StepMemory
from downslope.descent.point import Point, Vector
from downslope.models.linear.bowl import Bowl
from downslope.models.linear.gram import DENSE_CORE, SPARSE_CORE, Gram, Partition
from downslope.models.linear.measure import Effort, Measure
from downslope.models.linear.surface import Surface
from downslope.models.linear.terrain import JOINT_WIDTH, LinearTerrain
from downslope.models.losses import squared

ALL_COLUMNS = 256  # Up to this many coefficients, one measure of all costs less than a growing working set.
SPARE_COLUMNS = (
    100  # In the working set beside those in use. More make it last longer, and cost their square.
)
FAR = 1000.0  # This far along a way, only a row on the wrong side of the boundary still has a loss.


@dataclass(eq=False)
class CorneredTerrain(LinearTerrain):
    """It is its own guide. `is_path` says that many penalties will follow, so a thorough measure pays."""

    is_path: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        surface, units = self.surface, self.surface.units
        self.efforts = [Effort(each, units.outputs > 1) for each in (self.sample, self._all_rows) if each]
        is_dense = units.design.dense_width > units.design.sparse_width
        self.most = JOINT_WIDTH if units.outputs > 1 else DENSE_CORE if is_dense else SPARSE_CORE
        self._is_quadratic = (
            self.is_path and surface.loss.row is squared and units.size <= min(self.most, self._all_rows.rows)
        )
        if self._is_quadratic:
            del self.efforts[:-1]
        self._whole, self._working = True, np.zeros(len(units.chosen), bool)
        self._bowl: Bowl | None = None
        self._memory: StepMemory | None = None
        self._bare: Point | None = None
        self.corners = _corners(surface)

    def __call__(self, params: Vector) -> Point:
        bare = self._bare
        if bare is None or bare.params is not params:
            self.steps += 1
            if bare is not None and self._bowl is not None and self._is_quadratic:
                step = params - bare.params  # The bowl is the loss itself, so no pass is needed.
                slope = bare.slope + self._bowl.matrix @ step
                bare = Point(params, bare.loss + 0.5 * float(step @ (bare.slope + slope)), slope)
            else:
                bare = self.surface.bare(params)
        self._bare = bare
        return self.corners.add_to(self.surface.add_ridge(bare))

    def begin(self, start: Vector) -> None:
        if self.surface.lasso is None and not self.is_path:  # Only to learn which columns repeat each other.
            smooth = LinearTerrain(
                self.surface, self.columns, self.sample, self.least_weight, self.round_off, False
            )
            smooth.begin(start)
            self._repeated = smooth.repeated_columns()

    def repeated_columns(self) -> np.ndarray:
        return self.__dict__.get("_repeated", np.empty(0, int))

    def _guide(self) -> Self:
        return self

    def move_to(self, surface: Surface, params: Vector) -> None:
        self._bare, self.steps = None, 0
        if surface.loss.row is not squared:
            self._bowl = None
        self.change_penalty(surface, params)

    def change_penalty(self, surface: Surface, params: Vector) -> None:
        self.surface, self.corners = surface, _corners(surface)
        if self._memory is not None:
            self._memory.forget()
            self._take(params)

    def aim(self, here: Point) -> tuple[Vector, float]:
        if self._memory is None:
            self._choose_columns(here)
        if self._memory is None:
            if self._bowl is None:
                self._take(here.params)
            self._target, gain = self._aim_in_bowl(here)
        else:
            self._target, gain = self.corners.aim_on_face(here, self._direction)
        self._gain = gain if np.isfinite(self._target).all() and gain >= 0 else np.inf
        return self._target - here.params, self._gain

    def follow(self, here: Point, step: Vector, noise: float) -> Point | None:
        before = self._bare
        there = approach(self, here, self._target, self._gain, noise)
        if there is None or before is None or self._bare is None:
            return None
        step, change = there.params - here.params, self._bare.slope - before.slope
        if self._memory is not None:
            change += self._ridge() * step
            self._memory.add(step, change, float(step @ change))
        elif self._bowl and self._gain > noise and not (self.is_exact and self.surface.loss.row is squared):
            self._bowl.learn(step[self._entries], change[self._entries])
        return there

    def forget(self) -> None:
        if self._memory is not None:
            self._memory.forget()

    def is_bottomless(self, here: Point, step: Vector | None) -> bool:
        """Only a way that meets no bound goes on for ever."""
        if not self.can_run_off:
            return False
        way, limits = here.params if step is None else step, self.corners.limits
        is_barred = np.isfinite(np.where(way > 0, limits.high, limits.low)) & (way != 0)
        way = np.where(is_barred, 0.0, way)
        if step is not None:
            return super().is_bottomless(here, way)
        return super().is_bottomless(here, None) and super().is_bottomless(self.surface.bare(FAR * way), None)

    def _choose_columns(self, here: Point) -> None:
        """Renew the working set, if a column outside it wants to move."""
        units = self.surface.units
        if self._working.all():
            return
        by_column = partial(np.reshape, shape=(units.outputs, -1))
        in_use = ~by_column(self.corners.hold(here.params)[: units.size]).all(axis=0)
        wanted = in_use | by_column(here.slope[: units.size]).any(axis=0)
        if self._working.any() and not (wanted & ~self._working).any():
            return
        used, most = int(in_use.sum()), self.most // units.outputs
        spare = SPARE_COLUMNS // units.outputs + 1
        size = used + spare + min(max(2 * (int(wanted.sum()) - used), used // 4), used)
        if units.size <= ALL_COLUMNS or self._is_quadratic:
            size = len(in_use)
        if min(used + spare, len(in_use)) > most:
            self._memory, self._bowl, self._whole = StepMemory(REMEMBERED_STEPS), None, False
            self.efforts = [replace(effort, joint=False) for effort in self.efforts]
            self.partition = self._wide_partition()
            self._take(here.params)
            return
        urge = np.maximum(*self.corners.falls(here.params, self._smooth_slope()))
        urge = np.where(in_use, np.inf, by_column(urge[: units.size]).max(axis=0))
        self._working = np.zeros(len(urge), bool)
        self._working[np.argsort(-urge, kind="stable")[: min(size, most)]] = True
        self._bowl = None

    def _wide_partition(self) -> Partition:
        """The intercept and the columns without corners are in the usual parts; the others, in the rest."""
        units = self.surface.units
        is_plain = units.free.copy()
        is_plain[units.chosen] = ~self.corners.present[: len(units.chosen)] | (units.chosen == 0)
        parts = Partition.choose(replace(units, free=is_plain), self.columns, self._all_rows.rows)
        return replace(parts, rest=np.union1d(parts.rest, np.flatnonzero(units.free & ~is_plain)))

    def _take(self, params: Vector) -> None:
        if self._memory is not None:
            super()._take(params)
            return
        surface, units, effort = self.surface, self.surface.units, self.efforts[0]
        core, loss = units.chosen[self._working], surface.loss_at(params)
        self.partition = Partition(core, core[:0], core[:0])
        self._entries = np.flatnonzero(np.r_[np.tile(self._working, units.outputs), [True] * loss.has_scale])
        gram = Gram(units.design, self.partition, loss, units.design_coef(params), joint=effort.joint)
        matrix, scale = gram.add_up(effort.engine)[0][0], np.tile(units.scale[core], units.outputs)
        matrix = matrix * (loss.shown / surface.total_weight / scale)
        matrix /= scale[:, None]
        if effort.joint:  # Nothing but a corner stops all classes from moving alike, so that is given a bend.
            each = np.arange(len(matrix)).reshape(units.outputs, -1).T
            each = each[~self.corners.present[self._entries][: len(core)]]
            matrix[each[:, :, None], each[:, None]] += matrix.diagonal()[each].mean(axis=1)[:, None, None]
        if loss.has_scale:
            matrix = np.pad(matrix, (0, 1))
            matrix[-1, -1] = loss.shape / 3
        self._bowl, self._loss = Bowl(np.ascontiguousarray(matrix), units.design.compiled), None
        self.measures += 1

    def _aim_in_bowl(self, here: Point) -> tuple[Vector, float]:
        assert self._bowl is not None
        target, at = here.params.copy(), self._entries
        slope, ridge = self._smooth_slope()[at], self._ridge()[at]
        target[at], gain = self._bowl.bottom(target[at], slope, ridge, self.corners.part(at))
        return target, gain

    def _direction(self, slope: Vector, movable: Mask) -> Vector:
        assert self._memory is not None
        measure: Measure = self._measure
        units, factor = self.surface.units, 1.0
        margins = [
            replace(margin, rest_bend=np.where(is_open[margin.rest], margin.rest_bend, np.inf))
            for margin, is_open in zip(
                measure.margins, movable[: units.size].reshape(units.outputs, -1), strict=False
            )
        ]

        def guess(slope: Vector) -> Vector:
            slope = slope * movable
            if not margins:
                return factor * self.divide(slope) * movable
            slopes = slope[: units.size].reshape(units.outputs, -1)
            steps = [
                margin.divide(*each) for margin, *each in zip(margins, measure.roots, slopes, strict=True)
            ]
            scale = 3 * slope[units.size :] / self.surface.loss_at(measure.params).shape
            return factor * np.concatenate([*steps, scale]) * movable

        if len(self._memory):
            _, change, bend = self._memory.pairs[-1]
            factor = bend / float(change @ guess(change))
        return self._memory.direction(slope, guess)

    def _smooth_slope(self) -> Vector:
        assert self._bare is not None
        return self.surface.add_ridge(self._bare).slope

    def _ridge(self) -> Vector:
        return self.surface.by_entry(self.surface.ridge)


def _corners(surface: Surface) -> Corners:
    size = surface.size
    charge = np.zeros(size) if surface.lasso is None else surface.by_entry(surface.lasso)
    return Corners(
        charge, surface.units.limits(size) or Limits(np.full(size, -np.inf), np.full(size, np.inf))
    )
