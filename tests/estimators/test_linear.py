import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from downslope import InputError, LinearClassifier, LinearRegressor


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "model", [LinearRegressor(), LinearRegressor("poisson"), LinearClassifier()], ids=repr
)
def test_scikit_learn_checks(model):
    results = check_estimator(model, on_fail=None)
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}
    assert len(results) > 50


def test_pipeline_grid_search_and_pickle(r):
    X = r.normal(size=(200, 1))
    pipeline = make_pipeline(PolynomialFeatures(2), LinearRegressor())
    search = GridSearchCV(pipeline, {"linearregressor__alpha": [0, 10]}).fit(X, X[:, 0] ** 2)
    assert search.best_params_ == {"linearregressor__alpha": 0}
    assert pickle.loads(pickle.dumps(search)).predict([[3.0]]) == pytest.approx(9)


X = pd.DataFrame({"km": [1.0, 2.0, 3.0, 4.0]})
Y = [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("model", "arguments", "words"),
    [
        (LinearRegressor(), (X.replace(3.0, np.inf), Y), "'km' has an infinite value in row 2"),
        (LinearRegressor(), (X.replace(1.0, -np.inf), Y), "'km' has an infinite value in row 0"),
        (LinearRegressor(), (X * 1e200, Y), "'km' runs from"),
        (LinearRegressor(), (X, [0, None, 1, 2]), "target is missing .* row 1"),
        (LinearRegressor(), (X, [0, 1, np.inf, 2]), "target is infinite .* row 2"),
        (LinearRegressor(), (X, [*"abcd"]), "must hold numbers"),
        (LinearRegressor(), (X, Y[:3]), "one value for each of the 4 rows"),
        (LinearRegressor(), (X[:0], []), "no rows"),
        (LinearRegressor(), (X["km"], Y), "Reshape"),
        (LinearRegressor(), (pd.concat([X, X], axis=1), Y), "more than one column named 'km'"),
        (LinearRegressor(), (X, Y, [1, -1, 1, 1]), "sample_weight is negative .* row 1"),
        (LinearRegressor("poisson"), (X, [0, 0, 0, 0]), "zero in every row"),
        (LinearRegressor("poisson"), (X, [0, 1, -1, 0]), "negative .* row 2"),
        (LinearRegressor("gamma"), (X, Y), "zero or negative .* row 0"),
        (LinearRegressor("poison"), (X, Y), "Did you mean 'poisson'"),
        (LinearRegressor("log"), (X, Y), "loss must be one of"),
        (LinearRegressor(power=1.5), (X, Y), "power belongs to the tweedie loss"),
        (LinearRegressor(method="sgd"), (X, Y), "method must be one of"),
        (LinearRegressor(alpha=-1), (X, Y), "alpha must be"),
        (LinearRegressor(n_jobs=0), (X, Y), "n_jobs"),
        (LinearRegressor(categories=["kn"]), (X, Y), "categories names 'kn'"),
        (LinearRegressor(fixed={"Km": 1}), (X, Y), "Did you mean 'km'"),
        (LinearRegressor(bounds={"km": (2, 1)}), (X, Y), r"bounds\['km'\]"),
        (LinearClassifier(), (X, ["a"] * 4), "only one class, 'a'"),
        (LinearClassifier(), (X, ["a", "b", np.nan, "b"]), "target is missing .* row 2"),
        (LinearClassifier(), (X, [0.1, 0.2, 0.3, 0.4]), "continuous"),
        (LinearClassifier(), (np.zeros((50_000, 1)), np.arange(50_000)), "50,000 classes; the limit"),
        (LinearClassifier(class_weight={2: 1}), (X, Y), "class_weight names '2'"),
        (LinearClassifier(), (X, [0, 1, 2, 0], None, Y), "offset .* two classes"),
    ],
)
def test_bad_input_names_the_cause(model, arguments, words):
    with pytest.raises(InputError, match=words):
        model.fit(*arguments)


def test_an_offset_is_needed_again():
    model = LinearRegressor("poisson").fit(X, [2, 4, 6, 8], offset=np.log(X["km"]))
    assert model.predict(X, offset=0) == pytest.approx(2)
    assert model.score(X, [2, 4, 6, 8], offset=np.log(X["km"])) == pytest.approx(1)
    with pytest.raises(InputError, match="fitted with an offset"):
        model.predict(X)


TABLES = """abalone adult ames bike_sharing california_housing concrete covertype_15k diamonds flights letter
magic_telescope mnist_5k motor_claims_be penguins spambase titanic"""


@pytest.mark.filterwarnings("ignore:.*never saw", "ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", TABLES.split())
def test_real_tables_are_no_worse_than_scikit_learn(name, shared):
    about = {each["file"]: each for each in json.loads((shared / "tables" / "tables.json").read_text())}
    about, frame = about[f"{name}.parquet"], pd.read_parquet(shared / "tables" / f"{name}.parquet")
    order = np.random.default_rng(0).permutation(len(frame))
    test, train = frame.iloc[order[: len(frame) // 5]].copy(), frame.iloc[order[len(frame) // 5 :]].copy()
    y_test, y_train = test.pop(about["target"]), train.pop(about["target"])
    prepare = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    if about["task"] in ("binary", "multiclass"):
        models = LinearClassifier(), make_pipeline(prepare, LogisticRegression(max_iter=500))
        ours, theirs = (log_loss(y_test, model.fit(train, y_train).predict_proba(test)) for model in models)
    else:
        models = LinearRegressor(), make_pipeline(prepare, LinearRegression())
        ours, theirs = (
            root_mean_squared_error(y_test, model.fit(train, y_train).predict(test)) for model in models
        )
    assert models[0].run_.converged
    assert ours <= 1.05 * theirs
