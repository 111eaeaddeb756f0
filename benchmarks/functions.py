"""`minimize` beside the fastest of SciPy's methods, and its textbook rules beside torch's."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize, special

from benchmarks.timing import best_time, process_time, show_row
from downslope import minimize

ROWS = (100, 10_000, 1_000_000)
CLOSE = 1e-8  # A peer counts if it ends this near the lowest loss: relatively, or absolutely under 1.


@dataclass(frozen=True)
class Problem:
    """`options` are those of `minimize`, and `methods` SciPy's that are worth trying."""

    name: str
    loss: Callable[..., Any]
    start: Any
    options: dict[str, Any] = field(default_factory=dict)
    methods: tuple[str, ...] = ("BFGS", "L-BFGS-B", "SLSQP")

    def by_scipy(self, method: str, tol: float | None) -> float:
        data, bounds = self.options.get("data", ()), self.options.get("bounds")
        if self.options.get("residuals"):
            stops = dict.fromkeys(("ftol", "xtol", "gtol"), tol) if tol else {}
            box = bounds or (-np.inf, np.inf)
            found = optimize.least_squares(
                self.loss, self.start, method=method, bounds=box, args=data, **stops
            )
            return 2 * found.cost
        box, slope = bounds and optimize.Bounds(*bounds), self.options.get("gradient")
        slope = slope if callable(slope) else None
        more = {"maxfun": 10**6} if method == "L-BFGS-B" else {"maxiter": 10**4}
        return optimize.minimize(
            self.loss, self.start, data, method, slope, bounds=box, tol=tol, options=more
        ).fun


def run(only: str) -> None:
    r = np.random.default_rng(0)
    for problems in (_few, _many, _with_formulas, _curves, _bounded, _on_data):
        for problem in problems(r):
            if only in problem.name:
                _race(problem)
    if only in (name := "a fresh process, 2 parameters"):
        call = "minimize(lambda p: (p[0] - 1) ** 2 + p[1] ** 4, [0, 1])"
        ours, theirs = (
            process_time(sys.executable, "-c", f"from {home} import minimize; {call}")
            for home in ("downslope", "scipy.optimize")
        )
        show_row(name, ours, "SciPy BFGS", theirs, 2)
    if only in "torch":
        _follow_torch()


def _race(problem: Problem) -> None:
    """Ours runs at its defaults. Each peer gets the loosest tolerance at which it comes close."""
    ours, result = best_time(partial(minimize, problem.loss, problem.start, **problem.options), budget=0.5)
    slack, times = CLOSE * max(1.0, abs(result.loss)), {}
    for method in problem.methods:
        for tol in (None, 1e-10, 1e-13):
            seconds, loss = best_time(partial(problem.by_scipy, method, tol), budget=0.3)
            if not (result.converged and result.loss <= loss + 1e-4 * slack):
                raise RuntimeError(f"{problem.name}: {result.loss} ({result.stop}); {method} got {loss}.")
            if loss <= result.loss + slack:
                times[method] = seconds
                break
    best = min(times, key=times.__getitem__)
    show_row(problem.name, ours, f"SciPy {best}", times[best], 2)


def _few(r: np.random.Generator) -> Iterator[Problem]:
    x = np.linspace(0.3, 3, 10)
    y = 12 * x + 5 + r.normal(size=10)
    losses = {
        "Himmelblau": lambda p: (p[0] ** 2 + p[1] - 11) ** 2 + (p[0] + p[1] ** 2 - 7) ** 2,
        "bowl": lambda p: (p[0] - 1) ** 2 + 4 * (p[1] + 2) ** 2,
        "line through 10 points": lambda p: np.mean((p[0] * x + p[1] - y) ** 2),
    }
    yield Problem("Rosenbrock, 2", lambda p: 100 * (p[1] - p[0] ** 2) ** 2 + (1 - p[0]) ** 2, [-1.2, 1])
    yield from (Problem(f"{name}, 2", loss, [0, 0]) for name, loss in losses.items())


def _many(r: np.random.Generator) -> Iterator[Problem]:
    for size in (10, 100, 300):
        yield Problem(f"logistic loss, {size}", partial(_logistic, **_classes(r, 1000, size)), np.zeros(size))
    yield Problem("chained Rosenbrock, 100", _chained, np.zeros(100))
    yield Problem("SciPy's rosen, which calls np.asarray, 100", optimize.rosen, np.zeros(100))
    forced = {"gradient": "autodiff"}
    yield Problem("SciPy's rosen with gradient='autodiff', 100", optimize.rosen, np.zeros(100), forced)
    yield Problem("paired Rosenbrock, 100", _paired, np.tile([-1.2, 1], 50))


def _with_formulas(r: np.random.Generator) -> Iterator[Problem]:
    for size in (1000, 100_000, 1_000_000):
        name, start, signal = f"with a formula, {size:,}", np.tile([-1.2, 1], size // 2), r.normal(size=size)
        yield Problem(f"paired Rosenbrock {name}", _paired, start, {"gradient": _paired_slope}, ("L-BFGS-B",))
        options = {"gradient": _smoothing_slope, "data": (signal,)}
        yield Problem(f"smoothing {name}", _smoothing, np.zeros(size), options, ("L-BFGS-B",))


def _curves(r: np.random.Generator) -> Iterator[Problem]:
    curves = {
        "a decay": (lambda p, x: p[0] * np.exp(-p[1] * x) + p[2], [5, 0.7, 1], [1, 1, 0], 4),
        "two peaks": (_peaks, [3, 3, 0.8, 2, 6.5, 1.2], [2, 2.5, 1, 2, 7, 1], 10),
    }
    for name, (curve, truth, start, most) in curves.items():
        for rows in ROWS:
            x = np.linspace(0, 10, rows)
            options = {"residuals": True, "data": (curve, x, curve(truth, x) + r.normal(0, 0.1, rows))}
            yield Problem(
                f"residuals of {name}, {len(start)}, {rows:,} rows", _errors, start, options, ("lm", "trf")
            )
            if rows == ROWS[1]:
                title = f"residuals of {name} within bounds, {len(start)}, {rows:,} rows"
                yield Problem(title, _errors, start, options | {"bounds": (0, most)}, ("trf", "dogbox"))


def _bounded(r: np.random.Generator) -> Iterator[Problem]:
    options, methods = {"bounds": (-2, 0.8)}, ("L-BFGS-B", "SLSQP")
    yield Problem("Rosenbrock within bounds, 2", _chained, [-1.2, 0.5], options, methods)
    for size in (10, 100):
        loss, options = partial(_logistic, **_classes(r, 1000, size)), {"bounds": (0, np.inf)}
        yield Problem(f"logistic loss within bounds, {size}", loss, np.zeros(size), options, methods)
    for size in (1000, 100_000):
        options = {"bounds": (0, 1), "gradient": _smoothing_slope, "data": (r.normal(size=size),)}
        name = f"smoothing within bounds with a formula, {size:,}"
        yield Problem(name, _smoothing, np.zeros(size), options, ("L-BFGS-B",))


def _on_data(r: np.random.Generator) -> Iterator[Problem]:
    for rows in ROWS:
        options = {"data": (r.gamma(3, 2, rows),), "bounds": (1e-3, np.inf)}
        name = f"a gamma likelihood on data, 2, {rows:,} rows"
        yield Problem(name, _gamma, [1, 1], options, ("L-BFGS-B", "SLSQP"))
    for rows in ROWS:
        options = {"data": tuple(_classes(r, rows, 10).values())}
        yield Problem(f"logistic loss on data, 10, {rows:,} rows", _logistic, np.zeros(10), options)


def _classes(r: np.random.Generator, rows: int, size: int) -> dict[str, Any]:
    table = r.normal(size=(rows, size))
    return {"table": table, "signs": np.sign(table @ r.normal(size=size) / size**0.5 + r.normal(size=rows))}


def _logistic(p: Any, table: Any, signs: Any) -> Any:
    return np.mean(np.logaddexp(0, -signs * np.dot(table, p)))


def _gamma(p: Any, x: Any) -> Any:
    return special.gammaln(p[0]) + p[0] * np.log(p[1]) + np.mean(x / p[1] - (p[0] - 1) * np.log(x))


def _peaks(p: Any, x: Any) -> Any:
    return p[0] * np.exp(-(((x - p[1]) / p[2]) ** 2)) + p[3] * np.exp(-(((x - p[4]) / p[5]) ** 2))


def _errors(p: Any, curve: Callable[..., Any], x: Any, y: Any) -> Any:
    return curve(p, x) - y


def _chained(p: Any) -> Any:
    return np.sum(100 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2)


def _paired(p: Any) -> Any:
    return np.sum(100 * (p[1::2] - p[::2] ** 2) ** 2 + (1 - p[::2]) ** 2)


def _paired_slope(p: Any) -> Any:
    slope, gap = np.empty(len(p)), p[1::2] - p[::2] ** 2
    slope[::2], slope[1::2] = -400 * p[::2] * gap - 2 * (1 - p[::2]), 200 * gap
    return slope


def _smoothing(p: Any, signal: Any) -> Any:
    return np.sum((p - signal) ** 2) + 25 * np.sum(np.diff(p) ** 2)


def _smoothing_slope(p: Any, signal: Any) -> Any:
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
