"""Each rate that a net's warning names is followed, and must then work."""

import re

import numpy as np
import pytest

from downslope import NetClassifier, NetRegressor
from downslope.models.net.training import trials

pytestmark = pytest.mark.filterwarnings("ignore::downslope.DescentWarning")


def follow(face, X, y, bad, **options):
    """The kind of the finding. The net at the named rate must be silent, and beat a constant."""
    (finding,) = face(learning_rate=bad, **options).fit(X, y).run_.findings
    rate, promised = re.search(r"Try (\S+), which brought the loss to (\S+) ", finding.message).groups()
    again = face(learning_rate=float(rate), **options).fit(X, y)
    assert not again.run_.findings
    assert again.score(X, y) > 0.6
    return finding.kind, again.run_.loss / float(promised.replace(",", ""))


@pytest.fixture
def rows(r):
    X = r.normal(size=(240, 3))
    return X, X[:, 0] + X[:, 1] * X[:, 2] / 2 + r.normal(size=240) / 5


@pytest.mark.parametrize("method", ["gd", "momentum", "adam"])
@pytest.mark.parametrize("loss", ["squared", "huber", "poisson", "gamma", "tweedie", 2, 3])
def test_for_every_loss_and_method(loss, method, rows):
    X, y = rows
    face, y = (
        (NetClassifier, np.digitize(y, [0, 1][: loss - 1]))
        if loss in (2, 3)
        else (NetRegressor, np.exp(y / 3))
    )
    options = {"method": method, "epochs": 25, "batch_size": 24} | ({} if loss in (2, 3) else {"loss": loss})
    for bad, kind in ((1e-8, "rate_too_small"), (300, "rate_too_big")):
        assert follow(face, X, y, bad, hidden_layer_sizes=(16, 16), **options) == (
            kind,
            pytest.approx(1, 2e-3),
        )


def test_a_rate_that_learns_nothing_without_blowing_up_is_too_big(rows):
    X, y = rows[0], rows[1] > 0.3
    options = {"method": "adam", "batch_size": 24, "epochs": 30}
    assert "next to nothing" in NetClassifier(learning_rate=0.5, **options).fit(X, y).run_.explain()
    assert follow(NetClassifier, X, y, 0.5, **options)[0] == "rate_too_big"


def test_a_run_too_long_to_repeat_gets_a_rate_that_lasts(rows, monkeypatch):
    monkeypatch.setattr(trials, "TRIAL_WORK", 0)
    assert follow(NetRegressor, *rows, 5, batch_size=6, epochs=20)[0] == "rate_too_big"


def test_a_good_rate_is_not_blamed_for_a_target_of_noise(r):
    X, y = r.normal(size=(2000, 2)), r.normal(size=2000)
    for rate in (0.001, 0.1):
        assert not NetRegressor((4,), learning_rate=rate, epochs=12).fit(X, y).run_.findings
