"""The losses that are fitted in stages give the same model, and the same errors, on every engine."""

import pytest
from numpy.testing import assert_allclose

from downslope import LinearRegressor
from downslope.engines import disk
from downslope.tables.lazy import streaming

LOSSES = {"negative_binomial": "claims", "quantile": "log_years"}


@pytest.mark.parametrize("loss", LOSSES)
def test_on_disk(loss, table, monkeypatch):
    monkeypatch.setattr(disk, "HELD_CELLS", 0)
    monkeypatch.setattr(streaming, "READ_CELLS", 12_000)
    table, arguments = table.drop("id", "town"), (LOSSES[loss], "weight")
    found = [LinearRegressor(loss).fit(X, *arguments).summary(X, *arguments) for X in (table, table.lazy())]
    assert_allclose(*(each.select("coef", "std_error") for each in found), rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("loss", LOSSES)
def test_on_a_gpu(loss, cupy, r):
    X = r.normal(size=(300, 2))
    y = r.negative_binomial(2, 1 / (1 + 2 ** X[:, 0])) * 1.0
    on_gpu = LinearRegressor(loss).fit(cupy.asarray(X), cupy.asarray(y))
    assert_allclose(on_gpu.coef_, LinearRegressor(loss).fit(X, y).coef_, atol=1e-6)
