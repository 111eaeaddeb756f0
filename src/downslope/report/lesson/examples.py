"""The later parts' runs. The page prints each function's body, so what a reader sees is what ran."""

# The examples are written for a beginner to read.
# mypy: allow-untyped-defs, disable-error-code="arg-type"
# ruff: noqa: C408

import inspect
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np

from downslope import minimize


def perform(example: Callable[[Any], tuple[Any, ...]]) -> tuple[Any, ...]:
    """The example's code, with what it prints as comments below it, and then its results.

    The code is the body without its last line, which hands the results to the pictures.
    """
    printed: list[str] = []
    results = example(printed.append)
    body = textwrap.dedent("".join(inspect.getsourcelines(example)[0][1:-1])).strip()
    return "\n# ".join([body, *printed]), *results


def valleys(print) -> tuple[Any, ...]:
    def hills(w):
        return 2 + np.sin(2 * w) + 0.08 * (w - 1) ** 2

    starts = [-5.0, -2.0, 3.6]
    runs = [minimize(hills, start, learning_rate=0.1, epochs=25) for start in starts]
    best = minimize(hills, starts=starts)  # keeps the lowest; best.valleys has them all
    for valley in best.valleys:
        print(f"w = {valley.params:.2f}, loss {valley.loss:.2f}")
    return hills, runs, best


def race(print) -> tuple[Any, ...]:
    random = np.random.default_rng(0)
    x = random.uniform(1, 5, 400)
    y = 2 * x + 8 + random.normal(0, 1.5, 400)

    def error(p, x, y):
        return np.mean((p["w"] * x + p["b"] - y) ** 2)

    runners = {
        "all rows": dict(method="gd", learning_rate=0.02),
        "mini-batches": dict(method="gd", learning_rate=0.02, batch_size=40),
        "momentum": dict(method="momentum", learning_rate=0.01, batch_size=40),
        "Adam": dict(method="adam", learning_rate=0.2, batch_size=40),
    }
    start = {"w": 0, "b": 0}
    runs = {name: minimize(error, start, data=(x, y), epochs=25, **how) for name, how in runners.items()}
    for name, run in runs.items():
        print(f"{name}: loss {run.loss:.2f}")
    return lambda w, b: error({"w": w, "b": b}, x, y), runs


def net(print) -> tuple[Any, ...]:
    random = np.random.default_rng(1)
    points = random.uniform(-2, 2, (200, 2))
    inside = np.hypot(*points.T) < 1.4

    def logit(p, points):  # 6 hidden units, each a soft step across a line
        return np.tanh(points @ p["first"] + p["shift"]) @ p["second"] + p["last"]

    def log_loss(p):
        return np.mean(np.logaddexp(0, np.where(inside, -1, 1) * logit(p, points)))

    start = {"first": random.normal(size=(2, 6)), "shift": np.zeros(6), "second": np.zeros(6), "last": 0}
    run = minimize(log_loss, start, method="adam", learning_rate=0.05, epochs=150)
    right = (logit(run.params, points) > 0) == inside
    print(f"loss {run.loss:.3f}, with {right.sum()} of {len(right)} points right")
    return points, inside, logit, run


def held_out(print) -> tuple[Any, ...]:
    random = np.random.default_rng(0)
    x = random.uniform(0, 6, 100)
    x[:15] = np.linspace(0.2, 5.8, 15)
    y = np.sin(x) + random.normal(0, 0.4, 100)
    seen, unseen = slice(0, 15), slice(15, 100)

    def curve(heights, x):  # a sum of 25 bumps: more parameters than rows to learn from
        return np.exp(-((x[:, None] - np.linspace(0, 6, 25)) ** 2) / 0.25) @ heights

    def error(heights, rows):
        return np.mean((curve(heights, x[rows]) - y[rows]) ** 2)

    run = minimize(lambda p: error(p, seen), np.zeros(25), learning_rate=0.2, epochs=1000)
    scores = [error(heights, unseen) for heights in run.history.params]
    keep = int(np.argmin(scores))
    print(f"keep epoch {keep}: held-out loss {scores[keep]:.4f}, against {scores[-1]:.4f} at the end")
    return (x[seen], y[seen]), (x[unseen], y[unseen]), curve, run, scores, keep
