import polars as pl
import pytest

from downslope import load


@pytest.mark.parametrize("is_streamed", [False, True])
def test_the_other_class_has_the_opposite_coefficients(run, save, policies, stream, is_streamed):
    stream() if is_streamed else None
    path = save(policies.select("age", "area", "left"))
    flags = "fit", path, "--target", "left", "--class-weight", "no=2", "--json"
    usual = run(*flags, "--out", "usual").json
    other = run(*flags, "--positive", "NO", "--out", "other").json
    assert other["classes"] == ["yes", "no"]
    assert other["coefficients"] == pytest.approx({name: -b for name, b in usual["coefficients"].items()})
    assert other["held_out"] == pytest.approx(usual["held_out"])
    tables = [run("predict", name, path).table for name in ("usual", "other")]
    assert tables[0]["prediction"].equals(tables[1]["prediction"])
    assert tables[0]["probability_no"].to_numpy() == pytest.approx(tables[1]["probability_no"].to_numpy())
    scores = [run("evaluate", name, path, "--json").json["scores"] for name in ("usual", "other")]
    assert scores[0] == pytest.approx(scores[1])
    updated = load("other").partial_fit(policies.select("age", "area"), policies["left"], ["no", "yes"])
    assert updated.coef_[0, 0] < 0


@pytest.mark.parametrize(("dtype", "typed"), [(pl.Boolean, "False"), (pl.Int64, "0"), (pl.Float64, "0.0")])
def test_a_class_is_named_as_in_the_file(run, save, policies, dtype, typed):
    path = save(policies.select("age", left=(pl.col("left") == "yes").cast(dtype)))
    assert run("fit", path, "--target", "left", "--positive", typed, "--json").json["coefficients"]["age"] < 0


@pytest.mark.parametrize(
    ("target", "said"), [("left", "'no'"), ("band", "3 classes"), ("cost", "quantities")]
)
def test_only_one_of_two_classes_can_be_named(run, save, policies, target, said):
    assert said in run("fit", save(policies), "--target", target, "--positive", "top", status=2).err
