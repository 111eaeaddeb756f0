"""A model that is saved from Python and used on a file, or the other way round."""

import io
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from downslope import InputError, LinearClassifier, LinearRegressor, load


def test_models_saved_from_python(run, save, policies):
    named = LinearClassifier().fit(policies["age", "area"], policies["left"])
    named.save("named")
    assert run("predict", "named", save(policies)).table["prediction"].to_list() == list(
        named.predict(policies)
    )
    scores = run("evaluate", "named", save(policies), "--target", "left", "--json").json["scores"]
    assert scores["accuracy"] == pytest.approx(named.score(policies, policies["left"]))
    X = policies["age", "years"].to_numpy()
    plain = LinearRegressor().fit(X, policies["cost"])
    plain.save("plain")
    found = run("predict", "plain", save(policies["age", "area", "years"]), "--keep", "area").table
    assert np.allclose(found["prediction"], plain.predict(X))
    assert "just those" in run("predict", "plain", save(policies), status=2).err
    assert "x0" in run("explain", "plain").out


def test_a_model_from_python_finds_its_columns_in_another_case(run, save, policies):
    model = LinearRegressor().fit(policies.select(Age="age", Area="area"), policies["cost"])
    model.save("m")
    found = run("predict", "m", save(policies)).table["prediction"]
    assert np.allclose(found, model.predict(policies.select(Age="age", Area="area")))


@pytest.mark.parametrize("kind", [pl.Duration("ns"), pl.Time])
def test_durations_mean_the_same_in_python_and_in_a_file(run, save, kind):
    hours = np.arange(1, 21)
    table = pl.DataFrame({"wait": pl.Series(hours * 3600 * 10**9).cast(kind), "y": 2.0 * hours})
    table.write_parquet("t.parquet")
    LinearRegressor().fit(table, "y").save("python")
    assert run("predict", "python", "t.parquet").table["prediction"].to_numpy() == pytest.approx(2 * hours)
    assert run("predict", "python", save("wait\n1:30:00\n")).table["prediction"][0] == pytest.approx(3)
    run("fit", "t.parquet", "--target", "y", "--out", "command")
    assert load("command").predict(table) == pytest.approx(2 * hours)


def test_a_model_from_python_finds_its_untidy_labels_in_a_file(run, save):
    table = pl.DataFrame({"job": [" Private", " ?", "N/A", "a  b", "x", "x "] * 5, "y": [*range(6)] * 5})
    LinearRegressor().fit(table, "y").save("m")
    found = run("predict", "m", save(table))
    assert found.table["prediction"].to_numpy() == pytest.approx(table["y"].to_numpy(), abs=1e-9)
    assert not found.err
    tidied = run("predict", "m", save("job,id\nPrivate,1\n?,2\n"))
    assert tidied.table["prediction"].to_list() == pytest.approx([0, 1], abs=1e-9)


def test_a_net_with_an_exposure_predicts_in_python(run, save, policies):
    data = save(policies["age", "years", "claims"])
    flags = "--target", "claims", "--exposure", "years", "--model", "net", "--holdout", 0
    run("fit", data, *flags, "--out", "m")
    counts = run("predict", "m", data).table["prediction"].to_numpy()
    assert load("m").predict(policies, offset=np.log(policies["years"])) == pytest.approx(counts, rel=1e-5)


def test_a_category_of_booleans_from_python_is_found_in_a_file(run, save):
    table = pl.DataFrame({"rush": [True, False] * 3, "y": [4.0, 1] * 3})
    LinearRegressor(categories=["rush"]).fit(table, "y").save("m")
    assert run("predict", "m", save(table)).table["prediction"].to_list() == pytest.approx([4, 1] * 3)


def test_numbers_of_a_model_from_python_may_look_like_codes_or_dates(run, save):
    data = save("month,stamp,y\n01,20200101,3\n02,20200105,9\n03,20200102,8\n04,20200109,17\n")
    LinearRegressor().fit(pl.read_csv(data), "y").save("m")
    found = run("predict", "m", data)
    assert found.table["prediction"].to_list() == pytest.approx([3, 9, 8, 17])
    assert not found.err
    assert "soon" in run("predict", "m", save("month,stamp\nsoon,20200101\nlate,20200102\n"), status=2).err


def test_a_model_from_python_finds_its_dates_however_they_are_written(run, save):
    days = pl.date_range(pl.date(2020, 3, 21), pl.date(2020, 3, 25), eager=True)
    LinearRegressor().fit(pl.DataFrame({"Day": days, "y": range(5)}), "y").save("m")
    for cell in ("2020-03-26", "26/03/2020", "20200326", "26 Mar 2020 00:00"):
        assert run("predict", "m", save(f"day,n\n{cell},1\n")).table["prediction"][0] == pytest.approx(5)
    assert "--date-order" in run("predict", "m", save("day,n\n03/04/2020,1\n"), status=2).err


def test_the_numbers_of_a_model_from_python_are_found_on_standard_input(run, monkeypatch):
    table = pl.DataFrame({"month": [1, 2, 3, 4], "rush": [True, False, False, True], "y": [3, 4, 6, 9]})
    LinearRegressor().fit(table, "y").save("m")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"month,rush\n01,TRUE\n02,FALSE\n")))
    assert run("predict", "m", "-").table["prediction"].to_list() == pytest.approx([3, 4])


@pytest.fixture
def spelt(run, save, r):
    """A file in which every column is written in its own way, and the model "m" of it."""
    size = 60
    table = {
        "day": [f"{day:02}/03/2020" for day in r.integers(1, 29, size)],
        "mass": [f"{each:.1f} kg".replace(".", ",") for each in r.uniform(1, 9, size)],
        "sex": r.choice(["male", "male", "MALE", " female", "?"], size),
        "zip": r.choice(["01", "02", "10"], size),
        "age": r.choice([-999, 20, 35, 60], size),
        "rush": r.choice(["TRUE", "false", "n/a"], size),
        "y": r.normal(size=size),
    }
    run("fit", data := save(table), "--target", "y", "--missing", -999, "--out", "m")
    return data


@pytest.mark.parametrize(
    "reader",
    [pd.read_csv, pl.read_csv, pl.scan_csv, lambda path: pl.read_csv(path, infer_schema=False)],
    ids=["pandas", "polars", "lazy", "text"],
)
def test_python_reads_cells_as_the_file_of_the_fit_wrote_them(run, spelt, reader):
    model = pickle.loads(pickle.dumps(load("m")))
    assert model.predict(reader(spelt)) == pytest.approx(run("predict", "m", spelt).table["prediction"])


def test_python_takes_typed_cells_as_they_are_and_refuses_other_text(run, spelt):
    model, first = load("m"), pd.read_csv(spelt)[:3]
    typed = first.assign(
        day=pd.to_datetime(first["day"], dayfirst=True),
        mass=[float(each[:3].replace(",", ".")) for each in first["mass"]],
    )
    assert model.predict(typed) == pytest.approx(model.predict(first))
    for name, cell in {"mass": "3 lb", "day": "03/25/2020", "age": "1,200"}.items():
        with pytest.raises(InputError, match=f"{name!r} has text such as {cell!r}"):
            model.predict(first.assign(**{name: cell}))
