import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def table():
    """Sorted by its class, so that some levels, gaps and classes come only in some parts."""
    r, rows = np.random.default_rng(0), 6000
    x, town = r.normal(1000, 10, rows), r.integers(0, 40, rows)
    signal = (x - 1000) / 10 + np.sin(town)
    frame = pl.DataFrame({
        "x": pl.Series(np.where(r.random(rows) < 0.01, np.nan, x), nan_to_null=True),
        "town": [None if each == 7 else f"t{each}" for each in town],
        "id": [f"row{each}" for each in range(rows)],
        "weight": r.integers(0, 3, rows) * (np.arange(rows) > 0),
        "log_years": r.normal(size=rows) / 4,
        "claims": r.poisson(np.exp(signal / 2)),
        "kind": np.array(["a", "b", "c"])[np.digitize(signal + r.logistic(size=rows), [-1, 1])],
    })  # fmt: skip
    return frame.sort("kind", "town")


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options, silence_logs=50) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client
