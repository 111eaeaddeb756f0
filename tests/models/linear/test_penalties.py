"""The lasso, the elastic net and bounds, against peers and the conditions for a bottom."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear
from scipy.special import expit, softmax
from sklearn.linear_model import ElasticNet

from downslope import DescentWarning, InputError, LinearClassifier, LinearRegressor
from downslope.models.linear.solver import proximal_newton

LOSSES = ["squared", "huber", "poisson", "gamma", "tweedie", "log"]


def fitted(model):
    return np.r_[model.intercept_, np.ravel(model.coef_)]


def kinds(model):
    return [finding.kind for finding in model.run_.findings]


def slopes(model, X, y, weight=None, offset=0.0):
    """The slope of half the mean deviance by each output's intercept and coefficients, from the textbook."""
    raw = (X @ np.atleast_2d(model.coef_).T + model.intercept_).T + offset
    if len(raw) > 1:
        pull = softmax(raw, axis=0) - (y == np.arange(len(raw))[:, None])
    else:
        pull = {
            "squared": lambda: raw - y,
            "huber": lambda: np.clip((raw - y) / model.model_.loss.shape, -1.35, 1.35),
            "poisson": lambda: np.exp(raw) - y,
            "gamma": lambda: 1 - y * np.exp(-raw),
            "tweedie": lambda: (np.exp(raw) - y) * np.exp(-raw / 2),
            "log": lambda: expit(raw) - y,
        }[getattr(model, "loss", "log")]()
    pull = pull / len(y) if weight is None else pull * weight / weight.sum()
    return pull.sum(axis=1), pull @ X


def assert_bottom(model, X, y, atol=1e-7, **rows):
    """No move of one coefficient lowers the loss, which for a convex loss makes this the lowest point."""
    coef, (by_intercept, slope) = np.atleast_2d(model.coef_), slopes(model, X, y, **rows)
    low, high = np.full((2, coef.shape[1]), np.inf) * [[-1], [1]]
    for position, (least, most) in (model.bounds or {}).items():
        low[position], high[position] = -np.inf if least is None else least, np.inf if most is None else most
    charge, ridge = model.alpha_ * model.l1_ratio, model.alpha_ * (1 - model.l1_ratio)
    pull, toll = slope + ridge * coef + charge * np.sign(coef), charge * (coef == 0)
    assert model.run_.converged
    assert ((low <= coef) & (coef <= high)).all()
    assert np.where(coef < high, -pull - toll, 0).max() < atol
    assert np.where(coef > low, pull - toll, 0).max() < atol
    assert not model.fit_intercept or np.abs(by_intercept).max() < atol


@pytest.fixture
def table(r):
    """Correlated columns that are off centre, and raw predictions from a few of them."""

    def table(rows, columns):
        X = r.normal(size=(rows, columns))
        X[:, 1:] += X[:, :-1]
        return X + r.normal(size=columns), X[:, :8:2] @ [0.4, -0.3, 0.2, 0.1]

    return table


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("l1_ratio", [1, 0.4])
def test_every_loss_with_weights_and_offset(loss, l1_ratio, either_path, r, make, draw, table):
    X, raw = table(300, 12)
    rows = {"weight": r.uniform(0, 2, 300), "offset": r.normal(size=300) / 3}
    y = draw(loss, raw + rows["offset"])
    model = make(loss, alpha=0.05, l1_ratio=l1_ratio, standardize=False).fit(X, y, *rows.values())
    assert_bottom(model, X, y, **rows)
    assert 0 < np.count_nonzero(model.coef_) < 12
    assert not model.run_.findings


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_against_scikit_learn(fit_intercept, draw, table):
    X, raw = table(100, 20)
    y, options = draw("squared", raw), {"alpha": 0.1, "l1_ratio": 0.7, "fit_intercept": fit_intercept}
    peer = ElasticNet(tol=1e-14, max_iter=10**5, **options).fit(X / X.std(0), y)
    model = LinearRegressor(**options).fit(X, y)
    assert_allclose(fitted(model) * np.r_[1, X.std(0)], fitted(peer), rtol=1e-7)
    penalty = 0.1 * (0.7 * np.abs(peer.coef_).sum() + 0.15 * peer.coef_ @ peer.coef_)
    assert model.run_.loss == pytest.approx(np.mean((model.predict(X) - y) ** 2) + 2 * penalty)
    assert f"left {(peer.coef_ == 0).sum()} of them at exactly 0" in model.run_.explain()


@pytest.mark.parametrize(
    ("loss", "family"),
    [("poisson", "poisson"), ("gamma", "gamma"), ("tweedie", "tweedie (1.5)"), ("log", "binomial")],
)
def test_against_glum(loss, family, make, draw, table):
    glum = pytest.importorskip("glum")
    X, raw = table(400, 10)
    y, options = draw(loss, raw), {"alpha": 0.03, "l1_ratio": 0.8}
    peer = glum.GeneralizedLinearRegressor(family=family, gradient_tol=1e-10, **options).fit(X, y)
    assert_allclose(fitted(make(loss, standardize=False, **options).fit(X, y)), fitted(peer), rtol=1e-5)


@pytest.mark.parametrize("columns", [8, 120])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_softmax(columns, l1_ratio, either_path, r, table):
    X, raw = table(300, columns)
    y = np.digitize(raw + r.normal(size=300) / 2, [-0.7, 0, 0.7])
    model = LinearClassifier(alpha=0.02, l1_ratio=l1_ratio, standardize=False).fit(X, y)
    assert_bottom(model, X, y)
    assert 0 < np.count_nonzero(model.coef_) < model.coef_.size


@pytest.mark.parametrize("loss", ["squared", "log", "poisson"])
@pytest.mark.parametrize("alpha", [0.1, 1e-3])
def test_repeated_columns_that_outnumber_the_rows(loss, alpha, either_path, make, draw, table):
    X, raw = table(40, 400)
    X[:, 9], X[:, 10], X[:, 11] = X[:, 0], -X[:, 2], X[:, 0] + X[:, 2]
    y = draw(loss, 2 * raw)
    model = make(loss, alpha=alpha, l1_ratio=1, standardize=False).fit(X, y)
    assert_bottom(model, X, y)
    assert np.abs(model.coef_[model.coef_ != 0]).min() > 1e-9


@pytest.mark.parametrize("loss", ["squared", "huber", "log"])
def test_units_and_storage_never_change_the_answer(loss, make, draw, table):
    X, raw = table(300, 9)
    y, size = draw(loss, raw), np.geomspace(1e-6, 1e8, 9)
    plain = make(loss, alpha=0.03, l1_ratio=1).fit(X, y)
    for moved in ((X + 1000) * size, scipy.sparse.csr_array((X + 1000) * size)):
        assert_allclose(make(loss, alpha=0.03, l1_ratio=1).fit(moved, y).coef_ * size, plain.coef_, rtol=1e-6)


def test_categories_missing_cells_and_fixed(either_path, r):
    frame = pd.DataFrame({"a": r.normal(size=400), "k": r.choice([*"pqrs"], 400, p=[0.4, 0.2, 0.2, 0.2])})
    frame["held"] = r.normal(size=400)
    y = frame["a"] + (frame["k"] == "q") + 2 * frame["held"] + r.normal(size=400)
    frame.loc[::5, "a"] = np.nan
    model = LinearRegressor(alpha=0.05, l1_ratio=1, standardize=False, fixed={"held": 2}).fit(frame, y)
    X = np.c_[frame["a"].fillna(frame["a"].mean()), pd.get_dummies(frame["k"])[[*"qrs"]], frame["a"].isna()]
    peer = ElasticNet(0.05, l1_ratio=1, tol=1e-14).fit(X, y - 2 * frame["held"])
    assert_allclose(fitted(model), np.insert(fitted(peer), [2, 5], [0, 2]), rtol=1e-7)


@pytest.mark.parametrize("loss", ["squared", "huber", "log"])
def test_a_table_large_enough_for_a_sample(loss, make, draw, table):
    X, raw = table(70_000, 80 if loss == "squared" else 10)  # Narrow least squares needs no sample.
    y = draw(loss, raw)
    model = make(loss, alpha=0.01, l1_ratio=1, standardize=False, bounds={0: (None, 0.2)}).fit(X, y)
    assert model.run_.settings["sample_rows"]
    assert_bottom(model, X, y)


@pytest.mark.parametrize("loss", ["squared", "huber", "log", "softmax"])
@pytest.mark.parametrize("l1_ratio", [0, 0.9])
def test_too_many_columns_in_use_for_a_dense_curvature(loss, l1_ratio, monkeypatch, r, make, draw):
    for limit in ("MOST_FULL_SPARSE", "JOINT_WIDTH"):
        monkeypatch.setattr(proximal_newton, limit, 150)
    X = scipy.sparse.random_array((1500, 400), density=0.03, rng=r, format="csr")
    raw = X @ r.normal(size=400)
    loss, y = ("log", np.digitize(raw, [-1, 1])) if loss == "softmax" else (loss, draw(loss, raw))
    bounds = dict.fromkeys(range(50), (0, 0.5))
    model = make(loss, alpha=3e-4, l1_ratio=l1_ratio, standardize=False, bounds=bounds).fit(X, y)
    assert np.count_nonzero(model.coef_) > 150
    assert_bottom(model, X, y)


def test_a_strong_lasso_leaves_the_mean_and_a_short_budget_is_no_bottom(draw, table):
    X, raw = table(200, 8)
    model = LinearRegressor(alpha=10, l1_ratio=1).fit(X, raw)
    assert_allclose(fitted(model), [raw.mean()] + [0] * 8)
    assert LinearClassifier(alpha=0.01, l1_ratio=1, epochs=1).fit(X, draw("log", raw)).run_.stop == "budget"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"l1_ratio": 1}, 'Add alpha="cv"'),
        ({"alpha": 1, "l1_ratio": 2}, "l1_ratio must be"),
        ({"alpha": 1, "l1_ratio": 1, "learning_rate": 0.1}, "default method"),
        ({"alpha": "cv", "method": "adam"}, "default method"),
        ({"alpha": "auto"}, 'or "cv"'),
        ({"alphas": [1, 2]}, "alphas belongs to"),
        ({"alpha": "cv", "alphas": 20}, "alphas must be a list"),
        ({"alpha": "cv", "alphas": [1, 0]}, "Each of alphas"),
        ({"alpha": "cv", "cv": 1}, "cv must be"),
        ({"alpha": "cv", "cv": "five"}, "cv must be"),
        ({"alpha": "cv", "cv": [([0, 1], [9])]}, "out of bounds"),
        ({"alpha": "cv", "cv": [([0, 1], [])]}, "fold 1 has no rows"),
        ({"alpha": "cv", "cv": [0, 1, 0, 1]}, "pairs of training"),
        ({"alpha": "cv", "cv": []}, "no folds"),
    ],
)
def test_options_that_cannot_be_met(options, words):
    with pytest.raises(InputError, match=words):
        LinearRegressor(**options).fit(np.arange(4.0)[:, None], [1, 3, 2, 5])


class TestBounds:
    @pytest.mark.parametrize("seed", range(10))
    def test_least_squares_lands_exactly_on_them(self, seed, either_path):
        r = np.random.default_rng(seed)
        size = 10 ** r.uniform(-3, 3, 7)
        X = (r.normal(size=(60, 7)) @ r.normal(size=(7, 7)) + 5) * size
        y = X / size @ r.normal(size=7) + r.normal(size=60)
        low, high = np.sort(r.normal(size=(2, 8)), axis=0) / np.r_[1, size]
        low[3:5], high[4:6] = -np.inf, np.inf
        bounds = dict(zip(["intercept", *range(7)], zip(low, high, strict=True), strict=True))
        found = fitted(LinearRegressor(bounds=bounds).fit(X, y))
        peer = lsq_linear(np.c_[np.ones(60), X], y, (low, high), "bvls", tol=1e-14, max_iter=100)
        assert_allclose(found, peer.x, rtol=1e-7)
        assert ((found == high) * 1 - (found == low)).tolist() == peer.active_mask.tolist()

    @pytest.mark.parametrize("loss", LOSSES)
    @pytest.mark.parametrize(("alpha", "l1_ratio"), [(None, 0), (0.02, 0), (0.02, 1)])
    def test_every_loss_and_penalty(self, loss, alpha, l1_ratio, make, draw, table):
        X, raw = table(400, 8)
        y, bounds = draw(loss, raw), {0: (None, 0.1), 1: (0.07, 1), 2: (0, None), 3: (-5, 5)}
        model = make(loss, alpha=alpha, l1_ratio=l1_ratio, standardize=False, bounds=bounds).fit(X, y)
        assert_bottom(model, X, y)
        assert np.ravel(model.coef_)[[0, 2]].tolist() == [0.1, 0]
        assert model.summary(X, y)["note"][1] == "at its bound"

    def test_a_bound_stops_separation_only_in_its_own_direction(self, r):
        X = pd.DataFrame(r.normal(size=(200, 2)), columns=["leak", "b"])
        y = X["leak"] > 0
        capped = LinearClassifier(bounds={"leak": (None, 7)}).fit(X, y)
        assert (capped.coef_[0, 0], kinds(capped)) == (7, [])
        for bounds in ({"leak": (0, None)}, {"b": (-1, 1)}):
            model = LinearClassifier(bounds=bounds).fit(X, y)
            assert kinds(model) == ["separable"]
            assert_allclose(model.coef_, LinearClassifier().fit(X, y).coef_, rtol=1e-6)
            with pytest.warns(DescentWarning, match="'leak'.*no bottom"):
                LinearClassifier(bounds=bounds, alpha=0).fit(X, y)

    def test_repeated_columns_are_still_named(self, draw, table):
        X, raw = table(100, 8)
        X[:, 7] = X[:, 0]
        y = draw("squared", raw)
        model = LinearRegressor(bounds={2: (0, None)}).fit(X, y)
        assert_bottom(model, X, y)
        assert kinds(model) == ["collinear"]
        assert model.coef_[0] == pytest.approx(model.coef_[7], rel=1e-2)


@pytest.mark.parametrize("loss", ["squared", "poisson", "log"])
@pytest.mark.parametrize("bound", [(None, 5), (0, None), (-0.5, 0.5)])
def test_a_bound_beside_powers_of_a_year(loss, bound, r, make, draw):
    year, other = r.uniform(1990, 2020, 400), r.normal(size=400)
    X = np.c_[np.vander(year, 5, increasing=True)[:, 1:], other]
    y = draw(loss, np.sin(0.3 * year) - other)
    model = make(loss, bounds={4: bound}).fit(X, y)
    pinned = make(loss, fixed={4: bound[0]} if bound[0] is not None else None).fit(X, y)
    assert model.run_.converged
    assert model.run_.loss == pytest.approx(pinned.run_.loss, rel=1e-6)


@pytest.mark.parametrize("loss", ["squared", "huber", "poisson"])
@pytest.mark.parametrize("options", [{}, {"bounds": {0: (0, 1)}}, {"alpha": 0.1, "l1_ratio": 1}], ids=str)
def test_no_coefficient_is_free(loss, options, make):
    model = make(loss, fit_intercept=False, **options).fit(np.zeros((5, 2)), [1, 2, 3, 4, 6])
    assert not model.coef_.any()
