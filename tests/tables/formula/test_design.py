"""The design and its coefficients, against formulaic's matrix and statsmodels' fit of it."""

import re

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from downslope import DescentWarning, InputError, LinearClassifier, LinearRegressor
from downslope.tables.sparse import SparseRows


def peer_design(formula, table):
    """formulaic's target and matrix, under our names."""
    y, X = formulaic.model_matrix(formula, table, context={"sqrt": np.sqrt})
    names = [re.sub(r"(?:C\((\w+)\)|(\w+))\[(?:T\.)?(\w+)\]", r"\1\2=\3", name) for name in X.columns]
    return y.iloc[:, 0], pd.DataFrame(X.to_numpy(float), X.index, names).rename(
        columns={"Intercept": "intercept"}
    )


def fitted_rows(model, table, **options):
    summary = model.summary(table, errors="textbook", **options)
    return summary.filter(pl.col("note").is_null() | (pl.col("note") != "base level"))


def assert_same_fit(formula, table):
    peer = sm.OLS(*peer_design(formula, table)).fit()
    model = LinearRegressor(formula=formula).fit(table)
    ours = fitted_rows(model, table)
    assert ours["term"].to_list() == peer.params.index.tolist()
    assert_allclose(ours["coef"], peer.params, 1e-6, 1e-9)
    assert_allclose(ours["std_error"], peer.bse, 1e-6)
    assert_allclose(model.predict(table), peer.fittedvalues, 1e-8, 1e-9)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 1",
        "log(y) ~ x + a + log(z) + sqrt(z) + I(x / z)",
        "y ~ a * b * c",
        "y ~ a:b",
        "y ~ a + a:b",
        "y ~ a:b:c",
        "y ~ 0 + a + b + x",
        "y ~ a:b - 1",
        "y ~ 0 + x",
        "y ~ x:a",
        "y ~ a * x * b",
        "y ~ a / x",
        "y ~ (a + b + x)^2 - a:b",
        "y ~ poly(x, 3) * a + poly(log(z), 2)",
        "y ~ C(k) * z",
        "y ~ . - n + a:x",
    ],
)
def test_names_coefficients_and_errors_are_those_of_statsmodels(formula, table):
    assert_same_fit(formula, table)


@pytest.mark.parametrize("seed", range(25))
def test_random_formulas_give_the_fit_of_statsmodels(seed, table):
    r, factors = np.random.default_rng(seed), ["a", "b", "c", "C(k)", "x", "log(z)", "poly(years, 2)"]
    terms = [
        r.choice([":", "*"]).join(r.choice(factors, r.integers(1, 4), False)) for _ in range(r.integers(1, 4))
    ]
    assert_same_fit(f"y ~ {r.choice(['', '0 + '])}{' + '.join(terms)}", table)


def test_counts_with_an_offset_and_weights_by_name(table):
    formula, table = "n ~ a * b + x:a + poly(z, 2) + log_years", table.assign(log_years=np.log(table.years))
    options = {"offset": table.log_years, "var_weights": table.z}
    peer = sm.GLM(*peer_design(formula, table), sm.families.Poisson(), **options).fit(tol=1e-12)
    model = LinearRegressor("poisson", formula=formula).fit(table, sample_weight="z", offset="log_years")
    ours = fitted_rows(model, table, sample_weight="z", offset="log_years")
    assert_allclose(ours["coef"], peer.params, 1e-6)
    assert_allclose(ours["std_error"], peer.bse, 1e-6)
    assert_allclose(model.predict(table, offset="log_years"), peer.fittedvalues, 1e-7)


def test_classes(table):
    table = table.assign(hit=(table.n > 1).astype(int))
    peer = sm.Logit(*peer_design("hit ~ a * b + x * c", table)).fit(disp=0, tol=1e-12)
    model = LinearClassifier(formula="hit ~ a * b + x * c").fit(table)
    assert_allclose(fitted_rows(model, table)["coef"], peer.params, 1e-6)
    assert model.score(table) == np.mean((peer.predict() > 0.5) == table.hit)


def test_an_interaction_of_categories_stays_codes(table):
    block = LinearRegressor(formula="y ~ a * b * c").fit(table).model_.encode(table)
    assert (block.numbers.shape[1], block.codes.shape[1]) == (0, 7)


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
@pytest.mark.parametrize("cell", [("a3", "c2"), ("a1", "c3")])
def test_an_empty_cell(cell, table):
    is_empty = (table.a == cell[0]) & (table.c == cell[1])
    rest = table[~is_empty].reset_index(drop=True)
    peer = sm.OLS(*peer_design("y ~ a * c", rest)).fit()
    model = LinearRegressor(formula="y ~ C(a, base='a1') * C(c, base='c1')").fit(rest)
    ours = fitted_rows(model, rest)
    assert ours["term"].to_list() == peer.params.index.tolist()
    assert_allclose(ours["coef"], peer.params, 1e-6, 1e-9)
    with pytest.warns(DescentWarning, match=f"'a={cell[0]}:c={cell[1]}'"):
        assert_allclose(model.predict(table), peer.predict(peer_design("y ~ a * c", table)[1]), 1e-6)


@pytest.mark.parametrize("formula", ["y ~ a * b * I(x + 2000)", "y ~ 0 + a:b + C(a):x", "y ~ a:c:b"])
def test_an_unseen_level_gets_the_mean_of_the_known_ones(formula, table):
    model, rows = LinearRegressor(formula=formula).fit(table), table.head(20)
    shares = table.a.value_counts(normalize=True)
    expected = sum(share * model.predict(rows.assign(a=level)) for level, share in shares.items())
    with pytest.warns(DescentWarning, match="'a' has 20 rows") as caught:
        assert_allclose(model.predict(rows.assign(a="new")), expected, 1e-7)
    assert len(caught) == 1


def test_gaps_are_treated_as_with_no_formula(table):
    table = table.assign(x=table.x.mask(table.index % 7 == 0), a=table.a.mask(table.index % 11 == 0))
    plain = LinearRegressor().fit(table[["x", "a", "z", "y"]], "y")
    model = LinearRegressor(formula="y ~ x + a + z").fit(table)
    assert model.coefficient_names_.tolist() == plain.coefficient_names_.tolist()
    assert_allclose(model.coef_, plain.coef_, 1e-8)
    new = table.assign(z=np.nan)
    assert_allclose(model.predict(new), plain.predict(new), 1e-8)


def test_a_column_with_gaps_gets_one_flag(table):
    table = table.assign(x=table.x.mask(table.index % 7 == 0))
    model = LinearRegressor(formula="y ~ poly(x, 2) + x:b + I(z * x)").fit(table.assign(b=table.b))
    assert [name for name in model.coefficient_names_ if "missing" in name] == ["x (missing)"]


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 1.7e12), (-3, 2020)])
def test_a_polynomial_does_not_depend_on_units(scale, shift, table):
    model = LinearRegressor(formula="y ~ poly(z, 8)")
    expected, moved = model.fit(table).predict(table), table.assign(z=table.z * scale + shift)
    assert_allclose(model.fit(moved).predict(moved), expected, 1e-7)


def test_dates_in_arithmetic_are_days(table):
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(table.index, "D")
    dated = table.assign(start=start, end=(start + pd.to_timedelta(table.k, "D")).dt.strftime("%Y-%m-%d"))
    model = LinearRegressor(formula="y ~ I(end - start) * a").fit(dated)
    assert_allclose(model.coef_, LinearRegressor(formula="y ~ k * a").fit(table).coef_, 1e-8)


def test_bases(table):
    def zero(formula, rows):
        model = LinearRegressor(formula=formula).fit(rows) if formula else LinearRegressor().fit(rows, "y")
        return model.coefficient_names_[model.coef_ == 0].tolist()

    rows = table[["a", "k", "y"]]
    ordered = rows.astype({"a": pd.CategoricalDtype(["none", "a3", "a2", "a1"], ordered=True)})
    enum = pl.from_pandas(rows).cast({"a": pl.Enum(["a3", "a1", "a2"])})
    assert zero("y ~ C(a, base='a2') + C(k, base=10)", ordered) == ["a=a2", "k=10"]
    assert (
        zero("y ~ a", ordered) == zero(None, ordered) == zero("y ~ a", enum) == zero(None, enum) == ["a=a3"]
    )
    assert zero("y ~ a", rows.astype({"a": pd.CategoricalDtype(["a3", "a2", "a1"])})) == ["a=a1"]
    with pytest.raises(InputError, match=r"'A2' is no level of 'a'\. Did you mean 'a2'"):
        zero("y ~ C(a, base='A2')", rows)


def test_absorbed_categories_are_fitted_like_others(table):
    model = LinearRegressor(formula="log(y) ~ x + k:z + a * c | k + a:b").fit(table)
    peer = sm.OLS(*peer_design("log(y) ~ x + k:z + a * c + C(k) + a * b", table)).fit()
    encoding = model.model_.encoding
    assert [encoding.names[at] for at in sorted(encoding.absorbed)] == ["k", "a:b"]
    assert model.feature_names_in_.tolist() == ["x", "a", "c", "k", "z", "b"]
    assert_allclose(model.predict(table), peer.fittedvalues, 1e-7, 1e-9)
    assert [finding.kind for finding in model.run_.findings] == ["computed_target"]


def test_a_slope_for_each_of_many_levels_is_stored_sparsely():
    r = np.random.default_rng(0)
    shop, x = np.arange(5000) % 250, r.normal(5, 1, 5000)
    table = pd.DataFrame({"shop": shop, "x": x, "y": x * shop / 100 + r.normal(size=5000)})
    model = LinearRegressor(formula="y ~ x:C(shop) | shop").fit(table)
    assert isinstance(model.model_.encode(table).numbers, SparseRows)
    slopes = [np.polyfit(own.x, own.y, 1)[0] for _, own in table.groupby("shop")]
    assert_allclose(model.coef_[:250], slopes, 1e-6, 1e-7)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ log(n)", r"'log\(n\)' has no finite value in row \d+ .* 'n' is 0"),
        ("log(n) ~ x", r"'log\(n\)' has no finite value"),
        ("y ~ log(a)", "needs numbers, but column 'a' holds labels"),
        ("log(a) ~ x", "needs numbers, but column 'a' holds labels"),
        ("y ~ poly(k, 3)", "needs at least 4 different values"),
        ("y ~ x + id", r"only identifies them.*C\(id\)"),
        ("y ~ C(x):C(z):C(years)", "over 1,000,000 combinations"),
        ("y ~ C(x):C(z):years", "columns of numbers; the limit is 4,000"),
        ("~ x", "needs y"),
    ],
)
def test_refusals(formula, message, table):
    with pytest.raises(InputError, match=message):
        LinearRegressor(formula=formula).fit(table.assign(id=[f"p{at}" for at in table.index]))


@pytest.mark.parametrize("formula", ["n ~ a * c + x", "n ~ 0 + a:c + x"])
@pytest.mark.parametrize("cell", [("a3", "c2"), ("a3", "c1"), ("a1", "c1")])
def test_a_cell_with_no_events_leaves_the_other_rows_alone(cell, formula, table):
    is_pure = (table.a == cell[0]) & (table.c == cell[1])
    table = table.assign(n=table.n * ~is_pure)
    peer = sm.GLM(
        *peer_design("n ~ 0 + C(cell) + x", table.assign(cell=table.a + table.c)[~is_pure]),
        sm.families.Poisson(),
    ).fit()
    model = LinearRegressor("poisson", formula=formula).fit(table)
    slope = model.summary(table, errors="textbook").filter(term="x")
    assert_allclose(slope.select("coef", "std_error").row(0), [peer.params["x"], peer.bse["x"]], 1e-5)
    assert_allclose(model.predict(table[~is_pure]), peer.fittedvalues, 0.1)
    assert 0 < model.predict(table[is_pure]).mean() < table.n.mean() / 5
