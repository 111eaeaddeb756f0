"""The bowl that a slope and a curvature matrix describe, and the best step within a trusted distance."""

import math
from dataclasses import dataclass

import numpy as np

from downslope.descent.blackbox.hessians import Frame
from downslope.descent.bounds import Bounds, Mask
from downslope.descent.point import Vector


@dataclass(slots=True)
class Model:
    """A bowl in its own axes, gentlest first. `moves` holds a move of one unit along each axis.

    Distances are in `units`, one for each parameter, so that no parameter's scale matters. The few numbers
    along the axes are kept in lists, where Python is quicker than NumPy.
    """

    slope: Vector
    matrix: Vector
    units: Vector
    moves: Vector
    curvatures: list[float]
    tilts: list[float]

    @classmethod
    def of(cls, slope: Vector, matrix: Vector, units: Vector) -> "Model":
        curvatures, axes = np.linalg.eigh(matrix * units * units[:, None])
        moves = axes.T * units
        return cls(slope, matrix, units, moves, curvatures.tolist(), moves.dot(slope).tolist())

    def tilted(self, slope: Vector) -> "Model":
        return Model(
            slope, self.matrix, self.units, self.moves, self.curvatures, self.moves.dot(slope).tolist()
        )

    def without(self, held: Mask) -> "Model":
        """The bowl of the other parameters, with the `held` ones staying put."""
        free = np.flatnonzero(~held)
        inner = Model.of(self.slope[free], self.matrix[np.ix_(free, free)], self.units[free])
        moves = np.zeros((len(free), len(held)))
        moves[:, free] = inner.moves
        return Model(self.slope, self.matrix, self.units, moves, inner.curvatures, inner.tilts)

    def promise(self) -> float:
        """About how far the loss can fall within one unit along each axis."""
        fall = 0.0
        for tilt, curvature in zip(self.tilts, self.curvatures, strict=True):
            if tilt:
                fall += abs(tilt) * (abs(tilt) / max(abs(curvature), abs(tilt))) / 2
        return fall

    def step(self, radius: float) -> tuple[Vector, float, float]:
        """The step, its length and the promised fall. To fit `radius`, all curvatures are raised alike.

        Curvatures count by their size, so that the step leads away from a saddle and not to it.
        """
        # Along an axis that is level, both tilt and curvature are round-off, and their ratio would wander.
        least = min(1e-8 * max(self.curvatures, default=0.0), 1e-6 * math.hypot(*self.tilts))
        pairs = [
            (tilt, max(abs(each), least)) for tilt, each in zip(self.tilts, self.curvatures, strict=True)
        ]
        damping = max([1e-300] + [abs(tilt) / radius - size for tilt, size in pairs])
        for _ in range(20):
            shares = [-tilt / (size + damping) for tilt, size in pairs]
            length = math.hypot(*shares)
            if not length > 1.1 * radius:
                break
            spread = sum((shares[at] / length) ** 2 / (size + damping) for at, (_, size) in enumerate(pairs))
            damping += (length / radius - 1) / spread if spread else damping
        fall = 0.0
        for share, tilt, curvature in zip(shares, self.tilts, self.curvatures, strict=True):
            fall -= share * (tilt + curvature * share / 2)
        return np.array(shares).dot(self.moves), length, fall

    def damped(self, slope: Vector, damping: float) -> Vector:
        """The step for another slope, along only those axes that are sharper than `damping`."""
        sizes = np.abs(self.curvatures) / damping
        return (self.moves.dot(slope) * sizes / (-damping * (sizes * sizes + 1))).dot(self.moves)

    def frame(self, rise: float, longest: Vector, is_plain: bool = False) -> Frame:
        """Probes along the axes that lift the loss by `rise`, or move a parameter by its `longest`."""
        reaches = np.abs(self.moves / longest).max(axis=1).tolist()
        shortness = np.array(
            [
                max(math.sqrt(abs(each) / (2 * rise)), reach)
                for each, reach in zip(self.curvatures, reaches, strict=True)
            ]
        )[:, None]
        return Frame(self.moves / shortness, (self.moves / self.units * shortness / self.units).T, is_plain)


def facing(model: Model, params: Vector, bounds: Bounds | None, radius: float) -> Model:
    """The bowl of the parameters that are not pressed against a bound, by their slope or by the step."""
    if bounds is None:
        return model
    at_low, at_high = params <= bounds.low, params >= bounds.high
    if not (at_low | at_high).any():
        return model
    held = (at_low & (model.slope > 0)) | (at_high & (model.slope < 0))
    while True:
        inner = model.without(held) if held.any() else model
        step = inner.step(radius)[0]
        pressed = (at_low & (step < 0)) | (at_high & (step > 0))
        if not pressed.any():
            return inner
        held = held | pressed
