import os
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose

from downslope import InputError, LinearClassifier, LinearRegressor

distributed = pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")


@pytest.fixture
def arrays(r):
    X = r.normal(5, 3, (5000, 4))
    return X, (X[:, 0] - 5 + r.logistic(size=5000) > 0).astype(int)


def test_arrays_in_any_chunks(client, arrays):
    X, y = arrays
    local, spread = LinearClassifier().fit(X, y), da.from_array(X, chunks=(700, 2))
    for target in (y, da.from_array(y, chunks=1300)):
        assert_allclose(LinearClassifier().fit(spread, target).coef_, local.coef_, atol=1e-9)
    assert isinstance(local.predict_proba(spread), da.Array)
    assert_allclose(local.predict_proba(spread).compute(), local.predict_proba(X))
    assert local.score(spread, target) == local.score(X, y)
    kept = spread[:, 1] > 5  # The sizes of these chunks are not known beforehand.
    some = LinearClassifier().fit(spread[kept], da.from_array(y, chunks=700)[kept])
    assert_allclose(some.coef_, LinearClassifier().fit(X[X[:, 1] > 5], y[X[:, 1] > 5]).coef_, atol=1e-9)
    with pytest.raises(InputError, match="one value for each of the 5,000 rows"):
        LinearClassifier().fit(spread, y[1:])


@pytest.mark.parametrize("loss", ["negative_binomial", "quantile"])
def test_losses_that_are_fitted_in_stages(loss, client, r):
    X = r.normal(size=(200, 1))
    y = r.negative_binomial(2, 1 / (1 + 2 ** X[:, 0]))
    spread = LinearRegressor(loss, tol=1e-5).fit(da.from_array(X, chunks=100), y)
    assert spread.run_.loss == pytest.approx(LinearRegressor(loss).fit(X, y).run_.loss, rel=1e-5)


def test_frames_with_categories(client, table):
    frame = dd.from_pandas(table.to_pandas(), npartitions=5)
    local = LinearRegressor("poisson").fit(table, "claims", "weight", "log_years")
    by_name = LinearRegressor("poisson").fit(frame, "claims", "weight", "log_years")
    X = frame.drop(columns=["claims", "weight", "log_years"])
    by_series = LinearRegressor("poisson").fit(X, frame["claims"], frame["weight"], frame["log_years"])
    assert_allclose([by_name.coef_, by_series.coef_], [local.coef_] * 2, atol=1e-9)
    for offset in ("log_years", frame["log_years"]):
        assert_allclose(by_name.predict(frame, offset).compute(), local.predict(table, "log_years"))


def test_columns_of_a_merge_stay_in_step(client, table):
    rows = dd.from_pandas(table.select("claims", "weight").to_pandas(), npartitions=3)
    merged = rows.merge(rows[["weight"]].drop_duplicates(), on="weight", broadcast=False)
    X, y = merged[["claims"]], 3 * merged["claims"]
    model = LinearRegressor().fit(X, y, merged["weight"])
    assert_allclose([*model.coef_, model.score(X, y)], [3, 1])


def test_a_wrong_column_shows_before_anything_is_computed(client, table):
    rows = dd.from_pandas(table.select("claims", "weight").to_pandas(), npartitions=2)
    with pytest.raises(InputError, match="Did you mean 'claims'"):
        LinearRegressor().fit(rows, "claim")
    with pytest.raises(InputError, match="needs 'weight'"):
        LinearRegressor().fit(rows, "claims").predict(rows[["claims"]])


def test_a_table_sent_to_a_scheduler(client, table):
    from downslope.engines.cluster import scatter_frame

    local = LinearClassifier().fit(table, "kind")
    model = LinearClassifier().fit(sent := scatter_frame(table), "kind")
    assert_allclose(model.summary(sent, "kind")["std_error"], local.summary(table, "kind")["std_error"], 1e-6)
    assert_allclose(model.coef_, local.coef_, atol=1e-8)


def test_a_worker_killed_in_mid_fit(client, arrays):
    X, y = arrays
    victim = min(client.run(os.getpid).values())

    def kill(run):
        if run.epochs == 1:
            os.kill(victim, signal.SIGKILL)

    model = LinearClassifier(callback=kill).fit(
        da.from_array(X, chunks=(500, 4)), da.from_array(y, chunks=500)
    )
    assert victim not in client.run(os.getpid).values()
    assert model.run_.converged
    assert_allclose(model.coef_, LinearClassifier().fit(X, y).coef_, atol=1e-9)
    assert np.isfinite(model.run_.history.loss).all()
