import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from downslope import AdditiveRegressor, InputError, LinearRegressor, NetRegressor, load
from downslope.engines import disk


def inside(model, X, y, level=0.9, **more):
    low, high = model.predict_interval(X, level, **more).T
    return (low <= np.asarray(y)) & (np.asarray(y) <= high)


def uneven(r, rows):
    """The noise grows with one column and differs by level, and neither moves the mean."""
    x, wind, site = r.normal(size=rows), r.random(rows), r.integers(3, size=rows)
    y = 3 * x + r.normal(size=rows) * (0.3 + wind) * 3.0**site
    return pl.DataFrame({"x": x, "wind": wind, "site": np.array(["b", "d", "f"])[site], "y": y})


def test_even_normal_noise_gives_the_textbook_interval(r):
    sm = pytest.importorskip("statsmodels.api")
    X = r.normal(size=(2000, 3))
    y = X.sum(axis=1) + r.normal(size=2000)
    theirs = sm.OLS(y, sm.add_constant(X)).fit().get_prediction().conf_int(obs=True, alpha=0.1)
    assert_allclose(LinearRegressor().fit(X, y).predict_interval(X), theirs, atol=0.1)


@pytest.mark.parametrize(
    "model",
    [
        LinearRegressor(),
        LinearRegressor("huber"),
        LinearRegressor("quantile", alpha=1e-3),
        AdditiveRegressor(),
        NetRegressor(members=4),
    ],
)
def test_they_widen_where_the_noise_does(model, r):
    new = uneven(r, 9000)
    new = new.with_columns(inside=inside(model.fit(uneven(r, 4000), "y"), new, new["y"]))
    assert 0.88 < new["inside"].mean() < 0.92
    for groups in ("site", pl.col("wind") // 0.34):
        assert new.group_by(groups).agg(pl.mean("inside"))["inside"].is_between(0.85, 0.95).all()


@pytest.mark.parametrize(
    ("rows", "columns", "options"),
    [(15, 1, {}), (100, 40, {}), (60, 120, {"alpha": 0.1}), (80, 120, {"alpha": 0.2, "l1_ratio": 1})],
)
def test_they_allow_for_a_fit_that_flatters_itself(rows, columns, options, r):
    shares = []
    for _ in range(20):
        X = r.normal(size=(rows + 300, columns))
        y = X[:, :3].sum(axis=1) + r.normal(size=len(X))
        shares.append(inside(LinearRegressor(**options).fit(X[:rows], y[:rows]), X[rows:], y[rows:]).mean())
    assert 0.86 < np.mean(shares) < 0.94


@pytest.mark.parametrize(("loss", "size"), [("poisson", -2), ("poisson", 2), ("tweedie", 0), ("gamma", 0)])
@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_positive_losses_cover_and_stay_at_or_above_zero(loss, size, level, r):
    X, offset = r.normal(size=(12_000, 2)), r.normal(0, 0.5, 12_000)
    mean = np.exp(size + X[:, 0] + offset)
    y = mean * r.exponential(size=len(X)) if loss == "gamma" else r.poisson(mean)
    y = r.gamma(y) if loss == "tweedie" else y
    model = LinearRegressor(loss).fit(X[:2000], y[:2000], offset=offset[:2000])
    assert model.predict_interval(X, level, offset).min() >= 0
    share = inside(model, X[2000:], y[2000:], level, offset=offset[2000:]).mean()
    assert level - 0.03 < share < max(level, (y == 0).mean()) + 0.03


def test_units_and_weights_change_nothing_but_the_unit(r):
    table = uneven(r, 1500)
    ends = LinearRegressor().fit(table, "y").predict_interval(table)
    other = table.with_columns(pl.col("wind") * 1e3 + 7, pl.col("y") * 1e-4)
    padded = other.vstack(other.with_columns(y=1e9))
    model = LinearRegressor().fit(padded, "y", np.repeat([0.01, 0], 1500))
    assert_allclose(model.predict_interval(other) * 1e4, ends, atol=1e-6)


def test_files_and_pickles_keep_the_intervals_and_no_rows(r, tmp_path):
    table = uneven(r, 2000)
    model = LinearRegressor().fit(table, "y")
    pickled = pickle.dumps(model)
    assert len(pickled) < 20_000
    model.save(tmp_path / "m")
    for copy in (pickle.loads(pickled), load(tmp_path / "m")):
        assert_array_equal(copy.predict_interval(table), model.predict_interval(table))


def test_every_way_of_fitting_gives_them(r, monkeypatch):
    monkeypatch.setattr(disk, "HELD_CELLS", 0)
    table, new = uneven(r, 3000), uneven(r, 3000)
    more = uneven(r, 30).with_columns(site=pl.lit("a"))  # A new level moves the others' slots.
    streamed = NetRegressor(members=1)
    for chunk in table.iter_slices(500):
        streamed.partial_fit(chunk, "y")
    for model in (
        LinearRegressor().fit(table.lazy(), "y"),
        LinearRegressor().partial_fit(table, "y"),
        LinearRegressor().fit(table, "y").partial_fit(more, "y"),
        streamed,
    ):
        assert 0.85 < inside(model, new.lazy(), new["y"])[new["site"] == "f"].mean() < 0.94
    X = sparse.hstack([table[["x"]].to_numpy(), sparse.csr_array((3000, 30_000))], "csr")
    assert 0.88 < inside(LinearRegressor().fit(X, table["y"]), X, table["y"]).mean() < 0.92


def test_an_exact_fit_has_no_width():
    model = LinearRegressor().fit([[0], [1], [2], [3]], [5, 5, 5, 5])
    assert_allclose(model.predict_interval([[2]]), [[5, 5]])


@pytest.mark.parametrize("level", [0, 1, 90, "0.9", None, np.nan])
def test_a_level_is_a_share(level):
    with pytest.raises(InputError, match="between 0 and 1"):
        LinearRegressor().fit([[0], [1], [2]], [0, 1, 3]).predict_interval([[1]], level)


def test_a_line_through_every_row_gives_none(tmp_path):
    LinearRegressor().fit([[0], [1]], [1, 3]).save(tmp_path / "m")
    with pytest.raises(InputError, match="a coefficient for every row"):
        load(tmp_path / "m").predict_interval([[2]])


def test_a_saved_file_keeps_its_intervals_ranges_and_offset():
    model = load(Path(__file__).with_name("v2-intervals.model"))  # It is never regenerated.
    found = model.predict_interval({"wind": [0.1, 0.9], "site": ["a", "b"]}, offset=0)
    assert_allclose(found, [[-1.33725371832, 1.05362643780], [-9.99124543952, 12.95295001605]])
    with pytest.warns(UserWarning, match="far outside"):
        model.predict({"wind": 50, "site": "a"}, offset=0)
    assert model.model_.offset_name == "shift"


def test_an_old_file_says_to_fit_again():
    with pytest.raises(InputError, match="Fit it again"):
        load(Path(__file__).parents[1] / "saved" / "v2-net-huber.model").predict_interval([[0]])


@pytest.mark.parametrize(
    ("name", "target", "loss"),
    [
        ("diamonds", "price", "gamma"),
        ("ames", "Sale_Price", "squared"),
        ("bike_sharing", "bikers", "poisson"),
    ],
)
@pytest.mark.filterwarnings("ignore::downslope.DescentWarning")
def test_real_tables(shared, name, target, loss, r):
    table = pl.read_parquet(shared / "tables" / f"{name}.parquet")
    table = table[r.permutation(len(table))]
    new, fitted = table.head(len(table) // 5), table.slice(len(table) // 5)
    assert 0.87 < inside(LinearRegressor(loss).fit(fitted, target), new, new[target]).mean() < 0.93
