import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from downslope import (
    AdditiveRegressor,
    InputError,
    LinearClassifier,
    LinearRegressor,
    NetClassifier,
    NetRegressor,
    load,
)

QUICK = {"epochs": 2, "random_state": 0, "members": 1}


@pytest.mark.filterwarnings("ignore::downslope.DescentWarning")
@pytest.mark.parametrize(
    ("parent", "options"),
    [
        (LinearRegressor, {"loss": "poisson"}),
        (LinearClassifier, {"class_weight": {1: 20}}),
        (NetRegressor, {"loss": "poisson", **QUICK}),
        (NetClassifier, {"class_weight": {1: 20}, **QUICK}),
    ],
)
def test_a_subclass_may_fix_options_and_add_its_own(parent, options, r):
    class Child(parent):
        def __init__(self, label="mine"):
            super().__init__(**options)
            self.label = label

    X = r.normal(size=(100, 2))
    y = (X[:, 0] + r.logistic(size=100) > 0).astype(int)
    child, plain = clone(Child()).fit(X, y).model_, parent(**options).fit(X, y).model_
    assert child.options == plain.options
    assert_allclose(child.expect(X), plain.expect(X))


def test_the_names_may_be_cleared_as_shap_does_and_arrays_then_go_by_position(rentals):
    X = rentals["area", "town", "floor"].to_pandas()
    model = LinearRegressor().fit(X, rentals["rent"])
    model.feature_names_in_ = None
    assert (model.predict(X.to_numpy()) == model.predict(X)).all()
    with pytest.raises(AttributeError, match="comes from the fit"):
        model.feature_names_in_ = ["a", "b", "c"]


@pytest.mark.parametrize(
    "model",
    [LinearRegressor("poisson"), LinearRegressor("poisson", formula="x"), AdditiveRegressor("poisson")],
)
def test_a_named_weight_and_offset_are_found_again(model, r, tmp_path):
    x, weight, offset = r.normal(size=200), r.uniform(1, 3, 200), r.normal(size=200)
    table = pl.DataFrame({"x": x, "w": weight, "o": offset, "y": r.poisson(np.exp(x / 2 + offset))})
    model.fit(table, "y", "w", "o").save(tmp_path / "m")
    model, bare = load(tmp_path / "m"), table["x", "y"]
    expected = model.predict(bare, offset)
    for rows in (table, table.lazy(), table.to_pandas(), table.to_arrow(), table.to_dicts()):
        assert_allclose(model.predict(rows), expected)
    assert_allclose(model.predict(table.row(0, named=True)), expected[:1])
    assert_allclose(model.predict(table, 0), expected / np.exp(offset))
    assert model.score(table, "y") == model.score(bare, "y", weight, offset)
    assert model.score(table, "y", 1) == pytest.approx(model.score(table.drop("w"), "y"))
    assert model.summary(table, "y").equals(model.summary(bare, "y", weight, offset))
    with pytest.raises(InputError, match="give X the column 'o'"):
        model.predict(bare)
