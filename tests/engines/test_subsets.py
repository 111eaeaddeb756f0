import numpy as np
from numpy.testing import assert_allclose

from downslope import LinearRegressor
from downslope.engines import subsets


def test_a_held_out_row_that_overflows_leaves_the_training_alone(r, monkeypatch):
    x = r.normal(size=200)
    y = r.poisson(np.exp(x))
    x[0] = 5000  # In neither side of the fold, and exp(5000) is infinite.
    folds = [(np.arange(1, 150), np.arange(150, 200))]

    def held_out_loss():
        model = LinearRegressor("poisson", alpha="cv", alphas=[1e-4, 1e-7], cv=folds)
        return model.fit(x[:, None], y).cv_loss_

    monkeypatch.setattr("downslope.models.linear.backends.small_dense.MOST_CELLS", 0)
    copied = held_out_loss()
    monkeypatch.setattr(subsets, "COPIED_CELLS", 0)
    assert_allclose(held_out_loss(), copied, 1e-4)
