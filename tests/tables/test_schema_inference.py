import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from downslope import DescentWarning, InputError, LinearRegressor
from downslope.tables import schema_inference
from downslope.tables.inputs import read_inputs
from downslope.tables.schema_inference import TableProfile

DAYS = pd.Series(pd.date_range("2020-01-01", periods=60))
TEXTS = DAYS.dt.strftime("%Y-%m-%d").tolist()


def kind_of(*parts):
    first, *rest = (TableProfile.take(read_inputs(pl.DataFrame({"day": part}))) for part in parts)
    for each in rest:
        first.merge(each)
    return first.encoding()[0].kinds()["day"]


@pytest.mark.parametrize(
    ("form", "hours"),
    [
        ("%Y-%m-%d", 0),
        ("%Y-%m-%d 06:00", 6),
        ("%Y-%m-%dT06:30:00.000Z", 6.5),
        (" %Y-%m-%d 06:00:00+02:00", 4),
    ],
)
@pytest.mark.parametrize("library", [pd, pl])
def test_iso_text_and_real_dates_are_the_same(form, hours, library):
    text = library.DataFrame({"day": [*DAYS.dt.strftime(form), None, ""]})
    real = pd.DataFrame({"day": [*(DAYS + pd.Timedelta(hours=hours)), None, None]})
    y = [*range(60), 7, 7]
    for fitted in (text, real):
        model = LinearRegressor().fit(fitted, y)
        assert_allclose([model.predict(text), model.predict(real)], [y, y], atol=1e-6)


@pytest.mark.parametrize("stray", ["01/02/2020", "2020-02-30", "20200101"])
def test_other_text_among_dates_is_named(stray):
    spoilt = pd.DataFrame({"day": [*TEXTS, stray]})
    with pytest.raises(InputError, match=f"'day' held dates .*{stray}"):
        LinearRegressor().fit(pd.DataFrame({"day": TEXTS}), range(60)).predict(spoilt)
    with pytest.warns(DescentWarning, match=f"'day' holds dates, but also .*{stray}"):
        LinearRegressor().fit(spoilt.assign(x=range(61)), range(61))


def test_dates_that_are_said_to_be_levels_stay_so():
    table, y = pd.DataFrame({"day": TEXTS[:3] * 4}), [0, 9, 1] * 4
    for model, X in [
        (LinearRegressor(categories=["day"]), table),
        (LinearRegressor(), table.astype("category")),
    ]:
        assert_allclose(model.fit(X, y).predict(table), y, atol=1e-9)


def test_all_parts_decide_whether_text_is_dates(monkeypatch):
    assert kind_of([None], TEXTS, [""], TEXTS) == "date"
    assert kind_of(TEXTS, TEXTS, ["soon"]) == kind_of(["soon"], TEXTS, TEXTS) == "category"
    monkeypatch.setattr(schema_inference, "MOST_LEVELS", 10)
    assert kind_of(TEXTS[:20], TEXTS[20:40], TEXTS[40:]) == "date"
    assert kind_of(TEXTS[:20], TEXTS[20:40], ["soon"], TEXTS[40:]) == "ignored"


@pytest.mark.parametrize("first", [[None, None], TEXTS[:2]])
def test_text_dates_in_chunks(first):
    model = LinearRegressor().partial_fit(pd.DataFrame({"day": first}), [0, 1])
    assert model.partial_fit(pd.DataFrame({"day": TEXTS}), range(60)).coef_[0] == pytest.approx(1)


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"plant": pd.Categorical([*"abcd"])}),
        pl.DataFrame({"plant": [*"abcd"]}, {"plant": pl.Categorical}),
        pl.DataFrame({"plant": [*"abcd"]}, {"plant": pl.Enum([*"dcbaz"])}),
        pa.table({"plant": pa.array([*"abcd"]).dictionary_encode()}),
    ],
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_declared_category_is_no_identifier(X, method):
    events, offset = [14, 33, 9, 61], np.log([1000, 2500, 400, 3000])
    model = getattr(LinearRegressor("poisson"), method)(X, events, offset=offset)
    assert_allclose(model.predict(X, offset), events, rtol=1e-5)
