"""Each rate that a warning names is followed, and must then work."""

import math
import re

import numpy as np
import polars as pl
import pytest

from downslope import LinearClassifier, LinearRegressor, minimize
from downslope.descent.first_order.advice import just_under
from downslope.models.losses import REGRESSION_LOSSES

pytestmark = pytest.mark.filterwarnings("ignore::downslope.DescentWarning")

# The others take only the default method.
LOSSES = [name for name, loss in REGRESSION_LOSSES.items() if not (loss.refits_shape or loss.has_corner)]
WAYS = [{"epochs": 30}, {"epochs": 40, "method": "momentum"}, {"epochs": 40, "method": "adam"}]
FUNCTIONS = {
    "valley": (lambda p: (1 - p[0]) ** 2 + 100 * (p[1] - p[0] ** 2) ** 2, [-1.2, 1.5]),
    "sharpest at the start": (lambda x: x**4, 5.0),
    "sharpest at the bottom": (lambda x: 100 * x - math.log(x), 6.0),
    "corner": (abs, 1.05),
}


def on_rate(run):
    return " ".join(each.message for each in run.findings if each.kind.startswith("rate_"))


def follow(descend, bad, **how):
    """How many rates were named."""
    run = descend(learning_rate=bad, **how)
    rates = [float(each) for each in re.findall(r"(?:Try|under) ([\d.e+-]+)", on_rate(run))]
    assert bool(rates) == bool(on_rate(run))
    for rate in [*rates, 0.9 * run.max_learning_rate] if len(rates) > 1 else rates:
        again = descend(learning_rate=rate, **how)
        assert (on_rate(again), again.stop == "diverged") == ("", False)
        assert again.loss < again.history.loss[0]
        if promise := re.search(rf"Try {rate:g}, which brings the loss to (\S+) in (\d+)", on_rate(run)):
            promised = float(promise[1].replace(",", ""))
            assert again.history.loss[int(promise[2])] == pytest.approx(promised, rel=1e-3)
    return len(rates)


@pytest.mark.parametrize("how", [*WAYS, {"epochs": 250}], ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_on_functions(name, how):
    def descend(**options):
        return minimize(*FUNCTIONS[name], gradient="nudge", **options)

    named = [follow(descend, bad, **how) for bad in (1e-8, 1, 1e4)]
    assert any(named)


@pytest.mark.parametrize("how", [*WAYS, {"epochs": 5, "batch_size": 32}], ids=str)
@pytest.mark.parametrize("loss", [*LOSSES, 2, 3])
def test_on_every_loss(loss, how, r):
    X = r.lognormal(0, 0.6, (150, 3))
    y = 1 + r.poisson(100 * np.exp((X - 1) @ [0.4, -0.3, 0.1] + r.normal(0, 0.3, 150)))

    def descend(**options):
        if isinstance(loss, str):
            return LinearRegressor(loss, **options).fit(X, y).run_
        return LinearClassifier(**options).fit(X, np.digitize(y, [95, 130][: loss - 1])).run_

    named = [follow(descend, bad, **how) for bad in (1e-7, 1, 1e5)]
    assert any(named)


def test_on_a_random_loss(r):
    assert follow(lambda **how: minimize(lambda p: (p - 5 + r.normal()) ** 2, 0, **how), 0.3, epochs=9) == 0
    run = minimize(lambda p: (p - 5 + r.normal()) ** 2, 0, learning_rate=300, epochs=50)
    assert 0.01 <= float(re.search(r"Try ([\d.]+)", on_rate(run))[1]) <= 0.3


def test_a_trial_that_the_function_refuses_is_only_a_failed_trial():
    def guarded(x):
        assert x > 0.9
        return x * x

    run = minimize(guarded, 1.0, gradient=lambda x: 2 * x, learning_rate=1e-6, epochs=20)
    assert follow(lambda **how: minimize(guarded, 1.0, gradient=lambda x: 2 * x, **how), 1e-6, epochs=20)
    assert run.params == pytest.approx((1 - 2e-6) ** 20)


def test_trials_reach_neither_the_callback_nor_the_users_generator():
    def descend(rate):
        seen, random = [], np.random.default_rng(1)
        options = {"batch_size": 4, "epochs": 3, "random_state": random, "callback": seen.append}
        run = minimize(
            lambda p, x: np.mean((p - x) ** 2), 0, data=np.arange(12.0), learning_rate=rate, **options
        )
        return bool(on_rate(run)), len(seen), random.random()

    bad, good = descend(3), descend(0.1)
    assert (bad[0], good[0], bad[1:]) == (True, False, good[1:])


def test_standardising_is_advised_only_where_it_helps(r):
    X = pl.DataFrame({"kind": ["a", "b"] * 1500 + ["rare"], "m": r.normal(0, 1e3, 3001)})
    X, y = X.with_columns(held=r.normal(size=3001)).select("held", "m", "kind"), r.normal(size=3001)

    def on_scales(standardize):
        model = LinearRegressor(learning_rate=5, epochs=5, fixed={"held": 0}, standardize=standardize)
        return [each.message for each in model.fit(X, y).run_.findings if each.kind == "unequal_scales"]

    assert "of 'm' and 'intercept'" in on_scales(False)[0]
    assert on_scales(True) == []


@pytest.mark.parametrize(("limit", "named"), [(0.3098, 0.3), (1.0, 0.99), (0.0806, 0.08), (1999.0, 1900)])
def test_a_limit_is_rounded_down(limit, named):
    assert just_under(limit) == named


@pytest.mark.parametrize("how", [*WAYS[1:], {"epochs": 8, "batch_size": 32}], ids=str)
@pytest.mark.parametrize("loss", ["huber", "poisson", "gamma"])
def test_leaving_the_rate_out_works_far_from_zero(loss, how, r):
    X = r.normal(size=(300, 2))
    y = 3000 + X @ [300, -200] + r.normal(0, 100, 300)
    assert LinearRegressor(loss, **how).fit(X, y).score(X, y) > 0.8
