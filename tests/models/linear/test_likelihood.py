import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import linalg, stats

from downslope import LinearClassifier, LinearRegressor, load


def figures(model):
    return model.deviance_, model.log_likelihood_, model.aic_


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("loss", ["squared", "log", "poisson", "gamma"])
def test_the_figures_are_statsmodels(loss, is_weighted, either_path, make, draw, glm, r, tmp_path):
    X, offset = r.normal(size=(200, 2)), r.normal(size=200) / 4
    y, weight = draw(loss, X[:, 0] + offset), r.integers(1, 4, 200) if is_weighted else None
    y = y / 3 if loss == "poisson" and is_weighted else y
    make(loss).fit(X[:, [0, 1, 1]], y, weight, offset).save(tmp_path / "m")
    peer = glm(loss, X, y, offset=offset, var_weights=weight)
    assert figures(load(tmp_path / "m")) == pytest.approx((peer.deviance, peer.llf, peer.aic), rel=1e-8)


def test_fixed_effects_count_by_their_connected_groups(r):
    half, worker, firm = r.integers(0, [[2], [10], [4]], (3, 300))
    table = pl.DataFrame({"x": r.normal(size=300), "worker": worker + 10 * half, "firm": firm + 4 * half})
    y, levels = r.normal(size=300), table.to_dummies(["worker", "firm"]).to_numpy()
    model = LinearRegressor(formula="~ x | worker + firm").fit(table, y)
    assert model.aic_ == pytest.approx(sm.OLS(y, linalg.orth(levels)).fit().aic)


def test_softmax_has_a_class_to_spare(r):
    X, y = r.normal(size=(200, 2)), r.integers(0, 4, 200)
    peer = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0)
    assert figures(LinearClassifier().fit(X, y)) == pytest.approx((-2 * peer.llf, peer.llf, peer.aic))


def test_the_negative_binomial_counts_its_dispersion(r):
    X = r.normal(size=(300, 2))
    y = r.negative_binomial(2, 1 / (1 + 2 ** X[:, 0]))
    model, design = LinearRegressor("negative_binomial").fit(X, y), sm.add_constant(X)
    peer = sm.NegativeBinomial(y, design).fit(disp=0)
    deviance = sm.GLM(y, design, sm.families.NegativeBinomial(alpha=model.dispersion_)).fit().deviance
    assert figures(model) == pytest.approx((deviance, peer.llf, peer.aic))


def test_after_separation_they_are_the_limits(r):
    X = np.c_[r.normal(size=200), np.arange(200) < 10]
    y = r.poisson(2, 200) * (1 - X[:, 1])
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit()
    assert figures(LinearRegressor("poisson").fit(X, y)) == pytest.approx((peer.deviance, peer.llf, peer.aic))


def test_figures_without_a_meaning_are_absent(r):
    X, y = r.normal(size=(100, 2)), r.poisson(2, 100)
    shrunk = LinearRegressor("poisson", alpha=0.1, l1_ratio=0.3).fit(X, y)
    assert shrunk.log_likelihood_ == pytest.approx(stats.poisson.logpmf(y, shrunk.predict(X)).sum())
    assert not hasattr(shrunk, "aic_")
    assert not hasattr(shrunk.partial_fit(X, y), "deviance_")
    assert not any(hasattr(LinearRegressor(loss).fit(X, y), "deviance_") for loss in ("huber", "quantile"))
    amounts = LinearRegressor("tweedie").fit(X, y)
    assert amounts.deviance_ == pytest.approx(200 * amounts.run_.loss)
    with pytest.raises(AttributeError, match="Tweedie"):
        _ = amounts.log_likelihood_
