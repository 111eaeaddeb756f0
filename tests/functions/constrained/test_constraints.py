"""The forms of a constraint, the record of a constrained run, and the ways that it can end."""

import math
import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, isotonic_regression

from downslope import DescentWarning, InputError, minimize

TARGET = np.array([2.0, 1.0])
NEAREST = TARGET / math.sqrt(5)


def distance(x):
    return np.sum((x - TARGET) ** 2)


def eq(fun, **more):
    return {"type": "eq", "fun": fun, **more}


def ineq(fun, **more):
    return {"type": "ineq", "fun": fun, **more}


DISC = ineq(lambda x: 1 - x @ x)


@pytest.mark.parametrize(
    "constraints",
    [
        eq(lambda x: x[0] + x[1] - 1),
        (ineq(lambda x, most: most - x.sum(), args=(1,), jac=lambda x, most: -np.ones(2)),),
        [eq(lambda x: [x.sum() - 1, 2 * x.sum() - 2]), ineq(lambda x: x + 5), ineq(lambda x: [])],
        LinearConstraint([1, 1], -3, 1),
        LinearConstraint(sparse.csr_array([[1.0, 1], [1, 0]]), ub=[1, 7]),
        NonlinearConstraint(lambda x: math.exp(x[0] + x[1]), 0, math.e),
        NonlinearConstraint(
            lambda x: [x.sum(), x[0]], -np.inf, [1, 7], lambda x: sparse.csr_array([[1, 1], [1, 0]])
        ),
    ],
)
def test_each_form_gives_the_nearest_point_on_a_line(constraints):
    run = minimize(distance, [0, 0], constraints=constraints)
    assert run.converged
    assert not run.findings
    np.testing.assert_allclose(run.params, [1, 0], atol=1e-7)
    assert run.loss == pytest.approx(2, rel=1e-12)
    assert run.violation < 1e-14


@pytest.mark.parametrize("constraints", [None, (), [], ineq(lambda x: 100 - x @ x)])
def test_constraints_that_do_not_bind_change_nothing(constraints):
    run = minimize(distance, [0, 0], constraints=constraints)
    np.testing.assert_allclose(run.params, TARGET, rtol=1e-8)
    assert (run.stop, run.violation) == ("converged", 0)


def test_named_parameters_with_data_residuals_and_a_fixed_one():
    run = minimize(
        lambda p, target: p["w"] + p["b"] - target,
        {"b": 0, "w": [0, 0]},
        residuals=True,
        data=TARGET,
        fixed={"b": -1},
        constraints=[ineq(lambda p: p["w"][1] - p["w"][0]), LinearConstraint([1, 1, 1], ub=1)],
    )
    np.testing.assert_allclose(run.params["w"], [1, 1], rtol=1e-9)
    assert run.params["b"] == -1


@pytest.mark.parametrize("library", ["numpy", "torch", "jax.numpy"])
def test_many_parameters_need_few_calls_of_a_constraint(library):
    arrays, calls = pytest.importorskip(library), []

    def length(x):
        calls.append(1)
        return [(x**2).sum() - 1]

    run = minimize(lambda x: x.sum(), arrays.linspace(0.5, 1.5, 2500), constraints=eq(length))
    np.testing.assert_allclose(np.asarray(run.params), -1 / 50, rtol=1e-5)
    assert len(calls) < 2500


def test_the_history_is_of_the_users_loss():
    seen = []
    run = minimize(distance, [3, -2], constraints=DISC, callback=lambda run: seen.append(run.violation))
    path = np.array(run.history.params[:])
    np.testing.assert_allclose(run.history.loss, [distance(x) for x in path])
    np.testing.assert_allclose(run.history.gradient[:], 2 * (path - TARGET))
    np.testing.assert_allclose(run.history.violation, np.maximum(np.vecdot(path, path) - 1, 0), atol=1e-15)
    np.testing.assert_allclose(path[[0, -1]], [[3, -2], NEAREST], rtol=1e-7)
    assert seen == run.history.violation[1:]
    assert "'constraints[0]' binds" in pickle.loads(pickle.dumps(run)).explain()


def test_a_multiplier_is_the_price_of_its_limit():
    def within(most):
        return minimize(
            distance, [0, 0], constraints=[NonlinearConstraint(lambda x: x @ x, 0.1, most), ineq(sum)]
        )

    binding, slack = within(1).constraints
    assert binding.multiplier == pytest.approx((within(1.001).loss - within(0.999).loss) / 0.002, rel=1e-5)
    assert (binding.state, slack.state, slack.multiplier) == ("binds", "slack", 0)


def test_nothing_is_called_outside_the_bounds():
    def inside(x):
        assert (x >= 0).all()
        assert (x <= [0.3, 5]).all()
        return np.array(x)

    run = minimize(
        lambda x: distance(inside(x)),
        [0, 0],
        bounds=[(0, 0.3), (0, 5)],
        constraints=eq(lambda x: inside(x) @ x - 1),
    )
    np.testing.assert_allclose(run.params, [0.3, math.sqrt(0.91)])


def test_a_start_on_the_highest_allowed_place_is_left():
    run = minimize(lambda x: x[1], [0, 1], constraints=eq(lambda x: x @ x - 1))
    np.testing.assert_allclose(run.params, [0, -1], atol=1e-6)


def test_a_loss_that_outgrows_any_penalty():
    run = minimize(lambda x: -(x**5), 0.5, constraints=ineq(lambda x: 40 - x))
    assert (run.stop, run.params) == ("converged", pytest.approx(40))


@pytest.mark.parametrize("constraint", [eq(lambda x: x @ x - 1), ineq(lambda x: x - 3)])
def test_a_constant_loss_asks_only_for_an_allowed_place(constraint):
    run = minimize(lambda x: 1, [2, 0.5], constraints=constraint)
    assert run.converged
    assert run.violation < 1e-12


def test_a_constraint_with_corners():
    run = minimize(distance, [0.1, 0.1], constraints=ineq(lambda x: 0.5 - np.abs(x).sum()))
    assert run.converged
    np.testing.assert_allclose(run.params, [0.5, 0], atol=1e-6)


def test_a_constraint_that_levels_off_still_holds_the_loss():
    run = minimize(lambda x: -x, 0, constraints=ineq(lambda x: 0.999 - np.tanh(x)))
    assert (run.stop, run.params) == ("converged", pytest.approx(math.atanh(0.999)))


def test_small_things_far_from_zero():
    run = minimize(sum, [1e5, 1e5], constraints=ineq(lambda x: 1 - np.sum((x - 1e5) ** 2)))
    assert run.converged
    np.testing.assert_allclose(run.params - 1e5, -(0.5**0.5), rtol=1e-4)
    with pytest.warns(DescentWarning, match="'constraints\\[0\\]\\[0\\]' and 'constraints\\[0\\]\\[1\\]'"):
        run = minimize(np.square, 1e6, constraints=ineq(lambda x: [x - 1e6, 1e6 - 0.01 - x]))
    assert run.stop == "infeasible"


def test_many_inequalities_give_the_isotonic_regression():
    y = np.linspace(0, 1, 120) + np.random.default_rng(0).normal(0, 0.2, 120)
    run = minimize(lambda x: np.sum((x - y) ** 2), y, constraints=ineq(np.diff))
    assert run.converged
    np.testing.assert_allclose(run.params, isotonic_regression(y).x, atol=1e-6)


def test_only_the_constraints_that_clash_are_named():
    def budget(x):
        return 1 - x.sum()

    constraints = [ineq(lambda x: x[0] - x[1] + 50), ineq(budget), ineq(lambda x: x - [2, -9], name="floor")]
    with pytest.warns(DescentWarning) as caught:
        run = minimize(distance, [0, 0], bounds={1: (0, None)}, constraints=constraints)
    (message,) = (str(each.message) for each in caught)
    assert (run.stop, run.converged, run.valleys) == ("infeasible", False, [])
    assert all(
        name in message for name in ("'constraints[1] (budget)'", "'floor[0]'", "bounds of 'params[1]'")
    )
    assert not any(name in message for name in ("constraints[0]", "floor[1]"))
    assert run.violation == pytest.approx(max(run.params.sum() - 1, 2 - run.params[0]))


@pytest.mark.parametrize("options", [{}, {"starts": 2}, {"fixed": [0, 1]}])
def test_an_equality_with_no_solution(options):
    with pytest.warns(DescentWarning, match="No place was found"):
        run = minimize(distance, [0, 0], constraints=eq(lambda x: x @ x + 1), **options)
    assert (run.stop, run.violation) == ("infeasible", pytest.approx(1))


def test_a_valley_of_the_breach_is_not_taken_for_a_clash():
    run = minimize(lambda x: (x - 1) ** 2, 1.5, constraints=eq(lambda x: x**3 - 3 * x + 3))
    assert (run.stop, run.params) == ("converged", pytest.approx(-2.1038034))


def test_valleys_are_told_apart_along_a_constraint():
    run = minimize(
        lambda x: 0.1 * x[0] - x[0] ** 2,
        starts=[[1, 1], [-1, 1], [-1, -1]],
        constraints=eq(lambda x: x @ x - 1),
    )
    assert [(round(valley.loss, 6), valley.starts) for valley in run.valleys] == [(-1.1, 2), (-0.9, 1)]


@pytest.mark.parametrize("size", [2, 20])
def test_no_bottom_along_the_constraints(size):
    with pytest.warns(DescentWarning, match="no bottom"):
        run = minimize(lambda x: -x.sum(), np.arange(size) / size, constraints=eq(lambda x: x[0] - x[1]))
    assert run.stop == "unbounded"


@pytest.mark.parametrize("size", [3, 20])
def test_a_loss_that_only_tends_to_zero_has_no_bottom(size):
    def loss(x):
        return np.exp(-x[0]) + np.sum((x[2:] - 1) ** 2)

    with pytest.warns(DescentWarning, match="plateau|could not show"):
        assert not minimize(loss, np.arange(size) / size, constraints=eq(lambda x: x[0] - x[1])).converged


def test_a_run_that_is_cut_short_says_what_it_breaks():
    with pytest.warns(DescentWarning, match="breaks 'constraints\\[0\\]'"):
        run = minimize(distance, [3, 3], constraints=DISC, epochs=2)
    assert (run.stop, run.epochs) == ("budget", 2)
    run = minimize(distance, [3, 3], constraints=DISC, callback=lambda run: run.epochs == 3)
    assert (run.stop, run.epochs) == ("interrupted", 3)


@pytest.mark.parametrize("calls", [20, 300])
def test_ctrl_c_keeps_the_latest_place(calls):
    left = iter(range(calls, -10_000, -1))

    def disc(x):
        if not next(left):
            raise KeyboardInterrupt
        return 1 - x @ x

    with pytest.warns(DescentWarning, match="Interrupted"):
        run = minimize(distance, [3, 3], constraints=ineq(disc))
    assert run.stop == "interrupted"
    assert run.violation == pytest.approx(max(run.params @ run.params - 1, 0))


def test_a_wrong_jac_is_named_and_set_aside():
    with pytest.warns(DescentWarning, match="jac of 'constraints\\[0\\]' is wrong for 'params\\[1\\]'"):
        run = minimize(distance, [1, 1], constraints=DISC | {"jac": lambda x: [-2 * x[0], -x[1]]})
    np.testing.assert_allclose(run.params, NEAREST, rtol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraints": sum}, "must be a dict such as"),
        ({"constraints": Bounds(0, 1)}, "with bounds="),
        ({"constraints": {"type": "in", "fun": sum}}, "one of 'eq', 'ineq'"),
        ({"constraints": [DISC, {"type": "eq", "func": sum}]}, "constraints\\[1\\].*Did you mean 'fun'"),
        ({"constraints": {"type": "eq"}}, "fun of constraints\\[0\\]"),
        ({"constraints": ineq(lambda x: x[0] > 1)}, "return a - b"),
        ({"constraints": ineq(lambda x: None)}, "return missing"),
        (
            {"constraints": ineq(lambda x: np.log(x - [-1, 1]))},
            "'constraints\\[0\\]\\[1\\]' is nan at the start",
        ),
        ({"constraints": ineq(lambda x: x[x == 0])}, "2 numbers at the start"),
        ({"constraints": ineq(lambda x: x, jac=lambda x: x)}, "shape \\(2, 2\\)"),
        ({"constraints": LinearConstraint([1, 1, 1], 0, 1)}, "each of the 2 numbers"),
        ({"constraints": NonlinearConstraint(sum, 2, 1)}, "no room"),
        ({"constraints": NonlinearConstraint(sum, [0, 0], 1)}, "lb and ub"),
        ({"constraints": DISC, "learning_rate": 0.1}, 'need method="auto"'),
    ],
)
def test_bad_constraints_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        minimize(distance, [0, 0], **options)
