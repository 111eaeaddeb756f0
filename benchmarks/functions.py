"""`minimize` beside SciPy's, and its textbook rules beside torch's."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from benchmarks.timing import best_time, process_time, show_row
from downslope import minimize

Problem = tuple[str, Callable[..., Any], Any, Callable[..., Any] | None, float]


def run(only: str) -> None:
    for name, loss, start, gradient, goal in _problems():
        if only in name:
            _race(name, loss, start, gradient, goal)
    if only in (name := "a fresh process, 2 parameters"):
        call = "minimize(lambda p: (p[0] - 1) ** 2 + p[1] ** 4, [0, 1])"
        ours, theirs = (
            process_time(sys.executable, "-c", f"from {home} import minimize; {call}")
            for home in ("downslope", "scipy.optimize")
        )
        show_row(name, ours, "SciPy BFGS", theirs, 1)
    if only in "torch":
        _follow_torch()


def _race(name: str, loss: Callable[..., Any], start: Any, gradient: Any, goal: float) -> None:
    """Both run with their own default stopping rules, and ours must end at least as low."""
    method = "L-BFGS-B" if gradient else "BFGS"
    ours, result = best_time(partial(minimize, loss, start, gradient=gradient), budget=1)
    theirs, peer = best_time(partial(optimize.minimize, loss, start, jac=gradient, method=method), budget=1)
    if not (result.converged and result.loss <= peer.fun + 1e-13 * max(1.0, abs(peer.fun))):
        raise RuntimeError(f"{name}: ended at {result.loss} ({result.stop}), and SciPy at {peer.fun}.")
    show_row(name, ours, f"SciPy {method}", theirs, goal)


def _problems() -> Iterator[Problem]:
    r = np.random.default_rng(0)
    x = np.linspace(0.3, 3, 10)
    y = 12 * x + 5 + r.normal(size=10)
    yield "Rosenbrock, 2", lambda p: 100 * (p[1] - p[0] ** 2) ** 2 + (1 - p[0]) ** 2, [-1.2, 1], None, 1
    yield (
        "Himmelblau, 2",
        lambda p: (p[0] ** 2 + p[1] - 11) ** 2 + (p[0] + p[1] ** 2 - 7) ** 2,
        [0, 0],
        None,
        1,
    )
    yield "bowl, 2", lambda p: (p[0] - 1) ** 2 + 4 * (p[1] + 2) ** 2, [0, 0], None, 1
    yield "line through 10 points, 2", lambda p: np.mean((p[0] * x + p[1] - y) ** 2), [0, 0], None, 1
    for size in (100, 300):
        table = r.normal(size=(1000, size))
        signs = np.sign(table @ r.normal(size=size) / size**0.5 + r.normal(size=1000))
        yield f"logistic loss, {size}", partial(_logistic, table, signs), np.zeros(size), None, 5
    yield "chained Rosenbrock, 100", _chained, np.zeros(100), None, 5
    yield "SciPy's rosen, which calls np.asarray, 100", optimize.rosen, np.zeros(100), None, 5
    yield "paired Rosenbrock, 100", _paired, np.tile([-1.2, 1], 50), None, 5
    for size in (100_000, 1_000_000):
        signal = r.normal(size=size)
        yield (
            f"paired Rosenbrock with a formula, {size:,}",
            _paired,
            np.tile([-1.2, 1], size // 2),
            _paired_slope,
            2,
        )
        name = f"smoothing with a formula, {size:,}"
        yield name, partial(_smoothing, signal), np.zeros(size), partial(_smoothing_slope, signal), 2


def _logistic(table: Any, signs: Any, p: Any) -> Any:
    return np.mean(np.logaddexp(0, -signs * np.dot(table, p)))


def _chained(p: Any) -> Any:
    return np.sum(100 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2)


def _paired(p: Any) -> Any:
    return np.sum(100 * (p[1::2] - p[::2] ** 2) ** 2 + (1 - p[::2]) ** 2)


def _paired_slope(p: Any) -> Any:
    slope, gap = np.empty(len(p)), p[1::2] - p[::2] ** 2
    slope[::2], slope[1::2] = -400 * p[::2] * gap - 2 * (1 - p[::2]), 200 * gap
    return slope


def _smoothing(signal: Any, p: Any) -> Any:
    return np.sum((p - signal) ** 2) + 25 * np.sum(np.diff(p) ** 2)


def _smoothing_slope(signal: Any, p: Any) -> Any:
    slope, pull = 2 * (p - signal), 50 * np.diff(p)
    slope[1:] += pull
    slope[:-1] -= pull
    return slope


def _follow_torch() -> None:
    """Momentum and Adam must walk `torch.optim`'s path to 1e-10, given the same slopes."""
    import torch

    start, epochs = np.linspace(-1, 1, 10), 300

    def by_torch(make: Callable[..., Any]) -> Any:
        params, path = torch.tensor(start, requires_grad=True), []
        optimiser = make([params])
        for _ in range(epochs):
            params.grad = torch.tensor(optimize.rosen_der(params.detach().numpy()))
            optimiser.step()
            path.append(params.detach().numpy().copy())
        return np.array(path)

    peers = {"momentum": (2e-4, partial(torch.optim.SGD, momentum=0.9)), "adam": (0.02, torch.optim.Adam)}
    for method, (rate, make) in peers.items():
        ours, result = best_time(
            partial(
                minimize,
                _chained,
                start,
                gradient=optimize.rosen_der,
                method=method,
                learning_rate=rate,
                epochs=epochs,
            )
        )
        theirs, path = best_time(partial(by_torch, partial(make, lr=rate)))
        gap = np.abs(np.array(result.history.params[1:]) - path).max()
        if not gap < 1e-10:
            raise RuntimeError(f"{method} strays {gap} from torch's path.")
        show_row(
            f"{method}, {epochs} epochs, within {gap:.0e} of torch's path", ours, "torch.optim", theirs, 1
        )
