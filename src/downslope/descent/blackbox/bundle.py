"""A bundle method (Wolfe, 1975; Lemaréchal, 1975), which proves a corner to be a bottom or leads on down.

Each slope taken nearby is a *cut*: a plane that lies under a convex loss, by some *error* at the centre. So
does any average of cuts. If one is level and has no error, nothing lies lower. Otherwise the average of least
norm points downhill, and a step that way either lowers the loss or meets the cut that was missing.
"""

import math
from dataclasses import dataclass

import numpy as np

from downslope.descent.blackbox.objective import EPSILON, BlackBox, measure_noise
from downslope.descent.blackbox.state import Solver, State
from downslope.descent.bounds import clip, moved
from downslope.descent.finite_differences import three_point
from downslope.descent.point import Point, Vector

# Shares of the loss's depth.
AIM = 1e-12  # The fall that may be left when the search stops of its own accord,
ENOUGH = 1e-9  # and when it has run out of steps or of digits.
UNIT = 1e-2  # What a move of one unit changes.
LOCAL = 1e-6  # The least error of a cut from one unit away, as the loss need not be convex.
HORIZON = 100.0  # In units: how far around the centre the proof must hold.


@dataclass(frozen=True)
class Scales:
    """`depth` is the size of the terms that make up the loss, and `units` are moves that change it alike."""

    depth: float
    units: Vector

    @classmethod
    def at(cls, box: BlackBox, here: Point, sizes: Vector) -> "Scales":
        def change(at: int, move: float) -> float:
            places = (moved(here.params, at, here.params[at] + each, box.bounds) for each in (move, -move))
            changes = [abs(box.loss(place) - here.loss) for place in places]
            return max(filter(math.isfinite, changes), default=math.inf)

        least = np.maximum(np.abs(here.params), 1e-9 * sizes)
        # A term is a parameter times its slope. Two moves cancel the curvature, and a long one caps a jump.
        terms = [
            min(5e10 * abs(4 * change(at, 1e-11 * each) - change(at, 2e-11 * each)), change(at, each))
            for at, each in enumerate(least)
        ]
        noise = measure_noise(box, here.params, here.loss, 1e-10 * least * np.cos(np.arange(len(least))))
        depth, units = max(abs(here.loss) + sum(filter(math.isfinite, terms)), noise / EPSILON), 10 * sizes
        widths = np.full(len(sizes), np.inf) if box.bounds is None else box.bounds.high - box.bounds.low
        for at, size in enumerate(units.tolist() if depth else []):
            # A size may be far too small to matter. If no move matters, any unit will do.
            longer = (min(size * 1e3**power, widths[at]) for power in range(9))
            enough = (each for each in longer if not change(at, each) < 1e-3 * UNIT * depth)
            units[at] = next(enough, min(size, widths[at]))
            for _ in range(40):
                if (excess := change(at, units[at]) / (UNIT * depth)) < 2:
                    break
                units[at] /= min(math.sqrt(excess), 100.0)
        return cls(depth, units)


def bundle(box: BlackBox, here: Point, sizes: Vector) -> Solver:
    """The verdict is "corner" if the cuts prove a bottom, and else "stalled"."""
    scales, count = Scales.at(box, here, sizes), len(sizes)
    cuts, depth = _Cuts(box, scales), scales.depth
    aim, horizon = AIM * depth, max(HORIZON, float(np.abs(here.params / scales.units).max()))
    radius, least, began = 1e-3, 0.0, here.loss
    if not depth or not all(cuts.add(here.params, radius * each) for each in (1e-3, 1e-2)):
        return State(box, here, "stalled")
    idle = 0
    for _ in range(200 + 100 * count):
        slope, error = cuts.average(here, radius)
        steepness = float(np.linalg.norm(slope))
        left = math.hypot(radius * steepness, error)
        if left <= aim:
            if radius >= horizon:
                return State(box, here, "corner" if cuts.slopes.any() else "stalled", margin=aim)
            radius = least = min(30 * radius, horizon)
            continue
        if idle > 20 + 4 * count:
            if aim >= ENOUGH * depth:
                break
            aim, idle = min(32 * aim, ENOUGH * depth), 0
        length = min(radius, radius**2 * steepness / error if error else math.inf)
        length = first = min(length, math.sqrt(0.3 * left / (LOCAL * depth)))
        for _ in range(30):
            place = clip(here.params - length / (steepness or 1.0) * slope * scales.units, box.bounds)
            loss = box.loss(place)
            fell = here.loss - loss > max(0.1 * length * steepness, 2 * EPSILON * depth)
            if fell or loss - here.loss <= left:
                break
            length /= 4
        cuts.add(place, length)
        idle += 1
        if fell:
            if length == first and here.loss - loss > 0.5 * length * steepness:
                radius = min(3 * radius, horizon)
            here = Point(place, loss, cuts.slopes[-1] / scales.units)
            yield State(box, here)
            if began - loss > aim:
                least, began, idle = 0.0, loss, 0
        elif length < first:
            radius = max(radius / 1.5, least)
    return State(box, here, "stalled")


class _Cuts:
    """The latest cuts, and those that the last average used. Their `slopes` are in units."""

    def __init__(self, box: BlackBox, scales: Scales) -> None:
        self.box, self.scales, self.random = box, scales, np.random.default_rng(0)
        self.places = self.slopes = np.empty((0, len(scales.units)))
        self.losses = np.empty(0)

    def add(self, place: Vector, distance: float) -> bool:
        """Take a cut beside `place`, which is `distance` units from the centre, if one can be had."""
        box, units = self.box, self.scales.units
        distance = max(distance, 1e-9 if box.exact else 1e-6)
        nudges = min(2e-5 * distance, 1e-5) * units
        for _ in range(5):
            # On the corner itself, a formula's slope is a convention and a nudge's is a blend.
            aside = (
                self.random.standard_normal(len(units)) * (1e-4 if box.exact else 1e-2) / len(units) ** 0.5
            )
            near = clip(place + distance * aside * units, box.bounds)
            cut = box.exact(near) if box.exact else self._nudged(near, nudges)
            if math.isfinite(cut.loss + cut.slope.sum()):
                self.places = np.vstack([self.places, near])
                self.slopes = np.vstack([self.slopes, cut.slope * units])
                self.losses = np.append(self.losses, cut.loss)
                return True
            distance *= 3
        return False

    def _nudged(self, place: Vector, nudges: Vector) -> Point:
        """The slope is NaN if a nudge crosses a corner."""
        box, loss = self.box, self.box.loss(place)
        nudges = np.maximum(nudges, 1e-14 * np.abs(place))
        pairs = [
            three_point(box.loss, place, loss, at, each, box.bounds)
            for at, each in enumerate(nudges.tolist())
        ]
        slope, curvature = np.transpose(pairs)
        allowed = 1e-3 * np.abs(slope * nudges).max() + 10 * EPSILON * self.scales.depth
        return Point(
            place, loss, slope if np.abs(curvature * nudges * nudges).max() <= allowed else slope * np.nan
        )

    def average(self, here: Point, radius: float) -> tuple[Vector, float]:
        """The slope and error of the average cut that allows the least fall within `radius`."""
        from scipy.optimize import nnls

        units, depth, bounds = self.scales.units, self.scales.depth, self.box.bounds
        moves = (here.params - self.places) / units
        errors = np.abs(here.loss - self.losses - np.vecdot(self.slopes, moves))
        errors = np.maximum(errors, LOCAL * depth * np.vecdot(moves, moves))
        rows = np.column_stack([self.slopes, errors / radius, np.zeros(len(errors))])
        steepest = float(np.abs(self.slopes).max()) or UNIT * depth
        rows /= steepest
        rows[:, -1] = 1.0  # This column makes the shares add up to one.
        if bounds is not None:
            # A bound is a cut of any steepness, whose error is in proportion to the room that is left.
            room = (
                np.concatenate([here.params - bounds.low, bounds.high - here.params])
                / np.tile(units, 2)
                / radius
            )
            walls = np.column_stack(
                [np.vstack([-np.eye(len(units)), np.eye(len(units))]), room, np.zeros(len(room))]
            )
            rows = np.vstack([rows, walls[room < 1]])
        target = np.append(np.zeros(len(units) + 1), 1.0)
        shares = nnls(rows.T, target, maxiter=100 * len(rows))[0]
        used, total = rows[shares > 0].T, shares[: len(errors)].sum()
        rest = rows.T @ shares - target
        rest -= used @ np.linalg.lstsq(used, rest)[0]  # The cancellation leaves too few digits to steer by.
        kept = (shares[: len(errors)] > 0) | (np.arange(len(errors))[::-1] < 10 + 2 * len(units))
        self.places, self.slopes, self.losses = self.places[kept], self.slopes[kept], self.losses[kept]
        return rest[:-2] * steepest / total, abs(rest[-2]) * steepest * radius / total
