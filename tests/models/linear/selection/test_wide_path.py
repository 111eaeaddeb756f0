import numpy as np
import pytest
from numpy.testing import assert_allclose

from downslope.models.linear.selection import wide_path


@pytest.fixture
def table(r):
    """With far-off units, a gap and a constant column."""
    X = r.normal(size=(100, 700))
    signal = (X[:, 0] - X[:, 1] + X[:, 2]) / 2
    X[:, 0], X[3, 1], X[:, 9] = 1e60 * (X[:, 0] + 1e4), np.nan, 5
    return X, signal


@pytest.mark.parametrize("most_rounds", [wide_path.MOST_ROUNDS, 4])
@pytest.mark.parametrize(("loss", "ratio"), [("log", 1), ("tweedie", 0.5)])
def test_the_path_is_that_of_the_proximal_method(loss, ratio, most_rounds, table, make, draw, r, monkeypatch):
    (X, signal), reached = table, []
    unit = 1e-90 if loss == "tweedie" else 1
    rows = draw(loss, signal) * unit, r.uniform(0.5, 2, 100), signal / 9
    model = make(loss, l1_ratio=ratio, fixed={5: 0.1}, alphas=np.geomspace(0.3, 0.01, 8) * unit**0.5)
    monkeypatch.setattr(wide_path, "LEAST_CELLS", 0)
    follow = wide_path.follow_wide
    monkeypatch.setattr(wide_path, "MOST_ROUNDS", most_rounds)
    monkeypatch.setattr(
        wide_path, "follow_wide", lambda *given: (reached.append(1) or p for p in follow(*given))
    )
    path = model.path(X, *rows)
    assert (len(reached) == 8) == (most_rounds > 4)
    monkeypatch.setattr(wide_path, "MOST_CELLS", 0)
    exact = model.path(X, *rows)
    assert_allclose(path.loss, exact.loss, rtol=1e-7)
    assert_allclose(path.coef[..., 1:], exact.coef[..., 1:], atol=1e-3 * np.abs(exact.coef).max())
    assert ((path.coef == 0) != (exact.coef == 0)).sum() <= 1
