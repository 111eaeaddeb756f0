"""The rows through which the lesson fits a line, and round numbers that suit them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from downslope.descent.run import Run
from downslope.errors import InputError
from downslope.functions.minimize import minimize
from downslope.report.charts.marks import BLUE, Span, Style
from downslope.report.charts.predictions import curve_panel
from downslope.report.charts.scene import Panel
from downslope.report.landscape.probe import LossProbe
from downslope.tables.targets import read_numbers
from downslope.words import number

MOST_ROWS = 400
USUAL_SIZE = 1.8  # The size to which x is brought, so that its weight and the intercept learn at one rate.
CREEP = 2e-5  # In clumsy units, the bowl's floor curves less than this share of its walls.
NEAR = 0.01  # A line that is off by under this share of the spread of y looks like the best one.
ROUND_EPOCHS = (40, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000)
SIZES = 1e-100, 1e100  # Past these, squared errors leave the range of a float.


@dataclass(frozen=True, eq=False)
class Line:
    """`y = w * x + b` under the mean squared error.

    `x` is in handy units, and `raw` is the same column in clumsy ones. `rows` is how many were given.
    """

    x: np.ndarray
    y: np.ndarray
    feature: str
    target: str
    raw: np.ndarray
    raw_feature: str
    rows: int
    nudge: float | None = None

    def loss(self, w: float, b: float) -> float:
        errors = w * self.x + b - self.y
        return float(errors @ errors) / len(errors)

    def descend(self, w: float = 0.0, b: float = 0.0, **options: Any) -> Run:
        """With a `nudge` and any options, slopes are finite differences. Otherwise they are exact."""

        def slopes(params: dict[str, float]) -> dict[str, float]:
            errors = params["w"] * self.x + params["b"] - self.y
            return {"w": 2 * np.mean(errors * self.x), "b": 2 * np.mean(errors)}

        way: dict[str, Any] = {"nudge": self.nudge} if self.nudge and options else {"gradient": slopes}
        return minimize(
            lambda params: self.loss(**params), {"w": w, "b": b}, progress=False, **way, **options
        )

    def probe(self) -> LossProbe:
        return LossProbe(lambda params: self.loss(*params))

    def panel(self, params: np.ndarray, style: Style = BLUE) -> Panel:
        """The rows, and the line of each frame's (w, b)."""
        ends = Span.around(self.x).grid(2)
        lines = params[:, :1] * ends + params[:, 1:]
        return curve_panel(self.x, self.y, ends, lines, [self.feature, self.target], style)

    @cached_property
    def best(self) -> tuple[float, float]:
        """The w and b of least squares."""
        w = float(np.mean((self.x - self.x.mean()) * (self.y - self.y.mean())) / self.x.var())
        return w, float(self.y.mean() - w * self.x.mean())

    @cached_property
    def held(self) -> float:
        """A round number near the best b."""
        return round(self.best[1], 1 - magnitude(self.y.std())) + 0.0

    @cached_property
    def bottom(self) -> float:
        """The best w while b is `held`."""
        return float(self.x @ (self.y - self.held) / (self.x @ self.x))

    @cached_property
    def start(self) -> float:
        """Zero, unless that is so near the bottom that there would be no descent to watch."""
        far = float(self.y.std() / math.sqrt(np.mean(self.x**2)))
        return 0.0 if abs(self.bottom) > far / 2 else rounded(self.bottom - far)

    @cached_property
    def limit(self) -> float:
        """The largest rate at which w alone settles."""
        return float(1 / np.mean(self.x**2))

    @cached_property
    def joint_limit(self) -> float:
        """The largest rate at which w and b settle together."""
        return 2 / curvatures(self.x)[1]

    def epochs_needed(self, rate: float, least: int) -> int:
        """A round number of epochs that brings w and b from zeros to the best line, as far as an eye sees."""
        columns = np.array([self.x, np.ones(len(self.x))])
        shrink = np.eye(2) - rate * 2 * columns @ columns.T / len(
            self.x
        )  # What an epoch does to the way left.
        for epochs in (each for each in ROUND_EPOCHS if each >= least):
            misses = np.linalg.matrix_power(shrink, epochs) @ self.best @ columns
            if math.sqrt(np.mean(misses**2)) < NEAR * self.y.std():
                break
        return epochs


def curvatures(x: np.ndarray) -> tuple[float, float]:
    """Of the bowl over w and b: along its floor, and across it."""
    half = (float(np.mean(x**2)) + 1) / 2
    across = half * (1 + math.sqrt(max(0.0, 1 - x.var() / half / half)))
    return 2 * float(x.var()) / across, 2 * across


def magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def rounded(value: float, digits: int = 1) -> float:
    return float(f"{value:.{digits}g}")


def deliveries() -> Line:
    """From Ivo Gergov's lesson, as are the nudge and the courier."""
    km = np.array([30.0, 50, 80, 100, 130, 160, 200, 240, 270, 300])
    hours = np.array([10.0, 11, 17, 17, 23, 24, 31, 33, 40, 44])
    return Line(km / 100, hours, "distance (100 km)", "hours", km, "km", len(km), 0.0001)


def courier() -> Line:
    kg = np.array([0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 6.0])
    euros = np.array([4.10, 4.60, 5.00, 5.60, 6.40, 7.50, 8.30, 9.40])
    return Line(kg, euros, "kg", "euros", 1000 * kg, "grams", len(kg), 0.0001)


def own_line(x: Any, y: Any, feature: str, target: str) -> Line:
    if x is None or y is None:
        raise InputError("The lesson needs both x and y, or neither.")
    rows = np.size(x)
    x, y = read_numbers(f"Column {feature!r}", x, rows), read_numbers(f"Column {target!r}", y, rows)
    for name, values in ((feature, x), (target, y)):
        if rows < 2 or values.min() == values.max():
            raise InputError(f"A line needs at least two different values of {name!r}.")
        if np.abs(values).max() > SIZES[1] or np.ptp(values) < SIZES[0]:
            raise InputError(
                f"The values of {name!r} are too large or too close together. Change their units."
            )
    if rows > MOST_ROWS:
        picks = np.random.default_rng(0).choice(rows, MOST_ROWS, replace=False)
        for slot, values in enumerate((x, y)):  # A column that seldom varies must still vary in the sample.
            if np.ptp(values[picks[2:]]) == 0:
                picks[slot] = np.argmax(values != values[picks[-1]])
        x, y = x[np.sort(picks)], y[np.sort(picks)]
    rescaled, name = _rescaled(x, feature)
    raw, raw_name = _clumsy(x, feature)
    return Line(rescaled, y, name, target, raw, raw_name, rows)


def _clumsy(x: np.ndarray, name: str) -> tuple[np.ndarray, str]:
    """The column as it was given, or times the power of ten that makes one rate useless for w and b."""
    power = max(0, 2 - magnitude(3 * math.sqrt(np.mean(x**2))))
    while (each := curvatures(x * 10.0**power))[0] > CREEP * each[1]:
        power += 1
    return x * 10.0**power, f"{name} × {number(10.0**power)}" if power else name


def _rescaled(x: np.ndarray, name: str) -> tuple[np.ndarray, str]:
    """The column, less a round number if it lies far from zero, and in a unit that is a power of ten."""
    if abs(x.mean()) > 3 * x.std():
        shift = round(float(x.mean()), -magnitude(x.std()))
        x, name = x - shift, f"{name} {'−' if shift > 0 else '+'} {abs(shift):.15g}"
    power = round(math.log10(math.sqrt(np.mean(x**2)) / USUAL_SIZE))
    name = f"({name})" if power and (" − " in name or " + " in name) else name
    name += f" {'÷' if power > 0 else '×'} {number(10.0 ** abs(power))}" if power else ""
    return x / 10.0**power, name
