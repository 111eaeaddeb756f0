"""Right answers, against statsmodels, scikit-learn and closed forms."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import HuberRegressor, LogisticRegression, Ridge

from downslope import DescentWarning, InputError, LinearClassifier, LinearRegressor

KM = np.array([[30, 50, 80, 100, 130, 160, 200, 240, 270, 300.0]]).T
HOURS = [10, 11, 17, 17, 23, 24, 31, 33, 40, 44]


def fitted(model):
    return np.r_[model.intercept_, np.ravel(model.coef_)]


def kinds(model):
    return [finding.kind for finding in model.run_.findings]


def test_the_deliveries_in_km():
    model = LinearRegressor().fit(KM, HOURS)
    assert (round(model.coef_[0], 4), round(model.intercept_, 2)) == (0.1241, 5.64)
    assert model.run_.converged
    assert model.run_.loss == pytest.approx(np.mean((model.predict(KM) - HOURS) ** 2))
    assert model.run_.history.loss[0] == pytest.approx(np.var(HOURS))
    assert model.run_.params["intercept"] == model.intercept_
    assert model.run_.explain().startswith("Reached the bottom")
    assert not model.run_.findings


@pytest.mark.parametrize("loss", ["squared", "log", "poisson"])
def test_columns_of_any_size_with_weights_and_offset(loss, either_path, r, make, draw, exact):
    z = r.normal(size=(700, 11))
    X = z * np.geomspace(0.01, 1e5, 11) + r.normal(size=11)
    offset, weight = r.normal(size=700) / 3, r.uniform(0.5, 2, 700)
    y = draw(loss, z @ r.normal(size=11) / 4 + offset)
    model = make(loss).fit(X, y, weight, offset)
    assert_allclose(fitted(model), exact(loss, X, y, offset=offset, var_weights=weight), rtol=1e-7)
    assert not model.run_.findings


@pytest.mark.parametrize(("loss", "power"), [("gamma", None), ("tweedie", 1.5), ("tweedie", 2)])
def test_gamma_and_tweedie(loss, power, r, draw, exact):
    X, family = r.uniform(0, 5000, size=(500, 2)), "gamma" if power == 2 else loss
    y = draw(family, X @ [2e-4, -1e-4]) * 1e4
    assert_allclose(fitted(LinearRegressor(loss, power=power).fit(X, y)), exact(family, X, y), rtol=1e-7)


@pytest.mark.parametrize("loss", ["squared", "log", "poisson"])
@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
def test_unix_time(loss, store, r, make, draw, exact):
    X = 1.7e9 + r.uniform(0, 86400, (2000, 1))
    y = draw(loss, (X[:, 0] - X.mean()) / 30000)
    assert_allclose(fitted(make(loss).fit(store(X), y)), exact(loss, X, y), rtol=1e-7)


def test_float32_is_the_float64_fit_of_the_same_numbers(either_path, r):
    X = r.normal(2e4, 1, (3000, 9)).astype(np.float32)
    y = 2 * X[:, 0].astype(float) + r.normal(size=3000)
    single, double = LinearRegressor().fit(X, y), LinearRegressor().fit(X.astype(float), y)
    assert_allclose(single.coef_, double.coef_, rtol=1e-9)
    assert_allclose(single.predict(X), double.predict(X.astype(float)), rtol=1e-12)
    assert single.coef_[0] == pytest.approx(2, abs=0.1)


def test_softmax(either_path, r):
    X = r.normal(size=(900, 4)) * [1, 100, 0.01, 1]
    y = (X / X.std(0) @ r.normal(size=(4, 4)) + r.gumbel(size=(900, 4))).argmax(1)
    model = LinearClassifier().fit(X, y)
    table = np.c_[model.intercept_, model.coef_]
    reference = sm.MNLogit(y, sm.add_constant(X)).fit(disp=False, tol=1e-12)
    assert_allclose((table[1:] - table[0]).T, reference.params, rtol=1e-7)
    assert_allclose(table.sum(axis=0), 0, atol=1e-10)
    assert_allclose(model.predict_proba(X), reference.predict(), atol=1e-9)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge(standardize, fit_intercept, r):
    X = np.c_[r.normal(3, [1, 20], (200, 2)), r.choice([2, 7], 200)]
    y = X @ [1, 0.1, -1] + r.normal(size=200)
    unit = np.r_[X[:, :2].std(0), 5] if standardize else 1.0
    options = {"alpha": 0.3, "standardize": standardize, "fit_intercept": fit_intercept}
    reference = Ridge(0.3 * 200, fit_intercept=fit_intercept).fit(X / unit, y)
    model = LinearRegressor(**options).fit(X, y)
    assert_allclose(fitted(model), np.r_[reference.intercept_, reference.coef_ / unit], rtol=1e-9)
    assert model.alpha_ == 0.3
    classes = np.digitize(y, np.quantile(y, [0.3, 0.6]))
    peer = LogisticRegression(C=1 / 60, fit_intercept=fit_intercept, solver="newton-cholesky", tol=1e-13)
    assert_allclose(
        LinearClassifier(**options).fit(X, classes).coef_, peer.fit(X / unit, classes).coef_ / unit, 1e-6
    )


@pytest.mark.parametrize("loss", ["squared", "log", "poisson"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_wide_ridge_takes_few_steps(loss, fit_intercept, r, make, draw):
    X = np.c_[r.normal(size=(60, 1200)).cumsum(axis=1) / 30 + 3, np.zeros(60)]
    y, weight, offset = draw(loss, X[:, 900] - 3), r.uniform(1, 2, 60), r.normal(size=60) / 3
    options = {"alpha": 0.01, "fit_intercept": fit_intercept, "fixed": {5: 0.1}}
    wide = make(loss, **options).fit(X, y, weight, offset)
    assert wide.run_.epochs < 20
    assert_allclose(
        fitted(wide),
        fitted(make(loss, **options).fit(scipy.sparse.csr_array(X), y, weight, offset)),
        atol=1e-4,
    )


@pytest.mark.parametrize("classes", [2, 4])
def test_a_wide_table_with_gaps_and_a_category(classes, r, monkeypatch):
    X = (
        pd.DataFrame(r.normal(size=(40, 1100)).cumsum(axis=1))
        .add_prefix("c")
        .assign(k=r.choice([*"abc"], 40))
    )
    X.loc[::7, "c3"], y = np.nan, np.arange(40) % classes
    wide = LinearClassifier(alpha=0.1).fit(X, y)
    assert wide.run_.epochs < 20
    monkeypatch.setattr("downslope.models.linear.backends.costs.WOODBURY_ROWS", 0)
    assert_allclose(fitted(wide), fitted(LinearClassifier(alpha=0.1).fit(X, y)), atol=1e-6)


def test_class_weight(r, draw):
    X = r.normal(size=(500, 2))
    y = np.array(["no", "yes"])[draw("log", X[:, 0] - 2)]
    for choice in ("balanced", {"yes": 3.5}):
        peer = LogisticRegression(C=np.inf, class_weight=choice, solver="newton-cholesky", tol=1e-12).fit(
            X, y
        )
        assert_allclose(fitted(LinearClassifier(class_weight=choice).fit(X, y)), fitted(peer), rtol=1e-7)


def test_huber_shrugs_off_wild_targets_in_any_units(r):
    z = r.normal(size=(2000, 3))
    y = 100 + z @ [3, 2, 1] + r.normal(size=2000)
    y[:200] = r.normal(0, 1e7, 200)
    model = LinearRegressor("huber").fit(z * [1, 1e3, 1e6], y)
    assert model.run_.converged
    assert_allclose(fitted(model) * [1, 1, 1e3, 1e6], [100, 3, 2, 1], atol=0.15)


@pytest.mark.parametrize("alpha", [0, 0.05])
def test_huber_agrees_with_scikit_learn(alpha, either_path, r, draw):
    X = r.normal(size=(400, 3))
    y = draw("huber", X @ [1, 2, 3] + 5)
    peer = HuberRegressor(alpha=alpha * 400, tol=1e-12, max_iter=1000).fit(X, y)
    model = LinearRegressor("huber", alpha=alpha, standardize=False).fit(X, y)
    assert_allclose(fitted(model), fitted(peer), rtol=1e-4)
    assert model.model_.loss.shape == pytest.approx(peer.scale_, rel=1e-4)


@pytest.mark.parametrize("loss", ["squared", "huber", "poisson", "gamma"])
@pytest.mark.parametrize("slope", [0.0, 0.01])
def test_an_exact_fit_is_a_bottom(loss, slope):
    raw = 2 + slope * KM[:, 0]
    model = LinearRegressor(loss).fit(KM, np.exp(raw) if loss in ("poisson", "gamma") else raw)
    assert model.run_.converged
    assert_allclose(fitted(model), [2, slope], atol=1e-8)


def test_a_column_given_twice_and_all_the_dummies(either_path, r):
    x, dummies = r.normal(size=300), np.eye(3)[r.integers(0, 3, 300)]
    X = pd.DataFrame(np.c_[x, 10 * x, dummies, r.normal(size=300)], columns=[*"abcdef"])
    y = 2 * x + dummies @ [1, 0, -1] + r.normal(size=300)
    model = LinearRegressor().fit(X, y)
    assert_allclose(model.predict(X), sm.OLS(y, X.drop(columns="b")).fit().fittedvalues, atol=1e-10)
    assert model.coef_[0] == pytest.approx(10 * model.coef_[1])
    assert np.abs(model.coef_).max() < 1.5
    assert kinds(model) == ["collinear"]
    assert "'a', 'b', 'c', 'd' and 'e' " in model.run_.findings[0].message
    for classes in (y > 0, np.digitize(y, [-1, 1])):
        plain = LinearClassifier().fit(X[[*"acdf"]], classes).predict_proba(X)
        assert_allclose(LinearClassifier().fit(X, classes).predict_proba(X), plain, atol=1e-8)


def test_a_constant_column_has_no_effect_unless_it_is_the_intercept():
    X = np.c_[np.full(10, 0.1), KM]
    model = LinearRegressor().fit(X, HOURS)
    assert model.coef_[0] == 0
    assert kinds(model) == ["constant_column"]
    assert_allclose(LinearRegressor(fit_intercept=False).fit(X, HOURS).coef_, [56.37462236, 0.12411883], 1e-7)
    assert LinearRegressor().fit(X[:, :1], HOURS).intercept_ == np.mean(HOURS)
    assert LinearRegressor().fit(X[:1], HOURS[:1]).predict(X).tolist() == [10] * 10


def test_fixed_coefficients():
    assert LinearRegressor(fixed={"intercept": 6}).fit(KM, HOURS).coef_ == pytest.approx(0.122366, abs=1e-6)
    assert_allclose(fitted(LinearRegressor(fixed={0: 0.1}).fit(KM, HOURS)), [25 - 15.6, 0.1])
    assert_allclose(fitted(LinearRegressor(fixed={"x0": 0.1, "intercept": 1}).fit(KM, HOURS)), [1, 0.1])


def test_missing_numbers_get_the_mean_and_a_flag(either_path, r, exact):
    X = r.normal(5, 1, (400, 9))
    y = X @ r.normal(size=9) + r.normal(size=400)
    X[::7, 1] = np.nan
    filled = np.c_[np.where(np.isnan(X), np.nanmean(X, 0), X), np.isnan(X[:, 1])]
    model = LinearRegressor().fit(X, y)
    assert model.coefficient_names_[-2:].tolist() == ["x8", "x1 (missing)"]
    assert_allclose(fitted(model), exact("squared", filled, y), rtol=1e-8)
    assert_allclose(model.predict(X), model.intercept_ + filled @ model.coef_)
    assert model.predict([[np.nan, *X[1, 1:]]]) == pytest.approx(model.predict([[X[:, 0].mean(), *X[1, 1:]]]))


def test_budget_callback_and_tol(r, draw):
    X = r.normal(size=(300, 3))
    y, seen = draw("log", X[:, 0]), []
    short = LinearClassifier(epochs=1).fit(X, y).run_
    assert (short.stop, short.epochs, short.findings) == ("budget", 1, [])
    run = LinearClassifier(callback=lambda run: seen.append(run.loss) or run.epochs == 2).fit(X, y).run_
    assert (run.stop, seen) == ("interrupted", run.history.loss[1:])
    assert LinearClassifier(tol=1e-2).fit(X, y).run_.epochs < LinearClassifier().fit(X, y).run_.epochs


class TestTheDefaultPenalty:
    @pytest.mark.parametrize("classes", [2, 3])
    def test_separable_classes(self, classes, r):
        X = pd.DataFrame(r.normal(size=(300, 3)), columns=["leak", "b", "c"])
        y = np.digitize(X["leak"], [0, 0.8][: classes - 1])
        model = LinearClassifier().fit(X, y)
        assert kinds(model) == ["separable"]
        assert "by 'leak'," in model.run_.findings[0].message
        assert model.run_.converged
        assert_allclose(model.coef_, LinearClassifier(alpha=1 / 300).fit(X, y).coef_)
        with pytest.warns(DescentWarning, match="'leak'.*no bottom"):
            assert LinearClassifier(alpha=0).fit(X, y).run_.stop == "unbounded"

    @pytest.mark.parametrize("loss", ["log", "poisson"])
    @pytest.mark.parametrize("values", [(0, 1), (5, -3)])
    def test_a_pure_flag_is_penalised_alone(self, loss, values, either_path, r, make, draw):
        X = pd.DataFrame({"x": r.normal(size=500), "flag": np.take(values, np.arange(500) < 10)})
        y = draw(loss, X["x"].to_numpy()) * (np.arange(500) >= 10)
        model = make(loss).fit(X.assign(fine=r.integers(0, 2, 500)), y)
        assert kinds(model) == ["separable"]
        assert "by 'flag' have" in model.run_.findings[0].message
        assert model.model_.penalised.tolist() == [False, False, True, False]
        assert 0.5 < abs(np.ravel(model.coef_)[1] * (values[1] - values[0])) < 4

    @pytest.mark.parametrize("loss", ["log", "poisson"])
    def test_some_rows_separable_by_a_number(self, loss, r, make, draw):
        X = np.c_[r.normal(size=600), np.r_[r.uniform(1, 5, 30), np.zeros(570)]]
        y = draw(loss, X[:, 0]) * (X[:, 1] == 0)
        for columns in (X, X @ [[1, 1], [0, 1]]):
            model = make(loss).fit(columns, y)
            assert kinds(model) == ["separable"]
            assert np.abs(model.coef_).max() < 8

    @pytest.mark.parametrize(
        ("pure", "penalised"), [("c", [False, False, True]), ("a", [True, False, False])]
    )
    def test_a_pure_level(self, pure, penalised, r):
        level = r.choice([*"abc"], 300, p=[0.5, 0.4, 0.1])
        model = LinearClassifier().fit(pd.DataFrame({"k": level}), (r.random(300) < 0.5) & (level != pure))
        assert model.model_.penalised[1:].tolist() == penalised
        assert f"by 'k={pure}' have" in model.run_.findings[0].message

    def test_separable_classes_under_a_textbook_rule(self, r):
        X = r.normal(size=(100, 2))
        found = LinearClassifier(method="gd").fit(X, X[:, 0] > 0)
        assert_allclose(found.coef_, LinearClassifier().fit(X, X[:, 0] > 0).coef_, atol=1e-4)
        by_hand = LinearClassifier(learning_rate=0.1, epochs=5).fit(X, X[:, 0] > 0)
        assert kinds(found) == kinds(by_hand) == ["separable"]
        assert by_hand.alpha_ == 0

    @pytest.mark.parametrize("loss", ["log", "tweedie"])
    def test_nearly_separable_heavy_tails_always_end_at_a_bottom(self, loss, r, make, draw):
        for _ in range(150):
            X = np.c_[r.standard_cauchy((30, 6)), r.normal(size=(30, 6)) * (r.random((30, 6)) < 0.1)]
            y = np.r_[0, 1, draw(loss, np.tanh(X[2:, 0]) - 1)]
            assert make(loss, fit_intercept=False).fit(X, y).run_.converged

    def test_one_far_row_is_not_separation(self, r, draw, exact):
        X = r.normal(size=(500, 2))
        X[0, 0] = 3e4
        y = draw("log", X[:, 0])
        model = LinearClassifier().fit(X, y)
        assert not model.run_.findings
        assert_allclose(fitted(model), exact("log", X[1:], y[1:]), rtol=1e-6)

    def test_more_columns_than_rows(self, r):
        X, y = r.normal(size=(20, 50)), r.normal(size=20)
        model = LinearRegressor().fit(X, y)
        assert_allclose(model.coef_, Ridge(1.0).fit(X / X.std(0), y).coef_ / X.std(0), rtol=1e-7)
        assert 'alpha="cv"' in model.run_.findings[0].message

    @pytest.mark.parametrize("others", [5, 1700])
    def test_many_levels(self, others, either_path, r):
        frame = pd.DataFrame(
            {"x": r.normal(size=6000), "a": r.integers(0, 2000, 6000), "b": r.integers(0, others, 6000)}
        )
        y = frame["x"] + np.sin(frame["a"]) + np.cos(frame["b"]) + r.normal(size=6000)
        model = LinearRegressor(categories=["a", "b"]).fit(frame, y)
        error, coef = y - model.predict(frame), pd.Series(model.coef_, model.coefficient_names_)
        for name in "ab":  # With no penalty, each level's residuals sum to zero.
            assert_allclose(error.groupby(frame[name]).sum(), 0, atol=1e-4)
            assert coef[f"{name}={frame[name].mode()[0]}"] == 0
        assert (model.alpha_, kinds(model)) == (0, ["few_rows"])
        assert 'alpha="cv"' in model.run_.findings[0].message

    def test_rare_levels_beside_common_ones_are_named(self, r):
        frame = pd.DataFrame({"k": np.r_[r.integers(0, 3, 2000), 3:103], "other": r.integers(0, 3, 2100)})
        (finding,) = LinearRegressor(categories=["k", "other"]).fit(frame, r.normal(size=2100)).run_.findings
        assert finding.message.startswith("100 levels of 'k' have under 10 rows")

    def test_the_unit_of_the_weights_changes_no_ridge(self, r):
        X, y, weight = r.normal(size=(20, 50)), r.normal(size=20), r.uniform(0.01, 1, 20)
        shares, people = (LinearRegressor().fit(X, y, weight * unit) for unit in (1e-3, 1e6))
        assert kinds(people) == ["too_few_rows"]
        assert_allclose(shares.coef_, people.coef_)

    def test_the_base_has_the_most_exposure(self, r):
        frame, years = pd.DataFrame({"k": [*"aaab"] * 50}), np.array([0.1, 0.1, 0.1, 1.0] * 50)
        model = LinearRegressor("poisson").fit(frame, r.poisson(5 * years), offset=np.log(years))
        assert model.coef_[0] != 0 == model.coef_[1]


def test_the_target_among_the_columns_warns(r):
    table = pd.DataFrame({"km": r.random(50), "hours": r.random(50)})
    with pytest.warns(DescentWarning, match="'hours' is also a column of X"):
        LinearRegressor().fit(table, table["hours"])
    assert not LinearRegressor().fit(table, table["hours"] ** 2).run_.findings


def test_numbers_held_as_text_warn(r):
    table = pd.DataFrame({"km": r.random(200).round(2).astype(str), "x": r.random(200)})
    table.loc[3, "km"] = "?"
    with pytest.warns(DescentWarning, match="'km' holds numbers as text"):
        LinearRegressor().fit(table, table["x"].to_numpy())
    named = LinearRegressor(categories=["km"]).fit(table, table["x"].to_numpy())
    assert not any(finding.fault for finding in named.run_.findings)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({}, "orders.csv", "X is a path"),
        ({"device": "gpu"}, [[1], [2], [4]], "'cuda' for a GPU"),
        ({"bounds": {"c": (0, 1)}}, pd.DataFrame({"c": [*"aba"]}), "such as 'c=a'"),
    ],
)
def test_a_slip_is_named(options, X, message):
    with pytest.raises(InputError, match=message):
        LinearRegressor(**options).fit(X, [1, 2, 3])


def test_softmax_sees_separation_under_a_tiny_loss():
    X, y = np.array([[0], [0], [1], [2], [1], [2], [1]]), [0, 0, 1, 2, 0, 2, 1]
    model = LinearClassifier().fit(X, y, [13.9, 29.6, 1.3, 0.011, 1.7e-5, 54.1, 0.89])
    assert [finding.kind for finding in model.run_.findings] == ["separable"]


@pytest.mark.parametrize("noise", [1.0, 1e-4, 1e-9])
def test_least_squares_keeps_its_digits_near_an_exact_fit(noise, either_path, r):
    X = r.normal(size=(300, 4))
    y = X @ [1, -2, 3, 4] + noise * r.normal(size=300)
    model, design = LinearRegressor().fit(X, y), np.c_[X, np.ones(300)]
    exact, squares = np.linalg.lstsq(design, y)[:2]
    assert_allclose(model.coef_, exact[:4], rtol=1e-12)
    assert_allclose(model.run_.loss, squares / 300, rtol=1e-13 / noise)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("columns", [8, 13, 40])
def test_column_major_rows_give_the_same_fit(columns, dtype, either_path, r):
    X = r.normal(5, 1, (1000, columns)).astype(dtype)
    y = X[:, 0] + r.logistic(size=1000) > 5
    X[r.random(X.shape) < 0.01 * (np.arange(columns) % 5 == 0)] = np.nan
    by_row = LinearClassifier(alpha=0.01).fit(X, y).coef_
    assert_allclose(LinearClassifier(alpha=0.01).fit(np.asfortranarray(X), y).coef_, by_row, atol=1e-8)


@pytest.mark.parametrize("columns", [20, 90])
def test_separation_along_a_mix_of_columns_in_a_medium_table(columns, either_path, r):
    X = r.normal(size=(3000, columns))
    y = X[:, 2] + r.logistic(size=3000) > 0
    X[:, 1] = X[:, 0] + (np.arange(3000) < 200) * (2 * y - 1) * r.uniform(0.5, 1, 3000)
    assert [finding.kind for finding in LinearClassifier().fit(X, y).run_.findings] == ["separable"]
