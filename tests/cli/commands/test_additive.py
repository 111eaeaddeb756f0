from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from downslope import load


@pytest.fixture
def bent(r):
    table = pl.DataFrame(
        {"age": r.uniform(20, 70, 1200), "km": r.normal(size=1200), "van": r.choice(["y", "n"], 1200)}
    )
    return table.with_columns(cost=(pl.col("age") - 45) ** 2 / 100 + pl.col("km") + r.normal(size=1200))


def test_dates_and_sales_alone_give_a_forecast(run, save, r):
    days = np.arange(1200)
    dates = [(date(2021, 1, 1) + timedelta(int(each))).strftime("%d/%m/%Y") for each in days]
    truth = 100 + 0.05 * days + 12 * (days % 7 == 1) + 15 * np.cos(days / 365.25 * 2 * np.pi)
    past = save(pl.DataFrame({"date": dates, "sales": r.normal(truth, 3)})[:1000])
    assert "'date (weekday)'" in run("fit", past, "--target", "sales").err
    run("fit", past, "--target", "sales", "--model", "additive", "--holdout-by", "date", "--out", "m")
    forecast = run("predict", "m", save(pl.DataFrame({"date": dates[1000:]}))).table["prediction"]
    assert np.abs(forecast.to_numpy() - truth[1000:]).mean() < 1.5


def test_a_bend_is_named_and_the_advice_helps(run, save, bent):
    linear = run("fit", save(bent), "--target", "cost", "--json").json
    (message,) = (each["message"] for each in linear["findings"] if each["kind"] == "bends")
    assert "with 'age', so" in message
    assert "--model additive" in message
    additive = run("fit", save(bent), "--target", "cost", "--json", "--model", "additive").json
    assert additive["held_out"]["rmse"] < 0.6 * linear["held_out"]["rmse"]


@pytest.mark.parametrize("seed", range(8))
def test_a_straight_table_gets_no_such_advice(run, save, seed):
    r = np.random.default_rng(seed)
    X = r.lognormal(size=(int(r.choice([40, 400, 4000])), 6))
    raw = X @ r.normal(0, 0.3, 6)
    y = [raw, raw + X[:, 0] * r.standard_t(3, len(X)), r.logistic(raw) > 0, r.normal(raw)][seed % 4]
    table = pl.DataFrame(X).with_columns(y=y)
    assert "bends" not in run("fit", save(table), "--target", "y", "--json", "--holdout", 0).kinds


def test_best_keeps_the_kind_with_the_lowest_error(run, save, bent):
    result = run(
        "fit", save(bent), "--target", "cost", "--model", "best", "--pairs", 0, "--json", "--out", "m"
    ).json
    scores = {each["model"]: each["score"] for each in result["contest"]}
    assert list(scores) == ["linear", "additive", "net"]
    assert result["model"] == min(scores, key=scores.get) == load("m").model_.kind
    assert result["held_out"]["rmse"] == min(scores.values())
    assert (
        scores["linear"]
        == run("fit", save(bent), "--target", "cost", "--holdout", 0.2, "--json").json["held_out"]["rmse"]
    )
    assert "on the same held-out rows" in run("explain", "m").out


def test_best_goes_on_without_a_kind_that_refuses(run, save, bent):
    shown = run("fit", save(bent), "--target", "cost", "--model", "best", "--loss", "quantile").out
    assert "No additive model: Curves need a smooth loss" in shown


def test_the_summary_scores_a_row_by_hand(run, save, bent):
    flags = (
        "--model",
        "additive",
        "--pairs",
        "km:van",
        "--monotone",
        "age=UP",
        "--summary",
        "s.csv",
        "--out",
        "m",
    )
    run("fit", save(bent), "--target", "cost", *flags)
    terms = (
        pl.read_csv("s.csv", infer_schema=False).cast({"effect": float}).partition_by("term", as_dict=True)
    )

    def along(rows, value):
        rows = rows.drop_nulls("value")
        return np.interp(value, rows["value"].str.strip_chars("'").cast(float), rows["effect"])

    by_hand = terms["intercept",]["effect"].item() + along(terms["age",], 60) + along(terms["km",], 0.5)
    by_hand += terms["van",].filter(value="y")["effect"].item() + along(
        terms["km:van",].filter(other_value="y"), 0.5
    )
    assert by_hand == pytest.approx(load("m").predict({"age": 60, "km": 0.5, "van": "y"})[0])
    assert load("m").effect("age")["effect"].diff().min() >= 0


def test_a_formulas_curve_is_shown_and_written(run, save, bent):
    shown = run(
        "fit", save(bent), "--formula", "cost ~ s(age) + km", "--summary", "s.csv", "--report", "p.html"
    ).out
    assert "a smooth curve" in shown
    knots = pl.read_csv("s.csv").filter(pl.col("term").str.starts_with("s(age)="))
    ages = knots["term"].str.strip_prefix("s(age)=").cast(float).to_numpy()
    assert np.std(knots["coef"].to_numpy() - (ages - 45) ** 2 / 100) < 0.15
