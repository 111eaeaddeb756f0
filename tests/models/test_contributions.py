import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from downslope import InputError, LinearClassifier, LinearRegressor, NetRegressor

COLUMNS = ["area", "town", "day", "floor", "lift"]


def test_terms_add_up_to_the_raw_prediction_and_are_centred(rentals):
    model = LinearRegressor("poisson").fit(rentals[COLUMNS], rentals["calls"], offset=rentals["log_years"])
    parts = model.contributions(rentals, "log_years")
    assert parts.columns == ["intercept", *COLUMNS, "offset"]
    assert_allclose(np.exp(parts.sum_horizontal()), model.predict(rentals, "log_years"), 1e-10)
    assert_allclose(parts[COLUMNS].mean().row(0), 0, atol=1e-10)


def test_units_do_not_change_them_and_an_unseen_level_adds_nothing(rentals):
    shifted = rentals.with_columns(pl.col("area") * 10.76 + 1000)
    one, other = (LinearRegressor().fit(each[COLUMNS], each["rent"]) for each in (rentals, shifted))
    assert_allclose(one.contributions(rentals), other.contributions(shifted), atol=1e-6)
    with pytest.warns(UserWarning, match="never saw"):
        assert abs(one.contributions(rentals.row(0, named=True) | {"town": "new"})["town"].item()) < 1e-9


def test_each_class_has_a_row_and_names_do_not_clash(rentals):
    X = rentals[COLUMNS].rename({"town": "class", "area": "intercept"})
    model = LinearClassifier().fit(X, rentals["band"])
    parts = model.contributions(X)
    assert parts.columns[:4] == ["class", "intercept", "intercept (term)", "class (term)"]
    assert parts["class"][:4].to_list() == ["low", "mid", "top", "low"]
    logits = parts.drop("class").sum_horizontal().to_numpy().reshape(-1, 3)
    assert_allclose(logits, model.decision_function(X), atol=1e-10)


def test_a_net_has_none(r):
    model = NetRegressor(2, epochs=1, learning_rate=0.01).fit(X := r.normal(size=(20, 2)), X[:, 0])
    with pytest.raises(InputError, match="no sum of terms"):
        model.contributions(X)
