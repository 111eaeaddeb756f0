"""Code that is written for `scipy.optimize.minimize` runs with only its `method` changed."""

from functools import partial

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize import rosen, rosen_der, rosen_hess, rosen_hess_prod

from downslope import DescentWarning, scipy_method

ours = partial(optimize.minimize, method=scipy_method)
START = [-1.2, 1.0]


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"jac": rosen_der, "hess": rosen_hess},
        {"jac": rosen_der, "hessp": rosen_hess_prod},
        {"jac": "3-point", "hess": optimize.BFGS(), "tol": 1e-8},
        {"fun": lambda x, by: (by * rosen(x), by * rosen_der(x)), "jac": True, "args": 3.0},
        {"fun": lambda x, one, other: np.array([rosen(x) + one[0] * other]), "args": ([0, 1], 2)},
        {"options": {"maxiter": 1e3, "ftol": 1e-9, "eps": 1e-8, "starts": 2}},
    ],
)
def test_rosenbrock(given):
    found = ours(**{"fun": rosen, "x0": START} | given)
    assert isinstance(found, optimize.OptimizeResult)
    assert (found.success, found.status) == (True, 0)
    np.testing.assert_allclose([*found.x, found.fun, *found.jac], [1, 1, 0, 0, 0], atol=1e-5)
    assert found.nfev >= found.nit == found.run.epochs > 0
    assert (found.njev > 0) == (given.get("jac") in (True, rosen_der))
    assert "Reached the bottom" in repr(found)


@pytest.mark.parametrize(
    "bounds",
    [([-2, 0.5], [0.3, None]), np.array([[-2, 0.5], [0.3, 9]]), [(0, 0.5)], optimize.Bounds(0, [0.5, 1])],
)
def test_bounds_mean_what_they_do_in_scipy(bounds):
    theirs = optimize.minimize(rosen, [0.4, 0.4], bounds=bounds, method="SLSQP", tol=1e-14)
    np.testing.assert_allclose(ours(rosen, [0.4, 0.4], bounds=bounds).x, theirs.x, atol=1e-6)


def test_constraints_and_their_multipliers_agree_with_slsqp():
    constraints = [{"type": "eq", "fun": lambda x: x[0] - x[2]}, {"type": "ineq", "fun": lambda x: 1 - x @ x}]
    theirs = optimize.minimize(rosen, [0.5] * 3, constraints=constraints, method="SLSQP", tol=1e-14)
    found = ours(rosen, [0.5] * 3, constraints=constraints)
    np.testing.assert_allclose([*found.x, *found.multipliers], [*theirs.x, *theirs.multipliers], rtol=1e-4)
    assert found.maxcv < 1e-14


def test_failures_have_a_status_and_a_message():
    with pytest.warns(DescentWarning):
        found = ours(rosen, START, constraints={"type": "ineq", "fun": lambda x: -1 - x @ x})
    assert (found.success, found.status) == (False, 4)
    assert "constraints[0]" in found.message
    for options in ({"maxiter": 3}, {"maxfev": 30}):
        found = ours(rosen, START, options=options)
        assert (found.success, found.status) == (False, 1)
        assert found.nit <= 5


def test_a_loose_tol_stops_sooner():
    found = ours(rosen, START, tol=0.5)
    assert found.success
    assert np.abs(rosen_der(found.x)).max() < 0.5
    assert found.nit < ours(rosen, START).nit


def test_each_form_of_callback():
    path = []
    found = ours(rosen, START, callback=lambda x: path.append(x) or True)  # SciPy ignores what it returns.
    np.testing.assert_array_equal(path, found.run.history.params[1:])

    def enough(intermediate_result):
        if intermediate_result.fun < 1:
            raise StopIteration

    found = ours(rosen, START, callback=enough)
    assert (found.success, found.status) == (False, 99)
    assert 0.01 < found.fun < 1
    assert ours(rosen, START, callback=lambda x, state: state.nit == 2).nit == 2


def test_disp_prints_and_a_mistyped_option_warns(capsys):
    with pytest.warns(DescentWarning, match="Did you mean 'maxiter'"):
        found = ours(rosen, START, options={"disp": True, "max_iter": 5})
    assert capsys.readouterr().out == found.run.explain() + "\n"


def test_as_the_local_method_of_basin_hopping():
    options = {"minimizer_kwargs": {"method": scipy_method}, "niter": 8, "stepsize": 2, "rng": 0}
    found = optimize.basinhopping(lambda x: x[0] ** 4 - 3 * x[0] ** 2 + x[0], 1.0, **options)
    assert found.x == pytest.approx(-1.30084, abs=1e-5)
