"""A model's page as an analyst reads it."""

import html
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from downslope import AdditiveRegressor, DescentWarning, LinearClassifier, LinearRegressor, NetRegressor, load
from downslope.cli import main
from downslope.report.charts.labels import told_apart

SAVED = Path(__file__).parents[1] / "models" / "saved"


@pytest.fixture(autouse=True)
def _rough_maps(monkeypatch):
    monkeypatch.setattr("downslope.report.landscape.panels.SIDES", (8,))


@pytest.fixture
def policies(r):
    table = pl.DataFrame(
        {"age": r.uniform(20, 70, 900), "area": r.choice(["a", "b", "c"], 900, p=[0.5, 0.3, 0.2])}
    )
    rate = np.exp((table["age"] - 45) / 25 + 0.5 * (table["area"] == "c").cast(int))
    return table.with_columns(claims=r.poisson(rate))


def command(*arguments):
    def write(path):
        with pytest.raises(SystemExit, match="0"):
            main([*map(str, arguments), "--report", str(path)])

    return write


def test_levels_and_lines_have_the_intervals_of_statsmodels(written, policies):
    page = written(LinearRegressor("poisson").fit(policies, "claims").report, policies, "claims")
    X = sm.add_constant(np.column_stack([policies["age"], policies["area"] == "b", policies["area"] == "c"]))
    ends = sm.GLM(policies["claims"].to_numpy(), X, sm.families.Poisson()).fit().conf_int()
    levels, (band, curve, _) = page["levels"], page["shape"].data
    assert_allclose(np.array(levels.data[0]["x"], float).reshape(3, 3)[1:, :2], ends[2:], rtol=1e-3)
    counts = policies["area"].value_counts().sort("area")["count"]
    assert [each["text"] for each in levels.layout["annotations"]] == [*map(str, counts), "rows"]
    last, away = len(curve["x"]) - 1, curve["x"][-1] - policies["age"].mean()
    assert_allclose(band["y"][last : last + 2], away * ends[1], rtol=1e-3)
    axis = levels.layout["xaxis"]
    assert_allclose(np.exp(axis["tickvals"]), np.array(axis["ticktext"], float))


def test_the_page_of_a_saved_fit_says_what_the_terminal_said(written, policies, tmp_path, capsys):
    policies.write_csv(data := tmp_path / "t.csv")
    first = written(command("fit", data, "--target", "claims", "--loss", "poisson", "--out", tmp_path / "m"))
    shown = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    for page in first, written(command("explain", tmp_path / "m")):
        rows = [line for line in shown if line.startswith(("age", "area", "deviance", "Its "))]
        assert len(rows) == 8
        assert [line for line in rows if line not in page.text] == []
        assert page.names[:4] == ["shape", "levels", "calibration", "lift"]
        assert "✓ beats guessing" in page.text
        assert "--loss" in page.text


def test_noise_gets_no_green_badge_though_it_is_scored_on_its_own_rows(written, r):
    X, y = r.normal(size=(1500, 25)), r.random(1500) < 0.03
    page = written(LinearClassifier().fit(X, y).report, X, y)
    assert "⚠ no better than guessing" in page.text
    assert f"naming the commonest class gets {1 - y.mean():.1%}" in page.text
    assert "badge good" not in page.source


def test_a_leak_is_named_in_pythons_words(written, r):
    price = r.lognormal(size=200)
    X = pl.DataFrame({"area": r.normal(size=200), "tax": 0.2 * price + r.normal(0, 0.001, 200)})
    text = written(LinearRegressor().fit(X, price).report, X, price).text
    assert "'tax' alone predicts" in text
    assert "--drop" not in text


def test_the_descent_leads_only_if_it_was_steered_or_went_wrong(written, policies):
    def names(**options):
        return written(LinearRegressor("poisson", **options).fit(policies, "claims").report).names

    assert names()[-1] == names(method="adam")[1] == "epochs"
    with pytest.warns(DescentWarning):
        assert names(learning_rate=50.0, epochs=30)[-1] == "epochs"


def test_a_net_shows_the_curve_that_it_learnt(written, r):
    X = r.uniform(-2, 2, (600, 3))
    y = 3 * X[:, 1] ** 2 + X[:, 0]
    curve = written(NetRegressor((16,), members=1, epochs=40).fit(X, y).report, X, y)["shape"].data[1]
    assert np.std(curve["y"] - 3 * np.square(curve["x"])) < 0.4


def test_a_formula_is_drawn_by_its_raw_columns(written, policies):
    model = LinearRegressor("poisson", formula="claims ~ log(age) * area").fit(policies)
    page = written(model.report, policies)
    assert page.names[:3] == ["shape", "levels", "pair"]
    pair = page["pair"].data[0]
    grid = pl.DataFrame({"area": ["a", "b", "c"]}).join(pl.DataFrame({"age": pair["x"]}), how="cross")
    assert np.ptp(np.log(model.predict(grid)) - np.ravel(pair["z"])) < 1e-3


def test_a_formulas_band_is_that_of_statsmodels(written, policies):
    model = LinearRegressor("poisson", formula="claims ~ age + I(age**2)").fit(policies[:90])
    band, curve, _ = written(model.report, policies[:90])["shape"].data
    X, grid = (np.vander(np.asarray(age), 3) for age in (policies["age"][:90], curve["x"]))
    peer = sm.GLM(policies["claims"][:90].to_numpy(), X, sm.families.Poisson()).fit()
    low, high = peer.t_test(grid - X.mean(axis=0)).conf_int().T
    assert_allclose(band["y"], [*low, *high[::-1]], atol=1e-3)


def test_a_smooth_term_is_drawn_once_with_its_band(written, policies):
    model = LinearRegressor("poisson", formula="claims ~ s(age) + area").fit(policies)
    page, age = written(model.report, policies), model.effect("age")
    assert page.names[:3] == ["shape", "levels", "calibration"]
    assert_allclose(page["shape"].data[0]["y"], [*age["low"], *age["high"][::-1]], atol=1e-3)


def test_an_additive_model_shows_its_own_terms_without_rows(written, policies, r, tmp_path):
    days = r.integers(0, 900, len(policies))
    table = policies.with_columns(day=np.datetime64("2022-01-01") + days).with_columns(
        y=pl.col("age") / 9 * (1 + (pl.col("area") == "b")) + np.sin(days / 58.13) + (days % 7 == 0)
    )
    table = table.drop("claims").with_columns(pl.col("y") + r.normal(0, 0.3, len(table)))
    (model := AdditiveRegressor(pairs=[("age", "area")]).fit(table, "y")).save(tmp_path / "m")
    page, age = written(load(tmp_path / "m").report), model.effect("age")
    band, curve, _ = page["shape"].data
    assert_allclose([curve["x"], curve["y"]], [age["age"], age["effect"]], atol=1e-3)
    assert_allclose(band["y"], [*age["low"], *age["high"][::-1]], atol=1e-3)
    assert_allclose(
        np.transpose(page["pair"].data[0]["z"]).ravel(), model.effect("age", "area")["effect"], atol=1e-3
    )
    weekdays = next(each for each in page.charts if "Monday" in each.layout["yaxis"].get("ticktext", ()))
    assert weekdays.layout["yaxis"]["ticktext"][5:] == ["Saturday", "Sunday"]
    assert np.argmax(weekdays.data[1]["x"]) == 5
    assert "day (season) cycle" in page.text
    assert "calibration" in written(model.report, table, "y").names


def test_a_quantile_is_calibrated_by_the_share_below_it(written, r):
    X = r.uniform(1, 2, (2000, 2))
    y = X[:, 0] * r.exponential(size=2000)
    page = written(LinearRegressor("quantile", quantile=0.8).fit(X, y).report, X, y)
    assert_allclose(page["calibration"].data[1]["y"], [0.8] * 10, atol=0.1)
    assert "below 0.80" in page.text


@pytest.mark.parametrize("name", ["v1-linear-command-line", "v1-linear-softmax", "v2-net-huber"])
def test_an_old_file_has_a_page(written, name):
    assert "epochs" in written(load(SAVED / f"{name}.model").report).names


def test_long_names_keep_what_differs():
    names = [
        f"How satisfied were you, all told, with the {what} overall" for what in ("food", "room", "view")
    ]
    assert all(
        what in name for what, name in zip(("food", "room", "view"), told_apart(names, 18, 2), strict=True)
    )


def test_different_names_stay_different_and_stay_text(r):
    pieces = ["a" * 9, "b", " ", "_", "<c>"]
    for _ in range(200):
        names = sorted({"".join(r.choice(pieces, r.integers(1, 12))) for _ in range(12)})
        short = told_apart(names, 12)
        assert len(set(short)) == len(names)
        assert not any("<" in each or len(html.unescape(each)) > 30 for each in short)
