import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from downslope import DescentWarning, LinearClassifier, LinearRegressor

DISTANCE = pd.DataFrame({"dist": [0.3, 0.5, 0.8, 1.0, 1.3, 1.6, 2.0, 2.4, 2.7, 3.0]})
HOURS = [10, 11, 17, 17, 23, 24, 31, 33, 40, 44]


def test_walks_the_path_of_the_lesson():
    options = {"learning_rate": 0.1, "epochs": 10, "standardize": False}
    run = LinearRegressor(fixed={"intercept": 6}, **options).fit(DISTANCE, HOURS).run_
    assert [round(params["coef"][0], 2) for params in run.history.params[:4]] == [0, 7.90, 10.70, 11.69]
    assert [round(loss, 2) for loss in run.history.loss[:4]] == [485, 62.36, 9.28, 2.61]
    assert run.history.gradient[0]["coef"][0] == pytest.approx(-79.0, abs=0.005)
    assert run.max_learning_rate == pytest.approx(0.3098, abs=1e-4)
    both = LinearRegressor(**options).fit(DISTANCE, HOURS)
    assert (round(both.coef_[0], 2), round(both.intercept_, 2)) == (12.21, 6.03)


def test_names_the_columns_whose_scales_are_apart():
    km = (DISTANCE * 100).set_axis(["km"], axis=1)
    with pytest.warns(DescentWarning) as warned:
        run = LinearRegressor(learning_rate=0.1, epochs=3, standardize=False).fit(km, HOURS).run_
    assert run.stop == "diverged"
    assert any("'km' and 'intercept'" in str(warning.message) for warning in warned)
    assert LinearRegressor(learning_rate=0.1).fit(km, HOURS).coef_ == pytest.approx(0.1241, abs=1e-4)


@pytest.mark.parametrize("method", ["gd", "momentum", "adam"])
@pytest.mark.parametrize("loss", ["squared", "log", "poisson", "huber"])
def test_a_found_rate_reaches_the_bottom(method, loss, r, make, draw):
    X = r.normal(50, [1, 30], (300, 2))
    y = draw(loss, (X - 50) @ [0.5, 0.02] + 1)
    best = make(loss).fit(X, y).run_.loss
    assert make(loss, method=method).fit(X, y).run_.loss == pytest.approx(best, rel=1e-7)
    assert make(loss, method=method, batch_size=32, epochs=100).fit(X, y).run_.loss == pytest.approx(
        best, rel=5e-3
    )


@pytest.mark.parametrize(("loss", "method"), [("huber", "momentum"), ("softmax", "adam")])
def test_the_compiled_epoch_takes_the_same_steps(loss, method, r, monkeypatch):
    X = pd.DataFrame(r.normal(3, 2, (203, 9))).add_prefix("n").assign(kind=r.choice([*"abc"], 203))
    X.loc[::9, "n1"] = np.nan
    y, weight = X["n0"] + r.normal(size=203), r.integers(0, 3, 203)
    options = {"method": method, "learning_rate": 0.02, "epochs": 3, "batch_size": 16, "alpha": 0.1}
    options.update(schedule="cosine", fixed={"n2": 0.1}, bounds={"n0": (None, 0.1)})
    model = LinearRegressor(loss, **options) if loss == "huber" else LinearClassifier(**options)
    y = y if loss == "huber" else np.digitize(y, [2, 4])
    in_python = model.fit(X, y, weight).run_.point.params
    monkeypatch.setattr("downslope.models.jit.thresholds.MINI_BATCH_STEPS", 0)
    assert_allclose(model.fit(X, y, weight).run_.point.params, in_python, rtol=1e-9, atol=1e-12)
    assert model.coef_[..., 0].max() == pytest.approx(0.1)
