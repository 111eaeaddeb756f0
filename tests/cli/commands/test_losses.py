import numpy as np
import pytest
from sklearn.metrics import mean_pinball_loss

from downslope import LinearRegressor, load


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_quantile_is_scored_by_its_own_loss(run, save, policies, stream, is_streamed):
    stream() if is_streamed else None
    path, cost = save(policies.select("age", "cost")), policies["cost"].to_numpy()
    flags = "--loss", "quantile", "--quantile", 0.9, "--holdout", 0.3
    shown = run("fit", path, "--target", "cost", *flags, "--out", "m").out
    assert "0.9 quantile" in shown
    assert "guessing the quantile" in shown
    result, guess = run("evaluate", "m", path, "--json").json, np.quantile(cost, 0.9, method="inverted_cdf")
    for key, predicted in (("scores", load("m").predict(policies)), ("baseline", np.full(300, guess))):
        assert result[key]["quantile_loss"] == pytest.approx(mean_pinball_loss(cost, predicted, alpha=0.9))
        assert result[key]["below"] == pytest.approx(0.9, abs=0.01)


def test_counts_with_an_exposure(run, save, policies):
    table = policies.select("age", "years", claims=policies["claims"] ** 2)
    flags = "--exposure", "years", "--loss", "negative_binomial", "--out", "m", "--json"
    result = run("fit", save(table), "--target", "claims", *flags).json
    model = LinearRegressor("negative_binomial").fit(
        table.drop("years"), "claims", offset=table["years"].log()
    )
    assert result["coefficients"]["age"] == pytest.approx(model.coef_[0])
    for key in ("dispersion", "deviance", "log_likelihood", "aic"):
        assert result[key] == getattr(load("m"), f"{key}_") == pytest.approx(getattr(model, f"{key}_"))
    assert f"AIC: {model.aic_:,.2f}" in run("explain", "m").out
