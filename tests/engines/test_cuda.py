import sys

import numpy as np
import pandas as pd
import pytest
from gpu_stand_in import DeviceArray
from numpy.testing import assert_allclose

from downslope import InputError, LinearClassifier, LinearRegressor, NetClassifier, NetRegressor, load
from downslope.engines.memory import MemoryEngine


def draw(loss, raw, r):
    if loss == "softmax":
        return np.digitize(raw + r.logistic(size=len(raw)), [-1, 1])
    return r.poisson(np.exp(raw)) if loss == "poisson" else raw + r.logistic(size=len(raw)) > 0


@pytest.mark.parametrize("rows", [500, 70_000])
@pytest.mark.parametrize("loss", ["squared", "huber", "poisson", "log", "softmax"])
def test_the_same_model_as_on_the_cpu(loss, rows, cupy, r, tmp_path):
    X = np.c_[r.normal(50, 2, (rows, 3)), r.random(rows) < 0.3].astype(np.float32)
    y, weight = draw(loss, (X[:, 0] - 50) / 3, r), r.integers(0, 2, rows) + (rows > 500)
    y = y + r.normal(size=rows) if loss == "huber" else y
    offset = None if loss == "softmax" else r.normal(size=rows) / 9
    X[::11, 1], X[:, 2] = np.nan, X[:, 3]
    model = LinearClassifier() if loss in ("log", "softmax") else LinearRegressor(loss)
    on_cpu = model.fit(X, y, weight, offset).coef_
    assert_allclose(model.fit(*map(cupy.asarray, (X, y, weight)), offset).coef_, on_cpu, atol=1e-6)
    model.set_params(device="cuda").fit(X, y, weight, offset).save(tmp_path / "m")
    assert_allclose(model.coef_, on_cpu, atol=1e-6)
    assert_allclose(load(tmp_path / "m").predict(X, offset), model.predict(cupy.asarray(X), offset))


@pytest.mark.parametrize(
    "options",
    [{}, {"alpha": 0.01, "l1_ratio": 1}, {"alpha": "cv"}, {"method": "adam", "epochs": 3}],
    ids=str,
)
def test_separable_classes_with_other_options(options, cupy, r):
    X = r.normal(size=(300, 3))
    on_cpu = LinearClassifier(**options).fit(X, X[:, 0] > 0).coef_
    assert_allclose(LinearClassifier(**options).fit(cupy.asarray(X), X[:, 0] > 0).coef_, on_cpu, atol=1e-6)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("loss", ["squared", "huber", "poisson", "log"])
def test_no_row_leaves_the_card(loss, order, cupy, r, monkeypatch):
    X = np.asarray(r.normal(50, 2, (70_001, 6)), np.float32, order)
    y = draw(loss, (X[:, 0] - 50) / 3, r) + (r.normal(size=len(X)) if loss == "huber" else 0)
    model = LinearClassifier() if loss == "log" else LinearRegressor(loss)
    on_cpu, fetched = model.fit(X, y).coef_, []
    if cupy.ndarray is DeviceArray:  # CuPy's own type cannot be watched.
        get = DeviceArray.get
        monkeypatch.setattr(cupy.ndarray, "get", lambda array: fetched.append(array.size) or get(array))
    assert_allclose(model.fit(cupy.asarray(X), cupy.asarray(y)).coef_, on_cpu, atol=1e-6)
    assert model.run_.settings["sample_rows"]
    assert max(fetched, default=0) < 100


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32, np.int64, np.float16])
def test_any_type_of_number_is_fitted_on_the_card(dtype, cupy, r, monkeypatch):
    X = (r.integers(0, 2, (300, 3)) + (2**25 if dtype in (np.int32, np.int64) else 0)).astype(dtype)
    y = (X.max() == X) @ [1.0, 2, 3] + r.normal(size=300)
    on_cpu = LinearRegressor().fit(X, y).coef_
    monkeypatch.setattr(MemoryEngine, "split", None)
    assert_allclose(LinearRegressor().fit(cupy.asarray(X), cupy.asarray(y)).coef_, on_cpu, atol=1e-5)


@pytest.mark.parametrize(
    "model", [LinearRegressor(), LinearRegressor(alpha="cv"), NetRegressor((4,), epochs=2)], ids=str
)
def test_rows_on_a_second_card_stay_there(model, cupy, r):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("There is one card.")
    X, y = r.normal(size=(200, 2)), r.normal(size=200)
    on_cpu = model.fit(X, y).predict(X)
    with cupy.cuda.Device(1):
        rows = cupy.asarray(X), cupy.asarray(y)
    assert_allclose(model.fit(*rows).predict(rows[0]), on_cpu, atol=2e-3)
    assert model.predict_interval(rows[0]).shape == (200, 2)
    assert model.feature_importances_.shape == (2,)
    assert cupy.cuda.runtime.getDevice() == 0


class Foreign:
    """Another library's array. It has only the CUDA interface, and a `get` like that of a cuDF frame."""

    def __init__(self, array):
        self.array = array

    @property
    def __cuda_array_interface__(self):
        return self.array.__cuda_array_interface__

    def get(self, key):
        raise KeyError(key)


@pytest.mark.parametrize("model", [LinearClassifier(), NetClassifier((4,), epochs=2)], ids=str)
def test_any_array_with_the_cuda_interface(model, cupy, r):
    X, y, weight = r.normal(size=(200, 2)), r.integers(0, 2, 200), r.random(200)
    for given in ((X, y), (X, y, weight)):
        on_cpu, foreign = model.fit(*given).predict_proba(X), [Foreign(cupy.asarray(each)) for each in given]
        assert_allclose(model.fit(*foreign).predict_proba(foreign[0]), on_cpu, atol=2e-3)


def test_refusals(cupy):
    with pytest.raises(InputError, match="only dense numbers"):
        LinearRegressor(device="cuda").fit(pd.DataFrame({"k": [*"aabb"]}), range(4))
    with pytest.raises(InputError, match="'x0' has an infinite value in row 1"):
        LinearRegressor().fit(cupy.asarray([[0], [np.inf]]), [1, 2])


def test_without_cupy_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(InputError, match="cuda extra"):
        LinearRegressor(device="cuda").fit([[0], [1]], [1, 2])
