"""Finding the peer to beat: the fastest solver, at its loosest tolerance that still gets near the optimum."""

import warnings
from collections.abc import Callable
from typing import Any

from benchmarks.timing import best_time, show_row

NEAR = 1e-6
TOLERANCES = (1e-2, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10)


def contest(
    problem: str,
    ours: Callable[[], Any],
    peers: dict[str, Callable[[float], Any]],
    objective: Callable[[Any], float],
    goal: float,
) -> None:
    """Print one row. Each peer is a function from a tolerance to a fitted model; list the likeliest first."""
    ours()  # Loads or compiles the kernels.
    our_time, model = best_time(ours)
    optimum, best, winner = objective(model), float("inf"), "none"
    for name, fit in peers.items():
        for tol in TOLERANCES:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                seconds, rival = best_time(lambda fit=fit, tol=tol: fit(tol), budget=0.05)
                if (
                    best < seconds < 4 * best
                ):  # A first call pays for fresh memory, which must not rule it out.
                    seconds = min(seconds, best_time(lambda fit=fit, tol=tol: fit(tol), budget=0)[0])
                gap = objective(rival) / optimum - 1
                assert gap > -1e-8, f"{name} got lower than downslope on {problem}, by {-gap:.1e}"
                if gap <= NEAR and seconds < 1.5 * best:
                    seconds = min(seconds, best_time(lambda fit=fit, tol=tol: fit(tol))[0])
                    best, winner = min((best, winner), (seconds, name))
            if gap <= NEAR or seconds > best:
                break
    show_row(problem, our_time, winner, best, goal)
