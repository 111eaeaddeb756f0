"""A curve and its readings as least squares: `residuals = (curve(x, params) - y) * scale`.

A complex reading counts as two real ones, side by side. Huber's loss is the sum of squares of residuals that
are shrunk beyond a corner.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from downslope.curves.curve import Curve
from downslope.curves.readings import Inputs, Readings, Rows
from downslope.descent.bounds import Bounds
from downslope.descent.point import Vector, inner
from downslope.errors import InputError
from downslope.functions.domain import OFF_DOMAIN, is_arithmetic


class Undefined(InputError):
    """The curve lacks a value at some reading, at a start or at all that were tried."""


@dataclass(frozen=True, eq=False)
class Problem:
    """The curve is asked at every `x`, and `pick` gives the places that have a `y` (None: all).

    `scale` holds one over sigma, or the root of the weight, for each real number in `y` (None: 1).
    `corner` is that of Huber's loss. A curve that `is_pointwise` is known to need no other x than its own.
    """

    curve: Curve
    x: Inputs
    pick: np.ndarray | None
    y: np.ndarray
    scale: Vector | None
    bounds: Bounds
    corner: float | None = None
    is_pointwise: bool = False

    @classmethod
    def of(cls, curve: Curve, readings: Readings, bounds: Bounds) -> "Problem":
        sigma, weights, scale = readings.sigma, readings.weights, None
        if sigma is not None:
            scale = 1 / as_real(sigma)
        elif weights is not None:
            scale = np.sqrt(weights)
        if scale is not None and len(scale) < len(as_real(readings.y)):
            scale = np.repeat(scale, 2)
        return cls(curve, readings.x, readings.pick, readings.y, scale, bounds)

    @cached_property
    def target(self) -> Vector:
        return self.scaled(self.y)

    @cached_property
    def places(self) -> Inputs:
        """The x of each y."""
        return self.x if self.pick is None else self.x.take(self.pick)

    @cached_property
    def round_off(self) -> float:
        """A loss that is as good as none."""
        return 1e-24 * inner(self.target, self.target)

    @cached_property
    def flat_loss(self) -> float:
        """The loss of a flat line through the readings' mean."""
        if self.scale is None:
            misses = self.shrunk(as_real(self.y - self.y.mean()))
        else:
            scale, target = (each.reshape(len(self.y), -1) for each in (self.scale, self.target))
            mean = np.einsum("ij,ij->j", scale, target) / np.einsum("ij,ij->j", scale, scale)
            misses = self.shrunk((target - mean * scale).ravel())
        return inner(misses, misses)

    def scaled(self, values: np.ndarray) -> np.ndarray:
        return as_real(values) if self.scale is None else as_real(values) * self.scale

    def values(self, params: np.ndarray) -> np.ndarray:
        """The curve at each reading. With `params` of the shape (parameters, sets, 1), a row for each set."""
        wanted = (*params.shape[1:2], len(self.x))
        values = self.curve(self.x.given, params)
        if values.shape != wanted:
            if values.ndim and params.ndim == 1:
                raise InputError(
                    f"The curve returned the shape {values.shape}, but the readings have {wanted}. It must "
                    "return one value for each."
                )
            values = np.broadcast_to(values, wanted)
        if values.dtype != self.y.dtype:
            if values.dtype.kind == "c" and self.y.dtype.kind != "c":
                values = np.where(values.imag == 0, values.real, np.nan)
            values = values.astype(self.y.dtype)
        return values if self.pick is None else values[..., self.pick]

    def fitted(self, params: Vector) -> Vector:
        """The scaled curve, which is NaN where arithmetic fails. It may be the user's own array."""
        try:
            return self.scaled(self.values(params))
        except OFF_DOMAIN as error:
            if isinstance(error, InputError) or not is_arithmetic(error):
                raise
            return np.full(len(self.target), np.nan)

    def shrunk(self, misses: Vector) -> Vector:
        """Residuals whose squares add up to the loss."""
        if self.corner is None:
            return misses
        sizes = np.abs(misses)
        near = np.minimum(sizes, self.corner)
        return np.copysign(np.sqrt(near * (2 * sizes - near)), misses)

    def residuals(self, params: Vector) -> Vector:
        return self.shrunk(self.fitted(params) - self.target)

    def loss(self, params: Vector) -> float:
        residuals = self.residuals(params)
        return inner(residuals, residuals)

    def on(self, rows: Rows) -> "Problem":
        """Some of the readings. A curve that is not pointwise is still asked at every x."""
        scale = None if self.scale is None else self.scale.reshape(len(self.y), -1)[rows].ravel()
        if self.is_pointwise:
            return replace(self, x=self.places.take(rows), pick=None, y=self.y[rows], scale=scale)
        pick = np.arange(len(self.y)) if self.pick is None else self.pick
        return replace(self, pick=pick[rows], y=self.y[rows], scale=scale)


def as_real(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values).view(float) if values.dtype.kind == "c" else values
