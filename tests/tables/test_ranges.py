import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from downslope import DescentWarning, LinearRegressor, NetRegressor, load
from downslope.tables.block import Block
from downslope.tables.ranges import Ranges


@pytest.mark.parametrize("model", [LinearRegressor(), NetRegressor(4, epochs=1, learning_rate=0.01)])
def test_far_values_warn_with_their_column_and_count(model, rentals, tmp_path):
    model.fit(rentals[["town", "day", "area"]], rentals["rent"] / 1000).save(tmp_path / "m")
    wrong = rentals.with_columns(rentals["area"].scatter([5, 9], -999.0))
    with pytest.warns(DescentWarning, match="'area' has 2 rows .* such as -999"):
        load(tmp_path / "m").predict(wrong)
    with pytest.warns(DescentWarning, match="'day' has 1 row .* such as 1900-01-01"):
        model.predict({"town": "Ayr", "day": "1900-01-01", "area": 50})
    model.predict({"town": "Ayr", "day": "2025-12-31", "area": 200})


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("row", [0, 31_000, 50_002])
def test_one_cell_is_found_anywhere_in_a_large_array(order, row, r):
    X = np.asarray(r.normal(size=(50_003, 3)), order=order)
    model = LinearRegressor().fit(X[:500], r.normal(size=500))
    X[::7], X[row, 1] = np.nan, 1e3
    with pytest.warns(DescentWarning, match="'x1' has 1 row"):
        model.predict(X)


def test_ordinary_new_rows_are_silent_whatever_their_tails(r):
    for rows in (30, 300, 3000):
        X = np.column_stack([r.normal(size=2 * rows), r.exponential(size=2 * rows), r.poisson(0.3, 2 * rows)])
        X = np.column_stack(
            [X, r.lognormal(0, 1.5, 2 * rows), r.standard_t(3, 2 * rows), np.arange(2 * rows)]
        )
        LinearRegressor().fit(X[:rows], r.normal(size=rows)).predict(X[rows:])


def test_an_update_widens_the_range(r):
    model = LinearRegressor().fit(first := r.random((50, 1)), first[:, 0])
    model.partial_fit(100 + first, 100 + first[:, 0]).predict([[0.5], [100.5]])


def test_the_statistics_are_those_of_the_filled_cells_with_weight(r):
    X, weight = 1e6 + r.normal(size=(60_000, 2)), (np.arange(60_000) > 30_000) * 1.0
    X[r.random(X.shape) < 0.2] = np.nan
    stats = Ranges.of(Block(X, np.empty((60_000, 0), np.int32), 0, weight=weight)).stats
    expected = [each(X[weight > 0], axis=0) for each in (np.nanmin, np.nanmax, np.nanmean, np.nanvar)]
    assert_allclose(stats[:2], expected[:2])
    assert_allclose(stats[2:4], expected[2:], 0, 0.1)


@pytest.mark.filterwarnings("ignore:.*never saw")
@pytest.mark.parametrize(
    ("name", "target"), [("california_housing", "median_house_value"), ("ames", "Sale_Price")]
)
def test_held_out_rows_of_real_tables_are_silent(shared, name, target, r):
    table = pl.read_parquet(shared / "tables" / f"{name}.parquet")
    table = table[r.permutation(len(table))]
    LinearRegressor(alpha=0.01).fit(table.slice(len(table) // 5), target).predict(table)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_large_array_is_checked_in_every_piece(r, order):
    X = np.asarray(r.normal(size=(90_001, 7)), order=order)
    model = LinearRegressor().fit(X[:50], 1 + X[:50] @ np.arange(7), offset=np.zeros(50))
    offset = r.normal(size=len(X))
    assert np.allclose(model.predict(X, offset=offset), 1 + X @ np.arange(7) + offset, atol=1e-6)
    X[[40_000, -1], 3] = -999
    with pytest.warns(DescentWarning, match="2 rows with a value far outside") as caught:
        model.predict(X, offset=offset)
    assert len(caught) == 1
