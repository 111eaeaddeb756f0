import numpy as np
import pytest
from scipy import stats

from downslope.descent.distributions import critical_values, p_values


@pytest.mark.parametrize("freedom", [np.inf, 0.5, 1, 2, 3.7, 8, 100, 1999, 2001, 1e5, 2e7])
def test_tails_agree_with_scipy(freedom):
    law = stats.norm if freedom == np.inf else stats.t(freedom)
    statistics = np.array([0, 1e-9, -0.3, 1, 1.73, 1.74, -2.5, 6, 30, 1e6, np.inf, np.nan])
    assert p_values(statistics, np.full(12, freedom)) == pytest.approx(
        2 * law.sf(abs(statistics)), 1e-8, 0, nan_ok=True
    )
    for level in (0.01, 0.5, 0.95, 0.999999):
        assert critical_values(level, np.array([freedom]))[0] == pytest.approx(law.isf((1 - level) / 2), 1e-8)
