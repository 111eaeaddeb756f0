"""What the trust-region method knows at one point: its quadratic, its scales, and the next probes."""

import math
from dataclasses import dataclass, replace

import numpy as np

from downslope.descent.blackbox.hessians import Method, Stencil, by_residuals, by_slopes, slope_by_losses
from downslope.descent.blackbox.objective import EPSILON, BlackBox
from downslope.descent.blackbox.quadratic import Quadratic
from downslope.descent.point import Point, Vector
from downslope.descent.quasi_newton import bfgs_update

LONGEST_PROBE = 1e-3  # Of a parameter's size. Longer probes see gentler curvature, and less of what is local.
EASY = 1e-4  # A Hessian is well conditioned if its least eigenvalue is this share of its largest.
BFGS_LEAST = 4  # With fewer parameters, the Hessian costs hardly more than the slope that an update needs.
BFGS_FACTOR = 3  # A Hessian that proves wrong by more than this factor is measured anew, not updated.
ENDGAME = 1e-12  # Of the loss. After a smaller fall the end is near, and needs a measured Hessian anyway.


@dataclass(frozen=True)
class Boldness:
    """How far the first steps may go.

    A parameter's unit is the move that would change the loss by its whole size, but at most `stride` times
    the parameter's own size. The trust region starts with a radius of `radius` units.
    """

    radius: float = 1.0
    stride: float = 1.0


@dataclass(frozen=True, slots=True)
class LocalModel:
    """The `quadratic` around `here`. Unless it `is_measured`, it may steer, but cannot vouch for a minimum.

    `first_loss` and `first_sizes` are from where the attempt began. `stencil` holds the next probes, and
    `longest` how far one may move each parameter. Two changes of the loss are too small to mean anything:
    `resolution` is its round-off and noise, and `least_rise` what the parameters' last digits are worth.
    """

    box: BlackBox
    boldness: Boldness
    first_loss: float
    first_sizes: Vector
    here: Point
    quadratic: Quadratic
    stencil: Stencil
    sizes: Vector
    longest: Vector
    resolution: float
    least_rise: float = 0.0
    is_measured: bool = False

    @classmethod
    def blank(
        cls, box: BlackBox, here: Point, sizes: Vector, stencil: Stencil, boldness: Boldness
    ) -> "LocalModel":
        """The model before any Hessian is known."""
        flat, longest, resolution = Quadratic.flat(sizes), LONGEST_PROBE * sizes, box.resolution(here.loss)
        return cls(box, boldness, here.loss, sizes, here, flat, stencil, sizes, longest, resolution)

    @property
    def margin(self) -> float:
        """The least change of the loss that surely means something."""
        return max((10 if self.box.noise else 1e3) * self.resolution, self.least_rise)

    @property
    def fall(self) -> float:
        return self.first_loss - self.here.loss

    def measured(self, method: Method, params: Vector, loss: float) -> "LocalModel | None":
        """The model at `params`. Probes that meet a NaN are shortened; None if that does not help."""
        stencil = self.stencil
        for _ in range(6):
            slope, hessian = method(self.box, params, loss, stencil)
            if math.isfinite(hessian.sum() + slope.sum()):
                here = Point(params, loss, slope) if method is by_slopes else self._point(params, loss, slope)
                return self._around(here, slope, hessian, is_measured=True)
            stencil = stencil.scaled(0.03)
        return None

    def estimated(self, method: Method, params: Vector, loss: float) -> "LocalModel | None":
        """A cheaper model at `params`, by a BFGS update or one-sided differences, if one will do."""
        box = self.box
        if not (self.stencil.is_easy and self.here.loss - loss > ENDGAME * abs(loss)):
            return None
        if method is by_residuals:
            slope, hessian = by_residuals(box, params, loss, self.stencil, is_central=False)
            here = self._point(params, loss, slope)
        elif len(params) >= BFGS_LEAST:
            slope = box.exact(params).slope if box.exact else slope_by_losses(box, params, self.stencil)
            here, hessian = Point(params, loss, slope), self.quadratic.hessian.copy()
            step, change = params - self.here.params, slope - self.quadratic.slope
            if not bfgs_update(hessian, step, change, 1 / BFGS_FACTOR, BFGS_FACTOR):
                return None
        else:
            return None
        is_finite = math.isfinite(hessian.sum() + slope.sum())
        return self._around(here, slope, hessian, is_measured=False) if is_finite else None

    def _point(self, params: Vector, loss: float, slope: Vector) -> Point:
        """The point for the history, which gets the exact slope where that is worth its cost."""
        exact = None if self.box.spares_exact else self.box.exact
        return Point(params, loss, exact(params).slope if exact else slope)

    def _around(self, here: Point, slope: Vector, hessian: Vector, is_measured: bool) -> "LocalModel":
        loss, size, diagonal = here.loss, np.abs(here.params), np.abs(hessian.diagonal())
        sizes = np.maximum(size, self.first_sizes)
        # Rounding the parameters moves the loss too, which is all the error there is where it nears zero.
        energy = float(diagonal.dot(size * size))
        resolution = self.box.resolution(loss) + EPSILON * (float(np.abs(slope).dot(size)) + EPSILON * energy)
        least_rise = 1e-24 * energy + 1e-300
        depth = max(abs(loss), 1e-6 * (self.first_loss - loss)) or 1.0
        units = np.minimum(self.boldness.stride * sizes, np.sqrt(2 * depth / diagonal))
        quadratic = Quadratic.of(slope, hessian, units)
        # The next probes should lift the loss by far more than its resolution, and far less than its size.
        span = float(diagonal.dot(sizes * sizes)) or math.inf
        rise = max(math.sqrt(resolution) * math.sqrt(min(abs(loss), span)), 100 * resolution, least_rise)
        blur = resolution / span
        share = max(LONGEST_PROBE, min(3 * math.sqrt(rise / depth), 1.0), min(3 * blur**0.25, 0.1))
        is_easy = share == LONGEST_PROBE and quadratic.curvatures[0] > EASY * quadratic.curvatures[-1]
        return replace(
            self,
            here=here,
            quadratic=quadratic,
            stencil=quadratic.stencil(rise, share * sizes, is_easy and not self.box.noise),
            sizes=sizes,
            longest=share * sizes,
            resolution=resolution,
            least_rise=least_rise,
            is_measured=is_measured,
        )
