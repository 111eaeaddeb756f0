import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import xlogy
from sklearn.metrics import mean_tweedie_deviance, roc_auc_score

from downslope import InputError, LinearRegressor, load
from downslope.models.jit.compiling import compiled
from downslope.models.jit.elementary import exp, log1p
from downslope.models.losses import REGRESSION_LOSSES, NegativeBinomial, Quantile, log_loss, regression_loss
from downslope.models.losses.amounts import LogLinkLoss
from downslope.models.scores import scores


@pytest.mark.parametrize(
    "name", ["squared", "huber", "poisson", "gamma", "tweedie", "log", "spread", "smooth"]
)
def test_slope_and_curvature_match_nudges(name, r):
    shaped = {"log": log_loss(2), "spread": NegativeBinomial(0.7), "smooth": Quantile(0.8).smoothed(0.3)}
    loss = shaped.get(name) or regression_loss(name)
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
    found = scores(regression_loss("tweedie", power=power), raw, target, weight)["deviance"]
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


def geometric(raw, target, shape):
    mean = exp(raw)
    return (1 + target) * np.log(1 + mean) - target * raw, (mean - target) / (1 + mean)


def geometric_curvature(raw, target, shape):
    return (1 + target) * exp(raw) / (1 + exp(raw)) ** 2


class Geometric(LogLinkLoss):
    """The negative binomial whose variance is mean + mean**2."""

    name, row, row_curvature = "geometric", staticmethod(geometric), staticmethod(geometric_curvature)

    def constant(self, target):
        return xlogy(target, target) - xlogy(1 + target, 1 + target)

    def variance(self, mean):
        return mean + mean**2


def test_a_new_loss_is_one_definition(either_path, r, monkeypatch, tmp_path):
    monkeypatch.setitem(REGRESSION_LOSSES, "geometric", Geometric)
    X = np.c_[r.normal(size=(2000, 2)), np.arange(2000) < 10]
    y = r.negative_binomial(1, 1 / (1 + np.exp(1 + X[:, 0] / 2))) * (1 - X[:, 2])
    family = sm.families.NegativeBinomial(alpha=1.0)
    peer = sm.GLM(y[10:], sm.add_constant(X[10:, :2]), family).fit(method="newton", tol=1e-12)
    LinearRegressor("geometric").fit(X, y).save(tmp_path / "m")
    table = load(tmp_path / "m").summary(X, y)
    assert_allclose(table["coef"][:3], peer.params, rtol=1e-6)
    assert_allclose(table["std_error"][:3], peer.bse, rtol=1e-6)
    assert LinearRegressor("geometric").fit(X[10:], y[10:]).run_.loss == pytest.approx(
        peer.deviance / 2 / 1990
    )
    with pytest.raises(InputError, match="geometric loss is for counts"):
        LinearRegressor("geometric").fit(X, y - 1)
