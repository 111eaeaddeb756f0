"""Convex problems under constraints, built around a bottom that is chosen first, so that it is known."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

KINDS = ("bowl", "linear", "exponential", "cornered")


@dataclass(frozen=True)
class Planted:
    """`options` go to `minimize`. `gap` is the worse of a place's excess loss and its breach."""

    loss: Callable[[np.ndarray], float]
    start: np.ndarray
    options: dict[str, Any]
    gap: Callable[[np.ndarray], float]


def planted(seed: int, size: int, kind: str, is_feasible: bool = True) -> Planted:
    """The multipliers are drawn, and the loss is tilted to balance them. Units and start are wild."""
    r = np.random.default_rng(seed)
    best = r.normal(size=size) * (r.random(size) < 0.8)
    units, unit = 10 ** r.uniform(-4, 4, size), 10 ** r.uniform(-8, 8)
    equal, unequal = r.integers(0, min(size, 4)), r.integers(1, 5)
    normals, bends = (
        r.normal(size=(equal + unequal, size)),
        r.uniform(0.1, 1, unequal) * (r.random(unequal) < 0.6),
    )
    binds = r.random(unequal) < 0.6
    binds[0], bends[0] = True, 0.5 if kind == "linear" else bends[0]
    inward = np.linalg.svd(normals[:equal])[2][-1]  # A way into all the inequalities, along the equalities.
    normals[equal:] *= np.sign(normals[equal:] @ inward)[:, None]
    spare, factors = np.where(binds, 0, r.uniform(0.1, 2, unequal)), 10 ** r.uniform(-6, 6, equal + unequal)
    tilt = np.append(r.normal(size=equal), binds * r.uniform(0.1, 2, unequal)) @ normals
    mix = r.normal(size=(size + 2, size)) / np.sqrt(size)
    shape = {
        "bowl": lambda move: np.sum((mix @ move) ** 2),
        "linear": lambda move: 0.0,
        "exponential": lambda move: np.sum(np.exp(0.1 * mix @ move) - 0.1 * mix @ move - 1) * 100,
        "cornered": lambda move: np.sum(move**2) + np.abs(move[0]),
    }[kind]

    def rows(x: np.ndarray) -> np.ndarray:
        move = x / units - best
        return normals @ move + np.concatenate([np.zeros(equal), spare - bends * np.sum(move**2)])

    def plain(x: np.ndarray) -> float:
        return shape(x / units - best) + tilt @ (x / units - best)

    def gap(x: np.ndarray) -> float:
        return max(abs(plain(x)), *np.abs(rows(x)[:equal]), *-rows(x)[equal:])

    constraints = [{"type": "ineq", "fun": lambda x: (factors * rows(x))[equal:], "name": "room"}]
    constraints += [{"type": "eq", "fun": lambda x: (factors * rows(x))[:equal]}] * bool(equal)
    if not is_feasible:
        depth = 10 ** r.uniform(-3, 1)
        clash = {
            "type": "ineq",
            "fun": lambda x: -normals[equal] @ (x / units - best) - depth,
            "name": "clash",
        }
        constraints.append(clash)
    offset = r.choice([0, 1, -100])
    start = units * r.normal(size=size) * r.choice([0, 1e-6, 1, 1, 10, 100])
    bounds = list(zip(units * (best - r.choice([0, 1, np.inf, np.inf], size)), units * np.inf, strict=True))
    options = {"constraints": constraints, "bounds": bounds if seed % 2 else None}
    return Planted(lambda x: unit * (plain(x) + offset), start, options, gap)


def portfolio(size: int, seed: int = 0) -> tuple[Callable[..., float], Callable[..., np.ndarray], np.ndarray]:
    """Markowitz's risk less gain, for assets that share five factors; its slope; and equal weights."""
    r = np.random.default_rng(seed)
    factors = r.normal(0, 0.1, (size, 5))
    covariance, gains = (
        factors @ factors.T + np.diag(r.uniform(0.01, 0.06, size)),
        r.uniform(0.02, 0.12, size),
    )
    return (
        lambda w: 3 * w @ covariance @ w - gains @ w,
        lambda w: 6 * covariance @ w - gains,
        np.ones(size) / size,
    )
