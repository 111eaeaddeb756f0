import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

from downslope import InputError, LinearRegressor, NetRegressor
from downslope.models.losses import regression_loss
from downslope.models.losses.gamma_function import log_factorial, remainder_slope, stirling_remainder


def counts(r, raw, dispersion):
    return r.poisson(np.exp(raw) * r.gamma(1 / dispersion, dispersion, len(raw)))


def peer_fit(model, X, y, offset=None, **options):
    start = 1.01 * np.r_[model.intercept_, model.coef_[: X.shape[1]], model.dispersion_]
    peer = sm.NegativeBinomial(y, sm.add_constant(X), offset=offset)
    return peer.fit(start, method="newton", tol=1e-12, disp=0, **options)


@pytest.mark.parametrize(
    ("rows", "dispersion", "size"), [(40, 2, 0), (2000, 0.02, 2), (900, 20, 3), (500, 0.3, 9)]
)
def test_the_fit_is_statsmodels(rows, dispersion, size, r):
    X, offset = r.normal(size=(rows, 3)), r.normal(size=rows) / 4
    y = counts(r, size + offset + X @ [0.5, -0.3, 0], dispersion)
    model = LinearRegressor("negative_binomial").fit(X, y, offset=offset)
    peer = peer_fit(model, X, y, offset)
    assert_allclose([model.intercept_, *model.coef_, model.dispersion_], peer.params, rtol=1e-6, atol=1e-8)
    for options, asked in (({}, {}), ({"cov_type": "HC0"}, {"robust": True})):
        table = model.summary(X, y, offset=offset, errors="textbook", **asked)
        assert_allclose(table["std_error"], peer_fit(model, X, y, offset, **options).bse[:-1], rtol=1e-6)
    assert_allclose(
        model.covariance(X, y, offset=offset, errors="textbook"), peer.cov_params()[:-1, :-1], 1e-4
    )
    assert model.run_.loss == pytest.approx(-peer.llf / rows)
    assert np.diff(model.run_.history.loss).max() < 1e-9


def test_the_errors_of_many_levels_are_statsmodels(r):
    x, codes = r.normal(size=1100), np.arange(1100) % 110
    y = counts(r, 2 + x / 2 + np.sin(codes), 0.5)
    model = LinearRegressor("negative_binomial", categories=[1]).fit(X := np.c_[x, codes], y)
    start = np.r_[model.intercept_, np.delete(model.coef_, 1), model.dispersion_]
    peer = sm.NegativeBinomial(y, np.c_[np.ones(1100), x, np.eye(110)[codes, 1:]])
    errors = peer.fit(start, method="newton", disp=0).bse
    assert_allclose(model.summary(X, y, errors="textbook")["std_error"].drop_nulls(), errors[:-1], rtol=1e-6)


@pytest.mark.parametrize(("dispersion", "bend"), [(0.6, 0), (0.02, 0), (3, 0.2)])
def test_a_large_table_starts_from_a_sample(dispersion, bend, r):
    X = r.normal(size=(110_000, 5))
    y = counts(r, X[:, 0] / 2 + bend * X[:, 1] ** 2, dispersion)
    model = LinearRegressor("negative_binomial").fit(X, y)
    peer = peer_fit(model, X, y)
    assert model.run_.settings["sample_rows"]
    assert (np.abs([model.intercept_, *model.coef_, model.dispersion_] - peer.params) < peer.bse / 20).all()
    assert model.log_likelihood_ == pytest.approx(peer.llf, abs=0.01)


def test_counts_that_vary_little_get_the_poisson_model(r):
    X = r.normal(size=(300, 2))
    y = r.binomial(6, special.expit(X[:, 0] / 3))
    model, poisson = LinearRegressor("negative_binomial").fit(X, y), LinearRegressor("poisson").fit(X, y)
    assert model.dispersion_ == 0
    errors = [each.summary(X, y, errors="textbook").select("coef", "std_error") for each in (model, poisson)]
    assert_allclose(*errors, rtol=1e-7)
    assert not hasattr(poisson, "dispersion_")


def test_weights_are_repeats_in_any_unit(r):
    X, weight = r.normal(size=(200, 2)), r.integers(0, 4, 200)
    y = counts(r, 1 + X[:, 0], 1)
    weighted = LinearRegressor("negative_binomial").fit(X * 1e6, y, weight * 1e-9)
    repeated = LinearRegressor("negative_binomial").fit(X.repeat(weight, 0), y.repeat(weight))
    assert_allclose(
        [*weighted.coef_ * 1e6, weighted.dispersion_], [*repeated.coef_, repeated.dispersion_], 1e-6
    )


def test_a_level_with_no_events_leaves_the_rest_alone(r):
    X = np.c_[r.normal(size=400), np.arange(400) < 10]
    y = counts(r, 1 + X[:, 0], 1) * (1 - X[:, 1])
    model = LinearRegressor("negative_binomial").fit(X, y)
    peer = peer_fit(model, X[10:, :1], y[10:])
    assert_allclose([model.intercept_, model.coef_[0], model.dispersion_], peer.params, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"alpha": 0}, {"bounds": {"x2": (-9, 9)}}])
@pytest.mark.filterwarnings("ignore::downslope.DescentWarning")
def test_rows_that_columns_separate_together_leave_the_rest_alone(options, r):
    """The first two columns differ only in rows with no events, so neither gives the runaway away."""
    X, is_separated = r.normal(size=(400, 3)), np.arange(400) < 30
    X[:, 1] = X[:, 0] + is_separated
    y = counts(r, 1 + X[:, 0] + X[:, 2], 0.5) * ~is_separated
    model = LinearRegressor("negative_binomial", **options).fit(X, y)
    peer = sm.NegativeBinomial(y[30:], sm.add_constant(X[30:, ::2])).fit([1, 1, 1, 0.5], "newton", disp=0)
    assert_allclose([model.coef_[2], model.dispersion_], peer.params[2:], rtol=1e-6)
    assert model.run_.settings["likelihood"]["log_likelihood"] == pytest.approx(peer.llf, abs=1e-5)


def test_each_penalty_of_a_path_has_its_own_dispersion(r):
    X = r.normal(size=(300, 8))
    y, held = counts(r, 1 + X[:, 0], 0.3), np.arange(300) < 100
    folds, alphas = [(np.flatnonzero(~held), np.flatnonzero(held))], [0.3, 0.01]
    options = {"l1_ratio": 1, "standardize": False}
    model = LinearRegressor("negative_binomial", alpha="cv", alphas=alphas, cv=folds, **options).fit(X, y)
    for alpha, loss in zip(alphas, model.cv_loss_, strict=True):
        one = LinearRegressor("negative_binomial", alpha=alpha, **options).fit(X[~held], y[~held])
        chance = 1 / (1 + one.dispersion_ * one.predict(X[held]))
        assert loss == pytest.approx(-stats.nbinom.logpmf(y[held], 1 / one.dispersion_, chance).mean(), 1e-5)


@pytest.mark.parametrize("dispersion", [1e-4, 0.5, 30])
@pytest.mark.parametrize("start", [0, 1e-5, 1e4])
def test_the_dispersion_is_refitted_from_any_start(dispersion, start, r):
    raw = r.normal(8, 1, 500)
    y, loss = counts(r, raw, dispersion) * 1.0, regression_loss("negative_binomial").with_shape(start)
    found = loss.refitted(raw[None], y, np.ones(500)).shape * np.array([0.999, 1, 1.001])[:, None]
    assert stats.nbinom.logpmf(y, 1 / found, 1 / (1 + found * np.exp(raw))).sum(axis=1).argmax() == 1


def test_a_few_large_counts_do_not_make_the_steps_cycle():
    y, raw = np.r_[np.zeros(60), np.ones(39), 40], np.zeros((1, 100))
    raw[0, :30] = np.linspace(-3, 1, 30)
    loss = regression_loss("negative_binomial").refitted(raw, y, np.ones(100))
    assert loss.shape > 0
    assert loss.shape_slopes(raw, y).mean() == pytest.approx(0, abs=1e-8)


def test_the_gamma_function():
    x = np.geomspace(1e-3, 300, 50)
    assert_allclose(log_factorial(x), special.gammaln(x + 1), atol=1e-12)
    ends = np.array([1e-300, 1e9, 1e300])
    assert_allclose(stirling_remainder(ends), [-np.log(2e-300 * np.pi) / 2, 1 / 12e9, 0], 1e-14, 1e-14)
    assert_allclose(remainder_slope(x, 1) + np.log(x) - 0.5 / x, special.digamma(x), atol=1e-12)
    assert_allclose(remainder_slope(x, 2) + (1 + 0.5 / x) / x, special.polygamma(1, x), rtol=1e-12)


def test_a_net_fits_the_dispersion_too(r):
    X = r.normal(size=(2000, 1))
    net = NetRegressor(loss="negative_binomial", epochs=10).fit(X, counts(r, 1 + np.sin(2 * X[:, 0]), 0.5))
    assert net.dispersion_ == pytest.approx(0.5, rel=0.25)


def test_a_textbook_rule_is_refused():
    with pytest.raises(InputError, match="default method"):
        LinearRegressor("negative_binomial", method="adam").fit([[1], [2]], [1, 2])
