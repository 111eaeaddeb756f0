"""The augmented Lagrangian of Powell, Hestenes and Rockafellar (Nocedal and Wright, chapter 17).

    loss + sum(penalties / 2 * excess(values + multipliers / penalties) ** 2)

A bottom of this, at which each row holds and only rows at their ends have multipliers, is a bottom of the
loss within the constraints: it equals the loss there, and at no allowed place is it higher than the loss.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from downslope.descent.blackbox.objective import BlackBox
from downslope.descent.bounds import Bounds, clip
from downslope.descent.point import Objective, Point, Vector
from downslope.functions.constrained.constraints import Constraints
from downslope.functions.constrained.scales import Scales


@dataclass(frozen=True, eq=False)
class Lagrangian:
    """`box` is the user's loss, and `evaluate` adds its slope. `stiffness` is the penalty, free of units."""

    box: BlackBox
    evaluate: Objective
    constraints: Constraints
    multipliers: Vector
    scales: Scales
    stiffness: float

    @property
    def penalties(self) -> Vector:
        return self.stiffness * self.scales.share / self.scales.rows / self.scales.rows

    def next_multipliers(self, values: Vector) -> Vector:
        """The penalty's slope by each row's value, which is the best guess at the true multiplier."""
        penalties = self.penalties
        return penalties * self.constraints.excess(values + self.multipliers / penalties)

    def black_box(self, start: Vector) -> tuple[BlackBox, Vector, Callable[[Vector], Vector]]:
        """The box for a descent from `start`, that start in its terms, and the way back to the parameters.

        A descent reads the size of each parameter from its start, so those near zero are shifted by theirs.
        It reads round-off from the size of the loss, so a constant is added for that of the rows.
        """
        box, constraints, penalties, sizes = self.box, self.constraints, self.penalties, self.scales.sizes
        leads, roots = self.multipliers / penalties, np.sqrt(penalties / 2)
        level = float(np.abs(self.multipliers) @ self.scales.rows) + 2 * max(-box.loss(start), 0.0)
        shift = np.where(np.abs(start) < 0.1 * sizes, sizes, 0.0)
        bounds = box.bounds and Bounds(box.bounds.low + shift, box.bounds.high + shift)

        def back(shifted: Vector) -> Vector:
            if bounds is None or box.bounds is None:
                return shifted - shift
            inside = np.where(shifted >= bounds.high, box.bounds.high, clip(shifted - shift, box.bounds))
            return np.where(shifted <= bounds.low, box.bounds.low, inside)

        def breaches(params: Vector) -> Vector:
            return roots * constraints.excess(constraints.values(params) + leads)

        def total(shifted: Vector) -> float:
            terms = breaches(params := back(shifted))
            return box.loss(params) + float(terms @ terms) + level

        def exact(shifted: Vector) -> Point:
            terms, point = breaches(params := back(shifted)), self.evaluate(params)
            loss = point.loss + float(terms @ terms) + level
            if not math.isfinite(loss):
                return Point(shifted, loss, np.full(len(params), np.nan))
            return Point(shifted, loss, point.slope + constraints.pull(params, 2 * roots * terms, sizes))

        def residuals(shifted: Vector) -> Vector:
            assert box.residuals is not None
            return np.concatenate([box.residuals(params := back(shifted)), breaches(params), [level**0.5]])

        ways = exact if box.exact else None, residuals if box.residuals else None
        return BlackBox(total, bounds, *ways, by_formula=True, noise=box.noise), start + shift, back
