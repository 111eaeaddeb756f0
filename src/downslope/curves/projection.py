"""Variable projection (Golub and Pereyra, 1973; Kaufman, 1975), on many sets of parameters at once.

Parameters that enter the curve linearly are solved for exactly, so only the others are searched. `sets` has
a row for each set, and curves and residuals have the shape (sets, readings).
"""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from downslope.curves.problem import Problem
from downslope.descent.bounds import clip
from downslope.descent.point import Vector

AT_ONCE = 12_000  # Values in one call of the curve: more spares Python's time, and fewer stay in the cache.
VAST = 2.0**70  # A linear parameter's move that drowns the rest of the curve, so that no digit cancels.
RIDGE = 1e-14
TURN = 2 * math.pi


@dataclass(frozen=True, eq=False)
class Solved:
    """`sets` with their linear parameters at their best. `basis` holds those parameters' columns, of length 1
    (0 for one that a bound holds), as (sets, parameters, readings).
    """

    sets: Vector
    losses: Vector
    residuals: Vector
    basis: Vector

    def __getitem__(self, rows: np.ndarray) -> "Solved":
        return Solved(self.sets[rows], self.losses[rows], self.residuals[rows], self.basis[rows])

    def __setitem__(self, rows: np.ndarray, other: "Solved") -> None:
        for name, values in vars(other).items():
            getattr(self, name)[rows] = values


@dataclass(frozen=True, eq=False)
class Projection:
    """`broadcasts` says that the curve takes a column of values for each parameter, and `vanishes` that it
    is 0 when the `linear` ones are. A whole turn of one of the `angles` changes nothing.
    """

    problem: Problem
    broadcasts: bool = False
    linear: tuple[int, ...] = ()
    vanishes: bool = False
    angles: tuple[int, ...] = ()

    @classmethod
    def probed(cls, problem: Problem, sets: Vector) -> "Projection":
        """Find out by trial at `sets` how the curve can be asked, and which parameters are linear."""
        one_by_one, at_once = cls(problem), cls(problem, broadcasts=True)
        found = at_once if agree(at_once.curves(sets[:12]), one_by_one.curves(sets[:12])) else one_by_one
        found = cls(problem, found.broadcasts, *_linear_parameters(found, sets))
        return replace(found, angles=tuple(at for at in found.others if _is_angle(found, sets[:16], at)))

    @property
    def others(self) -> list[int]:
        return [at for at in np.flatnonzero(self.problem.bounds.free).tolist() if at not in self.linear]

    def curves(self, sets: Vector) -> Vector:
        """NaN where the curve raises: it was not written for every wild set."""
        problem = self.problem
        curves = np.full((len(sets), len(problem.target)), np.nan)
        step = max(2, AT_ONCE // (len(problem.x) + 1))
        for first in range(0, len(sets), step):
            rows = slice(first, first + step)
            if not (self.broadcasts and _fill(curves[rows], problem, sets[rows].T[:, :, None])):
                for curve, params in zip(curves[rows], sets[rows], strict=True):
                    _fill(curve, problem, params)
        return curves

    def moved(self, sets: Vector, positions: list[int], values: Vector) -> Vector:
        """The curves with each of `positions` in turn at its value, as (sets, positions, readings)."""
        each = np.repeat(sets[:, None], len(positions), axis=1)
        each[:, range(len(positions)), positions] = values
        curves = self.curves(each.reshape(-1, sets.shape[1]))
        return curves.reshape(len(sets), len(positions), len(self.problem.target))

    def scored(self, sets: Vector) -> tuple[Vector, Vector]:
        """The solved sets and their losses, in little memory."""
        pieces = np.array_split(sets, min(len(sets), 1 + len(sets) * len(self.problem.target) // 30_000))
        solved = [(each.sets, each.losses) for each in map(self.solve, pieces)]
        return np.concatenate([each[0] for each in solved]), np.concatenate([each[1] for each in solved])

    def solve(self, sets: Vector) -> Solved:
        linear, sets, target = list(self.linear), sets.copy(), self.problem.target
        for at in self.angles:  # Far out, an angle has no digits left for a nudge.
            sets[:, at] = np.where(np.abs(sets[:, at]) > 100, sets[:, at] % TURN, sets[:, at])
        low, high = self.problem.bounds.low[linear], self.problem.bounds.high[linear]
        sets[:, linear] = anchor = np.clip(0.0, low, high)
        reach = 1.0 if self.vanishes else VAST
        moves = np.where(
            high - anchor >= anchor - low, np.minimum(reach, high - anchor), np.maximum(-reach, low - anchor)
        )
        basis = self.moved(sets, linear, anchor + moves)
        if self.vanishes:
            misses = np.broadcast_to(-target, (len(sets), len(target)))
        else:
            rest = self.curves(sets)
            basis -= rest[:, None]
            misses = rest - target
        if linear:
            units = moves / normalise(basis)
            amounts = -regress(basis, misses[:, None])[:, 0]
            for _ in linear:  # One that crosses its bound stays there, and the others are solved for again.
                wanted = anchor + amounts * units
                crossed = (wanted < low) | (wanted > high)
                if not crossed.any():
                    break
                held = np.where(crossed, np.clip(wanted, low, high) - anchor, 0.0)
                sets[:, linear] += held
                misses = misses + ((held / units)[:, None] @ basis)[:, 0]
                basis[crossed] = 0.0
                amounts = -regress(basis, misses[:, None])[:, 0]
            sets[:, linear] += amounts * units
            misses = misses + (amounts[:, None] @ basis)[:, 0]
        losses = np.vecdot(misses, misses)
        losses[~np.isfinite(losses + sets.sum(axis=1))] = np.inf
        return Solved(clip(sets, self.problem.bounds), losses, misses, basis)


def normalise(rows: Vector) -> Vector:
    """Scale each row in place to the length 1, and return the lengths. A row of zeros counts as 1 long."""
    lengths = np.sqrt(np.vecdot(rows, rows))
    extreme = ~((lengths > 1e-150) & (lengths < 1e150))
    if extreme.any():  # Their squares leave the range of floats.
        largest = np.abs(rows[extreme]).max(axis=-1, keepdims=True)
        shares = rows[extreme] / largest
        lengths[extreme] = np.nan_to_num(largest[:, 0] * np.sqrt(np.vecdot(shares, shares)), nan=1.0)
    rows /= lengths[..., None]
    return lengths


def regress(basis: Vector, targets: Vector) -> np.ndarray:
    """Each set's least-squares coefficients of each of its `targets`, as (sets, targets, rows of `basis`)."""
    gram = basis @ basis.mT
    gram[~np.isfinite(gram).all(axis=(1, 2))] = 0.0
    return np.linalg.solve(gram + RIDGE * np.eye(basis.shape[1]), basis @ targets.mT).mT


def agree(one: Vector, other: Vector) -> bool:
    """Whether two ways to work out some curves give the same, and not only NaN."""
    return bool(np.isfinite(one).any() and np.allclose(one, other, rtol=1e-9, atol=0, equal_nan=True))


def _fill(into: Vector, problem: Problem, params: Vector) -> bool:
    try:
        into[...] = problem.scaled(problem.values(params))
    except Exception:
        return False
    return True


def _is_angle(plain: Projection, sets: Vector, at: int) -> bool:
    if plain.problem.bounds.low[at] > 0 or plain.problem.bounds.high[at] < 2 * TURN:
        return False
    first, turned, nearby = (plain.moved(sets, [at], np.array(value)) for value in (1.0, 1 + TURN, 2.0))
    changes, returns = (np.abs(each - first).max(axis=-1) for each in (nearby, turned))
    return bool((returns < 1e-6 * changes).sum() > (returns > 1e-3 * changes).sum())


def _linear_parameters(plain: Projection, sets: Vector) -> tuple[tuple[int, ...], bool]:
    """The best group in which the curve is linear jointly, and whether the curve is 0 when they are."""
    bounds, levels = plain.problem.bounds, plain.curves(sets)
    if (usable := np.isfinite(levels).all(axis=1)).sum() < 4:
        return (), False
    sets, levels = sets[usable][:32], levels[usable][:32]

    def is_linear(*positions: int) -> bool:
        far = sets.copy()
        far[:, positions] = np.roll(sets[:, positions], 1, axis=0)
        ends, between = plain.curves(far), plain.curves(sets + 0.3 * (far - sets))
        sizes = (np.abs(levels) + np.abs(ends)).max(axis=1)
        is_straight = np.abs(0.7 * levels + 0.3 * ends - between).max(axis=1) <= 1e-10 * sizes + 1e-290
        moves = np.abs(ends - levels).max(axis=1) > 1e-3 * sizes
        return bool((is_straight | (sizes > 1e250)).all() and moves.any())

    def vanishes(group: tuple[int, ...]) -> bool:
        zeroed = sets.copy()
        zeroed[:, group] = 0.0
        return bool(group) and (clip(zeroed, bounds) == zeroed).all() and not plain.curves(zeroed).any()

    alone = [at for at in np.flatnonzero(bounds.free).tolist() if is_linear(at)]
    if len(alone) < 2 or is_linear(*alone):
        return tuple(alone), vanishes(tuple(alone))
    clashes = {frozenset(pair) for pair in itertools.combinations(alone, 2) if not is_linear(*pair)}
    groups = set()
    for first in alone:
        group = {first}
        for at in alone:
            if not any({at, member} in clashes for member in group):
                group.add(at)
        groups.add(tuple(sorted(group)))
    # A group that carries the unit of y is best, as the others are then the same in any unit.
    return max(((each, vanishes(each)) for each in sorted(groups)), key=lambda pair: (pair[1], len(pair[0])))
