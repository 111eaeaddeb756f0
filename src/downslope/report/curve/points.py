"""What there is to draw of a fit: some of its readings, and its curve at and between them."""

import inspect
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from downslope.curves.readings import Inputs
from downslope.curves.result import CurveFit

# Past `MOST_DRAWN` readings, most are drawn at random. So that no narrow peak or outlier is lost, some are
# taken where the curve moves fast, and one from each stretch of x whose largest residual stands out.
MOST_DRAWN, STRETCHES, STANDS_OUT = 2000, 150, 1.3
_LOOKED_AT = 5000


@dataclass(frozen=True, eq=False)
class Points:
    """`columns` are those of x that vary, by their position in x. `main` is the one with the most values."""

    fit: CurveFit
    inputs: Inputs
    columns: dict[int, np.ndarray]
    names: list[str]
    y_name: str
    main: int

    @classmethod
    def of(cls, fit: CurveFit, y_name: str) -> Self:
        is_by_row = isinstance(fit.x, np.ndarray) and len(fit.x) == len(fit.y)
        inputs = fit.problem.places if fit.problem else Inputs(fit.x, int(not is_by_row))
        columns, names = dict(enumerate(inputs.columns)), _names(fit, len(inputs.columns))
        for at, column in columns.items():
            if np.iscomplexobj(column):
                is_real = np.ptp(column.real) > np.ptp(column.imag)
                columns[at] = column.real if is_real else column.imag
                names[at] += ", real part" if is_real else ", imaginary part"
        columns = {at: column for at, column in columns.items() if np.ptp(column)} or {0: columns[0]}
        some = np.random.default_rng(0).permutation(len(fit.y))[:_LOOKED_AT]
        main = max(columns, key=lambda at: len(np.unique(columns[at][some])))
        return cls(fit, inputs, columns, names, y_name, main)

    @cached_property
    def order(self) -> np.ndarray:
        return np.argsort(self.columns[self.main])

    @cached_property
    def drawn(self) -> np.ndarray:
        """The positions of the readings that are drawn, in the order of the main column."""
        fit = self.fit
        if len(fit.y) <= MOST_DRAWN:
            return self.order
        is_drawn = np.zeros(len(fit.y), bool)  # In the order of the main column.
        is_drawn[np.random.default_rng(0).choice(len(fit.y), MOST_DRAWN - 3 * STRETCHES, replace=False)] = (
            True
        )
        travel = np.cumsum(np.abs(np.diff(self.fitted[self.order])))
        is_drawn[np.searchsorted(travel, np.linspace(0, travel[-1], 2 * STRETCHES - 1))] = is_drawn[-1] = True
        sizes = np.abs(self.misses[self.order])
        worst = np.array([at[sizes[at].argmax()] for at in np.array_split(np.arange(len(sizes)), STRETCHES)])
        is_drawn[worst[sizes[worst] > STANDS_OUT * np.median(sizes[worst])]] = True
        return self.order[is_drawn]

    @cached_property
    def fitted(self) -> np.ndarray:
        return self.fit.y - self.fit.residuals

    @cached_property
    def misses(self) -> np.ndarray:
        """The residuals, on a scale on which all should be alike."""
        residuals, sigma, weights = self.fit.residuals, self.fit.sigma, self.fit.weights
        if sigma is not None and np.iscomplexobj(sigma):
            return residuals.real / sigma.real + 1j * residuals.imag / sigma.imag
        if sigma is not None:
            return residuals / sigma
        return residuals if weights is None else residuals * np.sqrt(weights / weights.mean())

    @cached_property
    def is_pointwise(self) -> bool:
        """Whether the curve can be asked at other places, as a convolution or a pickled fit cannot."""
        rows = self.drawn[::-2]
        values = self.curve(self.inputs.take(rows))
        is_near = np.abs(values - self.fitted[rows]) <= 1e-4 * np.abs(self.fitted - self.fitted[0]).max()
        return bool(is_near.all()) and not any(map(np.iscomplexobj, self.inputs.columns))

    def along(self, at: int, values: np.ndarray, held: dict[int, float]) -> Inputs:
        """Places where column `at` has these `values`, and the others are `held`."""
        places = self.inputs.take(np.zeros(len(values), int))
        for position, value in (held | {at: values}).items():
            places.columns[position][:] = value
        return places

    def curve(self, places: Inputs, params: Any = None) -> np.ndarray:
        """NaN if the function fails. The fit never asked it here, so it may raise any error at all."""
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            return self.fit.predict(places.given, params)
        return np.full(len(places), np.nan, self.fit.y.dtype)

    def band(self, places: Inputs | None = None) -> np.ndarray:
        """By default at the readings. Short of a bottom there is none."""
        if self.fit.converged:
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                return self.fit.band(None if places is None else places.given)
        return np.full((len(places or self.inputs), 2), np.nan, self.fit.y.dtype)


def _names(fit: CurveFit, columns: int) -> list[str]:
    """The columns' own names, or else that of the function's first argument."""
    if isinstance(fit.x, dict):
        return list(map(str, fit.x))
    name = "x"
    if fit.problem is not None:
        with suppress(ValueError):
            first = next(iter(inspect.signature(fit.problem.curve.function).parameters.values()))
            name = name if first.kind is first.VAR_POSITIONAL else first.name
    return [name] if columns == 1 else [f"{name}[{at}]" for at in range(columns)]
