"""Published and planted bottoms, in any units."""

import numpy as np
import pytest
from scipy import optimize

from benchmarks.constrained_problems import planted, portfolio
from benchmarks.hock_schittkowski import HELD_BACK, PROBLEMS
from downslope import DescentWarning, minimize

CUSP, OTHER_VALLEY = 13, 16
REGULAR = [problem for problem in PROBLEMS if problem.number not in (CUSP, OTHER_VALLEY)]
BY_NUMBER = {problem.number: problem for problem in PROBLEMS}


def solve(posed, **options):
    return minimize(posed.loss, posed.start, bounds=posed.bounds, constraints=posed.constraints, **options)


@pytest.mark.parametrize("problem", PROBLEMS + HELD_BACK, ids=lambda problem: problem.number)
def test_scipy_confirms_each_published_bottom(problem):
    posed, random, scale = problem.posed(), np.random.default_rng(0), max(1, abs(problem.lowest))
    options = {"bounds": posed.bounds, "constraints": posed.constraints, "tol": 1e-13, "method": "SLSQP"}
    for spread in (0, *[1] * 7):
        start = posed.start + spread * random.normal(size=len(posed.start))
        with np.errstate(all="ignore"):
            x = optimize.minimize(lambda x: posed.loss(x) / scale, start, **options).x
        if posed.is_solved_by(x) or (problem.number == CUSP and np.allclose(x, [1, 0], atol=1e-3)):
            return
    pytest.fail("SciPy did not reach it")


@pytest.mark.parametrize("problem", REGULAR, ids=lambda problem: problem.number)
def test_hock_and_schittkowski_in_wild_units(problem):
    posed = problem.posed(np.random.default_rng(problem.number), parameters=True)
    run = solve(posed)
    assert run.converged
    assert posed.is_solved_by(run.params)
    assert run.loss == pytest.approx(posed.loss(run.params), rel=1e-12, abs=1e-20)


def test_a_cusp_is_approached_but_not_called_a_bottom():
    with pytest.warns(DescentWarning, match="cusp"):
        run = solve(BY_NUMBER[CUSP].posed())
    assert run.stop == "stalled"
    np.testing.assert_allclose(run.params, [1, 0], atol=1e-3)


def test_more_starts_find_the_lower_valley():
    posed = BY_NUMBER[OTHER_VALLEY].posed()
    assert posed.is_solved_by(solve(posed, starts=4).params)


@pytest.mark.parametrize("kind", ["bowl", "linear", "exponential", "cornered"])
@pytest.mark.parametrize("seed", [1000, 1001])
def test_planted_bottoms(kind, seed):
    problem = planted(seed, 3, kind)
    run = minimize(problem.loss, problem.start, **problem.options)
    assert run.converged
    assert problem.gap(run.params) < 1e-6


@pytest.mark.parametrize("seed", range(1000, 1003))
def test_planted_clashes(seed):
    problem = planted(seed, 2, "bowl", is_feasible=False)
    with pytest.warns(DescentWarning, match="'clash'"):
        assert minimize(problem.loss, problem.start, **problem.options).stop == "infeasible"


def test_a_portfolio_meets_the_conditions_of_a_bottom():
    risk, slope, start = portfolio(500)
    calls = []
    whole = {"type": "eq", "fun": lambda w: calls.append(1) or w.sum() - 1}
    run = minimize(risk, start, bounds=(0, 1), constraints=whole)
    assert len(calls) < 8000  # Nudged at each epoch, it would take 200,000.
    assert run.converged
    assert run.violation < 1e-14
    # For a convex loss, no allowed place is lower by more than the best single move promises.
    assert slope(run.params) @ run.params - slope(run.params).min() < 1e-6
    assert run.evaluations < 2000
