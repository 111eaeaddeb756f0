"""Clustered and Newey–West errors, and fixed effects, against statsmodels and against pyfixest's figures."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from panels import indicators, panel

from downslope import InputError, LinearRegressor, load
from downslope.engines import disk
from downslope.models.linear.inference import leverage, variances

FORMULA = "y ~ x + z | worker + firm"


@pytest.fixture
def table(r):
    return panel(r, 150, 40, moving=0.05)


@pytest.fixture
def _small_pieces(monkeypatch):
    monkeypatch.setattr(leverage, "PIECE_NUMBERS", 1)


@pytest.mark.usefixtures("_small_pieces")
@pytest.mark.parametrize("loss", ["squared", "poisson", "log"])
def test_as_statsmodels(loss, table, make):
    y = {"squared": table["y"], "poisson": table["n"], "log": table["n"].clip(0, 1)}[loss].to_numpy()
    X, family = table["x", "z"], {"poisson": sm.families.Poisson(), "log": sm.families.Binomial()}.get(loss)
    model, peer = make(loss).fit(X, y), sm.GLM(y, sm.add_constant(X.to_numpy()), family)
    theirs = peer.fit(cov_type="cluster", cov_kwds={"groups": table["firm"].to_numpy()}, tol=1e-12)
    for rows, cluster in ((table, "firm"), (X.to_numpy(), table["firm"].cast(pl.String).to_list())):
        assert_allclose(model.covariance(rows, y, cluster=cluster), theirs.cov_params(), rtol=1e-6)
    for lags in (0, 3, 400):  # The last is longer than a piece.
        theirs = peer.fit(cov_type="HAC", cov_kwds={"maxlags": lags}, tol=1e-12)
        assert_allclose(
            model.summary(X, y, lags=lags)["std_error", "p_value"].to_numpy().T,
            [theirs.bse, theirs.pvalues],
            rtol=1e-5,
        )


# pyfixest 0.60's error and p-value for z, on the table of the test below.
PYFIXEST = [
    ("y ~ x + z", ["firm", "year"], None, (0.02447791, 0.4917388)),
    ("y ~ x + z | worker", "worker", "w", (0.046291293, 0.00067805146)),
    ("y ~ x + z | worker + firm", "town", None, (0.061050632, 0.00047922134)),
    ("y ~ x + z | worker + firm", "year", "w", (0.01877255, 0.0012475805)),
    ("y ~ x + z | worker + firm", ["worker", "town"], None, (0.050212924, 4.6435691e-05)),
    ("n ~ x + z | worker", "year", None, (0.060232859, 0.0021747279)),
    ("n ~ x + z | worker + year", "firm", "w", (0.047444457, 9.6783367e-06)),
]


def ragged_panel():
    """With singletons, chains of them, disconnected groups and workers with no events."""
    r = np.random.default_rng(5)
    table = panel(r, 300, 60, moving=0.2)
    return table.filter(r.random(len(table)) < 0.7).with_columns(town=pl.col("firm") // 2)


@pytest.mark.parametrize(("formula", "cluster", "weight", "expected"), PYFIXEST)
def test_as_pyfixest(formula, cluster, weight, expected):
    table = ragged_panel()
    model = LinearRegressor("poisson" if formula[0] == "n" else "squared", formula=formula)
    summary = model.fit(table, sample_weight=weight).summary(
        table, sample_weight=weight, cluster=cluster, errors="textbook"
    )
    assert_allclose(summary.filter(term="z")["std_error", "p_value"].row(0), expected, rtol=1e-5)


@pytest.mark.filterwarnings("ignore:The design matrix")
@pytest.mark.parametrize("robust", [False, True])
def test_degrees_of_freedom_allow_for_connected_groups(robust, table):
    X = np.hstack([table["x", "z"].to_numpy(), indicators(table, "worker", "firm")])
    assert np.linalg.matrix_rank(X) < X.shape[1] - 5
    peer = sm.OLS(table["y"].to_numpy(), X).fit(cov_type="HC1" if robust else "nonrobust")
    summary = LinearRegressor(formula=FORMULA).fit(table).summary(table, errors="textbook", robust=robust)
    assert summary["term"].to_list() == ["x", "z"]
    assert_allclose(summary["std_error", "p_value"].to_numpy().T, [peer.bse[:2], peer.pvalues[:2]], rtol=1e-6)


@pytest.mark.filterwarnings("ignore:The design matrix")
def test_leverages_are_exact_in_a_balanced_panel(table):
    X = np.hstack([table["x", "z"].to_numpy(), indicators(table, "worker", "year")])
    summary = LinearRegressor(formula="y ~ x + z | worker + year").fit(table).summary(table, robust=True)
    assert_allclose(summary["std_error"], sm.OLS(table["y"].to_numpy(), X).fit().HC2_se[:2], rtol=1e-6)


def test_too_many_levels_count_as_fixed_effects(r, monkeypatch):
    monkeypatch.setattr(variances, "MOST_COEFFICIENTS", 50)
    table = panel(r, 300, 130)
    X = table["x", "z", "worker", "firm"]
    summary = LinearRegressor(categories=["worker", "firm"]).fit(X, table["y"]).summary(X, table["y"])
    expected = LinearRegressor(formula=FORMULA).fit(table).summary(table)["std_error"]
    assert_allclose(summary["std_error"].drop_nulls(), expected, rtol=1e-7)


def test_repeats_and_the_order_of_rows_change_nothing(table, r):
    table = table.with_columns(w=r.integers(1, 4, len(table)))[:-3]
    long = table[np.repeat(np.arange(len(table)), table["w"])].sample(fraction=1, shuffle=True, seed=0)
    model, cluster = LinearRegressor(formula=FORMULA).fit(long), ["firm", "year"]
    short = model.covariance(table, sample_weight="w", repeats=True, cluster=cluster)
    assert_allclose(short, model.covariance(long, cluster=cluster), rtol=1e-6)


@pytest.mark.parametrize("place", ["disk", "dask"])
def test_out_of_core(place, table, monkeypatch):
    monkeypatch.setattr(disk, "HELD_CELLS", 100)
    monkeypatch.setattr(disk, "PART_CELLS", 1000)
    table = table[:-3].with_columns(town=pl.format("t{}", pl.col("firm") // 2))
    far = (
        table.lazy()
        if place == "disk"
        else pytest.importorskip("dask.dataframe").from_pandas(table.to_pandas(), 2)
    )
    near, away = (LinearRegressor(formula=FORMULA).fit(each) for each in (table, far))
    for choices in ({"cluster": ["town", table["year"].to_numpy()]}, {"lags": 5}):
        assert_allclose(away.covariance(far, **choices), near.covariance(table, **choices), rtol=1e-6)


def test_the_inverse_from_the_fit_serves_only_its_own_rows(table, tmp_path):
    model = LinearRegressor(formula=FORMULA).fit(table)
    model.save(tmp_path / "wages.model")
    for rows in (table, table.with_columns(pl.col("z") * 2)):
        assert_allclose(model.covariance(rows), load(tmp_path / "wages.model").covariance(rows), rtol=1e-6)


def test_a_level_in_one_cluster_gets_no_p_value(table):
    model = LinearRegressor(formula="y ~ x + C(firm)").fit(table)
    assert model.summary(table, cluster="firm").drop_nulls("p_value")["term"].to_list() == ["x"]


@pytest.mark.parametrize(("loss", "formula"), [("squared", "y ~ x"), ("poisson", "n ~ x")])
def test_intervals_cover_with_fifty_clusters(loss, formula, r):
    firm, year, covered = *np.divmod(np.arange(400), 8), []
    for _ in range(600):
        x, noise = (r.normal(size=(2, 50))[:, firm] + r.normal(size=(2, 400))) / 3
        columns = {"x": x, "firm": firm, "year": year, "y": x + noise, "n": r.poisson(np.exp(x + noise))}
        table = pl.DataFrame(columns)
        summary = LinearRegressor(loss, formula=formula).fit(table).summary(table, cluster="firm")
        covered.append(summary["low"][-1] < 1 < summary["high"][-1])
    assert 0.92 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize(
    ("choices", "words"),
    [
        ({"cluster": "frim"}, "no column of X.*'firm'"),
        ({"cluster": ["firm", "year", "worker"]}, "one column or two"),
        ({"cluster": np.zeros(600)}, "at least two clusters"),
        ({"cluster": np.r_[np.nan, np.arange(599)]}, "cluster is missing"),
        ({"cluster": np.arange(5)}, "each of the 600 rows"),
        ({"cluster": 3}, "a column's name"),
        ({"lags": -1}, "whole number"),
        ({"lags": 600}, "less than the number of rows"),
        ({"lags": 2, "cluster": "firm"}, "Leave out cluster"),
    ],
)
def test_refusals(choices, words, table):
    with pytest.raises(InputError, match=words):
        LinearRegressor(formula="y ~ x").fit(table).summary(table, **choices)
