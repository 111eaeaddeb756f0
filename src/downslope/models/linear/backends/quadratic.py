"""The squared loss is a quadratic, so one point and the Hessian give every other point with no pass."""

from dataclasses import dataclass

import numpy as np

from downslope.descent.point import Point, Vector

# The most by which the terms of a predicted loss may exceed it. More costs its last digits.
CANCELLED = 300.0


@dataclass(frozen=True, eq=False)
class Quadratic:
    known: Point
    hessian: np.ndarray

    def predict(self, params: Vector) -> Point | None:
        """None where round-off would spoil the answer, as it does near an exact fit."""
        known = self.known
        if params is known.params:
            return known
        step = params - known.params
        slope = known.slope + self.hessian.dot(step)
        loss = known.loss + 0.5 * float(step.dot(known.slope + slope))
        terms = known.loss + float(self.hessian.diagonal().dot(step * step))
        return Point(params, loss, slope) if terms < CANCELLED * loss else None
