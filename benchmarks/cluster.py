"""A logistic fit on a Dask cluster of local processes, beside dask-ml and SciPy's L-BFGS over Dask sums."""

import os
import pickle
from functools import partial
from types import SimpleNamespace

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.contest import contest
from benchmarks.linear import objective
from benchmarks.problems import correlated, target
from downslope import LinearClassifier
from downslope.engines import cluster

ROWS, COLUMNS, CHUNK = 4_000_000, 50, 250_000


def scipy_lbfgs(X, y, tol):
    def loss_and_slope(params):
        raw = X @ params[1:] + params[0]
        error = raw.map_blocks(expit) - y
        loss, first, rest = dask.compute(
            (da.logaddexp(0, raw) - y * raw).mean(), error.mean(), error @ X / ROWS
        )
        return loss, np.r_[first, rest]

    found = minimize(
        loss_and_slope, np.zeros(COLUMNS + 1), jac=True, method="L-BFGS-B", options={"gtol": tol, "ftol": 0}
    )
    return SimpleNamespace(coef_=found.x[1:], intercept_=found.x[0])


def dask_ml(solver, X, y, tol):
    from dask_ml.linear_model import LogisticRegression

    return LogisticRegression(solver=solver, C=1e12, tol=tol).fit(X, y)


def traffic(X, y):
    """The rounds of one fit, and the bytes that its tasks send out and bring back."""
    rounds, plain = [], cluster._run

    def counted(client, work, values):
        results = plain(client, work, values)
        rounds.append((len(pickle.dumps(work)) * len(values), len(pickle.dumps(results))))
        return results

    cluster._run = counted
    LinearClassifier().fit(X, y)
    cluster._run = plain
    return rounds


def run(only: str) -> None:
    rows = correlated(ROWS, COLUMNS)
    classes = target(rows, "log")
    options = {
        "n_workers": os.cpu_count(),
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options, silence_logs=50) as workers, Client(workers) as client:

        def spread(array):
            chunks = client.scatter(np.split(array, ROWS // CHUNK))
            return da.concatenate(
                [da.from_delayed(chunk, (CHUNK, *array.shape[1:]), array.dtype) for chunk in chunks]
            )

        wait(both := client.persist([spread(rows), spread(classes)]))
        peers = {f"dask-ml {solver}": partial(dask_ml, solver, *both) for solver in ("newton", "lbfgs")}
        peers["SciPy L-BFGS over Dask sums"] = partial(scipy_lbfgs, *both)
        name = f"logistic, {ROWS:,} × {COLUMNS} in {ROWS // CHUNK} chunks"
        contest(
            name, lambda: LinearClassifier().fit(*both), peers, partial(objective, "log", rows, classes, 0), 5
        )
        print("\nBytes out and back in each round:", traffic(*both))
