import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

from downslope import InputError, LinearClassifier, LinearRegressor, load
from downslope.cli import main

SAVED = Path(__file__).parent / "saved"


@pytest.fixture
def frame(r):
    return pl.DataFrame(
        {"x": r.normal(size=90), "k": r.choice(["a", "é<b>"], 90), "code": r.integers(0, 3, 90)}
    )


@pytest.fixture
def path(frame, tmp_path):
    LinearRegressor().fit(frame, "x").save(tmp_path / "m.model")
    return tmp_path / "m.model"


@pytest.mark.parametrize(
    "model",
    [
        LinearRegressor("huber", fixed={"intercept": 1.0}, categories=("code",)),
        LinearRegressor("tweedie", power=np.float64(1.2), alpha=0.1, bounds={0: (None, 0.5)}),
        LinearClassifier(class_weight={1: 2}, categories=[2], method="adam", epochs=20),
    ],
    ids=["huber", "tweedie", "softmax"],
)
def test_a_model_comes_back_whole(model, frame, r, tmp_path):
    frame[3, "x"] = None
    model.fit(frame, r.integers(0, 3, 90)).save(tmp_path / "m")
    for copy in (load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert type(copy) is type(model)
        assert copy.get_params() == model.get_params()
        assert_array_equal(copy.predict(frame), model.predict(frame))
        assert_array_equal(copy.coefficient_names_, model.coefficient_names_)
        assert copy.run_.explain() == model.run_.explain()
        assert copy.run_.history.loss == model.run_.history.loss
        assert_array_equal(copy.run_.history.gradient[1]["coef"], model.run_.history.gradient[1]["coef"])


def test_a_callback_is_left_out(frame, tmp_path):
    LinearRegressor(callback=lambda run: False).fit(frame, "x").save(tmp_path / "m")
    assert load(tmp_path / "m").callback is None


def test_no_damage_goes_unnoticed(path, frame, r):
    whole, right = path.read_bytes(), load(path).predict(frame)
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in r.choice(len(whole), 150)]
    for damaged in [b"", whole[:-1], whole[:100], pickle.dumps(right), *flipped]:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"m\.model"):
            load(path)


def test_a_newer_file_asks_for_an_upgrade(path):
    safetensors.numpy.save_file({"a": np.ones(1)}, path, {"format": "downslope-model", "version": "3"})
    with pytest.raises(InputError, match="newer downslope"):
        load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    before, model = path.read_bytes(), load(path)

    def fill_the_disk(draft, _):
        draft.write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("file", sorted(SAVED.glob("*.model")), ids=lambda file: file.stem)
def test_files_of_every_released_format_still_open(file):
    expected = json.loads((SAVED / "expected.json").read_text())[file.stem]
    model, rows = load(file), pl.read_csv(SAVED / "rows.csv", try_parse_dates=True)
    assert_allclose(getattr(model, "predict_proba", model.predict)(rows), expected["predictions"], rtol=1e-4)
    assert (model.run_.epochs, model.run_.loss) == (expected["epochs"], expected["loss"])
    assert [finding.kind for finding in model.run_.findings] == expected["findings"]


def test_the_command_line_reads_a_released_file(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["predict", str(SAVED / "v1-linear-command-line.model"), str(SAVED / "rows.csv")])
    expected = json.loads((SAVED / "expected.json").read_text())["v1-linear-command-line"]["predictions"]
    assert_allclose(pl.read_csv(capsys.readouterr().out.encode())["prediction"], expected, rtol=1e-5)
