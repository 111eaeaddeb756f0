import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from statsmodels.genmod.families import Poisson

import downslope
from downslope.cli.commands import fit
from downslope.models.losses import REGRESSION_LOSSES

DELIVERIES = Path(__file__).parents[3] / "examples" / "deliveries.csv"
HOURS = "fit", DELIVERIES, "--target", "hours"


def test_the_deliveries(run, tmp_path):
    shown = run(*HOURS)
    assert all(words in shown.out for words in ("0.1241", "5.637", "guessing the mean", "cross-validation"))
    assert not shown.err
    assert not list(tmp_path.iterdir())
    result = run(*HOURS, "--json").json
    assert result["coefficients"] == {"km": pytest.approx(0.1241, abs=5e-5)}
    assert (result["rows"], result["task"], result["stop"]) == (10, "regression", "converged")
    assert result["held_out"]["rmse"] < 2 < 10 < result["baseline"]["rmse"]


def test_the_flags_walk_the_textbook_path(run, save):
    data = save(pl.read_csv(DELIVERIES).with_columns(pl.col("km") / 100))
    flags = "fit", data, "--target", "hours", "--fixed", "intercept=6", "--no-standardize", "--json"
    result = run(*flags, "--learning-rate", 0.1, "--epochs", 2).json
    assert (result["intercept"], round(result["coefficients"]["km"], 2)) == (6, 10.70)
    diverged = run(
        *flags, "--learning-rate", 0.35, "--epochs", 20, "--out", "m", "--report", "r.html", status=3
    )
    assert "rate_too_big" in diverged.kinds
    assert Path("r.html").stat().st_size
    assert not Path("m").exists()


def test_overflow_leaves_strict_json(run):
    result = run(*HOURS, "--learning-rate", 0.1, "--epochs", 500, "--no-standardize", "--json", status=3).json
    assert (result["stop"], result["held_out"]) == ("diverged", None)


def test_penalty_bounds_and_intercept(run, save, policies):
    flags = "fit", save(policies["age", "area", "w", "cost"]), "--target", "cost", "--json", "--holdout", 0
    assert run(*flags, "--alpha", 5, "--l1-ratio", 1).json["coefficients"]["w"] == 0
    assert run(*flags, "--bounds", "area=south=:3").json["coefficients"]["area=south"] <= 3 + 1e-9
    assert run(*flags, "--no-intercept").json["intercept"] == 0
    assert run(*flags, "--alpha", "cv", "--alphas", "100,0.001", "--cv", 3).json["alpha"] == 0.001


@pytest.mark.parametrize("robust", [False, True])
def test_the_summary_of_an_exposure_fit_agrees_with_statsmodels(run, save, policies, robust):
    data = save(policies["age", "years", "claims"])
    flags = "--exposure", "years", "--summary", "s.csv", "--errors", "textbook", *["--robust"] * robust
    shown = run("fit", data, "--target", "claims", *flags)
    table = policies.to_pandas()
    peer = smf.glm("claims ~ age", table, family=Poisson(), exposure=table["years"])
    peer = peer.fit(cov_type="HC0" if robust else "nonrobust")
    summary = pl.read_csv("s.csv")
    assert summary["coef"].to_list() == pytest.approx(peer.params.tolist(), 1e-6)
    assert summary["std_error"].to_list() == pytest.approx(peer.bse.tolist(), 1e-5)
    assert "ratio" in shown.out
    assert f"Errors: {'sandwich HC0' if robust else 'textbook'}. Dispersion: " in shown.out


def test_the_errors_follow_what_the_weights_mean(run, save, policies):
    table = policies["age", "w", "left"]
    flags = "fit", save(table), "--target", "left", "--weight", "w", "--summary", "s.csv"
    assert "since the weights are uneven" in run(*flags).out
    run(*flags, "--repeats")
    repeated = table[np.repeat(np.arange(len(table)), table["w"])].drop("w")
    plain = downslope.LinearClassifier().fit(repeated, "left").summary(repeated, "left")
    assert pl.read_csv("s.csv")["std_error"].to_list() == pytest.approx(plain["std_error"].to_list(), 1e-6)
    balanced = run(*flags, "--class-weight", "balanced")
    assert "since the classes are weighted" in balanced.out
    assert "no longer their real rates" in " ".join(balanced.err.split())
    assert "needs --weight" in run(*flags[:4], "--repeats", status=2).err


def test_weights_are_repeats(run, save, policies):
    table = policies["age", "area", "w", "left"]
    repeated = table[np.repeat(np.arange(len(table)), table["w"])].drop("w")
    weighted = run("fit", save(table), "--target", "left", "--weight", "w", "--json").json
    plain = run("fit", save(repeated), "--target", "left", "--json").json
    assert weighted["coefficients"] == pytest.approx(plain["coefficients"], 1e-5)


@pytest.mark.parametrize(
    ("values", "flags", "task", "noted"),
    [
        (["a", "b", "c"], [], "classes", False),
        ([True, False], [], "classes", False),
        ([1.5, 2.5], [], "classes", False),
        ([0, 1], ["--task", "regression"], "regression", False),
        ([0, 1], ["--loss", "poisson"], "regression", False),
        ([1, 2, 3], [], "regression", True),
        ([1, 2, 3], ["--task", "classes"], "classes", False),
        ([1, 2, 3], ["--category", "y"], "classes", False),
    ],
)
def test_the_task(run, save, r, values, flags, task, noted):
    data = save({"x": r.normal(size=60), "y": r.choice(values, 60)})
    result = run("fit", data, "--target", "Y", "--json", "--out", "m", *flags)
    assert (result.json["task"], "--task" in result.err) == (task, noted)
    assert run("evaluate", "m", data, "--json").json["rows"] == 60


def test_columns_and_findings(run, save, r):
    days = pl.date_range(pl.date(2020, 1, 1), pl.date(2020, 2, 9), eager=True)
    table = {"n": range(40), "day": days, "who": [f"p{at}" for at in range(40)], "zip": r.integers(1, 4, 40)}
    table |= {"Junk": r.normal(size=40), "y": [None, None, *r.normal(size=38)]}
    result = run("fit", save(table), "--target", "y", "--category", "zip", "--drop", "junk", "--json")
    kinds = {"n": "number", "day": "date", "who": "ignored", "zip": "category", "Junk": "ignored"}
    assert (result.json["columns"], result.json["rows"]) == (kinds, 38)
    assert {"no_target", "id_column", "date_order"} <= set(result.kinds)
    assert "Left out 2 rows" in result.err


def test_a_net(run, save, policies):
    data = save(policies["age", "area", "left"])
    flags = "--model", "net", "--hidden-layer-sizes", "8,8", "--members", 1, "--holdout", 0.3, "--out", "m"
    result = run("fit", data, "--target", "left", *flags, "--json").json
    assert result["held_out"]["auc"] > 0.65
    assert downslope.load("m").get_params()["hidden_layer_sizes"] == (8, 8)
    assert len(run("predict", "m", data).table) == 300
    assert "neural net" in run("explain", "m").out


def test_svmlight(run, save, r):
    X = r.normal(size=(80, 2)).round(3)
    data = save("".join(f"{2 * a - b:.3f} 1:{a} 3:{b}\n" for a, b in X))
    assert run("fit", data, "--out", "m", "--json").json["held_out"]["rmse"] < 1e-6
    assert run("predict", "m", save("0 1:1\n")).table["prediction"].to_list() == pytest.approx([2])
    assert run("evaluate", "m", data, "--json").json["scores"]["r2"] == pytest.approx(1)


def test_explain_repeats_the_fit(run):
    fitted = run(*HOURS, "--out", "m", "--json").json
    assert run("explain", "m", "--json").json == fitted
    assert "Reached the bottom" in run("explain", "m", "--report", "r.html").out
    assert "<html" in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize("stage", ["Fitting", "Scoring"])
def test_ctrl_c_keeps_the_model_but_no_half_fit_replaces_a_file(run, monkeypatch, stage):
    def show(self, text, done=0):
        if text.startswith(stage) and "epoch" in text:
            raise KeyboardInterrupt

    monkeypatch.setattr(fit.Status, "show", show)
    Path("old").write_text("old")
    run(*HOURS, "--out", "old", status=130)
    assert (Path("old").read_bytes() == b"old") == (stage == "Fitting")
    assert run(*HOURS, "--out", "new", "--json", status=130).json["held_out"] is None
    assert downslope.load("new").coef_ == pytest.approx([0.1241], abs=1e-4)


def test_every_messy_file_end_to_end(run, shared):
    for case in json.loads((shared / "messy" / "messy.json").read_text("utf-8")):
        data = shared / "messy" / case["file"]
        drops = [word for name in case["drop"] if str(name)[0] != "(" for word in ("--drop", name)]
        fitted = run(
            "fit", data, "--target", case["target"], *drops, "--holdout", 0.2, "--out", "m", "--json"
        ).json
        predictions = run("predict", "m", data).table
        assert (fitted["rows"], len(predictions)) == (case["rows_with_target"], case["rows"])
        assert fitted["task"] == ("regression" if case["task"] == "regression" else "classes")
        scored = run("evaluate", "m", data, "--json").json
        score = "rmse" if case["task"] == "regression" else "log_loss"
        assert scored["scores"][score] < scored["baseline"][score]
        if score == "rmse" and case["rows"] == case["rows_with_target"]:
            assert predictions["prediction"].mean() == pytest.approx(case["target_mean"])


def test_a_sample_of_every_table_fits_with_only_its_target(run, shared):
    for case in json.loads((shared / "tables" / "tables.json").read_text("utf-8")):
        task = ["--task", "classes"] if case["task"] == "multiclass" else []
        table = pl.read_parquet(shared / "tables" / case["file"])
        table.sample(min(len(table), 1500, 60_000 // table.width), seed=0).write_parquet("part.parquet")
        flags = "fit", "part.parquet", "--target", case["target"], *task, "--holdout", 0.2, "--json"
        shown = run(*flags)
        result = (run(*flags, "--alpha", "cv") if "few_rows" in shown.kinds else shown).json
        assert result["stop"] == "converged", case["file"]
        score = "rmse" if result["task"] == "regression" else "log_loss"
        assert result["held_out"][score] < 1.1 * result["baseline"][score], case["file"]


@pytest.mark.parametrize(
    ("labels", "typed"), [([False, True], "TRUE=3"), (["No", "Yes"], "yes=3"), ([0, 1], "1=3")]
)
def test_class_weights(run, save, labels, typed):
    data = save({"x": [1, 1, 2, 2], "y": labels * 2})
    result = run("fit", data, "--target", "y", "--class-weight", typed, "--json").json
    assert result["intercept"] == pytest.approx(np.log(3))


def test_a_new_loss_needs_no_word_in_the_command_line(run, save, policies, monkeypatch):
    monkeypatch.setitem(
        REGRESSION_LOSSES, "tally", type("Tally", (REGRESSION_LOSSES["poisson"],), {"name": "tally"})
    )
    assert "tally" in run("fit", "--help").out
    flags = "fit", save(policies["age", "years", "claims"]), "--target", "claims", "--exposure", "years"
    assert "tweedie or tally" in run(*flags, "--loss", "huber", status=2).err
    assert run(*flags, "--loss", "tally", "--json").json["held_out"] == run(*flags, "--json").json["held_out"]
