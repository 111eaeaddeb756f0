"""A loss that the library has never heard of trains a net as itself, on either back end."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from downslope import NetRegressor, load
from downslope.models.losses import REGRESSION_LOSSES, Loss
from downslope.models.net.kernel.sweep import compiled_sweep


def pinball(raw, target, shape):
    slope = (raw > target) - 0.9
    return slope * (raw - target), slope


class UpperDecile(Loss):
    name, row, degree = "upper_decile", staticmethod(pinball), 1


def pseudo_huber(raw, target, shape):
    root = np.sqrt(1 + (raw - target) ** 2)
    return root - 1, (raw - target) / root


class PseudoHuber(Loss):
    """It turns straight at an error of 1 in the user's units, so the target must not be rescaled."""

    name, row = "pseudo_huber", staticmethod(pseudo_huber)


@pytest.fixture(autouse=True)
def listed(monkeypatch):
    for loss in UpperDecile, PseudoHuber:
        monkeypatch.setitem(REGRESSION_LOSSES, loss.name, loss)


def test_a_net_learns_the_quantile_that_a_new_loss_asks_for(r, tmp_path):
    X = r.uniform(-2, 2, (4000, 1))
    y = 100 * (X[:, 0] ** 2 + r.normal(size=4000))
    NetRegressor((16, 16), loss="upper_decile", members=2).fit(X, y).save(tmp_path / "net")
    predicted = load(tmp_path / "net").predict(X)
    assert np.mean(y < predicted) == pytest.approx(0.9, abs=0.02)
    assert np.abs(predicted - 100 * (X[:, 0] ** 2 + 1.2816)).mean() < 15
    assert len(compiled_sweep().signatures) == 1


@pytest.mark.parametrize("loss", [UpperDecile, PseudoHuber])
def test_both_back_ends_record_a_new_loss_in_the_users_units(loss, cupy, r):
    X = r.normal(size=(200, 2))
    y = 50 + 5 * (X[:, 0] + r.normal(size=200))
    net = NetRegressor((8,), loss=loss.name, learning_rate=0.1, epochs=30)
    on_cpu = net.fit(X, y).predict(X)
    assert net.run_.loss == pytest.approx(loss.row(on_cpu, y, 1)[0].mean(), rel=1e-4)
    assert net.run_.loss < 0.9 * net.run_.history.loss[0]
    assert_allclose(net.set_params(device="cuda").fit(X, y).predict(X), on_cpu, atol=0.05)
