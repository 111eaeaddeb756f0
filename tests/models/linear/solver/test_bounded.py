"""Bounds on columns that nearly repeat, against the conditions for a bottom in an orthogonal basis."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import orth
from scipy.optimize import nnls
from scipy.special import softmax

from downslope import DescentWarning, LinearClassifier, LinearRegressor
from downslope.models.linear.backends import gram
from downslope.models.linear.solver import bounded_newton, proximal_newton

POWERS = 9
KINDS = ["squared", "huber", "poisson", "softmax"]


def powers_and_target(r, kind, rows):
    """Nine powers of one number and then a plain column; the same span in Legendre's basis; and a target."""
    x, plain = r.uniform(1, 2, rows), r.normal(size=rows)
    raw = np.sin(12 * x) + plain / 2
    y = {
        "squared": lambda: raw + r.normal(size=rows),
        "huber": lambda: raw + r.standard_t(3, rows),
        "poisson": lambda: r.poisson(np.exp(raw + 1)),
        "softmax": lambda: np.argmax(np.outer(raw, [0.4, -0.4, 0]) + r.gumbel(size=(rows, 3)), axis=1),
    }[kind]()
    legendre = np.polynomial.legendre.legvander(2 * x - 3, POWERS)[:, 1:]
    return np.c_[x[:, None] ** np.arange(1, POWERS + 1), plain], np.c_[legendre, plain], y


def estimator(kind, **options):
    options = {"alpha": 0} | options
    return LinearClassifier(**options) if kind == "softmax" else LinearRegressor(kind, **options)


def frame(numbers, *codes):
    return (
        pd.DataFrame(numbers)
        .add_prefix("x")
        .assign(**{f"k{at}": each.astype(str) for at, each in enumerate(codes)})
    )


def errors_left(kind, model, table, y):
    """How many standard errors a Newton step within the bounds would still move any coefficient, at most."""
    X = pd.get_dummies(table).reindex(columns=[name.replace("=", "_") for name in model.coefficient_names_])
    X = np.c_[np.ones(len(y)), X.to_numpy(float)]
    coef = np.c_[np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)]
    raw, root = X @ coef.T, np.ones((len(y), 1, 1))
    if kind == "softmax":
        chance = softmax(raw, axis=1)
        root = (np.eye(3) - chance[:, None]) * np.sqrt(chance)[:, :, None]
        residual = ((chance - np.eye(3)[y]) / np.sqrt(chance)).ravel()
    elif kind == "poisson":
        root, residual = np.exp(raw / 2)[:, :, None], (np.exp(raw[:, 0]) - y) * np.exp(-raw[:, 0] / 2)
    else:
        residual = raw[:, 0] - y
        residual = residual if kind == "squared" else np.clip(residual / model.model_.loss.shape, -1.35, 1.35)
    columns = (root[..., None] * X[:, None, None]).reshape(len(residual), -1)
    columns *= np.tile(model.model_.free, len(coef)) / np.linalg.norm(columns, axis=0)
    inward = np.zeros(coef.shape)
    for position, (low, high) in model.bounds.items():
        assert ((low <= coef[:, 1 + position]) & (coef[:, 1 + position] <= high)).all()
        inward[:, 1 + position] = 1.0 * (coef[:, 1 + position] == low) - (coef[:, 1 + position] == high)
    inward = inward.ravel()
    face, walls = orth(columns[:, inward == 0], 3e-15), (columns * inward)[:, inward != 0]
    for _ in range(2):
        walls = walls - face @ (face.T @ walls)
    walls = walls[:, np.linalg.norm(walls, axis=0) > 1e-13]
    walls /= np.linalg.norm(walls, axis=0)
    released = walls @ nnls(walls, -residual)[0] if walls.size else 0.0
    return np.hypot(np.linalg.norm(residual @ face), np.linalg.norm(released)) / residual.std()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("beside", ["nothing", "repeats", "levels", "repeats and levels"])
@pytest.mark.parametrize("seed", range(3))
def test_they_reach_the_bottom(kind, beside, seed):
    r, rows = np.random.default_rng(seed), 3060 if "levels" in beside else 500
    X, _, y = powers_and_target(r, kind, rows)
    X = np.c_[X, X[:, [2, POWERS]]] if "repeats" in beside else X
    table = frame(X, np.arange(rows) % 102) if "levels" in beside else frame(X)
    sizes = np.abs(np.atleast_2d(estimator(kind).fit(table, y).coef_)).max(axis=0)
    bounds = {}
    for position in r.choice(np.flatnonzero(sizes)[:16], [1, 4, 10][seed], replace=False).tolist():
        most = sizes[position] * 10 ** r.uniform(-2, 0)
        bounds[position] = [(-most, most), (0, np.inf), (-np.inf, most / 10)][r.integers(3) * bool(bounds)]
    model = estimator(kind, bounds=bounds).fit(table, y)
    assert model.run_.converged
    assert model.run_.evaluations < 40
    assert errors_left(kind, model, table, y) < 0.02


@pytest.mark.parametrize("kind", KINDS)
def test_beside_more_levels_than_the_curvature_covers(kind, either_path, monkeypatch, r):
    monkeypatch.setattr(gram, "MOST_FULL_SPARSE", 20)
    monkeypatch.setattr(gram, "MOST_FULL_FREQUENT", 10)
    powers, legendre, y = powers_and_target(r, kind, 5000)
    codes = np.arange(5000) % 110, r.integers(0, 90, 5000)
    thin, plain = (
        estimator(kind, bounds={POWERS: (-0.1, 0.1)}).fit(frame(X, *codes), y) for X in (powers, legendre)
    )
    assert thin.run_.converged
    assert abs(thin.run_.loss / plain.run_.loss - 1) * 5000 < 0.002


def test_alike_columns_beside_too_many_levels_for_a_dense_curvature(monkeypatch, r):
    monkeypatch.setattr(proximal_newton, "MOST_FULL_SPARSE", 50)
    X, _, y = powers_and_target(r, "squared", 2000)
    table, bounds = frame(X[:, :4], np.arange(2000) % 110), dict.fromkeys(range(4), (-900, 900))
    model = estimator("squared", bounds=bounds).fit(table, y)
    assert model.run_.evaluations < 10
    assert errors_left("squared", model, table, y) < 1e-4


def test_a_twin_takes_what_a_bound_forbids(r):
    X, _, y = powers_and_target(r, "squared", 500)
    free = estimator("squared").fit(X, y)
    model = estimator("squared", bounds={POWERS: (None, -3)}).fit(np.c_[X, X[:, POWERS]], y)
    assert_allclose(model.coef_[POWERS:], [-3, 3 + free.coef_[POWERS]], rtol=1e-4)


@pytest.mark.parametrize(
    "options", [{"bounds": dict.fromkeys(range(9), (-1e12, 1e12))}, {"alpha": 1e-14, "l1_ratio": 1}]
)
def test_a_bottom_that_cannot_be_vouched_for_is_no_convergence(options, monkeypatch, r):
    monkeypatch.setattr(bounded_newton, "MOST_BOUNDED", 5)
    X, legendre, y = powers_and_target(r, "squared", 500)
    with pytest.warns(DescentWarning, match="had not reached a bottom"):
        assert not estimator("squared", **options).fit(X, y).run_.converged
    assert estimator("squared", **options).fit(legendre, y).run_.converged
