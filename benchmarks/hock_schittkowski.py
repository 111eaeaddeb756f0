"""Test problems from W. Hock and K. Schittkowski, Test Examples for Nonlinear Programming Codes (1981).

Each has its number, start and lowest loss. They were not proofread against the book, so the tests confirm
every such loss with SciPy. A function takes the parameters one by one; `eq` gives the values that must be
zero, and `ineq` those that must not be negative.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import cos, exp, log, pi, sin, sqrt

INF = np.inf


@dataclass(frozen=True)
class Problem:
    number: int
    loss: Callable[..., Any]
    start: list[float]
    lowest: float
    eq: Callable[..., Any] | None = None
    ineq: Callable[..., Any] | None = None
    low: Any = -INF
    high: Any = INF

    def posed(self, random: np.random.Generator | None = None, parameters: bool = False) -> "Posed":
        """In the book's units or, with `random`, in others that lie up to a million times apart from them."""

        def draw(size: int, wanted: bool = True) -> np.ndarray:
            return 10 ** random.uniform(-6, 6, size) if random and wanted else np.ones(size)

        units, unit = draw(len(self.start), parameters), draw(1)[0]

        def in_units(kind: str, rows: Callable[..., Any]) -> dict[str, Any]:
            factors = draw(len(rows(*self.start)))
            return {"type": kind, "fun": lambda x: factors * np.array(rows(*x / units))}

        return Posed(
            self,
            lambda x: unit * self.loss(*x / units),
            units * self.start,
            list(zip(units * self.low, units * self.high, strict=True)),
            [in_units(kind, rows) for kind, rows in (("eq", self.eq), ("ineq", self.ineq)) if rows],
            units,
        )

    def breach(self, x: np.ndarray) -> float:
        parts = [np.abs(self.eq(*x)) if self.eq else 0, np.negative(self.ineq(*x)) if self.ineq else 0]
        return max(float(np.max(part)) for part in (*parts, self.low - x, x - self.high))


@dataclass(frozen=True)
class Posed:
    problem: Problem
    loss: Callable[[np.ndarray], float]
    start: np.ndarray
    bounds: list[tuple[float, float]]
    constraints: list[dict[str, Any]]
    units: np.ndarray

    def is_solved_by(self, params: np.ndarray) -> bool:
        """In the book's units: no breach over 1e-6, and the loss within 1e-6 (relatively, if over 1)."""
        problem, x = self.problem, params / self.units
        near = abs(problem.loss(*x) - problem.lowest) <= 1e-6 * max(1, abs(problem.lowest))
        return bool(near and problem.breach(x) <= 1e-6)


def _rosenbrock(a, b):
    return 100 * (b - a**2) ** 2 + (1 - a) ** 2


def _chain(a, b, c, d, e):
    return (a - b) ** 2 + (c - 1) ** 2 + (d - 1) ** 4 + (e - 1) ** 6


def _sums(a, b, c, d, e):
    return (b + c - 2) ** 2 + (d - 1) ** 2 + (e - 1) ** 2


def _sphere(a, b, c, d, e):
    return [a**2 + b**2 + c**2 + d**2 + e**2 - 10, b * c - 5 * d * e, a**3 + b**3 + 1]


def _power_cost(a, b, c, d):
    return 3 * a + 1e-6 * a**3 + 2 * b + 2e-6 / 3 * b**3


def _power_flow(a, b, c, d):
    return [
        1000 * sin(-c - 0.25) + 1000 * sin(-d - 0.25) + 894.8 - a,
        1000 * sin(c - 0.25) + 1000 * sin(c - d - 0.25) + 894.8 - b,
        1000 * sin(d - 0.25) + 1000 * sin(d - c - 0.25) + 1294.8,
    ]


def _colville(a, b, c, d, e):
    one = 85.334407 + 0.0056858 * b * e + 0.0006262 * a * d - 0.0022053 * c * e
    two = 80.51249 + 0.0071317 * b * e + 0.0029955 * a * b + 0.0021813 * c**2 - 90
    three = 9.300961 + 0.0047026 * c * e + 0.0012547 * a * c + 0.0019085 * c * d - 20
    return [one, 92 - one, two, 20 - two, three, 5 - three]


def _transformer(a, b, c, d, e, f, weights):
    core, coil = a * d * (a + b + c), b * c * (a + 1.57 * b + d)
    return np.dot(weights, [core, coil, core * e**2, coil * f**2])


def _reactor(a, b, c, d, e, f, g, h):
    return 0.4 * (a / g) ** 0.67 + 0.4 * (b / h) ** 0.67 + 10 - a - b


def _free_energy(*x):
    energies = [-6.089, -17.164, -34.054, -5.914, -24.721, -14.986, -24.1, -10.708, -26.662, -22.179]
    return sum(each * (energy + log(each / sum(x))) for each, energy in zip(x, energies, strict=True))


def _elements(a, b, c, d, e, f, g, h, i, j):
    return [a + 2 * b + 2 * c + f + j - 2, d + 2 * e + f + g - 1, c + g + h + 2 * i + j - 1]


R2, R3 = sqrt(2), sqrt(3)
# fmt: off
PROBLEMS = [
    Problem(6, lambda a, b: (1 - a)**2, [-1.2, 1], 0, eq=lambda a, b: [10 * (b - a**2)]),
    Problem(7, lambda a, b: log(1 + a**2) - b, [2, 2], -R3, eq=lambda a, b: [(1 + a**2)**2 + b**2 - 4]),
    Problem(8, lambda a, b: -1.0, [2, 1], -1, eq=lambda a, b: [a**2 + b**2 - 25, a * b - 9]),
    Problem(9, lambda a, b: sin(pi * a / 12) * cos(pi * b / 16), [0, 0], -0.5,
            eq=lambda a, b: [4 * a - 3 * b]),
    Problem(10, lambda a, b: a - b, [-10, 10], -1, ineq=lambda a, b: [-3 * a**2 + 2 * a * b - b**2 + 1]),
    Problem(11, lambda a, b: (a - 5)**2 + b**2 - 25, [4.9, 0.1], -8.498464223, ineq=lambda a, b: [b - a**2]),
    Problem(12, lambda a, b: a**2 / 2 + b**2 - a * b - 7 * a - 7 * b, [0, 0], -30,
            ineq=lambda a, b: [25 - 4 * a**2 - b**2]),
    Problem(13, lambda a, b: (a - 2)**2 + b**2, [-2, -2], 1, ineq=lambda a, b: [(1 - a)**3 - b], low=0),
    Problem(14, lambda a, b: (a - 2)**2 + (b - 1)**2, [2, 2], 9 - 2.875 * sqrt(7),
            eq=lambda a, b: [a - 2 * b + 1], ineq=lambda a, b: [1 - a**2 / 4 - b**2]),
    Problem(15, _rosenbrock, [-2, 1], 306.5, ineq=lambda a, b: [a * b - 1, a + b**2], high=[0.5, INF]),
    Problem(16, _rosenbrock, [-2, 1], 0.25, ineq=lambda a, b: [a + b**2, a**2 + b],
            low=[-0.5, -INF], high=[0.5, 1]),
    Problem(18, lambda a, b: 0.01 * a**2 + b**2, [2, 2], 5, ineq=lambda a, b: [a * b - 25, a**2 + b**2 - 25],
            low=[2, 0], high=50),
    Problem(19, lambda a, b: (a - 10)**3 + (b - 20)**3, [20.1, 5.84], -6961.81381,
            ineq=lambda a, b: [(a - 5)**2 + (b - 5)**2 - 100, 82.81 - (b - 5)**2 - (a - 6)**2],
            low=[13, 0], high=100),
    Problem(21, lambda a, b: 0.01 * a**2 + b**2 - 100, [-1, -1], -99.96, ineq=lambda a, b: [10 * a - b - 10],
            low=[2, -50], high=50),
    Problem(22, lambda a, b: (a - 2)**2 + (b - 1)**2, [2, 2], 1, ineq=lambda a, b: [2 - a - b, b - a**2]),
    Problem(23, lambda a, b: a**2 + b**2, [3, 1], 2, low=-50, high=50,
            ineq=lambda a, b: [a + b - 1, a**2 + b**2 - 1, 9 * a**2 + b**2 - 9, a**2 - b, b**2 - a]),
    Problem(24, lambda a, b: ((a - 3)**2 - 9) * b**3 / (27 * R3), [1, 0.5], -1,
            ineq=lambda a, b: [a / R3 - b, a + R3 * b, 6 - a - R3 * b], low=0),
    Problem(26, lambda a, b, c: (a - b)**2 + (b - c)**4, [-2.6, 2, 2], 0,
            eq=lambda a, b, c: [(1 + b**2) * a + c**4 - 3]),
    Problem(27, lambda a, b, c: 0.01 * (a - 1)**2 + (b - a**2)**2, [2, 2, 2], 0.04,
            eq=lambda a, b, c: [a + c**2 + 1]),
    Problem(28, lambda a, b, c: (a + b)**2 + (b + c)**2, [-4, 1, 1], 0,
            eq=lambda a, b, c: [a + 2 * b + 3 * c - 1]),
    Problem(29, lambda a, b, c: -a * b * c, [1, 1, 1], -16 * R2,
            ineq=lambda a, b, c: [48 - a**2 - 2 * b**2 - 4 * c**2]),
    Problem(30, lambda a, b, c: a**2 + b**2 + c**2, [1, 1, 1], 1, ineq=lambda a, b, c: [a**2 + b**2 - 1],
            low=[1, -10, -10], high=10),
    Problem(32, lambda a, b, c: (a + 3 * b + c)**2 + 4 * (a - b)**2, [0.1, 0.7, 0.2], 1,
            eq=lambda a, b, c: [1 - a - b - c], ineq=lambda a, b, c: [6 * b + 4 * c - a**3 - 3], low=0),
    Problem(33, lambda a, b, c: (a - 1) * (a - 2) * (a - 3) + c, [0, 0, 3], R2 - 6,
            ineq=lambda a, b, c: [c**2 - a**2 - b**2, a**2 + b**2 + c**2 - 4], low=0, high=[INF, INF, 5]),
    Problem(34, lambda a, b, c: -a, [0, 1.05, 2.9], -log(log(10)),
            ineq=lambda a, b, c: [b - exp(a), c - exp(b)], low=0, high=[100, 100, 10]),
    Problem(35, lambda a, b, c: 9 - 8 * a - 6 * b - 4 * c + 2 * a**2 + 2 * b**2 + c**2 + 2 * a * (b + c),
            [0.5] * 3, 1 / 9, ineq=lambda a, b, c: [3 - a - b - 2 * c], low=0),
    Problem(37, lambda a, b, c: -a * b * c, [10] * 3, -3456,
            ineq=lambda a, b, c: [72 - a - 2 * b - 2 * c, a + 2 * b + 2 * c], low=0, high=42),
    Problem(39, lambda a, b, c, d: -a, [2] * 4, -1, eq=lambda a, b, c, d: [b - a**3 - c**2, a**2 - b - d**2]),
    Problem(40, lambda a, b, c, d: -a * b * c * d, [0.8] * 4, -0.25,
            eq=lambda a, b, c, d: [a**3 + b**2 - 1, a**2 * d - c, d**2 - b]),
    Problem(41, lambda a, b, c, d: 2 - a * b * c, [2] * 4, 52 / 27,
            eq=lambda a, b, c, d: [a + 2 * b + 2 * c - d], low=0, high=[1, 1, 1, 2]),
    Problem(43, lambda a, b, c, d: a**2 + b**2 + 2 * c**2 + d**2 - 5 * a - 5 * b - 21 * c + 7 * d,
            [0] * 4, -44,
            ineq=lambda a, b, c, d: [8 - a**2 - b**2 - c**2 - d**2 - a + b - c + d,
                                     10 - a**2 - 2 * b**2 - c**2 - 2 * d**2 + a + d,
                                     5 - 2 * a**2 - b**2 - c**2 - 2 * a + b + d]),
    Problem(44, lambda a, b, c, d: a - b - c - a * c + a * d + b * c - b * d, [0] * 4, -15, low=0,
            ineq=lambda a, b, c, d: [8 - a - 2 * b, 12 - 4 * a - b, 12 - 3 * a - 4 * b,
                                     8 - 2 * c - d, 8 - c - 2 * d, 5 - c - d]),
    Problem(46, _chain, [R2 / 2, 1.75, 0.5, 2, 2], 0,
            eq=lambda a, b, c, d, e: [a**2 * d + sin(d - e) - 1, b + c**4 * d**2 - 2]),
    Problem(48, lambda a, b, c, d, e: (a - 1)**2 + (b - c)**2 + (d - e)**2, [3, 5, -3, 2, -2], 0,
            eq=lambda a, b, c, d, e: [a + b + c + d + e - 5, c - 2 * (d + e) + 3]),
    Problem(49, _chain, [10, 7, 2, -3, 0.8], 0,
            eq=lambda a, b, c, d, e: [a + b + c + 4 * d - 7, c + 5 * e - 6]),
    Problem(52, lambda a, b, c, d, e: (4 * a - b)**2 + _sums(a, b, c, d, e), [2] * 5, 1859 / 349,
            eq=lambda a, b, c, d, e: [a + 3 * b, c + d - 2 * e, b - e]),
    Problem(56, lambda a, b, c, *_: -a * b * c,
            [1, 1, 1, *[np.arcsin(sqrt(1 / 4.2))] * 3, np.arcsin(sqrt(5 / 7.2))], -3.456,
            eq=lambda a, b, c, d, e, f, g: [a - 4.2 * sin(d)**2, b - 4.2 * sin(e)**2, c - 4.2 * sin(f)**2,
                                            a + 2 * b + 2 * c - 7.2 * sin(g)**2]),
    Problem(61, lambda a, b, c: 4 * a**2 + 2 * b**2 + 2 * c**2 - 33 * a + 16 * b - 24 * c, [0] * 3,
            -143.6461422, eq=lambda a, b, c: [3 * a - 2 * b**2 - 7, 4 * a - c**2 - 11]),
    Problem(62, lambda a, b, c: -32.174 * (255 * log((a + b + c + 0.03) / (0.09 * a + b + c + 0.03))
                                           + 280 * log((b + c + 0.03) / (0.07 * b + c + 0.03))
                                           + 290 * log((c + 0.03) / (0.13 * c + 0.03))),
            [0.7, 0.2, 0.1], -26272.51448, eq=lambda a, b, c: [a + b + c - 1], low=0, high=1),
    Problem(64, lambda a, b, c: 5 * a + 50000 / a + 20 * b + 72000 / b + 10 * c + 144000 / c, [1] * 3,
            6299.842428, ineq=lambda a, b, c: [1 - 4 / a - 32 / b - 120 / c], low=1e-5),
    Problem(65, lambda a, b, c: (a - b)**2 + (a + b - 10)**2 / 9 + (c - 5)**2, [-5, 5, 0], 0.9535288567,
            ineq=lambda a, b, c: [48 - a**2 - b**2 - c**2], low=[-4.5, -4.5, -5], high=[4.5, 4.5, 5]),
    Problem(71, lambda a, b, c, d: a * d * (a + b + c) + c, [1, 5, 5, 1], 17.0140173, low=1, high=5,
            eq=lambda a, b, c, d: [a**2 + b**2 + c**2 + d**2 - 40],
            ineq=lambda a, b, c, d: [a * b * c * d - 25]),
    Problem(73, lambda a, b, c, d: 24.55 * a + 26.75 * b + 39 * c + 40.5 * d, [1] * 4, 29.894378, low=0,
            eq=lambda a, b, c, d: [a + b + c + d - 1],
            ineq=lambda a, b, c, d: [2.3 * a + 5.6 * b + 11.1 * c + 1.3 * d - 5,
                                     12 * a + 11.9 * b + 41.8 * c + 52.1 * d - 21
                                     - 1.645 * sqrt(0.28 * a**2 + 0.19 * b**2 + 20.5 * c**2 + 0.62 * d**2)]),
    Problem(74, _power_cost, [0] * 4, 5126.4981, eq=_power_flow,
            ineq=lambda a, b, c, d: [d - c + 0.55, c - d + 0.55],
            low=[0, 0, -0.55, -0.55], high=[1200, 1200, 0.55, 0.55]),
    Problem(77, lambda a, *others: (a - 1)**2 + _chain(a, *others), [2] * 5, 0.24150513,
            eq=lambda a, b, c, d, e: [a**2 * d + sin(d - e) - 2 * R2, b + c**4 * d**2 - 8 - R2]),
    Problem(78, lambda a, b, c, d, e: a * b * c * d * e, [-2, 1.5, 2, -1, -1], -2.91970041, eq=_sphere),
    Problem(80, lambda a, b, c, d, e: exp(a * b * c * d * e), [-2, 2, 2, -1, -1], 0.0539498478, eq=_sphere,
            low=[-2.3, -2.3, -3.2, -3.2, -3.2], high=[2.3, 2.3, 3.2, 3.2, 3.2]),
    Problem(93, lambda *x: _transformer(*x, [0.0204, 0.0187, 0.0607, 0.0437]),
            [5.54, 4.4, 12.02, 11.82, 0.702, 0.852], 135.075961, low=0,
            ineq=lambda *x: [0.001 * np.prod(x) - 2.07, 1 - _transformer(*x, [0, 0, 0.00062, 0.00058])]),
    Problem(100, lambda a, b, c, d, e, f, g: (a - 10)**2 + 5 * (b - 12)**2 + c**4 + 3 * (d - 11)**2
            + 10 * e**6 + 7 * f**2 + g**4 - 4 * f * g - 10 * f - 8 * g, [1, 2, 0, 4, 0, 1, 1], 680.6300573,
            ineq=lambda a, b, c, d, e, f, g: [127 - 2 * a**2 - 3 * b**4 - c - 4 * d**2 - 5 * e,
                                              282 - 7 * a - 3 * b - 10 * c**2 - d + e,
                                              196 - 23 * a - b**2 - 6 * f**2 + 8 * g,
                                              -4 * a**2 - b**2 + 3 * a * b - 2 * c**2 - 5 * f + 11 * g]),
    # The book gives 7049.330923, from a descent that stopped short.
    Problem(106, lambda a, b, c, *_: a + b + c, [5000, 5000, 5000, 200, 350, 150, 225, 425], 7049.248021,
            ineq=lambda a, b, c, d, e, f, g, h: [1 - 0.0025 * (d + f), 1 - 0.0025 * (e + g - d),
                                                 1 - 0.01 * (h - e),
                                                 a * f - 833.33252 * d - 100 * a + 83333.333,
                                                 b * g - 1250 * e - b * d + 1250 * d,
                                                 c * h - 1250000 - c * e + 2500 * e],
            low=[100, 1000, 1000, *[10] * 5], high=[*[10000] * 3, *[1000] * 5]),
    Problem(111, lambda *x: _free_energy(*map(exp, x)), [-2.3] * 10, -47.76109026,
            eq=lambda *x: _elements(*map(exp, x)), low=-100, high=100),
]

# These took no part in the making of the method, and were first run when it was finished.
HELD_BACK = [
    Problem(17, _rosenbrock, [-2, 1], 1, ineq=lambda a, b: [b**2 - a, a**2 - b],
            low=[-0.5, -INF], high=[0.5, 1]),
    Problem(31, lambda a, b, c: 9 * a**2 + b**2 + 9 * c**2, [1, 1, 1], 6, ineq=lambda a, b, c: [a * b - 1],
            low=[-10, 1, -10], high=[10, 10, 1]),
    Problem(36, lambda a, b, c: -a * b * c, [10] * 3, -3300, ineq=lambda a, b, c: [72 - a - 2 * b - 2 * c],
            low=0, high=[20, 11, 42]),
    Problem(50, lambda a, b, c, d, e: (a - b)**2 + (b - c)**2 + (c - d)**4 + (d - e)**2,
            [35, -31, 11, 5, -5], 0,
            eq=lambda a, b, c, d, e: [a + 2 * b + 3 * c - 6, b + 2 * c + 3 * d - 6, c + 2 * d + 3 * e - 6]),
    Problem(60, lambda a, b, c: (a - 1)**2 + (a - b)**2 + (b - c)**4, [2] * 3, 0.03256820025,
            eq=lambda a, b, c: [a * (1 + b**2) + c**4 - 4 - 3 * R2], low=-10, high=10),
    Problem(63, lambda a, b, c: 1000 - a**2 - 2 * b**2 - c**2 - a * b - a * c, [2] * 3, 961.7151721,
            eq=lambda a, b, c: [8 * a + 14 * b + 7 * c - 56, a**2 + b**2 + c**2 - 25], low=0),
    Problem(66, lambda a, b, c: 0.2 * c - 0.8 * a, [0, 1.05, 2.9], 0.5181632741,
            ineq=lambda a, b, c: [b - exp(a), c - exp(b)], low=0, high=[100, 100, 10]),
    Problem(75, _power_cost, [0] * 4, 5174.4129, eq=_power_flow,
            ineq=lambda a, b, c, d: [d - c + 0.48, c - d + 0.48],
            low=[0, 0, -0.48, -0.48], high=[1200, 1200, 0.48, 0.48]),
    Problem(79, lambda a, b, c, d, e: (a - 1)**2 + (a - b)**2 + (b - c)**2 + (c - d)**4 + (d - e)**4,
            [2] * 5, 0.0787768209,
            eq=lambda a, b, c, d, e: [a + b**2 + c**3 - 2 - 3 * R2, b - c**2 + d + 2 - 2 * R2, a * e - 2]),
    Problem(83, lambda a, b, c, d, e: 5.3578547 * c**2 + 0.8356891 * a * e + 37.293239 * a - 40792.141,
            [78, 33, 27, 27, 27], -30665.53867, ineq=_colville,
            low=[78, 33, 27, 27, 27], high=[102, 45, 45, 45, 45]),
    Problem(104, _reactor, [6, 3, 0.4, 0.2, 6, 6, 1, 0.5], 3.9511634396, low=0.1, high=10,
            ineq=lambda a, b, c, d, e, f, g, h: [
                1 - 0.0588 * e * g - 0.1 * a, 1 - 0.0588 * f * h - 0.1 * a - 0.1 * b,
                1 - 4 * c / e - 2 / (c**0.71 * e) - 0.0588 * g / c**1.3,
                1 - 4 * d / f - 2 / (d**0.71 * f) - 0.0588 * h / d**1.3,
                _reactor(a, b, c, d, e, f, g, h) - 1, 4.2 - _reactor(a, b, c, d, e, f, g, h)]),
    Problem(113, lambda a, b, c, d, e, f, g, h, i, j: a**2 + b**2 + a * b - 14 * a - 16 * b + (c - 10)**2
            + 4 * (d - 5)**2 + (e - 3)**2 + 2 * (f - 1)**2 + 5 * g**2 + 7 * (h - 11)**2 + 2 * (i - 10)**2
            + (j - 7)**2 + 45, [2, 3, 5, 5, 1, 2, 7, 3, 6, 10], 24.3062091,
            ineq=lambda a, b, c, d, e, f, g, h, i, j: [
                105 - 4 * a - 5 * b + 3 * g - 9 * h, -10 * a + 8 * b + 17 * g - 2 * h,
                8 * a - 2 * b - 5 * i + 2 * j + 12, 120 - 3 * (a - 2)**2 - 4 * (b - 3)**2 - 2 * c**2 + 7 * d,
                40 - 5 * a**2 - 8 * b - (c - 6)**2 + 2 * d,
                30 - (a - 8)**2 / 2 - 2 * (b - 4)**2 - 3 * e**2 + f,
                -a**2 - 2 * (b - 2)**2 + 2 * a * b - 14 * e + 6 * f,
                3 * a - 6 * b - 12 * (i - 8)**2 + 7 * j]),
]
# fmt: on
