"""Rows from a lazy query or a Dask graph stay with their target, weight and offset."""

import gc
import tempfile
from itertools import count

import polars as pl
import pytest
from numpy.testing import assert_allclose

from downslope import InputError, LinearClassifier, LinearRegressor, NetRegressor
from downslope.engines import disk
from downslope.tables.lazy import streaming
from downslope.tables.lazy.polars_plans import can_seek

dd = pytest.importorskip("dask.dataframe")

QUERIES = {
    "group_by": lambda rows: rows.group_by("key").mean(),
    "join": lambda rows: rows.join(rows.select("key").unique(), on="key"),
    "unique": lambda rows: rows.unique(),
}


@pytest.fixture
def rows(r):
    """y is 3 x + shift wherever there is weight."""
    key, x, shift = r.integers(0, 400, 2000), r.normal(size=2000), r.normal(size=2000)
    return pl.DataFrame({"key": key, "x": x, "shift": shift, "w": key % 2, "y": (3 * x + shift) * (key % 2)})


@pytest.fixture(params=["held", "on disk"])
def room(request, monkeypatch):
    if request.param == "on disk":
        monkeypatch.setattr(disk, "HELD_CELLS", 100)
        monkeypatch.setattr(streaming, "READ_CELLS", 4000)
        monkeypatch.setattr("downslope.engines.spill.HELD_BYTES", 0)


def merged(rows):
    keys = dd.from_pandas(rows.select("key").unique().sort("key").to_pandas(), npartitions=2)
    return dd.from_pandas(rows.to_pandas(), npartitions=3).merge(keys, on="key")


def restless(rows):
    """A Dask frame whose rows come in another order each time."""
    seeds, frame = count(), dd.from_pandas(rows.to_pandas(), npartitions=3)
    return frame.map_partitions(lambda part: part.sample(frac=1, random_state=next(seeds)), meta=frame._meta)


def check_in_step(*arguments):
    model = LinearRegressor().fit(*arguments)
    assert_allclose(model.coef_, [3])
    assert model.score(*arguments) == pytest.approx(1)
    assert model.summary(*arguments)["std_error"].max() < 1e-6
    assert_allclose(LinearRegressor().partial_fit(*arguments).coef_, [3])


@pytest.mark.parametrize("step", QUERIES)
def test_a_query_with_no_fixed_order(step, rows, room):
    query = QUERIES[step](rows.lazy())
    check_in_step(query.drop("key"), "y", "w", "shift")
    check_in_step(*(query.select(name) for name in ("x", "y", "w", "shift")))


@pytest.mark.parametrize("make", [merged, restless])
def test_a_graph_with_no_fixed_order(make, rows, room):
    frame = make(rows)
    check_in_step(frame.drop(columns="key"), "y", "w", "shift")
    check_in_step(frame[["x"]], frame["y"], frame["w"], frame["shift"])


def test_the_share_right_of_rows_in_no_fixed_order(rows, room):
    rows = rows.select("key", "x", y=pl.col("x") > pl.col("shift"))
    model = LinearClassifier().fit(rows, "y")
    for X in (QUERIES["join"](rows.lazy()), restless(rows)):
        assert model.score(X, "y") == model.score(rows, "y")


def test_lazy_predictions_stay_with_their_offset(rows):
    frame, model = restless(rows), LinearRegressor().fit(rows.drop("key"), "y", "w", "shift")
    assert_allclose(model.predict(frame[["x"]], -3 * frame["x"]).compute(), 0, atol=1e-9)


def test_cross_validation_and_nets(rows, room):
    rows = rows.with_columns(y=3 * pl.col("x"))
    query, frame = QUERIES["join"](rows.lazy()), merged(rows)
    for X, y in [(query.select("x"), query.select("y")), (frame[["x"]], frame["y"])]:
        assert LinearRegressor(alpha="cv", alphas=[1, 1e-6], cv=2).fit(X, y).score(X, y) > 0.999
        net = NetRegressor(members=1, epochs=8, random_state=0).fit(X, y, X_val=X, y_val=y)
        assert net.score(X, y) > 0.8


def test_columns_in_other_chunks_or_libraries(rows, room):
    X, y = rows.select("x"), 3 * rows["x"]
    chunked = dd.from_pandas(X.to_pandas(), npartitions=3)
    series, lazy = dd.from_pandas(y.to_pandas(), npartitions=7), y.to_frame().lazy()
    ordered = rows.with_row_index().lazy().unique().sort("index").select("x")
    for table in (X, X.lazy(), ordered, chunked):
        for target in (y, y.to_list(), series, lazy):
            assert_allclose(LinearRegressor().fit(table, target).coef_, [3])


def test_rows_that_cannot_be_paired_are_refused(rows):
    query, frame = rows.lazy().unique(), merged(rows)
    for X, y in [
        (query.select("x"), rows["y"]),
        (rows.select("x"), query.select("y")),
        (query.select("x"), rows.lazy().select("y")),
        (query.select("x"), rows.lazy().unique("x").select("y")),
        (frame[["x"]], rows["y"]),
        (frame[["x"]].to_dask_array(), frame["y"].to_dask_array()),
    ]:
        with pytest.raises(InputError, match="no fixed order"):
            LinearRegressor().fit(X, y)
    with pytest.raises(InputError, match="y must be one column, but its query has 5"):
        LinearRegressor().fit(query.select("x"), query)
    with pytest.raises(InputError, match="one value for each"):
        LinearRegressor().fit(rows.lazy().select("x"), rows.lazy().select("y").head(5))


def test_temporary_files_go_with_the_fit(rows, room, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    models = [LinearRegressor().fit(X, "y") for X in (rows.lazy().unique(), merged(rows))]
    gc.collect()
    assert all(model.run_.converged for model in models)
    assert not list(tmp_path.glob("downslope-*"))


def test_only_plain_scans_are_read_in_place(rows, tmp_path):
    rows.write_parquet(tmp_path / "a.parquet")
    rows.write_ipc(tmp_path / "b.ipc")
    scan, other, x = pl.scan_parquet(tmp_path / "a.parquet"), pl.scan_ipc(tmp_path / "b.ipc"), pl.col("x")
    derived = scan.with_row_index().with_columns(z=pl.when(x > 0).then(x.log())).rename({"x": "a JOIN b"})
    assert all(map(can_seek, [scan, other, rows.lazy(), derived.drop("w"), pl.concat([scan, other])]))
    for source in (scan, rows.lazy()):
        queries = [step(source) for step in QUERIES.values()]
        queries += [source.sort("key"), source.filter(x > 0), source.with_columns(x.shuffle())]
        queries += [source.with_columns(x.map_elements(abs, pl.Float64))]
        assert not any(map(can_seek, queries))
