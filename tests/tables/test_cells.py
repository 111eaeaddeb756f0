import datetime as dt
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import downslope
from downslope import DescentWarning, InputError, LinearClassifier, LinearRegressor
from downslope.tables.encoding import Encoding

CODES = [10**17 + step for step in range(4)]
HOLDERS = {
    "polars": lambda cells: pl.DataFrame({"code": cells}),
    "unsigned": lambda cells: pl.DataFrame({"code": cells}, {"code": pl.UInt64}),
    "128 bits": lambda cells: pl.DataFrame({"code": cells}, {"code": pl.Int128}),
    "decimal": lambda cells: pl.DataFrame({"code": [cell and Decimal(cell) for cell in cells]}),
    "arrow": lambda cells: pa.table({"code": cells}),
    "dictionary": lambda cells: pa.table({"code": pa.array(cells).dictionary_encode()}),
    "pandas": lambda cells: pd.DataFrame({"code": pd.array(cells, "Int64")}),
    "pandas on arrow": lambda cells: pd.DataFrame({"code": pd.array(cells, "int64[pyarrow]")}),
    "objects": lambda cells: pd.DataFrame({"code": cells}, dtype=object),
    "lists": lambda cells: [[cell] for cell in cells],
    "array": lambda cells: np.array(cells)[:, None],
}


def in_pandas(table):
    return table.to_pandas(types_mapper=pd.ArrowDtype)


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("gap", [[], [None]])
def test_long_codes_keep_every_digit(holder, gap, tmp_path):
    cells, y = [*CODES, *gap], [0, 10, 20, 30, 40][: 4 + len(gap)]
    LinearRegressor(categories=[0]).fit(HOLDERS[holder](cells * 5), y * 5).save(tmp_path / "model")
    model = downslope.load(tmp_path / "model")
    for asked in (CODES, [*CODES, None]):
        assert_allclose(model.predict(HOLDERS[holder](asked))[:4], y[:4], atol=1e-6)


def test_long_codes_that_come_as_floats_are_refused():
    floats = pd.DataFrame({"code": [*CODES, None]}, dtype=float)
    with pytest.raises(InputError, match="'code' holds long codes as floats"):
        LinearRegressor(categories=["code"]).fit(floats, range(5))
    model = LinearRegressor(categories=["code"]).fit(pl.DataFrame({"code": CODES * 2}), range(8))
    with pytest.raises(InputError, match="Int64"):
        model.predict(floats)


def test_a_file_whose_codes_were_rounded_still_finds_them():
    codes = [123456789012345678, 876543210987654321]
    rounded = [str(int(float(code))) for code in codes]
    model = LinearRegressor().fit(pl.DataFrame({"code": [*rounded, None] * 4}), [1, 2, 3] * 4).model_
    saved, rows = model.encoding.to_json(), pl.DataFrame({"code": [*codes, None]})
    with pytest.warns(DescentWarning, match="never saw"):
        replace(model, encoding=Encoding.from_json(saved)).predict(rows)
    del saved["rounded"]
    assert_allclose(replace(model, encoding=Encoding.from_json(saved)).predict(rows), [1, 2, 3])


@pytest.mark.parametrize("nulls", ["mask", "encode"])
@pytest.mark.parametrize("cuts", [[0, 9], [0, 1, 9]])
@pytest.mark.parametrize("cells", [["no", "yes", None] * 3, [4, 7, None] * 3])
def test_nulls_in_an_arrow_dictionary_are_missing(nulls, cuts, cells):
    chunks = [pa.array(cells)[start:stop].dictionary_encode(nulls) for start, stop in pairwise(cuts)]
    column, x = pa.chunked_array(chunks) if len(chunks) > 1 else chunks[0], np.arange(9.0)[:, None]
    table = pa.table({"kind": column, "x": x[:, 0]})
    for X, y in [
        (table, "kind"),
        (in_pandas(table), "kind"),
        (x, column),
        (x, in_pandas(table)["kind"].array),
    ]:
        with pytest.raises(InputError, match=r"target is missing .* 3 rows, first in row 2"):
            LinearClassifier().fit(X, y)
    for X in (table.select(["kind"]), in_pandas(table)[["kind"]]):
        assert_allclose(LinearRegressor().fit(X, [1, 2, 9] * 3).predict(X), [1, 2, 9] * 3)


@pytest.mark.parametrize("holder", [pa.record_batch, lambda columns: pa.table(columns).to_reader()])
def test_arrow_batches_with_a_named_target(holder):
    columns = {"km": [1.0, 2, 3, 5], "hours": [2.0, 4, 6, 10]}
    model = LinearRegressor().fit(holder(columns), "hours")
    assert_allclose(model.predict(holder(columns)), columns["hours"])
    assert model.score(holder(columns), "hours") == pytest.approx(1)


def test_times_of_day_are_seconds_in_every_library():
    times = [dt.time(hour, 30, 1, 500_000) for hour in range(8)] + [None]
    frame, y = pl.DataFrame({"at": times}), [*range(8), 20]
    for table in (frame, pd.DataFrame({"at": times}), frame.to_pandas(use_pyarrow_extension_array=True)):
        model = LinearRegressor().fit(table, y)
        assert model.coef_[0] == pytest.approx(1 / 3600)
        assert_allclose(model.predict(frame), y, atol=1e-9)


def test_times_of_day_as_levels_keep_their_spelling():
    model = LinearRegressor().fit(pd.DataFrame({"at": ["08:30:00", "17:00:00"] * 3}), [1, 2] * 3)
    assert_allclose(model.predict(pd.DataFrame({"at": [dt.time(17), dt.time(8, 30)]})), [2, 1])


class HostArray:
    """Like JAX's: the class has CUDA's interface, but an array in main memory does not answer to it."""

    def __init__(self, cells):
        self.cells, self.shape = cells, cells.shape

    def __array__(self, dtype=None, copy=None):
        return self.cells

    @property
    def __cuda_array_interface__(self):
        raise AttributeError


def test_an_array_that_could_be_on_a_gpu_but_is_not(r):
    X = r.normal(size=(20, 2))
    model = LinearRegressor().fit(HostArray(X), HostArray(X @ [1, 2]), HostArray(np.ones(20)))
    assert_allclose(model.predict(HostArray(X)), X @ [1, 2])
