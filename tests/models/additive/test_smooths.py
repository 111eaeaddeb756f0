"""`s(x)` in a linear model's formula."""

import sqlite3

import numpy as np
import polars as pl
import pytest

from downslope import AdditiveRegressor, InputError, LinearClassifier, LinearRegressor, load


def policies(rows=3000, seed=0):
    """`power` follows a curve in `age`, so its error depends on how free that curve is."""
    random = np.random.default_rng(seed)
    age, fuel = random.uniform(18, 80, rows), random.choice(["diesel", "petrol"], rows)
    power = np.cos(age / 6) + 0.3 * random.normal(size=rows)
    raw = np.sin(age / 8) + 0.2 * power + 0.3 * (fuel == "petrol")
    columns = {"age": age, "power": power, "fuel": fuel, "raw": raw, "y": random.normal(raw, 0.5)}
    return pl.DataFrame(columns).with_columns(claims=random.poisson(np.exp(raw)))


@pytest.fixture(scope="module")
def fitted():
    table = policies().with_columns(pl.when(pl.int_range(pl.len()) % 50 > 0).then("age"))
    return table, LinearRegressor("poisson", formula="claims ~ s(age) + power * fuel").fit(table)


def test_it_is_the_additive_models_curve():
    table = policies()
    linear, additive = (
        LinearRegressor(formula="y ~ s(age)").fit(table),
        AdditiveRegressor().fit(table["age", "y"], "y"),
    )
    assert linear.predict(table) == pytest.approx(additive.predict(table), abs=0.005)
    assert linear.effect("age").to_numpy() == pytest.approx(additive.effect("age").to_numpy(), abs=0.005)


def test_the_other_coefficients_intervals_cover():
    covered = []
    for seed in range(150):
        table = policies(500, seed)
        rows = LinearRegressor(formula="y ~ s(age) + power + fuel").fit(table).summary(table)
        covered.append(
            rows.filter(term="power").select((pl.col("low") < 0.2) & (pl.col("high") > 0.2)).item()
        )
    assert 0.91 <= np.mean(covered) <= 0.99


def test_anova_tests_the_curve_and_the_summary_leaves_it_out(fitted):
    table, model = fitted
    curve = model.anova(table).row(0, named=True)
    assert (curve["term"], curve["df"] > 4, curve["p_value"] < 1e-9) == ("s(age)", True, True)
    terms = model.summary(table, cluster=np.arange(len(table)) % 40)["term"]
    assert not terms.str.contains("age").any()
    assert model.covariance(table).shape == (len(terms),) * 2


def test_it_saves_and_exports(fitted, tmp_path):
    table, model = fitted
    model.save(tmp_path / "m")
    again, rows = load(tmp_path / "m"), table[:60]
    assert again.effect("age").equals(model.effect("s(age)"))
    assert again.summary(table).equals(model.summary(table))
    assert [again.predict(row)[0] for row in rows.to_dicts()] == pytest.approx(model.predict(rows))
    again.export(tmp_path / "m.sql", dialect="sqlite")
    base = sqlite3.connect(":memory:")
    base.execute("create table data(age, power, fuel)")
    base.executemany("insert into data values (?, ?, ?)", rows["age", "power", "fuel"].rows())
    assert np.ravel(base.execute((tmp_path / "m.sql").read_text()).fetchall()) == pytest.approx(
        model.predict(rows)
    )


def test_it_goes_with_penalties_bounds_fixed_effects_and_a_disk(tmp_path, monkeypatch):
    table = policies().with_columns(firm=pl.int_range(pl.len()) % 400)
    model = LinearRegressor(
        formula="y ~ s(log(age)) + power | firm", alpha=1e-3, bounds={"power": (None, 0.1)}
    )
    expected = model.fit(table).predict(table)
    assert model.coef_[1] == pytest.approx(0.1)
    assert np.std(expected - table["raw"].to_numpy()) < 0.3
    monkeypatch.setattr("downslope.engines.disk.HELD_CELLS", 100)
    table.write_parquet(tmp_path / "rows.parquet")
    assert model.fit(pl.scan_parquet(tmp_path / "rows.parquet")).predict(table) == pytest.approx(
        expected, abs=1e-4
    )


def test_each_of_three_classes_gets_a_curve():
    table = policies(5000)
    logits = np.column_stack([2 * np.sin(table["age"] / 8), 2 * np.cos(table["age"] / 12), table["power"]])
    table = table.with_columns(
        kind=(logits + np.random.default_rng(1).gumbel(size=logits.shape)).argmax(axis=1)
    )
    model = LinearClassifier(formula="kind ~ s(age) + power").fit(table)
    chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    assert np.abs(model.predict_proba(table) - chances).mean() < 0.02
    assert model.anova(table)["p_value"].max() < 1e-9


def test_effect_needs_a_curve(fitted):
    with pytest.raises(InputError, match=r"no s\(power\)"):
        fitted[1].effect("power")


@pytest.mark.parametrize("formula", ["y ~ s(age) + age", "y ~ s(age) | person + year"])
def test_a_curve_is_tested_although_other_terms_hold_its_line(formula):
    random = np.random.default_rng(0)
    person, year = np.divmod(np.arange(600), 10)
    age = random.integers(20, 50, 60)[person] + year
    rows = {"person": person, "year": year, "age": age, "y": np.sin(age / 4) + random.normal(size=600)}
    tests = LinearRegressor(formula=formula).fit(rows).anova(rows)
    assert tests.filter(term="s(age)")["p_value"][0] < 1e-6


@pytest.mark.parametrize(("firms", "each"), [(60, 10), (1000, 4)])
def test_the_noise_of_clusters_does_not_make_a_curve_significant(firms, each):
    random, firm = np.random.default_rng(0), np.arange(firms * each) // each
    size, shared = random.normal(size=(2, firms))[:, firm]
    rows = {"size": size, "y": shared + random.normal(size=len(firm))}
    tests = LinearRegressor(formula="y ~ s(size)").fit(rows).anova(rows, cluster=firm)
    assert (tests["p_value"][0] or 1) > 0.05
