"""A sparse matrix of mostly empty columns, against the fit that keeps them all."""

import tracemalloc
from dataclasses import fields

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from downslope import InputError, LinearClassifier, LinearRegressor, load
from downslope.models.linear.design import empty_columns

WIDTH = 12_000


@pytest.fixture
def table(r):
    """Twelve columns in use, of which 3000 holds codes and 5000 never changes; and a target."""
    dense = r.normal(size=(150, 12)) * (r.random((150, 12)) < 0.6)
    dense[:, 2], dense[:, 4] = r.integers(0, 3, 150), 7
    cells = scipy.sparse.coo_array(dense)
    places = np.append(np.arange(1, 12) * 1000, WIDTH - 1)
    X = scipy.sparse.csr_array((cells.data, (cells.row, places[cells.col])), (150, WIDTH))
    return X, dense[:, 0] - dense[:, 1] + dense[:, 2] + r.normal(size=150)


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "alpha": 0.01,
            "fixed": {"x7": 2, 1000: 0.5, "intercept": 1},
            "bounds": {2000: (0, None), -1: (-0.01, 0.01), 9: (1, 2)},
        },
        {
            "alpha": 0.01,
            "categories": [3000],
            "fixed": {"x3000=2": 0.3, 6002: 1},
            "bounds": {"x9000": (0.2, 1)},
        },
        {"alpha": "cv", "l1_ratio": 1, "alphas": [0.1, 0.01]},
        {"learning_rate": 0.1, "epochs": 300, "alpha": 0.1},
    ],
    ids=str,
)
def test_it_is_the_same_model(classes, options, table, monkeypatch, tmp_path):
    X, y = table
    kind, y = (LinearClassifier, np.digitize(y, [0.3, 1.7])) if classes else (LinearRegressor, y)
    found = kind(**options).fit(X, y)
    monkeypatch.setattr(empty_columns, "LEAST_EMPTY", 10**9)
    whole = kind(**options).fit(X, y)
    assert any("columns are empty" in each.message for each in found.run_.findings)
    found.save(tmp_path / "sparse.model")
    for model in (found, load(tmp_path / "sparse.model")):
        for field in fields(whole.model_):
            if (
                isinstance(wanted := getattr(whole.model_, field.name), np.ndarray)
                and field.name != "differences"
            ):
                assert_allclose(getattr(model.model_, field.name), wanted, atol=1e-6, err_msg=field.name)
        assert_allclose(model.feature_importances_, whole.feature_importances_, atol=1e-5)
        assert model.get_params() == whole.get_params()
        assert model.coefficient_names_.tolist() == whole.coefficient_names_.tolist()
        assert_allclose(model.predict(X), whole.predict(X), atol=1e-6)
        assert_allclose(model.run_.params["coef"].ravel(), whole.coef_.ravel(), atol=1e-6)
        assert_allclose(
            model.run_.history.gradient[0]["coef"], whole.run_.history.gradient[0]["coef"], atol=1e-6
        )


def test_callbacks_and_messages_know_the_whole_table(table):
    X, y = table
    seen = []
    model = LinearClassifier(callback=lambda run: seen.append(run.params["coef"]) or len(seen) == 2).fit(
        X, y > 1
    )
    assert (model.run_.stop, model.run_.epochs) == ("interrupted", 2)
    assert_allclose(seen[-1], model.coef_[0])
    assert "Column 'x5000' never changes" in model.run_.explain()
    X.data[X.indices == 8000] = np.inf
    with pytest.raises(InputError, match="'x8000' has an infinite value"):
        LinearRegressor().fit(X, y)


def test_no_stored_cell():
    model = LinearRegressor().fit(scipy.sparse.csr_array((3, WIDTH)), [1, 2, 6])
    assert (model.intercept_, model.coef_.shape, model.coef_.any()) == (3, (WIDTH,), False)


def test_memory_is_a_few_arrays_of_the_full_width(table, tmp_path):
    X, y = table
    LinearRegressor().fit(X, y)
    X.resize((150, 500_000))
    tracemalloc.start()
    try:
        model = LinearRegressor().fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * model.coef_.nbytes
    model.run_.report(tmp_path / "run.html")
