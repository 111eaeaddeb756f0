"""The lasso, cross-validation and the robust and skewed losses, beside scikit-learn, glum and skglm."""

from functools import partial

import numpy as np
import skglm
from glum import GeneralizedLinearRegressor, GeneralizedLinearRegressorCV
from scipy.special import expit
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import (
    HuberRegressor,
    Lasso,
    LogisticRegression,
    LogisticRegressionCV,
    TweedieRegressor,
    lasso_path,
)
from sklearn.metrics import log_loss, mean_tweedie_deviance
from sklearn.model_selection import StratifiedKFold

from benchmarks.contest import contest
from benchmarks.linear import FAMILIES, mean_loss, ours
from benchmarks.problems import correlated, target
from benchmarks.timing import SHARED_DATA
from downslope import LinearClassifier, LinearRegressor

ACTIVE = 0.1  # The share of the columns that matter.
SHARE = 0.01  # alpha, as a share of the smallest one that leaves every coefficient at zero.
MANY = 10**6  # Iterations, so that only the tolerance stops a peer.


def strongest(X, y):
    return np.abs(X.T @ (y - y.mean())).max() / len(y)


def fitted_by(makers, X, y):
    return {name: lambda tol, make=make: make(tol).fit(X, y) for name, make in makers.items()}


def lasso(name, loss, X, y, goal, alpha=None):
    alpha = alpha or SHARE * strongest(X, y)

    def objective(model):
        coef = np.atleast_2d(model.coef_)
        return mean_loss(loss, X @ coef.T + model.intercept_, y) + alpha * np.abs(coef).sum()

    if loss == "squared":
        makers = {
            "scikit-learn precompute": lambda tol: Lasso(alpha, precompute=True, tol=tol, max_iter=MANY),
            "scikit-learn": lambda tol: Lasso(alpha, tol=tol, max_iter=MANY),
            "skglm": lambda tol: skglm.Lasso(alpha, tol=tol),
        }
    else:
        # liblinear penalises the intercept too, unless its column is made large.
        peer = partial(LogisticRegression, C=1 / (alpha * len(y)), l1_ratio=1, max_iter=1000)
        makers = {
            "skglm": lambda tol: skglm.SparseLogisticRegression(alpha, tol=tol, max_iter=100),
            "scikit-learn liblinear": lambda tol: peer(solver="liblinear", intercept_scaling=1e3, tol=tol),
            "scikit-learn saga": lambda tol: peer(solver="saga", tol=tol),
        }
    glum = partial(GeneralizedLinearRegressor, family=FAMILIES[loss], alpha=alpha, l1_ratio=1)
    peers = fitted_by({"glum": lambda tol: glum(gradient_tol=tol), **makers}, X, y)
    makers["skglm"](1e-2).fit(X[:1000], y[:1000])  # It compiles in each process.
    model = ours(loss, alpha=alpha, l1_ratio=1, standardize=False)
    contest(name, lambda: model.fit(X, y), peers, objective, goal)


def dense_lasso(loss, shape, goal, name):
    X = correlated(*shape)
    lasso(name, loss, X, target(X, loss, active=max(ACTIVE, 4 / shape[1])), goal)


def a9a(name, is_weak=False):
    X, y = load_svmlight_file(SHARED_DATA / "sparse" / "a9a.svm.gz")
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    lasso(name, "log", X, (y > 0).astype(int), 3, 1 / len(y) if is_weak else None)


def path(name):
    """The objective is the geometric mean over the path, so that the small losses at its end count too.

    glum is left out: it needs over a minute at its loosest tolerance.
    """
    X = correlated(1000, 5000)
    y = target(X, "squared", active=ACTIVE / 10)
    X, y = X - X.mean(axis=0), y - y.mean()
    alphas, by_column = strongest(X, y) * np.geomspace(1, SHARE, 50), np.asfortranarray(X)

    def objective(coef):
        return np.exp(
            np.log(((coef @ X.T - y) ** 2).mean(axis=1) / 2 + alphas * np.abs(coef).sum(axis=1)).mean()
        )

    def by_skglm(tol, alphas=alphas):
        return skglm.Lasso(tol=tol, fit_intercept=False).path(by_column, y, alphas)[1].T

    by_skglm(1e-2, alphas[:3])
    peers = {
        "skglm": by_skglm,
        "scikit-learn": lambda tol: lasso_path(by_column, y, alphas=alphas, tol=tol, max_iter=MANY)[1].T,
    }
    model = LinearRegressor(l1_ratio=1, alphas=alphas, standardize=False, fit_intercept=False)
    contest(name, lambda: model.path(X, y).coef, peers, objective, 1)


def huber(shape, goal, name):
    """Only scikit-learn also estimates the scale."""
    X = correlated(*shape)
    y = target(X, "huber")

    def objective(model):
        scale = model.scale_ if hasattr(model, "scale_") else model.model_.loss.shape
        size = np.abs(y - model.predict(X)) / scale
        return scale * np.mean(1 + np.where(size < 1.35, size**2, 2.7 * size - 1.35**2)) / 2

    peers = fitted_by(
        {"scikit-learn": lambda tol: HuberRegressor(alpha=0, tol=tol * len(y), max_iter=MANY)}, X, y
    )
    contest(name, lambda: LinearRegressor("huber").fit(X, y), peers, objective, goal)


def skewed(loss, power, shape, goal, name):
    X = correlated(*shape)
    y = target(X, loss)
    peer = partial(TweedieRegressor, power=power, alpha=0, link="log", max_iter=MANY)
    family = "gamma" if loss == "gamma" else f"tweedie ({power})"
    makers = {
        "scikit-learn newton-cholesky": lambda tol: peer(solver="newton-cholesky", tol=tol),
        "scikit-learn lbfgs": lambda tol: peer(tol=tol),
        "glum": lambda tol: GeneralizedLinearRegressor(family=family, alpha=0, gradient_tol=tol),
    }

    def objective(model):
        return mean_tweedie_deviance(y, model.predict(X), power=power)

    contest(name, lambda: LinearRegressor(loss).fit(X, y), fitted_by(makers, X, y), objective, goal)


def cross_validated(l1_ratio, shape, goal, name):
    """Everyone gets the same five folds and 50 penalties, and must choose one as good, and refit to 1e-6."""
    X = correlated(*shape)
    y = target(X, "log", active=max(ACTIVE, 4 / shape[1]) if l1_ratio else 1.0)
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
    alphas = strongest(X, y) * np.geomspace(1, 1e-4, 50) if l1_ratio else np.geomspace(1, 1e-6, 50)
    model = LinearClassifier(alpha="cv", l1_ratio=l1_ratio, alphas=alphas, cv=folds, standardize=False)
    model.fit(X, y)

    def objective(fit):
        """The held-out loss at the penalty chosen, times the refit's excess over the bottom at its own."""
        strength = getattr(fit, "C_", None)
        chosen = 1 / (strength * 0.8 * len(y)) if strength else fit.alpha_
        alpha = 1 / (strength * len(y)) if strength else chosen
        exact = LinearClassifier(alpha=alpha, l1_ratio=l1_ratio, standardize=False).fit(X, y).run_.loss
        coef = np.ravel(fit.coef_)
        penalty = alpha * (l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) / 2 * coef @ coef)
        refit = log_loss(y, expit(X @ coef + fit.intercept_)) + penalty
        return model.cv_loss_[np.abs(np.log(alphas / chosen)).argmin()] * refit / exact

    options = {"cv": folds, "scoring": "neg_log_loss", "max_iter": 1000, "use_legacy_attributes": False}
    peer = partial(LogisticRegressionCV, Cs=1 / (alphas * 0.8 * len(y)), l1_ratios=[l1_ratio], **options)
    glum = partial(
        GeneralizedLinearRegressorCV, family="binomial", alphas=alphas, l1_ratio=l1_ratio, cv=folds
    )
    makers = {
        f"scikit-learn {solver}": lambda tol, solver=solver: peer(solver=solver, tol=tol)
        for solver in (() if l1_ratio else ("newton-cholesky", "lbfgs"))
    }
    makers["glum"] = lambda tol: glum(gradient_tol=tol)
    contest(name, lambda: model.fit(X, y), fitted_by(makers, X, y), objective, goal)


PROBLEMS = {
    "lasso, 200,000 × 200": partial(dense_lasso, "squared", (200_000, 200), 2),
    "lasso, 1,000 × 5,000, a path of 50": path,
    "L1 logistic, 200,000 × 200": partial(dense_lasso, "log", (200_000, 200), 3),
    "L1 logistic, a9a": a9a,
    "L1 logistic, a9a, at scikit-learn's default C = 1": partial(a9a, is_weak=True),
    "Huber, 1,000,000 × 50": partial(huber, (1_000_000, 50), 10),
    "gamma, 1,000,000 × 50": partial(skewed, "gamma", 2, (1_000_000, 50), 10),
    "Tweedie, 1,000,000 × 50": partial(skewed, "tweedie", 1.5, (1_000_000, 50), 10),
    "cross-validated ridge logistic, 100,000 × 100": partial(cross_validated, 0, (100_000, 100), 5),
    "cross-validated L1 logistic, 100,000 × 100": partial(cross_validated, 1, (100_000, 100), 5),
}


def run(only: str) -> None:
    for name, problem in PROBLEMS.items():
        if only in name and (SHARED_DATA.is_dir() or "a9a" not in name):
            problem(name)
