"""The linear models beside scikit-learn and glum, on arrays, sparse matrices and real tables."""

from functools import partial

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor
from scipy.special import logsumexp, xlogy
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.contest import contest
from benchmarks.problems import correlated, target, word_counts
from benchmarks.timing import SHARED_DATA
from downslope import LinearClassifier, LinearRegressor

FAMILIES = {"log": "binomial", "poisson": "poisson", "squared": "normal"}


def mean_loss(loss, raw, y):
    """Half the mean deviance, worked out apart from every contender. `raw` is (rows, outputs)."""
    if raw.shape[1] > 1:
        return np.mean(logsumexp(raw, axis=1) - raw[np.arange(len(y)), y])
    raw = raw[:, 0]
    if loss == "log":
        return np.mean(np.logaddexp(0, raw) - y * raw)
    return np.mean(np.exp(raw) - y * raw + xlogy(y, y) - y if loss == "poisson" else (raw - y) ** 2 / 2)


def objective(loss, X, y, alpha, model):
    coef = np.atleast_2d(model.coef_)
    return mean_loss(loss, X @ coef.T + model.intercept_, y) + alpha / 2 * (coef**2).sum()


def ours(loss, **options):
    return LinearClassifier(**options) if loss == "log" else LinearRegressor(loss, **options)


def rivals(loss, rows, alpha, solvers):
    """Unfitted peers by name, each as a function of its tolerance."""

    def make(solver, tol):
        if solver == "glum":
            return GeneralizedLinearRegressor(
                family=FAMILIES[loss], alpha=alpha, l1_ratio=0, gradient_tol=tol
            )
        if solver == "lstsq":
            return LinearRegression()
        if loss == "squared":
            return Ridge(alpha * rows, solver=solver, tol=tol)
        if loss == "poisson":
            return PoissonRegressor(alpha=alpha, solver=solver, tol=tol, max_iter=5000)
        strength = 1 / (alpha * rows) if alpha else 1e12 if solver == "liblinear" else np.inf
        return LogisticRegression(C=strength, solver=solver, tol=tol, max_iter=5000)

    return {
        name if name == "glum" else f"scikit-learn {name}": partial(make, name) for name in solvers.split()
    }


def on_matrix(name, loss, X, y, solvers, goal, alpha=0.0):
    model = ours(loss, alpha=alpha, standardize=False) if alpha else ours(loss)
    peers = {
        peer: lambda tol, make=make: make(tol).fit(X, y)
        for peer, make in rivals(loss, len(y), alpha, solvers).items()
    }
    contest(name, lambda: model.fit(X, y), peers, partial(objective, loss, X, y, alpha), goal)


def dense(loss, rows, columns, solvers, goal, name, classes=2):
    X = correlated(rows, columns)
    on_matrix(name, loss, X, target(X, loss, classes), solvers, goal)


def sparse(rows, words, goal, name, classes=2):
    X, solvers = word_counts(rows, words), "newton-cg lbfgs" + " liblinear" * (classes == 2)
    on_matrix(name, "log", X, target(X, "log", classes), solvers, goal, alpha=1 / X.shape[0])


def real(file, column, loss, solvers, name):
    """Everyone starts from the same pandas frame, and fits the same ridge on the same base levels."""
    X = pd.read_parquet(SHARED_DATA / "tables" / f"{file}.parquet")
    y = X.pop(column)
    y = y.to_numpy(float) if loss != "log" else (y == y.max()).to_numpy(int)
    text = [each for each in X if not pd.api.types.is_numeric_dtype(X[each])]
    numbers = [each for each in X if each not in text]
    X[text] = X[text].fillna("unknown")
    bases, alpha = [X[each].mode()[0] for each in text], 1e-4
    wide = [each for each in numbers if X[each].nunique() > 2]  # Two-valued columns are left as 0 and 1.

    def one_hot(sparse):
        parts = [("numbers", StandardScaler(), wide), ("text", OneHotEncoder(drop=bases), text)]
        return ColumnTransformer(
            parts, remainder="passthrough", sparse_threshold=float(sparse)
        ).fit_transform(X)

    def fit_peer(peer, make, tol):
        if peer != "glum":
            model = make(tol).fit(design := one_hot("dense" not in peer), y)
        else:
            design = X.assign(**{each: (X[each] - X[each].mean()) / X[each].std(ddof=0) for each in wide})
            for each, base in zip(text, bases, strict=True):
                levels = X[each].astype("category")
                design[each] = levels.cat.reorder_categories([base, *levels.cat.categories.drop(base)])
            model = make(tol).set_params(drop_first=True).fit(design, y)
        return model, design, np.ravel(model.coef_)

    def fit_ours():
        model = ours(loss, alpha=alpha).fit(X, y)
        return model, X, None

    def loss_of(fitted):
        model, design, coef = fitted
        if coef is None:
            spread = [X[each].std(ddof=0) if each in wide else 1.0 for each in model.coefficient_names_]
            coef = np.ravel(model.coef_) * spread
        mean = model.predict_proba(design)[:, 1] if hasattr(model, "predict_proba") else model.predict(design)
        raw = np.log(mean / (1 - mean)) if loss == "log" else np.log(mean) if loss == "poisson" else mean
        return mean_loss(loss, raw[:, None], y) + alpha / 2 * coef @ coef

    makers = rivals(loss, len(y), alpha, solvers)
    if loss != "squared":
        makers["scikit-learn newton-cholesky, dense"] = makers["scikit-learn newton-cholesky"]
    contest(
        name, fit_ours, {peer: partial(fit_peer, peer, make) for peer, make in makers.items()}, loss_of, 3
    )


SMOOTH = "newton-cholesky lbfgs glum"
PROBLEMS = {
    "logistic, 1,000,000 × 50": partial(dense, "log", 1_000_000, 50, f"{SMOOTH} newton-cg", 10),
    "logistic, 200,000 × 300": partial(dense, "log", 200_000, 300, f"{SMOOTH} newton-cg", 10),
    "Poisson, 1,000,000 × 50": partial(dense, "poisson", 1_000_000, 50, SMOOTH, 10),
    "Poisson, 200,000 × 300": partial(dense, "poisson", 200_000, 300, SMOOTH, 10),
    "softmax, 200,000 × 50, 10 classes": partial(
        dense, "log", 200_000, 50, "newton-cg lbfgs newton-cholesky", 10, classes=10
    ),
    "sparse logistic, 300,000 × 100,000": partial(sparse, 300_000, 100_000, 20),
    "least squares, 1,000,000 × 50": partial(dense, "squared", 1_000_000, 50, "cholesky lstsq lsqr glum", 3),
    "logistic, 500 × 10": partial(dense, "log", 500, 10, f"liblinear {SMOOTH} newton-cg", 2),
    "table flights": partial(real, "flights", "arr_delay", "squared", "glum sparse_cg lsqr"),
    "table motor_claims_be": partial(real, "motor_claims_be", "nclaims", "poisson", SMOOTH),
    "table adult": partial(real, "adult", "income", "log", SMOOTH),
}


def run(only: str) -> None:
    for name, problem in PROBLEMS.items():
        if only in name and (SHARED_DATA.is_dir() or not name.startswith("table")):
            problem(name)
