"""The remedy for separation, against a linear programme that finds the separated rows exactly."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from scipy.optimize import linprog, minimize
from scipy.special import logsumexp
from sklearn.metrics import log_loss

from downslope import DescentWarning, LinearClassifier, LinearRegressor, load


def kinds(model):
    return [finding.kind for finding in model.run_.findings]


def table(model):
    return np.c_[np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)]


def separated(margins, level=None):
    """Which of the `margins` can grow while none falls, and while the rows of `level` stay as they are."""
    rows, width = margins.shape
    found = linprog(
        np.r_[np.zeros(width), -np.ones(rows)],
        scipy.sparse.hstack([-margins, scipy.sparse.eye(rows)]),
        np.zeros(rows),
        None if level is None else np.c_[level, np.zeros((len(level), rows))],
        None if level is None else np.zeros(len(level)),
        [(None, None)] * width + [(0, 1)] * rows,
    )
    return found.x[width:] > 0.5


def separated_rows(loss, design, y):
    if loss == "log":
        return separated(design * (2 * y - 1)[:, None])
    gone = np.zeros(len(y), bool)
    gone[y == 0] = separated(-design[y == 0], design[y > 0])
    return gone


def awkward(seed, draw):
    """Plain columns first, and then some of each kind that can separate."""
    r = np.random.default_rng(seed)
    loss, rows = ["log", "poisson", "log", "tweedie"][seed % 4], r.integers(200, 500)
    X, level = r.normal(size=(rows, 2)), np.minimum(r.zipf(1.7, rows), 12)
    y = draw(loss, X[:, 0] / 2 - 0.5)
    extra = [(level[:, None] == np.unique(level)[1:]) * 1.0] if r.random() < 0.6 else []
    for kind in r.choice(["flag", "rare", "pair", "inside"], r.integers(1, 3)):
        some = r.random(rows) < r.choice([0.02, 0.1])
        y[some], amounts = 0, some * r.uniform(0.01, 9, rows)
        other = r.normal(size=rows)
        extra += {
            "flag": [some],
            "rare": [amounts],
            "pair": [other, other + amounts],
            "inside": [some, some * other],
        }[kind]
    weight = 10 ** r.uniform(-1, 1, rows) if r.random() < 0.3 else np.ones(rows)
    return loss, np.column_stack([X, *extra]), y, weight


@pytest.mark.parametrize("seed", range(24))
def test_the_others_are_those_of_the_fit_without_the_separated_rows(seed, either_path, make, draw, glm):
    loss, X, y, weight = awkward(seed, draw)
    design = np.c_[np.ones(len(y)), X]
    kept = ~separated_rows(loss, design, y)
    null = null_space(design[kept])
    is_runaway = np.linalg.norm(null, axis=1) > 1e-8
    basis = null_space(null.T)
    family = glm(loss, X[:, :1], y).family
    limit = sm.GLM(y[kept], design[kept] @ basis, family, var_weights=weight[kept]).fit(tol=1e-12)
    coef, error = basis @ limit.params, np.sqrt(np.diag(basis @ limit.cov_params() @ basis.T))
    model = make(loss).fit(X, y, weight)
    summary = model.summary(X, y, weight, errors="textbook")
    assert model.run_.converged
    assert (np.abs(table(model)[0] - coef) / (error + is_runaway))[1:][~is_runaway[1:]].max() < 0.005
    assert_allclose(summary["std_error"].to_numpy()[~is_runaway], error[~is_runaway], rtol=0.02)
    assert summary["p_value"].is_null().to_numpy()[is_runaway & (np.ptp(design, axis=0) > 0)].all()
    assert np.abs(table(model)).max() < 50


@pytest.mark.parametrize("loss", ["log", "poisson"])
@pytest.mark.parametrize("seed", range(4))
def test_units_and_weights_change_nothing(loss, seed, make, draw):
    _, X, y, weight = awkward(4 * seed + (loss == "poisson"), draw)
    r = np.random.default_rng(seed)
    moved = (
        (X + r.normal(0, 10, X.shape[1])) * 10 ** r.uniform(-6, 6, X.shape[1]) * r.choice([-1, 1], X.shape[1])
    )
    plain, other = make(loss).fit(X, y, weight), make(loss).fit(moved, y, weight * 1e7)
    assert_allclose(other.model_.expect(moved), plain.model_.expect(X), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("together", [False, True])
def test_past_two_classes_only_the_impossible_pairs_go(together, either_path, r):
    x, level = r.normal(size=900), r.choice(4, 900, p=[0.5, 0.3, 0.1, 0.1])
    possible = np.ones((900, 3), bool)
    possible[level == 2, 0] = possible[level == 3, 1:] = False
    y = np.where(possible, np.outer(x, [1, 0, -1]) + r.gumbel(size=(900, 3)), -np.inf).argmax(1)
    other = r.normal(size=900) * together
    X = np.column_stack([x, level == 1, (level == 2) + other, level == 3, *[other] * together])

    def loss(params):
        raw = np.c_[np.ones(900), X] @ params.reshape(3, -1).T
        return (logsumexp(np.where(possible, raw, -np.inf), axis=1) - raw[np.arange(900), y]).sum()

    limit = minimize(loss, np.zeros(3 + 3 * X.shape[1])).x.reshape(3, -1)
    model = LinearClassifier().fit(X, y)
    assert_allclose(table(model)[:, 1:3], (limit - limit.mean(axis=0))[:, 1:3], atol=1e-3)
    assert (
        model.summary(X, y)["p_value"].is_null().to_list()
        == [False, False, False, *[True] * (2 + together)] * 3
    )
    assert model.predict_proba(X)[level == 2, 0].mean() < 0.05


@pytest.mark.parametrize("loss", ["log", "poisson"])
def test_a_pure_level_is_never_the_base(loss, r, make, draw, tmp_path):
    frame = pd.DataFrame({"x": r.normal(size=600), "k": r.choice([*"abc"], 600, p=[0.5, 0.3, 0.2])})
    y = draw(loss, frame["x"].to_numpy()) * (frame["k"] != "a")
    make(loss).fit(frame, y).save(tmp_path / "m")
    model, rest = load(tmp_path / "m"), frame["k"] != "a"
    assert "by 'k=a' have" in model.run_.findings[0].message
    summary, without = (
        model.summary(frame, y),
        make(loss).fit(frame[rest], y[rest]).summary(frame[rest], y[rest]),
    )
    assert summary["note"][3] == "base level"
    for column in ("coef", "std_error"):
        assert_allclose(summary[column].to_numpy()[[0, 1, 4]], without[column].to_numpy()[[0, 1, 3]], 1e-5)


def test_runaway_levels_are_shrunk_towards_the_mean_level(r):
    share = 1 / np.arange(1, 601)
    level, x = r.choice(600, 24_000, p=share / share.sum()), r.normal(size=24_000)
    y = r.normal(size=600)[level] * 0.7 + 0.5 * x + r.logistic(size=24_000) > 0.8
    frame = pd.DataFrame({"x": x, "k": level})
    with pytest.warns(DescentWarning, match="too large"):
        model = LinearClassifier(categories=["k"]).fit(frame[:4000], y[:4000])
    with pytest.warns(DescentWarning, match="never saw"):
        held_out = log_loss(y[4000:], model.predict_proba(frame[4000:]))
    assert held_out < log_loss(y[4000:], np.full(20_000, y.mean())) - 0.02
    # At the second stage's bottom, the ridge's pull on a level equals its summed residual.
    is_runaway, effects = model.model_.penalised[2:], model.coef_[0, 1:]
    counts = frame["k"][:4000].value_counts().sort_index().to_numpy()
    residuals = pd.Series(y[:4000] - model.predict_proba(frame[:4000])[:, 1]).groupby(level[:4000]).sum()
    mean = np.average(effects, weights=counts * ~is_runaway)
    assert_allclose(residuals[is_runaway], (effects - mean)[is_runaway], atol=1e-6)
    assert model.run_.loss == pytest.approx(
        log_loss(y[:4000], model.predict_proba(frame[:4000])) + model.model_.penalty(model.model_.table)
    )


def test_a_level_that_is_pure_only_once_others_are_gone(r):
    frame = pd.DataFrame(
        {"x": r.normal(size=3000), "a": r.integers(0, 120, 3000), "b": r.integers(0, 4, 3000)}
    )
    frame.loc[:9, "b"], frame.loc[:9, "a"] = 9, [200] * 5 + [3] * 5
    y = np.r_[[1] * 5, [0] * 5, frame["x"][10:] + r.logistic(size=2990) > 0]
    model = LinearClassifier(categories=["a", "b"]).fit(frame, y)
    assert set(model.coefficient_names_[model.model_.penalised[1:]]) == {"a=200", "b=9"}
    without = LinearClassifier(categories=["a", "b"]).fit(frame[10:], y[10:])
    assert model.coef_[0, 0] == pytest.approx(without.coef_[0, 0], abs=1e-4)


@pytest.mark.parametrize("kind", ["rare", "pair"])
def test_a_large_table_that_starts_from_a_sample(kind, r):
    X = r.normal(size=(150_000, 4))
    y = X[:, 0] + r.logistic(size=150_000) > 0
    X[:, 3] = X[:, 2] * (kind == "pair") + np.r_[r.uniform(1, 9, 20), np.zeros(149_980)]
    y[:20] = False
    model, without = LinearClassifier().fit(X, y), LinearClassifier().fit(X[20:, :3], y[20:])
    assert kinds(model) == ["separable"]
    assert_allclose(model.coef_[0, :2], without.coef_[0, :2], atol=3e-4)


@pytest.mark.parametrize("seed", range(20))
def test_uneven_weights_are_no_separation(seed):
    r = np.random.default_rng(seed)
    X, classes = np.exp(r.normal(size=(80, 3))), 2 + seed % 3
    y = np.r_[
        :classes,
        (X[classes:] @ r.normal(size=(3, classes)) / 2 + r.gumbel(size=(80 - classes, classes))).argmax(1),
    ]
    assert kinds(LinearClassifier().fit(X, y, 10 ** r.uniform(-6, 6, 80))) == kinds(
        LinearClassifier().fit(X, y)
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_with_no_penalty_a_light_row_still_leaves_no_bottom(classes, r):
    X = np.c_[r.normal(size=200), np.arange(200) == 0]
    with pytest.warns(DescentWarning, match="'x1'.*no bottom"):
        model = LinearClassifier(alpha=0).fit(X, np.arange(200) % classes, np.r_[1e-14, np.ones(199)])
    assert model.run_.stop == "unbounded"


def test_a_tweedie_level_with_no_events_near_a_power_of_two(r, draw):
    X = np.c_[r.normal(size=300), np.arange(300) < 9]
    y = draw("tweedie", X[:, 0] / 2) * (1 - X[:, 1])
    model = LinearRegressor("tweedie", power=1.97).fit(X, y)
    assert model.coef_[0] == pytest.approx(
        LinearRegressor("tweedie", power=1.97).fit(X[9:, :1], y[9:]).coef_[0]
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("classes", [2, 3, 4])
def test_a_few_rows_that_two_columns_separate_in_a_large_table(classes, seed):
    r, rows = np.random.default_rng(seed), 110_000 if seed % 3 else 70_000
    x, a = r.normal(size=rows), r.integers(0, 5, rows)
    y = (np.outer(x, range(classes)) + r.gumbel(size=(rows, classes))).argmax(1) * (np.arange(rows) >= 12)
    weight = r.lognormal(size=rows) if seed % 2 else None
    model = LinearClassifier().fit(np.c_[x, a, a + (np.arange(rows) < 12)], y, weight)
    assert model.model_.penalised.tolist() == [False, False, True, True]


def test_a_rare_column_over_many_orders_of_size(r):
    X = np.c_[r.normal(size=1000), np.r_[np.geomspace(1e-4, 1e6, 60), np.zeros(940)]]
    y = (X[:, 0] + r.logistic(size=1000) > 0) & (X[:, 1] == 0)
    table, without = LinearClassifier().fit(X, y).summary(X, y), X[60:, :1]
    expected = LinearClassifier().fit(without, y[60:]).summary(without, y[60:])
    assert_allclose(table[:2].select("coef", "std_error"), expected.select("coef", "std_error"), 1e-4)


def test_a_number_that_only_some_rows_of_a_rare_class_have(r):
    """A date of cancellation. The intercept runs away with the flag for its missing cells."""
    y = np.arange(3000) < 60
    X = np.c_[r.normal(size=(3000, 6)), np.where(np.arange(3000) < 56, r.uniform(0, 300, 3000), np.nan)]
    model = LinearClassifier().fit(X, y)
    assert (model.run_.stop, kinds(model)) == ("converged", ["separable"])
    assert model.predict_proba(X)[:56, 1].mean() > 0.8
