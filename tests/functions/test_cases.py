"""Kinds of function on which other minimisers are known to go wrong."""

import math
import tracemalloc

import numpy as np
import pytest
from scipy import optimize, special, stats

from downslope import DescentWarning, InputError, minimize

either_slope = pytest.mark.parametrize("gradient", [None, "nudge"])


def rosenbrock(p):
    return np.sum(100 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2)


BOTTOMS = {
    "huge parameter": (lambda p: ((p[0] - 3e9) / 1e9) ** 2 + (p[1] - 2) ** 2, [1e9, 0], [3e9, 2]),
    "huge parameter from zero": (lambda p: ((p[0] - 3e9) / 1e9) ** 2 + (p[1] - 2) ** 2, [0, 0], [3e9, 2]),
    "tiny parameter": (lambda p: ((p[0] - 3e-9) / 1e-9) ** 2 + (p[1] - 2) ** 2, [1e-9, 0], [3e-9, 2]),
    "tiny start": (lambda p: (p[0] - 5) ** 2, [1e-12], [5]),
    "tiny loss": (lambda p: 1e-12 * ((p[0] - 1) ** 2 + 4 * (p[1] + 2) ** 2), [0, 0], [1, -2]),
    "huge loss": (lambda p: 1e150 * rosenbrock(p), [0, 0], [1, 1]),
    "domain error": (lambda p: 100 * p[0] - math.log(p[0]), [0.5], [0.01]),
    "complex root": (lambda p: 100 * float(p[0]) - 2 * float(p[0]) ** 0.5, [0.5], [1e-4]),
    "steep start": (lambda p: np.exp(p[0]) - 2 * p[0], [100], [math.log(2)]),
    "start on a plateau": (lambda p: 1 - np.exp(-((p[0] - 3) ** 2)), [10], [3]),
    "start on a top, by a wall": (lambda p: np.cos(p[0]) + (p[0] < 0), [0], [math.pi]),
    "start by a penalty": (lambda p: 1e10 if min(p) < 0 else rosenbrock(p), [0, 0], [1, 1]),
    "start by an infinite wall": (lambda p: math.inf if min(p) < 0 else rosenbrock(p), [0, 0], [1, 1]),
    "flat bottom": (lambda p: (p[0] - 2) ** 4, [0], [2]),
    "corner": (lambda p: abs(p[0] - 1) + abs(p[1] + 2), [0, 0], [1, -2]),
    "bent corner": (lambda p: 10 * abs(p[1] - p[0] ** 2) + (1 - p[0]) ** 2, [-1.2, 1], [1, 1]),
    "largest error": (lambda p: np.max(np.abs(p - [1, 2, 3])), [0, 0, 0], [1, 2, 3]),
}


@either_slope
@pytest.mark.parametrize("name", BOTTOMS)
def test_finds_the_bottom(name, gradient):
    loss, start, bottom = BOTTOMS[name]
    run = minimize(loss, start, gradient=gradient)
    assert run.params == pytest.approx(bottom, rel=1e-6, abs=0)
    assert (run.stop, run.findings) == ("converged", [])


def test_an_integer_start_gives_floats_and_is_untouched():
    start = np.array([0, 0])
    assert minimize(lambda p: np.sum((p - 0.5) ** 2), start).params == pytest.approx([0.5, 0.5])
    assert start.tolist() == [0, 0]


def test_a_narrow_normal_likelihood(r):
    sample = r.normal(3, 0.02, 200)
    run = minimize(lambda p: np.sum(np.log(p[1]) + ((sample - p[0]) / p[1]) ** 2 / 2), [4, 1])
    assert run.params == pytest.approx([sample.mean(), sample.std()], rel=1e-6)
    assert run.standard_errors(kind="likelihood") == pytest.approx(
        sample.std() / np.sqrt([200, 400]), rel=1e-5
    )


def test_a_gamma_likelihood_through_scipy(r):
    sample = r.gamma(3, 2, 300)

    def loss(p):
        return np.sum(
            special.gammaln(p[0]) + p[0] * np.log(p[1]) + sample / p[1] - (p[0] - 1) * np.log(sample)
        )

    assert minimize(loss, [1, 1]).params == pytest.approx(stats.gamma.fit(sample, floc=0)[::2], rel=1e-5)


def test_a_peak_in_unix_time():
    time = 1.7e9 + np.linspace(0, 100, 50)
    seen = np.exp(-(((time - 1.7e9 - 50) / 10) ** 2))
    run = minimize(lambda p: np.sum((np.exp(-(((time - p[0]) / p[1]) ** 2)) - seen) ** 2), [1.7e9 + 40, 15])
    assert run.params - [1.7e9, 0] == pytest.approx([50, 10], abs=1e-4)


def test_a_constant_added_to_the_loss():
    assert minimize(lambda p: 1e9 + rosenbrock(p), [-1.2, 1]).params == pytest.approx([1, 1], abs=1e-3)


def test_a_nan_in_the_data():
    with pytest.raises(InputError, match="NaN at the start"):
        minimize(lambda p: np.sum((np.array([1, np.nan]) - p) ** 2), 0)


@pytest.mark.parametrize("size", [1, 200])
@pytest.mark.parametrize(
    "loss", [lambda p: -np.sum(np.log1p(p**2)), np.sum, lambda p: np.sum(p**3), lambda p: -np.sum(np.exp(p))]
)
def test_no_bottom(loss, size):
    with pytest.warns(DescentWarning, match="no bottom"):
        assert minimize(loss, np.ones(size)).stop == "unbounded"


@pytest.mark.parametrize("size", [1, 30])
@pytest.mark.parametrize("floor", [0, 1])
def test_a_loss_that_only_tends_to_its_floor(floor, size):
    with pytest.warns(DescentWarning, match="plateau|flat"):
        assert not minimize(lambda p: floor + np.sum(np.exp(-p)), np.zeros(size)).converged


def test_a_loss_that_never_changes():
    with pytest.warns(DescentWarning, match="plateau"):
        assert minimize(lambda p: 3.0, [1, 2]).stop == "stalled"


@pytest.mark.parametrize("size", [2, 200])
def test_a_saddle_is_not_a_bottom(size):
    run = minimize(lambda p: np.sum((p * p - 1) ** 2), np.zeros(size))
    assert np.abs(run.params) == pytest.approx(np.ones(size))


def test_parameters_that_the_loss_cannot_tell_apart():
    run = minimize(lambda p: (p["a"] + p["b"] - 1) ** 2 + (p["c"] - 2) ** 2 + 1, {"a": 0, "b": 5, "c": 0})
    assert (run.converged, run.loss) == (True, pytest.approx(1))
    assert [finding.kind for finding in run.findings] == ["undetermined"]
    assert "'a' and 'b':" in run.explain()


def test_softmax_with_a_weight_too_many_stays_near_the_start(r):
    x, classes = r.normal(size=(300, 4)), r.integers(0, 3, 300)

    def loss(weights):
        scores = x @ weights
        return np.mean(np.log(np.exp(scores).sum(axis=1)) - scores[np.arange(300), classes])

    run = minimize(loss, np.zeros((4, 3)))
    peer = optimize.minimize(lambda flat: loss(flat.reshape(4, 3)), np.zeros(12), tol=1e-8)
    assert (run.converged, run.loss) == (True, pytest.approx(peer.fun, rel=1e-10))
    assert np.abs(run.params).max() < 1


def test_many_columns_far_from_zero(r):
    x = np.c_[np.ones(300), 100 + r.normal(size=(300, 160)) * 10 ** r.uniform(-2, 2, 160)]
    y = r.normal(size=300)
    run = minimize(lambda p: np.sum((x @ p - y) ** 2), np.zeros(161), gradient=lambda p: 2 * (x @ p - y) @ x)
    assert (run.converged, run.loss) == (True, pytest.approx(np.linalg.lstsq(x, y)[1][0], rel=1e-8))


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("start", [[3], [0.7, 5]])
def test_a_hinge_reaches_zero(power, start):
    run = minimize(lambda p: np.sum(np.maximum(p, 0) ** power), start)
    assert (run.converged, run.loss) == (True, pytest.approx(0, abs=1e-20))


def test_least_absolute_errors_match_a_linear_programme(r):
    x = r.normal(size=(60, 4))
    y = x @ [1, 2, 3, 4] + r.standard_t(2, 60)
    dual = optimize.linprog(-y, A_eq=x.T, b_eq=np.zeros(4), bounds=(-1, 1))
    run = minimize(lambda p: np.sum(np.abs(x @ p - y)), np.zeros(4))
    assert (run.converged, run.loss) == (True, pytest.approx(-dual.fun, rel=1e-9))


def test_a_start_on_many_corners(r):
    target = r.normal(size=10)
    run = minimize(lambda p: np.sum((p - target) ** 2 + np.abs(p)), np.zeros(10))
    assert run.params == pytest.approx(np.sign(target) * np.maximum(np.abs(target) - 0.5, 0), abs=1e-6)


@either_slope
def test_a_noisy_loss(gradient, r):
    run = minimize(lambda p: np.sum((p - 1) ** 2) + 1e-6 * r.normal(), [4, -3], gradient=gradient)
    assert run.params == pytest.approx([1, 1], abs=5e-3)
    assert "jitters" in run.explain()


def test_a_loss_in_single_precision():
    run = minimize(lambda p: float(rosenbrock(p.astype(np.float32)) + np.float32(1)), [-1.2, 1])
    assert run.params == pytest.approx([1, 1], abs=2e-3)


@pytest.mark.parametrize("error", [KeyError, ValueError])
@pytest.mark.parametrize("beyond", [-1, 1])
def test_a_bug_in_the_loss_is_the_users_own(error, beyond):
    def loss(p):
        if p > beyond:
            raise error("mine")
        return (p - 3) ** 2

    with pytest.raises(error, match="mine") as caught:
        minimize(loss, 0)
    assert caught.traceback[-1].name == "loss"


@pytest.mark.parametrize("size", [3, 25, 300])
def test_units_never_change_the_answer(size, r):
    mixing = r.normal(size=(2 * size, size))
    bottom, units = r.uniform(1, 2, size), 10 ** r.uniform(-6, 6, size)
    run = minimize(lambda p: 1e-7 * np.sum(np.hypot(1, mixing @ (p / units - bottom))), units * 1.5)
    assert run.converged
    assert run.params / units == pytest.approx(bottom, rel=1e-5)


def test_rosenbrock_with_a_thousand_parameters():
    run = minimize(optimize.rosen, np.zeros(1000), gradient=optimize.rosen_der)
    assert (run.converged, run.params) == (True, pytest.approx(np.ones(1000)))


def test_memory_stays_under_forty_vectors(r):
    size = 1_000_000
    weights, start = 10 ** r.uniform(-3, 3, size), np.zeros(size)
    tracemalloc.start()
    try:
        run = minimize(
            lambda p: weights @ (p - 1) ** 2,
            start,
            gradient=lambda p: 2 * weights * (p - 1),
            bounds={0: (0, 2)},
        )
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert run.converged
    assert np.abs(run.params - 1).max() < 1e-6
    assert peak < 40 * start.nbytes
