"""Tables on which a net can go wrong with no sign of it: fine detail, meaningless columns, and more rows."""

import copy

import numpy as np
import polars as pl
import pytest

from downslope import NetRegressor, load

pytestmark = pytest.mark.filterwarnings("ignore:.*never saw")


def waves(r, rows, periods, noise=0.1):
    X = r.uniform(0, 1, (rows, 1))
    return X, np.sin(2 * np.pi * periods * X[:, 0]) + noise * r.normal(size=rows)


def smooth(r, rows):
    X = r.normal(size=(rows, 3))
    return pl.DataFrame(X), np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + r.normal(size=rows) / 2


@pytest.mark.parametrize(("rows", "periods", "epochs"), [(300, 7, None), (300, 7, 300), (1900, 22, None)])
def test_a_wiggly_curve_is_followed(rows, periods, epochs, r):
    net = NetRegressor(epochs=epochs).fit(*waves(r, rows, periods))
    assert net.score(*waves(r, 1000, periods)) > 0.9


def test_the_budget_grows_while_it_helps_unless_it_was_set(r):
    X = r.uniform(-1, 1, (1500, 4))
    y = np.sin(9 * X[:, 0] * X[:, 1]) * np.cos(3 * X[:, 2])
    usual = NetRegressor(callback=lambda run: True)
    budget = usual.fit(X[:1000], y[:1000]).run_.settings["epochs"]
    free, fixed = (NetRegressor(epochs=epochs).fit(X[:1000], y[:1000]) for epochs in (None, budget))
    assert fixed.run_.epochs == budget < free.run_.epochs == free.run_.settings["epochs"]
    assert 1 - free.score(X[1000:], y[1000:]) < 0.8 * (1 - fixed.score(X[1000:], y[1000:]))


def test_a_meaningless_code_costs_little_and_a_real_one_is_learnt(r):
    X, y = smooth(r, 3900)
    codes = r.integers(0, 500, 3900)
    coded, effects = X.with_columns(code=codes.astype(str)), r.normal(size=500)[codes]

    def error(table, y):
        return np.mean((NetRegressor().fit(table[:1900], y[:1900]).predict(table[1900:]) - y[1900:]) ** 2)

    assert error(coded, y) < 1.06 * error(X, y)
    assert error(coded, y + effects) < 0.5 * error(X, y + effects)


def test_more_rows_of_the_same_kind_do_no_harm_and_a_change_is_followed(r, tmp_path):
    (X, y), new = smooth(r, 4000), smooth(r, 3000)
    NetRegressor().fit(X[:1500], y[:1500]).save(tmp_path / "net")
    fitted = load(tmp_path / "net")
    for rows, size in ((400, 400), (200, 10), (20, 1)):
        net = copy.copy(fitted)
        for first in range(1500, 1500 + rows, size):
            net.partial_fit(X[first : first + size], y[first : first + size])
        assert net.score(*new) > fitted.score(*new) - 0.002
    for first in range(1500, 4000, 100):
        fitted.partial_fit(X[first : first + 100], y[first : first + 100] + 1)
    assert np.mean(fitted.predict(new[0]) - new[1]) > 0.5
    assert fitted.run_.settings["rows"] == 4000
