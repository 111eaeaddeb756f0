"""The trust-region subproblem, solved in the Hessian's eigenvectors (after Moré and Sorensen, 1983)."""

import math
from dataclasses import dataclass

import numpy as np

from downslope.descent.blackbox.hessians import Stencil
from downslope.descent.bounds import Bounds, Mask
from downslope.descent.point import Vector


@dataclass(frozen=True, slots=True)
class Quadratic:
    """`slope @ step + step @ hessian @ step / 2`.

    Each row of `axes` is a move of one unit along an eigenvector, in order of rising eigenvalue. `slopes` and
    `curvatures` are the derivatives along them.

    Distances are in `units`, one for each parameter, so that no parameter's scale matters. The few numbers
    along the axes are kept in lists, where Python is quicker than NumPy.
    """

    slope: Vector
    hessian: Vector
    units: Vector
    axes: Vector
    curvatures: list[float]
    slopes: list[float]

    @classmethod
    def of(cls, slope: Vector, hessian: Vector, units: Vector) -> "Quadratic":
        curvatures, vectors = np.linalg.eigh(hessian * units * units[:, None])
        axes = vectors.T * units
        return cls(slope, hessian, units, axes, curvatures.tolist(), axes.dot(slope).tolist())

    @classmethod
    def flat(cls, units: Vector) -> "Quadratic":
        zeros = [0.0] * len(units)
        return cls(np.array(zeros), np.diag(zeros), units, np.diag(units), zeros, zeros)

    def with_slope(self, slope: Vector) -> "Quadratic":
        return Quadratic(
            slope, self.hessian, self.units, self.axes, self.curvatures, self.axes.dot(slope).tolist()
        )

    def without(self, held: Mask) -> "Quadratic":
        """The quadratic of the other parameters, with the `held` ones staying put."""
        free = np.flatnonzero(~held)
        rest = Quadratic.of(self.slope[free], self.hessian[np.ix_(free, free)], self.units[free])
        axes = np.zeros((len(free), len(held)))
        axes[:, free] = rest.axes
        return Quadratic(self.slope, self.hessian, self.units, axes, rest.curvatures, rest.slopes)

    def fall_nearby(self) -> float:
        """About how far the loss can fall within one unit along each axis."""
        fall = 0.0
        for along, curvature in zip(self.slopes, self.curvatures, strict=True):
            if along:
                fall += abs(along) * (abs(along) / max(abs(along), abs(curvature))) / 2
        return fall

    def step(self, radius: float) -> tuple[Vector, float, float]:
        """The step, its length and the predicted fall. To fit `radius`, all curvatures are raised alike.

        Curvatures count by their size, so that the step leads away from a saddle and not to it.
        """
        # Along an axis that is level, slope and curvature are both round-off, and their ratio would wander.
        least = min(1e-8 * max(self.curvatures, default=0.0), 1e-6 * math.hypot(*self.slopes))
        pairs = [
            (along, max(abs(each), least)) for along, each in zip(self.slopes, self.curvatures, strict=True)
        ]
        damping = max([1e-300] + [abs(along) / radius - size for along, size in pairs])
        for _ in range(20):
            shares = [-along / (size + damping) for along, size in pairs]
            length = math.hypot(*shares)
            if not length > 1.1 * radius:
                break
            spread = sum((shares[at] / length) ** 2 / (size + damping) for at, (_, size) in enumerate(pairs))
            damping += (length / radius - 1) / spread if spread else damping
        fall = 0.0
        for share, along, curvature in zip(shares, self.slopes, self.curvatures, strict=True):
            fall -= share * (along + curvature * share / 2)
        return np.array(shares).dot(self.axes), length, fall

    def step_across(self, slope: Vector, damping: float) -> Vector:
        """The step for another slope, along only those axes that are more curved than `damping`."""
        sizes = np.abs(self.curvatures) / damping
        return (self.axes.dot(slope) * sizes / (-damping * (sizes * sizes + 1))).dot(self.axes)

    def stencil(self, rise: float, longest: Vector, is_easy: bool = False) -> Stencil:
        """Probes along the axes that lift the loss by `rise`, or move a parameter by its `longest`."""
        reaches = np.abs(self.axes / longest).max(axis=1).tolist()
        shortness = np.array(
            [
                max(math.sqrt(abs(each) / (2 * rise)), reach)
                for each, reach in zip(self.curvatures, reaches, strict=True)
            ]
        )[:, None]
        return Stencil(self.axes / shortness, (self.axes / self.units * shortness / self.units).T, is_easy)


def within_bounds(quadratic: Quadratic, params: Vector, bounds: Bounds | None, radius: float) -> Quadratic:
    """The quadratic of the parameters that are not pressed against a bound, by their slope or by the step."""
    if bounds is None:
        return quadratic
    at_low, at_high = params <= bounds.low, params >= bounds.high
    if not (at_low | at_high).any():
        return quadratic
    held = (at_low & (quadratic.slope > 0)) | (at_high & (quadratic.slope < 0))
    while True:
        rest = quadratic.without(held) if held.any() else quadratic
        step = rest.step(radius)[0]
        pressed = (at_low & (step < 0)) | (at_high & (step > 0))
        if not pressed.any():
            return rest
        held = held | pressed
