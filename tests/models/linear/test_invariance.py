"""Units, order, storage and threads never change the answer."""

import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_info

from downslope import LinearClassifier, LinearRegressor


def expected(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.mark.parametrize("seed", range(12))
def test_units_order_and_storage(seed, make, draw):
    r = np.random.default_rng(seed)
    loss, alpha = ["squared", "log", "poisson", "huber"][seed % 4], [None, 0.1, None][seed % 3]
    rows, columns = r.integers(40, 200), r.integers(1, 8)
    X = np.c_[r.normal(size=(rows, columns)) * (r.random((rows, columns)) < 0.7), r.random(rows) < 0.1]
    y = draw(loss, X @ r.normal(size=columns + 1) / 2 + 50 * (loss == "squared"))
    plain = expected(make(loss, alpha=alpha).fit(X, y), X)
    order, moved = (
        r.permutation(rows),
        (X + r.normal(0, 100, columns + 1)) * 10 ** r.uniform(-9, 9, columns + 1),
    )
    assert_allclose(expected(make(loss, alpha=alpha).fit(moved[order], y[order]), moved), plain, 1e-6, 1e-7)
    for store in (scipy.sparse.csc_matrix, scipy.sparse.coo_array):
        assert_allclose(expected(make(loss, alpha=alpha).fit(store(X), y), store(X)), plain, 1e-6, 1e-7)
    if loss != "log" and alpha is None and y[X[:, -1] > 0].any():
        for factor in (1e-9, 1e9):
            assert_allclose(make(loss).fit(X, y * factor).predict(X), plain * factor, 1e-6, 1e-7 * factor)


@pytest.mark.parametrize("loss", ["squared", "log", "poisson"])
@pytest.mark.parametrize("alpha", [None, 0.2])
def test_weights_are_repeats(loss, alpha, either_path, r, make, draw):
    X, weight = r.normal(size=(120, 3)), r.integers(0, 4, 120)
    y = draw(loss, X[:, 0])
    X[weight == 0] *= 1e200
    repeated = make(loss, alpha=alpha).fit(X.repeat(weight, 0), y.repeat(weight))
    assert_allclose(make(loss, alpha=alpha).fit(X, y, weight).coef_, repeated.coef_, rtol=1e-7)


def test_any_layout_gives_the_same_fit_and_is_left_untouched(either_path, r, draw, tmp_path):
    X = r.normal(size=(333, 13))
    y = draw("log", X[:, 0])
    np.save(tmp_path / "X.npy", X)
    plain, strided = LinearClassifier().fit(X, y).coef_, np.repeat(X[::-1], 2, axis=1)[::-1, ::2]
    for layout in (
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        np.asfortranarray(X),
        strided,
        X.astype(">f8"),
    ):
        assert_allclose(LinearClassifier().fit(layout, y).coef_, plain, rtol=1e-8)
        assert_array_equal(layout, X)


@pytest.fixture(scope="module")
def large():
    r = np.random.default_rng(1)
    X = r.normal(size=(130_000, 36)).cumsum(axis=1) / 6
    return X, (X[:, 3] - X[:, 20] + r.logistic(size=len(X)) > 0).astype(int)


@pytest.mark.parametrize(
    "trouble", ["sorted", "rare column", "rare class", "heavy tails", "repeats", "gaps", "idle rows"]
)
def test_a_sample_never_costs_accuracy(trouble, large, r):
    (X, y), weight = (part.copy() for part in large), np.ones(130_000)
    if trouble == "sorted":
        X, y = X[np.lexsort([X[:, 3], y])], np.sort(y)
    elif trouble == "rare column":
        X[:, 0] = np.r_[r.normal(size=20), np.zeros(len(X) - 20)]
    elif trouble == "rare class":
        y = (X[:, 3] + r.logistic(size=len(X)) > 7).astype(int)
    elif trouble == "heavy tails":
        X[:, :3] = r.standard_cauchy((len(X), 3))
    elif trouble == "repeats":
        X[:, 0] = X[:, 1] - X[:, 2]
    elif trouble == "gaps":
        X[r.choice(len(X), 30), 0] = np.nan
    else:
        weight[:40_000] = 0
    model = LinearClassifier().fit(X, y, weight)
    plain = (
        np.c_[np.nan_to_num(X), np.isnan(X[:, 0])] if trouble == "gaps" else X[:, int(trouble == "repeats") :]
    )
    plain = plain / plain.std(0)
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10).fit(plain, y, weight)
    best = log_loss(y, peer.predict_proba(plain), sample_weight=weight)
    assert log_loss(y, model.predict_proba(X), sample_weight=weight) == pytest.approx(best, rel=1e-8)
    assert model.run_.loss == pytest.approx(best, rel=1e-8)
    assert model.run_.settings["sample_rows"] < 30_000
    assert model.run_.evaluations <= 12


def test_wide_sparse_ridge(r, either_path):
    X = scipy.sparse.random_array((3000, 5000), density=0.004, rng=r, format="csr")
    for classes in (2, 3):
        y = (X @ r.normal(size=(5000, classes)) + r.gumbel(size=(3000, classes))).argmax(1)
        peer = LogisticRegression(C=1.0, solver="newton-cg", tol=1e-10).fit(X, y)
        model = LinearClassifier(alpha=1 / 3000, standardize=False).fit(X, y)
        assert_allclose(model.coef_, peer.coef_, atol=1e-5)


def test_the_table_is_not_copied(large):
    X, y = np.tile(large[0], (3, 1)), np.tile(large[1], 3)
    LinearClassifier().fit(*large)
    tracemalloc.start()
    LinearClassifier().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.3 * X.nbytes


def test_threads_change_no_digit_and_give_blas_back(large):
    before = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
    with ThreadPoolExecutor(3) as pool:
        one, *others = pool.map(lambda jobs: LinearClassifier(n_jobs=jobs).fit(*large).coef_, [1, 2, 5])
    assert_array_equal(others, [one, one])
    assert before.items() <= {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}.items()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_fit_fork_fit(large):
    first = LinearRegressor().fit(*large).coef_
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_array_equal(LinearRegressor().fit(*large).coef_, first), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0
