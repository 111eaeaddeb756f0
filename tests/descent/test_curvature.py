"""The Hessian from slopes, formed or by its products."""

import numpy as np
import pytest

from downslope.descent.curvature import measure_curvature


@pytest.mark.parametrize("size", [3, 200])
def test_the_largest_eigenvalue_and_the_fall_left(size, quadratic, r):
    matrix, objective = quadratic(size)
    here = objective(r.normal(size=size))
    curvature = measure_curvature(objective, here, here, None)
    assert curvature.largest == pytest.approx(np.linalg.eigvalsh(matrix)[-1], rel=0.01)
    assert curvature.remaining == pytest.approx(here.loss, rel=1e-3)
    assert not curvature.is_bottom(here, here)
