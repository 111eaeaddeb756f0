"""NIST's nonlinear reference fits, against their certified values."""

import itertools
import json

import numpy as np
import pytest

from downslope import minimize

pytestmark = pytest.mark.filterwarnings("ignore::downslope.DescentWarning")

# The parameters of terms that can swap places.
TERMS = {
    "Lanczos": [[0, 1], [2, 3], [4, 5]],
    "Gauss": [[2, 3, 4], [5, 6, 7]],
    "MGH17": [[1, 3], [2, 4]],
    "ENSO": [[3, 4, 5], [6, 7, 8]],
}


@pytest.fixture(scope="module")
def fits(shared):
    problems = json.loads((shared / "nist" / "problems.json").read_text())
    return [
        (each, start) for each in problems if each["kind"] == "nonlinear" for start in ("start1", "start2")
    ]


def residuals_of(problem, units=1.0, scale=1.0):
    model = eval(f"lambda b, x: {problem['model']}", {"np": np})
    x, y = np.array(problem["x"]), np.array(problem["y"])
    return lambda b: (model(b * units, x) - y) * scale


def matching_order(problem, params):
    """The order of the parameters in which all are right to 4 digits, if there is one."""
    terms = next((terms for name, terms in TERMS.items() if problem["name"].startswith(name)), [[0]])
    for swapped in itertools.permutations(terms):
        order = np.arange(len(params))
        order[np.ravel(terms)] = np.ravel(swapped)
        if np.allclose(params[order], problem["certified_params"], rtol=1e-4, atol=0):
            return order
    return None


@pytest.mark.parametrize(("gradient", "spread"), [(None, 0), ("nudge", 0), (None, 8)])
def test_from_the_summed_squares_alone_in_any_units(fits, gradient, spread, r):
    right = 0
    for problem, start in fits:
        units = 10 ** r.uniform(-spread, spread, len(problem[start]))
        residuals = residuals_of(problem, units, 10 ** r.uniform(-spread, spread))
        run = minimize(lambda b, f=residuals: np.sum(f(b) ** 2), problem[start] / units, gradient=gradient)
        if matching_order(problem, run.params * units) is not None:
            right += run.converged
        elif run.converged:  # Another valley: it must be a true bottom, near at hand.
            nearby = run.params * (1 + 1e-4 * r.normal(size=(200, len(units))))
            assert min(np.sum(residuals(b) ** 2) for b in nearby) >= run.loss, problem["name"]
            assert np.abs(run.params * units / problem[start]).max() < 1e3, problem["name"]
    assert right >= 53


def test_from_the_residuals_with_standard_errors(fits):
    right = 0
    for problem, start in fits:
        run = minimize(residuals_of(problem), problem[start], residuals=True)
        order = matching_order(problem, run.params)
        right += order is not None
        if order is not None and problem["name"] != "Lanczos1":  # Its residuals are round-off.
            assert run.standard_errors()[order] == pytest.approx(problem["certified_sd"], rel=1e-3, abs=0)
    assert right == 54
