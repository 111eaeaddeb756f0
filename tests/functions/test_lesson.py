"""The figures of Ivo Gergov's lesson on gradient descent, digit for digit."""

import numpy as np
import pytest

from downslope import DescentWarning, minimize

DIST = np.array([0.3, 0.5, 0.8, 1.0, 1.3, 1.6, 2.0, 2.4, 2.7, 3.0])
KM = np.array([30, 50, 80, 100, 130, 160, 200, 240, 270, 300])
HOURS = np.array([10, 11, 17, 17, 23, 24, 31, 33, 40, 44])
KG = np.array([0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 6.0])
EUR = np.array([4.10, 4.60, 5.00, 5.60, 6.40, 7.50, 8.30, 9.40])


def mse(params, x, y):
    return np.mean((params["w"] * x + params["b"] - y) ** 2)


def formula(params, x, y):
    error = params["w"] * x + params["b"] - y
    return {"w": 2 * np.mean(error * x), "b": 2 * np.mean(error)}


def descend(x=DIST, y=HOURS, w=0, nudge=0.0001, **options):
    return minimize(mse, {"w": w, "b": 0}, data=(x, y), nudge=nudge, **options)


def digits(values, places=2):
    return [round(value, places) for value in values]


def state(run, epoch, places=2):
    params = run.history.params[epoch]
    return [*digits([params["w"], params["b"]], places), round(run.history.loss[epoch], 2)]


def kinds(run):
    return [finding.kind for finding in run.findings]


def test_losses_and_slopes_with_b_fixed():
    runs = [descend(w=w, fixed={"b": 6}, epochs=0) for w in (0, 6, 12, 18)]
    assert digits(run.loss for run in runs) == [485.00, 127.21, 1.83, 108.87]
    assert digits(run.history.gradient[0]["w"] for run in runs) == [-79.00, -40.26, -1.53, 37.21]
    assert round(descend(w=0.01, fixed={"b": 6}, epochs=0).loss, 2) == 484.21
    assert round(descend(nudge=0.01, fixed={"b": 6}, epochs=0).history.gradient[0]["w"], 2) == -78.97


def test_the_formula_gives_the_same_slopes():
    runs = [descend(w=w, nudge=None, gradient=formula, fixed={"b": 6}, epochs=0) for w in (0, 12)]
    assert digits(run.history.gradient[0]["w"] for run in runs) == [-79.00, -1.53]


def test_ten_epochs():
    run = descend(fixed={"b": 6}, learning_rate=0.1, epochs=10)
    path = [7.90, 10.70, 11.69, 12.04, 12.17, 12.21, 12.23, 12.23, 12.24, 12.24]
    assert digits(params["w"] for params in run.history.params[1:]) == path
    assert digits(run.history.loss[1:]) == [62.36, 9.28, 2.61, 1.77, 1.67, 1.65, 1.65, 1.65, 1.65, 1.65]
    assert run.params["b"] == 6


def test_a_good_rate():
    run = descend(fixed={"b": 6}, learning_rate=0.1, epochs=20)
    assert (run.epochs, state(run, 20), kinds(run)) == (20, [12.24, 6, 1.65], [])


def test_a_small_rate():
    with pytest.warns(DescentWarning, match="the rate 0.01 is too small"):
        run = descend(fixed={"b": 6}, learning_rate=0.01, epochs=20)
    assert [state(run, epoch)[0] for epoch in (1, 2, 3, 10, 20)] == [0.79, 1.53, 2.22, 5.96, 9.02]
    assert (round(run.loss, 2), kinds(run)) == (35.14, ["rate_too_small"])


def test_a_big_rate():
    with pytest.warns(DescentWarning, match="grew from 485 to 4,938,140.*0.35 is too big.*under 0.3 work"):
        run = descend(fixed={"b": 6}, learning_rate=0.35, epochs=20)
    assert [state(run, epoch)[0] for epoch in (1, 2, 3, 20)] == [27.65, -7.18, 36.69, -1224.61]
    assert run.loss == pytest.approx(4938139.70, abs=0.15)
    assert (run.stop, kinds(run), round(run.max_learning_rate, 4)) == ("diverged", ["rate_too_big"], 0.3098)


def test_w_and_b_together():
    run = descend(learning_rate=0.1, epochs=1000)
    expected = [[9.77, 5.00, 29.77], [12.21, 6.03, 1.66], [12.41, 5.65, 1.62], [12.41, 5.64, 1.62]]
    assert [state(run, epoch) for epoch in (1, 10, 100, 1000)] == expected


def test_km_at_the_same_rate():
    with pytest.warns(DescentWarning):
        run = descend(KM, learning_rate=0.1, epochs=3)
    assert [round(params["w"]) for params in run.history.params[1:]] == [977, -6304921, 40699231079]
    assert kinds(run) == ["rate_too_big", "unequal_scales"]


def test_km_at_a_rate_that_is_stable():
    with pytest.warns(DescentWarning, match="'w' and 'b' are about 180 times apart"):
        run = descend(KM, learning_rate=0.00002, epochs=1000)
    expected = [[0.1513, 0.0013, 9.44], [0.1513, 0.0063, 9.42], [0.1510, 0.0563, 9.28]]
    assert [state(run, epoch, 4) for epoch in (10, 100, 1000)] == expected
    assert kinds(run) == ["unequal_scales"]


@pytest.mark.parametrize("method", ["auto", "gd", "momentum", "adam"])
def test_km_with_no_rate(method):
    run = descend(KM, nudge=None, method=method)
    assert (round(run.params["w"], 4), round(run.params["b"], 2)) == (0.1241, 5.64)
    assert run.converged


def test_the_courier():
    run = descend(KG, EUR, learning_rate=0.05, epochs=1000)
    assert digits([run.params["w"], run.params["b"], run.loss], 4) == [0.9538, 3.6204, 0.0038]
    with pytest.warns(DescentWarning, match="too big"):
        run = descend(KG, EUR, learning_rate=0.1, epochs=1000)
    assert (run.stop, round(run.max_learning_rate, 4)) == ("diverged", 0.0806)
    run = descend(KG, EUR, learning_rate=0.05, tol=0.001)
    assert (run.stop, run.epochs) == ("converged", 268)


def test_one_step_by_hand():
    run = minimize(lambda w: (w - 12) ** 2, 2, learning_rate=0.1, epochs=1)
    assert (run.history.gradient[0], run.params) == (-20, 4.0)


def test_adding_the_slope_is_named_as_the_bug():
    def upside_down(params, x, y):
        return {name: -slope for name, slope in formula(params, x, y).items()}

    with pytest.warns(DescentWarning, match="the sign is wrong"):
        run = descend(nudge=None, gradient=upside_down, learning_rate=0.1, epochs=5)
    assert (np.diff(run.history.loss, 2) > 0).all()
    assert kinds(run) == ["wrong_gradient"]
