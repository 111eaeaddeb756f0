import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import scipy.sparse

from downslope import InputError, LinearClassifier, LinearRegressor, NetClassifier, NetRegressor, load
from downslope.report.landscape import probe
from downslope.report.model.rows import MOST_ROWS, mean_loss, read_rows, rows_to_measure
from downslope.tables.parts import Part
from downslope.words import number


@pytest.fixture(autouse=True)
def _rough_maps(monkeypatch):
    """Coarse contours keep these tests quick, and no load on the machine can take them away."""
    monkeypatch.setattr(probe, "SECONDS", 1e6)
    monkeypatch.setattr("downslope.report.landscape.panels.SIDES", (8,))


@pytest.fixture
def table(r):
    """Missing cells, a date, a small category, and one with so many levels that it is penalised."""
    rows = 400
    X = pl.DataFrame(
        {
            "km": np.where(r.random(rows) < 0.1, np.nan, r.normal(500, 100, rows)),
            "day": np.datetime64("2024-01-01") + r.integers(0, 300, rows),
            "carrier": r.choice(["post", "van", "bike"], rows),
            "town": r.choice([f"town {at}" for at in range(35)], rows),
        }
    )
    y = X["km"].fill_nan(500) / 100 + (X["carrier"] == "van").cast(int) * 5 + r.gamma(2, 0.5, rows)
    return X, y.alias("hours")


def test_one_feature_moves_the_line_with_the_ball(written, deliveries):
    X, y = pl.DataFrame({"dist": deliveries.x}), pl.Series("hours", deliveries.y)
    model = LinearRegressor(learning_rate=0.1, epochs=10, standardize=False, fixed={"intercept": 6}).fit(X, y)
    page = written(model.report, X, y)
    assert page.names == ["fit", "curve", "epochs", "shape", "residuals"]
    line = page["fit"].trace(name="prediction")
    np.testing.assert_allclose(line["y"]["frames"][1], 7.9 * np.array(line["x"]) + 6, rtol=1e-3)
    assert page["curve"].ball[1] == pytest.approx([7.90, 62.36], abs=0.006)
    assert page["fit"].layout["yaxis"]["title"]["text"] == "hours"
    assert "sample" not in page.text


def test_a_date_is_drawn_as_one_and_its_valley_is_made_round(written, r):
    X = pl.DataFrame({"day": np.datetime64("2024-01-01") + np.arange(100)})
    y = np.arange(100) + r.normal(size=100)
    page = written(LinearRegressor().fit(X, y).report, X, y)
    assert page["fit"].layout["xaxis"]["type"] == "date"
    assert page["fit"].trace(name="rows")["x"][0] == pytest.approx(1_704_067_200_000, abs=1e6)
    assert page["contours"].ball[-1] == pytest.approx([1, y.mean()], abs=0.02)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_two_features_get_the_boundary(written, r, classes, form):
    X = r.normal(size=(300, 2))
    y = (X @ r.normal(size=(2, classes)) + r.gumbel(size=(300, classes))).argmax(axis=1)
    model = LinearClassifier().fit(form(X), y)
    regions = written(model.report, form(X), y)["boundary"].data[:classes]
    places = np.column_stack([each.ravel() for each in np.meshgrid(regions[0]["x"], regions[0]["y"])])
    drawn = np.argmax([np.ravel(each["z"]["frames"][-1]) for each in regions], axis=0)
    assert np.mean(drawn == model.predict(places)) > 0.995


def test_a_wide_regression_gets_predicted_against_actual_and_its_effects(written, table):
    model = LinearRegressor(alpha=0.002).fit(*table)
    page = written(model.report, *table)
    assert page.names[:4] == ["levels", "shape", "levels", "shape"]
    assert page.names[4:] == ["calibration", "actual", "residuals", "slice", "epochs"]
    np.testing.assert_allclose(page["actual"].data[1]["x"]["frames"][-1], model.predict(table[0]), rtol=1e-3)
    assert f"What matters? carrier {model.feature_importances_[2]:.1%}" in page.text
    assert "includes the penalty" in page.text
    assert "the run recorded" not in page.text


@pytest.mark.filterwarnings("ignore::downslope.DescentWarning")
@pytest.mark.parametrize("classes", [3, 100])
def test_a_wide_classifier_gets_a_confusion_matrix(written, r, classes):
    X, y = r.normal(size=(600, 3)), np.arange(600) % classes
    model = LinearClassifier(learning_rate=1.0, epochs=3).fit(X, y)
    counts = np.array(written(model.report, X, y)["confusion"].data[0]["text"]["frames"][-1], int)
    assert counts.sum() == 600
    assert len(counts) == min(classes, 10)
    assert counts[1, 2] == np.sum((y == 1) & (model.predict(X) == 2))


@pytest.mark.parametrize(
    "model",
    [
        LinearRegressor(),
        LinearRegressor("huber"),
        LinearRegressor("poisson", alpha=0.1),
        LinearRegressor(alpha=0.05, l1_ratio=0.5),
        LinearRegressor(alpha=0.05, standardize=False),
        LinearClassifier(class_weight="balanced"),
    ],
    ids=repr,
)
def test_the_loss_that_is_drawn_is_the_one_that_was_descended(r, table, model):
    X, y = table
    y = np.digitize(y, [6, 9]) if isinstance(model, LinearClassifier) else y
    weight = r.integers(0, 3, len(X))
    fitted = model.fit(X, y, weight).model_
    block, params = rows_to_measure(fitted, read_rows(fitted, Part(X, y, weight))), fitted.run.point.params
    assert mean_loss(fitted, block, params) + fitted.penalty(params) == pytest.approx(
        fitted.run.loss, rel=1e-6
    )


def test_the_scores_are_of_the_rows_as_given_whatever_the_classes_weigh(written, r):
    X = r.normal(size=(200, 3))
    y = X[:, 0] + r.normal(size=200) > 1
    model = LinearClassifier(class_weight="balanced").fit(X, y)
    assert f"accuracy {model.score(X, y):.4f} " in written(model.report, X, y).text


def test_an_offset_is_needed_and_used(written, r):
    X, offset = r.normal(size=(200, 1)), r.normal(size=200)
    y = r.poisson(np.exp(X[:, 0] + offset))
    model = LinearRegressor("poisson").fit(X, y, offset=offset)
    predicted = written(model.report, X, y, offset=offset)["actual"].data[1]["x"]["frames"][-1]
    np.testing.assert_allclose(predicted, model.predict(X, offset), rtol=1e-3)
    with pytest.raises(InputError, match="offset"):
        written(model.report, X, y)


def test_a_model_with_100_000_coefficients_has_a_small_page(written, r):
    X = scipy.sparse.random_array((300, 100_000), density=1e-4, format="csr", rng=r)
    y = r.normal(size=300)
    page = written(LinearRegressor(alpha=1.0).fit(X, y).report, X, y)
    assert {"shape", "actual", "slice"} <= set(page.names)
    assert len(page.source) < 5_500_000


def test_a_saved_or_pickled_model_needs_no_data(written, table, tmp_path):
    model = LinearRegressor().fit(*table)
    model.save(tmp_path / "hours.model")
    for copy in load(tmp_path / "hours.model"), pickle.loads(pickle.dumps(model)):
        page = written(copy.report)
        assert page.names == ["levels", "shape", "levels", "shape", "path", "epochs"]
        assert "category, 35 levels" in page.text
        assert f"intercept {number(model.intercept_)}" in page.text
    assert written(model.run_.report).names == ["path", "epochs"]


@pytest.mark.parametrize("is_on_disk", [False, True])
def test_a_large_table_is_sampled_evenly_and_the_page_says_so(written, r, monkeypatch, is_on_disk):
    frame = pl.DataFrame({"x": np.linspace(0, 1, 30_000)}).with_columns(y=pl.col("x") + r.normal(size=30_000))
    model = LinearRegressor().fit(frame[["x"]], frame["y"])
    monkeypatch.setattr("downslope.report.model.rows.SCORED_ROWS", MOST_ROWS)
    if is_on_disk:
        monkeypatch.setattr("downslope.engines.disk.HELD_CELLS", 100)
        monkeypatch.setattr("downslope.engines.disk.PART_CELLS", 14_000)
    rows = read_rows(model.model_, Part(frame.lazy(), "y"))
    assert (len(rows.block), rows.total, rows.target) == (MOST_ROWS, 30_000, "y")
    assert np.quantile(rows.block.numbers, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.03)
    assert "a sample of 5,000 of the 30,000 rows" in written(model.report, frame.lazy(), "y").text


def test_a_net_shows_its_boundary_its_validation_loss_and_the_kept_epoch(written, r):
    X = r.uniform(-2, 2, (300, 2))
    y = np.hypot(*X.T) < 1.4
    model = NetClassifier(hidden_layer_sizes=(8,), members=1, epochs=12).fit(X, y)
    page = written(model.report, X, y)
    assert page.names == ["boundary", "shape", "shape", "calibration", "lift", "slice", "epochs"]
    held_out = page["epochs"].trace(name="validation")["y"]
    np.testing.assert_allclose(held_out, model.run_.history.validation_loss, rtol=1e-3)
    assert page["epochs"].layout["annotations"][0]["x"] == model.run_.kept_epoch


def test_a_net_that_kept_no_path_shows_its_result(written, table):
    model = NetRegressor(hidden_layer_sizes=(16,), members=1, epochs=30).fit(*table)
    model.run_.history.points = {}
    model.run_.point = replace(model.run_.point, slope=np.empty(0))
    page = written(model.report, *table)
    assert page.names[-4:] == ["actual", "residuals", "epochs", "slice"]
    assert "What matters? carrier" in page.text
    assert "What matters? carrier" in written(model.report).text
    assert written(model.report).names == written(model.run_.report).names == ["epochs"]


def test_bad_arguments_are_named_and_write_nothing(table, tmp_path):
    (X, y), path = table, tmp_path / "page.html"
    model = LinearRegressor().fit(X, y)
    for arguments, words in [
        ((X,), "needs y"),
        ((None, y), "needs X"),
        ((X.drop("km"), y), "'km'"),
        ((X.lazy(), "hour"), "'hour'"),
        ((X[:0], y[:0]), "no rows"),
        ((X.with_columns(km=np.inf), y), "infinite"),
    ]:
        with pytest.raises(InputError, match=words):
            model.report(path, *arguments)
    assert not list(tmp_path.iterdir())
