import numpy as np
import pytest
import statsmodels.api as sm

from downslope import LinearClassifier, LinearRegressor
from downslope.models.linear.options import LinearOptions

FAMILIES = {
    "squared": sm.families.Gaussian(),
    "log": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "tweedie": sm.families.Tweedie(var_power=1.5),
}


@pytest.fixture(params=["arrays", "kernels"])
def either_path(request, monkeypatch):
    """Runs a test once on the array code and once on the compiled kernels."""
    check, size = LinearOptions.__post_init__, 0 if request.param == "kernels" else 10**18

    def forced(options):
        check(options)
        object.__setattr__(options, "compile_from", size)

    monkeypatch.setattr(LinearOptions, "__post_init__", forced)


@pytest.fixture
def make():
    return lambda loss, **options: (
        LinearClassifier(**options) if loss == "log" else LinearRegressor(loss, **options)
    )


@pytest.fixture
def draw(r):
    """A target for a loss, around the given raw predictions."""

    def draw(loss, raw):
        mean = np.exp(np.minimum(raw, 20))
        return {
            "squared": lambda: raw + r.normal(size=len(raw)),
            "huber": lambda: raw + r.standard_t(2, len(raw)),
            "log": lambda: (raw + r.logistic(size=len(raw)) > 0).astype(int),
            "poisson": lambda: r.poisson(mean),
            "gamma": lambda: r.gamma(2, mean / 2),
            "tweedie": lambda: r.gamma(r.poisson(mean), 1.0),
        }[loss]()

    return draw


@pytest.fixture
def glm():
    def glm(loss, X, y, cov_type="nonrobust", **rows):
        model = sm.GLM(y, sm.add_constant(X), FAMILIES[loss], **rows)
        return model.fit(tol=1e-13, tol_criterion="params", cov_type=cov_type)

    return glm


@pytest.fixture
def exact(glm):
    """statsmodels' intercept and coefficients on standardised columns, mapped back."""

    def exact(loss, X, y, **rows):
        X = np.asarray(X, float)
        params = glm(loss, (X - X.mean(0)) / X.std(0), y, **rows).params
        coef = params[1:] / X.std(0)
        return np.r_[params[0] - coef @ X.mean(0), coef]

    return exact
