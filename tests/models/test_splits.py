import numpy as np

from downslope.models.splits import held_out_share, k_folds, rotated_hold_outs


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
