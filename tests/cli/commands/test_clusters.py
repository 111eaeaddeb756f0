"""`--cluster` and `--lags` give the library's figures."""

import polars as pl
import pytest
from numpy.testing import assert_allclose
from panels import panel

from downslope import LinearRegressor


@pytest.fixture
def table(r):
    return panel(r, 100, 35).select("y", "x", "worker", "firm")


@pytest.mark.parametrize(
    ("flags", "formula", "choices"),
    [
        ("--target y --cluster firm --cluster worker", "y ~ x", {"cluster": ["firm", "worker"]}),
        ("--formula y~x|worker+firm --cluster firm", "y ~ x | worker + firm", {"cluster": "firm"}),
        ("--formula y~x --lags 3", "y ~ x", {"lags": 3}),
    ],
)
def test_errors(flags, formula, choices, table, run, save):
    shown = run("fit", save(table), *flags.split(), "--holdout", 0, "--summary", "errors.csv").out
    expected = LinearRegressor(formula=formula).fit(table).summary(table, **choices)
    assert_allclose(pl.read_csv("errors.csv")["std_error"], expected["std_error"], rtol=1e-7)
    assert expected["method"][0] in " ".join(shown.split())


@pytest.mark.parametrize(
    ("flags", "words"),
    [("--cluster y", "both name"), ("--cluster frim", "'firm'"), ("--cluster firm --lags 1", "--cluster")],
)
def test_refusals(flags, words, table, run, save):
    assert words in run("fit", save(table), "--target", "y", *flags.split(), status=2).err
