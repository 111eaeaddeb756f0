"""`fit_curve` beside SciPy's `curve_fit` and lmfit from the same start, and its search beside that fit."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import curve_fit
from scipy.special import voigt_profile

from benchmarks.timing import best_time, show_row
from downslope import fit_curve

POINTS = (100, 10_000, 1_000_000)
NOTICED = 0.01  # Seconds. A peer that is quicker than this sets no goal.


def decay(x, first, rate, floor):
    return first * np.exp(-rate * x) + floor


def peak(x, height, centre, width, floor):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2) + floor


def ringing(x, first, rate, turning, phase, floor):
    return first * np.exp(-rate * x) * np.cos(turning * x + phase) + floor


def two_peaks(x, first, rate, one, here, narrow, other, there, wide):
    return decay(x, first, rate, 0) + peak(x, one, here, narrow, 0) + peak(x, other, there, wide, 0)


def voigt(x, area, centre, width, damping, floor):
    return area * voigt_profile(x - centre, width, damping) + floor


# Each curve with its true parameters, and a start such as one would read off a chart.
CURVES = {
    decay: ([5, 0.7, 1], [4, 1, 0.5]),
    peak: ([5, 4, 0.6, 1], [4, 4.3, 1, 0.5]),
    ringing: ([5, 0.3, 6, 0.5, 1], [4, 0.5, 5.8, 0.2, 0.5]),
    two_peaks: ([4, 0.3, 5, 3, 0.4, 3, 7, 0.8], [3, 0.2, 4, 3.2, 0.5, 2, 6.7, 1]),
    voigt: ([5, 4, 0.3, 0.2, 1], [4, 4.2, 0.4, 0.25, 0.8]),
}


def run(only: str) -> None:
    import lmfit

    r = np.random.default_rng(0)
    for points in POINTS:
        for curve, (truth, start) in CURVES.items():
            if only not in (name := f"{curve.__name__.replace('_', ' ')}, {points:,} points"):
                continue
            x = np.linspace(0, 10, points)
            y = curve(x, *truth) + r.normal(0, 0.2, points)
            ours, fit = _time(partial(fit_curve, curve, x, y, start))
            by_name = dict(zip(fit.params, start, strict=True))
            peers = {
                "curve_fit": partial(curve_fit, curve, x, y, start),
                "lmfit": partial(lmfit.Model(curve).fit, y, x=x, **by_name),
            }
            for peer, work in peers.items():
                theirs, found = _time(work)
                values = found[0] if peer == "curve_fit" else found.best_values.values()
                assert fit.loss <= np.sum((curve(x, *values) - y) ** 2) * (1 + 1e-9), name
                show_row(name, ours, peer, theirs, 2 if theirs > NOTICED else 0)
            searching, found = _time(partial(fit_curve, curve, x, y))
            assert found.loss <= fit.loss * (1 + 1e-9), name
            if points == POINTS[-1]:
                show_row(f"{name}, no start", searching, "ours, from the start", ours, 0.33)
            else:
                show_row(f"{name}, no start", searching, "half a second", 0.5, 1)


def _time(work: Callable[[], Any]) -> tuple[float, Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return best_time(work, budget=0.6, most=50)
