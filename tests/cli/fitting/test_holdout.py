import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from downslope.cli.data import rows
from downslope.cli.fitting import holdout, job


def test_five_rows_are_left_out_one_by_one(run, save):
    x, y, w = np.array([[1, 3, 4, 7, 9], [2.5, 2, 6, 7.5, 13], [1, 5, 2, 1, 3]])
    others = ~np.eye(5, dtype=bool)
    lines = [np.polyval(np.polyfit(x[each], y[each], 1, w=w[each] ** 0.5), x[~each][0]) for each in others]
    means = [np.average(y[each], weights=w[each]) for each in others]
    result = run("fit", save({"x": x, "y": y, "w": w}), "--target", "y", "--weight", "w", "--json").json
    for key, guesses in (("held_out", lines), ("baseline", means)):
        assert result[key] == pytest.approx(
            {
                "rmse": metrics.root_mean_squared_error(y, guesses, sample_weight=w),
                "mae": metrics.mean_absolute_error(y, guesses, sample_weight=w),
                "r2": metrics.r2_score(y, guesses, sample_weight=w),
            }
        )


def test_noise_is_not_learnt(run, save, r):
    table = {f"x{at}": r.normal(size=100) for at in range(40)} | {"y": r.normal(size=100)}
    table["group"] = [f"g{at}" for at in r.integers(0, 25, 100)]
    assert run("fit", save(table), "--target", "y", "--json").json["held_out"]["r2"] < 0


def test_holdout_by_scores_the_last_values_and_keeps_ties_together(run, save, r):
    day, x = r.permutation(np.repeat(np.arange(1, 11), 7)), r.normal(size=70)
    table = {"day": [f"2024-03-{each:02}" for each in day], "x": x, "y": x + 5 * (day > 8)}
    flags = "fit", save(table), "--target", "y", "--holdout-by", "day", "--drop", "day"
    result = run(*flags, "--json").json
    assert (result["held_out_rows"], result["held_out"]["rmse"]) == (14, pytest.approx(5))
    assert result["columns"] == {"x": "number", "day": "ignored"}
    assert "21 rows with 'day' from 2024-03-08 on" in run(*flags, "--holdout", 0.3).out


@pytest.mark.parametrize(("share", "size"), [(0, 0), (0.25, 75), (0.0001, 1), (0.9, 270)])
def test_the_share(run, save, policies, share, size):
    result = run("fit", save(policies["age", "cost"]), "--target", "cost", "--holdout", share, "--json").json
    assert (result["rows"], result["held_out_rows"], result["held_out"] is None) == (300, size, not size)


def test_a_file_sorted_by_class_is_dealt_evenly(run, save, policies):
    table = policies["age", "area", "left"].sort("left")
    result = run("fit", save(table), "--target", "left", "--json").json
    share = (table["left"] == "yes").mean()
    assert result["baseline"]["log_loss"] == pytest.approx(
        -np.log([share, 1 - share]) @ [share, 1 - share], 1e-3
    )
    assert result["held_out"]["auc"] > 0.65 > result["baseline"]["auc"] == 0.5


@pytest.mark.parametrize("labels", ["ab", "aab", "aaaaaaaab", "aaaabbbbc", "aabbccd"])
def test_classes_and_levels_that_a_fold_lacks(run, save, r, labels):
    size = len(labels)
    table = {"x": r.normal(size=size), "level": ["rare"] + ["usual"] * (size - 1), "y": list(labels)}
    result = run("fit", save(table), "--target", "y", "--json")
    assert result.json["held_out_rows"] == size
    assert 0 < result.json["held_out"]["log_loss"] < 10
    assert result.json["held_out"]["accuracy"] <= 1 - 1 / size
    assert "never saw" not in result.err


def test_a_single_event_is_fitted_though_it_cannot_be_scored(run, save, r):
    data = save({"x": r.normal(size=9), "y": [0] * 8 + [1]})
    result = run("fit", data, "--target", "y", "--loss", "poisson", "--json")
    assert "not_scored" in result.kinds


def test_the_seed(run, save, policies):
    flags = "fit", save(policies["age", "cost"]), "--target", "cost", "--json"
    first, again, other = (run(*flags, *more).json["held_out"] for more in ([], [], ["--seed", 1]))
    assert first == again != other


@pytest.mark.parametrize("target", ["cost", "claims", "left", "band"])
def test_a_file_on_disk_gives_the_results_of_one_in_memory(
    run, policies, stream, monkeypatch, tmp_path, target
):
    table = policies["age", "area", "years", "w", target].sort(target)
    table = table.with_columns(pl.when(pl.int_range(300) % 50 > 0).then(target), w=pl.col("w") - 1)
    (tmp_path / "parts").mkdir()
    for at, part in enumerate(table.iter_slices(170)):
        part.write_parquet(f"parts/{at}.parquet")
    flags = "--target", target, "--weight", "w", *["--exposure", "years"] * (target == "claims")
    monkeypatch.setattr(holdout, "MOST_DEALT_ROWS", 0)

    def results():
        fitted = run("fit", "parts", *flags, "--out", "m", "--summary", "s.csv", "--json").json
        scores = run("evaluate", "m", "parts", "--json").json
        predicted = run("predict", "m", "parts", "--keep", "age").table.select(pl.col(pl.Float64))
        errors = pl.read_csv("s.csv")["std_error"].drop_nulls()
        parts = fitted["held_out"], fitted["baseline"], scores["scores"], scores["baseline"]
        figures = [fitted["rows"], fitted["loss"], *(value for part in parts for value in part.values())]
        return [*figures, *errors, *predicted.to_numpy().ravel()]

    in_memory = results()
    stream()
    assert results() == pytest.approx(in_memory, rel=1e-5, abs=1e-6)


def test_an_error_names_the_row_of_a_file_on_disk(run, save, stream):
    stream()
    data = save("x,y\n" + "1,\n2,3\n5,4\n" * 100 + "inf,5\n")
    assert "row 302" in run("fit", data, "--target", "y", status=2).err


def test_the_auc_of_many_rows_is_kept_in_bounded_memory(run, save, policies, stream, monkeypatch):
    data = save(policies["age", "area", "left"])
    run("fit", data, "--target", "left", "--out", "m")
    chance = run("predict", "m", data).table["probability_yes"]
    stream()
    monkeypatch.setattr("downslope.models.scores.RANKED_ROWS", 10)
    found = run("evaluate", "m", data, "--json").json["scores"]["auc"]
    assert found == pytest.approx(metrics.roc_auc_score(policies["left"], chance), abs=1e-4)


def test_a_wide_sparse_table_is_encoded_once_with_the_same_scores(run, save, r, monkeypatch):
    lines = (
        f"{r.integers(2)} {r.integers(1, 9)}:1 {r.integers(9, 2000)}:{r.normal():.2f}\n" for _ in range(80)
    )
    flags = "fit", save("".join(lines)), "--alpha", 0.1, "--json"
    reused = run(*flags).json["held_out"]
    monkeypatch.setattr(job, "REUSED_COLUMNS", 10_000)
    assert run(*flags).json["held_out"] == pytest.approx(reused, 1e-5)


@pytest.mark.parametrize("target", ["cost", "claims", "band"])
@pytest.mark.parametrize("held", [("--holdout-by", "age"), ()])
def test_reusing_the_encoded_rows_changes_no_score(run, save, policies, monkeypatch, target, held):
    table = policies["age", "area", "years", "w", target].with_columns(
        area=pl.when(pl.col("age") > 68).then(pl.lit("only held out")).otherwise("area"),
        years=pl.when(pl.col("age") < 69).then("years"),
    )
    flags = "fit", save(table), "--target", target, "--weight", "w", *held, "--json"

    def results():
        scores = run(*flags, "--summary", "s.csv").json["held_out"]
        return [*scores.values(), *pl.read_csv("s.csv")["std_error"].drop_nulls()]

    anew = results()
    monkeypatch.setattr(job, "REUSED_CELLS", 0)
    monkeypatch.setattr(rows, "CHUNK_CELLS", 500)
    assert results() == pytest.approx(anew, 1e-6)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_whole_groups_are_held_out(run, save, r, stream, is_streamed):
    shop, x = r.permutation(np.repeat(np.arange(5), [9, 12, 20, 30, 7])), r.normal(size=78)
    y = x + 3 * r.normal(size=5)[shop]
    predicted = np.empty(78)
    for held in shop == np.arange(5)[:, None]:
        predicted[held] = np.polyval(np.polyfit(x[~held], y[~held], 1), x[held])
    stream() if is_streamed else None
    path = save({"shop": [*shop.tolist(), None], "x": [*x, 0.0], "y": [*y, None]})
    flags = "fit", path, "--target", "y", "--group", "shop"
    result = run(*flags, "--json").json
    assert result["held_out"]["rmse"] == pytest.approx(metrics.root_mean_squared_error(y, predicted))
    assert result["columns"] == {"x": "number"}
    assert "shop=1" in run(*flags, "--category", "shop", "--alpha", "cv", "--alphas", "1,0.1").out
    assert "1 of the 5 groups of 'shop'" in " ".join(run(*flags, "--holdout", 0.2).out.split())


def test_groups_are_checked(run, save):
    path = save({"shop": ["a", "b", None, "a"], "x": [1, 2, 3, 5], "y": [1, 3, 2, 7]})
    flags = "fit", path, "--target", "y", "--group"
    assert "'shop' is missing in row 4" in run(*flags, "shop", status=2).err
    assert "both name" in run(*flags, "y", status=2).err
    assert "Give one" in run(*flags, "shop", "--holdout-by", "x", status=2).err
