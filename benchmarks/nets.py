"""The nets' speed: steps a second beside three peers, one row's prediction, a large table, and compiling."""

import os
import sys
import tempfile
import warnings
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from benchmarks.net_quality import TABLES, standard_split
from benchmarks.problems import correlated, target
from benchmarks.timing import best_time, process_time, show_row
from downslope import LinearRegressor, NetRegressor

ROWS, COLUMNS, EPOCHS, RATE = 16_384, 20, 10, 1e-3


def ours(X, y, hidden, batch) -> Callable:
    net = NetRegressor(hidden, "relu", method="adam", learning_rate=RATE, batch_size=batch, epochs=EPOCHS)
    return lambda: net.fit(X, y)


def scikit_learn(X, y, hidden, batch, epochs=EPOCHS) -> Callable:
    net = MLPRegressor(hidden_layer_sizes=hidden, batch_size=batch, max_iter=epochs, alpha=0, random_state=0)

    def fit():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return net.fit(X, y)

    return fit


def eager_torch(X, y, hidden, batch) -> Callable:
    import torch

    X, y = torch.from_numpy(X), torch.from_numpy(y)[:, None]

    def fit():
        layers = [torch.nn.Linear(*sizes) for sizes in pairwise((COLUMNS, *hidden, 1))]
        net = torch.nn.Sequential(*[part for layer in layers for part in (layer, torch.nn.ReLU())][:-1])
        adam = torch.optim.Adam(net.parameters(), RATE, fused=True)
        for _ in range(EPOCHS):
            for rows in torch.randperm(len(X)).split(batch):
                adam.zero_grad()
                torch.nn.functional.mse_loss(net(X[rows]), y[rows]).backward()
                adam.step()

    return fit


def compiled_jax(X, y, hidden, batch) -> Callable:
    """A whole epoch is one compiled scan, and the compiling is not timed."""
    import jax
    import jax.numpy as jnp

    X, y, r = jnp.asarray(X), jnp.asarray(y), np.random.default_rng(0)

    def loss(layers, rows):
        values = X[rows]
        for matrix, bias in layers[:-1]:
            values = jax.nn.relu(values @ matrix + bias)
        return jnp.mean(((values @ layers[-1][0] + layers[-1][1])[:, 0] - y[rows]) ** 2)

    def step(state, rows):
        layers, mean, square, done = state
        slope = jax.grad(loss)(layers, rows)
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, slope)
        square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, slope)
        rate = RATE * jnp.sqrt(1 - 0.999**done) / (1 - 0.9**done)
        layers = jax.tree.map(lambda p, m, s: p - rate * m / (jnp.sqrt(s) + 1e-8), layers, mean, square)
        return (layers, mean, square, done + 1), None

    epoch = jax.jit(lambda state, batches: jax.lax.scan(step, state, batches)[0])
    sizes = pairwise((COLUMNS, *hidden, 1))
    start = [(jnp.asarray(r.normal(size=(a, b)) / a**0.5, "float32"), jnp.zeros(b)) for a, b in sizes]

    def fit():
        zeros = jax.tree.map(jnp.zeros_like, start)
        state = start, zeros, zeros, jnp.float32(1)
        for _ in range(EPOCHS):
            state = epoch(state, r.permutation(len(X)).reshape(-1, batch))
        return jax.block_until_ready(state)

    fit()
    return fit


def steps(only: str) -> None:
    X = correlated(ROWS, COLUMNS).astype(np.float32)
    y = target(X, "squared").astype(np.float32)
    peers = {"scikit-learn": (scikit_learn, 2), "eager torch": (eager_torch, 2), "JAX": (compiled_jax, 1)}
    for width in (32, 64, 256):
        for batch in (32, 256):
            name, given = f"one step, 2 × {width} units, batch {batch}", (X, y, (width, width), batch)
            if only in name:
                count = EPOCHS * ROWS / batch
                mine = best_time(ours(*given), 1.0)[0] / count
                for peer, (make, goal) in peers.items():
                    show_row(name, mine, peer, best_time(make(*given), 1.0)[0] / count, goal)


def predictions(only: str) -> None:
    for rows, columns in ((1000, 8), (10_000, 20)):
        if only in (name := f"predict one row, default net of {rows:,} × {columns}"):
            X = correlated(rows, columns)
            y = target(X, "squared")
            nets = NetRegressor().fit(X, y), scikit_learn(X, y, (100,), 200, 2)()
            mine, theirs = (best_time(lambda n=n, X=X: n.predict(X[:1]), 0.3, 3000)[0] for n in nets)
            show_row(name, mine, "scikit-learn's default MLP", theirs, 1)


def flights() -> None:
    split = standard_split("flights")
    seconds, net = best_time(split.net, 0)
    errors = split.error(net), split.error(LinearRegressor().fit(split.X, split.y))
    show_row("flights, RMSE {:.2f} to the linear model's {:.2f}".format(*errors), seconds, "a minute", 60, 1)


def compiling() -> None:
    program = "import downslope; downslope.NetRegressor().fit([[0], [1]], [0, 1])"
    with tempfile.TemporaryDirectory() as folder:
        command = ("env", f"NUMBA_CACHE_DIR={os.fspath(folder)}", sys.executable, "-c", program)
        first, later = process_time(*command, budget=0), process_time(*command, budget=0)
    show_row("the one-off wait for the compiler", first - later, "ten seconds", 10, 1)


def run(only: str) -> None:
    NetRegressor().fit([[0.0], [1.0]], [0.0, 1.0])
    steps(only)
    predictions(only)
    if only in "flights" and TABLES.is_dir():
        flights()
    if only in "compiler":
        compiling()
