import numpy as np
import pytest
from scipy.optimize import curve_fit

from downslope import Run, fit_curve

T = np.linspace(0, 10, 60)


def decay(t, first, rate, floor):
    return first * np.exp(-rate * t) + floor


@pytest.fixture
def y(r):
    return decay(T, 5, 0.7, 1) + r.normal(0, 0.1, len(T))


@pytest.mark.parametrize("option", [None, "sigma", "weights"])
def test_values_and_covariance_agree_with_scipy(y, option):
    sigma = np.linspace(0.1, 0.4, len(T))
    options = {None: {}, "sigma": {"sigma": sigma}, "weights": {"weights": 7 / sigma**2}}[option]
    fit = fit_curve(decay, T, y, [1, 1, 0], **options)
    values, covariance = curve_fit(decay, T, y, [1, 1, 0], sigma if option else None, option == "sigma")
    assert isinstance(fit, Run)
    assert fit.converged
    assert list(fit.params.values()) == pytest.approx(values, rel=1e-5)
    assert fit.covariance() == pytest.approx(covariance, rel=1e-3)
    assert fit.summary()["std_error"].to_list() == list(fit.standard_errors().values())
    assert fit.residuals == pytest.approx(y - fit.predict(T))


def test_a_line_has_the_textbook_band(r):
    api = pytest.importorskip("statsmodels.api")
    y, new = 2 * T + r.normal(size=len(T)), np.array([-3.0, 4, 20])
    expected = api.OLS(y, api.add_constant(T)).fit().get_prediction(api.add_constant(new)).conf_int(alpha=0.1)
    assert fit_curve(lambda t, a, b: a + b * t, T, y, [0, 0]).band(new, level=0.9) == pytest.approx(expected)
