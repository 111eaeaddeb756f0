"""A formula's model on every engine, in a file, and with the other options."""

import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

from downslope import InputError, LinearRegressor, load
from downslope.engines import disk

FORMULA = "log(y) ~ poly(x, 3) + a * b + log(z):c | k:b"


@pytest.fixture
def gappy(table):
    return table.assign(x=table.x.mask(table.index % 13 == 5), w=(table.index >= 150) * table.years)


@pytest.fixture(params=["disk", "dask"])
def far(request, monkeypatch, tmp_path):
    """Puts a table out of memory, in parts of about 100 rows."""
    monkeypatch.setattr(disk, "HELD_CELLS", 0)
    monkeypatch.setattr(disk, "PART_CELLS", 1000)

    def on_disk(table):
        table.to_parquet(tmp_path / "rows.parquet")
        return pl.scan_parquet(tmp_path / "rows.parquet")

    return on_disk if request.param == "disk" else lambda table: dd.from_pandas(table, npartitions=7)


def test_every_engine_gives_the_same_model(gappy, far):
    near, rows = LinearRegressor(formula=FORMULA).fit(gappy, sample_weight="w"), far(gappy)
    model = LinearRegressor(formula=FORMULA).fit(rows, sample_weight="w")
    assert model.coefficient_names_.tolist() == near.coefficient_names_.tolist()
    assert_allclose(model.coef_, near.coef_, 1e-6, 1e-9)
    assert_allclose(model.feature_importances_, near.feature_importances_, atol=0.03)
    assert model.score(rows) == pytest.approx(near.score(gappy))
    errors = (each.summary(X, sample_weight="w")["std_error"] for each, X in ((model, rows), (near, gappy)))
    assert_allclose(*errors, 1e-6)


@pytest.mark.parametrize("column", ["y", "z"])
def test_a_log_of_zero_is_named_by_its_row_in_the_whole_table(column, table, far):
    model, rows = LinearRegressor(formula=FORMULA), far(table.assign(**{column: (table.index != 700) * 1.0}))
    with pytest.raises(InputError, match=f"in row 700 .*'{column}' is 0"):
        model.fit(rows)
    with pytest.raises(InputError, match="in row 700"):
        model.fit(table).summary(rows)


def test_a_saved_model_predicts_raw_rows_without_formulaic(gappy, tmp_path):
    model, row = (
        LinearRegressor(formula=FORMULA).fit(gappy),
        {"x": None, "a": "a2", "b": "b2", "z": 2, "c": "c1", "k": 8},
    )
    model.save(path := tmp_path / "saved.model")
    assert load(path).summary(gappy).equals(model.summary(gappy))
    assert load(path).formula == FORMULA
    program = (
        f"import sys; from downslope.models.storage import load_model; model = load_model({str(path)!r});"
        f"print(model.predict({row})[0], 'formulaic' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == [str(model.predict(row)[0]), "False"]


@pytest.mark.parametrize(
    "options", [{"alpha": 0.1}, {"alpha": 0.02, "l1_ratio": 1}, {"bounds": {"x:b=b2": (1, 2)}}]
)
def test_penalties_and_bounds_act_as_on_the_columns_made_by_hand(options, table):
    is_b2 = table.b == "b2"
    made = table[["a", "b", "x", "y"]].assign(
        **{f"a={level}:b=b2": is_b2 & (table.a == level) for level in ("a2", "a3")},
        **{"x:b=b2": table.x * is_b2},
    )
    plain = LinearRegressor(**options).fit(made, "y")
    model = LinearRegressor(formula="y ~ a * b + x + x:b", **options).fit(table)
    assert model.coefficient_names_.tolist() == plain.coefficient_names_.tolist()
    assert_allclose(model.coef_, plain.coef_, 1e-5, 1e-7)


def test_fixed_cross_validation_and_the_path(table):
    model = LinearRegressor(formula="y ~ a * b + log(z)", fixed={"a=a2:b=b2": 0.25}, alpha="cv").fit(table)
    assert dict(zip(model.coefficient_names_, model.coef_, strict=True))["a=a2:b=b2"] == 0.25
    assert_allclose(model.path(table).alphas, model.alphas_)


def test_y_beside_a_left_side(table):
    model = LinearRegressor(formula="log(y) ~ x * a")
    assert_allclose(
        cross_val_score(model, table, np.log(table.y), scoring="r2"), cross_val_score(model, table)
    )
    assert_allclose(
        model.fit(table).coef_, LinearRegressor(formula="x * a").fit(table, np.log(table.y)).coef_
    )
    for X, y in ((table, table.y), (table, "y"), (table.drop(columns="y"), table.y)):
        for method in (model.fit, model.score, model.summary):
            with pytest.raises(InputError, match="Leave y out"):
                method(X, y)


def test_contributions_go_by_term_and_importances_by_column(table):
    model = LinearRegressor(formula="log(y) ~ poly(x, 2) + a * b + I(years + 2000) * c").fit(table)
    parts = model.contributions(table)
    assert parts.columns == [
        "intercept",
        "poly(x, 2)",
        "a",
        "b",
        "I(years + 2000)",
        "c",
        "a:b",
        "I(years + 2000):c",
    ]
    assert_allclose(parts.sum_horizontal(), model.predict(table), 1e-8, 1e-9)
    shares = dict(zip(model.feature_names_in_, model.feature_importances_, strict=True))
    assert min(shares["x"], shares["a"]) > 3 * max(shares["years"], shares["c"])


def test_what_takes_no_formula(table):
    with pytest.raises(InputError, match="columns have names"):
        LinearRegressor(formula="x0").fit(np.eye(3), [1, 2, 3])
    with pytest.raises(InputError, match="partial_fit takes no formula"):
        LinearRegressor(formula="x").partial_fit(table, "y")


@pytest.mark.parametrize("formula", ["y ~ x * z * a * b", "y ~ x:a + z * x | a", "y ~ x:a:b | b:a"])
def test_contributions_do_not_depend_on_a_column_s_zero(formula, table):
    model, moved = LinearRegressor(formula=formula), table.assign(x=table.x + 100, z=table.z - 30)
    parts = model.fit(table).contributions(table).to_numpy()
    assert_allclose(parts.sum(axis=1), model.predict(table), 1e-8)
    assert_allclose(parts[:, 1:].mean(axis=0), 0, atol=1e-8)
    assert_allclose(model.fit(moved).contributions(moved).to_numpy(), parts, atol=1e-6)


@pytest.mark.parametrize("sign", ["<", "<=", ">", ">=", "==", "!="])
def test_a_comparison_is_a_flag_that_keeps_gaps(sign, table):
    table = table.assign(k=table.k.mask(table.index % 9 == 0))
    table = table.assign(flag=table.eval(f"k {sign} 8").astype(float).mask(table.k.isna()))
    typed, made = (
        LinearRegressor(formula=f"y ~ {term} * x").fit(table) for term in (f"I(k {sign} 8)", "flag")
    )
    assert_allclose(typed.coef_, made.coef_)


@pytest.mark.parametrize(
    ("term", "advice"),
    [
        ("k < 8", "I.age < 25."),
        ("I(7 < k < 9)", "range"),
        ("I(a == 'a1')", "Only numbers"),
        ("I(k = 8)", "=="),
    ],
)
def test_a_comparison_that_cannot_be_read_gets_advice(term, advice, table):
    with pytest.raises(InputError, match=advice):
        LinearRegressor(formula=f"y ~ {term}").fit(table)


def test_an_empty_cell_says_so(table):
    table = table[(table.a != "a3") | (table.b != "b2")]
    summary = LinearRegressor(formula="y ~ a * b").fit(table).summary(table)
    assert summary.filter(note="no rows have this combination of levels")["term"].to_list() == ["a=a3:b=b2"]
