import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_tweedie_deviance, roc_auc_score

from downslope.models.jit.compiling import compiled
from downslope.models.jit.elementary import exp, log1p
from downslope.models.losses import log_loss, regression_loss
from downslope.models.scores import scores


@pytest.mark.parametrize("name", ["squared", "huber", "poisson", "gamma", "tweedie", "log"])
def test_slope_and_curvature_match_nudges(name, r):
    loss = log_loss(2) if name == "log" else regression_loss(name)
    raw, target = r.normal(size=(1, 50)), r.integers(0, 2, 50) + (0.0 if name == "log" else 0.5)
    (up, up_slope), (down, down_slope) = loss.on_rows(raw + 1e-6, target), loss.on_rows(raw - 1e-6, target)
    assert_allclose(loss.on_rows(raw, target)[1][0], (up - down) / 2e-6, atol=1e-7)
    assert_allclose(
        loss.curvature(raw, target, loss.shape),
        (up_slope - down_slope) / 2e-6,
        atol=0.02 if name == "huber" else 1e-7,
    )


@pytest.mark.parametrize("power", [1, 1.3, 2, 3])
def test_deviance(power, r):
    raw, target, weight = r.normal(size=(1, 50)), r.poisson(2, 50) + 0.5 * (power >= 2), r.random(50)
    found = scores(regression_loss("tweedie", power), raw, target, weight)["deviance"]
    assert found == pytest.approx(
        mean_tweedie_deviance(target, np.exp(raw[0]), power=power, sample_weight=weight)
    )


def test_auc_with_ties_and_weights(r):
    raw, target, weight = r.integers(0, 5, (1, 80)) * 1.0, r.integers(0, 2, 80) * 1.0, r.integers(0, 3, 80)
    assert scores(log_loss(2), raw, target, weight)["auc"] == pytest.approx(
        roc_auc_score(target, raw[0], sample_weight=weight)
    )


def both(x, found):
    for at in range(len(x)):
        found[0, at], found[1, at] = exp(x[at]), log1p(abs(x[at]) % 1)


def test_the_polynomials_are_exact_to_round_off():
    x = np.r_[np.linspace(-700, 700, 9973), 1e-200, 710, np.nan]
    compiled(both)(x, found := np.empty((2, len(x))))
    with np.errstate(over="ignore"):
        assert_allclose(found[0], np.exp(x), rtol=1e-13)
    assert_allclose(found[1], np.log1p(np.abs(x) % 1), rtol=1e-15)
