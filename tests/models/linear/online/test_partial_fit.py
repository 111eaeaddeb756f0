import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from downslope import InputError, LinearClassifier, LinearRegressor
from downslope.models.linear.online import partial_fit


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_hundred_chunks_end_near_the_full_fit(is_sorted, store, r, draw, monkeypatch):
    monkeypatch.setattr(partial_fit, "LEAST_ROWS", 0)
    X = r.normal(100, [1, 1000, 0.01], (60_000, 3))
    y = draw("log", (X - 100) @ [1, 1e-3, 50] - 1)
    order, model = np.argsort(y) if is_sorted else np.arange(len(y)), LinearClassifier()
    for rows in np.array_split(order, 100):
        model.partial_fit(store(X[rows]), y[rows], classes=[0, 1])
    assert log_loss(y, model.predict_proba(X)) < 1.005 * LinearClassifier().fit(X, y).run_.loss
    assert len(pickle.dumps(model)) < X.nbytes / 2


@pytest.fixture
def frame(r):
    frame = pd.DataFrame({"x": r.normal(size=900), "k": np.sort(r.choice([*"dbca"], 900))[::-1]})
    frame.loc[850:, "x"] = np.nan
    return frame.assign(y=frame["x"].fillna(3) + frame["k"].map(ord) + r.normal(size=900) / 10)


def test_levels_and_gaps_that_come_late(frame):
    frame, model = frame.assign(id=[f"r{row}" for row in range(900)]), LinearRegressor()
    for first in range(0, 900, 300):
        model = pickle.loads(pickle.dumps(model.partial_fit(frame[first : first + 300], "y")))
        assert model.run_.converged
    whole = LinearRegressor().fit(frame, "y")
    assert model.coefficient_names_.tolist() == whole.coefficient_names_.tolist()
    assert_allclose(model.coef_, whole.coef_)


def test_a_reused_buffer_and_a_refused_chunk_lose_nothing():
    X, y, model = np.array([[0.0], [1.0]]), np.array([0.0, 2.0]), LinearRegressor()
    model.partial_fit(X, y)
    X[:], y[:] = 2.0, 4.0
    with pytest.raises(InputError, match="infinite"):
        model.partial_fit(X * np.inf, y)
    assert model.partial_fit(X, y).coef_ == pytest.approx(2)


def test_one_class_so_far_and_classes_that_change():
    with pytest.raises(InputError, match="needs classes="):
        LinearClassifier().partial_fit([[0]], ["a"])
    model = LinearClassifier().partial_fit([[0], [1]], ["a", "a"], classes=["b", "a"])
    assert model.predict([[0], [1]]).tolist() == ["a", "a"]
    with pytest.raises(InputError, match="never saw, such as 'c'"):
        model.partial_fit([[0]], ["c"])


@pytest.mark.parametrize("kind", ["text", "date"])
def test_a_column_that_is_blank_at_first(kind, r):
    values = (
        r.choice([*"abc"], 60) if kind == "text" else pd.Timestamp(0) + pd.to_timedelta(r.random(60), "D")
    )
    X = pd.DataFrame(
        {"a": r.choice([*"uv"], 60), "late": values, "km": r.random(60), "z": r.choice([*"pq"], 60)}
    )
    X.loc[:4, "late"], y = None, r.normal(size=60)
    model = LinearRegressor().partial_fit(X[:5].assign(late=None), y[:5]).partial_fit(X[5:], y[5:])
    assert_allclose(model.predict(X), LinearRegressor().fit(X, y).predict(X))


def test_an_empty_chunk_changes_nothing(r):
    X, y = pd.DataFrame({"a": r.choice([*"uv"], 60), "km": r.random(60)}), r.random(60) < 0.5
    model = LinearClassifier().partial_fit(X, y, [False, True])
    before = model.coef_
    assert_allclose(model.partial_fit(X[:0], y[:0]).coef_, before)


def test_rows_without_weights_are_thinned_as_they_come(r, monkeypatch):
    monkeypatch.setattr(partial_fit, "LEAST_ROWS", 3000)
    model, held = LinearRegressor(), []
    for _ in range(30):
        held.append(model.partial_fit(r.normal(size=(1000, 2)), r.normal(size=1000))._state.held)
    assert (np.diff(held) < 0).sum() <= 3  # Once at each doubling.


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_a_long_stream_that_begins_with_no_events(loss, r):
    X = r.normal(size=(300_000, 2))
    y = r.poisson(np.exp(X[:, 0] / 2 - 2))
    model, full = LinearRegressor(loss), LinearRegressor(loss).fit(X, y)
    for rows in np.array_split(np.argsort(y, kind="stable"), 10):
        model.partial_fit(X[rows], y[rows])
    assert_allclose([model.intercept_, *model.coef_], [full.intercept_, *full.coef_], atol=0.02)
