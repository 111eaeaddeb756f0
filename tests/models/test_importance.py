import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from downslope import LinearClassifier, LinearRegressor, NetRegressor, load
from downslope.models.importance import moves_by_swapping

SAVED = Path(__file__).parent / "saved"


@pytest.fixture
def table(r):
    rows = 600
    X = pl.DataFrame(
        {
            "town": r.choice(["a", "b", "c"], rows),
            "area": r.normal(100, 20, rows),
            "name": [f"row {at}" for at in range(rows)],
            "roof": np.where(np.arange(rows) == 7, "gold", "tile"),
            "age": np.where(r.random(rows) < 0.3, np.nan, r.normal(size=rows)),
            "pool": r.random(rows) < 0.1,
        }
    )
    y = X["area"] / 10 + 2 * (X["town"] == "a").cast(int) + X["age"].fill_nan(1) / 2 + 2 * X["pool"].cast(int)
    return X, y.to_numpy() + 100 * (np.arange(rows) == 7) + r.normal(0, 0.1, rows)


def by_shuffling(predict, X, r):
    changes = [
        [np.abs(predict(X.with_columns(column[r.permutation(len(X))])) - predict(X)).mean() for column in X]
        for _ in range(10)
    ]
    return np.sum(changes, axis=0) / np.sum(changes)


def test_a_linear_model_agrees_with_shuffling_and_a_rare_level_counts_for_little(table, r):
    model = LinearRegressor().fit(*table)
    assert_allclose(model.feature_importances_, by_shuffling(model.predict, table[0], r), atol=0.012)
    assert model.feature_importances_[3] < 0.1


def test_classes_past_two_agree_with_shuffling(table, r):
    X, y = table[0].drop("roof"), np.digitize(table[1] + r.logistic(size=600), [10, 12])
    model = LinearClassifier().fit(X, y)
    assert_allclose(model.feature_importances_, by_shuffling(model.decision_function, X, r), atol=0.015)


def test_units_order_and_repeats_change_nothing(table, r):
    (X, y), weight = table, r.integers(1, 4, 600)
    X, rows = X.drop("name"), r.permutation(np.repeat(np.arange(600), weight))
    moved = X.with_columns(pl.col("area") * -1e6 + 5)[rows]
    assert_allclose(
        LinearRegressor().fit(moved, 7 * y[rows]).feature_importances_,
        LinearRegressor().fit(X, y, weight).feature_importances_,
        atol=1e-8,
    )


def test_swapping_treats_sparse_and_dense_rows_alike(r):
    X = scipy.sparse.random_array((400, 6), density=0.3, format="csr", rng=r)
    model = LinearRegressor().fit(X, X @ np.arange(6.0)).model_
    sparse, dense = (moves_by_swapping(model.raw, model.encoding, model.encode(x)) for x in (X, X.toarray()))
    assert_allclose(sparse, dense, atol=1e-9)


def test_a_net_agrees_with_shuffling_and_keeps_the_figures_but_no_rows(table, r, tmp_path):
    X, y = table[0][8:], table[1][8:]
    net = NetRegressor((16,), members=1, epochs=15).fit(X, y)
    pickled = pickle.loads(pickle.dumps(net))
    net.save(tmp_path / "net.model")
    assert_allclose(net.feature_importances_, by_shuffling(net.predict, X, r), atol=0.025)
    assert pickled.model_.sample is None
    for copy in pickled, load(tmp_path / "net.model"), load(tmp_path / "net.model").partial_fit(X[:2], y[:2]):
        assert_array_equal(copy.feature_importances_, net.feature_importances_)


@pytest.mark.parametrize("model", [LinearRegressor(), NetRegressor((8,), members=1)], ids=["linear", "net"])
def test_rows_that_arrive_in_chunks_have_importances(model, r):
    for X in r.normal(size=(8, 200, 3)):
        model.partial_fit(X, X @ [1, 5, 0])
    assert model.feature_importances_.argmax() == 1


def test_a_model_that_nothing_moves_has_zeros(r):
    assert not LinearRegressor().fit(np.ones((9, 2)), r.normal(size=9)).feature_importances_.any()


def test_an_old_linear_file_has_them_and_an_old_net_says_to_fit_again():
    assert load(SAVED / "v1-linear-gamma.model").feature_importances_.sum() == pytest.approx(1)
    with pytest.raises(AttributeError, match="Fit it again"):
        _ = load(SAVED / "v2-net-huber.model").feature_importances_
