"""Huber's loss on awkward data. Where its scale falls to zero, the bottom is that of a linear program."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import QuantileRegressor

from downslope import LinearRegressor


def mostly_equal(r):
    X = r.normal(size=(200, 4))
    return X, np.where(r.random(200) < 0.8, 5, 5 + np.exp(X[:, 0]))


def few_rows(r):
    X = r.normal(size=(12, 9))
    return X, X[:, 0] + r.standard_t(2, 12)


def whole_numbers_by_level(r):
    level = r.integers(0, 6, 200)
    return np.eye(6)[level, 1:], np.round(level + r.normal(size=200) / 3)


@pytest.mark.parametrize("table", [mostly_equal, few_rows, whole_numbers_by_level])
@pytest.mark.parametrize("alpha", [0, 0.003])
def test_a_vanishing_scale_gives_the_least_absolute_errors(table, alpha, r):
    X, y = table(r)
    model = LinearRegressor("huber", alpha=alpha, l1_ratio=1, standardize=False).fit(X, y)
    peer = QuantileRegressor(alpha=alpha / 2.7).fit(X, y)
    lowest = 1.35 * np.abs(y - peer.predict(X)).mean() + alpha * np.abs(peer.coef_).sum()
    assert model.run_.converged
    assert model.run_.loss == pytest.approx(lowest, rel=1e-7)


@pytest.mark.parametrize("options", [{}, {"alpha": 1e-4, "l1_ratio": 1}])
def test_how_wild_the_wild_targets_are_does_not_matter(options, r):
    X = r.normal(size=(120_000, 3))
    y, wild = X.sum(axis=1) + r.normal(size=120_000), r.choice([-1, 0, 1], 120_000, p=[0.05, 0.9, 0.05])
    near, far = (LinearRegressor("huber", **options).fit(X, y + size * wild) for size in (100, 1e9))
    assert_allclose(far.coef_, near.coef_, atol=5e-4)


@pytest.mark.parametrize("loss", ["huber", "tweedie"])
def test_the_default_ridge_is_free_of_the_targets_unit(loss, r):
    frame, y = pd.DataFrame({"k": r.integers(0, 40, 300).astype(str)}), r.gamma(2, 1, 300)
    plain, scaled = (LinearRegressor(loss).fit(frame, y * unit).predict(frame) / unit for unit in (1, 1e4))
    assert_allclose(scaled, plain, rtol=1e-7)


def test_a_path_goes_on_after_the_scale_has_vanished(r):
    X, y = few_rows(r)
    path = LinearRegressor("huber", l1_ratio=1, alphas=[0.01, 0.003, 1e-4]).path(X, y)
    separate = [
        LinearRegressor("huber", l1_ratio=1, alpha=alpha).fit(X, y).run_.loss for alpha in path.alphas
    ]
    assert_allclose(path.loss, separate, rtol=1e-7)
