"""By default, a 95% interval holds the true slope, 0.5, in 92 to 98 of 100 simulated tables."""

from functools import partial

import numpy as np
import polars as pl
import pytest

from downslope import LinearClassifier, LinearRegressor

TABLES = 500


def unit_effects(loss, r, is_weighted=False):
    unit, effect = np.repeat(np.arange(40), 4), r.normal(size=40)
    x = 0.7 * effect[unit] + 0.5 * r.normal(size=160)
    raw = effect[unit] + 0.5 * x
    draws = {"squared": lambda: r.normal(raw), "poisson": lambda: r.poisson(np.exp(raw))}
    y = draws.get(loss, lambda: r.exponential(np.exp(raw)))()
    weight = r.lognormal(size=40)[unit] if is_weighted else None
    return LinearRegressor(loss), pl.DataFrame({"x": x, "unit": unit.astype(str)}), y, weight


def populations(noise_falls, r):
    x, people = r.normal(size=(50, 1)), np.round(r.lognormal(14, 1, 50))
    noise = r.normal(size=50) * (np.sqrt(1e6 / people) if noise_falls else 1)
    return LinearRegressor(), x, 0.5 * x[:, 0] + noise, people


def severities(r):
    x, claims = r.normal(size=(400, 1)), 1 + r.geometric(0.3, 400)
    mean = np.exp(7 + 0.5 * x[:, 0])
    return LinearRegressor("gamma"), x, r.gamma(0.7 * claims, mean / (0.7 * claims)), claims


def survey(r):
    x = r.normal(size=(500, 1))
    return LinearClassifier(), x, 0.5 * x[:, 0] + r.logistic(size=500) > 0, np.round(r.lognormal(6, 1, 500))


def overdispersed(rows, shape, r):
    x = r.normal(size=(rows, 1))
    mean = np.exp(1.5 + 0.5 * x[:, 0]) * r.gamma(shape, 1 / shape, rows)
    return LinearRegressor("poisson"), x, r.poisson(mean), None


def balanced(r):
    x = r.normal(size=(1500, 1))
    return LinearClassifier(class_weight="balanced"), x, 0.5 * x[:, 0] + r.logistic(size=1500) > 3, None


SETTINGS = {
    "unit effects, least squares": partial(unit_effects, "squared"),
    "unit effects, Poisson": partial(unit_effects, "poisson"),
    "unit effects, gamma": partial(unit_effects, "gamma"),
    "unit effects, weighted": partial(unit_effects, "squared", is_weighted=True),
    "populations, even noise": partial(populations, False),
    "populations, falling noise": partial(populations, True),
    "severities": severities,
    "survey": survey,
    "overdispersed, 80 rows": partial(overdispersed, 80, 2),
    "overdispersed, 600 rows": partial(overdispersed, 600, 1),
    "slightly overdispersed": partial(overdispersed, 300, 20),
    "balanced classes": balanced,
}


def coverage(simulate, r, term, truth):
    hits = 0
    for _ in range(TABLES):
        model, *rows = simulate(r)
        row = model.fit(*rows).summary(*rows).row(term, named=True)
        hits += row["low"] < truth < row["high"]
    return hits / TABLES


@pytest.mark.parametrize("setting", SETTINGS)
def test_the_slope_is_covered(setting, r):
    assert 0.92 <= coverage(SETTINGS[setting], r, 1, 0.5) <= 0.98


def test_the_intercept_of_balanced_classes_is_covered(r):
    def normal_classes(r):
        y = r.random(1500) < 0.1
        return LinearClassifier(class_weight="balanced"), r.normal(y)[:, None], y, None

    assert 0.92 <= coverage(normal_classes, r, 0, -0.5) <= 0.98
