"""The options of `minimize`, and the run that it returns."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize

from downslope import DescentWarning, InputError, minimize

METHODS = ["auto", "gd", "momentum", "adam"]


def rosenbrock(p):
    return 100 * (p[1] - p[0] ** 2) ** 2 + (1 - p[0]) ** 2


def line_error(p, x, y):
    return np.mean((p["w"] * x + p["b"] - y) ** 2)


def test_importing_it_loads_no_heavy_library():
    code = (
        "import sys; from downslope import minimize; minimize(lambda x: (x - 1) ** 2, 0); "
        "print({'numba', 'sklearn', 'polars', 'scipy', 'torch', 'jax'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_params_keep_the_shape_of_the_start():
    def loss(p):
        layers = sum(np.sum((part - 3) ** 2) for part in p["layers"])
        return (p["a"] - 1) ** 2 + np.sum((p["inner"]["m"] - 2) ** 2) + layers

    run = minimize(
        loss, {"a": 0, "inner": {"m": np.zeros((2, 2))}, "layers": [np.zeros((1, 2)), np.zeros(3)]}
    )
    assert type(run.params["a"]) is float
    assert run.params["inner"]["m"] == pytest.approx(np.full((2, 2), 2))
    assert [part.shape for part in run.history.gradient[0]["layers"]] == [(1, 2), (3,)]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("fixed", "held"), [("b", 5), (["b"], 5), ([-1], 5), ({"b": -2}, -2), ({1: 0.5}, 0.5), ({"b", 1}, 5)]
)
def test_fixed(fixed, held, method):
    run = minimize(
        lambda p: (p["w"] - p["b"]) ** 2 + p["b"] ** 2, {"w": 1, "b": 5}, fixed=fixed, method=method
    )
    assert run.params["w"] == pytest.approx(held, rel=1e-5)
    assert {params["b"] for params in run.history.params} == {held}
    assert run.bounds.free.tolist() == [True, False]


def test_fixing_one_entry_or_everything():
    run = minimize(lambda p: np.sum(p["m"] ** 2), {"m": np.ones((2, 2))}, fixed=["m[1, 0]"])
    assert run.params["m"] == pytest.approx(np.array([[0, 0], [1, 0]]), abs=1e-9)
    run = minimize(rosenbrock, [0, 0], fixed=[0, 1])
    assert (run.loss, run.epochs) == (1, 0)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    "options", [{}, {"gradient": "nudge"}, {"residuals": True}, {"method": "gd"}], ids=str
)
def test_bounds_match_bounded_least_squares_and_are_never_crossed(options, seed):
    r = np.random.default_rng(seed)
    size = [1, 3, 8, 25][seed % 4]
    x, y, units = r.normal(size=(size + 9, size)), 3 * r.normal(size=size + 9), 10 ** r.uniform(-5, 5, size)
    low, high = r.choice([-np.inf, 0, -0.3], size), r.choice([np.inf, 0.4], size)

    def function(p):
        assert np.all((p >= low * units) & (p <= high * units))
        residuals = x @ (p / units) - y
        return residuals if "residuals" in options else np.sum(residuals**2)

    bounds = dict(enumerate(zip(low * units, high * units, strict=True)))
    run = minimize(function, r.normal(size=size) * units, bounds=bounds, **options)
    assert run.converged
    assert run.params / units == pytest.approx(optimize.lsq_linear(x, y, (low, high), "bvls").x, abs=1e-5)


def test_starts_find_every_valley():
    run = minimize(lambda x: x**4 - 3 * x**2 + x, 1, starts=8)
    left, _, right = np.sort(np.roots([4, 0, -6, 1]))
    assert [valley.params for valley in run.valleys] == pytest.approx([left, right])
    assert (run.params, sum(valley.starts for valley in run.valleys)) == (pytest.approx(left), 8)
    assert [finding.kind for finding in run.findings] == ["several_valleys"]


def test_a_list_of_starts_in_one_valley():
    run = minimize(rosenbrock, [0, 0], starts=[[-1, 1], [2, 2], [0, 5]])
    assert (len(run.valleys), run.findings) == (1, [])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("tol", [1e-2, 1e-7])
def test_tol_stops_at_the_first_small_slope(method, tol):
    run = minimize(lambda p: np.sum(np.cosh(p - [1, 2]) - 1), [0, 0], method=method, tol=tol)
    largest = np.abs(run.history.gradient[:]).max(axis=1)
    assert run.converged
    assert largest[-1] < tol <= largest[:-1].min()


@pytest.mark.parametrize("method", METHODS)
def test_a_budget_that_the_user_set_ends_in_silence(method):
    run = minimize(rosenbrock, [-1.2, 1], method=method, epochs=3)
    assert (run.stop, run.epochs, run.findings) == ("budget", 3, [])
    assert run.loss == min(run.history.loss) < run.history.loss[0]


@pytest.mark.parametrize("method", METHODS)
def test_mini_batches_need_no_rate_or_scaling(method, r):
    km = r.uniform(30, 300, 1000)
    hours = 0.12 * km + 5 + r.normal(size=1000)
    run = minimize(line_error, {"w": 0, "b": 0}, data=(km, hours), batch_size=32, epochs=20, method=method)
    assert run.loss < 1.01 * np.polyfit(km, hours, 1, full=True)[1][0] / 1000


def test_each_epoch_of_batches_covers_every_row_and_follows_the_seed():
    def descend(seed):
        seen = []

        def gradient(p, frame):
            seen.append(frame["x"].tolist())
            return 2 * (p - frame["x"]).mean()

        frame = pd.DataFrame({"x": np.arange(10.0)}, index=np.arange(10)[::-1])
        options = {"batch_size": 4, "learning_rate": 0.2, "epochs": 2, "random_state": seed}
        run = minimize(
            lambda p, frame: ((p - frame["x"]) ** 2).mean(), 0, gradient=gradient, data=frame, **options
        )
        return run.params, [batch for batch in seen if len(batch) < 10][:3]

    params, batches = descend(1)
    assert [len(batch) for batch in batches] == [4, 4, 2]
    assert sorted(np.concatenate(batches)) == list(range(10))
    assert params == descend(1)[0] != descend(2)[0]


def test_standard_errors_of_a_logistic_likelihood(r):
    x = r.normal(size=(300, 3)) * [1, 1000, 0.001]
    y = r.random(300) < 1 / (1 + np.exp(-x[:, 0]))
    run = minimize(lambda p: np.sum(np.logaddexp(0, x @ p) - y * (x @ p)), np.zeros(3))
    assert run.standard_errors("likelihood") == pytest.approx(sm.Logit(y, x).fit(disp=0).bse, rel=1e-5)


def test_standard_errors_of_a_line_with_a_held_parameter(r):
    x, y = r.normal(size=(2, 30))
    run = minimize(lambda p: p["w"] * x + p["b"] - y, {"w": 0, "b": 0}, residuals=True, fixed=["b"])
    assert run.standard_errors() == pytest.approx({"w": sm.OLS(y, x).fit().bse[0], "b": 0})


def test_no_standard_error_for_a_parameter_that_does_nothing():
    run = minimize(lambda p: p[0] ** 2 / 2, [1, 1])
    with pytest.warns(DescentWarning, match=r"params\[1\]"):
        assert run.standard_errors("likelihood") == pytest.approx([1, np.inf])


@pytest.mark.parametrize("method", METHODS)
def test_a_callback_follows_each_epoch_and_can_stop(method):
    seen = []
    run = minimize(
        rosenbrock, [-1.2, 1], method=method, callback=lambda run: seen.append(run.epochs) or run.epochs == 3
    )
    assert (seen, run.stop, run.epochs) == ([1, 2, 3], "interrupted", 3)


@pytest.mark.parametrize(
    "options", [{}, {"learning_rate": 0.001}, {"method": "adam"}, {"starts": 3}], ids=str
)
@pytest.mark.parametrize("at_call", [2, 5, 12, 40, 150])
def test_ctrl_c_returns_the_best_point_so_far(at_call, options):
    calls = []

    def loss(p):
        calls.append(None)
        if len(calls) == at_call:
            raise KeyboardInterrupt
        return rosenbrock(p)

    with pytest.warns(DescentWarning, match="Interrupted"):
        run = minimize(loss, [-1.2, 1], **options)
    assert (run.stop, run.evaluations) == ("interrupted", at_call)
    assert run.loss == pytest.approx(rosenbrock(run.params))
    assert run.loss <= min(run.history.loss)


def test_a_run_keeps_its_objective_until_it_is_pickled():
    run = minimize(lambda p: rosenbrock([p["x"], p["y"]]), {"x": 0, "y": 0})
    point = run.objective(np.array([2.0, 3.0]))
    assert (point.loss, point.slope) == (101, pytest.approx(optimize.rosen_der(np.array([2.0, 3.0]))))
    assert run.max_learning_rate == pytest.approx(
        2 / np.linalg.eigvalsh(optimize.rosen_hess(np.ones(2)))[-1], rel=1e-4
    )
    copy = pickle.loads(pickle.dumps(run))
    assert (copy.params, copy.explain(), copy.objective) == (run.params, run.explain(), None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": None}, "start must hold real numbers"),
        ({"start": {"w": "1"}}, r"start\['w'\] must hold real numbers"),
        ({"start": {"w": np.nan}}, "'w' is nan"),
        ({"start": []}, "no numbers"),
        ({"loss": 3}, "loss must be a function"),
        ({"loss": lambda p: None}, "return missing"),
        ({"loss": lambda p: np.ones(3)}, "residuals=True"),
        ({"method": "adm"}, "Did you mean 'adam'"),
        ({"learning_rate": -1}, "learning_rate must be"),
        ({"epochs": 2.5}, "epochs must be a whole number"),
        ({"schedule": lambda step: -1}, "schedule must return"),
        ({"gradient": "auto"}, "'autodiff', 'nudge'"),
        ({"gradient": "autodiff", "nudge": 0.1}, "only one"),
        ({"fixed": ["weigth"]}, "Did you mean 'weight'"),
        ({"fixed": [4]}, "from 0 to 0"),
        ({"bounds": {"weight": (2, 1)}}, "no room"),
        ({"bounds": {"weight": 1}}, "must be a pair"),
        ({"bounds": {"weight": (0, 1)}, "fixed": {"weight": 2}}, "outside its bounds"),
        ({"starts": 0}, "starts must be"),
        ({"starts": [{"w": 1}]}, "keys 'weight'"),
        ({"batch_size": 2}, "needs data"),
        ({"batch_size": 2, "data": (np.ones(3), np.ones(4))}, "3 and 4 rows"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(InputError, match=message):
        minimize(**{"loss": lambda p, *_: p["weight"] ** 2, "start": {"weight": 1}, **options})
