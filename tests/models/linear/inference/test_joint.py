"""`covariance`, `anova` and odds ratios, against statsmodels."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from panels import panel

from downslope import LinearClassifier, LinearRegressor


@pytest.fixture
def table(r):
    return panel(r, 150, 40).with_columns(kind=r.choice([*"abc"], 600, p=[0.5, 0.3, 0.2]))


@pytest.mark.parametrize(("loss", "target"), [("squared", "y"), ("poisson", "n")])
def test_wald_tests(loss, target, table):
    formula = f"{target} ~ x * kind + z"
    peer = (
        smf.ols(formula, table.to_pandas()) if loss == "squared" else smf.poisson(formula, table.to_pandas())
    )
    theirs = peer.fit(**({} if loss == "squared" else {"disp": 0})).wald_test_terms(scalar=True).table
    ours = LinearRegressor(loss, formula=formula).fit(table).anova(table, errors="textbook")
    assert sorted(ours["term"]) == sorted(theirs.index[1:])
    expected = theirs.loc[ours["term"].to_list(), ["df_constraint", "statistic", "pvalue"]]
    assert_allclose(ours["df", "statistic", "p_value"], expected.astype(float), rtol=1e-5)


def test_all_classes_are_tested_together(table):
    X, y = table["x", "z"], table["n"].clip(0, 2).to_numpy()
    peer = sm.MNLogit(y, sm.add_constant(X.to_numpy())).fit(disp=0)
    coef, cov = peer.params[2], peer.cov_params()[np.ix_([2, 5], [2, 5])]
    ours = LinearClassifier().fit(X, y).anova(X, y).filter(term="z")
    assert_allclose(ours["df", "statistic"].row(0), (2, coef @ np.linalg.solve(cov, coef)), rtol=1e-6)


@pytest.mark.parametrize("choices", [{}, {"robust": True}, {"cluster": "firm"}, {"lags": 2}])
@pytest.mark.parametrize("formula", ["y ~ x + kind + C(worker)", "y ~ x + kind | worker + firm"])
def test_all_three_give_the_same_figures(formula, choices, table):
    model = LinearRegressor(formula=formula).fit(table)
    summary, matrix = model.summary(table, **choices), model.covariance(table, **choices)
    assert_allclose(np.sqrt(matrix.diagonal())[:5], summary["std_error"][:5], rtol=1e-6)
    test = model.anova(table, **choices).filter(term="x")
    assert_allclose(test["p_value"], summary.filter(term="x")["p_value"], rtol=1e-4)


def test_a_term_needs_more_clusters_than_coefficients(table):
    test = LinearRegressor(formula="y ~ x + C(firm)").fit(table).anova(table, cluster="year")
    assert test["p_value"].is_null().to_list() == [False, True]


def test_odds_ratios():
    X, y = pl.DataFrame({"treated": [0] * 30 + [1] * 30}), [0] * 20 + [1] * 10 + [0] * 12 + [1] * 18
    ours = LinearClassifier().fit(X, y).summary(X, y)["ratio", "ratio_low", "ratio_high"].row(1)
    peer = sm.stats.Table2x2([[20, 10], [12, 18]])
    assert_allclose(ours, [peer.oddsratio, *peer.oddsratio_confint()], rtol=1e-6)
