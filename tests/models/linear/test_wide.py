"""More columns than rows, where the columns are categories or sparse."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge

from downslope import LinearClassifier, LinearRegressor


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_many_text_columns_take_a_few_passes(classes, either_path, r):
    table = pd.DataFrame({f"q{at}": r.choice([*"abc"], 60) for at in range(200)}).assign(x=r.normal(size=60))
    table.loc[::7, "x"] = np.nan
    y = np.arange(60) % classes if classes else r.normal(size=60)
    run = (LinearClassifier() if classes else LinearRegressor()).fit(table, y).run_
    assert run.converged
    assert run.evaluations < (20 if classes else 7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_rare_and_common_sparse_columns_against_scikit_learn(dtype, fit_intercept, r):
    X = (r.uniform(1, 2, (80, 700)) * (r.random((80, 700)) < np.geomspace(0.005, 0.6, 700))).astype(dtype)
    y, weight = r.normal(size=80), r.uniform(0.5, 2, 80)
    options = {"alpha": 0.01, "standardize": False, "fit_intercept": fit_intercept}
    model = LinearRegressor(**options).fit(scipy.sparse.csr_array(X), y, weight)
    peer = Ridge(0.01 * weight.sum(), fit_intercept=fit_intercept).fit(X.astype(float), y, weight)
    assert_allclose(model.coef_, peer.coef_, atol=1e-9)
    assert model.run_.evaluations < 7
    model = LinearClassifier(**options).fit(scipy.sparse.csr_array(X), y > 0)
    peer = LogisticRegression(C=1 / 0.8, fit_intercept=fit_intercept, solver="newton-cholesky", tol=1e-12)
    assert_allclose(model.coef_, peer.fit(X.astype(float), y > 0).coef_, atol=1e-7)
