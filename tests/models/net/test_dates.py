"""A date's calendar and trend, judged on dates that the fit never saw."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from downslope import InputError, NetClassifier, NetRegressor, load
from downslope.models.storage import save_model


def daily(days):
    """Dates, and a trend with a season and a weekend. Polars works the calendar out."""
    dates = pl.Series("day", np.datetime64("2019-03-01") + np.arange(days))
    season = 5 * np.sin(dates.dt.ordinal_day().to_numpy() * 2 * np.pi / 365)
    return dates.to_frame(), 0.02 * np.arange(days) + season + 3 * (dates.dt.weekday().to_numpy() > 5)


def error(found, expected):
    return np.sqrt(np.mean((found - expected) ** 2))


def test_the_calendar_and_the_trend_go_on_both_ways(r, tmp_path):
    table, mean = daily(1830)
    net = NetRegressor().fit(table[365:-365], r.normal(mean, 0.5)[365:-365])
    for year in (slice(365), slice(-365, None)):
        assert error(net.predict(table[year]), mean[year]) < 1.2 < 0.4 * mean[year].std()
    assert "trend, weekday and season of 'day'" in net.run_.explain()
    net.save(tmp_path / "net")
    assert_array_equal(load(tmp_path / "net").predict(table), net.predict(table))


def test_hours_and_growth_under_a_log_link(r):
    times = np.datetime64("2024-01-01T00", "us") + np.arange(1900) * np.timedelta64(1, "h")
    mean = np.exp(3 + np.arange(1900) / 1000 + (np.arange(1900) % 24 == 8))
    table = pl.DataFrame({"at": times})
    net = NetRegressor(loss="poisson").fit(table[:1400], r.poisson(mean[:1400]))
    assert error(np.log(net.predict(table[1400:])), np.log(mean[1400:])) < 0.15


def test_a_few_wild_or_missing_dates_do_not_set_the_trend(r):
    table, mean = daily(1400)
    table[0, "day"], table[1, "day"] = np.datetime64("1900-01-01").item(), None
    net = NetRegressor().fit(table[:1100], r.normal(mean, 0.5)[:1100])
    assert error(net.predict(table[1100:]), mean[1100:]) < 1.5
    assert np.isfinite(net.predict(table[:2])).all()


def test_later_rows_do_not_undo_the_trend(r):
    table, mean = daily(1800)
    y = r.normal(mean, 0.5)
    net = NetRegressor().fit(table[:1100], y[:1100]).partial_fit(table[1100:1500], y[1100:1500])
    assert error(net.predict(table[1500:]), mean[1500:]) < 1.2


def test_many_classes_and_streams_get_the_calendar():
    table, _ = daily(800)
    y = table["day"].dt.weekday().to_numpy() // 3
    net = NetClassifier().fit(table[:400], y[:400])
    assert net.score(table[400:], y[400:]) == 1
    assert "stays level" in net.run_.explain()
    stream = NetRegressor()
    for _ in range(5):
        stream.partial_fit(table[:400], y[:400])
    assert stream.score(table[400:], y[400:]) > 0.8


@pytest.mark.parametrize("dates", [[None] * 20, ["2024-05-01"] * 20])
def test_a_date_that_never_changes(dates):
    table = pl.DataFrame({"day": pl.Series(dates, dtype=str).str.to_date("%F"), "x": np.arange(20.0)})
    net = NetRegressor(epochs=2).fit(table, table["x"] * 2 + 1)
    assert_allclose(net.predict(table.with_columns(pl.col("day").dt.offset_by("9d"))), net.predict(table))


@pytest.mark.parametrize("change", [{"column": 5}, {"cycles": ("moon",)}])
def test_a_file_whose_dates_are_not_its_own_is_refused(change, tmp_path):
    NetRegressor(epochs=1).fit(*daily(50)).save(tmp_path / "net")
    model = load(tmp_path / "net").model_
    save_model(replace(model, dates=(replace(model.dates[0], **change),)), tmp_path / "net")
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "net")
