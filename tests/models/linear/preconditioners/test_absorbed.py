"""Fits with several large categories, against the conditions for a bottom and against dense algebra."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from panels import indicators, panel
from scipy import sparse

from downslope import LinearRegressor
from downslope.models.linear.preconditioners import level_system
from downslope.models.linear.preconditioners.laplacian import LaplacianFactor

FORMULA = "y ~ x + z | worker + firm"


def sums_by(table, name, amounts):
    return np.bincount(table[name], amounts)


@pytest.mark.parametrize("effects", [("worker", "firm"), ("year", "firm", "worker")])
@pytest.mark.parametrize("moving", [0.05, 1.0])
def test_least_squares_in_a_few_passes(effects, moving, either_path, r):
    table = panel(r, 200, 120, moving=moving)
    model = LinearRegressor(formula=f"y ~ x + z | {' + '.join(effects)}").fit(table, sample_weight="w")
    X, root = (
        np.hstack([table["x", "z"].to_numpy(), indicators(table, *effects)]),
        np.sqrt(table["w"].to_numpy()),
    )
    coef = np.linalg.lstsq(X * root[:, None], table["y"].to_numpy() * root)[0]
    assert_allclose(model.coef_[:2], coef[:2], rtol=1e-9)
    assert_allclose(model.predict(table), X @ coef, atol=1e-8)
    assert model.run_.evaluations < 10
    assert not model.run_.findings


@pytest.mark.parametrize("effects", ["worker + firm", "worker + firm + year"])
def test_threads_that_share_the_links_change_no_digit(effects, either_path, monkeypatch, r):
    table, formula = panel(r, 400, 20, moving=1.0), f"y ~ x + z | {effects}"
    plain = LinearRegressor(formula=formula).fit(table)
    monkeypatch.setattr(level_system, "RUN_LINKS", 100)
    one, two = (LinearRegressor(formula=formula, n_jobs=jobs).fit(table) for jobs in (1, 2))
    assert (one.coef_ == two.coef_).all()
    assert_allclose(one.coef_, plain.coef_, atol=1e-9)
    assert one.run_.evaluations == plain.run_.evaluations


@pytest.mark.parametrize("loss", ["gamma", "huber", "quantile"])
def test_other_losses_agree_with_the_dense_hessian(loss, r):
    table = panel(r, 60, 20, years=12).with_columns(pl.col("y").exp())
    formulas = FORMULA, "y ~ x + z + C(worker) + C(firm)"
    ours, dense = (LinearRegressor(loss, formula=each).fit(table).run_.loss for each in formulas)
    assert_allclose(ours, dense, rtol=1e-8)


def test_large_categories_need_no_formula(r):
    table = panel(r, 2000, 400, moving=0.05)
    model = LinearRegressor(categories=["worker", "firm"]).fit(table["x", "z", "worker", "firm"], table["y"])
    assert_allclose(sums_by(table, "firm", table["y"] - model.predict(table)), 0, atol=1e-8)
    assert model.run_.evaluations < 10


@pytest.mark.parametrize(("loss", "target"), [("squared", "y"), ("poisson", "n"), ("gamma", "w")])
def test_a_bound_that_binds_is_a_fixed_value(loss, target, r):
    table, formula = panel(r, 400, 150, years=6), f"{target} ~ x + z + year | worker + firm"
    bounded = LinearRegressor(loss, formula=formula, bounds={"z": (0.1, None), "x": (None, 5)}).fit(table)
    fixed = LinearRegressor(loss, formula=formula, fixed={"z": 0.1}).fit(table)
    assert_allclose(bounded.coef_[:3], fixed.coef_[:3], rtol=1e-6)
    assert_allclose(bounded.covariance(table), fixed.covariance(table), rtol=1e-5)
    assert bounded.run_.evaluations < 50


def test_aic_allows_for_connected_groups(r):
    table = panel(r, 100, 40, moving=0.05)
    dense = LinearRegressor(formula="y ~ x + z + C(worker) + C(firm)").fit(table)
    assert_allclose(LinearRegressor(formula=FORMULA).fit(table).aic_, dense.aic_)


def test_no_order_or_unit_changes_the_levels_of_disconnected_groups(r):
    table = panel(r, 300, 150, moving=0.05)
    other = table.sample(fraction=1, shuffle=True, seed=0).with_columns(pl.col("x") * 1e6 + 1e8)
    one, two = (LinearRegressor(formula=FORMULA).fit(each).coef_ for each in (table, other))
    assert_allclose(one[1:], two[1:], atol=1e-7)


def test_a_column_that_the_levels_absorb_is_named(r):
    table = panel(r, 300, 150).with_columns(mix=pl.col("worker").sin() + pl.col("firm").cos())
    model = LinearRegressor(formula="y ~ x + z + mix | worker + firm").fit(table)
    assert "'mix'" in model.run_.findings[0].message
    plain = LinearRegressor(formula=FORMULA).fit(table).summary(table)
    assert_allclose(model.summary(table)["std_error"], [*plain["std_error"], np.nan], rtol=1e-7)


@pytest.mark.filterwarnings("ignore:.*levels of 'worker' have about")
@pytest.mark.parametrize("loss", ["poisson", "log"])
def test_levels_that_only_separated_rows_link_to_the_rest(loss, make, r):
    table = panel(r, 600, 200, years=6).with_columns(y=pl.col("n").clip(0, 1 if loss == "log" else None))
    model = make(loss, formula=FORMULA).fit(table)
    assert model.run_.converged
    assert any("The rows that link" in each.message for each in model.run_.findings)
    # At the limit, the slope by every column is 0.
    limit, y = model.model_.at(model.model_.limit), table["y"].to_numpy()
    error = y - limit.expect(table).reshape(len(y), -1)[:, -1]
    slopes = [error @ table["x"].to_numpy(), *sums_by(table, "worker", error), *sums_by(table, "firm", error)]
    assert_allclose(slopes, 0, atol=1e-6)
    assert_allclose(model.coef_.ravel()[:2], limit.table[0, 1:3])
    # The model itself is at a moderate point, whose loss the run tells.
    assert np.abs(model.coef_).max() < 30
    block = model.model_.encode(table, y)
    losses = model.model_.loss.on_rows(model.model_.raw(block), block.target)[0] + model.model_.loss.constant(
        block.target
    )
    assert_allclose(model.run_.loss, losses.mean() + model.model_.penalty(model.run_.point.params), rtol=1e-3)


def test_the_factor_is_exact_on_a_path_and_close_on_a_grid(r):
    def spectrum(pairs, nodes):
        rows = np.repeat(np.arange(len(pairs)), 2)
        links = sparse.csr_array(
            (r.uniform(0.1, 10, len(rows)), (rows, np.ravel(pairs))), (len(pairs), nodes)
        )
        dense = links.toarray()
        laplacian = np.diag(dense.sum(axis=0)) - dense.T @ (dense / dense.sum(axis=1, keepdims=True))
        factor = LaplacianFactor.of(links)
        return np.sort(np.linalg.eigvals([factor.solve(column) for column in laplacian]).real)[1:]

    assert_allclose(spectrum([(at, at + 1) for at in range(49)], 50), 1)
    grid = [(at, at + step) for at in range(144) for step in (1, 12) if at + step < 144]
    found = spectrum(grid, 144)
    assert found.max() / found.min() < 15
