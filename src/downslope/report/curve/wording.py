"""A fitted curve's figures in words, for the page and the terminal alike."""

import math
from typing import Any

import numpy as np

from downslope.curves.result import CurveFit
from downslope.descent.run import verdict
from downslope.words import count, number

STRONG, MOST_PAIRS, MOST_RIVALS = 0.95, 3, 4
PROFILED_READINGS, PROFILED_PARAMETERS = 1000, 12
_MOST_DIGITS = 15


def plus_minus(value: float, error: float) -> str:
    """Both in one notation, unless that would give the error a long run of zeros."""
    return f"{rounded(value, error)} ± {rounded(error, error, value if error > 1e-7 * abs(value) else 0)}"


def rounded(value: float, error: float, like: float = 0.0) -> str:
    """`value` down to the second digit of `error`, or with no error to seven digits.

    A larger number `like` lends it its notation.
    """
    if not (0 < error < math.inf and math.isfinite(value)):
        return f"{value + 0.0:.7g}"
    first = _exponent(max(abs(value), error, abs(like)))
    last = max(_exponent(error) - 1, first + 1 - _MOST_DIGITS)
    if -5 < first < 7 or (first > 0 and last <= 0):
        return f"{round(value, -last) + 0.0:,.{max(0, -last)}f}"
    return f"{round(value / 10.0**first, first - last) + 0.0:.{first - last}f}e{first:+03d}"


def _exponent(value: float) -> int:
    return int(f"{value:.1e}".partition("e")[2])


def intervals(fit: CurveFit) -> dict[str, tuple[Any, Any]]:
    """The 95% intervals: by profile where that is quick, since a loss on few readings may be no parabola."""
    summary = fit.summary()
    is_small = len(fit.y) <= PROFILED_READINGS and len(summary) <= PROFILED_PARAMETERS
    can_profile = is_small and fit.problem and not fit.constraints
    return {
        name: fit.interval(name) if can_profile and not note else (low, high)
        for name, low, high, note in summary.select("parameter", "low", "high", "note").rows()
    }


def estimates(fit: CurveFit) -> list[list[str]]:
    """For each parameter: its name, its value ± its error, and the ends of its 95% interval."""
    rows, ends = [], intervals(fit) if fit.converged else {}
    for name, value, error, note in fit.summary().select("parameter", "value", "std_error", "note").rows():
        if note or error is None:
            rows.append([name, f"{rounded(value, 0)} ({note or 'error unknown'})", "", ""])
        else:
            shown = [rounded(end, min(error, abs(end))) for end in ends[name]] if ends else ["", ""]
            rows.append([name, plus_minus(value, error), *shown])
    return rows


def opening(fit: CurveFit) -> str:
    free = np.count_nonzero(fit.bounds.free) if fit.bounds else len(fit.point.params)
    readings = count(len(fit.y), "complex reading" if np.iscomplexobj(fit.y) else "reading")
    return f"A curve with {count(int(free), 'free parameter')}, fitted to {readings}."


def began_at_bottom(fit: CurveFit) -> bool:
    """After a search, the last descent often has next to nothing left to do."""
    return fit.converged and number(fit.history.loss[0]) == number(fit.loss)


def ending(fit: CurveFit) -> str:
    if began_at_bottom(fit):
        return f"Reached the bottom, where the loss is {number(fit.loss)}."
    return verdict(fit)


def quality(fit: CurveFit) -> list[str]:
    """How near the curve comes, where the errors come from, and which parameters trade off."""
    sentences = [f"Half the readings lie within {number(np.median(np.abs(fit.residuals)), 3)} of the curve."]
    freedom = count(fit.freedom, "degree of freedom", "degrees of freedom")
    if fit.sigma is not None:
        each = f", or {number(fit.reduced_chi2, 3)} for each; about 1 is expected" if fit.freedom else ""
        sentences.append(f"χ² is {number(fit.chi2)} on {freedom}{each}.")
    if not fit.converged:
        sentences.append("The descent reached no bottom, so the errors are rough, and no interval is given.")
    elif fit.spread.freedom == math.inf:
        sentences.append("The errors come from the readings' known ones.")
    elif fit.freedom:
        weighted = "" if fit.weights is None else "weighted "
        sentences.append(f"The errors come from the {weighted}scatter about the curve, with {freedom}.")
    else:
        sentences.append("With as many parameters as readings, there is no scatter to take errors from.")
    return sentences + _correlations(fit)


def _correlations(fit: CurveFit) -> list[str]:
    correlation, name = np.triu(np.nan_to_num(fit.correlation()), 1), fit.history.layout.name
    pairs = sorted(np.argwhere(np.abs(correlation) > STRONG).tolist(), key=lambda at: -abs(correlation[*at]))
    shown = [f"{name(one)} and {name(other)} ({correlation[one, other]:.3f})" for one, other in pairs]
    more = f"; and {count(len(pairs) - MOST_PAIRS, 'more pair')}" if len(pairs) > MOST_PAIRS else ""
    return [f"Strongly correlated: {'; '.join(shown[:MOST_PAIRS])}{more}."] if pairs else []


def rivals(fit: CurveFit) -> list[tuple[str, str]]:
    """Each rival's name, and its loss and parameters."""
    name, rows = fit.history.layout.name, []
    for place, rival in enumerate(fit.rivals[:MOST_RIVALS], 1):
        values = map(rounded, np.hstack([*map(np.ravel, rival.params.values())]), fit.spread.errors)
        params = ", ".join(f"{name(at)} = {value}" for at, value in enumerate(values))
        rows.append(
            (
                f"Rival {place}",
                f"{params}. Its loss is {number(rival.loss, 5)}, against {number(fit.loss, 5)}.",
            )
        )
    return rows
