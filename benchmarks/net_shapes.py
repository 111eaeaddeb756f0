"""The default net beside scikit-learn's MLP at its default size: on small, large and odd tables, in a fresh
process, in `partial_fit` and at `predict`. Each fit's row gives the held-out error of both, ours first."""

import sys
import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.net_quality import Split
from benchmarks.problems import correlated
from benchmarks.timing import best_time, process_time, show_row
from downslope import NetClassifier, NetRegressor

TEST_ROWS, DIRECTIONS = 20_000, 8
# Past this many rows the MLP runs only with early stopping, since without it takes minutes.
MOST_ROWS_UNSTOPPED = 100_000
MOST_TIMES_AS_LONG = 3  # An MLP that has not caught up with a stream by then is stopped.


def split_of(X, signals: np.ndarray, rows: int, classes: int) -> Split:
    """A target made of waves, bends and products of `signals`, with noise."""
    r = np.random.default_rng(1)
    signals = (signals - signals.mean(0)) / signals.std(0)
    parts = np.c_[signals, np.sin(2 * signals[:, :3]), abs(signals[:, 3:6]), signals[:, 6] * signals[:, 7]]
    raw = parts @ r.normal(size=(parts.shape[1], max(1, classes)))
    raw = (raw - raw.mean(0)) / raw.std(0)
    y = (3 * raw + r.gumbel(size=raw.shape)).argmax(1) if classes else raw[:, 0] + r.normal(size=len(X)) / 3
    return Split(X[:rows], y[:rows], X[rows:], y[rows:], classes > 0)


def numbers(rows: int, columns: int, classes: int = 0) -> Split:
    """Each signal mixes three columns."""
    r, X = np.random.default_rng(2), correlated(rows + min(TEST_ROWS, 10 * rows), columns)
    picks = r.integers(0, columns, (DIRECTIONS, 3))
    return split_of(X, (X[:, picks] * r.normal(size=picks.shape)).sum(2), rows, classes)


def categories(rows: int, sizes=(3, 5, 8, 12, 30, 50, 200, 500, 1000, 3000)) -> Split:
    r, every = np.random.default_rng(2), rows + TEST_ROWS
    codes = [np.minimum(r.geometric(min(0.7, 5 / size), every), size) for size in sizes]
    X = pd.DataFrame({f"c{at}": each for at, each in enumerate(codes)}).astype(str)
    effects = [r.normal(size=size + 1)[each] for size, each in zip(sizes, codes, strict=True)]
    return split_of(X, np.array(effects).T, rows, 2)


def mlp(split: Split, **options):
    face = MLPClassifier if split.has_classes else MLPRegressor
    is_text = isinstance(split.X, pd.DataFrame)
    prepare = OneHotEncoder(handle_unknown="ignore") if is_text else StandardScaler()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return make_pipeline(prepare, face(random_state=0, **options)).fit(split.X, split.y)


def show_fit(name: str, split: Split, ours, peers: dict) -> None:
    """The peer is the quickest of those within 5% of the best peer's error."""
    mine, net = best_time(ours, 1.0)
    found = {peer: best_time(fit, 1.0) for peer, fit in peers.items()}
    errors = {peer: split.error(model) for peer, (_, model) in found.items()}
    peer = min(
        (each for each in found if errors[each] < 1.05 * min(errors.values())),
        key=lambda each: found[each][0],
    )
    show_row(f"{name}; error {split.error(net):.3f} to {errors[peer]:.3f}", mine, peer, found[peer][0], 2)


def fit(make, name: str) -> None:
    split = make()
    peers = {"MLP, early stopping": partial(mlp, split, early_stopping=True)}
    if len(split.y) < MOST_ROWS_UNSTOPPED:
        peers["MLP"] = partial(mlp, split)
    show_fit(name, split, split.net, peers)


def stream(rows: int, size: int, name: str) -> None:
    """One pass each. Then the MLP goes round the stream again, until it is as good."""
    split = numbers(rows, 20)

    def fed(model):
        for first in range(0, rows, size):
            model.partial_fit(split.X[first : first + size], split.y[first : first + size])
        return model

    mine, net = best_time(lambda: fed(NetRegressor()), 1.0)
    each, peer = best_time(lambda: fed(MLPRegressor(random_state=0)), 1.0)
    error, passes = split.error(net), 1
    show_row(f"{name}; error {error:.3f} to {split.error(peer):.3f}", mine, "MLP", each, 2)
    while split.error(peer) > error and passes * each < MOST_TIMES_AS_LONG * mine:
        peer, passes = fed(peer), passes + 1
    show_row(
        f"{name}; error {error:.3f} to {split.error(peer):.3f}",
        mine,
        f"MLP, by pass {passes}",
        passes * each,
        2,
    )


@cache
def fitted():
    """The default net, the default MLP, and a large one."""
    split = numbers(10_000, 20)
    peers = {"MLP": (100,), "MLP of 3 × 256": (256,) * 3}
    return split.net(epochs=1), {
        peer: mlp(split, max_iter=1, hidden_layer_sizes=sizes)[-1] for peer, sizes in peers.items()
    }


def predict(rows: int, name: str) -> None:
    X, (net, peers) = correlated(rows, 20), fitted()
    mine = best_time(partial(net.predict, X), 1.0, 3000)[0]
    for peer, model in peers.items():
        if peer == "MLP" or rows <= 10_000:  # The larger one would take 6 GB for a million rows.
            show_row(
                name, mine, peer, best_time(partial(model.predict, X), 1.0, 3000)[0], 1 + (rows >= 10_000)
            )


def fresh(rows: int, name: str) -> None:
    data = (
        f"from numpy.random import rand, seed; seed(0); X = rand({rows}, 20); y = (9 * X[:, 0] * X[:, 1]) % 2"
    )
    ours, theirs = (
        process_time(sys.executable, "-c", f"{data}; from {module} import {face}; {face}().fit(X, y)")
        for module, face in (("downslope", "NetRegressor"), ("sklearn.neural_network", "MLPRegressor"))
    )
    show_row(name, ours, "MLP", theirs, 2)


PROBLEMS = {
    **{f"fit, {rows:,} × 20": partial(fit, partial(numbers, rows, 20)) for rows in (100, 10_000, 1_000_000)},
    "fit, wide, 2,000 × 5,000": partial(fit, partial(numbers, 2000, 5000)),
    "fit, 100 classes, 20,000 × 20": partial(fit, partial(numbers, 20_000, 20, 100)),
    "fit, 100,000 rows of 10 categories": partial(fit, partial(categories, 100_000)),
    **{
        f"partial_fit, {rows:,} × 20 in chunks of {size:,}": partial(stream, rows, size)
        for rows, size in ((100, 10), (10_000, 100), (1_000_000, 10_000))
    },
    **{f"predict, {rows:,} × 20": partial(predict, rows) for rows in (1, 10, 100, 1000, 10_000, 1_000_000)},
    **{f"a fresh process, {rows:,} × 20": partial(fresh, rows) for rows in (100, 10_000)},
}


def run(only: str) -> None:
    NetClassifier().fit([[0.0], [1.0]], [0, 1])  # The wait for the compiler is timed apart.
    for name, problem in PROBLEMS.items():
        if only in name:
            problem(name)
