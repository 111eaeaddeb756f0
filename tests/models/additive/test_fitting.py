"""The additive model, tested by what it finds in tables whose truth is known."""

import pickle
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn.isotonic import IsotonicRegression
from sklearn.utils.estimator_checks import check_estimator

from downslope import AdditiveClassifier, AdditiveRegressor, DescentWarning, InputError, load


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [AdditiveRegressor(), AdditiveClassifier()])
def test_scikit_learns_checks_pass(model):
    results = check_estimator(model, on_fail=None)
    assert [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"] == []


def table(rows=2000, seed=0):
    random = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {
            "wave": random.uniform(0, 6, rows),
            "line": random.lognormal(size=rows),
            "noise": random.normal(size=rows),
            "town": random.choice(["a", "b", "c"], rows),
        }
    )
    truth = (
        np.sin(frame["wave"].to_numpy()) + 0.3 * frame["line"].to_numpy() + (frame["town"] == "b").to_numpy()
    )
    return frame, truth, random


def error(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2))


@pytest.fixture(scope="module")
def paired():
    X, truth, random = table(3000)
    X = X.with_columns(pl.when(pl.col("noise") < 1.5).then("wave"))
    truth = truth + np.cos(X["wave"].fill_null(0).to_numpy()) * (X["town"] == "c").to_numpy()
    y = truth + 0.3 * random.normal(size=len(X))
    return X, y, AdditiveRegressor().fit(X, y)


def test_noise_ends_flat_and_a_line_straight():
    shapes = []
    for seed in range(20):
        X, truth, random = table(seed=seed)
        model = AdditiveRegressor().fit(X, truth + 0.5 * random.normal(size=len(X)))
        terms = {row["term"]: row for row in model.summary().to_dicts()}
        assert model.run_.converged
        assert error(model.predict(X), truth) < 0.07
        assert terms["noise"]["importance"] < 0.02
        shapes.append(
            [terms["noise"]["shape"] == "flat", terms["line"]["shape"] == "straight", len(terms) == 4]
        )
    assert (np.mean(shapes, axis=0) >= 0.8).all()


@pytest.mark.parametrize("kind", ["squared", "poisson", "classes"])
def test_bands_cover_a_known_curve(kind):
    covered = []
    for seed in range(25):
        X, truth, random = table(1500, seed)
        truth = truth - 0.3 * X["line"].to_numpy()
        if kind == "classes":
            model = AdditiveClassifier(pairs=0).fit(X, random.logistic(truth) > 0)
        else:
            y = random.normal(truth) if kind == "squared" else random.poisson(np.exp(truth))
            model = AdditiveRegressor(kind, pairs=0).fit(X, y)
        wave, _, low, high = model.effect("wave").to_numpy().T
        curve = np.sin(wave) - np.sin(X["wave"].to_numpy()).mean()
        covered.append(np.mean((low <= curve) & (curve <= high)))
    assert 0.9 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize("loss", ["huber", "poisson", "negative_binomial", "gamma", "tweedie"])
def test_every_smooth_loss_finds_the_curves_under_an_offset(loss):
    X, truth, random = table(4000)
    truth, offset = truth - 0.3 * X["line"].to_numpy(), random.uniform(2, 4, len(X))
    mean = np.exp(truth + offset)
    y = {
        "huber": truth + offset + 0.2 * random.standard_cauchy(len(X)),
        "gamma": random.gamma(4, mean / 4),
        "negative_binomial": random.poisson(random.gamma(4, mean / 4)),
    }.get(loss, random.poisson(mean))
    model = AdditiveRegressor(loss).fit(X, y, offset=offset)
    predicted = model.predict(X, offset=0.0)
    assert error(predicted if loss == "huber" else np.log(predicted), truth) < 0.05
    if loss == "negative_binomial":
        assert model.dispersion_ == pytest.approx(0.25, rel=0.1)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_huber_resists_a_wild_target_in_any_unit(unit):
    X, truth, random = table()
    y = np.append(1e7, random.normal(truth, 0.2)[1:])
    assert error(AdditiveRegressor("huber").fit(X, y * unit).predict(X) / unit, truth) < 0.04


def test_three_classes_get_their_true_chances():
    X, truth, random = table(4000)
    logits = np.column_stack([truth, -truth / 2, np.cos(X["wave"].to_numpy())])
    model = AdditiveClassifier().fit(X, (logits + random.gumbel(size=logits.shape)).argmax(axis=1))
    assert error(model.predict_proba(X), np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)) < 0.03
    assert model.effect("town").columns == ["town", "class", "effect", "low", "high"]


def test_a_meaningless_code_costs_nothing_and_rare_levels_shrink():
    X, truth, random = table(12_000)
    y, sizes = truth + 0.5 * random.normal(size=len(X)), 1 / np.arange(1, 2001)
    codes = random.choice(2000, len(X), p=sizes / sizes.sum())
    coded = X.with_columns(code=pl.Series(codes).cast(pl.String))
    even = X.with_columns(code=pl.Series(random.integers(2000, size=len(X))).cast(pl.String))
    plain = AdditiveRegressor().fit(X, y)
    for each in (coded, even):
        assert (
            error(AdditiveRegressor().fit(each, y).predict(each), truth) ** 2
            < error(plain.predict(X), truth) ** 2 + 0.002
        )
    effects = random.normal(0, 0.3, 2000)
    found = AdditiveRegressor().fit(coded, y + effects[codes]).effect("code")
    levels = found["code"].cast(int).to_numpy()
    is_single, is_common = (test(np.bincount(codes)[levels]) for test in (lambda n: n == 1, lambda n: n > 30))
    slopes = [
        np.polyfit(effects[levels][some], found["effect"].to_numpy()[some], 1)[0]
        for some in (is_single, is_common)
    ]
    assert slopes == pytest.approx([0.09 / (0.09 + 0.25), 1], abs=0.08)


def test_a_date_gives_a_trend_and_a_calendar():
    days = np.arange(1400)
    dates = pl.Series("day", [date(2021, 3, 1) + timedelta(int(each)) for each in days]).to_frame()
    truth = 100 + 0.05 * days + 12 * (days % 7 >= 5) + 15 * np.sin(days / 365.25 * 2 * np.pi)
    model = AdditiveRegressor().fit(dates[:1100], np.random.default_rng(0).normal(truth, 3)[:1100])
    assert error(model.predict(dates[1100:]), truth[1100:]) < 1.5
    assert model.effect("day")["day"][[0, -1]].to_list() == dates["day"][[0, 1099]].to_list()
    assert set(model.effect("day (weekday)").top_k(2, by="effect")["day (weekday)"]) == {"Saturday", "Sunday"}
    assert model.effect("day (season)").top_k(1, by="effect").item(0, 0)[:2] in ("05", "06")


def test_the_hour_acts_with_the_weekday():
    hours = np.arange(24 * 70)
    times = pl.Series("at", [datetime(2024, 1, 1) + timedelta(hours=int(each)) for each in hours]).to_frame()
    truth = 10 * (hours % 24 == 8) * (hours // 24 % 7 < 5) + 3 * np.sin(hours / 24 * 2 * np.pi)
    model = AdditiveRegressor().fit(times[:-168], np.random.default_rng(0).normal(truth)[:-168])
    assert error(model.predict(times[-168:]), truth[-168:]) < 0.5


def test_a_pair_holds_only_what_its_curves_cannot(paired):
    X, _, model = paired
    parts = model.contributions(X)
    assert parts.sum_horizontal().to_numpy() == pytest.approx(model.predict(X))
    assert parts["wave:town"].std() > 0.2
    for groups in (X["town"], X["wave"].is_null()):
        assert parts.group_by(groups).agg(pl.col("wave:town").mean())["wave:town"].abs().max() < 1e-6
    assert np.nansum(parts["wave:town"].to_numpy() * X["wave"].to_numpy()) == pytest.approx(0, abs=1e-3)
    grid = model.effect("town", "wave")
    rows = grid.select("town", "wave", line=1.0, noise=0.0)
    assert model.contributions(rows)["wave:town"].to_numpy() == pytest.approx(grid["effect"].to_numpy())


def test_pairs_may_be_counted_or_listed(paired):
    X, y, _ = paired

    def found(pairs):
        return set(AdditiveRegressor(pairs=pairs).fit(X, y).summary()["term"]) - set(X.columns)

    assert found(0) == found([]) == set()
    assert len(found(3)) == 3
    assert found([("noise", "line"), ("town", "wave")]) == {"line:noise", "wave:town"}


def test_units_and_row_order_change_nothing(paired):
    X, y, model = paired
    order = np.random.default_rng(1).permutation(len(X))
    other = X.with_columns(pl.col("wave") * 1e-7 + 0.001, pl.col("line") * -3e9)
    again = AdditiveRegressor().fit(other[order], 1e6 + y[order] * 1e5, sample_weight=np.full(len(X), 0.003))
    assert (again.predict(other) - 1e6) / 1e5 == pytest.approx(model.predict(X), abs=1e-4)
    assert again.feature_importances_ == pytest.approx(model.feature_importances_, abs=1e-4)


def test_whole_weights_and_copies_bring_no_new_noise():
    X, truth, random = table(1000)
    y, weights = truth + 0.5 * random.normal(size=len(X)), random.integers(1, 8, len(X))
    rows = np.repeat(np.arange(len(X)), weights)
    weighted, copied = AdditiveRegressor().fit(X, y, weights / 12), AdditiveRegressor().fit(X[rows], y[rows])
    assert error(weighted.predict(X), truth) < 0.1
    assert copied.predict(X) == pytest.approx(weighted.predict(X), abs=1e-5)


def test_a_table_of_counts_is_its_rows():
    """Admissions at Berkeley (Bickel, Hammel and O'Connell, 1975)."""
    counts = [512, 313, 89, 19, 353, 207, 17, 8, 120, 205, 202, 391]
    counts += [138, 279, 131, 244, 53, 138, 94, 299, 22, 351, 24, 317]
    X = pl.DataFrame({"subject": np.repeat(list("ABCDEF"), 4), "sex": list("mmff") * 6})
    y, rows = np.arange(24) % 2, np.repeat(np.arange(24), counts)
    chances = AdditiveClassifier().fit(X, y, counts).predict_proba(X)
    assert chances[[0, 20], 0] == pytest.approx([512 / 825, 22 / 373], abs=0.02)
    assert AdditiveClassifier().fit(X[rows], y[rows]).predict_proba(X) == pytest.approx(chances, abs=1e-4)


def test_a_target_that_the_levels_fix_is_not_taken_for_copies():
    level = np.arange(120) % 30
    model = AdditiveRegressor(categories=["level"]).fit({"level": level}, np.sin(level))
    assert model.predict({"level": level}) == pytest.approx(np.sin(level), abs=0.01)


def test_uneven_weights_do_not_pass_for_more_rows():
    X, truth, random = table()
    y, weights = truth + 0.5 * random.normal(size=len(X)), random.lognormal(size=len(X))
    assert error(AdditiveRegressor().fit(X, y, weights).predict(X), truth) < 0.11


def test_far_values_get_the_effect_of_the_nearest_end(paired):
    X, _, model = paired
    ends = X[:2].with_columns(line=pl.Series([X["line"].min(), X["line"].max()]))
    with pytest.warns(DescentWarning, match="far outside"):
        assert model.predict(ends.with_columns(line=pl.Series([-1e300, 1e300]))) == pytest.approx(
            model.predict(ends)
        )


@pytest.mark.parametrize("epochs", [None, 1])
@pytest.mark.filterwarnings("ignore:The fit stopped")
def test_a_monotone_curve_is_the_best_that_never_falls(epochs):
    X, truth, random = table()
    wave = X["wave"].to_numpy()
    bumpy = np.sin(2 * wave) + wave / 2
    y = truth - np.sin(wave) + bumpy + 0.2 * random.normal(size=len(X))
    model = AdditiveRegressor(monotone={"wave": "up", "line": "down"}, epochs=epochs).fit(
        X, y - 0.6 * X["line"]
    )
    assert model.effect("wave")["effect"].diff().min() >= 0 >= model.effect("line")["effect"].diff().max()
    if epochs is None:
        best = IsotonicRegression().fit_transform(wave, bumpy)
        assert error(model.contributions(X)["wave"].to_numpy(), best - best.mean()) < 0.06


def test_it_saves_and_pickles_whole(paired, tmp_path):
    X, _, model = paired
    model.save(tmp_path / "model")
    for other in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(other.predict(X), model.predict(X))
        assert np.array_equal(other.predict_interval(X), model.predict_interval(X))
        assert other.summary().equals(model.summary())
        assert other.effect("wave", "town").equals(model.effect("wave", "town"))
        assert other.run_.params == model.run_.params


def test_the_kernel_predicts_as_the_array_code_does(paired, monkeypatch):
    X, _, model = paired
    expected = model.predict(X)
    monkeypatch.setattr("downslope.models.additive.model.ADDITIVE_PREDICTION", 0)
    assert model.predict(X) == pytest.approx(expected, abs=1e-12)


def test_rows_on_disk_give_the_same_model(paired, tmp_path, monkeypatch):
    X, y, model = paired
    monkeypatch.setattr("downslope.engines.disk.HELD_CELLS", 100)
    monkeypatch.setattr("downslope.engines.disk.PART_CELLS", 5000)
    X.with_columns(y=y).write_parquet(tmp_path / "rows.parquet")
    lazy = AdditiveRegressor().fit(pl.scan_parquet(tmp_path / "rows.parquet"), "y")
    assert lazy.predict(X) == pytest.approx(model.predict(X), abs=1e-5)


def test_rows_in_dask_give_the_same_model(paired):
    frames = pytest.importorskip("dask.dataframe")
    X, y, _ = paired
    whole, options = X.with_columns(y=y).to_pandas(), {"pairs": [("wave", "town")]}
    spread = AdditiveRegressor(**options).fit(frames.from_pandas(whole, npartitions=2), "y")
    assert spread.predict(X) == pytest.approx(AdditiveRegressor(**options).fit(X, y).predict(X), abs=1e-5)


@pytest.mark.parametrize("seed", range(30))
def test_odd_small_tables_fit_and_add_up(seed):
    random = np.random.default_rng(seed)
    rows = int(random.choice([2, 3, 10, 60]))
    X = np.column_stack(
        [np.ones(rows), random.integers(0, 2, rows), random.standard_cauchy(rows), random.poisson(0.2, rows)]
    )[:, random.permutation(4)[: random.integers(1, 5)]]
    X[random.random(X.shape) < random.choice([0, 0.5])] = np.nan
    y = [np.ones(rows), np.nan_to_num(X[:, 0]), random.normal(size=rows)][seed % 3]
    model = AdditiveRegressor("huber" if seed % 2 else "squared").fit(X, y)
    assert model.contributions(X).sum_horizontal().to_numpy() == pytest.approx(model.predict(X))
    assert error(model.predict(X), y) <= 1.5 * y.std() + 1e-9


def test_a_sparse_matrix_is_a_table_with_zeros():
    random = np.random.default_rng(0)
    X = random.exponential(size=(3000, 3)) * (random.random((3000, 3)) < 0.2)
    truth = (X[:, 0] > 0) * 2.0 - np.sqrt(X[:, 1])
    model = AdditiveRegressor().fit(csr_array(X), random.normal(truth, 0.2))
    assert error(model.predict(csr_array(X)), truth) < 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pairs": [("wave", "twon")]}, "no column 'twon'. Did you mean 'town'"),
        ({"pairs": [("wave", "wave")]}, "with itself"),
        ({"pairs": "all"}, "pairs must be"),
        ({"pairs": 1000}, "at most 60"),
        ({"monotone": {"town": "up"}}, "numbers or dates"),
        ({"monotone": {"wave": "rising"}}, "'up', 'down'"),
        ({"monotone": {"wave": "up"}, "pairs": [("wave", "town")]}, "'wave' is monotone"),
        ({"loss": "quantile"}, "smooth loss"),
    ],
)
def test_bad_options_are_named(options, message):
    X, truth, _ = table(50)
    with pytest.raises(InputError, match=message):
        AdditiveRegressor(**options).fit(X, truth)


def test_a_very_wide_table_and_an_infinite_cell_are_refused():
    with pytest.raises(InputError, match="at most 500 columns"):
        AdditiveRegressor().fit(np.eye(501), np.arange(501))
    with pytest.raises(InputError, match="infinite value in row 1"):
        AdditiveRegressor().fit([[1.0], [np.inf], [2.0]], [1, 2, 3])


def test_noise_stays_flat_beside_a_rare_class():
    freedom = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        X = random.normal(size=(5000, 8))
        terms = AdditiveClassifier(pairs=0).fit(X, random.logistic(X[:, 0] - 5) > 0).summary()
        freedom.append(terms.filter(pl.col("term") != "x0")["df"].sum())
    assert np.mean(freedom) < 3


@pytest.mark.filterwarnings("ignore:.*far outside")
def test_growth_under_a_log_link_carries_on_but_does_not_explode():
    days = pl.date_range(date(2020, 1, 1), date(2020, 4, 1), eager=True)
    cases = np.random.default_rng(0).poisson(np.exp(0.1 * np.arange(len(days))))
    model = AdditiveRegressor("poisson").fit({"day": days}, cases)
    soon, far = model.predict({"day": ["2020-04-11", "2030-01-01"]})
    assert soon == pytest.approx(np.exp(10.1), rel=0.05)
    assert far == pytest.approx(10 * np.exp(9.1), rel=0.05)


@pytest.mark.parametrize("wander", [0, 1])
def test_a_forecasts_interval_allows_for_a_trend_that_wanders(wander):
    days, covered = pl.date_range(date(2020, 1, 1), date(2021, 4, 1), eager=True), []
    for random in map(np.random.default_rng, range(15)):
        y = wander * random.normal(size=len(days)).cumsum() + random.normal(size=len(days))
        low, high = (
            AdditiveRegressor().fit({"day": days[:400]}, y[:400]).predict_interval({"day": days[400:]}).T
        )
        covered.append((low < y[400:]) & (y[400:] < high))
    assert 0.8 < np.mean(covered) < 0.97


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Asia/Kolkata"])
def test_the_calendar_goes_by_the_columns_own_time_zone(zone, tmp_path):
    times = pl.datetime_range(datetime(2023, 1, 1), datetime(2023, 11, 30), "1h", time_zone=zone, eager=True)
    truth = 10.0 * times.dt.hour().is_between(9, 16).to_numpy() + 5 * (times.dt.weekday() == 7).to_numpy()
    X, y = pl.DataFrame({"at": times}), truth + np.random.default_rng(0).normal(size=len(times))
    AdditiveRegressor().fit(X[:5000], y[:5000]).save(tmp_path / "m.model")
    model, later = load(tmp_path / "m.model"), X[5000:]  # The clocks go back among these.
    assert model.effect("at (weekday)")["effect"].arg_max() == 6
    assert np.abs(model.predict(later) - truth[5000:]).max() < 0.5
    for other in (later.to_pandas(), later.select(pl.col("at").dt.convert_time_zone("UTC"))):
        assert model.predict(other) == pytest.approx(model.predict(later))
    assert [model.predict(row)[0] for row in later[-30:].to_dicts()] == pytest.approx(
        model.predict(later[-30:])
    )


@pytest.mark.parametrize("unit", [1e-120, 1e120])
def test_the_targets_unit_may_be_extreme(unit):
    X, truth, random = table(300)
    y = truth + random.normal(size=len(X))
    usual = AdditiveRegressor().fit(X, y).predict(X)
    assert AdditiveRegressor().fit(X, y * unit).predict(X) / unit == pytest.approx(usual, abs=1e-6)


def test_one_wild_cell_leaves_a_curve_smooth():
    random = np.random.default_rng(0)
    x = random.normal(size=3000)
    model = AdditiveRegressor().fit({"x": np.append(1e9, x[1:])}, 2 * x + random.normal(size=len(x)))
    assert error(model.predict({"x": x}), 2 * x) < 0.07
    assert model.summary()["df"][0] < 12


def test_an_exact_line_is_a_line_and_nothing_else():
    X = np.random.default_rng(1).normal(size=(200, 3))
    terms = AdditiveRegressor().fit(X, 2 * X[:, 0]).summary()
    assert terms["shape"].to_list() == ["straight", "flat", "flat"]
    assert terms["df"].sum() == pytest.approx(1, abs=0.1)


def test_a_whole_number_on_the_edge_of_wild_stays_there_in_any_unit():
    random = np.random.default_rng(0)
    rooms = np.append(random.integers(1, 5, 500), 7)
    y = np.sqrt(rooms) + 0.3 * random.normal(size=len(rooms))
    usual = AdditiveRegressor().fit({"x": rooms}, y).predict({"x": rooms})
    for x in (1.8 * rooms + 32, 0.1 * rooms, 0.7 - rooms / 3):
        assert AdditiveRegressor().fit({"x": x}, y).predict({"x": x}) == pytest.approx(usual, abs=1e-6)


def test_a_wandering_series_is_not_given_a_season():
    days, freedom = pl.date_range(date(2020, 1, 1), date(2022, 12, 31), eager=True), []
    for random in map(np.random.default_rng, range(3)):
        y = 0.5 * random.normal(size=len(days)).cumsum() + random.normal(size=len(days))
        freedom.append(
            AdditiveRegressor().fit({"day": days}, y).summary().filter(term="day (season)")["df"][0]
        )
    assert np.mean(freedom) < 25
