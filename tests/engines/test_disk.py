import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from downslope import InputError, LinearClassifier, LinearRegressor
from downslope.engines import disk
from downslope.models.linear.backends.small_dense import MOST_CELLS
from downslope.tables.lazy import streaming


@pytest.fixture(autouse=True)
def tiny_memory(monkeypatch):
    monkeypatch.setattr(disk, "HELD_CELLS", 1000)
    monkeypatch.setattr(disk, "PART_CELLS", 4000)
    monkeypatch.setattr(streaming, "READ_CELLS", 16_000)


@pytest.fixture(params=["parquet", "csv", "filtered"])
def lazy(request, table, tmp_path):
    if request.param == "csv":
        table.write_csv(tmp_path / "t.csv")
        return pl.scan_csv(tmp_path / "t.csv", infer_schema_length=None)
    table.write_parquet(tmp_path / "t.parquet", row_group_size=900)
    scan = pl.scan_parquet(tmp_path / "t.parquet")
    return scan if request.param == "parquet" else scan.filter(pl.col("claims") >= 0)


@pytest.mark.parametrize(("held_cells", "close"), [(0, 1e-8), (MOST_CELLS, 1e-6)])
def test_classes_from_disk_equal_those_from_memory(held_cells, close, table, lazy, monkeypatch):
    """A table that is held as one matrix takes other steps, and so stops at another of the closest points."""
    monkeypatch.setattr("downslope.models.linear.backends.small_dense.MOST_CELLS", held_cells)
    streamed = LinearClassifier(class_weight="balanced").fit(lazy, "kind", sample_weight="weight")
    held = LinearClassifier(class_weight="balanced").fit(
        table.drop("kind", "weight"), table["kind"], table["weight"]
    )
    assert streamed.coefficient_names_.tolist() == held.coefficient_names_.tolist()
    assert streamed.run_.findings == held.run_.findings
    assert_allclose(streamed.coef_, held.coef_, atol=close)
    assert_allclose(streamed.predict_proba(lazy), held.predict_proba(table), atol=close)
    assert streamed.score(lazy, "kind") == held.score(table, table["kind"], table["weight"])


def test_counts_with_an_offset_and_their_summary(table, lazy):
    streamed = LinearRegressor("poisson", categories=["weight"]).fit(lazy, "claims", offset="log_years")
    held = LinearRegressor("poisson", categories=["weight"]).fit(table, "claims", offset="log_years")
    assert streamed.run_.loss == pytest.approx(held.run_.loss, rel=1e-12)
    offset = table["log_years"].to_numpy()
    assert_allclose(streamed.predict(lazy, offset), held.predict(table, offset))
    errors = [
        model.summary(X, "claims", offset="log_years")["std_error"]
        for model, X in ((streamed, lazy), (held, table))
    ]
    assert_allclose(*errors, rtol=1e-7)


def test_a_query_is_run_once(table):
    seen = []
    counted = table.lazy().map_batches(lambda frame: seen.append(len(frame)) or frame, slice_pushdown=False)
    LinearClassifier().fit(counted, "kind")
    assert sum(seen) == len(table)


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [("x", np.inf, "'x' has an infinite value in row 5,000"), ("claims", None, "missing .* row 5,000")],
)
def test_errors_name_the_row_of_the_whole_table(column, value, words, table):
    spoilt = table.clone()
    spoilt[5000, column] = value
    with pytest.raises(InputError, match=words):
        LinearRegressor().fit(spoilt.lazy(), "claims")
    with pytest.raises(InputError, match=words):
        LinearRegressor().fit(table, "claims").score(spoilt.lazy(), "claims")


def test_refusals(table):
    with pytest.raises(InputError, match=r"y names 'claim'.*Did you mean 'claims'"):
        LinearRegressor().fit(table.lazy(), "claim")
    with pytest.raises(InputError, match="Leave batch_size out"):
        LinearRegressor(batch_size=32).fit(table.lazy(), "claims")
