"""Steering by cheaper Hessians saves calls, and must cost no precision."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize

from downslope import minimize


@pytest.mark.parametrize("gradient", [None, "nudge"])
@pytest.mark.parametrize("size", [4, 7, 16])
def test_a_likelihood_is_exact_in_fewer_calls_than_a_hessian_an_epoch(size, gradient, r):
    X = r.normal(size=(400, size))
    y = X @ r.normal(size=size) / 2 + r.logistic(size=400) > 0
    run = minimize(lambda p: np.sum(np.logaddexp(0, X @ p) - y * (X @ p)), np.zeros(size), gradient=gradient)
    exact = sm.Logit(y, X).fit(disp=0, tol=1e-12)
    assert run.params == pytest.approx(exact.params, abs=2e-7)
    assert run.max_learning_rate == pytest.approx(2 * np.linalg.eigvalsh(exact.cov_params())[0], rel=1e-3)
    assert run.evaluations < run.epochs * size * (size + 1)


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (-0.3, 0.6)])
@pytest.mark.parametrize("size", [2, 6, 12, 30])
def test_a_curve_with_large_residuals_matches_scipy(size, bounds, r):
    X = r.normal(size=(300, size)) / size**0.5
    y = np.tanh(X @ r.normal(size=size)) + r.normal(0, 0.5, 300)

    def residuals(p):
        return np.tanh(X @ p) - y

    run = minimize(residuals, np.zeros(size), residuals=True, bounds=bounds)
    peer = optimize.least_squares(residuals, np.zeros(size), "cs", bounds, ftol=None, xtol=1e-14, gtol=1e-14)
    assert run.converged
    assert run.params == pytest.approx(peer.x, abs=2e-6)


def test_a_run_cut_short_measures_its_largest_rate(r):
    sharpness = r.uniform(1, 3, 8)
    run = minimize(lambda p: np.sum(sharpness * np.cosh(p - 1)), np.zeros(8), epochs=2)
    assert run.max_learning_rate == pytest.approx(2 / (sharpness * np.cosh(run.params - 1)).max(), rel=0.01)
