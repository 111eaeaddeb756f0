"""What the commands say of a model: its standing, what matters, where it is wrong, and leaks."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import mean_squared_error

from downslope import LinearRegressor, load

CLAIMS = ["--target", "claims", "--exposure", "years", "--weight", "w"]


def test_explain_repeats_the_fit_with_its_errors_ratios_weights_and_bounds(run, save, policies):
    data = save(policies["age", "area", "years", "w", "claims"])
    shown = run("fit", data, *CLAIMS, "--bounds", "age=:0.01", "--out", "m").out
    assert run("explain", "m").out.startswith(shown)
    for words in ("ratio", "std error", "unit of 'years'", "weighted by 'w'", "A bound stopped age at 0.01."):
        assert words in shown


@pytest.mark.parametrize("kind", ["linear", "additive", "net"])
def test_importances_are_the_same_everywhere(run, save, policies, kind):
    flags = ["--model", kind, "--holdout", 0, "--out", "m", "--json"]
    shares = run("fit", save(policies["w", "area", "age", "cost"]), "--target", "cost", *flags).json[
        "importances"
    ]
    model = load("m")
    assert shares == dict(zip(model.feature_names_in_, model.feature_importances_, strict=True))
    assert list(shares) == ["age", "area", "w"]
    assert (
        ("terms" in run("explain", "m", "--json").json)
        == ("df" in run("explain", "m").out)
        == (kind == "additive")
    )
    assert run("explain", "m", "--json").json["importances"] == shares
    assert f"age {shares['age']:.1%}" in " ".join(run("explain", "m").out.split())


def test_a_large_model_shows_common_levels_with_the_summarys_errors(run, save, r):
    town = np.append(r.integers(0, 3, 540), np.arange(3, 63))
    y = 5 * (town == 1) + 30 * (town == 40) + (x := r.normal(size=600)) + r.normal(size=600)
    data = save({"town": [f"t{each}" for each in town], "x": x, "y": y})
    shown = run("fit", data, "--target", "y", "--out", "m", "--summary", "all.csv").out
    error = pl.read_csv("all.csv").filter(term="town=t1")["std_error"].item()
    assert f"{error:.4g}" in next(line for line in shown.splitlines() if line.startswith("town=t1 "))
    assert shown.count("town=") == 4
    assert f"of {run('explain', 'm').out.split('Fitted ')[1].split()[0]} that were fitted" in shown


def test_noise_is_no_better_than_guessing(run, save, r):
    standings = []
    for _ in range(6):
        data = save({"a": r.normal(size=400), "b": r.normal(size=400), "y": r.random(400) < 0.05})
        standings.append(run("fit", data, "--target", "y", "--json").json["standing"])
    assert "better" not in standings
    assert "naming the commonest class gets" in run("fit", data, "--target", "y").out


@pytest.mark.parametrize("is_streamed", [False, True])
def test_evaluate_by_a_column_agrees_with_a_group_by(run, save, policies, stream, is_streamed):
    table = policies["age", "area", "years", "w", "claims"]
    run("fit", save(table), *CLAIMS, "--drop", "area", "--out", "m")
    table = table.with_columns(
        area=pl.when(pl.col("area") != "west").then("area"),
        expected=load("m").predict(table, np.log(table["years"])),
    )
    if is_streamed:
        stream()
    result = run("evaluate", "m", save(table), "--by", "AREA", "--json").json
    assert [each["group"] for each in result["groups"]] == ["north", "south", None]
    for found in result["groups"]:
        own = table.filter(pl.col("area").eq_missing(found["group"]))
        claims, expected, years = (own["w"] @ own[name] for name in ("claims", "expected", "years"))
        assert (found["actual"], found["expected"]) == pytest.approx((claims / years, expected / years))
        error = mean_squared_error(own["claims"], own["expected"], sample_weight=own["w"])
        assert (found["rows"], found["scores"]["rmse"]) == pytest.approx((len(own), error**0.5))
    south = next(
        line for line in run("evaluate", "m", save(table), "--by", "area").out.splitlines() if "south" in line
    )
    assert "*" in south
    assert sum(each["rows"] for each in result["calibration"]) == len(table)


def test_numbers_and_dates_are_cut_and_many_labels_are_refused(run, save, r):
    x = r.normal(size=1200)
    table = pl.DataFrame({"x": x, "y": x + r.normal(size=1200)})
    LinearRegressor().fit(x[:, None], table["y"]).save("m")
    tenths = run("evaluate", "m", save(table), "--target", "y", "--by", "x", "--json").json["groups"]
    assert [each["rows"] for each in tenths] == [120] * 10
    LinearRegressor().fit(table, "y").save("m")
    more = table.with_columns(day=np.datetime64("2024-01-01") + np.arange(1200), id=pl.format("n{}", "x"))
    flags = ["evaluate", "m", save(more), "--target", "y", "--by"]
    assert "under 2024-04-30" in run(*flags, "day").out
    assert "over 1,000 labels" in run(*flags, "id", status=2).err
    assert "'dya'" in run(*flags, "dya", status=2).err


def test_a_right_model_is_seldom_starred_though_its_groups_have_no_events(run, save, r):
    x, group = r.normal(size=3000), r.integers(0, 200, 3000)
    data = save({"x": x, "g": [f"g{each}" for each in group], "y": r.logistic(size=3000) + x > 3})
    run("fit", data, "--target", "y", "--drop", "g", "--holdout", 0, "--out", "m")
    groups = run("evaluate", "m", data, "--by", "g", "--json").json["groups"]
    assert np.mean([abs(each["actual"] - each["expected"]) > each["margin"] for each in groups]) < 0.07


def leaky(r, kind):
    rows = 600
    x, left, price = r.normal(size=rows), r.random(rows) < 0.2, r.lognormal(10, 0.5, rows)
    day, unit = np.datetime64("2024-01-01") + r.integers(0, 300, rows), np.arange(rows) // 4
    rare, own = np.arange(rows) < 6, r.random(150)[unit] < 0.4
    column, y = {
        "date": (np.where(left, day.astype(str), ""), left),
        "rare date": (np.where(np.arange(rows) < 19, day.astype(str), ""), np.arange(rows) < 20),
        "refund": (np.where(left, price, 0), left),
        "tax": (price * r.normal(0.2, 0.004, rows), price),
        "status": (np.where(left, "closed", r.choice(["new", "old"], rows)), left),
        "customer": ([f"c{each}" for each in unit], own),
        "rare flag": (rare, (r.logistic(size=rows) < 2 * x) | rare),
        "rare and huge": (rare, x + r.normal(size=rows) + 1e4 * rare),
        "the customer's own number": (r.normal(size=150)[unit], own),
        "strong": (x, x + 0.4 * r.normal(size=rows)),
    }[kind]
    return {
        "other": x + 3 * own * (kind == "the customer's own number") + r.normal(size=rows),
        "it": column,
        "y": y,
    }


@pytest.mark.parametrize("kind", ["date", "rare date", "refund", "tax", "status", "customer"])
def test_a_leak_is_named_and_its_remedy_works(run, save, r, kind):
    flags, remedy = (
        ["fit", save(leaky(r, kind)), "--target", "y", "--json"],
        "--group" if kind == "customer" else "--drop",
    )
    assert f"{remedy} 'it'" in run(*flags).err
    mended = run(*flags, remedy, "it")
    assert mended.json["standing"] != "better"
    assert not {"leak", "repeated_units"} & set(mended.kinds)


@pytest.mark.parametrize("kind", ["rare flag", "rare and huge", "the customer's own number", "strong"])
def test_no_leak_is_cried_over(run, save, r, kind):
    result = run("fit", save(leaky(r, kind)), "--target", "y", "--json")
    assert result.json["standing"] == "better"
    assert not {"leak", "repeated_units"} & set(result.kinds)


def test_time_order_is_noticed_within_groups(run, save, r):
    days = np.tile(np.datetime64("2024-01-01") + np.arange(5), 12)
    table = pl.DataFrame(
        {"x": r.normal(size=60), "shop": np.arange(60) // 5, "day": days, "y": r.normal(size=60)}
    )
    assert "in order of 'day' within each 'shop'" in run("fit", save(table), "--target", "y").err
    mixed = table.sample(fraction=1, shuffle=True, seed=0).sort("shop", maintain_order=True)
    assert "in order of" not in run("fit", save(mixed), "--target", "y").err


@pytest.mark.parametrize("kind", ["linear", "additive", "net"])
def test_class_weights_do_not_count_against_the_standing(run, save, r, kind):
    x = r.normal(size=1500)
    data = save({"x": x, "y": np.where(1.2 * x + r.logistic(size=1500) > 2.7, "late", "fine")})
    plain = run("fit", data, "--target", "y", "--json").json
    cut = 1 - plain["held_out"]["log_loss"] / plain["baseline"]["log_loss"]
    shown = run("fit", data, "--target", "y", "--model", kind, "--class-weight", "balanced", "--out", "m").out
    found = " ".join(shown.split()).split("with the class weights undone, is ")[1]
    assert float(found.split("% lower")[0]) / 100 == pytest.approx(cut, abs=0.06)
    assert "of the rows of 'late'" in found
    scored = run("evaluate", "m", data, "--json").json
    assert scored["standing"] == "better"
    assert scored["scores"]["log_loss"] > scored["baseline"]["log_loss"]


def test_a_trend_in_a_smooth_series_is_no_leak_but_a_tax_is(run, save, r):
    steps = np.arange(400)
    y = np.sin(steps / 40) + r.normal(0, 0.01, 400)
    series = {"day": np.datetime64("2020-01-01") + steps, "people": steps**1.1, "y": y}
    flags = ["--target", "y", "--model", "additive", "--json"]
    assert run("fit", save(series), *flags).kinds == ["date_order"]
    assert run("fit", save(series | {"tax": y / 5}), *flags).kinds == ["date_order", "leak"]


def test_fixed_effects_are_no_repeated_units(run, save, r):
    firm, x = np.repeat(np.arange(40), 8), r.normal(size=320)
    data = save({"firm": firm, "x": x, "y": r.normal(0, 10, 40)[firm] + x + r.normal(size=320)})
    assert run("fit", data, "--formula", "y ~ x + C(firm)", "--json").kinds.count("repeated_units") == 1
    assert "repeated_units" not in run("fit", data, "--formula", "y ~ x | firm", "--json").kinds


def test_a_name_like_a_pattern_beside_unsorted_dates(run, save, r):
    days = np.datetime64("2020-01-01") + r.permutation(50)
    data = save({"^d$": days, "^x.*$": (x := r.normal(size=50)), "y": 2 * x})
    assert run("fit", data, "--target", "y", "--json").json["coefficients"]["^x.*$"] == pytest.approx(2)
    run(
        "fit", data, "--target", "y", "--model", "additive", "--summary", "terms.csv", "--report", "page.html"
    )
    assert set(pl.read_csv("terms.csv")["term"]) >= {"^d$", "^x.*$"}


@pytest.mark.parametrize("target", ["left", "band", "cost"])
def test_groups_add_up_over_chunks(run, save, policies, stream, target):
    data = save(policies["age", "area", target])
    run("fit", data, "--target", target, "--holdout", 0, "--out", "m")
    whole = run("evaluate", "m", data, "--by", "area", "--json").json["groups"]
    stream()
    for one, other in zip(
        run("evaluate", "m", data, "--by", "area", "--json").json["groups"], whole, strict=True
    ):
        assert one["scores"] == pytest.approx(other["scores"])
        assert (one["rows"], one["expected"]) == pytest.approx((other["rows"], other["expected"]))
