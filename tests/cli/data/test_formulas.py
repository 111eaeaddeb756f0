import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from downslope import LinearRegressor, load

FORMULA = "log(cost) ~ poly(age, 2) * area + w:age | w"
OF_THE_LOG = "of 'log(cost)', not of 'cost'"


@pytest.mark.parametrize("is_streamed", [False, True])
def test_the_commands_agree_with_the_library(is_streamed, run, save, policies, stream):
    policies = policies.with_columns(pl.when(pl.int_range(300) > 2).then("cost"))
    data, known = save(policies), policies[3:]
    library = LinearRegressor(formula=FORMULA).fit(known)
    if is_streamed:
        stream()
    fitted = run("fit", data, "--formula", FORMULA, "--out", "m", "--json")
    assert (fitted.json["target"], fitted.json["rows"]) == ("log(cost)", 297)
    assert_allclose(load("m").coef_, library.coef_, 1e-6, 1e-9)
    assert load("m").score(known) == pytest.approx(library.score(known))
    predicted = run("predict", "m", save(policies.select("w", "area", "age")))
    assert_allclose(predicted.table["prediction"], library.predict(policies), 1e-7)
    scored = run("evaluate", "m", save(policies.rename({"cost": "paid"})), "--target", "paid", "--json")
    assert scored.json["scores"]["r2"] == pytest.approx(library.score(known))
    for result in (fitted, predicted, scored, run("explain", "m")):
        assert OF_THE_LOG in " ".join((result.out + result.err).split())


def test_a_model_from_python(run, save, policies):
    model = LinearRegressor(formula="I(cost / years) ~ w:age + C(w) + area").fit(policies)
    model.save("m")
    scores = run("evaluate", "m", save(policies), "--json").json["scores"]
    assert scores["r2"] == pytest.approx(model.score(policies))


def test_an_exposure_a_dot_and_a_left_out_column(run, save, policies):
    formula = "claims ~ . - left - band - cost + age:area"
    run("fit", save(policies), "--formula", formula, "--exposure", "years", "--weight", "w", "--out", "m")
    rows = policies.with_columns(pl.col("years").log())
    library = LinearRegressor("poisson", formula=formula).fit(rows, sample_weight="w", offset="years")
    assert_allclose(load("m").coef_, library.coef_, 1e-6)
    assert set(load("m").model_.origin["spellings"]) == {"claims", "age", "area", "years", "w"}


@pytest.mark.parametrize(
    "flags", [("--formula", "left ~ 1"), ("--formula", "age * area + w - w", "--target", "left")]
)
def test_classes(flags, run, save, policies):
    assert run("fit", data := save(policies), *flags, "--out", "m", "--json").json["classes"] == ["no", "yes"]
    assert len(run("predict", "m", data).table) == len(policies)


def test_codes_stay_as_they_are_written(run, save):
    data = save("y,zone,junk\n" + "".join(f"{at},{'007' if at % 2 else '9999'},1.5x\n" for at in range(40)))
    result = run("fit", data, "--formula", "y ~ C(zone, base='9999')", "--json").json
    assert result["coefficients"] == {"zone=007": pytest.approx(1), "zone=9999": 0}


def test_a_far_value_is_named_once_by_its_own_column(run, save, policies):
    run("fit", save(policies), "--formula", "cost ~ log(age) * area + poly(age, 2)", "--out", "m")
    told = run("predict", "m", save({"age": [4500], "area": ["south"]})).err
    assert (told.count("far outside"), told.count("Column 'age'")) == (1, 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["cost ~ agee"], "no column 'agee'. Did you mean 'age'"),
        (["cost ~ Age"], "no column 'Age'. Did you mean 'age'"),
        (["log(claims) ~ age"], "'log(claims)' has no finite value in {zeros} rows, first in row {row}."),
        (["cost ~ log(claims)"], "'log(claims)' has no finite value in row {row}."),
        (["log(area) ~ age"], "column 'area' holds labels"),
        (["cost ~ age + offset(years)"], "--exposure"),
        (["cost ~ age", "--target", "w"], "Leave --target out"),
        (["age"], "--target"),
        (["cost ~ age", "--drop", "age"], "both name 'age'"),
        (["cost ~ age", "--model", "net"], "--formula is for --model linear"),
    ],
)
def test_refusals(flags, message, run, save, policies):
    zeros = np.flatnonzero(policies["claims"] == 0)
    told = run("fit", save(policies), "--formula", *flags, status=2).err
    assert message.format(zeros=len(zeros), row=zeros[0] + 2) in " ".join(told.split())
