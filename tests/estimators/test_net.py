import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from downslope import DescentWarning, InputError, NetClassifier, NetRegressor, load
from downslope.models.net.training import replay
from downslope.tables.block import Block

EXCUSED = dict.fromkeys(
    (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")),
    "Repeated rows fall into other batches than weighted ones.",
)


@parametrize_with_checks([NetRegressor(), NetClassifier()], expected_failed_checks=lambda _: EXCUSED)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def priced(r, rows):
    X = r.normal(2000, 500, (rows, 2))
    return X, 3e5 + 1e5 * np.abs(X[:, 0] - 2000) / 500 + 100 * X[:, 1] + r.normal(0, 1e4, rows)


@pytest.mark.parametrize("size", [1, 100])
def test_one_pass_over_chunks_in_raw_units(size, r):
    net, chunks = NetRegressor((32, 32), members=2), 150 if size == 1 else 60
    for _ in range(chunks):
        net.partial_fit(*priced(r, size))
    assert net.score(*priced(r, 1000)) > (0.7 if size == 1 else 0.97)
    assert net.run_.epochs == chunks


def test_a_stream_sorted_by_class_with_levels_that_come_late(r):
    y = np.repeat(["a", "b", "c"], 1500)
    X = pd.DataFrame({"x": r.normal(size=4500) + 4 * (y == "b"), "town": np.where(y == "c", "late", "early")})
    net = NetClassifier((32, 32, 32), members=2)
    for first in range(0, 4500, 150):
        net.partial_fit(X[first : first + 150], y[first : first + 150], classes=["a", "b", "c"])
    assert net.score(X, y) > 0.95


def test_passes_over_one_table_are_the_epochs_of_a_plain_net(r):
    X, y = priced(r, 40)
    net = NetRegressor((4,), "tanh", learning_rate=0.05, epochs=6)
    expected = net.fit(X, y).predict(X)
    net = NetRegressor(**net.get_params())
    for _ in range(6):
        net = pickle.loads(pickle.dumps(net.partial_fit(X, y)))
    assert_allclose(net.predict(X), expected, rtol=1e-5)


@pytest.mark.parametrize("has_classes", [False, True])
def test_a_loaded_net_goes_on_from_where_it_was(has_classes, r, tmp_path):
    X, y = priced(r, 500)
    y, net = (y > np.median(y), NetClassifier()) if has_classes else (y, NetRegressor(loss="huber"))
    net.fit(X, y).save(tmp_path / "net")
    later = load(tmp_path / "net").partial_fit(X[:20], y[:20])
    assert later.run_.epochs == net.run_.epochs + 1
    assert later.score(X, y) == pytest.approx(net.score(X, y), abs=0.03)
    later.save(tmp_path / "later")
    assert_allclose(load(tmp_path / "later").model_.expect(X), later.model_.expect(X))


def test_a_chunk_that_is_refused_or_overflows_changes_nothing(r):
    X, y = priced(r, 1200)
    with pytest.raises(InputError, match="needs classes="):
        NetClassifier().partial_fit(X, y > 6e5)
    net = NetRegressor((8,), learning_rate=0.01).partial_fit(X, y)
    before = net.predict(X)
    with pytest.raises(InputError, match="infinite"):
        net.partial_fit([[np.inf, 0]], [1])
    with pytest.warns(DescentWarning, match="too big"):
        net.set_params(learning_rate=1e9).partial_fit(X, y)
    assert_allclose(net.predict(X), before)


def test_a_chunk_that_overflows_is_not_replayed(r):
    X, y = priced(r, 1200)
    net = NetRegressor((8,), members=1).partial_fit(X, y)
    with pytest.warns(DescentWarning, match="overflowed"):
        net.partial_fit(X[:200], y[:200] * 1e30)
    assert net.partial_fit(X, y).run_.stop == "budget"


def test_an_early_chunk_that_is_refused_leaves_the_earlier_levels_in_place(r):
    X, y = pd.DataFrame({"town": [*"mz"] * 50}), np.tile([0.0, 1.0], 50)
    nets = [NetRegressor((8,), members=1).partial_fit(X, y) for _ in range(2)]
    with pytest.raises(InputError, match="larger units"):
        nets[0].partial_fit(X.assign(town="a"), y * 1e200)
    assert_array_equal(*(net.partial_fit(X, y).predict(X) for net in nets))


def test_a_change_of_options_keeps_the_rows_so_far(r):
    X, y = priced(r, 600)
    nets = [NetRegressor((8,), members=1, n_jobs=jobs).partial_fit(X[:1], y[:1]) for jobs in (1, 2)]
    assert_array_equal(*(net.set_params(n_jobs=2).partial_fit(X, y).predict(X) for net in nets))
    with pytest.raises(InputError, match="fitted with the squared loss"):
        nets[0].set_params(loss="poisson").partial_fit(X, y)


def test_the_rows_kept_for_replay_are_an_even_sample(r, monkeypatch):
    monkeypatch.setattr(replay, "KEPT_ROWS", 1000)
    kept, rows = replay.Replay(), Block(np.arange(20_000.0)[:, None], np.empty((20_000, 0), np.int32), 0)
    for chunk in rows.pieces(30):
        kept.add(chunk, r)
    assert len(kept.blocks[0]) == 1000 <= sum(map(len, kept.blocks)) < 1100
    assert_allclose(np.histogram(kept.blocks[0].numbers, 4, (0, 20_000))[0], 250, atol=60)


def test_a_stream_whose_target_is_zero_at_first(r):
    (X, y), net = priced(r, 1500), NetRegressor((32, 32), members=1)
    net.partial_fit(X - [0, 1e4], np.zeros(1500))
    for _ in range(10):
        net.partial_fit(X, y)
    assert net.score(X, y) > 0.8


@pytest.mark.parametrize("at_first", [2020.0, np.nan])
@pytest.mark.parametrize("unit", [1e-6, 1.0])
def test_a_column_that_starts_to_vary_late_gets_a_scale_of_its_own(at_first, unit, r):
    net = NetRegressor((16,), members=1)
    for year in [np.full(1200, at_first), *r.integers(2020, 2023, (10, 600))]:
        x = r.normal(size=len(year))
        X, y = np.c_[x, year * unit], x + np.nan_to_num(year - 2020)
        net.partial_fit(X, y)
    assert net.score(X, y) > 0.95


def test_a_stream_goes_on_from_a_memory_mapped_pickle(r, tmp_path):
    X, y = priced(r, 1200)
    net = NetRegressor((8,), members=1).partial_fit(X, y)
    joblib.dump(net, tmp_path / "net")
    mapped = joblib.load(tmp_path / "net", mmap_mode="r")
    assert_array_equal(mapped.partial_fit(X, y).predict(X), net.partial_fit(X, y).predict(X))


@pytest.mark.parametrize("drifting", ["number", "level", "target"])
def test_replay_fades_in_a_steady_stream_and_comes_back_when_it_drifts(drifting, r, monkeypatch):
    def replayed(move=None):
        numbers = np.c_[r.normal(1e9, 1, 500) + (move == "number"), np.full((500, 2), [0.1, np.nan])]
        codes, target = r.integers(0, 5 - 2 * (move == "level"), (500, 1)), r.random(500) + (move == "target")
        with np.errstate(all="ignore"):
            count = len(kept.mixed_into(block := Block(numbers, codes, 6, target), r)) - len(block)
        kept.add(block, r)
        return count

    monkeypatch.setattr(replay, "KEPT_ROWS", 1000)
    kept = replay.Replay()
    counts = [replayed() for _ in range(60)]
    assert counts[3] == 1000
    assert max(counts[40:]) < 120
    assert [replayed(drifting) for _ in range(3)][-1] == 1000
