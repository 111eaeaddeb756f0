from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from downslope import LinearRegressor
from downslope.arithmetic import parse
from downslope.models.export.by_hand import with_scoring_columns

NEW = "age,area,years\n30,west,1\n,south,2\n-999, North,0.5\n50,moon,1\n41,,0\n60,n/a,1\n"


@pytest.fixture
def gappy(policies):
    return policies.with_columns(
        policies["age"].scatter([1, 2, 3], -999.0), policies["area"].scatter([4, 5, 6], None)
    )


def test_the_sql_gives_what_predict_does_for_the_same_file(run, save, gappy):
    duckdb = pytest.importorskip("duckdb")
    table = save(gappy["age", "area", "years", "claims"])
    run("fit", table, "--target", "claims", "--exposure", "years", "--out", "m")
    run("export", "m", "--out", "m.sql", "--table", "main.new rows", "--keep", "years")
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute('CREATE TABLE "new rows" AS FROM read_csv(?)', [str(new := save(NEW))])
        found = database.sql(Path("m.sql").read_text()).pl()
    expected = run("predict", "m", new, "--keep", "years").table
    assert found.columns == expected.columns
    assert_allclose(found, expected)


def test_refusals(run, save, policies):
    run("fit", save(policies["age", "cost"]), "--target", "cost", "--out", "m.sql")
    assert "overwrite the input" in run("export", "m.sql", "--out", "m.sql", status=2).err
    assert "--dialect must be" in run("export", "m.sql", "--out", "a.sql", "--dialect", "x", status=2).err
    assert "--keep are for SQL" in run("export", "m.sql", "--out", "a.onnx", "--keep", "x", status=2).err


@pytest.mark.parametrize("target", ["cost", "band"])
def test_the_summary_is_enough_to_score_by_hand(run, save, gappy, target):
    run(
        "fit",
        save(gappy["age", "area", "years", target]),
        "--target",
        target,
        "--out",
        "m",
        "--summary",
        "s.csv",
    )
    summary, raw = pl.read_csv("s.csv"), []
    for part in summary.partition_by("class") if target == "band" else [summary]:
        terms = {row["term"]: row for row in part.to_dicts()}
        total = sum(terms[name]["coef"] * terms[name]["fill"] for name in ("age", "years"))
        raw.append(
            total + terms["intercept"]["coef"] + terms["age (missing)"]["coef"] + terms["area=west"]["unseen"]
        )
    found = run("predict", "m", save("age,area,years\n,moon,\n")).table
    assert_allclose(found.row(0)[-len(raw) :], np.exp(raw) / np.exp(raw).sum() if target == "band" else raw)


def test_with_a_formula_too(policies):
    model = LinearRegressor(formula="cost ~ poly(age, 2) + log(years)").fit(policies)
    total = 0.0
    for row in with_scoring_columns(model.model_, model.summary(policies)).to_dicts():
        value = parse(row["arithmetic"]).evaluate({"age": 33.0}) if row["arithmetic"] else row["fill"] or 1.0
        total += row["coef"] * value
    assert_allclose(total, model.predict({"age": 33, "years": None}))
