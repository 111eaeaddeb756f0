"""The linear models on odd shapes, in a fresh process, and at `predict`."""

import sys
from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks.contest import contest
from benchmarks.linear import dense, on_matrix, sparse
from benchmarks.problems import correlated, target
from benchmarks.timing import best_time, process_time, show_row
from downslope import LinearClassifier


def stored(change, name):
    X = correlated(1_000_000, 50)
    X, y = change(X, target(X, "log"))
    on_matrix(name, "log", X, y, "newton-cholesky", 10)


def with_rare_column(X, y):
    X[20:, 0] = 0
    return X, y


def wide(loss, rows, columns, solvers, name, classes=2):
    X = correlated(rows, columns)
    on_matrix(name, loss, X, target(X, loss, classes), solvers, 2, alpha=0.01)


def categories(name, rows=200_000, sizes=(3, 5, 8, 12, 30, 50, 200, 500, 1000, 3000)):
    r, alpha = np.random.default_rng(0), 1 / rows
    codes = [
        np.minimum(r.geometric(min(0.7, 5 / size), rows), size) * (r.random(rows) < 0.9) for size in sizes
    ]
    y = (
        sum(r.normal(size=size + 1)[each] for size, each in zip(sizes, codes, strict=True)) / 2
        + r.logistic(size=rows)
        > 0
    )
    X = pd.DataFrame({f"c{at}": each for at, each in enumerate(codes)}).astype(str)
    encoder = OneHotEncoder(drop=X.mode().iloc[0].tolist())

    def peer(solver, tol):
        return make_pipeline(encoder, LogisticRegression(solver=solver, tol=tol, max_iter=5000)).fit(X, y)

    def objective(model):
        coef = model.coef_ if hasattr(model, "coef_") else model[-1].coef_
        return log_loss(y, model.predict_proba(X)) + alpha / 2 * (coef**2).sum()

    peers = {f"scikit-learn {solver}": partial(peer, solver) for solver in ("newton-cg", "lbfgs")}
    contest(name, lambda: LinearClassifier(alpha=alpha).fit(X, y), peers, objective, 2)


def predict(rows, name):
    X = correlated(max(rows, 1000), 50)
    y = target(X, "log")
    models = [model.fit(X[:1000], y[:1000]) for model in (LinearClassifier(), LogisticRegression())]
    ours, theirs = (best_time(partial(model.predict_proba, X[:rows]))[0] for model in models)
    show_row(name, ours, "scikit-learn", theirs, 2)


def fresh(rows, name):
    data = f"from numpy.random import rand, seed; seed(0); X = rand({rows}, 20); y = X[:, 0] > rand({rows})"
    ours = process_time(
        sys.executable, "-c", f"{data}; import downslope; downslope.LinearClassifier().fit(X, y)", budget=5
    )
    peer = "from sklearn.linear_model import LogisticRegression as L; L(solver='newton-cholesky').fit(X, y)"
    show_row(
        name,
        ours,
        "scikit-learn newton-cholesky",
        process_time(sys.executable, "-c", f"{data}; {peer}", budget=5),
        2,
    )


PROBLEMS = {
    "softmax, 50,000 × 20, 100 classes": partial(dense, "log", 50_000, 20, "newton-cg lbfgs", 2, classes=100),
    "logistic, 1,000,000 × 50, sorted": partial(stored, lambda X, y: (X[np.argsort(y)], np.sort(y))),
    "logistic, 1,000,000 × 50, a column of 20 rows": partial(stored, with_rare_column),
    "logistic, 1,000,000 × 50, column-major": partial(stored, lambda X, y: (np.asfortranarray(X), y)),
    "wide ridge, 500 × 20,000": partial(wide, "squared", 500, 20_000, "cholesky sparse_cg"),
    "wide logistic, 2,000 × 10,000": partial(wide, "log", 2000, 10_000, "newton-cg lbfgs"),
    "wide ridge, 100 × 10,000": partial(wide, "squared", 100, 10_000, "cholesky sparse_cg"),
    "wide logistic, 100 × 10,000": partial(wide, "log", 100, 10_000, "newton-cg lbfgs"),
    "wide softmax, 100 × 10,000, 3 classes": partial(wide, "log", 100, 10_000, "newton-cg lbfgs", classes=3),
    "sparse logistic, 2,000 × 10,000": partial(sparse, 2000, 10_000, 2),
    "sparse logistic, 20,000 × 50,000": partial(sparse, 20_000, 50_000, 2),
    "sparse softmax, 10,000 × 30,000, 10 classes": partial(sparse, 10_000, 30_000, 2, classes=10),
    "logistic, 200,000 rows of 10 categories": categories,
    **{f"predict, {rows:,} × 50": partial(predict, rows) for rows in (1, 10_000, 1_000_000)},
    **{
        f"a fresh process, logistic, {rows:,} × 20": partial(fresh, rows) for rows in (100, 10_000, 1_000_000)
    },
}


def run(only: str) -> None:
    for name, problem in PROBLEMS.items():
        if only in name:
            problem(name)
