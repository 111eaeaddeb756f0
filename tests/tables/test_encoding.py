import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from downslope import DescentWarning, InputError, LinearClassifier, LinearRegressor


@pytest.fixture
def frame(r):
    def holed(values):
        return [None if r.random() < 0.1 else value for value in values]

    return pl.DataFrame({
        "km": holed(r.integers(0, 500, 200).tolist()),
        "carrier": holed(r.choice(["post", "van", "bike"], 200, p=[0.3, 0.5, 0.2]).tolist()),
        "rush": holed((r.random(200) < 0.5).tolist()),
        "day": holed([dt.date(2024, 1, 1) + dt.timedelta(int(days)) for days in r.integers(0, 300, 200)]),
        "order": [f"A{number}" for number in range(200)],
    })  # fmt: skip


@pytest.fixture
def y(frame, r):
    return frame["km"].fill_null(0).to_numpy() / 10 + r.normal(size=200)


def test_every_library_gives_the_same_model(frame, y):
    plain = frame.to_pandas()
    tables = [
        frame.to_arrow(),
        pa.concat_tables([frame[:50].to_arrow(), frame[50:].to_arrow()]),
        frame.cast({"carrier": pl.Categorical, "km": pl.Decimal(10, 2), "day": pl.Datetime("ns", "UTC")}),
        frame.cast({"carrier": pl.Enum(["van", "unused", "bike", "post"])}),
        plain,
        plain.convert_dtypes(),
        plain.astype(object),
        plain.astype({"carrier": "category"}).assign(
            day=plain["day"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
        ),
        frame.to_pandas(use_pyarrow_extension_array=True),
    ]
    model = LinearRegressor().fit(frame, y)
    assert model.coefficient_names_.tolist() == [
        *("km", "carrier=bike", "carrier=post", "carrier=van", "carrier (missing)", "rush", "day"),
        *("km (missing)", "rush (missing)", "day (missing)"),
    ]
    assert model.coef_[3] == 0
    assert [finding.kind for finding in model.run_.findings] == ["id_column"]
    assert list(model.model_.encoding.kinds().values()) == ["number", "category", "number", "date", "ignored"]
    for table in tables:
        assert_allclose(LinearRegressor().fit(table, y).coef_, model.coef_, rtol=1e-9)
        assert_allclose(model.predict(table), model.predict(frame))


def test_dates_count_in_days():
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=5, freq="12h")})
    assert LinearRegressor().fit(days, range(5)).coef_ == pytest.approx(2)


def test_columns_are_matched_by_name(frame, y):
    model = LinearRegressor().fit(frame, y)
    shuffled = frame.select("day", "rush", "carrier", "km", extra=pl.lit([1, 2]))
    assert_allclose(model.predict(shuffled), model.predict(frame))
    with pytest.raises(InputError, match=r"needs 'km'.*Did you mean 'KM'"):
        model.predict(frame.rename({"km": "KM"}))
    with pytest.raises(InputError, match=r"'km' held numbers .* text"):
        model.predict(frame.cast({"km": pl.String}))
    with pytest.raises(InputError, match=r"'day' held dates .* numbers"):
        model.predict(frame.with_columns(day=1))
    with pytest.raises(InputError, match="'km' has an infinite value in row 0"):
        model.predict(frame.with_columns(km=np.inf))


def test_one_row_of_nothing_and_no_rows(frame, y):
    model = LinearRegressor().fit(frame, y)
    typed = model.predict(frame.clear(1))
    for library in (pd, pl):
        assert model.predict(library.DataFrame({name: [None] for name in frame.columns})) == pytest.approx(
            typed
        )
    assert model.predict(frame.clear()).shape == (0,)


def test_an_unseen_level_gets_the_mean_effect():
    model = LinearRegressor().fit(pd.DataFrame({"k": [*"aaabbc"]}), [1, 1, 1, 2, 2, 11], [1, 1, 1, 1, 1, 5])
    with pytest.warns(DescentWarning, match=r"'k' has 2 rows .*'new'"):
        assert_allclose(model.predict(pd.DataFrame({"k": ["new", "b", "new", None]})), [6.2, 2, 6.2, 6.2])


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array, pd.DataFrame, np.ndarray.tolist])
def test_numbers_as_codes(store, r):
    X = np.c_[r.choice([9, 10, 2500], 90), r.normal(size=90)]
    y = np.select([X[:, 0] == 9, X[:, 0] == 10], [5, -5]) + X[:, 1]
    model = LinearRegressor(categories=[0]).fit(store(X), y)
    assert model.coefficient_names_.tolist() == ["x0=9", "x0=10", "x0=2500", "x1"]
    assert_allclose(model.predict(store(X)), y)
    assert model.predict([["9", 0.0]]) == pytest.approx(5)


@pytest.mark.parametrize(
    "labels",
    [[False, True], [-1, 1], [0.5, 1.5], ["no", "yes"], [2**60, 2**60 + 1], np.array([3, 200], np.uint8)],
    ids=str,
)
@pytest.mark.parametrize("holder", [lambda y: y.astype(object), list, np.array, pd.Series, pl.Series])
def test_classes_keep_their_type(labels, holder):
    y = np.array(labels)[[1, 1, 0, 0]]
    model = LinearClassifier().fit([[3], [2], [1], [0]], holder(y if holder is not list else y.tolist()))
    assert model.classes_.tolist() == list(labels)
    assert model.predict([[3], [0]]).tolist() == [labels[1], labels[0]]
    assert model.score([[3], [2], [1], [0]], y) == 1


def test_masked_cells_are_missing_ones(r):
    X, y = r.normal(size=(50, 2)), r.normal(size=50)
    masked = LinearRegressor().fit(np.ma.masked_equal(np.where(X > 1, -999, X), -999), y)
    assert_allclose(masked.coef_, LinearRegressor().fit(np.where(X > 1, np.nan, X), y).coef_)
    with pytest.raises(InputError, match="target is missing"):
        LinearRegressor().fit(X, np.ma.masked_greater(y, 1))


def test_numbered_columns_in_another_order_are_never_mixed_up(r):
    table = pd.DataFrame(r.normal(size=(20, 3)))
    y = table[0] + 5 * table[2]
    assert_allclose(LinearRegressor().fit(table[[2, 0, 1]], y).predict(table), y)
    assert_allclose(LinearRegressor().fit(table[[2, 0]], y).predict(table), y)
    with pytest.raises(InputError, match="by position"):
        LinearRegressor().fit(table, y).predict(table[[2, 0, 1]])


def test_names_that_polars_would_read_as_patterns():
    table = pl.DataFrame({"^a.*$": ["u", "v"] * 4, "*": ["p", "p", "q", "q"] * 2, "y": [1, 2, 4, 5] * 2})
    assert_allclose(LinearRegressor().fit(table, "y").predict(table), table["y"])


def test_python_durations_are_seconds():
    waits = pd.DataFrame({"wait": [dt.timedelta(minutes=each) for each in range(5)]}, dtype=object)
    assert_allclose(LinearRegressor().fit(waits, np.arange(5.0)).coef_, [1 / 60])


def test_partial_fit_takes_a_lazy_frame(frame, y):
    table = frame.with_columns(y=y)
    arrived = LinearRegressor().partial_fit(table.lazy(), "y")
    assert_allclose(arrived.predict(table), LinearRegressor().fit(table, "y").predict(table))


def test_a_text_column_may_be_empty_in_the_first_chunk():
    table = pd.DataFrame({"kind": [None, None, "a", "b", "a", "b"], "y": [1, 1, 2, 3, 2, 3]})
    table = table.astype({"kind": "string"})
    model = LinearRegressor().partial_fit(table[:2], "y").partial_fit(table[2:], "y")
    assert_allclose(model.predict(table), table["y"])


def test_partial_fit_takes_a_dask_frame(r):
    table = pd.DataFrame({"km": r.normal(size=20), "kind": ["a", "b"] * 10, "y": r.normal(size=20)})
    chunk = pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=2)
    assert_allclose(LinearRegressor().partial_fit(chunk, "y").coef_, LinearRegressor().fit(table, "y").coef_)


def test_score_suggests_the_nearest_name(frame, y):
    table = frame.with_columns(hours=y)
    with pytest.raises(InputError, match="Did you mean 'hours'"):
        LinearRegressor().fit(table, "hours").score(table.lazy(), "huors")
