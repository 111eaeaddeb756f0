import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from downslope import load


def fitted(run, save, table, *flags):
    run("fit", save(table), "--holdout", 0, "--out", "m", *flags)
    return load("m")


def test_intervals_are_the_librarys_and_follow_the_exposure(run, save, policies, stream):
    table = policies["age", "area", "years", "claims"]
    model = fitted(run, save, table, "--target", "claims", "--exposure", "years")
    stream()
    found = run("predict", "m", save(table), "--interval", 0.8).table
    assert found.columns == ["prediction", "rate", "low", "high"]
    assert_allclose(
        found["low", "high"], model.predict_interval(table, 0.8, np.log(table["years"])), atol=1e-9
    )
    odd = run("predict", "m", save("age,area,years\n30,west,0\n30,west,\n"), "--interval", 0.8).table
    assert odd["high"].to_list() == [0, None]


@pytest.mark.parametrize("target", ["cost", "left", "band"])
def test_reasons_are_the_largest_contributions(run, save, policies, target):
    table = policies["age", "area", "years", target]
    parts = fitted(run, save, table, "--target", target).contributions(table)
    found = run("predict", "m", save(table), "--reasons", 2).table
    if target == "band":
        parts = parts.filter(pl.col("class") == np.repeat(found["prediction"].to_numpy(), 3))
    for row, terms in zip(found.to_dicts(), parts["age", "area", "years"].to_dicts(), strict=True):
        for rank, name in enumerate(sorted(terms, key=lambda name: -abs(terms[name]))[:2], start=1):
            assert (row[f"reason_{rank}"], row[f"effect_{rank}"]) == (name, pytest.approx(terms[name]))


def test_a_net_gives_reasons_too(run, save, policies):
    fitted(run, save, policies["age", "area", "years", "cost"], "--target", "cost", "--model", "net")
    found = run("predict", "m", save("age,area,years\n21,west,1\n45,south,1\n"), "--reasons", 9).table
    assert found["reason_1"].to_list() == ["age", "area"]
    assert found["effect_1"][0] < 0 < found["effect_1"][1]
    assert found.columns[-1] == "effect_3"


def test_far_values_are_counted_over_all_chunks(run, save, policies, stream):
    fitted(run, save, policies["age", "cost"], "--target", "cost")
    stream()
    warnings = run("predict", "m", save("age\n" + "30\n3000\n" * 600)).err
    assert warnings.count("Warning") == 1
    assert "'age' has 600 rows" in warnings


def test_refusals(run, save, policies):
    fitted(run, save, policies["age", "left"], "--target", "left")
    assert "probabilities" in run("predict", "m", save(policies), "--interval", 0.9, status=2).err
    assert "--reasons must be" in run("predict", "m", save(policies), "--reasons", 0, status=2).err
    fitted(run, save, policies["age", "cost"], "--target", "cost")
    assert "--interval must be" in run("predict", "m", save(policies), "--interval", 90, status=2).err
