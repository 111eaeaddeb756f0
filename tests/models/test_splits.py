import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import GroupKFold

from downslope import InputError, LinearClassifier, LinearRegressor, NetRegressor
from downslope.engines import disk
from downslope.models.net.training import shards
from downslope.models.splits import held_out_share, k_folds, rotated_hold_outs
from downslope.tables.lazy import streaming


def test_each_side_gets_its_share_of_every_stratum(r):
    strata = r.permutation(np.repeat([0, 1, 2], [50, 10, 5]))
    folds = k_folds(strata, r)
    assert (np.sum(folds, axis=0) == 1).all()
    for held in (*folds, held_out_share(strata, 0.2, r)):
        assert np.bincount(strata[held]).tolist() == [10, 2, 1]


def test_an_ensemble_holds_out_different_rows(r):
    trained, held = rotated_hold_outs(20, 4, 3, r)
    assert len(np.unique(held)) == 12
    assert (np.sort(np.hstack([trained, held])) == np.arange(20)).all()


@pytest.mark.parametrize("sizes", [[3] * 40, [1, 2, 3, 50, 9, 9, 20], [100, 2, 3], [30, 30]])
def test_no_group_is_on_both_sides_of_a_net(sizes, r):
    groups = r.permutation(np.repeat(np.arange(len(sizes)), sizes))
    for trained, held in zip(*rotated_hold_outs(len(groups), len(groups) // 10, 4, r, groups), strict=True):
        assert not set(groups[trained]) & set(groups[held])
        assert len(set(trained)) == np.isin(groups, groups[trained]).sum() >= len(groups) / 2


@pytest.fixture
def visits(r):
    """The columns tell which patient it is, and nothing about a new patient's target."""
    patient = r.permutation(np.repeat(np.arange(40), 10))
    table = pl.DataFrame(r.normal(size=(40, 41))[patient]).rename({"column_0": "y"})
    return table.with_columns(patient=pl.Series([f"p{each}" for each in patient]))


@pytest.fixture(params=["memory", "disk"])
def placed(request, visits, monkeypatch):
    monkeypatch.setattr(disk, "HELD_CELLS", 0)
    monkeypatch.setattr(streaming, "READ_CELLS", 6000)
    monkeypatch.setattr(shards, "SHARD_CELLS", 6000)
    return visits if request.param == "memory" else visits.lazy()


def test_cross_validation_by_group_is_not_fooled(visits, placed):
    options = {"alpha": "cv", "alphas": [100, 1, 0.01]}
    fooled = LinearRegressor(**options).fit(visits.drop("patient"), "y")
    model = LinearRegressor(**options).fit(placed, "y", groups="patient")
    assert fooled.cv_loss_[-1] < 0.2 < 1 < model.cv_loss_[-1]
    by_values = LinearRegressor(**options).fit(visits.drop("patient"), "y", groups=visits["patient"])
    assert model.cv_loss_ == pytest.approx(by_values.cv_loss_)
    split = LinearRegressor(**options, cv=GroupKFold()).fit(visits, "y", groups="patient")
    assert split.cv_loss_[-1] > 1


def test_a_net_validates_on_other_groups(visits, placed):
    fooled = NetRegressor(epochs=30).fit(visits.drop("patient"), "y").run_.history.validation_loss
    honest = NetRegressor(epochs=30).fit(placed, "y", groups="patient").run_.history.validation_loss
    assert min(fooled) / fooled[0] < 0.2 < 0.5 < min(honest) / honest[0]


def test_the_only_group_with_a_class_is_never_held_out(r):
    X, groups, y = r.normal(size=(60, 2)), np.arange(60) // 10, np.r_[2, r.integers(0, 2, 59)]
    assert np.isfinite(LinearClassifier(alpha="cv", alphas=[1]).fit(X, y, groups=groups).cv_loss_).all()
    with pytest.raises(InputError, match="class of its own"):
        LinearClassifier(alpha="cv").fit(X, y, groups=y)
    with pytest.raises(InputError, match="one group"):
        LinearClassifier(alpha="cv").fit(X, y, groups=0 * y)
