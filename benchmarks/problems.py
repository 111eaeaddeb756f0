"""Seeded problems for the benchmarks."""

import numpy as np
import scipy.sparse


def correlated(rows: int, columns: int, seed: int = 0) -> np.ndarray:
    """Standard normal columns, each correlated 0.9 with its neighbours."""
    r = np.random.default_rng(seed)
    X = r.standard_normal((columns, rows))
    for column in range(1, columns):
        X[column] = 0.9 * X[column - 1] + np.sqrt(1 - 0.9**2) * X[column]
    return np.ascontiguousarray(X.T)


def target(X, loss: str, classes: int = 2, active: float = 1.0, seed: int = 1) -> np.ndarray:
    """A target drawn from the model that `loss` stands for; `active` is the share of columns that matter."""
    r = np.random.default_rng(seed)
    rows, columns = X.shape
    effects = r.standard_normal((columns, classes)) * (r.random((columns, 1)) < active)
    signals = X @ effects
    signals = (signals - signals.mean(0)) / signals.std(0)
    signal, mean = signals[:, 0], np.exp(0.5 * signals[:, 0])
    draws = {
        "log": lambda: (1.5 * signals + r.gumbel(size=signals.shape)).argmax(1),
        "squared": lambda: signal + r.standard_normal(rows),
        "huber": lambda: signal + r.standard_t(2, rows),
        "poisson": lambda: r.poisson(mean).astype(float),
        "gamma": lambda: r.gamma(2, mean / 2),
        "tweedie": lambda: r.gamma(r.poisson(np.sqrt(mean)), np.sqrt(mean)),
    }
    return draws[loss]()


def word_counts(rows: int, words: int, length: int = 62, seed: int = 0) -> scipy.sparse.csr_array:
    """Documents of `length` words drawn by Zipf's law."""
    r = np.random.default_rng(seed)
    share = 1 / np.arange(1, words + 1)
    drawn = r.permutation(words).astype(np.int32)[r.choice(words, rows * length, p=share / share.sum())]
    starts = np.arange(0, drawn.size + 1, length, dtype=np.int32)
    counts = scipy.sparse.csr_array((np.ones(drawn.size), drawn, starts), shape=(rows, words))
    counts.sum_duplicates()
    return counts
