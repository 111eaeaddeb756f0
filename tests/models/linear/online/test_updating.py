"""`partial_fit` on a model whose rows are gone ends where one fit to all the rows does."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from downslope import LinearClassifier, LinearRegressor, load


def daily(model, X, y, first, size, path):
    model.fit(X[:first], y[:first]).save(path)
    for at in range(first, X.shape[0], size):
        load(path).partial_fit(X[at : at + size], y[at : at + size]).save(path)
    return load(path)


def raw(model, X):
    return model.model_.answer(lambda raw: (raw - raw.mean(axis=0) * (len(raw) > 1)).T, X)


def share_of_the_way(model, make_new, X, y, first):
    """How far the model is from the fit to all rows, as a share of how far the first fit was."""
    whole, early = raw(make_new().fit(X, y), X), raw(make_new().fit(X[:first], y[:first]), X)
    return np.linalg.norm(raw(model, X) - whole) / np.linalg.norm(early - whole)


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"fixed": {"x": 1.0}}])
@pytest.mark.parametrize("levels", [4, 130])
def test_least_squares_is_exact_with_new_levels_gaps_and_columns(options, levels, either_path, r, tmp_path):
    frame = pd.DataFrame(
        {"x": r.normal(1e4, 1, 2000), "k": r.integers(0, levels, 2000).astype(str), "late": 5.0}
    )
    frame.loc[:300, "k"] = "0"
    frame.loc[1900::3, "k"], frame.loc[1800::7, "x"], frame.loc[1700::2, "late"] = "new", np.nan, 8.0
    y = (frame["x"].fillna(1e4) + frame["k"].map(len) + frame["late"] + r.normal(size=2000)).to_numpy()
    model = daily(LinearRegressor(**options), frame, y, 1500, 50, tmp_path / "m")
    whole = LinearRegressor(**options).fit(frame, y)
    assert_allclose(model.predict(frame), whole.predict(frame), atol=1e-3)
    assert model.run_.loss == pytest.approx(whole.run_.loss, rel=1e-4)
    assert model.run_.settings["rows"] == 2000


@pytest.mark.parametrize("loss", ["log", "poisson", "gamma", "tweedie", "huber", "softmax"])
def test_five_rows_a_day(loss, r, make, draw, tmp_path):
    X = r.normal(size=(900, 6)).cumsum(axis=1) * [1, 10, 100, 1, 1, 1] + 50
    signal = (X[:, 0] - X[:, 4]) / 4
    if loss == "softmax":
        loss, y = "log", (np.outer(signal, [1, 0, -1]) + r.gumbel(size=(900, 3))).argmax(1)
    else:
        y = draw(loss, signal)
    model = daily(make(loss), X, y, 600, 5, tmp_path / "m")
    assert share_of_the_way(model, lambda: make(loss), X, y, 600) < 0.3


@pytest.mark.parametrize(
    "options", [{"alpha": 0.3}, {"alpha": 0.1, "l1_ratio": 1}, {"bounds": {0: (None, 0.5), 2: (0, None)}}]
)
def test_penalties_and_bounds_still_hold(options, r, tmp_path):
    X = r.normal(size=(900, 8))
    y = X[:, 0] + X[:, 1] * (np.arange(900) >= 300) + r.normal(size=900)
    model = daily(LinearRegressor(**options), X, y, 300, 20, tmp_path / "m")
    assert_allclose(model.coef_, LinearRegressor(**options).fit(X, y).coef_, atol=0.04)


def test_a_separated_level_stays_finite_and_learns(r, tmp_path):
    frame = pd.DataFrame({"x": r.normal(size=1200), "k": r.choice([*"abc"], 1200, p=[0.6, 0.38, 0.02])})
    y = (frame["x"] + r.logistic(size=1200) > 0) & ((frame["k"] != "c") | (frame.index >= 400))
    frame.loc[1199, "k"] = "lone"
    model = daily(LinearClassifier(), frame, y, 400, 40, tmp_path / "m")
    assert_allclose(model.coef_[0, :4], LinearClassifier().fit(frame, y).coef_[0, :4], atol=0.3)
    assert abs(model.coef_[0, 4]) < 2


def test_balanced_classes_keep_their_factors(r, tmp_path):
    X = r.normal(size=(3000, 2))
    y = X[:, 0] + r.logistic(size=3000) > 2.5
    model = daily(LinearClassifier(class_weight="balanced"), X, y, 2700, 5, tmp_path / "m")
    assert_allclose(
        model.intercept_, LinearClassifier(class_weight="balanced").fit(X, y).intercept_, atol=0.06
    )


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
def test_a_wide_model_keeps_a_bounded_curvature(store, r, tmp_path):
    X = r.normal(size=(9000, 700)) * (r.random((9000, 700)) < 0.2)
    y = X @ r.normal(size=700) + r.normal(size=9000)
    model = daily(LinearRegressor(), store(X), y, 7000, 500, tmp_path / "m")
    assert share_of_the_way(model, LinearRegressor, store(X), y, 7000) < 0.5
    assert (tmp_path / "m").stat().st_size < 2_500_000


@pytest.mark.parametrize("name", ["gamma", "logistic", "softmax"])
def test_a_file_with_no_curvature_is_not_thrown_off(name):
    saved = Path(__file__).parents[2] / "saved"
    model, rows = (
        load(saved / f"v1-linear-{name}.model"),
        pl.read_csv(saved / "rows.csv", try_parse_dates=True),
    )
    before = raw(model, rows)
    model.partial_fit(rows[:2], model.predict(rows[:2]))
    assert model.run_.converged
    assert np.linalg.norm(raw(model, rows) - before) < 0.3 * np.linalg.norm(before - before.mean(axis=0))


@pytest.mark.parametrize("loss", ["squared", "log"])
def test_gaps_in_the_first_rows_only(loss, either_path, r, make, draw, tmp_path):
    X = r.normal(size=(420, 2))
    y = draw(loss, X[:, 0])
    X[:400:10, 0] = np.nan
    assert_allclose(
        daily(make(loss), X, y, 400, 5, tmp_path / "m").coef_, make(loss).fit(X, y).coef_, atol=0.01
    )


def test_a_level_that_had_no_events_catches_up(r):
    frame = pd.DataFrame({"x": r.normal(size=2400), "k": r.choice([*"abc"], 2400, p=[0.5, 0.3, 0.2])})
    y = r.poisson(np.exp(frame["x"] / 3)) * ((frame["k"] != "c") | (frame.index >= 400))
    model = LinearRegressor("poisson").fit(frame[:400], y[:400]).partial_fit(frame[400:], y[400:])
    whole = LinearRegressor("poisson").fit(frame, y)
    assert_allclose(model.coef_, whole.coef_, atol=0.1)
    assert model.summary(frame, y)["std_error"][1] == pytest.approx(
        whole.summary(frame, y)["std_error"][1], 0.15
    )
