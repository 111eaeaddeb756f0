"""`minimize(constraints=)` beside SLSQP and trust-constr: known bottoms, and a portfolio's time."""

import time
import warnings
from collections import Counter
from functools import partial

import numpy as np
from scipy import optimize

from benchmarks.constrained_problems import KINDS, planted, portfolio
from benchmarks.hock_schittkowski import HELD_BACK, PROBLEMS, Posed
from benchmarks.timing import best_time, show_row
from downslope import minimize, scipy_method

PEERS = ("SLSQP", "trust-constr")
CLOSE = 1e-6  # A peer's portfolio counts if its loss is this near the lowest, relatively.
PATIENCE = 8.0  # Seconds of CPU, after which a peer's portfolio is given up.
STEP_PATIENCE = 0.5  # The same for one of the small problems. `trust-constr` alone ever needs it.


def run(only: str) -> None:
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for name, has_slope in (("portfolio of 500", False), ("portfolio of 500, with its slope", True)):
            if only in name:
                _race(name, has_slope)
        if only in "hock and schittkowski":
            _count_bottoms()
        if only == "planted":
            _count_planted()


def _giving_up_after(seconds: float):
    deadline = time.process_time() + seconds

    def callback(intermediate_result):
        if time.process_time() > deadline:
            raise StopIteration

    return callback


def _race(name: str, has_slope: bool) -> None:
    """Each peer gets the constraint as a matrix, and its loosest tolerance that is near enough."""
    risk, slope, start = portfolio(500)
    slope, whole = slope if has_slope else None, {"type": "eq", "fun": lambda w: w.sum() - 1}
    ours, found = best_time(
        partial(minimize, risk, start, gradient=slope, bounds=(0, 1), constraints=whole), 1
    )
    assert found.converged
    times = {}
    for method in PEERS:
        for tol in (1e-6, 1e-7, 1e-8, 1e-9, 1e-10):
            limit = min([PATIENCE, *times.values()])
            given = {
                "bounds": optimize.Bounds(0, 1),
                "constraints": optimize.LinearConstraint(np.ones(500), 1, 1),
            }
            given |= {
                "jac": slope,
                "tol": tol,
                "callback": _giving_up_after(limit),
                "options": {"maxiter": 10**4},
            }
            seconds, theirs = best_time(partial(optimize.minimize, risk, start, method=method, **given), 0)
            if abs(risk(theirs.x / theirs.x.sum()) / found.loss - 1) <= CLOSE:
                times[method] = seconds
            if method in times or seconds > limit:
                break
    best = min(times, key=times.get, default="none")
    show_row(name, ours, best, times.get(best, PATIENCE), 2)


def _count_bottoms() -> None:
    """All three run at their default settings."""
    print(f"\n| Hock and Schittkowski | problems | downslope | {' | '.join(PEERS)} |\n|---|---|---|---|---|")
    settings = ("the book's units", "other units of the loss and constraints", "and of the parameters too")
    for level, setting in enumerate(settings):
        for title, problems in ((setting, PROBLEMS), ("held back", HELD_BACK)):
            posed = [
                problem.posed(np.random.default_rng([7, problem.number]) if level else None, level == 2)
                for problem in problems
            ]
            cells = [_tally(posed, method) for method in (scipy_method, *PEERS)]
            print(f"| {title} | {len(posed)} | {' | '.join(cells)} |", flush=True)


def _tally(problems: list[Posed], method) -> str:
    missed, began = [], time.perf_counter()
    for posed in problems:
        given = {"bounds": posed.bounds, "constraints": posed.constraints, "method": method}
        if method == "trust-constr":
            given["callback"] = _giving_up_after(STEP_PATIENCE)
        try:
            is_solved = posed.is_solved_by(optimize.minimize(posed.loss, posed.start, **given).x)
        except ValueError:  # trust-constr raises this on meeting a NaN.
            is_solved = False
        missed += [] if is_solved else [posed.problem.number]
    which = f" (not {', '.join(map(str, missed))})" if 0 < len(missed) <= 3 else ""
    return f"{len(problems) - len(missed)}{which} in {time.perf_counter() - began:.2g} s"


def _count_planted() -> None:
    """Minutes of work, so it runs only when it is named."""
    print("\n| planted problems | stop | at the bottom | runs |\n|---|---|---|---|")
    for is_feasible, seeds in ((True, range(2000, 2200)), (False, range(3000, 3040))):
        ends, kinds = Counter(), KINDS if is_feasible else KINDS[:3]  # A clash beside a corner is slow.
        for seed in seeds:
            problem = planted(seed, (2, 3, 4, 6, 9)[seed % 5], kinds[seed // 2 % len(kinds)], is_feasible)
            found = minimize(problem.loss, problem.start, **problem.options)
            ends[found.stop, "yes" if problem.gap(found.params) < 1e-5 else "no"] += 1
        for (stop, is_there), runs in sorted(ends.items()):
            print(f"| {'with a bottom' if is_feasible else 'with a clash'} | {stop} | {is_there} | {runs} |")
