import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from downslope import InputError, LinearRegressor
from downslope.tables import records

COLUMNS = ["area", "town", "day", "floor", "lift"]


@pytest.fixture
def model(rentals):
    return LinearRegressor(categories=["floor"]).fit(rentals[COLUMNS], rentals["rent"])


def test_dicts_predict_as_the_table_does_whatever_their_order_and_extras(model, rentals, r):
    expected = model.predict(rentals)
    for rows in (rentals.to_dicts(), json.loads(rentals.write_json())):
        for _ in range(20):
            chosen = r.integers(len(rows), size=r.integers(1, 6))
            some = [
                {str(key): rows[at][key] for key in r.permutation(rentals.columns)} | {"tags": [at, {}]}
                for at in chosen
            ]
            assert_allclose(model.predict(some), expected[chosen], 1e-12)
            assert_allclose(model.predict(some[0]), expected[chosen[:1]], 1e-12)
    assert model.predict([]).shape == (0,)
    assert model.predict_interval([]).shape == (0, 2)
    assert model.contributions([]).is_empty()
    assert_allclose(model.predict(rentals.to_dict()), expected, 1e-12)
    assert_allclose(model.predict(rentals.to_dict(as_series=False)), expected, 1e-12)


def test_dicts_fit_as_the_table_does_and_name_their_target_and_offset(rentals):
    table = rentals[[*COLUMNS, "log_years", "calls"]]
    rows = [{key: cell for key, cell in row.items() if cell is not None} for row in table.to_dicts()]
    ours, theirs = (LinearRegressor("poisson").fit(X, "calls", offset="log_years") for X in (rows, table))
    assert_allclose(ours.predict(rows, "log_years"), theirs.predict(table, "log_years"), 1e-6)
    assert_allclose(ours.predict(table.row(3, named=True), "log_years"), ours.predict(table[3], "log_years"))


@pytest.mark.filterwarnings("ignore::downslope.DescentWarning")
def test_any_cell_gives_a_prediction_or_an_error_that_names_its_column(model, rentals, r):
    cells = [None, np.nan, np.inf, True, 7, -1.5, 10**400, "", "7", "2024-02-30", "2023-01-01", [], {"a": 1}]
    for name in COLUMNS:
        for cell in cells:
            row = rentals.row(int(r.integers(len(rentals))), named=True) | {name: cell}
            outcomes = []
            for X in (row, [row, row]):
                try:
                    outcomes.append(float(model.predict(X)[0]))
                except InputError as error:
                    outcomes.append(repr(name) in str(error) or None)
            assert outcomes[0] is not None
            assert outcomes[0] == pytest.approx(outcomes[1], 1e-12)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"aera": 1, "town": "Ayr", "day": None, "floor": 1, "lift": True}, "needs 'area'.*mean 'aera'"),
        ({"area": [1, 2], "town": ["Ayr"]}, "lists of one length"),
        ([{"area": 1}, 5], "has 'int' in row 1"),
        ([{f"key{at}": 1} for at in range(40)], "limit is 1,000 cells"),
    ],
)
def test_refusals(model, X, message, monkeypatch):
    monkeypatch.setattr(records, "MOST_CELLS", 1000)
    with pytest.raises(InputError, match=message):
        model.predict(X)


def test_a_one_row_frame_and_a_dict_agree_on_codes(model):
    row = {"area": 50, "town": "Ayr", "day": "2023-01-01", "lift": False}
    answers = [model.predict(row | {"floor": floor})[0] for floor in (2, 2.0, "2")]
    assert_allclose(answers, model.predict(pl.DataFrame([row | {"floor": 2}]))[0])
