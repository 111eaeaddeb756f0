"""The negative binomial and quantile losses, with their errors, and a wide logistic lasso path.

scikit-learn has no negative binomial, and its `QuantileRegressor` solves the whole linear programme, which is
out of reach at this size. glum has no quantiles, and does not fit a dispersion.
"""

from functools import partial
from importlib.util import find_spec

import numpy as np
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from scipy.optimize import minimize_scalar
from scipy.special import gammaln
from scipy.stats import nbinom
from sklearn.metrics import mean_pinball_loss

from benchmarks.contest import NEAR
from benchmarks.problems import correlated, target
from benchmarks.timing import best_time, show_row
from downslope import LinearClassifier, LinearRegressor

SHAPE = 1_000_000, 20


def with_errors(model, X, y):
    assert model.fit(X, y).summary(X, y)["std_error"].null_count() == 0
    return model


def warm_time(work):
    work()  # Loads or compiles the kernels.
    return best_time(work)


def negative_binomial(name):
    X = correlated(*SHAPE)
    y = np.random.default_rng(2).poisson(2 * target(X, "gamma")).astype(float)
    ours, model = warm_time(lambda: with_errors(LinearRegressor("negative_binomial"), X, y))

    def glum_at(dispersion, start=None):
        family = f"negative.binomial({dispersion})"
        return GeneralizedLinearRegressor(family=family, alpha=0, start_params=start).fit(X, y)

    def by_glum(dispersion=None):
        """Without a dispersion, one turn of `glm.nb`'s is enough on so many rows."""
        fit = glum_at(dispersion or 1.0)
        if dispersion is None:
            dispersion = likeliest_dispersion(y, fit.predict(X))
            fit = glum_at(dispersion, np.r_[fit.intercept_, fit.coef_])
        fit.std_errors(X, y, robust=False, dispersion=1.0)
        return np.r_[fit.intercept_, fit.coef_, dispersion]

    def by_statsmodels():
        fit = sm.NegativeBinomial(y, sm.add_constant(X)).fit(disp=0)
        assert np.isfinite(fit.bse).all()
        return fit.params

    peers = {
        "statsmodels": by_statsmodels,
        "glum, in turns with SciPy for the dispersion": by_glum,
        "glum, told the dispersion": partial(by_glum, model.dispersion_),
    }
    for peer, work in peers.items():
        seconds, params = best_time(work)
        chance = 1 / (1 + params[-1] * np.exp(params[0] + X @ params[1:-1]))
        assert -1e-8 < -nbinom.logpmf(y, 1 / params[-1], chance).mean() / model.run_.loss - 1 < NEAR
        show_row(name, ours, peer, seconds, 10)


def likeliest_dispersion(y, mean):
    tally = np.bincount(y.astype(int))

    def loss(log_dispersion):
        size = np.exp(-log_dispersion)
        rising = gammaln(np.arange(len(tally)) + size) - gammaln(size)
        return (y + size) @ np.log1p(mean / size) - y.sum() * log_dispersion - tally @ rising

    return np.exp(minimize_scalar(loss, bounds=(-8, 4), options={"xatol": 1e-4}).x)


def quantile(level, name):
    X = correlated(*SHAPE)
    y = target(X, "huber")
    ours, model = warm_time(lambda: with_errors(LinearRegressor("quantile", quantile=level), X, y))
    lowest = mean_pinball_loss(y, model.predict(X), alpha=level)
    for tol in (1e-3, 3e-4, 1e-4, 1e-5):  # The loosest that gets as near.
        seconds, fit = best_time(lambda tol=tol: sm.QuantReg(y, sm.add_constant(X)).fit(level, p_tol=tol))
        gap = mean_pinball_loss(y, fit.fittedvalues, alpha=level) / lowest - 1
        assert gap > -1e-8
        if gap < NEAR:
            break
    show_row(name, ours, "statsmodels", seconds, 10)


def logistic_path(is_correlated, name):
    if not find_spec("adelie"):  # See pyproject.toml.
        return
    import adelie

    X = correlated(1000, 5000) if is_correlated else np.random.default_rng(0).normal(size=(1000, 5000))
    y, by_column = target(X, "log", active=0.01).astype(float), np.asfortranarray(X)
    alphas = np.abs(X.T @ (y - y.mean())).max() / len(y) * np.geomspace(1, 0.01, 50)

    def losses(coef, intercepts):
        raw = coef @ X.T + intercepts[:, None]
        return (np.logaddexp(0, raw) - y * raw).mean(axis=1) + alphas * np.abs(coef).sum(axis=1)

    ours, path = warm_time(lambda: LinearClassifier(l1_ratio=1, alphas=alphas, standardize=False).path(X, y))
    options = {"lmda_path": alphas, "tol": 1e-11, "early_exit": False, "progress_bar": False}
    seconds, state = best_time(lambda: adelie.grpnet(by_column, adelie.glm.binomial(y), **options))
    gaps = losses(path.coef[:, 0], path.intercept[:, 0]) / losses(state.betas.toarray(), state.intercepts) - 1
    assert gaps.max() < 1e-8
    show_row(name, ours, "adelie", seconds, 1.5)


PROBLEMS = {
    "negative binomial, 1,000,000 × 20": negative_binomial,
    "quantile 0.9, 1,000,000 × 20": partial(quantile, 0.9),
    "logistic lasso path, 1,000 × 5,000": partial(logistic_path, True),
    "logistic lasso path, 1,000 × 5,000, independent columns": partial(logistic_path, False),
}


def run(only: str) -> None:
    for name, problem in PROBLEMS.items():
        if only in name:
            problem(name)
