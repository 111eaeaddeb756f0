import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.stats import norm
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import d2_pinball_score, mean_pinball_loss

from downslope import InputError, LinearRegressor, NetRegressor


def lowest_loss(X, y, level, weight):
    """By the dual of the linear programme."""
    limits = np.outer(weight / weight.mean(), [level - 1, level])
    design = np.c_[np.ones(len(y)), X]
    return -linprog(-y, A_eq=design.T, b_eq=np.zeros(design.shape[1]), bounds=limits).fun / len(y)


CASES = {
    "plain": lambda X, y, r: (X, y),
    "ties": lambda X, y, r: (X.round(), (y / 2).round()),
    "mostly zero": lambda X, y, r: (X, y * (r.random(len(y)) < 0.3)),
    "repeated column": lambda X, y, r: (X[:, [0, 1, 1]], y),
    "powers": lambda X, y, r: (np.vander(r.random(len(y)), 7)[:, :-1], y),
}


@pytest.mark.parametrize("level", [0.02, 0.5, 0.9])
@pytest.mark.parametrize("case", CASES)
def test_the_loss_is_the_linear_programmes(case, level, r):
    X, weight = r.normal(size=(300, 3)), r.lognormal(size=300)
    X, y = CASES[case](X, X.sum(axis=1) + r.standard_t(2, 300), r)
    model = LinearRegressor("quantile", quantile=level).fit(X, y, weight)
    loss = mean_pinball_loss(y, model.predict(X), alpha=level, sample_weight=weight)
    assert loss == pytest.approx(lowest_loss(X, y, level, weight), rel=1e-7)
    assert model.run_.converged
    assert model.run_.loss == pytest.approx(loss, rel=1e-9)
    assert model.score(X, y, weight) == pytest.approx(
        1 - loss / lowest_loss(X[:, :0], y, level, weight), abs=1e-7
    )


def test_kernels_and_arrays_reach_the_same_loss(either_path, r):
    X, y = r.normal(size=(300, 3)), r.normal(size=300)
    assert LinearRegressor("quantile").fit(X, y).run_.loss == pytest.approx(
        lowest_loss(X, y, 0.5, np.ones(300))
    )


def test_a_large_table_starts_from_a_sample_and_settles_a_rare_level(r):
    codes = np.r_[np.full(7, 3), r.integers(0, 3, 110_000)]
    y = codes + r.standard_t(2, len(codes))
    model = LinearRegressor("quantile", quantile=0.8, categories=[0]).fit(codes[:, None], y)
    exact = np.array([np.quantile(y[codes == each], 0.8, method="inverted_cdf") for each in range(4)])
    assert model.run_.settings["sample_rows"]
    assert model.run_.loss == pytest.approx(mean_pinball_loss(y, exact[codes], alpha=0.8), rel=1e-7)
    assert_allclose(model.predict(np.arange(4)[:, None]), exact, atol=2e-3)


@pytest.mark.parametrize("level", [0.5, 0.8])
def test_many_small_levels(level, r):
    x, codes = r.normal(size=480), np.c_[np.arange(480) % 120, r.integers(0, 5, 480)]
    y = x + np.sin(codes).sum(axis=1) + r.normal(size=480)
    model = LinearRegressor("quantile", quantile=level, categories=[1, 2]).fit(np.c_[x, codes], y)
    design = np.c_[x, np.eye(120)[codes[:, 0]], np.eye(5)[codes[:, 1]]]
    assert model.run_.loss == pytest.approx(lowest_loss(design, y, level, np.ones(480)), rel=1e-7)


@pytest.mark.parametrize("columns", [12, 300])
def test_the_lasso_is_scikit_learns(columns, r):
    X = r.normal(size=(60, columns))
    y, options = (
        X[:, :3].sum(axis=1) + r.normal(size=60),
        {"quantile": 0.7, "l1_ratio": 1, "standardize": False},
    )
    model = LinearRegressor("quantile", alpha=0.08, **options).fit(X, y)
    peer = QuantileRegressor(quantile=0.7, alpha=0.08).fit(X, y)
    assert_allclose(model.coef_, peer.coef_, atol=1e-6)
    assert ((model.coef_ == 0) == (peer.coef_ == 0)).all()
    path = LinearRegressor("quantile", alphas=[0.2, 0.08], **options).path(X, y)
    assert_allclose(path.coef[-1], peer.coef_, atol=1e-6)


def test_a_ridge_and_bounds_reach_their_bottom(r):
    X = r.normal(size=(100, 3))
    y = X.sum(axis=1) + r.normal(size=100)
    model = LinearRegressor("quantile", alpha=0.1, bounds={0: (None, 0.3)}, standardize=False).fit(X, y)
    trials = np.minimum(np.r_[model.coef_, model.intercept_] + r.normal(0, 1e-4, (500, 4)), [0.3, 9, 9, 9])
    losses = np.abs(y - trials[:, :3] @ X.T - trials[:, 3:]).mean(1) / 2 + 0.05 * (trials[:, :3] ** 2).sum(1)
    assert model.coef_[0] == 0.3
    assert model.run_.loss < losses.min() < model.run_.loss + 1e-4


def test_cross_validation_scores_the_true_loss(r):
    X, held = r.normal(size=(120, 4)), np.arange(120) < 40
    y, options = X[:, 0] + r.normal(size=120), {"quantile": 0.8, "standardize": False}
    folds = [(np.flatnonzero(~held), np.flatnonzero(held))]
    model = LinearRegressor("quantile", alpha="cv", cv=folds, **options).fit(X, y)
    alone = LinearRegressor("quantile", alpha=model.alpha_, **options).fit(X[~held], y[~held])
    assert model.cv_loss_.min() == pytest.approx(
        mean_pinball_loss(y[held], alone.predict(X[held]), alpha=0.8), 1e-3
    )


def test_units_and_wild_targets_change_nothing(r):
    X = r.normal(size=(201, 2))
    y = X[:, 0] + r.normal(size=201)
    model = LinearRegressor("quantile").fit(X, y)
    errors = model.summary(X, y)["std_error"][1:]
    for unit in (1e-30, 1e30):
        other = LinearRegressor("quantile").fit(X + 100, unit * (y + 1000))
        assert_allclose(other.coef_ / unit, model.coef_, atol=1e-7)
        assert_allclose(other.summary(X + 100, unit * (y + 1000))["std_error"][1:] / unit, errors, rtol=1e-5)
    y[y.argmax()] = 1e11
    assert_allclose(LinearRegressor("quantile").fit(X, y).coef_, model.coef_, atol=1e-4)


@pytest.mark.parametrize("slope", [0, 2])
def test_an_exact_fit(slope, r):
    X = r.normal(size=(50, 1))
    model = LinearRegressor("quantile", quantile=0.6, alpha="cv", alphas=np.geomspace(1e-3, 1e-9, 20))
    assert_allclose(model.fit(X, slope * X[:, 0]).coef_, slope, atol=1e-9)


def test_intervals_cover_when_the_spread_grows(r):
    truth, covered = np.array([0.3, 1, 0]) * norm.ppf(0.8), []
    for _ in range(120):
        X = r.uniform(0, 2, (400, 2))
        y = (0.3 + X[:, 0]) * r.normal(size=400)
        table = LinearRegressor("quantile", quantile=0.8).fit(X, y).summary(X, y)
        covered.append((table["low"].to_numpy() < truth) & (truth < table["high"].to_numpy()))
    assert 0.92 <= np.mean(covered) <= 0.98


def test_textbook_errors_are_near_statsmodels(r):
    X = r.normal(size=(1000, 2))
    y = X[:, 0] + r.normal(size=1000)
    table = LinearRegressor("quantile", quantile=0.75).fit(X, y).summary(X, y, errors="textbook")
    peer = sm.QuantReg(y, sm.add_constant(X)).fit(0.75)
    assert_allclose(table["coef"], peer.params, atol=1e-4)
    assert_allclose(table["std_error"], peer.bse, rtol=0.02)


@pytest.mark.parametrize(("level", "digits", "reason"), [(0.99, 9, "too few rows"), (0.5, 0, "jumps")])
def test_errors_that_would_not_cover_are_not_given(level, digits, reason, r):
    X, y = r.integers(0, 2, (500, 2)), r.normal(size=500).round(digits)
    table = LinearRegressor("quantile", quantile=level).fit(X, y).summary(X, y)
    assert table["std_error"].null_count() == 3
    assert reason in table["note"][0]


def test_a_net_leaves_that_share_below(r):
    X = r.normal(size=(4000, 1))
    y = np.sin(2 * X[:, 0]) + np.exp(X[:, 0] / 2) * r.normal(size=4000)
    net = NetRegressor(loss="quantile", quantile=0.9, epochs=10).fit(X[::2], y[::2])
    predicted = net.predict(X[1::2])
    assert (y[1::2] < predicted).mean() == pytest.approx(0.9, abs=0.03)
    assert net.score(X[1::2], y[1::2]) == pytest.approx(d2_pinball_score(y[1::2], predicted, alpha=0.9))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"quantile": 90}, "such as 0.9"),
        ({"quantile": 0}, "such as 0.9"),
        ({"learning_rate": 0.1}, "default method"),
        ({"loss": "squared", "quantile": 0.5}, "belongs to the quantile loss"),
    ],
)
def test_refusals(options, said):
    with pytest.raises(InputError, match=said):
        LinearRegressor(**{"loss": "quantile"} | options).fit([[1], [2]], [1, 2])


def test_only_a_stream_takes_more_rows(r):
    X, y = r.normal(size=(101, 2)), r.normal(size=101)
    whole = LinearRegressor("quantile").fit(X, y)
    stream = LinearRegressor("quantile").partial_fit(X[:50], y[:50]).partial_fit(X[50:], y[50:])
    assert_allclose(stream.coef_, whole.coef_, atol=1e-7)
    with pytest.raises(InputError, match="Fit all the rows again"):
        whole.partial_fit(X, y)
