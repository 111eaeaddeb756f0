"""`alpha="cv"` and the path, against scikit-learn and against separate fits to each fold."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.linear_model import LassoCV, lasso_path
from sklearn.metrics import log_loss, mean_poisson_deviance
from sklearn.model_selection import KFold, TimeSeriesSplit

from downslope import InputError, LinearClassifier, LinearRegressor, load
from downslope.engines import subsets
from downslope.engines.memory import MemoryEngine
from downslope.engines.threads import Threads
from downslope.models.linear.options import LinearOptions
from downslope.models.linear.solver import choose
from downslope.models.splits import engine_folds


@pytest.fixture(params=["copied", "reweighted", "streamed"])
def any_engine(request, monkeypatch):
    """Each way of leaving a fold's rows out. Work that is streamed must also survive pickling."""

    class Stream:
        def __init__(self, table):
            self.inner = MemoryEngine(list(table.pieces(37)), Threads(1), 0, 0, True)
            self.rows, self.cells = np.count_nonzero(table.weights), table.cells

        def map(self, work):
            work = pickle.loads(pickle.dumps(work))
            kept = (block[np.flatnonzero(block.weights)] for block in self.inner.blocks)
            return [work(block) for block in kept if len(block)]

    if request.param == "reweighted":
        monkeypatch.setattr(subsets, "COPIED_CELLS", 0)
    if request.param == "streamed":
        monkeypatch.setattr(MemoryEngine, "split", lambda table, *_: Stream(table))


@pytest.mark.parametrize("columns", [12, 300])
def test_the_lasso_agrees_with_scikit_learn(columns, r):
    X = r.normal(size=(80, columns))
    y = X[:, :3] @ [2, -1, 0.5] + r.normal(size=80)
    model = LinearRegressor(alpha="cv", l1_ratio=1, standardize=False, cv=KFold(4)).fit(X, y)
    peer = LassoCV(alphas=model.alphas_[:30], cv=KFold(4), tol=1e-12, max_iter=10**5).fit(X, y)
    assert_allclose(model.cv_loss_[:30], peer.mse_path_.mean(axis=1), rtol=1e-5)
    assert model.alpha_ == peer.alpha_
    assert_allclose(model.coef_, peer.coef_, rtol=1e-6)
    assert model.alphas_[0] == pytest.approx(np.abs((y - y.mean()) @ X).max() / 80, rel=1e-5)


@pytest.mark.parametrize(("loss", "l1_ratio"), [("log", 0), ("softmax", 1), ("poisson", 0.5)])
def test_each_held_out_loss_is_that_of_separate_fits(loss, l1_ratio, any_engine, r, make, draw):
    X, weight = r.normal(size=(150, 5)), r.integers(0, 3, 150)
    y = np.digitize(X[:, 0] + r.normal(size=150), [-1, 1]) if loss == "softmax" else draw(loss, X[:, 0])
    pairs, alphas = list(TimeSeriesSplit(2).split(X)), [0.3, 0.03, 0.003]
    model = make("log" if loss == "softmax" else loss, l1_ratio=l1_ratio, standardize=False)
    expected = np.zeros(3)
    for at, alpha in enumerate(alphas):
        for train, test in pairs:
            model.set_params(alpha=alpha).fit(X[train], y[train], weight[train])
            if loss == "poisson":
                score = mean_poisson_deviance(y[test], model.predict(X[test]), sample_weight=weight[test]) / 2
            else:
                score = log_loss(y[test], model.predict_proba(X[test]), sample_weight=weight[test])
            expected[at] += score * weight[test].sum() / weight[50:].sum()
    model.set_params(alpha="cv", alphas=alphas[::-1], cv=pairs).fit(X, y, weight)
    assert_allclose(model.cv_loss_, expected, rtol=1e-5)
    assert model.alpha_ == alphas[expected.argmin()]


@pytest.mark.parametrize("counts", [(50, 50), (97, 2, 1), (4, 2), (9, 2, 2, 3), (2, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_folds_are_even_and_never_take_a_whole_class(counts, seed, any_engine):
    y = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(counts)), counts))
    options = LinearOptions(loss="log", alpha="cv", random_state=seed)
    problem = options.pose(np.arange(len(y))[:, None], y)
    with Threads(1) as threads:
        engine = problem.engine(threads)
        folds = engine_folds(options.cv, problem, engine, options.random())
        held = np.array([np.concatenate(list(engine.map(f.held_out))) for f in folds])
    assert (held.sum(axis=0) == (np.take(counts, y) > 1)).all()
    each = held @ np.eye(len(counts))[y]
    assert (each < counts).all()
    assert held.any(axis=1).all()
    assert np.ptp(each, axis=0).max() <= 2


@pytest.mark.parametrize("loss", ["squared", "huber", "log", "poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_default_path_brackets_the_best_in_any_units(loss, l1_ratio, r, make, draw):
    X = r.normal(size=(120, 15))
    y = draw(loss, X[:, 0] - X[:, 1] / 2)
    model = make(loss, alpha="cv", l1_ratio=l1_ratio, cv=3).fit(X, y)
    assert model.alphas_[-1] < model.alpha_ < model.alphas_[0]
    assert_allclose(model.coef_, make(loss, alpha=model.alpha_, l1_ratio=l1_ratio).fit(X, y).coef_)
    factor, moved = (
        1 if loss == "log" else 1000,
        scipy.sparse.csr_array((X + 3) * np.geomspace(1e-4, 1e4, 15)),
    )
    other = make(loss, alpha="cv", l1_ratio=l1_ratio, cv=3).fit(moved, y * factor)
    assert_allclose(other.predict(moved), model.predict(X) * factor, rtol=1e-5)


def test_the_seed_decides_and_the_threads_do_not(r, draw):
    X = r.normal(size=(70_000, 4))
    y, options = draw("log", X[:, 0]), {"alpha": "cv", "alphas": [0.1, 0.001]}
    one, two = (LinearClassifier(n_jobs=jobs, **options).fit(X, y).cv_loss_.tolist() for jobs in (1, 2))
    assert one == two != LinearClassifier(random_state=1, **options).fit(X, y).cv_loss_.tolist()
    assert one[1] == pytest.approx(LinearClassifier().fit(X, y).run_.loss, rel=1e-3)


def test_a_wide_ridge_path_is_the_same_without_a_dense_curvature(monkeypatch, r):
    frame = pd.DataFrame({"x": r.normal(size=600), "k": r.integers(0, 150, 600).astype(str)})
    y, options = frame["x"] + np.sin(frame["k"].astype(int)), {"alpha": "cv", "alphas": [1, 0.01, 1e-4]}
    expected = LinearRegressor(**options).fit(frame, y).cv_loss_
    monkeypatch.setattr(choose, "RIDGE_PATH_WIDTH", 0)
    assert_allclose(LinearRegressor(**options).fit(frame, y).cv_loss_, expected, rtol=1e-5)


def test_a_held_out_row_that_overflows_spoils_no_fit(any_engine, r, draw):
    X = r.normal(size=(60, 1))
    y = draw("poisson", X[:, 0])
    X[0] = 1e4
    options = {"alpha": "cv", "l1_ratio": 1, "standardize": False, "alphas": [1e5, 0.01], "cv": KFold(3)}
    assert LinearRegressor("poisson", **options).fit(X, y).alpha_ == 1e5


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_tiny_and_empty_tables(l1_ratio):
    X, options = np.arange(4.0)[:, None], {"alpha": "cv", "l1_ratio": l1_ratio}
    assert LinearRegressor(**options).fit(X, 2 * X[:, 0]).coef_ == pytest.approx(2, rel=1e-3)
    assert LinearRegressor(**options).fit(X, [3, 3, 3, 3]).predict(X).tolist() == [3] * 4
    assert LinearRegressor(**options).fit(0 * X, [1, 2, 3, 6]).intercept_ == 3
    assert LinearRegressor("poisson", **options).fit(X, [0, 0, 5, 0]).run_.converged
    assert LinearClassifier(**options).fit(X, [*"aabc"]).run_.settings["folds"] == 2
    with pytest.raises(InputError, match="too few"):
        LinearClassifier(**options).fit(X[:2], [0, 1])
    with pytest.raises(InputError, match="lack some class"):
        LinearClassifier(cv=KFold(2), **options).fit(X, [0, 0, 1, 1])


def test_the_choice_is_told_and_saved(r, tmp_path):
    X = r.normal(size=(50, 3))
    model = LinearRegressor(alpha="cv", cv=KFold(3)).fit(X, X[:, 0] + r.normal(size=50))
    assert "Cross-validation on 3 folds tried 50 values" in model.run_.explain()
    assert json.loads(json.dumps(model.run_.settings))["cv_loss"] == model.cv_loss_.tolist()
    model.save(tmp_path / "cv.model")
    loaded = load(tmp_path / "cv.model")
    assert (loaded.alpha_, loaded.alphas_.tolist()) == (model.alpha_, model.alphas_.tolist())
    assert not hasattr(loaded.set_params(alpha=1).fit(X, X[:, 0]), "alphas_")


@pytest.mark.parametrize("columns", [10, 400])
def test_the_path_without_folds(columns, either_path, r):
    X = r.normal(size=(60, columns))
    y, model = X[:, 0] - X[:, 1] + r.normal(size=60), LinearRegressor(l1_ratio=1, standardize=False)
    path = model.path(X, y)
    _, coef, _ = lasso_path(X - X.mean(0), y - y.mean(), alphas=path.alphas[:30], tol=1e-13, max_iter=10**5)
    assert_allclose(path.coef[:30], coef.T, atol=1e-6)
    assert_allclose(path.intercept, y.mean() - path.coef @ X.mean(0), atol=1e-9)
    assert (path.coef[0].any(), path.coef[1].any(), path.converged.all()) == (False, True, True)
    classes = LinearClassifier(alphas=[0.1, 1]).path(X, np.digitize(y, [-1, 1]))
    assert_allclose(
        classes.coef[1], LinearClassifier(alpha=0.1).fit(X, np.digitize(y, [-1, 1])).coef_, atol=1e-5
    )
