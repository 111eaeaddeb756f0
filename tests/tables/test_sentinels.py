import numpy as np
import polars as pl
import pytest

from downslope import DescentWarning, LinearClassifier, LinearRegressor, NetRegressor
from downslope.tables.sentinels import find_sentinels

AGES = np.arange(18.0, 91)


@pytest.mark.parametrize(
    ("values", "codes", "found"),
    [
        (AGES, [-999] * 3, {"-999": 3}),
        (AGES, [9999, 9999, np.nan, -99, -99], {"-99": 2, "9999": 2}),
        (AGES, [1e5, 1e5, 1e6, 1e6], {}),
        (AGES, [998, 999, 999], {"998": 1, "999": 2}),
        (AGES, [99, 99, 999, 999], {"999": 2}),
        (AGES / 10, [99.9, 99.9], {"99.9": 2}),
        (AGES * 1000, [-999, -999], {"-999": 2}),
        (AGES, [-999], {}),
        (AGES, [-1234, -1234], {}),
        (AGES, [999, 999, 950], {}),
        (AGES + 5000, [0] * 9, {}),
        (AGES * 100 - 5000, [-999, -999], {}),
        (1.2 ** np.arange(47), [9999, 9999], {}),
        (np.arange(1.0, 6), [999] * 9, {}),
        (AGES[:0], [999, 999], {}),
    ],
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_what_counts_as_a_sentinel(values, codes, found, dtype):
    assert find_sentinels(np.append(values, codes).astype(dtype)) == found


@pytest.mark.parametrize("rows", [200, 120_000])
def test_a_fit_warns_of_a_column(r, rows):
    X = r.normal(20, 5, (rows, 2))
    y = X.sum(axis=1)
    X[5::40, 1] = -999
    with pytest.warns(DescentWarning, match=f"'x1' has -999 in {rows // 40:,} rows"):
        model = LinearRegressor().fit(X, y)
    assert [finding.fault for finding in model.run_.findings] == [True]
    assert not LinearRegressor().fit(X, y, sample_weight=X[:, 1] > -999).run_.findings


@pytest.mark.parametrize("model", [LinearRegressor(), NetRegressor(epochs=1, members=1)])
def test_a_fit_warns_of_the_target(r, model):
    X = r.normal(size=(100, 2))
    with pytest.warns(DescentWarning, match="The target has 9999 in 10 rows"):
        model.fit(X, np.where(np.arange(100) % 10, X[:, 0], 9999))


def test_a_sample_alone_raises_no_warning(r):
    X = r.uniform(0, 50, (200_000, 1))
    X[::10], X[7] = 999, 990
    assert not LinearRegressor().fit(X, r.normal(size=len(X))).run_.findings


def test_classes_and_dates_have_no_sentinels(r):
    days = pl.Series([*range(20), 9999, 9999] * 12).cast(pl.Date)
    classes = np.repeat([*range(11), 999], 22)
    model = LinearClassifier().fit(pl.DataFrame({"day": days}), classes)
    assert not [finding for finding in model.run_.findings if finding.fault]
