"""Seeded problems whose least loss is known, in wild units and from wild starts.

Each family is written in units where the parameters and the loss are about 1. A convex one is tilted until a
chosen point meets the optimality conditions, so its bottom is exact and owes nothing to any solver. A curve
gets errors that are orthogonal to its Jacobian at the chosen point, to the same end.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from downslope import minimize

Random = np.random.Generator
Outcome = Literal["found", "false", "denied", "missed"]
CLOSE = 1e-6  # A run is at the bottom if its loss is this near the least, in the family's own units.
SIZES = (1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 7, 8, 10, 12, 14, 18, 25, 40)


@dataclass(frozen=True)
class Problem:
    """`function` is least at `bottom`. It gives residuals if it is `squared`, and else the loss."""

    function: Callable[[Any], Any]
    bottom: Any
    start: Any
    bounds: Any = None
    squared: bool = False

    def loss(self, params: Any) -> Any:
        return np.sum(self.function(params) ** 2) if self.squared else self.function(params)


def outcome(family: str, seed: int) -> Outcome:
    """Whether a run reached the bottom and said so, claimed it falsely, denied it, or honestly missed it."""
    run, gap = solve(family, seed)
    if gap <= CLOSE:
        return "found" if run.converged else "denied"
    return "false" if run.converged else "missed"


def solve(family: str, seed: int) -> tuple[Any, float]:
    """The run on one problem in disguise, and how far above the least loss it ended."""
    r = np.random.default_rng([seed, *family.encode()])
    problem = FAMILIES[family](r, int(r.choice(SIZES)))
    spread = r.choice([0, 3, 8])
    units, scale = 10 ** r.uniform(-spread, spread, len(problem.start)), 10 ** r.uniform(-spread, spread)
    residuals = problem.squared and r.random() < 0.6
    function = problem.function if residuals else problem.loss
    with warnings.catch_warnings(action="ignore"):
        run = minimize(
            lambda params: scale * function(params * units),
            problem.start / units,
            residuals=residuals,
            bounds=problem.bounds and dict(enumerate(zip(*(problem.bounds / units), strict=True))),
            gradient="nudge" if r.random() < 0.3 else None,
        )
        return run, float(problem.loss(run.params * units) - problem.loss(problem.bottom))


def _start(r: Random, bottom: Any) -> Any:
    """Zeros, ones, or a place up to 10,000 times too far out or too far in."""
    size = len(bottom)
    wild = r.normal(size=size) * 10 ** r.uniform(-4, 4, r.choice([1, size]))
    return (np.zeros(size), np.ones(size), bottom + r.normal(size=size), wild, wild)[r.integers(5)]


def _table(r: Random, rows: int, size: int) -> Any:
    """Columns that are alike or far from zero, at times, as real ones are."""
    table = r.normal(size=(rows, size)) + r.choice([0, 0, 3]) * r.normal(size=(rows, 1)) + r.choice([0, 0, 5])
    return table / np.sqrt(np.mean(table**2))


def _tilted(r: Random, loss: Callable[[Any], Any], bottom: Any, slope: Any) -> Problem:
    """A convex `loss` that has the subgradient `slope` at `bottom`, made least there; often within bounds."""
    size, bounds, start = len(bottom), None, _start(r, bottom)
    if r.random() < 0.4:
        side = r.choice([-1, 0, 0, 1], size)
        low, high = (
            np.where(side == each, bottom, bottom + each * r.uniform(0.1, 5, size)) for each in (-1, 1)
        )
        bounds = low, np.where((side < 1) & (r.random(size) < 0.5), np.inf, high)
        slope, start = slope + side * r.uniform(0.01, 0.3, size), np.clip(start, *bounds)
    level = r.choice([0, 1, -3]) - loss(bottom)
    return Problem(lambda p: loss(p) - np.dot(slope, p - bottom) + level, bottom, start, bounds)


def _curve(r: Random, model: Callable[[Any], Any], bottom: Any, start: Any) -> Problem:
    """The residuals of a `model` with one valley."""
    bottom, exact = np.array(bottom), model(bottom)
    jacobian = np.transpose([model(bottom * (1 + 1e-20j * axis)).imag for axis in np.eye(len(bottom))])
    axes, errors = np.linalg.qr(jacobian)[0], 0.03 * exact * r.normal(size=len(exact))
    y = exact + errors - axes @ (axes.T @ errors)
    spread = np.linalg.norm(y - y.mean())
    bounds = (np.where(bottom > 0, 0, -np.inf), np.full(len(bottom), np.inf)) if r.random() < 0.25 else None
    return Problem(lambda p: (model(p) - y) / spread, bottom, np.array(start, float), bounds, squared=True)


def growth(r: Random, _: int) -> Problem:
    """`a * exp(b * year)`, where `a` may be anything from 1e-240 to 1e240."""
    first, span = ((1900, 100), (2005, 18), (1970, 50), (0, 200), (300, 100))[r.integers(5)]
    x, rate = (
        np.linspace(first, first + span, r.integers(8, 40)),
        r.uniform(0.5, 5) / span * r.choice([1, 1, -1]),
    )
    guess = min(r.choice([0, 0.001, 0.01, 0.03, 0.1, 1, rate]), 200 / x[-1])
    bottom = [10 ** r.uniform(0, 4) * np.exp(-rate * first), rate]
    return _curve(r, lambda p: p[0] * np.exp(p[1] * x), bottom, [r.choice([1, 1, 100, 1e-3]), guess])


def power_law(r: Random, _: int) -> Problem:
    x, power = np.geomspace(1, r.uniform(2, 30), 20) * 10 ** r.uniform(-9, 9), r.uniform(0.5, 4)
    return _curve(r, lambda p: p[0] * x ** p[1], [x[0] ** -power, power], [1, r.choice([0, 1, 2, 5])])


def least_squares(r: Random, size: int) -> Problem:
    table, bottom = _table(r, 2 * size + 3, size), r.normal(size=size)
    errors = r.normal(size=len(table)) * r.choice([0, 0.1, 1])
    y = table @ bottom + errors - table @ np.linalg.lstsq(table, errors)[0]
    return Problem(lambda p: (table @ p - y) / len(y) ** 0.5, bottom, _start(r, bottom), squared=True)


def valley(r: Random, size: int) -> Problem:
    """Rosenbrock's, in pairs, so that it has one bottom."""
    bottom, wall = np.ones(2 * min(-(-size // 2), 5)), 10 ** r.uniform(0.5, 2)

    def residuals(p: Any) -> Any:
        return np.concatenate([wall * (p[1::2] - p[::2] ** 2), 1 - p[::2]])

    return Problem(residuals, bottom, np.clip(_start(r, bottom), -300, 300), squared=True)


def logistic(r: Random, size: int) -> Problem:
    table, bottom = _table(r, 4 * size + 4, size) / size**0.5, r.normal(size=size)
    slope = table.T @ (1 / (1 + np.exp(-table @ bottom))) / 4
    return _tilted(r, lambda p: np.sum(np.logaddexp(0, table @ p)) / 4, bottom, slope)


def counts(r: Random, size: int) -> Problem:
    """Poisson's likelihood, which is vast on one side and all but straight on the other."""
    table, bottom = _table(r, 4 * size + 4, size) / size**0.5, r.normal(size=size) / 2
    problem = _tilted(
        r, lambda p: np.sum(np.exp(table @ p)) / 4, bottom, table.T @ np.exp(table @ bottom) / 4
    )
    reach = np.abs(table @ (problem.start - bottom)).max()
    return replace(problem, start=bottom + (problem.start - bottom) * 60 / max(reach, 60))


def deviations(r: Random, size: int) -> Problem:
    """Least absolute deviations: as many rows as there are parameters are met exactly."""
    table, bottom = _table(r, 3 * size + 2, size) / size, r.normal(size=size)
    misses = r.normal(size=len(table)) * (np.arange(len(table)) >= size) / size
    y, signs = table @ bottom - misses, np.where(misses, np.sign(misses), r.uniform(-0.9, 0.9, len(table)))
    return _tilted(r, lambda p: np.sum(np.abs(table @ p - y)), bottom, signs @ table)


def lasso(r: Random, size: int) -> Problem:
    table, bottom = _table(r, 2 * size + 3, size), r.normal(size=size) * (r.random(size) < 0.6)
    y, weight = table @ bottom + r.normal(size=len(table)), 10 ** r.uniform(-2, 0)
    signs = np.where(bottom, np.sign(bottom), r.uniform(-0.9, 0.9, size))
    slope = 2 * (table @ bottom - y) @ table / len(y) + weight * signs
    return _tilted(r, lambda p: np.mean((table @ p - y) ** 2) + weight * np.sum(np.abs(p)), bottom, slope)


def planes(r: Random, size: int) -> Problem:
    """A bowl, and an exact penalty for leaving each of a few planes."""
    table, bottom = _table(r, 2 * size + 3, size), r.normal(size=size) / size**0.5
    normals, weight = _table(r, min(r.integers(1, 4), size), size), 10 ** r.uniform(-1, 2)

    def loss(p: Any) -> Any:
        return np.mean((table @ p) ** 2) + weight * np.sum(np.abs(normals @ (p - bottom)))

    slope = 2 * (table @ bottom) @ table / len(table) + r.uniform(-0.09, 0.09, len(normals)) @ normals
    return _tilted(r, loss, bottom, slope)


def worst_case(r: Random, size: int) -> Problem:
    """The largest of several bowls, some of which tie at the bottom."""
    table, bottom = _table(r, 2 * size + 2, size), r.normal(size=size)
    tied, curvatures = r.integers(2, size + 2), r.uniform(0.1, 1, len(table)) / size
    slack = r.uniform(0.05, 1, len(table)) * (np.arange(len(table)) >= tied)

    def loss(p: Any) -> Any:
        return np.max(table @ (p - bottom) + curvatures * np.sum((p - bottom) ** 2) - slack)

    return _tilted(r, loss, bottom, r.dirichlet(np.full(tied, 3)) @ table[:tied])


def arrhenius(r: Random, _: int) -> Problem:
    kelvin, barrier = np.linspace(280, r.uniform(300, 340), 12), r.uniform(3e3, 12e3)
    bottom = [np.exp(barrier / 300 + r.uniform(-9, 9)), barrier]
    return _curve(r, lambda p: p[0] * np.exp(-p[1] / kelvin), bottom, [1, r.choice([0, 1, 1e3, 2e4])])


def hinges(r: Random, size: int) -> Problem:
    """A support vector machine's loss, with some rows on the margin."""
    table, bottom = _table(r, 3 * size + 2, size) / size**0.5, r.normal(size=size)
    margins = r.normal(size=len(table)) * (np.arange(len(table)) >= r.integers(1, size + 1))
    y, shares = table @ bottom - margins, np.where(margins, margins > 0, r.uniform(0.1, 0.9, len(table)))

    def loss(p: Any) -> Any:
        return np.mean(np.maximum(table @ p - y, 0)) + 0.05 * np.mean(p**2)

    return _tilted(r, loss, bottom, shares @ table / len(y) + 0.1 * bottom / size)


def distances(r: Random, size: int) -> Problem:
    """The summed distances to some places, least at one of them, which is the tip of a cone."""
    places, inside = r.normal(size=(5, size)), r.normal(size=size)
    ways = places[0] - places[1:]
    slope = (ways.T / np.linalg.norm(ways, axis=1)).sum(axis=1) + r.uniform(0, 0.9) * inside / np.linalg.norm(
        inside
    )
    return _tilted(r, lambda p: np.sum(np.sqrt(np.sum((p - places) ** 2, axis=1))), places[0], slope)


def jumps(r: Random, size: int) -> Problem:
    """Total variation, which fuses neighbours."""
    bottom = np.cumsum(r.normal(size=size) * (r.random(size) < 0.4))
    y, steps = bottom + r.normal(size=size), np.diff(bottom)
    signs = np.where(steps, np.sign(steps), r.uniform(-0.9, 0.9, size - 1))
    slope = 2 * (bottom - y) - np.diff(signs, prepend=0, append=0)
    return _tilted(r, lambda p: np.sum((p - y) ** 2) + np.sum(np.abs(p[1:] - p[:-1])), bottom, slope)


FAMILIES: dict[str, Callable[[Random, int], Problem]] = {
    each.__name__: each
    for each in (
        growth,
        power_law,
        least_squares,
        valley,
        logistic,
        counts,
        deviations,
        lasso,
        planes,
        worst_case,
        arrhenius,
        hinges,
        distances,
        jumps,
    )
}
