"""Nets as users meet them: raw tables, odd units, plain nets, and descents that go wrong."""

import pickle
import subprocess
import sys
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_tweedie_deviance

from downslope import DescentWarning, InputError, NetClassifier, NetRegressor, load
from downslope.engines import disk
from downslope.models.net.backends import arrays
from downslope.models.net.backends.backprop import with_bins
from downslope.models.net.backends.compiled import CompiledTrainer
from downslope.models.net.fitting import fit_net
from downslope.models.net.knots import Knots
from downslope.models.net.options import NetOptions
from downslope.models.net.scaling import column_stats
from downslope.models.net.training import shards
from downslope.models.net.training.pace import should_stop_early
from downslope.models.storage import save_model
from downslope.tables.inputs import read_inputs

XOR = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])


def wavy(r, rows=600, noise=0.1):
    X = r.normal(size=(rows, 3))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + noise * r.normal(size=rows)


def kinds(model):
    return [finding.kind for finding in model.run_.findings]


@pytest.mark.parametrize("activation", ["tanh", "relu", "logistic"])
@pytest.mark.parametrize("rate", [None, 0.5])
def test_a_plain_net_learns_xor(activation, rate):
    options = {"method": "gd", "learning_rate": rate} if rate or activation != "logistic" else {}
    assert_array_equal(
        NetClassifier((8,), activation, members=1, **options).fit(*XOR).predict(XOR[0]), XOR[1]
    )


def test_a_hand_set_rate_is_textbook_backpropagation(r):
    X, y = wavy(r, 50)
    net = NetRegressor((4,), "tanh", method="gd", learning_rate=0.1, epochs=5).fit(X * 30 + 7, y * 100)
    first, shift, second, last = (part.astype(float) for part in net.run_.history.params[0].values())
    inputs, target = (X - X.mean(0)) / X.std(0), ((y - y.mean()) / y.std())[:, None]
    for epoch in range(5):
        hidden = np.tanh(inputs @ first + shift)
        error = hidden @ second + last - target
        assert net.run_.history.loss[epoch] == pytest.approx((error**2).mean() * (100 * y.std()) ** 2, 1e-4)
        passed = 2 * error / 50 @ second.T * (1 - hidden**2)
        second, last = second - 0.1 * hidden.T @ (2 * error / 50), last - 0.1 * 2 * error.mean()
        first, shift = first - 0.1 * inputs.T @ passed, shift - 0.1 * passed.sum(0)
    assert_allclose(net.run_.params["weights 1"], first, atol=1e-5)
    assert net.run_.loss == pytest.approx(np.mean((net.predict(X * 30 + 7) - y * 100) ** 2), 1e-4)


@pytest.mark.parametrize(("scale", "shift"), [(3e5, 3e5), (1e-9, 0), (1, 1.7e9), (1e100, 0)])
def test_units_do_not_matter(scale, shift, r):
    (X, y), (X_new, y_new) = wavy(r), wavy(r)
    usual = NetRegressor().fit(X, y).score(X_new, y_new)
    net = NetRegressor().fit(X * scale + shift, y * scale + shift)
    assert usual > 0.9
    assert net.score(X_new * scale + shift, y_new * scale + shift) == pytest.approx(usual, abs=0.02)


def test_storage_threads_and_idle_rows_do_not_change_the_model(r):
    X, y = wavy(r, 200)
    X[r.random(X.shape) < 0.3] = 0
    expected = NetRegressor(n_jobs=1).fit(X, y).predict(X)
    frozen = np.asfortranarray(X)
    frozen.flags.writeable = False
    for given in (X, frozen, scipy.sparse.csc_array(X), pl.DataFrame(X)):
        assert_array_equal(NetRegressor(n_jobs=3).fit(given, y).predict(X), expected)
    wild = NetRegressor().fit(np.r_[X, X + 1e12], np.r_[y, y * 1e9], np.repeat([4, 0], 200))
    assert_array_equal(wild.predict(X), expected)
    assert not np.array_equal(NetRegressor(random_state=1).fit(X, y).predict(X), expected)


def test_rare_positives_are_calibrated(r):
    X = r.normal(size=(8000, 4))
    chance = 1 / (1 + np.exp(4.4 - 1.5 * X[:, 0]))
    y = r.random(8000) < chance
    found = NetClassifier().fit(X[:1900], y[:1900]).predict_proba(X[1900:])[:, 1]
    assert log_loss(y[1900:], found) < 1.08 * log_loss(y[1900:], chance[1900:])
    assert found.mean() == pytest.approx(y.mean(), abs=0.01)


def test_nine_rows_and_a_class_of_one_row(r):
    X, new = np.arange(9.0)[:, None], r.uniform(0, 8, (200, 1))
    assert log_loss(new[:, 0] > 4.5, NetClassifier().fit(X, X[:, 0] > 4.5).predict_proba(new)) < 0.4
    net = NetClassifier().fit(new, np.r_[["odd"], np.where(new[1:, 0] > 4, "high", "low")])
    assert list(net.classes_) == ["high", "low", "odd"]
    assert list(net.predict([[1], [7]])) == ["low", "high"]


def test_weights_move_the_fit(r):
    X, y = r.normal(size=(1000, 1)), r.random(1000) < 0.2
    for net in (NetClassifier(class_weight="balanced").fit(X, y), NetClassifier().fit(X, y, 1 + 3 * y)):
        assert net.predict_proba(X)[:, 1].mean() == pytest.approx(0.5, abs=0.06)


def test_huber_shrugs_off_wild_targets(r):
    X, y = wavy(r)
    net = NetRegressor(loss="huber").fit(X, np.where(r.random(600) < 0.1, 1e6, y))
    assert net.score(*wavy(r)) > 0.8


def test_hubers_scale_survives_errors_of_exactly_zero():
    X = np.zeros((20, 1))
    net = NetRegressor((4,), loss="huber", learning_rate=0.1, epochs=5).fit(X, np.full(20, 7.0))
    assert net.model_.loss.shape > 0
    assert_allclose(net.predict(X), 7)


def test_one_wild_cell_does_not_flatten_its_column(r):
    X, y = wavy(r)
    X[0] = 1e9
    assert NetRegressor().fit(X, y).score(*wavy(r)) > 0.85


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_log_link_losses_are_recorded_in_the_users_units(loss, power, r):
    X, signal = wavy(r, 500, 0)
    y = r.gamma(9, 500 * np.exp(signal / 2) / 9)
    net = NetRegressor(loss=loss).fit(X[:400], y[:400], X_val=X[400:], y_val=y[400:])
    deviance = mean_tweedie_deviance(y[400:], net.predict(X[400:]), power=power)
    assert net.run_.point.validation_loss == pytest.approx(deviance / 2, 1e-3)
    assert net.run_.point.validation_loss == min(net.run_.history.validation_loss)
    assert deviance < 0.7 * mean_tweedie_deviance(y[400:], np.full(100, y.mean()), power=power)
    plain = NetRegressor((4,), loss=loss, learning_rate=0.05, epochs=9).fit(X, y)
    assert plain.run_.loss == pytest.approx(mean_tweedie_deviance(y, plain.predict(X), power=power) / 2, 1e-3)


def test_an_exposure_is_an_offset(r):
    X, years = r.normal(size=(1500, 2)), r.uniform(100, 9000, 1500)
    mean = years * np.exp(np.abs(X[:, 0]) - 8)
    options = NetOptions(loss="poisson")
    model = fit_net(options.pose(X, r.poisson(mean), None, np.log(years)), options)
    assert mean_poisson_deviance(mean, model.predict(X, np.log(years))) < 0.05


@pytest.mark.parametrize("most_slots", [30_000, 700])
def test_a_category_with_many_levels(most_slots, r, monkeypatch):
    monkeypatch.setattr(column_stats, "MOST_SLOTS", most_slots)
    codes, effects = (2000 * r.random(9000) ** 3).astype(int), r.normal(3, 1, 2000)
    X, y = pd.DataFrame({"shop": codes.astype(str)}), effects[codes] + r.normal(size=9000) / 5
    net = NetRegressor((16, 16)).fit(X[:8000], y[:8000])
    with pytest.warns(DescentWarning, match="never saw"):
        assert net.score(X[8000:], y[8000:]) > (0.65 if most_slots > 2000 else 0.45)
    with pytest.warns(DescentWarning, match="never saw"):
        assert net.predict(pd.DataFrame({"shop": ["new"]})) == pytest.approx(y.mean(), abs=0.3)


def test_a_wide_sparse_matrix(r):
    X = scipy.sparse.random_array((1500, 40_000), density=3e-4, rng=0).tolil()
    y = r.integers(0, 3, 1500)
    X[np.arange(1500), 1000 * y + r.integers(0, 20, 1500)] = 50
    net = NetClassifier(members=2, epochs=6).fit(X[:1200], y[:1200])
    assert net.score(X[1200:], y[1200:]) > 0.9
    assert_allclose(net.predict_proba(X[:5].toarray()), net.predict_proba(X[:5]))


def test_missing_cells_carry_information_and_idle_columns_are_named(r):
    y = r.random(300) < 0.5
    X = pd.DataFrame({"a": np.where(y, np.nan, 1.0), "same": 5.0, "empty": np.nan})
    net = NetClassifier().fit(X, y)
    assert net.score(X.assign(same=-1e6), y) == 1
    assert "'same' and 'empty' never change" in net.run_.explain()
    assert_allclose(NetRegressor().fit(X, np.full(300, 7.0)).predict(X), 7)


@pytest.mark.filterwarnings("ignore:.*far outside the fitted range")
def test_one_row_and_many_rows_get_the_same_predictions(r):
    X = r.normal(size=(2500, 12))
    X[::7, 0], X[:, 1] = np.nan, X[:, 1] > 0
    net = NetRegressor(epochs=2).fit(X, X[:, 2] * X[:, 3])
    new = np.r_[X[:8], X[:3] * 1e30, X[:3] * 5]
    together = net.predict(np.tile(new, (700, 1)))[-len(new) :]
    assert_allclose([net.predict(row[None])[0] for row in new], together, atol=1e-3)


@pytest.mark.parametrize("kind", ["table", "sparse", "plain"])
def test_the_kernel_predicts_as_the_array_code_does(kind, r):
    X = pd.DataFrame(r.normal(size=(4000, 3))).add_prefix("x").assign(town=r.choice([*"abc"], 4000))
    X.loc[::7, "x0"], X.loc[3500:, "town"] = np.nan, None
    X = scipy.sparse.random_array((4000, 600), density=0.01, rng=0).tocsr() if kind == "sparse" else X
    options = NetOptions(loss="log", epochs=3, dropout=0.2, method="adam" if kind == "plain" else "auto")
    model = fit_net(options.pose(X[:300], r.integers(0, 3, 300)), options)
    found = [replace(model, compile_from=0, options={"n_jobs": jobs}).expect(X) for jobs in (1, 3)]
    assert_array_equal(*found)
    assert_allclose(found[0], model.expect(X), atol=1e-5)


def test_tabulated_knots_add_what_the_bins_would(r):
    X = np.c_[r.lognormal(size=300), r.random(300) < 0.5, r.integers(0, 4, 300), r.normal(size=300)]
    model = NetRegressor(epochs=1).fit(X, X[:, 0]).model_
    scaler = model.scaler
    numbers = scaler.scale(model.encoding.encode(read_inputs(np.r_[X, X * 1e30, -X])), model.encoding).numbers
    weights = r.normal(size=(2, scaler.bins.shape[1], 5))
    heights = with_bins(np, numbers.astype(float), scaler.bin_sources, scaler.bins)[:, scaler.numbers :]
    assert_allclose(Knots.of(scaler, weights).added(numbers.astype(float)), heights @ weights, atol=1e-5)


@pytest.mark.parametrize(
    ("loss", "rate"), [("squared", 3.0), ("squared", 1e4), ("squared", 1e30), ("poisson", 50.0)]
)
@pytest.mark.filterwarnings("ignore:.*far outside the fitted range")
def test_a_rate_too_big_is_explained_and_predictions_stay_finite(loss, rate, r):
    X, y = wavy(r, 200)
    with pytest.warns(DescentWarning, match="is too big"):
        net = NetRegressor((16, 16), loss=loss, learning_rate=rate, epochs=50).fit(X, np.exp(y))
    assert kinds(net) == ["rate_too_big"]
    assert np.isfinite(net.predict(X * 10)).all()


def test_a_rate_too_small_is_explained(r):
    with pytest.warns(DescentWarning, match="rate 1e-07 is too small"):
        NetRegressor((8,), learning_rate=1e-7, epochs=50).fit(*wavy(r))


def test_a_rate_of_our_own_that_overflows_is_lowered(r):
    X = r.normal(size=(200, 1)).repeat(300, axis=1)
    net = NetRegressor((64, 64), "identity", method="gd", epochs=30).fit(X, X[:, 0])
    assert net.run_.settings["learning_rate"] < 0.1
    assert net.score(X, X[:, 0]) > 0.99


def test_overfitting_is_found_and_warns_only_if_it_spoils_the_result(r):
    X, y = wavy(r, 300, noise=2)
    net = NetRegressor(epochs=200).fit(X, y)
    assert kinds(net) == ["overfit"]
    assert net.run_.kept_epoch == np.argmin(net.run_.history.validation_loss) < net.run_.epochs < 200
    with pytest.warns(DescentWarning, match="memorise"):
        NetRegressor((64, 64), method="adam", learning_rate=0.01, epochs=300).fit(
            X[:100], y[:100], X_val=X[100:], y_val=y[100:]
        )


def test_a_validation_loss_that_climbs_is_given_up_sooner_than_a_level_one():
    assert not should_stop_early([2, 1, *[1.1] * 19], budget=100)
    assert should_stop_early([2, 1, *[1.1] * 20], budget=100)
    assert not should_stop_early([2, 1, *[1.001] * 39], budget=100)
    assert should_stop_early([2, 1, *[1.001] * 40], budget=100)


def test_ctrl_c_keeps_the_best_weights(r):
    def press(run):
        if run.epochs == 12:
            raise KeyboardInterrupt

    X, y = wavy(r, 300, noise=2)
    with pytest.warns(DescentWarning, match="Interrupted after 12 epochs"):
        net = NetRegressor(callback=press).fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    assert net.run_.stop == "interrupted"
    assert np.mean((net.predict(X[200:]) - y[200:]) ** 2) == pytest.approx(
        min(net.run_.history.validation_loss), 1e-4
    )


def test_a_small_net_can_be_redrawn_at_each_epoch_after_loading(r, tmp_path):
    X, y = wavy(r, 100)
    NetRegressor((5,), learning_rate=0.05, epochs=20).fit(X, y).save(tmp_path / "net")
    model = load(tmp_path / "net").model_
    redrawn = [
        np.mean((model.at(point.params).predict(X) - y) ** 2) for point in model.run.history.points.values()
    ]
    assert_allclose(redrawn, model.run.history.loss, rtol=1e-4)


def test_a_saved_net_is_no_larger_than_its_weights_and_predicts_without_the_compiler(r, tmp_path):
    X, y = wavy(r, 2500)
    net = NetClassifier(epochs=2).fit(X, np.digitize(y, [-0.5, 0.5]))
    net.save(tmp_path / "net")
    assert (tmp_path / "net").stat().st_size < 4.5 * net.run_.point.params.size
    for copy in (load(tmp_path / "net"), pickle.loads(pickle.dumps(net))):
        assert_array_equal(copy.predict_proba(X), net.predict_proba(X))
    program = (
        "import sys; from downslope.models.storage import load_model; import downslope.models.net.fitting;"
        "load_model(sys.argv[1]).predict([[1, 2, 3]]); assert not {'numba', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "net"], check=True)


@pytest.mark.parametrize("name", ["level_slots", "bin_starts"])
@pytest.mark.parametrize("factor", [-1, 9])
def test_a_file_whose_positions_lie_outside_its_weights_is_refused(name, factor, r, tmp_path):
    X, y = wavy(r, 100)
    model = NetRegressor(epochs=1).fit(pd.DataFrame(X).assign(kind=[*"ab"] * 50), y).model_
    save_model(model, tmp_path / "net")  # This measures all that needs a sound model.
    scaler = replace(model.scaler, **{name: factor * getattr(model.scaler, name)})
    save_model(replace(model, scaler=scaler), tmp_path / "net")
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "net")


@pytest.mark.parametrize("most_pieces", [3, 128])
def test_a_sorted_file_is_fitted_from_disk(most_pieces, r, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "MOST_PIECES", most_pieces)
    monkeypatch.setattr(disk, "HELD_CELLS", 100)
    monkeypatch.setattr(disk, "PART_CELLS", 2000)
    monkeypatch.setattr(shards, "SHARD_CELLS", 3000)
    X, y = wavy(r, 2400)
    frame = pl.DataFrame(X).with_columns(kind=pl.Series(r.choice([*"abc"], 2400)), y=y)
    frame = frame.with_columns(pl.col("y") + (pl.col("kind") == "a"))
    frame[:1900].sort("y").write_parquet(tmp_path / "rows.parquet")
    nets = [NetRegressor(n_jobs=jobs).fit(pl.scan_parquet(tmp_path / "rows.parquet"), "y") for jobs in (1, 2)]
    assert nets[0].score(frame[1900:], frame["y"][1900:]) > 0.95
    assert_array_equal(nets[0].predict(frame), nets[1].predict(frame))


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_gpu_follows_the_cpu(classes, cupy, r, monkeypatch):
    monkeypatch.setattr(arrays, "GROUP_NUMBERS", 15_000)
    if not hasattr(cupy, "fuse"):  # The stand-in then runs the very functions that CuPy would trace.
        monkeypatch.setattr(cupy, "fuse", lambda kernel_name: lambda function: function, raising=False)
        arrays.fused.cache_clear()
    X, y = wavy(r, 200)
    X, y = (
        pd.DataFrame(X).assign(kind=r.choice([*"abc"], 200)),
        np.digitize(y, [0, 0.7][: classes - 1]) if classes else y,
    )
    net = (NetClassifier if classes else NetRegressor)((8, 8), members=3, dropout=0.1, epochs=3)
    on_cpu = net.fit(X, y).model_.expect(X)
    assert_allclose(net.set_params(device="cuda").fit(X, y).model_.expect(X), on_cpu, atol=2e-3)


@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_rows_on_a_gpu_are_learnt_there(call, cupy, r, monkeypatch, tmp_path):
    X, y = wavy(r, 200)
    on_cpu = getattr(NetRegressor((8,), epochs=3), call)(X, y).predict(X)
    with monkeypatch.context() as patch:
        patch.setattr(CompiledTrainer, "_learn", None)
        net = getattr(NetRegressor((8,), epochs=3), call)(cupy.asarray(X), cupy.asarray(y))
    assert_allclose(net.predict(cupy.asarray(X)), on_cpu, atol=2e-3)
    net.save(tmp_path / "net")
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert load(tmp_path / "net").partial_fit(X, y).run_.epochs == net.run_.epochs + 1


@pytest.mark.parametrize(
    ("options", "extra", "message"),
    [
        ({"hidden_layer_sizes": (8, 0)}, {}, "hidden_layer_sizes must be a whole number"),
        ({"hidden_layer_sizes": "gamma"}, {}, "Write loss='gamma'"),
        ({"hidden_layer_sizes": "64"}, {}, "must list widths"),
        ({"hidden_layer_sizes": (10**5, 10**5)}, {}, "the limit is"),
        ({"activation": "rellu"}, {}, "Did you mean 'relu'"),
        ({"dropout": 1}, {}, "dropout must be"),
        ({"members": 0}, {}, "members must be"),
        ({}, {"X_val": XOR[0]}, "go together"),
        ({}, {"X_val": [[1, np.inf]], "y_val": [1]}, "In X_val and y_val: Column 'x1' has an infinite"),
    ],
)
def test_refusals(options, extra, message):
    with warnings.catch_warnings(action="error"), pytest.raises(InputError, match=message):
        NetRegressor(**options).fit(*XOR, **extra)


def test_a_target_whose_squares_overflow_is_refused():
    with pytest.raises(InputError, match="larger units"):
        NetRegressor().fit(XOR[0], XOR[1] * 1e200)
