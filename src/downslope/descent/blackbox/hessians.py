"""Three ways to measure the slope and the whole curvature matrix at a point.

Each probes along the axes of the last bowl, not along the parameters. In a narrow valley every parameter
climbs the walls, and only a probe along the floor can see how the floor bends.

On the way down a round bowl, a *sketch* steers nearly as well for a share of the calls.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from downslope.descent.blackbox.objective import Terrain
from downslope.descent.point import Vector

MENDABLE = 3  # A curvature that proves wrong by more than this factor is measured anew.
_STRIDES = np.array([[1.0], [-1.0], [2.0], [-2.0]])


@dataclass(frozen=True, slots=True)
class Frame:
    """`probes` holds one short move a row, and `inverse` turns changes along them into slopes.

    `is_plain` says that the bowl is round and smooth enough for the fewest probes.
    """

    probes: Vector
    inverse: Vector
    is_plain: bool = False

    @classmethod
    def along_parameters(cls, lengths: Vector) -> "Frame":
        axes = np.eye(len(lengths))
        return cls(axes * lengths, axes / lengths, is_plain=True)

    def scaled(self, factor: float) -> "Frame":
        return Frame(self.probes * factor, self.inverse / factor, self.is_plain)


Measurement = tuple[Vector, Vector]  # The slope and the curvature matrix.
Survey = Callable[[Terrain, Vector, float, Frame], Measurement]


def by_losses(terrain: Terrain, params: Vector, loss: float, frame: Frame) -> Measurement:
    """From two losses along each axis and two across each pair of axes."""
    centre, frame = _inside(terrain, params, frame)
    level, size = loss if centre is params else terrain.loss(centre), len(params)
    places = centre + _STRIDES * frame.probes[:, None]
    tilts, bends, framed = [], [], np.empty((size, size))
    for at in range(size):
        ahead, behind = terrain.loss(places[at, 0]) - level, terrain.loss(places[at, 1]) - level
        tilt, bend = (ahead - behind) / 2, ahead + behind
        bends.append(bend)
        if not frame.is_plain:  # Two more, twice as far out, cancel the third and fourth derivatives.
            ahead, behind = terrain.loss(places[at, 2]) - level, terrain.loss(places[at, 3]) - level
            tilt, bend = (16 * tilt - (ahead - behind)) / 12, (16 * bend - (ahead + behind)) / 12
        tilts.append(tilt)
        framed[at, at] = bend
        for other in range(at):
            ahead = terrain.loss(places[at, 0] + frame.probes[other]) - level
            behind = terrain.loss(places[at, 1] - frame.probes[other]) - level
            framed[at, other] = framed[other, at] = (ahead + behind - bends[at] - bends[other]) / 2
    slope, matrix = frame.inverse.dot(tilts), frame.inverse.dot(framed).dot(frame.inverse.T)
    return (slope if centre is params else slope + matrix @ (params - centre)), matrix


def slope_by_losses(terrain: Terrain, params: Vector, frame: Frame) -> Vector:
    """The slope alone, from `2 * n` losses."""
    centre, frame = _inside(terrain, params, frame)
    return (
        frame.inverse
        @ [terrain.loss(centre + probe) - terrain.loss(centre - probe) for probe in frame.probes]
        / 2
    )


def by_slopes(terrain: Terrain, params: Vector, loss: float, frame: Frame) -> Measurement:
    """From `n + 1` exact slopes."""
    assert terrain.exact is not None
    centre, frame = _inside(terrain, params, frame.scaled(0.01))
    slope = terrain.exact(params).slope
    base = slope if centre is params else terrain.exact(centre).slope
    changes = np.array([terrain.exact(place).slope - base for place in centre + frame.probes])
    framed = changes @ frame.probes.T
    # Axes run from gentle to sharp. Of each pair, the sharper axis's probe gives the more accurate entry.
    framed = np.tril(framed) + np.tril(framed, -1).T
    return slope, frame.inverse @ framed @ frame.inverse.T


def by_residuals(terrain: Terrain, params: Vector, loss: float, frame: Frame) -> Measurement:
    """As if each residual were straight (Gauss and Newton), from `2 * n + 1` residual vectors."""
    assert terrain.residuals is not None
    centre, frame = _inside(terrain, params, frame)
    level = terrain.residuals(params).copy()
    changes = np.empty((len(params), len(level)))
    for change, probe in zip(changes, frame.probes, strict=True):
        change[:] = terrain.residuals(centre + probe)
        change -= terrain.residuals(centre - probe)
    return _of_straight_residuals(level, changes, frame.inverse / 2)


def sketch_by_residuals(terrain: Terrain, params: Vector, frame: Frame) -> Measurement:
    """The same from `n` residual vectors, on one side only. Shorter probes make up for that."""
    assert terrain.residuals is not None
    centre, frame = _inside(terrain, params, frame.scaled(0.003))
    level = terrain.residuals(params).copy()
    base = level if centre is params else terrain.residuals(centre).copy()
    changes = np.empty((len(params), len(level)))
    for change, place in zip(changes, centre + frame.probes, strict=True):
        np.subtract(terrain.residuals(place), base, out=change)
    return _of_straight_residuals(level, changes, frame.inverse)


def _of_straight_residuals(level: Vector, changes: Vector, inverse: Vector) -> Measurement:
    return 2 * inverse.dot(changes.dot(level)), 2 * inverse.dot(changes.dot(changes.T)).dot(inverse.T)


def mended(matrix: Vector, step: Vector, change: Vector) -> Vector:
    """The curvature, corrected by how the slope changed over a step (BFGS). NaN if it was far out."""
    foreseen = matrix.dot(step)
    bend, bend_foreseen = step.dot(change), step.dot(foreseen)
    if not 0 < bend_foreseen / MENDABLE < bend < bend_foreseen * MENDABLE:
        return matrix * np.nan
    return matrix + change[:, None] * (change / bend) - foreseen[:, None] * (foreseen / bend_foreseen)


def _inside(terrain: Terrain, params: Vector, frame: Frame) -> tuple[Vector, Frame]:
    """The nearest centre, and a frame, whose probes all stay within the limits."""
    if terrain.bounds is None:
        return params, frame
    low, high = terrain.bounds.low, terrain.bounds.high
    reach = 2.001 * np.abs(frame.probes).max(axis=0)
    if (np.minimum(params - low, high - params) > 2 * reach).all():
        return params, frame
    shrink = min(1.0, float(((high - low) / (4 * reach)).min()))
    centre = np.clip(params, low + shrink * reach, high - shrink * reach)
    return params if np.array_equal(centre, params) else centre, frame.scaled(shrink)
