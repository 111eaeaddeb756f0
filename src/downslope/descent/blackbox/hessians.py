"""The slope and Hessian by finite differences: of losses, of exact slopes, or of residuals (Gauss–Newton).

Each probes along the eigenvectors of the last Hessian, not along the parameters. In a narrow valley every
parameter climbs the walls, and only a probe along the floor can see the floor's curvature.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from downslope.descent.blackbox.objective import BlackBox
from downslope.descent.finite_differences import central, changes_along
from downslope.descent.point import Vector


@dataclass(frozen=True, slots=True)
class Stencil:
    """`probes` holds one short move a row, and `inverse` turns changes along them into slopes.

    `is_easy` says that the loss is well conditioned and smooth enough for the fewest probes.
    """

    probes: Vector
    inverse: Vector
    is_easy: bool = False

    @classmethod
    def along_parameters(cls, lengths: Vector) -> "Stencil":
        axes = np.eye(len(lengths))
        return cls(axes * lengths, axes / lengths, is_easy=True)

    def scaled(self, factor: float) -> "Stencil":
        return Stencil(self.probes * factor, self.inverse / factor, self.is_easy)


Derivatives = tuple[Vector, Vector]  # The slope and the Hessian.
Method = Callable[[BlackBox, Vector, float, Stencil], Derivatives]


def by_losses(box: BlackBox, params: Vector, loss: float, stencil: Stencil) -> Derivatives:
    """From two losses along each probe, and two across each pair of probes."""
    centre, stencil = _inside(box, params, stencil)
    level, probes = loss if centre is params else box.loss(centre), stencil.probes
    firsts, seconds, along = [], [], np.empty(probes.shape)
    for at, probe in enumerate(probes):
        first, second = central(box.loss, centre, probe, level)
        seconds.append(second)
        if not stencil.is_easy:  # Richardson's extrapolation cancels the third and fourth derivatives.
            far_first, far_second = central(box.loss, centre, 2 * probe, level)
            first, second = (8 * first - far_first) / 6, (16 * second - far_second) / 12
        firsts.append(first)
        along[at, at] = second
        for other in range(at):
            both = central(box.loss, centre, probe + probes[other], level)[1]
            along[at, other] = along[other, at] = (both - seconds[at] - seconds[other]) / 2
    slope, hessian = stencil.inverse.dot(firsts), stencil.inverse.dot(along).dot(stencil.inverse.T)
    return (slope if centre is params else slope + hessian @ (params - centre)), hessian


def slope_by_losses(box: BlackBox, params: Vector, stencil: Stencil) -> Vector:
    """The slope alone, from `2 * n` losses."""
    centre, stencil = _inside(box, params, stencil)
    return stencil.inverse @ [central(box.loss, centre, probe)[0] for probe in stencil.probes]


def by_slopes(box: BlackBox, params: Vector, loss: float, stencil: Stencil) -> Derivatives:
    """From `n + 1` exact slopes."""
    exact = box.exact
    assert exact is not None
    centre, stencil = _inside(box, params, stencil.scaled(0.01))
    slope = exact(params).slope
    level = slope if centre is params else exact(centre).slope
    changes = changes_along(lambda place: exact(place).slope, centre, stencil.probes, level, is_central=False)
    along = changes @ stencil.probes.T
    # Probes are in order of rising curvature. Of each pair, the later one gives the more accurate entry.
    along = np.tril(along) + np.tril(along, -1).T
    return slope, stencil.inverse @ along @ stencil.inverse.T


def by_residuals(
    box: BlackBox, params: Vector, loss: float, stencil: Stencil, is_central: bool = True
) -> Derivatives:
    """Twice JᵀJ, from `2 * n` more residual vectors; or from `n`, on one side and with shorter probes."""
    assert box.residuals is not None
    centre, stencil = _inside(box, params, stencil if is_central else stencil.scaled(0.003))
    residuals = box.residuals(params).copy()
    level = residuals if is_central or centre is params else box.residuals(centre).copy()
    changes = changes_along(box.residuals, centre, stencil.probes, level, is_central)
    inverse = stencil.inverse / 2 if is_central else stencil.inverse
    return 2 * inverse.dot(changes.dot(residuals)), 2 * inverse.dot(changes.dot(changes.T)).dot(inverse.T)


def jacobian_rows(box: BlackBox, params: Vector, stencil: Stencil) -> Vector:
    """The residuals' derivative by each parameter."""
    assert box.residuals is not None
    centre, stencil = _inside(box, params, stencil)
    return (
        stencil.inverse
        @ changes_along(box.residuals, centre, stencil.probes, box.residuals(params), True)
        / 2
    )


def _inside(box: BlackBox, params: Vector, stencil: Stencil) -> tuple[Vector, Stencil]:
    """The nearest centre, and a stencil, whose probes all stay within the bounds."""
    if box.bounds is None:
        return params, stencil
    low, high = box.bounds.low, box.bounds.high
    reach = 2.001 * np.abs(stencil.probes).max(axis=0)
    if (np.minimum(params - low, high - params) > 2 * reach).all():
        return params, stencil
    shrink = min(1.0, float(((high - low) / (4 * reach)).min()))
    centre = np.clip(params, low + shrink * reach, high - shrink * reach)
    return params if np.array_equal(centre, params) else centre, stencil.scaled(shrink)
