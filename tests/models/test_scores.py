import numpy as np
import pytest
from sklearn import metrics

from downslope import InputError
from downslope.models.losses import log_loss, regression_loss
from downslope.models.scores import Tally, accuracy, r_squared, scores, tally
from downslope.tables.parts import Part


@pytest.mark.parametrize(
    "loss", [regression_loss("squared"), regression_loss("poisson"), log_loss(2), log_loss(3)]
)
def test_chunks_add_up_to_the_whole(loss, r):
    raw, target = r.normal(size=(loss.outputs, 90)), np.sort(r.integers(0, max(2, loss.outputs), 90)) * 1.0
    weight = r.integers(0, 3, 90) * (np.arange(90) >= 10) * 1.0
    raw[:, weight == 0] = 1e300
    chunks = [slice(0, 10), slice(10, 11), slice(11, 11), slice(11, 50), slice(50, 90)]
    total = sum((tally(loss, raw[:, each], target[each], weight[each]) for each in chunks), Tally())
    kept = weight > 0
    assert total.rows == 90
    assert total.scores() == pytest.approx(scores(loss, raw[:, kept], target[kept], weight[kept]), 1e-12)


@pytest.mark.parametrize(
    ("target", "predicted"), [([1, 2, 7], [2, 2, 5]), ([3] * 3, [3] * 3), ([3] * 3, [3, 3, 4])]
)
def test_score_is_scikit_learns(target, predicted):
    whole = Part(np.array(predicted), target, [1, 2, 0.5])
    for ours, theirs in (r_squared, metrics.r2_score), (accuracy, metrics.accuracy_score):
        assert ours(np.asarray, whole) == pytest.approx(theirs(target, predicted, sample_weight=whole.weight))


def test_nothing_to_score():
    with pytest.raises(InputError, match="zero in every row"):
        r_squared(np.asarray, Part(np.ones(2), [1, 2], [0, 0]))
    with pytest.raises(InputError, match="no rows"):
        r_squared(np.asarray, Part(np.ones(0), []))
