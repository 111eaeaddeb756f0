from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.metrics import mean_tweedie_deviance, root_mean_squared_error

import downslope
from downslope.engines import disk
from downslope.words import number

AMOUNT = "--target", "amount", "--exposure", "years"


@pytest.fixture
def amounts(policies, r):
    """Short policies cost more a year, so an offset alone gives another fit."""
    years = policies["years"].to_numpy()
    amount = r.gamma(2, 50 * np.sqrt(years) * np.exp(policies["age"].to_numpy() / 50))
    return policies["age", "area", "years", "w"].with_columns(amount=amount)


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize(("loss", "power", "weighted"), [("tweedie", 1.5, False), ("gamma", 2, True)])
def test_amounts_are_rates_weighted_by_exposure(
    run, save, stream, monkeypatch, amounts, loss, power, weighted, on_disk
):
    idle = amounts.head(2).with_columns(years=pl.Series([0.0, 1.0]), amount=pl.Series([0.0, None]))
    data = save(pl.concat([idle, amounts]).drop("area", *["w"] * (not weighted)))
    if on_disk:
        stream()
        monkeypatch.setattr(disk, "Spool", pytest.fail)  # Rates need no copy of the table.
    flags = "--loss", loss, *["--weight", "w"] * weighted, "--summary", "s.csv", "--report", "r.html"
    fitted = run("fit", data, *AMOUNT, *flags, "--out", "m", "--json").json

    years = amounts["years"].to_numpy()
    rate, weight = amounts["amount"].to_numpy() / years, years * (amounts["w"].to_numpy() if weighted else 1)
    family = sm.families.Tweedie(var_power=power)
    peer = sm.GLM(rate, sm.add_constant(amounts["age"].to_numpy()), family, var_weights=weight).fit(tol=1e-12)
    summary = pl.read_csv("s.csv")
    assert summary["coef"].to_numpy() == pytest.approx(peer.params, 1e-4)
    assert summary["weight", "exposure"].row(0) == pytest.approx([weight.sum()] * 2)

    predicted = run("predict", "m", data).table[2:]
    assert predicted["rate"].to_numpy() == pytest.approx(peer.mu, 1e-4)
    assert predicted["prediction"].to_numpy() == pytest.approx(peer.mu * years, 1e-4)
    model = downslope.load("m")
    assert model.predict(amounts["age",], offset=np.log(years)) == pytest.approx(peer.mu * years, 1e-4)
    assert model.summary(amounts["age",], rate, weight, offset=0)["std_error"].to_list() == pytest.approx(
        summary["std_error"].to_list(), 1e-4
    )

    scored, mean = run("evaluate", "m", data, "--json").json, np.average(rate, weights=weight)
    for name, guess in ("scores", peer.mu), ("baseline", np.full(len(rate), mean)):
        deviance = mean_tweedie_deviance(rate, guess, sample_weight=weight, power=power)
        assert scored[name]["deviance"] == pytest.approx(deviance, 1e-4)
        assert scored[name]["rmse"] == pytest.approx(
            root_mean_squared_error(rate, guess, sample_weight=weight), 1e-4
        )
    assert 2 * fitted["loss"] == pytest.approx(scored["scores"]["deviance"], 1e-4)
    assert f">{number(fitted['held_out']['rmse'])}<" in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize("model", ["linear", "net"])
def test_the_fit_and_its_held_out_scores_are_those_of_a_table_of_rates(run, save, amounts, model):
    flags = "--loss", "tweedie", "--model", model, "--holdout", 0.3, "--epochs", 20, "--seed", 1
    rates = amounts.with_columns(pl.col("amount") / pl.col("years"))
    wanted = run("fit", save(rates), "--target", "amount", "--weight", "years", *flags, "--json").json
    assert "for each unit of 'years':" in run("fit", save(amounts), *AMOUNT, *flags, "--out", "m").out
    found = run("explain", "m", "--json").json
    for key in "loss", "held_out", "baseline":
        assert found[key] == pytest.approx(wanted[key], 1e-3)


@pytest.mark.parametrize("loss", ["gamma", "tweedie"])
def test_intervals_of_amounts_cover_them_in_any_unit_of_exposure(run, save, r, loss):
    x, years = r.normal(size=3000), r.uniform(0.2, 3, 3000)
    cost, found = r.gamma(4 * years, np.exp(x / 2)), []
    for unit in (1, 365):
        data = save({"x": x, "time": years * unit, "cost": cost})
        run("fit", data, "--target", "cost", "--exposure", "time", "--loss", loss, "--out", "m")
        found.append(run("predict", "m", data, "--interval", 0.9).table["low", "high"].to_numpy())
    assert found[0] == pytest.approx(found[1], rel=1e-4, abs=1e-6)
    assert np.mean((found[1][:, 0] <= cost) & (cost <= found[1][:, 1])) == pytest.approx(0.9, abs=0.02)
