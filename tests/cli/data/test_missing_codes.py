import numpy as np
import polars as pl
import pytest

import downslope
from downslope.tables.files.values import sentinels


@pytest.fixture
def readings(r):
    temp = r.normal(20, 5, 240).round(1)
    return pl.DataFrame({"temp": np.where(np.arange(240) % 12, temp, -999), "y": 2 * temp})


@pytest.mark.parametrize("is_large", [False, True])
def test_a_code_is_missing_in_the_fit_and_in_later_files(run, save, readings, stream, monkeypatch, is_large):
    if is_large:
        stream()
        monkeypatch.setattr(sentinels, "_MOST_ROWS", 50)
    fit = run("fit", save(readings), "--target", "y", "--json", "--out", "m")
    assert fit.json["coefficients"]["temp"] == pytest.approx(2)
    assert "-999 in 20 rows" in fit.err
    assert "--keep-codes" in fit.err
    coded, empty = run("predict", "m", save("temp,n\n-999.0,1\n,2\n")).table["prediction"]
    assert coded == empty == pytest.approx(40, abs=3)
    assert downslope.load("m").predict(pl.DataFrame({"temp": [-999]})) == pytest.approx([empty])
    assert run("evaluate", "m", save(readings), "--json").json["scores"]["r2"] > 0.8


def test_a_code_in_single_precision(run, readings):
    readings.with_columns(pl.col("temp").replace(-999, -99.9).cast(pl.Float32)).write_parquet("t.parquet")
    fit = run("fit", "t.parquet", "--target", "y", "--json")
    assert fit.json["coefficients"]["temp"] == pytest.approx(2, rel=1e-5)


def test_a_code_that_is_kept_stays_a_number(run, save, readings):
    fit = run("fit", save(readings), "--target", "y", "--json", "--out", "m", "--keep-codes")
    slope, intercept = np.polyfit(readings["temp"], readings["y"], 1)
    assert fit.json["coefficients"]["temp"] == pytest.approx(slope)
    later = run("predict", "m", save(readings))
    assert later.table["prediction"][0] == pytest.approx(intercept - 999 * slope)
    assert not later.err


def test_a_code_in_the_target_is_refused(run, save, readings):
    data = save(readings)
    refusal = run("fit", data, "--target", "temp", status=2).err
    assert "--missing -999" in refusal
    assert "--keep-codes" in refusal
    assert run("fit", data, "--target", "temp", "--missing", "-999", "--json").json["rows"] == 220
    run("fit", data, "--target", "temp", "--keep-codes", "--out", "m")
    assert run("evaluate", "m", data, "--json").json["rows"] == 240


def test_a_code_that_the_fit_never_saw(run, save, readings):
    clean = save(readings.filter(pl.col("temp") > -999))
    run("fit", clean, "--target", "y", "--out", "m")
    assert "--missing -999" in run("predict", "m", save(readings)).err
    run("fit", clean, "--target", "temp", "--out", "m")
    assert "--missing -999" in run("evaluate", "m", save(readings), status=2).err
