import math

import numpy as np
import pytest
from scipy import optimize, special

from downslope import DescentWarning, minimize
from downslope.descent.first_order.batches import Batches
from downslope.descent.first_order.rules import RULES
from downslope.descent.first_order.walks import descend_textbook
from downslope.descent.point import Point
from downslope.descent.settings import Settings
from downslope.functions.shapes import read_start


def square(x):
    return x * x


def test_momentum_and_adam_follow_their_papers():
    x, velocity = 1.0, 0.0
    for _ in range(5):
        velocity = 0.9 * velocity + 2 * x
        x -= 0.1 * velocity
    assert minimize(square, 1, method="momentum", learning_rate=0.1, epochs=5).params == pytest.approx(
        x, rel=1e-12
    )
    x, mean, spread = 1.0, 0.0, 0.0
    for step in range(1, 6):
        mean, spread = 0.9 * mean + 0.2 * x, 0.999 * spread + 0.004 * x * x
        x -= 0.1 * mean / (1 - 0.9**step) / (math.sqrt(spread / (1 - 0.999**step)) + 1e-8)
    assert minimize(square, 1, method="adam", learning_rate=0.1, epochs=5).params == pytest.approx(
        x, rel=1e-12
    )


@pytest.mark.parametrize(
    ("schedule", "shares"),
    [
        ("constant", [1, 1, 1]),
        ("cosine", [1, 0.75, 0.25]),
        ("inverse", [1, 1 / 2, 1 / 3]),
        (lambda step: 0.5**step, [1, 0.5, 0.25]),
    ],
)
def test_schedules_multiply_the_rate(schedule, shares):
    run = minimize(square, 1, learning_rate=0.2, epochs=3, schedule=schedule)
    assert run.history.params[1:] == pytest.approx(np.cumprod(1 - 0.4 * np.array(shares)))


@pytest.mark.parametrize(
    ("loss", "options", "kind", "words"),
    [
        (square, {"learning_rate": 1}, "rate_too_big", "back and forth"),
        (abs, {"learning_rate": 0.3}, "rate_too_big", "back and forth"),
        (square, {"learning_rate": 1e10}, "rate_too_big", "under 0.99 work"),
        (square, {"learning_rate": 2, "method": "momentum"}, "rate_too_big", "too big. Try 0"),
        (lambda x: 100 * x - math.log(x), {"learning_rate": 0.1}, "rate_too_big", "not defined"),
        (square, {"learning_rate": 1e-4}, "rate_too_small", "Try 0.5"),
        (square, {"learning_rate": 1e-5, "method": "adam"}, "rate_too_small", "too small"),
    ],
)
def test_a_bad_rate_is_named(loss, options, kind, words):
    with pytest.warns(DescentWarning, match=words):
        run = minimize(loss, 1.05, epochs=40, **options)
    assert [finding.kind for finding in run.findings] == [kind]
    assert math.isfinite(run.loss)


@pytest.mark.parametrize("method", RULES)
@pytest.mark.parametrize("epochs", [1, 7, 300])
def test_a_good_rate_is_silent_and_runs_every_epoch(method, epochs):
    run = minimize(
        lambda p: (p[0] - 1) ** 2 + 3 * p[1] ** 2, [0, 1], method=method, learning_rate=0.1, epochs=epochs
    )
    assert (run.epochs, run.findings) == (epochs, [])
    assert run.max_learning_rate == pytest.approx(1 / 3)
    assert not run.converged or run.loss < 1e-10


@pytest.mark.parametrize("method", RULES)
@pytest.mark.parametrize(
    ("loss", "start"), [(lambda p: p**3, 1), (lambda p: p[0] ** 2 + np.cos(p[1]), [1, 0])]
)
def test_a_terrace_or_a_saddle_is_not_a_bottom(method, loss, start):
    with pytest.warns(DescentWarning):
        assert not minimize(loss, start, method=method).converged


def test_the_largest_rate_with_many_parameters():
    weights = np.linspace(1, 5, 400)
    run = minimize(lambda p: np.sum(weights * p * p), np.ones(400), learning_rate=0.1, epochs=200)
    assert (run.converged, run.max_learning_rate) == (True, pytest.approx(0.2, rel=0.01))


@pytest.mark.parametrize("method", RULES)
def test_five_epochs_of_a_given_epoch_function_near_the_optimum(method, r):
    x = 0.1**0.5 * r.normal(size=(20_000, 20)) + 0.9**0.5 * r.normal(size=(20_000, 1))
    y = r.random(len(x)) < special.expit(x @ r.normal(size=20))

    def answer(params, rows=slice(None)):
        z = x[rows] @ params
        return np.mean(np.logaddexp(0, z) - y[rows] * z), (special.expit(z) - y[rows]) @ x[rows] / len(z)

    def epoch(params, mean, square, rates, done, random):
        for at, rows in enumerate(batches.shuffled(32, random)):
            moved = RULES[method](params, answer(params, rows)[1], mean, square, rates[at], done + at + 1)
            params[:], mean[:], square[:] = moved

    batches = Batches(len(x), lambda params, rows: answer(params, rows)[1], epoch)
    layout, start = read_start(np.zeros(20))
    settings = Settings(method=method, batch_size=32, epochs=5)
    run = descend_textbook(
        lambda params: Point(params, *answer(params)), start, layout, settings, batches=batches
    )
    assert run.loss < 1.005 * optimize.minimize(answer, start, jac=True).fun
