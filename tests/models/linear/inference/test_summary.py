import json
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose

from downslope import DescentWarning, LinearClassifier, LinearRegressor, load


@pytest.fixture
def X(r):
    return r.normal(size=(400, 3)) * [1, 10, 0.1] + [0, 50, 2]


def signal(X):
    return (X - [0, 50, 2]) @ [0.5, 0.02, 0.0]


def agrees(table, reference):
    assert_allclose(table["coef"], reference.params, rtol=1e-6)
    assert_allclose(table["std_error"], reference.bse, rtol=1e-6)
    assert_allclose(table["p_value"], reference.pvalues, rtol=1e-5)
    assert_allclose(table.select("low", "high"), reference.conf_int(), rtol=1e-6)


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("loss", ["log", "poisson", "gamma", "tweedie"])
def test_agrees_with_statsmodels(loss, robust, X, r, make, draw, glm):
    offset = r.normal(size=len(X)) / 4
    y = draw(loss, signal(X) + offset)
    table = make(loss).fit(X, y, offset=offset).summary(X, y, offset=offset, errors="textbook", robust=robust)
    agrees(table, glm(loss, X, y, "HC0" if robust else "nonrobust", offset=offset))


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("robust", [False, True])
def test_least_squares_with_precision_weights(robust, store, X, r, draw):
    y, weight = draw("squared", signal(X)), r.uniform(0.1, 1, len(X))
    table = (
        LinearRegressor()
        .fit(store(X), y, weight)
        .summary(store(X), y, weight, errors="textbook", robust=robust)
    )
    agrees(table, sm.WLS(y, sm.add_constant(X), weight).fit(cov_type="HC1" if robust else "nonrobust"))


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("loss", ["squared", "gamma", "huber"])
def test_whole_weights_are_repeats(loss, robust, X, r, make, draw):
    y, weight = draw(loss, signal(X)), r.integers(0, 4, len(X))
    model = make(loss).fit(X, y, weight)
    repeated = model.summary(X.repeat(weight, 0), y.repeat(weight), robust=robust)
    assert_allclose(
        model.summary(X, y, weight, robust=robust, repeats=True)["p_value"], repeated["p_value"], rtol=1e-7
    )


def test_softmax_errors_are_those_of_centred_coefficients(X, r):
    y = (np.outer(signal(X), [1, 0, -1]) + r.gumbel(size=(len(X), 3))).argmax(1)
    table = LinearClassifier().fit(X, y).summary(X, y)
    reference = sm.MNLogit(y, sm.add_constant(X)).fit(disp=False, tol=1e-12)
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(4))
    assert_allclose(
        table["std_error"], np.sqrt(np.diag(centring @ reference.cov_params() @ centring.T)), 1e-6
    )
    assert table["class"].to_list() == [label for label in "012" for _ in range(4)]


def test_levels_have_exposure_and_ratios_also_after_saving(r, glm, tmp_path):
    frame = pd.DataFrame({"area": r.choice(["a", "b", "c"], 900, p=[0.2, 0.5, 0.3])})
    years = r.uniform(0.2, 1, 900)
    y = r.poisson(years * frame["area"].map({"a": 2, "b": 1, "c": 0.5}))
    LinearRegressor("poisson").fit(frame, y, offset=np.log(years)).save(tmp_path / "m")
    table = load(tmp_path / "m").summary(frame, y, offset=np.log(years))
    rates = np.array([y[frame["area"] == area].sum() / years[frame["area"] == area].sum() for area in "abc"])
    assert table["term"].to_list() == ["intercept", "area=a", "area=b", "area=c"]
    assert_allclose(table["ratio"][1:], rates / rates[1])
    assert_allclose(table["exposure"][1:], [years[frame["area"] == area].sum() for area in "abc"])
    assert table["weight"][2] == (frame["area"] == "b").sum()
    assert table["note"].to_list() == [None, None, "base level", None]
    dummies = np.column_stack([frame["area"] == area for area in "ac"]).astype(float)
    agrees(table[[0, 1, 3]], glm("poisson", dummies, y, offset=np.log(years)))


@pytest.mark.parametrize("robust", [False, True])
def test_a_large_category_is_accounted_for(robust, r):
    frame = pd.DataFrame({"x": r.normal(size=3000), "town": r.integers(0, 150, 3000)})
    y = frame["x"] + np.sin(frame["town"]) + r.normal(size=3000)
    table = (
        LinearRegressor(alpha=0, categories=["town"])
        .fit(frame, y)
        .summary(frame, y, errors="textbook", robust=robust)
    )
    dummies = pd.get_dummies(frame["town"], dtype=float).drop(columns=frame["town"].mode()[0])
    reference = sm.OLS(y.to_numpy(), np.c_[np.ones(3000), frame["x"], dummies])
    agrees(table.drop_nulls("p_value"), reference.fit(cov_type="HC1" if robust else "nonrobust"))


def test_says_why_a_coefficient_has_no_p_value(r):
    frame = pd.DataFrame(r.normal(size=(600, 3)), columns=["x", "twice", "pinned"])
    frame = frame.assign(again=frame["twice"], flat=1.0, town=r.integers(0, 40, 600).astype(str))
    y = frame["x"] + r.normal(size=600)
    table = LinearRegressor(fixed={"pinned": 0.5}).fit(frame, y).summary(frame, y)
    notes = dict(table.select("term", "note").iter_rows())
    assert table.drop_nulls("p_value")["term"].to_list()[:3] == ["intercept", "x", "town=0"]
    assert (notes["pinned"], notes["flat"]) == ("fixed", "constant column")
    assert "repeats" in notes["twice"]
    ridge = LinearRegressor(alpha=0.1).fit(frame[["x"]], y).summary(frame, y)
    assert ridge["p_value"].null_count() == 2
    assert "penalised" in ridge["note"][1]


def test_nist_coefficients_and_deviations(shared):
    problems = json.loads((shared / "nist" / "problems.json").read_text())
    linear = [problem for problem in problems if problem["kind"] == "linear"]
    assert len(linear) == 11
    for problem in linear:
        x, name, through_zero = np.array(problem["x"]), problem["name"], problem["name"].startswith("NoInt")
        X = (
            x.T
            if x.ndim == 2
            else x[:, None] ** np.arange(1, len(problem["certified_params"]) + through_zero)
        )
        model = LinearRegressor(fit_intercept=not through_zero).fit(X, problem["y"])
        table = model.summary(X, problem["y"])
        assert model.run_.converged
        assert not model.run_.findings
        assert_allclose(
            table["coef"], problem["certified_params"], 1e-5 if name == "Wampler5" else 1e-6, err_msg=name
        )
        if all(problem["certified_sd"]):
            assert_allclose(table["std_error"], problem["certified_sd"], 1e-6, err_msg=name)


def test_other_rows_get_a_warning(X, r):
    y, weight = r.normal(size=len(X)), np.full(len(X), 2)
    with pytest.warns(DescentWarning, match="total weight of 800, but these have 400"):
        LinearRegressor().fit(X, y, weight).summary(X, y)


@pytest.mark.parametrize("loss", ["squared", "huber", "gamma"])
def test_the_kernels_give_the_same_errors(loss, r, make, draw, monkeypatch):
    X = r.normal(size=(400, 9))
    y, weight = draw(loss, X[:, 0] / 2), r.random(400)
    X[::9, 2] = np.nan
    model = make(loss).fit(X, y, weight)
    by_arrays = model.summary(X, y, weight)["std_error"]
    monkeypatch.setattr("downslope.models.jit.thresholds.COVARIANCE_WORK", 0)
    assert_allclose(model.summary(X, y, weight)["std_error"], by_arrays, rtol=1e-9)


@pytest.mark.parametrize("levels", [5, 150])
def test_the_default_sandwich_is_hc2(levels, r):
    frame = pd.DataFrame({"x": r.normal(size=2000), "town": r.integers(0, levels, 2000)})
    y, weight = frame["x"] + r.normal(size=2000), r.lognormal(size=levels)[frame["town"]]
    table = LinearRegressor(categories=["town"]).fit(frame, y, weight).summary(frame, y, weight)
    base = pd.Series(weight).groupby(frame["town"]).sum().idxmax()
    design = np.c_[np.ones(2000), frame["x"], pd.get_dummies(frame["town"], dtype=float).drop(columns=base)]
    reference = sm.WLS(y.to_numpy(), design, weight).fit(cov_type="HC2")
    ratio = table.drop_nulls("p_value")["std_error"].to_numpy() / reference.bse
    assert (
        np.mean(np.isclose(ratio, 1, rtol=1e-6)) > 0.97
    )  # The others have the floor for levels of few rows.
    assert ratio.min() > 1 - 1e-6
    assert table["method"][0] == "sandwich HC2, since the weights are uneven"


@pytest.mark.parametrize("loss", ["squared", "log", "poisson", "gamma", "huber"])
@pytest.mark.parametrize("is_even", [False, True])
def test_the_unit_of_the_weights_changes_no_error(loss, is_even, X, r, make, draw):
    y, weight = draw(loss, signal(X)), np.ones(len(X)) if is_even else r.integers(1, 9, len(X))
    one, other = (make(loss).fit(X, y, each).summary(X, y, each) for each in (weight * 1000, weight / 777))
    assert_allclose(one.select("coef", "std_error", "low"), other.select("coef", "std_error", "low"), 1e-6)


@pytest.mark.parametrize("loss", ["squared", "huber", "gamma"])
@pytest.mark.parametrize("levels", [3, 120])
def test_a_sandwich_has_no_p_value_for_a_single_row(loss, levels, r, make, draw):
    frame = pd.DataFrame({"x": np.r_[np.nan, r.normal(size=1199)], "k": np.r_[np.arange(1199) % levels, 999]})
    y = draw(loss, np.zeros(1200))
    table = make(loss, categories=["k"]).fit(frame, y).summary(frame, y, robust=True)
    refused = table.filter(table["note"].str.contains("single row"))
    assert refused["term"].to_list() == ["k=999", "x (missing)"]
    assert refused["p_value"].null_count() == 2


@pytest.mark.parametrize("people", [12, 60, 300])
def test_a_column_that_a_category_absorbs(people, r):
    person = np.repeat(np.arange(people), 12)
    frame = pd.DataFrame(
        {"x": r.normal(size=len(person)), "born": r.normal(size=people)[person], "person": person}
    )
    y = frame["x"] + r.normal(size=len(person))
    model = LinearRegressor(categories=["person"]).fit(frame, y)
    assert model.run_.findings[0].message.startswith("'born' is absorbed by 'person'.")
    table, rest = model.summary(frame, y).drop_nulls("p_value"), frame.drop(columns="born")
    without = LinearRegressor(categories=["person"]).fit(rest, y).summary(rest, y)
    assert table["term"].to_list() == ["x"]
    assert_allclose(table.select("coef", "std_error"), without[1].select("coef", "std_error"))


@pytest.mark.parametrize("rows", [4, 100])
def test_classes_with_few_rows_a_level_warn_and_get_no_intervals(rows, r):
    level = np.repeat(np.arange(60 if rows == 100 else 300), rows)
    frame = pd.DataFrame({"x": r.normal(size=len(level)), "k": level})
    y = frame["x"] + r.normal(size=300)[level] + r.logistic(size=len(level)) > 0
    with pytest.warns(DescentWarning, match="'k' have about 4 rows") if rows == 4 else nullcontext():
        model = LinearClassifier(categories=["k"]).fit(frame, y)
    assert (model.summary(frame, y)["low"][1] is None) == (rows == 4)


def test_counts_in_any_unit_get_the_same_errors(X, draw):
    y = draw("poisson", signal(X))
    plain, *others = (
        LinearRegressor("poisson").fit(X, y * unit).summary(X, y * unit) for unit in (1, 1e-3, 50)
    )
    assert (plain["method"][0], round(plain["dispersion"][0])) == ("textbook", 1)
    for other in others:
        assert_allclose(other["std_error"], plain["std_error"], rtol=0.15)


@pytest.mark.parametrize("form", ["dummies", "beside a large level that tells nothing"])
def test_few_rows_a_level_are_seen_in_any_form(form, r):
    level, x = np.r_[np.repeat(np.arange(100), 4), [100] * 3000], np.r_[r.normal(size=400), np.zeros(3000)]
    y = x + r.normal(size=101)[level] + r.logistic(size=3400) > 0
    X = pd.DataFrame({"x": x, "k": level.astype(str)})
    X, y = (pd.get_dummies(X[:400]), y[:400]) if form == "dummies" else (X, y)
    with pytest.warns(DescentWarning, match="about 4 rows each"):
        assert LinearClassifier().fit(X, y).summary(X, y)["low"][1] is None


def test_weights_that_count_trials_are_not_few_rows(r):
    frame = pd.DataFrame({"k": np.repeat(np.arange(30), 4).astype(str), "dose": [0, 0, 1, 1] * 30})
    y, trials = [0, 1] * 60, r.integers(500, 2000, 120)
    with pytest.warns(DescentWarning, match="repeats=True"):
        model = LinearClassifier().fit(frame, y, trials)
    assert model.summary(frame, y, trials, repeats=True)["low"].null_count() == 1
