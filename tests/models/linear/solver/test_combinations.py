"""Every valid combination of a back end, a preconditioner and a solver ends at the same bottom."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from downslope.engines.threads import Threads
from downslope.models.linear.backends import gram
from downslope.models.linear.backends.costs import Estimate
from downslope.models.linear.options import LinearOptions
from downslope.models.linear.penalty import choose_penalty
from downslope.models.linear.preconditioners.dense import DensePreconditioner
from downslope.models.linear.preconditioners.schur import SchurPreconditioner
from downslope.models.linear.preconditioners.woodbury import WoodburyPreconditioner
from downslope.models.linear.setup import Backend, Setup
from downslope.models.linear.solver.bounded_newton import BoundedNewton
from downslope.models.linear.solver.descend import descend_with
from downslope.models.linear.solver.loop import Optimiser
from downslope.models.linear.solver.owlqn import OwlQN
from downslope.models.linear.solver.proximal_newton import ProximalNewton
from downslope.models.linear.solver.quasi_newton import QuasiNewton

ROWS = 240
SOLVERS = {
    "Newton, dense": lambda s, o, x: QuasiNewton(s, DensePreconditioner(o, x, cost=1.0)),
    "L-BFGS, dense": lambda s, o, x: QuasiNewton(s, DensePreconditioner(o, x, cost=50.0)),
    "L-BFGS, Schur": lambda s, o, x: QuasiNewton(s, SchurPreconditioner.at(s, o, x)),
    "L-BFGS, Woodbury": lambda s, o, x: QuasiNewton(s, WoodburyPreconditioner(s, o, x)),
    "bounded Newton": lambda s, o, x: BoundedNewton(s, SchurPreconditioner.at(s, o, x)),
    "proximal Newton": lambda s, o, x: ProximalNewton.at(s, o, x, is_path=False),
    "OWL-QN": lambda s, o, x: OwlQN.at(s, o, [Estimate(s.sample or s.engine)], x),
}
PROBLEMS = {
    "ridge": ({"alpha": 0.05}, list(SOLVERS)),
    "bounds": ({"alpha": 0.05, "bounds": {0: (-0.1, 0.1)}}, list(SOLVERS)[4:]),
    "elastic net": ({"alpha": 0.05, "l1_ratio": 0.5}, list(SOLVERS)[5:]),
}
BACKENDS = [
    Backend("small_dense"),
    *(Backend(*each) for each in product(["arrays", "numba"], [0, ROWS // 2])),
]


def bottom(options, X, y, backend, solver):
    problem = options.pose(X, y)
    with Threads(1) as threads, np.errstate(all="ignore"):
        engine = problem.engine(threads, options.device)
        setup = Setup.prepare(problem, options, engine, threads, backend)
        penalty = choose_penalty(setup.first_loss, problem.totals, setup.rows_worth, setup.stats, options)
        objective, start = setup.objective(penalty), setup.flat_start()
        run = descend_with(Optimiser(SOLVERS[solver](setup, objective, start)), start).run
    assert run.converged, (backend, solver)
    return run.point.params


def target(loss, signal, draw, r):
    if loss != "softmax":
        return loss, draw(loss, signal)
    return "log", (np.outer(signal, [1, 0, -1]) + r.gumbel(size=(ROWS, 3))).argmax(1)


def valid(solvers, loss):
    return [each for each in solvers if not (loss == "huber" and "Woodbury" in each)]


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("loss", ["squared", "huber", "poisson", "log", "softmax"])
def test_all_agree(loss, problem, r, draw, monkeypatch):
    monkeypatch.setattr(gram, "ELIMINATED_LEVELS", 4)
    monkeypatch.setattr(gram, "MOST_FULL_SPARSE", 1)
    monkeypatch.setattr(gram, "MOST_FULL_FREQUENT", 1)  # So the Schur preconditioner has all three blocks.
    x, level = r.normal(size=(ROWS, 3)), r.integers(0, 8, ROWS)
    name, y = target(loss, x[:, 0] / 2 + np.sin(level) / 2, draw, r)
    x[::9, 1] = np.nan
    X = pl.DataFrame(x).with_columns(large=level.astype(str), small=r.choice([*"abcd"], ROWS))
    given, solvers = PROBLEMS[problem]
    options = LinearOptions(loss=name, tol=1e-11, **given)
    first, *others = (bottom(options, X, y, *each) for each in product(BACKENDS, valid(solvers, loss)))
    assert_allclose(others, [first] * len(others), rtol=0, atol=1e-8)


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("loss", ["squared", "poisson", "log"])
def test_the_gpu_agrees(loss, problem, cupy, r, draw):
    X = r.normal(size=(ROWS, 4))
    y, (given, solvers) = draw(loss, X[:, 0] / 2), PROBLEMS[problem]
    on_cpu = bottom(LinearOptions(loss=loss, tol=1e-11, **given), X, y, Backend("arrays"), solvers[0])
    for solver in solvers:
        options = LinearOptions(loss=loss, tol=1e-11, device="cuda", **given)
        assert_allclose(bottom(options, X, y, Backend("arrays"), solver), on_cpu, rtol=0, atol=1e-8)
