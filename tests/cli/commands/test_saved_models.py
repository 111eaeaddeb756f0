import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from downslope import load


def test_predictions_are_the_librarys_in_the_files_order(run, save, policies):
    run("fit", save(policies["age", "area", "band"]), "--target", "band", "--out", "m")
    later = policies.reverse().with_columns(id=pl.int_range(300).cast(pl.String).str.zfill(4))
    run("predict", "m", save(later["id", "area", "age"]), "--keep", "ID", "--out", "p.tsv")
    found = pl.read_csv("p.tsv", separator="\t", schema_overrides={"id": pl.String})
    assert found.columns == ["id", "prediction", "probability_low", "probability_mid", "probability_top"]
    assert found["id"].equals(later["id"])
    assert found["prediction"].to_list() == load("m").predict(later).tolist()
    assert found[:, 2:].to_numpy() == pytest.approx(load("m").predict_proba(later))


def test_one_row_is_read_as_at_the_fit(run, save):
    rows = "".join(
        f"{day}/03/2020;{day % 7},5 kg;{'ab'[day % 2]};{day + day % 7 + 9 * (day % 2)}\n"
        for day in range(1, 29)
    )
    run("fit", save(f"day;mass;kind;y\n{rows}"), "--target", "y", "--out", "m")
    found = run("predict", "m", save("Kind;Mass;Day\nB;2,5 kg;01/04/2020\n"))
    assert found.table["prediction"].to_list() == pytest.approx([32 + 2 + 9])
    assert not found.err


def test_gaps_and_new_levels_get_a_prediction_and_one_warning(run, save, policies, stream):
    run("fit", save(policies["age", "area", "cost"]), "--target", "cost", "--out", "m")
    stream()
    found = run("predict", "m", save("age,area\n" + "NA,NA\n40,moon\n" * 150))
    assert (len(found.table), found.err.count("150 rows")) == (300, 1)
    assert found.table["prediction"][0] == pytest.approx(policies["cost"].mean())


def test_the_rate_and_the_count(run, save, policies):
    data = save(policies["age", "years", "claims"])
    run("fit", data, "--target", "claims", "--exposure", "years", "--out", "m")
    counts = run("predict", "m", data).table["prediction"]
    assert counts.sum() == pytest.approx(policies["claims"].sum())
    scored = run("evaluate", "m", data, "--json").json
    guess = policies["years"] * policies["claims"].sum() / policies["years"].sum()
    for key, mean in (("scores", counts), ("baseline", guess)):
        assert scored[key]["deviance"] == pytest.approx(
            metrics.mean_poisson_deviance(policies["claims"], mean)
        )
    later = run("predict", "m", save("age,term\n40,2\n40,0\n40,\n"), "--exposure", "term").table
    assert later["prediction"].to_list() == [2 * later["rate"][0], 0, None]


def test_evaluate_agrees_with_scikit_learn(run, save, policies):
    table = policies["age", "area", "w", "left"]
    run("fit", save(table[:200]), "--target", "left", "--weight", "w", "--out", "m")
    later, data = table[200:], save(table[200:])
    chance, truth = run("predict", "m", data).table["probability_yes"], later["left"] == "yes"
    for flags, weight in (([], later["w"]), (["--no-weight"], None)):
        assert run("evaluate", "m", data, "--json", *flags).json["scores"] == pytest.approx(
            {
                "log_loss": metrics.log_loss(truth, chance, sample_weight=weight),
                "accuracy": metrics.accuracy_score(truth, chance > 0.5, sample_weight=weight),
                "auc": metrics.roc_auc_score(truth, chance, sample_weight=weight),
            }
        )


def test_a_new_class_counts_as_missed(run, save):
    run("fit", save("x,y\n1,a\n2,a\n8,b\n9,b\n"), "--target", "y", "--out", "m")
    result = run("evaluate", "m", save("x,y\n1,a\n9,c\n"), "--json")
    assert (result.json["scores"]["accuracy"], result.kinds) == (0.5, ["unseen_classes"])
    assert "Its classes are 'a' and 'b'" in run("evaluate", "m", save("x,y\n1,c\n"), status=2).err
    assert run("evaluate", "m", save("x,y\n1,a\n"), "--json").json["scores"]["auc"] is None


def test_formulas_stay_text(run, save):
    table = {
        "=x": [1, 2, 3, 7, 8, 9],
        "note": ["=1+1", "@a", "-5", "+a", "-", "ok"],
        "y": ["=a()"] * 3 + ["b"] * 3,
    }
    run("fit", save(table), "--target", "y", "--drop", "note", "--out", "m", "--summary", "s.csv")
    found = run("predict", "m", save(table), "--keep", "note", "--keep", "=x").table
    assert found["note"].to_list() == ["'=1+1", "'@a", "-5", "'+a", "-", "ok"]
    assert (found.columns[1], found["prediction"][0]) == ("'=x", "'=a()")
    assert pl.read_csv("s.csv")["term"][1] == "'=x"


@pytest.mark.parametrize(
    "names", [("*", "^a.*$", "prediction"), ("target", "row", "len"), ("{}", "weight", "0")]
)
def test_any_names(run, save, r, names):
    data = save(dict(zip(names, [*r.normal(size=(2, 30)), r.choice(["p", "q"], 30)], strict=True)))
    fitted = run("fit", data, "--target", names[1], "--out", "m", "--json").json
    assert fitted["columns"] == {names[0]: "number", names[2]: "category"}
    assert run("predict", "m", data, "--keep", names[0], "--keep", names[2]).table.shape == (30, 3)
    assert run("evaluate", "m", data, "--json").json["rows"] == 30


def test_a_model_that_ignores_every_column(run, save):
    data = save({"who": [f"p{at}" for at in range(30)], "y": np.arange(30) ** 2})
    run("fit", data, "--target", "y", "--out", "m")
    assert run("predict", "m", data).table["prediction"].to_list() == pytest.approx([8555 / 30] * 30)


def test_a_file_without_a_header(run, save):
    run("fit", save("1,a,3\n2,b,15\n3,a,7\n5,b,21\n"), "--target", 2, "--out", "m")
    for later in ("4,b\n", "4,b,0\n"):
        assert run("predict", "m", save(later)).table["prediction"].to_list() == pytest.approx([19])


def test_names_of_people_stay_out_of_the_model_file(run, save, tmp_path):
    data = save({"who": [f"person{at}" for at in range(30)], "x": np.arange(30) % 7, "y": np.arange(30) ** 2})
    run("fit", data, "--target", "y", "--out", "m")
    assert b"person" not in (tmp_path / "m").read_bytes()


def test_a_named_category_is_used_though_no_label_repeats(run, save):
    groups = {"zip": [101, 102, 103, 104], "y": [1.0, 5, 2, 8], "w": [50] * 4}
    run("fit", data := save(groups), "--target", "y", "--weight", "w", "--category", "ZIP", "--out", "m")
    assert run("predict", "m", data).table["prediction"].to_list() == pytest.approx(groups["y"])
    assert load("m").categories == ["zip"]


def test_unseen_levels_are_counted_over_all_chunks(run, save, policies, stream):
    run("fit", save(policies["age", "area", "cost"]), "--target", "cost", "--out", "m")
    stream()
    told = run("predict", "m", save({"age": [30] * 900, "area": ["east", "west", None] * 300})).err
    assert told.count("never saw") == 1
    assert "'area' has 300 rows with a level that the fit never saw, such as 'east'." in told
